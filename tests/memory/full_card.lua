-- Fills the GPU before each of several jobs, with tensors that are "live", "unreachable" or "freed".
-- It prints how each job ended, and fails if an answer is wrong or the GPU does not work afterwards.
local vk = require "vlakern"
local evoformer = require "vlakern.models.evoformer"
local seeded = require "vlakern.models.evoformer.seeded"
local support = require "tests.support"

local filling = ...

local function free_all(tensors)
   for _, t in ipairs(tensors) do t:free() end
end

-- The pool is left with small blocks, so that a job's own tensors fit and CUDA is the one to find no room.
local function fill_card()
   local spare, filler = {}, {}
   for shift = 5, 16 do
      for i = 0, 8 * 16 - 1 do spare[#spare + 1] = vk.empty({(8 + i % 8) << shift}, {dtype = "uint8"}) end
   end
   for shift = 33, 16, -1 do
      repeat
         local fits, t = pcall(vk.empty, {1 << shift}, {dtype = "uint8"})
         filler[#filler + 1] = fits and t or nil
      until not fits
   end
   free_all(spare)
   if filling == "freed" then free_all(filler) end
   return filling == "live" and filler or {}
end

local x = vk.randn {64, 64}

-- Each prepares a function that returns a tensor.
local JOBS = {
   {"first_product", function() return function() return x:matmul(x) end end},
   {"half_product", function() return function() return x:to "bfloat16":matmul(x:to "bfloat16") end end},
   {"large_result", function() return function() return vk.ones({1 << 28}):sum() end end},
   {"in_place", function() return function() return x:to "float64":add_(1) end end},
   {"sort", function() return function() return (x:flatten():tile {8}:sort(1)) end end},
   {"kernel", function()
      local double = vk.kernel "__global__ void twice(float *x) { x[threadIdx.x] *= 2; }"
      return function() return (double(x:clone(), {grid = 1, block = 64})) end
   end},
   {"fuse", function()
      local fused = vk.fuse(function(t) return (t * 2):tanh() + t end)
      return function() return fused(x) end
   end},
   {"capture", function()
      return function() return vk.capture(function(t) return t:matmul(t):softmax(-1) end, x)(x) end
   end},
   {"block", function()
      local like = {dtype = "bfloat16"}
      local block = evoformer.block(seeded.block(), like)
      local m, z = vk.randn({4, 8, 256}, like), vk.randn({8, 8, 128}, like)
      return function() return (block(m, z)) end
   end},
}

-- Only a failed allocation may collect the filler.
collectgarbage "stop"
for _, job in ipairs(JOBS) do
   local name, run = job[1], job[2]()
   local held = fill_card()
   local done, result = pcall(vk.scope, run)
   print(name, done and "done" or result)
   free_all(held)
   local expected = vk.scope(run)
   if done then support.assert_close(result, expected, support.tolerance[expected:dtype()], name) end
   vk.memory.trim()
end
