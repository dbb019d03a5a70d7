-- Poses in text: one matrix, or a TUM trajectory.
local vk = require "vlakern.core" ---@class vlakern
local arguments = require "vlakern.pose.arguments"
local check = require "vlakern.check"
local files = require "vlakern.formats.files"
local quaternion = require "vlakern.pose.quaternion"
local text_table = require "vlakern.formats.text_table"

-- What rounding to three decimals can do to a rotation matrix, and to two decimals to a quaternion's length.
local MATRIX_TOLERANCE, LENGTH_TOLERANCE = 1e-3, 1e-2

--- A line of data has more numbers than other words, so that a first row with one slip is not taken for a title.
---@param line string
---@return boolean
local function is_data(line)
   local balance = 0
   for field in line:match "^[^#]*":gmatch '[^%s,;"%[%]]+' do balance = balance + (tonumber(field) and 1 or -1) end
   return balance > 0
end

--- Brackets, as NumPy and JSON write them, count as spaces. Titles and column names may stand above the numbers,
--- and a label such as `Tr:` before them.
---@param text string
---@param fail vlakern.Fail
---@return vlakern.TextTable
---@return string heading the last line of words above the numbers
local function read_table(text, fail)
   text_table.refuse_error_cells(text, fail)
   local start, heading = {first = 1, line = 1}, ""
   for line, after in text:gmatch "([^\n]*)\n?()" do
      if is_data(line) then break end
      start.first, start.line, heading = after, start.line + 1, line:find "%a" and line or heading
   end
   start.first = text:match("^ *%a[%w_]* *[:=]()", start.first) or start.first
   local function fail_or_binary(format, ...)
      fail(text:find "\0" and "it is a binary file, and poses are read from text" or format, ...)
   end
   local numbers = text_table.read(text:gsub("[%[%]]", " "), start, fail_or_binary)
   if #numbers.rows == 0 then fail_or_binary "it holds no numbers" end
   numbers.refuse(numbers.rows:isfinite():all(2):logical_not(), "a number is not finite")
   return numbers, heading
end

---@param t vlakern.Tensor
---@param expected vlakern.Tensor
---@return boolean
local function is_near(t, expected)
   return (t - expected):abs():amax():item() <= MATRIX_TOLERANCE
end

--- A quaternion cannot scale, shear or mirror, so a matrix that does is refused and not bent into a rotation.
---@param matrix vlakern.Tensor [3, 4] or [4, 4]
---@param fail vlakern.Fail
---@return vlakern.Tensor quat
---@return vlakern.Tensor trans
local function read_matrix(matrix, fail)
   local unit_row = vk.tensor({0, 0, 0, 1}, {dtype = "float64", device = "cpu"})
   if #matrix == 4 and not is_near(matrix[4], unit_row) then
      local hint = is_near(matrix:select(2, 4), unit_row) and ", and this matrix looks transposed" or ""
      fail("the last row must be 0 0 0 1%s", hint)
   end
   local quat, trans = vk.pose.from_homogeneous(matrix)
   if not is_near(matrix[{{1, 3}, {1, 3}}], vk.pose.to_matrix(quat)) then
      fail "the 3 x 3 part is not a rotation: it scales, shears or mirrors, or has fewer than three decimals"
   end
   return quat, trans
end

--- The axis letters that end the column names after the first, as in "xyzxyzw"; nil if the heading has no such names.
---@param heading string
---@return string?
local function named_axes(heading)
   local names = heading:lower():gsub("%[[^%[%]]*%]", " "):gsub("%([^()]*%)", " ")
   local letters = {}
   for name in names:gmatch "[%w_.]+" do letters[#letters + 1] = name:sub(-1) end
   return #letters >= 8 and table.concat(letters, "", #letters - 6):match "^[wxyz]+$" or nil
end

---@param numbers vlakern.TextTable
---@param heading string
---@param fail vlakern.Fail
---@return vlakern.Tensor quat
---@return vlakern.Tensor trans
---@return vlakern.Tensor times
local function read_trajectory(numbers, heading, fail)
   if (named_axes(heading) or "xyzxyzw") ~= "xyzxyzw" then
      fail("the columns must be t x y z qx qy qz qw, but they are named %s", files.quote(heading))
   end
   local rows = numbers.rows
   local times, xyzw = rows:select(2, 1), rows:narrow(2, 5, 4)
   numbers.refuse((quaternion.length(xyzw):squeeze(2) - 1):abs():gt(LENGTH_TOLERANCE),
      "the last four numbers are not a unit quaternion (the columns must be t x y z qx qy qz qw)")
   numbers.refuse(times:lt(vk.cat({times:narrow(1, 1, 1), times:narrow(1, 1, #times - 1)}, 1)),
      "the time is earlier than the one before it")
   return quaternion.unit(xyzw, "xyzw"), rows:narrow(2, 2, 3):contiguous(), times:contiguous()
end

--- Reads poses from text, in float64. A 4 × 4 or 3 × 4 matrix (its rows may share one line) gives quat [4] and
--- trans [3]. A TUM trajectory, with lines of `t x y z qx qy qz qw`, gives quat [N, 4], trans [N, 3] and times [N].
--- ```lua
--- assert(io.open("pose.txt", "w")):write("0 -1 0 1\n1 0 0 2\n0 0 1 3\n"):close()
--- local quat, trans = vk.pose.read "pose.txt"
--- ```
---@param path string
---@param options? {order: string?, device: string?}
---@return vlakern.Tensor quat
---@return vlakern.Tensor trans
---@return vlakern.Tensor? times
function vk.pose.read(path, options)
   local order, settings = arguments.order(options, {device = "string"})
   local device = check.device(settings.device)
   local fail = files.failure(path)
   local numbers, heading = read_table(files.read_text(path), fail)
   local count, width = #numbers.rows, numbers.rows:size(2)
   local quat, trans, times
   if width == 8 then
      quat, trans, times = read_trajectory(numbers, heading, fail)
   elseif (width == 4 or width == 1 or count == 1) and (count * width == 12 or count * width == 16) then
      quat, trans = read_matrix(numbers.rows:reshape {-1, 4}, fail)
   else
      fail("it must be a 4 x 4 or 3 x 4 matrix, or lines of t x y z qx qy qz qw, got %d x %d numbers", count,
         width)
   end
   return quaternion.in_order(quat, order):to(device), trans:to(device), times and times:to(device)
end
