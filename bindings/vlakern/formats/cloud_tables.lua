-- Clouds that are plain tables of numbers: raw scans, text and arrays. Few of them name their own columns.
local vk = require "vlakern.core"
local axes = require "vlakern.formats.axes"
local elements = require "vlakern.formats.elements"
local files = require "vlakern.formats.files"
local notes = require "vlakern.formats.notes"
local numpy = require "vlakern.formats.numpy"
local precision = require "vlakern.pose.precision"
local records = require "vlakern.formats.records"
local text_table = require "vlakern.formats.text_table"

local tables = {bin = {}, npy = {}, text = {}}

-- It also stops an empty array from claiming billions of columns.
tables.WIDEST = 1024
-- Three or four rows that are longer than this are coordinates by points, as [3, N] and PointNet's [B, 3, N] are.
local WIDEST_PLAUSIBLE_ROW = 16
local INTENSITY_NAMES = {intensity = true, scalar_intensity = true, reflectance = true, remission = true}
local NAMES_BY_ENDING = {xyzn = {"x", "y", "z", "nx", "ny", "nz"}, xyzrgb = {"x", "y", "z", "red", "green", "blue"},
   pts = {"x", "y", "z", "intensity", "red", "green", "blue"}}

--- Names for columns that have none.
---@param width integer
---@return string[]
function tables.default_names(width)
   local names = {"x", "y", "z", width == 4 and "intensity" or nil}
   for column = #names + 1, width do names[column] = "column_" .. column end
   return names
end

--- The caller's names for `width` columns, or else `usual`, of which it is told.
---@param path string
---@param width integer
---@param given string[]?
---@param usual string[]?
---@return string[]
local function choose_names(path, width, given, usual)
   if given and #given ~= width then files.failure(path)("it has %d columns, and %d names are given", width, #given) end
   local names = given or usual and #usual == width and usual or tables.default_names(width)
   if not given and width > 3 then notes.assume(path, "its columns are %s (--columns)", notes.list(names)) end
   return names
end

---@param rows vlakern.Tensor
---@param names string[]
---@return vlakern.Column[]
local function columns_of(rows, names)
   local columns = {}
   for i, name in ipairs(names) do
      if name ~= "_" then columns[#columns + 1] = {name = name, values = rows:select(2, i)} end
   end
   return columns
end

--- The columns of an array [..., 3 or more], and the sizes before its last axis.
---@param path string
---@param rows vlakern.Tensor
---@param given string[]?
---@return vlakern.Column[]
---@return integer[] grid
function tables.from_array(path, rows, given)
   local fail, grid = files.failure(path), {table.unpack(rows:shape())}
   local width = table.remove(grid)
   if #grid == 0 or width < 3 or width > tables.WIDEST then
      fail("a cloud must be [N, 3] or wider, up to %d columns, got %s", tables.WIDEST, rows:shape())
   elseif width > WIDEST_PLAUSIBLE_ROW and (grid[#grid] == 3 or grid[#grid] == 4) and not given then
      fail("%s looks transposed: a cloud has a row for each point", rows:shape())
   end
   return columns_of(rows:flatten(1, -2), choose_names(path, width, given)), grid
end

--- Columns side by side, in float32 where that holds every one of them.
---@param list vlakern.Tensor[]
---@return vlakern.Tensor
function tables.side_by_side(list)
   local dtype, cast = "float32", {}
   for _, values in ipairs(list) do
      if values:dtype():find "64" or values:dtype() == "int32" then dtype = "float64" end
   end
   for i, values in ipairs(list) do cast[i] = values:to(dtype) end
   return vk.stack(cast, 2)
end

--- A file without names has the coordinates first.
---@param columns vlakern.Column[]
---@return vlakern.Column[]
local function points_first(columns)
   local list, places = {{}, {}, {}}, {x = 1, y = 2, z = 3}
   for _, column in ipairs(columns) do list[places[column.name] or #list + 1] = column end
   return list
end

function tables.npy.read(path, options)
   local rows = vk.load(path, {device = "cpu"})
   if not vk.is_tensor(rows) then files.failure(path) "it is not an .npy file" end
   local columns, grid = tables.from_array(path, rows, options.columns)
   return columns, {grid = grid}
end

function tables.npy.write(path, columns, layout)
   local list, cells = {}, 1
   for i, column in ipairs(points_first(columns)) do list[i] = column.values end
   local rows = tables.side_by_side(list)
   for _, size in ipairs(layout.grid or {}) do cells = cells * size end
   vk.save(path, layout.grid and cells == #rows and rows:unflatten(1, layout.grid) or rows)
end

--- A raw scan does not say how wide its rows are. KITTI's have four numbers; nuScenes' have five, and their own suffix.
---@param path string
---@return string[]
local function scan_names(path)
   return {"x", "y", "z", "intensity", path:lower():find "%.pcd%.bin" and "ring" or nil}
end

function tables.bin.read(path, options)
   -- A coordinate can start as gzip does, so here only the name tells.
   local bytes, fail = (path:lower():find "%.gz$" and files.read_unpacked or files.read)(path), files.failure(path)
   if bytes:sub(1, #numpy.MAGIC) == numpy.MAGIC then return tables.npy.read(path, options) end
   if bytes:find "^ply%s+format" or bytes:find "^# %.PCD" or bytes:find "^VERSION "
      or bytes:find "^PK\3\4[\0-\45]\0" then
      fail "it is no raw scan, but a PLY, PCD or .npz file: rename it"
   end
   files.refuse_impostor(bytes, fail)
   local names, dtype = options.columns or scan_names(path), options.file_dtype or "float32"
   local size = assert(elements.find("dtype", dtype)).size * #names
   if #bytes % size ~= 0 then
      fail("%d bytes are not whole rows of %s %s: give the options columns and file_dtype (--columns, --file-dtype)",
         #bytes, dtype, notes.list(names))
   end
   if not (options.columns and options.file_dtype) then
      notes.assume(path, "its rows are %s %s (--columns, --file-dtype)", dtype, notes.list(names))
   end
   local rows = vk.from_bytes(bytes, {#bytes // size, #names}, {dtype = dtype, device = "cpu"})
   return columns_of(rows, names), {scan = (options.columns or options.file_dtype) and {names = names, dtype = dtype}}
end

function tables.bin.write(path, columns, layout)
   local scan, count = layout.scan or {names = scan_names(path), dtype = "float32"}, #columns[1].values
   local unfilled, row, left_out = {}, {}, {}
   for place, name in ipairs(scan.names) do
      unfilled[name], row[place] = place, vk.zeros({count}, {dtype = scan.dtype, device = "cpu"})
   end
   for _, column in ipairs(columns) do
      local name = not unfilled[column.name] and INTENSITY_NAMES[column.name:lower()] and "intensity" or column.name
      if name:find "^[xyz]$" and scan.dtype == "float32" and not precision.fits_float32(column.values) then
         files.failure(path) "a .bin holds float32, which would move these points by over 0.0005: write .ply or .npy"
      elseif unfilled[name] then
         row[unfilled[name]], unfilled[name] = column.values:to(scan.dtype), nil
      else
         left_out[#left_out + 1] = column.name
      end
   end
   files.replace(path, vk.stack(row, 2):bytes())
   return left_out
end

--- The names in the last line above the rows that can be a header, with those of the coordinates as x, y and z.
---@param path string
---@param head vlakern.TextHead
---@return string[]?
local function read_header(path, head)
   local fail = files.failure(path)
   for i = #head.above, 1, -1 do
      local names = text_table.names_in(head.above[i])
      local position, fits = axes.position(names), #names == #head.fields
      if position and (fits or head.separator ~= " " and #names > #head.fields) then
         names[position.x], names[position.y], names[position.z] = "x", "y", "z"
         for column, name in ipairs(names) do names[column] = name == "" and "_" or name end
         return names
      elseif position and not head.above[i]:find "^%s*#" then
         fail("the header %s has %d names, and the rows %d fields", files.quote(head.above[i]), #names, #head.fields)
      elseif fits and names[1] == "" and text_table.counts_up(names, 2) then
         return {"_", table.unpack(tables.default_names(#names - 1))}
      elseif fits and head.separator ~= " " and not (text_table.counts_up(names, 1) or head.above[i]:find "^%s*#") then
         fail("the header %s names no x, y and z: give the option columns (--columns)", files.quote(head.above[i]))
      end
   end
end

function tables.text.read(path, options)
   local text, fail = files.read_text(path), files.failure(path)
   -- A .pts file starts with its number of points.
   local promised, rest = text:match "^%s*(%d+)[ \t]*()\n"
   if promised then text = text:sub(1, rest - 1):gsub("%d", " ") .. text:sub(rest) end
   local head = text_table.find_rows(text, fail)
   if #head.fields < 3 or #head.fields > tables.WIDEST then
      fail("line %d: a point needs 3 to %d numbers, got %d", head.start.line, tables.WIDEST, #head.fields)
   end
   local header = not options.columns and read_header(path, head)
   local names = header or choose_names(path, #head.fields, options.columns, NAMES_BY_ENDING[files.extension(path)])
   local wanted, unused, columns = {}, {}, {}
   for column, name in ipairs(names) do
      local has_numbers = text_table.is_number(head.fields[column]) or name:find "^[xyz]$"
      if name ~= "_" then table.insert(has_numbers and wanted or unused, has_numbers and column or name) end
   end
   local settings = text_table.under_header(head, #names)
   local values = text_table.pick(text, settings, wanted, fail)
   for i, column in ipairs(wanted) do
      columns[i] = {name = names[column], values = text_table.exact(values[column], text, settings, column)}
   end
   if promised and tonumber(promised) ~= #columns[1].values then
      fail("its first line promises %s points, but %d follow", promised:sub(1, 20), #columns[1].values)
   end
   notes.pass_over(path, "the columns of text", unused)
   return columns, {headed = header and true}
end

function tables.text.write(path, columns, layout)
   local ending, names, kinds = files.extension(path), {}, {}
   local separator, headed = ending == "csv" and "," or " ", layout.headed and ending ~= "pts" or ending == "csv"
   columns = headed and columns or points_first(columns)
   for i, column in ipairs(columns) do
      if column.name:find '[%c"]' then files.failure(path)("%s cannot name a column", files.quote(column.name)) end
      names[i] = column.name:find "[%s,;#]" and ('"%s"'):format(column.name) or column.name
      kinds[i] = records.choose_type(column.values) or records.TYPES.int64
   end
   files.replace(path, function(write)
      if ending == "pts" then write(tostring(#columns[1].values), "\n") end
      if headed then write(ending == "csv" and "" or "# ", table.concat(names, separator), "\n") end
      records.write(write, columns, kinds, {separator = separator})
   end)
end

return tables
