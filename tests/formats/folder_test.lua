-- A model's folder, and loading into a type.
local lu = require "luaunit"
local vk = require "vlakern"
local formats = require "tests.formats.support"
local support = require "tests.support"
local weights = require "vlakern.weights"

local tests = {}

local INDEX = '{"metadata": {"total_size": 20}, "weight_map": {"a": "1.safetensors", "b": "2.safetensors"}}'

-- A table of tensors is saved, and a string written.
local function folder_of(contents)
   local folder = support.temporary_folder()
   for name, value in pairs(contents) do
      (type(value) == "table" and vk.save or support.write)(folder .. "/" .. name, value)
   end
   return folder
end

local function sharded(index, second)
   return folder_of {["model.safetensors.index.json"] = index, ["1.safetensors"] = {a = vk.tensor {1, 2}},
      ["2.safetensors"] = second or {b = vk.tensor {3, 4, 5}}}
end

support.on_devices(tests, "shards_are_joined", function(device)
   local folder = sharded(INDEX)
   for _, path in ipairs {folder, folder .. "/", folder .. "/model.safetensors.index.json"} do
      local loaded = vk.load(path, {device = device})
      lu.assertEquals({loaded.a:totable(), loaded.b:totable(), loaded.b:device()}, {{1, 2}, {3, 4, 5}, device})
   end
end)

function tests.test_safetensors_come_before_pytorchs_file()
   local pytorch = support.read(formats.awkward "k_head.pt")
   lu.assertEquals(weights.open(folder_of {["pytorch_model.bin"] = pytorch}):names(),
      weights.open(formats.awkward "k_head.pt"):names())
   local both = folder_of {["pytorch_model.bin"] = pytorch, ["model.safetensors"] = {x = vk.ones {1}}}
   lu.assertEquals(weights.open(both):names(), {"x"})
end

function tests.test_an_index_that_does_not_match_its_shards()
   support.assert_raises("3.safetensors: No such file", vk.load, sharded((INDEX:gsub('"2', '"3'))))
   support.assert_raises("it lists 'b', which is not in '2.safetensors'", vk.load, sharded(INDEX, {c = vk.ones {1}}))
   support.assert_raises("'a' is in two shards", vk.load, sharded(INDEX, {a = vk.ones {1}, b = vk.ones {1}}))
   support.assert_raises("must be a file beside the index, got '../2", vk.load, sharded((INDEX:gsub('"2', '"../2'))))
   support.assert_raises("it has no weight_map", vk.load, sharded "{}")
   support.assert_raises("it is not valid JSON", vk.load, sharded(INDEX:sub(1, 30)))
   support.assert_raises("the limit for JSON", vk.load, sharded(INDEX .. (" "):rep(16 << 20)))
   support.assert_raises("run git lfs pull", vk.load, sharded(INDEX, "version https://git-lfs.github.com/spec/v1\n"))
end

function tests.test_settings()
   local folder = folder_of {["model.safetensors"] = {["x.y"] = vk.ones {1}},
      ["config.json"] = '\xEF\xBB\xBF{"heads": 4,\r\n"eps": 1e-05, "scaling": null, "tied": false}'}
   for _, w in ipairs {weights.open(folder), weights.open(folder .. "/model.safetensors"):under "x"} do
      lu.assertEquals({w:config().heads, w:setting("eps", "number"), w:setting("scaling", "number", 2),
         w:setting("tied", "boolean", true), w:setting("absent", "boolean", false)}, {4, 1e-5, 2, false, false})
      support.assert_raises(folder .. "/config.json has no layers", w.setting, w, "layers", "integer")
      support.assert_raises("config.json: eps must be an integer, got 1e-05", w.setting, w, "eps", "integer")
   end
   lu.assertEquals(weights.open(folder, {config = {heads = 8}}):setting("heads", "integer"), 8)
   lu.assertEquals(weights.open(weights.open(folder), {dtype = "float16"}):config().heads, 4)
   local bare, drawn = weights.open(sharded(INDEX)), weights.random {}
   support.assert_raises("config.json: No such file", bare.config, bare)
   support.assert_raises("need the option config", drawn.config, drawn)
end

support.on_devices(tests, "floating_tensors_take_the_type", function(device)
   local paths = {formats.awkward "k_head.pt", support.temporary "a.npz", support.temporary "a.safetensors"}
   local saved = {small = vk.randn {3}, large = vk.randn {1100, 600}, none = vk.ones {0}, steps = vk.arange(300, 303)}
   vk.save(paths[2], saved)
   vk.save(paths[3], saved)
   for _, path in ipairs(paths) do
      local converted = vk.load(path, {dtype = "bfloat16", device = device})
      for name, t in pairs(vk.load(path, {device = device})) do
         local expected = t:dtype():find "float" and t:to "bfloat16" or t
         lu.assertEquals({converted[name]:dtype(), converted[name]:device()}, {expected:dtype(), device}, name)
         lu.assertTrue(converted[name]:bytes() == expected:bytes(), name)
      end
   end
   support.assert_raises("dtype must be float32, bfloat16, float16 or float64", vk.load, paths[2], {dtype = "int32"})
end)

function tests.test_the_files_own_type_takes_no_room()
   local path, place = support.temporary "a.safetensors", {device = "cpu"}
   vk.save(path, {x = vk.ones({4096, 1024}, place)})
   support.live_bytes()
   vk.memory.reset_peak(place)
   local before = vk.memory.stats(place).live
   vk.load(path, {dtype = "float16", device = "cpu"})
   lu.assertTrue(vk.memory.stats(place).peak - before < 12 << 20)
end

return tests
