// Which kernel runs: each op's candidates, the fastest first. A profile shows the name of the one that took the call,
// and where all decline, the runtime runs the op's composition.
#include <initializer_list>

#include "candidates.cuh"

namespace {

template <class Args> struct candidate {
    const char *name;
    candidate_kernel<Args> *run;
    bool eligible = true;
};

template <class Args>
vk_outcome choose(vk_launch *launch, const Args *args, std::initializer_list<candidate<Args>> candidates) {
    for (const candidate<Args> &next : candidates) {
        vk_outcome outcome = next.run && next.eligible ? next.run(launch, *args) : VK_DECLINED;
        if (outcome == VK_DECLINED) continue;
        launch->variant = next.name; // afterwards, as a candidate may use another op
        return outcome;
    }
    return VK_DECLINED;
}

bool suits_hopper(const vk_launch *launch, const vk_operand &x) {
    return !launch->portable && queue_of(launch).architecture == 90 && vk_is_half(x.dtype);
}

} // namespace

vk_outcome vk_cuda_gemm(vk_launch *launch, const vk_gemm_args *args) {
    return choose(launch, args, {{"sm90", sm90::gemm, suits_hopper(launch, args->out)}, {"cublas", cublas_gemm}});
}

vk_outcome vk_cuda_linear(vk_launch *launch, const vk_linear_args *args) {
    bool basic = vk_is_basic_layer(&args->layer) && vk_is_basic_layer(&args->gate_layer);
    return choose(launch, args,
                  {{"few_rows", few_rows_linear},
                   {"sm90", sm90::linear, basic && suits_hopper(launch, args->x)},
                   {"sm80", sm80::linear, basic && vk_is_half(args->x.dtype)},
                   {"sm90_wide", sm90::wide_linear, suits_hopper(launch, args->x)},
                   {"cublas", cublas_linear}});
}

vk_outcome vk_cuda_mlp(vk_launch *launch, const vk_mlp_args *args) {
    return choose(launch, args,
                  {{"sm90", sm90::mlp, suits_hopper(launch, args->x)}, {"sm80", sm80::mlp, vk_is_half(args->x.dtype)}});
}

vk_outcome vk_cuda_chain(vk_launch *launch, const vk_chain_args *args) {
    return choose(
        launch, args,
        {{"sm90", sm90::chain, suits_hopper(launch, args->x)}, {"sm80", sm80::chain, vk_is_half(args->x.dtype)}});
}

vk_outcome vk_cuda_attention(vk_launch *launch, const vk_attention_args *args) {
    return choose(launch, args,
                  {{"few_queries", few_queries_attention},
                   {"sm90", sm90::attention, suits_hopper(launch, args->q)},
                   {"sm90_wide", sm90::wide_attention, suits_hopper(launch, args->q)},
                   {"sm80", sm80::attention}});
}

vk_outcome vk_cuda_outer_linear(vk_launch *launch, const vk_outer_linear_args *args) {
    bool hopper = suits_hopper(launch, args->a);
    // Its weights for each column and each step of the depth must serve enough rows to beat Hopper's kernel.
    bool shallow_pays = !hopper || 20 * args->depth <= args->rows;
    return choose(launch, args,
                  {{"shallow", sm80::shallow_outer_linear, shallow_pays},
                   {"sm90", sm90::outer_linear, hopper},
                   {"sm80", sm80::outer_linear, vk_is_half(args->a.dtype)}});
}
