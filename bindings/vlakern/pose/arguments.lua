-- Checks that motions and the readers of poses share.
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

return arguments
