-- What makes a Lua function of other ops behave like an op written in C.
local vk = require "vlakern.core"
local errors = require "vlakern.errors"

local compose = {}

--- Raises inside a composition, which puts its own name in.
---@param format string
---@param ... any
function compose.refuse(format, ...)
   errors.raise("op", format, ...)
end

---@generic T
---@param name string
---@param value T
---@param kind string as for errors.check
---@return T
function compose.check(name, value, kind)
   return errors.check("op", name, value, kind)
end

--- An integer from `least` to 2^53, so that sums of a few cannot wrap.
---@param name string
---@param value any
---@param least integer
---@return integer
function compose.count(name, value, least)
   local count = math.tointeger(compose.check(name, value, "integer")) or least
   if count < least then compose.refuse("%s must be at least %d, got %d", name, least, count) end
   if count > 1 << 53 then compose.refuse("%s must be at most 2^53, got %d", name, count) end
   return count
end

--- The entries of a list of integers, or of one integer.
---@param name string
---@param value any
---@return integer[]
function compose.integers(name, value)
   if type(value) == "number" then value = {value} end
   local list = {}
   for _ in pairs(compose.check(name, value, "table")) do
      list[#list + 1] = math.tointeger(compose.check("every entry of " .. name, value[#list + 1], "integer"))
   end
   return list
end

--- Checks `t` and an axis of it, and returns that counted from the front, and its size.
---@param t vlakern.Tensor
---@param axis any
---@return integer axis
---@return integer size
function compose.axis(t, axis)
   local size = compose.check("t", t, "tensor"):size(compose.check("axis", axis, "integer"))
   return math.tointeger(axis < 0 and t:dim() + 1 + axis or axis) or 0, size
end

--- Options that put a new tensor beside `t`.
---@param t vlakern.Tensor
---@param dtype string? t's own by default
---@return table
function compose.beside(t, dtype)
   return {dtype = dtype or t:dtype(), device = t:device()}
end

---@param t vlakern.Tensor
---@return boolean
function compose.is_float(t)
   return t:dtype():find "float" ~= nil
end

local function finish(name, succeeded, ...)
   if succeeded then return ... end
   local message = ...
   if type(message) == "string" then message = message:gsub("vlakern%.[%w_.]+: ", "vlakern." .. name .. ": ", 1) end
   error(message, 0)
end

--- Makes each named function of vk free its temporaries, refuse extra arguments, and raise under its own name.
---@param names string[]
function compose.publish(names)
   for _, name in ipairs(names) do
      local body = vk[name]
      local form = debug.getinfo(body, "u")
      vk[name] = function(...)
         for given = form.isvararg and 0 or select("#", ...), form.nparams + 1, -1 do
            if select(given, ...) ~= nil then
               errors.raise(name, "takes at most %d argument%s, got %d", form.nparams, form.nparams == 1 and "" or "s",
                  given)
            end
         end
         return finish(name, pcall(vk.scope, body, ...))
      end
   end
end

return compose
