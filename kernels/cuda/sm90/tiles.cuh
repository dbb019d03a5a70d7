// Tiles of 64 rows x 64 channels, between global memory, shared memory and a group's registers.
#pragma once

#include "pipeline.cuh"
#include "rows.cuh"

namespace sm90 {

// In registers a tile is 16 words or 32 floats a thread. Word i holds floats 2i and 2i + 1, in row i % 2.
constexpr int TILE = 64, TILE_WORDS = 16;

struct alignas(1024) tile {
    half_bits values[TILE * TILE];

    // A planar tile has a line for each channel.
    template <bool PLANAR> DEVICE uint32_t run_address(int run) const {
        uint32_t lane = threadIdx.x % WARP, warp = threadIdx.x / WARP % 4;
        uint32_t line = PLANAR ? 16 * run + lane / 16 * 8 + lane % 8 : 16 * warp + lane % 16;
        uint32_t unit = PLANAR ? 2 * warp + lane / 8 % 2 : 2 * run + lane / 16;
        return shared_address(this) + 128 * line + 16 * (unit ^ lane % 8);
    }

    DEVICE void read(uint32_t *words, bool planar = false) const {
        if (planar)
            for (int run = 0; run < 4; run++) load_matrices<true>(words + 4 * run, run_address<true>(run));
        else
            for (int run = 0; run < 4; run++) load_matrices(words + 4 * run, run_address<false>(run));
    }

    DEVICE void write(const uint32_t *words, bool planar = false) {
        if (planar)
            for (int run = 0; run < 4; run++) store_matrices<true>(run_address<true>(run), words + 4 * run);
        else
            for (int run = 0; run < 4; run++) store_matrices(run_address<false>(run), words + 4 * run);
    }

    // Channels 16 · run on, as an operand. Tiles that follow in memory add rows to it.
    template <lines LINES = ALONG_K> DEVICE matrix operand(int run) const {
        if (LINES == ALONG_K) return matrix::swizzled<128>(shared_address(this)) + 32 * run;
        return matrix::swizzled<128>(shared_address(this), sizeof(tile)) + 16 * 128 * run;
    }
};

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

// An [outer, inner, channels] operand, or a layer's weight.
struct tiled_rows {
    CUtensorMap map;
    bool present, planar;

    bool start(const vk_operand &x, int64_t outer, int64_t inner, int64_t width) {
        present = x.data;
        planar = is_planar(x);
        axis rows = {inner, x.stride[1], TILE}, channels = {width, x.stride[2], TILE};
        return !present ||
               map_array(map, x.data, {planar ? rows : channels, planar ? channels : rows, {outer, x.stride[0], 1}});
    }

    bool start(const vk_packed_layer &layer) {
        vk_operand weight = {const_cast<void *>(layer.weight), {}, {0, layer.packed_inputs, 1}};
        return start(weight, 1, layer.packed_outputs, layer.packed_inputs);
    }

    DEVICE int3 corner(row_place at, int channel) const {
        return planar ? int3{at.inner, channel, at.outer} : int3{channel, at.inner, at.outer};
    }

    DEVICE void load(tile &to, row_place at, int channel, barrier &filled) const {
        copy_in(&to, map, corner(at, channel), filled);
    }
    DEVICE void store(row_place at, int channel, const tile &from) const { copy_out(map, corner(at, channel), &from); }

    // Stores a group's tile of floats by way of `staging`, which may still hold the one before.
    template <class T>
    DEVICE void store_through(tile &staging, int group, row_place at, int channel, const float *values) const {
        uint32_t words[TILE_WORDS];
        pack_all<T>(words, values);
        if (leads_group()) await_copies_out();
        sync_group(group);
        staging.write(words, planar);
        fence_shared_memory();
        sync_group(group);
        if (leads_group()) store(at, channel, staging);
    }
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

} // namespace sm90
