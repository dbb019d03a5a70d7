// A two-layer network in one kernel: 32 hidden units at a time go from one product's accumulator straight into the next
// product, and never reach memory.
#include "candidates.cuh"
#include "squares.cuh"

namespace sm80 {
namespace {

constexpr int BLOCK_ROWS = 128;

// A warp holds its rows and their results, so the widest have half as many.
template <int DEPTH> constexpr int TILES = DEPTH == 4 ? 1 : 2;
template <int DEPTH> constexpr int THREADS = BLOCK_ROWS / (16 * TILES<DEPTH>)*WARP;

template <int DEPTH> struct mlp_plan {
    vk_mlp_args args;
    typename thread_rows<TILES<DEPTH>>::tiling tiles;
    row_norm norm;
};

template <int DEPTH> struct piece {
    slab<DEPTH> up;
    square down[2 * DEPTH];
};

template <class T, int DEPTH>
__global__ void __launch_bounds__(THREADS<DEPTH>, 4 / DEPTH - (DEPTH == 1))
    apply_mlp(const __grid_constant__ mlp_plan<DEPTH> plan) {
    constexpr int HEIGHT = TILES<DEPTH>;
    const vk_mlp_args &args = plan.args;
    int pieces = ((int)args.up.outputs + SIDE - 1) / SIDE, outputs = (int)args.down.outputs;
    auto weights = start_ring<piece<DEPTH>, SLOTS>(pieces, [&](piece<DEPTH> &to, int step) {
        to.up.template fetch<THREADS<DEPTH>>(args.up, step * SIDE);
        fetch_squares<THREADS<DEPTH>, 2 * DEPTH, true>(to.down, args.down, 0, step * SIDE);
    });
    thread_rows<HEIGHT> rows(plan.tiles, (int)args.inner);
    uint32_t x[HEIGHT][DEPTH * TILE_WORDS];
    float y[2 * DEPTH][HEIGHT][SIDE_FLOATS] = {};
    rows.template load_rows<T>(x, args.x, plan.norm);
#pragma unroll 1
    for (int step = 0; step < pieces; step++) {
        const piece<DEPTH> &next = weights.take();
        float hidden[HEIGHT][SIDE_FLOATS];
        uint32_t active[HEIGHT][SIDE_WORDS];
        next.up.template project<T>(hidden, x);
#pragma unroll
        for (int i = 0; i < HEIGHT * SIDE_WORDS; i++) {
            const float *pair = hidden[i / SIDE_WORDS] + i % SIDE_WORDS * 2;
            active[i / SIDE_WORDS][i % SIDE_WORDS] = pack_rectified<T>(pair[0], pair[1]);
        }
#pragma unroll
        for (int part = 0; part < 2 * DEPTH; part++)
            next.down[part].template multiply<T, HEIGHT>([&](int tile) { return y[part][tile]; },
                                                         [&](int tile) { return active[tile]; });
    }
    // All the loads come before the first store, which they could not pass.
    uint32_t residual[2 * DEPTH][HEIGHT][SIDE_WORDS];
#pragma unroll
    for (int part = 0; part < 2 * DEPTH; part++) {
        rows.load(residual[part], args.residual, part * SIDE, args.residual.data ? outputs : 0);
        for (auto &tile : y[part]) add_biases(tile, args.down, part * SIDE);
    }
#pragma unroll
    for (int part = 0; part < 2 * DEPTH; part++) {
        for (int tile = 0; tile < HEIGHT; tile++) add_words<T>(y[part][tile], residual[part][tile]);
        rows.template store<T>(args.out, part * SIDE, outputs, [&](int tile) { return y[part][tile]; });
    }
}

template <int DEPTH> vk_outcome run(vk_launch *launch, const vk_mlp_args &args) {
    mlp_plan<DEPTH> plan = {args};
    if (!plan.tiles.start(args.outer, args.inner)) return VK_DECLINED;
    plan.norm.start(args.up);
    auto kernel = args.x.dtype == VK_FLOAT16 ? apply_mlp<half, DEPTH> : apply_mlp<nv_bfloat16, DEPTH>;
    unsigned blocks = blocks_for(plan.tiles.count, THREADS<DEPTH> / WARP);
    return run_kernel(launch, kernel, {blocks, THREADS<DEPTH>, SLOTS * sizeof(piece<DEPTH>)}, plan);
}

} // namespace

vk_outcome mlp(vk_launch *launch, const vk_mlp_args &args) {
    const vk_packed_layer &up = args.up, &down = args.down;
    int64_t width = vk_max(up.inputs, down.outputs);
    if (up.activation != VK_ACT_RELU || down.activation || down.normalize || (up.inputs | down.outputs) % 8 ||
        width > 4 * TILE || !is_small(up) || !is_small(down))
        return VK_DECLINED;
    for (const vk_operand *rows : {&args.x, &args.out, &args.residual})
        if (!has_whole_units(*rows, args.outer, args.inner)) return VK_DECLINED;
    return width <= TILE ? run<1>(launch, args) : width <= 2 * TILE ? run<2>(launch, args) : run<4>(launch, args);
}

} // namespace sm80
