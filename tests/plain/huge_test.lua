-- Tensors past 2^31 and 2^32 elements. They take about 13 GiB, so they run on the GPU alone.
local lu = require "luaunit"
local vk = require "vlakern"
local support = require "tests.support"

local tests = {}

local ROWS, COLUMNS, BYTES = 65539, 65540, {dtype = "uint8", device = "cuda"}
local COUNT = ROWS * COLUMNS

local function huge(name, test)
   tests["test_" .. name] = function()
      support.need_gpu()
      if not pcall(function() vk.zeros({14 << 30}, BYTES):free() end) then support.skip "needs 14 GiB on the GPU" end
      vk.memory.trim {device = "cuda"}
      vk.scope(test)
      vk.memory.trim {device = "cuda"}
   end
end

huge("maps_and_reductions", function()
   local t = vk.ones({ROWS, COLUMNS}, BYTES)
   t[{-1, -2}] = 9
   t:add_(2)
   lu.assertEquals(t:sum():item(), 3 * COUNT + 8)
   lu.assertEquals(t:argmax():item(), COUNT - 1)
   support.assert_equal(t:sum(1)[{{-2, -1}}], {3 * ROWS + 8, 3 * ROWS})
   support.assert_equal(t:amax(2)[{{-2, -1}}], {3, 11})
   lu.assertEquals(t:gt(3):sum():item(), 1)
end)

huge("broadcasts_transposes_and_gathers", function()
   local rows, columns = vk.arange(1, ROWS, {device = "cuda"}) % 101, vk.arange(1, COLUMNS, {device = "cuda"}) % 151
   local t = rows:to "uint8":unsqueeze(2) + columns:to "uint8"
   local turned = t:t():contiguous()
   support.assert_equal(turned:sum(1), rows * COLUMNS + columns:sum())
   support.assert_equal(turned[-1], rows + COLUMNS % 151)
   turned:free()
   local flipped = t:flip(1)
   support.assert_equal(flipped:select(2, -1), rows:flip(1) + COLUMNS % 151)
   local last = vk.tensor({COUNT}, {dtype = "int64", device = "cuda"})
   support.assert_equal(t:flatten()[last], {ROWS % 101 + COLUMNS % 151})
end)

huge("random_numbers_and_running_sums", function()
   local coins = vk.randint(0, 1, {COUNT}, BYTES)
   lu.assertAlmostEquals(coins[{{-(1 << 17), -1}}]:sum():item() / (1 << 17), 0.5, 0.01)
   coins:free()
   local length = (1 << 31) + 4096
   local sums = vk.full({1}, 2 ^ -20, {device = "cuda"}):expand(length):cumsum(1)
   lu.assertEquals(sums[-1]:item(), length * 2 ^ -20)
end)

return tests
