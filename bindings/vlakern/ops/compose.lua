-- What makes a Lua function of other ops behave like an op written in C.
local vk = require "vlakern.core"
local check = require "vlakern.check"

local compose = {}

--- The entries of a list of integers, or of one integer.
---@param name string
---@param value any
---@return integer[]
function compose.integers(name, value)
   if type(value) == "number" then value = {value} end
   local list = {}
   for _ in pairs(check.type(name, value, "table")) do
      list[#list + 1] = math.tointeger(check.type("every entry of " .. name, value[#list + 1], "integer"))
   end
   return list
end

--- Checks `t` and an axis of it, and returns that counted from the front, and its size.
---@param t vlakern.Tensor
---@param axis any
---@return integer axis
---@return integer size
function compose.axis(t, axis)
   local size = check.type("t", t, "tensor"):size(check.type("axis", axis, "integer"))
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

--- Makes each named function of vk free its temporaries, refuse extra arguments, and raise under its own name.
---@param names string[]
function compose.publish(names)
   for _, name in ipairs(names) do
      local body, form = vk[name], debug.getinfo(vk[name], "u")
      vk[name] = check.named("vlakern." .. name, function(...)
         for given = form.isvararg and 0 or select("#", ...), form.nparams + 1, -1 do
            if select(given, ...) ~= nil then
               check.fail("takes at most %d argument%s, got %d", form.nparams, form.nparams == 1 and "" or "s", given)
            end
         end
         return body(...)
      end, true)
   end
end

return compose
