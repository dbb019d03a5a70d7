// Attention with heads of 64 or 128, which is bound by its products. A group has 64 queries. While it takes the
// softmax of one tile of keys, the tensor cores mix the values of the tile before.
#include "tiles.cuh"
#include "tiles/softmax.cuh"

namespace sm90 {
namespace {

constexpr int GROUPS = 2, QUERIES = GROUPS * TILE, KEYS = 2 * TILE, MOST_PANELS = 2;

// A head is cut into panels of 64 channels, each with a map of its own.
struct wide_plan {
    CUtensorMap q[MOST_PANELS], k[MOST_PANELS], v[MOST_PANELS], out[MOST_PANELS];
    attention_plan work; // its mask is null where the call has none
    uint32_t inner, heads, heads_per_key_head, query_tiles, tasks_per_head, count;
    int keys, keys_of_first_query;
    bool causal;
    float factor;         // from a product to a score, in powers of two
    float hidden_product; // which gives a hidden key's score

    // How many keys the queries before this one see.
    DEVICE int keys_before(int query) const { return min(keys_of_first_query - 1 + query, keys); }
    DEVICE int key_tiles(attention_item at) const {
        return (keys_before((at.query_tile + 1) * QUERIES) - 1) / KEYS + 1;
    }

    // With `causal`, a task is two tiles of queries from opposite ends, so that all tasks take equally long.
    template <class Body> DEVICE void each_item(Body body) const {
        for (uint32_t task = blockIdx.x; task < count; task += gridDim.x) {
            uint32_t head = task / tasks_per_head, row = head / heads, early = task % tasks_per_head;
            uint32_t late = causal ? query_tiles - 1 - early : early;
#pragma unroll 1
            for (uint32_t query_tile = late;; query_tile = early) {
                body(attention_item{int(row / inner), int(row % inner), int(head % heads), int(query_tile)});
                if (query_tile == early) break;
            }
        }
    }
};

using mask_codes = std::array<pack<uint32_t, 8>, KEYS / KEY_TILE>;

// Tiles of keys and of values take turns in the ring.
template <int PANELS> struct wide_memory {
    static constexpr int SLOTS = PANELS == 1 ? 8 : 5;

    tile slots[SLOTS][PANELS][KEYS / TILE], queries[GROUPS][PANELS], results[GROUPS][PANELS];
    ring<SLOTS> barriers;
    ring<1> query_barriers;
};

template <int PANELS> DEVICE void feed_queries(const wide_plan &plan, wide_memory<PANELS> &memory) {
    cursor ring = {memory.query_barriers};
    plan.each_item([&](attention_item at) {
        ring.claim(sizeof memory.queries);
        for (int i = 0; i < GROUPS * PANELS; i++)
            copy_in(&memory.queries[i / PANELS][i % PANELS], plan.q[i % PANELS],
                    int4{at.head, at.query_tile * QUERIES + i / PANELS * TILE, at.inner, at.outer},
                    ring.slots.filled[0]);
    });
}

template <int PANELS> DEVICE void feed_keys(const wide_plan &plan, wide_memory<PANELS> &memory) {
    cursor ring = {memory.barriers};
    plan.each_item([&](attention_item at) {
        int4 corner = {int(at.head / plan.heads_per_key_head), 0, at.inner, at.outer};
#pragma unroll 1
        for (int step = 0, steps = 2 * plan.key_tiles(at); step < steps; step++) {
            uint32_t slot = ring.claim(sizeof memory.slots[0]);
            corner.y = step / 2 * KEYS;
            for (int panel = 0; panel < PANELS; panel++)
                copy_in(memory.slots[slot][panel], (step % 2 ? plan.v : plan.k)[panel], corner,
                        ring.slots.filled[slot]);
        }
    });
}

template <class T, int PANELS> struct wide_group {
    const wide_plan &plan;
    wide_memory<PANELS> &memory;
    int group, lane = threadIdx.x % WARP;
    cursor<wide_memory<PANELS>::SLOTS> ring = {memory.barriers};
    cursor<1> query_ring = {memory.query_barriers};
    // For each of the thread's two rows: its largest score, this thread's part of the total, and the last change of
    // base.
    float base[2], total[2], shrink[2];
    float scores[KEYS / 2], sums[32 * PANELS];
    uint32_t weights[KEYS / 4];

    DEVICE void start_scoring(uint32_t slot) {
        begin_products();
#pragma unroll
        for (int i = 0; i < 4 * PANELS; i++) {
            const tile &queries = memory.queries[group][i / 4], &keys = memory.slots[slot][i / 4][0];
            multiply<T>(scores, queries.operand(i % 4), keys.operand(i % 4), i);
        }
        commit_products();
    }

    DEVICE void start_mixing(uint32_t slot) {
        matrix values = matrix::swizzled<128>(shared_address(memory.slots[slot]), sizeof memory.slots[slot][0]);
        begin_products();
#pragma unroll
        for (int run = 0; run < KEYS / 16; run++)
            multiply<T, ACROSS_K>(sums, weights + 4 * run, values + 16 * 128 * run);
        commit_products();
    }

    // A word of the staged mask for each 8 keys. Where that has no such tile, the keys are past the last.
    DEVICE mask_codes codes_of(attention_item at, int key_tile) const {
        mask_codes codes;
#pragma unroll
        for (int i = 0; i < KEYS / KEY_TILE && plan.work.mask; i++) {
            int staged = min(key_tile * (KEYS / KEY_TILE) + i, plan.work.key_tiles - 1);
            codes[i] = load_pack<8>(plan.work.mask_tiles(at) + staged * MASK_TILE_WORDS + lane % 4 * 8);
        }
        return codes;
    }

    DEVICE void apply_mask(const mask_codes &codes) {
        uint32_t all = UINT32_MAX;
#pragma unroll
        for (int i = 0; i < KEYS / 8; i++) all &= codes[i / 8].item[i % 8];
        if (__all_sync(ALL_LANES, all == UINT32_MAX)) return;
#pragma unroll
        for (int i = 0; i < KEYS / 2; i++)
            if (!(codes[i / 32].item[i / 4 % 8] >> i % 2 * 16 & 1)) scores[i] = plan.hidden_product;
    }

    DEVICE void end_each_querys_keys(attention_item at, int first_key) {
        int first_query = at.query_tile * QUERIES + group * TILE;
        if (first_key + KEYS <= plan.keys_before(first_query + 1)) return;
        int query = first_query + threadIdx.x % GROUP / WARP * 16 + lane / 4, own_key = first_key + natural_channel(0);
        const int seen[] = {plan.keys_before(query + 1) - own_key, plan.keys_before(query + 9) - own_key};
#pragma unroll
        for (int i = 0; i < KEYS / 2; i++)
            if (i / 4 * 8 + i % 2 >= seen[i / 2 % 2]) scores[i] = -INFINITY;
    }

    // Turns the products into weights, in place.
    DEVICE void weigh() {
        float top[] = {-INFINITY, -INFINITY}, factor = plan.factor;
#pragma unroll
        for (int i = 0; i < KEYS / 2; i++) top[i / 2 % 2] = fmaxf(top[i / 2 % 2], scores[i]);
#pragma unroll
        for (int row = 0; row < 2; row++) {
            float before = base[row];
            base[row] = fmaxf(before, row_max(top[row]) * factor);
            shrink[row] = quick_exp2(before - base[row]);
            total[row] *= shrink[row];
        }
        if (__builtin_expect(__any_sync(ALL_LANES, fmaxf(fabsf(base[0]), fabsf(base[1])) > FAR_BASE), 0)) {
#pragma unroll
            for (float &score : scores) score = __fmul_rn(score, factor);
            factor = 1;
        }
#pragma unroll
        for (int i = 0; i < KEYS / 2; i++) {
            scores[i] = quick_exp2(fmaf(scores[i], factor, -base[i / 2 % 2]));
            total[i / 2 % 2] += scores[i];
        }
    }

    DEVICE void finish(attention_item at) {
#pragma unroll
        for (float &part : total) part = reciprocal_of_total(row_sum(part));
#pragma unroll
        for (int i = 0; i < 32 * PANELS; i++) sums[i] *= total[i / 2 % 2];
        if (leads_group()) await_copies_out();
        sync_group(group);
#pragma unroll
        for (int panel = 0; panel < PANELS; panel++) {
            uint32_t words[TILE_WORDS];
            pack_all<T>(words, sums + 32 * panel);
            memory.results[group][panel].write(words);
        }
        fence_shared_memory();
        sync_group(group);
        int4 corner = {at.head, at.query_tile * QUERIES + group * TILE, at.inner, at.outer};
        for (int panel = 0; panel < PANELS && leads_group(); panel++)
            copy_out(plan.out[panel], corner, &memory.results[group][panel]);
    }

    // Scores a tile of keys while PENDING products go on, which `meanwhile` starts.
    template <int PENDING, class Work>
    DEVICE void score(attention_item at, int key_tile, bool is_last, Work meanwhile) {
        mask_codes codes = codes_of(at, key_tile);
        uint32_t slot = ring.take();
        start_scoring(slot);
        meanwhile();
        await_products<PENDING>();
        pin(scores);
        ring.release(slot);
        if (is_last) query_ring.release(0);
        if (plan.work.mask) apply_mask(codes);
        end_each_querys_keys(at, key_tile * KEYS);
        weigh();
        pin(scores);
    }

    // Gives the values' slot.
    DEVICE uint32_t prepare_mixing() {
        pack_all<T>(weights, scores);
        pin(weights);
        pin(sums);
        return ring.take();
    }

    DEVICE void end_mixing(uint32_t slot) {
        await_products();
        pin(sums);
        pin(weights);
        ring.release(slot);
    }

    DEVICE void attend(attention_item at) {
        int key_tiles = plan.key_tiles(at);
        base[0] = base[1] = -FLT_MAX, total[0] = total[1] = 0;
        query_ring.take();
        score<0>(at, 0, key_tiles == 1, [] {});
#pragma unroll
        for (float &sum : sums) sum = 0;
        for (int key_tile = 1; key_tile < key_tiles; key_tile++) {
            uint32_t values = prepare_mixing();
            score<1>(at, key_tile, key_tile == key_tiles - 1, [&] { start_mixing(values); });
            end_mixing(values);
#pragma unroll
            for (int i = 0; i < 32 * PANELS; i++) sums[i] *= shrink[i / 2 % 2];
        }
        uint32_t values = prepare_mixing();
        start_mixing(values);
        end_mixing(values);
        finish(at);
    }

    DEVICE void run() {
        plan.each_item([&](attention_item at) { attend(at); });
        await_copies_out();
    }
};

template <class T, int PANELS>
__global__ void __launch_bounds__((GROUPS + 1) * GROUP, 1) attend_widely(const __grid_constant__ wide_plan plan) {
    auto &memory = shared_as<wide_memory<PANELS>>();
    if (threadIdx.x == 0) memory.barriers.start(GROUPS), memory.query_barriers.start(GROUPS);
    auto feed = [&](int warp) {
        if (warp == 0) feed_keys(plan, memory);
        if (warp == 1) feed_queries(plan, memory);
    };
    split_roles<GROUPS>(feed, [&](int group) { wide_group<T, PANELS>{plan, memory, group}.run(); });
}

template <int PANELS> vk_outcome run(vk_launch *launch, const wide_plan &plan, vk_dtype dtype) {
    auto kernel = dtype == VK_FLOAT16 ? attend_widely<half, PANELS> : attend_widely<nv_bfloat16, PANELS>;
    return run_resident<wide_memory<PANELS>, GROUPS>(launch, kernel, plan.count, plan);
}

bool map_panels(CUtensorMap *maps, const vk_attention_args &args, const vk_operand &x, int64_t heads, axis positions) {
    positions.stride = x.stride[2];
    for (int first = 0; first < args.width; first += TILE)
        if (!map_array(maps[first / TILE], static_cast<const half_bits *>(x.data) + first,
                       {{vk_min(args.width - first, TILE), 1, TILE},
                        {heads, x.stride[3], 1},
                        positions,
                        {args.inner, x.stride[1], 1},
                        {args.outer, x.stride[0], 1}}))
            return false;
    return true;
}

} // namespace

vk_outcome wide_attention(vk_launch *launch, const vk_attention_args &args) {
    int64_t query_tiles = vk_ceil_div(args.queries, QUERIES);
    int64_t tasks_per_head = args.causal ? vk_ceil_div(query_tiles, 2) : query_tiles;
    int64_t count = args.outer * args.inner * args.heads * tasks_per_head;
    // The largest product must give the largest score, and a hidden key's must fit a float.
    bool scale_suits = args.scale > 1e-20 && args.scale < 1e20;
    // The kernel for any card divides the keys of so few queries.
    bool is_lopsided = 4 * count < queue_of(launch).multiprocessors && args.keys > 4096 && args.keys > 4 * args.queries;
    if (args.width <= 32 || args.width > MOST_PANELS * TILE || args.width % 8 || args.bias.data || args.gate.data ||
        !scale_suits || is_lopsided || count > 1 << 30 || vk_max(args.queries, args.keys) > 1 << 29)
        return VK_DECLINED;
    wide_plan plan = {};
    axis queries = {args.queries, 0, TILE}, keys = {args.keys, 0, KEYS};
    if (!map_panels(plan.q, args, args.q, args.heads, queries) ||
        !map_panels(plan.k, args, args.k, args.key_heads, keys) ||
        !map_panels(plan.v, args, args.v, args.key_heads, keys) ||
        !map_panels(plan.out, args, args.out, args.heads, queries))
        return VK_DECLINED;
    if (args.mask.data) {
        if (!plan_attention(launch, args, plan.work)) return VK_DECLINED;
        if (vk_outcome staged = stage_attention(launch, plan.work); staged != VK_DONE) return staged;
    }
    plan.inner = (uint32_t)args.inner;
    plan.heads = (uint32_t)args.heads;
    plan.heads_per_key_head = (uint32_t)(args.heads / args.key_heads);
    plan.query_tiles = (uint32_t)query_tiles;
    plan.tasks_per_head = (uint32_t)tasks_per_head;
    plan.count = (uint32_t)count;
    plan.keys = (int)args.keys;
    plan.keys_of_first_query = (int)(args.causal ? args.keys - args.queries + 1 : args.keys);
    plan.causal = args.causal;
    plan.factor = (float)(args.scale * M_LOG2E);
    plan.hidden_product = (float)(VK_MASKED_SCORE / args.scale);
    return (args.width > TILE ? run<2> : run<1>)(launch, plan, args.q.dtype);
}

} // namespace sm90
