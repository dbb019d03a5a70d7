// Linear layers of up to 256 inputs in one kernel. A warp keeps 32 normalized rows in its registers, and the weights
// pass by, 32 outputs at a time, for the whole block.
#include "candidates.cuh"
#include "squares.cuh"

namespace sm80 {
namespace {

constexpr int WARPS = 4, THREADS = WARPS * WARP, TILES = 2;
using rows_type = thread_rows<TILES>;

struct linear_plan {
    vk_linear_args args;
    rows_type::tiling tiles;
    row_norm norm, gate_norm;
    int span; // of the outputs, for one block
};

template <class T, int DEPTH, gating GATING>
__global__ void __launch_bounds__(THREADS, DEPTH == 4 || GATING != UNGATED ? 2 : 3)
    apply_layer(const __grid_constant__ linear_plan plan) {
    constexpr int PRODUCTS = GATING == UNGATED ? 1 : 2;
    const vk_linear_args &args = plan.args;
    int outputs = (int)args.layer.outputs, first = blockIdx.y * plan.span, end = min(first + plan.span, outputs);
    auto weights = start_ring<slab<DEPTH>, SLOTS>((end - first + SIDE - 1) / SIDE * PRODUCTS, [&](auto &to, int step) {
        bool gates = step % PRODUCTS;
        to.template fetch<THREADS>(GATING == GATE_LAYER && gates ? args.gate_layer : args.layer,
                                   first + step / PRODUCTS * SIDE, GATING != GLU ? ALL_ROWS : (gates ? GATES : VALUES));
    });
    rows_type rows(plan.tiles, (int)args.inner);
    float scale[TILES][2];
    uint32_t x[TILES][DEPTH * TILE_WORDS], gate_x[TILES][DEPTH * TILE_WORDS];
    rows.load_scales(scale, args.scale);
    rows.load_rows<T>(x, args.x, plan.norm);
    if constexpr (GATING == GATE_LAYER) rows.load_rows<T>(gate_x, args.gate, plan.gate_norm);

    for (int column = first; column < end; column += SIDE) {
        float y[TILES][SIDE_FLOATS], gate[TILES][SIDE_FLOATS];
        rows_type::words residual, given_gate;
        if (args.residual.data) rows.load(residual, args.residual, column, outputs);
        weights.take().template project<T>(y, x);
        if constexpr (GATING != UNGATED) weights.take().template project<T>(gate, GATING == GLU ? x : gate_x);
        bool has_gate = GATING != GATE_LAYER && args.gate.data;
        if (has_gate) rows.load(given_gate, args.gate, column, outputs);
#pragma unroll
        for (int tile = 0; tile < TILES; tile++) {
            if (args.layer.activation == VK_ACT_RELU) rectify(y[tile]);
            if (GATING == GLU) apply_gates<T>(y[tile], gate[tile]);
            if (args.scale.data) scale_rows(y[tile], scale[tile]);
            if (GATING == GATE_LAYER) apply_gates<T>(y[tile], gate[tile]);
            if (has_gate) apply_gates<T>(y[tile], given_gate[tile]);
            if (args.residual.data) add_words<T>(y[tile], residual[tile]);
        }
        rows.store<T>(args.out, column, outputs, [&](int tile) { return y[tile]; });
    }
}

template <int DEPTH, gating GATING> vk_outcome run(vk_launch *launch, linear_plan &plan) {
    // Where the rows are too few to fill the card, blocks also divide the outputs.
    int64_t blocks = vk_ceil_div(plan.tiles.count, WARPS), outputs = plan.args.layer.outputs;
    int64_t parts = vk_max(2 * queue_of(launch).multiprocessors / blocks, 1);
    plan.span = (int)vk_round_up(vk_ceil_div(outputs, parts), SIDE);
    auto kernel =
        plan.args.x.dtype == VK_FLOAT16 ? apply_layer<half, DEPTH, GATING> : apply_layer<nv_bfloat16, DEPTH, GATING>;
    dim3 grid((unsigned)blocks, (unsigned)vk_ceil_div(outputs, plan.span));
    return run_kernel(launch, kernel, {grid, THREADS, SLOTS * sizeof(slab<DEPTH>)}, plan);
}

} // namespace

vk_outcome linear(vk_launch *launch, const vk_linear_args &args) {
    const vk_packed_layer &layer = args.layer, &gate_layer = args.gate_layer;
    auto whole = [&](const vk_operand &x, bool planar) { return has_whole_units(x, args.outer, args.inner, planar); };
    bool has_padding = args.inner > 1 && args.out.stride[1] >= vk_round_up(layer.outputs, 8);
    bool ends_fit = layer.outputs % 8 == 0 || ((has_padding || is_planar(args.out)) && !args.residual.data &&
                                               (!args.gate.data || gate_layer.weight));
    linear_plan plan = {args};
    if ((layer.inputs | gate_layer.inputs) % 8 || !ends_fit || !is_small(layer) || !whole(args.x, true) ||
        !whole(args.out, true) || !whole(args.residual, false) || !whole(args.gate, gate_layer.weight) ||
        !plan.tiles.start(args.outer, args.inner))
        return VK_DECLINED;
    plan.norm.start(layer);
    plan.gate_norm.start(gate_layer);
    return by_depth_and_gating(args, [&](auto depth, auto gates) {
        return run<decltype(depth)::value, decltype(gates)::value>(launch, plan);
    });
}

} // namespace sm80
