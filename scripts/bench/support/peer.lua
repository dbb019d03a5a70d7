-- Runs a benchmark's Python peer, which prints lines of `group name number`.
local command = require "vlakern.command"
local process = require "vlakern.process"

--- The numbers by group and name; of several, the least. `file` lies beside the running script.
---@param file string
---@param arguments string[]
---@return table<string, table<string, number>>
return function(file, arguments)
   local words = {os.getenv "PYTHON" or "python3", (arg[0]:match "^(.*/)" or "") .. file, table.unpack(arguments)}
   local peer, results = assert(io.popen(process.join(words))), {}
   for line in peer:lines() do
      local group, name, number = line:match "^(%S+) (%S+) (%S+)$"
      if tonumber(number) then
         results[group] = results[group] or {}
         results[group][name] = math.min(results[group][name] or math.huge, tonumber(number) --[[@as number]])
      end
   end
   if not peer:close() then command.fail "the peer did not run: set PYTHON, or give --no-peer" end
   return results
end
