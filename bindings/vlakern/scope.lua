-- vk.scope.
local vk = require "vlakern.core" ---@class vlakern
local check = require "vlakern.check"
local internal = require "vlakern.internal"

local open_scope, pass_out = internal.open_scope, internal.pass_out
local select, type = select, type
local check_argument = check.named("vlakern.scope", check.type)

--- Walks with a list of its own, so that no depth of nesting overflows the stack.
---@param guard userdata
---@param root table
local function pass_out_contents(guard, root)
   local pending, seen = {root}, {[root] = true}
   local function visit(value)
      if type(value) == "userdata" then
         pass_out(guard, value)
      elseif type(value) == "table" and not seen[value] then
         seen[value] = true
         pending[#pending + 1] = value
      end
   end
   while #pending > 0 do
      for key, value in next, table.remove(pending) do
         visit(key)
         visit(value)
      end
   end
end

---@param guard userdata
---@param ... any
---@return any ...
local function pass_out_results(guard, ...)
   local count, first = select("#", ...), ...
   if count == 0 then return end
   if count > 1 or type(first) == "table" then
      pass_out_contents(guard, {...})
   elseif type(first) == "userdata" then
      pass_out(guard, first)
   end
   return ...
end

--- Calls `fn(...)`, and frees the tensors made meanwhile, also when it raises.
--- What it returns (tables are searched) passes to the enclosing scope; `t:keep()` exempts a tensor from all scopes.
--- ```lua
--- local total = vk.scope(function() return (vk.ones {1000} * 2):sum() end)
--- ```
---@param fn function
---@param ... any
---@return any ...
function vk.scope(fn, ...)
   if type(fn) ~= "function" then check_argument("fn", fn, "callable") end
   local guard <close> = open_scope()
   return pass_out_results(guard, fn(...))
end
