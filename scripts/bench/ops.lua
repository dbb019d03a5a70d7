-- Large plain ops against a copy of the same bytes, and the cost of small calls. ops_torch.py is PyTorch's side.
dofile((arg[0]:match "^(.*/)" or "") .. "../launcher.lua")
local command = require "vlakern.command"
local run_peer = require "bench.support.peer"
local vk = require "vlakern"

local COLUMNS = 8192

local function peer_time(peer, name, format)
   local microseconds = peer and peer[name:gsub(" ", "_")]
   return microseconds and format:format(microseconds) or "-"
end

--- Each case has a name, the bytes that it must move as a multiple of one input's, and the call.
local function large_cases(x, y)
   local out, mask, mask_share = vk.zeros_like(x), x:gt(0), x:dtype() == "float32" and 1 / 4 or 1 / 2
   local row, column, short = x[1]:clone(), x:narrow(2, 1, 1):clone(), x:reshape(-1, 128)
   local order = vk.rand({#x}, {device = x:device()}):argsort()
   return {
      {"copy", 2, function() out:copy_(x) end},
      {"x * 2", 2, function() return x * 2 end},
      {"relu", 2, function() return x:relu() end},
      {"exp", 2, function() return x:exp() end},
      {"sigmoid", 2, function() return x:sigmoid() end},
      {"gelu", 2, function() return x:gelu() end},
      {"x + y", 3, function() return x + y end},
      {"x / y", 3, function() return x / y end},
      {"x + row", 2, function() return x + row end},
      {"x * column", 2, function() return x * column end},
      {"x > y", 2 + mask_share, function() return x:gt(y) end},
      {"where", 3 + mask_share, function() return vk.where(mask, x, y) end},
      {"to float16", 1 + 2 * mask_share, function() return x:to "float16" end},
      {"fill", 1, function() out:fill_(1.5) end},
      {"transpose", 2, function() return x:t():contiguous() end},
      {"index_select", 2, function() return x:index_select(1, order) end},
      {"sum", 1, function() return x:sum() end},
      {"sum of rows", 1, function() return x:sum(2) end},
      {"sum of columns", 1, function() return x:sum(1) end},
      {"sum of rows of 128", 1, function() return short:sum(2) end},
      {"amax of rows", 1, function() return x:amax(2) end},
      {"amax of columns", 1, function() return x:amax(1) end},
      {"argmax of rows", 1, function() return x:argmax(2) end},
      {"norm", 1, function() return x:norm() end},
      {"var of rows", 1, function() return x:var(2) end},
      {"softmax of rows", 2, function() return x:softmax(2) end},
      {"softmax of rows of 128", 2, function() return short:softmax(2) end},
      {"cumsum of rows", 2, function() return x:cumsum(2) end},
      {"softmax of columns", 2, function() return x:softmax(1) end},
      {"index_add", 3, function() return x:index_add(1, order, y) end},
      {"sort of rows", 2 + 8 * mask_share, function() return x:sort(2) end},
      {"top 8 of rows", 1, function() return x:topk(8, 2) end},
   }
end

local function time_large(options, dtype, peer)
   local placement = {dtype = dtype, device = options.device}
   local shape = {(options.mebibytes << 20) // COLUMNS // (dtype == "float32" and 4 or 2), COLUMNS}
   local title = ("%s [%d, %d]"):format(dtype, table.unpack(shape))
   print(("\n%-24s %9s %7s %8s %11s"):format(title, "us", "GB/s", "of copy", "PyTorch us"))
   local copy_rate
   for _, case in ipairs(large_cases(vk.randn(shape, placement), vk.randn(shape, placement))) do
      local name, traffic, fn = case[1], case[2], case[3] --[[@as function]]
      local seconds = vk.bench(fn, {runs = 5}).median
      local rate = traffic * (options.mebibytes << 20) / seconds
      copy_rate = copy_rate or rate
      print(("%-24s %9.1f %7.0f %7.0f%% %11s"):format(name, 1e6 * seconds, 1e-9 * rate, 100 * rate / copy_rate,
         peer_time(peer, name, "%.1f")))
   end
end

--- Writes whose index is far smaller than the destination, and far larger.
local function time_indexed(options, peer)
   local on, millions = {device = options.device}, 4000000
   local large, one = vk.zeros({millions}, on), vk.randint(1, millions, {1}, on)
   local bins, votes, weights = vk.zeros({256}, on), vk.randint(1, 256, {millions}, on), vk.rand({millions}, on)
   print(("\n%-24s %9s %11s"):format("float32 [4000000]", "us", "PyTorch us"))
   for _, case in ipairs {
      {"scatter_ of one element", function() large:scatter_(1, one, 1) end},
      {"histogram of 256 bins", function() return bins:scatter_add(1, votes, weights) end},
   } do
      local seconds = vk.bench(case[2], {runs = 5}).median
      print(("%-24s %9.1f %11s"):format(case[1], 1e6 * seconds, peer_time(peer, case[1], "%.1f")))
   end
end

--- A plain loop with no scope, so that the garbage collector's work is counted.
local function time_small(peer)
   local calls, x, y = 10000, vk.randn({4, 4}, {device = "cpu"}), vk.randn({4, 4}, {device = "cpu"})
   print(("\n%-24s %9s %11s"):format("cpu [4, 4]", "us", "PyTorch us"))
   for _, case in ipairs {
      {"transpose", function() return x:transpose(1, 2) end},
      {"reshape", function() return x:reshape(16) end},
      {"one row", function() return x[2] end},
      {"a slice", function() return x[{{2, 3}, {2, 3}}] end},
      {"x + y", function() return x + y end},
      {"x * 2", function() return x * 2 end},
      {"exp", function() return x:exp() end},
      {"sum of rows", function() return x:sum(2) end},
      {"matmul", function() return x:matmul(y) end},
   } do
      local best, fn = math.huge, case[2]
      for _ = 1, 5 do
         local start = vk.clock()
         for _ = 1, calls do fn() end
         best = math.min(best, vk.clock() - start)
      end
      print(("%-24s %9.2f %11s"):format(case[1], 1e6 * best / calls, peer_time(peer, case[1], "%.2f")))
   end
end

command.main {
   name = "bench ops",
   description = "Times large plain ops against a copy, and small calls on the CPU.",
   dtype = false,
   options = function(parser)
      parser:option("--mebibytes", "the size of each large input", "256"):convert(command.integer(1))
      parser:flag("--no-peer", "Leave PyTorch out.")
   end,
   run = function(options)
      print(vk.device_name(options.device))
      local peers = options.no_peer and {} or run_peer("ops_torch.py", {options.device, tostring(options.mebibytes)})
      time_small(peers.small)
      vk.scope(time_indexed, options, peers.indexed)
      for _, dtype in ipairs {"float32", "bfloat16"} do vk.scope(time_large, options, dtype, peers[dtype]) end
   end,
}
