local lu = require "luaunit"
local vk = require "vlakern"
local support = require "tests.support"

local tests = {}

local function matrices(device) return function(trial) return vk.randn({trial + 2, 7}, {device = device}) end end

local function verdict(got, expected, options)
   return vk.check(function() return got end, function() return expected end, function() end, options)
end

support.on_devices(tests, "a_right_candidate_passes", function(device)
   local report = vk.check(function(x) return x * x:sigmoid() end, function(x) return x:to("cpu", "float64"):silu() end,
      matrices(device), {trials = 3})
   lu.assertEquals({report.passed, report.trials, report.elements, report.failures}, {true, 3, 7 * 12, 0})
   lu.assertTrue(report.mean_abs > 0 and report.mean_abs < report.max_abs and report.max_rel < 1e-5)
   lu.assertStrContains(tostring(report), "passed: 0 of 84 elements wrong in 3 trials")
end)

-- The reference leaves its answer in a pooled block, of just the size that the candidate then takes.
local function doubled(x)
   (x * 2):free()
   local answer = x * 2
   answer:clone():free()
   return answer
end

local function assert_last_row_fails(candidate, device)
   local report = vk.check(candidate, doubled, matrices(device))
   lu.assertEquals({report.passed, report.failures, report.max_abs}, {false, 5 * 7, math.huge})
   lu.assertStrContains(tostring(report), "first wrong at [3, 1] of result 1 [3, 7] in trial 1: got nan")
end

support.on_devices(tests, "an_unwritten_last_row_fails", function(device)
   assert_last_row_fails(function(x)
      local out = vk.empty(x:shape(), {device = device})
      vk.mul(x[{{1, -2}}], 2, {out = out[{{1, -2}}]})
      return out
   end, device)
end)

function tests.test_a_kernel_that_leaves_its_last_row_unwritten_fails()
   support.need_gpu()
   local kernel = vk.kernel [[
      __global__ void twice(float *out, const float *x) {
         int i = blockIdx.x * blockDim.x + threadIdx.x;
         out[i] = 2 * x[i];
      }]]
   local function over_rows(missed)
      return function(x) return kernel(vk.empty(x:shape(), {device = "cuda"}), x, {grid = #x - missed, block = 7}) end
   end
   assert_last_row_fails(over_rows(1), "cuda")
   lu.assertTrue(vk.check(over_rows(0), doubled, matrices "cuda").passed)
end

function tests.test_the_errors_and_where_they_are()
   local report = verdict({b = vk.tensor {{1, 2.5}, {104, 4}}}, {b = vk.tensor {{1, 2}, {100, 4}}}, {trials = 2})
   lu.assertEquals({report.passed, report.failures, report.max_abs, report.mean_abs, report.max_rel},
      {false, 4, 4, 4.5 / 4, 0.25})
   lu.assertEquals(report.worst,
      {trial = 1, result = "result 1.b", shape = {2, 2}, index = {1, 2}, got = 2.5, expected = 2})
end

function tests.test_tolerances()
   local function passes(got, expected, options, dtype)
      return verdict(vk.tensor(got, {dtype = dtype}), vk.tensor(expected, {dtype = dtype}), options).passed
   end
   lu.assertEquals({passes({1.01}, {1}), passes({1.01}, {1}, {rtol = 0.02}), passes({1.01}, {1}, {atol = 0.02})},
      {false, true, true})
   lu.assertEquals({passes({1.01}, {1}, nil, "bfloat16"), passes({1 + 1e-8}, {1}, nil, "float64")}, {true, false})
   lu.assertEquals({passes({0, 0}, {1e-9, 2e-9}), passes({1e-6, 1}, {0, 1})}, {false, true})
   lu.assertEquals({passes({1 / 0}, {1 / 0}), passes({1}, {1 / 0}), passes({0 / 0}, {0 / 0})}, {true, false, false})
   lu.assertFalse(passes({(1 << 60) + 1}, {1 << 60}, nil, "int64"))
   lu.assertEquals({verdict(2.0, vk.tensor(2)).passed, verdict(2, 3).passed}, {true, false})
end

function tests.test_results_of_another_form_fail()
   lu.assertEquals(verdict(vk.ones {3, 1}, vk.ones {3}).mismatch, "result 1 in trial 1 is [3, 1], expected [3]")
   lu.assertEquals(verdict(nil, vk.ones {3}).mismatch, "result 1 in trial 1 is nil, expected [3]")
   lu.assertFalse(verdict({vk.ones {3}, 1}, {vk.ones {3}}).passed)
   support.assert_raises("nothing to compare", verdict, nil, nil)
   support.assert_raises("nothing to compare", verdict, vk.ones {0}, vk.ones {0})
end

function tests.test_functions_that_write_in_place_do_not_share_inputs()
   lu.assertTrue(vk.check(vk.exp_, vk.exp_, matrices()).passed)
   lu.assertFalse(vk.check(function(x) return x end, vk.exp_, matrices()).passed)
end

function tests.test_an_error_ends_the_filling_with_nan()
   lu.assertFalse(coroutine.resume(coroutine.create(vk.check), error, vk.exp, matrices()))
   vk.full({5}, 7):free()
   support.assert_equal(vk.empty {5}, {7, 7, 7, 7, 7})
end

return tests
