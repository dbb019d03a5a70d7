-- What the references of the plain ops share.
local array = require "tests.support.array"

local plain = {}

-- An integer as the type stores it; other values are left alone.
function plain.stored(value, dtype)
   if dtype == "bool" then return value ~= 0 and value ~= false end
   if dtype == "uint8" then return math.tointeger(value) & 0xFF end
   if dtype == "int32" then return (math.tointeger(value) + 0x80000000 & 0xFFFFFFFF) - 0x80000000 end
   return value
end

function plain.is_float(dtype)
   return dtype:find "float" ~= nil
end

-- The type of sums.
function plain.summed(dtype)
   return plain.is_float(dtype) and dtype or "int64"
end

function plain.copy(list)
   return {table.unpack(list)}
end

function plain.list(value)
   return type(value) == "table" and value or {value}
end

-- `a` with `size` positions on an axis, of which each is a's position `source(position)`.
function plain.remapped(a, axis, size, source)
   axis = a:axis(axis)
   local shape = plain.copy(a.shape)
   shape[axis] = size
   return array.new(shape, function(...)
      local index = {...}
      index[axis] = source(index[axis])
      return a:at(table.unpack(index))
   end)
end

function plain.narrowed(a, axis, start, length)
   return plain.remapped(a, axis, length, function(i) return start + i - 1 end)
end

function plain.selected(a, axis, position)
   local shape = plain.copy(a.shape)
   table.remove(shape, a:axis(axis))
   return plain.narrowed(a, axis, position, 1):reshape(shape)
end

function plain.permuted(a, axes)
   local shape = {}
   for i, axis in ipairs(axes) do shape[i] = a.shape[a:axis(axis)] end
   return array.new(shape, function(...)
      local index = {}
      for i, position in ipairs {...} do index[a:axis(axes[i])] = position end
      return a:at(table.unpack(index))
   end)
end

-- `f` on each row-major list of the values over some axes (nil for all).
function plain.reduced(a, axes, keepdim, f)
   local is_reduced, order, shape, rest, length = {}, {}, {}, {}, 1
   for _, axis in ipairs(plain.list(axes)) do is_reduced[a:axis(axis)] = true end
   for axis, size in ipairs(a.shape) do
      local reduces = axes == nil or is_reduced[axis]
      table.insert(reduces and rest or order, axis)
      length = length * (reduces and size or 1)
      shape[#shape + 1] = not reduces and size or keepdim and 1 or nil
   end
   local lines = plain.permuted(a, table.move(rest, 1, #rest, #order + 1, order))
   return lines:reshape {array.count(shape), length}:along(2, f):reshape(shape)
end

function plain.sum(line, f)
   local total = 0
   for _, x in ipairs(line) do total = total + (f and f(x) or x) end
   return total
end

-- The positions that sort a list, with equals in order and NaN as the largest.
function plain.order(line, descending)
   local order = {}
   for i = 1, #line do order[i] = i end
   local function below(x, y) return x < y or (x == x and y ~= y) end
   table.sort(order, function(i, j)
      local x, y = line[descending and j or i], line[descending and i or j]
      return below(x, y) or (not below(y, x) and i < j)
   end)
   return order
end

return plain
