// Attention of a few queries, such as a decoder's token, which would leave the tensor cores' tiles empty. A block has
// one head of one query. A team of lanes shares a key, and each team keeps a softmax of its own until the end.
#include <cfloat>

#include "candidates.cuh"
#include "layout.cuh"

namespace {

constexpr int WARPS = 16, MOST_QUERIES = 4, WIDEST = 128;

// Weighted sums of a lane's channels, and the weights' total, against the largest score so far.
struct mixture {
    float top = -FLT_MAX, total = 0, sums[VK_PACK] = {};

    DEVICE float weight_of(float score) const { return quick_exp2((score - top) * LOG2_E); }

    DEVICE void raise_to(float score) {
        float before = top;
        top = fmaxf(top, score);
        float shrink = weight_of(before);
        total *= shrink;
        for (float &sum : sums) sum *= shrink;
    }

    // With the other teams of its warp.
    DEVICE void join(int lanes) {
        float largest = top;
        for (int gap = lanes; gap < WARP; gap *= 2) largest = fmaxf(largest, __shfl_xor_sync(ALL_LANES, largest, gap));
        raise_to(largest);
        for (int gap = lanes; gap < WARP; gap *= 2) {
            total += __shfl_xor_sync(ALL_LANES, total, gap);
            for (float &sum : sums) sum += __shfl_xor_sync(ALL_LANES, sum, gap);
        }
    }
};

template <class T, int LANES> struct query_attention {
    static constexpr int TEAMS = WARPS * WARP / LANES, BATCH = 8 / sizeof(T);

    const vk_attention_args &args;
    fault_recorder faults;
    uint32_t head = blockIdx.x % (uint32_t)args.heads, row = blockIdx.x / (uint32_t)args.heads, query = blockIdx.y;
    uint32_t outer = row / (uint32_t)args.inner, inner = row % (uint32_t)args.inner;
    int channel = threadIdx.x % LANES * VK_PACK;

    DEVICE int64_t row_offset(const vk_operand &x) const { return outer * x.stride[0] + inner * x.stride[1]; }
    DEVICE T *own_head(const vk_operand &x) const {
        return static_cast<T *>(x.data) + row_offset(x) + query * x.stride[2] + head * x.stride[3];
    }

    // Lanes past the head's width hold zeros.
    DEVICE pack<T, VK_PACK> load(const T *from) const {
        return channel < args.width ? load_pack<VK_PACK>(from + channel) : pack<T, VK_PACK>{};
    }

    DEVICE float bias_of(int key) const {
        const int64_t *stride = args.bias.stride;
        int64_t at = row_offset(args.bias) + head * stride[2] + query * stride[3] + key * stride[4];
        return args.bias.data ? (float)static_cast<const T *>(args.bias.data)[at] : 0;
    }

    DEVICE bool is_visible(int key) const {
        const vk_operand &mask = args.mask;
        if (!mask.data) return true;
        int64_t at = row_offset(mask) + key * mask.stride[2];
        if (mask.dtype == VK_BOOL) return static_cast<const uint8_t *>(mask.data)[at];
        double value = load_as<double>(mask.data, mask.dtype, at);
        if (value < 0) faults.record(0, 0);
        return value != 0;
    }

    DEVICE mixture mix() const {
        uint32_t key_head = head / ((uint32_t)args.heads / (uint32_t)args.key_heads);
        auto first_of = [&](const vk_operand &x) {
            return static_cast<const T *>(x.data) + row_offset(x) + key_head * x.stride[3];
        };
        int keys = args.keys - (args.causal ? args.queries - 1 - query : 0), team = threadIdx.x / LANES;
        pack<T, VK_PACK> q = load(own_head(args.q));
        mixture own;
        for (int first = 0; first < keys; first += BATCH * TEAMS) {
            pack<T, VK_PACK> k[BATCH], v[BATCH];
            auto key_of = [&](int i) { return min(first + i * TEAMS + team, keys - 1); };
#pragma unroll
            for (int i = 0; i < BATCH; i++) {
                k[i] = load(first_of(args.k) + key_of(i) * args.k.stride[2]);
                v[i] = load(first_of(args.v) + key_of(i) * args.v.stride[2]);
            }
            float scores[BATCH], top = -INFINITY;
            bool visible[BATCH];
#pragma unroll
            for (int i = 0; i < BATCH; i++) scores[i] = bias_of(key_of(i)), visible[i] = is_visible(key_of(i));
#pragma unroll
            for (int i = 0; i < BATCH; i++) {
                float product = 0;
                for (int c = 0; c < VK_PACK; c++) product += (float)q.item[c] * (float)k[i].item[c];
                for (int gap = LANES / 2; gap; gap /= 2) product += __shfl_xor_sync(ALL_LANES, product, gap);
                scores[i] = visible[i] ? product * (float)args.scale + scores[i] : (float)VK_MASKED_SCORE;
                if (first + i * TEAMS + team >= keys) scores[i] = -INFINITY;
                top = fmaxf(top, scores[i]);
            }
            own.raise_to(top);
#pragma unroll
            for (int i = 0; i < BATCH; i++) {
                float weight = own.weight_of(scores[i]);
                own.total += weight;
                for (int c = 0; c < VK_PACK; c++) own.sums[c] += weight * (float)v[i].item[c];
            }
        }
        return own;
    }

    DEVICE void run() const {
        __shared__ float tops[WARPS], totals[WARPS], sums[WARPS][LANES * VK_PACK];
        mixture own = mix();
        own.join(LANES);
        int warp = threadIdx.x / WARP, lane = threadIdx.x % WARP;
        if (lane == 0) tops[warp] = own.top, totals[warp] = own.total;
        if (lane < LANES)
            for (int c = 0; c < VK_PACK; c++) sums[warp][channel + c] = own.sums[c];
        __syncthreads();
        if (threadIdx.x >= args.width) return;
        float total = 0, y = 0;
        for (float top : tops) own.top = fmaxf(own.top, top);
        for (int from = 0; from < WARPS; from++) {
            float share = own.weight_of(tops[from]);
            total += share * totals[from];
            y += share * sums[from][threadIdx.x];
        }
        y = total == 0 ? 0 : y / total;
        if (args.gate.data) y *= sigmoid(own_head(args.gate)[threadIdx.x]);
        own_head(args.out)[threadIdx.x] = y;
    }
};

template <class T, int LANES>
__global__ void __launch_bounds__(WARPS *WARP)
    attend_one_query(const __grid_constant__ vk_attention_args args, fault_recorder faults) {
    query_attention<T, LANES> attention = {args, faults};
    await_earlier_kernels();
    attention.run();
}

template <class T> vk_outcome run(vk_launch *launch, const vk_attention_args &args, dim3 blocks) {
    return run_kernel(launch, args.width <= 64 ? attend_one_query<T, 8> : attend_one_query<T, 16>,
                      {blocks, WARPS * WARP, 0, true}, args, fault_recorder(launch, VK_NEGATIVE_MASK));
}

} // namespace

vk_outcome few_queries_attention(vk_launch *launch, const vk_attention_args &args) {
    // Past this, blocks that are too few for the card do better to divide the keys.
    constexpr int64_t MOST_KEYS_ALONE = 4096;
    int64_t heads = args.outer * args.inner * args.heads;
    int64_t most_keys = 2 * heads < queue_of(launch).multiprocessors ? MOST_KEYS_ALONE : 1 << 30;
    // Narrower heads would leave most of a team idle.
    if (args.queries > MOST_QUERIES || args.width % VK_PACK || args.width <= 32 || args.width > WIDEST ||
        args.keys > most_keys || heads > INT32_MAX || args.q.dtype == VK_FLOAT64)
        return VK_DECLINED;
    dim3 blocks((unsigned)heads, (unsigned)args.queries);
    if (args.q.dtype == VK_FLOAT32) return run<float>(launch, args, blocks);
    return with_half_type(args.q.dtype, [&](auto type) { return run<decltype(type)>(launch, args, blocks); });
}
