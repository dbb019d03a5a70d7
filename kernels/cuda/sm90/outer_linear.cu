#include "sm90.cuh"

vk_outcome sm90::outer_linear(vk_launch *, const vk_outer_linear_args &) { return VK_DECLINED; }
