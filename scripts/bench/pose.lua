-- vk.pose.transform beside PyTorch and a copy of the same bytes; whole ticks; other layouts; the rotation tools.
dofile((arg[0]:match "^(.*/)" or "") .. "../launcher.lua")
local vk = require "vlakern"
local command = require "vlakern.command"
local frames = require "vlakern.models.pose"
local run_peer = require "bench.support.peer"
local wall_clock = require "bench.support.wall_clock"

local microseconds, seconds_per_call = wall_clock.microseconds, wall_clock.seconds_per_call
local transform = vk.pose.transform

local SMALL = {8, 512}
local LARGE = {cuda = {{64, 1048576}, {1, 67108864}}, cpu = {{64, 65536}, {1, 4194304}}}
local TICKS = 2000

local function inputs(size, like)
   return vk.randn({size[1], size[2], 3}, like), vk.randn({size[1], 4}, like), vk.randn({size[1], 3}, like)
end

local function show_transforms(sizes, peers, like)
   local columns = "%-14s %9s %9s %9s %9s %9s %7s %8s %7s"
   print(columns:format("us a call", "vlakern", "eager", "compiled", "replayed", "copy", "lead", "of copy", "GB/s"))
   for _, size in ipairs(sizes) do
      vk.scope(function()
         local points, quat, trans = inputs(size, like)
         local peer = peers[table.concat(size, "x")] or {}
         local own = seconds_per_call(function() transform(points, quat, trans) end)
         local copy = math.min(seconds_per_call(function() points:clone() end), peer.copy or math.huge)
         local best = peer.compiled and math.min(peer.compiled, peer.replayed or math.huge)
         local lead = best and ("%.2fx"):format(best / own) or "-"
         print(columns:format(table.concat(size, " x "), microseconds(own), microseconds(peer.eager),
            microseconds(peer.compiled), microseconds(peer.replayed), microseconds(copy), lead,
            ("%.1f%%"):format(100 * copy / own), ("%.0f"):format(8 * points:numel() / own / 1e9)))
      end)
   end
end

local function show_ticks(peer, like)
   local points, quat, trans = inputs(SMALL, like)
   local frame, shape, quat_bytes, trans_bytes = points:bytes(), points:shape(), quat:bytes(), trans:bytes()
   local function show(name, median, tail)
      print(("%-36s %9s %9s"):format(name, microseconds(median), microseconds(tail)))
   end
   local function measure(name, tick)
      local seconds = {}
      for i = 1, TICKS do
         local start = vk.clock()
         vk.scope(tick)
         seconds[i] = vk.clock() - start
      end
      table.sort(seconds)
      show(name, seconds[TICKS // 2 + 1], seconds[TICKS * 99 // 100 + 1])
   end
   print(("\n%-36s %9s %9s"):format("us a tick: bytes in, bytes out", "median", "99th"))
   measure("vlakern", function() return transform(vk.from_bytes(frame, shape, like), quat, trans):bytes() end)
   measure("vlakern, with a new pose too", function()
      return transform(vk.from_bytes(frame, shape, like), vk.from_bytes(quat_bytes, {SMALL[1], 4}, like),
         vk.from_bytes(trans_bytes, {SMALL[1], 3}, like)):bytes()
   end)
   show("compiled PyTorch", peer.tick_median, peer.tick_99)
end

local function show_layouts(size, like)
   local batch, count = size[1], size[2] // 4
   local numbers = vk.randn({batch * count * 5}, like)
   local quat, trans = vk.randn({batch, 4}, like), vk.randn({batch, 3}, like)
   local function rows(width, first)
      return numbers:narrow(1, first or 1, batch * count * width):reshape {batch, count, width}
   end
   local function show(name, points, q, t)
      local seconds = seconds_per_call(function() transform(points, q, t) end)
      local bytes = (2 * points:numel() + q:numel() + t:numel()) * (points:dtype() == "float64" and 8 or 4)
      print(("%-36s %9s %9.0f"):format(name, microseconds(seconds), bytes / seconds / 1e9))
   end
   print(("\n%-36s %9s %9s"):format(("%d x %d points"):format(batch, count), "us", "GB/s"))
   show("rows of 3", rows(3), quat, trans)
   show("rows of 3, not aligned", rows(3, 2), quat, trans)
   show("rows of 4", rows(4), quat, trans)
   show("rows of 5", rows(5), quat, trans)
   show("a view of 3 columns in 4", rows(4):narrow(3, 1, 3), quat, trans)
   show("float64", rows(3):to "float64", quat:to "float64", trans:to "float64")
   show("a pose for each point", rows(3), rows(4):clone(), rows(3):clone())
end

local function show_tools(like)
   local pose, points, quat, trans = vk.pose, inputs(SMALL, like)
   local matrix, times = pose.to_matrix(quat), vk.arange(1, SMALL[1], {dtype = "float64", device = "cpu"})
   local mount = frames.fixed(quat[1], trans[1])
   local fixed, moving = frames.chain {mount, mount}, frames.chain {mount, frames.trajectory(times, quat, trans)}
   local other, homogeneous, six = quat:flip(1), pose.to_homogeneous(quat, trans), pose.to_6d(quat, "rows")
   print(("\n%-36s %9s"):format(("%d poses"):format(SMALL[1]), "us"))
   for _, tool in ipairs {
      {"normalize", function() pose.normalize(quat) end},
      {"reorder", function() pose.reorder(quat, "wxyz", "xyzw") end},
      {"compose", function() pose.compose(quat, trans, other, trans) end},
      {"inverse", function() pose.inverse(quat, trans) end},
      {"slerp", function() pose.slerp(quat, other, 0.3) end},
      {"to_matrix", function() pose.to_matrix(quat) end},
      {"from_matrix", function() pose.from_matrix(matrix) end},
      {"to_homogeneous", function() pose.to_homogeneous(quat, trans) end},
      {"from_homogeneous", function() pose.from_homogeneous(homogeneous) end},
      {"to_axis_angle", function() pose.to_axis_angle(quat) end},
      {"from_axis_angle", function() pose.from_axis_angle(trans) end},
      {"to_euler", function() pose.to_euler(quat, "xyz") end},
      {"from_euler", function() pose.from_euler(trans, "xyz") end},
      {"to_6d", function() pose.to_6d(quat, "rows") end},
      {"from_6d", function() pose.from_6d(six, "rows") end},
      {"a fixed chain, applied", function() fixed:apply(points) end},
      {"a chain with a trajectory, applied", function() moving:apply(points, {time = 2.5}) end},
   } do
      print(("%-36s %9s"):format(tool[1], microseconds(seconds_per_call(tool[2]))))
   end
end

local function show_memory(calls, like)
   local points, quat, trans = inputs(SMALL, like)
   local function call() transform(points, quat, trans) end
   local columns = "%10s %12s %14s %12s %14s"
   print(columns:format("calls", "live bytes", "reserved bytes", "Lua KiB", "resident KiB"))
   for quarter = 1, 4 do
      for _ = 1, calls // 4 do vk.scope(call) end
      vk.synchronize()
      local stats = vk.memory.stats(like)
      local status <close> = assert(io.open "/proc/self/status")
      print(columns:format(calls // 4 * quarter, stats.live, stats.reserved, math.floor(collectgarbage "count"),
         status:read "a":match "VmRSS:%s*(%d+)"))
   end
end

command.main {
   name = "bench pose",
   description = "Times the pose transform in float32. PYTHON names the interpreter that has PyTorch.",
   dtype = false,
   options = function(parser)
      parser:flag("--no-peer", "Leave PyTorch out.")
      parser:flag("--small", "Only time the small call and the rotation tools.")
      parser:option("--memory", "Only show memory over this many small calls.")
         :argname "CALLS":convert(command.integer(4))
   end,
   run = function(options)
      if (options.dtype or "float32") ~= "float32" then command.fail "this benchmark is in float32" end
      local like, large = {device = options.device}, LARGE[options.device]
      print(vk.device_name(options.device))
      if options.memory then return show_memory(options.memory, like) end
      local sizes = options.small and {SMALL} or {SMALL, table.unpack(large)}
      local peer_arguments = {options.device}
      for i, size in ipairs(sizes) do peer_arguments[i + 1] = table.concat(size, "x") end
      local peers = options.no_peer and {} or run_peer("pose_torch.py", peer_arguments)
      show_transforms(sizes, peers, like)
      if options.small then return vk.scope(show_tools, like) end
      vk.scope(show_ticks, peers[table.concat(SMALL, "x")] or {}, like)
      vk.scope(show_layouts, large[1], like)
      vk.scope(show_tools, like)
   end,
}
