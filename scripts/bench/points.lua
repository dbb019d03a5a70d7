-- Sampling and neighbours in one cloud, beside PyTorch.
dofile((arg[0]:match "^(.*/)" or "") .. "../launcher.lua")
local vk = require "vlakern"
local command = require "vlakern.command"
local run_peer = require "bench.support.peer"
local wall_clock = require "bench.support.wall_clock"

local COUNT, SAMPLES, K, RADIUS = 16384, 1024, 32, 0.1

--- The peer's times, and its samples of this cloud.
local function ask_peer(cloud)
   local stem = os.tmpname()
   local path = stem .. ".npy"
   vk.save(path, cloud)
   local times = run_peer("points_torch.py", {cloud:device(), path, tostring(SAMPLES), tostring(K), tostring(RADIUS)})
   local order = vk.load(path, {device = cloud:device()})
   os.remove(path)
   os.remove(stem)
   return times, order
end

command.main {
   name = "bench points",
   description = "Times vk.points in float32. PYTHON names the interpreter that has PyTorch.",
   dtype = false,
   options = function(parser) parser:flag("--no-peer", "Leave PyTorch out.") end,
   run = function(options)
      local like, points = {device = options.device}, vk.points
      vk.seed(1)
      local cloud, batch = vk.rand({COUNT, 3}, like), vk.rand({32, 1024, 3}, like)
      local order = points.farthest(cloud, SAMPLES)
      local centres, peers = cloud[order], {}
      print(vk.device_name(options.device))
      if not options.no_peer then
         local times, peer_order = ask_peer(cloud)
         print(("%d of %d samples are PyTorch's"):format(order:eq(peer_order):sum():item(), SAMPLES))
         peers = times
      end
      local function portable()
         local before = vk.use_kernels "portable"
         points.farthest(cloud, SAMPLES)
         vk.use_kernels(before)
      end
      wall_clock.compare({
         {"farthest", "farthest: 1,024 of 16,384", function() points.farthest(cloud, SAMPLES) end},
         {"farthest", "  by the kernel for any card", portable},
         {"", "farthest: 512 of 1,024, in 32 clouds", function() points.farthest(batch, 512) end},
         {"knn", "knn: 32 for each of the 1,024", function() points.knn(cloud, centres, K) end},
         {"knn_all", "knn: 32 for each of the 16,384", function() points.knn(cloud, nil, K) end},
         {"ball_query", "ball_query: 32 for each of the 1,024",
            function() points.ball_query(cloud, centres, RADIUS, K) end},
      }, peers)
   end,
}
