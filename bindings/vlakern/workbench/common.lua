-- What the workbench's tools share.
local vk = require "vlakern.core"
local errors = require "vlakern.errors"

local common = {}

--- Accepts a function, or a table that can be called.
---@param op string
---@param name string
---@param value any
function common.check_callable(op, name, value)
   if type(value) ~= "table" or not (getmetatable(value) or {}).__call then
      errors.check(op, name, value, "function")
   end
end

--- Returns an option that may be absent, and must otherwise be finite and at least `least`.
---@param op string
---@param name string
---@param value number?
---@param least number
---@return number?
function common.at_least(op, name, value, least)
   if value and not (value >= least and value < math.huge) then
      errors.raise(op, "%s must be at least %s, and finite, got %s", name, least, value)
   end
   return value
end

---@param value any
---@return boolean
function common.is_plain_table(value) return type(value) == "table" and getmetatable(value) == nil end

--- How messages name an entry of a table.
---@param name string
---@param key any
---@return string
function common.member(name, key) return (type(key) == "string" and "%s.%s" or "%s[%s]"):format(name, key) end

local function discard(fn) fn() end

--- Calls `fn`, and frees all that it made, its results too.
---@param fn function
function common.run_and_free(fn) vk.scope(discard, fn) end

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
