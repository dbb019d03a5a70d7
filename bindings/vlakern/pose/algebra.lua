-- Combining rotations and poses. A pose is two tensors, quat and trans; a nil trans makes it a rotation.
local vk = require "vlakern.core" ---@class vlakern
local arguments = require "vlakern.pose.arguments"
local check = require "vlakern.check"
local quaternion = require "vlakern.pose.quaternion"

--- Rotates vectors with the batch axes lined up at the end, as the tools do, and not at the front.
---@param vectors vlakern.Tensor
---@param q vlakern.Tensor
---@return vlakern.Tensor
local function rotate(vectors, q)
   while vectors:dim() < q:dim() do vectors = vectors:unsqueeze(1) end
   while q:dim() < vectors:dim() do q = q:unsqueeze(1) end
   return vk.pose.transform(vectors, q)
end

--- Scales quaternions to unit length. A zero one becomes the identity.
--- ```lua
--- print(vk.pose.normalize(vk.tensor {2, 0, 0, 2}))
--- ```
---@param quat vlakern.Tensor [..., 4]
---@param options? {order: string?}
---@return vlakern.Tensor quat
function vk.pose.normalize(quat, options)
   arguments.tensor("quat", quat, 4)
   local order = arguments.order(options)
   return quaternion.in_order(quaternion.unit(quat, order), order)
end

--- Rewrites quaternions from one order to the other: "wxyz" or "xyzw".
--- ```lua
--- local wxyz = vk.pose.reorder(vk.tensor {0, 0, 0, 1}, "xyzw", "wxyz")
--- ```
---@param quat vlakern.Tensor [..., 4]
---@param from string
---@param to string
---@return vlakern.Tensor quat
function vk.pose.reorder(quat, from, to)
   arguments.tensor("quat", quat, 4)
   check.choice("from", from, arguments.ORDERS)
   check.choice("to", to, arguments.ORDERS)
   if from == to then return quat:clone() end
   return quaternion.in_order(quaternion.scalar_first(quat, from), to)
end

--- The pose that applies b and then a, as the matrix product A · B does. Either translation may be nil.
--- ```lua
--- local turn, step = vk.pose.from_axis_angle(vk.tensor {0, 0, math.pi / 2}), vk.tensor {1, 0, 0}
--- local quat, trans = vk.pose.compose(turn, step, turn, step)
--- ```
---@param quat_a vlakern.Tensor [..., 4]
---@param trans_a vlakern.Tensor? [..., 3]
---@param quat_b vlakern.Tensor [..., 4]
---@param trans_b vlakern.Tensor? [..., 3]
---@param options? {order: string?}
---@return vlakern.Tensor quat
---@return vlakern.Tensor? trans nil where both are
function vk.pose.compose(quat_a, trans_a, quat_b, trans_b, options)
   local batch = arguments.batch({{"quat_a", quat_a, 4}, {"trans_a", trans_a, 3, optional = true},
      {"quat_b", quat_b, 4}, {"trans_b", trans_b, 3, optional = true}})
   local order = arguments.order(options)
   local a = quaternion.unit(quat_a, order)
   local quat = quaternion.in_order(quaternion.product(a, quaternion.unit(quat_b, order)), order)
   local rotated = trans_b and rotate(trans_b, a)
   local trans = rotated and trans_a and rotated + trans_a or rotated or trans_a and trans_a:clone()
   return arguments.filled(quat, batch, 4), trans and arguments.filled(trans, batch, 3)
end

--- The pose that undoes this one. `trans` may be nil.
--- ```lua
--- local quat, trans = vk.pose.inverse(vk.tensor {1, 0, 0, 1}, vk.tensor {1, 2, 3})
--- ```
---@param quat vlakern.Tensor [..., 4]
---@param trans vlakern.Tensor? [..., 3]
---@param options? {order: string?}
---@return vlakern.Tensor quat
---@return vlakern.Tensor? trans
function vk.pose.inverse(quat, trans, options)
   local batch = arguments.batch({{"quat", quat, 4}, {"trans", trans, 3, optional = true}})
   local order = arguments.order(options)
   local back = quaternion.unit(quat, order)
   back:narrow(-1, 2, 3):neg_()
   return arguments.filled(quaternion.in_order(back, order), batch, 4), trans and -rotate(trans, back)
end

--- The rotation a `fraction` of the way from a to b, at constant speed along the shorter arc.
--- A fraction outside 0 to 1 continues the arc.
--- ```lua
--- local a, b = vk.tensor {1, 0, 0, 0}, vk.tensor {1, 0, 0, 1}
--- local steps = vk.pose.slerp(a, b, vk.tensor {0, 0.25, 0.5, 0.75, 1})
--- ```
---@param quat_a vlakern.Tensor [..., 4]
---@param quat_b vlakern.Tensor [..., 4]
---@param fraction number|vlakern.Tensor [...]
---@param options? {order: string?}
---@return vlakern.Tensor quat
function vk.pose.slerp(quat_a, quat_b, fraction, options)
   local fractions = vk.is_tensor(fraction) and fraction or nil
   arguments.batch({{"quat_a", quat_a, 4}, {"quat_b", quat_b, 4}, {"fraction", fractions, optional = true}})
   if not fractions and type(fraction) ~= "number" then
      check.fail("fraction must be a tensor or a number, got %s", check.describe(fraction))
   end
   local order = arguments.order(options)
   local a, b = quaternion.unit(quat_a, order), quaternion.unit(quat_b, order)
   b = vk.where((a * b):sum(-1, {keepdim = true}):lt(0), -b, b)
   -- acos of the dot product would lose half the digits of a small angle.
   local angle = quaternion.length(a - b):atan2(quaternion.length(a + b)) * 2
   local sine, apart = angle:sin(), angle:gt(0)
   local function weight(share) return vk.where(apart, (angle * share):sin() / sine, share) end
   local share = fractions and vk.unsqueeze(fractions --[[@as vlakern.Tensor]], -1) or fraction + 0.0
   return quaternion.in_order(a * weight(1 - share) + b * weight(share), order)
end
