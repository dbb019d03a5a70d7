-- vk.load on files that NumPy, safetensors and PyTorch wrote.
local lu = require "luaunit"
local vk = require "vlakern"
local formats = require "tests.formats.support"
local support = require "tests.support"

local tests = {}

local COUNTING = {{{0, 1, 2, 3}, {4, 5, 6, 7}, {8, 9, 10, 11}}, {{12, 13, 14, 15}, {16, 17, 18, 19}, {20, 21, 22, 23}}}

local function assert_tensor(tensor, values, dtype, device)
   lu.assertEquals({tensor:dtype(), tensor:device()}, {dtype, device})
   support.assert_equal(tensor, values)
end

local function assert_even_flags(flags)
   lu.assertEquals(flags:dtype(), "bool")
   lu.assertEquals(flags[2][3]:totable(), {true, false, true, false})
   lu.assertEquals(flags:sum():item(), 12)
end

support.on_devices(tests, "npy", function(device)
   for name, dtype in pairs {float32 = "float32", float16 = "float16", version2 = "float32", int16 = "int32",
      fortran = "int64", ["big-endian"] = "float64"} do
      assert_tensor(vk.load(formats.sample(name .. ".npy"), {device = device}), COUNTING, dtype, device)
   end
end)

support.on_devices(tests, "named_arrays", function(device)
   for _, name in ipairs {"stored.npz", "deflated.npz", "mixed.safetensors"} do
      local file = vk.load(formats.sample(name), {device = device})
      assert_tensor(file.a, COUNTING, "float32", device)
      assert_tensor(file.scalar, 2.5, "float64", device)
      lu.assertEquals(tostring(file.empty:shape()), "[0, 3]")
      lu.assertEquals(file.big:item(), (1 << 53) + 1)
      assert_even_flags(file.flags)
      lu.assertNil(file.__metadata__)
      if name == "mixed.safetensors" then assert_tensor(file.bf16, COUNTING, "bfloat16", device) end
   end
end)

support.on_devices(tests, "integers_widen", function(device)
   local file = vk.load(formats.sample "kinds.npz", {device = device})
   assert_tensor(file.int8, {-128, 127}, "int32", device)
   assert_tensor(file.int16, {-32768, 32767}, "int32", device)
   assert_tensor(file.uint16, {0, 65535}, "int32", device)
   assert_tensor(file.uint32, {0, 0xFFFFFFFF}, "int64", device)
   lu.assertEquals(file.uint64:totable(), {0, math.maxinteger})
end)

function tests.test_strings()
   local file = vk.load(formats.sample "kinds.npz")
   lu.assertEquals({file.bytes, file.text, file.names}, {"csr", "Ångström", {"a", "", "ccc"}})
end

support.on_devices(tests, "any_byte_is_true", function(device)
   local flags = vk.load(support.temporary("a.npy", formats.npy("'|b1'", "3,", "\0\2\255")), {device = device})
   lu.assertEquals(flags:sum():item(), 2)
end)

support.on_devices(tests, "state_dict", function(device)
   local file = vk.load(formats.sample "state.pt", {device = device})
   assert_tensor(file.a, COUNTING, "float32", device)
   assert_tensor(file["nested.bf16"], COUNTING, "bfloat16", device)
   assert_tensor(file["nested.parameter"], COUNTING, "float32", device)
   assert_tensor(file.view, {{{1, 13}, {5, 17}, {9, 21}}, {{2, 14}, {6, 18}, {10, 22}}, {{3, 15}, {7, 19}, {11, 23}}},
      "float32", device)
   lu.assertEquals(file.step, 3)
   assert_tensor(vk.load(formats.sample "tensor.pt", {device = device}), COUNTING, "float32", device)
end)

support.on_devices(tests, "checkpoint", function(device)
   for _, name in ipairs {"checkpoint.pt", "protocol4.pth"} do
      local file = vk.load(formats.sample(name), {device = device})
      assert_tensor(file["model.running_var"], {1, 1}, "float32", device)
      assert_tensor(file["model.num_batches_tracked"], 0, "int64", device)
      assert_tensor(file.row, COUNTING[2], "float32", device)
      assert_tensor(file.strided, {{{1, 2}, {9, 10}}, {{13, 14}, {21, 22}}}, "float32", device)
      assert_tensor(file.expanded, {{0, 1, 2, 3}, {0, 1, 2, 3}, {0, 1, 2, 3}}, "float32", device)
      assert_tensor(file.windows, {{0, 1, 2}, {1, 2, 3}, {2, 3, 4}}, "float32", device)
      assert_tensor(file.scalar, 2.5, "float64", device)
      assert_tensor(file.half, COUNTING, "float16", device)
      assert_tensor(file.int8, {-128, 127}, "int32", device)
      assert_tensor(file.uint16, {0, 65535}, "int32", device)
      assert_tensor(file["list.0"], {0, 1, 2, 3}, "float32", device)
      assert_even_flags(file.flags)
      lu.assertEquals(tostring(file.empty:shape()), "[0, 3]")
      lu.assertEquals({file["list.1.0"], file["list.1.1"], file["list.1.2"]}, {7, nil, -2.5})
      lu.assertEquals({file["state.0.name"], file["state.0.on"], file["size.2"]}, {"adam", false, 4})
      lu.assertEquals({file.large, file.seed}, {-(1 << 40), 2 ^ 64})
      file.tied:free()
      assert_tensor(file.again, COUNTING, "float32", device)
   end
end)

-- Several pieces long, with a last one that is not full.
local function large_arrays()
   local rows, columns = 3, 1200001
   local values = vk.arange(1, rows * columns, {dtype = "int32", device = "cpu"}):remainder(251):reshape {rows, columns}
   local shape, bytes = ("%d, %d"):format(rows, columns), values:to "uint8":bytes()
   local fortran = formats.npy("'<i4'", shape, ""):gsub("False", "True ") .. values:transpose(1, 2):bytes()
   return {
      {formats.npy("'<i4'", shape, values:bytes()), values}, {fortran, values},
      {formats.npy("'>i4'", shape, "\0\0\0" .. values:bytes():sub(1, -4)), values},
      {formats.npy("'|i1'", shape, bytes), values - values:ge(128):to "int32" * 256},
      {formats.npy("'|b1'", shape, bytes), values:ne(0)},
   }
end

support.on_devices(tests, "a_large_array_needs_little_beside_itself", function(device)
   for _, case in ipairs(large_arrays()) do
      for _, bytes in ipairs {case[1], formats.zip {"x.npy", case[1]}} do
         local path, place, expected = support.temporary("large", bytes), {device = device}, case[2]:bytes()
         collectgarbage()
         vk.memory.reset_peak(place)
         local before, loaded = vk.memory.stats(place).live, vk.load(path, place)
         lu.assertTrue(vk.memory.stats(place).peak - before < #expected + (3 << 20))
         lu.assertTrue((vk.is_tensor(loaded) and loaded or loaded.x):bytes() == expected)
      end
   end
end)

function tests.test_the_memory_limit_refuses_before_anything_is_unpacked()
   local path = support.temporary("big.npz", formats.zip {"x.npy", formats.npy("'|i1'", "8000000,", ("\0"):rep(8e6))})
   local result = support.script(([[
      local vk = require "vlakern"
      vk.memory.limit(1 << 24, {device = "cpu"})
      collectgarbage "stop"
      local before = collectgarbage "count"
      print(pcall(vk.load, %q, {device = "cpu"}))
      assert(collectgarbage "count" - before < 1000)]]):format(path))
   lu.assertEquals(result.stderr, "")
   lu.assertStrContains(result.stdout, "out of memory on cpu")
end

function tests.test_contents_decide_the_format()
   for _, name in ipairs {"state.pt", "stored.npz", "mixed.safetensors"} do
      local renamed = support.temporary("model weights.bin", support.read(formats.sample(name)))
      support.assert_equal(vk.load(renamed).a, COUNTING)
   end
end

function tests.test_python_objects_are_refused()
   support.assert_raises("pickled Python objects", vk.load, formats.sample "object.npy")
   support.assert_raises("'torch.nn.modules.linear.Linear'", vk.load, formats.sample "whole-module.pt")
   support.assert_raises("PyTorch before 1.6", vk.load, formats.sample "legacy.pt")
end

function tests.test_other_objects_are_passed_over_by_name()
   for _, name in ipairs {"objects2.pt", "objects4.pt"} do
      local said, file = support.notes(vk.load, formats.sample(name))
      support.assert_equal(file.weight, {{0, 1, 2}, {3, 4, 5}})
      file.weight = nil
      lu.assertEquals(file, {epoch = 3})
      for key in ("args best by_pair.? curve day device dtype fixed history loss seen"):gmatch "%S+" do
         lu.assertStrContains(said, " " .. key .. " (")
      end
      lu.assertStrContains(said, "args (argparse.Namespace)")
   end
   support.assert_raises("'adjacency' is a sparse", vk.load, formats.sample "sparse.pt")
end

function tests.test_pytorch_geometrics_files()
   local expected = vk.load(formats.awkward "data.pt")
   for _, name in ipairs {"d_processed.pt", "d_EdgeIndex.pt"} do
      local said, data = support.notes(vk.load, formats.awkward(name))
      support.assert_equal(data.x, expected.x)
      support.assert_equal(data.edge_index, expected.edge_index)
      lu.assertEquals(said, "")
   end
   support.assert_equal(vk.load(formats.sample "pyg-data.pt").edge_index, {{0}, {1}})
   local several = vk.load(formats.sample "pyg-two-graphs.pt")
   lu.assertNil(several.edge_index)
   support.assert_equal(several["graphs.edge_index"], {{0, 0}, {1, 1}})
   support.assert_equal(several["slices.x"], {0, 2, 4})
end

function tests.test_metadata_is_named_on_stderr_unless_someone_listens()
   local path = support.temporary("a.bin", formats.safetensors('{"__metadata__":{"format":"pt","crs":"1"}}', ""))
   local warning = "warning: " .. path .. ": passed over its metadata: crs\n"
   lu.assertEquals(support.script(("require 'vlakern'.load %q"):format(path)).stderr, "vlakern: " .. warning)
   local heard = {}
   local previous = vk.on_note(function(text, kind) heard = {kind, text} end)
   vk.load(path)
   vk.on_note(previous)
   lu.assertEquals(table.concat(heard, ": ") .. "\n", warning)
end

function tests.test_other_files_are_named_for_what_they_are()
   local function refused(text, bytes) support.assert_raises(text, vk.load, support.temporary("a.npz", bytes)) end
   refused("No such file", nil)
   refused("the file is empty", "")
   refused("Git LFS pointer", "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n")
   refused("not a safetensors, .npy, .npz or PyTorch file", "some text")
   refused("it is a web page", "<!DOCTYPE html>")
   refused("run gunzip", "\x1F\x8B\8")
   refused("it holds 'notes.txt'", formats.zip {"notes.txt", "text"})
   support.assert_raises("the folder has no model.safetensors", vk.load, support.temporary_folder())
   support.assert_raises("device must be cpu or cuda", vk.load, formats.sample "state.pt", {device = "gpu"})
end

function tests.test_errors_name_the_line_the_op_and_the_file()
   local message = support.assert_raises("", function() vk.load(formats.sample "object.npy") end)
   lu.assertStrMatches(message, ".*load_test.lua:%d+: vlakern.load: tests/data/files/object.npy: .*")
end

return tests
