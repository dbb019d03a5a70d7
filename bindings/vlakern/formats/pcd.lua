-- The Point Cloud Library's PCD files: a header, then rows in text or binary, or compressed columns.
local vk = require "vlakern.core"
local files = require "vlakern.formats.files"
local internal = require "vlakern.internal"
local records = require "vlakern.formats.records"
local text_table = require "vlakern.formats.text_table"

local pcd = {}

local PADDING = "_"
local MOST_COLUMNS = 1 << 14
local KEYS = {VERSION = true, FIELDS = true, COLUMNS = true, SIZE = true, TYPE = true, COUNT = true, WIDTH = true,
   HEIGHT = true, VIEWPOINT = true, POINTS = true, DATA = true}
pcd.ORIGIN = "0 0 0 1 0 0 0"

---@class vlakern.PcdLayout
---@field encoding string
---@field viewpoint string
---@field types table<string, vlakern.NumberType> by column

--- The words after each key, and the byte and line at which the data starts.
---@param bytes string
---@param fail vlakern.Fail
---@return table<string, string[]>, vlakern.TextPlace
local function read_header(bytes, fail)
   local header, position, number = {}, bytes:match "^\xEF\xBB\xBF()" or 1, 0
   -- Binary data may begin with a line feed, which a header with bare CRs must not take for its own.
   local pattern = bytes:match "[\r\n]\n?" == "\r" and "^([^\r]*)\r?()" or "^([^\n]*)\n?()"
   while not header.DATA do
      if position > #bytes then fail "it is not a PCD file: it has no DATA line" end
      local words, line, after = {}, bytes:match(pattern, position)
      for word in line:match "^[^#]*":gmatch "%S+" do words[#words + 1] = word end
      local key = table.remove(words, 1)
      position, number = after, number + 1
      if key and (not KEYS[key:upper()] or header[key:upper()]) then
         fail("line %d: %s does not belong here in a PCD header", number, files.quote(line))
      end
      header[(key or ""):upper()] = words
   end
   return header, {first = position, line = number + 1}
end

---@param word string?
---@param key string
---@param fail vlakern.Fail
---@return integer
local function count_in(word, key, fail)
   local count = word and #word <= 10 and word:find "^%d+$" and tonumber(word)
   return count and count < 1 << 31 and count
      or fail("%s needs a count below 2^31, got %s", key, files.quote(word or ""))
end

--- Each field as its list of columns. One with a COUNT above 1 has `name_0`, `name_1` and so on.
---@param header table<string, string[]>
---@param layout vlakern.CloudLayout
---@param fail vlakern.Fail
---@return vlakern.Property[][]
local function read_fields(header, layout, fail)
   local names, fields, total, types = header.FIELDS or header.COLUMNS or {}, {}, 0, layout.pcd.types
   for _, key in ipairs {"SIZE", "TYPE", header.COUNT and "COUNT"} do
      if #(header[key] or {}) ~= #names then fail("%s needs an entry for each of the %d fields", key, #names) end
   end
   for i, name in ipairs(names) do
      local code = header.TYPE[i]:upper() .. header.SIZE[i]
      local count = count_in(header.COUNT and header.COUNT[i] or "1", "COUNT", fail)
      local kind = records.TYPES[code] or fail("%s has the unknown type %s", files.quote(name), files.quote(code))
      fields[i], total = {}, total + count
      if total > MOST_COLUMNS then fail("it has more than %d columns", MOST_COLUMNS) end
      if count > 1 and name ~= PADDING then layout.groups[name] = count end
      for place = 1, count do
         local column = (count == 1 or name == PADDING) and name or ("%s_%d"):format(name, place - 1)
         if types[column] and column ~= PADDING then fail("two fields are named %s", files.quote(column)) end
         fields[i][place], types[column] = {name = column, type = kind}, kind
      end
   end
   if not (types.x and types.y and types.z) then fail "its fields need x, y and z" end
   return fields
end

---@generic T
---@param lists T[][]
---@return T[]
local function joined(lists)
   local all = {}
   for _, list in ipairs(lists) do table.move(list, 1, #list, #all + 1, all) end
   return all
end

--- By encoding: the columns, and the byte after them.
---@type table<string, fun(bytes: string, start: table, fields: table, count: integer, fail: function): table, integer>
local READERS = {}

function READERS.ascii(bytes, start, fields, count, fail)
   local properties = joined(fields)
   local numbers = text_table.read(bytes,
      {first = start.first, line = start.line, rows = count, columns = #properties}, fail)
   if #numbers.rows < count then fail("the file is cut short: it has %d of %d points", #numbers.rows, count) end
   return records.from_text(numbers, properties, bytes, start.first), numbers.after.first
end

function READERS.binary(bytes, start, fields, count, fail)
   local properties = joined(fields)
   local after = start.first + count * records.row_size(properties)
   if after > #bytes + 1 then fail("the file is cut short: it does not hold %d points", count) end
   return records.from_bytes(bytes:sub(start.first, after - 1), count, properties, false, fail), after
end

--- Two sizes, then LZF of each field's values in turn. PCL leaves padding out of those.
function READERS.binary_compressed(bytes, start, fields, count, fail)
   if count == 0 then return records.from_bytes("", 0, joined(fields), false, fail), #bytes + 1 end
   local packed, size, first = string.unpack("<I4I4", bytes:sub(start.first, start.first + 7) .. ("\0"):rep(8))
   local stored, columns = {}, {}
   for _, field in ipairs(fields) do stored[#stored + 1] = field[1] and field[1].name ~= PADDING and field or nil end
   if size == count * records.row_size(joined(fields)) then stored = fields end
   first = start.first + first - 1
   local data = size == count * records.row_size(joined(stored))
      and internal.lzf_expand(bytes:sub(first, first + packed - 1), size)
      or fail("the compressed data is damaged or cut short: it does not hold %d points", count)
   local at = 1
   for i, field in ipairs(stored) do
      local after = at + count * records.row_size(field)
      columns[i], at = records.from_bytes(data:sub(at, after - 1), count, field, false, fail), after
   end
   return joined(columns), first + packed
end

---@param path string
---@return vlakern.Column[] columns on the CPU
---@return vlakern.CloudLayout
function pcd.read(path)
   local bytes, fail = files.read_unpacked(path), files.failure(path)
   local header, start = read_header(bytes, fail)
   local function count_of(key) return header[key] and count_in(header[key][1], key, fail) end
   local height, width, encoding = count_of "HEIGHT" or 1, count_of "WIDTH", (header.DATA[1] or ""):lower()
   local count = count_of "POINTS" or height * (width or fail "it has no POINTS line")
   if count ~= height * (width or count) then fail("WIDTH times HEIGHT is not its %d POINTS", count) end
   if count >= 1 << 31 then fail "it has 2^31 points or more" end
   local layout = {groups = {}, grid = height > 1 and {height, width} or nil, pcd = {encoding = encoding, types = {},
      viewpoint = table.concat(header.VIEWPOINT or {pcd.ORIGIN}, " "):gsub("%.0*%f[ \0]", "")}}
   local read = READERS[encoding] or fail("%s is not a PCD encoding", files.quote(encoding))
   local all, after = read(bytes, start, read_fields(header, layout, fail), count, fail)
   -- PCL fills a binary file up to a whole page.
   if bytes:find("[^%s\0]", after) then fail "it holds more data than its header lists" end
   local columns = {}
   for _, column in ipairs(all) do columns[#columns + 1] = column.name ~= PADDING and column or nil end
   return columns, layout
end

--- A colour is four bytes under the name of a float, which may be a NaN. As PCL does, text gives it as an integer.
---@param column vlakern.Column
---@return vlakern.Column
local function colour_as_integer(column)
   if not column.name:find "^rgba?$" or column.values:dtype() ~= "float32" then return column end
   return records.from_bytes(column.values:bytes(), #column.values, {{name = column.name, type = records.TYPES.uint}},
      false, error)[1]
end

---@param path string
---@param fields {name: string, columns: vlakern.Column[]}[] on the CPU
---@param layout vlakern.CloudLayout of the file that they came from
---@param ascii boolean?
function pcd.write(path, fields, layout, ascii)
   local fail, earlier = files.failure(path), layout.pcd or {encoding = "binary", viewpoint = pcd.ORIGIN, types = {}}
   local encoding, count = earlier.encoding, #fields[1].columns[1].values
   if ascii ~= nil and ascii ~= (encoding == "ascii") then encoding = ascii and "ascii" or "binary" end
   local lines, columns, kinds, blocks = {FIELDS = {}, SIZE = {}, TYPE = {}, COUNT = {}}, {}, {}, {}
   for i, field in ipairs(fields) do
      if field.name == PADDING or not field.name:find "^[^%s%c#]+$" then
         fail("%s cannot name a PCD field", files.quote(field.name))
      end
      local values, own_kinds = {}, {}
      for place, column in ipairs(field.columns) do
         columns[#columns + 1] = encoding == "ascii" and colour_as_integer(column) or column
         values[place] = columns[#columns].values
      end
      local is_colour = values[1] ~= field.columns[1].values
      local kind = is_colour and records.TYPES.uint
         or records.choose_type(vk.cat(values, 1), earlier.types[field.columns[1].name]) or records.TYPES.int64
      for place = 1, #values do own_kinds[place], kinds[#kinds + 1] = kind, kind end
      blocks[i] = encoding == "binary_compressed" and records.to_bytes(values, own_kinds, false) or nil
      lines.FIELDS[i], lines.COUNT[i] = field.name, #values
      lines.SIZE[i], lines.TYPE[i] = kind.size, kind.code:sub(1, 1)
   end
   local grid = layout.grid or {}
   if #grid ~= 2 or grid[1] * grid[2] ~= count then grid = {1, count} end
   files.replace(path, function(write)
      write "# .PCD v0.7 - Point Cloud Data file format\nVERSION 0.7\n"
      for _, key in ipairs {"FIELDS", "SIZE", "TYPE", "COUNT"} do
         write(key, " ", table.concat(lines[key], " "), "\n")
      end
      write(("WIDTH %d\nHEIGHT %d\nVIEWPOINT %s\nPOINTS %d\nDATA %s\n"):format(grid[2], grid[1], earlier.viewpoint,
         count, encoding))
      if not blocks[1] then
         return records.write(write, columns, kinds, {separator = encoding == "ascii" and " " or nil})
      end
      local data = table.concat(blocks)
      local packed = internal.lzf_compress(data)
      if math.max(#data, #packed) >= 1 << 32 then fail "a compressed PCD file holds less than 4 GiB" end
      write(string.pack("<I4I4", #packed, #data), packed)
   end)
end

return pcd
