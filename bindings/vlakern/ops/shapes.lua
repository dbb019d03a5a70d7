-- Cutting, repeating and rearranging tensors.
local vk = require "vlakern.core" ---@class vlakern
local check = require "vlakern.check"
local compose = require "vlakern.ops.compose"

-- Pieces are returned on Lua's stack, which is finite.
local MOST_PIECES = 1 << 16

local function placed_like(t, options)
   options = check.options(options, {dtype = "any", device = "any"})
   return {dtype = options.dtype or check.type("t", t, "tensor"):dtype(), device = options.device or vk.device(t)}
end

--- Zeros with t's shape, and its type and device unless the options say otherwise.
--- ```lua
--- print(vk.zeros_like(vk.randn {2, 3}))
--- ```
---@param t vlakern.Tensor
---@param options vlakern.Placement?
---@return vlakern.Tensor
function vk.zeros_like(t, options)
   return vk.zeros(vk.shape(t), placed_like(t, options))
end

--- Ones with t's shape, and its type and device unless the options say otherwise.
--- ```lua
--- print(vk.ones_like(vk.randn {2, 3}, {dtype = "bool"}))
--- ```
---@param t vlakern.Tensor
---@param options vlakern.Placement?
---@return vlakern.Tensor
function vk.ones_like(t, options)
   return vk.ones(vk.shape(t), placed_like(t, options))
end

--- One value with t's shape, and its type and device unless the options say otherwise.
--- ```lua
--- print(vk.full_like(vk.randn {2, 3}, -math.huge))
--- ```
---@param t vlakern.Tensor
---@param value number|boolean
---@param options vlakern.Placement?
---@return vlakern.Tensor
function vk.full_like(t, value, options)
   return vk.full(vk.shape(t), value, placed_like(t, options))
end

--- The transpose of a matrix, as a view. A vector or a scalar stays as it is.
--- ```lua
--- local x, weight = vk.randn {5, 3}, vk.randn {4, 3}
--- print(x:matmul(weight:t()):shape())  --> [5, 4]
--- ```
---@param t vlakern.Tensor
---@return vlakern.Tensor
function vk.t(t)
   if vk.dim(t) > 2 then check.fail("needs at most 2 axes, got %s; use transpose", t:shape()) end
   return t:dim() == 2 and t:transpose(1, 2) or t[{}]
end

local function check_pieces(count)
   if count > MOST_PIECES then check.fail("returns at most %d pieces, got %d", MOST_PIECES, count) end
   return count
end

local function pieces_of(t, axis, sizes)
   local pieces, start = {}, 1
   for i, size in ipairs(sizes) do pieces[i], start = t:narrow(axis, start, size), start + size end
   return table.unpack(pieces)
end

local function even_sizes(total, size)
   local sizes = {}
   for i = 1, check_pieces(math.max((total + size - 1) // size, 1)) do
      sizes[i] = math.min(size, total - (i - 1) * size)
   end
   return sizes
end

--- Cuts an axis into views of one size, of which the last may be shorter, or of the listed sizes.
--- Each piece is a result; `{t:split(…)}` makes a list of them.
--- ```lua
--- local position, rotation = vk.randn {10, 7}:split({3, 4}, -1)
--- print(position:shape(), rotation:shape())  --> [10, 3]  [10, 4]
--- ```
---@param t vlakern.Tensor
---@param sizes integer|integer[]
---@param axis integer? 1 by default
---@return vlakern.Tensor ...
function vk.split(t, sizes, axis)
   local at, total = compose.axis(t, axis or 1)
   if type(sizes) ~= "table" then return pieces_of(t, at, even_sizes(total, check.count("size", sizes, 1))) end
   local list, sum = compose.integers("sizes", sizes), 0
   check_pieces(#list)
   for _, size in ipairs(list) do sum = math.min(sum + check.count("every size", size, 0), 1 << 60) end
   if sum ~= total then check.fail("sizes must add up to %d on axis %d of %s, got %d", total, at, t:shape(), sum) end
   return pieces_of(t, at, list)
end

--- Cuts an axis into at most `count` views of one size, of which the last may be shorter.
--- ```lua
--- local q, k, v = vk.randn {5, 24}:chunk(3, -1)
--- print(q:shape(), k:shape(), v:shape())  --> [5, 8]  [5, 8]  [5, 8]
--- ```
---@param t vlakern.Tensor
---@param count integer
---@param axis integer? 1 by default
---@return vlakern.Tensor ...
function vk.chunk(t, count, axis)
   local at, total = compose.axis(t, axis or 1)
   count = check.count("count", count, 1)
   if total > 0 then return pieces_of(t, at, even_sizes(total, (total + count - 1) // count)) end
   local zeros = {}
   for i = 1, check_pieces(count) do zeros[i] = 0 end
   return pieces_of(t, at, zeros)
end

--- A view of each position on an axis, without that axis.
--- ```lua
--- local x, y, z = vk.randn {10, 3}:unbind(-1)
--- print((x + y + z):shape())  --> [10]
--- ```
---@param t vlakern.Tensor
---@param axis integer? 1 by default
---@return vlakern.Tensor ...
function vk.unbind(t, axis)
   local at, size = compose.axis(t, axis or 1)
   local pieces = {}
   for i = 1, check_pieces(size) do pieces[i] = t:select(at, i) end
   return table.unpack(pieces)
end

--- Repeats what lies behind the first `leading` axes, and counts the copies into axis `axis`.
local function repeated(t, leading, axis, times)
   local shape, outer, inner = t:shape(), 1, 1
   for i, size in ipairs(shape) do
      if i <= leading then outer = outer * size else inner = inner * size end
   end
   local copies = t:reshape(outer, 1, inner):expand(outer, times, inner):clone()
   if shape[axis] + 0.0 > (1 << 53) / times then check.fail("axis %d would pass 2^53 elements", axis) end
   shape[axis] = shape[axis] * times
   return copies:reshape(shape)
end

--- Repeats the whole tensor along each axis. The counts line up with the last axes; extra ones add leading axes.
--- ```lua
--- print(vk.tensor {1, 2}:tile {2, 2})  --> {{1, 2, 1, 2}, {1, 2, 1, 2}}
--- ```
---@param t vlakern.Tensor
---@param times integer|integer[]
---@return vlakern.Tensor
function vk.tile(t, times)
   local counts, result = compose.integers("times", times), nil
   while vk.dim(t) < #counts do t = t:unsqueeze(1) end
   for i = #counts, 1, -1 do
      local axis = t:dim() - #counts + i
      if check.count("every count", counts[i], 0) ~= 1 then
         result = repeated(result or t, axis - 1, axis, counts[i])
      end
   end
   return result or t:clone()
end

--- Repeats each position on an axis, or with no axis each element. A tensor gives each position a count of its own,
--- and waits for the device.
--- ```lua
--- print(vk.tensor {7, 8}:repeat_interleave(2))                                       --> {7, 7, 8, 8}
--- print(vk.tensor {7, 8}:repeat_interleave(vk.tensor({1, 3}, {dtype = "int64"})))    --> {7, 8, 8, 8}
--- ```
---@param t vlakern.Tensor
---@param times integer|vlakern.Tensor
---@param axis integer?
---@return vlakern.Tensor
function vk.repeat_interleave(t, times, axis)
   if axis == nil then t, axis = vk.flatten(t), 1 end
   local at, size = compose.axis(t, axis)
   if not vk.is_tensor(times) then return repeated(t, at, at, check.count("times", times, 0)) end
   ---@cast times vlakern.Tensor
   if compose.is_float(check.type("times", times, "tensor")) or times:dim() ~= 1 or #times ~= size then
      check.fail("times must be %d integers, got %s of %s", size, times:shape(), times:dtype())
   end
   if (times:lt(0) | times:gt(1 << 40)):any():item() then check.fail "times must lie from 0 to 2^40" end
   local places = vk.arange(1, times:sum():item(), compose.beside(times, "int64"))
   return t:index_select(at, times:cumsum(1):searchsorted(places))
end

--- A copy with the order reversed on each of the axes.
--- ```lua
--- print(vk.tensor {{1, 2}, {3, 4}}:flip(-1))  --> {{2, 1}, {4, 3}}
--- ```
---@param t vlakern.Tensor
---@param axes integer|integer[]
---@return vlakern.Tensor
function vk.flip(t, axes)
   local result, seen = nil, {}
   for _, axis in ipairs(compose.integers("axes", axes)) do
      local at, size = compose.axis(t, axis)
      if seen[at] then check.fail("axis %d is given twice", at) end
      seen[at] = true
      result = (result or t):index_select(at, vk.arange(size, 1, -1, compose.beside(t, "int64")))
   end
   return result or vk.clone(t)
end

--- Moves the positions on an axis forward by `shift`, wrapping round. With no axis, it moves the elements.
--- ```lua
--- print(vk.tensor {1, 2, 3, 4}:roll(1))  --> {4, 1, 2, 3}
--- ```
---@param t vlakern.Tensor
---@param shift integer
---@param axis integer?
---@return vlakern.Tensor
function vk.roll(t, shift, axis)
   local source = axis == nil and vk.flatten(t) or t
   local at, size = compose.axis(source, axis == nil and 1 or axis)
   local moved = math.tointeger(check.type("shift", shift, "integer")) % math.max(size, 1)
   local staying, wrapping = source:split({size - moved, moved}, at)
   return vk.cat({wrapping, staying}, at):reshape(t:shape())
end

--- Surrounds a tensor with `value` (0). The amounts come in pairs, before and after, starting from the last axis.
--- ```lua
--- print(vk.ones {2, 2}:pad({1, 0}, {value = 9}))  --> {{9, 1, 1}, {9, 1, 1}}
--- ```
---@param t vlakern.Tensor
---@param amounts integer[]
---@param options {value: (number|boolean)?}?
---@return vlakern.Tensor
function vk.pad(t, amounts, options)
   local value = check.options(options, {value = "any"}).value
   local shape, list = vk.shape(t), compose.integers("amounts", amounts)
   if #list % 2 == 1 or #list > 2 * #shape then
      check.fail("amounts must be at most %d pairs for %s, got %d numbers", #shape, shape, #list)
   end
   for i, amount in ipairs(list) do
      local axis = #shape - (i - 1) // 2
      shape[axis] = shape[axis] + check.count("every amount", amount, 0)
   end
   local padded = vk.full(shape, value or 0, compose.beside(t))
   local inside = padded
   for pair = 1, #list // 2 do inside = inside:narrow(-pair, list[2 * pair - 1] + 1, t:size(-pair)) end
   inside:copy_(t)
   return padded
end

local function triangle(t, diagonal, keeps)
   if vk.dim(t) < 2 then check.fail("needs at least 2 axes, got %s", t:shape()) end
   diagonal = diagonal == nil and 0 or math.tointeger(check.type("diagonal", diagonal, "integer")) or 0
   local rows, columns, index = t:size(-2), t:size(-1), compose.beside(t, "int64")
   diagonal = math.max(-rows, math.min(diagonal, columns))
   local limits = vk.arange(1 + diagonal, rows + diagonal, index):unsqueeze(2)
   return vk.where(keeps(vk.arange(1, columns, index), limits), t, false)
end

--- Zeroes each matrix above its diagonal, or above the one that lies `diagonal` places to the right.
--- ```lua
--- local causal = vk.ones({3, 3}, {dtype = "bool"}):tril()
--- print(causal)
--- ```
---@param t vlakern.Tensor
---@param diagonal integer?
---@return vlakern.Tensor
function vk.tril(t, diagonal)
   return triangle(t, diagonal, vk.le)
end

--- Zeroes each matrix below its diagonal, or below the one that lies `diagonal` places to the right.
--- ```lua
--- print(vk.ones {3, 3}:triu(1))  --> {{0, 1, 1}, {0, 0, 1}, {0, 0, 0}}
--- ```
---@param t vlakern.Tensor
---@param diagonal integer?
---@return vlakern.Tensor
function vk.triu(t, diagonal)
   return triangle(t, diagonal, vk.ge)
end

--- For each vector, a view in which it runs along an axis of its own and repeats along the others' ("ij" order).
--- ```lua
--- local row, column = vk.meshgrid(vk.arange(1, 2), vk.arange(1, 3))
--- print(row, column)  --> {{1, 1, 1}, {2, 2, 2}}  {{1, 2, 3}, {1, 2, 3}}
--- ```
---@param ... vlakern.Tensor
---@return vlakern.Tensor ...
function vk.meshgrid(...)
   local vectors, shape, grids = table.pack(...), {}, {}
   for i = 1, math.max(vectors.n, 1) do
      local vector = check.type("every argument", vectors[i], "tensor")
      if vector:dim() ~= 1 then check.fail("every argument must have one axis, got %s", vector:shape()) end
      shape[i] = #vector
   end
   for i, vector in ipairs(vectors) do
      for _ = i + 1, #shape do vector = vector:unsqueeze(-1) end
      grids[i] = vector:expand(shape)
   end
   return table.unpack(grids)
end

compose.publish {"zeros_like", "ones_like", "full_like", "t", "split", "chunk", "unbind", "tile", "repeat_interleave",
   "flip", "roll", "pad", "tril", "triu", "meshgrid"}
