-- Poses in files: matrices, or a trajectory of positions and quaternions.
local vk = require "vlakern.core" ---@class vlakern
local arguments = require "vlakern.pose.arguments"
local check = require "vlakern.check"
local files = require "vlakern.formats.files"
local notes = require "vlakern.formats.notes"
local pose_columns = require "vlakern.formats.pose_columns"
local text_table = require "vlakern.formats.text_table"

-- What rounding to three decimals can do to a rotation matrix, and to two decimals to a quaternion's length.
local MATRIX_TOLERANCE, LENGTH_TOLERANCE = 1e-3, 1e-2
local WIDE = {dtype = "float64", device = "cpu"}

---@class vlakern.PoseFile
---@field path string
---@field fail vlakern.Fail
---@field order string? of its quaternions
---@field refuse fun(bad: vlakern.Tensor, reason: string) fails at the first marked row

---@param file vlakern.PoseFile
---@param numbers vlakern.TextTable
local function take_numbers(file, numbers)
   file.refuse = numbers.refuse
   file.refuse(numbers.rows:isfinite():all(2):logical_not(), "a number is not finite")
end

--- The times of several poses, which are their numbers where the file has none.
---@param file vlakern.PoseFile
---@param times vlakern.Tensor?
---@param count integer
---@return vlakern.Tensor
local function checked_times(file, times, count)
   if not times then
      notes.assume(file.path, "the times of its poses are their numbers, 0 to %d", count - 1)
      return vk.arange(0, count - 1, WIDE)
   end
   file.refuse(times:lt(vk.cat({times:narrow(1, 1, 1), times:narrow(1, 1, count - 1)}, 1)),
      "the time is earlier than the one before it")
   return times:contiguous()
end

--- A quaternion cannot scale, shear or mirror, so a matrix that does is refused and not bent into a rotation.
---@param file vlakern.PoseFile
---@param matrices vlakern.Tensor [N, 3, 4] or [N, 4, 4]
---@param times vlakern.Tensor?
---@return vlakern.Tensor quat
---@return vlakern.Tensor trans
---@return vlakern.Tensor? times
local function read_matrices(file, matrices, times)
   local function differ(a, b) return (a - b):abs():flatten(2, -1):amax(2):gt(MATRIX_TOLERANCE) end
   local function refuse(bad, reason)
      if not bad:any():item() then return end
      file.fail("%s%s", #bad > 1 and ("pose %d: "):format(bad:to "uint8":argmax():item()) or "", reason)
   end
   if matrices:size(2) == 4 then
      local unit_row = vk.tensor({0, 0, 0, 1}, WIDE)
      local bad = differ(matrices:select(2, 4), unit_row)
      refuse(bad:logical_and(differ(matrices:select(3, 4), unit_row)), "the last row must be 0 0 0 1")
      refuse(bad, "the last row must be 0 0 0 1, and this matrix looks transposed")
   end
   local turns = matrices:narrow(2, 1, 3):narrow(3, 1, 3)
   local x, y, z = turns:unbind(2)
   local not_rigid = "the 3 x 3 part is not a rotation: it scales, shears or mirrors, or has fewer than three decimals"
   refuse((vk.cross(x, y) * z):sum(2):lt(0), not_rigid)
   local quat, trans = vk.pose.from_homogeneous(matrices:narrow(2, 1, 3))
   refuse(differ(turns, vk.pose.to_matrix(quat)), not_rigid)
   if #matrices == 1 and not times then return quat[1], trans[1] end
   return quat, trans, checked_times(file, times, #matrices)
end

---@param file vlakern.PoseFile
---@param values table<integer, vlakern.Tensor> by column
---@param columns vlakern.PoseColumns
---@param not_unit string
---@return vlakern.Tensor quat
---@return vlakern.Tensor trans
---@return vlakern.Tensor? times
local function read_trajectory(file, values, columns, not_unit)
   local quat = vk.stack({values[columns.qw], values[columns.qx], values[columns.qy], values[columns.qz]}, 2)
   local trans, times = vk.stack({values[columns.x], values[columns.y], values[columns.z]}, 2), values[columns.time]
   file.refuse((quat:norm(2) - 1):abs():gt(LENGTH_TOLERANCE), not_unit)
   quat = vk.pose.normalize(quat)
   if #quat == 1 and not times then return quat[1], trans[1] end
   if columns.nanoseconds then times = times + values[columns.nanoseconds] / 1e9 end
   return quat, trans, checked_times(file, times, #quat)
end

--- Without names, the shape tells what the rows are.
---@param file vlakern.PoseFile
---@param rows vlakern.Tensor
---@return vlakern.Tensor quat
---@return vlakern.Tensor trans
---@return vlakern.Tensor? times
local function read_unnamed(file, rows)
   local count, width = #rows, rows:size(2)
   if width == 8 then
      local order = file.order or "xyzw"
      local listed = "t x y z" .. order:gsub(".", " q%0")
      notes.assume(file.path, "its columns are %s (--order, --pose-columns)", listed)
      return read_trajectory(file, {rows:unbind(2)}, pose_columns.unnamed(order),
         ("the last four numbers are not a unit quaternion (the columns must be %s)"):format(listed))
   elseif (width == 4 or width == 1) and (count * width == 12 or count * width == 16) then
      return read_matrices(file, rows:reshape {1, -1, 4})
   elseif width == 4 and count % 4 == 0 then
      return read_matrices(file, rows:reshape {-1, 4, 4})
   elseif width == 12 or width == 16 then
      return read_matrices(file, rows:reshape {count, -1, 4})
   elseif width ~= 13 then
      file.fail("it must be 4 x 4 or 3 x 4 matrices, or lines of t x y z qx qy qz qw, got %d x %d numbers: name "
         .. "other columns in a header, or in the option columns (--pose-columns)", count, width)
   end
   notes.assume(file.path, "its columns are a time and a 3 x 4 matrix")
   return read_matrices(file, rows:narrow(2, 2, 12):reshape {count, 3, 4}, rows:select(2, 1))
end

---@param file vlakern.PoseFile
---@param names string[]
---@param read_columns fun(columns: table): table<integer, vlakern.Tensor>
---@return vlakern.Tensor quat
---@return vlakern.Tensor trans
---@return vlakern.Tensor? times
local function read_named(file, names, read_columns)
   local columns, assumed = pose_columns.named(names, file.order, file.fail)
   local quat, trans, times = read_trajectory(file, read_columns(columns), columns, "the quaternion's length is not 1")
   for _, assumption in ipairs(assumed) do notes.assume(file.path, "%s", assumption) end
   local unused = {}
   for i, column in ipairs(pose_columns.unused(names, columns)) do unused[i] = names[column] end
   notes.pass_over(file.path, "the columns", unused)
   return quat, trans, times
end

--- The names given for a chain's trajectory must leave the matrices beside it alone.
---@param names string[]?
---@param width integer
---@return string[]?
local function unless_matrix(names, width)
   return names and (#names == width or not pose_columns.MATRIX_WIDTHS[width]) and names or nil
end

--- Brackets, as NumPy and JSON write them, count as spaces, and a label such as `Tr:` may stand before the numbers.
---@param file vlakern.PoseFile
---@param names string[]?
---@return vlakern.Tensor quat
---@return vlakern.Tensor trans
---@return vlakern.Tensor? times
local function read_text(file, names)
   local text = files.read_text(file.path)
   if text:sub(1, 64):find "\0" then file.fail "it is a binary file, and poses are read from text or .npy" end
   local head = text_table.find_rows(text, file.fail)
   names = unless_matrix(names, #head.fields) or pose_columns.header(head, file.fail)
   if text:find("[", head.start.first, true) then
      text = text:gsub("[%[%]]", " ")
      head.separator = select(2, text_table.split(text:match("[^\n]*", head.start.first)))
   end
   if names then
      return read_named(file, names, function(columns)
         local values, numbers = text_table.pick(text, text_table.under_header(head, #names), columns, file.fail)
         take_numbers(file, numbers)
         return values
      end)
   end
   head.start.first = text:match("^ *%a[%w_]* *[:=]()", head.start.first) or head.start.first
   local numbers = text_table.read(text, head.start, file.fail)
   if #numbers.rows == 0 then file.fail "it holds no numbers" end
   take_numbers(file, numbers)
   local header = text_table.names_in(head.above[#head.above] or "")
   local has_index = header[1] == "" and #header == numbers.rows:size(2)
   return read_unnamed(file, has_index and numbers.rows:narrow(2, 2, #header - 1) or numbers.rows)
end

---@param file vlakern.PoseFile
---@param names string[]?
---@return vlakern.Tensor quat
---@return vlakern.Tensor trans
---@return vlakern.Tensor? times
local function read_array(file, names)
   local array = vk.load(file.path, {device = "cpu"})
   if not vk.is_tensor(array) or array:numel() == 0 or array:dim() == 0 then
      file.fail "it must hold one array of poses"
   end
   local rows = array:to "float64":reshape {array:dim() == 1 and 1 or #array, -1}
   take_numbers(file, {rows = rows, after = {first = 1, line = 1}, refuse = function(bad, reason)
      if bad:any():item() then file.fail("row %d: %s", bad:to "uint8":argmax():item(), reason) end
   end})
   if array:dim() > 2 and (array:dim() > 3 or array:size(3) ~= 4 or array:size(2) < 3 or array:size(2) > 4) then
      file.fail("several matrices must be [N, 4, 4] or [N, 3, 4], got %s", array:shape())
   end
   names = unless_matrix(names, rows:size(2))
   if not names then return read_unnamed(file, rows) end
   if #names ~= rows:size(2) then file.fail("it has %d columns, and %d names are given", rows:size(2), #names) end
   return read_named(file, names, function() return {rows:unbind(2)} end)
end

--- Reads poses from text or .npy, in float64. One 4 × 4 or 3 × 4 matrix gives quat [4] and trans [3]. A trajectory,
--- such as TUM's lines of `t x y z qx qy qz qw`, gives quat [N, 4], trans [N, 3] and times [N]. A header or `columns`
--- names other columns, and `file_order` is the order of a quaternion that has no names.
--- ```lua
--- assert(io.open("pose.txt", "w")):write("0 -1 0 1\n1 0 0 2\n0 0 1 3\n"):close()
--- local quat, trans = vk.pose.read "pose.txt"
--- ```
---@param path string
---@param options? {order: string?, file_order: string?, columns: string|string[]|nil, device: string?}
---@return vlakern.Tensor quat
---@return vlakern.Tensor trans
---@return vlakern.Tensor? times
function vk.pose.read(path, options)
   local order, settings = arguments.order(options, {file_order = "string", columns = "any", device = "string"})
   local device, names = check.device(settings.device), text_table.given_names(settings.columns)
   local file = {path = path, fail = files.failure(path),
      order = settings.file_order and check.choice("file_order", settings.file_order, arguments.ORDERS)}
   local quat, trans, times = (files.extension(path) == "npy" and read_array or read_text)(file, names)
   return vk.pose.reorder(quat, "wxyz", order):to(device), trans:to(device), times and times:to(device)
end
