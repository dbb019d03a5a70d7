-- Checked access to weights by name, so that a missing or misshapen one is named in full.
local vk = require "vlakern"
local check = require "vlakern.check"
local namings = require "vlakern.models.evoformer.namings"

---@class evoformer.Weights
---@field tensors table<string, vlakern.Tensor>
---@field origin fun(name: string): string? where a name is in the user's file
---@field prefix string
---@field dtype string
---@field device string
local Weights = {}
Weights.__index = Weights

local FLOAT_TYPES = {float32 = true, bfloat16 = true, float16 = true, float64 = true}

--- Returns `pack(w)`, for weights in any of the published namings. Layers are packed as `options.dtype` on
--- `options.device`, and keep nothing of the tensors given.
---@generic T
---@param tensors table<string, vlakern.Tensor>
---@param options {dtype: string?, device: string?, prefix: string?}
---@param pack fun(w: evoformer.Weights): T
---@return T
function Weights.build(tensors, options, pack)
   check.type("weights", tensors, "table")
   local device = options.device or vk.default_device()
   local dtype = options.dtype or (device == "cuda" and "bfloat16" or "float32")
   if not FLOAT_TYPES[dtype] then check.fail("dtype must be a floating-point type, got '%s'", dtype) end
   return vk.scope(function()
      local renamed, origin = namings.normalise(tensors, options.prefix)
      return pack(setmetatable({tensors = renamed, origin = origin, prefix = "", dtype = dtype, device = device},
         Weights))
   end)
end

--- The same weights, to be packed as `dtype`.
---@param dtype string
---@return evoformer.Weights
function Weights:as(dtype)
   return setmetatable({tensors = self.tensors, origin = self.origin, prefix = self.prefix, dtype = dtype,
      device = self.device}, Weights)
end

--- The weights whose names start with `name` and a dot.
---@param name string
---@return evoformer.Weights
function Weights:under(name)
   local inner = self:as(self.dtype)
   inner.prefix = self.prefix .. name .. "."
   return inner
end

--- The length of the list `name`, whose members are `name.0` and so on. Gaps count, so that they will be missed.
---@param name string
---@return integer
function Weights:count(name)
   local prefix, count = self.prefix .. name .. ".", 0
   for full in pairs(self.tensors) do
      local index = full:sub(1, #prefix) == prefix and full:match("^(%d%d?%d?%d?%d?%d?)%.", #prefix + 1)
      if index then count = math.max(count, tonumber(index) + 1) end
   end
   return count
end

---@param name string
---@return boolean
function Weights:has(name)
   return self.tensors[self.prefix .. name] ~= nil
end

--- One tensor. A size given as a string is free, and names that axis in the message.
---@param name string
---@param shape (integer|string)[]
---@return vlakern.Tensor
function Weights:get(name, shape)
   name = self.prefix .. name
   local origin = self.origin(name) or name
   if self.tensors[name] == nil then check.fail("the weights have no %s", origin) end
   local t = check.type(origin, self.tensors[name], "tensor")
   local fits = t:dim() == #shape and t:numel() > 0
   for axis, size in ipairs(shape) do
      fits = fits and (type(size) == "string" or size == t:size(axis))
   end
   if not fits then
      check.fail("%s must be [%s], got %s%s", name, table.concat(shape, ", "), t:shape(),
         origin == name and "" or " from " .. origin)
   end
   return t
end

--- The numbers of outputs and inputs of a linear layer.
---@param name string
---@return integer, integer
function Weights:sizes(name)
   local weight = self:get(name .. ".weight", {"outputs", "inputs"})
   return weight:size(1), weight:size(2)
end

--- A LayerNorm's {gain, shift}.
---@param name string
---@param width integer
---@return vlakern.Tensor[]
function Weights:norm(name, width)
   return {self:get(name .. ".weight", {width}), self:get(name .. ".bias", {width})}
end

---@class evoformer.Linear
---@field weight vlakern.Tensor
---@field bias vlakern.Tensor|false

--- A linear layer's weight and bias.
---@param name string
---@param outputs integer
---@param inputs integer
---@return evoformer.Linear
function Weights:linear(name, outputs, inputs)
   return {weight = self:get(name .. ".weight", {outputs, inputs}), bias = self:get(name .. ".bias", {outputs})}
end

--- The same, for a layer that AlphaFold gives no bias.
---@param name string
---@param outputs integer
---@param inputs integer
---@return evoformer.Linear
function Weights:unbiased(name, outputs, inputs)
   if self:has(name .. ".bias") then return self:linear(name, outputs, inputs) end
   return {weight = self:get(name .. ".weight", {outputs, inputs}), bias = false}
end

--- Packs linear layers that share an input into one nn.layer.
---@param spec {[integer]: evoformer.Linear, norm: vlakern.Tensor[]?, act: string?}
---@return vlakern.Layer
function Weights:pack(spec)
   local weight, bias = {}, {}
   for part, linear in ipairs(spec) do
      weight[part], bias[part] = linear.weight, linear.bias
   end
   return vk.nn.layer {
      weight = weight, bias = bias, norm = spec.norm, act = spec.act, dtype = self.dtype, device = self.device,
   }
end

return Weights
