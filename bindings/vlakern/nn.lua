-- The part of vk.nn that needs no kernel of its own.
local vk = require "vlakern.core" ---@class vlakern
local check = require "vlakern.check"
local compose = require "vlakern.ops.compose"

--- One number for each channel of x, in `dtype`, shaped to broadcast along axis 2.
---@param t vlakern.Tensor
---@param name string
---@param x vlakern.Tensor
---@param dtype string
---@return vlakern.Tensor
local function per_channel(t, name, x, dtype)
   check.shape(name, t, {x:size(2)})
   if t:device() ~= x:device() then check.fail("%s must be on %s, got %s", name, x:device(), t:device()) end
   for _ = 3, x:dim() do t = t:unsqueeze(-1) end
   return t:to(dtype)
end

--- Batch normalization with stored statistics: (x − mean) / √(var + eps) · gain + shift, for each channel on axis 2.
--- ```lua
--- local y = vk.nn.batch_norm(vk.randn {100, 8}, vk.zeros {8}, vk.ones {8}, vk.full({8}, 2), nil, {eps = 1e-3})
--- ```
---@param x vlakern.Tensor [batch, channels, ...]
---@param mean vlakern.Tensor
---@param var vlakern.Tensor
---@param gain vlakern.Tensor?
---@param shift vlakern.Tensor?
---@param options {eps: number?}? eps is 1e-5 by default
---@return vlakern.Tensor
function vk.nn.batch_norm(x, mean, var, gain, shift, options)
   local dtype = check.type("x", x, "tensor"):dtype()
   local eps = check.options(options, {eps = "number"}).eps or 1e-5
   if not dtype:find "float" then check.fail("x must have a floating type, got %s", dtype) end
   if x:dim() < 2 then check.fail("x must be [batch, channels, ...], got %s", x:shape()) end
   if eps < 0 or eps ~= eps then check.fail("eps must not be negative, got %s", eps) end
   local wide = dtype == "float64" and dtype or "float32"
   local factor = (per_channel(var, "var", x, wide) + eps):rsqrt()
   if gain ~= nil then factor = factor * per_channel(gain, "gain", x, wide) end
   local y = (x - per_channel(mean, "mean", x, wide)):mul_(factor)
   if shift ~= nil then y:add_(per_channel(shift, "shift", x, wide)) end
   return y:to(dtype)
end

--- Rotary positions: in each head, turns pair i of the channels by angle i of its position. A pair is channels i and
--- pairs + i or, with `interleaved`, two neighbours. Channels after the last pair stay as they are. Keep the angles in
--- float32, whatever x's type.
--- ```lua
--- local frequencies = 10000 ^ (vk.arange(0, 15) / -16)
--- local angles = vk.outer(vk.arange(0, 9), frequencies)
--- local q = vk.nn.rotary(vk.randn {2, 10, 4, 32}, angles)
--- ```
---@param x vlakern.Tensor [..., length, heads, width]
---@param angles vlakern.Tensor [..., length, pairs], in radians; its leading axes broadcast to x's
---@param options {interleaved: boolean?}?
---@return vlakern.Tensor
function vk.nn.rotary(x, angles, options)
   local shape = check.shape("x", x, {"...", "length", "heads", "width"}):shape()
   local count = check.shape("angles", angles, {"...", x:size(-3), "pairs"}):size(-1)
   local interleaved = check.options(options, {interleaved = "boolean"}).interleaved
   compose.floats("x", x)
   if angles:device() ~= x:device() then check.fail("angles must be on %s, got %s", x:device(), angles:device()) end
   if 2 * count > x:size(-1) then check.fail("%d angles need heads of %d, got x of %s", count, 2 * count, shape) end
   for back = 3, angles:dim() do
      if back >= #shape or angles:size(-back) ~= 1 and angles:size(-back) ~= shape[#shape - back] then
         check.fail("the leading axes of angles must broadcast to x's, got %s and x of %s", angles:shape(), shape)
      end
   end
   local out = 2 * count < x:size(-1) and x:clone() or vk.empty(shape, {dtype = x:dtype(), device = x:device()})
   if count == 0 or x:numel() == 0 then return out end
   local function halves(t)
      t = t:narrow(-1, 1, 2 * count)
      if interleaved then return t:unflatten(-1, {count, 2}):unbind(-1) end
      return t:narrow(-1, 1, count), t:narrow(-1, count + 1, count)
   end
   local wide = angles:to((x:dtype() == "float64" or angles:dtype() == "float64") and "float64" or "float32")
   local cos, sin = wide:cos():unsqueeze(-2), wide:sin():unsqueeze(-2)
   local a, b = halves(x)
   local turned_a, turned_b = halves(out)
   turned_a:copy_((a * cos):sub_(b * sin))
   turned_b:copy_((b * cos):add_(a * sin))
   return out
end

check.publish(vk.nn, "vlakern.nn", {"batch_norm", "rotary"})
