local lu = require "luaunit"
local vk = require "vlakern"
local reference = require "tests.pose.reference"
local support = require "tests.support"

local pose = vk.pose
local tests = {}

local XYZW = {order = "xyzw"}
local BOUND = {float64 = 1e-13, float32 = 2e-6}

local function all_axes()
   local list = {}
   for axes in ("xyz xzy yxz yzx zxy zyx xyx xzx yxy yzy zxz zyz"):gmatch "%a+" do
      table.move({axes, axes:upper()}, 1, 2, #list + 1, list)
   end
   return list
end

-- The stored answers are SciPy's. Signs and locked angles are not unique, so rotations are compared as matrices.
support.on_devices(tests, "known_answers", function(device)
   local stored = vk.load("tests/data/pose/rotations.safetensors", {device = device})
   for dtype, bound in pairs(BOUND) do
      local known, worst = {}, 0
      for name, t in pairs(stored) do known[name] = t:to(dtype) end
      for _, order in ipairs {"wxyz", "xyzw"} do
         local options, quat = {order = order}, known[order]
         local function check(label, found, answer)
            local matrix = found:size(-1) == 4 and pose.to_matrix(found, options) or found
            support.assert_close(matrix, stored[answer or "matrix"], bound, ("%s %s %s"):format(label, order, dtype))
            worst = math.max(worst, support.relative_error(matrix, stored[answer or "matrix"]))
         end
         check("to_matrix", quat)
         check("from_matrix", pose.from_matrix(known.matrix, options))
         check("from_axis_angle", pose.from_axis_angle(known.axis_angle, options))
         check("to_axis_angle", pose.from_axis_angle(pose.to_axis_angle(quat, options), options))
         for _, axes in ipairs {"xyz", "XYZ", "ZYX"} do
            check("from_euler " .. axes, pose.from_euler(known["euler_" .. axes], axes, options))
            check("to_euler " .. axes, pose.from_euler(pose.to_euler(quat, axes, options), axes, options))
         end
         for _, layout in ipairs {"rows", "columns"} do
            check("from_6d", pose.from_6d(known["rot6d_" .. layout], layout, options))
            check("to_6d", pose.to_6d(quat, layout, options), "rot6d_" .. layout)
         end
         local other = pose.from_matrix(known.other_matrix, options)
         check("compose", pose.compose(quat, nil, other, nil, options), "composed_matrix")
         check("slerp", pose.slerp(quat, other, 0.3, options), "slerp_0.3_matrix")
         check("inverse", pose.to_matrix(pose.inverse(quat, nil, options), options):transpose(-1, -2))
      end
      print(dtype, worst)
   end
   for _, axes in ipairs {"xyz", "XYZ", "ZYX"} do
      support.assert_close(pose.to_euler(stored.wxyz, axes)[{{1, 24}}], stored["euler_" .. axes][{{1, 24}}])
   end
   support.assert_close(pose.to_axis_angle(stored.wxyz)[{{1, 24}}], stored.axis_angle[{{1, 24}}])
   support.assert_within(pose.to_axis_angle(pose.from_matrix(stored.matrix))[29], {1e-9, 0, 0}, 1e-12)
end)

support.on_devices(tests, "every_euler_sequence_at_and_near_gimbal_lock", function(device)
   for _, axes in ipairs(all_axes()) do
      local low = axes:sub(1, 1) == axes:sub(3) and 0 or -math.pi / 2
      local angles, quats = {{0.3, low + 1, -2.9}, {-2, low + 2.5, 1}, {0.7, low, 0}, {-2.2, low + math.pi, 0}}, {}
      for _, gap in ipairs {0, 1e-15, 1e-12, 1e-9, 1e-7, 1e-6, 1e-4} do
         table.insert(angles, {0.4, low + gap, 1.1})
         table.insert(angles, {-3, low + math.pi - gap, 0.6})
      end
      for i, three in ipairs(angles) do quats[i] = reference.from_euler(three, axes) end
      for dtype, bound in pairs(BOUND) do
         local like = {device = device, dtype = dtype}
         local quat = vk.tensor(quats, like)
         support.assert_close(pose.from_euler(vk.tensor(angles, like), axes), quats, bound, axes)
         local found = pose.to_euler(quat, axes)
         support.assert_close(found[{{1, 4}}], {table.unpack(angles, 1, 4)}, bound, axes)
         support.assert_close(pose.to_matrix(pose.from_euler(found, axes)), pose.to_matrix(quat), bound, axes)
      end
   end
end)

support.on_devices(tests, "tiny_angles_keep_their_digits", function(device)
   for dtype, bound in pairs(BOUND) do
      for _, size in ipairs {1e-15, 1e-25} do
         local values = {size, -2 * size, 3 * size}
         local vector = vk.tensor(values, {device = device, dtype = dtype})
         local quat, identity = pose.from_axis_angle(vector), pose.from_axis_angle(vector * 0)
         support.assert_within(pose.to_axis_angle(pose.from_matrix(pose.to_matrix(quat))), values, bound)
         support.assert_within(pose.to_euler(quat, "xyz"), values, bound)
         support.assert_within(pose.to_axis_angle(pose.slerp(identity, quat, 0.25)) * 4, values, bound)
      end
   end
end)

support.on_devices(tests, "half_turns_about_any_axis", function(device)
   vk.seed(1)
   local like = {device = device, dtype = "float64"}
   local axes = vk.cat({vk.randn({50, 3}, like), vk.eye(3, like), vk.tensor({{1, 1, 0}, {1, -1, 1}}, like)}, 1)
   axes = axes / axes:square():sum(2, {keepdim = true}):sqrt()
   for _, angle in ipairs {math.pi, math.pi - 1e-9} do
      local found = pose.to_axis_angle(pose.from_matrix(pose.to_matrix(pose.from_axis_angle(axes * angle))))
      local side = angle == math.pi and (found * axes):sum(2, {keepdim = true}):sign() or 1
      support.assert_close(found * side, axes * angle)
   end
end)

support.on_devices(tests, "zeros_mean_the_identity", function(device)
   local zero, turn = vk.zeros({4}, {device = device}), vk.tensor({0.6, 0, 0.8, 0}, {device = device})
   support.assert_equal(pose.normalize(zero, XYZW), {0, 0, 0, 1})
   support.assert_equal(pose.to_axis_angle(zero), {0, 0, 0})
   support.assert_equal(pose.to_euler(zero, "zxz"), {0, 0, 0})
   support.assert_close(pose.compose(zero, nil, turn, nil), turn)
   support.assert_equal(pose.from_6d(vk.zeros({6}, {device = device}), "rows"), {1, 0, 0, 0})
   lu.assertTrue(pose.from_6d(vk.ones({6}, {device = device}), "rows"):isfinite():all():item())
end)

support.on_devices(tests, "nan_is_never_taken_for_a_rotation", function(device)
   local function nan(shape) return vk.full(shape, 0 / 0, {device = device}) end
   local one = vk.ones({4}, {device = device})
   for i, result in ipairs {pose.normalize(nan {4}), pose.to_matrix(nan {4}), pose.from_matrix(nan {3, 3}),
      pose.to_axis_angle(nan {4}), pose.from_axis_angle(nan {3}), pose.to_euler(nan {4}, "xyz"),
      pose.from_6d(nan {6}, "rows"), pose.slerp(one, nan {4}, 0.5), pose.slerp(one, one, 0 / 0)} do
      lu.assertTrue(result:isnan():all():item(), "result " .. i)
   end
end)

support.on_devices(tests, "slerp_between_equal_and_opposite_quaternions", function(device)
   local quat = vk.tensor({0.5, -0.5, 0.5, 0.5}, {device = device})
   support.assert_close(pose.slerp(quat, quat, 0.3), quat)
   support.assert_close(pose.slerp(quat, -quat, 0.3), quat)
end)

support.on_devices(tests, "an_inexact_matrix_gives_the_nearest_rotation", function(device)
   local like = {device = device, dtype = "float64"}
   local exact = vk.tensor(reference.matrix {1, 2, -3, 4}, like)
   local stretch = vk.eye(3, like) + vk.tensor({{1, 2, 3}, {2, -1, 1}, {3, 1, 2}}, like) * 1e-6
   support.assert_close(pose.to_matrix(pose.from_matrix(exact:matmul(stretch))), exact, 1e-10)
end)

support.on_devices(tests, "poses_compose_as_their_matrices_do", function(device)
   vk.seed(2)
   local function random(width) return vk.randn({6, width}, {device = device, dtype = "float64"}) end
   local function matrix(quat, trans) return pose.to_homogeneous(quat, trans, XYZW) end
   local quat_a, quat_b = random(4), random(4)
   for _, pair in ipairs {{random(3), random(3)}, {random(3), nil}, {nil, random(3)}, {}} do
      local a, b = matrix(quat_a, pair[1]), matrix(quat_b, pair[2])
      support.assert_close(matrix(pose.compose(quat_a, pair[1], quat_b, pair[2], XYZW)), a:matmul(b))
      support.assert_close(matrix(pose.inverse(quat_a, pair[1], XYZW)):matmul(a):matmul(b), b)
      support.assert_close(matrix(pose.from_homogeneous(a, XYZW)), a)
   end
end)

support.on_devices(tests, "every_tool_can_be_captured", function(device)
   local function there_and_back(quat, trans)
      quat = pose.from_euler(pose.to_euler(quat, "ZYX"), "ZYX")
      quat = pose.from_6d(pose.to_6d(pose.from_axis_angle(pose.to_axis_angle(quat)), "rows"), "rows")
      quat, trans = pose.from_homogeneous(pose.to_homogeneous(pose.slerp(quat, quat, 0.5), trans))
      return pose.transform(trans, pose.compose(quat, trans, pose.inverse(pose.inverse(quat, trans))))
   end
   local function random(width) return vk.randn({5, width}, {device = device, dtype = "float64"}) end
   local replay, quat, trans = vk.capture(there_and_back, random(4), random(3)), random(4), random(3)
   support.assert_close(replay(quat, trans), pose.transform(pose.transform(trans, quat, trans), quat, trans))
end)

support.on_devices(tests, "mirrors_and_transposed_poses_are_refused", function(device)
   local like = {device = device}
   local good = pose.to_homogeneous(vk.tensor({1, 2, -3, 4}, like), vk.tensor({0, 0.01, 0}, like))
   local mirror, transposed = good * vk.tensor({1, 1, -1, 1}, like), good:transpose(1, 2)
   support.assert_raises("matrix is a mirror", pose.from_matrix, -vk.eye(3, like))
   support.assert_raises("matrix is a mirror", pose.from_homogeneous, mirror:narrow(1, 1, 3))
   support.assert_raises("matrix 2 of 3 is a mirror", pose.from_homogeneous, vk.stack({good, mirror, good}, 1))
   support.assert_raises("matrix is transposed", pose.from_homogeneous, transposed)
   local replay = vk.capture(pose.from_homogeneous, vk.stack({good, good, good}, 1))
   support.assert_equal(replay(vk.stack({mirror, good, transposed}, 1)):isnan():sum(2), {4, 0, 4})
   local unfilled = good:clone()
   unfilled[4]:fill_(0)
   support.assert_close(pose.to_homogeneous(pose.from_homogeneous(unfilled)), good)
end)

support.on_devices(tests, "the_first_of_the_gravest_flaws_is_named_among_many", function(device)
   vk.seed(3)
   local quat, trans = vk.randn({70, 100, 4}, {device = device}), vk.randn({100, 3}, {device = device})
   local matrices = pose.to_homogeneous(quat, trans)
   support.assert_close(pose.to_homogeneous(pose.from_homogeneous(matrices)), matrices)
   matrices[{3, 1}] = matrices[{3, 1}]:t():clone()
   support.assert_raises("matrix 201 of 7000 is transposed", pose.from_homogeneous, matrices)
   matrices[{{60, 70}, 5, 1}]:neg_()
   support.assert_raises("matrix 5905 of 7000 is a mirror", pose.from_homogeneous, matrices)
end)

support.on_devices(tests, "a_tool_is_one_kernel_whatever_the_strides", function(device)
   local numbers = vk.randn({7, 8}, {device = device}):t()
   local quat, trans = numbers:narrow(2, 1, 4), numbers[{1, {5, 7}}]
   local matrix = pose.to_homogeneous(quat, trans)
   for _, call in ipairs {{pose.compose, quat, trans, quat, trans, XYZW}, {pose.slerp, quat, quat[1], 0.5},
      {pose.from_homogeneous, matrix}, {pose.to_euler, quat, "ZYX"}} do
      local profile = vk.profile(function() call[1](table.unpack(call, 2)) end, {ceilings = false})
      lu.assertEquals(#profile.kernels, 1)
   end
end)

support.on_devices(tests, "degrees", function(device)
   local angles = vk.tensor({10, -20, 170}, {device = device, dtype = "float64"})
   local quat = pose.from_euler(angles, "ZYX", {degrees = true})
   support.assert_close(quat, pose.from_euler(angles * (math.pi / 180), "ZYX"))
   support.assert_close(pose.to_euler(quat, "ZYX", {degrees = true}), angles)
end)

return tests
