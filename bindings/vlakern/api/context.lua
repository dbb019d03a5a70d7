---@meta

local vk = require "vlakern.core" ---@class vlakern

--- Where new tensors go: `VLAKERN_DEVICE` if it is set, else "cuda" if there is a GPU, else "cpu".
--- ```lua
--- print(vk.default_device())
--- ```
---@return string
function vk.default_device() end

--- The devices that this build can use on this machine.
--- ```lua
--- print(table.concat(vk.devices(), ", "))
--- ```
---@return string[]
function vk.devices() end

--- How many GPUs are visible. Naming the device "cuda:N", with N from 0, chooses the card that "cuda" means in this Lua
--- state. Once one is in use, naming another is an error.
--- ```lua
--- local x = vk.ones({3}, {device = vk.card_count() > 0 and "cuda:0" or "cpu"})
--- ```
---@return integer
function vk.card_count() end

--- The name of a device's card or processor.
--- ```lua
--- print(vk.device_name "cpu")
--- ```
---@param device string? the default device if absent
---@return string
function vk.device_name(device) end

--- Waits for the GPU's queued work, and raises any error that it met. Reading a tensor waits too.
--- ```lua
--- local y = vk.ones({1000}):exp()
--- vk.synchronize()
--- ```
function vk.synchronize() end

--- Restarts the random numbers. `rand` and `randint` then agree exactly across devices, and `randn` to rounding.
--- ```lua
--- vk.seed(7)
--- print(vk.rand {3})
--- ```
---@param seed integer
function vk.seed(seed) end

--- Seconds on a clock that never goes back. It does not wait for the GPU; `vk.bench` times work on it.
--- ```lua
--- local start = vk.clock()
--- vk.ones({1000}):sum():item()
--- print(vk.clock() - start)
--- ```
---@return number
function vk.clock() end
