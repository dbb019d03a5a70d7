local lu = require "luaunit"
local vk = require "vlakern"
local support = require "tests.support"

local tests = {}

local function live(device) return vk.memory.stats {device = device}.live end

support.on_devices(tests, "replays_match_plain_calls", function(device)
   local weight = vk.randn({16, 16}, {device = device})
   local function step(x, scale) return (x:matmul(weight):relu() * scale + x):softmax(-1), x:sum(1) end
   local captured = vk.capture(step, vk.zeros({5, 16}, {device = device}), 3)
   for _, x in ipairs {vk.randn({5, 16}, {device = device}), vk.randn({16, 5}, {device = device}):transpose(1, 2)} do
      local got, wanted = {captured(x, 3)}, {step(x, 3)}
      support.assert_close(got[1], wanted[1])
      support.assert_close(got[2], wanted[2])
   end
end)

support.on_devices(tests, "results_are_fresh", function(device)
   local outside = vk.ones({2}, {device = device})
   local captured = vk.capture(function(x) return x + 1, x, outside end, outside)
   local argument = vk.tensor({1, 2}, {device = device})
   local first, echo, copy = captured(argument)
   captured(argument * 10)
   support.assert_equal(first, {2, 3})
   support.assert_equal(echo, {1, 2})
   echo:fill_(0)
   copy:fill_(0)
   support.assert_equal(argument, {1, 2})
   support.assert_equal(outside, {1, 1})
end)

support.on_devices(tests, "tables_and_plain_values", function(device)
   local x = vk.tensor({1, 2}, {device = device})
   local captured = vk.capture(function(batch, absent, mode)
      return {sum = batch.a + batch.rest[1], mode = mode}, absent, 7
   end, {a = x, rest = {x}}, nil, "fast")
   local result, absent, number = captured({a = x * 2, rest = {x * 10}}, nil, "fast")
   support.assert_equal(result.sum, {12, 24})
   lu.assertEquals({result.mode, absent, number}, {"fast", nil, 7})
   support.assert_raises("argument 1.rest[1] must be [2] float32", captured, {a = x, rest = {}}, nil, "fast")
   support.assert_raises("argument 1.b must be nil", captured, {a = x, rest = {x}, b = 1}, nil, "fast")
   local ring = {}
   ring.next = ring
   support.assert_raises("holds itself", vk.capture, print, ring)
   support.assert_raises("got a function", vk.capture, function() return print end)
end)

support.on_devices(tests, "other_arguments_raise", function(device)
   local x = vk.ones({2, 3}, {device = device})
   local captured = vk.capture(vk.mul, x, 2)
   local wanted = ("vlakern.capture: argument 1 must be [2, 3] float32 on %s, as it was captured, got "):format(device)
   support.assert_raises(wanted .. "[3] float32", captured, x[1], 2)
   support.assert_raises(wanted .. "[2, 3] float64", captured, x:to "float64", 2)
   if device == "cuda" then support.assert_raises(wanted .. "[2, 3] float32 on cpu", captured, x:to "cpu", 2) end
   support.assert_raises("argument 2 must be 2, as it was captured, got 3", captured, x, 3)
   support.assert_raises("got 2.0", captured, x, 2.0)
   support.assert_raises("got nil", captured, x)
   support.assert_raises("argument 3 must be nil", captured, x, 2, true)
   support.assert_equal(captured(x, 2), x * 2)
end)

support.on_devices(tests, "recording_changes_no_tensor", function(device)
   local state = vk.tensor({1, 2, 3}, {device = device})
   local function step(x)
      state[{{1, 2}}]:add_(x)
      state[{{2, 3}}]:mul_(2)
      state[{{1, 2}}]:add_(1)
   end
   local x = vk.tensor({10, 20}, {device = device})
   local captured = vk.capture(step, x)
   support.assert_equal(state, {1, 2, 3})
   captured(x)
   support.assert_equal(state, {12, 45, 6})
   captured(x * 0)
   support.assert_equal(state, {13, 91, 12})
   support.assert_raises("late", vk.capture, function() state:fill_(0) error "late" end)
   support.assert_equal(state, {13, 91, 12})
end)

support.on_devices(tests, "what_fn_keeps_has_values", function(device)
   local cached, last
   local x = vk.tensor({1, 2}, {device = device})
   local captured = vk.capture(function(input)
      cached = cached or (vk.ones({2}, {device = device}) * 5):keep()
      last = (input * 3):keep()
      return input + cached
   end, x)
   support.assert_equal(cached, {5, 5})
   support.assert_equal(last, {3, 6})
   support.assert_equal(captured(x * 2), {7, 9})
end)

support.on_devices(tests, "constants_made_inside_are_new_each_time", function(device)
   local x = vk.ones({3}, {device = device})
   local captured = vk.capture(function(input) return vk.tensor({1, 2, 3}, {device = device}):add_(input) end, x)
   for _ = 1, 3 do
      vk.tensor({7, 8, 9}, {device = device}):free()
      support.assert_equal(captured(x), {2, 3, 4})
   end
end)

support.on_devices(tests, "forbidden_inside", function(device)
   local x = vk.ones({2, 2}, {device = device})
   local inner = vk.capture(vk.neg, x)
   local forbidden = {
      {"a read to the host cannot run inside vk.capture", function(t) return t:sum():item() end},
      {"a read to the host", vk.totable},
      {"a read to the host", vk.bytes},
      {"a wait for the device", function() vk.synchronize() end},
      {"a random op", function(t) return t + vk.rand({2}, {device = device}) end},
      {"cannot write to an argument", function(t) t:add_(1) end},
      {"cannot write to an argument", function(t) t[1]:fill_(0) end},
      {"cannot write to an argument", function(t) vk.exp(x, {out = t}) end},
      {"cannot yield", coroutine.yield},
      {"another capture", function(t) vk.capture(vk.neg, t) end},
      {"a captured function", inner},
      {"timing", function() vk.bench(function() end) end},
   }
   for _, case in ipairs(forbidden) do
      support.assert_no_leak(support.assert_raises, case[1], vk.capture, case[2], x)
      support.assert_raises(case[1], coroutine.wrap(vk.capture), case[2], x)
      support.assert_equal(inner(x), {{-1, -1}, {-1, -1}})
   end
end)

support.on_devices(tests, "an_error_in_any_run_leaves_all_usable", function(device)
   local x, failure = vk.ones({64}, {device = device}), {}
   for failing_run = 1, 2 do
      local runs = 0
      local function step(t)
         runs = runs + 1
         local y = t:exp()
         if runs == failing_run then error(failure) end
         return y
      end
      support.assert_no_leak(function()
         -- A coroutine that dies closes none of its variables.
         lu.assertIs(select(2, coroutine.resume(coroutine.create(function() vk.capture(step, x)(x) end))), failure)
      end)
      lu.assertEquals(x:sum():item(), 64)
   end
end)

support.on_devices(tests, "outlives_its_scope_and_is_collected", function(device)
   support.assert_no_leak(function()
      local captured = vk.scope(function() return vk.capture(vk.square, vk.zeros({2}, {device = device})) end)
      support.assert_equal(captured(vk.tensor({3, 4}, {device = device})), {9, 16})
   end)
end)

function tests.test_a_replay_runs_no_lua_and_allocates_nothing()
   support.need_gpu()
   local x, runs = vk.ones({1000}, {device = "cuda"}), 0
   local captured = vk.capture(function(t) runs = runs + 1 return t:exp():log() end, x)
   captured(x):free()
   local before = vk.memory.stats {device = "cuda"}.allocations
   for _ = 1, 20 do captured(x):free() end
   lu.assertEquals({runs, vk.memory.stats {device = "cuda"}.allocations}, {2, before})
end

function tests.test_outside_storage_is_retained()
   support.need_gpu()
   local on = {device = "cuda"}
   local shift, weight, x = vk.randn({2, 32}, on), vk.randn({32, 32}, on), vk.randn({8, 32}, on)
   local layer = vk.nn.layer {weight = weight}
   local function step(t) return vk.nn.linear(t, layer) + shift[2] end
   local wanted, captured = step(x), vk.capture(step, x)
   shift:free()
   layer:free()
   collectgarbage()
   local litter = {}
   for i = 1, 200 do litter[i] = vk.full({i % 2 == 0 and 64 or 1024}, 1e9, on) end
   support.assert_equal(captured(x), wanted)
   lu.assertEquals(litter[200]:amin():item(), 1e9)
end

support.on_devices(tests, "weights_outlive_the_scope_that_made_them", function(device)
   local on = {device = device}
   support.assert_no_leak(function()
      local weights, fails
      local step = vk.scope(function()
         weights = {scale = vk.full({2}, 3, on), total = vk.zeros({2}, on)}
         return vk.capture(function(x)
            assert(not fails, "on request")
            return weights.total:add_(x * weights.scale)
         end, vk.zeros({2}, on))
      end)
      support.assert_equal(step(vk.ones({2}, on)), {3, 3})
      support.assert_equal(step(vk.ones({2}, on)), {6, 6})
      fails = true
      lu.assertEquals(pcall(step, vk.ones({2}, on)), device == "cuda")
      support.assert_raises("freed by the end of its vk.scope", vk.sum, weights.scale)
   end)
end)

function tests.test_temporaries_are_reused_and_unused_storage_is_let_go()
   support.need_gpu()
   local bytes = 1 << 20
   local x, unrelated = vk.zeros({bytes // 4}, {device = "cuda"}), vk.zeros({bytes}, {device = "cuda"})
   local before = support.live_bytes() and live "cuda"
   local captured = vk.capture(function(t)
      for _ = 1, 50 do
         local previous <close> = t
         t = previous + 1
      end
      return t
   end, x)
   lu.assertEquals(live "cuda" - before, 3 * bytes)
   unrelated:free()
   lu.assertEquals(live "cuda" - before, -bytes)
   lu.assertEquals(captured(x):amin():item(), 50)
end

function tests.test_cpu_tensors_are_not_frozen_into_a_graph()
   support.need_gpu()
   local host, x = vk.ones({4}, {device = "cpu"}), vk.ones({4}, {device = "cuda"})
   support.assert_raises("that is on cpu", vk.capture, function(t) return t + host:to "cuda" end, x)
   support.assert_raises("that is on cpu", vk.capture, function(t) return t + 1, host * 2 end, x)
   -- The only pointer that plain Lua can give; one byte of it is read.
   local wrapped = vk.wrap(debug.upvalueid(live, 1), {1}, {dtype = "uint8"})
   support.assert_raises("that is on cpu", vk.capture, function(t) return t + wrapped:to "cuda" end, x)
   support.assert_raises("a read to the host", vk.capture, function(t) return t:to "cpu" end, x)
end

support.on_devices(tests, "a_bad_index_in_a_replay_raises", function(device)
   local x, on = vk.tensor({5, 6}, {device = device}), {dtype = "int64", device = device}
   local captured = vk.capture(function(index) return x:index_select(1, index) end, vk.tensor({1}, on))
   support.assert_raises("got 3", function() return captured(vk.tensor({3}, on)):item() end)
   lu.assertEquals(captured(vk.tensor({2}, on)):item(), 6)
end)

return tests
