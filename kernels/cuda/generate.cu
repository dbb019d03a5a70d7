#include "cuda.cuh"

vk_outcome vk_cuda_generate(vk_launch *, const vk_generate_args *) { return VK_DECLINED; }
