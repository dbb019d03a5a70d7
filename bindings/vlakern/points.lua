-- vk.points: sampling a cloud, and finding neighbours in it. No loop here waits for the device.
local vk = require "vlakern.core" ---@class vlakern
local check = require "vlakern.check"
local compose = require "vlakern.ops.compose"

vk.points = {}

--- A shape of the points' leading axes, and then these sizes.
local function after_leading(points, ...)
   local shape = {table.unpack(points:shape(), 1, points:dim() - 2)}
   return table.move({...}, 1, select("#", ...), #shape + 1, shape)
end

--- Points as [width, clouds, count], so that each coordinate is read as one run.
local function as_planes(points)
   local clouds = 1
   for _, size in ipairs(after_leading(points)) do clouds = clouds * size end
   return compose.widened(points):reshape(clouds, points:size(-2), points:size(-1)):movedim(3, 1):contiguous()
end

local function check_points(points)
   check.shape("points", compose.floats("points", points), {"...", "count", "width"})
   if points:size(-2) == 0 or points:size(-1) == 0 then
      check.fail("points must hold a point, with a coordinate, got %s", points:shape())
   end
end

--- From differences: a product of the two would lose the distances of a cloud that lies far from the origin.
local function squared_distances(a, b)
   local squares = (a - b):square_()
   local total = squares[1]
   for axis = 2, #squares do total:add_(squares[axis]) end
   return total
end

--- Farthest point sampling: the first point, and then each time the one farthest from all that were chosen. Among
--- equals the first wins, and no point is repeated while others remain. Those that are not finite come last.
--- ```lua
--- local points = vk.tensor {{0, 0}, {1, 0}, {9, 0}, {5, 0}}
--- print(vk.points.farthest(points, 3))  --> {1, 3, 4}
--- ```
---@param points vlakern.Tensor [..., count, width]
---@param samples integer beyond `count`, the order starts again
---@param options {start: integer?}? the point to begin with
---@return vlakern.Tensor positions int64 of [..., samples], from 1
function vk.points.farthest(points, samples, options)
   check_points(points)
   samples = check.count("samples", samples, 1)
   local planes, whole = as_planes(points), compose.beside(points, "int64")
   local width, clouds, count = table.unpack(planes:shape())
   local start = check.range("start", check.options(options, {start = "integer"}).start, 1, count)
   -- Each point's squared distance to the samples. Below 0 it marks those to take last, and those that were taken.
   local LAST, TAKEN = -1, -2
   local finite = planes:isfinite():all(1)
   local gaps = vk.full({clouds, count}, LAST, compose.beside(planes)):masked_fill_(finite, math.huge)
   planes = vk.where(finite, planes, 0)
   local order = vk.empty({clouds, math.min(samples, count)}, whole)
   local function take(step)
      local chosen = step == 1 and start and vk.full({clouds, 1}, start, whole) or gaps:argmax(2, {keepdim = true})
      order:narrow(2, step, 1):copy_(chosen)
      local distances = squared_distances(planes, planes:gather(3, chosen:expand(width, clouds, 1)))
      if step == 1 then distances:masked_fill_(~finite:gather(2, chosen), math.huge) end
      gaps:minimum_(distances):scatter_(2, chosen, TAKEN)
   end
   for step = 1, order:size(2) do vk.scope(take, step) end
   if samples > count then order = order:index_select(2, vk.arange(0, samples - 1, whole) % count + 1) end
   return order:reshape(after_leading(points, samples))
end

--- Calls `choose` on the squared distances of each block of queries, [clouds, queries, points], and joins the two
--- tensors of [clouds, queries, k] that it gives. Without queries, each point is one, at NaN from itself.
---@param points vlakern.Tensor
---@param queries vlakern.Tensor?
---@param k integer
---@param choose fun(distances: vlakern.Tensor): vlakern.Tensor, vlakern.Tensor
---@param dtype string of its first result; the second holds positions
---@return vlakern.Tensor
---@return vlakern.Tensor
local function search(points, queries, k, dtype, choose)
   if queries then compose.matching("queries", queries, after_leading(points, "queries", points:size(-1)), points) end
   local planes = as_planes(points)
   local centres, whole = queries and as_planes(queries) or planes, compose.beside(points, "int64")
   local width, clouds, count = table.unpack(centres:shape())
   local values = vk.empty({clouds, count, k}, compose.beside(points, dtype))
   local positions = vk.empty({clouds, count, k}, whole)
   compose.in_blocks({clouds, count}, width * planes:size(3), points:device(), function(some_clouds, some_queries)
      local distances = squared_distances(planes[{{}, some_clouds}]:unsqueeze(3),
         centres[{{}, some_clouds, some_queries}]:unsqueeze(4))
      if not queries then
         local own = vk.arange(some_queries[1], some_queries[2], whole):unsqueeze(2)
         distances:scatter_(3, own:expand(#distances, #own, 1), 0 / 0)
      end
      local block = {some_clouds, some_queries}
      values[block], positions[block] = choose(distances)
   end)
   return values, positions
end

--- An edge from each neighbour that is `real` to its query. The clouds' nodes are numbered end to end.
---@param positions vlakern.Tensor [clouds, queries, k]
---@param real vlakern.Tensor
---@param count integer of points in a cloud
---@return vlakern.Graph
local function as_graph(positions, real, count)
   local clouds, queries = table.unpack(positions:shape())
   local sources = positions + (vk.arange(0, clouds - 1, compose.beside(positions)) * count):reshape(clouds, 1, 1)
   local targets = vk.arange(1, clouds * queries, compose.beside(positions)):reshape(clouds, queries, 1)
   local edges = vk.stack({sources[real], targets:expand(real:shape())[real]}, 1)
   return vk.graph.from_edges(edges, {base = 1, sources = clouds * count, targets = clouds * queries})
end

--- The `k` nearest points to each query, nearest first; among equals the first wins. With nil for the queries, it
--- finds each point's nearest others. With `graph`, it gives only a graph, whose edges lead from points to queries.
--- ```lua
--- local points = vk.tensor {{0, 0}, {3, 4}, {1, 0}}
--- print(vk.points.knn(points, vk.tensor {{3, 0}}, 2))  --> {{3, 1}}  {{2, 3}}
--- local means = vk.points.knn(points, nil, 2, {graph = true}):aggregate(points, "mean")
--- ```
---@param points vlakern.Tensor [..., count, width]
---@param queries vlakern.Tensor? [..., queries, width]
---@param k integer
---@param options {graph: boolean?}?
---@return vlakern.Tensor|vlakern.Graph positions int64 of [..., queries, k], from 1
---@return vlakern.Tensor? distances Euclidean
function vk.points.knn(points, queries, k, options)
   check_points(points)
   k, options = check.count("k", k, 1), check.options(options, {graph = "boolean"})
   local candidates = points:size(-2) - (queries and 0 or 1)
   if k > candidates then check.fail("k must be at most the %d points to choose from, got %d", candidates, k) end
   local distances, positions = search(points, queries, k, points:dtype(), function(squared)
      local least, nearest = squared:topk(k, {largest = false})
      return options.graph and least:isfinite() or least:sqrt_(), nearest
   end)
   if options.graph then return as_graph(positions, distances:to "bool", points:size(-2)) end
   local shape = after_leading(points, positions:size(2), k)
   return positions:reshape(shape), distances:reshape(shape)
end

--- For each query, the first `most` points that lie nearer than `radius`, in the points' order. As in PointNet++, the
--- first one fills the places that are left; with none, that is point 1. The queries and `graph` are as for `knn`.
--- ```lua
--- local points = vk.tensor {{9, 9}, {1, 0}, {0, 1}}
--- print(vk.points.ball_query(points, vk.tensor {{0, 0}}, 1.5, 3))  --> {{2, 3, 2}}  {{true, true, false}}
--- ```
---@param points vlakern.Tensor [..., count, width]
---@param queries vlakern.Tensor? [..., queries, width]
---@param radius number
---@param most integer
---@param options {graph: boolean?}?
---@return vlakern.Tensor|vlakern.Graph positions int64 of [..., queries, most], from 1
---@return vlakern.Tensor? found bool, and false at the places that were filled
function vk.points.ball_query(points, queries, radius, most, options)
   check_points(points)
   check.range("radius", check.type("radius", radius, "number"), 0, math.huge)
   most, options = check.count("most", most, 1), check.options(options, {graph = "boolean"})
   local k = math.min(most, points:size(-2))
   local found, positions = search(points, queries, k, "bool", function(squared)
      return squared:lt(radius ^ 2):topk(k)
   end)
   if options.graph then return as_graph(positions, found, points:size(-2)) end
   found = found:pad {0, most - k}
   positions = vk.where(found, positions:pad {0, most - k}, positions:narrow(3, 1, 1))
   local shape = after_leading(points, positions:size(2), most)
   return positions:reshape(shape), found:reshape(shape)
end

check.publish(vk.points, "vlakern.points")
