// A two-layer network in one kernel: each piece of the hidden layer goes from one product's accumulator straight into
// the next product, and never reaches memory.
#include "tiles.cuh"

namespace sm90 {
namespace {

constexpr int GROUPS = 2;

struct mlp_plan {
    tiled_rows x, out, up, down;
    const float *up_bias, *down_bias;
    row_tiling<> rows;
    row_norm norm;
    int hidden;
    bool adds_x;
};

// DEPTH is the number of tiles across x. A slot holds that many: a group's rows, or some of the weights.
template <int DEPTH> struct mlp_memory {
    static constexpr int SLOTS = DEPTH == 4 ? 5 : 22 / DEPTH;
    static constexpr int PARTS = DEPTH == 1 ? 1 : 2, PIECE = PARTS * TILE; // of the hidden layer
    tile slots[SLOTS][DEPTH], rows[GROUPS][DEPTH];
    // Pieces in flight are at most one more than fit in the ring.
    static constexpr int BIASES = SLOTS / (2 * PARTS) + 2;
    alignas(16) float biases[BIASES][PIECE], down_bias[DEPTH * TILE];
    ring<SLOTS> barriers;
};

DEVICE uint32_t round_size() { return GROUPS * gridDim.x; }

template <int DEPTH> DEVICE void feed(const mlp_plan &plan, mlp_memory<DEPTH> &memory) {
    constexpr int PARTS = mlp_memory<DEPTH>::PARTS, PIECE = mlp_memory<DEPTH>::PIECE;
    cursor ring = {memory.barriers};
    uint32_t pieces = 0;
    for (uint32_t number = blockIdx.x; number < plan.rows.count; number += round_size()) {
        for (int group = 0; group < GROUPS; group++) {
            row_place at = plan.rows.place(number + group * gridDim.x);
            uint32_t slot = ring.claim(DEPTH * sizeof(tile));
            for (int k = 0; k < DEPTH; k++) plan.x.load(memory.slots[slot][k], at, k * TILE, ring.slots.filled[slot]);
        }
        for (int first = 0; first < plan.hidden; first += PIECE) {
            for (int part = 0; part < PARTS; part++) {
                uint32_t slot = ring.claim(DEPTH * sizeof(tile) + (part ? 0 : sizeof memory.biases[0]));
                barrier &filled = ring.slots.filled[slot];
                if (!part)
                    copy_in(memory.biases[pieces++ % memory.BIASES], plan.up_bias + first, sizeof memory.biases[0],
                            filled);
                for (int i = 0; i < DEPTH; i++)
                    plan.up.load(memory.slots[slot][i], {0, first + i % PARTS * TILE},
                                 (part * DEPTH + i) / PARTS * TILE, filled);
            }
            for (int part = 0; part < PARTS; part++) {
                uint32_t slot = ring.claim(DEPTH * sizeof(tile));
                for (int i = 0; i < DEPTH; i++)
                    plan.down.load(memory.slots[slot][i], {0, i * TILE}, first + part * TILE, ring.slots.filled[slot]);
            }
        }
    }
}

template <class T, int DEPTH> struct mlp_group {
    using memory_type = mlp_memory<DEPTH>;
    static constexpr int PARTS = memory_type::PARTS, PIECE = memory_type::PIECE;

    const mlp_plan &plan;
    memory_type &memory;
    int group;
    cursor<memory_type::SLOTS> ring = {memory.barriers};
    uint32_t pieces = 0;
    float y[32 * DEPTH];

    // Starts y from the bias and the residual, and leaves the normalized rows in shared memory.
    DEVICE void begin() {
        uint32_t x[DEPTH * TILE_WORDS];
        if (group == 1) ring.release(ring.take());
        uint32_t slot = ring.take();
        for (int k = 0; k < DEPTH; k++) memory.slots[slot][k].read(x + k * TILE_WORDS);
        ring.release_after_loads(slot);
        if (group == 0) ring.release(ring.take());
        start_from(y, memory.down_bias);
        if (plan.adds_x) add_words<T>(y, x);
        pin(y);
        pin(x);
        plan.norm.apply<T>(x, natural_channel);
        if (leads_group()) await_copies_out();
        sync_group(group);
        for (int k = 0; k < DEPTH; k++) memory.rows[group][k].write(x + k * TILE_WORDS);
        fence_shared_memory();
        sync_group(group);
    }

    // Issues products(slot, part) for each part, and releases each slot as soon as it has been read.
    template <class Products> DEVICE void over_parts(uint32_t slot, Products products) {
        begin_products();
        products(slot, 0);
        commit_products();
        if constexpr (PARTS == 2) {
            uint32_t second = ring.take();
            begin_products();
            products(second, 1);
            commit_products();
            await_products<1>();
            ring.release(slot);
            slot = second;
        }
        await_products();
        ring.release(slot);
    }

    DEVICE void add_piece() {
        float hidden[PIECE / 2];
        uint32_t first = ring.take(), active[PIECE / 4];
        start_from(hidden, memory.biases[pieces++ % memory.BIASES]);
        over_parts(first, [&](uint32_t slot, int part) {
#pragma unroll
            for (int run = 0; run < 4 * DEPTH / PARTS; run++)
                multiply<T>(hidden,
                            memory.rows[group][0].operand(run % 4) + (part * DEPTH / PARTS + run / 4) * sizeof(tile),
                            memory.slots[slot][0].operand(run % 4) + run / 4 * PARTS * sizeof(tile));
        });
        pin(hidden);
        fence_shared_memory(); // the biases' loads must precede the next copy
#pragma unroll
        for (int i = 0; i < PIECE / 4; i++) active[i] = pack_rectified<T>(hidden[2 * i], hidden[2 * i + 1]);
        pin(active);
        over_parts(ring.take(), [&](uint32_t slot, int part) {
#pragma unroll
            for (int run = 0; run < 4; run++)
                multiply<T>(y, active + part * TILE_WORDS + 4 * run, memory.slots[slot][0].operand(run));
        });
        pin(y);
    }

    DEVICE void finish(row_place at) {
#pragma unroll
        for (int k = 0; k < DEPTH; k++) {
            uint32_t words[TILE_WORDS];
            pack_all<T>(words, y + 32 * k);
            memory.rows[group][k].write(words);
        }
        fence_shared_memory();
        sync_group(group);
        for (int k = 0; k < DEPTH && leads_group(); k++) plan.out.store(at, k * TILE, memory.rows[group][k]);
    }

    DEVICE void run() {
        for (int i = threadIdx.x - GROUP; i < DEPTH * TILE; i += GROUPS * GROUP)
            memory.down_bias[i] = plan.down_bias[i];
        sync_groups<GROUPS>();
        uint32_t number = blockIdx.x + group * gridDim.x;
        for (; number < plan.rows.count; number += round_size()) {
            begin();
            for (int first = 0; first < plan.hidden; first += PIECE) add_piece();
            finish(plan.rows.place(number));
        }
        // In a last round that has no tile for this group, the slots still need its release.
        if (number - group * gridDim.x < plan.rows.count)
            for (int slot = 0; slot < GROUPS + 2 * plan.hidden / TILE; slot++) ring.release(ring.take());
        await_copies_out();
    }
};

template <class T, int DEPTH>
__global__ void __launch_bounds__((GROUPS + 1) * GROUP, 1) apply_mlp(const __grid_constant__ mlp_plan plan) {
    auto &memory = shared_as<mlp_memory<DEPTH>>();
    if (threadIdx.x == 0) memory.barriers.start(GROUPS);
    split_roles<GROUPS>([&](int warp) { warp ? void() : feed(plan, memory); },
                        [&](int group) {
                            mlp_group<T, DEPTH>{plan, memory, group}.run();
                        });
}

template <int DEPTH> vk_outcome run(vk_launch *launch, vk_dtype dtype, const mlp_plan &plan) {
    if (plan.hidden % mlp_memory<DEPTH>::PIECE) return VK_DECLINED;
    auto kernel = dtype == VK_FLOAT16 ? apply_mlp<half, DEPTH> : apply_mlp<nv_bfloat16, DEPTH>;
    return run_resident<mlp_memory<DEPTH>, GROUPS>(launch, kernel, plan.rows.count, plan);
}

} // namespace

vk_outcome mlp(vk_launch *launch, const vk_mlp_args &args) {
    const vk_packed_layer &up = args.up, &down = args.down;
    const vk_operand &x = args.x, &residual = args.residual;
    bool adds_x = residual.data == x.data && residual.stride[2] == x.stride[2] &&
                  (args.inner == 1 || residual.stride[1] == x.stride[1]) &&
                  (args.outer == 1 || residual.stride[0] == x.stride[0]);
    int64_t width = up.inputs;
    if (up.activation != VK_ACT_RELU || down.activation || down.normalize || down.outputs != width || is_planar(x) ||
        (residual.data && !adds_x))
        return VK_DECLINED;
    mlp_plan plan = {};
    plan.up_bias = static_cast<const float *>(up.bias);
    plan.down_bias = static_cast<const float *>(down.bias);
    plan.norm.start(up);
    plan.hidden = (int)up.outputs;
    plan.adds_x = adds_x;
    if (!plan.rows.start(args.outer, args.inner) || !plan.x.start(x, args.outer, args.inner, width) ||
        !plan.out.start(args.out, args.outer, args.inner, width) || !plan.up.start(up) || !plan.down.start(down))
        return VK_DECLINED;
    return width == TILE       ? run<1>(launch, x.dtype, plan)
           : width == 2 * TILE ? run<2>(launch, x.dtype, plan)
           : width == 4 * TILE ? run<4>(launch, x.dtype, plan)
                               : VK_DECLINED;
}

} // namespace sm90
