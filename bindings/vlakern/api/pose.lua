---@meta
local vk = require "vlakern.core" ---@class vlakern

vk.pose = {}

--- Rotates points by a quaternion and then shifts them, in one kernel. A pose's leading axes line up with the first
--- axes of the points: for points [B, N, 3], quat [4] moves them all, [B, 4] each batch and [B, N, 4] each point.
--- Columns past the third pass through. The quaternion is divided by max(its norm, 1e-8), so zero is the identity.
--- Options: `order` ("wxyz" or "xyzw"), `inverse`, and `out`, which may be the points themselves.
--- ```lua
--- local points, quat, trans = vk.randn {8, 512, 3}, vk.randn {8, 4}, vk.randn {8, 3}
--- local moved = vk.pose.transform(points, quat, trans)
--- vk.pose.transform(moved, quat, trans, {inverse = true, out = moved})
--- ```
---@param points vlakern.Tensor [..., 3 or more], float32 or float64
---@param quat vlakern.Tensor [..., 4]
---@param trans vlakern.Tensor? [..., 3]; nil only rotates
---@param options? {order: string?, inverse: boolean?, out: vlakern.Tensor?}
---@return vlakern.Tensor
function vk.pose.transform(points, quat, trans, options) end

--- Scales quaternions to unit length. A zero one becomes the identity.
--- ```lua
--- print(vk.pose.normalize(vk.tensor {2, 0, 0, 2}))
--- ```
---@param quat vlakern.Tensor [..., 4]
---@param options? {order: string?}
---@return vlakern.Tensor quat
function vk.pose.normalize(quat, options) end

--- Rewrites quaternions from one order to the other: "wxyz" or "xyzw".
--- ```lua
--- local wxyz = vk.pose.reorder(vk.tensor {0, 0, 0, 1}, "xyzw", "wxyz")
--- ```
---@param quat vlakern.Tensor [..., 4]
---@param from string
---@param to string
---@return vlakern.Tensor quat
function vk.pose.reorder(quat, from, to) end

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
function vk.pose.compose(quat_a, trans_a, quat_b, trans_b, options) end

--- The pose that undoes this one. `trans` may be nil.
--- ```lua
--- local quat, trans = vk.pose.inverse(vk.tensor {1, 0, 0, 1}, vk.tensor {1, 2, 3})
--- ```
---@param quat vlakern.Tensor [..., 4]
---@param trans vlakern.Tensor? [..., 3]
---@param options? {order: string?}
---@return vlakern.Tensor quat
---@return vlakern.Tensor? trans
function vk.pose.inverse(quat, trans, options) end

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
function vk.pose.slerp(quat_a, quat_b, fraction, options) end

--- The unit quaternions of Euler angles. `axes` is three letters, as in SciPy: "xyz" is roll, pitch and yaw about the
--- fixed axes, and capitals turn about the moving axes. Angles are in radians unless `degrees` is set.
--- ```lua
--- print(vk.pose.from_euler(vk.tensor {0, 0, 90}, "xyz", {degrees = true}))
--- ```
---@param angles vlakern.Tensor [..., 3]
---@param axes string
---@param options? {order: string?, degrees: boolean?}
---@return vlakern.Tensor quat [..., 4]
function vk.pose.from_euler(angles, axes, options) end

--- Euler angles about `axes`, named as for `from_euler`. The first and third lie in ±π; the second in ±π/2, or in
--- 0 to π where the first and third axes are the same. At gimbal lock the third is zero.
--- ```lua
--- print(vk.pose.to_euler(vk.tensor {1, 0, 0, 1}, "ZYX", {degrees = true}))
--- ```
---@param quat vlakern.Tensor [..., 4]
---@param axes string
---@param options? {order: string?, degrees: boolean?}
---@return vlakern.Tensor angles [..., 3]
function vk.pose.to_euler(quat, axes, options) end

--- Rotation matrices, which act on column vectors.
--- ```lua
--- print(vk.pose.to_matrix(vk.tensor {1, 0, 0, 1}))
--- ```
---@param quat vlakern.Tensor [..., 4]
---@param options? {order: string?}
---@return vlakern.Tensor matrix [..., 3, 3]
function vk.pose.to_matrix(quat, options) end

--- The unit quaternions of rotation matrices, with w ≥ 0. A slightly inexact matrix gives the nearest rotation,
--- and a mirror is an error.
--- ```lua
--- print(vk.pose.from_matrix(vk.tensor {{0, -1, 0}, {1, 0, 0}, {0, 0, 1}}))
--- ```
---@param matrix vlakern.Tensor [..., 3, 3]
---@param options? {order: string?}
---@return vlakern.Tensor quat [..., 4]
function vk.pose.from_matrix(matrix, options) end

--- Poses as 4 × 4 matrices. `trans` may be nil.
--- ```lua
--- print(vk.pose.to_homogeneous(vk.tensor {1, 0, 0, 1}, vk.tensor {1, 2, 3}))
--- ```
---@param quat vlakern.Tensor [..., 4]
---@param trans vlakern.Tensor? [..., 3]
---@param options? {order: string?}
---@return vlakern.Tensor matrix [..., 4, 4]
function vk.pose.to_homogeneous(quat, trans, options) end

--- The poses in 4 × 4 or 3 × 4 matrices. A mirror is an error, as is a matrix with its translation in the last row.
--- ```lua
--- local quat, trans = vk.pose.from_homogeneous(vk.tensor {{0, -1, 0, 1}, {1, 0, 0, 2}, {0, 0, 1, 3}})
--- ```
---@param matrix vlakern.Tensor [..., 4, 4] or [..., 3, 4]
---@param options? {order: string?}
---@return vlakern.Tensor quat [..., 4]
---@return vlakern.Tensor trans [..., 3]
function vk.pose.from_homogeneous(matrix, options) end

--- Rotation vectors: the axis, times the angle in radians, which is at most π.
--- ```lua
--- print(vk.pose.to_axis_angle(vk.tensor {1, 0, 0, 1}))
--- ```
---@param quat vlakern.Tensor [..., 4]
---@param options? {order: string?}
---@return vlakern.Tensor vector [..., 3]
function vk.pose.to_axis_angle(quat, options) end

--- The unit quaternions of rotation vectors: the axis, times the angle in radians.
--- ```lua
--- print(vk.pose.from_axis_angle(vk.tensor {0, 0, math.pi / 2}))
--- ```
---@param vector vlakern.Tensor [..., 3]
---@param options? {order: string?}
---@return vlakern.Tensor quat [..., 4]
function vk.pose.from_axis_angle(vector, options) end

--- The 6-D form: the matrix's first two "rows" or first two "columns", one after the other.
--- ```lua
--- print(vk.pose.to_6d(vk.tensor {1, 0, 0, 1}, "columns"))
--- ```
---@param quat vlakern.Tensor [..., 4]
---@param layout string "rows" or "columns"
---@param options? {order: string?}
---@return vlakern.Tensor six [..., 6]
function vk.pose.to_6d(quat, layout, options) end

--- The unit quaternions of 6-D forms. The two vectors may have any length and angle, as a network's outputs do:
--- the first keeps its direction, and the second is made square to it.
--- ```lua
--- print(vk.pose.from_6d(vk.tensor {0, 2, 0, -1, 0.1, 0}, "columns"))
--- ```
---@param six vlakern.Tensor [..., 6]
---@param layout string "rows" or "columns"
---@param options? {order: string?}
---@return vlakern.Tensor quat [..., 4]
function vk.pose.from_6d(six, layout, options) end
