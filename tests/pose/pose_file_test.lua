local lu = require "luaunit"
local vk = require "vlakern"
local formats = require "tests.formats.support"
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

function tests.test_columns_are_taken_by_name()
   local values = {t = 10, x = 1, y = 2, z = 3, W = 0.8, X = 0.6, Y = 0, Z = 0, _ = 7, s = "map", n = 0}
   for header, roles in pairs {
      ["qw,qx,qy,qz,z,y,x,t"] = "WXYZzyxt", ["# t x y z w x y z"] = "txyzWXYZ",
      ["t,north,east,up,qx,qy,qz,qw"] = "tyxzXYZW",
      ["Time (s);X (m);Y (m);Z (m);Quat W;Quat X;Quat Y;Quat Z"] = "txyzWXYZ",
      ["# columns: stamp vx vy vz x_pos y_pos z_pos w_rot x_rot y_rot z_rot"] = "t___xyzWXYZ",
      ["# poses as t x y z qw qx qy qz in the map"] = "txyzWXYZ", [",t,px,py,pz,w,x,y,z"] = "_txyzWXYZ",
      ["# t\xC2\xA0x\xC2\xA0y z\xC2\xA0qw qx qy qz"] = "txyzWXYZ", ["# rotations are qw qx qy qz"] = "txyzWXYZ",
      ["#sec,nsec,x,y,z,qx,qy,qz,qw"] = "tnxyzXYZW", ["t,x,y,z,q1,q2,q3,q4"] = "txyzXYZW",
      ["%time,field.header.stamp,field.header.frame_id,field.pose.position.x,field.pose.position.y,"
         .. "field.pose.position.z,field.pose.orientation.x,field.pose.orientation.y,field.pose.orientation.z,"
         .. "field.pose.orientation.w"] = "_tsxyzXYZW",
   } do
      local row = roles:gsub(".", function(role) return values[role] .. (header:match "[,;]" or " ") end)
      local _, quat, trans, times = support.notes(read, header .. "\n" .. row .. "\n" .. row)
      support.assert_close(vk.cat({quat[2], trans[2], times}, 1), {0.8, 0.6, 0, 0, 1, 2, 3, 10, 10}, nil, header)
   end
   lu.assertEquals(select(3, read "sec nsec x y z qx qy qz qw\n10 250000000 1 2 3 0 0 0 1"):item(), 10.25)
   lu.assertNil((select(3, read "x y z qx qy qz qw\n1 2 3 0 0 0 1")))
end

function tests.test_awkward_trajectories()
   for name, case in pairs {
      ["p_hdr_enu.csv"] = {}, ["p_hdr_unit.csv"] = {}, ["p_hdr_then_note.txt"] = {},
      ["p_hdr_q0.csv"] = {file_order = "wxyz"}, ["p_num.csv"] = {says = "passed over the columns: num\n"},
      ["p_euroc.csv"] = {says = "passed over the columns: v_x, v_y, v_z, bwx"},
      ["p_vins.csv"] = {file_order = "wxyz", says = "its columns are t x y z qw qx qy qz"},
   } do
      local said, quat, trans, times = support.notes(vk.pose.read, formats.awkward(name),
         {file_order = case.file_order})
      support.assert_equal(quat, {{1, 0, 0, 0}, {1, 0, 0, 0}}, name)
      support.assert_equal(trans[1], {1, 2, 3}, name)
      lu.assertTrue(times[1]:item() == 10 or times[1]:item() == 1.7e18, name)
      if case.says then lu.assertStrContains(said, case.says) else lu.assertEquals(said, "") end
   end
   support.assert_equal(read("5 0 1 0 0 1 2 3 9\n", {columns = "t,qw,qx,qy,qz,x,y,z,_"}), {{0, 1, 0, 0}})
end

function tests.test_several_matrices_and_arrays()
   local said, quat, trans, times = support.notes(vk.pose.read, formats.awkward "p_kitti.txt")
   support.assert_equal(quat[3], {1, 0, 0, 0})
   support.assert_equal(trans, {{0, 0, 0}, {0.1, 0, 0.8}, {0.2, 0, 1.6}})
   support.assert_equal(times, {0, 1, 2})
   lu.assertStrContains(said, "the times of its poses are their numbers, 0 to 2")
   support.assert_close(read(MATRIX .. "\n" .. MATRIX), {{HALF, 0, 0, HALF}, {HALF, 0, 0, HALF}})
   support.assert_equal(select(3, read "7 1 0 0 0 0 1 0 0 0 0 1 0\n9 1 0 0 0 0 1 0 0 0 0 1 0\n"), {7, 9})
   local matrix, path = vk.load(formats.awkward "p_T.npy"), support.temporary "poses.npy"
   support.assert_close(vk.pose.to_homogeneous(vk.pose.read(formats.awkward "p_T.npy")), matrix)
   vk.save(path, vk.stack({matrix, matrix}, 1))
   quat, trans = vk.pose.read(path)
   support.assert_close(vk.pose.to_homogeneous(quat[2], trans[2]), matrix)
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
      ["t lat lon alt qx qy qz qw\n" .. TUM] = "a pose needs x, y, z and a quaternion",
      ["t x y z qx qy qz qw vx\n1 2 3 4 0 0 0 1 5 6\n"] = "has 9 names, and the rows 10 fields",
      ["t,x,y,z,qx,qy,qz,qw\n1,2,3,4,0,0,0,1\n2,2,5,3,4,0,0,0,1\n"] = "line 3: expected 8 fields, got 9",
      ["t,x,y,z,qx,qy,qz,qw\n1,2,3,4,0,0,0,2\n"] = "line 2: the quaternion's length is not 1",
      ["# t x y z qw qx qy qz(1 Hz, map\n" .. TUM] = "need the names qw, qx, qy and qz",
      ["t a b c w i j k\n" .. TUM] = "need the names qw, qx, qy and qz",
      ["1 NA NA NA NA NA NA NA\n" .. TUM] = "line 1: 'NA' is not a number",
      [support.read(formats.awkward "p_nanfirst.txt")] = "line 1: a number is not finite",
      [support.read(formats.awkward "p_hdr_q0.csv")] = "q0 to q3 do not tell the quaternion's order",
      ["1 0 0 0 0 1 0 0 0 0 1 0\n1 0 0 0 0 1 0 0 0 0 -1 0\n"] = "pose 2: the 3 x 3 part is not a rotation",
   } do
      support.assert_raises(message, read, text)
   end
end

function tests.test_damaged_files()
   for _, text in ipairs {MATRIX, "# t x y z qx qy qz qw\n" .. TUM, support.read(formats.awkward "p_num.csv")} do
      fuzz("damaged.txt", text, function(path) return vk.pose.read(path, {device = "cpu"}) end)
   end
end

return tests
