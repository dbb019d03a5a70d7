-- Checks of the pose tools' arguments.
local vk = require "vlakern.core"
local errors = require "vlakern.errors"

local arguments = {}

--- Returns `value` if it is one of `choices`.
---@param op string
---@param name string
---@param value any
---@param choices string[] two of them
---@return string
function arguments.either(op, name, value, choices)
   if value ~= choices[1] and value ~= choices[2] then
      errors.raise(op, "%s must be %s or %s, got %s", name, choices[1], choices[2], errors.describe(value))
   end
   return value
end

arguments.ORDERS = {"wxyz", "xyzw"}

--- The quaternion order that the options name, and the options. `kinds` lists the keys besides `order`.
---@param op string
---@param options table?
---@param kinds table<string, string>?
---@return string order
---@return table options
function arguments.order(op, options, kinds)
   kinds = kinds or {}
   kinds.order = "string"
   options = errors.options(op, options, kinds)
   return arguments.either(op, "order", options.order or "wxyz", arguments.ORDERS), options
end

--- The device that checked options name, or the default one.
---@param op string
---@param options {device: string?}
---@return string
function arguments.device(op, options)
   return arguments.either(op, "device", options.device or vk.default_device(), {"cpu", "cuda"})
end

--- Refuses a table with keys that a cloud does not have, whose data would otherwise be lost without a word.
---@param op string
---@param cloud any
function arguments.cloud(op, cloud)
   for key in pairs(errors.check(op, "cloud", cloud, "table")) do
      if key ~= "points" and key ~= "normals" and key ~= "fields" and key ~= "layout" then
         errors.raise(op, "a cloud has points, normals, fields and layout, got the key %s", errors.describe(key))
      end
   end
   errors.check(op, "points", cloud.points, "tensor")
   errors.check(op, "fields", cloud.fields or {}, "table")
   errors.check(op, "layout", cloud.layout or {}, "table")
end

--- Returns `t` if it is a float32 or float64 tensor whose last sizes are those given.
---@param op string
---@param name string
---@param t any
---@param ... integer
---@return vlakern.Tensor
function arguments.tensor(op, name, t, ...)
   local shape, sizes = errors.check(op, name, t, "tensor"):shape(), {...}
   for i, size in ipairs(sizes) do
      if shape[#shape - #sizes + i] ~= size then
         errors.raise(op, "%s must be [..., %s], got %s", name, table.concat(sizes, ", "), shape)
      end
   end
   if t:dtype() ~= "float32" and t:dtype() ~= "float64" then
      errors.raise(op, "%s must be float32 or float64, got %s", name, t:dtype())
   end
   return t
end

--- Checks tensors that one call combines, and returns the batch shape that they broadcast to.
--- Each part is `{name, tensor, width}`. It has no last axis without a width, and may be nil where marked `optional`.
---@param op string
---@param parts table[]
---@return integer[]
function arguments.batch(op, parts)
   local first_name, first, reversed = parts[1][1], parts[1][2], {}
   for _, part in ipairs(parts) do
      local name, t, width = part[1], part[2], part[3]
      if t ~= nil or not part.optional then
         t = arguments.tensor(op, name, t, width)
         if t:dtype() ~= first:dtype() or t:device() ~= first:device() then
            errors.raise(op, "%s must be %s on %s, as %s is, got %s on %s", name, first:dtype(), first:device(),
               first_name, t:dtype(), t:device())
         end
         local shape = t:shape()
         local rank = #shape - (width and 1 or 0)
         for back = 1, rank do
            local size, known = shape[rank + 1 - back], reversed[back] or 1
            if size ~= known and size ~= 1 and known ~= 1 then
               errors.raise(op, "%s must have %d or 1 on axis %d, got %s", name, known, rank + 1 - back, shape)
            end
            reversed[back] = size == 1 and known or size
         end
      end
   end
   local batch = {}
   for back, size in ipairs(reversed) do batch[#reversed + 1 - back] = size end
   return batch
end

--- A result with the whole batch shape, so that a pose's two tensors always match.
---@param t vlakern.Tensor
---@param batch integer[]
---@param ... integer the sizes that follow the batch
---@return vlakern.Tensor
function arguments.filled(t, batch, ...)
   return t:expand(table.move({...}, 1, select("#", ...), #batch + 1, {table.unpack(batch)})):contiguous()
end

return arguments
