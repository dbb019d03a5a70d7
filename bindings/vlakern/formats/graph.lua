-- vk.graph.read.
local vk = require "vlakern.core" ---@class vlakern
local arrays = require "vlakern.formats.graph_arrays"
local check = require "vlakern.check"
local found_edges = require "vlakern.formats.found_edges"
local edge_list = require "vlakern.formats.edge_list"
local files = require "vlakern.formats.files"
local matrix_market = require "vlakern.formats.matrix_market"
local notes = require "vlakern.formats.notes"
local text_table = require "vlakern.formats.text_table"

require "vlakern.formats.features"

local BINARY_EXTENSIONS = {npz = true, npy = true, safetensors = true, pt = true, pth = true}
-- Every node costs memory, and a file can claim any number of them in a few bytes.
local FREELY_CLAIMED_NODES, NODES_FOR_EACH_EDGE = 1 << 22, 64

---@param path string
---@param options table
---@param fail vlakern.Fail
---@return vlakern.FoundEdges
local function find_edges(path, options, fail)
   local extension = files.extension(path)
   if BINARY_EXTENSIONS[extension] then return arrays.read(path, options, fail) end
   local text = files.read_text(path)
   if text:sub(1, 64):find "\0" then return arrays.read(path, options, fail) end
   if matrix_market.has_banner(text) then return matrix_market.read(text, fail) end
   -- As an edge list, its line of sizes would pass for an edge.
   if extension == "mtx" then fail "a Matrix Market file must start with %%%%MatrixMarket" end
   return edge_list.read(path, text, options)
end

---@param found vlakern.FoundEdges
---@param options table
---@param fail vlakern.Fail
local function check_sizes(found, options, fail)
   local sources, targets = options.sources or options.nodes, options.targets or options.nodes
   if (sources or found.sources) ~= found.sources or (targets or found.targets) ~= found.targets then
      fail("its matrix is %d by %d, where %d by %d is expected", found.targets, found.sources, targets or found.targets,
         sources or found.sources)
   end
   local edges = found.ends:size(2)
   local plausible = math.max(FREELY_CLAIMED_NODES, NODES_FOR_EACH_EDGE * edges)
   if found.targets > plausible and not (targets or found.holds_rows) then
      fail("it claims %d nodes for only %d edges: if that is right, give the size as an option", found.targets, edges)
   end
end

---@param found vlakern.FoundEdges
---@param fail vlakern.Fail
local function make_undirected(found, fail)
   local nodes, ends, edges = found.targets, found.ends, found.ends:size(2)
   if found.sources ~= nodes then fail "only a square graph can be undirected" end
   if edges == 0 then return end
   local present = (ends[1] * nodes + ends[2]):sort(1)
   local reversed, order = (ends[2] * nodes + ends[1]):sort(1)
   local missing = present[vk.searchsorted(present, reversed):minimum(edges)]:ne(reversed)
   found_edges.add_reverses(found, found_edges.unsort(missing, order), 1)
end

---@param path string
---@param options table
---@param device string
---@return vlakern.Graph, table
local function read(path, options, device)
   local fail = files.failure(path)
   local found = vk.scope(find_edges, path, options, fail)
   if options.names and not found.names then notes.assume(path, "its nodes are in the order of the names") end
   check_sizes(found, options, fail)
   if options.undirected then make_undirected(found, fail) end
   local made, g = pcall(vk.graph.from_edges, found.ends,
      {base = 0, sources = found.sources, targets = found.targets, device = device})
   if not made then fail("%s", check.reason(g)) end
   local weights, ids = found.weights, found.ids
   return g, {weights = weights and weights:contiguous():to(device), ids = ids and ids:to(device), names = found.names}
end

--- Reads a Matrix Market file, a SciPy sparse .npz, an edge list, or a tensor file with an `edge_index`. A matrix's
--- entry (i, j) is an edge from j to i. The second result has the edges' `weights`, where the file has some, and for an
--- edge list read without `base`, the `ids` that the file gives to nodes 1, 2 and so on, or their `names`.
--- ```lua
--- local file = assert(io.open("edges.csv", "w"))
--- file:write("source,target,weight\n10,30,0.5\n30,20,2\n"):close()
--- local g, found = vk.graph.read "edges.csv"
--- assert(g:num_targets() == 3 and found.ids[3]:item() == 30)
--- ```
---@param path string
---@param options? {base: 0|1?, nodes: integer?, sources: integer?, targets: integer?, undirected: boolean?,
--- columns: string|string[]|nil, names: string[]?, device: string?} `undirected` adds the reverse of each edge that
--- lacks one; `columns` names an edge list's columns, and `names` its nodes in order
---@return vlakern.Graph
---@return {weights: vlakern.Tensor?, ids: vlakern.Tensor?, names: string[]?}
function vk.graph.read(path, options)
   local given = {}
   for key, value in pairs(check.options(options, {base = "integer", nodes = "integer", sources = "integer",
      targets = "integer", undirected = "boolean", columns = "any", names = "table", device = "string"})) do
      given[key] = math.type(value) and math.tointeger(value) or value
      if key ~= "columns" and math.type(value) and (value < 0 or value > (key == "base" and 1 or 1 << 31)) then
         check.fail("%s must be %s, got %d", key, key == "base" and "0 or 1" or "from 0 to 2^31", value)
      end
   end
   if given.nodes and (given.sources or given.targets) then check.fail("takes either nodes, or sources and targets") end
   given.columns = text_table.given_names(given.columns)
   for _, name in ipairs(given.names or {}) do check.type("a node's name", name, "string") end
   return read(path, given, check.device(given.device))
end
