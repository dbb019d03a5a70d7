find_package(CUDAToolkit REQUIRED)
set(CMAKE_CUDA_STANDARD 17)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
include_directories(. .. ../../runtime)
add_compile_options(--expt-relaxed-constexpr -Xfatbin=-compress-all)
include(rtc/headers.cmake)

include(rtc/headers.cmake)

file(GLOB sources CONFIGURE_DEPENDS *.cu)
add_library(vlakern_cuda MODULE ${sources})
set_target_properties(vlakern_cuda PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_link_libraries(vlakern_cuda PRIVATE CUDA::cublas ${CMAKE_DL_LIBS})
target_link_options(vlakern_cuda PRIVATE LINKER:--exclude-libs,ALL)

# wgmma exists only on the sm_90a target, which no other card can run.
if(CMAKE_CUDA_ARCHITECTURES MATCHES "(^|;)90")
  file(GLOB hopper_sources CONFIGURE_DEPENDS sm90/*.cu)
  add_library(vlakern_sm90 OBJECT ${hopper_sources})
  set_target_properties(vlakern_sm90 PROPERTIES CUDA_ARCHITECTURES 90a-real)
  target_link_libraries(vlakern_cuda PRIVATE vlakern_sm90)
  target_compile_definitions(vlakern_cuda PRIVATE VK_WITH_SM90)
endif()
