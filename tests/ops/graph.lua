local vk = require "vlakern"
local graph = require "tests.support.graph"
local record = require "tests.support.record"
local T = record.input

local DTYPES = {"float32", "bfloat16", "float16"}

-- Cases name their graph. `mixed` has empty rows, rows of each length around a batch, a long row and a hub.
local GRAPHS = {
   mixed = graph.with_degrees(13, {0, 1, 2, 3, 4, 5, 0, 9, 17, 70, 0, 270, 0}),
   tiny = graph.with_degrees(4, {3, 0, 6, 1}),
   tall = graph.with_degrees(3, {2, 0, 5, 1, 0}),
   flat = graph.with_degrees(6, {7, 2}),
   loopless = {{2, 3, 1, 3}, {1, 1, 2, 2}, sources = 3, targets = 3},
   edgeless = graph.with_degrees(3, {0, 0, 0}),
   nothing = graph.with_degrees(0, {}),
}

local function edges_in(name)
   return #GRAPHS[name][1]
end

local function small(device)
   return graph.make(GRAPHS.tiny, device)
end

-- Completes the record of an op whose first argument is a graph.
local function on_named_graphs(op, fields)
   fields.dtypes = DTYPES
   function fields.call(name, t, ...)
      local g <close> = graph.make(GRAPHS[name], t:device())
      local result, weights = vk.graph[op](g, t, ...)
      if weights then return result, weights end
      return result
   end
   function fields.reference(name, ...) return graph[op](GRAPHS[name], ...) end
   return fields
end

local aggregations = {
   {"tiny", T {4, 2, 3, 2}, "mean", {weights = T {10, 2}}},
   {"tiny", T {4, 2, 8}, "max", {weights = T {10, 2, dtype = "float64"}}},
   {"tiny", T {4, 8}, "sum", {weights = T {10, 1, dtype = "int32"}}},
   {"tiny", T {4, 300}, "sum"},
   {"tiny", T {4, 41}, "min"},
   {"tiny", T {4, 0}, "sum"},
   {"tall", T {3, 8}, "max", {empty = -math.huge}},
   {"flat", T {6}, "mean"},
   {"mixed", T {13, 8, high = -1}, "max"},
   {"mixed", T {13, 3, low = 1}, "min", {empty = 7}},
   {"edgeless", T {3, 2}, "mean", {empty = 1, weights = T {0}}},
   {"nothing", T {0, 4}, "max"},
}
for _, reduction in ipairs {"sum", "mean", "max", "min"} do
   table.insert(aggregations, {"mixed", T {13, 8}, reduction})
   table.insert(aggregations, {"mixed", T {13, 3}, reduction, {weights = T {edges_in "mixed"}}})
end

-- A case of attention. `options` may have `v2`, `edge_features` and `alone` (no target) beside the op's own.
local function attention(name, heads, width, options)
   local edges, reach = GRAPHS[name], 1 / math.sqrt(width)
   local function vector() return T {heads, width, low = -reach, high = reach} end
   if options.v2 then options.att = vector() else options.att_src = vector() end
   if not (options.v2 or options.alone) then options.att_dst = vector() end
   if options.edge_features then
      options.edge_attr = T {edges_in(name), options.edge_features}
      options.lin_edge = T {heads * width, options.edge_features, low = -0.5, high = 0.5}
      options.att_edge = not options.v2 and vector() or nil
   end
   local target = not options.alone and T {edges.targets, heads, width} or nil
   options.v2, options.edge_features, options.alone = nil, nil, nil
   return {name, T {edges.sources, heads, width}, target, options}
end

local attentions = {
   attention("tall", 2, 8, {alone = true}),
   attention("flat", 1, 3, {alone = true, self_loops = true, return_weights = true}),
}
for _, v2 in ipairs {false, true} do
   local function add(name, heads, width, options)
      options.v2 = v2
      table.insert(attentions, attention(name, heads, width, options))
   end
   add("mixed", 2, 8, {self_loops = true, bias = T {16}})
   add("mixed", 1, 7, {negative_slope = 0.5, bias = T {1, 7}})
   add("mixed", 2, 3, {self_loops = true, edge_features = 2, return_weights = true})
   add("tiny", 5, 24, {})
   add("tiny", 9, 1, {self_loops = true})
   add("tiny", 2, 47, {self_loops = true, return_weights = true})
   add("tiny", 1, 264, {bias = T {264}})
   add("tiny", 3, 8, {edge_features = 3, return_weights = true})
   add("tall", 2, 4, {self_loops = true, edge_features = 1, return_weights = true})
   add("loopless", 2, 4, {self_loops = true, edge_features = 2, return_weights = true})
   add("edgeless", 2, 4, {self_loops = true, edge_features = 2, return_weights = true})
   add("edgeless", 1, 4, {bias = T {4}, return_weights = true})
   add("nothing", 2, 4, {self_loops = true, return_weights = true})
end

local function misused_attention(changes, raises, target)
   local options = {att_src = T {2, 3}, att_dst = T {2, 3}}
   for key, value in pairs(changes) do options[key] = value or nil end
   return {"tiny", T {4, 2, 3}, target or T {4, 2, 3}, options, raises = raises}
end

local function described(valid)
   return {covered_by = "tests/graph/graph_test.lua", valid = valid or small}
end

return {
   ["graph.aggregate"] = on_named_graphs("aggregate", {
      cases = aggregations,
      misuses = {
         {"tiny", T {5, 2}, "sum", raises = "x must be [4, ...], a row for each source node, got [5, 2]"},
         {"tiny", T {4, 2, dtype = "float64"}, "sum", raises = "x must be float32, bfloat16 or float16, got float64"},
         {"tiny", T {4, 2}, "prod", raises = "reduction must be sum, mean, max or min, got 'prod'"},
         {"tiny", T {4, 2}, "sum", {weights = T {9}}, raises = "weights must be [10, ...], a row for each edge"},
         {"tiny", T {4, 2}, "sum", {weights = T {10, 3}}, raises = "got [10, 3] for [4, 2]"},
      },
      valid = function(device)
         local place = {device = device}
         return small(device), vk.ones({4, 2}, place), "max", {weights = vk.ones({10}, place), empty = 1}
      end,
   }),
   ["graph.edge_softmax"] = on_named_graphs("edge_softmax", {
      cases = {
         {"mixed", T {edges_in "mixed", 3}},
         {"mixed", T {edges_in "mixed", low = 900, high = 1000}},
         {"tiny", T {10, 5, 8}},
         {"tall", T {8, 1, low = -1000, high = -990}},
         {"edgeless", T {0, 2}},
         {"loopless", T {values = {0, -math.huge, 5, 5}}, expect = {1, 0, 0.5, 0.5}},
      },
      misuses = {{"tiny", T {4, 2}, raises = "scores must be [10, ...], a row for each edge, got [4, 2]"}},
      valid = function(device) return small(device), vk.ones({10, 2}, {device = device}) end,
   }),
   ["graph.attention"] = on_named_graphs("attention", {
      cases = attentions,
      misuses = {
         {"tiny", T {4, 6}, nil, {att_src = T {6}}, raises = "source must be [nodes, heads, width], got [4, 6]"},
         {"tiny", T {4, 2, 3}, nil, {att = T {2, 3}}, raises = "att needs target"},
         misused_attention({}, "target must be [4, 2, 3], got [4, 3, 2]", T {4, 3, 2}),
         misused_attention({att = T {2, 3}}, "needs either att (GATv2), or att_src and att_dst (GAT)"),
         misused_attention({att_dst = false}, "target needs att_dst"),
         misused_attention({att_src = T {3, 2}}, "att_src must be [2, 3], got [3, 2]"),
         misused_attention({negative_slope = 0 / 0}, "negative_slope must be finite"),
         misused_attention({edge_attr = T {10, 2}}, "edge_attr needs lin_edge and att_edge"),
         misused_attention({lin_edge = T {6, 2}}, "need edge_attr"),
         misused_attention({edge_attr = T {10, 2}, lin_edge = T {6, 3}, att_edge = T {2, 3}},
            "lin_edge must be [6, 2]"),
      },
      valid = function(device)
         local function ones(...) return vk.ones({...}, {device = device}) end
         return small(device), ones(4, 2, 3), ones(4, 2, 3),
            {att_src = ones(2, 3), att_dst = ones(2, 3), bias = ones(6),
            edge_attr = ones(10, 2), lin_edge = ones(6, 2), att_edge = ones(2, 3), negative_slope = 0.1,
            self_loops = true, return_weights = true}
      end,
   }),
   ["graph.from_csr"] = described(function(device) return {0, 1, 2}, {1, 2}, {sources = 3, device = device} end),
   ["graph.from_edges"] = described(function(device) return {{0, 1}, {1, 0}}, {base = 0, device = device} end),
   ["graph.read_features"] = {
      covered_by = "tests/graph/read_test.lua",
      valid = function(device) return "tests/data/awkward/x.csv", {device = device} end,
   },
   ["graph.read"] = {
      covered_by = "tests/graph/read_test.lua",
      valid = function(device)
         return "tests/data/graph/coo.npz", {base = 0, sources = 4, targets = 3, undirected = false, device = device}
      end,
   },
   ["graph.to"] = described(function(device) return small(device), "cpu" end),
   ["graph.edge_index"] = described(function(device) return small(device), {base = 1, self_loops = true} end),
   ["graph.num_sources"] = described(),
   ["graph.num_targets"] = described(),
   ["graph.num_edges"] = described(),
   ["graph.device"] = described(),
   ["graph.in_degree"] = described(),
}
