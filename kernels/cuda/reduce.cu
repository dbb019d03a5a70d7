#include "cuda.cuh"

vk_outcome vk_cuda_reduce(vk_launch *, const vk_reduce_args *) { return VK_DECLINED; }
