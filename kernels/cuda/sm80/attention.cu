// Attention on any card's tensor cores. A block has an item, and a warp 32 of its queries. Where the items are too few
// for the card, blocks divide the keys, and a second kernel joins their sums.
#include "candidates.cuh"
#include "copies.cuh"
#include "tiles/softmax.cuh"
#include "tiles/tile.cuh"

namespace sm80 {
namespace {

constexpr int TILES = 2, THREADS = QUERY_TILE / (16 * TILES) * WARP, SLOTS = 2;

struct portable_plan {
    attention_plan work;
    int tiles_per_part;
    float scale;
    divider heads_per_key_head;
    int keys_of_first_query; // with `causal`, and else all the keys
    // [items, queries in an item, parts, width + 2]: the sums, their total and their base. Null for one part.
    float *partial;
    int parts, queries_per_item;

    DEVICE float *partial_of(int item, int query, int part) const {
        return partial + (((int64_t)item * queries_per_item + query) * parts + part) * (work.args.width + 2);
    }
};

template <class T> DEVICE T *head_of(const vk_operand &x, attention_item at, int position) {
    return static_cast<T *>(x.data) + at.outer * x.stride[0] + at.inner * x.stride[1] + position * x.stride[2] +
           at.head * x.stride[3];
}

// WIDTH is a head's width, rounded up with zeros. The padding puts a matrix's eight rows on different banks.
template <int WIDTH> struct key_slot {
    using tile = half_bits[KEY_TILE][WIDTH + 8];
    tile keys, values;
};

// A step in which a query's keys may end sooner than the mask says. Only the softmax's careful path sees that.
template <class T, bool BIASED, int N, bool BOUNDED> struct bounded_step : score_step<T, BIASED, N> {
    int keys_seen; // by this thread's first query; its second is 8 further on

    DEVICE void masked(float *to, int run, float hidden) const {
        score_step<T, BIASED, N>::masked(to, run, hidden);
#pragma unroll
        for (int i = 0; i < 8 && BOUNDED; i++)
            if (16 * run + natural_channel(i / 2) + i % 2 >= min(this->keys_present, keys_seen + i / 2 % 2 * 8))
                to[i] = -INFINITY;
    }
};

template <class T, int WIDTH, bool BIASED> struct head_attention {
    using tile = typename key_slot<WIDTH>::tile;
    // The widest heads leave few registers for scores.
    static constexpr int STEP = WIDTH > 64 ? 16 : 32;
    // Narrow heads with a bias have none to spare for `causal`, and their mask is always staged.
    static constexpr bool BOUNDED = WIDTH > 32 || !BIASED;

    const portable_plan &plan;
    attention_item at;
    const vk_attention_args &args = plan.work.args;
    int lane = threadIdx.x % WARP, first_query = at.query_tile * QUERY_TILE + threadIdx.x / WARP * 16 * TILES;
    uint32_t q[TILES][WIDTH / 4];
    // The last four sums are of a column of ones beside the values: the weights' totals.
    float sums[TILES][WIDTH / 2 + 4] = {};
    running_softmax<T> softmax[TILES] = {{{-FLT_MAX, -FLT_MAX}}, {{-FLT_MAX, -FLT_MAX}}};

    DEVICE int query_of(int part, int word) const { return first_query + 16 * part + lane / 4 + word % 2 * 8; }
    DEVICE bool has(int part, int word) const {
        return query_of(part, word) < (int)args.queries && natural_channel(word) < (int)args.width;
    }
    // The first word of each of this thread's rows in a part. Word i is then i / 2 * 4 further on, in row i % 2.
    DEVICE pack<uint32_t *, 2> rows_of(const vk_operand &x, int part) const {
        T *first = head_of<T>(x, at, query_of(0, 0)) + natural_channel(0) + 16 * part * x.stride[2];
        return {reinterpret_cast<uint32_t *>(first), reinterpret_cast<uint32_t *>(first + 8 * x.stride[2])};
    }

    DEVICE void load(uint32_t (&words)[TILES][WIDTH / 4], const vk_operand &x) const {
#pragma unroll
        for (int part = 0; part < TILES; part++) {
            auto rows = rows_of(x, part);
#pragma unroll
            for (int i = 0; i < WIDTH / 4; i++) words[part][i] = has(part, i) ? rows.item[i % 2][i / 2 * 4] : 0;
        }
    }

    DEVICE void fetch(tile &to, const vk_operand &x, int key_tile) const {
        constexpr int UNITS = WIDTH / 8;
        int line = threadIdx.x / UNITS, channel = threadIdx.x % UNITS * 8;
        int key = key_tile * KEY_TILE + line;
        const T *from =
            head_of<T>(x, {at.outer, at.inner, (int)plan.heads_per_key_head.quotient(at.head)}, key) + channel;
#pragma unroll
        for (int i = 0; i < KEY_TILE; i += THREADS / UNITS)
            copy_unit(&to[i + line][channel], from + i * x.stride[2],
                      key + i < (int)args.keys && channel < (int)args.width);
    }

    // STEP keys, from line `first` of a tile. The warp's first query sees `keys_seen` from there on.
    DEVICE void attend(const tile &keys, const tile &values, int first, const uint4 *bias, const uint32_t *mask,
                       int keys_present, int keys_seen, bool starts) {
        pack<uint32_t, STEP / 8> codes;
        for (uint32_t &code : codes.item) code = UINT32_MAX;
        if (BIASED || plan.work.mask) codes = load_pack<STEP / 8>(mask + first / 8);
        bounded_step<T, BIASED, STEP / 2, BOUNDED> scores[TILES];
#pragma unroll
        for (int part = 0; part < TILES; part++) {
            scores[part] = {{{}, {}, codes, plan.scale, keys_present}, keys_seen + 16 * part + lane / 4};
#pragma unroll
            for (int run = 0; run < STEP / 16 && BIASED; run++)
                scores[part].biases[run] = __ldg(bias + (first / 16 + run) * 128 + part * WARP);
        }
        uint32_t weights[TILES][STEP / 4], b[4];
#pragma unroll
        for (int k = 0; k < WIDTH / 16; k++)
#pragma unroll
            for (int run = 0; run < STEP / 16; run++) {
                int line = first + 16 * run + lane / 16 * 8 + lane % 8;
                load_matrices(b, shared_address(&keys[line][16 * k + lane / 8 % 2 * 8]));
#pragma unroll
                for (int i = 0; i < 2 * TILES; i++)
                    multiply_add<T>(scores[i / 2].products + 8 * run + i % 2 * 4, q[i / 2] + 4 * k, b + i % 2 * 2);
            }
        static_assert(TILES == 2);
        if (starts) softmax[0].start(scores[0]), softmax[1].start(scores[1]);
        bool sound = softmax[0].weigh_quickly(weights[0], scores[0]) & softmax[1].weigh_quickly(weights[1], scores[1]);
        if (__builtin_expect(!__all_sync(ALL_LANES, sound & (!BOUNDED || keys_seen >= STEP)), 0))
#pragma unroll
            for (int part = 0; part < TILES; part++)
                softmax[part].weigh_carefully(weights[part], sums[part], scores[part]);
        const uint32_t ones[] = {is_float16<T> ? 0x3C003C00U : 0x3F803F80U, is_float16<T> ? 0x3C003C00U : 0x3F803F80U};
#pragma unroll
        for (int run = 0; run < STEP / 16; run++) {
#pragma unroll
            for (int n = 0; n < WIDTH / 16; n++) {
                load_matrices<true>(b, shared_address(&values[first + 16 * run + lane % 16][16 * n + lane / 16 * 8]));
#pragma unroll
                for (int i = 0; i < 2 * TILES; i++)
                    multiply_add<T>(sums[i / 2] + 8 * n + i % 2 * 4, weights[i / 2] + 4 * run, b + i % 2 * 2);
            }
#pragma unroll
            for (int part = 0; part < TILES; part++)
                multiply_add<T>(sums[part] + WIDTH / 2, weights[part] + 4 * run, ones);
        }
    }

    DEVICE void finish() {
        if (args.gate.data) load(q, args.gate);
#pragma unroll
        for (int part = 0; part < TILES; part++) {
            const float *sum = sums[part];
            const float factor[] = {reciprocal_of_total(sum[WIDTH / 2]), reciprocal_of_total(sum[WIDTH / 2 + 2])};
            float y[WIDTH / 2];
#pragma unroll
            for (int i = 0; i < WIDTH / 2; i++) y[i] = sum[i] * factor[i / 2 % 2];
            if (args.gate.data) apply_gates<T>(y, q[part]);
            auto rows = rows_of(args.out, part);
#pragma unroll
            for (int i = 0; i < WIDTH / 4; i++)
                if (has(part, i)) rows.item[i % 2][i / 2 * 4] = pack_pair<T>(y[2 * i], y[2 * i + 1]);
        }
    }

    DEVICE void leave_partial_sums() {
#pragma unroll
        for (int part = 0; part < TILES; part++)
#pragma unroll
            for (int i = 0; i < WIDTH / 4; i++) {
                if (!has(part, i)) continue;
                float *to = plan.partial_of(plan.work.number_of(at), query_of(part, i) % QUERY_TILE, blockIdx.y);
                to[natural_channel(i)] = sums[part][2 * i], to[natural_channel(i) + 1] = sums[part][2 * i + 1];
                if (natural_channel(i) == 0)
                    to[args.width] = sums[part][WIDTH / 2 + i % 2 * 2], to[args.width + 1] = softmax[part].base[i % 2];
            }
    }

    // How many keys the queries before this one see.
    DEVICE int keys_before(int query) const {
        return BOUNDED ? min(plan.keys_of_first_query - 1 + query, (int)args.keys) : (int)args.keys;
    }

    // A warp past the last query only helps to copy.
    DEVICE void run() {
        const attention_plan &work = plan.work;
        int first = blockIdx.y * plan.tiles_per_part;
        int end = min(first + plan.tiles_per_part, (keys_before((at.query_tile + 1) * QUERY_TILE) - 1) / KEY_TILE + 1);
        auto tiles = start_ring<key_slot<WIDTH>, SLOTS>(end - first, [&](key_slot<WIDTH> &to, int step) {
            fetch(to.keys, args.k, first + step);
            fetch(to.values, args.v, first + step);
        });
        load(q, args.q);
        bool has_queries = first_query < (int)args.queries;
        int sixteens = threadIdx.x / WARP * TILES;
        const uint4 *bias = work.bias_tiles(at) + sixteens / 4 * 512 + sixteens % 4 * WARP + lane;
        const uint32_t *mask = work.mask_tiles(at) + lane % 4 * 8;
        int warps_keys = has_queries ? keys_before(first_query + 16 * TILES) : 0;
        // A staged mask hides what is past the last key.
        int least_seen = work.mask && !args.causal ? INT32_MAX - QUERY_TILE : keys_before(first_query + 1);
        for (int key_tile = first; key_tile < end; key_tile++) {
            const key_slot<WIDTH> &slot = tiles.take();
            int present = warps_keys - key_tile * KEY_TILE, seen = least_seen - key_tile * KEY_TILE;
#pragma unroll 1
            for (int line = 0; line < min(present, KEY_TILE); line += STEP)
                attend(slot.keys, slot.values, line, bias + key_tile * BIAS_TILE_ENTRIES,
                       mask + key_tile * MASK_TILE_WORDS, present - line, seen - line, key_tile == first && line == 0);
        }
        if (has_queries) plan.partial ? leave_partial_sums() : finish();
    }
};

template <class T, int WIDTH, bool BIASED>
__global__ void __launch_bounds__(THREADS, WIDTH > 32 ? 2 : 3) attend(const __grid_constant__ portable_plan plan) {
    // With `causal` the last queries have the most keys, and so go first.
    uint32_t number = plan.work.args.causal ? gridDim.x - 1 - blockIdx.x : blockIdx.x;
    head_attention<T, WIDTH, BIASED>{plan, plan.work.item(number, (uint32_t)plan.work.args.inner)}.run();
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
    dim3 blocks((unsigned)plan.work.items(), plan.parts);
    vk_outcome outcome =
        run_kernel(launch, attend<T, WIDTH, BIASED>, {blocks, THREADS, SLOTS * sizeof(key_slot<WIDTH>)}, plan);
    if (outcome != VK_DONE || !plan.partial) return outcome;
    return run_kernel(launch, join_parts<T>, {dim3((unsigned)plan.work.items(), plan.queries_per_item), {WARP, 8}},
                      plan);
}

template <class T, bool BIASED> vk_outcome run(vk_launch *launch, const portable_plan &plan) {
    int64_t width = plan.work.args.width;
    if (width > 64) return run<T, 128, BIASED>(launch, plan);
    if (width > 32 || (BIASED && plan.work.args.causal)) return run<T, 64, BIASED>(launch, plan);
    return (width > 16 ? run<T, 32, BIASED> : run<T, 16, BIASED>)(launch, plan);
}

} // namespace

vk_outcome attention(vk_launch *launch, const vk_attention_args &args) {
    portable_plan plan = {};
    if (!plan_attention(launch, args, plan.work)) return VK_DECLINED;
    plan.scale = (float)args.scale;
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
