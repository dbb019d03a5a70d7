-- The repl command: Lua's own interpreter, with vk loaded.
local process = require "vlakern.process"

local USAGE = [=[
Usage: vlakern repl [LUA OPTIONS] [SCRIPT [ARGUMENTS]]

Starts Lua's prompt, or runs a script, with vlakern loaded as the global vk. -i keeps the prompt after a script.]=]

local GREETING = 'print(("vlakern %s is loaded as vk. Try vk.help() and vk.info()."):format(vk.version))'

---@param arguments string[]
return function(arguments)
   if arguments[1] == "--help" or arguments[1] == "-h" then return print(USAGE) end
   local setup = ('package.path, package.cpath = %q, %q; vk = require "vlakern"'):format(package.path, package.cpath)
   local rest = #arguments > 0 and arguments or {"-e", GREETING, "-i"}
   os.exit(process.execute("exec " .. process.join {process.interpreter(), "-e", setup, table.unpack(rest)}))
end
