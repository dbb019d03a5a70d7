-- Edge lists: a source, a target and perhaps a weight on each line.
local vk = require "vlakern.core"
local edge_columns = require "vlakern.formats.edge_columns"
local files = require "vlakern.formats.files"
local found_edges = require "vlakern.formats.found_edges"
local internal = require "vlakern.internal"
local notes = require "vlakern.formats.notes"
local text_table = require "vlakern.formats.text_table"

local edge_list = {}

local COMMENTS = edge_columns.COMMENTS
local WIDEST_EDGE = 4 -- source, target, weight and time
local ROWS_SAMPLED = 100

--- The share of the first rows that have a number in each of these columns. One bad cell does not make a label.
---@param text string
---@param head vlakern.EdgeHead
---@param columns integer[]
---@param with_units boolean? count "5 km" too
---@return number
local function share_of_numbers(text, head, columns, with_units)
   local place, rows, hits = head.start, 0, 0
   while rows < ROWS_SAMPLED do
      local line, after = edge_columns.next_line(text, place)
      if not line then break end
      local fields, all = internal.split_row(line, head.separator, COMMENTS), true
      for _, column in ipairs(columns) do
         local field = fields[column] or ""
         all = all and (tonumber(field) or with_units and field:find "^%W*%d") and true or false
      end
      place, rows, hits = after, rows + 1, hits + (all and 1 or 0)
   end
   return hits / rows
end

--- Where a header names the weight, "5 km" is a mistake to report, and not a label.
---@param text string
---@param head vlakern.EdgeHead
---@return boolean
local function has_weights(text, head)
   return head.columns.weight ~= nil and share_of_numbers(text, head, {head.columns.weight}, head.columns.named) > 0
end

--- The weight among an edge's attributes. NetworkX counts a missing one as 1, and writes NumPy's as `np.float64(2.5)`.
---@param attributes string
---@return string
local function weight_in(attributes)
   local weight = attributes:match "'weight':%s*([^,}]*)" or "1"
   return weight:match "^np%.%w+%((.*)%)$" or weight
end

--- Each column that matters, by its number. Without a header or labels, all rows must be of one length.
---@param text string
---@param head vlakern.EdgeHead
---@param fail vlakern.Fail
---@return table<integer, vlakern.Tensor>
---@return vlakern.TextTable
local function read_numbers(text, head, fail)
   local settings, columns = {first = head.start.first, line = head.start.line, comments = COMMENTS}, head.columns
   local has_words = text_table.starts_with_words(text, settings)
   if has_words and edge_columns.next_line(text, settings):find "^[%d%s]*{" then
      local weighted = text:find("'weight':", settings.first, true)
      settings.columns, settings.ignore_rest = weighted and 3 or 2, true
      head.fields, head.names, head.columns = {}, {}, {source = 1, target = 2, weight = weighted and 3, named = true}
      if weighted then text = text:sub(1, settings.first - 1) .. text:sub(settings.first):gsub("{[^\n]*", weight_in) end
   elseif has_words or head.names[1] then
      if not has_weights(text, head) then columns.weight = nil end
      settings.separator = head.separator
      if not has_words then settings.columns = #head.fields end
      if not has_words or head.separator ~= " " then settings.widest = math.max(#head.fields, #head.names) end
      return text_table.pick(text, settings, {columns.source, columns.target, columns.weight}, fail)
   end
   local numbers = text_table.read(text, settings, fail)
   local width, values = numbers.rows:size(2), {}
   for column = 1, math.min(width, 3) do values[column] = numbers.rows:select(2, column) end
   return values, numbers
end

--- A table of another kind has numbers in its first columns too, so its shape must give it away.
---@param head vlakern.EdgeHead
---@param values table<integer, vlakern.Tensor>
---@param fail vlakern.Fail
local function refuse_other_tables(head, values, fail)
   local sources, targets = values[head.columns.source], values[head.columns.target]
   local width = #head.fields - (head.columns.source > 1 and head.columns.target > 1 and 1 or 0)
   -- The header that pandas gives to unnamed columns reads as a row.
   local numbered = not head.names[1] and text_table.counts_up(head.fields, 1)
   local count = #sources
   local function shaped(rows) return count == rows or numbered and count == rows + 1 end
   local only_flags = width > 2 and shaped(width) and vk.stack({sources, targets}, 1):abs():le(1):all():item()
   if width > WIDEST_EDGE and (shaped(2) or shaped(width)) or only_flags then
      fail("%d rows of %d numbers look like %s: an edge list has one edge on each line, and the option columns "
         .. "says that this is one", count, width, shaped(width) and "an adjacency matrix" or "an edge_index")
   end
end

--- The distinct words at these places of a text as they first appear, and each place's number among them.
---@param text string
---@param spans vlakern.Tensor
---@return string[]
---@return vlakern.Tensor
local function number_words(text, spans)
   local seed, words, numbers = 0, nil, nil
   -- Two words that share a hash will not under the next seed.
   while not words do
      seed, numbers = seed + 1, select(2, internal.number_values(internal.hash_words(text, spans, seed)))
      words = internal.list_words(text, spans, numbers)
   end
   return words, numbers --[[@as vlakern.Tensor]]
end

--- Nodes that have names are numbered as `listed` has them, or else in the order in which they first appear.
---@param text string
---@param head vlakern.EdgeHead
---@param listed string[]?
---@param fail vlakern.Fail
---@return vlakern.FoundEdges
local function read_named_nodes(text, head, listed, fail)
   local columns = head.columns
   local settings = {first = head.start.first, line = head.start.line, comments = COMMENTS, separator = head.separator,
      widest = math.max(#head.names, #head.fields)}
   local weights = has_weights(text, head) and text_table.pick(text, settings, {columns.weight}, fail)[columns.weight]
   settings.spans = true
   local spans, rows = text_table.pick(text, settings, {columns.source, columns.target}, fail)
   local names, numbers = number_words(text, vk.stack({spans[columns.source], spans[columns.target]}, 2))
   local ends = numbers:reshape {-1, 2}
   if listed then
      local places, in_list = {}, {}
      for place, name in ipairs(listed) do
         places[name] = places[name] and fail("two nodes are named %s", files.quote(name)) or place
      end
      for number, name in ipairs(names) do
         in_list[number] = places[name]
            or rows.refuse(ends:eq(number):any(2), ("the node %s is not among the names"):format(files.quote(name)))
      end
      names = table.move(listed, 1, #listed, 1, {})
      ends = vk.tensor(in_list, {dtype = "int64", device = "cpu"}):index_select(1, numbers):reshape {-1, 2}
   end
   return {ends = (ends - 1):transpose(1, 2), sources = #names, targets = #names, names = names,
      weights = weights or nil}
end

--- The rising distinct values of an int64 tensor, and each element's place among them from 0. Only the distinct ones
--- are sorted.
---@param t vlakern.Tensor
---@return vlakern.Tensor
---@return vlakern.Tensor
local function distinct(t)
   local met, numbers = internal.number_values(t)
   local sorted, order = met:sort(1)
   local places = found_edges.unsort(vk.arange(0, #met - 1, {dtype = "int64", device = "cpu"}), order)
   return sorted, places:index_select(1, numbers):reshape(t:shape())
end

--- Numbers the nodes where the caller gave no base: in the order of the file's numbers, unless a known count of nodes
--- shows that some have no edges.
---@param ends vlakern.Tensor
---@param nodes integer?
---@param fail vlakern.Fail
---@return vlakern.FoundEdges
local function number_nodes(ends, nodes, fail)
   local ids, places = distinct(ends)
   local count = ids:numel()
   if not nodes or nodes == count then
      return {ends = places, sources = count, targets = count, ids = ids}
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
---@param head vlakern.EdgeHead
---@param options table
---@param fail vlakern.Fail
---@return vlakern.FoundEdges
local function read_numbered_nodes(text, head, options, fail)
   local values, numbers = read_numbers(text, head, fail)
   local base, columns = options.base, head.columns
   if not (values[columns.source] and values[columns.target]) then
      fail("each line needs a source and a target, in columns %d and %d", columns.source, columns.target)
   end
   if not columns.named then refuse_other_tables(head, values, fail) end

   local function read_nodes(column, size)
      if not base then return found_edges.nodes(values[column], numbers, math.mininteger, math.maxinteger, "") end
      local last = base + (size or (1 << 31)) - 1
      return found_edges.nodes(values[column], numbers, base, last, ("the nodes %d to %d"):format(base, last)) - base
   end
   local sources, targets = options.sources or options.nodes, options.targets or options.nodes
   local ends = vk.stack({read_nodes(columns.source, sources), read_nodes(columns.target, targets)}, 1)
   local found = base and found_edges.with_sizes(ends, sources, targets) or number_nodes(ends, options.nodes, fail)
   found.weights = values[columns.weight]
   return found
end

--- Tells which columns were taken without a name to go by, and which were left.
---@param path string
---@param head vlakern.EdgeHead
---@param weighted boolean
local function report_columns(path, head, weighted)
   local columns, unused = head.columns, {}
   local function shown(column) return head.names[column] or ("column " .. column) end
   for column = 1, math.max(#head.names, #head.fields) do
      local used = column == columns.source or column == columns.target or weighted and column == columns.weight
      if not used and shown(column) ~= "" and shown(column) ~= "_" then unused[#unused + 1] = shown(column) end
   end
   notes.pass_over(path, "the columns", unused)
   if head.doubtful then notes.assume(path, "%s is an edge, and no header", notes.list(head.fields)) end
   if columns.named then return end
   notes.assume(path, "edges go from %s%s (--columns)",
      notes.list {shown(columns.source) .. " to " .. shown(columns.target)},
      weighted and " and weigh " .. notes.list {shown(columns.weight)} or "")
end

---@param path string
---@param text string
---@param options table
---@return vlakern.FoundEdges
function edge_list.read(path, text, options)
   local fail = files.failure(path)
   if not options.base and (options.sources or options.targets) then
      fail "sources and targets need a base for an edge list"
   end
   text_table.refuse_error_cells(text, fail)
   local head = edge_columns.read_head(text, options.columns, fail)
   local columns = head.columns
   local by_name = options.names
      or columns.named and share_of_numbers(text, head, {columns.source, columns.target}) < 0.5
      and not edge_columns.next_line(text, head.start):find "^[%d%s]*{"
   if by_name and options.base then fail "its nodes go by their names, and have no base" end
   local found = by_name and read_named_nodes(text, head, options.names, fail)
      or read_numbered_nodes(text, head, options, fail)
   if by_name and (options.nodes or found.targets) ~= found.targets then
      fail("it names %d nodes, where %d are expected", found.targets, options.nodes)
   end
   report_columns(path, head, found.weights ~= nil)
   return found
end

return edge_list
