-- Writes through an index: their cost, and each way that they are done.
local lu = require "luaunit"
local vk = require "vlakern"
local support = require "tests.support"

local tests = {}

local function integers(values, device) return vk.tensor(values, {dtype = "int64", device = device}) end

support.on_devices(tests, "a_few_elements_need_little_memory", function(device)
   local on = {device = device}
   local t, one, row = vk.zeros({200, 100, 200}, on), integers({7}, device), vk.ones({1, 100, 200}, on)
   local turned, cell = t:permute(3, 2, 1), integers({{{7}, {9}}}, device)
   for _, write in ipairs {
      function() t:flatten():scatter_(1, one, 1) end,
      function() t:scatter_add_(3, cell, 1) end,
      function() turned:scatter_reduce_(1, cell, 5, "amax", {include_self = false}) end,
      function() t:index_add_(1, one, row) end,
      function() turned:index_add_(1, one, row) end,
   } do
      local live = support.live_bytes() and vk.memory.stats(on).live
      vk.memory.reset_peak(on)
      write()
      lu.assertTrue(vk.memory.stats(on).peak - live < t:numel() // 2)
   end
   lu.assertEquals(t:sum():item(), 5 + 5 + 2 * row:numel())
end)

-- Few and many indices, short and long rows, and one index for a row or one for each element.
support.on_devices(tests, "every_path_agrees_with_a_loop", function(device)
   local combine = {sum = function(x, y) return x + y end, amax = math.max, amin = math.min}
   for _, sizes in ipairs {{3, 700, 1}, {900, 700, 1}, {5000, 700, 2}, {5, 300, 8}, {700, 300, 16}} do
      local size, count, width = table.unpack(sizes)
      for _, columns in ipairs {1, width} do
         -- The floor piles indices up on one row.
         local index = vk.randint(1, size, {count, columns}, {device = device}):maximum(size // 2):expand(count, width)
         local source = vk.randint(-9, 9, {count, width}, {device = device}):to "float16"
         local places, values = index:totable(), source:totable()
         for how, join in pairs(combine) do
            for _, include_self in ipairs {true, false} do
               local whole = vk.full({size, 2, width}, 3, {dtype = "float16", device = device})
               local expected, landed = whole:totable(), {}
               for i = 1, count do
                  for j = 1, width do
                     local row, key = expected[places[i][j]][1], places[i][j] * width + j
                     row[j] = (include_self or landed[key]) and join(row[j], values[i][j]) or values[i][j]
                     landed[key] = true
                  end
               end
               whole:select(2, 1):scatter_reduce_(1, index, source, how, {include_self = include_self})
               support.assert_equal(whole, expected, ("%s of %d into %d x %d"):format(how, count, size, width))
            end
         end
      end
   end
end)

support.on_devices(tests, "a_histogram_rounds_once", function(device)
   local votes = integers({1, 2, 2, 2}, device):tile {1024}
   support.assert_equal(vk.zeros({3}, {dtype = "bfloat16", device = device}):scatter_add_(1, votes, 1), {1024, 3072, 0})
end)

support.on_devices(tests, "the_index_and_the_source_are_read_first", function(device)
   local t = integers({{2, 2}, {1, 1}}, device)
   support.assert_equal(t:index_add_(1, t:select(2, 1), t), {{3, 3}, {3, 3}})
   t = integers({2, 3, 1}, device)
   support.assert_equal(t:scatter_(1, t, t), {1, 2, 3})
end)

support.on_devices(tests, "a_bad_index_writes_nowhere_else", function(device)
   for _, size in ipairs {2, 100} do
      for _, bad in ipairs {0, size + 1, (1 << 32) + 1, math.mininteger} do
         for _, index in ipairs {{{bad}, {2}, {bad}}, {{2, bad}}} do
            local whole = vk.zeros({size + 2, 2}, {device = device})
            support.assert_raises(("scatter needs indices from 1 to %d, got %d"):format(size, bad), function()
               whole:narrow(1, 2, size):scatter_add_(1, integers(index, device), 1)
               vk.synchronize()
            end)
            local landed = device == "cpu" and 0 or 1
            lu.assertEquals({whole[3][1]:item(), whole:sum():item()}, {landed, landed})
         end
      end
   end
end)

return tests
