#include "cuda.cuh"

vk_outcome vk_cuda_map(vk_launch *, const vk_map_args *) { return VK_DECLINED; }
