-- Graph attention networks, with the meaning and the key names of PyTorch Geometric's GATConv and GATv2Conv.
local vk = require "vlakern"
local check = require "vlakern.check"

local gat = {}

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

gat.activations = {"elu", "relu", "leaky_relu", "gelu", "silu", "tanh", "sigmoid", "none"}

---@param sizes (integer|string)[]
---@return string
local function show(sizes)
   return "[" .. table.concat(sizes, ", ") .. "]"
end

---@param name any
---@param prefix string
---@return boolean
local function looks_like_weight(name, prefix)
   if type(name) ~= "string" or name:sub(1, #prefix) ~= prefix then return false end
   return (name:find "weight$" or name:find "bias$" or name:find("^att", #prefix + 1)) ~= nil
end

--- One layer's tensors by role, and the key of each.
---@param weights table
---@param prefix string
---@return table<string, vlakern.Tensor>, table<string, string>
local function find_weights(weights, prefix)
   local found, keys, taken, left = {}, {}, {}, {}
   for role, names in pairs(KEYS) do
      for _, name in ipairs(names) do
         local key = prefix .. name
         if weights[key] ~= nil and not found[role] then
            found[role], keys[role], taken[key] = check.type(key, weights[key], "tensor"), key, true
         end
      end
   end
   if not (found.att or found.att_src) then
      check.fail("the weights have neither %satt_src (GAT) nor %satt (GATv2)", prefix, prefix)
   end
   local foreign = found.att and {"att_src", "att_dst", "att_edge"} or {"bias_src", "bias_dst"}
   for _, role in ipairs(foreign) do taken[keys[role] or role] = nil end
   for key in pairs(weights) do
      if looks_like_weight(key, prefix) and not taken[key] then left[#left + 1] = key end
   end
   table.sort(left)
   if left[1] then check.fail("%s is no weight of a %s layer", left[1], found.att and "GATv2" or "GAT") end
   -- A projection that both sides share may have been saved under only one of its names.
   if not found.lin_src then
      found.lin_src, keys.lin_src, found.bias_src, keys.bias_src = found.lin_dst, keys.lin_dst, found.bias_dst,
         keys.bias_dst
   end
   return found, keys
end

--- Infers the sizes, and checks every weight against them.
---@param found table<string, vlakern.Tensor>
---@param keys table<string, string>
---@param prefix string
---@param concat boolean?
---@return vlakern.GatLayer
local function infer_sizes(found, keys, prefix, concat)
   local v2 = found.att ~= nil
   --- Returns the weight's sizes. A name in `wanted` stands for any size.
   local function expect(role, wanted, required)
      if not found[role] then
         if required then check.fail("the weights have no %s%s", prefix, required) end
         return {}
      end
      local shape = found[role]:shape()
      local fits = #shape == #wanted and found[role]:numel() > 0
      for axis, size in ipairs(wanted) do fits = fits and (type(size) == "string" or size == shape[axis]) end
      if not fits then check.fail("%s must be %s, got %s", keys[role], show(wanted), show(shape)) end
      return shape
   end
   local _, heads, width = table.unpack(expect(v2 and "att" or "att_src", {1, "heads", "width"}))
   local columns = heads * width
   local inputs = expect("lin_src", {columns, "inputs"}, v2 and "lin_l.weight" or "lin.weight")[2]
   local target_inputs = expect("lin_dst", {columns, "inputs"}, found.bias_dst and "lin_r.weight")[2] or inputs
   local edge_inputs = expect("lin_edge", {columns, "edge features"}, found.att_edge and "lin_edge.weight")[2]
   expect("att_dst", {1, heads, width}, not v2 and "att_dst")
   expect("att_edge", {1, heads, width}, not v2 and edge_inputs and "att_edge")
   expect("bias_src", {columns})
   expect("bias_dst", {columns})
   local revealed = expect("bias", {"outputs"})[1] or expect("res", {"outputs", target_inputs})[1]
   local assumed = concat == nil and not revealed and heads > 1
   if concat == nil then concat = revealed ~= width or heads == 1 end
   local outputs = concat and columns or width
   expect("bias", {outputs})
   expect("res", {outputs, target_inputs})
   return {kind = v2 and "GATv2" or "GAT", heads = heads, width = width, inputs = inputs, outputs = outputs,
      target_inputs = target_inputs, edge_inputs = edge_inputs, concat = concat, concat_assumed = assumed,
      residual = found.res ~= nil}
end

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

---@param layer vlakern.GatLayer
---@param x any
---@param name string
---@param nodes integer
---@param inputs integer
local function check_features(layer, x, name, nodes, inputs)
   local shape = check.type(name, x, "tensor"):shape()
   if #shape ~= 2 or shape[1] ~= nodes or shape[2] ~= inputs then
      check.fail("%s must be [%d, %d], the graph's nodes by the layer's inputs, got %s", name, nodes, inputs,
         show(shape))
   elseif x:dtype() ~= layer.dtype or x:device() ~= layer.device then
      check.fail("%s must be %s on %s like the layer, got %s on %s", name, layer.dtype, layer.device, x:dtype(),
         x:device())
   end
end

--- The features of the sources and of the targets; GAT can do without the latter.
---@param layer vlakern.GatLayer
---@param x any
---@param g any
---@return vlakern.Tensor, vlakern.Tensor?
local function split_features(layer, x, g)
   local is_graph, device = pcall(vk.graph.device, g)
   if not is_graph then check.fail("%s", check.reason(device)) end
   if device ~= layer.device then check.fail("g must be on %s like the layer, got %s", layer.device, device) end
   local sources, targets, pair = g:num_sources(), g:num_targets(), type(x) == "table"
   if not pair and (sources ~= targets or layer.inputs ~= layer.target_inputs) then
      check.fail("x must be a pair {sources' features, targets' features} for a bipartite graph or layer")
   end
   if not pair then
      check_features(layer, x, "x", sources, layer.inputs)
      return x, x
   end
   check_features(layer, x[1], "x[1]", sources, layer.inputs)
   if x[2] or layer.kind == "GATv2" then check_features(layer, x[2], "x[2]", targets, layer.target_inputs) end
   return x[1], x[2] or nil
end

local CALL_OPTIONS = {edge_attr = "tensor", return_weights = "boolean"}

--- The weights with each head widened by zeros to `width`.
---@param found table<string, vlakern.Tensor>
---@param layer vlakern.GatLayer
---@param width integer
---@return table<string, vlakern.Tensor>
local function widen_heads(found, layer, width)
   local widened = {}
   for role, t in pairs(found) do
      if role ~= "res" then
         -- Every head gets the bias of a mean, whose own mean it then is.
         if role == "bias" and not layer.concat then t = t:expand {layer.heads, layer.width} end
         local heads = t:reshape {layer.heads, layer.width, -1}
         local room = vk.zeros({layer.heads, width, heads:size(3)}, {dtype = "float32", device = layer.device})
         room:narrow(2, 1, layer.width):copy_(heads)
         widened[role] = role:find "^lin" and room:flatten(1, 2) or room:flatten()
      end
   end
   return widened
end

--- The layer's forward pass.
---@param layer vlakern.GatLayer
---@param found table<string, vlakern.Tensor>
---@return function
local function make_forward(layer, found)
   -- The kernels are fastest on heads of whole 16-byte units.
   local unit = layer.width < 3 and 1 or layer.dtype == "float32" and 4 or 8
   local width = (layer.width + unit - 1) // unit * unit
   local own, head_shape = widen_heads(found, layer, width), {layer.heads, width}
   local place = {dtype = layer.dtype, device = layer.device}
   local shared = not own.lin_dst or same_values(own.lin_src, own.lin_dst) and same_values(own.bias_src, own.bias_dst)
   local lin_src = projection(own.lin_src, own.bias_src, place)
   local lin_dst = shared and lin_src or projection(own.lin_dst, own.bias_dst, place)
   local res = found.res and projection(found.res, nil, place)
   own.lin_src, own.lin_dst, own.bias_src, own.bias_dst = nil, nil, nil, nil
   for _, t in pairs(own) do t:keep() end

   return function(x, g, options)
      options = check.options(options, CALL_OPTIONS)
      local x_src, x_dst = split_features(layer, x, g)
      local edge_attr = options.edge_attr
      if edge_attr and not own.lin_edge then check.fail("edge_attr is given, but the layer has no lin_edge") end
      local source = lin_src(x_src):unflatten(2, head_shape)
      local target = shared and x_dst == x_src and source or x_dst and lin_dst(x_dst):unflatten(2, head_shape)
      local y, weights = g:attention(source, target, {
         att = own.att, att_src = own.att_src, att_dst = target and own.att_dst, bias = own.bias,
         edge_attr = edge_attr, lin_edge = edge_attr and own.lin_edge, att_edge = edge_attr and own.att_edge,
         negative_slope = layer.negative_slope, self_loops = layer.self_loops, return_weights = options.return_weights,
      })
      if width > layer.width then y = y:narrow(3, 1, layer.width):contiguous() end
      y = layer.concat and y:flatten(2, 3) or y:mean(2)
      if res and x_dst then y:add_(res(x_dst)) end
      if weights then return y, weights end
      return y
   end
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

---@param layer vlakern.GatLayer
---@return string
local function describe_layer(layer)
   local heads = layer.heads == 1 and "1 head" or ("%d heads"):format(layer.heads)
   return ("%s, %d -> %s of %d%s%s%s"):format(layer.kind, layer.inputs, heads, layer.width,
      layer.heads == 1 and "" or layer.concat and ", concatenated" or ", averaged",
      layer.edge_inputs and (", %d edge features"):format(layer.edge_inputs) or "",
      layer.residual and ", residual" or "")
end

---@param weights table
---@param options table
---@return vlakern.GatLayer, table<string, string> keys
local function build_layer(weights, options)
   local prefix = options.prefix or ""
   if prefix ~= "" and prefix:sub(-1) ~= "." then prefix = prefix .. "." end
   local found, keys = find_weights(weights, prefix)
   local layer = infer_sizes(found, keys, prefix, options.concat)
   local stored = found.lin_src:dtype()
   layer.prefix, layer.device = prefix, options.device or found.lin_src:device()
   layer.dtype = options.dtype or (stored == "float64" and "float32" or stored)
   layer.negative_slope, layer.self_loops = options.negative_slope or 0.2, options.self_loops ~= false
   if layer.dtype ~= "float32" and layer.dtype ~= "bfloat16" and layer.dtype ~= "float16" then
      check.fail("dtype must be float32, bfloat16 or float16, got %s", check.describe(layer.dtype))
   elseif layer.device ~= "cpu" and layer.device ~= "cuda" then
      check.fail("device must be cpu or cuda, got %s", check.describe(layer.device))
   end
   local forward = vk.scope(make_forward, layer, found)
   local function call(_, x, g, call_options) return vk.scope(forward, x, g, call_options) end
   return setmetatable(layer, {__call = check.named("vlakern.gat.layer", call), __tostring = describe_layer}), keys
end

--- A GATConv or GATv2Conv from the weights whose names start with `prefix`, which give its variant and sizes.
--- Run it as `layer(x, g, {edge_attr =, return_weights =})`; for a bipartite graph, x is `{x_src, x_dst}`.
--- ```lua
--- local gat = require "vlakern.models.gat"
--- local layer = gat.layer(gat.random_weights {5, {2, 4}}, {prefix = "conv1."})
--- local y = layer(vk.randn {3, 5}, vk.graph.from_edges({{1, 2}, {2, 3}}, {base = 1}))
--- ```
---@param weights table<string, vlakern.Tensor>
---@param options? {prefix: string?, negative_slope: number?, self_loops: boolean?, concat: boolean?, dtype: string?,
--- device: string?}
---@return vlakern.GatLayer
function gat.layer(weights, options)
   options = check.options(options, {prefix = "string", negative_slope = "number", self_loops = "boolean",
      concat = "boolean", dtype = "string", device = "string"})
   return (build_layer(check.type("weights", weights, "table"), options))
end

--- The prefixes of the layers in `weights`, with "convs.2." before "convs.10.".
---@param weights table
---@return string[]
local function find_prefixes(weights)
   local prefixes, rank = {}, {}
   for key in pairs(weights) do
      local prefix, name = tostring(key):match "^(.-)([^.]*)$"
      if (name == "att" or name == "att_src" or name == "att_l") and not rank[prefix] then
         prefixes[#prefixes + 1] = prefix
         rank[prefix] = prefix:gsub("%d+", function(digits) return ("0"):rep(20 - #digits) .. digits end) .. prefix
      end
   end
   table.sort(prefixes, function(a, b) return rank[a] < rank[b] end)
   return prefixes
end

--- Builds the layers from the last, since a layer's inputs tell whether the one before it averages its heads.
---@param weights table
---@param options table
---@return vlakern.GatLayer[]
local function build_layers(weights, options)
   local prefixes, layers, used, unused = find_prefixes(weights), {}, {}, {}
   if not prefixes[1] then check.fail("the weights hold no GAT layer: no name ends in att_src, att_l or att") end
   for i = #prefixes, 1, -1 do
      local after = layers[i + 1]
      local settings = {prefix = prefixes[i], negative_slope = options.negative_slope, self_loops = options.self_loops,
         dtype = after and after.dtype or options.dtype, device = after and after.device or options.device}
      if not after then settings.concat = options.concat end
      local layer, keys = build_layer(weights, settings)
      if after and layer.concat_assumed then
         settings.concat = after.inputs ~= layer.width
         layer = build_layer(weights, settings)
      end
      layers[i] = layer
      for _, key in pairs(keys) do used[key] = true end
   end
   for key in pairs(weights) do
      if not used[key] then unused[#unused + 1] = tostring(key) end
   end
   table.sort(unused)
   if unused[1] then
      local more = #unused > 4 and (" and %d more"):format(#unused - 4) or ""
      check.fail("these weights would be left unused: %s%s (assemble such a network from gat.layer)",
         table.concat(unused, ", ", 1, math.min(#unused, 4)), more)
   end
   for i = 2, #layers do
      if layers[i - 1].outputs ~= layers[i].inputs then
         check.fail("%s gives %d features, but %s, the next in natural order, takes %d",
            layers[i - 1].prefix:sub(1, -2), layers[i - 1].outputs, layers[i].prefix:sub(1, -2), layers[i].inputs)
      end
   end
   return layers
end

--- All the layers in `weights`, in the natural order of their names, with an activation between them (ELU unless
--- given). Weights that belong to no layer are refused. Run it as `network(x, g, {edge_attr =})`.
--- ```lua
--- local gat = require "vlakern.models.gat"
--- local network = gat.network(gat.random_weights {5, {2, 4}, {1, 3}}, {activation = "relu"})
--- local logits = network(vk.randn {3, 5}, vk.graph.from_edges({{1, 2}, {2, 3}}, {base = 1}))
--- ```
---@param weights table<string, vlakern.Tensor>
---@param options? {activation: string?, negative_slope: number?, self_loops: boolean?, concat: boolean?,
--- dtype: string?, device: string?} `concat` is the last layer's
---@return table # a callable table with `layers`, `activation` and `edge_inputs`
function gat.network(weights, options)
   options = check.options(options, {activation = "string", negative_slope = "number", self_loops = "boolean",
      concat = "boolean", dtype = "string", device = "string"})
   local network, known = {activation = options.activation or "elu"}, false
   for _, name in ipairs(gat.activations) do known = known or name == network.activation end
   if not known then
      check.fail("activation must be one of %s, got %s", table.concat(gat.activations, ", "),
         check.describe(network.activation))
   end
   local layers = build_layers(check.type("weights", weights, "table"), options)
   local activate = vk[network.activation]
   network.layers = layers
   for _, layer in ipairs(layers) do network.edge_inputs = network.edge_inputs or layer.edge_inputs end

   local function forward(x, g, call_options)
      local edge_attr = check.options(call_options, {edge_attr = "tensor"}).edge_attr
      if network.edge_inputs and not edge_attr then check.fail("the weights have lin_edge, which needs edge_attr") end
      if edge_attr and not network.edge_inputs then check.fail("edge_attr is given, but no layer has lin_edge") end
      for i, layer in ipairs(layers) do
         local y = layer(x, g, {edge_attr = layer.edge_inputs and edge_attr})
         if i > 1 then x:free() end
         x = y
         if i < #layers and activate then
            x = activate(y)
            y:free()
         end
      end
      return x
   end
   return setmetatable(network, {__call = function(_, ...) return vk.scope(forward, ...) end})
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
   local weights, inputs = {}, check.type("sizes[1]", check.type("sizes", sizes, "table")[1], "integer")
   return vk.scope(function()
      for i = 2, #sizes do
         local prefix, pair = ("conv%d."):format(i - 1), check.type("a layer's sizes", sizes[i], "table")
         local heads = check.type("heads", pair[1], "integer")
         local width = check.type("width", pair[2], "integer")
         weights[prefix .. "lin.weight"] = vk.randn({heads * width, inputs}, place) / math.sqrt(inputs)
         weights[prefix .. "att_src"] = vk.randn({1, heads, width}, place) / math.sqrt(width)
         weights[prefix .. "att_dst"] = vk.randn({1, heads, width}, place) / math.sqrt(width)
         weights[prefix .. "bias"] = vk.randn({heads * width}, place) / 10
         inputs = heads * width
      end
      return weights
   end)
end

return check.publish(gat, "vlakern.gat")
