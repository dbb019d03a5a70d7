-- The graph object, and what the op records cannot hold: NaN, very large hubs, repeatability and capture.
local lu = require "luaunit"
local vk = require "vlakern"
local graph = require "tests.support.graph"
local support = require "tests.support"

local tests = {}

local NAN = 0 / 0

local function tensor(values, device, dtype)
   return vk.tensor(values, {device = device, dtype = dtype})
end

support.on_devices(tests, "csr_counts_from_its_first_value", function(device)
   for _, dtype in ipairs {"int64", "int32", "uint8", "float64", "float32", "float16", "bfloat16"} do
      for base = 0, 1 do
         local g = vk.graph.from_csr(tensor({0, 2, 2, 3}, device, dtype) + base,
            tensor({2, 1, 0}, device, dtype) + base)
         support.assert_equal(g:edge_index {base = 1}, {{3, 2, 1}, {1, 1, 3}}, dtype)
         support.assert_equal(g:in_degree(), {2, 0, 1})
         lu.assertEquals({g:num_sources(), g:num_targets(), g:num_edges(), g:device()}, {3, 3, 3, device})
      end
   end
end)

support.on_devices(tests, "edges_keep_their_order", function(device)
   local ends = {{4, 0, 0, 2, 0}, {1, 2, 1, 2, 1}}
   local g = vk.graph.from_edges(tensor(ends, device, "int32"), {base = 0})
   support.assert_equal(g:edge_index {base = 0}, ends)
   support.assert_equal(g:in_degree(), {0, 3, 2, 0, 0})
   support.assert_equal(g:edge_index {base = 0, self_loops = true},
      {{4, 0, 0, 0, 0, 1, 2, 3, 4}, {1, 2, 1, 1, 0, 1, 2, 3, 4}})
   lu.assertEquals(tostring(g), "graph of 5 nodes and 5 edges on " .. device)
end)

support.on_devices(tests, "sizes_can_be_given", function(device)
   local function sizes(g) return {g:num_sources(), g:num_targets()} end
   local ends = tensor({{1, 5}, {2, 1}}, device, "int64")
   lu.assertEquals(sizes(vk.graph.from_edges(ends, {base = 1, nodes = 9})), {9, 9})
   lu.assertEquals(sizes(vk.graph.from_edges(ends, {base = 1, sources = 7, targets = 2})), {7, 2})
   lu.assertEquals(sizes(vk.graph.from_edges(ends, {base = 1, targets = 3})), {5, 3})
   lu.assertEquals(sizes(vk.graph.from_edges({{}, {}}, {base = 0, device = device})), {0, 0})
   lu.assertEquals(sizes(vk.graph.from_csr({1, 1, 1}, {}, {device = device})), {2, 2})
   local wide = vk.graph.from_csr({0, 1}, tensor({6}, device), {sources = 8})
   lu.assertEquals(tostring(wide), "graph of 8 sources, 1 targets and 1 edges on " .. device)
end)

support.on_devices(tests, "bad_indices_are_refused_with_their_position", function(device)
   local function csr(text, row_ptr, col_idx, options)
      options = options or {}
      options.device = device
      support.assert_raises("vlakern.graph.from_csr: " .. text, vk.graph.from_csr, row_ptr, col_idx, options)
   end
   local function edges(text, ends, options)
      options.device = device
      support.assert_raises("vlakern.graph.from_edges: " .. text, vk.graph.from_edges, ends, options)
   end
   support.assert_no_leak(function()
      csr("row_ptr[2] is 2 and row_ptr[3] is less", {0, 2, 1, 3}, {0, 1, 2})
      csr("row_ptr must start at 0 or 1, got 2", {2, 3}, {2})
      csr("row_ptr[3] must be 3, as col_idx has 3 entries, got 2", {0, 1, 2}, {0, 1, 1})
      csr("col_idx[2] is 2, outside 0 to 1", {0, 1, 2}, {0, 2})
      csr("col_idx[1] is 0, outside 1 to 2", {1, 2, 3}, {0, 1})
      csr("col_idx[2] is 4294967296, outside 0 to 1", {0, 1, 2}, tensor({0, 1 << 32}, device, "int64"))
      csr("col_idx[2] is 0.5, which is not a whole number", {0, 1, 2}, {0, 0.5})
      csr("row_ptr[2] is 1.5, which is not a whole number", {0, 1.5, 2}, {0, 1})
      csr("col_idx must hold whole numbers, got bool", {0, 1}, tensor({false}, device, "bool"))
      csr("row_ptr must be [4] for 3 targets, got [2]", {0, 1}, {0}, {nodes = 3})
      csr("row_ptr must be [targets + 1], got [0]", {}, {})
      edges("needs the option base", {{1}, {1}}, {})
      edges("base must be 0 or 1, got 2", {{2}, {2}}, {base = 2})
      edges("edge_index[2][3] is 0, outside 1 to 2", {{1, 1, 2}, {1, 2, 0}}, {base = 1})
      edges("edge_index[1][2] is -1, outside 0 to 1", {{1, -1}, {1, 0}}, {base = 0})
      edges("edge_index[1][1] is 3, outside 0 to 2", {{3}, {1}}, {base = 0, nodes = 3})
      edges("edge_index[1][1] is 9223372036854775807, outside", tensor({{math.maxinteger}, {0}}, device, "int64"),
         {base = 0})
      edges("edge_index[2][1] is 16777216, too large to be exact in float32", tensor({{0}, {2 ^ 24}}, device),
         {base = 0})
      edges("edge_index[1][1] is 300, too large to be exact in bfloat16", tensor({{300}, {0}}, device, "bfloat16"),
         {base = 0})
      edges("edge_index[1][1] is inf, too large", {{math.huge}, {0}}, {base = 0})
      edges("edge_index[1][1] is nan, which is not a whole number", {{NAN}, {0}}, {base = 0})
      edges("edge_index must be [2, edges], got [3, 2] (transpose a list of pairs)", {{1, 2}, {2, 3}, {3, 1}},
         {base = 1})
      edges("takes either nodes, or sources and targets", {{1}, {1}}, {base = 1, nodes = 2, sources = 2})
      edges("a graph has at most", {{1}, {1}}, {base = 1, nodes = 1 << 40})
   end)
end)

support.on_devices(tests, "a_graph_owns_its_indices", function(device)
   local ends, x = tensor({{0, 1}, {0, 0}}, device, "int32"), tensor({1, 10}, device)
   local g = vk.scope(vk.graph.from_edges, ends, {base = 0})
   ends:fill_(1 << 30):free()
   support.assert_equal(g:aggregate(x, "sum"), {11, 0})
   g:free()
   lu.assertEquals(tostring(g), "a freed graph")
   support.assert_raises("g was freed", vk.graph.aggregate, g, x, "sum")
end)

function tests.test_a_graph_moves_between_devices()
   support.need_gpu()
   local g, x = graph.make(graph.with_degrees(5, {300, 2, 0}), "cpu"), vk.randn({5, 3}, {device = "cpu"})
   support.assert_raises("x must be on cpu like the graph, got cuda", g.aggregate, g, x:to "cuda", "max")
   support.assert_equal(g:to "cuda":aggregate(x:to "cuda", "max"), g:aggregate(x, "max"))
   support.assert_equal(g:to "cuda":to "cpu":edge_index {base = 0}, g:edge_index {base = 0})
end

-- Target 1 has `leaves` edges, target 2 one edge from node 2, and the others none.
local function star(leaves, device)
   local place = {dtype = "int32", device = device}
   local sources = vk.cat({vk.arange(1, leaves, place), vk.full({1}, 2, place)}, 1)
   return vk.graph.from_csr({1, leaves + 1, leaves + 2, leaves + 2}, sources, {sources = leaves})
end

support.on_devices(tests, "nan_propagates", function(device)
   for _, leaves in ipairs {5, 9000} do
      for _, place in ipairs {1, 3, leaves} do
         local g, x = star(leaves, device), vk.ones({leaves, 1, 4}, {device = device})
         x[{place, 1, 3}]:fill_(NAN)
         for _, reduction in ipairs {"max", "min", "sum", "mean"} do
            support.assert_equal(g:aggregate(x, reduction):isnan():squeeze(2),
               {{0, 0, 1, 0}, {0, 0, 0, 0}, {0, 0, 0, 0}})
         end
         support.assert_equal(g:attention(x, nil, {att_src = x[2]}):isnan():sum(3), {{4}, {0}, {0}})
         local scores = vk.zeros({leaves + 1}, {device = device})
         scores[{place}]:fill_(NAN)
         lu.assertEquals(g:edge_softmax(scores):isnan():sum():item(), leaves)
      end
   end
end)

support.on_devices(tests, "a_hub_with_several_levels_of_merges", function(device)
   local leaves, place = 600000, {device = device}
   local g, x = star(leaves, device), vk.rand({leaves, 1, 4}, place)
   local wide = x:to "float64"
   support.assert_equal(g:aggregate(x, "max")[1], x:amax(1))
   support.assert_equal(g:aggregate(x, "min")[1], x:amin(1))
   support.assert_within(g:aggregate(x, "sum")[1], wide:sum(1), 1e-6)
   support.assert_within(g:aggregate(x, "mean")[1], wide:mean(1), 1e-6)
   local att = tensor({{9, 5, 1, 20}}, device)
   local expected = (wide * att:to "float64"):sum(3):softmax(1)
   local y, weights = g:attention(x, nil, {att_src = att, return_weights = true})
   support.assert_within(y[1], (wide * expected:unsqueeze(3)):sum(1), 1e-6)
   lu.assertTrue(((weights:narrow(1, 1, leaves) - expected):abs() / expected):amax():item() < 1e-4)
end)

support.on_devices(tests, "masked_pieces_of_a_hub_weigh_nothing", function(device)
   local g, scores = star(9000, device), vk.full({9001}, -math.huge, {device = device})
   scores[{{9000, 9001}}]:fill_(-1e30)
   local weights = g:edge_softmax(scores)
   support.assert_close(weights[{{8999, 9001}}], {0, 1, 1})
   support.assert_close(weights:sum(), 2)
end)

support.on_devices(tests, "a_hub_of_self_loops_keeps_one", function(device)
   local g = vk.graph.from_edges(vk.zeros({2, 1000}, {dtype = "int32", device = device}), {base = 0})
   local x = tensor({{{1, 2, 3, 4}}}, device)
   local y, weights = g:attention(x, x, {att = x, self_loops = true, return_weights = true})
   support.assert_close(y, x)
   support.assert_close(weights, {{1}})
end)

local function skewed_graph(nodes, edges, device)
   local ends = (vk.rand({2, edges}, {device = device}) ^ 3 * (nodes - 1)):floor()
   return vk.graph.from_edges(ends, {base = 0, nodes = nodes})
end

support.on_devices(tests, "every_run_gives_the_same_bits", function(device)
   local g, x = skewed_graph(3000, 60000, device), vk.randn({3000, 2, 8}, {device = device})
   local function run()
      local y, weights = g:attention(x, x, {att = x[1], self_loops = true, return_weights = true})
      return g:aggregate(x, "sum"):bytes() .. g:attention(x, nil, {att_src = x[1]}):bytes() .. y:bytes()
         .. weights:bytes()
   end
   local first = run()
   for _ = 1, 3 do lu.assertTrue(run() == first) end
end)

-- The graphs in the op records are too small for spans of several rows.
support.on_devices(tests, "grouped_rows_match_plain_ops", function(device)
   local nodes = 50000
   local g, x = skewed_graph(nodes, 400000, device), vk.randn({nodes, 2, 4}, {device = device})
   local ends, att = g:edge_index {base = 1, self_loops = true}, vk.randn({2, 4}, {device = device})
   local function sum_by(targets, t)
      local shape = t:shape()
      shape[1] = nodes
      return vk.zeros(shape, {dtype = "float64", device = device}):index_add(1, targets, t:to "float64")
   end
   local function assert_near(got, expected)
      lu.assertTrue(((got - expected):abs() / (1 + expected:abs())):amax():item() < 1e-4)
   end
   local given = g:edge_index {base = 1}
   assert_near(g:aggregate(x, "sum"), sum_by(given[2], x:index_select(1, given[1])))
   local from, mixed = x:index_select(1, ends[1]), x:index_select(1, ends[1]) + x:index_select(1, ends[2])
   local powers = (mixed:maximum(0.2 * mixed) * att):sum(3):exp()
   local expected = powers / sum_by(ends[2], powers):index_select(1, ends[2])
   local y, weights = g:attention(x, x, {att = att, self_loops = true, return_weights = true})
   assert_near(weights, expected)
   assert_near(y, sum_by(ends[2], from * expected:unsqueeze(3)))
   assert_near(g:attention(x, x, {att = att, self_loops = true}), y)
end)

support.on_devices(tests, "attention_stores_nothing_per_edge_and_feature", function(device)
   local place = {device = device}
   local g, x = skewed_graph(200, 20000, device), vk.randn({200, 2, 128}, place)
   local options = {att = x[1], self_loops = true, return_weights = true, edge_attr = vk.randn({20000, 2}, place),
      lin_edge = vk.randn({256, 2}, place)}
   collectgarbage()
   vk.memory.reset_peak(place)
   local before = vk.memory.stats(place).live
   g:attention(x, x, options)
   lu.assertTrue(vk.memory.stats(place).peak - before < 20000 * 256 * 4 / 8)
end)

function tests.test_nodes_times_features_past_2_to_the_31()
   support.need_gpu()
   local nodes, place = (1 << 24) + 1000, {dtype = "bfloat16", device = "cuda"}
   local made, x = pcall(vk.zeros, {nodes, 4, 32}, place)
   if not made or not pcall(function() x:clone():free() end) then support.skip "the GPU has less than 9 GiB free" end
   local last = vk.randn({2, 4, 32}, place)
   x[{{nodes - 1, nodes}}]:copy_(last)
   local g <close> = vk.graph.from_edges({{nodes, nodes - 1, nodes}, {nodes - 1, nodes, 1}},
      {base = 1, device = "cuda"})
   for _, run in ipairs {function() return g:aggregate(x, "max") end,
      function() return g:attention(x, x, {att_src = last[1], att_dst = last[2]}) end} do
      local y <close> = run()
      support.assert_equal(vk.stack({y[1], y[nodes - 1], y[nodes]}, 1), vk.stack({last[2], last[2], last[1]}, 1))
      lu.assertFalse(y[{{2, nodes - 2}}]:any():item())
   end
   x:free()
end

return tests
