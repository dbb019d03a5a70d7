cmake_minimum_required(VERSION 3.22)
project(vlakern VERSION 0.1.0 LANGUAGES C)

option(VLAKERN_CUDA "Build the CUDA back end where nvcc is found" ON)
option(VLAKERN_MPI "Let fold run as several ranks where MPI is found" ON)
option(VLAKERN_WERROR "Treat warnings as errors" OFF)
option(VLAKERN_SANITIZE "Build the C code with AddressSanitizer and UBSan" OFF)
set(VLAKERN_CUDA_ARCHITECTURES "" CACHE STRING "GPUs to compile for, such as 89 or native; empty for the usual ones")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
add_compile_options("$<$<COMPILE_LANGUAGE:C>:-Wall;-Wextra;-Wshadow;-Wno-unused-parameter;-Wno-missing-field-initializers>")
# clang warns of each simd loop that it leaves scalar.
add_compile_options($<$<COMPILE_LANG_AND_ID:C,Clang>:-Wno-pass-failed>)
if(VLAKERN_WERROR)
  add_compile_options("$<$<COMPILE_LANGUAGE:C>:-Werror>" "$<$<COMPILE_LANGUAGE:CUDA>:-Werror=all-warnings>")
endif()
if(VLAKERN_SANITIZE)
  set(sanitizers -fsanitize=address,undefined,float-cast-overflow)
  add_compile_options("$<$<COMPILE_LANGUAGE:C>:${sanitizers};-fno-sanitize-recover=all;-fno-omit-frame-pointer;-g;-O1>")
  add_link_options(${sanitizers})
endif()
# lua_close unloads modules, while OpenMP's and CUDA's threads live on.
add_link_options(LINKER:--no-undefined LINKER:-z,nodelete)

find_package(PkgConfig REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS C)
find_package(Lua 5.4 EXACT REQUIRED)
pkg_check_modules(OpenBLAS REQUIRED openblas)
pkg_check_modules(Formats REQUIRED IMPORTED_TARGET jansson libzip libpng libturbojpeg zlib)

if(VLAKERN_CUDA)
  # NVIDIA's installers leave nvcc off the PATH.
  find_program(CMAKE_CUDA_COMPILER NAMES $ENV{CUDACXX} nvcc HINTS ENV CUDA_PATH PATHS /usr/local/cuda PATH_SUFFIXES bin)
endif()
if(VLAKERN_CUDA AND CMAKE_CUDA_COMPILER)
  enable_language(CUDA)
  if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 12)
    message(FATAL_ERROR "vlakern needs CUDA 12 or newer, and ${CMAKE_CUDA_COMPILER} is ${CMAKE_CUDA_COMPILER_VERSION}. "
                        "For the CPU only: ./run build -DVLAKERN_CUDA=OFF")
  endif()
  string(REGEX MATCH "^[0-9]+" cuda_major ${CMAKE_CUDA_COMPILER_VERSION})
  include(kernels/cuda/architectures.cmake)
  add_subdirectory(kernels/cuda)
  # CMake takes the toolkit's folder for one that the loader searches, and it often is not.
  cmake_path(GET CUDA_cublas_LIBRARY PARENT_PATH cuda_libraries)
  target_link_options(vlakern_cuda PRIVATE LINKER:-rpath,${cuda_libraries})
  string(JOIN " " cuda_build "CUDA ${CMAKE_CUDA_COMPILER_VERSION}, architectures" ${CMAKE_CUDA_ARCHITECTURES} ${assembled})
else()
  set(cuda_major 0)
  message(NOTICE "vlakern: building for the CPU only (nvcc was not found, or VLAKERN_CUDA is off)")
endif()

file(GLOB runtime_sources CONFIGURE_DEPENDS runtime/*/*.c kernels/cpu/*.c)
add_library(vlakern SHARED ${runtime_sources})
add_library(vlakern::vlakern ALIAS vlakern)
# It changes only if a program that was built against an earlier release would break. See docs/install.md.
set_target_properties(vlakern PROPERTIES SOVERSION 0)
target_include_directories(vlakern PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/runtime> PRIVATE kernels)
target_compile_definitions(vlakern PRIVATE VK_CUDA_MAJOR=${cuda_major})
# Integer tensors wrap. errno and floating-point traps are never read, and would keep loops scalar.
target_compile_options(vlakern PRIVATE -fwrapv -fno-math-errno -fno-trapping-math -fno-semantic-interposition)
# Distances must round alike on every processor and on the GPU, or near ties would fall differently.
set_source_files_properties(kernels/cpu/points.c PROPERTIES COMPILE_OPTIONS -ffp-contract=off)
target_link_libraries(vlakern PRIVATE OpenMP::OpenMP_C m ${CMAKE_DL_LIBS})
# kernels/cpu/blas.c loads OpenBLAS itself.
target_include_directories(vlakern SYSTEM PRIVATE ${OpenBLAS_INCLUDE_DIRS})
set_target_properties(vlakern PROPERTIES INSTALL_RPATH "${OpenBLAS_LIBRARY_DIRS}")

# The interpreter that loads the module supplies Lua's own symbols.
file(GLOB binding_sources CONFIGURE_DEPENDS bindings/core/*.c bindings/core/system/*.c)
add_library(bindings OBJECT ${binding_sources})
target_include_directories(bindings PRIVATE bindings/core)
target_include_directories(bindings SYSTEM PRIVATE ${LUA_INCLUDE_DIR})
target_link_libraries(bindings PUBLIC vlakern PkgConfig::Formats)
function(add_lua_module target folder)
  add_library(${target} MODULE)
  set_target_properties(${target} PROPERTIES PREFIX "" OUTPUT_NAME core LIBRARY_OUTPUT_DIRECTORY ${folder}
                        LINK_OPTIONS LINKER:-z,nodelete)
  target_link_libraries(${target} PRIVATE bindings)
endfunction()
add_lua_module(core vlakern)
set(build "${CMAKE_BUILD_TYPE}, ${CMAKE_C_COMPILER_ID} ${CMAKE_C_COMPILER_VERSION}, OpenBLAS ${OpenBLAS_VERSION}")
set_source_files_properties(bindings/core/repl.c PROPERTIES
                            COMPILE_DEFINITIONS "VK_BUILD=\"${build}\";VK_CUDA_BUILD=\"${cuda_build}\"")

# A module of its own, so that only a run under mpirun loads MPI.
if(VLAKERN_MPI)
  find_package(MPI QUIET COMPONENTS C)
endif()
if(VLAKERN_MPI AND MPI_C_FOUND)
  find_package(Threads REQUIRED)
  add_library(ranks MODULE bindings/ranks/ranks.c)
  set_target_properties(ranks PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY vlakern LINK_OPTIONS LINKER:-z,nodelete)
  target_include_directories(ranks SYSTEM PRIVATE ${LUA_INCLUDE_DIR})
  target_link_libraries(ranks PRIVATE MPI::MPI_C OpenMP::OpenMP_C Threads::Threads)
endif()

# A source rock has no tests.
if(EXISTS ${PROJECT_SOURCE_DIR}/tests/hosts)
  add_subdirectory(tests/hosts)
endif()

include(tools/install.cmake)
