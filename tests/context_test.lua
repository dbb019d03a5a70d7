local lu = require "luaunit"
local vk = require "vlakern"
local support = require "tests.support"

local tests = {}

local function default_device_with(environment)
   return support.script([[print(pcall(require("vlakern").default_device))]], {env = environment}).stdout
end

function tests.test_the_default_device()
   local devices = vk.devices()
   lu.assertEquals(devices[1], "cpu")
   lu.assertEquals(default_device_with {VLAKERN_DEVICE = false}, "true\t" .. devices[#devices] .. "\n")
   lu.assertEquals(default_device_with {VLAKERN_DEVICE = "cpu"}, "true\tcpu\n")
   lu.assertEquals(default_device_with {VLAKERN_DEVICE = false, CUDA_VISIBLE_DEVICES = ""}, "true\tcpu\n")
   lu.assertStrContains(default_device_with {VLAKERN_DEVICE = "gpu"}, "VLAKERN_DEVICE must be cpu or cuda, got 'gpu'")
end

function tests.test_a_missing_gpu_is_an_error_and_not_the_cpu()
   local result = support.script([[print(pcall(require("vlakern").ones, {1}))]],
      {env = {VLAKERN_DEVICE = "cuda", CUDA_VISIBLE_DEVICES = ""}})
   lu.assertStrContains(result.stdout, "cuda is not available: ")
end

function tests.test_a_card_is_named_by_a_plain_number()
   for _, name in ipairs {"cuda:", "cuda:-1", "cuda:1x", "cuda: 1", "cuda:99999999999", "cpu:0", "cuda:0\0"} do
      support.assert_raises("device must be cpu or cuda", vk.ones, {1}, {device = name})
   end
end

function tests.test_the_last_card_computes_and_then_no_other_can_be_chosen()
   support.need_gpu()
   local last = vk.card_count() - 1
   local result = support.script(([[
      local vk = require "vlakern"
      local x = vk.ones({64, 64}, {device = "cuda:%d"})
      print(x:matmul(x:to "cuda:%d"):amax():item(), x:device(), select(2, pcall(x.to, x, "cuda:%d")))]])
      :format(last, last, last + 1))
   lu.assertStrMatches(result.stdout,
      ("64.0\tcuda\t.*cuda:%d is in use, so cuda:%d cannot be.*"):format(last, last + 1))
end

function tests.test_require_loads_nothing_of_cuda()
   local result = support.script [[
      require("vlakern").synchronize()
      print(io.open("/proc/self/maps"):read("a"):match "libcuda" or "none")]]
   lu.assertEquals(result.stdout, "none\n")
end

function tests.test_device_name()
   lu.assertStrMatches(vk.device_name "cpu", ".+, %d+ threads")
   lu.assertEquals(vk.device_name(), vk.device_name(vk.default_device()))
end

support.on_devices(tests, "seed", function(device)
   local function draw(seed, on)
      vk.seed(seed)
      return {vk.rand({5}, {device = on}):totable(), vk.rand({5}, {device = on}):totable()}
   end
   local first = draw(3, device)
   lu.assertEquals(draw(3, "cpu"), first)
   lu.assertNotEquals(draw(4, device), first)
   lu.assertNotEquals(first[1], first[2])
end)

function tests.test_the_clock_counts_seconds_that_pass()
   local start = vk.clock()
   support.output {"sleep", "0.05"}
   local passed = vk.clock() - start
   lu.assertTrue(passed >= 0.05 and passed < 50)
end

return tests
