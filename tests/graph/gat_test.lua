-- vk.graph and the GAT layer against PyTorch Geometric's answers.
local lu = require "luaunit"
local vk = require "vlakern"
local gat = require "vlakern.models.gat"
local support = require "tests.support"

local tests = {}

local function load(name, device)
   return vk.load("tests/data/graph/" .. name .. ".safetensors", {device = device})
end

-- The weights under `name.`, without that prefix and with `renames` applied to the start of each key.
local function weights_of(case, name, renames)
   local weights = {}
   for key, t in pairs(case) do
      local rest = key:match("^" .. name .. "%.(.*)")
      if rest and rest ~= "expected" then weights[renames and rest:gsub("^[^.]*", renames) or rest] = t end
   end
   return weights
end

local function graph_of(case)
   return vk.graph.from_edges(case.edge_index, {base = 0, nodes = case.x:size(1)})
end

support.on_devices(tests, "aggregation_and_softmax", function(device)
   local case = load("aggregate", device)
   local g = vk.graph.from_csr(case.row_ptr, case.col_idx)
   for _, reduction in ipairs {"max", "min", "sum", "mean"} do
      support.assert_within(g:aggregate(case.node_feat, reduction), case[reduction], 1e-6, reduction)
   end
   support.assert_within(g:edge_softmax(case.scores), case.edge_softmax, 1e-6)
end)

support.on_devices(tests, "layers", function(device)
   local case = load("layers", device)
   local square = graph_of(case)
   local bipartite = vk.graph.from_edges(case.bipartite_edge_index, {base = 0, sources = 37, targets = 23})
   for dtype, bound in pairs {float32 = 1e-6, float16 = 2e-3, bfloat16 = 1.5e-2} do
      for _, name in ipairs {"gat", "gat_mean", "gat_no_loops", "gat_edges_residual", "gat_bipartite", "gatv2",
         "gatv2_edges"} do
         local is_bipartite = name == "gat_bipartite"
         local layer = gat.layer(case, {prefix = name, dtype = dtype,
            self_loops = not (is_bipartite or name:find "loops")})
         local x = case.x:to(dtype)
         local y = layer(is_bipartite and {x, case.x_dst:to(dtype)} or x, is_bipartite and bipartite or square,
            {edge_attr = layer.edge_inputs and case.edge_attr})
         lu.assertEquals(y:dtype(), dtype)
         support.assert_within(y, case[name .. ".expected"], bound, name .. " in " .. dtype)
      end
   end
end)

support.on_devices(tests, "attention_weights_follow_the_new_edges", function(device)
   local case = load("networks", device)
   local g = graph_of(case)
   local y, weights = gat.layer(case, {prefix = "looped."})(case.x, g,
      {edge_attr = case.edge_attr, return_weights = true})
   support.assert_within(y, case["looped.expected"], 1e-6)
   support.assert_within(weights, case["looped.alpha"], 1e-6)
   support.assert_equal(g:edge_index {base = 0, self_loops = true}, case["looped.edges"])
end)

support.on_devices(tests, "shared_weights_on_a_bipartite_graph", function(device)
   local case = load("networks", device)
   local g = vk.graph.from_edges(case["shared.edges"], {base = 0, sources = 11, targets = 7})
   for _, dropped in ipairs {"none", "lin_l", "lin_r"} do
      local weights = weights_of(case, "shared")
      weights[dropped .. ".weight"], weights[dropped .. ".bias"] = nil, nil
      support.assert_within(gat.layer(weights)({case.x, case.x_dst}, g), case["shared.expected"], 1e-6, dropped)
   end
end)

function tests.test_older_key_names()
   local case = load "layers"
   local g = graph_of(case)
   for _, names in ipairs {{lin = "lin_src", twin = "lin_dst"}, {lin = "lin_dst"},
      {lin = "lin_l", twin = "lin_r", att_src = "att_l", att_dst = "att_r"}} do
      local weights = weights_of(case, "gat", names)
      if names.twin then weights[names.twin .. ".weight"] = case["gat.lin.weight"]:clone() end
      local layer = gat.layer(weights)
      lu.assertEquals(tostring(layer), "GAT, 10 -> 3 heads of 7, concatenated")
      support.assert_within(layer(case.x, g), case["gat.expected"], 1e-6)
   end
end

function tests.test_gat_without_target_features()
   local case = load "layers"
   local weights, g = weights_of(case, "gat"), graph_of(case)
   local alone = gat.layer(weights)({case.x}, g)
   weights.att_dst = weights.att_dst * 0
   support.assert_close(alone, gat.layer(weights)(case.x, g))
end

support.on_devices(tests, "a_network_runs_in_natural_order", function(device)
   local case = load("networks", device)
   local network = gat.network(weights_of(case, "deep"), {activation = "relu", negative_slope = 0.1})
   lu.assertEquals({#network.layers, network.layers[3].prefix, network.layers[11].prefix},
      {11, "convs.2.", "convs.10."})
   support.assert_within(network(case.x, graph_of(case)), case["deep.expected"], 1e-6)
end)

function tests.test_the_next_layer_tells_whether_heads_are_averaged()
   local weights = gat.random_weights {5, {3, 4}, {2, 2}}
   weights["conv1.bias"], weights["conv2.bias"], weights["conv2.lin.weight"] = nil, nil, vk.randn {4, 4}
   local layers = gat.network(weights).layers
   lu.assertEquals({layers[1].outputs, layers[1].concat_assumed, layers[2].outputs, layers[2].concat_assumed},
      {4, false, 4, true})
   lu.assertEquals(gat.network(weights, {concat = false}).layers[2].outputs, 2)
end

support.on_devices(tests, "the_documented_network_with_skips_and_batch_norm", function(device)
   local source = support.read "docs/graphs.md":match "```lua\n([^`]*local function skip_network.-)```"
   local case = load("networks", device)
   local skip_network = assert(_G.load('local vk = require "vlakern"\n' .. source .. "\nreturn skip_network"))()
   support.assert_within(skip_network(weights_of(case, "skips"), 2)(case.x, graph_of(case)), case["skips.expected"],
      1e-6)
end)

support.on_devices(tests, "the_documented_network_with_a_head", function(device)
   local source = support.read "docs/models.md":match "```lua\n([^`]*local function load_classifier.-)```"
   local load_classifier, case = assert(_G.load(source .. "\nreturn load_classifier"))(), load("head", device)
   support.assert_within(load_classifier(case)(case.x, graph_of(case)), case.expected, 1e-6)
   case["model_state_dict.bn3.weight"] = case.x
   support.assert_raises("left unused: model_state_dict.bn3.weight", load_classifier, case)
end)

support.on_devices(tests, "a_layer_owns_its_weights_and_leaks_nothing", function(device)
   local case = load("layers", device)
   local g, layer = graph_of(case), nil
   vk.scope(function()
      local weights = weights_of(load("layers", device), "gat_edges_residual")
      layer = gat.layer(weights)
      for _, t in pairs(weights) do t:fill_(0) end
   end)
   support.live_bytes()
   local live = vk.memory.stats {device = device}.live
   local y = layer(case.x, g, {edge_attr = case.edge_attr})
   support.assert_within(y, case["gat_edges_residual.expected"], 1e-6)
   y:free()
   lu.assertEquals(vk.memory.stats {device = device}.live, live)
end)

support.on_devices(tests, "capture", function(device)
   local case = load("layers", device)
   local ends = vk.cat({case.edge_index, vk.zeros({2, 400}, {dtype = "int64", device = device})}, 2)
   local g, attr = vk.graph.from_edges(ends, {base = 0}), vk.randn({700, 3}, {device = device})
   local first, second = gat.layer(case, {prefix = "gat"}), gat.layer(case, {prefix = "gatv2_edges"})
   local function forward(x)
      local y, weights = second(x, g, {edge_attr = attr, return_weights = true})
      return vk.cat({first(x, g):flatten(), y:flatten(), weights:flatten(), g:aggregate(x, "max"):flatten(),
         g:edge_softmax(attr):flatten()}, 1)
   end
   local replay, expected = vk.capture(forward, case.x * 0), forward(case.x)
   support.assert_equal(replay(case.x), expected)
   if device == "cuda" then
      g:free()
      vk.memory.trim {device = device}
      support.assert_equal(replay(case.x), expected)
   end
end)

function tests.test_a_network_takes_a_training_checkpoint()
   local case = load "networks"
   local checkpoint = {epoch = 3, ["optimizer_state_dict.state.0.exp_avg"] = vk.ones {3}, loss = vk.tensor(0.5)}
   for name, t in pairs(weights_of(case, "deep")) do checkpoint["model_state_dict." .. name] = t end
   local network = gat.network(checkpoint, {activation = "relu", negative_slope = 0.1})
   support.assert_within(network(case.x, graph_of(case)), case["deep.expected"], 1e-6)
end

function tests.test_bad_weights_are_named()
   local case = load "layers"
   local function refused(text, changes, options)
      local weights = weights_of(case, "gat")
      for key, t in pairs(changes) do weights[key] = t or nil end
      support.assert_raises("vlakern.gat.layer: " .. text, gat.layer, weights, options)
   end
   refused("the weights have neither conv.att_src (GAT) nor conv.att (GATv2)", {}, {prefix = "conv"})
   refused("the weights have no att_dst", {att_dst = false})
   refused("the weights have no lin.weight", {["lin.weight"] = false})
   refused("lin.weight must be [21, inputs], got [20, 10]", {["lin.weight"] = vk.ones {20, 10}})
   refused("att_src must be [1, heads, width], got [21]", {att_src = vk.ones {21}})
   refused("bias must be [21], got [8]", {bias = vk.ones {8}})
   refused("bias must be [7], got [21]", {}, {concat = false})
   refused("lin.bias is no weight of a GAT layer", {["lin.bias"] = vk.ones {21}})
   refused("att_dst is no weight of a GATv2 layer", {att = vk.ones {1, 3, 7}})
   refused("the weights have no att_edge", {["lin_edge.weight"] = vk.ones {21, 2}})
   refused("dtype must be float32, bfloat16 or float16, got 'float64'", {}, {dtype = "float64"})
   support.assert_raises("would be left unused: norms.0.bias", gat.network, weights_of(load "networks", "skips"))
   local swapped = gat.random_weights {5, {2, 4}, {1, 3}}
   swapped["conv2.lin.weight"] = vk.ones {3, 9}
   support.assert_raises("conv1 gives 8 features, but conv2, the next in natural order, takes 9", gat.network, swapped)
end

function tests.test_bad_calls_are_named()
   local case = load "layers"
   local layer, g = gat.layer(case, {prefix = "gat"}), graph_of(case)
   support.assert_raises("x must be [37, 10], the graph's nodes by the layer's inputs, got [23, 6]", layer, case.x_dst,
      g)
   support.assert_raises("x must be float32 on", layer, case.x:to "float16", g)
   support.assert_raises("g must be a graph from vk.graph, got a tensor", layer, case.x, case.edge_index)
   support.assert_raises("the layer has no lin_edge", layer, case.x, g, {edge_attr = case.edge_attr})
   support.assert_raises("x must be a pair", gat.layer(case, {prefix = "gat_bipartite"}), case.x, g)
   support.assert_raises("needs edge_attr", gat.network(weights_of(case, "gatv2_edges")), case.x, g)
end

support.on_devices(tests, "cora", function(device)
   local function cora(name) return vk.load(support.case("graph/cora." .. name), {device = device}) end
   local network, data = gat.network(cora "weights.safetensors"), cora "npz"
   for _, g in ipairs {graph_of(data), (vk.graph.read(support.case "graph/cora.scipy.npz", {device = device}))} do
      support.assert_within(network(data.x, g), cora "expected.safetensors".logits, 1e-6)
   end
end)

return tests
