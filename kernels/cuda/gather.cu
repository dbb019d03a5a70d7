#include "cuda.cuh"

vk_outcome vk_cuda_gather(vk_launch *, const vk_gather_args *) { return VK_DECLINED; }
