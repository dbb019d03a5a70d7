local lu = require "luaunit"
local vk = require "vlakern"
local internal = require "vlakern.internal"
local support = require "tests.support"

local tests = {}

local SCALE = [[
__global__ void scale(float *out, const float *__restrict__ x, /* not, a parameter */ float factor, int count) {
   int i = blockIdx.x * blockDim.x + threadIdx.x;
   if (i < count) out[i] = factor * x[i];
}]]
local CUDA = {device = "cuda"}

-- The compiler runs without a GPU.
local function need_compiler()
   if not pcall(internal.describe_compiler) then support.skip "this build has no CUDA" end
end

function tests.test_a_build_without_cuda_says_so()
   if pcall(internal.describe_compiler) then return lu.assertIsFunction(vk.kernel(SCALE)) end
   support.assert_raises("vlakern.kernel: this build has no CUDA", vk.kernel, SCALE)
end

function tests.test_arguments_are_checked_against_the_parameters()
   need_compiler()
   local scale, x, launch = vk.kernel(SCALE), vk.ones {4, 2}, {threads = 8}
   local function refused(text, ...) support.assert_raises("vlakern.kernel: " .. text, scale, ...) end
   refused("scale: x is declared const float*, so it must be float32, got int32", x, x:to "int32", 1, 8, launch)
   refused("scale: out is declared float*, so it must be contiguous", x:transpose(1, 2), x, 1, 8, launch)
   refused("scale: x is declared const float*, so it must be a tensor, got a number", x, 1, 1, 8, launch)
   refused("scale: x must be a tensor or a number, got nil", x, nil, 1, 8, launch)
   refused("scale: factor is declared float, so it must be a number, got a tensor", x, x, x, 8, launch)
   refused("scale: factor is declared float, so it must be a number, got a boolean", x, x, true, 8, launch)
   for _, count in ipairs {2.5, 1 << 31, 0 / 0, 1e300} do
      refused("scale: count is declared int, so it must be an integer from -2147483648 to 2147483647", x, x, 1, count,
         launch)
   end
   refused("out must be on cuda, got cpu", x:to "cpu", x, 1, 8, launch)
   refused("scale must be called as (out, x, factor, count, {threads = n})", x, x, 1, 8)
   refused("the options must have either threads or grid", x, x, 1, 8, {})
   refused("the options must have either threads or grid", x, x, 1, 8, {threads = 1, grid = 1})
   refused("an option must be", x, x, 1, 8, {blocks = 1})
   refused("scale: the grid's y must be from 0 to 65535, got 70000", x, x, 1, 8, {grid = {1, 70000}})
   refused("scale: the block's x must be from 1 to 1024, got 0", x, x, 1, 8, {threads = 8, block = 0})
   refused("scale: shared must be a count of bytes", x, x, 1, 8, {threads = 8, shared = -1})
   x:free()
   refused("scale: out was freed", x, x, 1, 8, launch)
end

function tests.test_types_come_from_the_compiler()
   need_compiler()
   local kernel = vk.kernel([[
      #include <cuda_bf16.h>
      #define T INDEX
      typedef const T *indices;
      namespace mine {
      template <class Element, int WIDTH>
      __global__ void __launch_bounds__(128) pick(Element *out, indices at, const float4 rows[], size_t) {}
      }]], {name = "mine::pick<__nv_bfloat16, 4>", flags = {"-DINDEX=int64_t"}})
   local out, at, rows = vk.ones({2}, {dtype = "bfloat16"}), vk.ones({2}, {dtype = "int64"}), vk.ones {8}
   local launch = {grid = 1}
   support.assert_raises("out is declared Element*, so it must be bfloat16, got float32", kernel, rows, at, rows, 0,
      launch)
   support.assert_raises("at is declared indices, so it must be int64, got float32", kernel, out, rows, rows, 0, launch)
   support.assert_raises("rows is declared const float4[], so it must be aligned to 16 bytes", kernel, out, at,
      rows[{{2, 5}}], 0, launch)
   support.assert_raises("parameter 4 is declared as a number, so it must be an integer from 0", kernel, out, at, rows,
      -1, launch)
   support.assert_raises("k: size must be a pointer, a bool, an integer, a float or a double, got int2", vk.kernel,
      "__global__ void k(int2 size) {}")
end

function tests.test_finding_the_kernel()
   support.assert_raises("defines a __global__ function", vk.kernel, "kernels/scale.cu")
   support.assert_raises("several kernels (a, b)", vk.kernel, "__global__ void a() {} __global__ void b() {}")
   support.assert_raises("name must be a kernel's C++ name", vk.kernel, SCALE, {name = "scale)>; int x"})
   support.assert_raises("saved as UTF-8", vk.kernel, SCALE:gsub(".", "%0\0"), nil)
   support.assert_raises("flags must be a list", vk.kernel, SCALE, {flags = {fast = true}})
   need_compiler()
   support.assert_raises("the source has no kernel shift", vk.kernel, SCALE, {name = "shift"})
   lu.assertIs(vk.kernel("\xEF\xBB\xBF" .. SCALE:gsub("\n", "\r\n")), vk.kernel(SCALE))
   support.assert_raises("live must be called as ({threads = n})", vk.kernel [[
      // __global__ void old(int a) {}
      extern "C" __global__ void live(void) { printf("/* __global__ void quoted() \n"); }]])
end

function tests.test_compile_errors_point_into_the_source()
   need_compiler()
   local line = debug.getinfo(1, "l").currentline
   local message = support.assert_raises("broken did not compile", vk.kernel, [[
      __global__ void broken(float *out) {
         out[0] = missing;
      }]])
   lu.assertStrContains(message, ('kernel_test.lua:%d: error: identifier "missing" is undefined'):format(line + 3))
   local quotes_the_line = not select(2, internal.build()):find "^CUDA 12%.0"
   lu.assertEquals(message:find("out[0] = missing;", 1, true) ~= nil, quotes_the_line)
   support.assert_raises("line 3: error", vk.kernel, ("\n"):rep(2) .. "__global__ void built() { nothing; }")
end

local function built_in_new_process(cache, source, options)
   local result = support.script(([[
      local kernel = require("vlakern").kernel(%q, %s)
      print(io.open("/proc/self/maps"):read("a"):find "libnvrtc%%-builtins" and "compiled" or "cached")
      print(select(2, pcall(kernel)))]]):format(source, options), {env = {VLAKERN_CACHE = cache}})
   return result.stdout .. result.stderr
end

function tests.test_the_cache_on_disk()
   need_compiler()
   local cache = support.temporary_folder() .. "/new folder/deeper"
   local function built(folder) return built_in_new_process(folder, SCALE):match "^(%a+)\n.*%(out, x, factor, count" end
   lu.assertEquals({built(cache), built(cache)}, {"compiled", "cached"})
   local entry = cache .. "/" .. support.output({"ls", cache}):match "^(%S+)\n$"
   local bytes = support.read(entry)
   support.write(entry, bytes:sub(1, 3000) .. string.char(bytes:byte(3001) ~ 1) .. bytes:sub(3002))
   lu.assertEquals({built(cache), support.read(entry) == bytes}, {"compiled", true})
   lu.assertEquals(built(entry .. "/under a file"), "compiled")
end

function tests.test_a_users_header_is_read_anew()
   need_compiler()
   local folder = support.temporary_folder()
   for _, case in ipairs {{"int", "int32"}, {"double", "float64"}} do
      support.write(folder .. "/types.h", ("typedef %s element;\n"):format(case[1]))
      local kernel = vk.kernel("#include <types.h>\n__global__ void k(element *x) {}", {flags = {"-I" .. folder}})
      support.assert_raises("must be " .. case[2], kernel, vk.ones {1}, {grid = 1})
   end
end

function tests.test_a_kernel_runs_in_order_with_other_ops()
   support.need_gpu()
   local scale, x = vk.kernel(SCALE), vk.randn({1001}, CUDA)
   local out = vk.empty({1001}, CUDA)
   lu.assertIs(scale(out, x + 1, 2, 1001, {threads = 1001}), out)
   support.assert_equal(out, (x + 1) * 2)
   lu.assertEquals(scale(out[{{2, 3}}], x, 0, 2, {threads = 0}):numel(), 2)
   support.assert_equal(out, (x + 1) * 2)
   local captured = vk.capture(function(t) return scale(vk.empty({1001}, CUDA), t, 3, 1001, {threads = 1001}) end, out)
   support.assert_equal(captured(x), x * 3)
   support.assert_raises("cannot write to an argument", vk.capture, scale, out, x, 1, 1, {grid = 1})
end

function tests.test_every_kind_of_value_arrives()
   support.need_gpu()
   local echo = vk.kernel [[
      __global__ void echo(double *out, bool a, signed char b, unsigned short c, int d, int64_t e, float f, double g,
                           const void *h, int *sizes) {
         double values[] = {1.0 * a, 1.0 * b, 1.0 * c, 1.0 * d, 1.0 * e, f, g, 1.0 * *(const unsigned char *)h};
         for (int i = 0; i < 8; i++) out[i] = values[i];
         int found[] = {(int)gridDim.x, (int)gridDim.y, (int)gridDim.z, (int)blockDim.x, (int)blockDim.y};
         for (int i = 0; i < 5; i++) sizes[i] = found[i];
      }]]
   local out, sizes = echo(vk.empty({8}, {dtype = "float64", device = "cuda"}),
      true, -128, 65535, -7.0, -(1 << 50), 3, 0.1,
      vk.tensor({9}, {dtype = "uint8", device = "cuda"}), vk.empty({5}, {dtype = "int32", device = "cuda"}),
      {threads = {33, 8, 3}, block = {16, 4}})
   support.assert_equal(out, {1, -128, 65535, -7, -(1 << 50), 3, 0.1, 9})
   support.assert_equal(sizes, {3, 2, 3, 16, 4})
end

function tests.test_shared_memory_and_its_limits()
   support.need_gpu()
   local reverse = vk.kernel [[
      __global__ void __launch_bounds__(256) reverse(float *x, int count) {
         extern __shared__ float tile[];
         for (int i = threadIdx.x; i < count; i += blockDim.x) tile[i] = x[i];
         __syncthreads();
         for (int i = threadIdx.x; i < count; i += blockDim.x) x[i] = tile[count - 1 - i];
      }]]
   local x = vk.arange(1.0, 20000, CUDA)
   support.assert_raises("reverse can take at most 256 threads", reverse, x, 8, {grid = 1, block = 512})
   support.assert_raises("bytes of dynamic shared memory", reverse, x, 8, {grid = 1, shared = 1 << 20})
   support.assert_equal(reverse(x, 20000, {grid = 1, shared = 80000}), vk.arange(20000.0, 1, -1, CUDA))
end

function tests.test_a_kernel_that_breaks_the_gpu_is_named()
   support.need_gpu()
   local result = support.script([[
      local vk = require "vlakern"
      local x = vk.ones {4}
      vk.kernel "__global__ void harmless(float *x) {}" (x, {grid = 1})
      vk.synchronize()
      vk.kernel "__global__ void overrun(float *x) { x[1LL << 40] = 1; }" (x, {grid = 1})
      print(pcall(vk.synchronize))
      print(pcall(vk.exp, x))
      print(pcall(vk.ones, {1 << 20}))
      print(vk.ones({3}, {device = "cpu"}):sum():item())]], {env = {VLAKERN_DEVICE = "cuda"}})
   local _, named = result.stdout:gsub("illegal memory access[^\n]*, in the kernel 'overrun'; restart", "")
   lu.assertEquals({result.status, named, result.stdout:match "(%S+)\n$"}, {0, 3, "3.0"}, result.stdout)
end

return tests
