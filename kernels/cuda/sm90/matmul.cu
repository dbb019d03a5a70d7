// Batched products whose lines are aligned while their sizes are not multiples of 8. cuBLAS runs those several times
// slower than their padded twins; the copy engine pads them for nothing.
#include "tiles.cuh"

namespace sm90 {
namespace {

// Not float16: the tile helpers saturate it, and a plain product must overflow.
using T = nv_bfloat16;

// A block's result is GROUPS tiles down and ACROSS tiles across.
constexpr int GROUPS = 2, ACROSS = 4, SLOTS = 4;

struct product_plan {
    tiled_rows a, b, out; // b as [batch, n, k]
    uint32_t down, across, count;
    int n, k;
    float alpha;

    DEVICE row_place rows(uint32_t number, int group) const {
        return {int(number / across / down), int((number / across % down * GROUPS + group) * TILE)};
    }
    DEVICE int first_column(uint32_t number) const { return number % across * ACROSS * TILE; }
};

struct product_memory {
    tile slots[SLOTS][GROUPS + ACROSS], results[GROUPS];
    ring<SLOTS> barriers;
};

DEVICE void feed(const product_plan &plan, product_memory &memory) {
    cursor ring = {memory.barriers};
    for (uint32_t number = blockIdx.x; number < plan.count; number += gridDim.x) {
        row_place rows = plan.rows(number, 0);
        int column = plan.first_column(number);
        for (int k = 0; k < plan.k; k += TILE) {
            uint32_t slot = ring.claim(sizeof memory.slots[0]);
            barrier &filled = ring.slots.filled[slot];
            for (int i = 0; i < GROUPS; i++)
                plan.a.load(memory.slots[slot][i], {rows.outer, rows.inner + i * TILE}, k, filled);
            for (int i = 0; i < ACROSS; i++)
                plan.b.load(memory.slots[slot][GROUPS + i], {rows.outer, column + i * TILE}, k, filled);
        }
    }
}

template <lines LINES> DEVICE void compute(const product_plan &plan, product_memory &memory, int group) {
    cursor ring = {memory.barriers};
    for (uint32_t number = blockIdx.x; number < plan.count; number += gridDim.x) {
        float sum[32 * ACROSS];
        ring.stream((plan.k + TILE - 1) / TILE, [&](uint32_t slot, int step) {
#pragma unroll
            for (int run = 0; run < 4; run++)
                multiply<T, LINES>(sum, memory.slots[slot][group].operand<LINES>(run),
                                   memory.slots[slot][GROUPS].operand<LINES>(run), step || run);
        });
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
__global__ void __launch_bounds__((GROUPS + 1) * GROUP, 1) multiply_batches(const __grid_constant__ product_plan plan) {
    auto &memory = shared_as<product_memory>();
    if (threadIdx.x == 0) memory.barriers.start(GROUPS);
    split_roles<GROUPS>([&](int warp) { warp ? void() : feed(plan, memory); },
                        [&](int group) { compute<LINES>(plan, memory, group); });
}

} // namespace

vk_outcome gemm(vk_launch *launch, const vk_gemm_args &args) {
    int64_t down = vk_ceil_div(args.m, GROUPS * TILE), across = vk_ceil_div(args.n, ACROSS * TILE),
            count = args.batch * down * across;
    bool fills_the_card = vk_min(args.m, args.n) > TILE / 2 && 2 * count > queue_of(launch).multiprocessors;
    if (args.out.dtype != VK_BFLOAT16 || (args.m | args.n | args.k) % 8 == 0 || !fills_the_card || count > 1 << 30)
        return VK_DECLINED;
    product_plan plan = {
        {}, {}, {}, (uint32_t)down, (uint32_t)across, (uint32_t)count, (int)args.n, (int)args.k, (float)args.alpha};
    vk_operand b = {args.b.data, args.b.dtype, {args.b.stride[0], args.b.stride[2], args.b.stride[1]}};
    if (!plan.a.start(args.a, args.batch, args.m, args.k) || !plan.b.start(b, args.batch, args.n, args.k) ||
        !plan.out.start(args.out, args.batch, args.m, args.n) || plan.a.planar != plan.b.planar)
        return VK_DECLINED;
    return run_resident<product_memory, GROUPS>(
        launch, plan.a.planar ? multiply_batches<ACROSS_K> : multiply_batches<ALONG_K>, count, plan);
}

} // namespace sm90
