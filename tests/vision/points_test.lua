-- vk.points on large clouds, on awkward ones, and as graphs.
local lu = require "luaunit"
local vk = require "vlakern"
local support = require "tests.support"

local tests = {}

local NAN = 0 / 0

support.on_devices(tests, "sampling_a_large_cloud_agrees_with_pytorch", function(device)
   local numbers, expected = vk.arange(1, 3 * 16384, {device = "cpu"}), {}
   local points = ((numbers * numbers * 7919 + numbers * 104729) % 1000003):to "float32":reshape(-1, 3) / 1000003
   for word in support.read "tests/data/vision/farthest.txt":gmatch "%d+" do table.insert(expected, tonumber(word)) end
   support.assert_equal(vk.points.farthest(points:to(device), 1024), expected)
end)

support.on_devices(tests, "sampling_repeats_no_point_while_others_remain", function(device)
   local function farthest(points, ...) return vk.points.farthest(vk.tensor(points, {device = device}), ...) end
   support.assert_equal(farthest({{1}, {1}, {5}, {5}}, 6), {1, 3, 2, 4, 1, 3})
   local holed = {{NAN}, {1}, {math.huge}, {2}, {9}}
   support.assert_equal(farthest(holed, 5), {2, 5, 4, 1, 3})
   support.assert_equal(farthest(holed, 5, {start = 3}), {3, 2, 5, 4, 1})
end)

-- Far from the origin, and in many blocks.
support.on_devices(tests, "the_neighbours_on_a_line_are_those_beside_each_point", function(device)
   local count = 6000
   local places = vk.arange(1, count, {device = device})
   local points, inner = (places + 1e6):unsqueeze(2):expand(count, 3), {{2, -2}}
   local beside = vk.stack({places - 1, places + 1}, 2)[inner]
   local before = support.live_bytes()
   vk.memory.reset_peak {device = device}
   local nearest, distances = vk.points.knn(points, nil, 2)
   lu.assertTrue(vk.memory.stats {device = device}.peak - before < 3 * 4 * count ^ 2 / 2)
   support.assert_equal(nearest[inner], beside)
   support.assert_close(distances[inner], vk.full({count - 2, 2}, math.sqrt(3)))
   local inside, found = vk.points.ball_query(points, nil, 2, 3)
   support.assert_equal(inside[inner]:narrow(2, 1, 2), beside)
   support.assert_equal(found:sum(1), {count, count - 2, 0})
end)

support.on_devices(tests, "a_graph_leads_from_each_clouds_points_to_its_queries", function(device)
   local points = vk.tensor({{{0}, {1}, {5}}, {{7}, {NAN}, {3}}}, {device = device})
   local queries = vk.tensor({{{4}}, {{4}}}, {device = device})
   local function edges(graph, sources, targets)
      lu.assertEquals({graph:num_sources(), graph:num_targets(), graph:device()}, {sources, targets, device})
      return graph:edge_index {base = 1}
   end
   local AS_GRAPH = {graph = true}
   support.assert_equal(edges(vk.points.knn(points, queries, 3, AS_GRAPH), 6, 2), {{3, 2, 1, 6, 4}, {1, 1, 1, 2, 2}})
   support.assert_equal(edges(vk.points.knn(points, nil, 1, AS_GRAPH), 6, 6), {{2, 1, 2, 6, 4}, {1, 2, 3, 4, 6}})
   support.assert_equal(edges(vk.points.ball_query(points, queries, 3.5, 9, AS_GRAPH), 6, 2),
      {{2, 3, 4, 6}, {1, 1, 2, 2}})
   lu.assertEquals(vk.points.ball_query(points, nil, 0.5, 2, AS_GRAPH):num_edges(), 0)
end)

-- A capture refuses whatever waits for the device.
support.on_devices(tests, "sampling_and_searching_can_be_captured", function(device)
   local function group(points)
      local centres = points[vk.points.farthest(points, 8)]
      return vk.cat({vk.points.knn(points, centres, 4), (vk.points.ball_query(points, centres, 0.3, 4))}, 2)
   end
   local first, second = vk.rand({50, 3}, {device = device}), vk.rand({50, 3}, {device = device})
   support.assert_equal(vk.capture(group, first)(second), group(second))
end)

return tests
