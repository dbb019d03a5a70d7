-- Euler angles, with SciPy's names for the axes: "xyz" turns about the fixed axes, and "XYZ" about the moving ones.
local vk = require "vlakern.core" ---@class vlakern
local arguments = require "vlakern.pose.arguments"
local check = require "vlakern.check"
local quaternion = require "vlakern.pose.quaternion"

-- Closer to gimbal lock than this, rounding alone would decide how the first and last angles share their turn.
local LOCKED_WITHIN = {float32 = 5e-7, float64 = 1e-14}

--- Turns about moving axes are the same turns about fixed axes, in reverse.
---@param axes any
---@return integer[] sequence 1 to 3 for x to z, as turns about the fixed axes
---@return boolean reversed
local function fixed_sequence(axes)
   check.type("axes", axes, "string")
   local moving = axes:find "^[XYZ][XYZ][XYZ]$" ~= nil
   if not (moving or axes:find "^[xyz][xyz][xyz]$") or axes:find "(.)%1" then
      check.fail("axes must be three of x, y, z (fixed axes) or of X, Y, Z (moving axes), with no letter twice "
         .. "in a row, got %s", check.describe(axes))
   end
   local sequence = {(moving and axes:reverse() or axes):byte(1, 3)}
   for i, letter in ipairs(sequence) do sequence[i] = letter - (moving and "W" or "w"):byte() end
   return sequence, moving
end

--- The unit quaternions of Euler angles. `axes` is three letters, as in SciPy: "xyz" is roll, pitch and yaw about the
--- fixed axes, and capitals turn about the moving axes. Angles are in radians unless `degrees` is set.
--- ```lua
--- print(vk.pose.from_euler(vk.tensor {0, 0, 90}, "xyz", {degrees = true}))
--- ```
---@param angles vlakern.Tensor [..., 3]
---@param axes string
---@param options? {order: string?, degrees: boolean?}
---@return vlakern.Tensor quat [..., 4]
function vk.pose.from_euler(angles, axes, options)
   arguments.tensor("angles", angles, 3)
   local sequence, reversed = fixed_sequence(axes)
   local order, settings = arguments.order(options, {degrees = "boolean"})
   local half = angles * (settings.degrees and math.pi / 360 or 0.5)
   local cosines, sines = {half:cos():unbind(-1)}, {half:sin():unbind(-1)}
   local first, last = reversed and 3 or 1, reversed and 1 or 3
   local i, j, k = table.unpack(sequence)
   local other, handedness = 6 - i - j, (j - i) % 3 == 1 and 1 or -1
   -- The first two turns, and then the third, which mixes w with its own axis and the other two with each other.
   local w, v = cosines[first] * cosines[2], {}
   v[i], v[j] = sines[first] * cosines[2], cosines[first] * sines[2]
   v[other] = sines[first] * sines[2] * -handedness
   local c, s, m, n = cosines[last], sines[last], k % 3 + 1, (k + 1) % 3 + 1
   w, v[k], v[m], v[n] = c * w - s * v[k], c * v[k] + s * w, c * v[m] - s * v[n], c * v[n] + s * v[m]
   return quaternion.in_order(vk.stack({w, v[1], v[2], v[3]}, -1), order)
end

--- After Bernardes and Viollet (2022). Four sums of q's parts form two complex numbers, whose arguments are half the
--- sum and half the difference of the outer angles, and whose sizes give the middle angle. Products of the two
--- give the outer angles with no wrapping, and keep the digits of small ones.
---@param q vlakern.Tensor
---@param sequence integer[]
---@param reversed boolean
---@return vlakern.Tensor
local function angles_of(q, sequence, reversed)
   local i, j = sequence[1], sequence[2]
   local repeats, handedness = i == sequence[3], (j - i) % 3 == 1 and 1 or -1
   local w, u, v, t = q:select(-1, 1), q:select(-1, i + 1), q:select(-1, j + 1), q:select(-1, 7 - i - j) * handedness
   local a, b, c, d = w, u, v, t
   if not repeats then a, b, c, d = w - v, u + t, v + w, t - u end
   local sum_size, difference_size = (a * a + b * b):sqrt(), (c * c + d * d):sqrt()
   local middle = repeats and difference_size:atan2(sum_size) * 2
      or ((w * v - u * t) * 2):atan2(sum_size * difference_size)

   -- At gimbal lock one of the two vanishes. It takes the value that makes the caller's third angle zero.
   local limit, mirror = LOCKED_WITHIN[q:dtype()], reversed and 1 or -1
   local no_sum, no_difference = sum_size:lt(limit), difference_size:lt(limit)
   a, b = vk.where(no_sum, c, a), vk.where(no_sum, d * mirror, b)
   c, d = vk.where(no_difference, a, c), vk.where(no_difference, b * mirror, d)

   local ac, ad, bc, bd = a * c, a * d, b * c, b * d
   local first, last = (bc - ad):atan2(ac + bd), (bc + ad):atan2(ac - bd)
   if not repeats and handedness < 0 then last = 0 - last end
   return vk.stack(reversed and {last, middle, first} or {first, middle, last}, -1)
end

--- Euler angles about `axes`, named as for `from_euler`. The first and third lie in ±π; the second in ±π/2, or in
--- 0 to π where the first and third axes are the same. At gimbal lock the third is zero.
--- ```lua
--- print(vk.pose.to_euler(vk.tensor {1, 0, 0, 1}, "ZYX", {degrees = true}))
--- ```
---@param quat vlakern.Tensor [..., 4]
---@param axes string
---@param options? {order: string?, degrees: boolean?}
---@return vlakern.Tensor angles [..., 3]
function vk.pose.to_euler(quat, axes, options)
   arguments.tensor("quat", quat, 4)
   local sequence, reversed = fixed_sequence(axes)
   local order, settings = arguments.order(options, {degrees = "boolean"})
   local angles = angles_of(quaternion.unit(quat, order), sequence, reversed)
   return settings.degrees and angles * (180 / math.pi) or angles
end
