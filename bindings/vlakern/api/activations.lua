---@meta
-- Elementwise activations.

local vk = require "vlakern.core" ---@class vlakern

--- max(t, 0).
--- ```lua
--- print(vk.tensor {-1, 2}:relu())  --> {0, 2}
--- ```
---@param t vlakern.Tensor
---@param options vlakern.Out?
---@return vlakern.Tensor
function vk.relu(t, options) end

---@param t vlakern.Tensor
---@return vlakern.Tensor
function vk.relu_(t) end

--- The hyperbolic tangent.
--- ```lua
--- print(vk.tensor {0, 20}:tanh())  --> {0, 1}
--- ```
---@param t vlakern.Tensor
---@param options vlakern.Out?
---@return vlakern.Tensor
function vk.tanh(t, options) end

---@param t vlakern.Tensor
---@return vlakern.Tensor
function vk.tanh_(t) end

--- 1 / (1 + exp(-t)).
--- ```lua
--- print(vk.tensor {0}:sigmoid())  --> {0.5}
--- ```
---@param t vlakern.Tensor
---@param options vlakern.Out?
---@return vlakern.Tensor
function vk.sigmoid(t, options) end

---@param t vlakern.Tensor
---@return vlakern.Tensor
function vk.sigmoid_(t) end

--- t · sigmoid(t).
--- ```lua
--- print(vk.tensor {0, 1}:silu())  --> {0, 0.7311}
--- ```
---@param t vlakern.Tensor
---@param options vlakern.Out?
---@return vlakern.Tensor
function vk.silu(t, options) end

---@param t vlakern.Tensor
---@return vlakern.Tensor
function vk.silu_(t) end

--- t above 0, and else exp(t) - 1.
--- ```lua
--- print(vk.tensor {-1, 2}:elu())  --> {-0.6321, 2}
--- ```
---@param t vlakern.Tensor
---@param options vlakern.Out?
---@return vlakern.Tensor
function vk.elu(t, options) end

---@param t vlakern.Tensor
---@return vlakern.Tensor
function vk.elu_(t) end

--- t times the normal distribution function of t: the exact form, not the one with tanh.
--- ```lua
--- print(vk.tensor {1}:gelu())  --> {0.8413}
--- ```
---@param t vlakern.Tensor
---@param options vlakern.Out?
---@return vlakern.Tensor
function vk.gelu(t, options) end

---@param t vlakern.Tensor
---@return vlakern.Tensor
function vk.gelu_(t) end

--- log(1 + exp(t)), without overflow.
--- ```lua
--- print(vk.tensor {0, 100}:softplus())  --> {0.6931, 100}
--- ```
---@param t vlakern.Tensor
---@param options vlakern.Out?
---@return vlakern.Tensor
function vk.softplus(t, options) end

---@param t vlakern.Tensor
---@return vlakern.Tensor
function vk.softplus_(t) end

--- t, times `slope` where it is negative.
--- ```lua
--- print(vk.tensor {-1, 2}:leaky_relu(0.2))  --> {-0.2, 2}
--- ```
---@param t vlakern.Tensor
---@param slope (number|vlakern.Tensor)? 0.01 by default
---@param options vlakern.Out?
---@return vlakern.Tensor
function vk.leaky_relu(t, slope, options) end

---@param t vlakern.Tensor
---@param slope (number|vlakern.Tensor)? 0.01 by default
---@return vlakern.Tensor
function vk.leaky_relu_(t, slope) end
