-- One block whose z passes 2^31 elements.
local vk = require "vlakern"
local evoformer = require "vlakern.models.evoformer"
local seeded = require "vlakern.models.evoformer.seeded"
local support = require "tests.support"

local tests = {}

-- The masks leave a sample of the residues, so their results must be those of a block over the sample alone.
function tests.test_4200_residues_cuda()
   support.need_gpu()
   if not pcall(function() vk.zeros({48 << 30}, {dtype = "uint8", device = "cuda"}):free() end) then
      support.skip "the GPU has under 48 GiB free"
   end
   vk.memory.trim {device = "cuda"}
   local residues, sequences, like = 4200, 5, {dtype = "bfloat16", device = "cuda"}
   local weights = seeded.block(nil, "cuda")
   local sample = vk.cat({vk.arange(1, 3900, 163, {device = "cuda"}), vk.arange(3993, 4200, 9, {device = "cuda"})}, 1)
   local function pairs_of(z) return z:index_select(1, sample):index_select(2, sample) end
   local seen = sample:one_hot(residues, {dtype = "float32"}):sum(1)
   local m, z = vk.randn({sequences, residues, 256}, like), vk.randn({residues, residues, 128}, like)
   assert(z:numel() > 1 << 31)

   local got_m, got_z = evoformer.block(weights, like)(m, z, seen:expand(sequences, -1), seen:unsqueeze(2) * seen)
   local exact = evoformer.block(weights, {dtype = "float32", device = "cuda"})
   local expected_m, expected_z = exact(m:index_select(2, sample), pairs_of(z))
   support.assert_within(got_m:index_select(2, sample), expected_m, 1.5e-2, "m")
   got_z = pairs_of(got_z)
   for row = 1, #sample do support.assert_within(got_z[row], expected_z[row], 1.5e-2, "z, sampled row " .. row) end
end

return tests
