-- Work on a large tensor a piece at a time, so that its temporaries are a piece's. One piece is the work as written.
local vk = require "vlakern"
local check = require "vlakern.check"

local pieces = {}

-- The fastest kernels want their operands to start at such multiples.
local ALIGNMENT = 8

--- The current piece of a tensor, along its first axis or another. Nil, and an axis that broadcasts, pass through.
---@alias vlakern.Part fun(t: vlakern.Tensor?, axis: integer?): vlakern.Tensor

---@class vlakern.Cut
---@field count integer
local Cut = {}
Cut.__index = Cut

local function all_of(t) return t end

--- A way to cut work into about `count` pieces.
--- ```lua
--- local cut, x = require("vlakern.pieces").cut(4), vk.randn {100, 16}
--- local nearest = cut:join(#x, function(part) return part(x):matmul(x:t()):argmax(2) end)
--- print(nearest:shape())   --> [100]
--- ```
---@param count integer
---@return vlakern.Cut
function pieces.cut(count) return setmetatable({count = check.count("count", count, 1)}, Cut) end

--- Calls `fn(part)` for each piece of an axis of this length, in a scope of its own.
---@param length integer
---@param fn fun(part: vlakern.Part)
function Cut:each(length, fn)
   local step = ALIGNMENT * math.max(math.ceil(length / self.count / ALIGNMENT), 1)
   for first = 1, math.max(length, 1), step do
      local function part(t, axis)
         axis = axis or 1
         if not t or t:dim() < axis or t:size(axis) == 1 then return t end
         if t:size(axis) ~= length then check.fail("axis %d must have %d entries, got %s", axis, length, t:shape()) end
         return t:narrow(axis, first, math.min(step, length - first + 1))
      end
      vk.scope(function() fn(self.count == 1 and all_of or part) end)
   end
end

--- What `fn(part)` gives for each piece, joined along `axis`. Its lines then start at multiples of `pitch`.
---@param length integer
---@param fn fun(part: vlakern.Part): vlakern.Tensor
---@param axis integer? 1
---@param pitch integer? 1
---@return vlakern.Tensor
function Cut:join(length, fn, axis, pitch)
   if self.count == 1 then return vk.scope(fn, all_of) end
   local joined
   local _ <close> = setmetatable({}, {__close = function() return joined and joined:free() end})
   self:each(length, function(part)
      local piece = fn(part)
      if not joined then
         local shape = piece:shape()
         shape[axis or 1] = length
         local line = shape[#shape]
         shape[#shape] = line + -line % (pitch or 1)
         joined = vk.empty(shape, {dtype = piece:dtype(), device = piece:device()}):narrow(-1, 1, line):keep()
      end
      part(joined, axis):copy_(piece)
   end)
   return joined:to(joined:dtype())
end

--- The same for a new value of `t`, which with several pieces is written over it. A piece may read only its own part.
---@param t vlakern.Tensor
---@param fn fun(part: vlakern.Part): vlakern.Tensor
---@param axis integer? 1
---@return vlakern.Tensor
function Cut:update(t, fn, axis)
   if self.count == 1 then return fn(all_of) end
   self:each(t:size(axis or 1), function(part) part(t, axis):copy_(fn(part)) end)
   return t:to(t:dtype())
end

local Made = {__call = function(made) return made[1] end}

--- `fn`, for a value that is used more than once. With one piece it is made now and held; else anew for each use.
---@param fn fun(part: vlakern.Part): vlakern.Tensor
---@return fun(part: vlakern.Part): vlakern.Tensor
function Cut:derived(fn)
   return self.count > 1 and fn or setmetatable({vk.scope(fn, all_of)}, Made) --[[@as function]]
end

pieces.WHOLE = pieces.cut(1)

return check.publish(pieces, "vlakern.pieces", {"cut"})
