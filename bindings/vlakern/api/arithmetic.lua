---@meta
-- Elementwise ops of two or three operands, which broadcast.

local vk = require "vlakern.core" ---@class vlakern

---@alias vlakern.Operand vlakern.Tensor|number|boolean

--- The sum; also `a + b`.
--- ```lua
--- print(vk.tensor {1, 2, 3} + 1)  --> {2, 3, 4}
--- ```
---@param a vlakern.Operand
---@param b vlakern.Operand
---@param options vlakern.Out?
---@return vlakern.Tensor
function vk.add(a, b, options) end

---@param t vlakern.Tensor
---@param b vlakern.Operand
---@return vlakern.Tensor
function vk.add_(t, b) end

--- The difference; also `a - b`.
--- ```lua
--- print(4 - vk.tensor {1, 2, 3})  --> {3, 2, 1}
--- ```
---@param a vlakern.Operand
---@param b vlakern.Operand
---@param options vlakern.Out?
---@return vlakern.Tensor
function vk.sub(a, b, options) end

---@param t vlakern.Tensor
---@param b vlakern.Operand
---@return vlakern.Tensor
function vk.sub_(t, b) end

--- The product; also `a * b`.
--- ```lua
--- print(vk.tensor {1, 2, 3}:mul_(2))  --> {2, 4, 6}
--- ```
---@param a vlakern.Operand
---@param b vlakern.Operand
---@param options vlakern.Out?
---@return vlakern.Tensor
function vk.mul(a, b, options) end

---@param t vlakern.Tensor
---@param b vlakern.Operand
---@return vlakern.Tensor
function vk.mul_(t, b) end

--- The quotient, which is floating for integers too; also `a / b`.
--- ```lua
--- print(vk.arange(1, 3) / 2)  --> {0.5, 1, 1.5}
--- ```
---@param a vlakern.Operand
---@param b vlakern.Operand
---@param options vlakern.Out?
---@return vlakern.Tensor
function vk.div(a, b, options) end

---@param t vlakern.Tensor
---@param b vlakern.Operand
---@return vlakern.Tensor
function vk.div_(t, b) end

--- The quotient rounded down; also `a // b`. An integer divided by 0 gives 0.
--- ```lua
--- print(vk.arange(-1, 2) // 2)  --> {-1, 0, 0, 1}
--- ```
---@param a vlakern.Operand
---@param b vlakern.Operand
---@param options vlakern.Out?
---@return vlakern.Tensor
function vk.floor_divide(a, b, options) end

---@param t vlakern.Tensor
---@param b vlakern.Operand
---@return vlakern.Tensor
function vk.floor_divide_(t, b) end

--- What `floor_divide` leaves, with b's sign; also `a % b`. For an integer and 0 it is 0.
--- ```lua
--- print(vk.arange(-1, 2) % 2)  --> {1, 0, 1, 0}
--- ```
---@param a vlakern.Operand
---@param b vlakern.Operand
---@param options vlakern.Out?
---@return vlakern.Tensor
function vk.remainder(a, b, options) end

---@param t vlakern.Tensor
---@param b vlakern.Operand
---@return vlakern.Tensor
function vk.remainder_(t, b) end

--- a to the power b; also `a ^ b`. For integers, a negative power is rounded toward zero.
--- ```lua
--- print(vk.tensor {1, 2, 3} ^ 2)  --> {1, 4, 9}
--- ```
---@param a vlakern.Operand
---@param b vlakern.Operand
---@param options vlakern.Out?
---@return vlakern.Tensor
function vk.pow(a, b, options) end

---@param t vlakern.Tensor
---@param b vlakern.Operand
---@return vlakern.Tensor
function vk.pow_(t, b) end

--- The angle of the point with y = a and x = b, from -π to π.
--- ```lua
--- print(vk.atan2(vk.tensor {1}, -1))  --> {2.356}
--- ```
---@param a vlakern.Operand
---@param b vlakern.Operand
---@param options vlakern.Out?
---@return vlakern.Tensor
function vk.atan2(a, b, options) end

---@param t vlakern.Tensor
---@param b vlakern.Operand
---@return vlakern.Tensor
function vk.atan2_(t, b) end

--- The larger of each pair; NaN if either is.
--- ```lua
--- print(vk.tensor {1, 2, 3}:maximum(2))  --> {2, 2, 3}
--- ```
---@param a vlakern.Operand
---@param b vlakern.Operand
---@param options vlakern.Out?
---@return vlakern.Tensor
function vk.maximum(a, b, options) end

---@param t vlakern.Tensor
---@param b vlakern.Operand
---@return vlakern.Tensor
function vk.maximum_(t, b) end

--- The smaller of each pair; NaN if either is.
--- ```lua
--- print(vk.tensor {1, 2, 3}:minimum(2))  --> {1, 2, 2}
--- ```
---@param a vlakern.Operand
---@param b vlakern.Operand
---@param options vlakern.Out?
---@return vlakern.Tensor
function vk.minimum(a, b, options) end

---@param t vlakern.Tensor
---@param b vlakern.Operand
---@return vlakern.Tensor
function vk.minimum_(t, b) end

--- Where a equals b, as bool. `a == b` only asks whether they are one handle.
--- ```lua
--- print(vk.tensor {1, 2, 3}:eq(2))  --> {false, true, false}
--- ```
---@param a vlakern.Operand
---@param b vlakern.Operand
---@param options vlakern.Out?
---@return vlakern.Tensor
function vk.eq(a, b, options) end

---@param t vlakern.Tensor
---@param b vlakern.Operand
---@return vlakern.Tensor
function vk.eq_(t, b) end

--- Where a differs from b, as bool.
--- ```lua
--- print(vk.tensor {1, 2, 3}:ne(2))  --> {true, false, true}
--- ```
---@param a vlakern.Operand
---@param b vlakern.Operand
---@param options vlakern.Out?
---@return vlakern.Tensor
function vk.ne(a, b, options) end

---@param t vlakern.Tensor
---@param b vlakern.Operand
---@return vlakern.Tensor
function vk.ne_(t, b) end

--- Where a is below b, as bool.
--- ```lua
--- print(vk.tensor {1, 2, 3}:lt(2))  --> {true, false, false}
--- ```
---@param a vlakern.Operand
---@param b vlakern.Operand
---@param options vlakern.Out?
---@return vlakern.Tensor
function vk.lt(a, b, options) end

---@param t vlakern.Tensor
---@param b vlakern.Operand
---@return vlakern.Tensor
function vk.lt_(t, b) end

--- Where a is at most b, as bool.
--- ```lua
--- print(vk.tensor {1, 2, 3}:le(2))  --> {true, true, false}
--- ```
---@param a vlakern.Operand
---@param b vlakern.Operand
---@param options vlakern.Out?
---@return vlakern.Tensor
function vk.le(a, b, options) end

---@param t vlakern.Tensor
---@param b vlakern.Operand
---@return vlakern.Tensor
function vk.le_(t, b) end

--- Where a is above b, as bool.
--- ```lua
--- print(vk.tensor {1, 2, 3}:gt(2))  --> {false, false, true}
--- ```
---@param a vlakern.Operand
---@param b vlakern.Operand
---@param options vlakern.Out?
---@return vlakern.Tensor
function vk.gt(a, b, options) end

---@param t vlakern.Tensor
---@param b vlakern.Operand
---@return vlakern.Tensor
function vk.gt_(t, b) end

--- Where a is at least b, as bool.
--- ```lua
--- print(vk.tensor {1, 2, 3}:ge(2))  --> {false, true, true}
--- ```
---@param a vlakern.Operand
---@param b vlakern.Operand
---@param options vlakern.Out?
---@return vlakern.Tensor
function vk.ge(a, b, options) end

---@param t vlakern.Tensor
---@param b vlakern.Operand
---@return vlakern.Tensor
function vk.ge_(t, b) end

--- Where neither is zero, as bool; also `a & b` for bool tensors.
--- ```lua
--- local t = vk.tensor {1, 2, 3}
--- print(t:gt(1) & t:lt(3))  --> {false, true, false}
--- ```
---@param a vlakern.Operand
---@param b vlakern.Operand
---@param options vlakern.Out?
---@return vlakern.Tensor
function vk.logical_and(a, b, options) end

---@param t vlakern.Tensor
---@param b vlakern.Operand
---@return vlakern.Tensor
function vk.logical_and_(t, b) end

--- Where either is not zero, as bool; also `a | b` for bool tensors.
--- ```lua
--- local t = vk.tensor {1, 2, 3}
--- print(t:lt(2) | t:gt(2))  --> {true, false, true}
--- ```
---@param a vlakern.Operand
---@param b vlakern.Operand
---@param options vlakern.Out?
---@return vlakern.Tensor
function vk.logical_or(a, b, options) end

---@param t vlakern.Tensor
---@param b vlakern.Operand
---@return vlakern.Tensor
function vk.logical_or_(t, b) end

--- Where just one is not zero, as bool; also `a ~ b` for bool tensors.
--- ```lua
--- local t = vk.tensor {1, 2, 3}
--- print(t:gt(1) ~ t:gt(2))  --> {false, true, false}
--- ```
---@param a vlakern.Operand
---@param b vlakern.Operand
---@param options vlakern.Out?
---@return vlakern.Tensor
function vk.logical_xor(a, b, options) end

---@param t vlakern.Tensor
---@param b vlakern.Operand
---@return vlakern.Tensor
function vk.logical_xor_(t, b) end

--- t, but no less than `low` and then no more than `high`. One bound may be nil.
--- ```lua
--- print(vk.tensor {1, 2, 3}:clamp(1.5, 2.5), vk.tensor {1, 2, 3}:clamp(nil, 2))  --> {1.5, 2, 2.5}  {1, 2, 2}
--- ```
---@param t vlakern.Tensor
---@param low vlakern.Operand?
---@param high vlakern.Operand?
---@param options vlakern.Out?
---@return vlakern.Tensor
function vk.clamp(t, low, high, options) end

---@param t vlakern.Tensor
---@param low vlakern.Operand?
---@param high vlakern.Operand?
---@return vlakern.Tensor
function vk.clamp_(t, low, high) end

--- `a` where the bool condition is true, and else `b`.
--- ```lua
--- local t = vk.tensor {1, 2, 3}
--- print(vk.where(t:gt(1), t, 0))  --> {0, 2, 3}
--- ```
---@param condition vlakern.Tensor
---@param a vlakern.Operand
---@param b vlakern.Operand
---@param options vlakern.Out?
---@return vlakern.Tensor
function vk.where(condition, a, b, options) end
