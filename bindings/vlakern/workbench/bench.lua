-- vk.bench.
local vk = require "vlakern.core" ---@class vlakern
local check = require "vlakern.check"
local common = require "vlakern.workbench.common"
local internal = require "vlakern.internal"

-- Reading the GPU's clock costs microseconds, so shorter calls are timed in batches of about this length.
local SHORTEST_RUN = 5e-4
local FEWEST_RUNS, MOST_RUNS = 5, 1000

--- Times are in seconds for one call.
---@class vlakern.Timing
---@field median number
---@field min number
---@field max number
---@field spread number the range of the middle half of the runs, as a fraction of the median
---@field runs integer
---@field batch integer calls in each run

local Timing = {__name = "vlakern.Timing"}

---@param timing vlakern.Timing
function Timing.__tostring(timing)
   return ("%s (spread %.1f%%, %s to %s; %d runs of %d)"):format(common.duration(timing.median), 100 * timing.spread,
      common.duration(timing.min), common.duration(timing.max), timing.runs, timing.batch)
end

--- Nothing waits between the runs, so the device stays as busy as it would in a real loop.
---@return number[] seconds for one call in each run, sorted
local function time_runs(fn, runs, batch)
   local moments, seconds, run_and_free = {[0] = internal.moment()}, {}, common.run_and_free
   for run = 1, runs do
      for _ = 1, batch do run_and_free(fn) end
      moments[run] = internal.moment()
   end
   for run = 1, runs do seconds[run] = internal.elapsed(moments[run - 1], moments[run]) / batch end
   table.sort(seconds)
   return seconds
end

local function quantile(sorted, fraction)
   local place = 1 + fraction * (#sorted - 1)
   local below, above = sorted[math.floor(place)], sorted[math.ceil(place)]
   return below + (place % 1) * (above - below)
end

--- Times `fn()` by the device's clock, after a warm-up. Each call runs in a scope that also frees its results.
--- Options: `warmup` (calls, 2), and `seconds` (about how long to measure, 0.2) or `runs` (how many samples).
--- ```lua
--- local x = vk.randn {256, 256}
--- local timing = vk.bench(function() return x:matmul(x) end, {seconds = 0.02})
--- print(timing, 2 * 256 ^ 3 / timing.median / 1e12 .. " TFLOP/s")
--- ```
---@param fn function
---@param options {warmup: integer?, seconds: number?, runs: integer?}?
---@return vlakern.Timing
function vk.bench(fn, options)
   check.type("fn", fn, "callable")
   options = check.options(options, {warmup = "integer", seconds = "number", runs = "integer"})
   local warmup = check.range("warmup", options.warmup, 1, 1000000) or 2
   local budget = check.range("seconds", options.seconds, 0, 3600) or 0.2
   local runs = check.range("runs", options.runs, 1, 1000000)
   for _ = 1, warmup do common.run_and_free(fn) end
   local batch, estimate = 1, time_runs(fn, 1, 1)[1]
   while batch * estimate < SHORTEST_RUN / 2 do
      batch = math.min(16 * batch, math.ceil(SHORTEST_RUN / math.max(estimate, 1e-9)))
      estimate = time_runs(fn, 1, batch)[1]
   end
   runs = math.tointeger(runs or math.max(FEWEST_RUNS, math.min(MOST_RUNS, budget // (batch * estimate))))
   local seconds = time_runs(fn, runs, batch)
   local median = quantile(seconds, 0.5)
   local spread = (quantile(seconds, 0.75) - quantile(seconds, 0.25)) / median
   return setmetatable({median = median, min = seconds[1], max = seconds[runs], spread = spread, runs = runs,
      batch = batch}, Timing)
end
