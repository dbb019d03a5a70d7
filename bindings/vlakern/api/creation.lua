---@meta
-- Making tensors.

local vk = require "vlakern.core" ---@class vlakern

---@class vlakern.Placement
---@field dtype string? float32, bfloat16, float16, float64, int64, int32, uint8 or bool
---@field device string? cpu or cuda

--- A tensor from a number, a boolean or nested lists of them. It is float32 unless `dtype` says otherwise.
--- ```lua
--- print(vk.tensor {{1, 2}, {3, 4}})
--- print(vk.tensor({3, 1}, {dtype = "int64", device = "cpu"}))
--- ```
---@param values table|number|boolean
---@param options vlakern.Placement?
---@return vlakern.Tensor
function vk.tensor(values, options) end

--- A tensor from raw little-endian elements in row-major order, float32 unless told. The string's length must match.
--- ```lua
--- print(vk.from_bytes("\1\2\3\4", {2, 2}, {dtype = "uint8"}))
--- ```
---@param bytes string
---@param shape integer[]|integer
---@param options vlakern.Placement?
---@return vlakern.Tensor
function vk.from_bytes(bytes, shape, options) end

--- A tensor of zeros. As for `ones`, `empty`, `rand` and `randn`, the sizes may also come one by one.
--- ```lua
--- print(vk.zeros {2, 3}, vk.zeros(2, 3))
--- ```
---@param shape integer[]|integer
---@param options vlakern.Placement?
---@return vlakern.Tensor
---@overload fun(size: integer, ...: integer|vlakern.Placement): vlakern.Tensor
function vk.zeros(shape, options) end

--- A tensor of ones.
--- ```lua
--- print(vk.ones({2, 3}, {dtype = "bfloat16"}))
--- ```
---@param shape integer[]|integer
---@param options vlakern.Placement?
---@return vlakern.Tensor
---@overload fun(size: integer, ...: integer|vlakern.Placement): vlakern.Tensor
function vk.ones(shape, options) end

--- A tensor of one value: float32 for a number and bool for a boolean, unless told.
--- ```lua
--- print(vk.full({2, 3}, 0.5))
--- ```
---@param shape integer[]|integer
---@param value number|boolean
---@param options vlakern.Placement?
---@return vlakern.Tensor
function vk.full(shape, value, options) end

--- `first`, `first + step`, … up to and including `last`. It is int64 if all three are integers, and else float32.
--- ```lua
--- print(vk.arange(1, 4))         --> {1, 2, 3, 4}
--- print(vk.arange(0, 1, 0.25))   --> {0, 0.25, 0.5, 0.75, 1}
--- ```
---@param first number
---@param last number
---@param step number? 1 by default
---@param options vlakern.Placement?
---@return vlakern.Tensor
---@overload fun(first: number, last: number, options: vlakern.Placement): vlakern.Tensor
function vk.arange(first, last, step, options) end

--- `count` evenly spaced values, with both ends.
--- ```lua
--- print(vk.linspace(0, 1, 3))  --> {0, 0.5, 1}
--- ```
---@param first number
---@param last number
---@param count integer
---@param options vlakern.Placement?
---@return vlakern.Tensor
function vk.linspace(first, last, count, options) end

--- The identity matrix.
--- ```lua
--- print(vk.eye(3))
--- ```
---@param size integer
---@param options vlakern.Placement?
---@return vlakern.Tensor
function vk.eye(size, options) end

--- Uniform random numbers from 0 to below 1. After `vk.seed(n)` they are the same on every device.
--- ```lua
--- print(vk.rand {2, 3})
--- ```
---@param shape integer[]|integer
---@param options vlakern.Placement?
---@return vlakern.Tensor
---@overload fun(size: integer, ...: integer|vlakern.Placement): vlakern.Tensor
function vk.rand(shape, options) end

--- Normal random numbers, of mean 0 and variance 1. After `vk.seed(n)` the devices agree to rounding.
--- ```lua
--- print(vk.randn {2, 3})
--- ```
---@param shape integer[]|integer
---@param options vlakern.Placement?
---@return vlakern.Tensor
---@overload fun(size: integer, ...: integer|vlakern.Placement): vlakern.Tensor
function vk.randn(shape, options) end

--- Uniform random integers from `low` to `high`, both included, as int64 unless told.
--- ```lua
--- local dice = vk.randint(1, 6, {10})
--- print(dice)
--- ```
---@param low integer
---@param high integer
---@param shape integer[]|integer
---@param options vlakern.Placement?
---@return vlakern.Tensor
function vk.randint(low, high, shape, options) end
