local lu = require "luaunit"
local vk = require "vlakern"
local support = require "tests.support"

local tests = {}

local function live(device) return vk.memory.stats {device = device}.live end
local function ones(count, device) return vk.ones({count or 4}, {device = device or "cpu"}) end
local function usable(t) return (pcall(vk.numel, t)) end

support.on_devices(tests, "a_scope_frees_all_but_its_results", function(device)
   support.live_bytes()
   local before, temporary = live(device), nil
   local result, absent, number = vk.scope(function(count)
      temporary = ones(count, device)
      return (temporary * 2 + 1):sum(), nil, 5
   end, 1000)
   lu.assertEquals({live(device) - before, result:item(), absent, number}, {4, 3000, nil, 5})
   support.assert_raises("freed by the end of its vk.scope", vk.sum, temporary)
   support.assert_raises("t:keep()", function() return temporary + 1 end)
end)

function tests.test_results_pass_to_the_enclosing_scope_only()
   local older, inner = ones(), nil
   vk.scope(function()
      inner = vk.scope(ones)
      lu.assertIs(vk.scope(function() return older end), older)
      lu.assertTrue(usable(inner))
   end)
   lu.assertEquals({usable(inner), usable(older)}, {false, true})
end

function tests.test_returned_tables_are_searched_raw_and_to_any_depth()
   local result = vk.scope(function()
      local hostile = setmetatable({held = ones()}, {__pairs = error, __index = error, __len = error})
      local root = {hostile, [ones()] = "key"}
      root.loop = root
      for _ = 1, 300000 do root.chain = {next = root.chain, last = not root.chain and ones() or nil} end
      return root
   end)
   local link = result.chain
   while link.next do link = link.next end
   lu.assertTrue(usable(result[1].held) and usable(link.last))
   for key in next, result do lu.assertTrue(not vk.is_tensor(key) or usable(key)) end
end

function tests.test_keep_exempts_from_every_scope()
   local kept
   vk.scope(vk.scope, function()
      local t = ones()
      kept = t:keep()
      lu.assertIs(kept, t)
   end)
   support.assert_equal(kept, {1, 1, 1, 1})
end

support.on_devices(tests, "storage_lives_until_its_last_handle_goes", function(device)
   support.live_bytes()
   local before = live(device)
   local view = vk.scope(function() return vk.arange(1, 100, {dtype = "float32", device = device})[{{2, 3}}] end)
   local same = view:to(device)
   lu.assertNotIs(same, view)
   for _ = 1, 3 do view:free() end
   ones(100, device):free()
   lu.assertEquals({live(device) - before, same:totable()}, {400, {2, 3}})
   support.assert_raises("freed by free()", vk.keep, view)
   lu.assertEquals({vk.is_tensor(view), vk.is_tensor {}, vk.is_tensor(io.stdout)}, {true, false, false})
   do local _ <close> = same end
   lu.assertEquals(live(device), before)
   support.assert_raises("freed by <close>", vk.sum, same)
end)

support.on_devices(tests, "an_error_frees_the_scope_and_keeps_its_traceback", function(device)
   support.live_bytes()
   local before, made = live(device), nil
   local function the_failing_function()
      made = ones(1000, device)
      return made:matmul(ones(3, device)) + 1
   end
   local _, trace = xpcall(vk.scope, debug.traceback, function() return (the_failing_function()) end)
   lu.assertStrContains(trace, "the_failing_function")
   lu.assertEquals({live(device), usable(made)}, {before, false})
   local later = ones(2, device)
   vk.scope(ones)
   support.assert_equal(later, {1, 1})
end)

function tests.test_scopes_are_per_coroutine_and_can_yield()
   local function worker()
      return vk.scope(function()
         local first = ones()
         coroutine.yield(first)
         return first + 1
      end)
   end
   local a, b = coroutine.wrap(worker), coroutine.wrap(worker)
   local of_a, of_b = nil, b()
   vk.scope(function() of_a = a() end)
   local between = ones()
   lu.assertTrue(usable(of_a))
   support.assert_equal(a(), {2, 2, 2, 2})
   lu.assertEquals({usable(of_a), usable(of_b), usable(between)}, {false, true, true})
   support.assert_equal(b(), {2, 2, 2, 2})
end

function tests.test_a_coroutine_that_is_closed_or_dropped()
   local function suspended()
      local thread = coroutine.create(vk.scope)
      return thread, select(2, coroutine.resume(thread, function() coroutine.yield(ones(), ones(1000)) end))
   end
   local thread, t = suspended()
   coroutine.close(thread)
   lu.assertFalse(usable(t))
   local before = support.live_bytes()
   local survivor = select(2, suspended())
   lu.assertEquals(support.live_bytes() - before, 16)
   support.assert_equal(survivor, {1, 1, 1, 1})
end

function tests.test_a_scope_holds_its_handles_weakly()
   vk.scope(function()
      local before = support.live_bytes()
      for _ = 1, 100 do ones(1000) end
      lu.assertEquals(support.live_bytes(), before)
   end)
end

function tests.test_finalizers_may_use_tensors_and_scopes()
   local result = support.script [[
      local vk = require "vlakern"
      local function finalized(action) return setmetatable({}, {__gc = action}) end
      local t = vk.ones {3}
      finalized(function() print(vk.scope(function() return (t * 2):sum():item() end)) end)
      collectgarbage()
      LAST = finalized(function() print(t:sum():item(), vk.ones({2}):numel()) end)]]
   lu.assertEquals({result.status, result.stdout}, {0, "6.0\n3.0\t2\n"})
end

return tests
