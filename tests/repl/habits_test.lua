-- PyTorch's spellings.
local lu = require "luaunit"
local vk = require "vlakern"
local support = require "tests.support"

local tests = {}

support.on_devices(tests, "sizes_may_come_one_by_one", function(device)
   for _, make in ipairs {vk.zeros, vk.ones, vk.empty, vk.rand, vk.randn} do
      local t = make(2, 3, 4, {dtype = vk.half, device = device})
      lu.assertEquals({tostring(t:shape()), t:dtype(), t:device()}, {"[2, 3, 4]", "float16", device})
      support.assert_raises("a size must be an integer, got 2.5", make, 2, 2.5)
      support.assert_raises("takes at most 8 sizes", make, 1, 1, 1, 1, 1, 1, 1, 1, 1)
      support.assert_raises("options must be a table, got 3", make, {2}, 3)
      support.assert_raises("takes at most 2 arguments, got 3", make, 2, {}, 3)
   end
end)

support.on_devices(tests, "other_names_for_methods", function(device)
   local x = vk.tensor({{1, 2, 3}, {4, 5, 6}}, {device = device})
   lu.assertEquals(x.T:view(-1):long():tolist(), {1, 4, 2, 5, 3, 6})
   lu.assertEquals({tostring(x:unsqueeze(1).mT:shape()), x.ndim}, {"[1, 3, 2]", 2})
   lu.assertEquals({x:half():dtype(), x:half():float():dtype(), x:cpu():device()}, {"float16", "float32", "cpu"})
   lu.assertEquals(x[device](x:cpu()):device(), device)
   support.assert_raises("vlakern.cuda: takes no arguments", x.cuda, x, 1)
   support.assert_raises("use transpose", function() return x:unsqueeze(1).T end)
end)

function tests.test_unknown_names_stay_nil_and_a_programs_own_win()
   local x = vk.ones(2)
   lu.assertEquals({x.zebra, vk.zebra}, {})
   vk.view = vk.numel
   local found = x:view()
   vk.view = nil
   lu.assertEquals(found, 2)
end

return tests
