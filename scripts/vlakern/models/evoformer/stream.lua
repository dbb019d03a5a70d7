-- A residual stream, m or z. Its updates wait until it is next read, so that they and that reading are one nn.chain.
local vk = require "vlakern"

local nn = vk.nn

--- It owns its tensors, which are in no scope, and frees each as soon as it is spent.
---@class evoformer.Stream
---@field x vlakern.Tensor without the updates that wait
---@field updates vlakern.Update[]
local Stream = {}
Stream.__index = Stream

---@param t vlakern.Tensor
---@return vlakern.Tensor
local function alias(t) return t:to(t:dtype()) end

---@param x vlakern.Tensor
---@return evoformer.Stream
function Stream.new(x) return setmetatable({x = alias(x):keep(), updates = {}}, Stream --[[@as metatable]]) end

function Stream:__close()
   self.x:free()
   for _, update in ipairs(self.updates) do
      if update.input then update.input:free() end
   end
end

---@param stream evoformer.Stream
---@param x vlakern.Tensor
---@param ... vlakern.Tensor
---@return vlakern.Tensor ...
local function replace(stream, x, ...)
   stream:__close()
   stream.x, stream.updates = x:keep(), {}
   return ...
end

--- At most two may wait.
---@param update vlakern.Update
function Stream:add(update)
   if update.input then update.input = alias(update.input):keep() end
   self.updates[#self.updates + 1] = update
end

--- `nn.linear` of the stream.
---@param layer vlakern.Layer
---@param options {scale: vlakern.Tensor?, planar: boolean?}?
---@return vlakern.Tensor ...
function Stream:project(layer, options)
   if not self.updates[1] then return nn.linear(self.x, layer, options) end
   return replace(self, nn.chain(self.x, self.updates, layer, options))
end

---@return vlakern.Tensor
function Stream:value()
   if self.updates[1] then replace(self, nn.chain(self.x, self.updates)) end
   return alias(self.x)
end

---@param x vlakern.Tensor
function Stream:set(x) replace(self, alias(x)) end

--- Calls `fn(piece, part)` with a stream for each piece of an axis, which then is written back.
---@param cut vlakern.Cut
---@param axis integer
---@param fn fun(piece: evoformer.Stream, part: vlakern.Part)
function Stream:by_pieces(cut, axis, fn)
   if cut.count == 1 then return cut:each(1, function(whole) fn(self, whole) end) end
   local x = self:value()
   cut:update(x, function(part)
      local piece <close> = Stream.new(part(x, axis))
      fn(piece, part)
      return piece:value()
   end, axis)
end

return Stream
