-- The kernels of convolution and pooling against plain ops on the CPU, in each layout and type.
local lu = require "luaunit"
local vk = require "vlakern"
local support = require "tests.support"

local nn = vk.nn
local tests = {}

-- Sums of their products are exact in float32, so a result that is rounded once has one right value.
local function integers(shape) return vk.randint(-3, 3, shape, {dtype = "float32", device = "cpu"}) end

local function channels_last(t) return t:movedim(2, -1):contiguous():movedim(-1, 2) end

local function assert_same(got, expected, label)
   lu.assertEquals(tostring(got:shape()), tostring(expected:shape()), label)
   lu.assertTrue(got:to "cpu":eq(expected:to(got:dtype())):all():item(), label)
end

local function composed(x, weight, options)
   local before = vk.use_kernels "plain"
   local y = nn.conv2d(x, weight, nil, options)
   vk.use_kernels(before)
   return y
end

local CONVOLUTIONS = {
   {{2, 16, 9, 7}, {24, 16, 3, 3}, {padding = 1}},
   {{1, 3, 20, 21}, {16, 3, 7, 7}, {stride = 2, padding = 3}},
   {{3, 32, 5, 6}, {10, 16, 1, 1}, {groups = 2}},
   {{2, 16, 5, 6}, {8, 16, 1, 1}, {stride = 2}},
   {{2, 8, 3, 4}, {5, 8, 3, 4}, {}},
   {{2, 12, 8, 9}, {9, 4, 2, 3}, {groups = 3, dilation = {3, 2}, stride = {1, 2}, padding = {4, 1}}},
   {{1, 2, 6, 5}, {18, 1, 2, 4}, {groups = 2, padding = "same"}},
   {{2, 16, 11, 13}, {16, 1, 7, 7}, {groups = 16, padding = 3}},
   {{2, 5, 9, 700}, {10, 1, 3, 4}, {groups = 5, dilation = {2, 3}, stride = {2, 1}, padding = {5, 11}}},
   {{1, 3, 21, 6}, {6, 1, 11, 2}, {groups = 3, stride = {1, 2}, padding = {13, 3}, dilation = {1, 2}}},
   {{1, 2, 2, 2600}, {2, 1, 1, 5}, {groups = 2, stride = {1, 3}, dilation = {1, 255}, padding = {0, 300}}},
   {{1, 6, 10, 9}, {6, 1, 5, 3}, {groups = 6, stride = {3, 2}, padding = 2}},
}

support.on_devices(tests, "convolutions_in_each_layout_and_type", function(device)
   vk.seed(1)
   for number, case in ipairs(CONVOLUTIONS) do
      local x, weight, bias = integers(case[1]), integers(case[2]), integers {case[2][1]}
      local plain = composed(x, weight, case[3])
      local shortcut, options = integers(plain:shape()), {act = "relu"}
      for key, value in pairs(case[3]) do options[key] = value end
      for _, dtype in ipairs(support.floats) do
         for layout = 0, 3 do
            local function placed(t) return t:to(dtype):to(device) end
            local function laid(t, bit) return layout & bit > 0 and channels_last(placed(t)) or placed(t) end
            local label = ("case %d, %s, layout %d"):format(number, dtype, layout)
            assert_same(nn.conv2d(laid(x, 1), laid(weight, 2), nil, case[3]), plain, label)
            options.shortcut = laid(shortcut, 1)
            assert_same(nn.conv2d(laid(x, 1), laid(weight, 2), placed(bias), options),
               (plain + bias:reshape(-1, 1, 1) + shortcut):relu(), label)
         end
      end
   end
end)

-- On a GPU these take several chunks, which end inside an image.
support.on_devices(tests, "a_convolution_of_many_windows", function(device)
   local x, weight = integers {3, 4, device == "cuda" and 211 or 41, 197}, integers {3, 4, 7, 7}
   local expected = composed(x, weight, {})
   assert_same(nn.conv2d(x:to(device), weight:to(device)), expected)
   assert_same(nn.conv2d(channels_last(x:to(device)), weight:to(device)), expected)
end)

support.on_devices(tests, "activations_follow_the_shortcut_and_keep_nan", function(device)
   local like = {device = device}
   local x, shortcut = vk.randn({2, 4, 9}, like), vk.randn({2, 4, 7}, like)
   x[{1, 1, 1}] = 0 / 0
   for _, groups in ipairs {1, 4} do
      local weight = vk.randn({4, 4 // groups, 3}, like)
      for _, act in ipairs {"relu", "gelu", "silu"} do
         local y = nn.conv1d(x, weight, nil, {groups = groups, shortcut = shortcut, act = act})
         local expected = vk[act](nn.conv1d(x, weight, nil, {groups = groups}) + shortcut)
         lu.assertEquals(y:isnan():sum():item(), 4 // groups)
         support.assert_close(y:masked_fill(y:isnan(), 9), expected:masked_fill(expected:isnan(), 9))
      end
   end
end)

support.on_devices(tests, "pooling_in_each_layout_and_type", function(device)
   for _, shape in ipairs {{2, 16, 9, 12}, {1, 3, 5, 1100}} do
      local x, options = integers(shape), {stride = 2, padding = 1}
      local function windows(fill) return x:pad({1, 1, 1, 1}, {value = fill}):unfold(3, 3, 2):unfold(4, 3, 2) end
      for _, dtype in ipairs(support.floats) do
         for _, y in ipairs {x:to(dtype):to(device), channels_last(x:to(dtype):to(device))} do
            assert_same(nn.max_pool2d(y, 3, options), windows(-math.huge):amax {5, 6})
            assert_same(nn.avg_pool2d(y * 9, 3, options), windows(0):sum {5, 6})
         end
      end
   end
end)

support.on_devices(tests, "channels_stay_last", function(device)
   local x, weight = vk.ones({2, 4, 6, 6}, {device = device}), vk.ones({4, 4, 3, 3}, {device = device})
   for _, y in ipairs {nn.conv2d(channels_last(x), weight), nn.conv2d(x, channels_last(weight)),
      nn.max_pool2d(channels_last(x), 2)} do
      lu.assertTrue(y:movedim(2, 4):is_contiguous())
   end
   lu.assertTrue(nn.conv2d(x, weight):is_contiguous())
end)

return tests
