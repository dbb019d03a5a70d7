// A two-layer network in one kernel: 32 hidden units at a time go from one product's accumulator into the next product,
// and never reach global memory. They are rectified, or they are the gates of another input. A rectified network may
// follow a gated one, as a transition follows attention.
#include "candidates.cuh"
#include "squares.cuh"

namespace sm80 {
namespace {

constexpr int BLOCK_ROWS = 128;

enum update_kinds { ONE_RECTIFIED, ONE_GATED, GATED_THEN_RECTIFIED };

// A warp has room for 32 rows and their results only up to a width of 128. Past that, two warps each make the hidden
// layer of 16 rows, pass it to each other, and make half of the outputs of all 32. Each weight that they read from
// shared memory then serves twice as many rows.
template <int DEPTH> struct mlp_shape {
    static constexpr bool PAIRED = DEPTH == 4;
    static constexpr int SHARERS = PAIRED ? 2 : 1, TILES = 2 / SHARERS, THREADS = BLOCK_ROWS / (16 * TILES) * WARP;
    static constexpr int PARTS = 2 * DEPTH / SHARERS; // squares across a warp's outputs
    static constexpr int SLOTS = DEPTH == 1 ? 3 : 2;
    static constexpr int BLOCKS = PAIRED ? 1 : 4 - DEPTH; // on a multiprocessor

    // The second layer is a step behind the first.
    template <bool GATED> struct piece {
        slab<DEPTH> up;
        sheet<DEPTH * TILE, SIDE> down;
        uint4 input[2 * TILES][GATED ? THREADS : 1];
        uint4 passed[2][PAIRED ? THREADS : 1]; // the other warp's hidden units, for `down`
    };
};

struct update_plan {
    vk_packed_layer up, down;
    vk_operand input;
    row_norm norm;
};

template <int DEPTH> struct mlp_plan {
    update_plan updates[2];
    vk_operand x, out, residual;
    typename thread_rows<mlp_shape<DEPTH>::TILES>::tiling tiles;
    int inner;
};

template <class T, int DEPTH> struct warp_mlp : mlp_shape<DEPTH> {
    using shape = mlp_shape<DEPTH>;
    using shape::PAIRED, shape::SHARERS, shape::TILES, shape::THREADS, shape::PARTS, shape::SLOTS;
    template <bool GATED> using piece = typename shape::template piece<GATED>;
    using rows_type = thread_rows<TILES>;

    const mlp_plan<DEPTH> &plan;
    uint32_t x[TILES][DEPTH * TILE_WORDS], hidden[2][SIDE_WORDS];
    float y[PARTS][2][SIDE_FLOATS];

    // This warp's rows, and then those of the other in its pair.
    DEVICE rows_type rows_of(int sharer) const { return {plan.tiles, plan.inner, sharer}; }
    DEVICE int column_of(int part) const { return (threadIdx.x / WARP % SHARERS * PARTS + part) * SIDE; }

    template <bool GATED, class Ring> DEVICE void go_up(piece<GATED> &now, const Ring &weights) {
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
            weights.slot(weights.next).passed[half][threadIdx.x ^ WARP] = {words[0], words[1], words[2], words[3]};
        }
    }

    template <bool GATED> DEVICE void go_down(piece<GATED> &now) {
        for (int half = 0; half < 2 && PAIRED; half++) {
            uint4 unit = now.passed[half][threadIdx.x];
            for (int i = 0; i < 4; i++) hidden[1][4 * half + i] = (&unit.x)[i];
        }
#pragma unroll
        for (int part = 0; part < PARTS; part++)
            now.down.template multiply<T, 2>(
                {column_of(part)}, 0, [&](int tile) { return y[part][tile]; }, [&](int tile) { return hidden[tile]; });
    }

    // Adds an update to y. make_x() runs while the first weights are on their way, and make_y() after their product.
    template <bool GATED, class MakeX, class MakeY>
    DEVICE void add(const update_plan &update, MakeX make_x, MakeY make_y) {
        int units = (int)update.up.outputs, pieces = (units + SIDE - 1) / SIDE;
        rows_type rows = rows_of(0);
        row_start input = GATED ? rows.start_in(update.input) : row_start{nullptr, update.input};
        auto weights = start_ring<piece<GATED>, SLOTS>(pieces + 1, [&](piece<GATED> &to, int step) {
            int present = step * SIDE < units - first_channel() ? rows.count : 0;
            for (int row = 0; row < 2 * TILES && GATED; row++)
                copy_row_unit(&to.input[row][threadIdx.x], input.at(row, step * SIDE + first_channel()), row < present);
            to.up.template fetch<THREADS>(update.up, step * SIDE);
            if (step) to.down.template fetch<THREADS>(update.down, 0, (step - 1) * SIDE);
        });
        make_x();
        go_up<GATED>(weights.take(), weights);
        make_y();
#pragma unroll 1
        for (int step = 1;; step++) {
            piece<GATED> &now = weights.take();
            go_down<GATED>(now);
            if (step == pieces) break;
            go_up<GATED>(now, weights);
        }
#pragma unroll
        for (int part = 0; part < PARTS; part++) add_biases(y[part], update.down, column_of(part));
    }

    // The results start from the residual, so that the block waits for memory only once.
    template <bool GATED> DEVICE void add_first(const update_plan &update) {
        incoming_rows<TILES, DEPTH> incoming;
        incoming.start(rows_of(0), plan.x, update.norm.inputs, false);
        typename rows_type::words residual[SHARERS][PARTS];
        int outputs = plan.residual.data ? (int)update.down.outputs : 0;
#pragma unroll
        for (int sharer = 0; sharer < SHARERS; sharer++) {
            row_start from = rows_of(sharer).start_in(plan.residual);
#pragma unroll
            for (int part = 0; part < PARTS; part++)
                rows_of(sharer).load(residual[sharer][part], from, column_of(part), outputs);
        }
        auto make_y = [&] {
#pragma unroll
            for (int part = 0; part < PARTS; part++)
#pragma unroll
                for (int i = 0; i < 2 * SIDE_FLOATS; i++) {
                    int tile = i / SIDE_FLOATS;
                    y[part][tile][i % SIDE_FLOATS] =
                        value_in<T>(residual[tile / TILES][part][tile % TILES], i % SIDE_FLOATS);
                }
        };
        add<GATED>(
            update, [&] { incoming.template take<T>(x, update.norm); }, make_y);
    }

    // Each warp of a pair has half of the other's channels. They cross in the slot that the ring does not use yet.
    DEVICE void gather_own_rows() {
        using crossing = uint4[2 * PARTS][THREADS];
        static_assert(sizeof(crossing) <= sizeof(piece<false>));
        auto &units = reinterpret_cast<crossing &>(ring_slot<piece<false>>(SLOTS - 1));
#pragma unroll
        for (int i = 0; i < 2 * PARTS; i++) {
            uint32_t words[4];
            pack_all<T>(words, y[i / 2][1] + i % 2 * 8);
            units[i][threadIdx.x ^ WARP] = {words[0], words[1], words[2], words[3]};
        }
        __syncthreads();
        bool is_second = column_of(0);
#pragma unroll
        for (int i = 0; i < 2 * PARTS; i++) {
            uint4 other = units[i][threadIdx.x];
            uint32_t own[4];
            pack_all<T>(own, y[i / 2][0] + i % 2 * 8);
#pragma unroll
            for (int j = 0; j < 4; j++) {
                x[0][4 * i + j] = is_second ? (&other.x)[j] : own[j];
                x[0][4 * (2 * PARTS + i) + j] = is_second ? own[j] : (&other.x)[j];
            }
        }
    }

    DEVICE void normalize_results(const row_norm &norm) {
        if constexpr (PAIRED) {
            gather_own_rows();
            norm.apply<T>(x[0], square_channel);
        } else {
#pragma unroll
            for (int tile = 0; tile < TILES; tile++) {
                float row[PARTS * SIDE_FLOATS];
#pragma unroll
                for (int i = 0; i < PARTS * SIDE_FLOATS; i++) row[i] = y[i / SIDE_FLOATS][tile][i % SIDE_FLOATS];
                norm.apply<T>(x[tile], row, square_channel);
            }
        }
    }

    // The rows stay in float32 from one update to the next.
    DEVICE void add_second(const update_plan &update) {
        __syncthreads(); // its ring lies where the first's did
        add<false>(
            update, [&] { normalize_results(update.norm); }, [] {});
    }

    template <update_kinds KINDS> DEVICE void run() {
        await_earlier_kernels();
        add_first<KINDS != ONE_RECTIFIED>(plan.updates[0]);
        if (KINDS == GATED_THEN_RECTIFIED) add_second(plan.updates[1]);
#pragma unroll
        for (int sharer = 0; sharer < SHARERS; sharer++) {
            row_start out = rows_of(sharer).start_in(plan.out);
#pragma unroll
            for (int part = 0; part < PARTS; part++)
                rows_of(sharer).template store<T>(out, column_of(part), (int)plan.updates[0].down.outputs,
                                                  [&](int tile) { return y[part][sharer + tile]; });
        }
    }
};

template <class T, int DEPTH, update_kinds KINDS>
__global__ void __launch_bounds__(mlp_shape<DEPTH>::THREADS, mlp_shape<DEPTH>::BLOCKS)
    apply_mlp(const __grid_constant__ mlp_plan<DEPTH> plan) {
    warp_mlp<T, DEPTH>{{}, plan}.template run<KINDS>();
}

template <int DEPTH, update_kinds KINDS>
vk_outcome run(vk_launch *launch, const vk_chain_args &args, const vk_operand &residual) {
    using shape = mlp_shape<DEPTH>;
    mlp_plan<DEPTH> plan = {{}, args.x, args.out, residual, {}, (int)args.inner};
    if (!plan.tiles.start(args.outer, args.inner)) return VK_DECLINED;
    for (int i = 0; i < args.count; i++) {
        const vk_packed_update &update = args.updates[i];
        plan.updates[i] = {update.up, update.down, update.input};
        plan.updates[i].norm.start(update.up);
    }
    auto kernel = args.x.dtype == VK_FLOAT16 ? apply_mlp<half, DEPTH, KINDS> : apply_mlp<nv_bfloat16, DEPTH, KINDS>;
    size_t bytes = shape::SLOTS * sizeof(typename shape::template piece<KINDS != ONE_RECTIFIED>);
    return run_kernel(launch, kernel,
                      {blocks_for(plan.tiles.count, shape::THREADS / WARP), shape::THREADS, bytes, true}, plan);
}

template <update_kinds KINDS> vk_outcome run(vk_launch *launch, const vk_chain_args &args, const vk_operand &residual) {
    auto whole = [&](const vk_operand &rows) { return has_whole_units(rows, args.outer, args.inner); };
    int64_t inputs = args.updates[0].up.inputs, outputs = args.updates[0].down.outputs, width = vk_max(inputs, outputs);
    if ((inputs | outputs) % 8 || width > 4 * TILE || !whole(args.x) || !whole(args.out) || !whole(residual))
        return VK_DECLINED;
    for (int i = 0; i < args.count; i++) {
        const auto &[up, down, gate, input] = args.updates[i];
        if (down.activation || down.normalize || !is_small(up) || !is_small(down) || !whole(input)) return VK_DECLINED;
    }
    return (width <= TILE ? run<1, KINDS> : width <= 2 * TILE ? run<2, KINDS> : run<4, KINDS>)(launch, args, residual);
}

bool is_rectified(const vk_packed_update &update) { return !update.input.data && update.up.activation == VK_ACT_RELU; }

bool is_gated(const vk_packed_update &update) {
    return update.input.data && update.up.weight && !update.up.activation && update.up.outputs % 8 == 0;
}

} // namespace

vk_outcome mlp(vk_launch *launch, const vk_mlp_args &args) {
    vk_chain_args one = {args.outer, args.inner, 1, {{args.up, args.down}}, {}, args.x, args.out};
    return is_rectified(one.updates[0]) ? run<ONE_RECTIFIED>(launch, one, args.residual) : VK_DECLINED;
}

// The runtime divides any other chain.
vk_outcome chain(vk_launch *launch, const vk_chain_args &args) {
    if (args.layer.weight || !is_gated(args.updates[0])) return VK_DECLINED;
    if (args.count == 1) return run<ONE_GATED>(launch, args, args.x);
    return args.count == 2 && is_rectified(args.updates[1]) ? run<GATED_THEN_RECTIFIED>(launch, args, args.x)
                                                            : VK_DECLINED;
}

} // namespace sm80
