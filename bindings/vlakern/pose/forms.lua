-- Quaternions to and from matrices, axis-angle vectors and the 6-D form.
local vk = require "vlakern.core" ---@class vlakern
local arguments = require "vlakern.pose.arguments"
local check = require "vlakern.check"
local internal = require "vlakern.internal"
local quaternion = require "vlakern.pose.quaternion"

local LAYOUTS = {"rows", "columns"}
-- More than rounding leaves in the last row of a float32 inverse.
local LEAST_TRANSLATION = 1e-5

--- The matrix's columns are the moved basis vectors, and its rows those that the inverse moves.
---@param quat vlakern.Tensor
---@param order string
---@param layout string
---@param count integer
---@return vlakern.Tensor lines [..., count, 3]
local function matrix_lines(quat, order, layout, count)
   local basis = vk.eye(3, {dtype = quat:dtype(), device = quat:device()}):narrow(1, 1, count)
   for _ = 2, quat:dim() do basis = basis:unsqueeze(1) end
   return vk.pose.transform(basis, quat, nil, {order = order, inverse = layout == "rows"})
end

--- Each row of the symmetric 4 q qᵀ is a multiple of q, and the one with the largest diagonal entry is never small.
--- Multiplying it by that matrix once more takes an inexact rotation to the nearest exact one, to second order.
---@param matrix vlakern.Tensor [..., 3, 3]
---@return vlakern.Tensor
local function quaternion_of(matrix)
   local xx, xy, xz = matrix:select(-2, 1):unbind(-1)
   local yx, yy, yz = matrix:select(-2, 2):unbind(-1)
   local zx, zy, zz = matrix:select(-2, 3):unbind(-1)
   local diagonal = {1 + xx + yy + zz, 1 + xx - yy - zz, 1 - xx + yy - zz, 1 - xx - yy + zz}
   local w_x, w_y, w_z, x_y, x_z, y_z = zy - yz, xz - zx, yx - xy, xy + yx, xz + zx, yz + zy
   local outer = vk.stack({
      diagonal[1], w_x, w_y, w_z,
      w_x, diagonal[2], x_y, x_z,
      w_y, x_y, diagonal[3], y_z,
      w_z, x_z, y_z, diagonal[4],
   }, -1):unflatten(-1, {4, 4})
   local largest = vk.stack(diagonal, -1):argmax(-1):one_hot(4, {dtype = matrix:dtype()})
   local function times_outer(vector) return (outer * vector:unsqueeze(-2)):sum(-1) end
   return quaternion.short_way(quaternion.unit(times_outer(times_outer(largest)), "wxyz"))
end

--- Raises if any matrix is `bad`. A captured function cannot look at values, so there its quaternion becomes NaN.
---@param quat vlakern.Tensor [..., 4]
---@param bad vlakern.Tensor [...]
---@param fault string
---@return vlakern.Tensor
local function unless(quat, bad, fault)
   if not internal.is_eager() then return vk.where(bad:unsqueeze(-1), 0 / 0, quat) end
   if not bad:any():item() then return quat end
   local which = bad:dim() > 0 and (" %d of %d"):format(bad:flatten():to "uint8":argmax():item(), bad:numel()) or ""
   return check.fail("matrix%s %s", which, fault)
end

---@param matrix vlakern.Tensor [..., 3, 3]
---@return vlakern.Tensor
local function rotation_of(matrix)
   local x, y, z = matrix:unbind(-2)
   return unless(quaternion_of(matrix), (vk.cross(x, y) * z):sum(-1):lt(0),
      "is a mirror, not a rotation: its determinant is negative")
end

--- Rotation matrices, which act on column vectors.
--- ```lua
--- print(vk.pose.to_matrix(vk.tensor {1, 0, 0, 1}))
--- ```
---@param quat vlakern.Tensor [..., 4]
---@param options? {order: string?}
---@return vlakern.Tensor matrix [..., 3, 3]
function vk.pose.to_matrix(quat, options)
   arguments.tensor("quat", quat, 4)
   return matrix_lines(quat, arguments.order(options), "rows", 3)
end

--- The unit quaternions of rotation matrices, with w ≥ 0. A slightly inexact matrix gives the nearest rotation,
--- and a mirror is an error.
--- ```lua
--- print(vk.pose.from_matrix(vk.tensor {{0, -1, 0}, {1, 0, 0}, {0, 0, 1}}))
--- ```
---@param matrix vlakern.Tensor [..., 3, 3]
---@param options? {order: string?}
---@return vlakern.Tensor quat [..., 4]
function vk.pose.from_matrix(matrix, options)
   arguments.tensor("matrix", matrix, 3, 3)
   local order = arguments.order(options)
   return quaternion.in_order(rotation_of(matrix), order)
end

--- Poses as 4 × 4 matrices. `trans` may be nil.
--- ```lua
--- print(vk.pose.to_homogeneous(vk.tensor {1, 0, 0, 1}, vk.tensor {1, 2, 3}))
--- ```
---@param quat vlakern.Tensor [..., 4]
---@param trans vlakern.Tensor? [..., 3]
---@param options? {order: string?}
---@return vlakern.Tensor matrix [..., 4, 4]
function vk.pose.to_homogeneous(quat, trans, options)
   local batch = arguments.batch({{"quat", quat, 4}, {"trans", trans, 3, optional = true}})
   local order = arguments.order(options)
   local matrix = arguments.filled(vk.eye(4, {dtype = quat:dtype(), device = quat:device()}), batch, 4, 4)
   local top = matrix:narrow(-2, 1, 3)
   top:narrow(-1, 1, 3):copy_(matrix_lines(quat, order, "rows", 3))
   if trans then top:select(-1, 4):copy_(trans) end
   return matrix
end

--- The poses in 4 × 4 or 3 × 4 matrices. A mirror is an error, as is a matrix with its translation in the last row.
--- ```lua
--- local quat, trans = vk.pose.from_homogeneous(vk.tensor {{0, -1, 0, 1}, {1, 0, 0, 2}, {0, 0, 1, 3}})
--- ```
---@param matrix vlakern.Tensor [..., 4, 4] or [..., 3, 4]
---@param options? {order: string?}
---@return vlakern.Tensor quat [..., 4]
---@return vlakern.Tensor trans [..., 3]
function vk.pose.from_homogeneous(matrix, options)
   local shape = check.type("matrix", matrix, "tensor"):shape()
   if shape[#shape] ~= 4 or shape[#shape - 1] ~= 3 and shape[#shape - 1] ~= 4 then
      check.fail("matrix must be [..., 4, 4] or [..., 3, 4], got %s", shape)
   end
   arguments.tensor("matrix", matrix)
   local order = arguments.order(options)
   local top = matrix:narrow(-2, 1, 3)
   local quat, trans = rotation_of(top:narrow(-1, 1, 3)), top:select(-1, 4)
   if shape[#shape - 1] == 4 then
      local below = matrix:select(-2, 4):narrow(-1, 1, 3):norm(-1)
      quat = unless(quat, below:gt(trans:norm(-1) * 1000 + LEAST_TRANSLATION),
         "is transposed: its translation is in the last row, and belongs in the last column")
   end
   return quaternion.in_order(quat, order), trans:clone()
end

--- Rotation vectors: the axis, times the angle in radians, which is at most π.
--- ```lua
--- print(vk.pose.to_axis_angle(vk.tensor {1, 0, 0, 1}))
--- ```
---@param quat vlakern.Tensor [..., 4]
---@param options? {order: string?}
---@return vlakern.Tensor vector [..., 3]
function vk.pose.to_axis_angle(quat, options)
   arguments.tensor("quat", quat, 4)
   local order = arguments.order(options)
   local cosine, vector = quaternion.split(quaternion.short_way(quaternion.unit(quat, order)))
   local sine = quaternion.length(vector)
   return vector * vk.where(sine:gt(0), sine:atan2(cosine) * 2 / sine, 2)
end

--- The unit quaternions of rotation vectors: the axis, times the angle in radians.
--- ```lua
--- print(vk.pose.from_axis_angle(vk.tensor {0, 0, math.pi / 2}))
--- ```
---@param vector vlakern.Tensor [..., 3]
---@param options? {order: string?}
---@return vlakern.Tensor quat [..., 4]
function vk.pose.from_axis_angle(vector, options)
   arguments.tensor("vector", vector, 3)
   local order = arguments.order(options)
   local angle = quaternion.length(vector)
   local half = angle / 2
   local scale = vk.where(angle:gt(0), half:sin() / angle, 0.5)
   return quaternion.in_order(vk.cat({half:cos(), vector * scale}, -1), order)
end

--- The 6-D form: the matrix's first two "rows" or first two "columns", one after the other.
--- ```lua
--- print(vk.pose.to_6d(vk.tensor {1, 0, 0, 1}, "columns"))
--- ```
---@param quat vlakern.Tensor [..., 4]
---@param layout string "rows" or "columns"
---@param options? {order: string?}
---@return vlakern.Tensor six [..., 6]
function vk.pose.to_6d(quat, layout, options)
   arguments.tensor("quat", quat, 4)
   check.choice("layout", layout, LAYOUTS)
   local order = arguments.order(options)
   return matrix_lines(quat, order, layout, 2):flatten(-2, -1)
end

---@param vector vlakern.Tensor
---@return vlakern.Tensor
local function direction(vector)
   local length = quaternion.length(vector)
   return vk.where(length:eq(0), 0, vector / length)
end

--- The unit quaternions of 6-D forms. The two vectors may have any length and angle, as a network's outputs do:
--- the first keeps its direction, and the second is made square to it.
--- ```lua
--- print(vk.pose.from_6d(vk.tensor {0, 2, 0, -1, 0.1, 0}, "columns"))
--- ```
---@param six vlakern.Tensor [..., 6]
---@param layout string "rows" or "columns"
---@param options? {order: string?}
---@return vlakern.Tensor quat [..., 4]
function vk.pose.from_6d(six, layout, options)
   arguments.tensor("six", six, 6)
   check.choice("layout", layout, LAYOUTS)
   local order = arguments.order(options)
   local first = direction(six:narrow(-1, 1, 3))
   local third = direction(vk.cross(first, six:narrow(-1, 4, 3)))
   local matrix = vk.stack({first, vk.cross(third, first), third}, layout == "rows" and -2 or -1)
   return quaternion.in_order(quaternion_of(matrix), order)
end
