-- PLY files, as the columns of their vertices. Other elements, such as faces, are carried as bytes.
local vk = require "vlakern.core"
local files = require "vlakern.formats.files"
local internal = require "vlakern.internal"
local ply_header = require "vlakern.formats.ply_header"
local precision = require "vlakern.pose.precision"
local text_table = require "vlakern.formats.text_table"

local ply = {}

local TYPES = ply_header.TYPES
local BYTES_ON_CPU = {dtype = "uint8", device = "cpu"}
local ROWS_PER_WRITE = 1 << 14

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

---@param t vlakern.Tensor
---@param kind vlakern.PlyType an integer type
---@return vlakern.Tensor
local function misfits(t, kind)
   t = t:to "float64"
   return t:lt(kind.least):logical_or(t:gt(kind.most)):logical_or(t:ne(t:floor()))
end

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

--- Nil where a list makes the rows' sizes vary.
---@param element vlakern.PlyElement
---@return integer?
local function row_size(element)
   local size = 0
   for _, property in ipairs(element.properties) do
      if property.length_type then return nil end
      size = size + property.type.size
   end
   return size
end

---@param reader vlakern.PlyReader
---@param element vlakern.PlyElement
local function skip_element(reader, element)
   local size = row_size(element)
   if size == 0 then return end
   if reader.format == "ascii" then
      read_rows(reader, element, {columns = 1, ignore_rest = true})
   elseif size then
      pass_bytes(reader, element.count, size, element)
   else
      local unsigned = reader.format == "binary_big_endian" and ">I" or "<I"
      for _ = 1, element.count do
         for _, property in ipairs(element.properties) do
            local prefix = property.length_type and property.length_type.size
            local length = prefix and (unsigned .. prefix):unpack(reader.bytes, pass_bytes(reader, 1, prefix, element))
            pass_bytes(reader, length or 1, property.type.size, element)
         end
      end
   end
end

--- Text can hold more digits than its header's `float`, as map coordinates do; such a column stays float64.
---@param reader vlakern.PlyReader
---@param element vlakern.PlyElement
---@return vlakern.Column[]
local function read_text_columns(reader, element)
   local numbers, columns = read_rows(reader, element, {columns = #element.properties}), {}
   for i, property in ipairs(element.properties) do
      local values, kind = numbers.rows:select(2, i), property.type
      if kind.least then
         numbers.refuse(misfits(values, kind), function(row)
            return ("%s is %s, which is not a %s"):format(files.quote(property.name), values[row]:item(), kind.name)
         end)
      end
      local dtype = kind.dtype == "float32" and not precision.fits_float32(values) and "float64" or kind.dtype
      columns[i] = {name = property.name, values = values:to(dtype)}
   end
   return columns
end

---@param reader vlakern.PlyReader
---@param element vlakern.PlyElement
---@return vlakern.Column[]
local function read_binary_columns(reader, element)
   local size = row_size(element) --[[@as integer]]
   local first = pass_bytes(reader, element.count, size, element)
   local rows = vk.from_bytes(reader.bytes:sub(first, reader.position - 1), {element.count, size}, BYTES_ON_CPU)
   local columns, offset = {}, 1
   for i, property in ipairs(element.properties) do
      local kind = property.type
      local bytes = internal.widen(rows:narrow(2, offset, kind.size):bytes(), kind.size, kind.width,
         (kind.least or 0) < 0, reader.format == "binary_big_endian")
      local values = vk.from_bytes(bytes, {element.count}, {dtype = kind.dtype, device = "cpu"})
      columns[i], offset = {name = property.name, values = values}, offset + kind.size
   end
   return columns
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
   for _, property in ipairs((vertices or fail "it has no vertex element").properties) do
      if property.length_type then fail("the vertex property %s is a list", files.quote(property.name)) end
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
         columns = (is_text and read_text_columns or read_binary_columns)(reader, element)
      else
         skip_element(reader, element)
         local body = bytes:sub(first, reader.position - 1)
         layout.elements[i].body = is_text and body:gsub("\r\n?", "\n") or body
      end
   end
   if bytes:find(is_text and "[^%s,;]" or "%S", reader.position) then
      fail "it holds more data than its header lists"
   end
   return columns, layout
end

--- The type that the column was read as, if its values still suit that; else the nearest to the tensor's.
---@param column vlakern.Column
---@param earlier string?
---@param fail vlakern.Fail
---@return vlakern.PlyType
local function choose_type(column, earlier, fail)
   local dtype = column.values:dtype()
   if dtype:find "float" then return dtype == "float64" and TYPES.double or TYPES.float end
   local candidates = (dtype == "uint8" or dtype == "bool") and {TYPES.uchar} or {TYPES.int, TYPES.uint}
   if earlier and TYPES[earlier].dtype == dtype then table.insert(candidates, 1, TYPES[earlier]) end
   for _, kind in ipairs(candidates) do
      if not misfits(column.values, kind):any():item() then return kind end
   end
   fail("%s does not fit PLY's 32-bit integers", files.quote(column.name))
   return TYPES.int
end

---@param blocks vlakern.Tensor[]
---@param kinds vlakern.PlyType[]
---@param format string
---@return string
local function binary_rows(blocks, kinds, format)
   local pieces = {}
   for i, kind in ipairs(kinds) do
      local bytes = vk.from_bytes(blocks[i]:to(kind.dtype):bytes(), {#blocks[i], kind.width}, BYTES_ON_CPU)
      local ordered = internal.widen(bytes:narrow(2, 1, kind.size):bytes(), kind.size, kind.size, false,
         format == "binary_big_endian")
      pieces[i] = vk.from_bytes(ordered, {#blocks[i], kind.size}, BYTES_ON_CPU)
   end
   return vk.cat(pieces, 2):bytes()
end

--- With enough digits to read back the same bits.
---@param blocks vlakern.Tensor[]
---@param kinds vlakern.PlyType[]
---@return string
local function text_rows(blocks, kinds)
   local formats, wide, lines = {}, {}, {}
   for i, kind in ipairs(kinds) do
      formats[i], wide[i] = kind == TYPES.float and "%.9g" or "%.17g", blocks[i]:to "float64"
   end
   local format = table.concat(formats, " ") .. "\n"
   for i, row in ipairs(vk.stack(wide, 2):totable()) do lines[i] = format:format(table.unpack(row)) end
   return table.concat(lines)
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
      kinds[i] = choose_type(column, layout and layout.types[column.name], fail)
      vertex_lines[i + 1] = ("property %s %s"):format(kinds[i].name, column.name)
   end
   local function rows_from(first)
      local blocks = {}
      for i, column in ipairs(columns) do
         blocks[i] = column.values:narrow(1, first, math.min(ROWS_PER_WRITE, count + 1 - first))
      end
      return format == "ascii" and text_rows(blocks, kinds) or binary_rows(blocks, kinds, format)
   end
   local elements, left_out = elements_to_write(layout, format, count)
   files.replace(path, function(write)
      write("ply\nformat ", format, " 1.0\n")
      for _, comment in ipairs(layout and layout.comments or {}) do write(comment, "\n") end
      for _, element in ipairs(elements) do
         write(table.concat(element.body and element.lines or vertex_lines, "\n"), "\n")
      end
      write "end_header\n"
      for _, element in ipairs(elements) do
         for first = 1, element.body and 0 or count, ROWS_PER_WRITE do write(vk.scope(rows_from, first)) end
         write(element.body or "")
      end
   end)
   return left_out
end

return ply
