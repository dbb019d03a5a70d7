-- Drivers and toolkits that differ from this machine's.
local lu = require "luaunit"
local machines = require "tests.machines.support"
local support = require "tests.support"

local tests = {}

function tests.test_a_gpu_that_cannot_be_used_names_the_cause_and_the_way_out()
   local major = machines.need_cuda()
   for option, cause in pairs {
      ["-DVERSION=11040"] = "the NVIDIA driver is for CUDA 11.4, and this build needs " .. major,
      ["-DSTATUS=803"] = "error 803 (its library and kernel module differ",
      ["-DSTATUS=999"] = "error 999 (the mock's own words)",
      ["-DPOOLS=0"] = "the card has no memory pools",
      ["-DPOOLS=1"] = "cuda did not start: ", -- the mock passes our checks, and then fails CUDA's own
   } do
      local env = machines.with_driver(option)
      local result = support.run {support.lua, "scripts/pose.lua", env = env}
      support.assert_refused(result, cause)
      support.assert_refused(result, "VLAKERN_DEVICE=cpu")
      lu.assertStrContains(support.script("print(require 'vlakern'.info())", {env = env}).stdout, cause)
      env.VLAKERN_DEVICE = "cpu"
      support.output {support.lua, "scripts/pose.lua", env = env}
   end
end

function tests.test_a_driver_with_no_card_leaves_the_cpu()
   machines.need_cuda()
   local result = support.script("print(require 'vlakern'.ones(1):device())",
      {env = machines.with_driver "-DSTATUS=100"})
   lu.assertEquals(result, {status = 0, stdout = "cpu\n", stderr = ""})
end

function tests.test_only_a_visible_card_can_be_chosen()
   machines.need_cuda()
   local env = machines.with_driver "-DCARDS=3"
   lu.assertEquals(support.script([[print(require "vlakern".card_count(), require "vlakern.check".device "cuda:2")]],
      {env = env}).stdout, "3\tcuda\n")
   local absent = "there is no cuda:3: the visible cards are cuda:0 to cuda:2"
   support.assert_refused(support.run {support.lua, "scripts/pose.lua", "--device", "cuda:3", env = env}, absent)
   env.VLAKERN_DEVICE = "cuda:3"
   support.assert_refused(support.run {support.lua, "scripts/pose.lua", env = env}, absent)
end

-- The real NVRTC, seen through a library in apt's layout that has `source`'s functions in front of it.
local function with_compiler(source)
   local major, usr = machines.need_cuda(), support.temporary_folder()
   require "vlakern".kernel(("__global__ void first() {} // %s"):format(usr))
   local real = support.read "/proc/self/maps":match "/[^\n]*/libnvrtc%.so[^\n]*"
   local folder = usr .. "/lib/x86_64-linux-gnu"
   support.output {"mkdir", "-p", folder, usr .. "/include"}
   -- A stand-in with no SONAME is linked by its path, which then leads to the real one.
   local behind = machines.library(usr .. "/behind.so", support.temporary("empty.c", ""))
   local front = machines.library(("%s/libnvrtc.so.%d"):format(folder, major), support.temporary("front.c", source),
      "-Wl,--no-as-needed", behind)
   support.output {"ln", "-sf", real, behind}
   local env = machines.finding(front)
   env.VLAKERN_CACHE = support.temporary_folder()
   return env, usr
end

local function assert_runs(source, env)
   lu.assertEquals(support.script('local vk = require "vlakern"; ' .. source, {env = env}),
      {status = 0, stdout = "", stderr = ""})
end

function tests.test_the_toolkits_headers_are_found_in_any_layout()
   local env, usr = with_compiler ""
   assert_runs("vk.kernel '#include <cuda_bf16.h>\\n__global__ void f(__nv_bfloat16 *x) {}'", env)
   support.write(usr .. "/include/cuda_fp16.h", "#define FROM_APT 1")
   assert_runs("vk.kernel '#include <cuda_fp16.h>\\n__global__ void f(int *x) { *x = FROM_APT; }'", env)
end

function tests.test_a_card_newer_than_the_toolkit_gets_ptx()
   assert_runs([[
      local _, image = require("vlakern.internal").compile("__global__ void f() {}", {}, {})
      assert(image:find "\n%.target sm_75\n")
      if vk.default_device() == "cpu" then return end
      local x = vk.zeros {3}
      vk.kernel "__global__ void count(float *x) { x[threadIdx.x] = threadIdx.x; }" (x, {grid = 1, block = 3})
      local y = vk.fuse(function(t) return t * t + 1 end)(x)
      assert(table.concat(y:totable(), " ") == "1.0 2.0 5.0")
   ]], (with_compiler [[
      int nvrtcGetNumSupportedArchs(int *count) { *count = 3; return 0; }
      int nvrtcGetSupportedArchs(int *known) { known[0] = 70, known[1] = 75, known[2] = 999; return 0; }
   ]]))
end

return tests
