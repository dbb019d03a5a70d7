-- vlakern inside other programs: C hosts, many states, and threads.
local lu = require "luaunit"
local vk = require "vlakern"
local support = require "tests.support"

local tests = {}

local function host(name, device, ...)
   return support.output {env = {LUA_PATH = package.path, LUA_CPATH = package.cpath, VLAKERN_DEVICE = device},
      support.build .. "/host_" .. name, ...}
end

local function numbers_in(text)
   local numbers = {}
   for word in text:gmatch "%S+" do numbers[#numbers + 1] = assert(tonumber(word), word) end
   return numbers
end

support.on_devices(tests, "c_without_lua", function(device)
   lu.assertStrMatches(host("plain", device), "refused: [^\n]*%[2, 3%][^\n]*\n" .. device .. ": 7 0.5 0 8\n")
end)

support.on_devices(tests, "a_model_runs_on_the_hosts_buffer_through_wrap", function(device)
   local function cycle(shape, period)
      local values = {}
      for i = 1, shape[1] * shape[2] * shape[3] do values[i] = (i - 1) % period end
      return vk.tensor(values, {device = "cpu"}):reshape(shape)
   end
   vk.seed(1)
   local block = require("vlakern.models.evoformer").block(require("vlakern.models.evoformer.seeded").block(),
      {dtype = "float32", device = "cpu"})
   local expected = block(cycle({2, 3, 256}, 7), cycle({3, 3, 128}, 5))
   support.assert_within(numbers_in(host("embed", device)), expected:reshape {-1}, 1e-5)
end)

-- Each state is closed with a large tensor alive and work queued. Were those not freed, the process would outgrow the
-- bound on the CPU, and the states would need 200 GiB of the GPU.
support.on_devices(tests, "a_hundred_states", function(device)
   local resident = numbers_in(host("states", device, 1, 100, [[
      local vk = require "vlakern"
      assert(vk.memory.stats().live == 0)
      assert(vk.ones {8, 8}:matmul(vk.ones {8, 8}):sum():item() == 512)
      large = vk.ones {vk.default_device() == "cuda" and 1 << 29 or 1 << 22}
      print(io.open "/proc/self/status":read "a":match "VmRSS:%s*(%d+)")
   ]]))
   lu.assertEquals(#resident, 100)
   local grown_kib = resident[100] - resident[50]
   lu.assertTrue(grown_kib < 80 << 10, ("the last 50 states added %d KiB"):format(grown_kib))
end)

support.on_devices(tests, "two_threads_get_what_each_gets_alone", function(device)
   local source = [[
      local thread, state = ...
      local vk = require "vlakern"
      vk.seed(state)
      local x, w = vk.randn {192, 192}, vk.randn {192, 192} / 14
      for _ = 1, 30 do x = vk.scope(function() return (x:matmul(w) + vk.rand {192}):softmax(-1) * 100 end) end
      io.write(("%d=%a\n"):format(state, x[1][1]:item() + x[192][192]:item()))
      left_in_flight = x:matmul(w)
   ]]
   local alone, lines = host("states", device, 1, 4, source), 0
   for line in host("states", device, 2, 4, source):gmatch "[^\n]+\n" do
      lines = lines + 1
      lu.assertStrContains(alone, line)
   end
   lu.assertEquals(lines, 8)
end)

return tests
