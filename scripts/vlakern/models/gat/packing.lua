-- A layer's weights in the form that its forward pass calls, and the check of what that is given.
local vk = require "vlakern"
local check = require "vlakern.check"

local packing = {}

---@param a vlakern.Tensor?
---@param b vlakern.Tensor?
---@return boolean
local function same_values(a, b)
   if not (a and b) then return a == b end
   return a:numel() == b:numel() and a:eq(b):all():item()
end

--- x · Wᵀ + b as a function.
---@param weight vlakern.Tensor
---@param bias vlakern.Tensor?
---@param place {dtype: string, device: string}
---@return fun(x: vlakern.Tensor): vlakern.Tensor
local function projection(weight, bias, place)
   local transposed = vk.zeros({weight:size(2), weight:size(1)}, place):copy_(weight:transpose(1, 2)):keep()
   local shift = bias and bias:to(place):keep()
   return function(x)
      local y = x:matmul(transposed)
      return shift and y:add_(shift) or y
   end
end

--- Copies of the weights, with the projections as functions, and with each head widened by zeros to `width`: the
--- kernels are fastest on heads of whole 16-byte units.
---@param layer vlakern.GatLayer
---@param found table<string, vlakern.Tensor>
---@return table
function packing.pack(layer, found)
   local unit = layer.width < 3 and 1 or layer.dtype == "float32" and 4 or 8
   local own, width = {}, (layer.width + unit - 1) // unit * unit
   for role, t in pairs(found) do
      if role ~= "res" then
         -- Every head gets the bias of a mean, whose own mean it then is.
         if role == "bias" and not layer.concat then t = t:expand {layer.heads, layer.width} end
         local heads = t:reshape {layer.heads, layer.width, -1}
         local room = vk.zeros({layer.heads, width, heads:size(3)}, {dtype = "float32", device = layer.device})
         room:narrow(2, 1, layer.width):copy_(heads)
         own[role] = role:find "^lin" and room:flatten(1, 2) or room:flatten()
      end
   end
   local place = {dtype = layer.dtype, device = layer.device}
   local shared = not own.lin_dst or same_values(own.lin_src, own.lin_dst) and same_values(own.bias_src, own.bias_dst)
   local w = {width = width, res = found.res and projection(found.res, nil, place)}
   w.lin_src = projection(own.lin_src, own.bias_src, place)
   w.lin_dst = shared and w.lin_src or projection(own.lin_dst, own.bias_dst, place)
   for role, t in pairs(own) do w[role] = w[role] or not role:find "^bias_" and t:keep() or nil end
   return w
end

--- The features of the sources and of the targets; GAT can do without the latter.
---@param layer vlakern.GatLayer
---@param x any
---@param g any
---@return vlakern.Tensor, vlakern.Tensor?
function packing.features(layer, x, g)
   local device = vk.graph.device(g)
   if device ~= layer.device then check.fail("g must be on %s like the layer, got %s", layer.device, device) end
   local function checked(name, t, nodes, inputs)
      if not pcall(check.shape, name, check.type(name, t, "tensor"), {nodes, inputs}) then
         check.fail("%s must be [%d, %d], the graph's nodes by the layer's inputs, got %s", name, nodes, inputs,
            t:shape())
      elseif t:dtype() ~= layer.dtype or t:device() ~= device then
         check.fail("%s must be %s on %s like the layer, got %s on %s", name, layer.dtype, device, t:dtype(),
            t:device())
      end
      return t
   end
   local sources, targets = g:num_sources(), g:num_targets()
   if type(x) == "table" then
      return checked("x[1]", x[1], sources, layer.inputs),
         (x[2] or layer.kind == "GATv2") and checked("x[2]", x[2], targets, layer.target_inputs) or nil
   elseif sources ~= targets or layer.inputs ~= layer.target_inputs then
      check.fail "x must be a pair {sources' features, targets' features} for a bipartite graph or layer"
   end
   return checked("x", x, sources, layer.inputs), x
end

return packing
