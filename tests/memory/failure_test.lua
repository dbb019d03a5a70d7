-- Every allocation of a run is made to fail in turn.
local lu = require "luaunit"
local vk = require "vlakern"
local evoformer = require "vlakern.models.evoformer"
local internal = require "vlakern.internal"
local seeded = require "vlakern.models.evoformer.seeded"
local support = require "tests.support"

local tests = {}

local SMALL = {c_m = 16, c_z = 8, msa_heads = 2, pair_heads = 1, pair_head_width = 8, outer = 8, triangle = 8}

-- `run()` returns one tensor. A failure that lasts must raise, and a single one may be retried; neither may leak.
local function fail_each_allocation(run)
   local wanted = vk.scope(run):bytes()
   internal.fail_allocation(math.maxinteger)
   vk.scope(run):free()
   local count = math.maxinteger - internal.fail_allocation(0)
   lu.assertTrue(count > 3)
   local before = support.live_bytes()
   for nth = 1, count do
      for _, lasting in ipairs {true, false} do
         internal.fail_allocation(nth, lasting)
         local done, result = pcall(vk.scope, run)
         internal.fail_allocation(0)
         local label = ("allocation %d of %d: %s"):format(nth, count, done and "no error" or result)
         if done then
            lu.assertTrue(not lasting and result:bytes() == wanted, label)
            result:free()
         else
            lu.assertTrue(result:find "vlakern%.[%w_.]+: .*out of memory" ~= nil, label)
         end
      end
      if nth % 64 == 0 or nth == count then lu.assertEquals(support.live_bytes(), before, "up to allocation " .. nth) end
   end
   lu.assertTrue(vk.scope(run):bytes() == wanted)
end

local function small_inputs(device, dtype)
   local on = {device = device, dtype = dtype}
   return vk.randn({2, 3, SMALL.c_m}, on), vk.randn({3, 3, SMALL.c_z}, on), vk.ones({2, 3}, on), vk.ones({3, 3}, on)
end

support.on_devices(tests, "running_a_block", function(device)
   for _, dtype in ipairs {"float32", "bfloat16"} do
      local block = evoformer.block(seeded.block(SMALL, device), {device = device, dtype = dtype})
      local m, z, msa_mask, pair_mask = small_inputs(device, dtype)
      fail_each_allocation(function() return select(2, block(m, z, msa_mask, pair_mask)) end)
   end
end)

support.on_devices(tests, "packing_a_layer", function(device)
   local on = {device = device}
   local weight, bias, gain = vk.randn({6, 5}, on), vk.randn({6}, on), vk.randn({5}, on)
   fail_each_allocation(function()
      return vk.nn.linear(gain, vk.nn.layer {weight = weight, bias = bias, norm = {gain, gain}, act = "glu"})
   end)
end)

support.on_devices(tests, "capturing", function(device)
   local x, state = vk.randn({4, 4}, {device = device}), vk.zeros({4}, {device = device})
   local function step(t) return t:matmul(x):softmax(-1) + state:mul_(2) end
   fail_each_allocation(function() return vk.capture(step, x)(x) end)
end)

support.on_devices(tests, "a_thousand_blocks_in_flat_memory", function(device)
   local block = evoformer.block(seeded.block(SMALL, device), {device = device, dtype = "bfloat16"})
   local m, z = small_inputs(device, "bfloat16")
   local function after(blocks)
      for _ = 1, blocks do
         local _ <close>, pair = block(m, z)
         pair:free()
      end
      local memory = vk.memory.stats {device = device}
      return {memory.live, memory.reserved, memory.allocations, memory.collections}
   end
   support.live_bytes()
   -- Only the model's own scopes may free anything.
   collectgarbage "stop"
   local early, late = after(2), after(1000)
   collectgarbage "restart"
   lu.assertEquals(late, early)
end)

return tests
