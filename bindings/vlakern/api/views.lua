---@meta
-- Views: other shapes over the same storage.

local vk = require "vlakern.core" ---@class vlakern

--- The same elements, in row-major order, in another shape. One size may be -1. It is a view where the strides allow,
--- and else a copy.
--- ```lua
--- print(vk.arange(1, 6):reshape(2, -1))  --> {{1, 2, 3}, {4, 5, 6}}
--- ```
---@param t vlakern.Tensor
---@param ... integer|integer[] the sizes, or a list of them
---@return vlakern.Tensor
function vk.reshape(t, ...) end

--- A view that repeats axes of size 1, and can add leading ones. A size of -1 is left as it is. It cannot be written
--- to.
--- ```lua
--- print(vk.tensor {1, 2}:expand(3, -1))
--- ```
---@param t vlakern.Tensor
---@param ... integer|integer[] the sizes, or a list of them
---@return vlakern.Tensor
function vk.expand(t, ...) end

--- Joins the axes from `first` to `last` into one, as `reshape` would.
--- ```lua
--- print(vk.zeros {2, 3, 4}:flatten(2):shape())  --> [2, 12]
--- ```
---@param t vlakern.Tensor
---@param first integer? 1 by default
---@param last integer? -1 by default
---@return vlakern.Tensor
function vk.flatten(t, first, last) end

--- A view with one axis split into several. One size may be -1.
--- ```lua
--- print(vk.zeros {5, 32}:unflatten(-1, {4, -1}):shape())  --> [5, 4, 8]
--- ```
---@param t vlakern.Tensor
---@param axis integer
---@param sizes integer[]
---@return vlakern.Tensor
function vk.unflatten(t, axis, sizes) end

--- A view whose i-th axis is t's axis with the i-th number given.
--- ```lua
--- print(vk.zeros {2, 3, 4}:permute(3, 1, 2):shape())  --> [4, 2, 3]
--- ```
---@param t vlakern.Tensor
---@param ... integer|integer[] the axes, or a list of them
---@return vlakern.Tensor
function vk.permute(t, ...) end

--- A view with two axes swapped.
--- ```lua
--- print(vk.zeros {2, 3, 4}:transpose(-1, -2):shape())  --> [2, 4, 3]
--- ```
---@param t vlakern.Tensor
---@param first integer
---@param second integer
---@return vlakern.Tensor
function vk.transpose(t, first, second) end

--- A view with one axis moved to another place.
--- ```lua
--- print(vk.zeros {2, 3, 4}:movedim(1, -1):shape())  --> [3, 4, 2]
--- ```
---@param t vlakern.Tensor
---@param from integer
---@param to integer
---@return vlakern.Tensor
function vk.movedim(t, from, to) end

--- A view with a new axis of size 1 at that place.
--- ```lua
--- print(vk.zeros {5}:unsqueeze(-1):shape())  --> [5, 1]
--- ```
---@param t vlakern.Tensor
---@param axis integer
---@return vlakern.Tensor
function vk.unsqueeze(t, axis) end

--- A view without that axis if its size is 1 or, with no axis, without any of size 1.
--- ```lua
--- print(vk.zeros {1, 5, 1}:squeeze(1):shape())  --> [5, 1]
--- ```
---@param t vlakern.Tensor
---@param axis integer?
---@return vlakern.Tensor
function vk.squeeze(t, axis) end

--- A view of `length` positions on an axis, from `start` on.
--- ```lua
--- print(vk.arange(1, 9):narrow(1, 4, 2))  --> {4, 5}
--- ```
---@param t vlakern.Tensor
---@param axis integer
---@param start integer
---@param length integer
---@return vlakern.Tensor
function vk.narrow(t, axis, start, length) end

--- A view of the windows of `size` positions on an axis, `step` apart. Each lies along a new last axis.
--- ```lua
--- print(vk.arange(1, 5):unfold(1, 3, 2))  --> {{1, 2, 3}, {3, 4, 5}}
--- ```
---@param t vlakern.Tensor
---@param axis integer
---@param size integer
---@param step integer
---@return vlakern.Tensor
function vk.unfold(t, axis, size, step) end

--- A view of one position on an axis, without that axis.
--- ```lua
--- print(vk.tensor {{1, 2}, {3, 4}}:select(2, -1))  --> {2, 4}
--- ```
---@param t vlakern.Tensor
---@param axis integer
---@param position integer
---@return vlakern.Tensor
function vk.select(t, axis, position) end

--- The tensor in row-major order with no gaps: a view if it already is, and else a copy.
--- ```lua
--- print(vk.zeros {2, 3}:t():contiguous():stride())  --> [2, 1]
--- ```
---@param t vlakern.Tensor
---@return vlakern.Tensor
function vk.contiguous(t) end
