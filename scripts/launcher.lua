-- The first thing that a command runs: it hands over from an older Lua, and puts the checkout on Lua's paths.
-- Lua 5.1 must be able to parse this file, and the commands that run it.

local root = (debug.getinfo(1, "S").source:match "^@(.*/)" or "./") .. ".."

---@param message string
local function stop(message)
   io.stderr:write("vlakern: ", message, "\n")
   os.exit(1)
end

if _VERSION ~= "Lua 5.4" then
   local process = dofile(root .. "/scripts/vlakern/process.lua")
   if process.execute "command -v lua5.4 >/dev/null" ~= 0 then
      stop(("this is %s, and Lua 5.4 is needed (on Debian and Ubuntu: apt-get install lua5.4)"):format(_VERSION))
   end
   -- Lua cannot replace its own process, so the child is made to end with it.
   local tied = process.execute "setpriv --pdeathsig TERM true 2>/dev/null" == 0 and "setpriv --pdeathsig TERM " or ""
   os.exit(process.execute(("exec %slua5.4 %s %s"):format(tied, process.quote(arg[0]), process.join(arg))))
end

local build = os.getenv "VLAKERN_BUILD" or root .. "/build"
for _, folder in ipairs {root .. "/scripts", root .. "/bindings"} do
   package.path = ("%s/?.lua;%s/?/init.lua;%s"):format(folder, folder, package.path)
end
package.cpath = build .. "/?.so;" .. package.cpath
if not package.searchpath("vlakern.core", build .. "/?.so") then
   stop "it is not built yet: run ./run build in the checkout"
end
if not package.searchpath("argparse", package.path) then stop "argparse is missing: run ./run build in the checkout" end
