-- vk.nn.group_norm.
local vk = require "vlakern.core" ---@class vlakern
local check = require "vlakern.check"
local compose = require "vlakern.ops.compose"

--- (x − mean) / √(variance + eps) over each group of channels with all their positions, and then a gain and a shift
--- for each channel. With a group for each channel, it is instance normalization.
--- ```lua
--- local y = vk.nn.group_norm(vk.randn {2, 8, 5, 5}, 4, vk.ones {8}, vk.zeros {8})
--- ```
---@param x vlakern.Tensor [batch, channels, ...]
---@param groups integer
---@param gain vlakern.Tensor? [channels]
---@param shift vlakern.Tensor? [channels]
---@param options {eps: number?}? eps is 1e-5 by default
---@return vlakern.Tensor
function vk.nn.group_norm(x, groups, gain, shift, options)
   if compose.floats("x", x):dim() < 2 then check.fail("x must be [batch, channels, ...], got %s", x:shape()) end
   local batch, channels = x:size(1), x:size(2)
   groups = check.count("groups", groups, 1)
   if channels % groups ~= 0 then check.fail("%d groups do not divide x's %d channels", groups, channels) end
   if gain then compose.matching("gain", gain, {channels}, x) end
   if shift then compose.matching("shift", shift, {channels}, x) end
   local eps = check.range("eps", check.options(options, {eps = "number"}).eps, 0, math.huge) or 1e-5
   if x:numel() == 0 then return x:clone() end
   local grouped = compose.widened(x):reshape(batch, groups, -1)
   local deviation = grouped:var(-1, {correction = 0, keepdim = true}):add_(eps):sqrt_()
   local y = (grouped - grouped:mean(-1, {keepdim = true})):div_(deviation):reshape(batch, channels, -1)
   if gain then y:mul_(gain:unsqueeze(2)) end
   if shift then y:add_(shift:unsqueeze(2)) end
   return y:reshape(x:shape()):to(x:dtype())
end

check.publish(vk.nn, "vlakern.nn", {"group_norm"})
