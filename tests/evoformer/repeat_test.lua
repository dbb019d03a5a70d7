-- A race in a kernel can spoil one tile in thousands. At a size that fills the card, repeats must give the same bits.
local vk = require "vlakern"
local evoformer = require "vlakern.models.evoformer"
local seeded = require "vlakern.models.evoformer.seeded"
local support = require "tests.support"

local tests = {}

local function check_sublayers(dtype, bound, widths, sequences, residues)
   local weights = seeded.block(widths, "cuda")
   local block = evoformer.block(weights, {dtype = dtype, device = "cuda"})
   local exact = evoformer.block(weights, {dtype = "float32", device = "cuda"})
   local function random(...) return vk.randn({...}, {dtype = dtype, device = "cuda"}) end
   local s = {m = random(sequences, residues, block.c_m), z = random(residues, residues, block.c_z)}
   s.msa_mask = random(sequences, residues):gt(-1):to "float32"
   s.pair_mask = random(residues, residues):gt(-1):to "float32"
   local wide = {m = s.m:to "float32", z = s.z:to "float32", msa_mask = s.msa_mask, pair_mask = s.pair_mask}
   for i, sublayer in ipairs(block.sublayers) do
      vk.scope(function()
         local first, expected = sublayer.run(s), exact.sublayers[i].run(wide)
         local worst_row = ((first - expected):norm(-1) / expected:norm(-1)):amax():item()
         assert(worst_row < bound, ("%s: a row is off by %g"):format(sublayer.name, worst_row))
         local changed = vk.zeros({}, {dtype = "int64", device = "cuda"})
         for _ = 1, 100 do vk.scope(function() changed:add_(sublayer.run(s):ne(first):any()) end) end
         support.assert_equal(changed, 0, sublayer.name .. ", runs that differ")
      end)
   end
end

function tests.test_each_row_is_right_and_repeats_cuda()
   support.need_gpu()
   for dtype, bound in pairs {bfloat16 = 1.5e-2, float16 = 3e-3} do
      vk.scope(check_sublayers, dtype, bound, seeded.ALPHAFOLD, 128, 256)
      vk.scope(check_sublayers, dtype, bound, seeded.ALPHAFOLD, 301, 203)
      vk.scope(check_sublayers, dtype, bound, seeded.ALPHAFOLD_EXTRA, 700, 130)
   end
end

return tests
