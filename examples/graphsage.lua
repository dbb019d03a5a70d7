-- PyTorch Geometric's GraphSAGE with two layers and aggr="max".
-- Usage: ./run repl examples/graphsage.lua INPUT [OUTPUT.npy]
-- INPUT holds the model's state dict, `x` of [nodes, features], and `edge_index` of [2, edges], counted from 0.
local vk = require "vlakern"

assert(arg[1], "usage: graphsage.lua INPUT [OUTPUT.npy]")
local w = vk.load(arg[1])
local graph = vk.graph.from_edges(w.edge_index, {base = 0, nodes = #w.x})

-- A node with no neighbours gets zeros.
local function sage(x, prefix)
   local neighbours = vk.graph.aggregate(graph, x, "max")
   return neighbours:matmul(w[prefix .. "lin_l.weight"]:t()) + w[prefix .. "lin_l.bias"]
      + x:matmul(w[prefix .. "lin_r.weight"]:t())
end

local logits = sage(sage(w.x, "convs.0."):relu(), "convs.1.")
if arg[2] then vk.save(arg[2], logits) else print(logits) end
