-- Blocks at AlphaFold's widths, on the shapes and masks that tuned kernels get wrong. The CPU takes the small ones.
local lu = require "luaunit"
local vk = require "vlakern"
local cases = require "tests.evoformer.support"
local evoformer = require "vlakern.models.evoformer"
local seeded = require "vlakern.models.evoformer.seeded"
local support = require "tests.support"

local tests = {}

local ROUNDING = {float32 = 1e-5, bfloat16 = 1.5e-2}

-- Values that are exact in every type.
local function draw(shape, device) return vk.randn(shape, {device = device}):to "bfloat16":to "float32" end

local function random_mask(shape, device) return vk.rand(shape, {device = device}):lt(0.8):to "float32" end

local function assert_like_float32(weights, sequences, residues, device, label)
   local exact = evoformer.block(weights, {dtype = "float32", device = device})
   local inputs = {draw({sequences, residues, exact.c_m}, device), draw({residues, residues, exact.c_z}, device),
      random_mask({sequences, residues}, device), random_mask({residues, residues}, device)}
   -- A pair that no sequence covers gains 1000 biases, and would hide the others.
   inputs[3][1]:fill_(1)
   local m, z = evoformer.block(weights, {dtype = "bfloat16", device = device})(table.unpack(inputs))
   local exact_m, exact_z = exact(table.unpack(inputs))
   label = ("%s %d x %d %s "):format(label, sequences, residues, device)
   cases.assert_within(m, exact_m, ROUNDING.bfloat16, label .. "m")
   cases.assert_within(z, exact_z, ROUNDING.bfloat16, label .. "z")
end

support.on_devices(tests, "lengths", function(device)
   vk.seed(1)
   local main, extra = seeded.block(nil, device), seeded.block(seeded.ALPHAFOLD_EXTRA, device)
   for _, size in ipairs {{1, 1}, {17, 1}, {1, 7}, {7, 17}, {257, 7}, {17, 43}, {43, 257}} do
      if device == "cuda" or math.max(size[1], size[2]) < 43 then
         vk.scope(assert_like_float32, main, size[1], size[2], device, "block")
         vk.scope(assert_like_float32, extra, size[1], size[2], device, "extra block")
      end
   end
end)

function tests.test_5120_extra_sequences()
   support.need_gpu()
   vk.seed(2)
   assert_like_float32(seeded.block(seeded.ALPHAFOLD_EXTRA, "cuda"), 5120, 43, "cuda", "extra block")
end

-- Inputs with `m` and `z` in their corners, and masked noise around them.
local function padded(m, z, sequences, residues)
   local device, in_m, in_z = m:device(), {{1, #m}, {1, #z}}, {{1, #z}, {1, #z}}
   local wide_m = 9 * draw({sequences, residues, m:size(3)}, device)
   local wide_z = 9 * draw({residues, residues, 128}, device)
   local msa_mask = vk.zeros({sequences, residues}, {device = device})
   local pair_mask = vk.zeros({residues, residues}, {device = device})
   wide_m[in_m], wide_z[in_z], msa_mask[in_m], pair_mask[in_z] = m, z, 1, 1
   return wide_m, wide_z, msa_mask, pair_mask
end

-- What `stack` makes of the corners.
local function run_padded(stack, m, z, sequences, residues)
   local wide_m, wide_z = stack(padded(m, z, sequences, residues))
   return wide_m[{{1, #m}, {1, #z}}], wide_z[{{1, #z}, {1, #z}}]
end

support.on_devices(tests, "padding_changes_nothing", function(device)
   vk.seed(3)
   local sequences, residues = 13, device == "cuda" and 61 or 9
   for _, widths in ipairs {seeded.ALPHAFOLD, seeded.ALPHAFOLD_EXTRA} do
      local block = evoformer.block(seeded.block(widths, device), {device = device})
      local m, z = draw({sequences, residues, widths.c_m}, device), draw({residues, residues, 128}, device)
      local alone = {block(m, z)}
      local first = {run_padded(block, m, z, sequences + 6, 2 * residues + 9)}
      local second = {run_padded(block, m, z, sequences + 6, 2 * residues + 9)}
      for i, name in ipairs {"m", "z"} do
         local label = ("padded, c_m %d, %s %s"):format(widths.c_m, device, name)
         cases.assert_within(first[i], alone[i], ROUNDING[block.dtype], label)
         lu.assertTrue(first[i]:eq(second[i]):all():item(), label .. " depends on the padding's values")
      end
   end
end)

support.on_devices(tests, "a_batch_is_its_members", function(device)
   vk.seed(4)
   local sequences, residues = 9, device == "cuda" and 43 or 7
   for _, widths in ipairs {seeded.ALPHAFOLD, seeded.ALPHAFOLD_EXTRA} do
      local block = evoformer.block(seeded.block(widths, device), {device = device})
      local m, z = draw({2, sequences, residues, widths.c_m}, device), draw({2, residues, residues, 128}, device)
      local msa_mask = random_mask({2, sequences, residues}, device)
      local pair_mask = random_mask({2, residues, residues}, device)
      msa_mask[{{}, 1}] = 1
      local together = {block(m, z, msa_mask, pair_mask)}
      for member = 1, 2 do
         local alone = {block(m[member], z[member], msa_mask[member], pair_mask[member])}
         for i, name in ipairs {"m", "z"} do
            cases.assert_within(together[i][member], alone[i], ROUNDING[block.dtype],
               ("member %d, c_m %d, %s %s"):format(member, widths.c_m, device, name))
         end
      end
   end
end)

-- Padded pairs gain 1000 biases a block, and so pass float16's largest number.
support.on_devices(tests, "float16_padding_through_48_blocks", function(device)
   vk.seed(5)
   local block, weights = seeded.block(nil, device), {}
   block["outer_product_mean.linear_out.bias"]:mul_(10)
   local blocks = device == "cuda" and 48 or 1
   for i = 0, blocks - 1 do
      for name, tensor in pairs(block) do weights[("blocks.%d.%s"):format(i, name)] = tensor end
   end
   local stack = evoformer.stack(weights, {dtype = "float16", device = device})
   local function all_48(m, z, ...)
      for _ = 1, 48 // blocks do m, z = stack(m, z, ...) end
      assert(z:abs():amax():item() > 6e4, "the padding did not reach the limit")
      return m, z
   end
   local residues = device == "cuda" and 43 or 3
   local m, z = run_padded(all_48, draw({3, residues, 256}, device), draw({residues, residues, 128}, device), 4,
      residues + 2)
   lu.assertTrue(m:abs():lt(1e4):all():item() and z:abs():lt(1e4):all():item())
end)

return tests
