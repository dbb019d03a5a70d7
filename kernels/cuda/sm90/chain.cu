// Residual updates and the projection after them, in one kernel. A group keeps 64 rows on chip throughout, and each
// piece of a hidden layer goes from one product's accumulator straight into the next product.
#include "tiles.cuh"

namespace sm90 {
namespace {

struct layer_plan {
    tiled_rows weight;
    const float *bias;
    int packed_outputs;
    row_norm norm;

    bool start(const vk_packed_layer &layer) {
        bias = static_cast<const float *>(layer.bias);
        packed_outputs = (int)layer.packed_outputs;
        if (layer.weight) norm.start(layer);
        return layer.packed_outputs < 1 << 30 && weight.start(layer);
    }
};

// What goes into `down`, and what multiplies its result: see vk_update.
enum update_kind { RECTIFIED, GATED_INPUT, GATED_OUTPUT };

struct update_plan {
    layer_plan up, down; // with GATED_OUTPUT, `up` is the gate
    tiled_rows input;
    update_kind kind;
    int input_outer_step; // 0 where the input is broadcast along outer
};

struct chain_plan {
    tiled_rows x, out, projected;
    update_plan updates[VK_MAX_UPDATES];
    layer_plan layer;
    row_tiling<> rows;
    vk_operand scale;
    int count, inner, slots_per_round;
    int wide_outputs; // so many of the projection's are made two tiles at a time
    float share_of_x; // 0 for an mlp with no residual
    bool glu;
};

// DEPTH is the number of tiles across x. A slot holds that many: a group's rows, or some of the weights.
template <int DEPTH> struct chain_shape {
    // A group spends most of its time between products, so there are as many as the registers allow.
    static constexpr int GROUPS = DEPTH == 4 ? 2 : 3, SLOTS = DEPTH == 4 ? 5 : 18 / DEPTH, STAGING = DEPTH == 4 ? 4 : 3;
    // The tiles across a piece of a hidden layer. A piece of any layer's outputs takes a slot of weights for each tile.
    static constexpr int HIDDEN_PARTS = DEPTH == 4 ? 2 : 1;

    static DEVICE uint32_t round_size() { return GROUPS * gridDim.x; }
};

template <int DEPTH> struct chain_memory : chain_shape<DEPTH> {
    using shape = chain_shape<DEPTH>;
    tile slots[shape::SLOTS][DEPTH];
    // Results on their way out. The widest rows leave no registers for their normalized copy, which lies here too.
    tile staging[shape::GROUPS][shape::STAGING];
    ring<shape::SLOTS> barriers;
};

template <int DEPTH> struct chain_feeder {
    using shape = chain_shape<DEPTH>;

    const chain_plan &plan;
    chain_memory<DEPTH> &memory;
    cursor<shape::SLOTS> ring = {memory.barriers};
    row_place places[shape::GROUPS];

    DEVICE void feed_rows(const tiled_rows &from, int channel, int tiles, int outer_step = 1) {
#pragma unroll
        for (row_place at : places) {
            uint32_t slot = ring.claim(tiles * sizeof(tile));
            for (int k = 0; k < tiles; k++)
                from.load(memory.slots[slot][k], {at.outer * outer_step, at.inner}, channel + k * TILE,
                          ring.slots.filled[slot]);
        }
    }

    // corner(part, i) is the first input and the first output of a slot's tile i.
    template <int PARTS, class Corner> DEVICE void feed_weights(const layer_plan &layer, Corner corner) {
#pragma unroll 1
        for (int part = 0; part < PARTS; part++) {
            uint32_t slot = ring.claim(DEPTH * sizeof(tile));
#pragma unroll
            for (int i = 0; i < DEPTH; i++)
                copy_in(&memory.slots[slot][i], layer.weight.map, corner(part, i), ring.slots.filled[slot]);
        }
    }

    template <int PARTS> DEVICE void feed_outputs(const layer_plan &layer, int first) {
        feed_weights<PARTS>(layer, [&](int part, int i) {
            return int3{(part * DEPTH + i) / PARTS * TILE, first + i % PARTS * TILE};
        });
    }

    DEVICE void feed_gated_output(const update_plan &update) {
        feed_outputs<DEPTH>(update.up, 0);
        feed_rows(update.input, 0, DEPTH, update.input_outer_step);
        feed_outputs<DEPTH>(update.down, 0);
    }

    DEVICE void feed_two_layers(const update_plan &update) {
        constexpr int PARTS = shape::HIDDEN_PARTS;
        for (int first = 0; first < update.up.packed_outputs; first += PARTS * TILE) {
            feed_outputs<PARTS>(update.up, first);
            if (update.kind == GATED_INPUT) feed_rows(update.input, first, PARTS, update.input_outer_step);
            feed_weights<PARTS>(update.down, [&](int part, int i) { return int3{first + part * TILE, i * TILE}; });
        }
    }

    DEVICE void run() {
        for (uint32_t number = blockIdx.x; number < plan.rows.count; number += shape::round_size()) {
#pragma unroll
            for (int group = 0; group < shape::GROUPS; group++)
                places[group] = plan.rows.place(number + group * gridDim.x);
            feed_rows(plan.x, 0, DEPTH);
#pragma unroll 1
            for (int i = 0; i < plan.count; i++)
                DEPTH < 4 && plan.updates[i].kind == GATED_OUTPUT ? feed_gated_output(plan.updates[i])
                                                                  : feed_two_layers(plan.updates[i]);
            int first = 0;
            for (; DEPTH > 1 && first < plan.wide_outputs; first += 2 * TILE) feed_outputs<2>(plan.layer, first);
            for (; first < plan.layer.packed_outputs; first += TILE) feed_outputs<1>(plan.layer, first);
        }
    }
};

template <class T, int DEPTH> struct chain_group {
    using shape = chain_shape<DEPTH>;
    using row_words = uint32_t[DEPTH * TILE_WORDS];
    static constexpr bool STAGES_ROWS = DEPTH == 4;

    const chain_plan &plan;
    chain_memory<DEPTH> &memory;
    int group;
    cursor<shape::SLOTS> ring = {memory.barriers};
    uint32_t next_staging = 0;
    float y[32 * DEPTH]; // the rows
    row_words x;         // the same, packed or normalized

    DEVICE void pass_over(int slots) {
#pragma unroll 1
        for (int i = 0; i < slots; i++) ring.release(ring.take());
    }

    // Each group has a slot of its own.
    template <int WORDS> DEVICE void read_rows(uint32_t (&words)[WORDS], bool planar = false) {
        pass_over(group);
        uint32_t slot = ring.take();
#pragma unroll
        for (int k = 0; k < WORDS / TILE_WORDS; k++) memory.slots[slot][k].read(words + k * TILE_WORDS, planar);
        ring.release_after_loads(slot);
        pass_over(shape::GROUPS - 1 - group);
    }

    // Issues products(weights, part) for each part, and then runs meanwhile(). It releases each slot as soon as it has
    // been read.
    template <int PARTS, class Products, class Meanwhile>
    DEVICE void over_parts(Products products, Meanwhile meanwhile) {
        uint32_t slot = ring.take();
        begin_products();
        products(memory.slots[slot][0], 0);
        commit_products();
        if constexpr (PARTS == 1) meanwhile();
        if constexpr (PARTS == 2) {
            uint32_t second = ring.take();
            begin_products();
            products(memory.slots[second][0], 1);
            commit_products();
            meanwhile();
            await_products<1>();
            ring.release(slot);
            slot = second;
        }
        await_products();
        ring.release(slot);
    }

    // The next piece of a layer's outputs, with so many `columns` left. rows(run) is the operand of 16 channels.
    // Where there are registers for them, the biases load during the products.
    template <bool HAS_ROOM = true, int N, class Rows>
    DEVICE void project(float (&sums)[N], Rows rows, const float *bias, int columns = 2 * N) {
        constexpr int PARTS = N / 32, RUNS = 4 * DEPTH / PARTS;
        float biases[N];
        if (!HAS_ROOM) start_from(sums, bias, columns);
        auto products = [&](const tile &weights, int part) {
#pragma unroll
            for (int run = 0; run < RUNS; run++)
                multiply<T>(sums, rows(part * RUNS + run), weights.operand(run % 4) + run / 4 * PARTS * sizeof(tile),
                            !HAS_ROOM || part || run);
        };
        over_parts<PARTS>(products, [&] {
            if (HAS_ROOM) load_biases(biases, bias, columns);
        });
        pin(sums);
#pragma unroll
        for (int i = 0; i < N && HAS_ROOM; i++) sums[i] += biases[i];
    }

    DEVICE void stage_rows() {
        if (leads_group()) await_copies_out();
        sync_group(group);
#pragma unroll
        for (int k = 0; k < DEPTH; k++) memory.staging[group][k].write(x + k * TILE_WORDS);
        fence_shared_memory();
        sync_group(group);
    }

    // y becomes a square layer's outputs.
    template <bool HAS_ROOM> DEVICE void apply_to_rows(const layer_plan &layer) {
        layer.norm.apply<T>(x, y, natural_channel);
        pin(x);
        project<HAS_ROOM>(
            y, [&](int run) { return x + 4 * run; }, layer.bias);
    }

    // The rows wait in shared memory, as their registers are needed.
    DEVICE void add_gated_output(const update_plan &update) {
        row_words gates; // in float16, whatever T: it has the more digits
        pack_all<T>(x, y);
        stage_rows();
        apply_to_rows<true>(update.up);
        pack_all<half>(gates, y);
        pin(gates);
        read_rows(x, update.input.planar);
        unpack_all<T>(y, x);
        apply_to_rows<false>(update.down);
#pragma unroll
        for (int k = 0; k < DEPTH; k++) memory.staging[group][k].read(x + k * TILE_WORDS);
#pragma unroll
        for (int i = 0; i < 32 * DEPTH; i++) y[i] = y[i] * sigmoid_for<T>(value_in<half>(gates, i)) + value_in<T>(x, i);
    }

    template <int N> DEVICE void activate(uint32_t (&active)[N / 2], float (&hidden)[N], update_kind kind) {
        if (kind == RECTIFIED) {
#pragma unroll
            for (int i = 0; i < N / 2; i++) active[i] = pack_rectified<T>(hidden[2 * i], hidden[2 * i + 1]);
        } else {
            read_rows(active);
#pragma unroll
            for (int i = 0; i < N; i++) hidden[i] = value_in<T>(active, i) * sigmoid_for<T>(hidden[i]);
            pack_all<T>(active, hidden);
        }
        pin(active);
    }

    DEVICE void add_two_layers(const update_plan &update) {
        constexpr int PARTS = shape::HIDDEN_PARTS;
        update.up.norm.apply<T>(x, y, natural_channel);
        STAGES_ROWS ? stage_rows() : pin(x);
#pragma unroll
        for (int i = 0; i < 32 * DEPTH; i += 2) {
            float2 bias = *reinterpret_cast<const float2 *>(update.down.bias + natural_channel(i / 2));
            y[i] = y[i] * plan.share_of_x + bias.x;
            y[i + 1] = y[i + 1] * plan.share_of_x + bias.y;
        }
        pin(y);
        auto normalized = [&](int run) {
            if constexpr (STAGES_ROWS) return memory.staging[group][0].operand(run % 4) + run / 4 * sizeof(tile);
            else return x + 4 * run;
        };
#pragma unroll 1
        for (int first = 0; first < update.up.packed_outputs; first += PARTS * TILE) {
            float hidden[32 * PARTS];
            uint32_t active[TILE_WORDS * PARTS];
            project(hidden, normalized, update.up.bias + first);
            activate(active, hidden, update.kind);
            auto go_down = [&](const tile &weights, int part) {
#pragma unroll
                for (int run = 0; run < 4; run++)
                    multiply<T>(y, active + part * TILE_WORDS + 4 * run, weights.operand(run));
            };
            over_parts<PARTS>(go_down, [] {});
            pin(y);
        }
    }

    // The staging tiles take turns, so that the last few stores may still be reading theirs.
    template <int WORDS>
    DEVICE void store(const tiled_rows &to, row_place at, int channel, const uint32_t (&words)[WORDS]) {
        constexpr int TILES = WORDS / TILE_WORDS;
        auto staging = [&](int k) -> tile & { return memory.staging[group][(next_staging + k) % shape::STAGING]; };
        if (leads_group()) await_copies_out<shape::STAGING - TILES>();
        sync_group(group);
#pragma unroll
        for (int k = 0; k < TILES; k++) staging(k).write(words + k * TILE_WORDS, to.planar);
        fence_shared_memory();
        sync_group(group);
        if (leads_group())
#pragma unroll
            for (int k = 0; k < TILES; k++) to.store(at, channel + k * TILE, staging(k));
        next_staging = (next_staging + TILES) % shape::STAGING;
    }

    template <int N> DEVICE void store_scaled(row_place at, int channel, float (&sums)[N], const float (&scale)[2]) {
        uint32_t words[N / 2];
        if (scale[0] != 1 || scale[1] != 1) scale_rows(sums, scale);
        pack_all<T>(words, sums);
        store(plan.projected, at, channel, words);
    }

    DEVICE void project_rows(row_place at) {
        const layer_plan &layer = plan.layer;
        const float scale[] = {scale_of(plan.scale, at, plan.inner, 0), scale_of(plan.scale, at, plan.inner, 1)};
        layer.norm.apply<T>(x, y, natural_channel);
        pin(x);
        auto from_x = [&](int run) { return x + 4 * run; };
        int first = 0;
        if constexpr (DEPTH > 1) {
#pragma unroll 1
            for (; first < plan.wide_outputs; first += 2 * TILE) {
                float sums[64], gated[32];
                project(sums, from_x, layer.bias + first, layer.packed_outputs - first);
                if (plan.glu) gate_runs<T>(gated, sums), store_scaled(at, first / 2, gated, scale);
                else store_scaled(at, first, sums, scale);
            }
        }
#pragma unroll 1
        for (; first < layer.packed_outputs; first += TILE) {
            float sums[32];
            project(sums, from_x, layer.bias + first, layer.packed_outputs - first);
            store_scaled(at, first, sums, scale);
        }
    }

    // Brings a layer's biases into the cache, from which they are read as they are needed.
    DEVICE void fetch_biases(const layer_plan &layer) const {
        if (int first = threadIdx.x % GROUP * 8; first < layer.packed_outputs)
            asm volatile("prefetch.global.L1 [%0];" ::"l"(layer.bias + first));
    }

    DEVICE void run() {
        for (int i = 0; i < plan.count; i++) fetch_biases(plan.updates[i].up), fetch_biases(plan.updates[i].down);
        fetch_biases(plan.layer);
        uint32_t number = blockIdx.x + group * gridDim.x;
        for (; number < plan.rows.count; number += shape::round_size()) {
            read_rows(x);
            unpack_all<T>(y, x);
#pragma unroll 1
            for (int i = 0; i < plan.count; i++) {
                if constexpr (DEPTH < 4)
                    if (plan.updates[i].kind == GATED_OUTPUT) {
                        add_gated_output(plan.updates[i]);
                        continue;
                    }
                add_two_layers(plan.updates[i]);
            }
            row_place at = plan.rows.place(number);
            pack_all<T>(x, y);
            store(plan.out, at, 0, x);
            if (plan.projected.present) project_rows(at);
        }
        // In a last round that has no tile for this group, the slots still need its release.
        if (number - group * gridDim.x < plan.rows.count) pass_over(plan.slots_per_round);
        await_copies_out();
    }
};

template <class T, int DEPTH>
__global__ void __launch_bounds__((chain_shape<DEPTH>::GROUPS + 1) * GROUP, 1)
    apply_chain(const __grid_constant__ chain_plan plan) {
    constexpr int GROUPS = chain_shape<DEPTH>::GROUPS;
    auto &memory = shared_as<chain_memory<DEPTH>>();
    if (threadIdx.x == 0) memory.barriers.start(GROUPS);
    if (threadIdx.x == WARP) {
        for (const tiled_rows *rows : {&plan.x, &plan.out, &plan.projected, &plan.layer.weight}) rows->prepare();
        for (const update_plan &update : plan.updates)
            for (const tiled_rows *rows : {&update.up.weight, &update.down.weight, &update.input}) rows->prepare();
    }
    split_roles<GROUPS>(
        [&](int warp) {
            warp ? void() : chain_feeder<DEPTH>{plan, memory}.run();
        },
        [&](int group) {
            chain_group<T, DEPTH>{plan, memory, group}.run();
        });
}

// Returns how many slots the update takes in a round, or 0 where the kernel cannot do it.
template <int DEPTH> int plan_update(update_plan &plan, const vk_packed_update &update, const vk_chain_args &args) {
    using shape = chain_shape<DEPTH>;
    const vk_packed_layer &down = update.down, &up = update.up.weight ? update.up : update.gate;
    plan.kind = update.gate.weight ? GATED_OUTPUT : update.input.data ? GATED_INPUT : RECTIFIED;
    plan.input_outer_step = update.input.stride[0] != 0;
    if (!up.weight || up.activation != (plan.kind == RECTIFIED ? VK_ACT_RELU : VK_ACT_NONE) || down.activation ||
        !plan.up.start(up) || !plan.down.start(down) ||
        !plan.input.start(update.input, plan.input_outer_step ? args.outer : 1, args.inner, down.inputs))
        return 0;
    if (plan.kind == GATED_OUTPUT) return DEPTH < 4 && down.inputs <= DEPTH * TILE ? 2 * DEPTH + shape::GROUPS : 0;
    constexpr int PIECE = shape::HIDDEN_PARTS * TILE;
    if (up.outputs % PIECE || down.normalize || plan.input.planar) return 0;
    return plan.up.packed_outputs / PIECE * (2 * shape::HIDDEN_PARTS + (plan.input.present ? shape::GROUPS : 0));
}

template <int DEPTH> vk_outcome run(vk_launch *launch, const vk_chain_args &args, bool adds_x) {
    constexpr int GROUPS = chain_shape<DEPTH>::GROUPS;
    chain_plan plan = {};
    plan.scale = args.scale;
    plan.count = args.count;
    plan.inner = (int)args.inner;
    plan.share_of_x = adds_x;
    plan.glu = args.layer.activation == VK_ACT_GLU;
    if ((args.layer.activation && !(plan.glu && DEPTH > 1)) || is_planar(args.x) ||
        !plan.rows.start(args.outer, args.inner) || !plan.x.start(args.x, args.outer, args.inner, DEPTH * TILE) ||
        !plan.out.start(args.out, args.outer, args.inner, DEPTH * TILE) || !plan.layer.start(args.layer) ||
        !plan.projected.start_result(args.projected, args.outer, args.inner, args.layer.outputs))
        return VK_DECLINED;
    int tiles = (int)vk_round_up(vk_ceil_div(plan.layer.packed_outputs, TILE), plan.glu ? 2 : 1);
    plan.wide_outputs = tiles / 2 * 2 * TILE;
    plan.slots_per_round = GROUPS + tiles;
    for (int i = 0; i < args.count; i++) {
        int slots = plan_update<DEPTH>(plan.updates[i], args.updates[i], args);
        if (!slots) return VK_DECLINED;
        plan.slots_per_round += slots;
    }
    auto kernel = args.x.dtype == VK_FLOAT16 ? apply_chain<half, DEPTH> : apply_chain<nv_bfloat16, DEPTH>;
    return run_resident<chain_memory<DEPTH>, GROUPS>(launch, kernel, plan.rows.count, plan);
}

vk_outcome run(vk_launch *launch, const vk_chain_args &args, bool adds_x) {
    int64_t width = args.updates[0].down.outputs;
    return width == TILE       ? run<1>(launch, args, adds_x)
           : width == 2 * TILE ? run<2>(launch, args, adds_x)
           : width == 4 * TILE ? run<4>(launch, args, adds_x)
                               : VK_DECLINED;
}

} // namespace

vk_outcome chain(vk_launch *launch, const vk_chain_args &args) { return run(launch, args, true); }

vk_outcome mlp(vk_launch *launch, const vk_mlp_args &args) {
    const vk_operand &x = args.x, &residual = args.residual;
    bool adds_x = residual.data == x.data && residual.stride[2] == x.stride[2] &&
                  (args.inner == 1 || residual.stride[1] == x.stride[1]) &&
                  (args.outer == 1 || residual.stride[0] == x.stride[0]);
    if (args.down.outputs != args.up.inputs || (residual.data && !adds_x)) return VK_DECLINED;
    return run(launch, {args.outer, args.inner, 1, {{args.up, args.down}}, {}, x, args.out}, adds_x);
}

} // namespace sm90
