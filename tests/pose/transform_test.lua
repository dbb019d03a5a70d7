local lu = require "luaunit"
local vk = require "vlakern"
local reference = require "tests.pose.reference"
local support = require "tests.support"

local transform = vk.pose.transform
local tests = {}

local function maker(device, dtype)
   vk.seed(4)
   return function(shape) return vk.randn(shape, {device = device, dtype = dtype}) end
end

local function expected(points, quat, trans, options)
   return reference.transform(points:totable(), quat:totable(), trans:totable(), options)
end

support.on_devices(tests, "known_answer", function(device)
   local input = vk.load("tests/data/pose/transform.input.safetensors", {device = device})
   local answer = vk.load("tests/data/pose/transform.expected.safetensors", {device = "cpu"}).points
   for _, dtype in ipairs {"float32", "float64"} do
      local moved = transform(input.points:to(dtype), input.quat:to(dtype), input.trans:to(dtype))
      print(dtype, support.relative_error(moved, answer))
      support.assert_within(moved, answer, dtype == "float32" and 1e-6 or 1e-14)
   end
end)

-- The points and the destination each start at every offset within 16 bytes, inside a border that must not change.
support.on_devices(tests, "any_count_width_and_alignment", function(device)
   for _, dtype in ipairs {"float32", "float64"} do
      local random = maker(device, dtype)
      for case, shape in ipairs {{1, 1, 3}, {3, 127, 3}, {2, 129, 3}, {97, 5, 3}, {2, 300, 4}, {3, 171, 5}, {2, 33, 90},
         {2, 3, 1000}} do
         local count, quat, trans = shape[1] * shape[2] * shape[3], random {shape[1], 4}, random {shape[1], 3}
         for offset = 1, 4 do
            local points = random {count + 4}:narrow(1, offset, count):reshape(shape)
            local start, whole = (offset + case) % 4 + 2, vk.full({count + 8}, 7, {device = device, dtype = dtype})
            transform(points, quat, trans, {out = whole:narrow(1, start, count):reshape(shape)})
            support.assert_close(whole:narrow(1, start, count):reshape(shape), expected(points, quat, trans))
            lu.assertEquals(whole:eq(7):sum():item(), 8)
         end
      end
   end
end)

-- Large enough for full tiles, in which a thread meets several poses, and for several threads on the CPU.
support.on_devices(tests, "large_batches_match_a_matrix_product", function(device)
   local random = maker(device)
   for _, shape in ipairs {{3, 200003, 3}, {2001, 301, 3}, {30011, 19, 4}} do
      vk.scope(function()
         local points, quat, trans = random(shape), random {shape[1], 4}, random {shape[1], 3}
         local matrices = {}
         for i, q in ipairs(quat:totable()) do matrices[i] = reference.matrix(reference.conjugate(q)) end
         local wanted = points:clone()
         wanted:narrow(3, 1, 3):copy_(points:narrow(3, 1, 3):matmul(vk.tensor(matrices, {device = device}))
            + trans:unsqueeze(2))
         lu.assertTrue((transform(points, quat, trans) - wanted):abs():lt(1e-5):all():item())
      end)
   end
end)

support.on_devices(tests, "further_columns_keep_their_bits", function(device)
   local packed_colour = ("<I4"):pack(0x7FA01234)
   for _, row in ipairs {("<fff"):pack(1, 2, 3) .. packed_colour, ("<fff"):pack(0 / 0, 1 / 0, 3) .. packed_colour} do
      local moved = transform(vk.from_bytes(row:rep(5), {5, 4}, {device = device}), maker(device) {4})
      lu.assertEquals(moved:bytes():sub(-4), packed_colour)
   end
end)

support.on_devices(tests, "short_quaternions_are_divided_by_the_floor", function(device)
   local like = {device = device, dtype = "float64"}
   local points, trans = vk.tensor({{1, 2, 3}}, like), vk.zeros({3}, like)
   for _, size in ipairs {0, 1e-200, 3e-9, 1e-8, 1e-7, 1e15} do
      local quat = vk.tensor({size, 0, size, 0}, like)
      support.assert_close(transform(points, quat, trans), expected(points, quat, trans))
      support.assert_close(transform(points:to "float32", quat:to "float32"), expected(points, quat, trans))
   end
end)

support.on_devices(tests, "the_inverse_keeps_the_digits_of_distant_points", function(device)
   local quat, origin = maker(device) {4}, vk.tensor({4e6, 5e6, 6e6}, {device = device})
   local points = origin + vk.tensor({{1, 2, 3}}, {device = device})
   local options = {inverse = true}
   support.assert_close(transform(points, quat, origin, options), expected(points, quat, origin, options))
end)

support.on_devices(tests, "out_may_overlap_any_input", function(device)
   local random = maker(device)
   local function check(points, quat, trans, out)
      local wanted = expected(points, quat, trans)
      support.assert_close(transform(points, quat, trans, {out = out}), wanted)
      support.assert_close(out, wanted)
   end
   local rows, wide = random {700, 3}, random {700, 4}
   check(rows, random {4}, random {3}, rows)
   check(rows:narrow(1, 1, 699), random {4}, random {3}, rows:narrow(1, 2, 699))
   check(rows:narrow(1, 1, 1), random {700, 4}, random {3}, rows)
   check(random {700, 3}, random {4}, rows[1], rows)
   check(random {700, 4}, wide[1], random {3}, wide)
   check(wide:narrow(2, 2, 3), random {4}, random {3}, wide:narrow(2, 1, 3))
   check(rows, random {4}, random {3}, random {3, 700}:transpose(1, 2))
   support.assert_raises("broadcast view", transform, rows, random {4}, nil, {out = random {1, 3}:expand {700, 3}})
end)

-- A kernel may start before the one ahead of it ends, and must still see all that it wrote.
support.on_devices(tests, "each_call_sees_the_one_before", function(device)
   local like = {device = device}
   local identity, step = vk.tensor({1, 0, 0, 0}, like), vk.tensor({1, 2, 3}, like)
   for _, count in ipairs {100, 100000} do
      local rows, spare = vk.zeros({count, 3}, like), vk.zeros({count, 3}, like)
      local last = rows:narrow(1, count, 1):expand {count, 3}
      for _ = 1, 50 do
         transform(last, identity, step, {out = spare})
         transform(spare, identity, step, {out = rows})
         transform(rows, identity, step, {out = rows})
      end
      support.assert_equal(vk.stack {rows:amin(1), rows:amax(1)}, {{150, 300, 450}, {150, 300, 450}})
   end
end)

support.on_devices(tests, "a_long_loop_keeps_memory_flat", function(device)
   local random = maker(device)
   local points, quat, trans = random {2, 8, 3}, random {2, 4}, random {2, 3}
   local function tick() transform(points, quat, trans) end
   local function run(calls)
      for _ = 1, calls do vk.scope(tick) end
      local stats = vk.memory.stats {device = device}
      collectgarbage()
      collectgarbage()
      return {stats.live, stats.reserved}, collectgarbage "count"
   end
   run(100)
   local tensors_before, lua_before = run(100)
   local tensors_after, lua_after = run(20000)
   lu.assertEquals(tensors_after, tensors_before)
   lu.assertTrue(lua_after < lua_before + 16)
end)

function tests.test_devices_do_not_mix()
   support.need_gpu()
   support.assert_raises("quat must be on cuda, got cpu", transform, maker "cuda" {5, 3}, maker "cpu" {4})
end

return tests
