-- The arguments in op records, and how they become tensors on a device, of a type, in a layout.
local vk = require "vlakern"
local array = require "tests.support.array"
local support = require "tests.support"

local record = {}

local Input = {}

-- These stand for the type and the device under test, anywhere in a case.
record.dtype, record.device = {}, {}

-- A tensor argument: its sizes, and perhaps `low` and `high`, or `values`; `dtype` fixes its type.
function record.input(spec)
   if spec.values ~= nil and #spec == 0 then table.move(array.of(spec.values).shape, 1, 8, 1, spec) end
   return setmetatable(spec, Input)
end

-- Copies a tree of plain tables, with `change` applied to each node for which it returns a value.
local function rebuilt(value, change)
   local changed = change(value)
   if changed ~= nil then return changed end
   if type(value) ~= "table" or getmetatable(value) then return value end
   local keys, copy = {}, {}
   for key in pairs(value) do keys[#keys + 1] = key end
   -- In a fixed order, since inputs draw random numbers.
   table.sort(keys, function(a, b) return tostring(a) < tostring(b) end)
   for _, key in ipairs(keys) do copy[key] = rebuilt(value[key], change) end
   return copy
end

function record.inputs_in(case)
   local inputs = {}
   rebuilt(case, function(value) inputs[#inputs + 1] = getmetatable(value) == Input and value or nil end)
   return inputs
end

local function on_cpu(values, dtype)
   return vk.tensor(values.values, {dtype = dtype, device = "cpu"}):reshape(values.shape)
end

local function drawn(input, dtype)
   if input.values ~= nil then return array.of(input.values):reshape {table.unpack(input)} end
   local is_float = support.tolerance[dtype]
   local low, high = input.low or (is_float and -2 or -5), input.high or (is_float and 2 or 5)
   if dtype == "bool" or dtype == "uint8" then low = math.max(low, 0) end
   if dtype == "bool" then low, high = math.min(low, 1), math.min(high, 1) end
   return array.new(input, function()
      return is_float and low + (high - low) * math.random() or math.random(math.ceil(low), math.floor(high))
   end)
end

-- The case with an array for each input, holding exactly what the tensor will. With `repeated`, drawn inputs other
-- than `written` repeat along their first axis, so that they can be broadcast views.
function record.plain(case, dtype, device, repeated, written)
   return rebuilt(case, function(value)
      if value == record.dtype then return dtype end
      if value == record.device then return device end
      if getmetatable(value) ~= Input then return nil end
      local values = drawn(value, value.dtype or dtype)
      local repeats = repeated and value ~= written and value.values == nil and (value[1] or 0) > 1
      if repeats then
         local source = values
         values = array.new(value, function(_, ...) return source:at(1, ...) end)
      end
      local exact = array.of(on_cpu(values, value.dtype or dtype))
      exact.repeats = repeats
      return exact
   end)
end

local layouts = {}

function layouts.contiguous(t, device)
   return t:to(device)
end

function layouts.transposed(t, device)
   local axes = {}
   for axis = 1, t:dim() do axes[axis] = t:dim() + 1 - axis end
   return t:dim() < 2 and t:to(device) or t:permute(axes):contiguous():to(device):permute(axes)
end

function layouts.broadcast(t, device, values)
   return values.repeats and t:narrow(1, 1, 1):clone():to(device):expand(values.shape) or t:to(device)
end

-- Inside a border: reading it gives NaN or a large number, and writing it shows.
function layouts.offset(t, device, values)
   if #values.values == 0 or t:dim() == 0 then return t:to(device) end
   local shape, inside = {}, {}
   for axis, size in ipairs(values.shape) do
      local is_padded = axis == 1 or axis == t:dim()
      shape[axis], inside[axis] = is_padded and size + 2 or size, is_padded and {2, size + 1} or {}
   end
   local border = support.tolerance[t:dtype()] and 0 / 0 or 99
   local whole = vk.tensor(border, {dtype = t:dtype(), device = "cpu"}):expand(shape):clone()
   whole[inside]:copy_(t)
   whole = whole:to(device)
   return whole[inside], whole
end

-- The plain case with a tensor for each array, and the list of {tensor, whole} made: `whole` includes the border.
function record.placed(plain, device, layout)
   local made = {}
   local arguments = rebuilt(plain, function(value)
      if not array.is(value) then return nil end
      local t, whole = layouts[layout](on_cpu(value, value.dtype), device, value)
      made[#made + 1] = {tensor = t, whole = whole or t}
      return t
   end)
   return arguments, made
end

-- Arguments may be nil in the middle of a list.
function record.unpack(arguments)
   local count = 0
   for key in pairs(arguments) do count = math.max(count, math.type(key) and key or 0) end
   return table.unpack(arguments, 1, count)
end

return record
