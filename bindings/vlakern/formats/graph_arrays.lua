-- Graphs in files of tensors: SciPy's sparse matrices, an edge_index, or row_ptr and col_idx.
local vk = require "vlakern.core"
local check = require "vlakern.check"
local found_edges = require "vlakern.formats.found_edges"
local files = require "vlakern.formats.files"

local arrays = {}

local MOST_NODES = (1 << 31) - 128

--- The edges of the graph that `make(...)` gives, which checks them.
---@param fail vlakern.Fail
---@param make function
---@param ... any
---@return vlakern.FoundEdges
local function edges_of(fail, make, ...)
   local made, g = pcall(make, ...)
   if not made then fail("%s", check.reason(g)) end
   local _ <close> = g
   return {ends = g:edge_index {base = 0}, sources = g:num_sources(), targets = g:num_targets()}
end

--- Node numbers as int64 from 0. They are checked as the sources of a single row, which takes no memory for each node.
---@param t any
---@param name string
---@param base integer
---@param count integer?
---@param fail vlakern.Fail
---@return vlakern.Tensor
local function checked_nodes(t, name, base, count, fail)
   if not vk.is_tensor(t) or t:dim() ~= 1 then fail("%s must be an array with one axis", name) end
   local function refuse(_, message)
      fail("%s", (message:gsub("^col_idx", name):gsub(" %(it counts.*", "")))
   end
   return edges_of(refuse, vk.graph.from_csr, {base, base + t:numel()}, t, {sources = count or MOST_NODES}).ends[1]
end

---@param matrix table
---@param fail vlakern.Fail
---@return vlakern.FoundEdges
local function read_scipy(matrix, fail)
   local format, shape = matrix.format, matrix.shape
   if format ~= "csr" and format ~= "csc" and format ~= "coo" then
      fail("SciPy's %s format is not read: save the matrix's tocsr()", files.quote(format))
   end
   if not vk.is_tensor(shape) or shape:numel() ~= 2 then fail "shape must hold the numbers of rows and columns" end
   local height, width = table.unpack(checked_nodes(shape, "shape", 0, nil, fail):totable())
   local found
   if format == "coo" then
      local coords = matrix.coords
      if vk.is_tensor(coords) and coords:dim() == 2 and coords:size(1) == 2 then
         matrix.row, matrix.col = coords[1], coords[2]
      end
      local sources = checked_nodes(matrix.col, "col", 0, width, fail)
      local targets = checked_nodes(matrix.row, "row", 0, height, fail)
      if sources:numel() ~= targets:numel() then fail "row and col must be of one length" end
      found = {ends = vk.stack({sources, targets}, 1)}
   else
      local function refuse(_, message) fail("%s", (message:gsub("row_ptr", "indptr"):gsub("col_idx", "indices"))) end
      local by_rows = format == "csr"
      found = edges_of(refuse, vk.graph.from_csr, matrix.indptr, matrix.indices,
         {targets = by_rows and height or width, sources = by_rows and width or height})
      if matrix.indptr[1]:item() ~= 0 then fail "indptr must start at 0" end
      if not by_rows then found.ends = vk.stack({found.ends[2], found.ends[1]}, 1) end
      found.holds_rows = by_rows
   end
   found.sources, found.targets, found.weights = width, height, matrix.data
   return found
end

---@param edge_index any
---@param options table
---@param fail vlakern.Fail
---@return vlakern.FoundEdges
local function read_edge_index(edge_index, options, fail)
   if vk.is_tensor(edge_index) and edge_index:dim() == 2 and #edge_index ~= 2 and edge_index:size(2) == 2 then
      edge_index = edge_index:transpose(1, 2)
   end
   if not vk.is_tensor(edge_index) or edge_index:dim() ~= 2 or edge_index:size(1) ~= 2 then
      fail("edge_index must be [2, edges] or [edges, 2], got %s",
         vk.is_tensor(edge_index) and "[" .. table.concat(edge_index:shape(), ", ") .. "]" or "no array")
   end
   local base, sources, targets = options.base or 0, options.sources or options.nodes, options.targets or options.nodes
   local ends = vk.stack({checked_nodes(edge_index[1], "edge_index[1]", base, sources, fail),
      checked_nodes(edge_index[2], "edge_index[2]", base, targets, fail)}, 1)
   return found_edges.with_sizes(ends, sources, targets)
end

---@param path string
---@param options table
---@param fail vlakern.Fail
---@return vlakern.FoundEdges
function arrays.read(path, options, fail)
   local loaded, contents = pcall(vk.load, path, {device = "cpu"})
   if not loaded then fail("%s", check.reason(contents):sub(#path + 3)) end
   if vk.is_tensor(contents) then return read_edge_index(contents, options, fail) end
   local found
   if type(contents.format) == "string" then
      found = read_scipy(contents, fail)
   elseif contents.edge_index then
      found = read_edge_index(contents.edge_index, options, fail)
   elseif vk.is_tensor(contents.edges) then
      if contents.edges:numel() == 4 then
         fail "two edges could be the rows or the columns of edges: save an edge_index"
      end
      found = read_edge_index(contents.edges, options, fail)
      found.weights = contents.weights
   elseif contents.row_ptr then
      found = edges_of(fail, vk.graph.from_csr, contents.row_ptr, contents.col_idx,
         {sources = options.sources or options.nodes})
      found.holds_rows = true
   else
      fail "it holds no SciPy sparse matrix, no edge_index, no edges and no row_ptr"
   end
   local weights, edges = found.weights or contents.edge_weight, found.ends:size(2)
   if weights and not (vk.is_tensor(weights) and weights:dim() == 1 and weights:numel() == edges) then
      fail("%s must hold one number for each of the %d edges", contents.format and "data" or "the weights", edges)
   end
   found.weights = weights and weights:to "float64"
   return found
end

return arrays
