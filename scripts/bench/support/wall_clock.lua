-- Timing by the wall clock, so that the host's share of a call counts. wall_clock.py is the peers' side.
local vk = require "vlakern"

local wall_clock = {}

local LOOPS, LOOP_SECONDS = 8, 0.03

--- The best of several loops, with each call in a scope.
---@param call function
---@return number
function wall_clock.seconds_per_call(call)
   local function loop(calls)
      vk.synchronize()
      local start = vk.clock()
      for _ = 1, calls do vk.scope(call) end
      vk.synchronize()
      return (vk.clock() - start) / calls
   end
   loop(1)
   local calls, best = math.max(1, LOOP_SECONDS // loop(2)), math.huge
   for _ = 1, LOOPS do best = math.min(best, loop(calls)) end
   return best
end

--- Sorts the times. Of an even number, it is the lower of the middle two.
---@param seconds number[]
---@return number
function wall_clock.median(seconds)
   table.sort(seconds)
   return seconds[(#seconds + 1) // 2]
end

---@param seconds number?
---@return string
function wall_clock.microseconds(seconds)
   return seconds and ("%.1f"):format(seconds * 1e6) or "-"
end

--- Times each case, {key, title, call}, and prints it beside the peer's times under that key.
---@param cases table[]
---@param peers table<string, table<string, number>>
function wall_clock.compare(cases, peers)
   local columns, shown = "%-46s %10s %10s %10s %10s", wall_clock.microseconds
   print(columns:format("us a call", "vlakern", "eager", "compiled", "replayed"))
   for _, case in ipairs(cases) do
      local own, peer = wall_clock.seconds_per_call(case[3]), peers[case[1]] or {}
      print(columns:format(case[2], shown(own), shown(peer.eager), shown(peer.compiled), shown(peer.replayed)))
   end
end

return wall_clock
