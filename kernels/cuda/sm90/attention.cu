// Attention for heads of up to 32, where exponentials are the cost. Each of three groups takes one row, and they share
// each tile of bias.
#include "pipeline.cuh"
#include "tiles/softmax.cuh"
#include "tiles/tile.cuh"

namespace sm90 {
namespace {

constexpr int GROUPS = 3, WIDTH = 32, HALF = QUERY_TILE / 2;

struct hopper_plan {
    CUtensorMap q, k, v, gate, out;
    attention_plan work;
    uint32_t row_groups, count;
    float scale;

    DEVICE attention_item item(uint32_t number) const {
        attention_item at = work.item(number, row_groups);
        at.inner *= GROUPS;
        return at;
    }

    static DEVICE int4 queries(attention_item at, int part) {
        return {at.head, at.query_tile * QUERY_TILE + part * HALF, at.inner, at.outer};
    }
};

// 64 positions of one head.
struct alignas(1024) head_tile {
    half_bits values[KEY_TILE * WIDTH];

    DEVICE uint32_t run_address(int run) const {
        uint32_t lane = threadIdx.x % WARP, line = threadIdx.x % GROUP / WARP * 16 + lane % 16;
        return shared_address(this) + 64 * line + 16 * ((2 * run + lane / 16) ^ lane / 2 % 4);
    }
};

// An item passes through the ring as its queries' two halves, then keys and values tile by tile, then its gates' two
// halves, which the results replace.
template <bool BIASED> struct attention_memory {
    static constexpr int SLOTS = BIASED ? 5 : 8;
    head_tile tiles[SLOTS][2][GROUPS];
    head_tile ones; // further columns of every tile of values, whose products are the weights' totals
    uint4 biases[SLOTS][BIASED ? BIAS_TILE_ENTRIES : 1];
    uint4 masks[SLOTS][GROUPS][MASK_TILE_WORDS / 4];
    ring<SLOTS> barriers;
    barrier finished[SLOTS]; // the slot holds results
};

template <bool BIASED> DEVICE void feed(const hopper_plan &plan, attention_memory<BIASED> &memory) {
    cursor ring = {memory.barriers};
    const attention_plan &work = plan.work;
    for (uint32_t number = blockIdx.x; number < plan.count; number += gridDim.x) {
        attention_item at = plan.item(number);
        auto feed_queries = [&](const CUtensorMap &map, bool present) {
            uint32_t slot = ring.claim(present ? sizeof memory.tiles[0] : 0);
            for (int part = 0; part < 2 && present; part++)
                copy_in(memory.tiles[slot][part], map, plan.queries(at, part), ring.slots.filled[slot]);
        };
        feed_queries(plan.q, true);
        const uint4 *bias = work.bias_tiles(at);
        const uint32_t *mask = work.mask_tiles(at);
        int last_row = work.masks[1] > 1 ? work.masks[1] - 1 - at.inner : 0;
        for (int tile = 0; tile < work.key_tiles; tile++) {
            uint32_t slot =
                ring.claim(sizeof memory.tiles[0] + sizeof memory.masks[0] + (BIASED ? sizeof memory.biases[0] : 0));
            barrier &filled = ring.slots.filled[slot];
            int4 corner = {at.head, tile * KEY_TILE, at.inner, at.outer};
            copy_in(memory.tiles[slot][0], plan.k, corner, filled);
            copy_in(memory.tiles[slot][1], plan.v, corner, filled);
            if (BIASED) copy_in(memory.biases[slot], bias + tile * BIAS_TILE_ENTRIES, sizeof memory.biases[0], filled);
            for (int group = 0; group < GROUPS; group++)
                copy_in(memory.masks[slot][group],
                        mask + (min(group, last_row) * work.key_tiles + tile) * MASK_TILE_WORDS,
                        sizeof memory.masks[0][0], filled);
        }
        feed_queries(plan.gate, work.args.gate.data);
    }
}

// Stores each item's results, and frees their slot on behalf of the groups.
template <bool BIASED> DEVICE void drain(const hopper_plan &plan, attention_memory<BIASED> &memory) {
    const attention_plan &work = plan.work;
    uint32_t slot = memory.SLOTS - 1, phases = 0;
    for (uint32_t number = blockIdx.x; number < plan.count; number += gridDim.x) {
        attention_item at = plan.item(number);
        slot = (slot + work.key_tiles + 2) % memory.SLOTS;
        memory.finished[slot].await(phases >> slot & 1);
        phases ^= 1 << slot;
        for (int part = 0; part < 2; part++) copy_out(plan.out, plan.queries(at, part), memory.tiles[slot][part]);
        await_copies_out();
        memory.barriers.emptied[slot].arrive(GROUPS * GROUP);
    }
}

template <class T, bool BIASED> struct attention_group {
    using memory_type = attention_memory<BIASED>;

    const hopper_plan &plan;
    memory_type &memory;
    int group;
    cursor<memory_type::SLOTS> ring = {memory.barriers};

    // By half of the queries.
    uint32_t q[2][WIDTH / 4], weights[2][KEY_TILE / 4];
    float mixed[2][WIDTH / 2 + 4];
    running_softmax<T> softmax[2];

    using scores_type = score_step<T, BIASED, KEY_TILE / 2>;

    DEVICE void start_scores(scores_type &scores, uint32_t slot, int part) {
        matrix keys = matrix::swizzled<64>(shared_address(&memory.tiles[slot][0][group]));
        begin_products();
        multiply<T>(scores.products, q[part], keys, false);
        multiply<T>(scores.products, q[part] + 4, keys + 32);
        commit_products();
    }

    // Runs while the products are being made.
    DEVICE void load_terms(scores_type &scores, uint32_t slot, int part, int tile) {
#pragma unroll
        for (int run = 0; run < 4 && BIASED; run++)
            scores.biases[run] = memory.biases[slot][(4 * part + run) * GROUP + threadIdx.x % GROUP];
        scores.codes = load_pack<KEY_TILE / 8>(&memory.masks[slot][group][threadIdx.x % 4 * 2].x);
        scores.scale = plan.scale;
        scores.keys_present = (int)plan.work.args.keys - tile * KEY_TILE;
    }

    DEVICE void start_mixing(uint32_t slot, int part) {
        uint32_t address = shared_address(&memory.tiles[slot][1][group]);
        matrix values = matrix::swizzled<64>(address, shared_address(&memory.ones) - address);
#pragma unroll
        for (int run = 0; run < 4; run++)
            multiply<T, ACROSS_K>(mixed[part], weights[part] + 4 * run, values + 1024 * run);
        commit_products();
    }

    DEVICE void weigh(scores_type &scores, uint32_t slot, int part, int tile) {
        pin(scores.products);
        running_softmax<T> &own = softmax[part];
        if (tile == 0) own.start(scores);
        if (__builtin_expect(!__all_sync(ALL_LANES, own.weigh_quickly(weights[part], scores)), 0)) {
            // There are too few registers to have kept the terms.
            pin(scores.products);
            load_terms(scores, slot, part, tile);
            own.weigh_carefully(weights[part], mixed[part], scores);
        }
        pin(weights[part]);
        pin(mixed[part]);
    }

    // Weighs one half of the queries while the other half's weights are mixed.
    DEVICE void step(uint32_t slot, int part, uint32_t mixed_slot, int tile) {
        scores_type scores;
        start_scores(scores, slot, part);
        start_mixing(mixed_slot, 1 - part);
        load_terms(scores, slot, part, tile);
        await_products<1>();
        weigh(scores, slot, part, tile);
        await_products();
        pin(mixed[1 - part]);
    }

    DEVICE uint32_t begin() {
        uint32_t slot = ring.take();
#pragma unroll
        for (int part = 0; part < 2; part++) {
            for (int run = 0; run < 2; run++)
                load_matrices(q[part] + 4 * run, memory.tiles[slot][part][group].run_address(run));
            for (float &sum : mixed[part]) sum = 0;
            pin(mixed[part]);
        }
        ring.release_after_loads(slot);
        slot = ring.take();
        scores_type scores;
        start_scores(scores, slot, 0);
        load_terms(scores, slot, 0, 0);
        await_products();
        weigh(scores, slot, 0, 0);
        return slot;
    }

    DEVICE void write_results(head_tile &tile, int part) {
        pin(mixed[part]);
        const float factor[] = {reciprocal_of_total(mixed[part][16]), reciprocal_of_total(mixed[part][18])};
#pragma unroll
        for (int run = 0; run < 2; run++) {
            uint32_t words[4];
            float y[8];
            for (int i = 0; i < 8; i++) y[i] = mixed[part][8 * run + i] * factor[i / 2 % 2];
            if (plan.work.args.gate.data) {
                load_matrices(words, tile.run_address(run));
                apply_gates<T>(y, words);
            }
            pack_all<T>(words, y);
            store_matrices(tile.run_address(run), words);
        }
    }

    DEVICE void finish(uint32_t slot) {
#pragma unroll
        for (int part = 0; part < 2; part++) write_results(memory.tiles[slot][part][group], part);
        fence_shared_memory();
        memory.finished[slot].arrive();
    }

    DEVICE void run() {
        for (uint32_t number = blockIdx.x; number < plan.count; number += gridDim.x) {
            uint32_t slot = begin();
            for (int tile = 0;;) {
                step(slot, 1, slot, tile);
                if (++tile == plan.work.key_tiles) break;
                uint32_t next = ring.take();
                step(next, 0, slot, tile);
                ring.release_after_loads(slot);
                slot = next;
            }
            begin_products();
            start_mixing(slot, 1);
            uint32_t results = ring.take();
            await_products();
            ring.release_after_loads(slot);
            finish(results);
        }
    }
};

template <class T, bool BIASED>
__global__ void __launch_bounds__((GROUPS + 1) * GROUP, 1) attend(const __grid_constant__ hopper_plan plan) {
    auto &memory = shared_as<attention_memory<BIASED>>();
    if (threadIdx.x == 0) memory.barriers.start(GROUPS);
    if (threadIdx.x < memory.SLOTS) memory.finished[threadIdx.x].start(GROUPS * GROUP);
    for (int i = threadIdx.x; i < KEY_TILE * WIDTH; i += blockDim.x)
        memory.ones.values[i] = (half_bits)pack_pair<T>(1, 1);
    auto move_data = [&](int warp) {
        if (warp == 0) feed(plan, memory);
        if (warp == 1) drain(plan, memory);
    };
    split_roles<GROUPS>(move_data, [&](int group) { attention_group<T, BIASED>{plan, memory, group}.run(); });
}

template <bool BIASED> vk_outcome run(vk_launch *launch, const hopper_plan &plan) {
    auto kernel = plan.work.args.q.dtype == VK_FLOAT16 ? attend<half, BIASED> : attend<nv_bfloat16, BIASED>;
    return run_resident<attention_memory<BIASED>, GROUPS>(launch, kernel, plan.count, plan);
}

} // namespace

vk_outcome attention(vk_launch *launch, const vk_attention_args &args) {
    hopper_plan plan = {};
    auto map = [&](CUtensorMap &to, const vk_operand &x, int64_t length) {
        return !x.data || map_array(to, x.data,
                                    {{args.width, 1, WIDTH},
                                     {args.heads, x.stride[3], 1},
                                     {length, x.stride[2], KEY_TILE},
                                     {args.inner, x.stride[1], GROUPS},
                                     {args.outer, x.stride[0], 1}});
    };
    bool rows_share_bias = args.inner == 1 || !args.bias.stride[1];
    if (args.width > WIDTH || !rows_share_bias || key_parts(launch, args) > 1 || !map(plan.q, args.q, args.queries) ||
        !map(plan.k, args.k, args.keys) || !map(plan.v, args.v, args.keys) ||
        !map(plan.gate, args.gate, args.queries) || !map(plan.out, args.out, args.queries) ||
        !plan_attention(launch, args, plan.work))
        return VK_DECLINED;
    if (vk_outcome staged = stage_attention(launch, plan.work); staged != VK_DONE) return staged;
    plan.scale = 1 / sqrtf((float)args.width);
    plan.row_groups = (uint32_t)vk_ceil_div(args.inner, GROUPS);
    plan.count = (uint32_t)(plan.work.items() / args.inner * plan.row_groups);
    return args.bias.data ? run<true>(launch, plan) : run<false>(launch, plan);
}

} // namespace sm90
