---@meta

local vk = require "vlakern.core" ---@class vlakern

vk.memory = {}

---@class vlakern.MemoryStats
---@field live integer bytes in tensors, layers, graphs and captures
---@field peak integer the most that `live` has been since the last `reset_peak`
---@field reserved integer bytes taken from the system: the live blocks and the pooled ones
---@field limit integer? absent for a GPU that has not been used yet
---@field allocations integer blocks asked of the system so far
---@field collections integer full garbage collections that vlakern has started

--- A device's `live`, `peak` and `reserved` bytes and its `limit`, with counts of the `allocations` asked of the system
--- and of the garbage `collections` that vlakern has started.
--- ```lua
--- local x = vk.zeros {1000}
--- print(vk.memory.stats().live, vk.memory.stats {device = x:device()}.reserved)
--- ```
---@param options {device: string?}?
---@return vlakern.MemoryStats
function vk.memory.stats(options) end

--- Sets the most live bytes that a device may hold; nil restores the default, which is all of its memory.
--- ```lua
--- vk.memory.limit(2 ^ 20)
--- print(pcall(vk.zeros, {1000, 1000}))
--- vk.memory.limit(nil)
--- ```
---@param bytes number?
---@param options {device: string?}?
function vk.memory.limit(bytes, options) end

--- Starts the peak again from the bytes that are live now.
--- ```lua
--- vk.memory.reset_peak()
--- vk.zeros({1000}):free()
--- print(vk.memory.stats().peak)
--- ```
---@param options {device: string?}?
function vk.memory.reset_peak(options) end

--- Frees unreachable tensors, and gives the pooled blocks back to the system.
--- ```lua
--- vk.zeros({1000, 1000}):free()
--- vk.memory.trim()
--- print(vk.memory.stats().reserved)
--- ```
---@param options {device: string?}?
function vk.memory.trim(options) end

--- A tensor whose values are whatever its memory held, for an `out` option or a kernel to fill.
--- ```lua
--- print(vk.exp(vk.zeros {3}, {out = vk.empty {3}}))
--- ```
---@param shape integer[]|integer
---@param options {dtype: string?, device: string?}?
---@return vlakern.Tensor
---@overload fun(size: integer, ...: integer|vlakern.Placement): vlakern.Tensor
function vk.empty(shape, options) end

--- Releases this handle, any number of times; `<close>` does the same. Storage lives until its last handle goes.
--- ```lua
--- local x = vk.ones {2, 3}
--- local row = x[1]
--- x:free()
--- print(row)
--- ```
---@param t vlakern.Tensor
function vk.free(t) end

--- Exempts `t` from all scopes, and returns it.
--- ```lua
--- local cache = {}
--- vk.scope(function() cache.identity = vk.eye(3):keep() end)
--- print(cache.identity)
--- ```
---@param t vlakern.Tensor
---@return vlakern.Tensor
function vk.keep(t) end

--- Whether `value` is a tensor, freed or not.
--- ```lua
--- print(vk.is_tensor(vk.ones {2}), vk.is_tensor {1, 1})
--- ```
---@param value any
---@return boolean
function vk.is_tensor(value) end
