// Attention for heads of up to 32, where exponentials are the cost. Each of three groups takes one row, and they share
// each tile of bias.
#include <numeric>

#include "pipeline.cuh"
#include "softmax.cuh"
#include "tiles/tile.cuh"

namespace sm90 {
namespace {

constexpr int GROUPS = 3, HALF = QUERY_TILE / 2;

// The bias starts the sums of q · k, and so must be divided by the scale unless that is 1.
enum biasing { NO_BIAS, PLAIN_BIAS, SCALED_BIAS };

struct hopper_plan {
    CUtensorMap q, k, v, out;
    attention_plan work;
    uint32_t row_groups, count;
    score_units units;
    bool may_hide; // there is a mask, or the last tile of keys is short

    DEVICE attention_item item(uint32_t number) const {
        attention_item at = work.item(number, row_groups);
        at.inner *= GROUPS;
        return at;
    }

    DEVICE int queries_from(int query_tile) const { return (int)work.args.queries - query_tile * QUERY_TILE; }
    DEVICE int halves(attention_item at) const { return queries_from(at.query_tile) > HALF ? 2 : 1; }

    static DEVICE int4 queries(attention_item at, int half) {
        return {at.head, at.query_tile * QUERY_TILE + half * HALF, at.inner, at.outer};
    }
};

// 64 positions of one head, whose WIDTH is rounded up to 8 or 32 with zeros.
template <int WIDTH> struct alignas(1024) head_tile {
    uint32_t words[KEY_TILE][WIDTH / 2];

    // Word i of this thread's fragment.
    DEVICE uint32_t &word(int i) {
        uint32_t lane = threadIdx.x % WARP, line = threadIdx.x % GROUP / WARP * 16 + lane / 4 + i % 2 * 8;
        return words[line][4 * (WIDTH == 8 ? 0 : i / 2 ^ lane / 8) + lane % 4];
    }

    // As queries or keys. Narrow keys are read twice over, against a query's zeros.
    DEVICE matrix as_rows() const {
        uint32_t address = shared_address(this);
        return WIDTH == 8 ? matrix::blocked(address, 0, 128) : matrix::swizzled<64>(address);
    }

    // As values, with further columns in a later tile.
    DEVICE matrix as_values(const head_tile &more) const {
        matrix rows = as_rows();
        uint32_t gap = shared_address(&more) - shared_address(this);
        return WIDTH == 8 ? matrix{rows.low | 128 << 12, gap >> 4} : matrix{rows.low | gap << 12, rows.high};
    }

    // Those that lie `count` times `bytes` on, with the same further columns. It is one multiplication, as a step waits
    // for it.
    static DEVICE matrix further_values(matrix first, uint32_t count, uint32_t bytes) {
        if (WIDTH == 8) return {first.low + count * (bytes >> 4), first.high - count * (bytes >> 4)};
        return {first.low + count * ((bytes >> 4) - (bytes << 12)), first.high};
    }
};

template <int WIDTH, biasing BIASING> struct attention_memory {
    static constexpr int SLOTS = BIASING && WIDTH > 8 ? 4 : 6;
    head_tile<WIDTH> tiles[SLOTS][2][GROUPS]; // keys, and values
    head_tile<WIDTH> queries[2][2][GROUPS];   // the halves of two items, which their results replace
    head_tile<WIDTH> ones; // further columns of every tile of values, whose products are the weights' totals
    uint4 biases[SLOTS][2][BIASING ? BIAS_TILE_ENTRIES / 2 : 1];
    alignas(16) uint32_t masks[SLOTS][GROUPS][MASK_TILE_WORDS];
    ring<SLOTS> barriers;
    ring<2> query_barriers;
};

template <class Memory> DEVICE void feed_keys(const hopper_plan &plan, Memory &memory) {
    cursor ring = {memory.barriers};
    const attention_plan &work = plan.work;
    for (uint32_t number = blockIdx.x; number < plan.count; number += gridDim.x) {
        attention_item at = plan.item(number);
        const uint4 *bias = work.bias_tiles(at);
        const uint32_t *mask = work.mask_tiles({at.outer, 0});
        uint32_t bias_bytes = work.args.bias.data ? plan.halves(at) * sizeof memory.biases[0][0] : 0;
        uint32_t mask_bytes = plan.may_hide ? sizeof memory.masks[0] : 0;
        for (int tile = 0; tile < work.key_tiles; tile++) {
            uint32_t slot = ring.claim(sizeof memory.tiles[0] + mask_bytes + bias_bytes);
            fence_shared_memory(); // for the groups, whose loads from the slot have all been used
            barrier &filled = ring.slots.filled[slot];
            int4 corner = {at.head, tile * KEY_TILE, at.inner, at.outer};
            copy_in(memory.tiles[slot][0], plan.k, corner, filled);
            copy_in(memory.tiles[slot][1], plan.v, corner, filled);
            if (bias_bytes) copy_in(memory.biases[slot], bias + tile * BIAS_TILE_ENTRIES, bias_bytes, filled);
            for (int group = 0; group < GROUPS && mask_bytes; group++)
                copy_in(memory.masks[slot][group],
                        mask + (min(at.inner + group, work.masks[1] - 1) * work.key_tiles + tile) * MASK_TILE_WORDS,
                        sizeof memory.masks[0][0], filled);
        }
    }
}

// Stores an item's results once the groups have released them, and loads the queries of the second item after it.
template <class Memory> DEVICE void exchange_queries(const hopper_plan &plan, Memory &memory) {
    cursor ring = {memory.query_barriers};
    for (uint32_t number = blockIdx.x; number < plan.count + 2 * gridDim.x; number += gridDim.x) {
        attention_item at = plan.item(number);
        int halves = number < plan.count ? plan.halves(at) : 0;
        uint32_t slot = ring.claim(halves * sizeof memory.queries[0][0]);
        if (number >= 2 * gridDim.x) {
            attention_item done = plan.item(number - 2 * gridDim.x);
            for (int half = 0; half < plan.halves(done); half++)
                copy_out(plan.out, plan.queries(done, half), memory.queries[slot][half]);
            await_copies_out();
        }
        for (int half = 0; half < halves; half++)
            copy_in(memory.queries[slot][half], plan.q, plan.queries(at, half), ring.slots.filled[slot]);
    }
}

// A step is one half of the queries on one tile of keys. Three warps share each unit for exponentials, and keep it busy
// only if little comes between their steps: so whatever a step waits for is asked for well ahead.
template <class T, int WIDTH, biasing BIASING> struct attention_group {
    using memory_type = attention_memory<WIDTH, BIASING>;
    using tile_type = head_tile<WIDTH>;
    using bias_words = uint32_t[KEY_TILE / 4];
    using gate_words = uint32_t[2][WIDTH / 4];
    static constexpr uint32_t SIDE_BYTES = GROUPS * sizeof(tile_type), SLOT_BYTES = 2 * SIDE_BYTES;

    const hopper_plan &plan;
    memory_type &memory;
    int group;
    cursor<memory_type::SLOTS> ring = {memory.barriers};
    cursor<2> query_ring = {memory.query_barriers};
    matrix first_keys = memory.tiles[0][0][group].as_rows().kept();
    matrix first_values = memory.tiles[0][1][group].as_values(memory.ones).kept();
    uint32_t own_biases = kept(shared_address(&memory.biases[0][0][threadIdx.x % GROUP]));
    uint32_t own_codes = kept(shared_address(&memory.masks[0][group][threadIdx.x % WARP]));

    uint32_t query_slot;
    int queries_left, keys_left; // from this warp's first query, and from this tile's first key
    bool hides;                  // a key of this tile is hidden, or past the last
    // By half of the queries. There are registers for only their first 16 channels.
    uint32_t q[2][4];
    step_scores scores[2];
    float mixed[2][WIDTH / 2 + 4];
    lazy_softmax<T> softmax[2];
    step_weights weights;

    DEVICE void load_bias(bias_words &words, uint32_t slot, int half) const {
#pragma unroll
        for (int run = 0; run < 4 && BIASING; run++)
            load_shared(words + 4 * run,
                        own_biases + slot * sizeof memory.biases[0] + (4 * half + run) * GROUP * sizeof(uint4));
    }

    DEVICE uint32_t load_codes(uint32_t slot) const { return load_shared(own_codes + slot * sizeof memory.masks[0]); }
    DEVICE void note_codes(uint32_t codes) { hides = __any_sync(ALL_LANES, ~codes && plan.may_hide); }

    DEVICE void start_scores(const bias_words &bias, uint32_t slot, int half) {
        step_scores &s = scores[half];
        if constexpr (BIASING != NO_BIAS) {
            unpack_all<T>(s, bias);
            // Rounded toward 0, a finite bias stays finite.
#pragma unroll
            for (int i = 0; i < KEY_TILE / 2 && BIASING == SCALED_BIAS; i++)
                s[i] = __fmul_rz(s[i], plan.units.per_scale);
            pin(s);
        }
        matrix keys = first_keys + slot * SLOT_BYTES;
        begin_products();
        multiply<T>(s, q[half], keys, BIASING);
        if (WIDTH > 16)
            multiply<T>(s, first_keys + query_slot * SLOT_BYTES + (sizeof memory.tiles + half * SIDE_BYTES + 32),
                        keys + 32);
        commit_products();
    }

    DEVICE void start_mixing(uint32_t slot, int half) {
        matrix values = tile_type::further_values(first_values, slot, SLOT_BYTES);
        begin_products();
#pragma unroll
        for (int run = 0; run < 4; run++)
            multiply<T, ACROSS_K>(mixed[half], weights + 4 * run, values + run * sizeof(tile_type) / 4);
        commit_products();
    }

    DEVICE const uint32_t *codes_of(uint32_t slot) const { return &memory.masks[slot][group][threadIdx.x % 4 * 8]; }

    // False where a base is far, or a weight was too large. A warp with no queries has nothing to weigh.
    DEVICE bool weigh_quickly(uint32_t slot, int half) {
        const lazy_softmax<T> &own = softmax[half];
        const step_scores &s = scores[half];
        const uint32_t *codes = codes_of(slot);
        if (__builtin_expect(own.is_near & !hides, 1))
            return own.template weigh_quickly<false>(weights, s, plan.units, codes);
        if (own.is_near & (keys_left > KEY_TILE / 2))
            return own.template weigh_quickly<true>(weights, s, plan.units, codes);
        if (own.is_near) return own.template weigh_quickly<true, KEY_TILE / 2>(weights, s, plan.units, codes);
        return queries_left <= half * HALF;
    }

    DEVICE void weigh(uint32_t slot, int half) {
        pin(weights);
        if (__builtin_expect(!weigh_quickly(slot, half), 0))
            softmax[half].weigh_carefully(weights, mixed[half], scores[half], plan.units, keys_left, hides,
                                          codes_of(slot));
        pin(weights);
        pin(mixed[half]);
    }

    // Weighs a half whose scores are ready, once the other's weights have been mixed. Its next scores are made
    // meanwhile.
    DEVICE void step(uint32_t slot, int half) {
        await_products<1>();
        pin(mixed[1 - half]);
        weigh(slot, half);
        await_products();
        pin(scores[1 - half]);
    }

    // Makes the first scores, and takes the bases from them.
    template <int HALVES> DEVICE uint32_t begin() {
        query_slot = query_ring.take();
        uint32_t slot = ring.take(), codes = load_codes(slot);
#pragma unroll
        for (int half = 0; half < HALVES; half++) {
            bias_words bias;
            load_bias(bias, slot, half);
#pragma unroll
            for (int i = 0; i < 4; i++)
                q[half][i] = i < WIDTH / 4 ? memory.queries[query_slot][half][group].word(i) : 0;
            pin(q[half]);
            start_scores(bias, slot, half);
        }
        note_codes(codes);
        keys_left = (int)plan.work.args.keys;
        await_products();
#pragma unroll
        for (int half = 0; half < HALVES; half++) {
            pin(scores[half]);
#pragma unroll
            for (int i = 0; i < WIDTH / 2 + 4; i++) mixed[half][i] = 0;
            softmax[half].start(scores[half], plan.units, hides, codes_of(slot));
            softmax[half].is_near &= queries_left > half * HALF; // so that a warp with no queries weighs nothing
        }
        weigh(slot, 0);
        return slot;
    }

    DEVICE void run_both_halves(uint32_t number) {
        uint32_t slot = begin<2>();
        bias_words bias;
        bool is_filled = ring.is_filled();
        while (keys_left > KEY_TILE) {
            uint32_t next = ring.take(is_filled), codes;
            load_bias(bias, next, 0);
            start_mixing(slot, 0);
            start_scores(bias, next, 0);
            codes = load_codes(next);
            step(slot, 1);
            load_bias(bias, next, 1);
            keys_left -= KEY_TILE;
            note_codes(codes);
            start_mixing(slot, 1);
            start_scores(bias, next, 1);
            await_products<1>();
            ring.release(slot);
            is_filled = ring.is_filled();
            step(slot = next, 0);
        }
        start_mixing(slot, 0);
        gate_words gates = {}; // in the registers of the first half's scores
        load_gates<2>(gates, number);
        await_products();
        weigh(slot, 1);
        start_mixing(slot, 1);
        write_results(0, gates);
        await_products();
        ring.release(slot);
        write_results(1, gates);
    }

    DEVICE void run_first_half(uint32_t number) {
        gate_words gates = {};
        load_gates<1>(gates, number);
        uint32_t slot = begin<1>();
        while (keys_left > KEY_TILE) {
            uint32_t next = ring.take(), codes = load_codes(next);
            bias_words bias;
            load_bias(bias, next, 0);
            start_mixing(slot, 0);
            start_scores(bias, next, 0);
            keys_left -= KEY_TILE;
            note_codes(codes);
            await_products();
            pin(scores[0]);
            pin(mixed[0]);
            ring.release(slot);
            weigh(slot = next, 0);
        }
        start_mixing(slot, 0);
        await_products();
        ring.release(slot);
        write_results(0, gates);
    }

    template <int HALVES> DEVICE void load_gates(gate_words &words, uint32_t number) const {
        const vk_attention_args &args = plan.work.args;
        if (!args.gate.data) return;
        attention_item at = plan.item(number);
        at.inner += group;
        int first = plan.queries(at, 0).y + threadIdx.x % GROUP / WARP * 16 + threadIdx.x % WARP / 4;
        const int64_t *stride = args.gate.stride;
        auto *head = static_cast<const T *>(args.gate.data) + at.outer * stride[0] +
                     min(at.inner, (int)args.inner - 1) * stride[1] + at.head * stride[3];
#pragma unroll
        for (int row = 0; row < 2 * HALVES; row++) {
            // Results past the last row or query are not stored, so any gate will do for them.
            const T *from = head + min(first + row / 2 * HALF + row % 2 * 8, (int)args.queries - 1) * stride[2];
#pragma unroll
            for (int i = row % 2; i < WIDTH / 4; i += 2)
                words[row / 2][i] = natural_channel(i) < (int)args.width
                                        ? reinterpret_cast<const uint32_t &>(from[natural_channel(i)])
                                        : 0;
        }
    }

    DEVICE void write_results(int half, const gate_words &gates) {
        const float *sums = mixed[half];
        pin(mixed[half]);
        const float factor[] = {reciprocal_of_total(sums[WIDTH / 2]), reciprocal_of_total(sums[WIDTH / 2 + 2])};
        float y[WIDTH / 2];
        uint32_t words[WIDTH / 4];
#pragma unroll
        for (int i = 0; i < WIDTH / 2; i++) y[i] = sums[i] * factor[i / 2 % 2];
        if (plan.work.args.gate.data) apply_gates<T>(y, gates[half]);
        pack_all<T>(words, y);
#pragma unroll
        for (int i = 0; i < WIDTH / 4; i++) memory.queries[query_slot][half][group].word(i) = words[i];
    }

    DEVICE void run() {
        int query_tiles = plan.work.query_tiles, query_tile = blockIdx.x % query_tiles,
            advance = gridDim.x % query_tiles;
        int first_query = 16 * warp_in_group();
        for (uint32_t number = blockIdx.x; number < plan.count; number += gridDim.x) {
            queries_left = plan.queries_from(query_tile) - first_query;
            plan.queries_from(query_tile) > HALF ? run_both_halves(number) : run_first_half(number);
            query_ring.release_after_loads(query_slot);
            query_tile += advance - (query_tile + advance < query_tiles ? 0 : query_tiles);
        }
    }
};

template <class T, int WIDTH, biasing BIASING>
__global__ void __launch_bounds__((GROUPS + 1) * GROUP, 1) attend(const __grid_constant__ hopper_plan plan) {
    auto &memory = shared_as<attention_memory<WIDTH, BIASING>>();
    if (threadIdx.x == 0) memory.barriers.start(GROUPS);
    if (threadIdx.x == WARP) memory.query_barriers.start(GROUPS);
    if (threadIdx.x == 2 * WARP) prepare_map(plan.q), prepare_map(plan.k), prepare_map(plan.v), prepare_map(plan.out);
    for (int i = threadIdx.x; i < KEY_TILE * WIDTH / 2; i += blockDim.x)
        memory.ones.words[i / (WIDTH / 2)][i % (WIDTH / 2)] = pack_pair<T>(1, 1);
    auto move_data = [&](int warp) {
        if (warp == 0) feed_keys(plan, memory);
        if (warp == 1) exchange_queries(plan, memory);
    };
    split_roles<GROUPS>(move_data, [&](int group) { attention_group<T, WIDTH, BIASING>{plan, memory, group}.run(); });
}

template <int WIDTH, biasing BIASING> vk_outcome run(vk_launch *launch, const hopper_plan &plan) {
    auto kernel =
        plan.work.args.q.dtype == VK_FLOAT16 ? attend<half, WIDTH, BIASING> : attend<nv_bfloat16, WIDTH, BIASING>;
    // Items' costs repeat with their tile of queries. A block that had the same tile each time would end early, or
    // late.
    int64_t blocks = vk_min(plan.count, queue_of(launch).multiprocessors);
    bool is_uneven = plan.work.args.queries % QUERY_TILE && plan.count > blocks;
    while (is_uneven && std::gcd(blocks, plan.work.query_tiles) > 1) blocks--;
    return run_resident<attention_memory<WIDTH, BIASING>, GROUPS>(launch, kernel, blocks, plan);
}

template <int WIDTH> vk_outcome run(vk_launch *launch, const hopper_plan &plan) {
    const vk_attention_args &args = plan.work.args;
    if (!args.bias.data) return run<WIDTH, NO_BIAS>(launch, plan);
    return args.scale == 1 ? run<WIDTH, PLAIN_BIAS>(launch, plan) : run<WIDTH, SCALED_BIAS>(launch, plan);
}

} // namespace

vk_outcome attention(vk_launch *launch, const vk_attention_args &args) {
    hopper_plan plan = {};
    int width = args.width == 8 ? 8 : 32;
    auto map = [&](CUtensorMap &to, const vk_operand &x, int64_t length) {
        return map_array(to, x.data,
                         {{args.width, 1, width},
                          {args.heads, x.stride[3], 1},
                          {length, x.stride[2], KEY_TILE},
                          {args.inner, x.stride[1], GROUPS},
                          {args.outer, x.stride[0], 1}});
    };
    bool rows_share_bias = args.inner == 1 || !args.bias.stride[1];
    bool is_usual = !args.causal && args.key_heads == args.heads && args.scale >= 0x1p-6 && args.scale <= 1;
    if (args.width > width || !is_usual || !rows_share_bias || key_parts(launch, args) > 1 ||
        !map(plan.q, args.q, args.queries) || !map(plan.k, args.k, args.keys) || !map(plan.v, args.v, args.keys) ||
        !map(plan.out, args.out, args.queries) || !plan_attention(launch, args, plan.work))
        return VK_DECLINED;
    plan.may_hide = args.mask.data || args.keys % KEY_TILE;
    if (args.bias.data || plan.may_hide)
        if (vk_outcome staged = stage_attention(launch, plan.work); staged != VK_DONE) return staged;
    plan.units = {(float)args.scale * LOG2_E, (float)(1 / args.scale)};
    plan.row_groups = (uint32_t)vk_ceil_div(args.inner, GROUPS);
    plan.count = (uint32_t)(plan.work.items() / args.inner * plan.row_groups);
    return width == 8 ? run<8>(launch, plan) : run<32>(launch, plan);
}

} // namespace sm90
