// The kernels for Hopper. Each may decline a call, and the portable code then takes it.
#pragma once

#include "attention.cuh"

namespace sm90 {

#ifdef VK_WITH_SM90
constexpr bool IS_BUILT = true;
#else
constexpr bool IS_BUILT = false;
#endif

static inline bool serves(const vk_launch *launch, vk_dtype dtype) {
    return IS_BUILT && !launch->portable && queue_of(launch).architecture == 90 && vk_is_half(dtype);
}

#define ON_HOPPER(kernel, launch, dtype, args) \
    (sm90::IS_BUILT && sm90::serves(launch, dtype) ? sm90::kernel(launch, args) : VK_DECLINED)

vk_outcome gemm(vk_launch *launch, const vk_gemm_args &args);
vk_outcome linear(vk_launch *launch, const vk_linear_args &args);
vk_outcome mlp(vk_launch *launch, const vk_mlp_args &args);
vk_outcome outer_linear(vk_launch *launch, const vk_outer_linear_args &args);
// May leave items in the plan's leftovers.
vk_outcome attention(vk_launch *launch, const attention_plan &plan);

} // namespace sm90
