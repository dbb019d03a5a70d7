---@meta
-- Elementwise ops of one operand.

local vk = require "vlakern.core" ---@class vlakern

---@class vlakern.Out
---@field out vlakern.Tensor? takes the result, and is returned

--- The negative; also `-t`.
--- ```lua
--- print(vk.tensor {1, -2}:neg())  --> {-1, 2}
--- ```
---@param t vlakern.Tensor
---@param options vlakern.Out?
---@return vlakern.Tensor
function vk.neg(t, options) end

---@param t vlakern.Tensor
---@return vlakern.Tensor
function vk.neg_(t) end

--- The magnitude.
--- ```lua
--- print(vk.tensor {1, -2}:abs())  --> {1, 2}
--- ```
---@param t vlakern.Tensor
---@param options vlakern.Out?
---@return vlakern.Tensor
function vk.abs(t, options) end

---@param t vlakern.Tensor
---@return vlakern.Tensor
function vk.abs_(t) end

--- -1, 0 or 1.
--- ```lua
--- print(vk.tensor {-3, 0, 2}:sign())  --> {-1, 0, 1}
--- ```
---@param t vlakern.Tensor
---@param options vlakern.Out?
---@return vlakern.Tensor
function vk.sign(t, options) end

---@param t vlakern.Tensor
---@return vlakern.Tensor
function vk.sign_(t) end

--- t · t.
--- ```lua
--- print(vk.tensor {3, -2}:square())  --> {9, 4}
--- ```
---@param t vlakern.Tensor
---@param options vlakern.Out?
---@return vlakern.Tensor
function vk.square(t, options) end

---@param t vlakern.Tensor
---@return vlakern.Tensor
function vk.square_(t) end

--- Rounds down.
--- ```lua
--- print(vk.tensor {1.5, -1.5}:floor())  --> {1, -2}
--- ```
---@param t vlakern.Tensor
---@param options vlakern.Out?
---@return vlakern.Tensor
function vk.floor(t, options) end

---@param t vlakern.Tensor
---@return vlakern.Tensor
function vk.floor_(t) end

--- Rounds up.
--- ```lua
--- print(vk.tensor {1.5, -1.5}:ceil())  --> {2, -1}
--- ```
---@param t vlakern.Tensor
---@param options vlakern.Out?
---@return vlakern.Tensor
function vk.ceil(t, options) end

---@param t vlakern.Tensor
---@return vlakern.Tensor
function vk.ceil_(t) end

--- Rounds to the nearest integer, and halves to the even one.
--- ```lua
--- print(vk.tensor {0.5, 1.5, 1.6}:round())  --> {0, 2, 2}
--- ```
---@param t vlakern.Tensor
---@param options vlakern.Out?
---@return vlakern.Tensor
function vk.round(t, options) end

---@param t vlakern.Tensor
---@return vlakern.Tensor
function vk.round_(t) end

--- Rounds toward zero.
--- ```lua
--- print(vk.tensor {1.5, -1.5}:trunc())  --> {1, -1}
--- ```
---@param t vlakern.Tensor
---@param options vlakern.Out?
---@return vlakern.Tensor
function vk.trunc(t, options) end

---@param t vlakern.Tensor
---@return vlakern.Tensor
function vk.trunc_(t) end

--- 1 / t.
--- ```lua
--- print(vk.tensor {4}:reciprocal())  --> {0.25}
--- ```
---@param t vlakern.Tensor
---@param options vlakern.Out?
---@return vlakern.Tensor
function vk.reciprocal(t, options) end

---@param t vlakern.Tensor
---@return vlakern.Tensor
function vk.reciprocal_(t) end

--- The square root.
--- ```lua
--- print(vk.tensor {9}:sqrt())  --> {3}
--- ```
---@param t vlakern.Tensor
---@param options vlakern.Out?
---@return vlakern.Tensor
function vk.sqrt(t, options) end

---@param t vlakern.Tensor
---@return vlakern.Tensor
function vk.sqrt_(t) end

--- 1 / sqrt(t).
--- ```lua
--- print(vk.tensor {4}:rsqrt())  --> {0.5}
--- ```
---@param t vlakern.Tensor
---@param options vlakern.Out?
---@return vlakern.Tensor
function vk.rsqrt(t, options) end

---@param t vlakern.Tensor
---@return vlakern.Tensor
function vk.rsqrt_(t) end

--- e to the power t.
--- ```lua
--- print(vk.tensor {0, 1}:exp())  --> {1, 2.718}
--- ```
---@param t vlakern.Tensor
---@param options vlakern.Out?
---@return vlakern.Tensor
function vk.exp(t, options) end

---@param t vlakern.Tensor
---@return vlakern.Tensor
function vk.exp_(t) end

--- exp(t) - 1, accurate near 0.
--- ```lua
--- print(vk.tensor {1e-10}:expm1())  --> {1e-10}
--- ```
---@param t vlakern.Tensor
---@param options vlakern.Out?
---@return vlakern.Tensor
function vk.expm1(t, options) end

---@param t vlakern.Tensor
---@return vlakern.Tensor
function vk.expm1_(t) end

--- The natural logarithm.
--- ```lua
--- print(vk.tensor {1, 0}:log())  --> {0, -inf}
--- ```
---@param t vlakern.Tensor
---@param options vlakern.Out?
---@return vlakern.Tensor
function vk.log(t, options) end

---@param t vlakern.Tensor
---@return vlakern.Tensor
function vk.log_(t) end

--- log(1 + t), accurate near 0.
--- ```lua
--- print(vk.tensor {1e-10}:log1p())  --> {1e-10}
--- ```
---@param t vlakern.Tensor
---@param options vlakern.Out?
---@return vlakern.Tensor
function vk.log1p(t, options) end

---@param t vlakern.Tensor
---@return vlakern.Tensor
function vk.log1p_(t) end

--- The logarithm to base 2.
--- ```lua
--- print(vk.tensor {8}:log2())  --> {3}
--- ```
---@param t vlakern.Tensor
---@param options vlakern.Out?
---@return vlakern.Tensor
function vk.log2(t, options) end

---@param t vlakern.Tensor
---@return vlakern.Tensor
function vk.log2_(t) end

--- The logarithm to base 10.
--- ```lua
--- print(vk.tensor {100}:log10())  --> {2}
--- ```
---@param t vlakern.Tensor
---@param options vlakern.Out?
---@return vlakern.Tensor
function vk.log10(t, options) end

---@param t vlakern.Tensor
---@return vlakern.Tensor
function vk.log10_(t) end

--- The error function.
--- ```lua
--- print(vk.tensor {0, 1}:erf())  --> {0, 0.8427}
--- ```
---@param t vlakern.Tensor
---@param options vlakern.Out?
---@return vlakern.Tensor
function vk.erf(t, options) end

---@param t vlakern.Tensor
---@return vlakern.Tensor
function vk.erf_(t) end

--- The sine of an angle in radians.
--- ```lua
--- print(vk.tensor {math.pi / 2}:sin())  --> {1}
--- ```
---@param t vlakern.Tensor
---@param options vlakern.Out?
---@return vlakern.Tensor
function vk.sin(t, options) end

---@param t vlakern.Tensor
---@return vlakern.Tensor
function vk.sin_(t) end

--- The cosine of an angle in radians.
--- ```lua
--- print(vk.tensor {math.pi}:cos())  --> {-1}
--- ```
---@param t vlakern.Tensor
---@param options vlakern.Out?
---@return vlakern.Tensor
function vk.cos(t, options) end

---@param t vlakern.Tensor
---@return vlakern.Tensor
function vk.cos_(t) end

--- The tangent of an angle in radians.
--- ```lua
--- print(vk.tensor {math.pi / 4}:tan())  --> {1}
--- ```
---@param t vlakern.Tensor
---@param options vlakern.Out?
---@return vlakern.Tensor
function vk.tan(t, options) end

---@param t vlakern.Tensor
---@return vlakern.Tensor
function vk.tan_(t) end

--- The arc sine, from -π/2 to π/2.
--- ```lua
--- print(vk.tensor {1}:asin())  --> {1.571}
--- ```
---@param t vlakern.Tensor
---@param options vlakern.Out?
---@return vlakern.Tensor
function vk.asin(t, options) end

---@param t vlakern.Tensor
---@return vlakern.Tensor
function vk.asin_(t) end

--- The arc cosine, from 0 to π.
--- ```lua
--- print(vk.tensor {-1}:acos())  --> {3.142}
--- ```
---@param t vlakern.Tensor
---@param options vlakern.Out?
---@return vlakern.Tensor
function vk.acos(t, options) end

---@param t vlakern.Tensor
---@return vlakern.Tensor
function vk.acos_(t) end

--- The arc tangent, from -π/2 to π/2.
--- ```lua
--- print(vk.tensor {1}:atan())  --> {0.7854}
--- ```
---@param t vlakern.Tensor
---@param options vlakern.Out?
---@return vlakern.Tensor
function vk.atan(t, options) end

---@param t vlakern.Tensor
---@return vlakern.Tensor
function vk.atan_(t) end

--- Which elements are NaN, as bool.
--- ```lua
--- print(vk.tensor {1, 0 / 0}:isnan())  --> {false, true}
--- ```
---@param t vlakern.Tensor
---@param options vlakern.Out?
---@return vlakern.Tensor
function vk.isnan(t, options) end

---@param t vlakern.Tensor
---@return vlakern.Tensor
function vk.isnan_(t) end

--- Which elements are infinite, as bool.
--- ```lua
--- print(vk.tensor {0 / 0, -1 / 0}:isinf())  --> {false, true}
--- ```
---@param t vlakern.Tensor
---@param options vlakern.Out?
---@return vlakern.Tensor
function vk.isinf(t, options) end

---@param t vlakern.Tensor
---@return vlakern.Tensor
function vk.isinf_(t) end

--- Which elements are neither NaN nor infinite, as bool.
--- ```lua
--- print(vk.tensor {1, 1 / 0}:isfinite())  --> {true, false}
--- ```
---@param t vlakern.Tensor
---@param options vlakern.Out?
---@return vlakern.Tensor
function vk.isfinite(t, options) end

---@param t vlakern.Tensor
---@return vlakern.Tensor
function vk.isfinite_(t) end

--- Which elements are zero, as bool; also `~t` for a bool tensor.
--- ```lua
--- print(vk.tensor {0, 2}:logical_not())  --> {true, false}
--- ```
---@param t vlakern.Tensor
---@param options vlakern.Out?
---@return vlakern.Tensor
function vk.logical_not(t, options) end

---@param t vlakern.Tensor
---@return vlakern.Tensor
function vk.logical_not_(t) end
