-- The harness must fail what is wrong, or no other test means anything.
local lu = require "luaunit"
local vk = require "vlakern"
local driver = require "tests.support.record_driver"
local examples = require "tests.support.examples"
local record = require "tests.support.record"
local support = require "tests.support"

local tests = {}

-- Runs the runner in a copy of the harness whose only test file is `source`.
local function suite_of(source)
   local root = support.temporary_folder()
   support.output {"cp", "-r", "--parents", "bindings", "scripts", "tests/run.lua", "tests/support", root}
   if source then support.write(root .. "/tests/a_test.lua", source) end
   local result = support.run {support.lua, root .. "/tests/run.lua", env = {VLAKERN_BUILD = support.build}}
   return result.status .. ": " .. result.stdout:match "([^\n]*)\n$", result.stdout
end

function tests.test_the_runner_counts_and_fails()
   local skip = 'function() require "tests.support".skip "why" end'
   lu.assertEquals(suite_of("return {test_a = function() end, test_b = " .. skip .. "}"),
      "0: 1 passed, 0 failed, 1 skipped")
   lu.assertEquals(suite_of "return {test_a = function() end, test_b = error}", "1: 1 passed, 1 failed, 0 skipped")
   lu.assertEquals(suite_of(nil), "1: 0 passed, 0 failed, 0 skipped")
   lu.assertEquals(suite_of "return {}", "1: 0 passed, 1 failed, 0 skipped")
   lu.assertEquals(suite_of "return {tset_a = function() end}", "1: 0 passed, 1 failed, 0 skipped")
   lu.assertEquals(suite_of "return {test_a = function() os.exit(0) end}", "1: 0 passed, 1 failed, 0 skipped")
end

function tests.test_a_crash_names_its_test()
   local summary, output = suite_of "return {test_a = os.clock, test_b = function() os.execute 'kill $PPID' end}"
   lu.assertEquals(summary, "1: 1 passed, 1 failed, 0 skipped")
   lu.assertStrContains(output, "FAILED tests/a_test.lua: test_b")
end

function tests.test_comparisons_fail()
   support.assert_raises("element [2] is", support.assert_close, {1, 0 / 0}, {1, 0 / 0}, 1e9)
   support.assert_raises("nan, above", support.assert_within, {0 / 0}, {1}, 1e9)
   support.assert_raises("expected inf", support.assert_close, {1}, {1 / 0}, 1)
   support.assert_raises("expected 1.001", support.assert_close, vk.ones {1}, {1.001})
   support.assert_raises("element [1] is", support.assert_equal, {(1 << 53) + 1}, {1 << 53})
   support.assert_raises("the shape is [1, 1], expected [1]", support.assert_close, {{1}}, {1})
   support.assert_raises("leaked", support.assert_no_leak, function() tests.leaked = vk.ones {100} end)
end

function tests.test_records_catch_wrong_ops()
   local function answers(call)
      return driver.tests {clone = {call = call, dtypes = {"float32"}, reference = function(a) return a end,
         cases = {{record.input {3, 4}}, {record.input {0}}}, misuses = {{raises = "x"}}}}.test_clone_answers_cpu
   end
   answers(vk.clone)()
   support.assert_raises("transposed: element", answers(function(t) return t:is_contiguous() and t or t + 1 end))
   support.assert_raises("broadcast: element", answers(function(t) return t:stride()[1] == 0 and t + 1 or t end))
   support.assert_raises("the result's type", answers(function(t) return t:to "float64" end))
   support.assert_raises("was written", answers(function(t)
      local copy = t:clone()
      t:fill_(0)
      return copy
   end))
end

function tests.test_examples_are_run_and_their_stated_values_checked()
   local function example(code)
      local made = {}
      examples.add_tests(made, "it", {{name = "it", tag = "", code = code}}, {separately = true})
      return made.test_it_cpu
   end
   example "print(vk.tensor {1, 1 / 3}, true)  --> {1, 0.33}  true\n"()
   support.assert_raises("value 2 is 3.0", example "print(vk.tensor {1, 3})  --> {1, 2}\n")
   support.assert_raises("it:1: vlakern.ones", example "vk.ones 'x'\n")
end

return tests
