local lu = require "luaunit"
local vk = require "vlakern"
local support = require "tests.support"

local tests = {}

local function values_shown(values, dtype)
   return (tostring(vk.tensor(values, {dtype = dtype})):match "^tensor%((.*),%s+shape=")
end

support.on_devices(tests, "columns_are_aligned", function(device)
   lu.assertEquals(tostring(vk.tensor({{1, -20.5}, {300.25, 4}}, {device = device})), ([=[
tensor([[  1.00, -20.50],
        [300.25,   4.00]], shape=[2, 2], dtype=float32, device=%s)]=]):format(device))
end)

support.on_devices(tests, "a_large_view_is_elided", function(device)
   local t = vk.arange(1, 2000, {device = device}):reshape {20, 100}:transpose(1, 2)
   lu.assertEquals(tostring(t), ([=[
tensor([[   1,  101,  201, ..., 1701, 1801, 1901],
        [   2,  102,  202, ..., 1702, 1802, 1902],
        [   3,  103,  203, ..., 1703, 1803, 1903],
        ...,
        [  98,  198,  298, ..., 1798, 1898, 1998],
        [  99,  199,  299, ..., 1799, 1899, 1999],
        [ 100,  200,  300, ..., 1800, 1900, 2000]], shape=[100, 20], dtype=int64, device=%s)]=]):format(device))
end)

support.on_devices(tests, "only_the_corners_are_read", function(device)
   local t = vk.ones({1}, {device = device}):expand {1 << 24, 1 << 24}
   support.assert_no_leak(function() lu.assertStrContains(tostring(t), "[1., 1., 1., ..., 1., 1., 1.]]") end)
end)

function tests.test_blank_lines_part_the_matrices()
   lu.assertEquals(values_shown({{{1}, {2}}, {{3}, {4}}}, "uint8"),
      "[[[1],\n         [2]],\n\n        [[3],\n         [4]]]")
end

function tests.test_long_rows_wrap()
   local text, count = tostring(vk.arange(1, 1000)), 0
   for line in text:gmatch "[^\n]+" do lu.assertTrue(#line <= 100, line) end
   for number in text:match "%[(.-)%]":gmatch "%d+" do
      count = count + 1
      lu.assertEquals(tonumber(number), count)
   end
   lu.assertEquals(count, 1000)
end

function tests.test_each_kind_of_number()
   lu.assertEquals(values_shown {0 / 0, -(0 / 0), 1 / 0, -1 / 0, 0.5}, "[ nan,  nan,  inf, -inf,  0.5]")
   lu.assertEquals(values_shown {0, 10000}, "[    0., 10000.]")
   lu.assertEquals(values_shown {1 / 3}, "[0.3333]")
   lu.assertEquals(values_shown({1 / 3}, "float64"), "[0.33333333]")
   lu.assertEquals(values_shown {1.5e-7, -1e10}, "[ 1.5e-07, -1.0e+10]")
   lu.assertEquals(values_shown({1e-300, 1}, "float64"), "[1.e-300,  1.e+00]")
   lu.assertEquals(values_shown({math.maxinteger}, "int64"), "[9223372036854775807]")
   lu.assertEquals(values_shown({true, false}, "bool"), "[ true, false]")
   lu.assertEquals(values_shown({1.5}, "bfloat16"), "[1.5]")
end

function tests.test_scalar_empty_and_freed()
   local on_cpu = {device = "cpu"}
   lu.assertEquals(tostring(vk.tensor(2.5, on_cpu)), "tensor(2.5, shape=[], dtype=float32, device=cpu)")
   local t = vk.zeros({3, 0}, on_cpu)
   lu.assertEquals(tostring(t), "tensor([], shape=[3, 0], dtype=float32, device=cpu)")
   t:free()
   lu.assertEquals(tostring(t), "tensor(freed by free())")
end

function tests.test_a_layer_prints_what_it_was_made_from()
   local function ones(...) return vk.ones({...}, {device = "cpu"}) end
   local layer = vk.nn.layer {weight = {ones(4, 3), ones(2, 3)}, bias = {false, ones(2)}, act = "relu",
      dtype = "float16"}
   lu.assertEquals(tostring(layer), [[
layer of 3 tensors, 20 elements
  act       relu
  bias.2    [2]     float16  cpu
  weight.1  [4, 3]  float16  cpu
  weight.2  [2, 3]  float16  cpu]])
end

return tests
