---@meta
local vk = require "vlakern.core" ---@class vlakern

--- A contiguous tensor over memory that a C host owns and has passed in with `lua_pushlightuserdata`. Nothing is
--- copied, so the memory must be as large as the shape says, and must outlive the tensor and its views.
--- `device` says where the memory is, and is the CPU unless given.
--- ```lua fragment
--- local pointer, count = ...
--- local points <close> = vk.wrap(pointer, {count, 3})
--- points:mul_(2)
--- ```
---@param pointer lightuserdata
---@param shape integer[]
---@param options {dtype: string?, device: string?}?
---@return vlakern.Tensor
function vk.wrap(pointer, shape, options) end
