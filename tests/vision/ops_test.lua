-- What the records' small cases cannot show of convolution, pooling and resizing.
local lu = require "luaunit"
local vk = require "vlakern"
local support = require "tests.support"

local tests = {}

-- Sums of their products are exact, in any order.
local function integers(shape, device) return vk.randint(-3, 3, shape, {dtype = "float32", device = device}) end

local function assert_same(got, expected)
   lu.assertEquals(tostring(got:shape()), tostring(expected:shape()))
   lu.assertTrue(got:eq(expected):all():item())
end

-- Each shape is cut on another axis, on the CPU and on a GPU: the batch, the rows, and the columns of one row.
support.on_devices(tests, "a_large_convolution_is_the_sum_of_shifted_images", function(device)
   local scale = device == "cuda" and 16 or 1
   for _, size in ipairs {{30 * scale, 40, 50}, {2, 301 * scale, 200}, {1, 4, 70001 * scale}} do
      local x, weight = integers({size[1], 4, size[2], size[3]}, device), integers({4, 1, 3, 3}, device)
      local expected = 0
      for row = 1, 3 do
         for column = 1, 3 do
            local shifted = x:narrow(3, row, size[2] - 2):narrow(4, column, size[3] - 2)
            expected = expected + shifted * weight[{{}, {}, row, column}]:unsqueeze(3)
         end
      end
      assert_same(vk.nn.conv2d(x, weight, nil, {groups = 4}), expected)
   end
end)

support.on_devices(tests, "a_convolution_never_holds_all_its_windows", function(device)
   local x, weight = vk.ones({1, 4, 512, 512}, {device = device}), vk.ones({1, 4, 15, 15}, {device = device})
   local all_windows, before = 4 * 498 * 498 * weight:numel(), support.live_bytes()
   vk.memory.reset_peak {device = device}
   lu.assertTrue(vk.nn.conv2d(x, weight):eq(900):all():item())
   lu.assertTrue(vk.memory.stats {device = device}.peak - before < all_windows / 4)
end)

support.on_devices(tests, "halving_a_large_image_is_one_thing_three_ways", function(device)
   local x = integers({3, 1400, device == "cuda" and 9000 or 900}, device)
   local half = {700, x:size(3) // 2}
   assert_same(vk.nn.resize(x, half, "area"), vk.nn.avg_pool2d(x, 2))
   assert_same(vk.nn.resize(x, half, "bilinear"), vk.nn.avg_pool2d(x, 2))
end)

support.on_devices(tests, "nan_reaches_only_the_windows_that_hold_it", function(device)
   local x = vk.tensor({{1, 2, 0 / 0, 4, 5, 6}}, {device = device})
   for _, y in ipairs {vk.nn.max_pool1d(x, 2), vk.nn.avg_pool1d(x, 2), vk.nn.resize(x, {3}, "area"),
      vk.nn.conv1d(x, vk.ones({1, 1, 2}, {device = device}), nil, {stride = 2})} do
      support.assert_equal(y:isnan(), {{false, true, false}})
   end
end)

support.on_devices(tests, "a_result_is_never_a_view_of_its_input", function(device)
   local x = vk.ones({1, 2, 2}, {device = device})
   for _, y in ipairs {vk.nn.max_pool2d(x, 1), vk.nn.avg_pool2d(x, 1), vk.nn.resize(x, {2, 2}, "nearest"),
      vk.nn.group_norm(x, 1)} do
      y:fill_(7)
   end
   support.assert_equal(x, {{{1, 1}, {1, 1}}})
end)

return tests
