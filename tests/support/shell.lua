-- Running programs. It does not load the library, so the runner outlives a broken build.
local process = require "vlakern.process"

local shell = {lua = process.interpreter(), quote = process.quote, join = process.join}

-- nil where there is no such file.
function shell.read(path)
   local file <close> = io.open(path, "rb")
   return file and file:read "a"
end

function shell.write(path, bytes)
   local file <close> = assert(io.open(path, "wb"))
   assert(file:write(bytes))
   return path
end

-- `command` lists the words, and may have `cwd`, `stdin` and `env` (where false unsets a variable).
-- Returns {status, stdout, stderr}; a signal's status is 128 plus its number.
function shell.run(command)
   local words = {"env"}
   for name, value in pairs(command.env or {}) do
      if value then words[#words + 1] = name .. "=" .. value else table.insert(words, 2, "--unset=" .. name) end
   end
   table.move(command, 1, #command, #words + 1, words)
   local input, output, errors = shell.write(os.tmpname(), command.stdin or ""), os.tmpname(), os.tmpname()
   -- compute-sanitizer follows the children of os.execute, but not those of io.popen.
   local _, ending, code = os.execute(("cd %s && exec %s <%s >%s 2>%s"):format(shell.quote(command.cwd or "."),
      shell.join(words), input, output, errors))
   local result = {status = ending == "signal" and 128 + code or code, stdout = shell.read(output),
      stderr = shell.read(errors)}
   for _, path in ipairs {input, output, errors} do os.remove(path) end
   return result
end

-- What a command that must succeed prints.
function shell.output(command)
   local result = shell.run(command)
   if result.status ~= 0 then
      error(("%s ended with status %d:\n%s%s"):format(shell.join(command), result.status, result.stdout,
         result.stderr), 2)
   end
   return result.stdout
end

return shell
