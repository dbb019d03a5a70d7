# Which GPUs to compile for. It sets CMAKE_CUDA_ARCHITECTURES, and `assembled`: further cards, whose machine code is
# assembled from the PTX of those. That is what their driver would do on a first run, and far quicker than compiling.
string(REGEX REPLACE "[ ,]+" ";" CMAKE_CUDA_ARCHITECTURES "${VLAKERN_CUDA_ARCHITECTURES}")
set(assembled "")

if(NOT CMAKE_CUDA_ARCHITECTURES)
  set(CMAKE_CUDA_ARCHITECTURES 80 90)
  # A Jetson Orin runs no other card's machine code.
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
    list(APPEND assembled 87)
  endif()
  if(CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 12.8)
    list(APPEND assembled 100 120)
  endif()
elseif(CMAKE_CUDA_ARCHITECTURES MATCHES "^(native|all|all-major)$")
  # Only numbers tell whether Hopper's kernels are wanted.
  execute_process(COMMAND ${CMAKE_CUDA_COMPILER} -arch=${CMAKE_CUDA_ARCHITECTURES} --dryrun -c any.cu ERROR_VARIABLE plan)
  string(REGEX MATCHALL "sm_([89][0-9]|[1-9][0-9][0-9])" cards "${plan}")
  if(NOT cards OR plan MATCHES "Cannot find valid GPU")
    message(FATAL_ERROR "VLAKERN_CUDA_ARCHITECTURES is ${CMAKE_CUDA_ARCHITECTURES}, but nvcc finds no GPU of sm_80 or "
                        "newer that it knows. Give numbers, such as 89, or leave it empty.")
  endif()
  list(REMOVE_DUPLICATES cards)
  list(SORT cards COMPARE NATURAL)
  string(REPLACE "sm_" "" CMAKE_CUDA_ARCHITECTURES "${cards}")
endif()
