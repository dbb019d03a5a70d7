-- One block against OpenFold's answers.
local lu = require "luaunit"
local vk = require "vlakern"
local cases = require "tests.evoformer.support"
local evoformer = require "vlakern.models.evoformer"
local support = require "tests.support"

local tests = {}

local function load_case(name)
   local stem = name == "full" and support.case "evoformer/full" or cases.path(name)
   local function part(kind) return cases.load(("%s.%s.safetensors"):format(stem, kind)) end
   return part "weights", part "input", part "expected"
end

for _, name in ipairs {"small", "padded", "multimer", "full"} do
   support.on_devices(tests, name, function(device)
      local weights, input, expected = load_case(name)
      for _, dtype in ipairs(support.floats) do
         local block = evoformer.block(weights, {dtype = dtype, device = device, opm_first = name == "multimer"})
         local m, z = block(input.m, input.z, input.msa_mask, input.pair_mask)
         lu.assertEquals({m:dtype(), z:dtype(), m:device(), z:device()}, {dtype, dtype, device, device})
         local bound, label = cases.BLOCK_TOLERANCE[dtype], ("%s %s %s "):format(name, device, dtype)
         cases.assert_within(m, expected.m, bound, label .. "m")
         cases.assert_within(z, expected.z, bound, label .. "z")
         if name == "padded" then
            cases.assert_within(m[{{1, -2}, {1, -4}}], expected.m[{{1, -2}, {1, -4}}], bound, label .. "m's corner")
            cases.assert_within(z[{{1, -4}, {1, -4}}], expected.z[{{1, -4}, {1, -4}}], bound, label .. "z's corner")
         end
      end
   end)
end

-- The residual hides a fault in a small update. Padded pairs are so large that float32 rounds their updates away.
support.on_devices(tests, "each_sublayer", function(device)
   for name, real in pairs {small = {1, -1}, padded = {1, -4}} do
      local weights, input, expected = load_case(name)
      local s = {}
      for key, tensor in pairs(input) do s[key] = tensor:to("float32", device) end
      for _, sublayer in ipairs(evoformer.block(weights, {dtype = "float32", device = device}).sublayers) do
         local before, part = s[sublayer.updates], sublayer.updates == "z" and {real, real} or {}
         s[sublayer.updates] = sublayer.run(s)
         support.assert_within((s[sublayer.updates] - before)[part], expected["update." .. sublayer.name][part], 1e-5,
            name .. " " .. sublayer.name)
      end
   end
end)

support.on_devices(tests, "inputs_are_left_as_they_were", function(device)
   local weights, input = load_case "small"
   local block = evoformer.block(weights, {device = device})
   local m, z = input.m:to(block.dtype, device):clone(), input.z:to(block.dtype, device):clone()
   support.assert_no_leak(function() block(m, z) end)
   support.assert_equal(m, input.m)
   support.assert_equal(z, input.z)
end)

support.on_devices(tests, "absent_masks_hide_nothing", function(device)
   local weights, input = load_case "small"
   local block = evoformer.block(weights, {device = device})
   local m, z = block(input.m, input.z)
   local masked_m, masked_z = block(input.m, input.z, vk.full({5, 11}, true), vk.ones {11, 11})
   support.assert_equal(m, masked_m)
   support.assert_equal(z, masked_z)
end)

function tests.test_bad_weights_are_named()
   local weights, name = load_case "small", "pair_stack.tri_mul_in.linear_b_g.bias"
   weights[name] = vk.zeros {3}
   support.assert_raises(name .. " must be [", evoformer.block, weights)
   weights[name] = nil
   support.assert_raises("the weights have no " .. name, evoformer.block, weights)
   support.assert_raises("dtype must be float32, bfloat16, float16 or float64", evoformer.block, weights,
      {dtype = "int32"})
end

function tests.test_bad_inputs_are_named()
   local weights, input = load_case "small"
   local block = evoformer.block(weights)
   support.assert_raises("m must be [..., sequences, residues, 24], got [11, 11, 20]", block, input.z, input.z)
   support.assert_raises("z must be [11, 11, 20], got [5, 11, 24]", block, input.m, input.m)
   support.assert_raises("z must be a tensor, got nil", block, input.m)
   support.assert_raises("msa_mask must be [5, 11], got [11, 11]", block, input.m, input.z, input.pair_mask)
   support.assert_raises("m must not be empty", block, vk.zeros {0, 11, 24}, input.z)
end

return tests
