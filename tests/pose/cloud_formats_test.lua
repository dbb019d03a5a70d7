-- PCD, text and raw clouds, and what turns with a cloud.
local lu = require "luaunit"
local vk = require "vlakern"
local formats = require "tests.formats.support"
local frames = require "vlakern.pose.motion"
local fuzz = require "tests.pose.fuzz"
local internal = require "vlakern.internal"
local support = require "tests.support"

local tests = {}

local FOUR = {{1, 0, 0}, {2, 0, 0}, {3, 0, 0}, {4, 0, 0}}
local ENCODINGS = {"ascii", "binary", "binary_compressed"}

-- The cloud, and then the notes.
local function read(path, options)
   options = options or {}
   options.device = options.device or "cpu"
   local said, cloud = support.notes(vk.pose.read_cloud, path, options)
   return cloud, said
end

local function written(name, cloud, options)
   local path = support.temporary(name)
   lu.assertEquals(vk.pose.write_cloud(path, cloud, options), {})
   return path
end

function tests.test_raw_scans_of_other_layouts()
   for name, options in pairs {["c_six.bin"] = {columns = "x,y,z,red,green,blue"}, ["c_three.bin"] = {columns = 3},
      ["c_f64.bin"] = {file_dtype = "float64"}} do
      local cloud = read(formats.awkward(name), options)
      support.assert_equal(cloud.points, FOUR, name)
      lu.assertEquals(support.read(written("out.bin", cloud)), support.read(formats.awkward(name)))
   end
   support.assert_equal(read(formats.awkward "c_npy_as.bin").points, FOUR)
   support.assert_raises("need the names x, y and z", read, formats.awkward "c_three.bin", {columns = "a,b,c"})
   support.assert_raises("it is no raw scan", read, support.temporary("a.bin", support.read(formats.awkward "c.pcd")))
end

function tests.test_the_command_says_what_it_assumed()
   local out = support.temporary "out.npy"
   local function run(...)
      local result = support.command("pose", "--device", "cpu", "--cloud", formats.awkward "c_six.bin", "--pose",
         formats.awkward "p_vins.csv", "--time", "1700000000000000000", "--out", out, ...)
      lu.assertEquals(result.status, 0, result.stderr)
      return result.stdout
   end
   lu.assertStrContains(run(), "its rows are float32 x, y, z, intensity (--columns")
   lu.assertStrContains(run("--columns", "6"), "its columns are t x y z qx qy qz qw (--order")
   run("--columns", "x,y,z,_,_,_", "--order", "wxyz")
   support.assert_equal(vk.load(out), {{2, 2, 3}, {3, 2, 3}, {4, 2, 3}, {5, 2, 3}})
end

function tests.test_pcd_in_each_encoding()
   local steps = vk.arange(0, 39, {dtype = "float64", device = "cpu"})
   for _, encoding in ipairs(ENCODINGS) do
      local first = read("tests/data/pose/" .. encoding .. ".pcd")
      local copy = written("out.pcd", first)
      lu.assertStrContains(support.read(copy), "SIZE 1 4 4 4 2 8\nTYPE U F F F I F\n")
      lu.assertStrContains(support.read(copy), "DATA " .. encoding .. "\n")
      for _, cloud in ipairs {first, (read(copy))} do
         support.assert_equal(cloud.points, vk.stack({steps, -steps / 4, steps * 0 + 0.5}, 2), encoding)
         for name, values in pairs {intensity = steps % 3, ring = steps - 20, time = steps / 8} do
            support.assert_equal(cloud.fields[name], values, name)
         end
      end
      fuzz("damaged.pcd", support.read(copy), function(path) return vk.pose.read_cloud(path, {device = "cpu"}) end)
   end
   support.assert_equal(read(formats.awkward "c.pcd").points, {{1, 0, 0}, {2, 0, 0}})
end

function tests.test_pcd_padding_counts_and_colours()
   local header = "FIELDS x y z _ rgb h\nSIZE 4 4 4 1 4 2\nTYPE F F F U F U\nCOUNT 1 1 1 4 1 2\nWIDTH 1\nHEIGHT 2\n"
      .. "VIEWPOINT 5 0 0 1 0 0 0\nPOINTS 2\nDATA "
   local colours, row = {0xFF800001, 0xFFC01234}, "<fffxxxxI4I2I2"
   local rows = row:pack(1, 2, 3, colours[1], 7, 8) .. row:pack(4, 5, 6, colours[2], 9, 10)
   local by_field = internal.lzf_compress(("<ffffffI4I4I2I2I2I2")
      :pack(1, 4, 2, 5, 3, 6, colours[1], colours[2], 7, 8, 9, 10))
   for _, body in ipairs {"binary\n" .. rows .. ("\0"):rep(99),
      "binary_compressed\n" .. ("<I4I4"):pack(#by_field, 40) .. by_field} do
      local cloud = read(written("out.pcd", (read(support.temporary("in.pcd", header .. body)))))
      lu.assertEquals(cloud.fields.rgb:bytes(), ("<I4I4"):pack(table.unpack(colours)))
      lu.assertStrContains(support.read(written("out.pcd", cloud, {ascii = true})), "TYPE F F F U U\nCOUNT 1 1 1 1 2\n"
         .. "WIDTH 1\nHEIGHT 2\nVIEWPOINT 5 0 0 1 0 0 0\nPOINTS 2\nDATA ascii\n"
         .. "1 2 3 4286578689 7 8\n4 5 6 4290777652 9 10\n")
      lu.assertEquals(vk.pose.write_cloud(support.temporary "out.ply", cloud), {"VIEWPOINT"})
   end
   support.assert_raises("cut short", read, support.temporary("in.pcd", header .. "binary\n" .. rows:sub(2)))
   support.assert_raises("more data than", read, support.temporary("in.pcd", header .. "binary\n" .. rows .. rows))
end

function tests.test_lzf_there_and_back()
   math.randomseed(4)
   for round = 0, 200 do
      local bytes = ("."):rep(round * 97):gsub(".", function() return string.char(math.random(0, round % 7)) end)
      local packed = internal.lzf_compress(bytes)
      lu.assertTrue(internal.lzf_expand(packed, #bytes) == bytes)
      lu.assertNil(internal.lzf_expand(packed, #bytes + 1))
   end
   lu.assertTrue(#internal.lzf_compress(("abc"):rep(1000)) < 50)
end

function tests.test_text_clouds()
   for _, text in ipairs {support.read(formats.awkward "c.xyz"), "2\n1 0 0\n2 0 0\n", "//X,Y,Z\n1,0,0\n2,0,0",
      "id;Z [m];Y [m];X [m];class\n7;0;0;1;tree\n8;0;0;2;lamp post\n", "# z y x\n# a scan\n0 0 1\n0 0 2\n",
      ",0,1,2\n0,1,0,0\n1,2,0,0\n", "0,1,2\n1.0,0.0,0.0\n2.0,0.0,0.0\n"} do
      support.assert_equal(read(support.temporary("scan.txt", text)).points, {{1, 0, 0}, {2, 0, 0}}, text)
      fuzz("damaged.txt", text, function(path) return vk.pose.read_cloud(path, {device = "cpu"}) end)
   end
   local text = "t,x,y,z\n1700000000000000001,0.5,5432109.875,3\n"
   lu.assertEquals(support.read(written("out.csv", (read(support.temporary("in.csv", text))))), text)
   lu.assertStrContains(select(2, read(support.temporary("a.csv", "x,y,z,kind\n1,2,3,tree"))), "columns of text: kind")
   for bad, message in pairs {["a,b,c,d\n1,2,3,4"] = "names no x, y and z", ["3\n1 0 0\n"] = "promises 3 points, but 1",
      ["1 2 3\n1 2\n"] = "line 2: expected 3 fields, got 2", ["1,5 2,5 3,5"] = "more than one number"} do
      support.assert_raises(message, read, support.temporary("scan.txt", bad))
   end
end

function tests.test_named_arrays()
   support.assert_equal(read(formats.awkward "c.npz").points, FOUR)
   local path, colours = support.temporary "in.npz", vk.arange(1, 8):reshape {4, 2}
   vk.save(path, {points = vk.tensor(FOUR), colours = colours, scale = vk.ones {1}})
   local cloud, said = read(path)
   lu.assertStrContains(said, "passed over what has no row for each point: scale")
   support.assert_equal(vk.load(written("out.npz", cloud)).colours, colours)
end

function tests.test_ply_lists_and_64_bit_integers()
   local header = "ply\nformat %s 1.0\nelement vertex 2\nproperty float x\nproperty list uchar short view\n"
      .. "property float y\nproperty float z\nend_header\n"
   for _, bytes in ipairs {support.read(formats.awkward "c_vlist.ply"),
      header:format "ascii" .. "1 0 2 3\n4 2 9 9 5 6\n",
      header:format "binary_big_endian" .. (">fBfffBi2i2ff"):pack(1, 0, 2, 3, 4, 2, 9, 9, 5, 6)} do
      local cloud, said = read(support.temporary("in.ply", bytes))
      support.assert_equal(cloud.points, {{1, 2, 3}, {4, 5, 6}})
      lu.assertStrContains(said, "passed over the vertices' lists: view")
   end
   local stamped = read(formats.awkward "c_int64.ply")
   lu.assertEquals(read(written("out.ply", stamped, {ascii = false})).fields.t:item(), 1700000000000000001)
   lu.assertEquals(support.read(written("out.ply", stamped)), support.read(formats.awkward "c_int64.ply"))
end

support.on_devices(tests, "what_has_a_direction_turns_or_is_named", function(device)
   local motion = frames.read(formats.awkward "T.txt")
   local function moved(name, options)
      options = options or {}
      options.device = device
      local said, cloud = support.notes(motion.apply_to_cloud, motion, (read(formats.awkward(name), options)))
      return cloud.fields, said
   end
   local splat, said = moved "c_splat.ply"
   support.assert_close(vk.cat({splat.rot_0, splat.rot_1, splat.rot_2, splat.rot_3}, 1), {0.5 ^ 0.5, 0, 0, 0.5 ^ 0.5})
   lu.assertEquals(said, "")
   local fields = moved "c_ccnormal.ply"
   support.assert_close(vk.cat({fields.scalar_Nx, fields.scalar_Ny, fields.scalar_Nz}, 1), {0, 1, 0})
   lu.assertStrContains(select(2, moved "c_facenormal.ply"), "left unturned: nx ny nz of face")
   lu.assertStrContains(select(2, moved("c_six.bin", {columns = "x,y,z,vx,vy,vz"})), "left unturned: vx vy vz")
   lu.assertStrContains(select(2, moved("c_six.bin", {columns = 6})), "left unturned: column_4")

   -- A half turn about x, and then the quarter turn about z.
   local zero = vk.zeros({1}, {device = device})
   local tilted = motion:apply_to_cloud {points = vk.zeros({1, 3}, {device = device}),
      fields = {rot_0 = zero, rot_1 = zero + 2, rot_2 = zero, rot_3 = zero}}.fields
   support.assert_close(vk.cat({tilted.rot_0, tilted.rot_1, tilted.rot_2, tilted.rot_3}, 1), {0, 2 ^ 0.5, 2 ^ 0.5, 0})
end)

return tests
