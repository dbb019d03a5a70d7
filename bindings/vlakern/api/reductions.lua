---@meta
-- Reductions, running sums and products.

local vk = require "vlakern.core" ---@class vlakern

---@class vlakern.ReduceOptions
---@field keepdim boolean? leaves the reduced axes in place, with size 1

---@class vlakern.SpreadOptions: vlakern.ReduceOptions
---@field correction number? the sum of squares is divided by the count less this; 1 by default

---@class vlakern.NormOptions: vlakern.ReduceOptions
---@field p number? above 0, or math.huge for the largest magnitude; 2 by default

--- The sum over the axes. Integers and bool give int64.
--- ```lua
--- print(vk.tensor {{1, 2}, {4, 3}}:sum(-1))  --> {3, 7}
--- ```
---@param t vlakern.Tensor
---@param axis (integer|integer[]|vlakern.ReduceOptions)? all of them by default
---@param options vlakern.ReduceOptions?
---@return vlakern.Tensor
function vk.sum(t, axis, options) end

--- The mean of a floating tensor over the axes.
--- ```lua
--- print(vk.tensor {{1, 2}, {4, 3}}:mean(1, {keepdim = true}))  --> {{2.5, 2.5}}
--- ```
---@param t vlakern.Tensor
---@param axis (integer|integer[]|vlakern.ReduceOptions)? all of them by default
---@param options vlakern.ReduceOptions?
---@return vlakern.Tensor
function vk.mean(t, axis, options) end

--- The variance of a floating tensor over the axes.
--- ```lua
--- print(vk.tensor {1, 3}:var(), vk.tensor {1, 3}:var {correction = 0})  --> 2  1
--- ```
---@param t vlakern.Tensor
---@param axis (integer|integer[]|vlakern.SpreadOptions)? all of them by default
---@param options vlakern.SpreadOptions?
---@return vlakern.Tensor
function vk.var(t, axis, options) end

--- The standard deviation of a floating tensor over the axes.
--- ```lua
--- print(vk.tensor {1, 3, 5}:std())  --> 2
--- ```
---@param t vlakern.Tensor
---@param axis (integer|integer[]|vlakern.SpreadOptions)? all of them by default
---@param options vlakern.SpreadOptions?
---@return vlakern.Tensor
function vk.std(t, axis, options) end

--- The vector norm of a floating tensor over the axes. Unlike PyTorch's, it takes the axis first and `p` as an option.
--- ```lua
--- print(vk.tensor {{3, -4}}:norm(-1), vk.tensor {3, -4}:norm {p = 1})  --> {5}  7
--- ```
---@param t vlakern.Tensor
---@param axis (integer|integer[]|vlakern.NormOptions)? all of them by default
---@param options vlakern.NormOptions?
---@return vlakern.Tensor
function vk.norm(t, axis, options) end

--- The largest element over the axes; NaN if there is one.
--- ```lua
--- print(vk.tensor {{1, 2}, {4, 3}}:amax(-1))  --> {2, 4}
--- ```
---@param t vlakern.Tensor
---@param axis (integer|integer[]|vlakern.ReduceOptions)? all of them by default
---@param options vlakern.ReduceOptions?
---@return vlakern.Tensor
function vk.amax(t, axis, options) end

--- The smallest element over the axes; NaN if there is one.
--- ```lua
--- print(vk.tensor {{1, 2}, {4, 3}}:amin(-1))  --> {1, 3}
--- ```
---@param t vlakern.Tensor
---@param axis (integer|integer[]|vlakern.ReduceOptions)? all of them by default
---@param options vlakern.ReduceOptions?
---@return vlakern.Tensor
function vk.amin(t, axis, options) end

--- The position, from 1, of the first NaN or else the first largest element. Several axes count as flattened.
--- ```lua
--- print(vk.tensor {{1, 2}, {4, 3}}:argmax(-1))  --> {2, 1}
--- ```
---@param t vlakern.Tensor
---@param axis (integer|integer[]|vlakern.ReduceOptions)? all of them by default
---@param options vlakern.ReduceOptions?
---@return vlakern.Tensor
function vk.argmax(t, axis, options) end

--- The position, from 1, of the first NaN or else the first smallest element. Several axes count as flattened.
--- ```lua
--- print(vk.tensor {{1, 2}, {4, 3}}:argmin(-1))  --> {1, 2}
--- ```
---@param t vlakern.Tensor
---@param axis (integer|integer[]|vlakern.ReduceOptions)? all of them by default
---@param options vlakern.ReduceOptions?
---@return vlakern.Tensor
function vk.argmin(t, axis, options) end

--- Whether some element over the axes is not zero, as a bool tensor.
--- ```lua
--- print(vk.tensor {1, 0 / 0}:isnan():any():item())  --> true
--- ```
---@param t vlakern.Tensor
---@param axis (integer|integer[]|vlakern.ReduceOptions)? all of them by default
---@param options vlakern.ReduceOptions?
---@return vlakern.Tensor
function vk.any(t, axis, options) end

--- Whether no element over the axes is zero, as a bool tensor.
--- ```lua
--- print(vk.tensor {{1, 2}, {4, 3}}:gt(2):all(-1))  --> {false, true}
--- ```
---@param t vlakern.Tensor
---@param axis (integer|integer[]|vlakern.ReduceOptions)? all of them by default
---@param options vlakern.ReduceOptions?
---@return vlakern.Tensor
function vk.all(t, axis, options) end

--- The running sum along an axis. Integers and bool give int64.
--- ```lua
--- print(vk.arange(1, 4):cumsum(1))  --> {1, 3, 6, 10}
--- ```
---@param t vlakern.Tensor
---@param axis integer
---@return vlakern.Tensor
function vk.cumsum(t, axis) end

--- exp(t) / sum(exp(t)) along an axis of a floating tensor, without overflow.
--- ```lua
--- print(vk.tensor {0, 0, -math.huge}:softmax(-1))  --> {0.5, 0.5, 0}
--- ```
---@param t vlakern.Tensor
---@param axis integer
---@return vlakern.Tensor
function vk.softmax(t, axis) end

--- The logarithm of `softmax`, which stays finite where that would round to 0.
--- ```lua
--- print(vk.tensor {0, -1000}:log_softmax(-1))  --> {0, -1000}
--- ```
---@param t vlakern.Tensor
---@param axis integer
---@return vlakern.Tensor
function vk.log_softmax(t, axis) end

--- The matrix product of `[..., m, k]` and `[..., k, n]`, of one floating type. Leading axes broadcast; a vector counts
--- as a row on the left and as a column on the right.
--- ```lua
--- print(vk.randn {8, 5, 3}:matmul(vk.randn {3, 2}):shape())  --> [8, 5, 2]
--- ```
---@param a vlakern.Tensor
---@param b vlakern.Tensor
---@return vlakern.Tensor
function vk.matmul(a, b) end
