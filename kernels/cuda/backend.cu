// The GPU's table, which is all that this library exports.
#include "cuda.cuh"

#define ENTRY(name) .name = vk_cuda_##name,

extern "C" __attribute__((visibility("default")))
const vk_backend vk_cuda_backend = {VK_SERVICES(ENTRY) VK_GPU_SERVICES(ENTRY) VK_KERNELS(ENTRY)};
