-- Large plain ops against a copy of the same bytes, and the cost of small calls. ops.py is PyTorch's side.
dofile((arg[0]:match "^(.*/)" or "") .. "../launcher.lua")
local command = require "vlakern.command"
local vk = require "vlakern"

local COLUMNS = 8192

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
   }
end

local function time_large(options, dtype)
   local placement = {dtype = dtype, device = options.device}
   local shape = {(options.mebibytes << 20) // COLUMNS // (dtype == "float32" and 4 or 2), COLUMNS}
   print(("\n%-24s %9s %7s %8s"):format(("%s [%d, %d]"):format(dtype, table.unpack(shape)), "us", "GB/s", "of copy"))
   local copy_rate
   for _, case in ipairs(large_cases(vk.randn(shape, placement), vk.randn(shape, placement))) do
      local name, traffic, fn = table.unpack(case)
      local seconds = vk.bench(fn, {seconds = options.seconds}).median
      local rate = traffic * (options.mebibytes << 20) / seconds
      copy_rate = copy_rate or rate
      print(("%-24s %9.1f %7.0f %7.0f%%"):format(name, 1e6 * seconds, 1e-9 * rate, 100 * rate / copy_rate))
   end
end

--- A plain loop with no scope, so that the garbage collector's work is counted.
local function time_small()
   local calls, x, y = 20000, vk.randn({4, 4}, {device = "cpu"}), vk.randn({4, 4}, {device = "cpu"})
   print(("\n%-24s %9s"):format("cpu [4, 4]", "us"))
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
      for _ = 1, 3 do
         local start = vk.clock()
         for _ = 1, calls do fn() end
         best = math.min(best, vk.clock() - start)
      end
      print(("%-24s %9.2f"):format(case[1], 1e6 * best / calls))
   end
end

command.main {
   name = "bench ops",
   description = "Times large plain ops against a copy, and small calls on the CPU.",
   dtype = false,
   options = function(parser)
      parser:option("--mebibytes", "the size of each large input", "256"):convert(command.integer(1))
      parser:option("--seconds", "about how long to time each large op", "0.02"):convert(tonumber)
   end,
   run = function(options)
      print(vk.device_name(options.device))
      time_small()
      for _, dtype in ipairs {"float32", "bfloat16"} do vk.scope(time_large, options, dtype) end
   end,
}
