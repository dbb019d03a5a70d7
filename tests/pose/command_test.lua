local lu = require "luaunit"
local vk = require "vlakern"
local support = require "tests.support"

local tests = {}

local CPU = {device = "cpu"}
local INPUT = "tests/data/pose/transform.input.safetensors"
local EXPECTED = "tests/data/pose/transform.expected.safetensors"
local SCAN = "ply\nformat ascii 1.0\nelement vertex 1\nproperty float x\nproperty float y\nproperty float z\n"
   .. "property float normal_x\nproperty float normal_y\nproperty float normal_z\nproperty uchar red\nend_header\n"

local function run(device, ...)
   local result = support.command("pose", "--device", device, ...)
   lu.assertEquals(result.status, 0, result.stderr)
   return result
end

function tests.test_the_demo_is_seeded()
   local shown = run "cpu".stdout
   lu.assertStrContains(shown, "8 x 512")
   lu.assertTrue(tonumber(shown:match "at most (%S+)") < 1e-5)
   lu.assertEquals(run "cpu".stdout, shown)
end

support.on_devices(tests, "tensors", function(device)
   local out = support.temporary "out.safetensors"
   run(device, "--input", INPUT, "--out", out)
   support.assert_within(vk.load(out, CPU).points, vk.load(EXPECTED, CPU).points, 1e-6)
end)

function tests.test_order_and_inverse()
   local input, out = support.temporary "in.npz", support.temporary "out.npy"
   vk.save(input, {points = vk.tensor({{1, 3, 0}}, CPU), quat = vk.tensor({0, 0, 1, 1}, CPU),
      trans = vk.tensor({1, 1, 1}, {device = "cpu", dtype = "float64"})})
   run("cpu", "--input", input, "--out", out, "--order", "xyzw", "--inverse")
   support.assert_close(vk.load(out, CPU), {{2, 0, -1}}, 1e-15)
end

function tests.test_a_scan_through_a_chain_and_back()
   local scan = support.temporary("scan.ply", SCAN .. "1 0 0 1 0 0 200\n")
   local mount = support.temporary("mount.txt", "0 -1 0 1\n1 0 0 0\n0 0 1 0\n")
   local path = support.temporary("path.txt",
      "1700000000 456789 5432109 0 0 0 0 1\n1700000001 456790 5432110 0 0 0 1 0\n")
   local function move(...)
      return run("cpu", "--pose", mount, "--pose", path, "--time", "1700000000.5", "--cloud", scan, ...)
   end
   move("--out", scan)
   local cloud = vk.pose.read_cloud(scan, CPU)
   support.assert_close(cloud.points, {{456788.5, 5432110.5, 0}}, 1e-14)
   support.assert_close(cloud.normals, {{-1, 0, 0}})
   support.assert_equal(cloud.fields.red, {200})
   local raw = support.temporary "back.bin"
   lu.assertStrContains(move("--inverse", "--out", raw).stderr, "cannot hold normal_x, normal_y, normal_z, red")
   support.assert_close(vk.pose.read_cloud(raw, CPU).points, {{1, 0, 0}})
end

support.on_devices(tests, "a_real_scan", function(device)
   local source, matrix = support.case "public/clouds/source.ply", support.case "public/clouds/T_target_source.txt"
   local moved, back, numbers = support.temporary "moved.ply", support.temporary "back.ply", {}
   run(device, "--cloud", source, "--pose", matrix, "--out", moved)
   for word in support.read(matrix):gmatch "%S+" do numbers[#numbers + 1] = tonumber(word) end
   local written = vk.tensor(numbers, {device = "cpu", dtype = "float64"}):reshape {4, 4}
   local before, after = vk.pose.read_cloud(source, CPU), vk.pose.read_cloud(moved, CPU)
   local wanted = before.points:to "float64":matmul(written[{{1, 3}, {1, 3}}]:transpose(1, 2)) + written[{{1, 3}, 4}]
   local miss = support.relative_error(after.points, wanted)
   lu.assertTrue(miss < 1e-6, miss)
   lu.assertTrue(after.fields.scalar_intensity:bytes() == before.fields.scalar_intensity:bytes())
   vk.pose.write_cloud(back, after)
   lu.assertTrue(support.read(back) == support.read(moved))
   run(device, "--cloud", moved, "--pose", matrix, "--inverse", "--out", back)
   local round_trip = support.relative_error(vk.pose.read_cloud(back, CPU).points, before.points)
   lu.assertTrue(round_trip < 1e-6, round_trip)
   print(device, miss, round_trip)
end)

function tests.test_mistakes_get_one_line()
   local scan, out = support.temporary("scan.ply", SCAN .. "1 0 0 1 0 0 200\n"), support.temporary "out.ply"
   local matrix = support.temporary("far.txt", "1 0 0 5432109.876\n0 1 0 0\n0 0 1 0\n")
   local path = support.temporary("path.txt", "10 0 0 0 0 0 0 1\n11 2 0 0 0 0 0 1\n")
   for message, words in pairs {
      ["--cloud needs --pose"] = {"--cloud", scan, "--out", out},
      ["--pose needs --cloud"] = {"--pose", matrix},
      ["--input needs --out"] = {"--input", INPUT},
      ["one of 'float32', 'float64'"] = {"--dtype", "bfloat16"},
      ["--time needs a number"] = {"--time", "noon"},
      ["no tensor named 'quat'"] = {"--input", EXPECTED, "--out", out},
      ["is a trajectory: give --time"] = {"--cloud", scan, "--pose", path, "--out", out},
      ["--time needs a trajectory"] = {"--cloud", scan, "--pose", matrix, "--time", "1", "--out", out},
      ["runs from 10 to 11"] = {"--cloud", scan, "--pose", path, "--time", "12", "--out", out},
      ["a .bin holds float32"] = {"--cloud", scan, "--pose", matrix, "--out", out .. ".bin"},
      ["the time -1.5 is outside"] = {"--cloud", scan, "--pose", path, "--time", "-1.5", "--out", out},
      ["--out would overwrite --input"] = {"--input", path, "--out", path},
      ["No such file"] = {"--cloud", out, "--pose", matrix, "--out", out},
   } do
      support.assert_refused(support.command("pose", "--device", "cpu", table.unpack(words)), message)
   end
end

return tests
