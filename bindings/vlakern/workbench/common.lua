-- What the workbench's tools share.
local vk = require "vlakern.core"
local check = require "vlakern.check"
local internal = require "vlakern.internal"

local common = {}

--- Takes what the C side returns after it has called a body: true and a result, or false and the body's error.
---@generic T
---@param op string
---@param done boolean
---@param outcome T
---@return T
function common.conclude(op, done, outcome)
   if done then return outcome end
   if type(outcome) == "string" and outcome:find "attempt to yield" then check.fail("cannot yield inside vk.%s", op) end
   error(outcome, 0)
end

--- For a body that changes the whole state's settings until a `<close>` variable restores them. A coroutine that yields
--- or dies would leave them changed, so the body cannot yield, and its errors are caught and raised again.
---@param op string
---@param body function
function common.protected(op, body) common.conclude(op, internal.call_body(body)) end

---@param value any
---@return boolean
function common.is_plain_table(value) return type(value) == "table" and getmetatable(value) == nil end

--- Copies nested plain tables, with `change(value)` in place of each other value.
---@param value any
---@param change function
---@param enclosing table?
---@return any
function common.map(value, change, enclosing)
   if not common.is_plain_table(value) then return change(value) end
   enclosing = enclosing or {}
   if enclosing[value] then check.fail("a table among the arguments or results holds itself") end
   enclosing[value] = true
   local copy = {}
   for key, entry in next, value do copy[key] = common.map(entry, change, enclosing) end
   enclosing[value] = nil
   return copy
end

--- A copy of a tensor; any other value as it is.
---@param value any
---@return any
function common.fresh(value) return vk.is_tensor(value) and value:clone() or value end

--- How messages name an entry of a table.
---@param name string
---@param key any
---@return string
function common.member(name, key) return (type(key) == "string" and "%s.%s" or "%s[%s]"):format(name, key) end

local function discard(fn) check.call_back(fn) end

--- Calls `fn`, and frees all that it made, its results too.
---@param fn function
function common.run_and_free(fn) vk.scope(discard, fn) end

--- Calls `fn`, and lists its kernels with their times.
---@param fn function
---@return table[]
function common.time_kernels(fn)
   local kernels
   common.protected("profile", function()
      local profiler <close> = internal.start_profile()
      common.run_and_free(fn)
      kernels = internal.read_profile(profiler)
   end)
   return kernels
end

---@param seconds number
---@return string
function common.duration(seconds)
   if seconds >= 1 then return ("%.3f s"):format(seconds) end
   if seconds >= 1e-3 then return ("%.3f ms"):format(seconds * 1e3) end
   return ("%.2f us"):format(seconds * 1e6)
end

--- Lines up rows of strings: the first `left` columns to the left, the others to the right.
---@param rows string[][]
---@param left integer
---@return string
function common.columns(rows, left)
   local widths, lines = {}, {}
   for _, row in ipairs(rows) do
      for column, text in ipairs(row) do widths[column] = math.max(widths[column] or 0, #text) end
   end
   for i, row in ipairs(rows) do
      local cells = {}
      for column, text in ipairs(row) do
         local padding = (" "):rep(widths[column] - #text)
         cells[column] = column <= left and text .. padding or padding .. text
      end
      lines[i] = table.concat(cells, "  "):gsub(" +$", "")
   end
   return table.concat(lines, "\n")
end

return common
