local lu = require "luaunit"
local vk = require "vlakern"
local support = require "tests.support"

local tests = {}

local function printed(source)
   local result = support.script('local vk = require "vlakern"\n' .. source)
   lu.assertEquals(result.stderr, "")
   return result.stdout
end

function tests.test_a_function_or_its_name_gives_the_signature_and_an_example()
   for _, name in ipairs {"scope", "matmul", "memory.stats"} do
      local page = printed(("vk.help(vk.%s)"):format(name))
      lu.assertStrMatches(page, ("vk%%.%s%%(.-%%) %%-> .*\n      [^\n]*%s.*"):format(name, name))
      lu.assertEquals(printed(("vk.help %q"):format(name)), page)
      lu.assertEquals(printed(("vk.help 'vk.%s'"):format(name)), page)
   end
end

function tests.test_an_op_in_place_shows_the_plain_one()
   lu.assertStrContains(printed "vk.help(vk.relu_)", printed "vk.help(vk.relu)")
end

function tests.test_lists()
   lu.assertStrMatches(printed "vk.help()", ".* matmul%s.*")
   lu.assertStrMatches(printed "vk.help()", ".*\nrepl +help info show\n.*")
   for _, topic in ipairs {"vk.memory", "'memory.'"} do
      local list = printed(("vk.help(%s)"):format(topic))
      lu.assertStrContains(list, "memory.reset_peak")
      lu.assertNotStrContains(list, "matmul")
   end
end

function tests.test_a_users_own_comment()
   lu.assertEquals(printed [[
      --- Doubles it.
      ---@param x vlakern.Tensor any type,
      --- even bool
      ---@param done? fun(a: integer, b: integer): boolean is told
      ---@return vlakern.Tensor
      local function double(x, done) end
      vk.help(double)
   ]], [[
double(x, [done]) -> Tensor

   Doubles it.

   x: Tensor  any type, even bool
   done: fun(a: integer, b: integer): boolean?  is told
]])
end

function tests.test_unknown_topics()
   support.assert_raises("no function has 'zebra' in its name", vk.help, "zebra")
   support.assert_raises("has no doc comment", vk.help, print)
   support.assert_raises("holds none of vlakern's functions", vk.help, string)
   support.assert_raises("topic must be a function, a name or a module, got 3", vk.help, 3)
end

function tests.test_info()
   local info = vk.info()
   lu.assertEquals({info.version, info.default_device}, {vk.version, vk.default_device()})
   lu.assertStrContains(tostring(info), "cpu:     " .. vk.device_name "cpu")
   lu.assertStrContains(tostring(info), "cuda:    " .. (vk.devices()[2] and vk.device_name "cuda" or "not available: "))
   lu.assertStrContains(info.build, "OpenBLAS")
end

function tests.test_a_type_may_run_over_lines()
   lu.assertStrContains(printed "vk.help 'gat.layer'", "gat.layer(source, [options])")
   lu.assertStrContains(printed "vk.help 'gat.layer'", "dtype: string?, device: string?}?\n")
end

return tests
