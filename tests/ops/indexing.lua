local array = require "tests.support.array"
local plain = require "tests.support.plain"
local record = require "tests.support.record"
local support = require "tests.support"
local T = record.input

local records = {}

-- An index tensor of positions up to `high`.
local function I(high, spec)
   spec.dtype, spec.low, spec.high = spec.dtype or "int64", 1, high
   return T(spec)
end

local function chosen(values)
   return T {values = values, dtype = "int64"}
end

local FLOAT_INDEX, NEEDS_INTEGERS = T {2, dtype = "float32"}, "index must have an integer type, got float32"

local function gathered(a, axis, index)
   return array.new(index.shape, function(...)
      local place = {...}
      place[a:axis(axis)] = index:at(...)
      return a:at(table.unpack(place))
   end)
end

records.gather = {
   cases = {{T {3, 4}, 2, I(4, {3, 6})}, {T {3, 4, 2}, 1, I(3, {5, 2, 2, dtype = "int32"})},
      {T {5}, -1, I(5, {7, dtype = "uint8"})}, {T {3, 4}, 2, I(4, {3, 0})}},
   reference = gathered,
   misuses = {{T {3}, 1, FLOAT_INDEX, raises = NEEDS_INTEGERS},
      {T {3}, 1, chosen {1, 4}, raises = "from 1 to 3, got 4"},
      {T {3}, 1, chosen {0}, raises = "from 1 to 3, got 0"},
      {T {3, 4}, 2, I(4, {4, 1}), raises = "no larger off axis 2, got [4, 1]"},
      {T {0}, 1, chosen {1}, raises = "from 1 to 0, got 1"}},
}

records.index_select = {
   cases = {{T {3, 4}, 1, I(3, {5})}, {T {2, 4, 8}, -2, I(4, {3, dtype = "int32"})}, {T {3, 4}, 2, I(4, {})},
      {T {3, 4}, 2, I(4, {0})}},
   reference = function(a, axis, index)
      return plain.remapped(a, axis, #index.values, function(i) return index.values[i] end)
   end,
   misuses = {{T {3}, 1, FLOAT_INDEX, raises = NEEDS_INTEGERS},
      {T {3, 4}, 1, chosen {-1}, raises = "from 1 to 3, got -1"},
      {T {3}, 1, I(3, {2, 2}), raises = "one axis, got [2, 2]"}},
}

records.one_hot = {
   cases = {{I(4, {2, 3}), 4, {dtype = record.dtype}}, {I(2, {}), 2, result = "int64"},
      {I(3, {0}), 3, result = "int64"}},
   reference = function(index, classes)
      local shape = plain.copy(index.shape)
      table.insert(shape, classes)
      return array.new(shape, function(...)
         return index:at(table.unpack({...}, 1, #index.shape)) == select(-1, ...)
      end)
   end,
   misuses = {{chosen {0, 1}, 3, raises = "one_hot needs indices from 1 to 3, got 0"},
      {chosen {4}, 3, raises = "from 1 to 3, got 4"}, {chosen {1}, 0, raises = "at least 1"},
      {FLOAT_INDEX, 3, raises = NEEDS_INTEGERS}},
}

records.nonzero = {
   result = "int64",
   cases = {{T {3, 4, 2, dtype = "bool"}}, {T {9}}, {T {values = {0, 0}}}, {T {values = 1}}, {T {0, 3}},
      {T {values = {0.25, -0.0, 0 / 0}}, dtypes = support.floats}},
   reference = function(a)
      local rows = {}
      array.new(a.shape, function(...)
         rows[#rows + 1] = a:at(...) ~= 0 and {...} or nil
         return 0
      end)
      return array.new({#rows, #a.shape}, function(row, axis) return rows[row][axis] end)
   end,
   misuses = {{{1}, raises = "t must be a tensor"}},
}

local COMBINE = {sum = function(x, y) return x + y end, amax = math.max, amin = math.min,
   replace = function(_, y) return y end}

local function scattered(a, axis, index, source, how, options)
   local landed = {}
   array.new(index.shape, function(...)
      local place, value = {...}, array.of(source):at(...)
      place[a:axis(axis)] = index:at(...)
      local key = table.concat(place, " ")
      local held = landed[key] or not (options and options.include_self == false) and a:at(table.unpack(place))
      landed[key] = held and COMBINE[how](held, value) or value
      return 0
   end)
   return array.new(a.shape, function(...)
      return plain.stored(landed[table.concat({...}, " ")] or a:at(...), a.dtype)
   end)
end

local function scatter_cases(how)
   return {{T {3, 4}, 2, I(4, {3, 6}), T {3, 6}, how}, {T {3, 4}, 1, I(3, {5, 2, dtype = "int32"}), T {6, 3}, how},
      {T {4}, -1, I(4, {6}), true, how}, {T {3, 4}, 2, I(4, {3, 0}), T {3, 0}, how}}
end

local function scatter_misuses(how)
   return {{T {3}, 1, chosen {1, 4}, T {2}, how, raises = "from 1 to 3, got 4"},
      {T {3}, 1, FLOAT_INDEX, T {2}, how, raises = NEEDS_INTEGERS},
      {T {3}, 1, I(3, {4}), T {2}, how, raises = "be no smaller, got [2]"},
      {T {3, dtype = "float32"}, 1, I(3, {2}), T {2, dtype = "int32"}, how, raises = "must be float32, got int32"}}
end

for suffix, writes in pairs {[""] = false, _ = true} do
   for name, how in pairs {scatter = "replace", scatter_add = "sum"} do
      records[name .. suffix] = {cases = scatter_cases(), misuses = scatter_misuses(), writes = writes,
         reference = function(a, axis, index, source) return scattered(a, axis, index, source, how) end}
   end
   local reduce = {cases = scatter_cases "amax", misuses = scatter_misuses "sum", writes = writes,
      reference = scattered}
   for _, how in ipairs {"sum", "amax", "amin"} do
      table.insert(reduce.cases, {T {6, 2}, 1, I(4, {7, 2}), T {7, 2}, how, {include_self = false}})
   end
   table.insert(reduce.misuses, {T {3}, 1, I(3, {2}), T {2}, "max", raises = "sum, amax or amin, got 'max'"})
   records["scatter_reduce" .. suffix] = reduce
end

for _, name in ipairs {"index_add", "index_add_"} do
   records[name] = {
      writes = name == "index_add_",
      cases = {{T {4, 3}, 1, I(4, {7}), T {7, 3}}, {T {2, 3, 2}, -2, I(3, {5, dtype = "int32"}), T {2, 5, 2}},
         {T {2}, 1, I(2, {300}), T {300}}, {T {3}, 1, I(3, {0}), T {0}}},
      reference = function(a, axis, index, source)
         local places = array.new(source.shape, function(...) return index:at((select(a:axis(axis), ...))) end)
         return scattered(a, axis, places, source, "sum")
      end,
      misuses = {{T {3}, 1, chosen {1, 4}, T {2}, raises = "from 1 to 3, got 4"},
         {T {3}, 1, chosen {0, 1}, T {2}, raises = "index_add needs indices from 1 to 3, got 0"},
         {T {3, 4}, 1, I(3, {2}), T {2, 5}, raises = "source must be [2, 4], got [2, 5]"},
         {T {0}, 1, chosen {1}, T {1}, raises = "size 0"}},
   }
end

for _, name in ipairs {"masked_fill", "masked_fill_"} do
   records[name] = {
      writes = name == "masked_fill_",
      cases = {{T {3, 4}, T {4, dtype = "bool"}, 1},
         {T {3, 4}, T {3, 4, dtype = "bool"}, -1 / 0, dtypes = support.floats},
         {T {5}, T {5, dtype = "bool"}, T {values = 1, dtype = "float64"}}, {T {0}, T {1, dtype = "bool"}, 0},
         {T {values = {1, 2}}, T {values = {1, 0}, dtype = "bool"}, 7.5, expect = {7, 2}, dtypes = support.integers}},
      reference = function(...) return array.map(function(x, hit, value) return hit == 1 and value or x end, ...) end,
      misuses = {{T {3}, T {3, dtype = "int64"}, 0, raises = "mask must be bool, got int64"},
         {T {3}, T {2, 3, dtype = "bool"}, 0, raises = "mask must broadcast to [3], got [2, 3]"},
         {T {3}, T {3, dtype = "bool"}, T {3}, raises = "value must be a number, got a tensor"}},
   }
end

local function order_of(a, axis, options)
   if type(axis) == "table" then axis, options = nil, axis end
   axis = a:axis(axis or -1)
   return a:along(axis, function(line) return plain.order(line, options and options.descending) end, a.shape[axis]),
      axis
end

local function values_and_positions(dtype)
   return dtype, "int64"
end

local SORTS = {{T {3, 5, 4}, 2, {descending = true}}, {T {3, 100}}, {T {100}, {descending = true, stable = true}},
   {T {4, 3}, 1}, {T {0, 3}}, {T {3, 0}}, {T {values = {1 << 62, math.mininteger, -1, 1}}, dtypes = {"int64"}}}
local SORT_MISUSES = {{T {3}, 2, raises = "sort: axis 2 is out of range"},
   {T {3}, {descending = 1}, raises = "true or false"}}
local UNUSUAL = T {values = {0 / 0, 0, 1 / 0, -0.0, -(0 / 0), -1 / 0, -1e-4, 0}}

records.argsort = {
   result = "int64", misuses = SORT_MISUSES,
   cases = {table.unpack(SORTS)},
   reference = function(...) return (order_of(...)) end,
}
table.insert(records.argsort.cases, {UNUSUAL, expect = {6, 7, 2, 4, 8, 3, 1, 5}, dtypes = support.floats})
table.insert(records.argsort.cases,
   {UNUSUAL, {descending = true}, expect = {1, 5, 3, 2, 4, 8, 7, 6}, dtypes = support.floats})

records.sort = {
   result = values_and_positions, cases = SORTS, misuses = SORT_MISUSES,
   reference = function(a, ...)
      local order, axis = order_of(a, ...)
      return gathered(a, axis, order), order
   end,
}

records.topk = {
   result = values_and_positions,
   cases = {{T {3, 6, 2}, 2, 2, {largest = false}}, {T {3, 6}, 4}, {T {5}, 5, {largest = false}}, {T {5}, 0},
      {T {0, 3}, 2}, {T {2, 200}, 9}, {T {2, 200}, 150}},
   reference = function(a, k, axis, options)
      if type(axis) == "table" then axis, options = nil, axis end
      local order, at = order_of(a, axis, {descending = not options})
      order = plain.narrowed(order, at, 1, k)
      return gathered(a, at, order), order
   end,
   misuses = {{T {3}, 4, raises = "topk: can take 0 to 3 elements from axis 1 of [3], got 4"},
      {T {3}, -1, raises = "got -1"}},
}

local STEPS = T {values = {0, 1, 1, 1, 3}}
records.searchsorted = {
   dtypes = support.numbers, result = "int64",
   cases = {{STEPS, T {3, 4}, {right = true}}, {STEPS, T {values = {0, 1, 2, 3, 4}}}, {STEPS, 1, {right = true}},
      {STEPS, 0.5}, {STEPS, 1 << 40}, {STEPS, -1}, {STEPS, T {4, dtype = "float64"}}, {T {0}, T {3}}, {STEPS, T {0}},
      {T {values = {{1, 2}, {3, 4}}}, T {values = {{2, 3}, {2, 4}}}, expect = {{2, 3}, {1, 2}}}},
   reference = function(sorted, values, options)
      return array.map(function(x)
         return 1 + plain.sum(sorted.values, function(y) return (y < x or options and y == x) and 1 or 0 end)
      end, values)
   end,
   misuses = {{T {2, 3}, T {3, 3}, raises = "the leading axes of values [3, 3], got [2, 3]"},
      {T {}, 1, raises = "one axis"}},
}

return records
