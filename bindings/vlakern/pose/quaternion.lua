-- Quaternion arithmetic for the pose tools, unchecked. Inside them every quaternion is (w, x, y, z).
-- No constant tensor is uploaded, so that every tool can be captured.
local vk = require "vlakern.core"

local quaternion = {}

--- The transform's own floor.
quaternion.LEAST_NORM = 1e-8

--- The length of the last axis, which stays as an axis of size 1.
---@param t vlakern.Tensor
---@return vlakern.Tensor
function quaternion.length(t)
   return t:norm(-1, {keepdim = true})
end

---@param q vlakern.Tensor
---@return vlakern.Tensor scalar [..., 1]
---@return vlakern.Tensor vector [..., 3]
function quaternion.split(q)
   return q:narrow(-1, 1, 1), q:narrow(-1, 2, 3)
end

--- From (w, x, y, z) to `order`.
---@param q vlakern.Tensor
---@param order string
---@return vlakern.Tensor
function quaternion.in_order(q, order)
   if order == "wxyz" then return q end
   local scalar, vector = quaternion.split(q)
   return vk.cat({vector, scalar}, -1)
end

--- From `order` to (w, x, y, z).
---@param quat vlakern.Tensor
---@param order string
---@return vlakern.Tensor
function quaternion.scalar_first(quat, order)
   return order == "wxyz" and quat or vk.cat({quat:narrow(-1, 4, 1), quat:narrow(-1, 1, 3)}, -1)
end

--- A caller's quaternion as a new unit (w, x, y, z). One that has no length becomes the identity.
---@param quat vlakern.Tensor
---@param order string
---@return vlakern.Tensor
function quaternion.unit(quat, order)
   local q = quaternion.scalar_first(quat, order)
   local norm = quaternion.length(q)
   local vanishes = norm:lt(quaternion.LEAST_NORM)
   local unit = vk.where(vanishes, 0, q / norm)
   unit:narrow(-1, 1, 1):add_(vanishes)
   return unit
end

--- Of q and -q, which are one rotation, the one whose w is not negative.
---@param q vlakern.Tensor
---@return vlakern.Tensor
function quaternion.short_way(q)
   return vk.where(q:narrow(-1, 1, 1):lt(0), -q, q)
end

--- The rotation b, then a.
---@param a vlakern.Tensor
---@param b vlakern.Tensor
---@return vlakern.Tensor
function quaternion.product(a, b)
   local aw, av = quaternion.split(a)
   local bw, bv = quaternion.split(b)
   local scalar = aw * bw - (av * bv):sum(-1, {keepdim = true})
   return vk.cat({scalar, aw * bv + bw * av + vk.cross(av, bv)}, -1)
end

return quaternion
