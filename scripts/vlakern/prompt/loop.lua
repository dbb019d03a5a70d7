-- The prompt, as a program for Lua's interpreter. Its arguments are a script to run first, and that script's own.
local complete = require "vlakern.prompt.completion"
local internal = require "vlakern.internal"
local listing = require "vlakern.repl.listing"
local pointer_for = require "vlakern.prompt.pointers"

local MOST_CALLERS = 10
-- With a variable to close it makes no tail call, which would take the typed line off the stack that errors blame.
local AS_EXPRESSION = "local _closed <close> = nil; return "

--- A line, false after Ctrl-C, or nil at the end of the input.
---@param prompt string
---@return string|false|nil
local function read_line(prompt)
   io.stdout:flush()
   if internal.can_edit() then return internal.edit_line(prompt, complete) end
   io.stdout:write(prompt):flush()
   return io.stdin:read "l"
end

---@param problem any
local function report(problem)
   local message = tostring(problem)
   local pointer = pointer_for(message)
   io.stdout:flush()
   io.stderr:write(message, "\n", pointer and ("(%s)\n"):format(pointer) or "")
end

--- The error, and the user's lines that led to it. The library's are left out, and so is a line that stands alone.
---@param problem any
---@return string
local function with_callers(problem)
   local lines = {tostring(problem)}
   for level = 2, math.maxinteger do
      local frame = debug.getinfo(level, "Sl")
      if not frame or #lines > MOST_CALLERS then break end
      if frame.currentline > 0 and not frame.source:find "^@.*/vlakern/" then
         lines[#lines + 1] = ("  at %s:%d"):format(frame.short_src, frame.currentline)
      end
   end
   return #lines > 2 and table.concat(lines, "\n") or lines[1]
end

--- A table that holds tensors is listed, as are a model's weights.
---@param value any
---@return string
local function shown(value)
   local metatable = getmetatable(value)
   if type(metatable) == "table" and metatable.__name == "vlakern.Weights" then
      return listing.text("weights", listing.rows(value:tensors()))
   end
   local rows = type(value) == "table" and not metatable and listing.rows(value) or {}
   for _, row in ipairs(rows) do
      if row.count then return listing.text("table", rows) end
   end
   return tostring(value)
end

local plain_print = print
local function print_shown(...)
   local texts = table.pack(...)
   for i = 1, texts.n do texts[i] = shown(texts[i]) end
   plain_print(table.unpack(texts))
end
rawset(_G, "print", print_shown)

local function finish(succeeded, ...)
   if not succeeded then return report(...) end
   if select("#", ...) > 0 then print(...) end
end

--- Reads an expression or a whole statement, and runs it. It returns true at the end of the input.
---@return boolean?
local function step()
   local line = read_line(tostring(rawget(_G, "_PROMPT") or "> "))
   local source = (line or ""):gsub("^=", "")
   while line do
      local chunk, problem = load(AS_EXPRESSION .. source, "=stdin", "t")
      local is_open = problem and problem:find "<eof>$"
      if not chunk then chunk, problem = load(source, "=stdin", "t") end
      if chunk then return finish(xpcall(chunk, with_callers)) end
      if not (is_open or problem and problem:find "<eof>$") then return report(problem) end
      line = read_line(tostring(rawget(_G, "_PROMPT2") or ">> "))
      if line == nil then return report(problem) end
      source = source .. "\n" .. (line or "")
   end
   return line == nil
end

-- The script takes this program's place in `arg`.
table.move(arg, 1, #arg + 1, 0)
if arg[0] then
   local script, problem = loadfile(arg[0] ~= "-" and arg[0] or nil)
   local succeeded = false
   if script then succeeded, problem = xpcall(script, with_callers, table.unpack(arg)) end
   if not succeeded then report(problem) end
end

-- Ctrl-C can also strike while a result is printed.
repeat
   local succeeded, outcome = pcall(step)
   if not succeeded then report(outcome) end
until succeeded and outcome
io.stdout:write "\n"
