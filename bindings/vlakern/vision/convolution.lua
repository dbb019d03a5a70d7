-- Convolution: a block of windows at a time is copied into a matrix, which the weights multiply.
local vk = require "vlakern.core" ---@class vlakern
local check = require "vlakern.check"
local compose = require "vlakern.ops.compose"
local windows = require "vlakern.vision.windows"

---@class vlakern.ConvOptions
---@field stride (integer|integer[])? one for all axes or one for each, as are the next two
---@field padding (integer|integer[]|"same"|"valid")? zeros on both sides
---@field dilation (integer|integer[])?
---@field groups integer? each output reads only its group's channels

local KERNEL_AXES = {{"length"}, {"height", "width"}}

--- Every group is a matrix in one batched product.
---@param patches vlakern.Tensor [batch, channels, rows, columns, height, width]
---@param filters vlakern.Tensor [groups, outputs of a group, its channels · height · width]
---@param bias vlakern.Tensor?
---@param out vlakern.Tensor [batch, outputs, rows, columns]
local function multiply(patches, filters, bias, out)
   local groups, outputs, inputs = table.unpack(filters:shape())
   local shift = bias and bias:reshape(-1, 1, 1) or 0
   local batch, _, rows, columns = table.unpack(out:shape())
   compose.in_blocks({batch, rows, columns}, groups * math.max(inputs, outputs), out:device(), function(images, ...)
      local block = {images, {}, ...}
      local matrix = patches[block]:permute(2, 5, 6, 1, 3, 4):reshape(groups, inputs, -1)
      local place = out[block]:transpose(1, 2)
      vk.add(filters:matmul(matrix):reshape(place:shape()):transpose(1, 2), shift, {out = out[block]})
   end)
end

---@param rank integer
---@param x vlakern.Tensor
---@param weight vlakern.Tensor
---@param bias vlakern.Tensor|false|nil
---@param options table?
---@return vlakern.Tensor
local function convolve(rank, x, weight, bias, options)
   local batch = windows.batched(x, rank)
   if type(bias) == "table" then check.fail "the options come after the bias, which may be nil" end
   options = check.options(options, {stride = "any", padding = "any", dilation = "any", groups = "integer"})
   local channels, groups = batch:size(2), check.count("groups", options.groups or 1, 1)
   if channels % groups ~= 0 then check.fail("%d groups do not divide x's %d channels", groups, channels) end
   compose.matching("weight", weight, {"outputs", channels // groups, table.unpack(KERNEL_AXES[rank])}, x)
   if weight:numel() == 0 then check.fail("weight must not be empty, got %s", weight:shape()) end
   if #weight % groups ~= 0 then check.fail("%d groups do not divide the %d outputs", groups, #weight) end
   if bias then compose.matching("bias", bias, {#weight}, x) end
   local patches = windows.of(batch, windows.plan(x, {table.unpack(weight:shape(), 3)}, options), 0)
   local out = vk.empty({#batch, #weight, table.unpack(patches:shape(), 3, 2 + rank)}, compose.beside(x))
   -- A signal is an image of one row.
   multiply(rank == 1 and patches:unsqueeze(3):unsqueeze(5) or patches, weight:reshape(groups, #weight // groups, -1),
      bias or nil, rank == 1 and out:unsqueeze(3) or out)
   return batch:dim() == x:dim() and out or out[1]
end

--- Slides each filter along a signal, and sums its products with the channels, as PyTorch's `conv1d` does.
--- ```lua
--- print(vk.nn.conv1d(vk.tensor {{1, 4, 9, 16}}, vk.tensor {{{-1, 1}}}))  --> {{3, 5, 7}}
--- ```
---@param x vlakern.Tensor [batch, channels, length], or that without a batch
---@param weight vlakern.Tensor [outputs, channels / groups, length]
---@param bias vlakern.Tensor? [outputs]
---@param options vlakern.ConvOptions?
---@return vlakern.Tensor
function vk.nn.conv1d(x, weight, bias, options) return convolve(1, x, weight, bias, options) end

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
function vk.nn.conv2d(x, weight, bias, options) return convolve(2, x, weight, bias, options) end

check.publish(vk.nn, "vlakern.nn", {"conv1d", "conv2d"})
