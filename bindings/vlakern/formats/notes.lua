-- What a reader has to say about a file besides its contents: what it passed over, and what it assumed.
local vk = require "vlakern.core" ---@class vlakern
local check = require "vlakern.check"

local notes = {}

local MOST_LISTED = 12

local listener ---@type fun(text: string, kind: string)?

--- Sends the readers' notes to `fn(text, kind)`, and returns the function that had them. A "warning" names what was
--- passed over, dropped or left unturned, and "assumed" what a file could not tell. With nil, as at the start, warnings
--- go to stderr.
--- ```lua
--- local previous = vk.on_note(function(text, kind) print(kind, text) end)
--- assert(io.open("path.txt", "w")):write("10 0 0 0 0 0 0 1\n"):close()
--- vk.pose.read "path.txt"
--- vk.on_note(previous)
--- ```
---@param fn fun(text: string, kind: "warning"|"assumed")?
---@return function?
function vk.on_note(fn)
   local previous = listener
   listener = fn ~= nil and check.type("fn", fn, "function") or nil
   return previous
end

---@param kind string
---@return fun(subject: string, format: string, ...: any)
local function sender(kind)
   return function(subject, format, ...)
      local text = ("%s: %s"):format(subject, format:format(...))
      if listener then
         check.call_back(listener, text, kind)
      elseif kind == "warning" then
         io.stderr:write("vlakern: warning: ", text, "\n")
      end
   end
end

notes.warn, notes.assume = sender "warning", sender "assumed"

--- Names from a file, fit for one line.
---@param names string[]
---@return string
function notes.list(names)
   local shown = {}
   for i = 1, math.min(#names, MOST_LISTED) do shown[i] = names[i]:sub(1, 100):gsub("%c", "?") end
   return table.concat(shown, ", ") .. (#names > #shown and (" and %d more"):format(#names - #shown) or "")
end

--- Warns of these, if there are any.
---@param path string
---@param what string
---@param names string[]
function notes.pass_over(path, what, names)
   if names[1] then notes.warn(path, "passed over %s: %s", what, notes.list(names)) end
end

check.publish(vk, "vlakern", {"on_note"})
return notes
