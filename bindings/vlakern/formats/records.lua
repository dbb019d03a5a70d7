-- Rows of typed numbers, in text or binary, to and from columns: what the files of point clouds hold.
local vk = require "vlakern.core"
local files = require "vlakern.formats.files"
local internal = require "vlakern.internal"
local precision = require "vlakern.pose.precision"
local text_table = require "vlakern.formats.text_table"

local records = {}

local BYTES_ON_CPU = {dtype = "uint8", device = "cpu"}
local ROWS_PER_WRITE = 1 << 14

---@class vlakern.NumberType
---@field name string in PLY
---@field code string in PCD: the kind and the size
---@field size integer in the file
---@field dtype string of the tensor that holds it
---@field width integer that tensor's item size
---@field least integer? nil for a floating type
---@field most integer?

--- By both of PLY's names, and by PCD's code.
---@type table<string, vlakern.NumberType>
local TYPES = {}
for _, row in ipairs {
   {"char", "int8", "I1", "int32", 4, -0x80, 0x7F}, {"uchar", "uint8", "U1", "uint8", 1, 0, 0xFF},
   {"short", "int16", "I2", "int32", 4, -0x8000, 0x7FFF}, {"ushort", "uint16", "U2", "int32", 4, 0, 0xFFFF},
   {"int", "int32", "I4", "int32", 4, -0x80000000, 0x7FFFFFFF}, {"uint", "uint32", "U4", "int64", 8, 0, 0xFFFFFFFF},
   {"int64", "int64", "I8", "int64", 8, math.mininteger, math.maxinteger},
   {"uint64", "uint64", "U8", "int64", 8, 0, math.maxinteger},
   {"float", "float32", "F4", "float32", 4}, {"double", "float64", "F8", "float64", 8},
} do
   local kind = {name = row[1], code = row[3], size = tonumber(row[3]:sub(2)), dtype = row[4], width = row[5],
      least = row[6], most = row[7]}
   TYPES[row[1]], TYPES[row[2]], TYPES[row[3]] = kind, kind, kind
end
records.TYPES = TYPES

---@alias vlakern.Property {name: string, type: vlakern.NumberType}

---@param t vlakern.Tensor
---@param kind vlakern.NumberType an integer type
---@return vlakern.Tensor
local function misfits(t, kind)
   t = t:to "float64"
   return t:lt(kind.least):logical_or(t:gt(kind.most)):logical_or(t:ne(t:floor()))
end

--- Text can hold more digits than its header's `float`, as map coordinates do; such a column stays float64.
---@param numbers vlakern.TextTable
---@param properties vlakern.Property[]
---@param text string
---@param first integer where the rows start in it
---@return vlakern.Column[]
function records.from_text(numbers, properties, text, first)
   local columns = {}
   for i, property in ipairs(properties) do
      local values, kind = numbers.rows:select(2, i), property.type
      if kind.least then
         if kind.size == 8 then values = text_table.exact(values, text, {first = first}, i) end
         local inexact = values:dtype() == "float64" and values:abs():ge(2 ^ 53)
         numbers.refuse(inexact and misfits(values, kind):logical_or(inexact) or misfits(values, kind), function(row)
            return ("%s is %s, which is not a %s"):format(files.quote(property.name), values[row]:item(), kind.name)
         end)
      end
      local dtype = kind.dtype == "float32" and not precision.fits_float32(values) and "float64" or kind.dtype
      columns[i] = {name = property.name, values = values:to(dtype)}
   end
   return columns
end

--- The columns of rows that lie end to end in `bytes`.
---@param bytes string
---@param count integer
---@param properties vlakern.Property[]
---@param big_endian boolean
---@param fail vlakern.Fail
---@return vlakern.Column[]
function records.from_bytes(bytes, count, properties, big_endian, fail)
   local rows <close> = vk.from_bytes(bytes, {count, records.row_size(properties)}, BYTES_ON_CPU)
   local columns, offset = {}, 1
   for i, property in ipairs(properties) do
      local kind = property.type
      local ordered = internal.widen(rows:narrow(2, offset, kind.size):bytes(), kind.size, kind.width,
         (kind.least or 0) < 0, big_endian)
      local values = vk.from_bytes(ordered, {count}, {dtype = kind.dtype, device = "cpu"})
      if kind == TYPES.uint64 and values:lt(0):any():item() then
         fail("%s holds a uint64 of 2^63 or more, which int64 cannot hold", files.quote(property.name))
      end
      columns[i], offset = {name = property.name, values = values}, offset + kind.size
   end
   return columns
end

---@param properties vlakern.Property[]
---@return integer
function records.row_size(properties)
   local size = 0
   for _, property in ipairs(properties) do size = size + property.type.size end
   return size
end

--- The type that a column was read as, if its values still suit that; else the nearest to the tensor's, up to 32 bits.
---@param values vlakern.Tensor
---@param earlier vlakern.NumberType?
---@return vlakern.NumberType?
function records.choose_type(values, earlier)
   local dtype = values:dtype()
   if dtype:find "float" then return dtype == "float64" and TYPES.double or TYPES.float end
   local candidates = (dtype == "uint8" or dtype == "bool") and {TYPES.uchar} or {TYPES.int, TYPES.uint}
   if earlier and earlier.dtype == dtype then table.insert(candidates, 1, earlier) end
   for _, kind in ipairs(candidates) do
      if not misfits(values, kind):any():item() then return kind end
   end
end

---@param blocks vlakern.Tensor[]
---@param kinds vlakern.NumberType[]
---@param big_endian boolean
---@return string
function records.to_bytes(blocks, kinds, big_endian)
   local pieces = {}
   for i, kind in ipairs(kinds) do
      local bytes = vk.from_bytes(blocks[i]:to(kind.dtype):bytes(), {#blocks[i], kind.width}, BYTES_ON_CPU)
      local ordered = internal.widen(bytes:narrow(2, 1, kind.size):bytes(), kind.size, kind.size, false, big_endian)
      pieces[i] = vk.from_bytes(ordered, {#blocks[i], kind.size}, BYTES_ON_CPU)
   end
   return vk.cat(pieces, 2):bytes()
end

--- With enough digits to read back the same bits.
---@param blocks vlakern.Tensor[]
---@param kinds vlakern.NumberType[]
---@param separator string
---@return string
local function to_text(blocks, kinds, separator)
   local formats, values, lines, row = {}, {}, {}, {}
   for i, kind in ipairs(kinds) do
      formats[i] = kind.least and "%d" or kind == TYPES.float and "%.9g" or "%.17g"
      values[i] = blocks[i]:to(kind.least and "int64" or "float64"):totable()
   end
   local format = table.concat(formats, separator) .. "\n"
   for line = 1, #blocks[1] do
      for i, column in ipairs(values) do row[i] = column[line] end
      lines[line] = format:format(table.unpack(row))
   end
   return table.concat(lines)
end

--- Writes columns as rows, a few at a time: as text if the encoding has a separator.
---@param write fun(...: string)
---@param columns vlakern.Column[]
---@param kinds vlakern.NumberType[]
---@param encoding {separator: string?, big_endian: boolean?}
function records.write(write, columns, kinds, encoding)
   local count = #columns[1].values
   local function rows_from(first)
      local blocks = {}
      for i, column in ipairs(columns) do
         blocks[i] = column.values:narrow(1, first, math.min(ROWS_PER_WRITE, count + 1 - first))
      end
      return encoding.separator and to_text(blocks, kinds, encoding.separator)
         or records.to_bytes(blocks, kinds, encoding.big_endian or false)
   end
   for first = 1, count, ROWS_PER_WRITE do write(vk.scope(rows_from, first)) end
end

return records
