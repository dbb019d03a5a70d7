-- vk.capture.
local vk = require "vlakern.core" ---@class vlakern
local check = require "vlakern.check"
local common = require "vlakern.workbench.common"
local internal = require "vlakern.internal"

local fresh, is_plain_table, map = common.fresh, common.is_plain_table, common.map

local function alias(value) return vk.is_tensor(value) and value:to(value:device()) or value end

local function describe(value)
   if not vk.is_tensor(value) then return check.describe(value) end
   return ("%s %s on %s"):format(value:shape(), value:dtype(), value:device())
end

--- 1 and 1.0 differ, as they can give results of different types. NaN is the same as NaN.
local function same_value(a, b)
   if type(a) ~= "number" or type(b) ~= "number" then return rawequal(a, b) end
   return math.type(a) == math.type(b) and (a == b or a ~= a and b ~= b)
end

--- Copies the tensors of `value` into those of `input`, which it must match in all else.
local function copy_in(input, value, name)
   if is_plain_table(input) and is_plain_table(value) then
      for key in next, value do
         if input[key] == nil then copy_in(nil, value[key], common.member(name, key)) end
      end
      for key, entry in next, input do copy_in(entry, value[key], common.member(name, key)) end
   elseif vk.is_tensor(input) and vk.is_tensor(value) then
      check.type(name, value, "tensor")
      if not internal.same_kind(input, value) then
         check.fail("%s must be %s, as it was captured, got %s", name, describe(input), describe(value))
      end
      input:copy_(value)
   elseif not same_value(input, value) then
      local same_words = describe(input) == describe(value)
      check.fail("%s must be %s, as it was captured, got %s", name, describe(input),
         same_words and "another" or describe(value))
   end
end

--- An object or a closure could hide tensors, which a replay could not make anew.
local function result_of(value)
   if vk.is_tensor(value) then return alias(check.type("a result", value, "tensor")):keep() end
   local kind = type(value)
   if kind ~= "number" and kind ~= "string" and kind ~= "boolean" then
      check.fail("fn must return tensors, plain values or tables of them, got a %s",
         kind == "table" and "table with a metatable" or kind)
   end
   return value
end

local function free(value) return vk.is_tensor(value) and value:free() end

--- Calls `fn` with `closing` to follow it, also after an error.
local function finally(closing, fn, ...)
   local _ <close> = setmetatable({}, {__close = closing})
   return fn(...)
end

--- A graph retains the storage that it uses. On the CPU `fn` itself runs again, so each handle that it used gets a
--- spare, which stands in during a replay if the handle has been freed.
---@param used table<vlakern.Tensor, true>
---@return table<vlakern.Tensor, vlakern.Tensor>
local function spares_for(used)
   local spares = {}
   for t in next, used do
      if not internal.freed_by(t) and t:device() == "cpu" then spares[t] = alias(t):keep() end
   end
   return spares
end

local function swap_all(spares)
   for t, spare in next, spares do internal.swap_tensors(t, spare) end
end

local function replay(body, capture, spares)
   local lent = {}
   for t, spare in next, spares do
      if internal.freed_by(t) and not internal.freed_by(spare) then lent[t] = spare end
   end
   if not next(lent) then return internal.replay(body, capture) end
   swap_all(lent)
   return finally(function() swap_all(lent) end, internal.replay, body, capture)
end

--- Records `fn(...)` as a CUDA graph, and returns a function that replays it: that copies its arguments in, and gives
--- fresh tensors. Another shape, type or plain value raises. On the CPU it calls `fn`, under the same rules: no host
--- reads, random ops, writes to arguments, yields or nested captures. Recording runs `fn` twice and changes no tensor.
--- ```lua
--- local weight = vk.randn {16, 16}
--- local step = vk.capture(function(x) return x:matmul(weight):relu() + x end, vk.zeros {4, 16})
--- print(step(vk.randn {4, 16}):shape())
--- ```
---@param fn function
---@param ... any example arguments; tables without a metatable are searched for tensors
---@return function
function vk.capture(fn, ...)
   check.type("fn", fn, "callable")
   local tensors, outputs = {}, table.pack()
   local inputs = map(table.pack(...), function(value)
      if not vk.is_tensor(value) then return value end
      tensors[#tensors + 1] = check.type("an argument", value, "tensor"):clone():keep()
      return tensors[#tensors]
   end)

   local function call()
      outputs = map(table.pack(check.call_back(fn, table.unpack(map(inputs, alias), 1, inputs.n))), result_of)
   end
   local function body()
      map(outputs, free)
      vk.scope(call)
   end
   local used = setmetatable({}, {__mode = "k"})
   local enclosing = internal.note_uses(used)
   local capture = common.conclude("capture",
      finally(function() internal.note_uses(enclosing) end, internal.record, body, tensors))
   map({tensors, outputs}, function(own)
      if vk.is_tensor(own) then used[own] = nil end
   end)
   local spares = spares_for(used)

   return check.named("vlakern.capture", function(...)
      local arguments = table.pack(...)
      for i = 1, math.max(inputs.n, arguments.n) do copy_in(inputs[i], arguments[i], "argument " .. i) end
      common.conclude("capture", replay(body, capture, spares))
      return table.unpack(map(outputs, fresh), 1, outputs.n)
   end)
end
