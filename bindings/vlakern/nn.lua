-- The part of vk.nn that needs no kernel of its own.
local vk = require "vlakern.core" ---@class vlakern
local check = require "vlakern.check"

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

check.publish(vk.nn, "vlakern.nn", {"batch_norm"})
