---@meta
-- Describing, reading and copying tensors.

local vk = require "vlakern.core" ---@class vlakern

--- The sizes of the axes, as a new list that prints as `[2, 3]`.
--- ```lua
--- print(vk.zeros {2, 3}:shape())
--- ```
---@param t vlakern.Tensor
---@return integer[]
function vk.shape(t) end

--- One axis's size or, with no axis, the shape. `#t` is the size of the first.
--- ```lua
--- print(vk.zeros {2, 3}:size(-1))  --> 3
--- ```
---@param t vlakern.Tensor
---@param axis integer
---@return integer
---@overload fun(t: vlakern.Tensor): integer[]
function vk.size(t, axis) end

--- How many elements apart neighbours lie in memory, for each axis.
--- ```lua
--- print(vk.zeros {2, 3}:t():stride())  --> [1, 3]
--- ```
---@param t vlakern.Tensor
---@return integer[]
function vk.stride(t) end

--- The number of axes, from 0 to 8.
--- ```lua
--- print(vk.zeros {2, 3}:dim())  --> 2
--- ```
---@param t vlakern.Tensor
---@return integer
function vk.dim(t) end

--- The number of elements.
--- ```lua
--- print(vk.zeros {2, 3}:numel())  --> 6
--- ```
---@param t vlakern.Tensor
---@return integer
function vk.numel(t) end

--- The name of the elements' type.
--- ```lua
--- print(vk.arange(1, 3):dtype())  --> int64
--- ```
---@param t vlakern.Tensor
---@return string
function vk.dtype(t) end

--- Where the tensor lies: "cpu" or "cuda".
--- ```lua
--- print(vk.zeros {2}:to "cpu":device())  --> cpu
--- ```
---@param t vlakern.Tensor
---@return string
function vk.device(t) end

--- Whether the elements lie in row-major order with no gaps.
--- ```lua
--- print(vk.zeros {2, 3}:t():is_contiguous())  --> false
--- ```
---@param t vlakern.Tensor
---@return boolean
function vk.is_contiguous(t) end

--- The only element, as a Lua float, integer or boolean. It waits for the device.
--- ```lua
--- print(vk.ones {5}:sum():item())  --> 5.0
--- ```
---@param t vlakern.Tensor
---@return any
function vk.item(t) end

--- The elements as nested lists; a tensor with no axes gives its value. It waits for the device.
--- ```lua
--- print(vk.eye(2):totable()[2][2])  --> 1.0
--- ```
---@param t vlakern.Tensor
---@return any
function vk.totable(t) end

--- The raw little-endian elements in row-major order. It waits for the device.
--- ```lua
--- print(string.unpack("<f", vk.tensor {1.5}:bytes()))
--- ```
---@param t vlakern.Tensor
---@return string
function vk.bytes(t) end

--- A copy with storage of its own. Its axes lie in memory in the same order as t's.
--- ```lua
--- local t = vk.zeros {3}
--- print(t:clone():fill_(1), t)
--- ```
---@param t vlakern.Tensor
---@return vlakern.Tensor
function vk.clone(t) end

--- The tensor in another type, on another device, or both. Where nothing changes it shares t's storage. Floats become
--- integers by dropping the fraction.
--- ```lua
--- local t = vk.randn {3}
--- print(t:to "float16", t:to("cpu", "int32"), t:to {dtype = "bool"})
--- ```
---@param t vlakern.Tensor
---@param target string|vlakern.Placement
---@param other string?
---@return vlakern.Tensor
function vk.to(t, target, other) end

--- Overwrites `t` with `source`, which is broadcast, cast and moved as needed, and returns `t`.
--- ```lua
--- local t = vk.zeros {2, 3}
--- print(t:copy_(vk.arange(1, 3)))
--- ```
---@param t vlakern.Tensor
---@param source vlakern.Tensor
---@return vlakern.Tensor
function vk.copy_(t, source) end

--- Overwrites every element with `value`, and returns `t`.
--- ```lua
--- local t = vk.zeros {2, 3}
--- t[1]:fill_(7)
--- print(t)
--- ```
---@param t vlakern.Tensor
---@param value number|boolean
---@return vlakern.Tensor
function vk.fill_(t, value) end

--- Joins tensors of one type end to end along an axis.
--- ```lua
--- print(vk.cat({vk.zeros {2, 1}, vk.ones {2, 3}}, -1):shape())  --> [2, 4]
--- ```
---@param tensors vlakern.Tensor[]
---@param axis integer? 1 by default
---@return vlakern.Tensor
function vk.cat(tensors, axis) end

--- Joins tensors of one type and shape along a new axis.
--- ```lua
--- print(vk.stack({vk.zeros {5}, vk.ones {5}}, -1):shape())  --> [5, 2]
--- ```
---@param tensors vlakern.Tensor[]
---@param axis integer? 1 by default
---@return vlakern.Tensor
function vk.stack(tensors, axis) end
