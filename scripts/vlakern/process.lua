-- Starting other programs. The launcher uses this from older Luas, so Lua 5.1 must be able to run it.
local process = {}

--- The word as the shell takes it literally.
---@param word string|number
---@return string
function process.quote(word)
   return "'" .. tostring(word):gsub("'", [['\'']]) .. "'"
end

---@param words (string|number)[]
---@return string
function process.join(words)
   local quoted = {}
   for i, word in ipairs(words) do quoted[i] = process.quote(word) end
   return table.concat(quoted, " ")
end

--- Runs a shell command and returns its exit status, which for a signal is 128 plus its number.
---@param command string
---@return integer
function process.execute(command)
   local result, ending, code = os.execute(command)
   -- Lua 5.1 gives the wait status, and later ones its parts.
   if type(result) == "number" then return result % 256 > 0 and 128 + result % 128 or math.floor(result / 256) end
   return ending == "signal" and 128 + code or code or 1
end

--- The program that is running this script.
---@return string
function process.interpreter()
   local first = 0
   while arg[first - 1] do first = first - 1 end
   return arg[first]
end

return process
