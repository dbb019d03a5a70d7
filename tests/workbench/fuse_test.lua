local lu = require "luaunit"
local vk = require "vlakern"
local support = require "tests.support"

local tests = {}

local function launches(fn, ...)
   local arguments = table.pack(...)
   return #vk.profile(function() fn(table.unpack(arguments, 1, arguments.n)) end, {ceilings = false}).kernels
end

-- The fused function gives what the plain one gives, bit for bit unless `tolerance` is given.
local function assert_same(fn, arguments, tolerance, kernels)
   local fused = vk.fuse(fn)
   local got, wanted = table.pack(fused(table.unpack(arguments))), table.pack(fn(table.unpack(arguments)))
   lu.assertEquals(got.n, wanted.n)
   for i = 1, got.n do
      local label = ("result %d, %s %s"):format(i, wanted[i]:dtype(), wanted[i]:shape())
      lu.assertEquals({got[i]:dtype(), got[i]:stride()}, {wanted[i]:dtype(), wanted[i]:stride()}, label)
      support.assert_close(got[i], wanted[i], tolerance or 0, label)
   end
   if got[1]:device() == "cuda" then lu.assertEquals(launches(fused, table.unpack(arguments)), kernels or 1) end
end

local function random(shape, device, dtype) return (vk.randn(shape, {device = device}) * 3):to(dtype or "float32") end

support.on_devices(tests, "a_chain_in_each_type", function(device)
   local function chain(x, y) return ((x * 3 + y):abs() - x):maximum(y):clamp(1, 7) * y end
   for _, dtype in ipairs(support.numbers) do
      assert_same(chain, {random({5, 1000}, device, dtype), random({5, 1000}, device, dtype)})
   end
end)

support.on_devices(tests, "every_op", function(device)
   local by_arity = {{}, {}, {}}
   for name, arity in support.read("kernels/scalar.h"):gmatch "\n +X%(([%w_]+), +(%d)," do
      if name ~= "copy" and name ~= "where" then table.insert(by_arity[tonumber(arity)], name) end
   end
   lu.assertTrue(#by_arity[1] > 20)
   for _, dtype in ipairs {"float32", "float64", "int64"} do
      local function operand()
         local t = vk.rand({33}, {device = device}) * 0.9 + 0.05
         return dtype == "int64" and t:ceil():to(dtype) or t:to(dtype)
      end
      assert_same(function(...)
         local results = {}
         for arity, names in ipairs(by_arity) do
            for _, name in ipairs(names) do results[#results + 1] = vk[name](table.unpack({...}, 1, arity)) end
         end
         return table.unpack(results)
      end, {operand(), operand() * 3, operand() * 5}, dtype == "float64" and 1e-14 or 1e-6)
   end
end)

support.on_devices(tests, "mixed_types_and_conversions", function(device)
   assert_same(function(x, half, whole, mask)
      local chosen = vk.where(mask:logical_and(half:gt(0.1)), x, whole)
      return chosen:to "bfloat16" + half, (x * 40):to "int32" // whole, whole:to "uint8", half:eq(0.5),
         x:to "float64" / 3, x:masked_fill(mask, -1), whole + (1 << 60)
   end, {random({77}, device), random({77}, device, "float16"), random({77}, device, "int64"),
      random({77}, device):gt(0)})
end)

support.on_devices(tests, "layouts_and_broadcasting", function(device)
   local function fn(a, b, c) return a * b + c end
   local x = random({6, 8, 12}, device)
   for _, arguments in ipairs {
      {x, random({12}, device), random({6, 1, 1}, device)},
      {x:permute {3, 1, 2}, random({12, 6, 8}, device), random({}, device)},
      {x[{{}, {2, 8}, {2, 9}}], random({7, 1}, device):expand {7, 8}, 2},
      {x:reshape({-1})[{{2, 574}}], 0.5, 1},
      {random({}, device), 2, 3},
      {random({3, 1}, device), random({1, 4100}, device), 0},
   } do
      assert_same(fn, arguments)
   end
   lu.assertEquals(vk.fuse(fn)(vk.ones({0, 3}, {device = device}), x[1][1][{{1, 3}}] + 1, 1):shape(), {0, 3})
end)

support.on_devices(tests, "views_of_inputs_and_joined_results", function(device)
   local points, shift = random({4, 50, 3}, device), random({4, 3}, device)
   assert_same(function(p, t)
      local x, y, z = p:select(-1, 1), p:select(-1, 2), p:select(-1, 3)
      return vk.stack({y * z, x + t[{{}, {1, 1}}], -z}, -1)
   end, {points, shift})
   assert_same(function(p) return vk.cat({p:cos():sign(), p * 2}, 2), p[2], (p + 1):transpose(1, 2) end, {points})
end)

support.on_devices(tests, "results_of_different_shapes_and_writes_in_place", function(device)
   assert_same(function(x, scale)
      local doubled = (scale * 2):add_(1)
      local before = x * doubled
      return before, doubled:mul_(3), vk.zeros({4, 8}, {device = device}):add_(x):sub_(doubled)
   end, {random({4, 8}, device), random({8}, device)}, 0, 2)
end)

support.on_devices(tests, "fn_sees_its_present_numbers_and_upvalues", function(device)
   local bias, negate = vk.ones({2}, {device = device}), false
   local inner = vk.fuse(function(x) return x + bias end)
   local fused = vk.fuse(function(x, factor)
      local y = inner(x * (factor / #x)) * vk.tensor({1, 10}, {device = device})
      return {value = negate and -y or y}, "plain"
   end)
   local x = vk.tensor({1, 2}, {device = device})
   support.assert_equal(fused(x, 2).value, {2, 30})
   bias, negate = bias * 5, true
   support.assert_equal(fused(x, 4).value, {-7, -90})
   lu.assertEquals(select(2, fused(x, 4)), "plain")
   support.assert_equal(vk.capture(fused, x * 0, 4)(x, 4).value, {-7, -90})
end)

support.on_devices(tests, "what_cannot_be_fused_is_named", function(device)
   local x = vk.ones({3, 3}, {device = device})
   for _, case in ipairs {
      {"vlakern.sum: cannot be fused: it is not elementwise", function(t) return (t + 1):sum() end},
      {"vlakern.matmul: cannot be fused", function(t) return t:matmul(t) end},
      {"vlakern.item: a read to the host cannot run inside vk.fuse", function(t) return (t + 1)[1][1]:item() end},
      {"a random op cannot run inside vk.fuse", function() return vk.rand({3}, {device = device}) end},
      {"vlakern.add_: cannot be fused: it writes to an input", function(t) return t:add_(1) end},
      {"view of a result", function(t) return (t + 1):transpose(1, 2) + t end},
      {"view of a result", function(t) return (t + 1)[2] * 2 end},
      {"view of a result", function(t) return (t[1] + 1):unsqueeze(2) + t end},
      {"part of a result", function(t) (t + 1)[1]:fill_(0) end},
      {"joined from parts can only be returned", function(t) return vk.stack {t, t} + 1 end},
      {"parts that may overlap", function(t)
         local out = vk.empty({4}, {device = device})
         out[{{1, 3}}]:copy_(t[1])
         out[{{2, 4}}]:copy_(t[2])
      end},
      {"cannot run inside vk.fuse", function(t) return vk.nn.layer {weight = t} end},
      {"cannot yield inside vk.fuse", coroutine.yield},
   } do
      support.assert_no_leak(support.assert_raises, case[1], vk.fuse(case[2]), x)
   end
   lu.assertEquals(x:sum():item(), 9)
end)

support.on_devices(tests, "a_kept_tensor_has_values_even_after_an_error", function(device)
   local kept
   support.assert_raises("late", vk.fuse(function(x)
      kept = (x * 2)[2]:keep()
      error "late"
   end), vk.tensor({1, 4}, {device = device}))
   lu.assertEquals(kept:item(), 8)
end)

-- A function of random steps, each of which takes two earlier values. Steps that plain ops refuse are left out.
local function random_function(x, y)
   local function axis(t) return math.random(t:dim()) end
   local kinds = {
      function() return vk.add end, function() return vk.mul end, function() return vk.maximum end,
      function() return function(a) return a * 3 - 1 end end,
      function() return function(a, b) return vk.where(a:gt(b), a, b:to "int32") end end,
      function() return function(a, b) return (a + 1):sub_(b) end end,
      function() return function(a, b) return vk.empty(a:shape(), {device = a:device()}):copy_(b) end end,
      function(t) local at = axis(t) return function(a) return a:transpose(1, at) end end,
      function(t) local at = axis(t) return function(a) return a:narrow(at, -1, 1) end end,
      function(t) local at = axis(t) return function(a) return a:select(at, 1) end end,
      function(t) local at = axis(t) return function(a) return a:unsqueeze(at) end end,
      function(t) local at = axis(t) return function(a, b) return vk.stack({a, b}, at) end end,
      function() return function(a) return a:reshape {-1} end end,
   }
   local steps, values = {}, {x, y}
   while #steps < 6 do
      local first, second = math.random(#values), math.random(#values)
      local made, step = pcall(kinds[math.random(#kinds)], values[first])
      local valid, value = pcall(step, values[first], values[second])
      if made and valid then steps[#steps + 1], values[#values + 1] = {step, first, second}, value end
   end
   return function(...)
      local found = {...}
      for i, step in ipairs(steps) do found[2 + i] = step[1](found[step[2]], found[step[3]]) end
      return table.unpack(found, 6)
   end
end

support.on_devices(tests, "a_random_function_is_right_or_refused", function(device)
   local fused_count = 0
   for seed = 1, 20 do
      math.randomseed(seed)
      local x, y = random({4, 4, 4}, device), random({4, 4}, device)
      local fn = random_function(x, y)
      local fused, got = pcall(function() return {vk.fuse(fn)(x, y)} end)
      if fused then
         fused_count = fused_count + 1
         for i, wanted in ipairs {fn(x, y)} do support.assert_equal(got[i], wanted, "seed " .. seed) end
      else
         lu.assertStrContains(got, "cannot be fused")
      end
   end
   lu.assertTrue(fused_count >= 8)
end)

function tests.test_intermediate_results_take_no_memory()
   support.need_gpu()
   local x = vk.ones({1 << 18}, {device = "cuda"})
   local before = support.live_bytes() and vk.memory.stats {device = "cuda"}.live
   vk.memory.reset_peak {device = "cuda"}
   local y = vk.fuse(function(t)
      for _ = 1, 30 do t = t + 1 end
      return t
   end)(x)
   lu.assertEquals({vk.memory.stats {device = "cuda"}.peak - before, y:amin():item()}, {1 << 20, 31})
   support.assert_raises("fuse it in parts", vk.fuse(function(t)
      for _ = 1, 600 do t = t + 1 end
      return t
   end), x)
end

function tests.test_more_than_2_to_the_32_elements()
   support.need_gpu()
   local side, on = 65600, {dtype = "uint8", device = "cuda"}
   local row = vk.arange(1, side, {device = "cuda"}):to(on)
   local sums <close> = vk.fuse(function(a, b) return a + b + 1 end)(row:unsqueeze(2), row)
   for _, i in ipairs {1, 32800, side} do support.assert_equal(sums[i], row + row[i] + 1) end
end

return tests
