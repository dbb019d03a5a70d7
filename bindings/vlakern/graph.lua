-- vk.graph: what the C functions leave to Lua. Indices may be Lua tables, and a graph has methods.
local vk = require "vlakern.core" ---@class vlakern
local check = require "vlakern.check"

require "vlakern.formats.graph"

--- A graph belongs to no scope, and can be freed or closed like a tensor.
---@class vlakern.Graph
---@field free fun(g: vlakern.Graph)
local methods = {
   num_sources = vk.graph.num_sources, num_targets = vk.graph.num_targets, num_edges = vk.graph.num_edges,
   device = vk.graph.device, to = vk.graph.to, edge_index = vk.graph.edge_index, in_degree = vk.graph.in_degree,
   aggregate = vk.graph.aggregate, edge_softmax = vk.graph.edge_softmax, attention = vk.graph.attention,
}

local from_csr, from_edges = vk.graph.from_csr, vk.graph.from_edges

---@param g vlakern.Graph
---@return string
local function describe(g)
   local alive, sources = pcall(g.num_sources, g)
   if not alive then return "a freed graph" end
   local targets = g:num_targets()
   local nodes = sources == targets and ("%d nodes"):format(targets)
      or ("%d sources, %d targets"):format(sources, targets)
   return ("graph of %s and %d edges on %s"):format(nodes, g:num_edges(), g:device())
end

--- C makes the graphs' metatable along with the first graph.
---@param g vlakern.Graph
---@return vlakern.Graph
local function with_methods(g)
   local metatable = getmetatable(g)
   if metatable.__tostring ~= describe then
      for name, method in pairs(methods) do metatable.__index[name] = method end
      metatable.__tostring = describe
   end
   return g
end

--- A table becomes a float64 tensor, so that a fraction in it is refused as one in a tensor is.
---@param name string
---@param indices any
---@param beside any the tensor whose device it should share, if there is one
---@return any
local function as_tensor(name, indices, beside)
   if type(indices) ~= "table" then return indices end
   local device = vk.is_tensor(beside) and check.type("the other argument", beside, "tensor"):device() or nil
   local made, result = pcall(vk.tensor, indices, {dtype = "float64", device = device})
   if not made then check.fail("%s: %s", name, check.reason(result)) end
   return result
end

--- A graph from compressed rows: row i lists the sources of the edges into target i. The first value of `row_ptr`,
--- 0 or 1, says where both arguments count from. The graph is square unless `sources` is given.
--- ```lua
--- local g = vk.graph.from_csr({0, 2, 3, 3}, {1, 2, 0})
--- assert(g:num_targets() == 3 and g:num_edges() == 3)
--- ```
---@param row_ptr vlakern.Indices [targets + 1]
---@param col_idx vlakern.Indices [edges]
---@param options? {nodes: integer?, sources: integer?, targets: integer?, device: string?}
---@return vlakern.Graph
function vk.graph.from_csr(row_ptr, col_idx, options)
   local pointers, columns = as_tensor("row_ptr", row_ptr, col_idx), as_tensor("col_idx", col_idx, row_ptr)
   return with_methods(from_csr(pointers, columns, options))
end

--- A graph from a row of sources and a row of targets, in any order; duplicates count. `base` is required: 0 for
--- indices from Python. Without sizes, the largest index gives the number of nodes.
--- ```lua
--- local g = vk.graph.from_edges({{1, 2, 3}, {2, 3, 1}}, {base = 1, nodes = 4})
--- assert(g:num_sources() == 4)
--- ```
---@param edge_index vlakern.Indices [2, edges]
---@param options {base: 0|1, nodes: integer?, sources: integer?, targets: integer?, device: string?}
---@return vlakern.Graph
function vk.graph.from_edges(edge_index, options)
   return with_methods(from_edges(as_tensor("edge_index", edge_index), options))
end

check.publish(vk.graph, "vlakern.graph", {"from_csr", "from_edges", "read", "read_features"})
