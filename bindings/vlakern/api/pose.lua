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
