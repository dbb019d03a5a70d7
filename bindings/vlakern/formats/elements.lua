-- The element types of files, and the step from their bytes to a tensor. All readers check their shapes here.
local vk = require "vlakern.core"
local internal = require "vlakern.internal"

local elements = {}

local MOST_AXES = 8

---@class vlakern.Element
---@field size integer bytes in the file
---@field numpy string? NumPy's kind and size
---@field safetensors string
---@field torch string PyTorch's storage class, or its dtype where there is none
---@field dtype string the tensor's type
---@field widened integer? bytes in the tensor, where it is another type than the file's

---@type vlakern.Element[]
elements.ALL = {
   {size = 1, numpy = "b1", safetensors = "BOOL", torch = "BoolStorage", dtype = "bool"},
   {size = 1, numpy = "u1", safetensors = "U8", torch = "ByteStorage", dtype = "uint8"},
   {size = 4, numpy = "i4", safetensors = "I32", torch = "IntStorage", dtype = "int32"},
   {size = 8, numpy = "i8", safetensors = "I64", torch = "LongStorage", dtype = "int64"},
   {size = 2, numpy = "f2", safetensors = "F16", torch = "HalfStorage", dtype = "float16"},
   {size = 2, safetensors = "BF16", torch = "BFloat16Storage", dtype = "bfloat16"},
   {size = 4, numpy = "f4", safetensors = "F32", torch = "FloatStorage", dtype = "float32"},
   {size = 8, numpy = "f8", safetensors = "F64", torch = "DoubleStorage", dtype = "float64"},
   {size = 1, numpy = "i1", safetensors = "I8", torch = "CharStorage", dtype = "int32", widened = 4},
   {size = 2, numpy = "i2", safetensors = "I16", torch = "ShortStorage", dtype = "int32", widened = 4},
   {size = 2, numpy = "u2", safetensors = "U16", torch = "uint16", dtype = "int32", widened = 4},
   {size = 4, numpy = "u4", safetensors = "U32", torch = "uint32", dtype = "int64", widened = 8},
   {size = 8, numpy = "u8", safetensors = "U64", torch = "uint64", dtype = "int64", widened = 8},
}

--- The first element type whose `field` is `name`.
---@param field "numpy"|"safetensors"|"dtype"
---@param name any
---@return vlakern.Element?
function elements.find(field, name)
   for _, element in ipairs(elements.ALL) do
      if name and element[field] == name then return element end
   end
end

--- Whether a value is a list of integers, none negative.
---@param list any
---@return boolean
function elements.are_counts(list)
   if type(list) ~= "table" then return false end
   for key, count in pairs(list) do
      if math.type(key) ~= "integer" or math.type(count) ~= "integer" or count < 0 then return false end
   end
   return true
end

--- The bytes that a shape takes with items of `size` bytes.
---@param shape any
---@param size integer
---@param fail vlakern.Fail
---@return integer
function elements.byte_count(shape, size, fail)
   if not elements.are_counts(shape) then fail "the shape is not a list of sizes" end
   if #shape > MOST_AXES then fail("it has %d axes, and the limit is %d", #shape, MOST_AXES) end
   -- Floats cannot wrap around. An empty axis must not excuse the others, whose strides still have to fit.
   local bytes, bound = size, size + 0.0
   for _, length in ipairs(shape) do
      bytes, bound = bytes * length, bound * math.max(length, 1)
   end
   if bound > 2 ^ 48 then fail("the shape [%s] is too large", table.concat(shape, ", ")) end
   return bytes
end

--- `bytes` must have the length that `byte_count` gives.
---@param bytes string
---@param layout {shape: integer[], element: vlakern.Element, big_endian: boolean?}
---@param device string
---@param fail vlakern.Fail
---@return vlakern.Tensor
function elements.to_tensor(bytes, layout, device, fail)
   local element = layout.element
   if element.widened or layout.big_endian then
      local signed = element.safetensors:sub(1, 1) == "I"
      bytes = internal.widen(bytes, element.size, element.widened or element.size, signed, layout.big_endian)
   end
   if element.dtype == "bool" then
      -- Files may hold any byte as true, and kernels count on 1.
      local raw <close> = vk.from_bytes(bytes, layout.shape, {dtype = "uint8", device = device})
      return raw:ne(0)
   end
   local tensor = vk.from_bytes(bytes, layout.shape, {dtype = element.dtype, device = device})
   if element.numpy == "u8" and vk.scope(function() return tensor:lt(0):any():item() end) then
      fail "it holds a uint64 of 2^63 or more, which int64 cannot hold"
   end
   return tensor
end

return elements
