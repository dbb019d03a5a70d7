-- Arrays in plain Lua, in which references are written: {shape = {...}, values = {row-major numbers}, dtype = name}.
-- Booleans are held as 0 and 1.
local array = {}
array.__index = array

local function number(value)
   if type(value) == "boolean" then return value and 1 or 0 end
   return value
end

function array.is(value)
   return getmetatable(value) == array
end

function array.count(shape)
   local count = 1
   for _, size in ipairs(shape) do count = count * size end
   return count
end

-- `value_at(i, j, ...)` gives each value.
function array.new(shape, value_at)
   local values, index = {}, {}
   for axis = 1, #shape do index[axis] = 1 end
   for n = 1, array.count(shape) do
      values[n] = assert(number(value_at(table.unpack(index))), "the array's function returned no value")
      for axis = #shape, 1, -1 do
         index[axis] = index[axis] % shape[axis] + 1
         if index[axis] > 1 then break end
      end
   end
   return setmetatable({shape = {table.unpack(shape)}, values = values}, array)
end

local function flatten(nested, values)
   if type(nested) ~= "table" then
      values[#values + 1] = number(nested)
   else
      for i = 1, #nested do flatten(nested[i], values) end
   end
   return values
end

-- From a tensor, nested tables, a number or an array.
function array.of(source)
   if array.is(source) then return source end
   if type(source) == "userdata" then
      return setmetatable({shape = {table.unpack(source:shape())}, values = flatten(source:totable(), {}),
         dtype = source:dtype()}, array)
   end
   local shape, row = {}, source
   while type(row) == "table" do shape[#shape + 1], row = #row, row[1] end
   local values = flatten(source, {})
   assert(#values == array.count(shape), "the nested tables are ragged")
   return setmetatable({shape = shape, values = values}, array)
end

-- Broadcasts: extra leading positions, and positions on an axis of size 1, are ignored.
function array:at(...)
   local index, offset = {...}, 0
   local extra = #index - #self.shape
   for axis, size in ipairs(self.shape) do
      local position = size == 1 and 1 or index[axis + extra]
      assert(position >= 1 and position <= size, "the position is out of range")
      offset = offset * size + position - 1
   end
   return self.values[offset + 1]
end

-- An axis counted from the front.
function array:axis(axis)
   return axis < 0 and #self.shape + 1 + axis or axis
end

function array:reshape(shape)
   assert(array.count(shape) == #self.values, "the shape holds another number of values")
   return setmetatable({shape = shape, values = self.values}, array)
end

-- `f` on each element of the broadcast operands, which may be plain numbers.
function array.map(f, ...)
   local operands, shape, rank = {...}, {}, 0
   for i, operand in ipairs(operands) do
      operands[i] = array.of(operand)
      rank = math.max(rank, #operands[i].shape)
   end
   for axis = 1, rank do
      shape[axis] = 1
      for _, operand in ipairs(operands) do
         local size = operand.shape[axis - rank + #operand.shape] or 1
         if size ~= 1 then shape[axis] = size end
      end
   end
   local picked = {}
   return array.new(shape, function(...)
      for i, operand in ipairs(operands) do picked[i] = operand:at(...) end
      return f(table.unpack(picked))
   end)
end

-- `f` on each list of values along an axis. It returns a list of `length` values or, with no length, one value,
-- and then the axis is dropped.
function array:along(axis, f, length)
   axis = self:axis(axis)
   local shape, lines = {table.unpack(self.shape)}, {}
   shape[axis] = length or 1
   local result = array.new(shape, function(...)
      local index = {...}
      local position = index[axis]
      index[axis] = 0
      local key = table.concat(index, " ")
      if lines[key] == nil then
         local line = {}
         for i = 1, self.shape[axis] do
            index[axis] = i
            line[i] = self:at(table.unpack(index))
         end
         lines[key] = f(line)
      end
      if length then return lines[key][position] end
      return lines[key]
   end)
   if not length then table.remove(result.shape, axis) end
   return result
end

return array
