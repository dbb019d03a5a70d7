---@meta
local vk = require "vlakern.core" ---@class vlakern

vk.graph = {}

---@alias vlakern.Indices vlakern.Tensor|table

--- For each target, the sum, mean, maximum or minimum of its sources' rows of x, each times its edge's weight.
--- A target with no edges gets `empty` (0 unless given). NaN propagates.
--- ```lua
--- local g = vk.graph.from_edges({{1, 2}, {3, 3}}, {base = 1})
--- local y = vk.graph.aggregate(g, vk.tensor {-5, -2, 9}, "max")   -- 0, 0, -2
--- ```
---@param g vlakern.Graph
---@param x vlakern.Tensor [sources, ...]
---@param reduction "sum"|"mean"|"max"|"min"
---@param options? {weights: vlakern.Tensor?, empty: number?} weights: [edges], or [edges, heads] for x of
--- [sources, heads, ...]
---@return vlakern.Tensor
function vk.graph.aggregate(g, x, reduction, options) end

--- The softmax of the scores over the edges into each target.
--- ```lua
--- local g = vk.graph.from_edges({{1, 2, 3}, {3, 3, 1}}, {base = 1})
--- local weights = vk.graph.edge_softmax(g, vk.tensor {4, 4, -1})   -- 0.5, 0.5, 1
--- ```
---@param g vlakern.Graph
---@param scores vlakern.Tensor [edges, ...]
---@return vlakern.Tensor
function vk.graph.edge_softmax(g, scores) end

---@class vlakern.GraphAttentionOptions
---@field att_src vlakern.Tensor? [heads, width]; selects GAT
---@field att_dst vlakern.Tensor?
---@field att vlakern.Tensor? [heads, width]; selects GATv2
---@field edge_attr vlakern.Tensor? [edges, features]
---@field lin_edge vlakern.Tensor? [heads · width, features]
---@field att_edge vlakern.Tensor?
---@field bias vlakern.Tensor?
---@field negative_slope number? 0.2 unless given
---@field self_loops boolean? replace the graph's self loops by one for each node
---@field return_weights boolean?

--- GAT or GATv2 attention over projected features: scores, softmax and weighted sum in one pass. With
--- `return_weights`, it also gives the attention weights, in the order of `g:edge_index` with the same `self_loops`.
--- ```lua
--- local g, h = vk.graph.from_edges({{1, 2}, {3, 3}}, {base = 1}), vk.randn {3, 2, 8}
--- local y = vk.graph.attention(g, h, h, {att_src = vk.randn {2, 8}, att_dst = vk.randn {2, 8}, self_loops = true})
--- ```
---@param g vlakern.Graph
---@param source vlakern.Tensor [sources, heads, width]
---@param target vlakern.Tensor? [targets, heads, width]; GAT can do without
---@param options vlakern.GraphAttentionOptions
---@return vlakern.Tensor y [targets, heads, width]
---@return vlakern.Tensor? weights [edges, heads]
function vk.graph.attention(g, source, target, options) end

--- The edges in the order in which they were given, as int64 [2, edges]. With `self_loops`, the given self loops are
--- left out, and one for each node follows the other edges.
--- ```lua
--- local edge_index = vk.graph.from_csr({0, 2, 2}, {0, 1}):edge_index {base = 1}   -- {{1, 2}, {1, 1}}
--- ```
---@param g vlakern.Graph
---@param options {base: 0|1, self_loops: boolean?}
---@return vlakern.Tensor
function vk.graph.edge_index(g, options) end

--- How many edges lead into each target, as int64.
--- ```lua
--- local degrees = vk.graph.from_csr({0, 2, 2}, {0, 1}):in_degree()   -- 2, 0
--- ```
---@param g vlakern.Graph
---@return vlakern.Tensor
function vk.graph.in_degree(g) end

--- The same graph on a device, as a new handle.
--- ```lua
--- local g = vk.graph.from_csr({0, 1}, {0}):to "cpu"
--- ```
---@param g vlakern.Graph
---@param device string
---@return vlakern.Graph
function vk.graph.to(g, device) end

--- Where the graph lies, and so where its ops run.
--- ```lua
--- assert(vk.graph.from_csr({0, 1}, {0}, {device = "cpu"}):device() == "cpu")
--- ```
---@param g vlakern.Graph
---@return string
function vk.graph.device(g) end

--- The number of nodes that edges can come from.
--- ```lua
--- assert(vk.graph.from_csr({0, 1}, {4}, {sources = 6}):num_sources() == 6)
--- ```
---@param g vlakern.Graph
---@return integer
function vk.graph.num_sources(g) end

--- The number of nodes that edges can lead to.
--- ```lua
--- assert(vk.graph.from_csr({0, 1, 1}, {0}):num_targets() == 2)
--- ```
---@param g vlakern.Graph
---@return integer
function vk.graph.num_targets(g) end

--- The number of edges, duplicates and self loops included.
--- ```lua
--- assert(vk.graph.from_csr({0, 2}, {0, 0}):num_edges() == 2)
--- ```
---@param g vlakern.Graph
---@return integer
function vk.graph.num_edges(g) end
