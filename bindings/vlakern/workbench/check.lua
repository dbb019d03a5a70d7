-- vk.check.
local vk = require "vlakern.core" ---@class vlakern
local check = require "vlakern.check"
local common = require "vlakern.workbench.common"
local internal = require "vlakern.internal"

local RELATIVE_TOLERANCE = {float64 = 1e-10, float32 = 1e-4, float16 = 5e-3, bfloat16 = 3e-2}

---@class vlakern.Place
---@field trial integer
---@field result string
---@field shape integer[]
---@field index integer[]
---@field got number
---@field expected number

---@class vlakern.Check
---@field passed boolean
---@field trials integer
---@field elements integer how many were compared
---@field failures integer how many of them were outside the tolerance
---@field max_abs number
---@field mean_abs number
---@field max_rel number
---@field worst vlakern.Place? where the largest relative error is
---@field first_failure vlakern.Place?
---@field mismatch string? the first difference of shape or structure

local Check = {__name = "vlakern.Check"}

---@param place vlakern.Place
local function show_place(place)
   return ("[%s] of %s [%s] in trial %d: got %.9g, expected %.9g"):format(table.concat(place.index, ", "), place.result,
      table.concat(place.shape, ", "), place.trial, place.got, place.expected):gsub("%-nan", "nan")
end

---@param report vlakern.Check
function Check.__tostring(report)
   local lines = {("%s: %d of %d elements wrong in %d trials"):format(report.passed and "passed" or "FAILED",
      report.failures, report.elements, report.trials)}
   lines[#lines + 1] = report.mismatch
   if report.first_failure then lines[#lines + 1] = "first wrong at " .. show_place(report.first_failure) end
   if report.worst then
      lines[#lines + 1] = ("absolute error: largest %.3g, mean %.3g"):format(report.max_abs, report.mean_abs)
      lines[#lines + 1] = ("relative error: largest %.3g, at %s"):format(report.max_rel, show_place(report.worst))
   end
   return table.concat(lines, "\n  ")
end

local function place_of(pair, position)
   local shape, index, rest = pair.shape, {}, position - 1
   for axis = #shape, 1, -1 do index[axis], rest = rest % shape[axis] + 1, rest // shape[axis] end
   return {trial = pair.trial, result = pair.name, shape = shape, index = index, got = pair.got[position]:item(),
      expected = pair.expected[position]:item()}
end

--- An error that is NaN counts as infinite.
local function nan_as_infinite(t) return vk.where(t:isnan(), math.huge, t) end

local function compare_tensors(report, pair, got, expected, options)
   -- float64 cannot tell large integers apart.
   local exact = not RELATIVE_TOLERANCE[got:dtype()] and not RELATIVE_TOLERANCE[expected:dtype()]
   local wide = exact and "int64" or "float64"
   pair.got, pair.expected = got:to(wide):reshape {-1}, expected:to(got:device(), wide):reshape {-1}
   local equal, size = pair.got:eq(pair.expected), pair.expected:to "float64":abs()
   local difference = vk.where(equal, 0, nan_as_infinite((pair.got - pair.expected):to "float64":abs()))
   local relative = vk.where(equal, 0, nan_as_infinite(difference / size))
   size = vk.where(size:isfinite(), size, 0)
   local rtol = options.rtol or RELATIVE_TOLERANCE[got:dtype()] or 0
   local wrong = difference:gt(size * rtol + (options.atol or rtol * size:mean():item()))

   local failures, worst = wrong:sum():item(), relative:argmax():item()
   report.elements, report.failures = report.elements + got:numel(), report.failures + failures
   report.max_abs = math.max(report.max_abs, difference:amax():item())
   report.mean_abs = report.mean_abs + difference:sum():item()
   if not report.worst or relative[worst]:item() > report.max_rel then
      report.max_rel, report.worst = relative[worst]:item(), place_of(pair, worst)
   end
   if failures > 0 and not report.first_failure then
      report.first_failure = place_of(pair, wrong:to "uint8":argmax():item())
   end
end

local function describe(value) return vk.is_tensor(value) and tostring(value:shape()) or check.describe(value) end

local function as_tensor(value)
   if type(value) ~= "number" then return value end
   return vk.tensor(value, {dtype = math.type(value) == "integer" and "int64" or "float64", device = "cpu"})
end

local function compare(report, trial, name, got, expected, options, seen)
   if common.is_plain_table(got) and common.is_plain_table(expected) then
      if seen[got] == expected then return end
      seen[got] = expected
      local keys = {}
      for key in pairs(expected) do keys[#keys + 1] = key end
      for key in pairs(got) do keys[#keys + 1] = expected[key] == nil and key or nil end
      table.sort(keys, function(a, b) return tostring(a) < tostring(b) end)
      for _, key in ipairs(keys) do
         compare(report, trial, common.member(name, key), got[key], expected[key], options, seen)
      end
      return
   end
   got, expected = as_tensor(got), as_tensor(expected)
   if vk.is_tensor(got) and vk.is_tensor(expected) and describe(got) == describe(expected) then
      local pair = {trial = trial, name = name, shape = got:shape()}
      if got:numel() > 0 then vk.scope(compare_tensors, report, pair, got, expected, options) end
   elseif got ~= expected and not report.mismatch then
      report.mismatch = ("%s in trial %d is %s, expected %s"):format(name, trial, describe(got), describe(expected))
   end
end

local function run_trial(report, trial, candidate, reference, make_inputs, options)
   local inputs = table.pack(check.call_back(make_inputs, trial))
   -- Either function may write to its inputs. The candidate gets the originals, whose strides a copy would lose.
   local expected = table.pack(check.call_back(reference, table.unpack(common.map(inputs, common.fresh), 1, inputs.n)))
   local got = table.pack(check.call_back(candidate, table.unpack(inputs, 1, inputs.n)))
   for i = 1, math.max(got.n, expected.n) do
      compare(report, trial, "result " .. i, got[i], expected[i], options, {})
   end
end

--- Compares `candidate` with `reference` on several trials of `make_inputs(trial)`, with all new memory filled with
--- NaN, so that an element that is never written fails. An element passes within `atol + rtol * |expected|`; NaN never
--- does. `rtol` follows the candidate's type, and `atol` is by default `rtol` times the mean of `|expected|`.
--- ```lua
--- local report = vk.check(function(x) return x * x:sigmoid() end, vk.silu, function(trial)
---    return vk.randn {trial, 100}
--- end)
--- print(report)
--- assert(report.passed)
--- ```
---@param candidate function
---@param reference function
---@param make_inputs fun(trial: integer): ...
---@param options {trials: integer?, rtol: number?, atol: number?}? there are 5 trials by default
---@return vlakern.Check
function vk.check(candidate, reference, make_inputs, options)
   check.type("candidate", candidate, "callable")
   check.type("reference", reference, "callable")
   check.type("make_inputs", make_inputs, "callable")
   options = check.options(options, {trials = "integer", rtol = "number", atol = "number"})
   check.range("rtol", options.rtol, 0, 1)
   check.range("atol", options.atol, 0, 1e300)
   local trials = math.tointeger(check.range("trials", options.trials, 1, 1000000) or 5)
   local report = {trials = trials, elements = 0, failures = 0, max_abs = 0, mean_abs = 0, max_rel = 0}
   common.protected("check", function()
      local previous = internal.poison(true)
      local _ <close> = setmetatable({}, {__close = function() internal.poison(previous) end})
      for trial = 1, trials do vk.scope(run_trial, report, trial, candidate, reference, make_inputs, options) end
   end)
   if report.elements == 0 and not report.mismatch then
      check.fail("there was nothing to compare: candidate and reference must return tensors or numbers")
   end
   report.mean_abs = report.mean_abs / math.max(report.elements, 1)
   report.passed = report.failures == 0 and not report.mismatch
   return setmetatable(report, Check)
end
