// What the CUDA kernels share: launching, and reporting bad indices.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <type_traits>

#include "queue.cuh"

// vk_cuda_NAME fills the table's entry NAME.
#define VK_DECLARE_CUDA(name) std::remove_pointer_t<decltype(vk_backend::name)> vk_cuda_##name;
VK_SERVICES(VK_DECLARE_CUDA)
VK_GPU_SERVICES(VK_DECLARE_CUDA)
VK_KERNELS(VK_DECLARE_CUDA)

#define DEVICE __device__ __forceinline__

constexpr int WARP = 32;
constexpr unsigned ALL_LANES = 0xFFFFFFFF;

static inline vk_outcome outcome_of(vk_launch *launch, cudaError_t status) {
    launch->error = explain(queue_of(launch), status);
    return launch->error ? VK_FAILED : VK_DONE;
}

struct launch_shape {
    dim3 blocks, threads;
    size_t shared_bytes = 0;
    bool starts_early = false; // before the kernel ahead of it ends; it must call await_earlier_kernels
};

// Precedes a kernel's first access to global memory, and lets the next start early (programmatic dependent launch).
DEVICE void await_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
    cudaGridDependencySynchronize();
    cudaTriggerProgrammaticLaunchCompletion();
#endif
}

template <class... Parameters, class... Arguments>
vk_outcome run_kernel(vk_launch *launch, void (*kernel)(Parameters...), launch_shape shape, Arguments &&...arguments) {
    cudaError_t status = cudaSuccess;
    if (shape.shared_bytes > 48 << 10) {
        // The limit is one for all threads of the process, so it is always set to the same value.
        cudaFuncAttributes fixed;
        status = cudaFuncGetAttributes(&fixed, kernel);
        if (status == cudaSuccess && fixed.maxDynamicSharedSizeBytes < (int)shape.shared_bytes)
            status = cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                          queue_of(launch).shared_limit - (int)fixed.sharedSizeBytes);
    }
    cudaLaunchAttribute early = {cudaLaunchAttributeProgrammaticStreamSerialization};
    early.val.programmaticStreamSerializationAllowed = 1;
    cudaLaunchConfig_t config = {shape.blocks,
                                 shape.threads,
                                 shape.shared_bytes,
                                 queue_of(launch).stream,
                                 &early,
                                 shape.starts_early && queue_of(launch).can_start_early};
    if (status == cudaSuccess) status = cudaLaunchKernelEx(&config, kernel, arguments...);
    return outcome_of(launch, status);
}

// Blocks for a kernel that strides over `items`; there are fewer than the items need only past the grid's limit.
static inline unsigned blocks_for(int64_t items, int64_t items_per_block) {
    return (unsigned)vk_min(vk_ceil_div(items, items_per_block), INT32_MAX);
}

static inline bool is_aligned(const void *pointer, size_t bytes) { return (uintptr_t)pointer % bytes == 0; }

// Calls body(T()) with the C++ type of a half dtype.
template <class Body> vk_outcome with_half_type(vk_dtype dtype, Body body) {
    return dtype == VK_FLOAT16 ? body(half()) : body(nv_bfloat16());
}

// ---- Bad indices ----

struct fault_recorder {
    vk_fault *fault;
    int *claim;
    const char *op_name;

    fault_recorder(const vk_launch *launch, const char *name)
        : fault(queue_of(launch).fault), claim(queue_of(launch).fault_claim), op_name(name) {}

    DEVICE void record(int64_t index, int64_t size) const {
        if (*(volatile int *)claim || atomicExch(claim, 1)) return;
        fault->index = index;
        fault->size = size;
        __threadfence_system();
        fault->op_name = op_name;
    }
};
