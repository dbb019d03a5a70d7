-- Errors and argument checks for the library's Lua functions, in the form that the C ones have.
local vk = require "vlakern.core"
local internal = require "vlakern.internal"

local errors = {}

--- Errors skip the frames of files under the caller's `vlakern/` folder, and point at the user's line.
function errors.mark_library()
   local folder = debug.getinfo(2, "S").source:match "^(@.*vlakern/)"
   if folder then internal.add_library_folder(folder) end
end

errors.mark_library()

--- Raises `vlakern.<op>: <message>` at the first line outside the library.
---@param op string
---@param format string
---@param ... any
---@return any # it never returns, so `value or errors.raise(...)` has the type of the value
function errors.raise(op, format, ...)
   error(("%svlakern.%s: %s"):format(internal.caller(), op, format:format(...)), 0)
end

--- A value as messages name it.
---@param value any
---@return string
function errors.describe(value)
   if vk.is_tensor(value) then return "a tensor" end
   if type(value) == "string" then return ("'%s'"):format(value:sub(1, 60)) end
   if value == nil or type(value) == "number" or type(value) == "boolean" then return tostring(value) end
   return "a " .. type(value)
end

--- Returns `value` if it is of `kind`: a Lua type's name, "integer" or "tensor".
---@generic T
---@param op string
---@param name string
---@param value T
---@param kind string
---@return T
function errors.check(op, name, value, kind)
   if kind == "tensor" and vk.is_tensor(value) then
      local freed_by = internal.freed_by(value)
      if not freed_by then return value end
      errors.raise(op, "%s was freed by %s (a tensor outlives its scope if it is returned, or by t:keep())", name,
         freed_by)
   end
   if type(value) == kind or (kind == "integer" and math.type(value) and math.tointeger(value)) then return value end
   errors.raise(op, "%s must be %s %s, got %s", name, kind == "integer" and "an" or "a", kind, errors.describe(value))
   return value
end

--- Returns the trailing options table, or an empty one. `kinds` gives each key's kind for `check`, or "any".
---@param op string
---@param options table?
---@param kinds table<string, string>
---@return table
function errors.options(op, options, kinds)
   if options == nil then return {} end
   for key, value in pairs(errors.check(op, "options", options, "table")) do
      if not kinds[key] then
         local known = {}
         for name in pairs(kinds) do known[#known + 1] = name end
         table.sort(known)
         errors.raise(op, "unknown option %s (it takes %s)", errors.describe(key), table.concat(known, ", "))
      end
      if kinds[key] ~= "any" then errors.check(op, key, value, kinds[key]) end
   end
   return options
end

return errors
