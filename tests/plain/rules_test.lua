-- The rules that all plain ops follow: types, sharing, overlap, NaN and bad indices.
local lu = require "luaunit"
local vk = require "vlakern"
local support = require "tests.support"

local tests = {}

local function on_devices(name, test)
   support.on_devices(tests, name, function(device)
      test(function(values, dtype) return vk.tensor(values, {dtype = dtype, device = device}) end, device)
   end)
end

-- The answers are those of torch.result_type. A type in brackets is a tensor with no axes.
on_devices("promotion", function(tensor)
   local function operand(word)
      if word:find "^%[" then return tensor(1, word:sub(2, -2)) end
      return tonumber(word) or tensor({1}, word)
   end
   for a, b, result in ([[
      uint8 int32 int32      bool uint8 uint8        int64 float16 float16    float16 bfloat16 float32
      float32 float64 float64   bfloat16 0.5 bfloat16   int32 0.5 float32     uint8 1 uint8     bool 1 int64
      float16 [float64] float16   int64 [float64] float64   uint8 [int64] uint8   [float16] 0.5 float16
      [int32] [float16] float16   bool [int32] int32
   ]]):gmatch "(%S+) (%S+) (%S+)" do
      lu.assertEquals((operand(a) + operand(b)):dtype(), result, a .. " + " .. b)
      lu.assertEquals((operand(b) * operand(a)):dtype(), result, b .. " * " .. a)
   end
   support.assert_raises("a float32 result does not fit a destination of int64", vk.div_, tensor({1}, "int64"), 2)
   lu.assertTrue(tensor({0.1}, "bfloat16"):eq(0.1):item())
   lu.assertFalse(tensor({(1 << 60) + 1}, "int64"):eq(1 << 60):item())
end)

on_devices("halves_round_to_the_nearest_even", function(tensor)
   local values = {1 + 2 ^ -11, 1 + 3 * 2 ^ -11, 65519, 65520, 2 ^ -25, 3 * 2 ^ -25}
   support.assert_equal(tensor(values):to "float16", {1, 1 + 2 ^ -9, 65504, 1 / 0, 0, 2 ^ -23})
   support.assert_equal(tensor {1 + 2 ^ -8, 1 + 3 * 2 ^ -8, 3.4e38}:to "bfloat16", {1, 1 + 2 ^ -6, 1 / 0})
   support.assert_equal(tensor(1, "bfloat16"):expand(4096):sum(), 4096)
end)

on_devices("small_arguments_keep_their_digits", function(tensor)
   support.assert_within(tensor {1e-20, -1e-20}:expm1(), {1e-20, -1e-20}, 1e-6)
   support.assert_within(tensor {1e-20, -1e-20}:log1p(), {1e-20, -1e-20}, 1e-6)
   support.assert_within(tensor {-40}:softplus(), {math.exp(-40)}, 1e-6)
end)

on_devices("nan_spreads", function(tensor)
   for _, dtype in ipairs(support.floats) do
      local t = tensor({1, 0 / 0, 2}, dtype)
      for i, result in ipairs {t:relu()[2], t:maximum(5)[2], vk.minimum(0, t)[2], t:clamp(0, 1)[2], t:amax(), t:amin(),
         t:var(), t:norm(), t:softmax(1)[1], t:cumsum(1)[3], t:max(1), t:narrow(1, 1, 0):mean(),
         t:narrow(1, 1, 1):var()} do
         lu.assertTrue(result:isnan():item(), ("%s, result %d"):format(dtype, i))
      end
   end
end)

on_devices("strides", function(_, device)
   local t = vk.zeros({2, 3, 4}, {device = device})
   lu.assertEquals(t:device(), device)
   lu.assertEquals(tostring(t:stride()), "[12, 4, 1]")
   lu.assertEquals(tostring(t:permute(3, 1, 2):exp():stride()), "[1, 12, 4]")
   lu.assertEquals(tostring(t[1]:expand(5, 3, 4):stride()), "[0, 4, 1]")
   lu.assertEquals({t[2]:is_contiguous(), t:narrow(2, 1, 2):is_contiguous(),
      t:transpose(1, 2):contiguous():is_contiguous()}, {true, false, true})
end)

on_devices("views_share_and_copies_do_not", function(tensor)
   local t = tensor {{1, 2}, {3, 4}}
   for _, copy in ipairs {t:clone(), t:tile {1}, t:flip {}, t:roll(0), t:pad {}, t:repeat_interleave(1), vk.cat {t},
      t:t():flatten(), t:sum(1), t[t:gt(0)], t:topk(2), t:masked_fill(t:lt(0), 0)} do
      copy:fill_(0)
   end
   support.assert_equal(t, {{1, 2}, {3, 4}})
   for _, view in ipairs {t:reshape(4), t:t(), t:to "float32", t:contiguous(), t:split(2), t:unsqueeze(1)} do
      view:add_(1)
   end
   support.assert_equal(t, {{7, 8}, {9, 10}})
end)

on_devices("overlap_reads_the_inputs_first", function(tensor, device)
   local t = tensor {{1, 2}, {3, 4}}
   support.assert_equal(t:add_(t:t()), {{2, 5}, {5, 8}})
   support.assert_equal(t:sub_(t[1]), {{0, 0}, {3, 3}})
   local ramp = vk.arange(1, 9000, {device = device})
   ramp[{{2, -1}}] = ramp[{{1, -2}}]
   support.assert_equal(ramp[{{2, -1}}], vk.arange(1, 8999, {device = device}))
   lu.assertTrue(vk.mul(t, 2, {out = t}) == t)
   support.assert_equal(t:index_add_(1, tensor({2, 1}, "int64"), t), {{6, 6}, {6, 6}})
   support.assert_raises("cannot write to a broadcast view", vk.fill_, t[1]:expand(3, 2), 0)
   support.assert_raises("cannot write to windows that overlap", vk.fill_, tensor {1, 2, 3, 4, 5}:unfold(1, 3, 2), 0)
   support.assert_equal(tensor {1, 2, 3, 4, 5}:unfold(1, 2, 3):neg_(), {{-1, -2}, {-4, -5}})
end)

on_devices("a_bad_index_raises_once", function(tensor)
   local t = tensor {1, 2, 3}
   local succeeded, message = pcall(function() return t:index_select(1, tensor({2, 77}, "int64")):totable() end)
   lu.assertFalse(succeeded)
   lu.assertStrMatches(message, ".*index_select.*77.*")
   support.assert_equal(t:sum(), 6)
end)

function tests.test_comparison_operators_point_to_the_methods()
   support.assert_raises("use lt, le, gt or ge", function() return vk.ones {2} < 1 end)
   support.assert_raises("use lt, le, gt or ge", function() return vk.ones {2} >= vk.ones {2} end)
end

function tests.test_devices_never_mix()
   support.need_gpu()
   local here, there = vk.ones({2}, {device = "cpu"}), vk.ones({2}, {device = "cuda"})
   for _, op in ipairs {vk.add, vk.matmul, vk.searchsorted, function(...) return vk.cat {...} end} do
      support.assert_raises("must be on cuda, got cpu", op, there, here)
   end
   support.assert_equal(here:copy_(there * 3), {3, 3})
end

on_devices("a_bound_never_wraps", function(tensor)
   local bytes = tensor({1, 200}, "uint8")
   support.assert_raises("300 does not fit uint8", vk.clamp, bytes, 300)
   support.assert_raises("-1 does not fit uint8", vk.clamp, bytes, -5, -1)
   support.assert_raises("does not fit int32", vk.maximum, 1 << 40, tensor({1}, "int32"))
   support.assert_equal(bytes:clamp(-5, 300), {1, 200})
end)

on_devices("a_search_keeps_large_integers_apart", function(tensor)
   local seconds = tensor({1700000000, 1700000001, 1700000002}, "int64")
   support.assert_equal(vk.searchsorted(seconds, 1700000001.5), 3)
end)

return tests
