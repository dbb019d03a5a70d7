-- Edge lists: a source, a target and perhaps a weight on each line.
local vk = require "vlakern.core"
local found_edges = require "vlakern.formats.found_edges"
local files = require "vlakern.formats.files"
local text_table = require "vlakern.formats.text_table"

local edge_list = {}

local COMMENTS = "#%"
local WIDEST_EDGE = 4 -- source, target, weight and time
local ROWS_SAMPLED = 100
local ROLES = {
   source = "source", src = "source", from = "source", u = "source", node1 = "source", id1 = "source",
   sender = "source",
   target = "target", dst = "target", dest = "target", destination = "target", to = "target", v = "target",
   node2 = "target", id2 = "target", receiver = "target",
   weight = "weight", weights = "weight", value = "weight", w = "weight",
}
-- A data frame's index, under the names that pandas gives it, an edge's number, and its time.
local BYSTANDERS = {[""] = true, unnamed0 = true, unnamed01 = true, index = true, edgeid = true, time = true,
   timestamp = true, date = true}

--- The first line from `place` on that holds more than separators and a comment, and the place after it.
---@param text string
---@param place vlakern.TextPlace
---@return string?, vlakern.TextPlace
local function next_line(text, place)
   local first, line = place.first, place.line
   while first <= #text do
      local stop = text:find("\n", first, true) or #text + 1
      local content = text:sub(first, stop - 1)
      first, line = stop + 1, line + 1
      local start = content:match "[^%s,;]"
      if start and not COMMENTS:find(start, 1, true) then return content, {first = first, line = line} end
   end
   return nil, {first = first, line = line}
end

--- A line's fields. Spaces separate them only where nothing else does, since names may hold spaces.
---@param line string
---@return string[]
local function split(line)
   local fields = {}
   line = line:gsub('"[^"]*"', function(quoted) return (quoted:sub(2, -2):gsub("[%s,;#%%]", "_")) end):match "^[^#%%]*"
   for field in (line .. ","):gmatch(line:find "[,;\t]" and "([^,;\t]*)[,;\t]" or "[^%s,]+") do
      fields[#fields + 1] = field:match "%S.*" or ""
   end
   while fields[#fields] == "" do fields[#fields] = nil end
   return fields
end

--- Whether a line is a title or a header, and not an edge with one field mistyped. Beside an index, pandas gives
--- unnamed columns the header ",0,1".
---@param line string
---@return boolean
local function is_heading(line)
   local fields, words = split(line), 0
   for _, field in ipairs(fields) do words = words + (tonumber(field) and 0 or 1) end
   return line:find "^,0,1" ~= nil or not line:find '^[%s"]*[-+]?%d' and (words >= 2 or words == #fields)
end

--- Which column is which, by the header's names where it has known ones, such as "target", "FromNodeId" or "src_id".
---@param names string[]
---@return {source: integer, target: integer, weight: integer?, unclear: boolean?}
---@return boolean? named both ends have known names
local function find_columns(names)
   local columns, candidates, plain = {}, {}, {}
   for column, name in ipairs(names) do
      plain[column] = name:lower():gsub("%W", "")
      local word = plain[column]:gsub("id$", ""):gsub("node$", ""):gsub("^edge", ""):gsub("^node", "")
      local role = ROLES[plain[column]] or ROLES[word]
      if role then columns[role] = columns[role] or column end
      if role ~= "weight" and not BYSTANDERS[plain[column]] then candidates[#candidates + 1] = column end
   end
   if columns.source and columns.target then return columns, true end
   if #candidates < 2 then candidates = names[1] == "" and {2, 3, 4} or {1, 2, 3} end
   local first, second, third = table.unpack(candidates)
   if columns.source == second or columns.target == first then first, second = second, first end
   -- "id" numbers the edges in some files, and is their source in others.
   return {source = first, target = second, weight = columns.weight or third,
      unclear = plain[candidates[1]] == "id" and third ~= nil and #names > 2}
end

--- Passes titles and the header. Returns where the edges start and which column is which.
---@param text string
---@param fail vlakern.Fail
---@return table settings, table columns
local function read_header(text, fail)
   local place, names, columns, named = {first = 1, line = 1}, {}, find_columns {}
   local line, after = next_line(text, place)
   while line and not named and is_heading(line) do
      local fields = split(line)
      columns, named = find_columns(fields)
      if not named and #names > 1 and #fields == #names then
         fail("line %d: %s is not a pair of node numbers", after.line - 1, files.quote(line))
      end
      place, names = after, fields
      line, after = next_line(text, place)
   end
   if not named and #names > 0 and line and #names ~= #split(line) - 1 and #names ~= #split(line) then
      columns = find_columns {} -- a title, whose words name nothing
   end
   if line and #names > 1 and #names == #split(line) - 1 then
      fail("line %d has %d fields under %d names: name every column, or save the table without its row names",
         after.line - 1, #names + 1, #names)
   end
   if columns.unclear then
      fail "the column 'id' could number the edges or be their source: name two columns source and target"
   end
   return {first = place.first, line = place.line, comments = COMMENTS}, columns
end

--- The text with only the columns that matter, line for line.
---@param text string
---@param first integer
---@param columns table
---@return string
local function pick_columns(text, first, columns)
   return text:sub(1, first - 1) .. text:sub(first):gsub("[^\n]+", function(line)
      local fields = split(line)
      if #fields == 0 then return "" end
      return table.concat({fields[columns.source] or "", fields[columns.target] or "", fields[columns.weight]}, ";")
   end)
end

--- Whether any of the first rows has a number in this column, which one bad cell then cannot turn into a label.
---@param text string
---@param place table
---@param column integer?
---@return boolean
local function holds_numbers(text, place, column)
   for _ = 1, ROWS_SAMPLED do
      local line
      line, place = next_line(text, place)
      if line and tonumber(split(line)[column] or "") then return true end
   end
   return false
end

--- The weight among an edge's attributes. NetworkX counts a missing one as 1, and writes NumPy's as `np.float64(2.5)`.
---@param attributes string
---@return string
local function weight_in(attributes)
   local weight = attributes:match "'weight':%s*([^,}]*)" or "1"
   return weight:match "^np%.%w+%((.*)%)$" or weight
end

--- Rows that are all numbers must be of one length. Where the first has text too (a label, or the attributes that
--- NetworkX writes), only the columns that matter are read. Returns the text and its columns for that.
---@param text string
---@param settings table
---@param columns table
---@return string, table
local function pass_labels(text, settings, columns)
   if not text_table.starts_with_words(text, settings) then return text, columns end
   local line = next_line(text, settings) or ""
   if line:find "^[%d%s]*{" then
      local weighted = text:find("'weight':", settings.first, true)
      settings.columns, settings.ignore_rest = weighted and 3 or 2, true
      if weighted then text = text:sub(1, settings.first - 1) .. text:sub(settings.first):gsub("{[^\n]*", weight_in) end
      return text, {source = 1, target = 2, weight = 3}
   end
   if not holds_numbers(text, settings, columns.weight) then columns.weight = nil end
   return pick_columns(text, settings.first, columns), {source = 1, target = 2, weight = 3}
end

--- The rising distinct values of a tensor.
---@param t vlakern.Tensor
---@return vlakern.Tensor
local function distinct(t)
   local sorted = t:flatten():sort(1)
   local count = sorted:numel()
   if count < 2 then return sorted end
   local later = sorted:narrow(1, 2, count - 1)
   return vk.cat({sorted:narrow(1, 1, 1), later[later:ne(sorted:narrow(1, 1, count - 1))]}, 1)
end

--- Numbers the nodes where the caller gave no base: in the order of the file's numbers, unless a known count of nodes
--- shows that some have no edges.
---@param ends vlakern.Tensor
---@param nodes integer?
---@param fail vlakern.Fail
---@return vlakern.FoundEdges
local function number_nodes(ends, nodes, fail)
   local ids = distinct(ends)
   local count = ids:numel()
   if not nodes or nodes == count then
      return {ends = vk.searchsorted(ids, ends) - 1, sources = count, targets = count, ids = ids}
   end
   local low, high = ids[1]:item(), ids[count]:item()
   local from_zero, from_one = low >= 0 and high < nodes, low >= 1 and high <= nodes
   if from_zero and from_one then
      fail("its nodes, numbered %d to %d, could count from 0 or from 1 among %d: give the base", low, high, nodes)
   elseif not (from_zero or from_one) then
      fail("it has %d distinct nodes, numbered %d to %d, where %d nodes are expected", count, low, high, nodes)
   end
   local base = from_zero and 0 or 1
   return {ends = ends - base, sources = nodes, targets = nodes,
      ids = vk.arange(base, base + nodes - 1, {dtype = "int64", device = "cpu"})}
end

---@param text string
---@param options table
---@param fail vlakern.Fail
---@return vlakern.FoundEdges
function edge_list.read(text, options, fail)
   local base = options.base
   if not base and (options.sources or options.targets) then fail "sources and targets need a base for an edge list" end
   text_table.refuse_error_cells(text, fail)
   local settings, columns = read_header(text, fail)
   text, columns = pass_labels(text, settings, columns)
   local numbers = text_table.read(text, settings, fail)
   local count, width = table.unpack(numbers.rows:shape())
   if count == 0 then fail "the file holds no edges" end
   if width < math.max(columns.source, columns.target) then
      fail("each line needs a source and a target, in columns %d and %d", columns.source, columns.target)
   elseif settings.first == 1 and width > WIDEST_EDGE and (count == 2 or count == width) then
      fail("%d rows of %d numbers look like %s: an edge list has one edge on each line", count, width,
         count == 2 and "an edge_index" or "an adjacency matrix")
   end

   local function read_nodes(column, size)
      if not base then return found_edges.node_column(numbers, column, math.mininteger, math.maxinteger, "") end
      local last = base + (size or (1 << 31)) - 1
      return found_edges.node_column(numbers, column, base, last, ("the nodes %d to %d"):format(base, last)) - base
   end
   local sources, targets = options.sources or options.nodes, options.targets or options.nodes
   local ends = vk.stack({read_nodes(columns.source, sources), read_nodes(columns.target, targets)}, 1)
   local found = base and found_edges.with_sizes(ends, sources, targets) or number_nodes(ends, options.nodes, fail)
   if columns.weight and columns.weight <= width then found.weights = numbers.rows:select(2, columns.weight) end
   return found
end

return edge_list
