-- vk.load on files that are damaged, past a limit, or that claim more than they hold.
local lu = require "luaunit"
local vk = require "vlakern"
local formats = require "tests.formats.support"
local support = require "tests.support"

local tests = {}

local function refused(text, bytes)
   support.assert_no_leak(support.assert_raises, text, vk.load, support.temporary("file", bytes))
end

function tests.test_npy()
   refused("it needs 4000000000000 more bytes and has 4", formats.npy("'<f4'", "1000000, 1000000", "1234"))
   refused("is too large", formats.npy("'<f4'", "4611686018427387904, 4", ""))
   refused("is too large", formats.npy("'<f4'", "0, 4611686018427387904, 4", ""))
   refused("not a list of sizes", formats.npy("'<f4'", "99999999999999999999,", ""))
   refused("the header is damaged", formats.npy("'<f4'", "-1,", ""))
   refused("9 axes, and the limit is 8", formats.npy("'<f4'", ("1,"):rep(9), "1234"))
   refused("the limit is 10000", "\x93NUMPY\2\0\255\255\255\255")
   refused("'<c8' is not supported", formats.npy("'<c8'", "1,", "12345678"))
   refused("arrays of records", formats.npy("[('x', '<f4')]", "1,", "1234"))
   refused("int64 cannot hold", formats.npy("'<u8'", "1,", string.pack("<i8", math.mininteger)))
   refused("strings are supported only", formats.npy("'|S0'", "1000000000,", ""))
end

function tests.test_safetensors()
   local function entry(name, shape, offsets)
      return ('"%s":{"dtype":"F32","shape":[%s],"data_offsets":[%s]}'):format(name, shape, offsets)
   end
   local function file(data, ...) return formats.safetensors("{" .. table.concat({...}, ",") .. "}", data) end
   refused("it has 4 of 4000000000000 bytes", file("1234", entry("a", "1000000000000", "0,4000000000000")))
   refused("its shape needs 8 bytes, and data_offsets gives 4", file("1234", entry("a", "2", "0,4")))
   refused("overlaps", file("1234", entry("a", "1", "0,4"), entry("b", "1", "0,4")))
   refused("duplicate object key", file("12345678", entry("a", "1", "0,4"), entry("a", "1", "4,8")))
   refused("4 bytes follow", file("12345678", entry("a", "1", "0,4")))
   refused("not a list of sizes", file("1234", entry("a", "1.5", "0,4")))
   refused("'F8_E4M3' is not supported", file("1", '"a":{"dtype":"F8_E4M3","shape":[1],"data_offsets":[0,1]}'))
   refused("nested more than 32 deep", file("", '"a":' .. ("["):rep(100) .. ("]"):rep(100)))
   refused("the limit is 16777216", string.pack("<i8", 16777217) .. "{}")
end

function tests.test_zip()
   local bytes = formats.zip {"a.npy", formats.npy("'<f4'", "2,", "ABCDEFGH")}
   refused("CRC error", (bytes:gsub("ABCD", "ABCE")))
   refused("damaged or cut short", bytes:sub(1, -30))
   local size_at = bytes:find "PK\1\2" + 24
   refused("claims more bytes than the archive holds",
      bytes:sub(1, size_at - 1) .. string.pack("<I4", 1 << 31) .. bytes:sub(size_at + 4))
end

local function checkpoint(pickle, ...)
   return formats.zip {"x/data.pkl", "\x80\2" .. pickle .. ".", "x/data/0", string.pack("<ffff", 1, 2, 3, 4), ...}
end

local function pickled_tensor(offset, shape, strides)
   local function counts(list)
      local values = {}
      for i, count in ipairs(list) do values[2 * i - 1], values[2 * i] = "J", count end
      return "(" .. string.pack(("<c1i4"):rep(#list), table.unpack(values)) .. "t"
   end
   return "ctorch._utils\n_rebuild_tensor_v2\n((\x8C\7storagectorch\nFloatStorage\n\x8C\0010\x8C\3cpuK\4tQ"
      .. string.pack("<c1i4", "J", offset) .. counts(shape) .. counts(strides) .. "\x89}tR"
end

function tests.test_pytorch_views_stay_inside_their_storage()
   support.assert_equal(vk.load(support.temporary("a.pt", checkpoint(pickled_tensor(1, {2}, {2})))), {2, 4})
   local turned = checkpoint(pickled_tensor(0, {2, 1, 2}, {1, 7, 2}))
   support.assert_equal(vk.load(support.temporary("a.pt", turned)), {{{1, 3}}, {{2, 4}}})
   refused("past the end of its storage", checkpoint(pickled_tensor(2, {2}, {2})))
   refused("description is damaged", checkpoint(pickled_tensor(-1, {2}, {1})))
   refused("sizes or strides are damaged", checkpoint(pickled_tensor(3, {2}, {-1})))
   refused("not in the archive", formats.zip {"x/data.pkl", pickled_tensor(0, {2}, {1}) .. "."})
   local members = {"x/data.pkl", pickled_tensor(0, {2000, 2000, 2000}, {1, 1, 1}) .. ".", "x/data/0", ("0"):rep(24000)}
   refused("over 16 times the size of the file", formats.zip(members))
end

function tests.test_a_schedulers_counter_is_a_dict()
   local bytes = checkpoint "ccollections\nCounter\n}K\30K\1s\x85R"
   lu.assertEquals(vk.load(support.temporary("a.pt", bytes)), {["30"] = 1})
end

function tests.test_objects_alone_are_refused_with_a_remedy()
   refused("'torch_geometric.nn.conv.GATConv', which is never run: save a model's state_dict()",
      checkpoint "ctorch_geometric.nn.conv\nGATConv\n")
   refused("it has no tensors, only x (numpy.ndarray)", checkpoint "}\x8C\1xcnumpy\nndarray\n)Rs")
end

function tests.test_big_endian_pytorch()
   local bytes = formats.zip {"x/data.pkl", pickled_tensor(0, {2}, {1}) .. ".", "x/data/0", string.pack(">ff", 1, 2),
      "x/byteorder", "big"}
   support.assert_equal(vk.load(support.temporary("a.pt", bytes)), {1, 2})
end

function tests.test_pickles()
   refused("'fractions.Fraction', which is never run", checkpoint "cfractions\nFraction\nK\1K\2\x86R")
   refused("nested more than 32 deep", checkpoint "]q\0h\0a")
   -- Each list holds the one before it twice.
   refused("more than 1000000 values", checkpoint("]q\0" .. ("h\0\x86q\0"):rep(30)))
   refused("more than 2000000 containers", checkpoint(("]"):rep(2000001)))
   refused("the limit is 16777216", checkpoint(("N"):rep(16 << 20)))
   refused("over 1000 bytes long", checkpoint("}X" .. string.pack("<s4", ("k"):rep(1001)) .. "K\1s"))
   refused("two values are named 'a.b'", checkpoint "}\x8C\3a.bK\1s\x8C\1a}\x8C\1bK\2ss")
   refused("cut short", checkpoint "X\255\255\255\127")
end

-- Seeded fuzzing

local function mutate(bytes)
   for _ = 1, math.random(3) do
      local at, kind = math.random(math.max(#bytes, 1)), math.random(5)
      local new = kind == 1 and "" or kind == 2 and "\255" or kind == 3 and tostring(math.random(0, 9))
         or string.char(math.random(0, 255))
      bytes = bytes:sub(1, at - 1) .. new .. bytes:sub(kind == 5 and at or at + 1)
   end
   return bytes
end

-- Whether it loaded. Anything but an answer or an error about this file fails the test.
local function survives(path)
   local loaded, message = pcall(support.notes, vk.scope, function() vk.load(path, {device = "cpu"}) end)
   if not loaded then lu.assertStrContains(message, "vlakern.load: " .. path .. ": ") end
   if not loaded then lu.assertNotStrContains(message, "\n") end
   return loaded
end

local ROUNDS = tonumber(os.getenv "VLAKERN_FUZZ_ROUNDS") or 300

function tests.test_truncations_are_refused()
   local path = support.temporary "cut"
   for _, name in ipairs {"fortran.npy", "mixed.safetensors", "deflated.npz", "state.pt"} do
      local bytes = support.read(formats.sample(name))
      support.assert_no_leak(function()
         for length = 0, #bytes - 1, #bytes // ROUNDS + 1 do
            lu.assertFalse(survives(support.write(path, bytes:sub(1, length))), name .. " cut to " .. length)
         end
      end)
   end
end

function tests.test_mutated_files()
   math.randomseed(1)
   local path = support.temporary "mutated"
   for _, name in ipairs {"fortran.npy", "version2.npy", "mixed.safetensors", "kinds.npz", "stored.npz", "state.pt"} do
      local bytes = support.read(formats.sample(name))
      support.assert_no_leak(function()
         for _ = 1, ROUNDS do survives(support.write(path, mutate(bytes))) end
      end)
   end
end

-- An archive's checksums stop most mutations early, so these are made inside it.
function tests.test_mutated_members()
   math.randomseed(2)
   local path = support.temporary "mutated"
   for _, name in ipairs {"checkpoint.pt", "protocol4.pth", "kinds.npz", "objects4.pt", "pyg-data.pt"} do
      local members = formats.unzip(formats.sample(name))
      support.assert_no_leak(function()
         for _ = 1, ROUNDS do
            local changed = table.move(members, 1, #members, 1, {})
            local at = name == "kinds.npz" and 2 * math.random(#members // 2) or 2
            changed[at] = mutate(changed[at])
            survives(formats.write_zip(path, changed))
         end
      end)
   end
end

return tests
