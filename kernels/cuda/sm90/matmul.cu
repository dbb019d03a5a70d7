// Batched products whose lines are aligned while their sizes are not multiples of 8. cuBLAS runs those several times
// slower than their padded twins; the copy engine pads them for nothing.
#include "products.cuh"

namespace sm90 {
namespace {

// Not float16: the tile helpers saturate it, and a plain product must overflow.
using T = nv_bfloat16;

constexpr int GROUPS = product_plan::GROUPS, ACROSS = 4;

struct batches_plan : product_plan {
    int n;
    float alpha;
};

DEVICE void feed(const batches_plan &plan, product_memory<ACROSS> &memory) {
    cursor ring = {memory.barriers};
    for (uint32_t number = blockIdx.x; number < plan.count; number += gridDim.x) memory.feed(ring, plan, number);
}

template <lines LINES> DEVICE void compute(const batches_plan &plan, product_memory<ACROSS> &memory, int group) {
    cursor ring = {memory.barriers};
    for (uint32_t number = blockIdx.x; number < plan.count; number += gridDim.x) {
        float sum[32 * ACROSS];
        ring.stream((plan.k + TILE - 1) / TILE,
                    [&](uint32_t slot, int step) { memory.multiply_slot<T, LINES>(sum, slot, group, step); });
        pin(sum);
        for (float &x : sum) x *= plan.alpha;
#pragma unroll
        for (int i = 0; i < ACROSS; i++)
            if (int column = plan.first_column(number) + i * TILE; column < plan.n)
                plan.out.store_through<T>(memory.results[group], group, plan.rows(number, group), column, sum + 32 * i);
    }
    await_copies_out();
}

template <lines LINES>
__global__ void __launch_bounds__((GROUPS + 1) * GROUP, 1) multiply_batches(const __grid_constant__ batches_plan plan) {
    auto &memory = shared_as<product_memory<ACROSS>>();
    if (threadIdx.x == 0) memory.barriers.start(GROUPS);
    split_roles<GROUPS>([&](int warp) { warp ? void() : feed(plan, memory); },
                        [&](int group) { compute<LINES>(plan, memory, group); });
}

} // namespace

vk_outcome gemm(vk_launch *launch, const vk_gemm_args &args) {
    batches_plan plan = {{}, (int)args.n, (float)args.alpha};
    if (args.out.dtype != VK_BFLOAT16 || (args.m | args.n | args.k) % 8 == 0 ||
        !plan.divide(args.batch, args.m, args.n, args.k, ACROSS))
        return VK_DECLINED;
    bool fills_the_card = vk_min(args.m, args.n) > TILE / 2 && 2 * plan.count > queue_of(launch).multiprocessors;
    vk_operand b = {args.b.data, args.b.dtype, {args.b.stride[0], args.b.stride[2], args.b.stride[1]}};
    if (!fills_the_card || !plan.a.start(args.a, args.batch, args.m, args.k) ||
        !plan.b.start(b, args.batch, args.n, args.k) || !plan.out.start(args.out, args.batch, args.m, args.n) ||
        plan.a.planar != plan.b.planar)
        return VK_DECLINED;
    return run_resident<product_memory<ACROSS>, GROUPS>(
        launch, plan.a.planar ? multiply_batches<ACROSS_K> : multiply_batches<ALONG_K>, plan.count, plan);
}

} // namespace sm90
