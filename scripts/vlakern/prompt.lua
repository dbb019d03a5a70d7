-- The repl command: Lua's own interpreter, with vk loaded, and with our prompt in the place of its own.
local internal = require "vlakern.internal"
local process = require "vlakern.process"

local USAGE = [=[
Usage: vlakern repl [LUA OPTIONS] [SCRIPT [ARGUMENTS]]

Starts a Lua prompt, or runs a script, with vlakern loaded as the global vk. -i keeps the prompt after a script.]=]

local SETUP = 'package.path, package.cpath = %q, %q; vk = require "vlakern"; '
   .. 'require("vlakern.internal").guard_output "vlakern repl"'
local GREETING = 'print(("vlakern %s is loaded as vk. Try vk.help() and vk.info()."):format(vk.version))'

--- Lua's arguments, in which -i gives way to the program that runs the script, if any, and then the prompt.
---@param arguments string[]
---@return string[]
local function with_our_prompt(arguments)
   local words, at, is_interactive = {}, 1, false
   while arguments[at] and arguments[at]:find "^%-[^-]" do
      local length = (arguments[at] == "-e" or arguments[at] == "-l") and 2 or 1
      if arguments[at] == "-i" then
         is_interactive = true
      else
         table.move(arguments, at, at + length - 1, #words + 1, words)
      end
      at = at + length
   end
   if not is_interactive then return arguments end
   words[#words + 1] = assert(package.searchpath("vlakern.prompt.loop", package.path))
   return table.move(arguments, arguments[at] == "--" and at + 1 or at, #arguments, #words + 1, words)
end

---@param arguments string[]
return function(arguments)
   internal.guard_output "vlakern repl"
   if arguments[1] == "--help" or arguments[1] == "-h" then return print(USAGE) end
   local setup = SETUP:format(package.path, package.cpath)
   local rest = with_our_prompt(#arguments > 0 and arguments or {"-e", GREETING, "-i"})
   assert(internal.replace_process {process.interpreter(), "-e", setup, table.unpack(rest)})
end
