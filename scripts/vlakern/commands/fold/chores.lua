-- The host's work, put off until the device has a pass to run: reading the next job, and writing the last.
local check = require "vlakern.check"

---@class fold.Chores
---@field [integer] function
local Chores = {}
Chores.__index = Chores

---@param chore function it must not use the GPU, for which it would wait
function Chores:add(chore) self[#self + 1] = chore end

--- Does the oldest, in equal shares over so many chances. A coroutine keeps them out of the model's scopes.
---@param chances integer? 1, for all of them
function Chores:work(chances)
   for _ = 1, math.ceil(#self / math.max(chances or 1, 1)) do
      -- Ctrl-C waits for the coroutine, so a chore is either done or still listed.
      local done, message = coroutine.resume(coroutine.create(function() table.remove(self, 1)() end))
      if not done then check.fail("%s", check.reason(message)) end
   end
end

---@return fold.Chores
return function() return setmetatable({}, Chores) end
