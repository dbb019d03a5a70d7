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
