-- Writes tests/data/release/. Only the first release may run it: in a checkout of commit 37376ab,
--    ./run repl PATH/tests/data/make/release.lua PATH/tests/data/release
-- Loaded as a module, it gives the values that the files hold.
local vk = require "vlakern"

local function tensor(values, dtype)
   return vk.tensor(values, {dtype = dtype, device = "cpu"})
end

local tensors = {
   float64 = tensor({{0.1, -1e300}, {3, 1e-300}}, "float64"),
   float32 = tensor({{1.5, -2, 3}, {4, 5, 1e30}}, "float32"),
   float16 = tensor({0.5, -65504}, "float16"),
   int64 = tensor({math.mininteger, math.maxinteger}, "int64"),
   int32 = tensor({-7, 1 << 30}, "int32"),
   uint8 = tensor({0, 255}, "uint8"),
   bool = tensor({true, false, true}, "bool"),
   ["nested.scalar"] = tensor(2.5, "float32"),
   ["nested.transposed"] = tensor({{1, 2, 3}, {4, 5, 6}}, "int32"):t(),
   empty = vk.zeros({0, 3}, {device = "cpu"}),
}
local with_bfloat16 = {bfloat16 = tensor({1.5, -2 ^ 100}, "bfloat16")}
for name, value in pairs(tensors) do with_bfloat16[name] = value end

local points = tensor({{1.5, -2.25, 3}, {0.1, 5, -6}}, "float32")
local scan = {points = points, fields = {intensity = tensor({0.25, 0.7}, "float32")}}
local cloud = {
   points = tensor({{4500000.125, -2.25, 3}, {0.1, 5, -6}}, "float64"),
   normals = tensor({{0, 0, 1}, {0.6, 0.8, 0}}, "float32"),
   fields = {intensity = scan.fields.intensity, red = tensor({0, 255}, "uint8"), label = tensor({-1, 7}, "int32")},
}

local files = {
   saved = {["tensors.safetensors"] = with_bfloat16, ["tensors.npz"] = tensors, ["tensor.npy"] = tensors.float32},
   clouds = {["binary.ply"] = cloud, ["ascii.ply"] = cloud, ["cloud.safetensors"] = cloud, ["scan.bin"] = scan,
      ["scan.npy"] = scan},
}

local folder = ...
if folder == "tests.data.make.release" then return files end
for name, value in pairs(files.saved) do vk.save(folder .. "/" .. name, value) end
for name, value in pairs(files.clouds) do
   assert(#vk.pose.write_cloud(folder .. "/" .. name, value, {ascii = name == "ascii.ply"}) == 0)
end
