-- PLY files, as the columns of their vertices. Other elements, such as faces, are carried as bytes.
local files = require "vlakern.formats.files"
local notes = require "vlakern.formats.notes"
local ply_header = require "vlakern.formats.ply_header"
local records = require "vlakern.formats.records"
local text_table = require "vlakern.formats.text_table"

local ply = {}

--- What a file held besides its vertices' values.
---@class vlakern.PlyLayout
---@field format string
---@field comments string[]
---@field types table<string, string> by property
---@field count integer of vertices
---@field elements {name: string, count: integer, lines: string[], body: string?}[] the vertices have no body

--- A file being read.
---@class vlakern.PlyReader
---@field bytes string
---@field format string
---@field position integer
---@field line integer
---@field fail vlakern.Fail

---@param reader vlakern.PlyReader
---@param element vlakern.PlyElement
---@param options table
---@return vlakern.TextTable
local function read_rows(reader, element, options)
   options.first, options.line, options.rows = reader.position, reader.line, element.count
   local numbers = text_table.read(reader.bytes, options, reader.fail)
   if #numbers.rows < element.count then
      reader.fail("the file is cut short: it has %d of %d %s rows", #numbers.rows, element.count,
         files.quote(element.name))
   end
   reader.position, reader.line = numbers.after.first, numbers.after.line
   return numbers
end

---@param reader vlakern.PlyReader
---@param count integer
---@param size integer
---@param element vlakern.PlyElement
---@return integer first the position of what was passed
local function pass_bytes(reader, count, size, element)
   local first = reader.position
   if size > 0 and count > (#reader.bytes + 1 - first) // size then
      reader.fail("the file is cut short: it does not hold %d %s rows", element.count, files.quote(element.name))
   end
   reader.position = first + count * size
   return first
end

--- An element's properties that are single numbers, and the names of its lists.
---@param element vlakern.PlyElement
---@return vlakern.Property[]
---@return string[]
local function sort_properties(element)
   local scalars, lists = {}, {}
   for _, property in ipairs(element.properties) do
      if property.length_type then lists[#lists + 1] = property.name else scalars[#scalars + 1] = property end
   end
   return scalars, lists
end

--- Passes binary rows whose lists make their sizes vary. `kept` collects the bytes of the single numbers.
---@param reader vlakern.PlyReader
---@param element vlakern.PlyElement
---@param kept string[]?
local function pass_lists(reader, element, kept)
   local unsigned = reader.format == "binary_big_endian" and ">I" or "<I"
   for _ = 1, element.count do
      for _, property in ipairs(element.properties) do
         local prefix = property.length_type and property.length_type.size
         local length = prefix and (unsigned .. prefix):unpack(reader.bytes, pass_bytes(reader, 1, prefix, element))
         local first = pass_bytes(reader, length or 1, property.type.size, element)
         if kept and not prefix then kept[#kept + 1] = reader.bytes:sub(first, reader.position - 1) end
      end
   end
end

--- The next rows of text without their lists, line for line, as a reader of their own.
---@param reader vlakern.PlyReader
---@param element vlakern.PlyElement
---@return vlakern.PlyReader
local function without_lists(reader, element)
   local first, number = reader.position, reader.line - 1
   local inner = {format = "ascii", position = 1, line = reader.line, fail = reader.fail}
   read_rows(reader, element, {columns = 1, ignore_rest = true})
   inner.bytes = reader.bytes:sub(first, reader.position - 1):gsub("\r\n?", "\n"):gsub("[^\n]*", function(line)
      local words, kept, at = text_table.split(line), {}, 1
      number = number + 1
      if not words[1] then return end
      for _, property in ipairs(element.properties) do
         local length = property.length_type and (math.tointeger(tonumber(words[at] or "")) or -1)
         if not length then kept[#kept + 1] = words[at] end
         at = length and (length < 0 or length > #words) and math.huge or at + 1 + (length or 0)
      end
      if at ~= #words + 1 then reader.fail("line %d: its lists' lengths do not fit its %d numbers", number, #words) end
      return table.concat(kept, " ")
   end)
   return inner
end

---@param reader vlakern.PlyReader
---@param element vlakern.PlyElement
local function skip_element(reader, element)
   local scalars, lists = sort_properties(element)
   if not element.properties[1] then return end
   if reader.format == "ascii" then
      read_rows(reader, element, {columns = 1, ignore_rest = true})
   elseif lists[1] then
      pass_lists(reader, element)
   else
      pass_bytes(reader, element.count, records.row_size(scalars), element)
   end
end

---@param reader vlakern.PlyReader
---@param element vlakern.PlyElement
---@return vlakern.Column[]
local function read_columns(reader, element)
   local scalars, lists = sort_properties(element)
   if reader.format == "ascii" then
      local rows = lists[1] and without_lists(reader, element) or reader
      local first = rows.position
      return records.from_text(read_rows(rows, element, {columns = #scalars}), scalars, rows.bytes, first)
   end
   local kept = {}
   if lists[1] then
      pass_lists(reader, element, kept)
   else
      local first = pass_bytes(reader, element.count, records.row_size(scalars), element)
      kept[1] = reader.bytes:sub(first, reader.position - 1)
   end
   return records.from_bytes(kept[2] and table.concat(kept) or kept[1] or "", element.count, scalars,
      reader.format == "binary_big_endian", reader.fail)
end

---@param header vlakern.PlyHeader
---@param fail vlakern.Fail
---@return vlakern.PlyElement
---@return table<string, string> types
local function find_vertices(header, fail)
   local vertices, types = nil, {}
   for _, element in ipairs(header.elements) do
      if element.name == "vertex" then vertices = vertices and fail "it has two vertex elements" or element end
   end
   for _, property in ipairs((sort_properties(vertices or fail "it has no vertex element"))) do
      if types[property.name] then fail("two vertex properties are named %s", files.quote(property.name)) end
      types[property.name] = property.type.name
   end
   if not (types.x and types.y and types.z) then fail "its vertices need the properties x, y and z" end
   return vertices --[[@as vlakern.PlyElement]], types
end

---@param path string
---@return vlakern.Column[] columns on the CPU
---@return vlakern.PlyLayout
function ply.read(path)
   local bytes, fail = files.read_unpacked(path), files.failure(path)
   local header = ply_header.read(bytes, fail)
   local vertices, types = find_vertices(header, fail)
   local reader = {bytes = bytes, format = header.format, position = header.body, line = header.body_line, fail = fail}
   local layout = {format = header.format, comments = header.comments, types = types, count = vertices.count}
   local columns, is_text = {}, header.format == "ascii"
   layout.elements = {}
   for i, element in ipairs(header.elements) do
      local first = reader.position
      layout.elements[i] = {name = element.name, count = element.count, lines = element.lines}
      if element == vertices then
         columns = read_columns(reader, element)
      else
         skip_element(reader, element)
         local body = bytes:sub(first, reader.position - 1)
         layout.elements[i].body = is_text and body:gsub("\r\n?", "\n") or body
      end
   end
   if bytes:find(is_text and "[^%s,;]" or "%S", reader.position) then
      fail "it holds more data than its header lists"
   end
   notes.pass_over(path, "the vertices' lists", (select(2, sort_properties(vertices))))
   return columns, layout
end

--- Other elements refer to vertices by number and are already encoded, so they last only while both hold.
---@param layout vlakern.PlyLayout?
---@param format string
---@param count integer
---@return table[] elements
---@return string[] left_out
local function elements_to_write(layout, format, count)
   if not layout then return {{}}, {} end
   if layout.format == format and layout.count == count then return layout.elements, {} end
   local left_out = {}
   for _, element in ipairs(layout.elements) do
      if element.body and element.count > 0 then left_out[#left_out + 1] = element.name end
   end
   return {{}}, left_out
end

--- The names of the elements that only a PLY file can hold.
---@param layout vlakern.PlyLayout?
---@return string[]
function ply.other_elements(layout)
   return (select(2, elements_to_write(layout, "", 0)))
end

---@param path string
---@param columns vlakern.Column[] on the CPU
---@param layout vlakern.PlyLayout? of the file that the columns came from
---@param ascii boolean?
---@return string[] left_out
function ply.write(path, columns, layout, ascii)
   local fail, count = files.failure(path), #columns[1].values
   local format = layout and layout.format or "binary_little_endian"
   if ascii ~= nil and ascii ~= (format == "ascii") then format = ascii and "ascii" or "binary_little_endian" end
   local kinds, vertex_lines = {}, {"element vertex " .. count}
   for i, column in ipairs(columns) do
      if not column.name:find "^[^%s%c]+$" then fail("%s cannot name a PLY property", files.quote(column.name)) end
      kinds[i] = records.choose_type(column.values, layout and records.TYPES[layout.types[column.name]])
         or fail("%s does not fit PLY's 32-bit integers", files.quote(column.name))
      vertex_lines[i + 1] = ("property %s %s"):format(kinds[i].name, column.name)
   end
   local elements, left_out = elements_to_write(layout, format, count)
   local encoding = {separator = format == "ascii" and " " or nil, big_endian = format == "binary_big_endian"}
   files.replace(path, function(write)
      write("ply\nformat ", format, " 1.0\n")
      for _, comment in ipairs(layout and layout.comments or {}) do write(comment, "\n") end
      for _, element in ipairs(elements) do
         write(table.concat(element.body and element.lines or vertex_lines, "\n"), "\n")
      end
      write "end_header\n"
      for _, element in ipairs(elements) do
         if element.body then write(element.body) else records.write(write, columns, kinds, encoding) end
      end
   end)
   return left_out
end

return ply
