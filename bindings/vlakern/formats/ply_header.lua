-- The header of a PLY file.
local files = require "vlakern.formats.files"
local records = require "vlakern.formats.records"

local ply_header = {}

local FORMATS = {ascii = true, binary_little_endian = true, binary_big_endian = true}

---@class vlakern.PlyElement
---@field name string
---@field count integer
---@field properties {name: string, type: vlakern.NumberType, length_type: vlakern.NumberType?}[]
---@field lines string[] as the header has them

---@class vlakern.PlyHeader
---@field format string
---@field comments string[]
---@field elements vlakern.PlyElement[]
---@field body integer the first byte after the header
---@field body_line integer

---@param words string[]
---@param fail vlakern.Fail
---@return table
local function read_property(words, fail)
   local is_list = words[2] == "list"
   if #words ~= (is_list and 5 or 3) then fail "a property needs a type and a name" end
   local function kind(word) return records.TYPES[word] or fail("%s is not a PLY type", files.quote(word)) end
   local property = {name = words[#words], type = kind(words[#words - 1])}
   property.length_type = is_list and kind(words[3]) or nil
   if is_list and not property.length_type.least then fail "a list's length must have an integer type" end
   return property
end

---@param header vlakern.PlyHeader
---@param line string
---@param fail vlakern.Fail
local function read_line(header, line, fail)
   local words, element = {}, header.elements[#header.elements]
   for word in line:gmatch "%S+" do words[#words + 1] = word end
   if words[1] == "format" then
      header.format = FORMATS[words[2]] and words[2] or fail("%s is not a PLY format", files.quote(words[2] or ""))
   elseif words[1] == "comment" or words[1] == "obj_info" then
      table.insert(header.comments, line)
   elseif words[1] == "element" then
      local count = #words == 3 and #words[3] <= 18 and words[3]:find "^%d+$" and tonumber(words[3])
      if not count then fail("an element needs a name and a count, got %s", files.quote(line)) end
      table.insert(header.elements, {name = words[2], count = count, properties = {}, lines = {line}})
   elseif words[1] == "property" and element then
      table.insert(element.properties, read_property(words, fail))
      table.insert(element.lines, line)
   elseif words[1] then
      fail("%s does not belong here in a PLY header", files.quote(line))
   end
end

---@param bytes string the whole file
---@param fail vlakern.Fail
---@return vlakern.PlyHeader
function ply_header.read(bytes, fail)
   local ending, position = bytes:match("^ply[ \t]*(\r?\n?)()", bytes:find "^\xEF\xBB\xBF" and 4 or 1)
   if not ending or ending == "" then fail "it is not a PLY file: its first line must be 'ply'" end
   -- Binary data may begin with a line feed, which a header with bare CRs must not take for its own.
   local line_pattern = ending == "\r" and "^([^\r]*)\r()" or "^([^\r\n]*)\r?\n()"
   local header, number = {comments = {}, elements = {}}, 1
   local function fail_here(format, ...) fail("line %d: %s", number, format:format(...)) end
   while true do
      local line, after = bytes:match(line_pattern, position)
      if not line then line, after = bytes:match("^(end_header)()$", position) end
      if not line then fail "the header has no end_header line" end
      position, number = after, number + 1
      if line:find "^%s*end_header%s*$" then break end
      read_line(header, line, fail_here)
   end
   if not header.format then fail "the header has no format line" end
   header.body, header.body_line = position, number + 1
   return header
end

return ply_header
