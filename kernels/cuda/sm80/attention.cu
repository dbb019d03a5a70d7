// Attention on any card's tensor cores, with an online softmax. A warp has 16 of an item's queries.
#include <cuda_pipeline.h>

#include "candidates.cuh"

namespace {

constexpr int THREADS = QUERY_TILE / 16 * WARP;

// WIDTH is a head's width, rounded up with zeros.
template <class T, int WIDTH> struct head_attention {
    // The padding puts a matrix's eight rows on different banks.
    using tile = T[KEY_TILE][WIDTH + 8];

    const attention_plan &plan;
    attention_item at;
    int lane = threadIdx.x % WARP, query = at.query_tile * QUERY_TILE + threadIdx.x / WARP * 16 + lane / 4;
    uint32_t q[WIDTH / 4];
    float mixed[WIDTH / 2] = {}, top[2] = {-INFINITY, -INFINITY}, total[2] = {};

    DEVICE T *element(const vk_operand &x, int position, int channel) const {
        const int64_t *stride = x.stride;
        return static_cast<T *>(x.data) + at.outer * stride[0] + at.inner * stride[1] + position * stride[2] +
               at.head * stride[3] + channel;
    }

    // Where word i of this thread's fragment of x lies, or null beyond its edges.
    DEVICE uint32_t *word_of(const vk_operand &x, int i) const {
        int position = query + i % 2 * 8, channel = i / 2 * 8 + lane % 4 * 2;
        return position < plan.args.queries && channel < plan.args.width
                   ? reinterpret_cast<uint32_t *>(element(x, position, channel))
                   : nullptr;
    }

    DEVICE void fetch(tile &to, const vk_operand &x, int key_tile) const {
        for (int i = threadIdx.x; i < KEY_TILE * WIDTH / 8; i += THREADS) {
            int row = i / (WIDTH / 8), channel = i % (WIDTH / 8) * 8, key = key_tile * KEY_TILE + row;
            if (key < plan.args.keys && channel < plan.args.width)
                __pipeline_memcpy_async(&to[row][channel], element(x, key, channel), 16);
            else *reinterpret_cast<uint4 *>(&to[row][channel]) = {};
        }
    }

    DEVICE void score(float (&scores)[32], const tile &keys, int key_tile) const {
        const float scale = rsqrtf((float)plan.args.width);
        const uint4 *bias =
            plan.bias_tiles(at) + key_tile * BIAS_TILE_ENTRIES + threadIdx.x / 128 * 512 + threadIdx.x % 128;
        auto *mask = reinterpret_cast<const uint2 *>(plan.mask_tiles(at) + key_tile * MASK_TILE_WORDS) + lane % 4 * 4;
        int keys_left = (int)plan.args.keys - key_tile * KEY_TILE - lane % 4 * 2;
#pragma unroll
        for (int run = 0; run < 4; run++) {
            uint4 biases = plan.args.bias.data ? __ldg(bias + run * 128) : uint4{};
            uint2 codes = __ldg(mask + run);
            float *x = scores + 8 * run;
#pragma unroll
            for (int k = 0; k < WIDTH / 16; k++) {
                uint32_t b[4];
                load_matrices(b, shared_address(&keys[16 * run + lane / 16 * 8 + lane % 8][16 * k + lane / 8 % 2 * 8]));
                multiply_add<T>(x, q + 4 * k, b);
                multiply_add<T>(x + 4, q + 4 * k, b + 2);
            }
#pragma unroll
            for (int i = 0; i < 8; i++) {
                float2 pair = unpack_pair<T>((&biases.x)[i / 2]);
                bool visible = (&codes.x)[i / 4] >> (i % 2 * 16) & 1;
                float hidden = 16 * run + i / 4 * 8 + i % 2 < keys_left ? (float)VK_MASKED_SCORE : -INFINITY;
                x[i] = visible ? x[i] * scale + (i % 2 ? pair.y : pair.x) : hidden;
            }
        }
    }

    // Turns scores into weights, against the largest so far.
    DEVICE void exponentiate(float (&scores)[32]) {
#pragma unroll
        for (int row = 0; row < 2; row++) {
            float largest = top[row];
#pragma unroll
            for (int i = 0; i < 16; i++) largest = fmaxf(largest, scores[i / 2 * 4 + 2 * row + i % 2]);
            largest = row_max(largest);
            float base = largest == -INFINITY ? 0 : largest, shrink = quick_exp2((top[row] - base) * LOG2_E);
            top[row] = largest;
            total[row] *= shrink;
#pragma unroll
            for (int i = 0; i < WIDTH / 4; i++) mixed[i / 2 * 4 + 2 * row + i % 2] *= shrink;
#pragma unroll
            for (int i = 0; i < 16; i++) {
                float &x = scores[i / 2 * 4 + 2 * row + i % 2];
                total[row] += x = quick_exp2((x - base) * LOG2_E);
            }
        }
    }

    DEVICE void mix(const float (&weights)[32], const tile &values) {
#pragma unroll
        for (int run = 0; run < 4; run++) {
            uint32_t a[4], b[4];
#pragma unroll
            for (int i = 0; i < 4; i++) a[i] = pack_pair<T>(weights[8 * run + 2 * i], weights[8 * run + 2 * i + 1]);
#pragma unroll
            for (int n = 0; n < WIDTH / 16; n++) {
                load_matrices<true>(b, shared_address(&values[16 * run + lane % 16][16 * n + lane / 16 * 8]));
                multiply_add<T>(mixed + 8 * n, a, b);
                multiply_add<T>(mixed + 8 * n + 4, a, b + 2);
            }
        }
    }

    DEVICE void finish() const {
        const float scale[] = {1 / row_sum(total[0]), 1 / row_sum(total[1])};
#pragma unroll
        for (int i = 0; i < WIDTH / 4; i++) {
            uint32_t *out = word_of(plan.args.out, i);
            if (!out) continue;
            float2 y = {mixed[2 * i] * scale[i % 2], mixed[2 * i + 1] * scale[i % 2]};
            if (plan.args.gate.data) {
                float2 gate = unpack_pair<T>(*word_of(plan.args.gate, i));
                y = {y.x * sigmoid(gate.x), y.y * sigmoid(gate.y)};
            }
            *out = pack_pair<T>(y.x, y.y);
        }
    }

    DEVICE void run() {
        __shared__ alignas(16) tile keys[2], values[2];
        auto fetch_both = [&](int key_tile) {
            fetch(keys[key_tile % 2], plan.args.k, key_tile);
            fetch(values[key_tile % 2], plan.args.v, key_tile);
            __pipeline_commit();
        };
        __syncthreads();
        fetch_both(0);
#pragma unroll
        for (int i = 0; i < WIDTH / 4; i++) {
            const uint32_t *word = word_of(plan.args.q, i);
            q[i] = word ? *word : 0;
        }
        for (int key_tile = 0; key_tile < plan.key_tiles; key_tile++) {
            __pipeline_wait_prior(0);
            __syncthreads();
            if (key_tile + 1 < plan.key_tiles) fetch_both(key_tile + 1);
            float scores[32] = {};
            score(scores, keys[key_tile % 2], key_tile);
            exponentiate(scores);
            mix(scores, values[key_tile % 2]);
        }
        finish();
    }
};

template <class T, int WIDTH>
__global__ void __launch_bounds__(THREADS, 2) attend(const __grid_constant__ attention_plan plan, bool only_leftovers) {
    await_earlier_kernels();
    uint32_t count = only_leftovers ? *plan.leftovers : (uint32_t)plan.items();
    for (uint32_t i = blockIdx.x; i < count; i += gridDim.x)
        head_attention<T, WIDTH>{plan, plan.item(only_leftovers ? plan.leftovers[1 + i] : i, plan.args.inner)}.run();
}

vk_outcome run(vk_launch *launch, const attention_plan &plan, bool only_leftovers) {
    int64_t width = plan.args.width,
            blocks = only_leftovers ? vk_min(plan.items(), 2 * queue_of(launch).multiprocessors) : plan.items();
    return with_half_type(plan.args.q.dtype, [&](auto type) {
        using T = decltype(type);
        auto kernel = width <= 16 ? attend<T, 16> : width <= 32 ? attend<T, 32> : attend<T, 64>;
        return run_kernel(launch, kernel, {(unsigned)blocks, THREADS, 0, only_leftovers}, plan, only_leftovers);
    });
}

} // namespace

vk_outcome sm80::attention(vk_launch *launch, const vk_attention_args &args) {
    attention_plan plan;
    vk_outcome staged = stage_attention(launch, args, plan);
    return staged == VK_DONE ? run(launch, plan, false) : staged;
}

vk_outcome sm80::attend_to_leftovers(vk_launch *launch, const attention_plan &plan) { return run(launch, plan, true); }
