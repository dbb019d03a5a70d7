-- The CPU on large servers, under batch systems' limits, and in forked children.
local lu = require "luaunit"
local machines = require "tests.machines.support"
local support = require "tests.support"

local tests = {}

-- A product by each kernel that calls OpenBLAS. Each is long enough for threads to be inside it at once.
local PRODUCTS = [[
   local vk = require "vlakern"
   local function products(n)
      local x, heads = vk.ones {n, 1024}, vk.ones {n // 64, 256, 2, 32}
      assert(x:matmul(vk.ones {1024, 1024}):mean():item() == 1024)
      assert(vk.nn.linear(x, vk.nn.layer {weight = vk.ones {512, 1024}}):mean():item() == 1024)
      assert(vk.nn.attention(heads, heads, heads):mean():item() == 1)
   end
]]

-- A hang is ended by the kernel, or after ten minutes.
local function run(setting, threads, source)
   return support.run {"sh", "-c", setting .. '; exec timeout -s KILL 600 "$@"', "sh", support.lua,
      support.temporary("script.lua", PRODUCTS .. source),
      env = {LUA_PATH = package.path, LUA_CPATH = package.cpath, VLAKERN_DEVICE = "cpu", OMP_NUM_THREADS = threads}}
end

local function need_plain_memory()
   if support.read "/proc/self/maps":find "libasan" then support.skip "AddressSanitizer maps terabytes" end
end

local QUIET = {status = 0, stdout = "", stderr = ""}

function tests.test_results_do_not_depend_on_the_number_of_threads()
   local function bits(threads)
      return run("true", threads, [[
         vk.seed(1)
         local x, weight = vk.randn {333, 301}, vk.randn {77, 301}
         io.write(x:matmul(weight:t()):bytes(), vk.nn.linear(x, vk.nn.layer {weight = weight}):bytes())
         io.write(x:sum():bytes(), x:sum(1):bytes(), x:exp():bytes(), x:flatten():softmax(1):bytes())]]).stdout
   end
   local one = bits(1)
   lu.assertTrue(#one > 333 * 77 * 8 and one == bits(2) and one == bits(7))
end

-- A stand-in for OpenBLAS lingers in each call, so that threads crowd in as they do with hundreds of cores.
function tests.test_more_threads_than_openblas_was_built_for()
   lu.assertEquals(run("true", 200, "products(6400)"), QUIET)
   local crowded = machines.library(support.temporary_folder() .. "/libopenblas.so.0", support.temporary("blas.c", [[
      #include <stdlib.h>
      #include <unistd.h>
      static _Atomic int inside;
      void cblas_sgemm(void) { if (++inside > 50) abort(); usleep(20000); inside--; }
      void *blas_memory_alloc(int unused) { return 0; }
      void blas_memory_free(void *buffer) {}
      int openblas_get_parallel(void) { return 0; }
      char *openblas_get_config(void) { return "MAX_THREADS=8"; }
      char *openblas_get_corename(void) { return "crowded"; }
   ]]))
   local env = machines.finding(crowded)
   env.VLAKERN_DEVICE, env.OMP_NUM_THREADS = "cpu", 200
   lu.assertEquals(support.script([[
      local vk = require "vlakern"
      assert(vk.device_name "cpu" == "crowded, 200 threads")
      vk.ones {6400, 64}:matmul(vk.ones {64, 64})
   ]], {env = env}), QUIET)
end

function tests.test_products_run_under_a_limit_on_addresses()
   need_plain_memory()
   for _, limit in ipairs {"ulimit -v 500000", "ulimit -v 2000000", "ulimit -d 500000"} do
      for _, threads in ipairs {2, 200} do
         lu.assertEquals(run("ulimit -t 120; " .. limit, threads, "products(1024)"), QUIET, limit)
      end
   end
end

function tests.test_no_room_for_a_product_is_an_error_that_passes()
   need_plain_memory()
   local result = run("ulimit -t 120; ulimit -v 600000", 2, [[
      local x, ballast = vk.ones {256, 256}, vk.empty {400 << 18}
      print(select(2, pcall(vk.matmul, x, x)))
      ballast:free()
      products(1024)
   ]])
   lu.assertEquals({result.status, result.stderr}, {0, ""})
   lu.assertStrContains(result.stdout, "vlakern.matmul: out of memory on cpu")
end

function tests.test_a_forked_child_has_threads_of_its_own()
   local forker = machines.library(support.temporary_folder() .. "/fork.so", support.temporary("fork.c", [[
      #include <sys/wait.h>
      #include <unistd.h>
      /* Returns in the child, and in the parent once that has succeeded. */
      int fork_and_wait(void *L) {
         int status = 0;
         if (fork()) wait(&status);
         else alarm(120);
         if (status) _exit(1);
         return 0;
      }
   ]]))
   -- As the first thread ends, glibc loads its unwinder, and LeakSanitizer loses sight of a block of the loader's.
   lu.assertEquals(run("export LSAN_OPTIONS=detect_leaks=0", 3, ([[
      products(1024)
      assert(package.loadlib(%q, "fork_and_wait"))()
      products(1024)
      print(vk.device_name "cpu":match "%%d+ threads")
   ]]):format(forker)), {status = 0, stdout = "3 threads\n3 threads\n", stderr = ""})
end

return tests
