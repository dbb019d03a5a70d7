---@meta
local vk = require "vlakern.core" ---@class vlakern

---@class vlakern.ConvOptions
---@field stride (integer|integer[])? one for all axes or one for each, as are the next two
---@field padding (integer|integer[]|"same"|"valid")? zeros on both sides
---@field dilation (integer|integer[])?
---@field groups integer? each output reads only its group's channels
---@field shortcut vlakern.Tensor? of the result's shape, added before `act`
---@field act string? "relu", "gelu" or "silu"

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

--- Slides each filter along a signal, and sums its products with the channels, as PyTorch's `conv1d` does.
--- ```lua
--- print(vk.nn.conv1d(vk.tensor {{1, 4, 9, 16}}, vk.tensor {{{-1, 1}}}))  --> {{3, 5, 7}}
--- ```
---@param x vlakern.Tensor [batch, channels, length], or that without a batch
---@param weight vlakern.Tensor [outputs, channels / groups, length]
---@param bias vlakern.Tensor? [outputs]
---@param options vlakern.ConvOptions?
---@return vlakern.Tensor
function vk.nn.conv1d(x, weight, bias, options) end

--- Slides each filter over an image, and sums its products with the channels, as PyTorch's `conv2d` does.
--- ```lua
--- local y = vk.nn.conv2d(vk.randn {2, 3, 32, 32}, vk.randn {8, 3, 3, 3}, nil, {stride = 2, padding = 1})
--- print(y:shape())  --> [2, 8, 16, 16]
--- ```
---@param x vlakern.Tensor [batch, channels, height, width], or that without a batch
---@param weight vlakern.Tensor [outputs, channels / groups, height, width]
---@param bias vlakern.Tensor? [outputs]
---@param options vlakern.ConvOptions?
---@return vlakern.Tensor
function vk.nn.conv2d(x, weight, bias, options) end

--- The largest value in each window along a signal. NaN spreads.
--- ```lua
--- print(vk.nn.max_pool1d(vk.tensor {{1, 5, 2, 3}}, 2))  --> {{5, 3}}
--- ```
---@param x vlakern.Tensor [batch, channels, length], or that without a batch
---@param size integer
---@param options vlakern.MaxPoolOptions?
---@return vlakern.Tensor
function vk.nn.max_pool1d(x, size, options) end

--- The largest value in each window of an image. NaN spreads.
--- ```lua
--- print(vk.nn.max_pool2d(vk.randn {1, 8, 14, 14}, 3, {stride = 2, padding = 1}):shape())  --> [1, 8, 7, 7]
--- ```
---@param x vlakern.Tensor [batch, channels, height, width], or that without a batch
---@param size integer|integer[]
---@param options vlakern.MaxPoolOptions?
---@return vlakern.Tensor
function vk.nn.max_pool2d(x, size, options) end

--- The mean of each window along a signal.
--- ```lua
--- print(vk.nn.avg_pool1d(vk.tensor {{1, 5, 2, 4}}, 2, {stride = 1}))  --> {{3, 3.5, 3}}
--- ```
---@param x vlakern.Tensor [batch, channels, length], or that without a batch
---@param size integer
---@param options vlakern.AvgPoolOptions?
---@return vlakern.Tensor
function vk.nn.avg_pool1d(x, size, options) end

--- The mean of each window of an image. For PyTorch's `adaptive_avg_pool2d`, see `vk.nn.resize` with "area".
--- ```lua
--- print(vk.nn.avg_pool2d(vk.tensor {{{1, 2, 0, 0}, {3, 6, 4, 0}}}, 2))  --> {{{3, 1}}}
--- ```
---@param x vlakern.Tensor [batch, channels, height, width], or that without a batch
---@param size integer|integer[]
---@param options vlakern.AvgPoolOptions?
---@return vlakern.Tensor
function vk.nn.avg_pool2d(x, size, options) end
