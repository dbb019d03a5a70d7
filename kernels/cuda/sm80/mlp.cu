// A two-layer network in one kernel: 32 hidden units at a time go from one product's accumulator into the next product,
// and never reach global memory. They are rectified, or they are the gates of another input.
#include "candidates.cuh"
#include "squares.cuh"

namespace sm80 {
namespace {

constexpr int BLOCK_ROWS = 128;

// A warp has room for 32 rows and their results only up to a width of 128. Past that, two warps each make the hidden
// layer of 16 rows, pass it to each other, and make half of the outputs of all 32. Each weight that they read from
// shared memory then serves twice as many rows.
template <int DEPTH, bool GATED> struct mlp_shape {
    static constexpr bool PAIRED = DEPTH == 4;
    static constexpr int SHARERS = PAIRED ? 2 : 1, TILES = 2 / SHARERS, THREADS = BLOCK_ROWS / (16 * TILES) * WARP;
    static constexpr int PARTS = 2 * DEPTH / SHARERS; // squares across a warp's outputs
    static constexpr int SLOTS = DEPTH == 1 ? 3 : 2;

    // The second layer is a step behind the first.
    struct piece {
        slab<DEPTH> up;
        sheet<DEPTH * TILE, SIDE> down;
        uint4 input[2 * TILES][GATED ? THREADS : 1];
        uint4 passed[2][PAIRED ? THREADS : 1]; // the other warp's hidden units, for `down`
    };
};

template <int TILES> struct mlp_plan {
    vk_mlp_args args;
    vk_operand input;
    typename thread_rows<TILES>::tiling tiles;
    row_norm norm;
};

template <class T, int DEPTH, bool GATED> struct warp_mlp : mlp_shape<DEPTH, GATED> {
    using shape = mlp_shape<DEPTH, GATED>;
    using shape::PAIRED, shape::SHARERS, shape::TILES, shape::THREADS, shape::PARTS, shape::SLOTS;
    using piece = typename shape::piece;
    using rows_type = thread_rows<TILES>;

    const mlp_plan<TILES> &plan;
    const vk_mlp_args &args = plan.args;
    uint32_t x[TILES][DEPTH * TILE_WORDS], hidden[2][SIDE_WORDS];
    float y[PARTS][2][SIDE_FLOATS];

    // This warp's rows, and then those of the other in its pair.
    DEVICE rows_type rows_of(int sharer) const { return {plan.tiles, (int)args.inner, sharer}; }
    DEVICE int column_of(int part) const { return (threadIdx.x / WARP % SHARERS * PARTS + part) * SIDE; }

    DEVICE void go_up(piece &now, piece &next) {
        float sums[TILES][SIDE_FLOATS];
        typename rows_type::words input;
        now.up.template project<T>(sums, x);
        if (GATED) rows_type::take_units(input, [&](int row) { return now.input[row][threadIdx.x]; });
#pragma unroll
        for (int tile = 0; tile < TILES; tile++)
#pragma unroll
            for (int i = 0; i < SIDE_WORDS; i++) {
                float low = sums[tile][2 * i], high = sums[tile][2 * i + 1];
                float2 gated = GATED ? unpack_pair<T>(input[tile][i]) : float2{};
                hidden[tile][i] = GATED ? pack_pair<T>(gated.x * sigmoid_for<T>(low), gated.y * sigmoid_for<T>(high))
                                        : pack_rectified<T>(low, high);
            }
        for (int half = 0; half < 2 && PAIRED; half++) {
            const uint32_t *words = hidden[0] + 4 * half;
            next.passed[half][threadIdx.x ^ WARP] = {words[0], words[1], words[2], words[3]};
        }
    }

    DEVICE void go_down(piece &now) {
        for (int half = 0; half < 2 && PAIRED; half++) {
            uint4 unit = now.passed[half][threadIdx.x];
            for (int i = 0; i < 4; i++) hidden[1][4 * half + i] = (&unit.x)[i];
        }
#pragma unroll
        for (int part = 0; part < PARTS; part++)
            now.down.template multiply<T, 2>(
                {column_of(part)}, 0, [&](int tile) { return y[part][tile]; }, [&](int tile) { return hidden[tile]; });
    }

    DEVICE void run() {
        int units = (int)args.up.outputs, pieces = (units + SIDE - 1) / SIDE, outputs = (int)args.down.outputs;
        rows_type rows = rows_of(0);
        await_earlier_kernels();
        incoming_rows<TILES, DEPTH> incoming;
        incoming.start(rows, args.x, plan.norm.inputs, false);
        // The results start from the residual, so that the block waits for memory only once.
        typename rows_type::words residual[SHARERS][PARTS];
#pragma unroll
        for (int sharer = 0; sharer < SHARERS; sharer++) {
            row_start from = rows_of(sharer).start_in(args.residual);
#pragma unroll
            for (int part = 0; part < PARTS; part++)
                rows_of(sharer).load(residual[sharer][part], from, column_of(part), args.residual.data ? outputs : 0);
        }
        row_start input = GATED ? rows.start_in(plan.input) : row_start{nullptr, plan.input};
        auto weights = start_ring<piece, SLOTS>(pieces + 1, [&](piece &to, int step) {
            int present = step * SIDE < units - first_channel() ? rows.count : 0;
            for (int row = 0; row < 2 * TILES && GATED; row++)
                copy_row_unit(&to.input[row][threadIdx.x], input.at(row, step * SIDE + first_channel()), row < present);
            to.up.template fetch<THREADS>(args.up, step * SIDE);
            if (step) to.down.template fetch<THREADS>(args.down, 0, (step - 1) * SIDE);
        });
        incoming.template take<T>(x, plan.norm);
        piece &first = weights.take();
        go_up(first, weights.slot(weights.next));
#pragma unroll
        for (int part = 0; part < PARTS; part++)
#pragma unroll
            for (int tile = 0; tile < 2; tile++)
#pragma unroll
                for (int i = 0; i < SIDE_FLOATS; i++)
                    y[part][tile][i] = value_in<T>(residual[tile / TILES][part][tile % TILES], i);
#pragma unroll 1
        for (int step = 1;; step++) {
            piece &now = weights.take();
            go_down(now);
            if (step == pieces) break;
            go_up(now, weights.slot(weights.next));
        }
#pragma unroll
        for (int part = 0; part < PARTS; part++) add_biases(y[part], args.down, column_of(part));
#pragma unroll
        for (int sharer = 0; sharer < SHARERS; sharer++) {
            row_start out = rows_of(sharer).start_in(args.out);
#pragma unroll
            for (int part = 0; part < PARTS; part++)
                rows_of(sharer).template store<T>(out, column_of(part), outputs,
                                                  [&](int tile) { return y[part][sharer + tile]; });
        }
    }
};

template <class T, int DEPTH, bool GATED, class Shape = mlp_shape<DEPTH, GATED>>
__global__ void __launch_bounds__(Shape::THREADS, DEPTH == 4   ? 1
                                                  : DEPTH == 2 ? 2
                                                               : 3)
    apply_mlp(const __grid_constant__ mlp_plan<Shape::TILES> plan) {
    warp_mlp<T, DEPTH, GATED>{{}, plan}.run();
}

template <int DEPTH, bool GATED> vk_outcome run(vk_launch *launch, const vk_mlp_args &args, const vk_operand &input) {
    using shape = mlp_shape<DEPTH, GATED>;
    mlp_plan<shape::TILES> plan = {args, input};
    if (!plan.tiles.start(args.outer, args.inner)) return VK_DECLINED;
    plan.norm.start(args.up);
    auto kernel = args.x.dtype == VK_FLOAT16 ? apply_mlp<half, DEPTH, GATED> : apply_mlp<nv_bfloat16, DEPTH, GATED>;
    unsigned blocks = blocks_for(plan.tiles.count, shape::THREADS / WARP);
    return run_kernel(launch, kernel, {blocks, shape::THREADS, shape::SLOTS * sizeof(typename shape::piece), true},
                      plan);
}

template <bool GATED> vk_outcome run(vk_launch *launch, const vk_mlp_args &args, const vk_operand &input) {
    const vk_packed_layer &up = args.up, &down = args.down;
    int64_t width = vk_max(up.inputs, down.outputs);
    if (down.activation || down.normalize || (up.inputs | down.outputs) % 8 || width > 4 * TILE || !is_small(up) ||
        !is_small(down))
        return VK_DECLINED;
    for (const vk_operand *rows : {&args.x, &args.out, &args.residual, &input})
        if (!has_whole_units(*rows, args.outer, args.inner)) return VK_DECLINED;
    return (width <= TILE ? run<1, GATED> : width <= 2 * TILE ? run<2, GATED> : run<4, GATED>)(launch, args, input);
}

} // namespace

vk_outcome mlp(vk_launch *launch, const vk_mlp_args &args) {
    return args.up.activation == VK_ACT_RELU ? run<false>(launch, args, {}) : VK_DECLINED;
}

// One update, x + down(input · sigmoid(up(x))). The runtime divides longer chains.
vk_outcome chain(vk_launch *launch, const vk_chain_args &args) {
    const vk_packed_update &update = args.updates[0];
    if (args.count > 1 || args.layer.weight || !update.up.weight || !update.input.data || update.up.activation ||
        update.up.outputs % 8)
        return VK_DECLINED;
    return run<true>(launch, {args.outer, args.inner, update.up, update.down, args.x, args.out, args.x}, update.input);
}

} // namespace sm80
