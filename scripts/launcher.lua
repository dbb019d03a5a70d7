-- The first thing that a command runs: it hands over from an older Lua, and puts the checkout on Lua's paths.
-- Lua 5.1 must be able to parse this file, and the commands that run it.

---@param word string
---@return string
local function quote(word)
   return "'" .. word:gsub("'", [['\'']]) .. "'"
end

---@param message string
local function stop(message)
   io.stderr:write("vlakern: ", message, "\n")
   os.exit(1)
end

--- Lua 5.1 gives the wait status, and later ones its parts.
---@param command string
---@return integer
local function exit_status(command)
   local result, ending, code = os.execute(command)
   if type(result) == "number" then return result % 256 > 0 and 128 + result % 128 or math.floor(result / 256) end
   return ending == "signal" and 128 + code or code or 1
end

if _VERSION ~= "Lua 5.4" then
   if exit_status "command -v lua5.4 >/dev/null" ~= 0 then
      stop(("this is %s, and Lua 5.4 is needed (on Debian and Ubuntu: apt-get install lua5.4)"):format(_VERSION))
   end
   local words = {"exec lua5.4"}
   for i = 0, #arg do words[#words + 1] = quote(arg[i]) end
   os.exit(exit_status(table.concat(words, " ")))
end

local root = (debug.getinfo(1, "S").source:match "^@(.*/)" or "./") .. ".."
local build = os.getenv "VLAKERN_BUILD" or root .. "/build"
for _, folder in ipairs {root .. "/scripts", root .. "/bindings"} do
   package.path = ("%s/?.lua;%s/?/init.lua;%s"):format(folder, folder, package.path)
end
package.cpath = build .. "/?.so;" .. package.cpath
if not package.searchpath("vlakern.core", build .. "/?.so") then
   stop "it is not built yet: run ./run build in the checkout"
end
