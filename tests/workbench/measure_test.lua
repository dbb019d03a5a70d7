-- vk.bench and vk.profile. Nothing here depends on how fast the machine is.
local lu = require "luaunit"
local vk = require "vlakern"
local ceilings = require "vlakern.workbench.ceilings"
local support = require "tests.support"

local tests = {}

support.on_devices(tests, "bench_calls_in_scopes_and_reports_one_call", function(device)
   local calls, made = 0, nil
   local start = vk.clock()
   local timing = vk.bench(function()
      calls, made = calls + 1, vk.ones({4}, {device = device})
      local until_then = vk.clock() + 2e-3
      repeat until vk.clock() > until_then
      return made
   end, {warmup = 3, runs = 7})
   local passed = vk.clock() - start
   support.assert_raises("was freed", vk.sum, made)
   lu.assertEquals(timing.runs, 7)
   lu.assertTrue(calls >= 3 + 7 * timing.batch)
   lu.assertTrue(timing.min <= timing.median and timing.median <= timing.max and timing.spread >= 0)
   lu.assertTrue(timing.max > 1e-3 and 7 * timing.batch * timing.min <= passed)
   lu.assertStrMatches(tostring(timing), "[%d.]+ %a+ %(spread [%d.]+%%, .* to .*; 7 runs of %d+%)")
end)

function tests.test_bench_refuses_bad_options()
   support.assert_raises("runs must be from 1", vk.bench, vk.clock, {runs = 0})
   support.assert_raises("seconds must be from 0", vk.bench, vk.clock, {seconds = 0 / 0})
   lu.assertEquals(vk.bench(vk.clock, {seconds = 0}).runs, 5)
end

local function rows_of(profile)
   local rows = {}
   for _, row in ipairs(profile.ops) do rows[row.op] = row end
   return rows
end

support.on_devices(tests, "profile_counts_calls_bytes_and_arithmetic", function(device)
   local on = {device = device}
   local a, b, row = vk.ones({8, 16}, on), vk.ones({16, 32}, on), vk.ones({32}, on)
   local profile = vk.profile(function()
      local y = a:matmul(b) + row + 1
      return vk.stack {y, y}, y:transpose(1, 2), y:sum(1)
   end, {ceilings = false})
   local rows, order, total = rows_of(profile), {}, 0
   for i, kernel in ipairs(profile.kernels) do order[i], total = kernel.op, total + kernel.seconds end
   lu.assertEquals(order, {"matmul", "add", "add", "stack", "stack", "sum"})
   lu.assertEquals({rows.add.calls, rows.stack.calls, rows.stack.launches}, {2, 1, 2})
   lu.assertEquals({rows.matmul.flops, rows.matmul.bytes}, {2 * 8 * 16 * 32, 4 * (128 + 512 + 256)})
   lu.assertEquals({rows.add.bytes, rows.sum.bytes}, {4 * (4 * 256 + 32), 4 * (256 + 32)})
   lu.assertTrue(total > 0 and total == profile.seconds and profile.ops[1].seconds >= profile.ops[4].seconds)
   lu.assertStrMatches(tostring(profile), "op +calls +launches +time.*\nadd +2 +2 .*total +6 .*")
   lu.assertStrMatches(profile:trace(), ".*\nmatmul +gemm +%[8, 32%] float32 .*")
end)

support.on_devices(tests, "profile_says_what_bounds_each_op", function(device)
   local measured = {}
   for name, value in pairs {bandwidth = 1e9, arithmetic = 1e10, launch = 1e-6} do
      measured[name], ceilings[name] = ceilings[name], function() return value end
   end
   local _ <close> = setmetatable({}, {__close = function()
      for name, measure in pairs(measured) do ceilings[name] = measure end
   end})
   local x, tiny = vk.ones({100, 100}, {device = device}), vk.ones({1}, {device = device})
   local rows = rows_of(vk.profile(function() return x:matmul(x), x + 1, tiny:neg() end))
   lu.assertEquals({rows.matmul.bound, rows.add.bound, rows.neg.bound}, {"arithmetic", "memory", "launch"})
   lu.assertEquals(rows.matmul.floors, {memory = 12e4 / 1e9, arithmetic = 2e6 / 1e10, launch = 1e-6})
end)

support.on_devices(tests, "ceilings_are_measured_without_random_numbers", function(device)
   vk.seed(1)
   for _, ceiling in pairs {"bandwidth", "arithmetic", "launch"} do
      local value = ceilings[ceiling](device, "float32")
      lu.assertTrue(value > 0 and value < math.huge, ceiling)
   end
   local drawn = vk.rand {3}
   vk.seed(1)
   support.assert_equal(drawn, vk.rand {3})
end)

function tests.test_a_profile_ends_with_an_error()
   lu.assertFalse(coroutine.resume(coroutine.create(vk.profile), error, {warmup = 0}))
   support.assert_raises("another profile is running", vk.profile, function() vk.profile(vk.clock) end)
   lu.assertEquals(vk.profile(vk.clock).ops, {})
end

function tests.test_profile_describes_a_users_kernel()
   support.need_gpu()
   local x = vk.ones({1024}, {device = "cuda"})
   local kernel = vk.kernel [[
      __global__ void swap(float *x) {
         __shared__ float tile[128];
         tile[threadIdx.x] = x[threadIdx.x];
         __syncthreads();
         x[threadIdx.x] = tile[127 - threadIdx.x];
      }]]
   local profile = vk.profile(function() kernel(x, {grid = {1, 2}, block = 128, shared = 70000, flops = 5}) end)
   local found = profile.kernels[1]
   lu.assertEquals({found.op, found.grid, found.block, found.shared, found.bytes, found.flops},
      {"swap", {1, 2, 1}, {128, 1, 1}, 70512, 4096, 5})
   lu.assertTrue(found.registers > 0 and found.occupancy > 0 and found.occupancy <= 0.25)
   lu.assertStrContains(tostring(profile), "swap: grid 1x2x1, block 128x1x1, ")
end

return tests
