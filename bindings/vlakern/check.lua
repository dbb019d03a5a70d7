-- Argument checks and errors, in the form that the ops written in C have. An error names the function that the user
-- called, however deep it is raised, and points at the user's line.
local vk = require "vlakern.core"
local internal = require "vlakern.internal"

local check = {}

local names = setmetatable(internal.function_names(), {__mode = "k"})

--- Errors skip the frames of files under the `vlakern/` folder that holds this function.
local function mark_library(fn)
   local folder = debug.getinfo(fn, "S").source:match "^(@.*vlakern/)"
   if folder then internal.add_library_folder(folder) end
end
mark_library(mark_library)

--- Raises the message, under the name of the published function that is running.
--- ```lua
--- print(pcall(require("vlakern.check").fail, "%d heads do not divide %d", 3, 8))
--- ```
---@param format string
---@param ... any
---@return any # it never returns, so `value or check.fail(...)` has the type of the value
function check.fail(format, ...)
   error(internal.blame() .. format:format(...), 0)
end

--- An error's message without its place and its function's name.
---@param message any
---@return string
function check.reason(message)
   message = tostring(message)
   return message:match "^vlakern%.[%w_.]+: (.*)" or message:match "^[^\n]-:%d+: vlakern%.[%w_.]+: (.*)"
      or message:match "^[^\n]-%.lua:%d+: (.*)" or message
end

--- As `pcall`, with an error's `reason` alone. Ctrl-C is raised again, so that a loop over inputs can be stopped.
---@param fn function
---@return boolean succeeded
---@return any # the first result, or the reason
function check.attempt(fn, ...)
   local succeeded, result = pcall(fn, ...)
   if succeeded then return true, result end
   if check.reason(result) == "interrupted!" then error(result, 0) end
   return false, check.reason(result)
end

--- A value as messages name it.
---@param value any
---@return string
function check.describe(value)
   if vk.is_tensor(value) then return "a tensor" end
   if type(value) == "string" then return ("'%s'"):format(value:sub(1, 60)) end
   if value == nil or type(value) == "number" or type(value) == "boolean" then return tostring(value) end
   return "a " .. type(value)
end

--- Returns `value` if it is of `kind`: a Lua type's name, "integer", "tensor", or "callable" for a function or a table
--- that can be called.
--- ```lua
--- local x = require("vlakern.check").type("x", vk.ones {3}, "tensor")
--- ```
---@generic T
---@param name string
---@param value T
---@param kind string
---@return T
function check.type(name, value, kind)
   if kind == "tensor" and vk.is_tensor(value) then
      local freed_by = internal.freed_by(value)
      return not freed_by and value or check.fail(
         "%s was freed by %s (a tensor outlives its scope if it is returned, or by t:keep())", name, freed_by)
   elseif kind == "callable" then
      if type(value) == "table" and (getmetatable(value) or {}).__call then return value end
      kind = "function"
   end
   if type(value) == kind or (kind == "integer" and math.type(value) and math.tointeger(value)) then return value end
   return check.fail("%s must be %s %s, got %s", name, kind == "integer" and "an" or "a", kind, check.describe(value))
end

--- Returns `value` if it is one of `choices`.
---@generic T
---@param name string
---@param value T
---@param choices T[]
---@return T
function check.choice(name, value, choices)
   for _, choice in ipairs(choices) do
      if value == choice then return value end
   end
   return check.fail("%s must be %s or %s, got %s", name, table.concat(choices, ", ", 1, #choices - 1),
      choices[#choices], check.describe(value))
end

--- The device that is named, or the default one for nil. "cuda:N" chooses that card, and gives "cuda".
---@param device any
---@return string
function check.device(device) return internal.find_device(device or nil) end

--- Returns a number that may be absent, and must otherwise lie in a range.
---@param name string
---@param value number?
---@param least number
---@param most number
---@return number?
function check.range(name, value, least, most)
   if value == nil or check.type(name, value, "number") >= least and value <= most then return value end
   return check.fail("%s must be from %s to %s, got %s", name, least, most, value)
end

--- Returns an integer from `least` to 2^53, so that sums of a few cannot wrap.
---@param name string
---@param value any
---@param least integer
---@return integer
function check.count(name, value, least)
   local count = math.tointeger(check.type(name, value, "integer")) or least
   if count < least then check.fail("%s must be at least %d, got %d", name, least, count) end
   return count <= 1 << 53 and count or check.fail("%s must be at most 2^53, got %d", name, count)
end

--- Returns `t` if it is a tensor of these sizes. A size given as a string is free, and names that axis in the message;
--- a first "..." stands for any leading axes.
--- ```lua
--- local points = require("vlakern.check").shape("points", vk.randn {2, 5, 3}, {"...", "count", 3})
--- ```
---@param name string
---@param t any
---@param sizes (integer|string)[]
---@return vlakern.Tensor
function check.shape(name, t, sizes)
   local shape = check.type(name, t, "tensor"):shape()
   local fits = #shape == #sizes or sizes[1] == "..." and #shape >= #sizes - 1
   for i, size in ipairs(sizes) do fits = fits and (type(size) == "string" or size == shape[#shape - #sizes + i]) end
   return fits and t or check.fail("%s must be [%s], got %s", name, table.concat(sizes, ", "), shape)
end

--- Returns the trailing options table, or an empty one. `kinds` gives each key's kind for `check.type`, or "any".
--- ```lua
--- local eps = require("vlakern.check").options({eps = 1e-3}, {eps = "number", mask = "tensor"}).eps or 1e-5
--- ```
---@param options table?
---@param kinds table<string, string>
---@return table
function check.options(options, kinds)
   if options == nil then return {} end
   for key, value in pairs(check.type("options", options, "table")) do
      if not kinds[key] then
         local known = {}
         for name in pairs(kinds) do known[#known + 1] = name end
         table.sort(known)
         check.fail("unknown option %s (it takes %s)", check.describe(key), table.concat(known, ", "))
      end
      if kinds[key] ~= "any" then check.type(key, value, kinds[key]) end
   end
   return options
end

-- A tail call would take the frame that bears the name off the stack.
local function returned(...) return ... end

--- `fn`, with errors raised inside it under `name`. If `scoped`, it runs in a `vk.scope`.
---@generic F: function
---@param name string
---@param fn F
---@param scoped boolean?
---@return F
function check.named(name, fn, scoped)
   local function named(...)
      if scoped then return returned(vk.scope(fn, ...)) end
      return returned(fn(...))
   end
   names[named], internal.bodies[named] = name, internal.bodies[fn] or fn
   return named
end

--- Calls a function that the user gave, whose errors are its own and keep their names.
---@param fn function
---@param ... any
---@return any ...
function check.call_back(fn, ...) return returned(fn(...)) end
names[check.call_back] = false

local function restore_locale(previous, succeeded, ...)
   internal.use_locale(previous)
   if not succeeded then error(..., 0) end
   return ...
end

--- A file means the same under any locale that the host has set: in Turkish, "I" is not the capital of "i". So what is
--- defined in `formats/` runs in the C locale.
---@param fn function
---@return function
local function free_of_locale(fn)
   if not debug.getinfo(fn, "S").source:find "vlakern/formats/[^/]*$" then return fn end
   local function in_c_locale(...) return restore_locale(internal.use_locale(), pcall(fn, ...)) end
   internal.bodies[in_c_locale] = fn
   return in_c_locale
end

--- Makes a module's functions (all, or those in `keys`) free their temporaries, and raise as `name.key`.
--- ```lua
--- local check, model = require "vlakern.check", {}
--- function model.centre(x) return x - check.shape("x", x, {"count", 3}):mean(1) end
--- check.publish(model, "model")
--- print(pcall(model.centre, vk.ones {5, 2}))
--- ```
---@generic T: table
---@param module T
---@param name string
---@param keys string[]?
---@return T
function check.publish(module, name, keys)
   for index, entry in pairs(keys or module) do
      local key = keys and entry or index
      if type(module[key]) == "function" then
         if name:find "^vlakern%." then mark_library(module[key]) end
         module[key] = check.named(name .. "." .. key, free_of_locale(module[key]), true)
      end
   end
   return module
end

return check
