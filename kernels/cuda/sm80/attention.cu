// Attention on any card's tensor cores. A warp has 32 queries, and a block up to four warps of one head. Where those
// are too few for the card, blocks divide the keys, and a second kernel joins their sums.
#include "candidates.cuh"
#include "copies.cuh"
#include "softmax.cuh"
#include "tiles/tile.cuh"

namespace sm80 {
namespace {

constexpr int TILES = 2, WARP_QUERIES = 16 * TILES, MOST_THREADS = QUERY_TILE / WARP_QUERIES * WARP;

struct portable_plan {
    attention_plan work;
    divider query_tiles, heads, inner, heads_per_key_head;
    int tiles_per_part;
    float scale;
    int keys_of_first_query; // with `causal`, and else all the keys
    // [items, queries in an item, parts, width + 2]: the sums, their total and their base. Null for one part.
    float *partial;
    int parts, queries_per_item;

    DEVICE float *partial_of(int item, int query, int part) const {
        return partial + (((int64_t)item * queries_per_item + query) * parts + part) * (work.args.width + 2);
    }

    // A staged mask also hides what is past the last key.
    DEVICE bool mask_says_all() const { return work.mask && !work.args.causal; }

    // How many keys the queries before this one see.
    DEVICE int keys_before(int query) const { return min(keys_of_first_query - 1 + query, (int)work.args.keys); }
};

template <class T> DEVICE T *head_of(const vk_operand &x, attention_item at, int position) {
    return static_cast<T *>(x.data) + at.outer * x.stride[0] + at.inner * x.stride[1] + position * x.stride[2] +
           at.head * x.stride[3];
}

// A tile of keys and then one of values; or else the block's queries, or their gates. WIDTH is a head's width, rounded
// up with zeros. The padding puts a matrix's eight rows on different banks.
template <int WIDTH> struct line_slot {
    static constexpr int SLOTS = WIDTH > 32 ? 2 : 3;
    half_bits lines[2 * KEY_TILE][WIDTH + 8];
    uint4 mask[MASK_TILE_WORDS / 4];
};
static_assert(QUERY_TILE == 2 * KEY_TILE);

// A step in which a query's keys may end sooner than the mask says. Only the softmax's careful path sees that.
template <class T, bool BIASED, int N> struct bounded_step : score_step<T, BIASED, N> {
    bool bounded;
    int keys_seen; // by this thread's first query; its second is 8 further on

    DEVICE void masked(float *to, int run, float hidden) const {
        score_step<T, BIASED, N>::masked(to, run, hidden);
        if (!bounded) return;
#pragma unroll
        for (int i = 0; i < 8; i++)
            if (16 * run + natural_channel(i / 2) + i % 2 >= min(this->keys_present, keys_seen + i / 2 % 2 * 8))
                to[i] = -INFINITY;
    }
};

template <class T, int WIDTH, bool BIASED> struct head_attention {
    using slot_type = line_slot<WIDTH>;
    // The widest heads leave few registers for scores.
    static constexpr int STEP = WIDTH > 64 ? 16 : 32, UNITS = WIDTH / 8;

    const portable_plan &plan;
    attention_item at;
    int first_query; // of the warp
    const vk_attention_args &args = plan.work.args;
    int lane = threadIdx.x % WARP, first_line = threadIdx.x / WARP * WARP_QUERIES, own_channel = lane % UNITS * 8;
    uint32_t q[TILES][WIDTH / 4], weights[TILES][STEP / 4];
    uint4 biases[TILES][STEP / 16];
    // The last four sums are of a column of ones beside the values: the weights' totals.
    float sums[TILES][WIDTH / 2 + 4] = {};
    running_softmax<T> softmax[TILES] = {{{-FLT_MAX, -FLT_MAX}}, {{-FLT_MAX, -FLT_MAX}}};
    int quick_keys = 0; // how far the softmax's quick path may go

    // Calls move(unit in the slot, unit in x, whether that exists) for this thread's share of its warp's queries.
    template <class Move> DEVICE void move_queries(slot_type &slot, const vk_operand &x, Move move) const {
        constexpr int PASS = WARP / UNITS;
        int line = lane / UNITS, left = own_channel < (int)args.width ? (int)args.queries - first_query - line : 0;
        T *unit = kept(head_of<T>(x, at, first_query + line) + own_channel);
#pragma unroll
        for (int i = 0; i < WARP_QUERIES; i += PASS, unit += PASS * x.stride[2])
            move(&slot.lines[first_line + line + i][own_channel], unit, i < left);
    }

    DEVICE void fetch_queries(slot_type &to, const vk_operand &x) const {
        move_queries(to, x, [](void *unit, const T *from, bool present) { copy_unit(unit, from, present); });
    }

    DEVICE void read_queries(const slot_type &slot, int part) {
        const half_bits *line = slot.lines[first_line + 16 * part + lane % 16] + lane / 16 * 8;
#pragma unroll
        for (int k = 0; k < WIDTH / 16; k++) load_matrices(q[part] + 4 * k, shared_address(line + 16 * k));
    }

    // k and v point at this thread's first unit of the first tile.
    DEVICE void fetch_keys(slot_type &to, const T *k, const T *v, int tile) const {
        int pass = blockDim.x / UNITS, left = own_channel < (int)args.width ? (int)args.keys - tile * KEY_TILE : 0;
        k += tile * KEY_TILE * args.k.stride[2];
        v += tile * KEY_TILE * args.v.stride[2];
#pragma unroll 1
        for (int line = threadIdx.x / UNITS; line < KEY_TILE; line += pass) {
            copy_unit(&to.lines[line][own_channel], k, line < left);
            copy_unit(&to.lines[KEY_TILE + line][own_channel], v, line < left);
            k = kept(k + pass * args.k.stride[2]);
            v = kept(v + pass * args.v.stride[2]);
        }
    }

    DEVICE void fetch_mask(slot_type &to, int tile) const {
        if (threadIdx.x >= MASK_TILE_WORDS / 4) return;
        const uint32_t *from = plan.work.mask_tiles(at) + tile * MASK_TILE_WORDS + 4 * threadIdx.x;
        if (plan.work.mask) copy_unit(&to.mask[threadIdx.x], from, true);
        else to.mask[threadIdx.x] = {UINT32_MAX, UINT32_MAX, UINT32_MAX, UINT32_MAX};
    }

    DEVICE void load_biases(const uint4 *tiles, uint32_t key) {
        const uint4 *from = tiles + (key / KEY_TILE * BIAS_TILE_ENTRIES + key % KEY_TILE / 16 * 128);
#pragma unroll
        for (int i = 0; i < TILES * STEP / 16 && BIASED; i++)
            biases[i % TILES][i / TILES] = __ldg(from + i / TILES * 128 + i % TILES * WARP);
    }

    // Calls use(part, scores) with the scores of KEYS keys from `key` on, which is a slot's line `first`.
    template <int KEYS, class Use> DEVICE void score(const slot_type &slot, int first, int key, Use use) {
        bounded_step<T, BIASED, KEYS / 2> scores[TILES];
        auto codes = load_pack<KEYS / 8>(&slot.mask[lane % 4 * 2].x + first / 8);
#pragma unroll
        for (int part = 0; part < TILES; part++) {
            scores[part] = {{{}, {}, codes, plan.scale, (int)args.keys - key},
                            !plan.mask_says_all(),
                            plan.keys_of_first_query - key + first_query + 16 * part + lane / 4};
#pragma unroll
            for (int run = 0; run < KEYS / 16 && BIASED; run++) scores[part].biases[run] = biases[part][run];
        }
#pragma unroll
        for (int run = 0; run < KEYS / 16; run++)
#pragma unroll
            for (int k = 0; k < WIDTH / 16; k++) {
                uint32_t b[4];
                int line = first + 16 * run + lane / 16 * 8 + lane % 8;
                load_matrices(b, shared_address(&slot.lines[line][16 * k + lane / 8 % 2 * 8]));
#pragma unroll
                for (int i = 0; i < 2 * TILES; i++)
                    multiply_add<T>(scores[i / 2].products + 8 * run + i % 2 * 4, q[i / 2] + 4 * k, b + i % 2 * 2);
            }
#pragma unroll
        for (int part = 0; part < TILES; part++) use(part, scores[part]);
    }

    // The quick path would fail while a query has no base.
    DEVICE void bound_quick_path() {
        quick_keys = plan.mask_says_all() ? INT32_MAX : plan.keys_before(first_query + 1);
        if (!__all_sync(ALL_LANES, softmax[0].limit && softmax[1].limit)) quick_keys = 0;
    }

    // The careful path makes the products again, so that the quick one need not keep them.
    DEVICE void weigh(const slot_type &slot, int first, int key) {
        if (__builtin_expect(key + STEP <= quick_keys, 1)) {
            bool sound = true;
            score<STEP>(slot, first, key,
                        [&](int part, auto &scores) { sound &= softmax[part].weigh_quickly(weights[part], scores); });
            if (__builtin_expect(__all_sync(ALL_LANES, sound), 1)) return;
        }
        if (BIASED) pin(reinterpret_cast<uint32_t(&)[TILES * STEP / 4]>(biases)); // or they would be kept unpacked
        score<STEP>(slot, first, key,
                    [&](int part, auto &scores) { softmax[part].weigh_carefully(weights[part], sums[part], scores); });
        bound_quick_path();
    }

    DEVICE void mix(const slot_type &slot, int first) {
        const uint32_t ones[] = {is_float16<T> ? 0x3C003C00U : 0x3F803F80U, is_float16<T> ? 0x3C003C00U : 0x3F803F80U};
#pragma unroll
        for (int run = 0; run < STEP / 16; run++) {
#pragma unroll
            for (int part = 0; part < TILES; part++)
                multiply_add<T>(sums[part] + WIDTH / 2, weights[part] + 4 * run, ones);
#pragma unroll
            for (int n = 0; n < WIDTH / 16; n++) {
                uint32_t b[4];
                int line = KEY_TILE + first + 16 * run + lane % 16;
                load_matrices<true>(b, shared_address(&slot.lines[line][16 * n + lane / 16 * 8]));
#pragma unroll
                for (int i = 0; i < 2 * TILES; i++)
                    multiply_add<T>(sums[i / 2] + 8 * n + i % 2 * 4, weights[i / 2] + 4 * run, b + i % 2 * 2);
            }
        }
    }

    // The results replace their gates, and leave from there 16 bytes at a time.
    DEVICE void finish(slot_type &slot) {
#pragma unroll
        for (int part = 0; part < TILES; part++) {
            const float *sum = sums[part];
            const float factor[] = {reciprocal_of_total(sum[WIDTH / 2]), reciprocal_of_total(sum[WIDTH / 2 + 2])};
            float y[WIDTH / 2];
#pragma unroll
            for (int i = 0; i < WIDTH / 2; i++) y[i] = sum[i] * factor[i / 2 % 2];
            if (args.gate.data) {
                read_queries(slot, part);
                apply_gates<T>(y, q[part]);
                __syncwarp();
            }
            auto *lines = slot.lines + first_line + 16 * part + lane / 4;
#pragma unroll
            for (int i = 0; i < WIDTH / 4; i++)
                reinterpret_cast<uint32_t &>(lines[i % 2 * 8][natural_channel(i)]) =
                    pack_pair<T>(y[2 * i], y[2 * i + 1]);
        }
        __syncwarp();
        move_queries(slot, args.out,
                     [](void *unit, T *to, bool present) { store_if(to, *static_cast<uint4 *>(unit), present); });
    }

    DEVICE void leave_partial_sums() const {
#pragma unroll
        for (int row = 0; row < 2 * TILES; row++) {
            int query = first_query + 8 * row + lane / 4;
            if (query >= (int)args.queries) return;
            float *to = kept(plan.partial_of(plan.work.number_of(at), query % QUERY_TILE, blockIdx.y));
            const float *sum = sums[row / 2];
#pragma unroll
            for (int i = row % 2; i < WIDTH / 4; i += 2)
                if (natural_channel(i) < (int)args.width)
                    reinterpret_cast<float2 &>(to[natural_channel(i)]) = {sum[2 * i], sum[2 * i + 1]};
            if (lane % 4 == 0)
                reinterpret_cast<float2 &>(to[args.width]) = {sum[WIDTH / 2 + row % 2 * 2],
                                                              softmax[row / 2].base[row % 2]};
        }
    }

    // A warp past the last query only helps to copy.
    DEVICE void run(int block_keys) {
        int first = blockIdx.y * plan.tiles_per_part;
        int last = max(min(first + plan.tiles_per_part, (block_keys + KEY_TILE - 1) / KEY_TILE), first);
        int end = first_query < (int)args.queries ? plan.keys_before(first_query + WARP_QUERIES) : 0;
        attention_item key_head = {at.outer, at.inner, (int)plan.heads_per_key_head.quotient(at.head)};
        const T *k = kept(head_of<T>(args.k, key_head, threadIdx.x / UNITS) + own_channel);
        const T *v = kept(head_of<T>(args.v, key_head, threadIdx.x / UNITS) + own_channel);
        await_earlier_kernels();
        int sixteens = first_query % QUERY_TILE / 16;
        const uint4 *bias = kept(plan.work.bias_tiles(at) + sixteens / 4 * 512 + sixteens % 4 * WARP + lane);
        // The ring does not use its last slot until its first is taken.
        slot_type &spare = ring_slot<slot_type>(slot_type::SLOTS - 1);
        fetch_queries(spare, args.q);
        auto slots = start_ring<slot_type, slot_type::SLOTS>(last - first + 1, [&](slot_type &to, int step) {
            if (first + step < last) fetch_keys(to, k, v, first + step), fetch_mask(to, first + step);
            else if (args.gate.data) fetch_queries(to, args.gate);
        });
        bool has_keys = first * KEY_TILE < end;
        if (has_keys) load_biases(bias, first * KEY_TILE);
        slots.await_own_copies();
        __syncwarp();
        for (int part = 0; part < TILES; part++) read_queries(spare, part);
        slot_type *slot = &slots.take();
        if (has_keys) {
            score<16>(*slot, 0, first * KEY_TILE, [&](int part, auto &scores) { softmax[part].start(scores); });
            bound_quick_path();
        }
#pragma unroll 1
        for (int tile = first; tile < last; tile++, slot = &slots.take())
#pragma unroll(WIDTH > 32 || BIASED ? 1 : 2)
            for (int line = 0; line < KEY_TILE; line += STEP) {
                int key = tile * KEY_TILE + line;
                if (key >= end) break;
                weigh(*slot, line, key);
                if (key + STEP < end) load_biases(bias, key + STEP);
                mix(*slot, line);
            }
        if (end) plan.partial ? leave_partial_sums() : finish(*slot);
    }
};

template <class T, int WIDTH, bool BIASED>
__global__ void __launch_bounds__(MOST_THREADS, WIDTH > 32 ? 2 : 3) attend(const __grid_constant__ portable_plan plan) {
    // With `causal` the last queries have the most keys, and so go first.
    uint32_t number = plan.work.args.causal ? gridDim.x - 1 - blockIdx.x : blockIdx.x;
    int block = take_digit(number, plan.query_tiles), head = take_digit(number, plan.heads);
    int inner = take_digit(number, plan.inner);
    int queries = blockDim.x / WARP * WARP_QUERIES, first_query = block * queries + threadIdx.x / WARP * WARP_QUERIES;
    attention_item at = {(int)number, inner, head, first_query / QUERY_TILE};
    head_attention<T, WIDTH, BIASED>{plan, at, first_query}.run(plan.keys_before((block + 1) * queries));
}

// A block for each query, and a warp for each channel in turn.
template <class T> __global__ void join_parts(const __grid_constant__ portable_plan plan) {
    const vk_attention_args &args = plan.work.args;
    attention_item at = plan.work.item(blockIdx.x, (uint32_t)args.inner);
    int query = at.query_tile * QUERY_TILE + blockIdx.y;
    if (query >= args.queries) return;
    auto over_parts = [&](float result, auto term, auto join) {
        for (int part = threadIdx.x; part < plan.parts; part += WARP)
            result = join(result, term(plan.partial_of(blockIdx.x, blockIdx.y, part)));
        for (int gap = WARP / 2; gap; gap /= 2) result = join(result, __shfl_xor_sync(ALL_LANES, result, gap));
        return result;
    };
    auto base_of = [&](const float *part) { return part[args.width + 1]; };
    float top = over_parts(-FLT_MAX, base_of, [](float a, float b) { return fmaxf(a, b); });
    auto sum_of = [&](int64_t channel) {
        auto rebased = [&](const float *part) { return part[channel] * quick_exp2((base_of(part) - top) * LOG2_E); };
        return over_parts(0, rebased, [](float a, float b) { return a + b; });
    };
    float factor = reciprocal_of_total(sum_of(args.width));
    for (int channel = threadIdx.y; channel < args.width; channel += blockDim.y) {
        float y = sum_of(channel) * factor;
        if (args.gate.data) y *= sigmoid(head_of<T>(args.gate, at, query)[channel]);
        if (threadIdx.x == 0) head_of<T>(args.out, at, query)[channel] = y;
    }
}

template <class T, int WIDTH, bool BIASED> vk_outcome run(vk_launch *launch, const portable_plan &plan) {
    using slot_type = line_slot<WIDTH>;
    // A head has as many blocks as items, with no more warps than they need. One alone would copy too slowly.
    int64_t warps = vk_max(vk_ceil_div(plan.work.args.queries, plan.work.query_tiles * WARP_QUERIES), 2);
    launch_shape shape = {dim3((unsigned)plan.work.items(), plan.parts), (unsigned)warps * WARP,
                          slot_type::SLOTS * sizeof(slot_type), true};
    vk_outcome outcome = run_kernel(launch, attend<T, WIDTH, BIASED>, shape, plan);
    if (outcome != VK_DONE || !plan.partial) return outcome;
    return run_kernel(launch, join_parts<T>, {dim3((unsigned)plan.work.items(), plan.queries_per_item), {WARP, 8}},
                      plan);
}

template <class T, bool BIASED> vk_outcome run(vk_launch *launch, const portable_plan &plan) {
    int64_t width = plan.work.args.width;
    if (width > 64) return run<T, 128, BIASED>(launch, plan);
    if (width > 32) return run<T, 64, BIASED>(launch, plan);
    return (width > 16 ? run<T, 32, BIASED> : run<T, 16, BIASED>)(launch, plan);
}

} // namespace

vk_outcome attention(vk_launch *launch, const vk_attention_args &args) {
    portable_plan plan = {};
    if (!plan_attention(launch, args, plan.work)) return VK_DECLINED;
    plan.scale = (float)args.scale;
    plan.query_tiles = divider(plan.work.query_tiles);
    plan.heads = divider(args.heads);
    plan.inner = divider(args.inner);
    plan.heads_per_key_head = divider(args.heads / args.key_heads);
    plan.keys_of_first_query = (int)(args.causal ? args.keys - args.queries + 1 : args.keys);
    plan.tiles_per_part = (int)vk_ceil_div(plan.work.key_tiles, key_parts(launch, args));
    plan.parts = (int)vk_ceil_div(plan.work.key_tiles, plan.tiles_per_part);
    plan.queries_per_item = (int)vk_min(args.queries, QUERY_TILE);
    if (plan.parts > 1)
        plan.partial = (float *)vk_take_scratch(
            launch, plan.work.items() * plan.queries_per_item * plan.parts * (args.width + 2), sizeof(float));
    if (vk_scratch_missing(launch)) return VK_NEEDS_SCRATCH;
    if (!args.bias.data && !args.mask.data) plan.work.mask = nullptr;
    else if (vk_outcome staged = stage_attention(launch, plan.work); staged != VK_DONE) return staged;
    return with_half_type(args.q.dtype, [&](auto type) {
        return args.bias.data ? run<decltype(type), true>(launch, plan) : run<decltype(type), false>(launch, plan);
    });
}

} // namespace sm80
