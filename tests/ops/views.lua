local vk = require "vlakern"
local array = require "tests.support.array"
local plain = require "tests.support.plain"
local record = require "tests.support.record"
local T = record.input

local records = {}
local SOME = {"float32", "uint8", "bfloat16", "int64"}
local NO_AXIS_3 = "axis 3 is out of range for [3, 4]"

local function define(name, reference, cases, misuses)
   records[name] = {dtypes = SOME, reference = reference, cases = cases, misuses = misuses}
end

-- For ops that keep the row-major order: each case gives the shape that it expects.
local function reshaping(name, cases, misuses)
   local shapes = {}
   local function key(shape, ...)
      local words = {table.concat(shape, " ")}
      for _, argument in ipairs {...} do words[#words + 1] = table.concat(plain.list(argument), " ") end
      return table.concat(words, ",")
   end
   for _, case in ipairs(cases) do shapes[key(table.unpack(case))] = case.shape end
   define(name, function(a, ...) return a:reshape(shapes[key(a.shape, ...)]) end, cases, misuses)
end

reshaping("reshape", {{T {2, 3, 4}, {4, 6}, shape = {4, 6}}, {T {2, 3, 4}, -1, 2, 2, shape = {6, 2, 2}},
   {T {1, 1}, {}, shape = {}}, {T {}, 1, -1, shape = {1, 1}}, {T {0, 3}, {3, -1}, shape = {3, 0}}},
   {{T {3, 4}, {5, -1}, raises = "cannot make [3, 4] into [5, -1]"}, {T {4}, -1, -1, raises = "cannot make"},
      {T {0}, {0, -1}, raises = "cannot make"}, {T {4}, {2.5}, raises = "got 2.5 as entry 1"}})
reshaping("flatten", {{T {2, 3, 4}, 1, 2, shape = {6, 4}}, {T {2, 3, 4}, shape = {24}},
   {T {2, 3, 4}, -2, shape = {2, 12}}, {T {}, shape = {1}}, {T {2, 0, 3}, 2, shape = {2, 0}}},
   {{T {3, 4}, 2, 1, raises = "must not follow"}, {T {3, 4}, 3, raises = NO_AXIS_3}})
reshaping("unflatten", {{T {2, 6}, 2, {3, -1}, shape = {2, 3, 2}}, {T {0, 4}, -1, {2, 2}, shape = {0, 2, 2}}},
   {{T {3, 4}, 2, {3, 2}, raises = "cannot make axis 2 of [3, 4] into [3, 2]"}})
reshaping("unsqueeze", {{T {2, 3}, 2, shape = {2, 1, 3}}, {T {2, 3}, -1, shape = {2, 3, 1}}, {T {}, 1, shape = {1}},
   {T {0}, 1, shape = {1, 0}}},
   {{T {3}, 3, raises = "out of range"}, {T {1, 1, 1, 1, 1, 1, 1, 1}, 1, raises = "at most 8 axes"}})
reshaping("squeeze", {{T {1, 3, 1}, -1, shape = {1, 3}}, {T {1, 3, 1}, shape = {3}}, {T {1, 3}, 2, shape = {1, 3}},
   {T {0, 1}, shape = {0}}}, {{T {3, 4}, 3, raises = NO_AXIS_3}})
for _, name in ipairs {"contiguous", "clone"} do
   define(name, function(a) return a end, {{T {2, 3, 4}}, {T {}}, {T {0, 2}}}, {{{}, raises = "t must be a tensor"}})
end

define("expand", function(a, ...)
   local shape = type(...) == "table" and plain.copy(...) or {...}
   for back = 0, #shape - 1 do
      if shape[#shape - back] == -1 then shape[#shape - back] = a.shape[#a.shape - back] end
   end
   return array.new(shape, function(...) return a:at(...) end)
end, {{T {3, 1}, {2, -1, 4}}, {T {}, 2, 2}, {T {1, 2}, 0, 2}, {T {0}, 2, 0}},
   {{T {3, 4}, {3, 8}, raises = "cannot broadcast [3, 4] to [3, 8]"}, {T {3}, {-1, 3}, raises = "negative"}})

define("permute", function(a, ...) return plain.permuted(a, type(...) == "table" and ... or {...}) end,
   {{T {2, 3, 4}, {3, 1, 2}}, {T {2, 3, 4}, 2, -1, 1}, {T {0, 2}, 2, 1}},
   {{T {3, 4}, 1, 1, raises = "axis 1 is given twice"}, {T {3, 4}, {1}, raises = "needs 2 axes for [3, 4], got 1"}})

local function reordering(change)
   return function(a, first, second)
      local axes = {}
      for axis = 1, #a.shape do axes[axis] = axis end
      change(axes, a:axis(first), a:axis(second))
      return plain.permuted(a, axes)
   end
end

local PAIRS = {{T {2, 3, 4}, 1, -1}, {T {2, 3, 4}, 3, 1}, {T {2, 3}, 2, 2}, {T {0, 2}, 1, 2}}
define("transpose", reordering(function(axes, i, j) axes[i], axes[j] = j, i end), PAIRS,
   {{T {3, 4}, 1, 3, raises = NO_AXIS_3}, {T {3, 4}, 0, 1, raises = "counts from 1"}})
define("movedim", reordering(function(axes, i, j) table.insert(axes, j, table.remove(axes, i)) end), PAIRS,
   {{T {3, 4}, 3, 1, raises = NO_AXIS_3}})
define("t", function(a) return #a.shape == 2 and plain.permuted(a, {2, 1}) or a end,
   {{T {2, 3}}, {T {3}}, {T {}}, {T {0, 2}}}, {{T {2, 3, 4}, raises = "t: needs at most 2 axes, got [2, 3, 4]"}})

local function from_front(a, axis, position)
   return position < 0 and a.shape[a:axis(axis)] + 1 + position or position
end

define("narrow", function(a, axis, start, length)
   return plain.narrowed(a, axis, from_front(a, axis, start), length)
end,
   {{T {3, 5}, 2, 2, 3}, {T {3, 5}, -2, -2, 2}, {T {3}, 1, 4, 0}, {T {0, 3}, 2, 1, 2}},
   {{T {3, 4}, 2, 3, 3, raises = "length must be from 0 to 2"},
      {T {3}, 1, 5, 0, raises = "position 5 is out of range"}})
define("select", function(a, axis, position) return plain.selected(a, axis, from_front(a, axis, position)) end,
   {{T {3, 4, 2}, 2, 3}, {T {3}, -1, -1}, {T {0, 3}, 2, 1}},
   {{T {3, 4}, 2, 5, raises = "position 5 is out of range for axis 2 of [3, 4]"}})

define("unfold", function(a, axis, size, step)
   axis = a:axis(axis)
   local shape = {table.unpack(a.shape)}
   shape[axis], shape[#shape + 1] = (shape[axis] - size) // step + 1, size
   return array.new(shape, function(...)
      local at = {...}
      at[axis] = (at[axis] - 1) * step + table.remove(at)
      return a:at(table.unpack(at))
   end)
end, {{T {3, 7}, 2, 3, 2}, {T {5, 2}, -2, 2, 1}, {T {4}, 1, 4, math.maxinteger}, {T {0, 3}, 2, 2, 1},
   {T {values = {1, 2, 3, 4, 5}}, 1, 2, 2, expect = {{1, 2}, {3, 4}}}},
   {{T {3}, 1, 4, 1, raises = "size must be from 1 to 3"}, {T {3}, 1, 2, 0, raises = "a step must be at least 1"},
      {T {1, 1, 1, 1, 1, 1, 1, 2}, 8, 1, 1, raises = "at most 8 axes"}})

local function sliced(a, index)
   index = plain.list(index)
   for axis = #index, 1, -1 do
      local entry = index[axis]
      if type(entry) == "number" then
         a = plain.selected(a, axis, from_front(a, axis, entry))
      elseif entry[1] then
         local first = from_front(a, axis, entry[1])
         a = plain.narrowed(a, axis, first, from_front(a, axis, entry[2]) - first + 1)
      end
   end
   return a
end

local GRID, LABELS = T {values = {{1, 2}, {3, 4}, {5, 6}}}, T {values = {{3}, {1}}, dtype = "int32"}
define("__index", sliced, {{T {3, 4, 5}, {2, {}, {2, -2}}}, {T {3, 4}, -1}, {T {3, 4}, {{2, 3}}}, {T {3, 4}, {3, 4}},
   {GRID, {{1, -1, 2}}, expect = {{1, 2}, {5, 6}}}, {GRID, {{2, 3, 5}, {1, 2, 1}}, expect = {{3, 4}}},
   {T {3}, {{3, 2}}}, {T {0, 2}, {{}, 1}}, {GRID, LABELS, expect = {{{5, 6}}, {{1, 2}}}},
   {GRID, T {values = 2, dtype = "int64"}, expect = {3, 4}},
   {GRID, T {values = {1, 0, 1}, dtype = "bool"}, expect = {{1, 2}, {5, 6}}},
   {GRID, T {values = {{0, 1}, {0, 0}, {1, 1}}, dtype = "bool"}, expect = {2, 5, 6}}},
   {{T {3, 4}, 0, raises = "counts from 1"}, {T {3, 4}, {1, 5}, raises = "position 5 is out of range for axis 2"},
      {T {3, 4}, {{1, 4}}, raises = "position 4 is out of range"}, {T {3}, {1, 1}, raises = "at most one entry"},
      {T {4}, {{4, 1}}, raises = "must not run backwards"}, {T {4}, {{1, 2, 1, 1}}, raises = "{first, last}"},
      {T {4}, {{1, 4, -1}}, raises = "a step must be at least 1"},
      {T {3, 4}, T {4, dtype = "bool"}, raises = "a mask must match the leading axes of [3, 4], got [4]"},
      {T {3}, T {2, dtype = "float32"}, raises = "integer type"}, {T {2}, LABELS, raises = "from 1 to 2, got 3"}})

records.__newindex = {
   dtypes = SOME, writes = true,
   call = function(t, index, value)
      t[index] = value
      return t
   end,
   valid = function(device) return vk.zeros({3, 4}, {device = device}), {{1, 2}, 3}, 1 end,
   cases = {{GRID, {{2, 3}, 1}, 9, expect = {{1, 2}, {9, 4}, {9, 6}}},
      {GRID, {{1, 3, 2}, 2}, 0, expect = {{1, 0}, {3, 4}, {5, 0}}},
      {GRID, -1, T {values = {7, 8}, dtype = "float64"}, expect = {{1, 2}, {3, 4}, {7, 8}}},
      {GRID, {}, T {values = {7, 8}}, expect = {{7, 8}, {7, 8}, {7, 8}}}, {T {0}, {}, 1, expect = {}}},
   misuses = {{T {3, 4}, 1, T {3}, raises = "does not fit a destination of [4]"},
      {T {3}, T {3, dtype = "bool"}, 0, raises = "use masked_fill_"}},
}

local function pieces(a, sizes, axis)
   local total, results, start = a.shape[a:axis(axis or 1)], {}, 1
   repeat
      local size = type(sizes) == "table" and sizes[#results + 1] or math.min(sizes, total - start + 1)
      results[#results + 1], start = plain.narrowed(a, axis or 1, start, size), start + size
   until type(sizes) == "table" and #results == #sizes or type(sizes) ~= "table" and start > total
   return table.unpack(results)
end

define("split", pieces, {{T {3, 7}, 3, -1}, {T {4, 2}, 2}, {T {5}, {2, 0, 3, 0}}, {T {2}, 9}, {T {0, 2}, 1}},
   {{T {5}, {2, 2}, raises = "split: sizes must add up to 5 on axis 1 of [5], got 4"},
      {T {5}, 0, raises = "at least 1"},
      {T {3, 4}, 1, 3, raises = NO_AXIS_3}, {T {3}, 1, 1, 1, raises = "takes at most 3 arguments, got 4"}})
define("chunk", function(a, count, axis)
   local total = a.shape[a:axis(axis or 1)]
   return pieces(a, total == 0 and {0, 0} or math.ceil(total / count), axis)
end, {{T {3, 6}, 3, -1}, {T {7}, 3}, {T {6}, 4}, {T {0}, 2}}, {{T {5}, 0, raises = "count must be at least 1, got 0"}})
define("unbind", function(a, axis)
   local results = {}
   for i = 1, a.shape[a:axis(axis or 1)] do results[i] = plain.selected(a, axis or 1, i) end
   return table.unpack(results)
end, {{T {2, 3}, -1}, {T {2}}, {T {0, 2}}}, {{T {}, raises = "axis 1 is out of range for []"}})

local function joined(parts, axis)
   axis = parts[1]:axis(axis or 1)
   local shape, owners = plain.copy(parts[1].shape), {}
   for _, part in ipairs(parts) do
      for position = 1, part.shape[axis] do owners[#owners + 1] = {part, position} end
   end
   shape[axis] = #owners
   return array.new(shape, function(...)
      local index = {...}
      local part, position = table.unpack(owners[index[axis]])
      index[axis] = position
      return part:at(table.unpack(index))
   end)
end

local JOIN_MISUSES = {{{}, raises = "got an empty list"}, {{T {2, 3}, T {2, 4}}, 1, raises = "tensor 2 is [2, 4]"},
   {{T {2, 3}, T {2}}, 1, raises = "tensor 2 is [2]"},
   {{T {2}, T {2, dtype = "int32"}}, raises = "must be float32, got int32"}, {{T {2}, 5}, raises = "must be a tensor"}}
define("cat", joined, {{{T {2, 3}, T {2, 1}, T {2, 0}}, -1}, {{T {2, 3}, T {4, 3}}}, {{T {3}}}}, JOIN_MISUSES)
define("stack", function(parts, axis)
   local shape, widened = plain.copy(parts[1].shape), {}
   table.insert(shape, axis and axis < 0 and #shape + 2 + axis or axis or 1, 1)
   for i, part in ipairs(parts) do widened[i] = part:reshape(shape) end
   return joined(widened, axis)
end, {{{T {2, 3}, T {2, 3}}, -1}, {{T {2, 3}, T {2, 3}}, 2}, {{T {}, T {}}}, {{T {0}, T {0}}}}, JOIN_MISUSES)

define("tile", function(a, times)
   times = plain.list(times)
   while #a.shape < #times do a = a:reshape {1, table.unpack(a.shape)} end
   for back = 1, #times do
      local size = a.shape[a:axis(-back)]
      a = plain.remapped(a, -back, size * times[#times + 1 - back], function(i) return (i - 1) % size + 1 end)
   end
   return a
end, {{T {2, 3}, {2, 2}}, {T {2, 3}, 3}, {T {1}, {2, 1, 3}}, {T {2}, {1}}, {T {2}, 0}, {T {0, 2}, {2, 2}}},
   {{T {3}, -1, raises = "tile: every count must be at least 0, got -1"}, {T {0, 1 << 20}, 1 << 50, raises = "2^53"}})

local function counts(values)
   return T {values = values, dtype = "int64"}
end

define("repeat_interleave", function(a, times, axis)
   if not axis then a, axis = a:reshape {#a.values}, 1 end
   local sources = {}
   for position = 1, a.shape[a:axis(axis)] do
      for _ = 1, array.is(times) and times:at(position) or times do sources[#sources + 1] = position end
   end
   return plain.remapped(a, axis, #sources, function(i) return sources[i] end)
end, {{T {2, 3}, 2, 1}, {T {2, 3}, 3}, {T {2, 4}, counts {0, 2, 0, 3}, -1}, {T {2}, counts {0, 0}}, {T {0}, 2}},
   {{T {3}, counts {1, 2}, raises = "times must be 3 integers"}, {T {2}, counts {1, -2}, raises = "from 0"}})

define("flip", function(a, axes)
   for _, axis in ipairs(plain.list(axes)) do
      local size = a.shape[a:axis(axis)]
      a = plain.remapped(a, axis, size, function(i) return size + 1 - i end)
   end
   return a
end, {{T {2, 3, 4}, {1, -1}}, {T {3}, 1}, {T {3}, {}}, {T {0, 2}, 1}}, {{T {3, 4}, {2, -1}, raises = "given twice"}})

define("roll", function(a, shift, axis)
   local source = axis and a or a:reshape {#a.values}
   local size = source.shape[source:axis(axis or 1)]
   return plain.remapped(source, axis or 1, size, function(i) return (i - 1 - shift) % size + 1 end):reshape(a.shape)
end, {{T {3, 4}, 1, 2}, {T {3, 4}, -7, 1}, {T {3, 4}, 5}, {T {3}, 3}, {T {0}, 1}}, {{T {3}, 0.5, raises = "integer"}})

define("pad", nil, {{GRID, {1, 0, 0, 1}, {value = 9}, expect = {{9, 1, 2}, {9, 3, 4}, {9, 5, 6}, {9, 9, 9}}},
   {T {values = {5}}, {0, 2}, expect = {5, 0, 0}}, {T {0}, {1, 1}, expect = {0, 0}}},
   {{T {3}, {1}, raises = "at most 1 pairs"}, {T {3}, {1, -1}, raises = "at least 0"}})

for name, side in pairs {tril = 1, triu = -1} do
   define(name, function(a, diagonal)
      return array.new(a.shape, function(...)
         local row, column = select(-2, ...)
         return side * (column - row - (diagonal or 0)) <= 0 and a:at(...) or 0
      end)
   end, {{T {3, 4}, 1}, {T {2, 4, 3}}, {T {3, 3}, -1}, {T {2, 2}, 9}, {T {2, 2}, -9}, {T {0, 3}}},
      {{T {3}, raises = "needs at least 2 axes, got [3]"}})
end

define("meshgrid", function(...)
   local shape, grids = {}, {}
   for i, vector in ipairs {...} do shape[i] = #vector.values end
   for i, vector in ipairs {...} do
      grids[i] = array.new(shape, function(...) return vector:at((select(i, ...))) end)
   end
   return table.unpack(grids)
end, {{T {2}, T {3}}, {T {2}, T {1}, T {3}}, {T {0}, T {2}}}, {{T {2}, T {2, 2}, raises = "one axis, got [2, 2]"}})

return records
