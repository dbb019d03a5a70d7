-- Small formulas.
local vk = require "vlakern.core" ---@class vlakern
local check = require "vlakern.check"
local compose = require "vlakern.ops.compose"

local widened = compose.widened

--- log(sum(exp(t))) over the axes, without overflow.
--- ```lua
--- print(vk.tensor {1000, 1000}:logsumexp(1))  --> 1000.69
--- ```
---@param t vlakern.Tensor of a floating type
---@param axis integer|integer[]
---@param options {keepdim: boolean?}?
---@return vlakern.Tensor
function vk.logsumexp(t, axis, options)
   compose.floats("the tensor", check.type("t", t, "tensor"))
   local axes = compose.integers("axis", axis)
   options = check.options(options, {keepdim = "boolean"})
   if t:numel() == 0 then return t:sum(axes, options):log() end
   local x = widened(t)
   local largest = x:amax(axes, {keepdim = true})
   local shift = vk.where(largest:isfinite(), largest, 0)
   local result = (x - shift):exp_():sum(axes, options):log_()
   return result:add_(shift:reshape(result:shape())):to(t:dtype())
end

--- The matrix of every product of one element from each vector.
--- ```lua
--- print(vk.outer(vk.tensor {1, 2}, vk.tensor {10, 20, 30}))  --> {{10, 20, 30}, {20, 40, 60}}
--- ```
---@param a vlakern.Tensor
---@param b vlakern.Tensor
---@return vlakern.Tensor
function vk.outer(a, b)
   check.type("a", a, "tensor")
   check.type("b", b, "tensor")
   if a:dim() ~= 1 or b:dim() ~= 1 then check.fail("needs two vectors, got %s and %s", a:shape(), b:shape()) end
   return a:unsqueeze(2) * b
end

--- The cross product of 3-vectors that lie along an axis, the last by default. The other axes broadcast.
--- ```lua
--- print(vk.cross(vk.tensor {1, 0, 0}, vk.tensor {0, 1, 0}))  --> {0, 0, 1}
--- ```
---@param a vlakern.Tensor
---@param b vlakern.Tensor of a's type
---@param axis integer?
---@return vlakern.Tensor
function vk.cross(a, b, axis)
   local rank = math.max(check.type("a", a, "tensor"):dim(), check.type("b", b, "tensor"):dim())
   if a:dtype() ~= b:dtype() then check.fail("b must be %s, got %s", a:dtype(), b:dtype()) end
   local at = compose.axis(a:dim() == rank and a or b, axis == nil and -1 or axis) - rank - 1
   if a:shape()[a:dim() + 1 + at] ~= 3 or b:shape()[b:dim() + 1 + at] ~= 3 then
      check.fail("needs 3 elements on axis %d, got %s and %s", at, a:shape(), b:shape())
   end
   local ax, ay, az = widened(a):unbind(at)
   local bx, by, bz = widened(b):unbind(at)
   return vk.stack({ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx}, at):to(a:dtype())
end

compose.publish {"logsumexp", "outer", "cross"}
