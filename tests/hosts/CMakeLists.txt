# C programs that use vlakern. They build with the project, and alone against an installed one.
cmake_minimum_required(VERSION 3.22)
project(vlakern_hosts LANGUAGES C)

if(PROJECT_IS_TOP_LEVEL)
  find_package(vlakern 0.1 REQUIRED)
endif()
find_package(Lua 5.4 EXACT REQUIRED)
find_package(Threads REQUIRED)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR})

add_executable(host_plain plain.c)
target_link_libraries(host_plain PRIVATE vlakern::vlakern)

foreach(name embed states)
  add_executable(host_${name} ${name}.c)
  target_include_directories(host_${name} SYSTEM PRIVATE ${LUA_INCLUDE_DIR})
  target_link_libraries(host_${name} PRIVATE ${LUA_LIBRARIES} Threads::Threads ${CMAKE_DL_LIBS})
  # Where Lua is a static library, modules find its symbols in the program.
  set_target_properties(host_${name} PROPERTIES ENABLE_EXPORTS ON)
endforeach()
