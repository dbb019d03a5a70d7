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

// What 32 outputs need.
template <int DEPTH, gating GATING> struct weight_slot {
    static constexpr int SLOTS = GATING == UNGATED ? 3 : 2, ROWS_PER_OUTPUT = GATING == GLU ? 2 : 1;
    slab<DEPTH, ROWS_PER_OUTPUT * SIDE> layers[GATING == GATE_LAYER ? 2 : 1];

    DEVICE void fetch(const vk_linear_args &args, int output) {
        layers[0].template fetch<THREADS>(args.layer, ROWS_PER_OUTPUT * output);
        if constexpr (GATING == GATE_LAYER) layers[1].template fetch<THREADS>(args.gate_layer, output);
    }
};

template <class T, int DEPTH, gating GATING>
__global__ void __launch_bounds__(THREADS, DEPTH == 4 || GATING != UNGATED ? 2 : 3)
    apply_layer(const __grid_constant__ linear_plan plan) {
    using slot_type = weight_slot<DEPTH, GATING>;
    const vk_linear_args &args = plan.args;
    int outputs = (int)args.layer.outputs, first = blockIdx.y * plan.span, end = min(first + plan.span, outputs);
    rows_type rows(plan.tiles, (int)args.inner);
    incoming_rows<TILES, DEPTH> incoming, incoming_gate;
    float scale[TILES][2];
    uint32_t x[TILES][DEPTH * TILE_WORDS], gate_x[TILES][DEPTH * TILE_WORDS];
    await_earlier_kernels();
    incoming.start(rows, args.x, plan.norm.inputs);
    if constexpr (GATING == GATE_LAYER) incoming_gate.start(rows, args.gate, plan.gate_norm.inputs);
    rows.load_scales(scale, args.scale);
    auto weights = start_ring<slot_type, slot_type::SLOTS>(
        (end - first + SIDE - 1) / SIDE, [&](slot_type &to, int step) { to.fetch(args, first + step * SIDE); });
    incoming.template take<T>(x, plan.norm);
    if constexpr (GATING == GATE_LAYER) incoming_gate.template take<T>(gate_x, plan.gate_norm);

    row_start out = rows.start_in(args.out), residuals = rows.start_in(args.residual);
    for (int column = first; column < end; column += SIDE) {
        float y[TILES][SIDE_FLOATS], gate[TILES][SIDE_FLOATS];
        rows_type::words residual, given_gate;
        if (args.residual.data) rows.load(residual, residuals, column, outputs);
        const slot_type &slot = weights.take();
        slot.layers[0].template project<T>(y, x, GATING == GLU ? square_rows(GLU_VALUES) : square_rows{});
        if constexpr (GATING == GLU) slot.layers[0].template project<T>(gate, x, GLU_GATES);
        if constexpr (GATING == GATE_LAYER) slot.layers[1].template project<T>(gate, gate_x);
        bool has_gate = GATING != GATE_LAYER && args.gate.data;
        if (has_gate) rows.load(given_gate, rows.start_in(args.gate), column, outputs);
        auto each_tile = [](auto change) { change(0), change(1); };
        if (GATING != GLU && args.layer.activation == VK_ACT_RELU) each_tile([&](int tile) { rectify(y[tile]); });
        if (GATING == GLU) each_tile([&](int tile) { apply_gates<T>(y[tile], gate[tile]); });
        if (args.scale.data) each_tile([&](int tile) { scale_rows(y[tile], scale[tile]); });
        if (GATING == GATE_LAYER) each_tile([&](int tile) { apply_gates<T>(y[tile], gate[tile]); });
        if (has_gate) each_tile([&](int tile) { apply_gates<T>(y[tile], given_gate[tile]); });
        if (args.residual.data) each_tile([&](int tile) { add_words<T>(y[tile], residual[tile]); });
        if (args.out.stride[2] != 1) rows.store_planes<T>(out, column, outputs, y);
        else rows.store<T>(out, column, outputs, [&](int tile) { return y[tile]; });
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
    using slot_type = weight_slot<DEPTH, GATING>;
    return run_kernel(launch, kernel, {grid, THREADS, slot_type::SLOTS * sizeof(slot_type), true}, plan);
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
