-- Point clouds in files. Each format reads and writes a list of named columns, which this module groups.
local vk = require "vlakern.core" ---@class vlakern
local arguments = require "vlakern.pose.arguments"
local check = require "vlakern.check"
local files = require "vlakern.formats.files"
local notes = require "vlakern.formats.notes"
local pcd = require "vlakern.formats.pcd"
local ply = require "vlakern.formats.ply"
local precision = require "vlakern.pose.precision"
local tables = require "vlakern.formats.cloud_tables"
local text_table = require "vlakern.formats.text_table"

---@alias vlakern.Column {name: string, values: vlakern.Tensor}

---@class vlakern.Cloud
---@field points vlakern.Tensor [N, 3], float32 or float64
---@field normals vlakern.Tensor? [N, 3]
---@field fields table<string, vlakern.Tensor>? each [N]: intensity, red and so on
---@field layout vlakern.CloudLayout? how its file was arranged, which writing follows

---@class vlakern.CloudLayout
---@field names string[] the columns in order
---@field ply vlakern.PlyLayout?
---@field pcd vlakern.PcdLayout?
---@field scan {names: string[], dtype: string}? a raw scan's rows, where the caller gave them
---@field headed boolean? a text file had a header
---@field grid integer[]? the sizes that an array had before its last axis
---@field groups table<string, integer>? the widths of what became the fields `name_0`, `name_1` and so on

local POINT_NAMES = {"x", "y", "z"}
local NORMAL_SPELLINGS = {{"nx", "ny", "nz"}, {"normal_x", "normal_y", "normal_z"}}

-- Columns

--- The names that normals have among these columns, if they have any.
---@param present table<string, any>
---@return string[]?
local function normal_names(present)
   for _, names in ipairs(NORMAL_SPELLINGS) do
      if present[names[1]] and present[names[2]] and present[names[3]] then return names end
   end
end

---@param columns vlakern.Column[]
---@param layout table
---@param device string
---@param fail vlakern.Fail
---@return vlakern.Cloud
local function group(columns, layout, device, fail)
   local fields = {}
   layout.names = {}
   for i, column in ipairs(columns) do
      if fields[column.name] then fail("two columns are named %s", files.quote(column.name)) end
      layout.names[i], fields[column.name] = column.name, column.values
   end
   if not (fields.x and fields.y and fields.z) then fail "its columns need the names x, y and z" end
   local function take(names)
      local vectors = tables.side_by_side {fields[names[1]], fields[names[2]], fields[names[3]]}
      for _, name in ipairs(names) do fields[name] = nil end
      return vectors:to(device)
   end
   local normals = normal_names(fields)
   local cloud = {points = take(POINT_NAMES), normals = normals and take(normals), fields = fields, layout = layout}
   for name, values in pairs(fields) do fields[name] = values:contiguous():to(device) end
   return cloud
end

--- Checks a cloud, and returns its columns on the CPU: those that its layout lists in that order, then the others.
---@param cloud vlakern.Cloud
---@param fail vlakern.Fail
---@return vlakern.Column[]
local function ungroup(cloud, fail)
   local listed, places, columns, taken = cloud.layout and cloud.layout.names or {}, {}, {}, {}
   for place, name in ipairs(listed) do places[name] = place end
   local function add(name, values)
      if taken[name] then fail("two columns are named %s", files.quote(name)) end
      taken[name], columns[#columns + 1] = true, {name = name, values = values}
      places[name] = places[name] or #listed + #columns
   end
   local count = check.type("points", cloud.points, "tensor"):shape()[1]
   local function add_vectors(key, names)
      local t = check.type(key, cloud[key], "tensor")
      if t:dim() ~= 2 or t:size(2) ~= 3 or #t ~= count then
         fail("%s must be [%s, 3], got %s", key, key == "points" and "N" or count, t:shape())
      end
      t = t:to "cpu"
      for i, name in ipairs(names) do add(name, t:select(2, i)) end
   end
   add_vectors("points", POINT_NAMES)
   if cloud.normals then add_vectors("normals", normal_names(places) or NORMAL_SPELLINGS[1]) end
   local names = {}
   for name in pairs(cloud.fields or {}) do
      names[#names + 1] = check.type("a field's name", name, "string")
   end
   table.sort(names)
   for _, name in ipairs(names) do
      local t = check.type(files.quote(name), cloud.fields[name], "tensor")
      if t:dim() ~= 1 or #t ~= count then fail("%s must be [%d], got %s", files.quote(name), count, t:shape()) end
      add(name, t:to "cpu")
   end
   table.sort(columns, function(a, b) return places[a.name] < places[b.name] end)
   return columns
end

--- The columns by field, where those that were split from one, and are all still there, join again.
---@param columns vlakern.Column[]
---@param groups table<string, integer>?
---@return {name: string, columns: vlakern.Column[]}[]
local function join_groups(columns, groups)
   local fields, at = {}, 1
   while columns[at] do
      local stem = columns[at].name:match "^(.*)_0$"
      local width = groups and groups[stem] or 1
      for place = 1, width - 1 do
         local column = columns[at + place]
         local fits = column and column.name == stem .. "_" .. place
            and column.values:dtype() == columns[at].values:dtype()
         if not fits then width = 1 end
      end
      fields[#fields + 1] = {name = width > 1 and stem or columns[at].name,
         columns = table.move(columns, at, at + width - 1, 1, {})}
      at = at + width
   end
   return fields
end

-- Formats: read(path, options) gives columns and a layout, and write(path, columns, layout, ascii) the names of any
-- columns that it left out.

local named_arrays = {}
local formats = {ply = {}, pcd = {read = pcd.read}, bin = tables.bin, npy = tables.npy, safetensors = named_arrays,
   npz = named_arrays}
for ending in ("xyz xyzn xyzrgb pts asc csv txt"):gmatch "%S+" do formats[ending] = tables.text end

function formats.ply.read(path)
   local columns, layout = ply.read(path)
   return columns, {ply = layout}
end

function formats.ply.write(path, columns, layout, ascii) return ply.write(path, columns, layout.ply, ascii) end

function formats.pcd.write(path, columns, layout, ascii)
   pcd.write(path, join_groups(columns, layout.groups), layout, ascii)
end

function named_arrays.read(path, options)
   local arrays, fail = vk.load(path, {device = "cpu"}), files.failure(path)
   local names, unused, groups = {}, {}, {}
   for name in pairs(vk.is_tensor(arrays) and {} or arrays) do names[#names + 1] = name end
   table.sort(names)
   local key = #names == 1 and names[1] or names[1] and not arrays.points and arrays.xyz and "xyz" or "points"
   if not (names[1] and vk.is_tensor(arrays[key])) then fail "it has no tensor named 'points'" end
   local columns = tables.from_array(path, arrays[key], options.columns)
   local count = #columns[1].values
   for _, name in ipairs(names) do
      local t = arrays[name]
      local rank = vk.is_tensor(t) and t:dim() > 0 and #t == count and t:dim()
      if name == "normals" and not (rank == 2 and t:size(2) == 3) then fail("normals must be [%d, 3]", count) end
      if name ~= key and rank == 2 and t:size(2) <= tables.WIDEST then
         groups[name] = name ~= "normals" and t:size(2) or nil
         for place = 1, t:size(2) do
            local own = groups[name] and ("%s_%d"):format(name, place - 1) or NORMAL_SPELLINGS[1][place]
            columns[#columns + 1] = {name = own, values = t:select(2, place)}
         end
      elseif rank == 1 then
         columns[#columns + 1] = {name = name, values = t}
      elseif name ~= key then
         unused[#unused + 1] = name
      end
   end
   notes.pass_over(path, "what has no row for each point", unused)
   return columns, {groups = groups}
end

function named_arrays.write(path, columns, layout)
   local tensors = {}
   for _, field in ipairs(join_groups(columns, layout.groups)) do
      if field.name == "points" or field.name == "normals" then
         files.failure(path)("a field cannot be named '%s'", field.name)
      end
      local list = {}
      for i, column in ipairs(field.columns) do list[i] = column.values end
      tensors[field.name] = list[2] and vk.stack(list, 2) or list[1]
   end
   for key, names in pairs {points = POINT_NAMES, normals = normal_names(tensors)} do
      tensors[key] = vk.stack({tensors[names[1]], tensors[names[2]], tensors[names[3]]}, 2)
      for _, name in ipairs(names) do tensors[name] = nil end
   end
   vk.save(path, tensors)
end

---@param path string
---@param fail vlakern.Fail
---@return table
local function format_of(path, fail)
   return formats[files.extension(path)]
      or fail "a cloud's name must end in .ply, .bin, .pcd, .xyz, .csv, .txt, .pts, .npy, .npz or .safetensors"
end

--- Reads a PLY, PCD, raw .bin, text, NumPy or safetensors cloud, as `{points, normals, fields, layout}`: points [N, 3],
--- normals [N, 3] if the file has them, and a tensor [N] in `fields` for each other column. `columns` names or counts
--- those of a file that does not, and `file_dtype` is a .bin's type; by default that is KITTI's four float32.
--- ```lua
--- vk.pose.write_cloud("scan.ply", {points = vk.randn {100, 3}, fields = {intensity = vk.rand {100}}})
--- local cloud = vk.pose.read_cloud "scan.ply"
--- print(cloud.points:shape(), cloud.fields.intensity:mean())
--- ```
---@param path string
---@param options? {columns: string|string[]|integer|nil, file_dtype: string?, device: string?}
---@return vlakern.Cloud
function vk.pose.read_cloud(path, options)
   local fail = files.failure(path)
   options = check.options(options, {columns = "any", file_dtype = "string", device = "string"})
   local device, format, given = check.device(options.device), format_of(path, fail), options.columns
   if math.type(given) then
      given = tables.default_names(check.range("columns", check.count("columns", given, 3), 3, tables.WIDEST) or 3)
   end
   if given and (format == formats.ply or format == formats.pcd) then fail "it names its own columns" end
   if options.file_dtype and format ~= formats.bin then fail "only a .bin needs file_dtype" end
   local columns, layout = format.read(path, {columns = text_table.given_names(given),
      file_dtype = options.file_dtype and check.choice("file_dtype", options.file_dtype, precision.DTYPES)})
   return group(columns, layout, device, fail)
end

--- Writes a cloud in the format that the name ends in, and returns the names of what that format cannot hold.
--- A cloud that came from a PLY or PCD file keeps that file's encoding, unless `ascii` says otherwise.
--- ```lua
--- local cloud = {points = vk.randn {100, 3}, fields = {red = vk.full({100}, 255, {dtype = "uint8"})}}
--- vk.pose.write_cloud("scan.ply", cloud, {ascii = true})
--- print(vk.pose.write_cloud("scan.bin", cloud)[1])
--- ```
---@param path string
---@param cloud vlakern.Cloud
---@param options? {ascii: boolean?}
---@return string[] left_out
function vk.pose.write_cloud(path, cloud, options)
   local fail = files.failure(path)
   local format, ascii = format_of(path, fail), check.options(options, {ascii = "boolean"}).ascii
   arguments.cloud(cloud)
   if path:lower():find "%.gz$" then fail "a cloud is written unpacked: leave out the .gz" end
   if ascii and format ~= formats.ply and format ~= formats.pcd and format ~= tables.text then
      fail "only a .ply or .pcd can be written as ASCII"
   end
   local layout = cloud.layout or {}
   local left_out = format.write(path, ungroup(cloud, fail), layout, ascii) or {}
   if format ~= formats.pcd and layout.pcd and layout.pcd.viewpoint ~= pcd.ORIGIN then
      left_out[#left_out + 1] = "VIEWPOINT"
   end
   if format == formats.ply or not layout.ply then return left_out end
   if layout.ply.comments[1] then
      notes.warn(path, "it cannot hold the comments: %s", notes.list(layout.ply.comments))
   end
   local elements = ply.other_elements(layout.ply)
   return table.move(elements, 1, #elements, #left_out + 1, left_out)
end
