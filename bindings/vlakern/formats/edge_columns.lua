-- Where the edges of an edge list begin, and which column is which.
local files = require "vlakern.formats.files"
local text_table = require "vlakern.formats.text_table"

local edge_columns = {}

local COMMENTS = "#%"
edge_columns.COMMENTS = COMMENTS

local ROLES = {}
for role, names in pairs {
   source = "source src from u node1 id1 sender subject origin",
   target = "target dst dest destination to v node2 id2 receiver object tgt",
   weight = "weight weights value w",
   -- The weight, where no column has one of its own names.
   measure = "cost distance dist length score combinedscore rating capacity count strength similarity flow amount",
   -- A data frame's index, under the names that pandas gives it, and what else is neither a node nor a weight.
   bystander = "unnamed0 unnamed01 index edgeid time timestamp date relation rel predicate type label",
} do
   for name in names:gmatch "%S+" do ROLES[name] = role end
end
ROLES[""] = "bystander"

---@class vlakern.EdgeColumns
---@field source integer
---@field target integer
---@field weight integer?
---@field named boolean? both ends have known names
---@field unclear boolean?

---@class vlakern.EdgeHead
---@field start vlakern.TextPlace
---@field names string[] of the header, if there is one
---@field fields string[] of the first edge
---@field separator string
---@field columns vlakern.EdgeColumns
---@field doubtful boolean? nothing tells the first edge from a header

--- The first line from `place` on that holds more than separators and a comment, the place after it, and the last
--- comment before it.
---@param text string
---@param place vlakern.TextPlace
---@return string?, vlakern.TextPlace, string?
function edge_columns.next_line(text, place)
   local first, line, comment = place.first, place.line, nil
   while first <= #text do
      local stop = text:find("\n", first, true) or #text + 1
      local content = text:sub(first, stop - 1)
      first, line = stop + 1, line + 1
      local start = content:match "[^%s,;]"
      if start == "#" or start == "%" then
         comment = content
      elseif start then
         return content, {first = first, line = line}, comment
      end
   end
   return nil, {first = first, line = line}
end

---@param line string
---@return string[]
---@return string separator
local function split(line) return text_table.split(line, COMMENTS) end

---@param fields string[]
---@return boolean
local function has_number(fields)
   for _, field in ipairs(fields) do
      if tonumber(field) then return true end
   end
   return false
end

--- Whether a line is a title or a header, and not an edge with one field mistyped. Beside an index, pandas gives
--- unnamed columns the header ",0,1".
---@param line string
---@return boolean
local function is_heading(line)
   local fields, words = split(line), 0
   for _, field in ipairs(fields) do words = words + (text_table.is_number(field) and 0 or 1) end
   return fields[1] == "" and text_table.counts_up(fields, 2)
      or not line:find '^[%s"]*[-+]?%d' and (words >= 2 or words == #fields)
end

--- Which column is which, by the header's names where it has known ones, such as "target", "FromNodeId" or "src_id",
--- or a pair such as "protein1" and "protein2".
---@param names string[]
---@return vlakern.EdgeColumns
local function find_columns(names)
   local found, candidates, plain, ends = {}, {}, {}, {}
   for column, name in ipairs(names) do
      plain[column] = name:lower():gsub("%W", "")
      local word = plain[column]:gsub("id$", ""):gsub("node$", ""):gsub("^edge", ""):gsub("^node", "")
      local role = ROLES[plain[column]] or word ~= "" and ROLES[word]
      if role then found[role] = found[role] or column end
      if not role or role == "source" or role == "target" then candidates[#candidates + 1] = column end
      ends[plain[column]] = column
   end
   local weight = found.weight or found.measure
   local source, target = found.source, found.target
   if not (source and target) and ends.head and ends.tail then
      -- A fact goes from its head to its tail, and a network's arc the other way: each lists its source first.
      local is_fact = ends.relation or ends.rel or ends.head < ends.tail
      source, target = is_fact and ends.head or ends.tail, is_fact and ends.tail or ends.head
   end
   if source and target then return {source = source, target = target, weight = weight, named = true} end
   if #candidates < 2 then candidates = names[1] == "" and {2, 3, 4} or {1, 2, 3} end
   local first, second, third = table.unpack(candidates)
   if found.source == second or found.target == first then first, second = second, first end
   local stem = (plain[first] or ""):match "^(%a%a%a+)[1a]$"
   if not weight or weight == first or weight == second then weight = third end
   -- "id" numbers the edges in some files, and is their source in others.
   local unclear = plain[candidates[1]] == "id" and third ~= nil and #names > 2
   return {source = first, target = second, weight = weight, unclear = unclear,
      named = stem ~= nil and (plain[second] == stem .. "2" or plain[second] == stem .. "b")}
end

--- Passes titles and the header. `given` are the caller's names, which take the place of the header's.
---@param text string
---@param given string[]?
---@param fail vlakern.Fail
---@return vlakern.EdgeHead
function edge_columns.read_head(text, given, fail)
   local place, names, columns = {first = 1, line = 1}, {}, find_columns {}
   local above, doubtful = place, nil
   local line, after, comment = edge_columns.next_line(text, place)
   while line and not columns.named and is_heading(line) do
      local fields = split(line)
      local next_columns = find_columns(fields)
      if given and #fields == #given and fields[1] ~= "" and has_number(fields) then break end
      if not next_columns.named and #names > 1 and #fields == #names then
         if not given then
            fail("line %d: %s is not a pair of node numbers: nodes may have names under a header such as "
               .. "source,target, or with the option columns", after.line - 1, files.quote(line))
         end
         place, names, doubtful = above, {}, true
         line = edge_columns.next_line(text, place)
         break
      end
      above, place, names, columns = place, after, fields, next_columns
      line, after, comment = edge_columns.next_line(text, place)
   end
   local neighbour = edge_columns.next_line(text, after) or ""
   local fields, separator = text_table.split_like(line or fail "the file holds no edges", neighbour, COMMENTS)
   if not columns.named and #names ~= #fields - 1 and #names ~= #fields then
      -- A title's words name nothing, but a comment may be the header.
      names = text_table.names_in(comment or "")
      if #names ~= #fields or not find_columns(names).named then names = {} end
      columns = find_columns(names)
   end
   if given then
      names, columns = given, find_columns(given)
      if not columns.named then fail "columns must name a source and a target" end
      if #given ~= #fields then fail("it has %d columns, and %d names are given", #fields, #given) end
   elseif #names > 1 and #names == #fields - 1 then
      fail("line %d has %d fields under %d names: name every column, or save the table without its row names",
         after.line - 1, #fields, #names)
   elseif columns.unclear then
      fail "the column 'id' could number the edges or be their source: name two columns source and target"
   end
   return {start = place, names = names, fields = fields, separator = separator, columns = columns,
      doubtful = doubtful}
end

return edge_columns
