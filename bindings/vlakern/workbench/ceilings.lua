-- The best that a device does, measured once for each Lua state.
local vk = require "vlakern.core"
local common = require "vlakern.workbench.common"

local ceilings = {}

-- Past the caches, and enough to fill the chip.
local COPY_BYTES = {cpu = 64 << 20, cuda = 256 << 20}
local PRODUCT_SIDE = {cpu = 512, cuda = 4096}
local BRIEFLY = {warmup = 1, runs = 5}

local known = {}

--- Under a tight memory limit a ceiling stays unknown.
local function remembered(key, measure)
   if not known[key] then
      local measured, value = pcall(vk.scope, measure)
      if not measured and not tostring(value):find "out of memory" then error(value, 0) end
      known[key] = measured and value or nil
   end
   return known[key]
end

--- Zeros would run faster than real data, and random numbers would move the user's seed on.
local function varied(shape, dtype, device)
   return vk.arange(1, shape[1] * shape[2], {dtype = "float32", device = device}):sin_():to(dtype):reshape(shape)
end

--- Bytes read and written in a second by a large copy.
---@param device string
---@return number?
function ceilings.bandwidth(device)
   return remembered(device, function()
      local from = varied({1, COPY_BYTES[device] // 4}, "float32", device)
      local to = from:clone()
      return 2 * COPY_BYTES[device] / vk.bench(function() to:copy_(from) end, BRIEFLY).min
   end)
end

--- Operations in a second by a large matrix product.
---@param device string
---@param dtype string
---@return number?
function ceilings.arithmetic(device, dtype)
   if not dtype:find "float" then return nil end
   return remembered(device .. " " .. dtype, function()
      local side = PRODUCT_SIDE[device]
      local x = varied({side, side}, dtype, device)
      return 2 * side ^ 3 / vk.bench(function() return x:matmul(x) end, BRIEFLY).min
   end)
end

--- The seconds that a profile shows for a kernel with next to nothing to do.
---@param device string
---@return number?
function ceilings.launch(device)
   return remembered(device .. " launch", function()
      local x, seconds = vk.ones({1}, {device = device}), {}
      for i, kernel in ipairs(common.time_kernels(function() for _ = 1, 15 do x:neg_() end end)) do
         seconds[i] = kernel.seconds
      end
      table.sort(seconds)
      return seconds[#seconds // 2 + 1]
   end)
end

return ceilings
