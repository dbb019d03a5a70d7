-- The windows that slide over the last axes in convolution and pooling.
local check = require "vlakern.check"
local compose = require "vlakern.ops.compose"

local windows = {}

-- So that a product of two cannot wrap.
local LARGEST_SETTING = (1 << 31) - 1

--- How windows move along one axis.
---@class vlakern.Slide
---@field length integer of the axis, before padding
---@field size integer the positions that a window reads
---@field stride integer
---@field dilation integer
---@field span integer from a window's first position to its last
---@field before integer the padding
---@field after integer
---@field count integer of windows

--- One integer for each of `rank` axes, from a list or from one for all.
---@param name string
---@param value any
---@param rank integer
---@param least integer
---@return integer[]
function windows.per_axis(name, value, rank, least)
   local given, list = compose.integers(name, value), {}
   if #given ~= 1 and #given ~= rank then
      check.fail("%s must be an integer or a list of %d, got a list of %d", name, rank, #given)
   end
   for axis = 1, rank do list[axis] = check.range(name, given[axis] or given[1], least, LARGEST_SETTING) end
   return list
end

--- Checks that x is floating, with channels, `rank` more axes and perhaps a batch.
---@param x any
---@param rank integer
---@return vlakern.Tensor x with a batch
function windows.batched(x, rank)
   local leading = compose.floats("x", x):dim() - rank
   if leading == 1 or leading == 2 then return leading == 1 and x:unsqueeze(1) or x end
   return check.fail("x must be [batch, channels, %s], or that without a batch, got %s",
      rank == 1 and "length" or "height, width", x:shape())
end

--- A slide for each of x's last axes.
---@param x vlakern.Tensor
---@param sizes integer[]
---@param options {stride: any, dilation: any, padding: any, ceil_mode: boolean?}
---@return vlakern.Slide[]
function windows.plan(x, sizes, options)
   local rank, slides = #sizes, {}
   local strides = windows.per_axis("stride", options.stride or 1, rank, 1)
   local dilations = windows.per_axis("dilation", options.dilation or 1, rank, 1)
   local named = type(options.padding) == "string" and check.choice("padding", options.padding, {"same", "valid"})
   local paddings = windows.per_axis("padding", not named and options.padding or 0, rank, 0)
   for axis, size in ipairs(sizes) do
      local length, stride, span = x:size(axis - rank - 1), strides[axis], (size - 1) * dilations[axis] + 1
      if named == "same" and stride > 1 then check.fail("the padding 'same' needs a stride of 1, got %d", stride) end
      local padding = named == "same" and span - 1 or 2 * paddings[axis]
      local before = padding // 2
      local count = (length + padding - span + (options.ceil_mode and stride - 1 or 0)) // stride + 1
      -- Rounding up adds no window that would start in the padding.
      if options.ceil_mode and (count - 1) * stride >= before + length then count = count - 1 end
      if count < 1 or length == 0 then
         check.fail("a window that spans %d does not fit axis %d of %s, with %d of padding", span, axis - rank - 1,
            x:shape(), padding)
      end
      slides[axis] = {length = length, size = size, stride = stride, dilation = dilations[axis], span = span,
         before = before, after = padding - before, count = count}
   end
   return slides
end

--- A view of the windows on x's last axes, once those are padded with `fill`: [..., counts..., sizes...].
---@param x vlakern.Tensor
---@param slides vlakern.Slide[]
---@param fill number
---@return vlakern.Tensor
function windows.of(x, slides, fill)
   local amounts, leading = {}, x:dim() - #slides
   for axis = #slides, 1, -1 do
      local slide = slides[axis]
      local reach = (slide.count - 1) * slide.stride + slide.span
      table.move({slide.before, math.max(reach - slide.before - slide.length, 0)}, 1, 2, #amounts + 1, amounts)
   end
   if math.max(table.unpack(amounts)) > 0 then x = x:pad(amounts, {value = fill}) end
   local taps = {}
   for axis = 1, leading + #slides do taps[axis] = {} end
   for axis, slide in ipairs(slides) do
      x, taps[#taps + 1] = x:unfold(leading + axis, slide.span, slide.stride), {1, -1, slide.dilation}
   end
   return x[taps]
end

return windows
