-- vk.profile.
local vk = require "vlakern.core" ---@class vlakern
local common = require "vlakern.workbench.common"
local errors = require "vlakern.errors"
local internal = require "vlakern.internal"

---@class vlakern.ProfileRow
---@field op string
---@field calls integer
---@field launches integer
---@field seconds number
---@field bytes number
---@field flops number

---@class vlakern.Profile
---@field ops vlakern.ProfileRow[] by op, the slowest first
---@field kernels table[] each launch, in order: op, kernel, shape, dtype, device, seconds, bytes, flops
---@field seconds number
local Profile = {__name = "vlakern.Profile"}
Profile.__index = Profile

local function by_op(kernels)
   local rows, found, last_call = {}, {}, nil
   for _, kernel in ipairs(kernels) do
      local row = found[kernel.op]
      if not row then
         row = {op = kernel.op, calls = 0, launches = 0, seconds = 0, bytes = 0, flops = 0}
         found[kernel.op], rows[#rows + 1] = row, row
      end
      if kernel.call ~= last_call then row.calls, last_call = row.calls + 1, kernel.call end
      row.launches = row.launches + 1
      for _, key in ipairs {"seconds", "bytes", "flops"} do row[key] = row[key] + kernel[key] end
   end
   table.sort(rows, function(a, b) return a.seconds > b.seconds end)
   return rows
end

local function rate(amount, seconds, unit) return amount > 0 and ("%.1f"):format(amount / seconds / unit) or "" end

function Profile:__tostring()
   local rows = {{"op", "calls", "launches", "time", "share", "GB/s", "TFLOP/s"}}
   for _, row in ipairs(self.ops) do
      rows[#rows + 1] = {row.op, tostring(row.calls), tostring(row.launches), common.duration(row.seconds),
         ("%.1f%%"):format(100 * row.seconds / self.seconds), rate(row.bytes, row.seconds, 1e9),
         rate(row.flops, row.seconds, 1e12)}
   end
   rows[#rows + 1] = {"total", "", tostring(#self.kernels), common.duration(self.seconds)}
   return common.columns(rows, 1)
end

--- A table of each launch, in order.
---@return string
function Profile:trace()
   local rows = {{"op", "kernel", "on", "time", "GB/s", "TFLOP/s"}}
   for _, kernel in ipairs(self.kernels) do
      rows[#rows + 1] = {kernel.op, kernel.kernel, ("[%s] %s"):format(table.concat(kernel.shape, ", "), kernel.dtype),
         common.duration(kernel.seconds), rate(kernel.bytes, kernel.seconds, 1e9),
         rate(kernel.flops, kernel.seconds, 1e12)}
   end
   return common.columns(rows, 3)
end

--- Calls `fn()` once to warm up, and again with each kernel timed on its device.
--- ```lua
--- local x = vk.randn {256, 256}
--- local profile = vk.profile(function() return (x:matmul(x) + 1):relu() end)
--- print(profile)
--- print(profile:trace())
--- ```
---@param fn function
---@param options {warmup: integer?}?
---@return vlakern.Profile
function vk.profile(fn, options)
   common.check_callable("profile", "fn", fn)
   options = errors.options("profile", options, {warmup = "integer"})
   for _ = 1, common.at_least("profile", "warmup", options.warmup, 0) or 1 do common.run_and_free(fn) end
   local profiler <close> = internal.start_profile()
   common.run_and_free(fn)
   local kernels, seconds = internal.read_profile(profiler), 0
   for _, kernel in ipairs(kernels) do seconds = seconds + kernel.seconds end
   return setmetatable({ops = by_op(kernels), kernels = kernels, seconds = seconds}, Profile)
end
