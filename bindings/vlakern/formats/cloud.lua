-- Point clouds in files. Each format reads and writes a list of named columns, which this module groups.
local vk = require "vlakern.core" ---@class vlakern
local arguments = require "vlakern.pose.arguments"
local check = require "vlakern.check"
local files = require "vlakern.formats.files"
local ply = require "vlakern.formats.ply"
local precision = require "vlakern.pose.precision"

---@alias vlakern.Column {name: string, values: vlakern.Tensor}

---@class vlakern.Cloud
---@field points vlakern.Tensor [N, 3], float32 or float64
---@field normals vlakern.Tensor? [N, 3]
---@field fields table<string, vlakern.Tensor>? each [N]: intensity, red and so on
---@field layout vlakern.CloudLayout? how its file was arranged, which writing follows

---@class vlakern.CloudLayout
---@field names string[] the columns in order
---@field ply vlakern.PlyLayout?
---@field grid integer[]? the sizes that an array had before its last axis

local POINT_NAMES = {"x", "y", "z"}
local NORMAL_SPELLINGS = {{"nx", "ny", "nz"}, {"normal_x", "normal_y", "normal_z"}}
local INTENSITY_NAMES = {intensity = true, scalar_intensity = true, reflectance = true, remission = true}

-- Columns

--- The names that normals have among these columns, if they have any.
---@param present table<string, any>
---@return string[]?
local function normal_names(present)
   for _, names in ipairs(NORMAL_SPELLINGS) do
      if present[names[1]] and present[names[2]] and present[names[3]] then return names end
   end
end

--- Columns side by side, in float32 where that holds every one of them.
---@param list vlakern.Tensor[]
---@return vlakern.Tensor
local function side_by_side(list)
   local dtype, cast = "float32", {}
   for _, values in ipairs(list) do
      if values:dtype():find "64" or values:dtype() == "int32" then dtype = "float64" end
   end
   for i, values in ipairs(list) do cast[i] = values:to(dtype) end
   return vk.stack(cast, 2)
end

---@param columns vlakern.Column[]
---@param layout table
---@param device string
---@return vlakern.Cloud
local function group(columns, layout, device)
   local fields = {}
   layout.names = {}
   for i, column in ipairs(columns) do layout.names[i], fields[column.name] = column.name, column.values end
   local function take(names)
      local vectors = side_by_side {fields[names[1]], fields[names[2]], fields[names[3]]}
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

---@param rows vlakern.Tensor
---@param names string[] of the first columns; the others are numbered
---@return vlakern.Column[]
local function columns_of(rows, names)
   local columns = {}
   for i = 1, rows:size(2) do columns[i] = {name = names[i] or ("column_" .. i), values = rows:select(2, i)} end
   return columns
end

-- Formats: read(path, fail) gives columns and a layout, and write(path, cloud, columns, options) the names
-- of what it left out.

local formats = {ply = {}, bin = {}, npy = {}, safetensors = {}}

function formats.ply.read(path)
   local columns, layout = ply.read(path)
   return columns, {ply = layout}
end

function formats.ply.write(path, cloud, columns, options)
   return ply.write(path, columns, cloud.layout and cloud.layout.ply, options.ascii)
end

--- A raw scan does not say how wide its rows are. KITTI's have four numbers; nuScenes' have five, and their own suffix.
---@param path string
---@return string[]
local function scan_names(path)
   return {"x", "y", "z", "intensity", path:lower():find "%.pcd%.bin$" and "ring" or nil}
end

function formats.bin.read(path, fail)
   local bytes, names = files.read(path), scan_names(path)
   if #bytes % (4 * #names) ~= 0 then
      fail("%d bytes are not whole rows of float32 %s", #bytes, table.concat(names, ", "))
   end
   return columns_of(vk.from_bytes(bytes, {#bytes // (4 * #names), #names}, {device = "cpu"}), names), {}
end

function formats.bin.write(path, cloud, columns)
   if not precision.fits_float32(cloud.points) then
      files.failure(path) "a .bin holds float32, which would move these points by over 0.0005: write .ply or .npy"
   end
   local unfilled, row, left_out = {}, {}, {}
   for place, name in ipairs(scan_names(path)) do
      unfilled[name], row[place] = place, vk.zeros({#cloud.points}, {device = "cpu"})
   end
   for _, column in ipairs(columns) do
      local name = INTENSITY_NAMES[column.name:lower()] and "intensity" or column.name
      if unfilled[name] then
         row[unfilled[name]], unfilled[name] = column.values:to "float32", nil
      else
         left_out[#left_out + 1] = column.name
      end
   end
   files.replace(path, vk.stack(row, 2):bytes())
   return left_out
end

-- Three or four rows that are longer than this are coordinates by points, as [3, N] and PointNet's [B, 3, N] are.
local WIDEST_PLAUSIBLE_ROW = 16

function formats.npy.read(path, fail)
   local rows = vk.load(path, {device = "cpu"})
   if not vk.is_tensor(rows) then fail "it is not an .npy file" end
   local grid = {table.unpack(rows:shape())}
   local width = table.remove(grid)
   -- The upper bound also stops an empty array from claiming billions of columns.
   if #grid == 0 or width < 3 or width > 1024 then
      fail("a cloud must be [N, 3] or wider, up to 1024 columns, got %s", rows:shape())
   elseif width > WIDEST_PLAUSIBLE_ROW and (grid[#grid] == 3 or grid[#grid] == 4) then
      fail("%s looks transposed: a cloud has a row for each point", rows:shape())
   end
   return columns_of(rows:flatten(1, -2), {"x", "y", "z", width == 4 and "intensity" or nil}), {grid = grid}
end

function formats.npy.write(path, cloud, columns)
   local list, places = {false, false, false}, {x = 1, y = 2, z = 3}
   for _, column in ipairs(columns) do list[places[column.name] or #list + 1] = column.values end
   local rows, grid, cells = side_by_side(list), cloud.layout and cloud.layout.grid, 1
   for _, size in ipairs(grid or {}) do cells = cells * size end
   vk.save(path, grid and cells == #rows and rows:unflatten(1, grid) or rows)
   return {}
end

function formats.safetensors.read(path, fail)
   local fields = vk.load(path, {device = "cpu"})
   if vk.is_tensor(fields) or not fields.points then fail "it has no tensor named 'points'" end
   local cloud = {points = fields.points, normals = fields.normals, fields = fields}
   fields.points, fields.normals = nil, nil
   return ungroup(cloud, fail), {}
end

function formats.safetensors.write(path, cloud)
   local tensors = {points = cloud.points, normals = cloud.normals}
   for name, values in pairs(cloud.fields or {}) do
      if name == "points" or name == "normals" then files.failure(path)("a field cannot be named '%s'", name) end
      tensors[name] = values
   end
   vk.save(path, tensors)
   return {}
end

---@param path string
---@param fail vlakern.Fail
---@return table
local function format_of(path, fail)
   return formats[files.extension(path)] or fail "a cloud's name must end in .ply, .bin, .npy or .safetensors"
end

--- Reads a PLY, KITTI .bin, .npy or safetensors cloud, as `{points, normals, fields, layout}`: points [N, 3], normals
--- [N, 3] if the file has them, and a tensor [N] in `fields` for each other column.
--- ```lua
--- vk.pose.write_cloud("scan.ply", {points = vk.randn {100, 3}, fields = {intensity = vk.rand {100}}})
--- local cloud = vk.pose.read_cloud "scan.ply"
--- print(cloud.points:shape(), cloud.fields.intensity:mean())
--- ```
---@param path string
---@param options? {device: string?}
---@return vlakern.Cloud
function vk.pose.read_cloud(path, options)
   local fail = files.failure(path)
   local device = check.device(check.options(options, {device = "string"}).device)
   local columns, layout = format_of(path, fail).read(path, fail)
   return group(columns, layout, device)
end

--- Writes a cloud in the format that the name ends in, and returns the names of what that format cannot hold.
--- A cloud that came from a PLY file keeps that file's encoding, unless `ascii` says otherwise.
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
   local format, settings = format_of(path, fail), check.options(options, {ascii = "boolean"})
   arguments.cloud(cloud)
   if settings.ascii and format ~= formats.ply then fail "only a .ply can be written as ASCII" end
   local left_out = format.write(path, cloud, ungroup(cloud, fail), settings)
   local elements = format ~= formats.ply and ply.other_elements(cloud.layout and cloud.layout.ply) or {}
   return table.move(elements, 1, #elements, #left_out + 1, left_out)
end
