local lu = require "luaunit"
local vk = require "vlakern"
local fuzz = require "tests.pose.fuzz"
local support = require "tests.support"

local tests = {}

local HALF = math.sqrt(0.5)
local MATRIX = "0 -1 0 1\n1 0 0 2\n0 0 1 3.5\n0 0 0 1\n"
local TUM = "1305031098.6659 1 2 3 0 0 0 1\n1305031098.6758 4 5 6 0 0 0.7071 0.7071\n"

local function read(text, options)
   return vk.pose.read(support.temporary("pose.txt", text), options or {device = "cpu"})
end

support.on_devices(tests, "a_matrix_as_people_write_it", function(device)
   for _, text in ipairs {MATRIX, MATRIX:sub(1, -9), MATRIX:gsub("\n", " "), MATRIX:sub(1, -9):gsub("\n", " "),
      MATRIX:gsub(" ", ","):gsub("\n", "\r\n"), MATRIX:gsub(" ", "\t"):gsub("\n", "\r"), "\xEF\xBB\xBF" .. MATRIX,
      "# lidar to body\nScan 12 of the car park\n\n" .. MATRIX, "[0 -1 0 1; 1 0 0 2; 0 0 1 3.5; 0 0 0 1]",
      "[[ 0. -1.  0.  1. ]\n [ 1.  0.  0.  2. ]\n [ 0.  0.  1.  3.5]\n [ 0.  0.  0.  1. ]]",
      MATRIX:gsub(" ", ",\n"), "[[0, -1, 0, 1], [1, 0, 0, 2], [0, 0, 1, 3.5]]",
      "Tr_velo_to_cam: 0 -1 0 1 1 0 0 2 0 0 1 3.5"} do
      local quat, trans, times = read(text, {device = device})
      support.assert_close(quat, {HALF, 0, 0, HALF}, nil, text)
      support.assert_equal(trans, {1, 2, 3.5}, text)
      lu.assertEquals({quat:dtype(), trans:device(), times}, {"float64", device})
   end
end)

function tests.test_three_decimals_are_enough()
   vk.seed(5)
   local matrices = vk.pose.to_homogeneous(vk.randn({40, 4}, {device = "cpu", dtype = "float64"}))
   for i = 1, #matrices do
      local text = ("%.3f "):rep(16):format(table.unpack(matrices[i]:flatten():totable()))
      support.assert_close(vk.pose.to_homogeneous(read(text)), matrices[i], 1e-3)
   end
end

function tests.test_a_trajectory()
   for _, text in ipairs {TUM, "# timestamp tx ty tz qx qy qz qw\n" .. TUM,
      "time [s],x [m],y [m],z [m],qx,qy,qz,qw\n" .. TUM:gsub(" ", ",")} do
      local quat, trans, times = read(text, {device = "cpu", order = "xyzw"})
      support.assert_close(quat, {{0, 0, 0, 1}, {0, 0, HALF, HALF}})
      support.assert_equal(trans, {{1, 2, 3}, {4, 5, 6}})
      support.assert_equal(times, {1305031098.6659, 1305031098.6758})
   end
end

function tests.test_what_is_not_a_pose_is_refused()
   for text, message in pairs {
      ["# empty\n"] = "it holds no numbers", ["1 0 0\n0 1 0\n0 0 1\n"] = "got 3 x 3 numbers",
      ["2 0 0 0\n0 2 0 0\n0 0 2 0\n"] = "not a rotation", ["-1 0 0 0\n0 1 0 0\n0 0 1 0\n"] = "not a rotation",
      ["0 0 0 0\n0 0 0 0\n0 0 0 0\n"] = "not a rotation",
      ["1 0 0 0\n0 1 0 0\n0 0 1 0\n1 2 3 1\n"] = "looks transposed",
      [MATRIX:gsub("3.5", "3,5")] = "line 3: a comma inside a number",
      [MATRIX:gsub("3.5", "nan")] = "line 3: a number is not finite",
      [MATRIX:gsub("^0", "O")] = "line 1: 'O' is not a number",
      [TUM .. "#REF! 0 0 0 0 0 0 1\n"] = "line 3: '#REF!' is a spreadsheet's error",
      ["\x93NUMPY\1\0v\0"] = "it is a binary file",
      ["# poses\n" .. TUM .. TUM] = "line 4: the time is earlier",
      [TUM .. "1305031099 0 0 0 1 4 5 6\n"] = "line 3: the last four numbers are not a unit quaternion",
      ["#timestamp [ns],p_x [m],p_y [m],p_z [m],q_w [],q_x [],q_y [],q_z []\n" .. TUM] = "but they are named",
   } do
      support.assert_raises(message, read, text)
   end
end

function tests.test_damaged_files()
   for _, text in ipairs {MATRIX, "# t x y z qx qy qz qw\n" .. TUM} do
      fuzz("damaged.txt", text, function(path) return vk.pose.read(path, {device = "cpu"}) end)
   end
end

return tests
