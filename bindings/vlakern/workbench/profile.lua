-- vk.profile.
local vk = require "vlakern.core" ---@class vlakern
local ceilings = require "vlakern.workbench.ceilings"
local check = require "vlakern.check"
local common = require "vlakern.workbench.common"

--- `floors` has the least seconds that each of memory, arithmetic and launch allows, and `bound` names the largest.
---@class vlakern.ProfileRow
---@field op string
---@field calls integer
---@field launches integer
---@field seconds number
---@field bytes number
---@field flops number
---@field floors {memory: number, arithmetic: number, launch: number}?
---@field bound string?

---@class vlakern.Profile
---@field ops vlakern.ProfileRow[] by op, the slowest first
---@field kernels table[] each launch, in order
---@field seconds number
local Profile = {__name = "vlakern.Profile"}
Profile.__index = Profile

local LIMITS = {"memory", "arithmetic", "launch"}

local function set_bound(row)
   if not row.floors then return end
   row.bound = "launch"
   for _, limit in ipairs(LIMITS) do
      if row.floors[limit] > row.floors[row.bound] then row.bound = limit end
   end
end

--- A replayed graph has no known bytes, and so no bound.
local function set_floors(kernel)
   local bandwidth, launch = ceilings.bandwidth(kernel.device), ceilings.launch(kernel.device)
   local arithmetic = kernel.flops > 0 and ceilings.arithmetic(kernel.device, kernel.dtype) or math.huge
   if kernel.kernel == "replay" or not bandwidth or not launch then return end
   kernel.floors = {memory = kernel.bytes / bandwidth, arithmetic = kernel.flops / arithmetic, launch = launch}
   set_bound(kernel)
end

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
      if kernel.floors then
         row.floors = row.floors or {memory = 0, arithmetic = 0, launch = 0}
         for _, limit in ipairs(LIMITS) do row.floors[limit] = row.floors[limit] + kernel.floors[limit] end
      end
   end
   for _, row in ipairs(rows) do set_bound(row) end
   table.sort(rows, function(a, b) return a.seconds > b.seconds end)
   return rows
end

local function percent(fraction) return ("%.0f%%"):format(100 * fraction) end

--- Appends the cells under GB/s, TFLOP/s and bound.
local function with_rates(cells, row)
   for _, rate in ipairs {{row.bytes / 1e9, "memory"}, {row.flops / 1e12, "arithmetic"}} do
      local amount, floor = rate[1] / row.seconds, row.floors and row.floors[rate[2]] or 0
      cells[#cells + 1] = rate[1] > 0 and (amount < 100 and "%.2f" or "%.0f"):format(amount) or ""
      cells[#cells + 1] = floor > 0 and percent(floor / row.seconds) or ""
   end
   cells[#cells + 1] = row.bound or ""
   return cells
end

--- A line for each different way in which a compiled kernel was launched.
local function usage_lines(kernels)
   local lines = {}
   for _, kernel in ipairs(kernels) do
      local line = kernel.grid and ("%s: grid %s, block %s, %d registers, %d bytes shared, %d of stack, %s occupancy")
         :format(kernel.op, table.concat(kernel.grid, "x"), table.concat(kernel.block, "x"), kernel.registers,
            kernel.shared, kernel.stack, percent(kernel.occupancy))
      if line and not lines[line] then lines[#lines + 1], lines[line] = line, true end
   end
   return lines
end

function Profile:__tostring()
   local rows = {{"op", "calls", "launches", "time", "share", "GB/s", "of best", "TFLOP/s", "of best", "bound"}}
   for _, row in ipairs(self.ops) do
      rows[#rows + 1] = with_rates({row.op, tostring(row.calls), tostring(row.launches), common.duration(row.seconds),
         percent(row.seconds / self.seconds)}, row)
   end
   rows[#rows + 1] = {"total", "", tostring(#self.kernels), common.duration(self.seconds)}
   return table.concat({common.columns(rows, 1), table.unpack(usage_lines(self.kernels))}, "\n")
end

--- A table of each launch, in order.
--- ```lua
--- local x = vk.randn {64, 64}
--- print(vk.profile(function() return x:var(1) + 1 end):trace())
--- ```
---@return string
function Profile:trace()
   local rows = {{"op", "kernel", "on", "variant", "time", "GB/s", "of best", "TFLOP/s", "of best", "bound"}}
   for _, kernel in ipairs(self.kernels) do
      local on = ("[%s] %s"):format(table.concat(kernel.shape, ", "), kernel.dtype)
      rows[#rows + 1] = with_rates({kernel.op, kernel.kernel, on, kernel.variant, common.duration(kernel.seconds)},
         kernel)
   end
   return common.columns(rows, 4)
end

--- Calls `fn()` once to warm up, and again with each kernel timed on its device. The result prints as a table by op:
--- calls, time, GB/s and TFLOP/s against the best that the device was measured to do, and what bounds the op.
--- ```lua
--- local x = vk.randn {256, 256}
--- print(vk.profile(function() return (x:matmul(x) + 1):relu() end))
--- ```
---@param fn function
---@param options {warmup: integer?, ceilings: boolean?}? `ceilings = false` skips measuring the device
---@return vlakern.Profile
function vk.profile(fn, options)
   check.type("fn", fn, "callable")
   options = check.options(options, {warmup = "integer", ceilings = "boolean"})
   for _ = 1, check.range("warmup", options.warmup, 0, 1000000) or 1 do common.run_and_free(fn) end
   local kernels, seconds = common.time_kernels(fn), 0
   for _, kernel in ipairs(kernels) do
      seconds = seconds + kernel.seconds
      if options.ceilings ~= false then set_floors(kernel) end
   end
   return setmetatable({ops = by_op(kernels), kernels = kernels, seconds = seconds}, Profile)
end
