-- Choosing elements by a mask or by their order.
local vk = require "vlakern.core" ---@class vlakern
local check = require "vlakern.check"
local compose = require "vlakern.ops.compose"
local internal = require "vlakern.internal"

--- `value` in a form that cannot change the type of `where`'s result.
local function checked_fill(t, mask, value)
   local shape, mask_shape = vk.shape(t), check.type("mask", mask, "tensor"):shape()
   if mask:dtype() ~= "bool" then check.fail("mask must be bool, got %s", mask:dtype()) end
   for back = 0, #mask_shape - 1 do
      local size, wanted = mask_shape[#mask_shape - back], shape[#shape - back]
      if not wanted or size ~= 1 and size ~= wanted then
         check.fail("mask must broadcast to %s, got %s", shape, mask_shape)
      end
   end
   if vk.is_tensor(value) and vk.dim(value) == 0 then return value:to(t:dtype()) end
   if type(value) ~= "boolean" then check.type("value", value, "number") end
   return compose.is_float(t) and value or vk.full({}, value, compose.beside(t))
end

--- A copy of `t` with `value` wherever the bool mask, which broadcasts, is true.
--- ```lua
--- local scores = vk.randn {3, 3}
--- local future = vk.ones({3, 3}, {dtype = "bool"}):triu(1)
--- print(scores:masked_fill(future, -math.huge):softmax(-1))
--- ```
---@param t vlakern.Tensor
---@param mask vlakern.Tensor
---@param value number|boolean|vlakern.Tensor a tensor must have no axes
---@return vlakern.Tensor
function vk.masked_fill(t, mask, value)
   return vk.where(mask, checked_fill(t, mask, value), t)
end

---@param t vlakern.Tensor
---@param mask vlakern.Tensor
---@param value number|boolean|vlakern.Tensor
---@return vlakern.Tensor
function vk.masked_fill_(t, mask, value)
   return vk.where(mask, checked_fill(t, mask, value), t, {out = t})
end

--- The axis may be left out before the options.
local function axis_and_options(axis, options)
   if type(axis) == "table" and options == nil then return nil, axis end
   return axis, options
end

--- Sorts along an axis, the last by default. Equal elements keep their order, and NaN counts as the largest.
--- ```lua
--- local values, positions = vk.tensor {30, 10, 20}:sort {descending = true}
--- print(values, positions)  --> {30, 20, 10}  {1, 3, 2}
--- ```
---@param t vlakern.Tensor
---@param axis integer?
---@param options vlakern.SortOptions?
---@return vlakern.Tensor values
---@return vlakern.Tensor positions int64, from 1
---@overload fun(t: vlakern.Tensor, options: vlakern.SortOptions): vlakern.Tensor, vlakern.Tensor
function vk.sort(t, axis, options)
   axis, options = axis_and_options(axis, options)
   local order = vk.argsort(t, axis, options)
   return t:gather(axis or -1, order), order
end

--- The `k` largest elements along an axis (the last by default), best first; with `{largest = false}` the smallest.
--- Among equals the first wins.
--- ```lua
--- local values, positions = vk.tensor {5, 9, 1, 7}:topk(2)
--- print(values, positions)  --> {9, 7}  {2, 4}
--- ```
---@param t vlakern.Tensor
---@param k integer
---@param axis integer?
---@param options {largest: boolean?}?
---@return vlakern.Tensor values
---@return vlakern.Tensor positions int64, from 1
---@overload fun(t: vlakern.Tensor, k: integer, options: {largest: boolean?}): vlakern.Tensor, vlakern.Tensor
function vk.topk(t, k, axis, options)
   axis, options = axis_and_options(axis, options)
   local at = compose.axis(t, axis == nil and -1 or axis)
   local largest = check.options(options, {largest = "boolean"}).largest ~= false
   local positions = internal.partial_argsort(t, at, k, largest)
   return t:gather(at, positions), positions
end

local function extreme(t, axis, options, of_all, position_of)
   axis, options = axis_and_options(axis, options)
   if axis == nil then return of_all(t, nil, check.options(options, {keepdim = "boolean"})) end
   local at = compose.axis(t, axis)
   local positions = position_of(t, at, {keepdim = true})
   local values = t:gather(at, positions)
   if check.options(options, {keepdim = "boolean"}).keepdim then return values, positions end
   return values:squeeze(at), positions:squeeze(at)
end

--- The largest element or, along an axis, the largest ones and their first positions. `maximum` compares two tensors.
--- ```lua
--- local scores = vk.tensor {{1, 5}, {7, 3}}
--- print(scores:max())     --> 7
--- print(scores:max(-1))   --> {5, 7}  {2, 1}
--- ```
---@param t vlakern.Tensor
---@param axis integer?
---@param options {keepdim: boolean?}?
---@return vlakern.Tensor values
---@return vlakern.Tensor? positions int64, from 1
function vk.max(t, axis, options)
   return extreme(t, axis, options, vk.amax, vk.argmax)
end

--- The smallest element or, along an axis, the smallest ones and their first positions.
--- ```lua
--- print(vk.tensor {{1, 5}, {7, 3}}:min(-1))  --> {1, 3}  {1, 2}
--- ```
---@param t vlakern.Tensor
---@param axis integer?
---@param options {keepdim: boolean?}?
---@return vlakern.Tensor values
---@return vlakern.Tensor? positions int64, from 1
function vk.min(t, axis, options)
   return extreme(t, axis, options, vk.amin, vk.argmin)
end

compose.publish {"masked_fill", "masked_fill_", "sort", "topk", "max", "min"}
