-- vk.points: sampling a cloud, and finding neighbours in it. C finds the positions.
local vk = require "vlakern.core" ---@class vlakern
local check = require "vlakern.check"
local compose = require "vlakern.ops.compose"
local internal = require "vlakern.internal"

vk.points = {}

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
   local count = check.shape("points", points, {"...", "count", "width"}):size(-2)
   local start = check.range("start", check.options(options, {start = "integer"}).start, 1, count)
   return internal.farthest(points, samples, start)
end

--- An edge from each neighbour that is `real` to its query. The clouds' nodes are numbered end to end.
---@param positions vlakern.Tensor [..., queries, k]
---@param real vlakern.Tensor
---@param count integer of points in a cloud
---@return vlakern.Graph
local function as_graph(positions, real, count)
   local clouds, queries, k = 1, positions:size(-2), positions:size(-1)
   for axis = 1, positions:dim() - 2 do clouds = clouds * positions:size(axis) end
   positions, real = positions:reshape(clouds, queries, k), real:reshape(clouds, queries, k)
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
   options = check.options(options, {graph = "boolean"})
   local positions, distances = internal.knn(points, queries or nil, k)
   if options.graph then return as_graph(positions, distances:isfinite(), points:size(-2)) end
   return positions, distances:to(points:dtype())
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
   local count = check.shape("points", points, {"...", "count", "width"}):size(-2)
   most, options = check.count("most", most, 1), check.options(options, {graph = "boolean"})
   local positions, found = internal.ball_query(points, queries or nil, radius,
      options.graph and math.min(most, count) or most)
   if options.graph then return as_graph(positions, found, count) end
   return positions, found
end

check.publish(vk.points, "vlakern.points")
