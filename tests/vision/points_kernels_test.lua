-- The kernels of vk.points against their definitions in plain ops, at sizes that reach each of their paths.
local vk = require "vlakern"
local support = require "tests.support"

local tests = {}

local NAN = 0 / 0

--- [clouds, count, width] on a coarse grid, so that many distances tie and some points coincide. A few are not finite.
local function awkward_clouds(clouds, count, width, dtype)
   local points = vk.randint(-9, 9, {clouds, count, width}, {dtype = dtype, device = "cpu"}) / 7
   local luck = vk.rand(points:shape(), {device = "cpu"}) * width
   return points:masked_fill_(luck:lt(0.03), NAN):masked_fill_(luck:lt(0.015), -math.huge)
end

--- [clouds, queries, count], summed from the first axis.
local function squared_distances(points, queries)
   local squares, total = (points:unsqueeze(2) - queries:unsqueeze(3)):square(), 0
   if squares:dtype():find "16" then return squared_distances(points:to "float32", queries:to "float32") end
   for axis = 1, points:size(3) do total = total + squares:select(4, axis) end
   return total
end

local function farthest(points, samples, start)
   local finite, order = points:isfinite():all(3), {}
   local gaps = vk.where(finite, math.huge, -1):to(points:dtype() == "float64" and "float64" or "float32")
   for step = 1, samples do
      order[step] = vk.scope(function()
         local chosen = gaps:argmax(2, {keepdim = true})
         if step == 1 and start then chosen:fill_(start) end
         local sample = points:gather(2, chosen:unsqueeze(3):expand(-1, 1, points:size(3)))
         local distances = squared_distances(points, sample):squeeze(2)
         gaps:copy_(vk.where(distances:lt(gaps), distances, gaps)):scatter_(2, chosen, -2)
         return chosen
      end)
   end
   return vk.cat(order, 2)
end

support.on_devices(tests, "sampling_follows_its_definition", function(device)
   vk.seed(1)
   for _, case in ipairs {{1, 1, 3, "float32"}, {3, 70, 3, "float32"}, {2, 61, 1, "float16"}, {2, 300, 5, "float64"},
      {2, 9001, 3, "float32"}, {1, 70001, 3, "float32"}, {2, 5003, 6, "float32"}, {1, 9001, 3, "float64"}} do
      local points, samples = awkward_clouds(table.unpack(case)), case[2] < 100 and case[2] or 24
      for _, start in ipairs {false, case[2]} do
         local expected = farthest(points, samples, start)
         for _, kernels in ipairs {"portable", "best"} do
            vk.use_kernels(kernels)
            support.assert_equal(vk.points.farthest(points:to(device), samples, {start = start or nil}), expected,
               table.concat(case, " "))
         end
      end
   end
end)

--- Each query's distances and their positions, in the points' order. Without queries, a point's own is left out.
local function candidates(points, queries)
   local squared = squared_distances(points, queries or points)
   local positions = vk.arange(1, points:size(2), {device = "cpu"}):expand(squared:shape())
   if queries then return squared, positions end
   local others = positions:ne(positions:transpose(2, 3))
   return squared[others]:reshape(#points, points:size(2), -1), positions[others]:reshape(#points, points:size(2), -1)
end

local function each_search(device, fn)
   vk.seed(2)
   -- The clouds, their points, the width, the type, and the queries if there are any.
   for _, case in ipairs {{2, 70, 3, "float32"}, {1, 130, 2, "float64"}, {3, 1500, 3, "float32", 5},
      {2, 777, 9, "bfloat16", 3}} do
      local points = awkward_clouds(table.unpack(case, 1, 4))
      local queries = case[5] and awkward_clouds(case[1], case[5], case[3], case[4])
      for _, k in ipairs {1, 7, 32, 69} do
         fn(points:to(device), queries and queries:to(device), k, candidates(points, queries))
      end
   end
end

support.on_devices(tests, "the_nearest_are_the_first_of_a_stable_sort", function(device)
   each_search(device, function(points, queries, k, squared, positions)
      local order = squared:argsort(3):narrow(3, 1, k)
      local nearest, distances = vk.points.knn(points, queries, k)
      support.assert_equal(nearest, positions:gather(3, order))
      local function plain(t) return t:masked_fill(t:isnan(), -1) end
      support.assert_equal(plain(distances), plain(squared:gather(3, order):sqrt():to(points:dtype())))
   end)
end)

support.on_devices(tests, "a_ball_holds_the_first_points_inside_it", function(device)
   each_search(device, function(points, queries, most, squared, positions)
      local radius = 0.5 * math.sqrt(points:size(3))
      local outside = ~squared:lt(radius ^ 2)
      local order = outside:argsort(3):narrow(3, 1, most)
      local inside, first = ~outside:gather(3, order), positions:gather(3, order)
      local filler = vk.where(inside, first, 1):narrow(3, 1, 1)
      local members, found = vk.points.ball_query(points, queries, radius, most)
      support.assert_equal(found, inside)
      support.assert_equal(members, vk.where(inside, first, filler))
   end)
end)

return tests
