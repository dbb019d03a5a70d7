local array = require "tests.support.array"
local record = require "tests.support.record"
local support = require "tests.support"
local with_answers = require "tests.support.answers"
local T = record.input

local records = {}

local function add(name, more, misuses)
   records[name] = {dtypes = support.floats, cases = with_answers(name, more), misuses = misuses}
end

local function empty(...) return array.new({...}, error) end

add("nn.conv1d", {{T {0, 2, 5}, T {3, 2, 2}, expect = empty(0, 3, 4)}}, {
   {T {5}, T {1, 1, 2}, raises = "x must be [batch, channels, length], or that without a batch, got [5]"},
   {T {2, 5}, T {1, 2, 2, 2}, raises = "weight must be [outputs, 2, length], got [1, 2, 2, 2]"},
   {T {2, 0}, T {1, 2, 1}, nil, {padding = 1}, raises = "does not fit axis -1 of [2, 0]"},
})

add("nn.conv2d", {{T {0, 2, 5, 5}, T {3, 2, 2, 1}, expect = empty(0, 3, 4, 5)}}, {
   {T {3, 4, 4, dtype = "uint8"}, T {2, 3, 1, 1}, raises = "x must have a floating type, got uint8"},
   {T {4, 4, 3}, T {2, 3, 1, 1}, raises = "weight must be [outputs, 4, height, width], got [2, 3, 1, 1]"},
   {T {3, 4, 4}, T {2, 3, 1, 1, dtype = "float64"}, raises = "weight must be float32, got float64"},
   {T {3, 4, 4}, T {2, 3, 0, 1}, raises = "weight must not be empty"},
   {T {3, 4, 4}, T {2, 3, 1, 1}, T {3}, raises = "bias must be [2], got [3]"},
   {T {3, 4, 4}, T {2, 3, 1, 1}, {stride = 2}, raises = "the options come after the bias"},
   {T {3, 4, 4}, T {2, 1, 1, 1}, nil, {groups = 2}, raises = "2 groups do not divide x's 3 channels"},
   {T {3, 4, 4}, T {2, 1, 1, 1}, nil, {groups = 3}, raises = "3 groups do not divide the 2 outputs"},
   {T {3, 4, 4}, T {2, 3, 3, 3}, nil, {dilation = 2}, raises = "a window that spans 5 does not fit axis -2"},
   {T {3, 4, 4}, T {2, 3, 1, 1}, nil, {shortcut = T {3, 4, 4}}, raises = "shortcut must be [2, 4, 4], got [3, 4, 4]"},
   {T {3, 4, 4}, T {2, 3, 1, 1}, nil, {act = "glu"}, raises = "act must be relu, gelu or silu, got 'glu'"},
   {T {3, 4, 4}, T {2, 3, 1, 1}, nil, {stride = 0}, raises = "stride must be from 1 to"},
   {T {3, 4, 4}, T {2, 3, 1, 1}, nil, {padding = {1, 1, 1, 1}}, raises = "a list of 2, got a list of 4"},
   {T {3, 4, 4}, T {2, 3, 1, 1}, nil, {padding = "same", stride = 2}, raises = "needs a stride of 1"},
})

for _, kind in ipairs {"max", "avg"} do
   add(("nn.%s_pool1d"):format(kind), {{T {0, 2, 5}, 2, expect = empty(0, 2, 2)}}, {
      {T {2, 3}, 4, raises = "a window that spans 4 does not fit axis -1 of [2, 3]"},
   })
   add(("nn.%s_pool2d"):format(kind), {{T {0, 2, 5, 3}, 2, expect = empty(0, 2, 2, 1)}}, {
      {T {4, 4}, 2, raises = "x must be [batch, channels, height, width]"},
      {T {1, 4, 4}, 3, {padding = 2}, raises = "padding must be at most half the size 3, got 2"},
      {T {1, 4, 4}, 2, 2, raises = "options must be a table, got 2"},
   })
end

add("nn.group_norm", {{T {0, 4, 3}, 2, expect = empty(0, 4, 3)}}, {
   {T {4}, 2, raises = "x must be [batch, channels, ...]"},
   {T {2, 4}, 3, raises = "3 groups do not divide x's 4 channels"},
   {T {2, 4}, 2, T {2}, raises = "gain must be [4], got [2]"},
   {T {2, 4}, 2, nil, nil, {eps = -1}, raises = "eps must be from 0"},
})

add("nn.resize", {
   {T {0, 3, 3}, {2, 4}, "bicubic", expect = empty(0, 2, 4)},
   {T {values = {1, 0}}, {4}, "nearest", expect = {1, 1, 0, 0}, dtypes = support.dtypes},
}, {
   {T {4, 4, dtype = "uint8"}, {2, 2}, "bilinear", raises = "x must have a floating type, got uint8"},
   {T {4, 4}, 2, "area", raises = "sizes must be a table, got 2"},
   {T {4}, {2, 2}, "area", raises = "sizes must list some of the last axes of [4]"},
   {T {4, 4}, {2, 2}, raises = "mode must be nearest, nearest-exact, bilinear, bicubic or area, got nil"},
   {T {4, 4}, {2, 0}, "area", raises = "every size must be from 1 to 8388608, got 0"},
   {T {4, 0}, {2, 2}, "area", raises = "the length of a resized axis must be from 1"},
   {T {4, 4}, {2, 2}, "nearest", {antialias = true}, raises = "are for bilinear and bicubic"},
   {T {4, 4}, {2, 2}, "bicubic", {antialias = true, align_corners = true}, raises = "and not both"},
})

return records
