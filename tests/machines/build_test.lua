-- What the build gives each machine.
local lu = require "luaunit"
local machines = require "tests.machines.support"
local support = require "tests.support"

local tests = {}

function tests.test_no_library_is_loaded_from_the_current_folder()
   local folder = support.temporary_folder()
   for _, name in ipairs {"libzip.so.4", "libzip.so.5", "libgomp.so.1", "libomp.so.5", "libopenblas.so.0"} do
      support.write(folder .. "/" .. name, "not a library")
   end
   lu.assertEquals(support.script("local vk = require 'vlakern'; print(vk.eye(2):matmul(vk.eye(2)):sum():item())",
      {cwd = folder}), {status = 0, stdout = "2.0\n", stderr = ""})

   machines.need_program "readelf"
   local sections = support.output {"sh", "-c", 'readelf -d "$0"/*.so "$0"/vlakern/*.so "$0"/host_*', support.build}
   lu.assertStrContains(sections, "path: [$ORIGIN")
   for entries in sections:gmatch "path: %[(.-)%]" do
      for entry in (entries .. ":"):gmatch "(.-):" do lu.assertStrMatches(entry, "[/$].+") end
   end
end

local nvcc = support.read(support.build .. "/CMakeCache.txt"):match "\nCMAKE_CUDA_COMPILER:%u+=([^\n]*)" or ""

local function architectures(asked, version, processor, env)
   machines.need_program "cmake"
   local script = support.temporary("show.cmake", 'cmake_minimum_required(VERSION 3.22)\n'
      .. 'include(${CMAKE_SOURCE_DIR}/kernels/cuda/architectures.cmake)\n'
      .. 'message("${CMAKE_CUDA_ARCHITECTURES} + ${assembled}")')
   return support.run {"cmake", "-DVLAKERN_CUDA_ARCHITECTURES=" .. asked, "-DCMAKE_CUDA_COMPILER_VERSION=" .. version,
      "-DCMAKE_SYSTEM_PROCESSOR=" .. processor, "-DCMAKE_CUDA_COMPILER=" .. nvcc, "-P", script, env = env}.stderr
end

function tests.test_the_usual_architectures_follow_the_toolkit_and_the_processor()
   lu.assertEquals(architectures("", "12.0.76", "x86_64"), "80;90 + \n")
   lu.assertEquals(architectures("", "12.6.68", "aarch64"), "80;90 + 87\n")
   lu.assertEquals(architectures("", "12.8.61", "x86_64"), "80;90 + 100;120\n")
   lu.assertEquals(architectures("86, 89-real", "13.0.88", "aarch64"), "86;89-real + \n")
end

-- The build adds Hopper's kernels where it sees 90.
function tests.test_native_becomes_the_cards_number()
   machines.need_cuda()
   machines.need_program(nvcc)
   lu.assertEquals(architectures("native", "12", "x86_64", machines.with_driver "-DCARD=90"), "90 + \n")
   lu.assertEquals(architectures("native", "12", "x86_64", machines.with_driver "-DCARD=87"), "87 + \n")
   lu.assertStrContains(architectures("native", "12", "x86_64", machines.with_driver "-DSTATUS=100"), "finds no GPU")
   lu.assertStrMatches(architectures("all-major", "12", "x86_64"), "80;90.*")
end

return tests
