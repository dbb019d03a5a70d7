-- Graphs for tests, and the graph ops written out edge by edge in plain Lua.
local array = require "tests.support.array"

local graph = {}

-- {sources, targets, [1] = each edge's source, [2] = its target}, counted from 1 and in no order. `degrees` gives each
-- target's number of edges; duplicates and self loops come by chance.
function graph.with_degrees(sources, degrees)
   local edges, state = {{}, {}, sources = sources, targets = #degrees}, 12345
   local function draw(count)
      state = (state * 1103515245 + 12345) % (1 << 31)
      return (state >> 8) % count + 1
   end
   for target, degree in ipairs(degrees) do
      for _ = 1, degree do
         local place = draw(#edges[1] + 1)
         edges[1][#edges[1] + 1], edges[2][#edges[2] + 1] = edges[1][place], edges[2][place]
         edges[1][place], edges[2][place] = draw(sources), target
      end
   end
   return edges
end

function graph.make(edges, device)
   return require("vlakern").graph.from_edges({edges[1], edges[2]},
      {base = 1, sources = edges.sources, targets = edges.targets, device = device})
end

-- Each target's edge numbers.
local function rows_of(edges)
   local rows = {}
   for target = 1, edges.targets do rows[target] = {} end
   for edge, target in ipairs(edges[2]) do table.insert(rows[target], edge) end
   return rows
end

local function columns_of(a)
   return array.count {table.unpack(a.shape, 2)}
end

function graph.aggregate(edges, x, reduction, options)
   local rows, columns, weights = rows_of(edges), columns_of(x), options and options.weights
   local heads = weights and columns_of(weights)
   local fold = ({max = math.max, min = math.min})[reduction] or function(a, b) return a + b end
   return array.new({edges.targets, columns}, function(target, column)
      local result
      for _, edge in ipairs(rows[target]) do
         local weight = weights and weights.values[(edge - 1) * heads + (column - 1) * heads // columns + 1] or 1
         local value = weight * x.values[(edges[1][edge] - 1) * columns + column]
         result = result and fold(result, value) or value
      end
      if not result then return options and options.empty or 0 end
      return reduction == "mean" and result / #rows[target] or result
   end):reshape {edges.targets, table.unpack(x.shape, 2)}
end

function graph.edge_softmax(edges, scores)
   local columns, weights = columns_of(scores), array.new(scores.shape, function() return 0 end)
   for _, row in ipairs(rows_of(edges)) do
      for column = 1, columns do
         local largest, total = -math.huge, 0
         for _, edge in ipairs(row) do largest = math.max(largest, scores.values[(edge - 1) * columns + column]) end
         for _, edge in ipairs(row) do
            total = total + math.exp(scores.values[(edge - 1) * columns + column] - largest)
         end
         for _, edge in ipairs(row) do
            local at = (edge - 1) * columns + column
            weights.values[at] = math.exp(scores.values[at] - largest) / total
         end
      end
   end
   return weights
end

-- The edges less their self loops, then a loop for each node; and for each of those, the given edges that it averages.
function graph.with_self_loops(edges)
   local looped, origins, incoming = {{}, {}, sources = edges.sources, targets = edges.targets}, {}, {}
   local function add(source, target, origin)
      looped[1][#origins + 1], looped[2][#origins + 1], origins[#origins + 1] = source, target, origin
   end
   for target = 1, edges.targets do incoming[target] = {} end
   for edge, source in ipairs(edges[1]) do
      if source ~= edges[2][edge] then
         add(source, edges[2][edge], {edge})
         table.insert(incoming[edges[2][edge]], edge)
      end
   end
   for node = 1, math.min(edges.sources, edges.targets) do add(node, node, incoming[node]) end
   return looped, origins
end

function graph.attention(edges, source, target, options)
   local heads, width, attr, origins = source.shape[2], source.shape[3], options.edge_attr, nil
   if options.self_loops then edges, origins = graph.with_self_loops(edges) end
   local function leaky(x) return x > 0 and x or x * (options.negative_slope or 0.2) end
   local function projected(edge, column)
      local sum, origin, features = 0, origins and origins[edge] or {edge}, attr and columns_of(attr) or 0
      for feature = 1, features do
         for _, given in ipairs(origin) do
            sum = sum + attr.values[(given - 1) * features + feature] / #origin * options.lin_edge:at(column, feature)
         end
      end
      return sum
   end
   local scores = array.new({#edges[1], heads}, function(edge, head)
      local score = 0
      for i = 1, width do
         local column = (head - 1) * width + i
         local from, to = source:at(edges[1][edge], head, i), target and target:at(edges[2][edge], head, i)
         if options.att then
            score = score + options.att.values[column] * leaky(from + to + projected(edge, column))
         else
            score = score + options.att_src.values[column] * from + (to and options.att_dst.values[column] * to or 0)
               + (attr and options.att_edge.values[column] * projected(edge, column) or 0)
         end
      end
      return options.att and score or leaky(score)
   end)
   local weights = graph.edge_softmax(edges, scores)
   local result = graph.aggregate(edges, source, "sum", {weights = weights})
   for n = 1, options.bias and #result.values or 0 do
      result.values[n] = result.values[n] + options.bias.values[(n - 1) % (heads * width) + 1]
   end
   if options.return_weights then return result, weights end
   return result
end

return graph
