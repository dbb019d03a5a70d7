-- The element types of files, and the step from their bytes to a tensor. All readers check their shapes here.
local vk = require "vlakern.core"
local internal = require "vlakern.internal"

local elements = {}

local MOST_AXES = 8
-- The bytes that pass through the host at a time, on their way to the GPU or to another type or order.
local PIECE = 1 << 21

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

---@class vlakern.ArrayLayout
---@field shape integer[]
---@field element vlakern.Element
---@field big_endian boolean?
---@field fortran_order boolean?

--- The next elements, on the CPU. Booleans come as uint8: files may hold any byte as true, and kernels count on 1.
---@param source vlakern.Source
---@param shape integer[]
---@param layout vlakern.ArrayLayout
---@param fail vlakern.Fail
---@return vlakern.Tensor
local function read_piece(source, shape, layout, fail)
   local element = layout.element
   local dtype = element.dtype == "bool" and "uint8" or element.dtype
   if not (element.widened or layout.big_endian) then return source:take_tensor(shape, dtype, element.size) end
   local bytes = internal.widen(source:take(elements.byte_count(shape, element.size, fail)), element.size,
      element.widened or element.size, element.safetensors:sub(1, 1) == "I", layout.big_endian)
   local piece = vk.from_bytes(bytes, shape, {dtype = dtype, device = "cpu"})
   if element.numpy == "u8" and piece:lt(0):any():item() then
      fail "it holds a uint64 of 2^63 or more, which int64 cannot hold"
   end
   return piece
end

--- Fills a view with `next_piece(shape)` in the order of its elements, at most `most` of them at a time.
---@param view vlakern.Tensor
---@param most integer
---@param next_piece fun(shape: integer[]): vlakern.Tensor
local function fill(view, most, next_piece)
   if view:numel() <= most then
      view:copy_(next_piece(view:shape()))
      return
   end
   local step = most // (view:numel() // #view)
   for first = 1, #view, math.max(step, 1) do
      local part <close> = step > 0 and view:narrow(1, first, math.min(step, #view + 1 - first)) or view[first]
      vk.scope(fill, part, most, next_piece)
   end
end

--- Where loaded tensors go, and the type that floating ones take.
---@alias vlakern.LoadPlace {device: string, dtype: string?}

--- The options that make a tensor for this type of element.
---@param element vlakern.Element
---@param place vlakern.LoadPlace
---@return {device: string, dtype: string}
function elements.placed(element, place)
   return {device = place.device, dtype = element.dtype:find "float" and place.dtype or element.dtype}
end

--- The source's next bytes as a contiguous tensor. No more than a piece of them is held beside it.
---@param source vlakern.Source
---@param layout vlakern.ArrayLayout
---@param place vlakern.LoadPlace
---@param fail vlakern.Fail
---@return vlakern.Tensor
function elements.read(source, layout, place, fail)
   local element, shape, to = layout.element, layout.shape, elements.placed(layout.element, place)
   local bytes = elements.byte_count(shape, element.size, fail)
   source:need(bytes)
   local as_stored = not (element.widened or element.dtype == "bool" or layout.big_endian or layout.fortran_order)
   if as_stored and (to.device == "cpu" and to.dtype == element.dtype or bytes <= PIECE) then
      local whole <close> = read_piece(source, shape, layout, fail)
      return whole:to(to.dtype, to.device)
   end
   local tensor, axes = vk.empty(shape, to), {}
   for axis = 1, #shape do axes[axis] = layout.fortran_order and #shape + 1 - axis or axis end
   vk.scope(fill, tensor:permute(axes), PIECE // (element.widened or element.size),
      function(sizes) return read_piece(source, sizes, layout, fail) end)
   return tensor
end

return elements
