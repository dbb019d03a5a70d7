-- Rotations in plain Lua, on lists of numbers, by other formulas than the library's.
local reference = {}

function reference.dot(a, b)
   local sum = 0
   for i = 1, #a do sum = sum + a[i] * b[i] end
   return sum
end

function reference.scaled(list, factor)
   local result = {}
   for i, value in ipairs(list) do result[i] = value * factor end
   return result
end

function reference.unit(list)
   return reference.scaled(list, 1 / math.max(math.sqrt(reference.dot(list, list)), 1e-8))
end

function reference.cross(a, b)
   return {a[2] * b[3] - a[3] * b[2], a[3] * b[1] - a[1] * b[3], a[1] * b[2] - a[2] * b[1]}
end

function reference.product(a, b)
   return {a[1] * b[1] - a[2] * b[2] - a[3] * b[3] - a[4] * b[4], a[1] * b[2] + a[2] * b[1] + a[3] * b[4] - a[4] * b[3],
      a[1] * b[3] - a[2] * b[4] + a[3] * b[1] + a[4] * b[2], a[1] * b[4] + a[2] * b[3] - a[3] * b[2] + a[4] * b[1]}
end

function reference.conjugate(q)
   return {q[1], -q[2], -q[3], -q[4]}
end

-- p + 2 w (v × p) + 2 v × (v × p) + trans; further columns pass through.
function reference.move(point, quat, trans)
   local q = reference.unit(quat)
   local v, moved = {q[2], q[3], q[4]}, {table.unpack(point)}
   local once = reference.cross(v, point)
   local twice = reference.cross(v, once)
   for i = 1, 3 do moved[i] = point[i] + 2 * (q[1] * once[i] + twice[i]) + (trans and trans[i] or 0) end
   return moved
end

function reference.move_back(point, quat, trans)
   local shifted = {table.unpack(point)}
   for i = 1, trans and 3 or 0 do shifted[i] = point[i] - trans[i] end
   return reference.move(shifted, reference.conjugate(quat))
end

function reference.matrix(quat)
   local back = reference.conjugate(quat)
   return {reference.move({1, 0, 0}, back), reference.move({0, 1, 0}, back), reference.move({0, 0, 1}, back)}
end

function reference.from_axis_angle(vector)
   local angle = math.sqrt(reference.dot(vector, vector))
   local v = reference.scaled(vector, angle > 0 and math.sin(angle / 2) / angle or 0)
   return {math.cos(angle / 2), v[1], v[2], v[3]}
end

function reference.to_axis_angle(quat)
   local q = reference.scaled(reference.unit(quat), quat[1] < 0 and -1 or 1)
   local v = {q[2], q[3], q[4]}
   return reference.scaled(reference.unit(v), 2 * math.atan(math.sqrt(reference.dot(v, v)), q[1]))
end

function reference.from_euler(angles, axes)
   local q = {1, 0, 0, 0}
   for i = 1, 3 do
      local letter, vector = axes:sub(i, i), {0, 0, 0}
      vector[("xyz"):find(letter:lower())] = angles[i]
      local turn = reference.from_axis_angle(vector)
      q = letter:find "%u" and reference.product(q, turn) or reference.product(turn, q)
   end
   return q
end

function reference.slerp(a, b, fraction)
   local whole = reference.to_axis_angle(reference.product(reference.conjugate(a), b))
   return reference.product(reference.unit(a), reference.from_axis_angle(reference.scaled(whole, fraction)))
end

-- The transform on nested tables, whose axes line up at the front.
function reference.transform(points, quat, trans, options)
   local function is_batch(nested) return nested and type(nested[1]) ~= "number" end
   if not (is_batch(points) or is_batch(quat) or is_batch(trans)) then
      if options and options.order == "xyzw" then quat = {quat[4], quat[1], quat[2], quat[3]} end
      return (options and options.inverse and reference.move_back or reference.move)(points, quat, trans)
   end
   local function size(nested) return is_batch(nested) and #nested or 1 end
   local function at(nested, i) return is_batch(nested) and nested[#nested > 1 and i or 1] or nested end
   local result = {}
   for i = 1, math.max(size(points), size(quat), size(trans)) do
      result[i] = reference.transform(at(points, i), at(quat, i), at(trans, i), options)
   end
   return result
end

return reference
