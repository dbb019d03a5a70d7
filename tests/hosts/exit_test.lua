-- Each way of ending a process, with tensors alive and work queued.
local lu = require "luaunit"
local support = require "tests.support"

local tests = {}

local ENDINGS = {
   {"", 0}, {"os.exit(3)", 3}, {"os.exit(4, true)", 4}, {"error 'the end'", 1},
   {"vk.scope(function() local y <close> = x + 1; os.exit(5, true) end)", 5},
   {"parked = coroutine.wrap(vk.scope); parked(function() local y = x + 1; coroutine.yield() end)", 0},
   {"getmetatable(oldest).__gc = function() print(pcall(vk.add, x, 1)); x:free() end", 0},
}

support.on_devices(tests, "ending_with_live_tensors_and_work_in_flight", function(device)
   for _, ending in ipairs(ENDINGS) do
      local result = support.script([[
         oldest = setmetatable({}, {__gc = function() end})
         local vk = require "vlakern"
         local size = vk.default_device() == "cuda" and 4096 or 64
         x, layer = vk.ones {size, size}, vk.nn.layer {weight = vk.eye(size)}
         for _ = 1, 10 do x = vk.nn.linear(x, layer) end
      ]] .. ending[1], {env = {VLAKERN_DEVICE = device}})
      lu.assertEquals(result.status, ending[2], ending[1] .. ": " .. result.stderr)
      lu.assertTrue(result.stderr == "" or result.stderr:find "^[^\n]*the end\nstack traceback:" ~= nil, result.stderr)
   end
end)

return tests
