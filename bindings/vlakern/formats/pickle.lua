-- Python's pickle, protocols 2 to 5, as data only. A name in the stream is looked up in the caller's table, and never
-- imported or run; what any other name would make stays an "object" that only remembers the name. Numbers, strings and
-- booleans become Lua's; all else is a table with a `kind`.
local pickle = {}

local MOST_CONTAINERS = 2000000
local NONE = {kind = "none"}

---@class vlakern.Unpickler
---@field bytes string
---@field position integer
---@field stack any[] the values since the last mark
---@field marked any[][] the stacks under it
---@field memo table<integer, any>
---@field memo_size integer
---@field containers integer
---@field names table<string, table>
---@field persistent fun(id: any): any
---@field fail vlakern.Fail
local Unpickler = {}
Unpickler.__index = Unpickler

--- "list" (also a tuple), "dict", "none", "object", a Lua type's name, or a kind that the caller's names made.
---@param value any
---@return string
function pickle.kind(value) return type(value) == "table" and value.kind or type(value) end

---@return table
function pickle.new_dict() return {kind = "dict", items = {}} end

function Unpickler:damaged() self.fail("the pickle is damaged at byte %d", self.position - 1) end

---@param count integer
---@return string
function Unpickler:take(count)
   local first = self.position
   if count < 0 or count > #self.bytes - first + 1 then self.fail "the pickle is cut short" end
   self.position = first + count
   return self.bytes:sub(first, self.position - 1)
end

---@param format string
---@return any
function Unpickler:number(format) return (format:unpack(self:take(format:packsize()))) end

---@return string
function Unpickler:line()
   local stop = self.bytes:find("\n", self.position, true) or #self.bytes + 1
   return self:take(stop + 1 - self.position):sub(1, -2)
end

---@param value any
function Unpickler:push(value)
   if value == nil then self:damaged() end
   self.stack[#self.stack + 1] = value
end

---@param kind string? what it must be
---@return any
function Unpickler:top(kind)
   local value = self.stack[#self.stack]
   if value == nil or (kind and pickle.kind(value) ~= kind) then self:damaged() end
   return value
end

---@param kind string?
---@return any
function Unpickler:pop(kind)
   self:top(kind)
   return table.remove(self.stack)
end

--- The last `count` values, or else all since the mark.
---@param count integer?
---@return any[]
function Unpickler:pop_several(count)
   local values = count and {} or self.stack
   for i = count or 0, 1, -1 do values[i] = self:pop() end
   if not count then self.stack = table.remove(self.marked) or self:damaged() end
   return values
end

--- One byte of pickle can ask for a table, so their number has a limit of its own.
---@param container table
---@return table
function Unpickler:counted(container)
   self.containers = self.containers + 1
   if self.containers > MOST_CONTAINERS then self.fail("it has more than %d containers", MOST_CONTAINERS) end
   return container
end

---@param values any[]
function Unpickler:push_list(values) self:push(self:counted {kind = "list", items = values}) end

---@param values any[]
function Unpickler:append(values)
   if pickle.kind(self:top()) == "object" then return end
   local items = self:top("list").items
   table.move(values, 1, #values, #items + 1, items)
end

---@param values any[] keys and values in turn
function Unpickler:set_items(values)
   if pickle.kind(self:top()) == "object" then return end
   local items = self:top("dict").items
   if #values % 2 == 1 then self:damaged() end
   for i = 1, #values, 2 do
      local key = values[i]
      if type(key) == "string" or math.type(key) == "integer" then
         items[key] = values[i + 1]
      else
         items["?"] = {kind = "object", name = "keys that are neither strings nor integers"}
      end
   end
end

---@param index integer
function Unpickler:remember(index)
   if self.memo[index] == nil then self.memo_size = self.memo_size + 1 end
   self.memo[index] = self:top()
end

---@param module string
---@param name string
function Unpickler:push_name(module, name)
   local full = module .. "." .. name
   self:push(self.names[full] or self:counted {kind = "object", name = full})
end

--- Stands for calling what is on the stack with the arguments above it.
function Unpickler:call()
   local arguments, called = self:pop("list").items, self:top()
   if pickle.kind(called) == "object" then
      self:push(self:counted {kind = "object", name = self:pop().name})
   else
      self:push(self:counted(self:pop("constructor").make(arguments, self.fail)))
   end
end

---@param size integer
function Unpickler:push_long(size)
   if size <= 8 then return self:push(size == 0 and 0 or self:number("<i" .. size)) end
   -- Seeds are such integers. As in Lua's own source, one that is too large becomes a float.
   local bytes = self:take(size)
   local value = string.unpack("b", bytes, size) + 0.0
   for i = size - 1, 1, -1 do value = value * 256 + bytes:byte(i) end
   self:push(value)
end

---@param format string of the length
---@return fun(u: vlakern.Unpickler)
local function text(format) return function(u) u:push(u:take(u:number(format))) end end

--- By opcode, with the names that Python's pickletools gives.
---@type table<string, fun(u: vlakern.Unpickler)>
local STEPS = {
   ["\x80"] = function(u) u:take(1) end, -- PROTO
   ["\x95"] = function(u) u:take(8) end, -- FRAME
   ["N"] = function(u) u:push(NONE) end,
   ["\x88"] = function(u) u:push(true) end,
   ["\x89"] = function(u) u:push(false) end,
   ["K"] = function(u) u:push(u:number "B") end, -- BININT1
   ["M"] = function(u) u:push(u:number "<I2") end, -- BININT2
   ["J"] = function(u) u:push(u:number "<i4") end, -- BININT
   ["\x8A"] = function(u) u:push_long(u:number "B") end, -- LONG1
   ["\x8B"] = function(u) u:push_long(u:number "<I4") end, -- LONG4
   ["G"] = function(u) u:push(u:number ">d") end, -- BINFLOAT
   ["\x8C"] = text "B", -- SHORT_BINUNICODE
   ["X"] = text "<I4", -- BINUNICODE
   ["C"] = text "B", -- SHORT_BINBYTES
   ["B"] = text "<I4", -- BINBYTES
   ["\x96"] = text "<i8", -- BYTEARRAY8
   ["("] = function(u) u.marked[#u.marked + 1], u.stack = u.stack, u:counted {} end, -- MARK
   [")"] = function(u) u:push_list {} end, -- EMPTY_TUPLE
   ["]"] = function(u) u:push_list {} end, -- EMPTY_LIST
   ["\x85"] = function(u) u:push_list(u:pop_several(1)) end, -- TUPLE1
   ["\x86"] = function(u) u:push_list(u:pop_several(2)) end, -- TUPLE2
   ["\x87"] = function(u) u:push_list(u:pop_several(3)) end, -- TUPLE3
   ["t"] = function(u) u:push_list(u:pop_several()) end, -- TUPLE
   ["a"] = function(u) u:append(u:pop_several(1)) end, -- APPEND
   ["e"] = function(u) u:append(u:pop_several()) end, -- APPENDS
   ["}"] = function(u) u:push(u:counted(pickle.new_dict())) end, -- EMPTY_DICT
   ["s"] = function(u) u:set_items(u:pop_several(2)) end, -- SETITEM
   ["u"] = function(u) u:set_items(u:pop_several()) end, -- SETITEMS
   ["q"] = function(u) u:remember(u:number "B") end, -- BINPUT
   ["r"] = function(u) u:remember(u:number "<I4") end, -- LONG_BINPUT
   ["\x94"] = function(u) u:remember(u.memo_size) end, -- MEMOIZE
   ["h"] = function(u) u:push(u.memo[u:number "B"]) end, -- BINGET
   ["j"] = function(u) u:push(u.memo[u:number "<I4"]) end, -- LONG_BINGET
   ["Q"] = function(u) u:push(u:counted(u.persistent(u:pop()))) end, -- BINPERSID
   ["c"] = function(u) u:push_name(u:line(), u:line()) end, -- GLOBAL
   ["\x93"] = function(u) -- STACK_GLOBAL
      local name = u:pop "string"
      u:push_name(u:pop "string", name)
   end,
   ["R"] = Unpickler.call, -- REDUCE
   ["\x81"] = Unpickler.call, -- NEWOBJ
   ["\x92"] = function(u) -- NEWOBJ_EX
      u:pop "dict"
      u:call()
   end,
   ["b"] = function(u) -- BUILD: a state dict's attributes are only its modules' versions.
      local state = u:pop()
      if pickle.kind(u:top()) == "object" then u:top().state = state else u:top "dict" end
   end,
   ["\x8F"] = function(u) u:push_name("builtins", "set") end, -- EMPTY_SET
   ["\x90"] = function(u) u:append(u:pop_several()) end, -- ADDITEMS
   ["\x91"] = function(u) -- FROZENSET
      u:pop_several()
      u:push_name("builtins", "frozenset")
   end,
   ["0"] = function(u) u:pop() end, -- POP
   ["1"] = function(u) u:pop_several() end, -- POP_MARK
}

--- `names` gives the value of each name that may appear; one that can be called is `{kind = "constructor", make =
--- function(arguments, fail)}`. `persistent` gives the value of a persistent id.
---@param bytes string
---@param names table<string, table>
---@param persistent fun(id: any): any
---@param fail vlakern.Fail
---@return any
function pickle.decode(bytes, names, persistent, fail)
   local u = setmetatable({bytes = bytes, position = 1, stack = {}, marked = {}, memo = {}, memo_size = 0,
      containers = 0, names = names, persistent = persistent, fail = fail}, Unpickler)
   for opcode in function() return u:take(1) end do
      if opcode == "." then break end
      local step = STEPS[opcode] or fail("the pickle has an unsupported step, 0x%02X, at byte %d", opcode:byte(),
         u.position - 1)
      step(u)
   end
   return u:pop()
end

return pickle
