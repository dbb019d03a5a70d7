-- Which columns of a trajectory hold its time, its position and its quaternion.
local axes = require "vlakern.formats.axes"
local files = require "vlakern.formats.files"
local text_table = require "vlakern.formats.text_table"

local pose_columns = {}

pose_columns.MATRIX_WIDTHS = {[1] = true, [4] = true, [12] = true, [16] = true}
-- The best first: ROS lists when a message was received before the stamp of what it measured.
local TIMES = {"stamp$", "^time$", "^t$", "^ts$", "^secs?$", "stampsecs?$", "^seconds$", "time$", "^frame"}
local NOT_CARTESIAN = {lat = true, latitude = true, lon = true, longitude = true, roll = true, yaw = true}

---@class vlakern.PoseColumns
---@field time integer?
---@field nanoseconds integer?
---@field x integer
---@field y integer
---@field z integer
---@field qw integer
---@field qx integer
---@field qy integer
---@field qz integer

--- Eight columns in TUM's order, but for that of the quaternion.
---@param order string
---@return vlakern.PoseColumns
function pose_columns.unnamed(order)
   local columns = {time = 1, x = 2, y = 3, z = 4}
   for place, axis in order:gmatch "()(.)" do columns["q" .. axis] = 4 + place end
   return columns
end

--- A quaternion's columns by its axes, or in the order of their names' digits as the list `numbered`.
---@param names string[]
---@return table?
local function find_quaternion(names)
   for _, vector in ipairs(axes.vectors(names)) do
      if vector.w then return vector end
   end
   local digits = {}
   for column, name in ipairs(names) do
      local digit = axes.plain(name):match "^q%a*(%d)$" or axes.plain(name):match "^[er]o?t?(%d)$"
      if digit then digits[tonumber(digit)] = column end
   end
   local first = digits[0] and 0 or 1
   if digits[1] and digits[2] and digits[3] and digits[first + 3] and not digits[first + 4] then
      return {numbered = {table.unpack(digits, first, first + 3)}, from_zero = first == 0}
   end
end

--- A comment may say more than the names, as in "poses as t x y z qx qy qz qw in the map".
---@param names string[]
---@return string[]?
local function eight_among(names)
   local quat, position = find_quaternion(names), axes.position(names)
   if not (quat and quat.w and position) then return nil end
   local first = math.min(quat.w, quat.x, position.x) - 1
   if math.max(quat.w, quat.z, position.z) ~= first + 7 then return nil end
   return {names[first] or "t", table.unpack(names, first + 1, first + 7)}
end

--- The names in the last line above the rows that speaks of a quaternion. The others are titles.
---@param head vlakern.TextHead
---@param fail vlakern.Fail
---@return string[]?
function pose_columns.header(head, fail)
   local width = #head.fields
   for i = #head.above, 1, -1 do
      local names, letters = text_table.names_in(head.above[i]), {}
      for place, name in ipairs(names) do
         local plain = axes.plain(name)
         letters[place] = plain:sub(-1)
         if #names == width and width <= 8 and NOT_CARTESIAN[plain] then
            fail("a pose needs x, y, z and a quaternion, but the columns are named %s", files.quote(head.above[i]))
         end
      end
      -- As in "t x y z x y z w", the names may repeat.
      local order = #names == 8 and table.concat(letters, "", 2):match "^xyz([wxyz]+)$"
      if (order == "xyzw" or order == "wxyz") and not find_quaternion(names) then
         return text_table.names_in("t x y z" .. order:gsub(".", " q%0"))
      end
      if find_quaternion(names) then
         local fits = #names == width or #names > width and head.separator ~= " " and not head.above[i]:find "^%s*#"
         if not fits and pose_columns.MATRIX_WIDTHS[width] then return nil end
         -- A comment may name the quaternion alone.
         if not fits and width == 8 and not axes.position(names) and find_quaternion(names).w then
            local quat = assert(find_quaternion(names))
            return text_table.names_in(quat.w < quat.x and "t x y z qw qx qy qz" or "t x y z qx qy qz qw")
         end
         return fits and names or width == 8 and eight_among(names)
            or fail("the header %s has %d names, and the rows %d fields", files.quote(head.above[i]), #names, width)
      elseif #names == width and (" " .. table.concat(names, " "):lower() .. " "):find " q?_?w "
         or width == 8 and head.above[i]:lower():find "q_?w.*q_?x" then
         fail("the columns %s need the names qw, qx, qy and qz: give them as the option columns (--pose-columns)",
            files.quote(head.above[i]))
      end
   end
end

--- The columns that the names mean, and what had to be assumed.
---@param names string[]
---@param order string?
---@param fail vlakern.Fail
---@return vlakern.PoseColumns
---@return string[] assumed
function pose_columns.named(names, order, fail)
   local quat = find_quaternion(names) or fail "the columns need the names qw, qx, qy and qz"
   local columns, assumed = {qw = quat.w, qx = quat.x, qy = quat.y, qz = quat.z}, {}
   if quat.numbered then
      local listed = names[quat.numbered[1]] .. " to " .. names[quat.numbered[4]]
      if quat.from_zero and not order then
         fail("%s do not tell the quaternion's order: give file_order (--order) as wxyz or xyzw", listed)
      end
      for place, axis in (order or "xyzw"):gmatch "()(.)" do columns["q" .. axis] = quat.numbered[place] end
      assumed[1] = not order and ("%s are x y z w (--order)"):format(listed) or nil
   end
   for column, name in ipairs(names) do
      if axes.plain(name):find "nsecs?$" or axes.plain(name):find "nanosec" then columns.nanoseconds = column end
   end
   for _, pattern in ipairs(TIMES) do
      for column, name in ipairs(names) do
         if not columns.time and column ~= columns.nanoseconds and axes.plain(name):find(pattern) then
            columns.time = column
         end
      end
   end
   if not columns.time then
      columns.time, columns.nanoseconds = columns.nanoseconds, nil
   elseif not axes.plain(names[columns.time]):find "sec" and not names[columns.time]:find "[Ss]ecs?$" then
      columns.nanoseconds = nil
   end
   local position = axes.position(names) or {}
   columns.x, columns.y, columns.z = position.x, position.y, position.z
   local rest = pose_columns.unused(names, columns)
   if not columns.time and #rest == (columns.x and 1 or 4) and rest[1] == 1 then
      columns.time = table.remove(rest, 1)
      assumed[#assumed + 1] = ("the column %s is the time (--pose-columns)"):format(files.quote(names[1]))
   end
   if not columns.x then
      if #rest ~= 3 then fail "no columns are named x, y and z: give the option columns (--pose-columns)" end
      columns.x, columns.y, columns.z = table.unpack(rest)
      assumed[#assumed + 1] = ("the columns %s are x y z (--pose-columns)"):format(
         files.quote(names[rest[1]] .. " " .. names[rest[2]] .. " " .. names[rest[3]]))
   end
   return columns --[[@as vlakern.PoseColumns]], assumed
end

--- The numbers of the columns that have a name and no role.
---@param names string[]
---@param columns table<string, integer>
---@return integer[]
function pose_columns.unused(names, columns)
   local taken, rest = {}, {}
   for _, column in pairs(columns) do taken[column] = true end
   for column, name in ipairs(names) do
      if not taken[column] and name ~= "" and name ~= "_" then rest[#rest + 1] = column end
   end
   return rest
end

return pose_columns
