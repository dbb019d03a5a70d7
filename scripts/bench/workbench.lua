-- What the workbench costs: compiling a kernel, fused chains beside a copy, and calls with and without a capture.
dofile((arg[0]:match "^(.*/)" or "") .. "../launcher.lua")
local vk = require "vlakern"
local command = require "vlakern.command"
local process = require "vlakern.process"

local CHAIN_BYTES = 256 * 10 ^ 6
local BRIEFLY = {seconds = 0.03}

-- The name makes it new to every cache, NVRTC's own too.
local SOFTMAX = [[
__global__ void softmax_%s(float *out, const float *x, int width) {
   const float *row = x + (int64_t)blockIdx.x * width;
   float largest = -INFINITY, total = 0;
   for (int i = threadIdx.x; i < width; i += 32) {
      float next = fmaxf(largest, row[i]);
      total = total * expf(largest - next) + expf(row[i] - next);
      largest = next;
   }
   for (int distance = 16; distance > 0; distance /= 2) {
      float other_largest = __shfl_xor_sync(~0u, largest, distance);
      float other_total = __shfl_xor_sync(~0u, total, distance);
      float next = fmaxf(largest, other_largest);
      total = total * expf(largest - next) + other_total * expf(other_largest - next);
      largest = next;
   }
   float scale = 1 / total;
   for (int i = threadIdx.x; i < width; i += 32) {
      out[(int64_t)blockIdx.x * width + i] = expf(row[i] - largest) * scale;
   }
}]]

--- From the source to a finished launch, with the GPU already started.
local function show_compile(name, label)
   local x = vk.randn({64, 1000}, {device = "cuda"})
   local result = vk.empty(x:shape(), {device = "cuda"})
   vk.synchronize()
   local start = vk.clock()
   vk.kernel(SOFTMAX:format(name))(result, x, 1000, {grid = 64, block = 32})
   vk.synchronize()
   local seconds = vk.clock() - start
   if not vk.check(function() return result end, function() return x:softmax(-1) end, function() end).passed then
      command.fail "the kernel gave a wrong answer"
   end
   print(("%-44s %8.1f ms"):format(label, 1e3 * seconds))
end

local function show_compiles()
   local name = ("%x"):format(math.random(0))
   show_compile(name, "a new 20-line kernel, loading NVRTC")
   show_compile(name .. "_2", "another")
   io.stdout:flush()
   if not os.execute(process.join {arg[-1], arg[0], "--cached", name}) then
      command.fail "the second process failed"
   end
end

local function six_ops(x) return ((x * 1.5 + 0.25):relu() * x - 1):abs() end
local function with_sigmoid(x) return ((x * 1.5 + 0.25):sigmoid() * x - 1):abs() end
local function with_broadcasts(x, bias, scale) return (((x + bias):relu() * scale - x):abs() + 1) end

local function show_chains()
   local columns = "%-44s %8s %8s %8s %8s %8s"
   print(columns:format("six ops over 256 MB, us", "plain", "fused", "copy", "GB/s", "of copy"))
   for _, case in ipairs {
      {"float32", "float32", six_ops, 4000},
      {"float32, with a sigmoid", "float32", with_sigmoid, 4000},
      {"float32, broadcasting a row and a column", "float32", with_broadcasts, 4000},
      {"float32, an odd count", "float32", six_ops, 4001},
      {"bfloat16", "bfloat16", six_ops, 4000},
      {"bfloat16, with a sigmoid", "bfloat16", with_sigmoid, 4000},
   } do
      vk.scope(function(label, dtype, chain, width)
         local on, item_bytes = {dtype = dtype, device = "cuda"}, dtype == "float32" and 4 or 2
         local rows = math.ceil(CHAIN_BYTES / item_bytes / width) | width % 2
         local x, bias, scale = vk.randn({rows, width}, on), vk.randn({width}, on), vk.randn({rows, 1}, on)
         local function time(fn) return vk.bench(function() return fn(x, bias, scale) end, BRIEFLY).median end
         local plain, fused, copy = time(chain), time(vk.fuse(chain)), time(function() return x:clone() end)
         print(columns:format(label, ("%.0f"):format(1e6 * plain), ("%.0f"):format(1e6 * fused),
            ("%.0f"):format(1e6 * copy), ("%.0f"):format(2 * x:numel() * item_bytes / fused / 1e9),
            ("%.0f%%"):format(100 * copy / fused)))
      end, table.unpack(case))
   end
end

local function show_calls(device)
   local x = vk.ones({16}, {device = device})
   local function hundred_ops(t)
      for _ = 1, 100 do t = t + 1 end
      return t
   end
   local fused, captured = vk.fuse(six_ops), vk.capture(hundred_ops, x)
   local calls = {
      {"an empty scope", function() end},
      {"a view", function() return x:unsqueeze(1) end},
      {"one op", function() return x + x end},
      {"six ops", function() return six_ops(x) end},
      {"six ops, fused", function() return fused(x) end},
      {"100 ops", function() return hundred_ops(x) end},
      {"100 ops, captured", function() return captured(x) end},
   }
   if device == "cuda" then
      local kernel, launch = vk.kernel "__global__ void nothing(float *x, int n) {}", {threads = 16}
      calls[#calls + 1] = {"a user's kernel", function() kernel(x, 16, launch) end}
   end
   print "a call in a scope, on 16 elements"
   for _, call in ipairs(calls) do
      print(("%-44s %8.2f us"):format(call[1], 1e6 * vk.bench(call[2], BRIEFLY).median))
   end
end

command.main {
   name = "bench workbench",
   description = "Times vk.kernel, vk.fuse and vk.capture. Without a GPU it times only small calls.",
   dtype = false,
   options = function(parser) parser:option("--cached"):hidden(true) end,
   run = function(options)
      if options.cached then return show_compile(options.cached, "the first, from the cache, in a new process") end
      print(vk.device_name(options.device))
      if options.device == "cuda" then
         show_compiles()
         show_chains()
      end
      show_calls(options.device)
   end,
}
