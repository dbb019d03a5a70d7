-- vk.nn.resize. Along one axis at a time, each new position is a weighted sum of a few old ones, its taps.
-- Positions here count from 0, and are worked out in the values' own precision, as PyTorch's are.
local vk = require "vlakern.core" ---@class vlakern
local check = require "vlakern.check"
local compose = require "vlakern.ops.compose"

local MODES = {"nearest", "nearest-exact", "bilinear", "bicubic", "area"}
-- Up to here float32 holds the middle of each position.
local LONGEST_AXIS = 1 << 23

--- Keys' cubic, whose slope at a distance of 1 is `a`.
local function cubic(d, a)
   local inner, outer = ((a + 2) * d - (a + 3)) * d * d + 1, (((d - 5) * d + 8) * d - 4) * a
   return vk.where(d:lt(1), inner, vk.where(d:lt(2), outer, 0))
end

-- Each filter's weight at a distance, which is 0 from its radius on. PyTorch antialiases with Pillow's cubic.
local FILTERS = {
   bilinear = {radius = 1, weight = function(d) return (1 - d):relu() end},
   bicubic = {radius = 2, weight = function(d, antialias) return cubic(d, antialias and -0.5 or -0.75) end},
}

local function column(first, last, place) return vk.arange(first, last, place):unsqueeze(2) end

-- Each of the next three gives positions and weights, as [taps, new].

local function interpolating_taps(old, new, filter, align_corners, place)
   local at = vk.arange(0, new - 1, place)
   local source = align_corners and at * ((old - 1) / math.max(new - 1, 1)) or (at + 0.5) * (old / new) - 0.5
   local positions = source:floor() + column(1 - filter.radius, filter.radius, place)
   return positions, filter.weight((positions - source):abs())
end

--- The filter widens as the image shrinks, and what it covers of the image gets all the weight.
local function antialiasing_taps(old, new, filter, place)
   local widening = math.max(old / new, 1)
   local radius, centre = filter.radius * widening, (vk.arange(0, new - 1, place) + 0.5) * (old / new)
   local positions = (centre - radius + 0.5):floor():relu() + column(0, math.min(math.ceil(2 * radius), old - 1), place)
   local weights = filter.weight(((positions - centre + 0.5) / widening):abs(), true) * positions:lt(old)
   return positions, weights / weights:sum(1)
end

local function area_taps(old, new, place)
   local whole = {dtype = "int64", device = place.device}
   local edges = vk.arange(0, new - 1, whole) * old
   local first, stop = edges // new, (edges + old + new - 1) // new
   local positions = first + column(0, math.min(old // new + 1, old - 1), whole)
   return positions, positions:lt(stop):to(place.dtype) / (stop - first)
end

local function as_index(positions, old) return positions:clamp(0, old - 1):to "int64" + 1 end

local function weighted_sum(x, axis, positions, weights)
   local shape, index = x:shape(), as_index(positions, x:size(axis))
   local taps, new = table.unpack(index:shape())
   local outer, inner = 1, 1
   for i, size in ipairs(shape) do
      if i < axis then outer = outer * size elseif i > axis then inner = inner * size end
   end
   local lines, out = x:reshape(outer, shape[axis], inner), vk.empty({outer, new, inner}, compose.beside(x))
   weights = weights:unsqueeze(3)
   local unused = weights:eq(0)
   compose.in_blocks({outer, new}, taps * inner, x:device(), function(some_lines, places)
      local block = {{}, places}
      local terms = lines[{some_lines}]:index_select(2, index[block]:flatten()):unflatten(2, {taps, -1})
      -- A NaN or an infinity under a tap of no weight must not spread.
      out[{some_lines, places}] = terms:mul_(weights[block]):masked_fill_(unused[block], 0):sum(2)
   end)
   shape[axis] = new
   return out:reshape(shape)
end

local function resize_axis(x, axis, new, mode, options)
   local old = x:size(axis)
   if mode:find "^nearest" then
      local at = vk.arange(0, new - 1, compose.beside(x, "float32")) + (mode == "nearest" and 0 or 0.5)
      return x:index_select(axis, as_index(at * (old / new), old))
   end
   local place, filter = compose.beside(x), FILTERS[mode]
   if not filter then return weighted_sum(x, axis, area_taps(old, new, place)) end
   if options.antialias then return weighted_sum(x, axis, antialiasing_taps(old, new, filter, place)) end
   return weighted_sum(x, axis, interpolating_taps(old, new, filter, options.align_corners, place))
end

--- Resamples the last axes to these sizes, as PyTorch's `interpolate` does. The nearest modes take any type, and the
--- others a floating one. "area" is adaptive average pooling. To shrink a photograph as Pillow does, use `antialias`.
--- ```lua
--- print(vk.nn.resize(vk.tensor {0, 4}, {4}, "bilinear"))  --> {0, 1, 3, 4}
--- local small = vk.nn.resize(vk.rand {3, 480, 640}, {120, 160}, "bicubic", {antialias = true})
--- ```
---@param x vlakern.Tensor
---@param sizes integer[] such as {height, width}
---@param mode "nearest"|"nearest-exact"|"bilinear"|"bicubic"|"area"
---@param options {antialias: boolean?, align_corners: boolean?}? one of them, for bilinear and bicubic
---@return vlakern.Tensor
function vk.nn.resize(x, sizes, mode, options)
   local rank = check.type("x", x, "tensor"):dim()
   sizes = compose.integers("sizes", check.type("sizes", sizes, "table"))
   if #sizes < 1 or #sizes > rank then
      check.fail("sizes must list some of the last axes of %s, got a list of %d", x:shape(), #sizes)
   end
   check.choice("mode", mode, MODES)
   options = check.options(options, {antialias = "boolean", align_corners = "boolean"})
   if options.antialias and options.align_corners then check.fail "takes antialias or align_corners, and not both" end
   if (options.antialias or options.align_corners) and not FILTERS[mode] then
      check.fail("antialias and align_corners are for bilinear and bicubic, got '%s'", mode)
   end
   local y = mode:find "^nearest" and x or compose.widened(compose.floats("x", x))
   for i, size in ipairs(sizes) do
      check.range("every size", size, 1, LONGEST_AXIS)
      check.range("the length of a resized axis", x:size(i - #sizes - 1), 1, LONGEST_AXIS)
   end
   for i, size in ipairs(sizes) do y = vk.scope(resize_axis, y, rank - #sizes + i, size, mode, options) end
   return y:to(x:dtype())
end

check.publish(vk.nn, "vlakern.nn", {"resize"})
