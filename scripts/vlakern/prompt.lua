-- The repl command: Lua's own interpreter, with vk loaded.
local internal = require "vlakern.internal"
local process = require "vlakern.process"

local USAGE = [=[
Usage: vlakern repl [LUA OPTIONS] [SCRIPT [ARGUMENTS]]

Starts Lua's prompt, or runs a script, with vlakern loaded as the global vk. -i keeps the prompt after a script.]=]

local SETUP = 'package.path, package.cpath = %q, %q; vk = require "vlakern"; '
   .. 'require("vlakern.internal").guard_output "vlakern repl"'
local GREETING = 'print(("vlakern %s is loaded as vk. Try vk.help() and vk.info()."):format(vk.version))'

---@param arguments string[]
return function(arguments)
   internal.guard_output "vlakern repl"
   if arguments[1] == "--help" or arguments[1] == "-h" then return print(USAGE) end
   local setup = SETUP:format(package.path, package.cpath)
   local rest = #arguments > 0 and arguments or {"-e", GREETING, "-i"}
   assert(internal.replace_process {process.interpreter(), "-e", setup, table.unpack(rest)})
end
