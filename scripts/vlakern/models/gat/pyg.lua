-- PyTorch Geometric's names for the weights of GATConv and GATv2Conv, and the sizes that they reveal.
local check = require "vlakern.check"

local pyg = {}

-- Each weight's keys, in today's PyG and then in older ones. GATv2 alone has `att` and the projections' biases.
local KEYS = {
   lin_src = {"lin.weight", "lin_src.weight", "lin_l.weight"},
   lin_dst = {"lin_dst.weight", "lin_r.weight"},
   bias_src = {"lin_l.bias"},
   bias_dst = {"lin_r.bias"},
   att = {"att"},
   att_src = {"att_src", "att_l"},
   att_dst = {"att_dst", "att_r"},
   lin_edge = {"lin_edge.weight"},
   att_edge = {"att_edge"},
   res = {"res.weight"},
   bias = {"bias"},
}

--- The key of each role that one layer has.
---@param w vlakern.Weights
---@return table<string, string>
local function find_keys(w)
   local keys, taken = {}, {}
   for role, names in pairs(KEYS) do
      for _, name in ipairs(names) do
         if w:has(name) and not keys[role] then keys[role], taken[name] = name, true end
      end
   end
   if not (keys.att or keys.att_src) then
      check.fail("the weights have neither %satt_src (GAT) nor %satt (GATv2)", w.prefix, w.prefix)
   end
   -- GATConv had lost this name by the time it gained that one.
   if keys.lin_src == "lin.weight" and keys.att_src == "att_l" then
      check.fail("%satt_l beside %slin.weight is SuperGATConv, whose scores are not GAT's", w.prefix, w.prefix)
   end
   local foreign = keys.att and {"att_src", "att_dst", "att_edge"} or {"bias_src", "bias_dst"}
   for _, role in ipairs(foreign) do taken[keys[role] or role] = nil end
   for _, name in ipairs(w:names()) do
      if not taken[name] and (name:find "weight$" or name:find "bias$" or name:find "^att") then
         check.fail("%s%s is no weight of a %s layer", w.prefix, name, keys.att and "GATv2" or "GAT")
      end
   end
   -- A projection that both sides share may have been saved under only one of its names.
   if not keys.lin_src then keys.lin_src, keys.bias_src = keys.lin_dst, keys.bias_dst end
   return keys
end

---@class vlakern.GatLayer
---@field kind "GAT"|"GATv2"
---@field heads integer
---@field width integer of one head
---@field inputs integer
---@field target_inputs integer
---@field edge_inputs integer?
---@field outputs integer
---@field concat boolean
---@field concat_assumed boolean neither the weights nor the options say whether heads are joined or averaged
---@field residual boolean
---@field prefix string?
---@field negative_slope number?
---@field self_loops boolean?
---@field dtype string?
---@field device string?
---@overload fun(x: vlakern.Tensor|vlakern.Tensor[], g: vlakern.Graph, options: table?): vlakern.Tensor, vlakern.Tensor?

--- Infers one layer's sizes, and gives its weights by role, each checked against them.
---@param w vlakern.Weights
---@param concat boolean?
---@return vlakern.GatLayer, table<string, vlakern.Tensor>
function pyg.read_layer(w, concat)
   local keys, found = find_keys(w), {}
   local v2 = keys.att ~= nil
   --- Returns the weight's sizes. One that is absent is missed under the key `required`, if that is given.
   local function read(role, shape, required)
      local key = keys[role] or required
      found[role] = key and w:get(key, shape) or nil
      return key and found[role]:shape() or {}
   end
   local _, heads, width = table.unpack(read(v2 and "att" or "att_src", {1, "heads", "width"}))
   local columns = heads * width
   local inputs = read("lin_src", {columns, "inputs"}, v2 and "lin_l.weight" or "lin.weight")[2]
   local target_inputs = read("lin_dst", {columns, "inputs"}, keys.bias_dst and "lin_r.weight")[2] or inputs
   local edge_inputs = read("lin_edge", {columns, "edge features"}, keys.att_edge and "lin_edge.weight")[2]
   read("att_dst", {1, heads, width}, not v2 and "att_dst")
   read("att_edge", {1, heads, width}, not v2 and edge_inputs and "att_edge")
   read("bias_src", {columns})
   read("bias_dst", {columns})
   local revealed = read("bias", {"outputs"})[1] or read("res", {"outputs", target_inputs})[1]
   local assumed = concat == nil and not revealed and heads > 1
   if concat == nil then concat = revealed ~= width or heads == 1 end
   local outputs = concat and columns or width
   read("bias", {outputs})
   read("res", {outputs, target_inputs})
   return {kind = v2 and "GATv2" or "GAT", heads = heads, width = width, inputs = inputs, outputs = outputs,
      target_inputs = target_inputs, edge_inputs = edge_inputs, concat = concat, concat_assumed = assumed,
      residual = found.res ~= nil, prefix = w.prefix}, found
end

--- The prefixes of the layers, with "convs.2." before "convs.10.".
---@param w vlakern.Weights
---@return string[]
function pyg.find_prefixes(w)
   local prefixes, rank = {}, {}
   for _, key in ipairs(w:names()) do
      local prefix, name = key:match "^(.-)([^.]*)$"
      if (name == "att" or name == "att_src" or name == "att_l") and not rank[prefix] then
         prefixes[#prefixes + 1] = prefix
         rank[prefix] = prefix:gsub("%d+", function(digits) return ("0"):rep(20 - #digits) .. digits end) .. prefix
      end
   end
   table.sort(prefixes, function(a, b) return rank[a] < rank[b] end)
   return prefixes
end

--- Every layer in the weights, each made by `make(w, concat, next_layer)`. The last comes first, since a layer's inputs
--- tell whether the one before it averages its heads.
---@param w vlakern.Weights
---@param concat boolean? the last layer's
---@param make fun(w: vlakern.Weights, concat: boolean?, after: vlakern.GatLayer?): vlakern.GatLayer
---@return vlakern.GatLayer[]
function pyg.read_network(w, concat, make)
   local prefixes, layers = pyg.find_prefixes(w), {}
   local advice = "; in a checkpoint, the option prefix or --prefix chooses the model"
   if not prefixes[1] then check.fail "the weights hold no GAT layer: no name ends in att_src, att_l or att" end
   for i = #prefixes, 1, -1 do
      local own, after = w:under(prefixes[i]), layers[i + 1]
      if after then
         local sizes = pyg.read_layer(own)
         if sizes.concat_assumed then concat = after.inputs ~= sizes.width else concat = nil end
      end
      layers[i] = make(own, concat, after)
   end
   w:finish("(assemble such a network from gat.layer)" .. advice)
   for i = 2, #layers do
      local before, layer = layers[i - 1], layers[i]
      if before.outputs ~= layer.inputs then
         check.fail("%s gives %d features, but %s, the next in natural order, takes %d%s", before.prefix:sub(1, -2),
            before.outputs, layer.prefix:sub(1, -2), layer.inputs, advice)
      end
   end
   return layers
end

return pyg
