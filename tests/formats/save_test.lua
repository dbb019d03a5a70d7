local lu = require "luaunit"
local vk = require "vlakern"
local files = require "vlakern.formats.files"
local formats = require "tests.formats.support"
local support = require "tests.support"

local tests = {}

local function listing(path)
   return support.output {"ls", "-A", path:match "^(.*)/"}
end

support.on_devices(tests, "round_trip", function(device)
   for _, dtype in ipairs(support.dtypes) do
      local t = vk.arange(0, 23, {device = device}):reshape(2, 3, 4):to(dtype)
      local tensors = {whole = t, turned = t:transpose(1, 3), expanded = t[1][2]:expand(2, 4), scalar = t[2][2][2],
         empty = vk.zeros({0, 3}, {dtype = dtype, device = device}), ['é "quoted" a//b'] = t[2]}
      for _, extension in ipairs(dtype == "bfloat16" and {"safetensors"} or {"safetensors", "npz"}) do
         local path = support.temporary("a." .. extension)
         vk.save(path, tensors)
         local loaded = vk.load(path, {device = device})
         for name, tensor in pairs(tensors) do
            lu.assertEquals(loaded[name]:dtype(), dtype)
            support.assert_equal(loaded[name], tensor, name)
         end
      end
   end
end)

function tests.test_npy_is_what_numpy_writes()
   local path = support.temporary "a.npy"
   for _, name in ipairs {"float32.npy", "float16.npy"} do
      vk.save(path, vk.load(formats.sample(name)))
      lu.assertEquals(support.read(path), support.read(formats.sample(name)))
   end
end

function tests.test_safetensors_layout()
   local path = support.temporary "a.safetensors"
   vk.save(path, {a = vk.tensor({7}, {dtype = "uint8"}), layer = {b = vk.tensor {1.5}}})
   local header = '{"layer.b":{"dtype":"F32","shape":[1],"data_offsets":[0,4]},'
      .. '"a":{"dtype":"U8","shape":[1],"data_offsets":[4,5]}}'
   lu.assertEquals(support.read(path), formats.safetensors(header, string.pack("<fB", 1.5, 7)))
end

function tests.test_an_npz_does_not_record_when_it_was_written()
   local path = support.temporary "a.npz"
   vk.save(path, {x = vk.ones {1}})
   lu.assertEquals(support.read(path):sub(11, 14), support.read(formats.sample "stored.npz"):sub(11, 14))
end

function tests.test_a_view_is_written_at_its_own_size()
   local path = support.temporary "a.npy"
   vk.save(path, vk.zeros {1000, 1000}[{{1, 2}, {1, 3}}])
   lu.assertEquals(#support.read(path), 128 + 2 * 3 * 4)
end

function tests.test_no_tensors()
   for _, name in ipairs {"a.npz", "a.safetensors"} do
      local path = support.temporary(name)
      vk.save(path, {})
      lu.assertEquals(vk.load(path), {})
   end
end

function tests.test_mistakes_leave_the_old_file()
   local t, freed, cycle = vk.ones {2}, vk.ones {2}, {}
   freed:free()
   cycle.inner = cycle
   for _, mistake in ipairs {
      {"a.npz", {x = t:to "bfloat16"}, "'x' is bfloat16"},
      {"a.npy", {x = t}, "must be a tensor"},
      {"a.npz", t, "a table of tensors by name"},
      {"a.pt", {x = t}, "must end in .safetensors, .npz or .npy"},
      {"a.safetensors", {x = t, step = 3}, "'step' must be a tensor, got 3"},
      {"a.safetensors", {x = freed}, "'x' was freed"},
      {"a.safetensors", {t}, "a name must be a string"},
      {"a.safetensors", {["\255"] = t}, "must be UTF-8"},
      {"a.safetensors", {["a.b"] = t, a = {b = t}}, "two tensors are named 'a.b'"},
      {"a.safetensors", {__metadata__ = t}, "reserves the name"},
      {"a.safetensors", cycle, "nested more than 32 deep"},
   } do
      local path = support.temporary(mistake[1], "old")
      support.assert_raises(mistake[3], vk.save, path, mistake[2])
      lu.assertEquals({support.read(path), listing(path)}, {"old", mistake[1] .. "\n"})
   end
   support.assert_raises("cannot write: No such file", vk.save, support.temporary "missing/a.npy", t)
   local folder = support.temporary "folder.npy"
   support.output {"mkdir", folder}
   support.assert_raises("cannot write: Is a directory", vk.save, folder, t)
end

-- A limit on the size of files fails a write as a full disk does. The small tensor fails only when it is flushed.
function tests.test_a_failed_write_is_reported_and_leaves_the_old_file()
   for _, name in ipairs {"a.safetensors", "a.npz", "a.npy"} do
      for _, count in ipairs {500, 100000} do
         local path = support.temporary(name, "old")
         local script = ("local vk = require 'vlakern' local t = vk.ones({%d}, {device = 'cpu'}) vk.save(%q, %s)")
            :format(count, path, name == "a.npy" and "t" or "{t = t}")
         local result = support.run {"sh", "-c", 'trap "" XFSZ; ulimit -f 2; exec "$@"', "sh", support.lua, "-e",
            script, env = {LUA_PATH = package.path, LUA_CPATH = package.cpath}}
         lu.assertStrContains(result.stderr, name .. ": cannot write: File too large")
         lu.assertEquals({support.read(path), listing(path)}, {"old", name .. "\n"})
      end
   end
end

function tests.test_replacing_keeps_links_and_permissions()
   for _, extension in ipairs {".safetensors", ".npz"} do
      local target, link = support.temporary("target" .. extension, "old"), support.temporary("link" .. extension)
      support.output {"chmod", "640", target}
      support.output {"ln", "-s", target, link}
      vk.save(link, {x = vk.ones {1}})
      support.assert_equal(vk.load(target).x, {1})
      lu.assertEquals(support.output {"stat", "-c", "%a", target}, "640\n")
   end
end

function tests.test_a_dangling_link_is_followed()
   local folder = support.temporary_folder()
   support.output {"mkdir", folder .. "/runs"}
   support.output {"ln", "-s", "runs/latest.npy", folder .. "/out.npy"}
   support.output {"ln", "-s", "7.npy", folder .. "/runs/latest.npy"}
   vk.save(folder .. "/out.npy", vk.ones {1})
   support.assert_equal(vk.load(folder .. "/runs/7.npy"), {1})
   lu.assertEquals(support.output {"readlink", folder .. "/out.npy"}, "runs/latest.npy\n")
   support.output {"ln", "-s", "loop.npy", folder .. "/loop.npy"}
   support.assert_raises("Too many levels of symbolic links", vk.save, folder .. "/loop.npy", vk.ones {1})
end

function tests.test_the_old_file_stands_until_the_new_one_is_whole()
   local path = support.temporary("a.txt", "old")
   files.replace(path, function(write)
      write(("new"):rep(10000))
      lu.assertEquals(support.read(path), "old")
   end)
   lu.assertEquals({#support.read(path), listing(path)}, {30000, "a.txt\n"})
end

function tests.test_text_as_windows_saves_it()
   local function read(bytes) return files.read_text(support.temporary("a.txt", bytes)) end
   lu.assertEquals(read "\xEF\xBB\xBFa\r\nb\rc\n\r\n", "a\nb\nc\n\n")
   support.assert_raises("UTF-16", read, "\xFF\xFEa\0")
end

-- Lua's interpreter raises Ctrl-C from a hook, as this does, at the first return after the signal.
function tests.test_an_interrupt_as_the_draft_is_made_leaves_none()
   local folder, internal = support.temporary_folder(), require "vlakern.internal"
   debug.sethook(function()
      if debug.getinfo(2, "f").func == internal.create_draft then error "interrupted!" end
   end, "r")
   local _, message = pcall(vk.save, folder .. "/t.npy", vk.ones {1})
   debug.sethook()
   lu.assertStrContains(message, "interrupted!")
   lu.assertEquals(internal.list_folder(folder), {})
end

return tests
