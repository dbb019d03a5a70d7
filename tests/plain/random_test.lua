local lu = require "luaunit"
local vk = require "vlakern"
local support = require "tests.support"

local tests = {}
local COUNT = 40000

-- Each bound below is about five standard errors.
support.on_devices(tests, "rand_is_uniform_and_below_1", function(device)
   vk.seed(1)
   for _, dtype in ipairs(support.floats) do
      local x = vk.rand({COUNT}, {dtype = dtype, device = device}):to "float64"
      lu.assertTrue(x:amin():item() >= 0 and x:amax():item() < 1, dtype)
      for _, level in ipairs {0.25, 0.5, 0.875} do
         lu.assertAlmostEquals(x:lt(level):sum():item() / COUNT, level, 0.013)
      end
   end
end)

support.on_devices(tests, "randn_is_normal_and_uncorrelated", function(device)
   vk.seed(2)
   for _, dtype in ipairs {"float32", "float64"} do
      local there = {dtype = dtype, device = device}
      local x, y = vk.randn({COUNT}, there), vk.randn({COUNT}, there)
      lu.assertAlmostEquals(x:mean():item(), 0, 0.025)
      lu.assertAlmostEquals(x:var():item(), 1, 0.036)
      lu.assertAlmostEquals(x:abs():gt(2):sum():item() / COUNT, 0.0455, 0.0053)
      lu.assertAlmostEquals((x * x:roll(1)):mean():item(), 0, 0.025)
      lu.assertAlmostEquals((x * y):mean():item(), 0, 0.025)
   end
end)

support.on_devices(tests, "randint_includes_both_ends", function(device)
   vk.seed(3)
   local shares = (vk.randint(-2, 2, {COUNT}, {device = device}) + 3):one_hot(5):sum(1) / COUNT
   support.assert_close(shares, {0.2, 0.2, 0.2, 0.2, 0.2}, 0.009)
   local any = vk.randint(math.mininteger, math.maxinteger, {COUNT}, {device = device})
   lu.assertAlmostEquals(any:lt(0):sum():item() / COUNT, 0.5, 0.013)
end)

-- The first word of Philox4x32-10's published answer for a zero key and counter is 6627e8d5, and the second e169c58d.
support.on_devices(tests, "the_stream_is_philox", function(device)
   vk.seed(0)
   lu.assertEquals(vk.rand({1}, {dtype = "float64", device = device}):item(), (0xe169c58d6627e8d5 >> 11) * 2 ^ -53)
end)

return tests
