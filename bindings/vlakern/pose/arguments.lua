-- Checks of the pose tools' arguments.
local check = require "vlakern.check"

local arguments = {}

arguments.ORDERS = {"wxyz", "xyzw"}

--- The quaternion order that the options name, and the options. `kinds` lists the keys besides `order`.
---@param options table?
---@param kinds table<string, string>?
---@return string order
---@return table options
function arguments.order(options, kinds)
   kinds = kinds or {}
   kinds.order = "string"
   options = check.options(options, kinds)
   return check.choice("order", options.order or "wxyz", arguments.ORDERS), options
end

--- Refuses a table with keys that a cloud does not have, whose data would otherwise be lost without a word.
---@param cloud any
function arguments.cloud(cloud)
   for key in pairs(check.type("cloud", cloud, "table")) do
      if key ~= "points" and key ~= "normals" and key ~= "fields" and key ~= "layout" then
         check.fail("a cloud has points, normals, fields and layout, got the key %s", check.describe(key))
      end
   end
   check.type("points", cloud.points, "tensor")
   check.type("fields", cloud.fields or {}, "table")
   check.type("layout", cloud.layout or {}, "table")
end

--- Returns `t` if it is a float32 or float64 tensor whose last sizes are those given.
---@param name string
---@param t any
---@param ... integer
---@return vlakern.Tensor
function arguments.tensor(name, t, ...)
   check.shape(name, t, {"...", ...})
   if t:dtype() ~= "float32" and t:dtype() ~= "float64" then
      check.fail("%s must be float32 or float64, got %s", name, t:dtype())
   end
   return t
end

--- Checks tensors that one call combines, and returns the batch shape that they broadcast to.
--- Each part is `{name, tensor, width}`. It has no last axis without a width, and may be nil where marked `optional`.
---@param parts table[]
---@return integer[]
function arguments.batch(parts)
   local first_name, first, reversed = parts[1][1], parts[1][2], {}
   for _, part in ipairs(parts) do
      local name, t, width = part[1], part[2], part[3]
      if t ~= nil or not part.optional then
         t = arguments.tensor(name, t, width)
         if t:dtype() ~= first:dtype() or t:device() ~= first:device() then
            check.fail("%s must be %s on %s, as %s is, got %s on %s", name, first:dtype(), first:device(),
               first_name, t:dtype(), t:device())
         end
         local shape = t:shape()
         local rank = #shape - (width and 1 or 0)
         for back = 1, rank do
            local size, known = shape[rank + 1 - back], reversed[back] or 1
            if size ~= known and size ~= 1 and known ~= 1 then
               check.fail("%s must have %d or 1 on axis %d, got %s", name, known, rank + 1 - back, shape)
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
