-- Sizes at which kernels cut their work into runs, segments and threads, against answers worked out in plain Lua.
local lu = require "luaunit"
local vk = require "vlakern"
local array = require "tests.support.array"
local plain = require "tests.support.plain"
local support = require "tests.support"

local tests = {}

local function on_devices(name, test)
   support.on_devices(tests, name, function(device)
      math.randomseed(#name)
      vk.scope(test, function(shape, dtype, low, high)
         local values = {}
         for i = 1, array.count(shape) do values[i] = math.random(low or -1000, high or 1000) end
         return vk.tensor(values, {dtype = dtype, device = device}):reshape(shape), values
      end)
   end)
end

on_devices("one_long_line", function(drawn)
   local t, values = drawn({300007}, "float32")
   t[200000], t[290000], t[70000] = 5000, 5000, -5000
   values[200000], values[290000], values[70000] = 5000, 5000, -5000
   local total, sums = 0, {}
   for i, x in ipairs(values) do sums[i], total = total + x, total + x end
   local squares = plain.sum(values, function(x) return (x - total / #values) ^ 2 end)
   lu.assertEquals({t:sum():item(), t:argmax():item(), t:argmin():item()}, {total, 200000, 70000})
   support.assert_close(t:var(), squares / (#values - 1))
   support.assert_close(t:norm(), math.sqrt(squares + total ^ 2 / #values))
   support.assert_equal(t:cumsum(1), sums)
   support.assert_equal(t:to "int32":cumsum(1)[-1], total)
   support.assert_close((t / 1000):softmax(1):sum(), 1)
end)

on_devices("wide_matrices", function(drawn)
   local t = drawn({37, 1100}, "float32")
   local a = array.of(t)
   support.assert_equal(t:sum(1), a:along(1, plain.sum))
   support.assert_equal(t:sum(2), a:along(2, plain.sum))
   support.assert_equal(t:argmin(1), a:along(1, function(line) return plain.order(line)[1] end))
   support.assert_equal(t:cumsum(1)[-1], a:along(1, plain.sum))
   support.assert_equal(t:t():contiguous(), plain.permuted(a, {2, 1}))
   support.assert_equal(t - t[1] * t[{{}, {1, 1}}], array.new(a.shape, function(i, j)
      return a:at(i, j) - a:at(1, j) * a:at(i, 1)
   end))
   support.assert_equal(t:flip(1), plain.remapped(a, 1, 37, function(i) return 38 - i end))
end)

-- Few values, so that each extreme is met many times and only its first place is right.
on_devices("narrow_and_transposed_reductions", function(drawn)
   for _, shape in ipairs {{90000, 3}, {1700, 170}, {530, 17}} do
      local t = drawn(shape, "float32", -30, 30)
      local a = array.of(t)
      for axis = 1, shape[1] > 2000 and 1 or 2 do
         local totals = a:along(axis, plain.sum)
         local squares = a:along(axis, function(line) return plain.sum(line, function(x) return x * x end) ^ 0.5 end)
         local first = a:along(axis, function(line)
            local best = 1
            for i, x in ipairs(line) do best = x > line[best] and i or best end
            return best
         end)
         for _, same in ipairs {t, t:t():contiguous():t(), t:to "float64", t:to "bfloat16"} do
            support.assert_equal(same:argmax(axis), first)
            support.assert_equal((-same):argmin(axis), first)
            if same:dtype() ~= "bfloat16" then
               support.assert_equal(same:sum(axis), totals)
               support.assert_close(same:norm(axis), squares, 1e-6)
            end
         end
      end
   end
end)

on_devices("the_first_nan_wins_in_any_segment", function(drawn)
   for _, width in ipairs {3, 40} do
      local t = drawn({270000 // width, width}, "float32")
      t[{5, 1}], t[{5000, 1}], t[{5001, 1}], t[{-1, 1}], t[{-1, 2}] = math.huge, 0 / 0, 0 / 0, 0 / 0, 0 / 0
      for _, place in ipairs {vk.argmax, vk.argmin} do support.assert_equal(place(t, 1)[{{1, 2}}], {5000, #t}) end
      support.assert_equal(t:amax(1):isnan():sum(), 2)
   end
end)

on_devices("transposed_copies", function(drawn)
   for _, dtype in ipairs {"uint8", "bfloat16", "float32", "int64"} do
      local t = drawn({70, 2, 131}, dtype, 0, 200)[{{}, {}, {2, -1}}]
      support.assert_equal(t:permute(3, 2, 1):contiguous(), plain.permuted(array.of(t), {3, 2, 1}))
   end
end)

on_devices("many_short_lines", function(drawn)
   local t, shift = drawn({2, 1100, 3}, "float32"), drawn({2, 1, 3}, "float32")
   local a, b = array.of(t), array.of(shift)
   support.assert_equal(t:sub_(shift), array.new(a.shape, function(i, j, k) return a:at(i, j, k) - b:at(i, 1, k) end))
end)

on_devices("long_sorts", function(drawn)
   for _, dtype in ipairs {"float32", "float64", "int64"} do
      local t = drawn({3, 2500}, dtype)
      for _, descending in ipairs {false, true} do
         support.assert_equal(t:argsort {descending = descending},
            array.of(t):along(2, function(line) return plain.order(line, descending) end, 2500))
      end
   end
end)

on_devices("many_rows_through_an_index", function(drawn)
   local source, values = drawn({70, 600}, "float32")
   local index, rows = drawn({70}, "int64", 1, 9)
   local expected = array.new({9, 600}, function() return 0 end)
   for i, x in ipairs(values) do
      local at = (rows[(i - 1) // 600 + 1] - 1) * 600 + (i - 1) % 600 + 1
      expected.values[at] = expected.values[at] + x
   end
   support.assert_equal(vk.zeros_like(source[{{1, 9}}]):index_add(1, index, source), expected)
end)

on_devices("products_cut_into_tiles", function(drawn)
   for _, sizes in ipairs {{301, 70, 65}, {33, 70, 900}} do
      local m, k, n = table.unpack(sizes)
      local a, b = drawn({m, k}, "float32", -9, 9), drawn({n, k}, "float32", -9, 9)
      support.assert_equal(a:matmul(b:t()), (a:unsqueeze(2) * b):sum(-1))
   end
end)

return tests
