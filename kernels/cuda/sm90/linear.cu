// Linear layers of up to 256 inputs in one kernel. A group keeps 64 normalized rows in its registers, and the weights
// pass by, 64 outputs at a time, for all three groups.
#include "tiles.cuh"

namespace sm90 {
namespace {

constexpr int GROUPS = 3;

struct projection {
    tiled_rows input, weight;
    const float *bias;
    int packed_outputs;
    row_norm norm;

    bool start(const vk_linear_args &args, const vk_operand &x, const vk_packed_layer &layer) {
        bias = static_cast<const float *>(layer.bias);
        packed_outputs = (int)layer.packed_outputs;
        norm.start(layer);
        return input.start(x, args.outer, args.inner, layer.inputs) && weight.start(layer);
    }
};

struct linear_plan {
    projection main, second;
    tiled_rows out, gate, residual;
    row_tiling<> rows;
    vk_operand scale;
    int inner, outputs;
    bool relu;
};

// DEPTH is the number of tiles across the inputs.
template <int DEPTH> struct linear_memory {
    static constexpr int WEIGHTS = DEPTH == 4 ? 3 : 8 / DEPTH, INPUTS = DEPTH == 4 ? 4 : 5;
    tile weights[WEIGHTS][DEPTH], inputs[GROUPS][INPUTS], results[GROUPS];
    alignas(16) float biases[WEIGHTS][TILE];
    ring<WEIGHTS> weight_ring;
    ring<INPUTS> input_rings[GROUPS];
};

// Tiles are dealt to the blocks first and to their groups second, so that a short last round is spread evenly.
DEVICE uint32_t round_size() { return GROUPS * gridDim.x; }
DEVICE uint32_t first_tile(int group) { return group * gridDim.x + blockIdx.x; }

template <int DEPTH, gating GATING> DEVICE void feed_weights(const linear_plan &plan, linear_memory<DEPTH> &memory) {
    cursor ring = {memory.weight_ring};
    auto feed = [&](const projection &layer, int first) {
        int bias_bytes = sizeof(float) * max(min(layer.packed_outputs - first, TILE), 0);
        uint32_t slot = ring.claim(DEPTH * sizeof(tile) + bias_bytes);
        barrier &filled = ring.slots.filled[slot];
        for (int k = 0; k < DEPTH; k++) layer.weight.load(memory.weights[slot][k], {0, first}, k * TILE, filled);
        if (bias_bytes) copy_in(memory.biases[slot], layer.bias + first, bias_bytes, filled);
    };
    for (uint32_t number = first_tile(0); number < plan.rows.count; number += round_size())
        for (int column = 0; column < plan.outputs; column += TILE) {
            feed(plan.main, GATING == GLU ? 2 * column : column);
            if (GATING == GLU) feed(plan.main, 2 * column + TILE);
            if (GATING == GATE_LAYER) feed(plan.second, column);
        }
}

template <int DEPTH, gating GATING>
DEVICE void feed_inputs(const linear_plan &plan, linear_memory<DEPTH> &memory, int group) {
    cursor ring = {memory.input_rings[group]};
    for (uint32_t number = first_tile(group); number < plan.rows.count; number += round_size()) {
        row_place at = plan.rows.place(number);
        auto feed = [&](const tiled_rows &from, int channel) {
            uint32_t slot = ring.claim(sizeof(tile));
            from.load(memory.inputs[group][slot], at, channel, ring.slots.filled[slot]);
        };
        for (int k = 0; k < DEPTH; k++) feed(plan.main.input, k * TILE);
        for (int k = 0; k < DEPTH && GATING == GATE_LAYER; k++) feed(plan.second.input, k * TILE);
        for (int column = 0; column < plan.outputs; column += TILE) {
            if (plan.gate.present) feed(plan.gate, column);
            if (plan.residual.present) feed(plan.residual, column);
        }
    }
}

template <class T, int DEPTH, gating GATING> struct linear_group {
    using memory_type = linear_memory<DEPTH>;
    using row_words = uint32_t[DEPTH * TILE_WORDS];

    const linear_plan &plan;
    memory_type &memory;
    int group;
    cursor<memory_type::WEIGHTS> weights = {memory.weight_ring};
    cursor<memory_type::INPUTS> inputs = {memory.input_rings[group]};

    DEVICE void read_tile(uint32_t *words, const tiled_rows &from) {
        uint32_t slot = inputs.take();
        memory.inputs[group][slot].read(words, from.planar);
        inputs.release_after_loads(slot);
    }

    DEVICE void read_rows(row_words &x, const projection &layer) {
#pragma unroll
        for (int k = 0; k < DEPTH; k++) read_tile(x + k * TILE_WORDS, layer.input);
        layer.norm.apply<T>(x, natural_channel);
        pin(x);
    }

    DEVICE void project(float (&y)[32], const row_words &x) {
        uint32_t slot = weights.take();
        start_from(y, memory.biases[slot]);
        begin_products();
#pragma unroll
        for (int run = 0; run < 4 * DEPTH; run++)
            multiply<T>(y, x + 4 * run, memory.weights[slot][0].operand(run % 4) + run / 4 * sizeof(tile));
        commit_products();
        fence_shared_memory(); // the biases' loads must precede the next copy; here the products hide the wait
        await_products();
        pin(y);
        weights.release(slot);
    }

    // It gives half a tile.
    DEVICE void project_gated(float *y, const row_words &x) {
        float both[32];
        project(both, x);
        gate_runs<T>(y, both);
    }

    DEVICE void run_tile(row_place at) {
        const float scale[] = {scale_of(plan.scale, at, plan.inner, 0), scale_of(plan.scale, at, plan.inner, 1)};
        row_words x, gate_x;
        read_rows(x, plan.main);
        if constexpr (GATING == GATE_LAYER) read_rows(gate_x, plan.second);
        for (int column = 0; column < plan.outputs; column += TILE) {
            float y[32];
            uint32_t other[TILE_WORDS];
            if constexpr (GATING == GLU) project_gated(y, x), project_gated(y + 16, x);
            else project(y, x);
            if (plan.relu) rectify(y);
            if (plan.scale.data) scale_rows(y, scale);
            if constexpr (GATING == GATE_LAYER) {
                float gate[32];
                project(gate, gate_x);
                apply_gates<T>(y, gate);
            } else if (plan.gate.present) {
                read_tile(other, plan.gate);
                apply_gates<T>(y, other);
            }
            if (plan.residual.present) {
                read_tile(other, plan.residual);
                add_words<T>(y, other);
            }
            plan.out.store_through<T>(memory.results[group], group, at, column, y);
        }
    }

    DEVICE void run() {
        uint32_t number = first_tile(group);
        for (; number < plan.rows.count; number += round_size()) run_tile(plan.rows.place(number));
        // In a last round that has no tile for this group, the weights still need its release.
        if (number - group * gridDim.x < plan.rows.count)
            for (int column = 0; column < plan.outputs; column += TILE)
                for (int part = 0; part < (GATING == UNGATED ? 1 : 2); part++) weights.release(weights.take());
        await_copies_out();
    }
};

template <class T, int DEPTH, gating GATING>
__global__ void __launch_bounds__((GROUPS + 1) * GROUP, 1) apply_layer(const __grid_constant__ linear_plan plan) {
    auto &memory = shared_as<linear_memory<DEPTH>>();
    if (threadIdx.x < GROUPS) memory.input_rings[threadIdx.x].start(1);
    if (threadIdx.x == WARP) memory.weight_ring.start(GROUPS);
    if (threadIdx.x == 2 * WARP)
        for (const tiled_rows *rows : {&plan.main.input, &plan.main.weight, &plan.second.input, &plan.second.weight,
                                       &plan.out, &plan.gate, &plan.residual})
            rows->prepare();
    split_roles<GROUPS>(
        [&](int warp) {
            warp < GROUPS ? feed_inputs<DEPTH, GATING>(plan, memory, warp) : feed_weights<DEPTH, GATING>(plan, memory);
        },
        [&](int group) {
            linear_group<T, DEPTH, GATING>{plan, memory, group}.run();
        });
}

template <int DEPTH, gating GATING>
vk_outcome run(vk_launch *launch, const vk_linear_args &args, const linear_plan &plan) {
    auto kernel =
        args.x.dtype == VK_FLOAT16 ? apply_layer<half, DEPTH, GATING> : apply_layer<nv_bfloat16, DEPTH, GATING>;
    return run_resident<linear_memory<DEPTH>, GROUPS>(launch, kernel, plan.rows.count, plan);
}

} // namespace

vk_outcome linear(vk_launch *launch, const vk_linear_args &args) {
    const vk_packed_layer &layer = args.layer, &gate_layer = args.gate_layer;
    bool two_layers = gate_layer.weight;
    linear_plan plan = {};
    plan.scale = args.scale;
    plan.inner = (int)args.inner;
    plan.outputs = (int)layer.outputs;
    plan.relu = layer.activation == VK_ACT_RELU;
    auto like_result = [&](tiled_rows &rows, const vk_operand &x) {
        return rows.start(x, args.outer, args.inner, layer.outputs);
    };
    if (!plan.rows.start(args.outer, args.inner) || !plan.main.start(args, args.x, layer) ||
        !plan.out.start_result(args.out, args.outer, args.inner, layer.outputs) ||
        !like_result(plan.residual, args.residual) ||
        !(two_layers ? plan.second.start(args, args.gate, gate_layer) : like_result(plan.gate, args.gate)))
        return VK_DECLINED;
    return by_depth_and_gating(args, [&](auto depth, auto gates) {
        return run<decltype(depth)::value, decltype(gates)::value>(launch, args, plan);
    });
}

} // namespace sm90
