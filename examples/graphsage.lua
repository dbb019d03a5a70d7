-- PyTorch Geometric's GraphSAGE with two layers and aggr="max".
-- Usage: ./run repl examples/graphsage.lua INPUT [OUTPUT.npy]
-- INPUT holds the model's state dict, `x` of [nodes, features], and `edge_index` of [2, edges], counted from 0.
local vk = require "vlakern"

assert(arg[1], "usage: graphsage.lua INPUT [OUTPUT.npy]")
local w = require("vlakern.weights").open(arg[1])
local graph = vk.graph.from_edges(w.edge_index, {base = 0, nodes = #w.x})

-- A node with no neighbours gets zeros.
local function sage(x, conv)
   local neighbours = vk.graph.aggregate(graph, x, "max")
   return vk.nn.linear(neighbours, conv:layer "lin_l") + vk.nn.linear(x, conv:layer "lin_r")
end

local logits = sage(sage(w.x, w:under "convs.0"):relu(), w:under "convs.1")
if arg[2] then vk.save(arg[2], logits) else print(logits) end
