#include "cuda.cuh"

vk_outcome vk_cuda_attention(vk_launch *, const vk_attention_args *) { return VK_DECLINED; }
