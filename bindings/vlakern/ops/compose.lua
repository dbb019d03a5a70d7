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

--- Returns `t` if it is a tensor of a floating type.
---@param name string
---@param t any
---@return vlakern.Tensor
function compose.floats(name, t)
   if compose.is_float(check.type(name, t, "tensor")) then return t end
   return check.fail("%s must have a floating type, got %s", name, t:dtype())
end

--- Returns `t` if it has these sizes, as `check.shape` takes them, and the type and device of `like`.
---@param name string
---@param t any
---@param sizes (integer|string)[]
---@param like vlakern.Tensor
---@return vlakern.Tensor
function compose.matching(name, t, sizes, like)
   check.shape(name, t, sizes)
   if t:dtype() == like:dtype() and t:device() == like:device() then return t end
   return check.fail("%s must be %s on %s, got %s on %s", name, like:dtype(), like:device(), t:dtype(), t:device())
end

--- Half types are rounded once, at the end of a formula.
---@param t vlakern.Tensor
---@return vlakern.Tensor
function compose.widened(t)
   return t:dtype():find "16" and t:to "float32" or t
end

-- The elements of one block's largest temporary. A CPU wants them in its cache, and a GPU wants few launches.
local BLOCK_ELEMENTS = {cpu = 1 << 20, cuda = 1 << 25}

--- Cuts a grid into blocks, and calls `fn(range, ...)` in a scope for each, with a {first, last} for each axis.
---@param sizes integer[]
---@param cost integer the temporary elements that one place in the grid needs
---@param device string
---@param fn fun(...: integer[])
function compose.in_blocks(sizes, cost, device, fn)
   local steps, room = {}, BLOCK_ELEMENTS[device] // math.max(cost, 1)
   for axis = #sizes, 1, -1 do
      if sizes[axis] == 0 then return end
      steps[axis] = math.max(1, math.min(room, sizes[axis]))
      room = room // sizes[axis]
   end
   local ranges = {}
   local function cut(axis)
      if axis > #sizes then return vk.scope(fn, table.unpack(ranges)) end
      for first = 1, sizes[axis], steps[axis] do
         ranges[axis] = {first, math.min(first + steps[axis] - 1, sizes[axis])}
         cut(axis + 1)
      end
   end
   cut(1)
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
