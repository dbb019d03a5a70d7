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
struct row_tiling {
    uint32_t per_outer, count;

    bool start(int64_t outer, int64_t inner) {
        per_outer = (uint32_t)vk_ceil_div(inner, TILE);
        count = (uint32_t)(outer * per_outer);
        return outer * vk_ceil_div(inner, TILE) < 1 << 30;
    }

    DEVICE row_place place(uint32_t number) const { return {int(number / per_outer), int(number % per_outer * TILE)}; }
};

// What remains of a layer's LayerNorm once its gain and shift are in the weights.
struct row_norm {
    bool present;
    float per_channel, eps;

    void start(const vk_packed_layer &layer) { *this = {layer.normalize, 1 / (float)layer.inputs, (float)layer.eps}; }

    // One pass finds both moments. float has 16 bits to spare over bfloat16, but float16 needs a pivot: the row's first
    // value. Its rows must therefore fill their tiles.
    template <class T, int WORDS> DEVICE void apply(uint32_t (&x)[WORDS]) const {
        if (!present) return;
        float pivot[2] = {}, sum[2] = {}, squares[2] = {}, mean[2], scale[2];
        for (int row = 0; row < 2 && is_float16<T>; row++)
            pivot[row] = __shfl_sync(ALL_LANES, unpack_pair<T>(x[row]).x, 0, 4);
#pragma unroll
        for (int i = 0; i < WORDS; i++) {
            float2 pair = unpack_pair<T>(x[i]);
            if (is_float16<T>) pair = {pair.x - pivot[i % 2], pair.y - pivot[i % 2]};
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

// A scale of 0 gives 0, whatever it would have multiplied.
DEVICE void scale_rows(float (&y)[32], const float (&scale)[2]) {
#pragma unroll
    for (int i = 0; i < 32; i++) y[i] = scale[i / 2 % 2] == 0 ? 0 : y[i] * scale[i / 2 % 2];
}

// Calls body(value, other) on each float of a tile and its twin in `words`.
template <class T, class Body> DEVICE void combine(float *values, const uint32_t *words, Body body) {
#pragma unroll
    for (int i = 0; i < TILE_WORDS; i++) {
        float2 pair = unpack_pair<T>(words[i]);
        body(values[2 * i], pair.x);
        body(values[2 * i + 1], pair.y);
    }
}
