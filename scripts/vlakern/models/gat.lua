-- Graph attention networks: GAT (Veličković et al. 2018) and GATv2 (Brody et al. 2022), as PyTorch Geometric has them.
local vk = require "vlakern"
local check = require "vlakern.check"
local packing = require "vlakern.models.gat.packing"
local pyg = require "vlakern.models.gat.pyg"
local weights = require "vlakern.weights"

local gat = {}

gat.activations = {"elu", "relu", "leaky_relu", "gelu", "silu", "tanh", "sigmoid", "none"}

--- Each head's yᵢ is Σⱼ αᵢⱼ sourceⱼ + bias, where α is the softmax, over the edges into i, of
---   GAT     leaky(att_src · sourceⱼ + att_dst · targetᵢ + att_edge · lin_edge(eᵢⱼ))
---   GATv2   att · leaky(sourceⱼ + targetᵢ + lin_edge(eᵢⱼ))
---@param layer vlakern.GatLayer
---@param w table its packed weights
---@return vlakern.Tensor y
---@return vlakern.Tensor? alpha
local function attend(layer, w, x, g, options)
   options = check.options(options, {edge_attr = "tensor", return_weights = "boolean"})
   local x_src, x_dst = packing.features(layer, x, g)
   local edge_attr, heads = options.edge_attr, {layer.heads, w.width}
   if edge_attr and not w.lin_edge then check.fail "edge_attr is given, but the layer has no lin_edge" end
   local source = w.lin_src(x_src):unflatten(2, heads)
   local target = w.lin_dst == w.lin_src and x_dst == x_src and source or x_dst and w.lin_dst(x_dst):unflatten(2, heads)
   local y, alpha = g:attention(source, target, {
      att = w.att, att_src = w.att_src, att_dst = target and w.att_dst, bias = w.bias,
      edge_attr = edge_attr, lin_edge = edge_attr and w.lin_edge, att_edge = edge_attr and w.att_edge,
      negative_slope = layer.negative_slope, self_loops = layer.self_loops, return_weights = options.return_weights,
   })
   if w.width > layer.width then y = y:narrow(3, 1, layer.width):contiguous() end
   y = layer.concat and y:flatten(2, 3) or y:mean(2)
   if w.res and x_dst then y:add_(w.res(x_dst)) end
   if alpha then return y, alpha end
   return y
end

--- The layers in turn, with the activation between them.
---@return vlakern.Tensor
local function run_network(network, x, g, options)
   local edge_attr, activate = check.options(options, {edge_attr = "tensor"}).edge_attr, vk[network.activation]
   if network.edge_inputs and not edge_attr then check.fail "the weights have lin_edge, which needs edge_attr" end
   if edge_attr and not network.edge_inputs then check.fail "edge_attr is given, but no layer has lin_edge" end
   for i, layer in ipairs(network.layers) do
      local y = layer(x, g, {edge_attr = layer.edge_inputs and edge_attr})
      if i > 1 then x:free() end
      x = y
      if i < #network.layers and activate then
         x = activate(y)
         y:free()
      end
   end
   return x
end

---@param layer vlakern.GatLayer
---@return string
local function describe_layer(layer)
   local heads = layer.heads == 1 and "1 head" or ("%d heads"):format(layer.heads)
   return ("%s, %d -> %s of %d%s%s%s"):format(layer.kind, layer.inputs, heads, layer.width,
      layer.heads == 1 and "" or layer.concat and ", concatenated" or ", averaged",
      layer.edge_inputs and (", %d edge features"):format(layer.edge_inputs) or "",
      layer.residual and ", residual" or "")
end

---@param w vlakern.Weights
---@param options table
---@param concat boolean?
---@param after vlakern.GatLayer? the next layer, whose type and device this one takes
---@return vlakern.GatLayer
local function new_layer(w, options, concat, after)
   local layer, found = pyg.read_layer(w, concat)
   local stored, like = found.lin_src:dtype(), after or w
   layer.dtype = check.choice("dtype", like.dtype or stored == "float64" and "float32" or stored,
      {"float32", "bfloat16", "float16"})
   layer.device = like.device or found.lin_src:device()
   layer.negative_slope, layer.self_loops = options.negative_slope or 0.2, options.self_loops ~= false
   local packed = packing.pack(layer, found)
   return setmetatable(layer, {__tostring = describe_layer,
      __call = check.named("vlakern.gat.layer", function(_, ...) return attend(layer, packed, ...) end, true)})
end

--- Checks the options, which may have `activation` too if that is its kind, and opens the weights as they say.
---@return vlakern.Weights, table
local function open(source, options, activation)
   options = check.options(options, {prefix = "string", negative_slope = "number", self_loops = "boolean",
      concat = "boolean", dtype = "string", device = "string", activation = activation})
   return weights.open(source, {prefix = options.prefix, dtype = options.dtype, device = options.device}), options
end

--- A GATConv or GATv2Conv from the weights whose names start with `prefix`, which give its variant and sizes.
--- Run it as `layer(x, g, {edge_attr =, return_weights =})`; for a bipartite graph, x is `{x_src, x_dst}`.
--- ```lua
--- local gat = require "vlakern.models.gat"
--- local layer = gat.layer(gat.random_weights {5, {2, 4}}, {prefix = "conv1."})
--- local y = layer(vk.randn {3, 5}, vk.graph.from_edges({{1, 2}, {2, 3}}, {base = 1}))
--- ```
---@param source string|table|vlakern.Weights as for `weights.open`
---@param options? {prefix: string?, negative_slope: number?, self_loops: boolean?, concat: boolean?, dtype: string?,
--- device: string?}
---@return vlakern.GatLayer
function gat.layer(source, options)
   local w, settings = open(source, options)
   return new_layer(w, settings, settings.concat)
end

--- All the layers in the weights, in the natural order of their names, with an activation between them (ELU unless
--- given). Weights that belong to no layer are refused. Run it as `network(x, g, {edge_attr =})`.
--- ```lua
--- local gat = require "vlakern.models.gat"
--- local network = gat.network(gat.random_weights {5, {2, 4}, {1, 3}}, {activation = "relu"})
--- local logits = network(vk.randn {3, 5}, vk.graph.from_edges({{1, 2}, {2, 3}}, {base = 1}))
--- ```
---@param source string|table|vlakern.Weights as for `weights.open`, so a training checkpoint too
---@param options? {activation: string?, prefix: string?, negative_slope: number?, self_loops: boolean?,
--- concat: boolean?, dtype: string?, device: string?} `concat` is the last layer's
---@return table # a callable table with `layers`, `activation` and `edge_inputs`
function gat.network(source, options)
   local w, settings = open(source, options, "string")
   local network = {activation = check.choice("activation", settings.activation or "elu", gat.activations)}
   network.layers = pyg.read_network(w, settings.concat, function(own, ...) return new_layer(own, settings, ...) end)
   for _, layer in ipairs(network.layers) do network.edge_inputs = network.edge_inputs or layer.edge_inputs end
   return setmetatable(network, {__call = check.named("vlakern.gat.network", run_network, true)})
end

--- Random weights for a GAT network, named conv1., conv2. and so on. `sizes` is the number of inputs, and then
--- `{heads, width}` for each layer.
--- ```lua
--- local weights = require("vlakern.models.gat").random_weights {16, {8, 8}, {1, 7}}
--- assert(weights["conv2.lin.weight"]:size(2) == 64)
--- ```
---@param sizes table
---@param options? {device: string?}
---@return table<string, vlakern.Tensor>
function gat.random_weights(sizes, options)
   local place = check.options(options, {device = "string"})
   local drawn, inputs = {}, check.type("sizes[1]", check.type("sizes", sizes, "table")[1], "integer")
   for i = 2, #sizes do
      local prefix, pair = ("conv%d."):format(i - 1), check.type("a layer's sizes", sizes[i], "table")
      local heads, width = check.type("heads", pair[1], "integer"), check.type("width", pair[2], "integer")
      drawn[prefix .. "lin.weight"] = vk.randn({heads * width, inputs}, place) / math.sqrt(inputs)
      drawn[prefix .. "att_src"] = vk.randn({1, heads, width}, place) / math.sqrt(width)
      drawn[prefix .. "att_dst"] = vk.randn({1, heads, width}, place) / math.sqrt(width)
      drawn[prefix .. "bias"] = vk.randn({heads * width}, place) / 10
      inputs = heads * width
   end
   return drawn
end

return check.publish(gat, "vlakern.gat")
