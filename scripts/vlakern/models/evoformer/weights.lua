-- Checked access to weights by name, so that a missing or misshapen one is named in full.
local vk = require "vlakern"
local errors = require "vlakern.errors"

errors.mark_library()

---@class evoformer.Weights
---@field tensors table<string, vlakern.Tensor>
---@field prefix string
---@field dtype string
---@field device string
local Weights = {}
Weights.__index = Weights

--- Layers will be packed as `dtype` on `device`.
---@param tensors table<string, vlakern.Tensor>
---@param dtype string
---@param device string
---@return evoformer.Weights
function Weights.new(tensors, dtype, device)
   return setmetatable({tensors = tensors, prefix = "", dtype = dtype, device = device}, Weights)
end

--- The weights whose names start with `name` and a dot.
---@param name string
---@return evoformer.Weights
function Weights:under(name)
   local inner = Weights.new(self.tensors, self.dtype, self.device)
   inner.prefix = self.prefix .. name .. "."
   return inner
end

---@param name string
---@return boolean
function Weights:has(name)
   return self.tensors[self.prefix .. name] ~= nil
end

--- One tensor. A size given as a string is free, and names that axis in the message.
---@param name string
---@param shape (integer|string)[]
---@return vlakern.Tensor
function Weights:get(name, shape)
   name = self.prefix .. name
   local t = self.tensors[name]
   if t == nil then errors.raise("evoformer", "the weights have no %s", name) end
   errors.check("evoformer", name, t, "tensor")
   local fits = t:dim() == #shape and t:numel() > 0
   for axis, size in ipairs(shape) do
      fits = fits and (type(size) == "string" or size == t:size(axis))
   end
   if not fits then errors.raise("evoformer", "%s must be [%s], got %s", name, table.concat(shape, ", "), t:shape()) end
   return t
end

--- The numbers of outputs and inputs of a linear layer.
---@param name string
---@return integer, integer
function Weights:sizes(name)
   local weight = self:get(name .. ".weight", {"outputs", "inputs"})
   return weight:size(1), weight:size(2)
end

--- A LayerNorm's {gain, shift}.
---@param name string
---@param width integer
---@return vlakern.Tensor[]
function Weights:norm(name, width)
   return {self:get(name .. ".weight", {width}), self:get(name .. ".bias", {width})}
end

---@class evoformer.Linear
---@field weight vlakern.Tensor
---@field bias vlakern.Tensor|false

--- A linear layer's weight and bias.
---@param name string
---@param outputs integer
---@param inputs integer
---@return evoformer.Linear
function Weights:linear(name, outputs, inputs)
   return {weight = self:get(name .. ".weight", {outputs, inputs}), bias = self:get(name .. ".bias", {outputs})}
end

--- The same, for a layer that AlphaFold gives no bias.
---@param name string
---@param outputs integer
---@param inputs integer
---@return evoformer.Linear
function Weights:unbiased(name, outputs, inputs)
   if self:has(name .. ".bias") then return self:linear(name, outputs, inputs) end
   return {weight = self:get(name .. ".weight", {outputs, inputs}), bias = false}
end

--- Packs linear layers that share an input into one nn.layer.
---@param spec {[integer]: evoformer.Linear, norm: vlakern.Tensor[]?, act: string?}
---@return vlakern.Layer
function Weights:pack(spec)
   local weight, bias = {}, {}
   for part, linear in ipairs(spec) do
      weight[part], bias[part] = linear.weight, linear.bias
   end
   return vk.nn.layer {
      weight = weight, bias = bias, norm = spec.norm, act = spec.act, dtype = self.dtype, device = self.device,
   }
end

return Weights
