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

    // One pass finds both moments, about a pivot so that they keep their digits: the row's first value. Channels past
    // the inputs become that value, and so add nothing. channel_of(i) is the first of the two in word i.
    template <class T, int WORDS, class Channel> DEVICE void apply(uint32_t (&x)[WORDS], Channel channel_of) const {
        if (!present) return;
        float pivot[2], sum[2] = {}, squares[2] = {}, mean[2], scale[2];
        const uint32_t first[] = {__shfl_sync(ALL_LANES, x[0], 0, 4), __shfl_sync(ALL_LANES, x[1], 0, 4)};
        for (int row = 0; row < 2; row++) pivot[row] = unpack_pair<T>(first[row]).x;
        if (inputs < 4 * WORDS)
#pragma unroll
            for (int i = 0; i < WORDS; i++) {
                int left = inputs - channel_of(i);
                x[i] = __byte_perm(x[i], first[i % 2], left > 1 ? 0x3210 : left == 1 ? 0x5410 : 0x5454);
            }
#pragma unroll
        for (int i = 0; i < WORDS; i++) {
            float2 pair = unpack_pair<T>(x[i]);
            pair = {pair.x - pivot[i % 2], pair.y - pivot[i % 2]};
            sum[i % 2] += pair.x + pair.y;
            squares[i % 2] = pair.x * pair.x + (pair.y * pair.y + squares[i % 2]);
        }
        pin(x); // or the unpacked values would be kept, in twice the registers
#pragma unroll
        for (int row = 0; row < 2; row++) {
            float offset = row_sum(sum[row]) * per_channel;
            mean[row] = pivot[row] + offset;
            scale[row] = rsqrtf(fmaxf(row_sum(squares[row]) * per_channel - offset * offset, 0) + eps);
        }
#pragma unroll
        for (int i = 0; i < WORDS; i++) {
            float2 pair = unpack_pair<T>(x[i]);
            x[i] = pack_pair<T>((pair.x - mean[i % 2]) * scale[i % 2], (pair.y - mean[i % 2]) * scale[i % 2]);
        }
    }
};

// In the order of the instructions' own fragments.
DEVICE int natural_channel(int word) { return word / 2 * 8 + threadIdx.x % 4 * 2; }

// Starts each row of an accumulator from a layer's bias.
template <int N> DEVICE void start_from(float (&sum)[N], const float *bias) {
#pragma unroll
    for (int i = 0; i < N; i += 4) {
        float2 pair = *reinterpret_cast<const float2 *>(bias + 2 * i + threadIdx.x % 4 * 2);
        sum[i] = sum[i + 2] = pair.x;
        sum[i + 1] = sum[i + 3] = pair.y;
    }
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
