// Tiles of 64 rows x 64 channels in the registers of four warps: their LayerNorm, and what follows a product (the
// epilogue). mma.sync and wgmma lay a warp's fragments out alike, so every family of kernels can use these.
#pragma once

#include "fragments.cuh"

// In registers a tile is 16 words or 32 floats a thread. Word i holds floats 2i and 2i + 1, in row i % 2.
constexpr int TILE = 64, TILE_WORDS = 16;

template <class T, int WORDS> DEVICE void pack_all(uint32_t (&words)[WORDS], const float *values) {
#pragma unroll
    for (int i = 0; i < WORDS; i++) words[i] = pack_pair<T>(values[2 * i], values[2 * i + 1]);
}

template <class T, int WORDS> DEVICE void unpack_all(float *values, const uint32_t (&words)[WORDS]) {
#pragma unroll
    for (int i = 0; i < WORDS; i++) {
        float2 pair = unpack_pair<T>(words[i]);
        values[2 * i] = pair.x, values[2 * i + 1] = pair.y;
    }
}

// The first of a tile's rows.
struct row_place {
    int outer, inner;
};

// Numbers the tiles of [outer, inner] rows. No tile crosses from one outer index to the next.
template <int ROWS = TILE> struct row_tiling {
    uint32_t per_outer, count;

    bool start(int64_t outer, int64_t inner) {
        per_outer = (uint32_t)vk_ceil_div(inner, ROWS);
        count = (uint32_t)(outer * per_outer);
        return outer * vk_ceil_div(inner, ROWS) < 1 << 30;
    }

    DEVICE row_place place(uint32_t number) const { return {int(number / per_outer), int(number % per_outer * ROWS)}; }
};

// What remains of a layer's LayerNorm once its gain and shift are in the weights.
struct row_norm {
    bool present;
    int inputs;
    float per_channel, eps;

    void start(const vk_packed_layer &layer) {
        *this = {layer.normalize, (int)layer.inputs, 1 / (float)layer.inputs, (float)layer.eps};
    }

    // Both moments of each row, in one pass, from centred(i): the two values of word i less some pivot.
    template <int WORDS, class Centred>
    DEVICE void find_moments(float (&mean)[2], float (&variance)[2], Centred centred) const {
        float sum[2] = {}, squares[2] = {};
#pragma unroll
        for (int i = 0; i < WORDS; i++) {
            float2 pair = centred(i);
            sum[i % 2] += pair.x + pair.y;
            squares[i % 2] = pair.x * pair.x + (pair.y * pair.y + squares[i % 2]);
        }
#pragma unroll
        for (int row = 0; row < 2; row++) {
            mean[row] = row_sum(sum[row]) * per_channel;
            variance[row] = row_sum(squares[row]) * per_channel - mean[row] * mean[row];
        }
    }

    // Packs the normalized x into `words`. Channels past the inputs must be 0. channel_of(i) is the first of the two in
    // word i.
    template <class T, int WORDS, class Channel>
    DEVICE void apply(uint32_t (&words)[WORDS], const float (&x)[2 * WORDS], Channel channel_of) const {
        if (!present) return pack_all<T>(words, x);
        float mean[2], variance[2], scale[2], shift[2];
        find_moments<WORDS>(mean, variance, [&](int i) { return float2{x[2 * i], x[2 * i + 1]}; });
        // A mean far from 0 has taken the variance's digits. They are found again about the row's first value.
        bool is_near = mean[0] * mean[0] <= 16 * variance[0] && mean[1] * mean[1] <= 16 * variance[1];
        if (__builtin_expect(!__all_sync(ALL_LANES, is_near), 0)) {
            const float pivot[] = {__shfl_sync(ALL_LANES, x[0], 0, 4), __shfl_sync(ALL_LANES, x[2], 0, 4)};
            float far_mean[2], far_variance[2];
            find_moments<WORDS>(far_mean, far_variance, [&](int i) {
                int left = inputs - channel_of(i);
                return float2{left > 0 ? x[2 * i] - pivot[i % 2] : 0, left > 1 ? x[2 * i + 1] - pivot[i % 2] : 0};
            });
            // Each row keeps its own way, so that its result does not depend on its neighbours.
            for (int row = 0; row < 2; row++)
                if (!(mean[row] * mean[row] <= 16 * variance[row]))
                    mean[row] = pivot[row] + far_mean[row], variance[row] = far_variance[row];
        }
#pragma unroll
        for (int row = 0; row < 2; row++) {
            scale[row] = variance[row] <= 0 ? 0 : rsqrtf(variance[row] + eps);
            shift[row] = -mean[row] * scale[row];
        }
#pragma unroll
        for (int i = 0; i < WORDS; i++)
            words[i] = pack_pair<T>(x[2 * i] * scale[i % 2] + shift[i % 2], x[2 * i + 1] * scale[i % 2] + shift[i % 2]);
    }

    template <class T, int WORDS, class Channel> DEVICE void apply(uint32_t (&words)[WORDS], Channel channel_of) const {
        if (!present) return;
        float x[2 * WORDS];
        unpack_all<T>(x, words);
        apply<T>(words, x, channel_of);
    }
};

// In the order of the instructions' own fragments.
DEVICE int natural_channel(int word) { return word / 2 * 8 + threadIdx.x % 4 * 2; }

// A layer's bias, which has so many runs of 8 `columns` left, for each row of an accumulator.
template <int N> DEVICE void load_biases(float (&sum)[N], const float *bias, int columns = 2 * N) {
#pragma unroll
    for (int i = 0; i < N; i += 4) {
        float2 pair = {};
        if (2 * i < columns) pair = *reinterpret_cast<const float2 *>(bias + 2 * i + threadIdx.x % 4 * 2);
        sum[i] = sum[i + 2] = pair.x;
        sum[i + 1] = sum[i + 3] = pair.y;
    }
}

template <int N> DEVICE void start_from(float (&sum)[N], const float *bias, int columns = 2 * N) {
    load_biases(sum, bias, columns);
    pin(sum);
}

// ---- The epilogue, on a thread's N floats of 16 rows. `words` are their twins, packed. ----

template <int N> DEVICE void rectify(float (&y)[N]) {
#pragma unroll
    for (float &value : y) value = value < 0 ? 0 : value;
}

// A scale of 0 gives 0, whatever it would have multiplied.
template <int N> DEVICE void scale_rows(float (&y)[N], const float (&scale)[2]) {
#pragma unroll
    for (int i = 0; i < N; i++) y[i] = scale[i / 2 % 2] == 0 ? 0 : y[i] * scale[i / 2 % 2];
}

template <class T> DEVICE float value_in(const uint32_t *words, int i) {
    float2 pair = unpack_pair<T>(words[i / 2]);
    return i % 2 ? pair.y : pair.x;
}

template <class T, int N> DEVICE void apply_gates(float (&y)[N], const float (&gates)[N]) {
#pragma unroll
    for (int i = 0; i < N; i++) y[i] *= sigmoid_for<T>(gates[i]);
}

template <class T, int N> DEVICE void apply_gates(float (&y)[N], const uint32_t *words) {
#pragma unroll
    for (int i = 0; i < N; i++) y[i] *= sigmoid_for<T>(value_in<T>(words, i));
}

// GLU, where eight columns of values alternate with eight of gates.
template <class T, int N> DEVICE void gate_runs(float *y, const float (&both)[N]) {
#pragma unroll
    for (int i = 0; i < N / 2; i++) y[i] = both[i / 4 * 8 + i % 4] * sigmoid_for<T>(both[i / 4 * 8 + 4 + i % 4]);
}

template <class T, int N> DEVICE void add_words(float (&y)[N], const uint32_t *words) {
#pragma unroll
    for (int i = 0; i < N; i++) y[i] += value_in<T>(words, i);
}

// ---- The shapes of linear layer that a family has kernels for ----

// What multiplies the layer's product: nothing, its own other half, or a second layer's product.
enum gating { UNGATED, GLU, GATE_LAYER };

template <auto VALUE> using constant = std::integral_constant<decltype(VALUE), VALUE>;

// Calls run(depth, gating) with compile-time constants, where depth is the number of tiles across the inputs.
template <class Run> vk_outcome by_depth_and_gating(const vk_linear_args &args, Run run) {
    int64_t inputs = vk_max(args.layer.inputs, args.gate_layer.inputs);
    bool glu = args.layer.activation == VK_ACT_GLU;
    auto by_depth = [&](auto gates) {
        return inputs <= 2 * TILE ? run(constant<2>(), gates) : run(constant<4>(), gates);
    };
    if (inputs > 4 * TILE) return VK_DECLINED;
    if (args.gate_layer.weight)
        return inputs > 2 * TILE || glu || args.gate_layer.activation ? VK_DECLINED
                                                                      : run(constant<2>(), constant<GATE_LAYER>());
    if (glu) return by_depth(constant<GLU>());
    return inputs <= TILE ? run(constant<1>(), constant<UNGATED>()) : by_depth(constant<UNGATED>());
}
