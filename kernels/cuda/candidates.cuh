// The kernels among which nn.cu chooses. Each may decline a call, but only before it takes scratch or launches.
#pragma once

#include "attention.cuh"

template <class Args> using candidate_kernel = vk_outcome(vk_launch *launch, const Args &args);

// Weak, and so null in a build that leaves Hopper out.
namespace sm90 {
[[gnu::weak]] candidate_kernel<vk_gemm_args> gemm;
[[gnu::weak]] candidate_kernel<vk_linear_args> linear;
[[gnu::weak]] candidate_kernel<vk_linear_args> wide_linear;
[[gnu::weak]] candidate_kernel<vk_mlp_args> mlp;
[[gnu::weak]] candidate_kernel<vk_chain_args> chain;
[[gnu::weak]] candidate_kernel<vk_attention_args> attention;
[[gnu::weak]] candidate_kernel<vk_attention_args> wide_attention;
[[gnu::weak]] candidate_kernel<vk_outer_linear_args> outer_linear;
} // namespace sm90

namespace sm80 {
candidate_kernel<vk_linear_args> linear;
candidate_kernel<vk_mlp_args> mlp;
candidate_kernel<vk_chain_args> chain;
candidate_kernel<vk_attention_args> attention;
candidate_kernel<vk_outer_linear_args> outer_linear;
candidate_kernel<vk_outer_linear_args> shallow_outer_linear;
} // namespace sm80

candidate_kernel<vk_gemm_args> cublas_gemm;
candidate_kernel<vk_linear_args> cublas_linear;
candidate_kernel<vk_linear_args> few_rows_linear;
candidate_kernel<vk_attention_args> few_queries_attention;
