-- Matrix Market files. Entry (i, j) is an edge from j to i, so that aggregating is multiplying by the matrix.
local vk = require "vlakern.core"
local found_edges = require "vlakern.formats.found_edges"
local files = require "vlakern.formats.files"
local text_table = require "vlakern.formats.text_table"

local matrix_market = {}

local LARGEST_SIZE = (1 << 31) - 1
local VALUES_IN_ENTRY = {pattern = 0, real = 1, double = 1, integer = 1, ["unsigned-integer"] = 1}
-- What an entry's mirror image is multiplied by.
local MIRRORS = {general = 0, symmetric = 1, hermitian = 1, ["skew-symmetric"] = -1}

---@param text string
---@return boolean
function matrix_market.has_banner(text)
   return text:sub(1, 200):lower():find "^%s*%%%%?matrixmarket" ~= nil
end

---@param text string
---@param fail vlakern.Fail
---@return {dense: boolean, values: integer, mirror: integer}
local function read_banner(text, fail)
   local banner = text:match "^%s*([^\n]*)"
   local object, layout, field, symmetry = banner:sub(1, 400):lower():match "^%S+%s+(%S+)%s+(%S+)%s+(%S+)%s+(%S+)"
   if field == "complex" then fail "the matrix has complex values, which cannot be edge weights" end
   local kind = {dense = layout == "array", values = VALUES_IN_ENTRY[field], mirror = MIRRORS[symmetry]}
   if object ~= "matrix" or not (kind.values and kind.mirror)
      or not (layout == "coordinate" or kind.dense and field ~= "pattern") then
      fail("the first line must be like '%%%%MatrixMarket matrix coordinate real general', got %s", files.quote(banner))
   end
   return kind
end

--- The size line, and the settings that read what follows it.
---@param text string
---@param dense boolean
---@param fail vlakern.Fail
---@return integer[], table
local function read_sizes(text, dense, fail)
   local line = text_table.read(text, {rows = 1, comments = "%"}, fail)
   local sizes = line.rows:totable()[1] or fail "the file ends before its line of sizes"
   local valid = #sizes == (dense and 2 or 3)
   for i, size in ipairs(sizes) do
      sizes[i] = math.tointeger(size)
      valid = valid and sizes[i] and size >= 0 and size <= LARGEST_SIZE
   end
   if not valid then
      fail("line %d: expected the numbers of %s, each whole and below 2^31", line.after.line - 1,
         dense and "rows and columns" or "rows, columns and entries")
   end
   return sizes, {first = line.after.first, line = line.after.line, comments = "%"}
end

--- Values run down each column; a symmetric matrix stores only its lower triangle. Zeros are no edges.
---@param values vlakern.Tensor
---@param found vlakern.FoundEdges
---@param mirror integer
local function place_dense(values, found, mirror)
   local places = values:ne(0):nonzero():flatten() - 1
   found.weights = values[places + 1]
   if mirror ~= 0 and values:numel() > 0 then
      local nodes = vk.arange(1, found.targets, {dtype = "int64", device = "cpu"})
      local stored = nodes:unsqueeze(1):ge(nodes:unsqueeze(2) + (mirror < 0 and 1 or 0))
      places = stored:flatten():nonzero():flatten()[places + 1] - 1
   end
   local height = math.max(found.targets, 1)
   found.ends = vk.stack({places:floor_divide(height), places:remainder(height)}, 1)
end

---@param text string
---@param fail vlakern.Fail
---@return vlakern.FoundEdges
function matrix_market.read(text, fail)
   local kind = read_banner(text, fail)
   local sizes, settings = read_sizes(text, kind.dense, fail)
   local height, width, promised = table.unpack(sizes)
   if kind.mirror ~= 0 and height ~= width then
      fail("a symmetric matrix must be square, got %d by %d", height, width)
   end
   if kind.dense then promised = kind.mirror == 0 and height * width or height * (height + kind.mirror) // 2 end
   settings.columns = kind.values + (kind.dense and 0 or 2)
   local numbers = text_table.read(text, settings, fail)
   local rows = numbers.rows
   if rows:size(1) ~= promised then fail("the header promises %d entries, but %d follow", promised, rows:size(1)) end

   local found = {sources = width, targets = height}
   if kind.dense then
      place_dense(rows:select(2, 1), found, kind.mirror)
   else
      local targets = found_edges.nodes(rows:select(2, 1), numbers, 1, height, ("the rows 1 to %d"):format(height))
      local sources = found_edges.nodes(rows:select(2, 2), numbers, 1, width, ("the columns 1 to %d"):format(width))
      found.ends = vk.stack({sources, targets}, 1) - 1
      found.weights = kind.values > 0 and rows:select(2, 3) or nil
   end
   if kind.mirror ~= 0 then found_edges.add_reverses(found, found.ends[1]:ne(found.ends[2]), kind.mirror) end
   return found
end

return matrix_market
