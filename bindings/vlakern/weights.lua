-- A model's weights by name, checked, so that a missing, misspelt or misshapen one is named as the file has it.
local vk = require "vlakern"
local check = require "vlakern.check"
local model_folder = require "vlakern.formats.model_folder"

local weights = {}

-- Where PyTorch's tutorials, Lightning and OpenFold keep the model in a checkpoint.
local WRAPPERS = {"model_state_dict.", "state_dict.", "ema.params."}

---@class vlakern.WeightSource
---@field tensors table<string, any>
---@field used table<string, boolean> by the file's names
---@field origin (fun(name: string): string?, string?)? the file's name for a tensor, and which part of that it is

--- `w.name` is `w:tensor "name"`, for any name that is not one of these fields or a method's.
---@class vlakern.Weights
---@field prefix string
---@field dtype string|false what is packed and copied; false keeps each tensor's own
---@field device string|false likewise
---@field package source vlakern.WeightSource
---@field package home {path: string?, config: table?, config_name: string?} the config is read on first use
---@field package sizes table|false of random weights
---@field [string] vlakern.Tensor
local Weights = {}
local meta = {__name = "vlakern.Weights"}
meta.__index = check.named("vlakern.weights", function(w, key) return Weights[key] or w:tensor(key) end)

---@return vlakern.Weights
local function view(w, changes)
   for key, value in pairs(w) do changes[key] = changes[key] or value end
   return setmetatable(changes, meta)
end

local function starts_with(name, prefix) return type(name) == "string" and name:sub(1, #prefix) == prefix end

local function has_prefix(tensors, prefix)
   for name in pairs(tensors) do
      if starts_with(name, prefix) then return true end
   end
end

--- Opens a file or a model's folder that `vk.load` reads, a table of tensors by name, or other weights. In a training
--- checkpoint it finds the model, unless `prefix` starts at the file's top. What is packed from a file goes to the
--- default device. `config` stands in for the model's config.json.
--- ```lua
--- vk.save("model.safetensors", {head = {weight = vk.randn {2, 5}, bias = vk.zeros {2}}})
--- local w = require("vlakern.weights").open "model.safetensors"
--- print(vk.nn.linear(vk.randn {3, 5}, w:layer "head"), pcall(w.get, w, "head.bais"))
--- ```
---@param source string|table<string, any>|vlakern.Weights
---@param options {prefix: string?, dtype: string?, device: string?, config: table?}?
---@return vlakern.Weights
function weights.open(source, options)
   options = check.options(options, {prefix = "string", dtype = "string", device = "string", config = "table"})
   local place = {device = options.device and check.device(options.device),
      dtype = options.dtype and check.choice("dtype", options.dtype, {"float32", "bfloat16", "float16", "float64"})}
   if options.config then place.home = {config = options.config, config_name = "config"} end
   if getmetatable(source) == meta then return view(source, place):under(options.prefix or "") end
   local tensors = source
   if type(source) == "string" then
      tensors, place.device = vk.load(source, {device = "cpu"}), check.device(place.device)
      if type(tensors) ~= "table" then check.fail("%s holds one array, and tensors by name are needed", source) end
   end
   place.home = place.home or {path = type(source) == "string" and source or nil}
   local w = view({source = {tensors = check.type("weights", tensors, "table"), used = {}}, prefix = "", sizes = false,
      dtype = false, device = false}, place)
   local chosen = w:under(options.prefix or "")
   if options.prefix and has_prefix(tensors, chosen.prefix) then return chosen end
   for _, wrapper in ipairs(WRAPPERS) do
      if has_prefix(tensors, wrapper) then return w:under(wrapper .. chosen.prefix) end
   end
   return chosen
end

--- Weights that are drawn from `vk.seed`'s stream as they are asked for, and scaled so that activations stay near 1.
--- `sizes` has each size that a shape names, each list's length, and `true` for each optional weight that is there.
--- A table in it holds for the names under its key.
--- ```lua
--- local w = require("vlakern.weights").random {hidden = 16}
--- print(w:get("up.weight", {"hidden", 4}):shape())  --> [16, 4]
--- ```
---@param sizes table
---@param options {prefix: string?, dtype: string?, device: string?, config: table?}?
---@return vlakern.Weights
function weights.random(sizes, options)
   return view(weights.open({} --[[@as table]], options), {sizes = check.type("sizes", sizes, "table")})
end

--- The weights whose names start with `name` and a dot.
---@param name string
---@return vlakern.Weights
function Weights:under(name)
   local inner = self.sizes and self.sizes[name]
   return view(self, {prefix = self.prefix .. check.type("name", name, "string"):gsub("([^.])$", "%1."),
      sizes = type(inner) == "table" and setmetatable({}, {__index = function(_, key)
         return inner[key] or self.sizes[key]
      end})})
end

--- The same weights under a model's own names. `rename(tensors)` gives the new table, and a function from each new name
--- to the old one and, if it is a part of that, a label. Random weights, and those renamed before, stay as they are.
---@param rename fun(tensors: table): table, fun(name: string): string?, string?
---@return vlakern.Weights
function Weights:renamed(rename)
   if self.sizes or self.source.origin then return self end
   local tensors, origin = rename(self:tensors())
   return view(self, {prefix = "", source = {tensors = tensors, used = self.source.used, origin = function(name)
      local old, part = origin(name)
      return old and self.prefix .. old, part
   end}})
end

--- The model's config.json, which lies in its folder or beside its file. JSON's null is false.
---@return table
function Weights:config()
   local home = self.home
   if not (home.config or home.path) then check.fail "weights that come from no file need the option config" end
   if not home.config then home.config, home.config_name = model_folder.read_config(home.path) end
   return home.config
end

--- One value of that, of a kind that `check.type` knows. Without a default it must be there.
---@param name string
---@param kind string
---@param default any?
---@return any
function Weights:setting(name, kind, default)
   local value = self:config()[check.type("name", name, "string")]
   if value == nil or value == false and kind ~= "boolean" then value = default end
   if value == nil then check.fail("%s has no %s", self.home.config_name, name) end
   return check.type(("%s: %s"):format(self.home.config_name, name), value, kind)
end

--- All that is under the prefix, by the rest of its name. None of it counts as used.
---@return table<string, any>
function Weights:tensors()
   local found = {}
   for name, value in pairs(self.source.tensors) do
      if starts_with(name, self.prefix) then found[name:sub(#self.prefix + 1)] = value end
   end
   return found
end

--- The tensors' names under the prefix, sorted. An optimizer's state is known by its layout, and left out.
---@return string[]
function Weights:names()
   local found, names = self:tensors(), {}
   for name, value in pairs(found) do
      local owner = name:match "^(.-)state%.%d+%.[%w_]+$" or name:match "^(.-)param_groups%."
      local is_optimizers = name:find "^optimizer[%w_]*%." or owner and found[owner .. "param_groups.0.lr"]
      if vk.is_tensor(value) and not is_optimizers then names[#names + 1] = name end
   end
   table.sort(names)
   return names
end

---@return string stored the file's name
---@return string shown the same, with the part of it
local function origin_of(w, full)
   local stored, part = (w.source.origin or tostring)(full)
   return stored or full, (stored or full) .. (part or "")
end

--- The file's names of the tensors under the prefix that nothing has asked for.
---@return string[]
function Weights:unused()
   local unused, listed = {}, {}
   for _, name in ipairs(self:names()) do
      local stored = origin_of(self, self.prefix .. name)
      if not (self.source.used[stored] or listed[stored]) then unused[#unused + 1], listed[stored] = stored, true end
   end
   return unused
end

--- Raises if any weight is unused, with `advice` after their names.
---@param advice string?
function Weights:finish(advice)
   local unused = self:unused()
   if not unused[1] then return end
   check.fail("these weights would be left unused: %s%s%s", table.concat(unused, ", ", 1, math.min(#unused, 4)),
      #unused > 4 and (" and %d more"):format(#unused - 4) or "", advice and " " .. advice or "")
end

--- The length of the list `name`, whose members are `name.0` and so on. Gaps count, so that they will be missed.
---@param name string
---@return integer
function Weights:count(name)
   local prefix, count = self.prefix .. name .. ".", self.sizes and self.sizes[name] or 0
   for full in pairs(self.source.tensors) do
      local index = starts_with(full, prefix) and full:match("^(%d%d?%d?%d?%d?%d?)%.", #prefix + 1)
      if index then count = math.max(count, tonumber(index) + 1) end
   end
   return count
end

---@param name string
---@return boolean
function Weights:has(name)
   return self.source.tensors[self.prefix .. name] ~= nil or self.sizes and self.sizes[name] == true
end

--- The name that the fewest changes of a letter make of `wanted`; of equals, the first in order.
local function nearest(wanted, names)
   local best, fewest, letters = nil, math.huge, {wanted:byte(1, -1)}
   for _, name in ipairs(names) do
      local changes, least = {}, math.abs(#name - #wanted)
      for j = 0, #wanted do changes[j] = j end
      for i = 1, #name do
         if least >= fewest then break end
         local diagonal, letter = i - 1, name:byte(i)
         changes[0] = i
         for j = 1, #wanted do
            diagonal, changes[j] = changes[j],
               math.min(changes[j] + 1, changes[j - 1] + 1, diagonal + (letter == letters[j] and 0 or 1))
         end
         least = math.min(table.unpack(changes, 0, #wanted))
      end
      if least < fewest and changes[#wanted] < fewest then best, fewest = name, changes[#wanted] end
   end
   return best
end

--- A matrix keeps its inputs' variance. A vector is small, and about 1 where it is a norm's gain or variance.
local function draw(w, name, shape)
   local sizes = {}
   for axis, size in ipairs(shape or check.fail("the random weight %s needs a shape", name)) do
      sizes[axis] = type(size) ~= "string" and size or w.sizes[size] or check.fail("%s needs the size %s", name, size)
   end
   local t = vk.randn(sizes, {device = w.device or nil}):mul_(#sizes > 1 and sizes[#sizes] ^ -0.5 or 0.1):keep()
   return #sizes == 1 and (name:find "weight$" or name:find "var$") and t:add_(1) or t
end

--- One tensor, as it is stored. A size given as a string is free, and names that axis in the message.
---@param name string
---@param shape (integer|string)[]?
---@return vlakern.Tensor
function Weights:get(name, shape)
   local full, tensors = self.prefix .. check.type("name", name, "string"), self.source.tensors
   local stored, shown = origin_of(self, full)
   if tensors[full] == nil and self.sizes then tensors[full] = draw(self, full, shape) end
   if tensors[full] == nil then
      local near = nearest(full:sub(1, 200), view(self, {prefix = ""}):names())
      local hint = near and "; the nearest is " .. select(2, origin_of(self, near))
      check.fail("the weights have no %s%s", shown, hint or "")
   end
   local t = check.type(shown, tensors[full], "tensor")
   self.source.used[stored] = true
   if shape and not (pcall(check.shape, full, t, shape) and t:numel() > 0) then
      check.fail("%s must be [%s], got %s%s", full, table.concat(shape, ", "), t:shape(),
         shown == full and "" or " from " .. shown)
   end
   return t
end

--- A copy of one tensor that no scope frees, on the weights' device and, if it is floating, in their type.
---@param name string
---@param shape (integer|string)[]?
---@return vlakern.Tensor
function Weights:tensor(name, shape)
   local t = self:get(name, shape)
   local place = {dtype = t:dtype():find "float" and self.dtype or t:dtype(), device = self.device or t:device()}
   return vk.empty(t:shape(), place):copy_(t):keep()
end

---@class vlakern.LinearWeights
---@field weight vlakern.Tensor
---@field bias vlakern.Tensor|false

--- A linear layer's weight, and its bias if it has one. Sizes are as in `get`, and free by default.
---@param name string
---@param outputs (integer|string)?
---@param inputs (integer|string)?
---@return vlakern.LinearWeights
function Weights:unbiased(name, outputs, inputs)
   local weight = self:get(name .. ".weight", {outputs or "outputs", inputs or "inputs"})
   return {weight = weight, bias = self:has(name .. ".bias") and self:get(name .. ".bias", {#weight})}
end

--- The same, for a layer that must have a bias.
---@param name string
---@param outputs (integer|string)?
---@param inputs (integer|string)?
---@return vlakern.LinearWeights
function Weights:linear(name, outputs, inputs)
   local weight = self:unbiased(name, outputs, inputs).weight
   return {weight = weight, bias = self:get(name .. ".bias", {#weight})}
end

--- A LayerNorm's {gain, shift}.
---@param name string
---@param width (integer|string)?
---@return vlakern.Tensor[]
function Weights:norm(name, width)
   local gain = self:get(name .. ".weight", {width or "width"})
   return {gain, self:get(name .. ".bias", {#gain})}
end

--- Packs linear layers that share an input into one nn.layer.
---@param spec {[integer]: vlakern.LinearWeights, norm: vlakern.Tensor[]?, rms_norm: vlakern.Tensor?,
--- act: string?, eps: number?}
---@return vlakern.Layer
function Weights:pack(spec)
   local layer = {weight = {}, bias = {}, dtype = self.dtype or nil, device = self.device or nil}
   for key, value in pairs(spec) do
      if math.type(key) then layer.weight[key], layer.bias[key] = value.weight, value.bias else layer[key] = value end
   end
   return vk.nn.layer(layer)
end

--- Packs the linear layer `name`, with its bias if it has one, and after the norm that `norm` or `rms_norm` names.
---@param name string
---@param options {norm: string?, rms_norm: string?, act: string?, eps: number?}?
---@return vlakern.Layer
function Weights:layer(name, options)
   options = check.options(options, {norm = "string", rms_norm = "string", act = "string", eps = "number"})
   return self:pack {self:unbiased(name), norm = options.norm and self:norm(options.norm), act = options.act,
      rms_norm = options.rms_norm and self:get(options.rms_norm .. ".weight", {"width"}), eps = options.eps}
end

--- The LayerNorm `name` by itself, as a function.
---@param name string
---@param width (integer|string)?
---@param options {eps: number?}?
---@return fun(x: vlakern.Tensor): vlakern.Tensor
function Weights:layer_norm(name, width, options)
   local gain = self:tensor(name .. ".weight", {width or "width"})
   local shift = self:tensor(name .. ".bias", {#gain})
   return function(x) return vk.nn.layer_norm(x, gain, shift, options) end
end

--- PyTorch's batch norm `name` at inference, as a function. The options are `vk.nn.batch_norm`'s.
---@param name string
---@param options {eps: number?}?
---@return fun(x: vlakern.Tensor): vlakern.Tensor
function Weights:batch_norm(name, options)
   local w, parts = view(self, {dtype = self.dtype == "float64" and "float64" or "float32"}):under(name), {}
   for i, key in ipairs {"running_mean", "running_var", "weight", "bias"} do parts[i] = w:tensor(key, {"channels"}) end
   if w:has "num_batches_tracked" then w:get "num_batches_tracked" end
   return function(x) return vk.nn.batch_norm(x, parts[1], parts[2], parts[3], parts[4], options) end
end

for key, method in pairs(Weights) do Weights[key] = check.named("vlakern.weights." .. key, method) end
for key, opener in pairs(weights) do weights[key] = check.named("vlakern.weights." .. key, opener) end

return weights
