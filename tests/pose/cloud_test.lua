local lu = require "luaunit"
local vk = require "vlakern"
local fuzz = require "tests.pose.fuzz"
local support = require "tests.support"

local read_cloud, write_cloud = vk.pose.read_cloud, vk.pose.write_cloud
local tests = {}

local CPU = {device = "cpu"}
local XYZ = "property float x\nproperty float y\nproperty float z\n"
local HEADER = "ply\nformat %s 1.0\ncomment a mesh\nelement camera 1\nproperty float focal\nelement vertex 2\n"
   .. "property uchar red\n" .. XYZ .. "property double nx\nproperty double ny\nproperty double nz\nproperty char a\n"
   .. "property short b\nproperty ushort c\nproperty int d\nproperty uint e\nproperty float intensity\n"
   .. "element face 2\nproperty list uchar int vertex_indices\nend_header\n"
local VERTICES = {{255, 1, 2, 3, 0, 0, 1, -128, -32768, 65535, -2147483648, 4294967295, 0.5},
   {7, -4.5, 5, 6, 1, 0, 0, 127, 5, 6, 7, 8, 0.25}}

local function mesh(format)
   if format == "ascii" then
      return HEADER:format(format) .. ("35\n%s\n%s\n3 0 1 0\n0\n"):format(table.concat(VERTICES[1], " "),
         table.concat(VERTICES[2], " "))
   end
   local order = format == "binary_big_endian" and ">" or "<"
   local vertex = order .. "Bfffdddbi2I2i4I4f"
   return HEADER:format(format) .. (order .. "f"):pack(35) .. vertex:pack(table.unpack(VERTICES[1]))
      .. vertex:pack(table.unpack(VERTICES[2])) .. (order .. "Bi4i4i4B"):pack(3, 0, 1, 0, 0)
end

local FORMATS = {"ascii", "binary_little_endian", "binary_big_endian"}

local function small(format, count, body, properties)
   return ("ply\nformat %s 1.0\nelement vertex %s\n%send_header\n%s"):format(format, count, properties or XYZ, body)
end

local function read(name, bytes)
   return read_cloud(support.temporary(name, bytes), CPU)
end

local function check_mesh(cloud)
   support.assert_equal(cloud.points, {{1, 2, 3}, {-4.5, 5, 6}})
   support.assert_equal(cloud.normals, {{0, 0, 1}, {1, 0, 0}})
   for name, column in pairs {red = 1, a = 8, b = 9, c = 10, d = 11, e = 12, intensity = 13} do
      support.assert_equal(cloud.fields[name], {VERTICES[1][column], VERTICES[2][column]}, name)
   end
   lu.assertEquals({cloud.points:dtype(), cloud.fields.red:dtype()}, {"float32", "uint8"})
end

support.on_devices(tests, "a_ply_file_is_written_back_byte_for_byte", function(device)
   for _, format in ipairs(FORMATS) do
      local cloud = read_cloud(support.temporary("in.PLY", mesh(format)), {device = device})
      local copy = support.temporary "out.ply"
      check_mesh(cloud)
      lu.assertEquals({cloud.points:device(), cloud.fields.e:device()}, {device, device})
      lu.assertEquals(write_cloud(copy, cloud), {})
      lu.assertEquals(support.read(copy), mesh(format))
   end
end)

function tests.test_ply_as_editors_save_it()
   local text = mesh "ascii"
   for _, bytes in ipairs {text:gsub("\n", "\r\n"), text:gsub("\n", "\r"), "\xEF\xBB\xBF" .. text, text:sub(1, -2),
      text:gsub(" ", " \t"), text:gsub("\n", " \n\n"), (text:gsub("uchar", "uint8"):gsub("float", "float32"))} do
      check_mesh(read("in.ply", bytes))
   end
   local feed_first = "\n\0\128\63" .. ("<ff"):pack(2, 3)
   for _, ending in ipairs {"\n", "\r\n", "\r"} do
      local header = small("binary_little_endian", 1, ""):gsub("\n", ending)
      lu.assertEquals(read("in.ply", header .. feed_first).points:bytes(), feed_first)
   end
end

function tests.test_ascii_keeps_every_bit_and_reports_lost_faces()
   vk.seed(3)
   local path = support.temporary "out.ply"
   for _, dtype in ipairs {"float32", "float64"} do
      local points = vk.randn({17000, 3}, {device = "cpu", dtype = dtype})
      write_cloud(path, {points = points}, {ascii = true})
      lu.assertTrue(read_cloud(path, CPU).points:bytes() == points:bytes())
   end
   lu.assertEquals(write_cloud(path, read("in.ply", mesh "binary_big_endian"), {ascii = true}), {"camera", "face"})
   check_mesh(read_cloud(path, CPU))
end

function tests.test_map_coordinates_in_text_stay_float64()
   local cloud = read("in.ply", small("ascii", 1, "456789.123 5432109.876 1.5"))
   support.assert_equal(cloud.points, {{456789.123, 5432109.876, 1.5}})
end

function tests.test_missing_points_and_empty_clouds()
   local cloud = read("in.ply", small("ascii", 2, "nan nan nan\n1 2 3\n"))
   support.assert_equal(cloud.points:isnan():sum(2), {3, 0})
   lu.assertEquals(cloud.points:dtype(), "float32")
   for _, name in ipairs {"out.ply", "out.bin", "out.npy", "out.safetensors"} do
      local path = support.temporary(name)
      write_cloud(path, read("in.ply", small("ascii", 0, "")))
      lu.assertEquals(read_cloud(path, CPU).points:shape(), {0, 3})
   end
end

function tests.test_a_changed_field_takes_a_type_that_holds_it()
   local cloud, path = read("in.ply", mesh "ascii"), support.temporary "out.ply"
   cloud.fields.b = cloud.fields.b * 1000
   write_cloud(path, cloud)
   support.assert_equal(read_cloud(path, CPU).fields.b, {-32768000, 5000})
end

function tests.test_raw_scans()
   local bytes, path = ("<ffff"):pack(1, 2, 3, 0.5):rep(5), support.temporary "out.bin"
   local cloud = read("in.bin", bytes)
   support.assert_equal(cloud.fields.intensity, {0.5, 0.5, 0.5, 0.5, 0.5})
   write_cloud(path, cloud)
   lu.assertEquals(support.read(path), bytes)
   support.assert_equal(read("sweep.pcd.bin", bytes).fields.ring, {1, 2, 3, 0.5})
   lu.assertEquals(write_cloud(path, read("in.ply", mesh "ascii")),
      {"red", "nx", "ny", "nz", "a", "b", "c", "d", "e", "camera", "face"})
   lu.assertEquals(support.read(path), ("<ffffffff"):pack(1, 2, 3, 0.5, -4.5, 5, 6, 0.25))
end

function tests.test_arrays_and_safetensors()
   local path, image = support.temporary "cloud.npy", vk.arange(1, 30, CPU):reshape {2, 3, 5}
   vk.save(path, image)
   local cloud = read_cloud(path, CPU)
   support.assert_equal(cloud.fields.column_5, {5, 10, 15, 20, 25, 30})
   write_cloud(path, cloud)
   support.assert_equal(vk.load(path, CPU), image)
   write_cloud(path, read("in.ply", mesh "ascii"))
   support.assert_equal(vk.load(path, CPU)[1], {1, 2, 3, 255, table.unpack(VERTICES[1], 5)})
   path = support.temporary "cloud.safetensors"
   write_cloud(path, read("in.ply", mesh "ascii"))
   check_mesh(read_cloud(path, CPU))
end

function tests.test_bad_files_are_refused_before_any_large_allocation()
   local vast, face = "999999999999999999", "element face 999999999999\nproperty list uint int corners\n"
   vk.memory.reset_peak(CPU)
   local before = vk.memory.stats(CPU).live
   for bytes, message in pairs {
      [""] = "it is not a PLY file", ["ply\nformat ascii 1.0\n"] = "no end_header",
      ["ply\nend_header\n"] = "no format line", ["ply\nformat ascii 1.0\nend_header\n"] = "no vertex element",
      [small("utf8", 0, "")] = "line 2: 'utf8' is not a PLY format",
      [small("ascii", -1, "")] = "line 3: an element needs a name and a count",
      [small("ascii", 0, "", "property half x\n")] = "line 4: 'half' is not a PLY type",
      [small("ascii", 0, "", "property float x\n")] = "need the properties x, y and z",
      [small("ascii", 0, "", XYZ .. XYZ)] = "two vertex properties are named 'x'",
      [small("ascii", 1, "1 2 3 2 7", XYZ .. "property list uchar int i\n")] = "line 9: its lists' lengths do not fit",
      [small("ascii", vast, "1 2 3\n")] = "it has 1 of " .. vast,
      [small("binary_little_endian", vast, "123456789012")] = "does not hold " .. vast,
      [small("binary_little_endian", 0, "\255\255\255\255", XYZ .. face)] = "does not hold 999999999999 'face' rows",
      [small("ascii", 1, "1 2 3\n4 5 6\n")] = "more data than its header lists",
      [small("binary_big_endian", 1, ("x"):rep(24))] = "more data than its header lists",
      [small("ascii", 2, "1 2 3\n4 5\n")] = "line 9: expected 3 numbers, got 2",
      [small("ascii", 1, "1,5 2,5 3,5\n")] = "line 8: a comma inside a number",
      [small("ascii", 2, "1 2 3 4\n\n1 2 3 256\n", XYZ .. "property uchar red\n")] = "line 11: 'red' is 256",
   } do
      support.assert_raises(message, read, "bad.ply", bytes)
   end
   support.assert_raises("17 bytes are not whole rows", read, "bad.bin", ("\0"):rep(17))
   support.assert_raises("must end in .ply, .bin", read, "scan.las", "")
   lu.assertTrue(vk.memory.stats(CPU).peak < before + (1 << 16))
end

function tests.test_a_refused_cloud_leaves_the_old_file()
   local points = vk.ones({2, 3}, CPU)
   local ply, bin = support.temporary("old.ply", "old"), support.temporary("old.bin", "old")
   for message, cloud in pairs {
      ["got the key 'colors'"] = {points = points, colors = points},
      ["points must be [N, 3], got [3]"] = {points = points[1]},
      ["normals must be [2, 3], got [1, 3]"] = {points = points, normals = points[{{1, 1}}]},
      ["'rgb' must be [2], got [2, 3]"] = {points = points, fields = {rgb = points}},
      ["two columns are named 'x'"] = {points = points, fields = {x = points:select(2, 1)}},
      ["'a\\x0Ab' cannot name"] = {points = points, fields = {["a\nb"] = points:select(2, 1)}},
      ["'id' does not fit"] = {points = points, fields = {id = vk.tensor({1, 1 << 40}, {dtype = "int64"})}},
   } do
      support.assert_raises(message, write_cloud, ply, cloud)
   end
   support.assert_raises("a .bin holds float32", write_cloud, bin, {points = points:to "float64" * 5432109.876})
   lu.assertEquals({support.read(ply), support.read(bin)}, {"old", "old"})
end

function tests.test_damaged_files()
   for _, format in ipairs(FORMATS) do
      fuzz("damaged.ply", mesh(format), function(path) return read_cloud(path, CPU) end)
   end
   for _, name in ipairs {"damaged.bin", "damaged.npy", "damaged.safetensors"} do
      local copy = support.temporary(name)
      write_cloud(copy, read("in.ply", mesh "ascii"))
      fuzz(name, support.read(copy), function(path) return read_cloud(path, CPU) end)
   end
end

function tests.test_a_transposed_array_is_refused()
   local path = support.temporary "cloud.npy"
   for _, shape in ipairs {{3, 100}, {4, 17}, {2, 3, 1024}} do
      vk.save(path, vk.zeros(shape))
      support.assert_raises("looks transposed", vk.pose.read_cloud, path)
   end
   vk.save(path, vk.zeros {3, 6})
   lu.assertEquals(#vk.pose.read_cloud(path).points, 3)
end

return tests
