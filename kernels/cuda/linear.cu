#include "cuda.cuh"

vk_outcome vk_cuda_layer_norm(vk_launch *, const vk_layer_norm_args *) { return VK_DECLINED; }
vk_outcome vk_cuda_linear(vk_launch *, const vk_linear_args *) { return VK_DECLINED; }
vk_outcome vk_cuda_mlp(vk_launch *, const vk_mlp_args *) { return VK_DECLINED; }
vk_outcome vk_cuda_outer_linear(vk_launch *, const vk_outer_linear_args *) { return VK_DECLINED; }
