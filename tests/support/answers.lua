-- Cases for op records, with the answers that tests/data/make/vision_ops.py took from PyTorch.
local internal = require "vlakern.internal"
local record = require "tests.support.record"
local support = require "tests.support"

local stored = assert(internal.json_decode(support.read "tests/data/vision/ops.json"))

-- The stored cases of an op, and then those given.
return function(name, more)
   local cases = {}
   for i, found in ipairs(stored[name]) do
      cases[i] = {expect_each = found.answers}
      for place, value in ipairs(found.arguments) do
         cases[i][place] = type(value) == "table" and value.values and record.input(value) or value or nil
      end
   end
   return table.move(more, 1, #more, #cases + 1, cases)
end
