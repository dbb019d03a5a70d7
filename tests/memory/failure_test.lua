-- Every allocation of a run is made to fail in turn.
local lu = require "luaunit"
local vk = require "vlakern"
local evoformer = require "vlakern.models.evoformer"
local internal = require "vlakern.internal"
local seeded = require "vlakern.models.evoformer.seeded"
local support = require "tests.support"

local tests = {}

local SMALL = {c_m = 16, c_z = 8, msa_heads = 2, pair_heads = 1, pair_head_width = 8, outer = 8, triangle = 8}

-- `run()` returns one tensor. A failure that lasts must raise, and a single one may be retried; neither may leak.
local function fail_each_allocation(run)
   local wanted = vk.scope(run):bytes()
   internal.fail_allocation(math.maxinteger)
   vk.scope(run):free()
   local count = math.maxinteger - internal.fail_allocation(0)
   lu.assertTrue(count > 3)
   local before = support.live_bytes()
   for nth = 1, count do
      for _, lasting in ipairs {true, false} do
         internal.fail_allocation(nth, lasting)
         local done, result = pcall(vk.scope, run)
         internal.fail_allocation(0)
         local label = ("allocation %d of %d: %s"):format(nth, count, done and "no error" or result)
         if done then
            lu.assertTrue(not lasting and result:bytes() == wanted, label)
            result:free()
         else
            lu.assertTrue(result:find "vlakern%.[%w_.]+: .*out of memory" ~= nil, label)
         end
      end
      if nth % 64 == 0 or nth == count then lu.assertEquals(support.live_bytes(), before, "allocation " .. nth) end
   end
   lu.assertTrue(vk.scope(run):bytes() == wanted)
end

local function small_inputs(device, dtype)
   local on = {device = device, dtype = dtype}
   return vk.randn({2, 3, SMALL.c_m}, on), vk.randn({3, 3, SMALL.c_z}, on), vk.ones({2, 3}, on), vk.ones({3, 3}, on)
end

support.on_devices(tests, "running_a_block", function(device)
   for _, dtype in ipairs {"float32", "bfloat16"} do
      local block = evoformer.block(seeded.block(SMALL, device), {device = device, dtype = dtype})
      local m, z, msa_mask, pair_mask = small_inputs(device, dtype)
      fail_each_allocation(function() return select(2, block(m, z, msa_mask, pair_mask)) end)
   end
end)

support.on_devices(tests, "packing_a_layer", function(device)
   local on = {device = device}
   local weight, bias, gain = vk.randn({6, 5}, on), vk.randn({6}, on), vk.randn({5}, on)
   fail_each_allocation(function()
      return vk.nn.linear(gain, vk.nn.layer {weight = weight, bias = bias, norm = {gain, gain}, act = "glu"})
   end)
end)

support.on_devices(tests, "images_clouds_and_poses", function(device)
   local on = {device = device}
   local x, dense, depthwise = vk.randn({2, 4, 4}, on), vk.randn({2, 2, 3, 3}, on), vk.randn({2, 1, 3}, on)
   fail_each_allocation(function()
      local y = vk.nn.conv2d(x, dense, x[{{}, 1, 1}], {padding = 1, shortcut = x:transpose(2, 3), act = "gelu"})
      return vk.nn.conv1d(vk.nn.max_pool2d(y, {4, 1})[{{}, 1}], depthwise, nil, {groups = 2})
   end)
   fail_each_allocation(function()
      local nearest, members = vk.points.knn(x, x, 2), vk.points.ball_query(x, nil, 2, 2)
      return vk.cat({vk.points.farthest(x, 5), (nearest + members):flatten(2)}, 2)
   end)
   fail_each_allocation(function()
      return vk.pose.to_homogeneous(vk.pose.inverse(vk.pose.slerp(x[1], x[2], 0.5), x[{1, 1, {1, 3}}]))
   end)
end)

support.on_devices(tests, "building_and_using_a_graph", function(device)
   local x, scores = vk.randn({3, 8}, {device = device}), vk.randn({4}, {device = device})
   fail_each_allocation(function()
      local g = vk.graph.from_edges({{1, 2, 3, 3}, {2, 3, 1, 2}}, {base = 1, device = device})
      return vk.graph.aggregate(g, x, "sum", {weights = vk.graph.edge_softmax(g, scores)})
   end)
end)

support.on_devices(tests, "plain_ops", function(device)
   local x, rows = vk.randn({3, 4}, {device = device}), vk.tensor({3, 1, 3}, {dtype = "int64", device = device})
   local wide, half = x:to "float64", x:to "bfloat16"
   for _, run in ipairs {
      function() return x:t():sort(1):cumsum(1):searchsorted(x:t()) end,
      function() return x:index_add(1, rows, x):scatter(1, rows:unsqueeze(2), 1):gt(0):nonzero() end,
      function() return x[x:gt(0)][rows] + rows:one_hot(3) + vk.linspace(0, 1, 3, {device = device}) end,
      function() return wide:std(2) + x:norm(2, {p = 3}) + x:norm(2, {p = 1}) + x:t():var(1) + x:any() end,
      function() return x:softmax(1) + wide:log_softmax(2) + half:softmax(2):leaky_relu() end,
      function() return vk.stack {half:matmul(half:t()), vk.eye(3, {dtype = "bfloat16", device = device})} end,
   } do
      fail_each_allocation(run)
   end
end)

support.on_devices(tests, "moving_points", function(device)
   local points, quat = vk.randn({2, 5, 3}, {device = device}), vk.randn({2, 4}, {device = device})
   fail_each_allocation(function() return vk.pose.transform(points:transpose(1, 2), quat[1], quat[2][{{1, 3}}]) end)
end)

support.on_devices(tests, "capturing", function(device)
   local x, state = vk.randn({4, 4}, {device = device}), vk.zeros({4}, {device = device})
   local function step(t) return t:matmul(x):softmax(-1) + state:mul_(2) end
   fail_each_allocation(function() return vk.capture(step, x)(x) end)
end)

support.on_devices(tests, "fusing", function(device)
   local x = vk.randn({4, 4}, {device = device})
   local function step(t) return vk.stack({t[1] * 2, t[2] + 1}, -1), t:relu() end
   fail_each_allocation(function() return (vk.fuse(step)(x)) end)
end)

support.on_devices(tests, "a_thousand_blocks_in_flat_memory", function(device)
   local block = evoformer.block(seeded.block(SMALL, device), {device = device, dtype = "bfloat16"})
   local m, z = small_inputs(device, "bfloat16")
   local function after(blocks)
      for _ = 1, blocks do
         local _ <close>, pair = block(m, z)
         pair:free()
      end
      local memory = vk.memory.stats {device = device}
      return {memory.live, memory.reserved, memory.allocations, memory.collections}
   end
   support.live_bytes()
   -- Only the model's own scopes may free anything.
   collectgarbage "stop"
   local early, late = after(2), after(1000)
   collectgarbage "restart"
   lu.assertEquals(late, early)
end)

return tests
