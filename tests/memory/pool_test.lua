local lu = require "luaunit"
local vk = require "vlakern"
local support = require "tests.support"

local tests = {}

local KIB, MIB = 1 << 10, 1 << 20

local function stats(device) return vk.memory.stats {device = device} end
local function bytes(count, device) return vk.empty({count}, {dtype = "uint8", device = device}) end

local function with_room(room, device, fn)
   support.live_bytes()
   vk.memory.limit(stats(device).live + room, {device = device})
   local _ <close> = setmetatable({}, {__close = function() vk.memory.limit(nil, {device = device}) end})
   fn()
end

support.on_devices(tests, "live_peak_reserved_and_trim", function(device)
   local on = {device = device}
   support.live_bytes()
   vk.memory.trim(on)
   vk.memory.reset_peak(on)
   local start = stats(device)
   local large, small = bytes(MIB, device), bytes(1000, device)
   large:free()
   local now = stats(device)
   lu.assertEquals({now.live - start.live, now.peak - start.live}, {1000, MIB + 1000})
   lu.assertEquals(now.reserved - start.reserved, MIB + KIB)
   vk.memory.reset_peak(on)
   vk.memory.trim(on)
   now = stats(device)
   lu.assertEquals({now.peak - start.live, now.reserved - start.reserved}, {small:numel(), KIB})
end)

support.on_devices(tests, "a_steady_loop_neither_allocates_nor_collects", function(device)
   local x = vk.ones({64, 64}, {device = device})
   local function step()
      x:matmul(x):softmax(-1):sum(1)
      -- Untouched memory costs nothing, and this is enough to start a collection outside a scope.
      for _ = 1, 5 do bytes(100 * MIB, device) end
   end
   local collections = stats(device).collections
   collectgarbage "stop"
   vk.scope(step)
   local allocations = stats(device).allocations
   for _ = 1, 100 do vk.scope(step) end
   collectgarbage "restart"
   lu.assertEquals({stats(device).allocations, stats(device).collections}, {allocations, collections})
   vk.memory.trim {device = device}
end)

support.on_devices(tests, "dead_tensors_of_100_times_the_limit", function(device)
   for _, mode in ipairs {"generational", "incremental"} do
      local previous = collectgarbage(mode)
      for _, run in ipairs {vk.scope, function(loop) loop() end} do
         with_room(MIB, device, function()
            run(function()
               local x = vk.zeros({32 * KIB}, {device = device})
               for _ = 1, 800 do x = x + 1 end
               lu.assertEquals(x:amin():item(), 800)
            end)
            lu.assertTrue(stats(device).reserved <= stats(device).limit + MIB // 8)
         end)
      end
      collectgarbage(previous)
   end
end)

support.on_devices(tests, "the_collector_bounds_an_unscoped_loop", function(device)
   vk.memory.trim {device = device}
   vk.memory.reset_peak {device = device}
   local start = stats(device)
   for _ = 1, 300 do bytes(32 * MIB, device) end
   local now = stats(device)
   lu.assertTrue(now.peak - start.live <= 288 * MIB)
   lu.assertTrue(now.collections - start.collections <= 300 // 8)
   vk.memory.trim {device = device}
end)

function tests.test_the_lua_heap_stays_flat_too()
   local x = vk.ones({2}, {device = "cpu"})
   for _, mode in ipairs {"generational", "incremental"} do
      local previous = collectgarbage(mode)
      collectgarbage()
      local start = collectgarbage "count"
      for _ = 1, 300000 do x:neg() end
      local grown = collectgarbage "count" - start
      collectgarbage(previous)
      lu.assertTrue(grown < 2 * start + 1024, ("%s: %.0f KiB"):format(mode, grown))
   end
end

support.on_devices(tests, "changing_shapes_do_not_fill_the_pool", function(device)
   local result = support.script([[
      local vk = require "vlakern"
      local most = 0
      for mebibytes = 1, 128 do
         vk.empty({mebibytes << 18}):free()
         most = math.max(most, vk.memory.stats().reserved)
      end
      print(most >> 20)]], {env = {VLAKERN_DEVICE = device}})
   -- One block of each size class would be over 1,500 MiB.
   lu.assertTrue(tonumber(result.stdout) <= 4 * 128 + 256, result.stdout)
end)

support.on_devices(tests, "exact_blocks_serve_their_own_size_alone", function(device)
   local function allocations(exact)
      local env = {VLAKERN_DEVICE = device, VLAKERN_EXACT_BLOCKS = exact}
      return tonumber(support.script([[
         local vk = require "vlakern"
         for _, count in ipairs {1000, 1010, 1000, 1010} do vk.ones({count}):free() end
         print(vk.memory.stats().allocations)]], {env = env}).stdout)
   end
   lu.assertEquals({allocations(false), allocations "1"}, {1, 2})
end)

support.on_devices(tests, "passing_the_limit_raises_with_the_sizes", function(device)
   with_room(3 * MIB, device, function()
      local held = bytes(2 * MIB, device):fill_(7)
      local message = support.assert_raises("vlakern.clone: out of memory on " .. device .. ": 2 MiB needed, ",
         vk.clone, held)
      lu.assertStrMatches(message, ".* 2[.%d]* MiB live, limit 3[.%d]* MiB")
      lu.assertEquals(held[1]:item(), 7)
   end)
   lu.assertEquals(bytes(8 * MIB, device):numel(), 8 * MIB)
   support.assert_raises("at least 1", vk.memory.limit, 0)
end)

support.on_devices(tests, "the_system_running_out_is_an_error_too", function(device)
   support.assert_raises("out of memory on " .. device, bytes, (stats(device).limit or 1 << 50) + 1, device)
   vk.memory.limit(2 ^ 61, {device = device})
   support.assert_raises("out of memory on " .. device .. ": 1024 TiB needed", bytes, 1 << 50, device)
   vk.memory.limit(nil, {device = device})
   lu.assertEquals(vk.ones({3}, {device = device}):sum():item(), 3)
end)

return tests
