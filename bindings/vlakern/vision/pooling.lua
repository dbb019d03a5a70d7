-- Pooling. A window's maximum or sum is taken along one axis at a time.
local vk = require "vlakern.core" ---@class vlakern
local check = require "vlakern.check"
local compose = require "vlakern.ops.compose"
local windows = require "vlakern.vision.windows"

---@class vlakern.MaxPoolOptions
---@field stride (integer|integer[])? the window's size by default
---@field padding (integer|integer[])? on both sides, and at most half the size
---@field dilation (integer|integer[])?
---@field ceil_mode boolean? keeps a last window that hangs over the end

---@class vlakern.AvgPoolOptions
---@field stride (integer|integer[])? the window's size by default
---@field padding (integer|integer[])? on both sides, and at most half the size
---@field ceil_mode boolean? keeps a last window that hangs over the end
---@field count_include_pad boolean? whether the padding counts as zeros; true by default

---@param rank integer
---@param x vlakern.Tensor
---@param size any
---@param options table
---@return vlakern.Slide[]
local function plan(rank, x, size, options)
   windows.batched(x, rank)
   local sizes = windows.per_axis("size", size, rank, 1)
   local paddings = windows.per_axis("padding", options.padding or 0, rank, 0)
   for axis, padding in ipairs(paddings) do
      if 2 * padding > sizes[axis] then
         check.fail("padding must be at most half the size %d, got %d", sizes[axis], padding)
      end
   end
   return windows.plan(x, sizes, {stride = options.stride or sizes, padding = paddings, dilation = options.dilation,
      ceil_mode = options.ceil_mode})
end

--- Folds the positions of the windows on one axis, each of which is a view, with an op that writes in place.
---@param x vlakern.Tensor
---@param axis integer
---@param slide vlakern.Slide
---@param fill number
---@param combine_ function
---@return vlakern.Tensor
local function fold(x, axis, slide, fill, combine_)
   local taps = windows.of(x:movedim(axis, -1), {slide}, fill):movedim(-1, 1):movedim(-1, axis)
   local out = taps[1]:contiguous():clone()
   for tap = 2, #taps do combine_(out, taps[tap]) end
   return out
end

local function max_pool(rank, x, size, options)
   options = check.options(options, {stride = "any", padding = "any", dilation = "any", ceil_mode = "boolean"})
   for axis, slide in ipairs(plan(rank, x, size, options)) do
      x = vk.scope(fold, x, axis - rank - 1, slide, -math.huge, vk.maximum_)
   end
   return x
end

--- How many positions of each window lie on the axis or, if `with_padding`, on that or its padding.
---@param slide vlakern.Slide
---@param with_padding boolean
---@param place table
---@return vlakern.Tensor
local function divisors(slide, with_padding, place)
   local margin = with_padding and slide.before or 0
   local starts = vk.arange(0, slide.count - 1, place) * slide.stride - slide.before
   return (starts + slide.size):minimum(slide.length + margin) - starts:maximum(-margin)
end

local function avg_pool(rank, x, size, options)
   options = check.options(options,
      {stride = "any", padding = "any", ceil_mode = "boolean", count_include_pad = "boolean"})
   local slides, y = plan(rank, x, size, options), compose.widened(x)
   for axis, slide in ipairs(slides) do
      local counts = divisors(slide, options.count_include_pad ~= false, compose.beside(x, "int64"))
      y = vk.scope(fold, y, axis - rank - 1, slide, 0, vk.add_):div_(axis < rank and counts:unsqueeze(2) or counts)
   end
   return y:to(x:dtype())
end

--- The largest value in each window along a signal. NaN spreads.
--- ```lua
--- print(vk.nn.max_pool1d(vk.tensor {{1, 5, 2, 3}}, 2))  --> {{5, 3}}
--- ```
---@param x vlakern.Tensor [batch, channels, length], or that without a batch
---@param size integer
---@param options vlakern.MaxPoolOptions?
---@return vlakern.Tensor
function vk.nn.max_pool1d(x, size, options) return max_pool(1, x, size, options) end

--- The largest value in each window of an image. NaN spreads.
--- ```lua
--- print(vk.nn.max_pool2d(vk.randn {1, 8, 14, 14}, 3, {stride = 2, padding = 1}):shape())  --> [1, 8, 7, 7]
--- ```
---@param x vlakern.Tensor [batch, channels, height, width], or that without a batch
---@param size integer|integer[]
---@param options vlakern.MaxPoolOptions?
---@return vlakern.Tensor
function vk.nn.max_pool2d(x, size, options) return max_pool(2, x, size, options) end

--- The mean of each window along a signal.
--- ```lua
--- print(vk.nn.avg_pool1d(vk.tensor {{1, 5, 2, 4}}, 2, {stride = 1}))  --> {{3, 3.5, 3}}
--- ```
---@param x vlakern.Tensor [batch, channels, length], or that without a batch
---@param size integer
---@param options vlakern.AvgPoolOptions?
---@return vlakern.Tensor
function vk.nn.avg_pool1d(x, size, options) return avg_pool(1, x, size, options) end

--- The mean of each window of an image. For PyTorch's `adaptive_avg_pool2d`, see `vk.nn.resize` with "area".
--- ```lua
--- print(vk.nn.avg_pool2d(vk.tensor {{{1, 2, 0, 0}, {3, 6, 4, 0}}}, 2))  --> {{{3, 1}}}
--- ```
---@param x vlakern.Tensor [batch, channels, height, width], or that without a batch
---@param size integer|integer[]
---@param options vlakern.AvgPoolOptions?
---@return vlakern.Tensor
function vk.nn.avg_pool2d(x, size, options) return avg_pool(2, x, size, options) end

check.publish(vk.nn, "vlakern.nn", {"max_pool1d", "max_pool2d", "avg_pool1d", "avg_pool2d"})
