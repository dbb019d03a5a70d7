-- vlakern.check, and the names and places in errors.
local lu = require "luaunit"
local vk = require "vlakern"
local check = require "vlakern.check"
local support = require "tests.support"

local tests = {}

-- The message of what `source` raises, run as the file user.lua.
local function raised(source)
   local chunk = assert(load('local vk, check = ...\n' .. source, "@user.lua"))
   return select(2, pcall(chunk, vk, check))
end

function tests.test_shapes()
   local t = vk.ones {2, 5, 3}
   for _, sizes in ipairs {{2, 5, 3}, {"batch", 5, "width"}, {"...", 3}, {"...", 2, 5, 3}, {"..."}} do
      lu.assertIs(check.shape("t", t, sizes), t)
   end
   for _, sizes in ipairs {{2, 5}, {5, 3}, {"batch", 4, 3}, {"...", 5}, {"...", "a", 2, 5, 3}, {}} do
      support.assert_raises(("t must be [%s], got [2, 5, 3]"):format(table.concat(sizes, ", ")), check.shape, "t", t,
         sizes)
   end
   support.assert_raises("t must be a tensor, got 3", check.shape, "t", 3, {})
end

function tests.test_values()
   lu.assertEquals({check.choice("mode", "b", {"a", "b"}), check.count("n", 3.0, 1), check.range("p", 0.5, 0, 1)},
      {"b", 3, 0.5})
   lu.assertFalse(check.type("flag", false, "boolean"))
   lu.assertEquals(check.device(nil), vk.default_device())
   support.assert_raises("mode must be a, b or c, got 'd'", check.choice, "mode", "d", {"a", "b", "c"})
   support.assert_raises("n must be at least 1, got 0", check.count, "n", 0, 1)
   support.assert_raises("p must be from 0 to 1, got", check.range, "p", 0 / 0, 0, 1)
   support.assert_raises("fn must be a function, got a table", check.type, "fn", {}, "callable")
   support.assert_raises("unknown option 'esp' (it takes eps)", check.options, {esp = 1}, {eps = "number"})
end

function tests.test_an_error_names_the_function_that_the_user_called()
   lu.assertStrMatches(raised "vk.outer(vk.ones {2}, vk.ones({2}, {device = 'cpu'}):unsqueeze(1))",
      "user.lua:2: vlakern.outer: .*")
   lu.assertStrMatches(raised "\nvk.pose.read_cloud 'absent.npy'", "user.lua:3: vlakern.pose.read_cloud: absent.npy.*")
   lu.assertStrMatches(raised "require 'vlakern.models.evoformer'.stack {}", "user.lua:2: vlakern.evoformer.stack: .*")
   lu.assertStrMatches(raised "require 'vlakern.models.evoformer'.trunk({}, {device = 'tpu'})",
      "user.lua:2: vlakern.evoformer.trunk: .*tpu.*")
end

function tests.test_a_callback_keeps_its_own_errors()
   for _, tool in ipairs {"vk.bench(f)", "vk.profile(f)", "vk.capture(f)", "vk.fuse(f)()", "vk.check(f, f, f)"} do
      lu.assertStrMatches(raised("local function f() return vk.outer(1, 2) end\n" .. tool),
         "user.lua:3: vlakern.outer: .*")
   end
end

function tests.test_a_users_model_raises_under_its_own_name()
   local model = [[
      local model = {}
      local function inner(x) check.shape("x", x, {3}) end
      function model.run(x) vk.scope(inner, x) return x:matmul(vk.ones {4}) end
      check.publish(model, "mine")
   ]]
   lu.assertEquals(raised(model .. "model.run(vk.ones {2})"), "user.lua:6: mine.run: x must be [3], got [2]")
   -- A fault inside the model is shown where it is.
   lu.assertStrMatches(raised(model .. "model.run(vk.ones {3})"), "user.lua:4: vlakern.matmul: .*")
   lu.assertEquals(raised "check.fail('%d%%', 5)", "user.lua:2: 5%")
end

function tests.test_a_published_function_frees_its_temporaries()
   local model = check.publish({twice = function(x) return (x + 0) * 2 end, size = 3}, "mine")
   local x = vk.ones {1000}
   local before = support.live_bytes()
   local y = model.twice(x)
   lu.assertEquals({vk.memory.stats().live - before, y:sum():item(), model.size}, {4000, 2000, 3})
end

function tests.test_reasons()
   lu.assertEquals(check.reason "stdin:1: vlakern.load: vlakern.npz: it is empty", "vlakern.npz: it is empty")
   lu.assertEquals(check.reason "a.lua:12: interrupted!", "interrupted!")
   lu.assertEquals(check.reason "no vlakern.a3m: here", "no vlakern.a3m: here")
end

return tests
