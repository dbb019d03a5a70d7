-- Aggregation and the GAT layer beside PyTorch Geometric and cuSPARSE; the other graph ops; a star.
dofile((arg[0]:match "^(.*/)" or "") .. "../launcher.lua")
local vk = require "vlakern"
local command = require "vlakern.command"
local gat = require "vlakern.models.gat"
local run_peer = require "bench.support.peer"

local GRAPHS = {
   small = {nodes = 2708, edges = 10556, skew = 1.5, inputs = 1433, heads = 8, width = 8},
   medium = {nodes = 169343, edges = 2315598, skew = 3, inputs = 128, heads = 8, width = 16},
   large = {nodes = 1000000, edges = 20000000, skew = 3, inputs = 128, heads = 4, width = 32},
}
local FEATURES, LEAVES = 128, 10000000
local LARGEST_COMPARED = 1 << 25 -- elements of x that go to the peer, which then checks the layer's answer

local function milliseconds(call)
   return vk.bench(call, {seconds = 0.03}).median * 1000
end

--- Making a graph reads from the device, so the wall clock times it.
local function milliseconds_to_prepare(edge_index, nodes)
   local best = math.huge
   for _ = 1, 3 do
      vk.synchronize()
      local start = vk.clock()
      local _ <close> = vk.graph.from_edges(edge_index, {base = 0, nodes = nodes})
      vk.synchronize()
      best = math.min(best, vk.clock() - start)
   end
   return best * 1000
end

--- Each end of an edge is node perm[floor(n · u^skew)], for a uniform u and one random permutation.
local function draw_edges(size, place)
   local perm = vk.rand({size.nodes}, place):argsort(1) - 1
   local ranks = vk.rand({2 * size.edges}, {dtype = "float64", device = place.device}) ^ size.skew * size.nodes
   return perm:index_select(1, ranks:to "int64" + 1):reshape {2, size.edges}
end

local function measure_other_ops(own, g, size, place)
   local half = {dtype = "bfloat16", device = place.device}
   local function attention(name, heads, width, like, options)
      local h, att = vk.randn({size.nodes, heads, width}, like), vk.randn({heads, width}, place) / width
      if options.att then options.att = att else options.att_src, options.att_dst = att, att end
      options.self_loops = true
      own[name] = milliseconds(function() g:attention(h, h, options) end)
   end
   local x, scores = vk.randn({size.nodes, FEATURES}, half), vk.randn({size.edges, size.heads}, place)
   own.half_max = milliseconds(function() g:aggregate(x, "max") end)
   own.softmax = milliseconds(function() g:edge_softmax(scores) end)
   attention("gat", size.heads, size.width, place, {})
   attention("gatv2", size.heads, size.width, place, {att = true})
   attention("half_gat", size.heads, size.width, half, {})
   attention("odd_gat", 8, 7, place, {})
   attention("weights", size.heads, size.width, place, {return_weights = true})
end

--- Returns the figures by name. With `path`, saves the case for the peer.
local function measure(size, place, path)
   vk.seed(1)
   local own, weights = {}, {}
   local edge_index = vk.scope(function()
      local shuffled = draw_edges(size, place)
      own.prepare_shuffled = milliseconds_to_prepare(shuffled, size.nodes)
      return shuffled:index_select(2, shuffled[2]:argsort(1))
   end)
   own.prepare = milliseconds_to_prepare(edge_index, size.nodes)
   local g <close> = vk.graph.from_edges(edge_index, {base = 0, nodes = size.nodes})
   for name, t in pairs(gat.random_weights({size.inputs, {size.heads, size.width}}, place)) do
      weights[name:match "^conv1%.(.*)"] = t
   end
   local layer, x = gat.layer(weights), vk.randn({size.nodes, size.inputs}, place)
   vk.memory.reset_peak(place)
   local y = layer(x, g)
   own.peak = vk.memory.stats(place).peak / 2 ^ 30
   own.layer = milliseconds(function() layer(x, g) end)
   own.degree = vk.scope(function() return g:in_degree():amax():item() end)
   if path then
      weights.nodes, weights.edge_index = vk.tensor(size.nodes, {dtype = "int64"}), edge_index:to "int32"
      if x:numel() <= LARGEST_COMPARED then weights.x, weights.y = x, y end
      vk.save(path, weights)
   end
   local features = vk.randn({size.nodes, FEATURES}, place)
   own.max = milliseconds(function() g:aggregate(features, "max") end)
   own.sum = milliseconds(function() g:aggregate(features, "sum") end)
   measure_other_ops(own, g, size, place)
   return own
end

--- Adds the peer's figures to those of each graph, whose file is `paths[name]`.
local function ask_peer(options, paths, figures)
   local arguments = {options.device, table.concat(options.peers, ",")}
   for i, name in ipairs(options.graphs) do arguments[2 + i] = paths[name] end
   local results = run_peer("graph_torch.py", arguments)
   for name, path in pairs(paths) do
      for figure, value in pairs(results[path:match "([^/]*)%.npz$"] or {}) do
         figures[name]["peer_" .. figure] = value * (figure == "difference" and 1 or 1000)
      end
   end
end

-- A label, a figure, and perhaps the figure that it is divided by and a format.
local ROWS = {
   {"largest degree", "degree", nil, "%d"},
   {"max aggregation", "max"},
   {"sum aggregation", "sum"},
   {"  sparse sum (cuSPARSE on a GPU)", "peer_sparse"},
   {"  PyG max aggregation", "peer_max"},
   {"  max / sparse sum", "max", "peer_sparse", "%.2fx"},
   {"GAT layer", "layer"},
   {"  PyG eager", "peer_eager"},
   {"  PyG compiled", "peer_compiled"},
   {"  faster than compiled by", "peer_compiled", "layer", "%.1fx"},
   {"  difference from PyG", "peer_difference", nil, "%.1e"},
   {"  peak GiB, with x and edge_index", "peak"},
   {"preparing, from sorted edges", "prepare"},
   {"preparing, from shuffled edges", "prepare_shuffled"},
   {"attention, GAT", "gat"},
   {"attention, GATv2", "gatv2"},
   {"attention, GAT with its weights", "weights"},
   {"attention, GAT, 8 heads of 7", "odd_gat"},
   {"attention, GAT, bfloat16", "half_gat"},
   {"max aggregation, bfloat16", "half_max"},
   {"edge softmax", "softmax"},
}

local function show(names, figures)
   local function line(label, cells) print(("%-34s" .. ("%10s"):rep(#cells)):format(label, table.unpack(cells))) end
   line("ms", names)
   for _, row in ipairs(ROWS) do
      local cells = {}
      for i, name in ipairs(names) do
         local value, divisor = figures[name][row[2]], not row[3] and 1 or figures[name][row[3]]
         cells[i] = value and divisor and (row[4] or "%.3f"):format(value / divisor) or "-"
      end
      line(row[1], cells)
   end
end

--- Node 1 is the centre. Each answer is checked against plain ops before it is timed.
local function show_stars(place, large)
   local index, size = {dtype = "int32", device = place.device}, GRAPHS.large
   local leaves = vk.arange(2, LEAVES + 1, index)
   local centre = vk.ones({LEAVES}, index)
   local inward, outward = vk.stack({leaves, centre}, 1), vk.stack({centre, leaves}, 1)
   local x, att = vk.randn({LEAVES + 1, size.heads, size.width}, place), vk.randn({size.heads, size.width}, place) / 8
   local of_leaves = x:narrow(1, 2, LEAVES)
   local largest, attended = vk.scope(function()
      local scores = (of_leaves * att):sum(3)
      return of_leaves:amax(1), (of_leaves * scores:leaky_relu(0.2):softmax(1):unsqueeze(3)):sum(1)
   end)
   print(("\n%-34s%10s%10s%10s%10s%10s"):format(("a star of %d leaves"):format(LEAVES), "max, ms", "by edge", "GAT, ms",
      "by edge", "error"))
   for _, star in ipairs {
      {"edges both ways", vk.cat({inward, outward}, 2), LEAVES + 1},
      {"edges inward, one target", inward, 1},
      {"edges inward, every node a target", inward, LEAVES + 1},
   } do
      local g <close> = vk.graph.from_edges(star[2], {base = 1, sources = LEAVES + 1, targets = star[3]})
      local function max() return g:aggregate(x, "max") end
      local function attend() return g:attention(x, nil, {att_src = att}) end
      local difference = vk.scope(function()
         if not max()[1]:eq(largest):all():item() then command.fail "the star's maximum is wrong" end
         return math.sqrt((attend()[1] - attended):square():sum():item() / attended:square():sum():item())
      end)
      local function cells(call, name)
         local time = milliseconds(call)
         local by_edge = large and ("%.2fx"):format(time / g:num_edges() * size.edges / large[name])
         return ("%10.3f%10s"):format(time, by_edge or "-")
      end
      print(("%-34s%s%s%10.1e"):format(star[1], cells(max, "max"), cells(attend, "gat"), difference))
   end
   print "by edge: the time for each edge, over that on the large graph"
end

local function run(options)
   local place, figures, on_gpu = {device = options.device}, {}, options.device == "cuda"
   if options.dtype and options.dtype ~= "float32" then
      command.fail "the types are fixed: float32, and bfloat16 where named"
   end
   options.graphs = options.graphs or {"small", "medium", on_gpu and "large" or nil}
   options.peers = options.peers or {"sparse", "max", "eager", "compiled"}
   local paths <close> = setmetatable({}, {__close = function(made)
      for _, path in pairs(made) do
         os.remove(path)
         os.remove(path:sub(1, -5))
      end
   end})
   print(("%s, float32, %d features in aggregation"):format(vk.device_name(options.device), FEATURES))
   for _, name in ipairs(options.graphs) do
      paths[name] = not options.no_peer and os.tmpname() .. ".npz" or nil
      figures[name] = vk.scope(measure, GRAPHS[name], place, paths[name])
      -- The layer keeps its weights, which would count towards the next graph's peak.
      collectgarbage()
   end
   vk.memory.trim(place)
   if not options.no_peer then ask_peer(options, paths, figures) end
   show(options.graphs, figures)
   if on_gpu and not options.no_star then vk.scope(show_stars, place, figures.large) end
end

command.main {
   name = "bench graph",
   description = "Times vk.graph and the GAT layer beside PyTorch Geometric, which the program in PYTHON runs.",
   dtype = false,
   options = function(parser)
      parser:option("--graphs", "Default: all on a GPU; small and medium on the CPU."):args "+"
         :choices {"small", "medium", "large"}
      parser:option("--peers", "Default: all."):args "+":choices {"sparse", "max", "eager", "compiled"}
      parser:flag("--no-peer", "Time vlakern alone.")
      parser:flag("--no-star", "Leave out the star, which needs a GPU with 20 GiB.")
   end,
   run = run,
}
