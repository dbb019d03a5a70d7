// Products of a warp's rows, in registers, and squares of 32 x 32 weights, in shared memory.
//
// A product does not care in which order it takes its inputs or gives its outputs. Here lane 4r + q has channels 8q to
// 8q + 7 of each 32, in operands and accumulators alike, so rows go between global memory and registers 16 bytes at a
// time, and an accumulator is the next product's operand. The weights are put in that order as they are copied.
#pragma once

#include "copies.cuh"
#include "rows.cuh"
#include "tiles/tile.cuh"

namespace sm80 {

// For each 16 rows, a thread has 8 words or 16 floats of 32 channels.
constexpr int SIDE = 32, SIDE_WORDS = 8, SIDE_FLOATS = 16, SLOTS = 3;

DEVICE int first_channel() { return threadIdx.x % 4 * 8; }

// Which of a layer's rows a square takes: for GLU, runs of VK_PACK values alternate with runs of gates.
enum rows_taken { ALL_ROWS, VALUES, GATES };

DEVICE int packed_row(int output, rows_taken taken) {
    return taken == ALL_ROWS ? output : output / VK_PACK * 2 * VK_PACK + (taken == GATES) * VK_PACK + output % VK_PACK;
}

struct square {
    uint4 units[4][WARP];

    // sums += x · this, on TILES x 16 rows. x(tile) and sums(tile) point at 32 channels.
    template <class T, int TILES, class Sums, class X> DEVICE void multiply(Sums sums, X x) const {
        uint4 b[4];
#pragma unroll
        for (int part = 0; part < 4; part++) b[part] = units[part][threadIdx.x % WARP];
#pragma unroll
        for (int run = 0; run < 2; run++)
#pragma unroll
            for (int part = 0; part < 4; part++)
#pragma unroll
                for (int tile = 0; tile < TILES; tile++)
                    multiply_add<T>(sums(tile) + 4 * part, x(tile) + 4 * run, &b[part].x + 2 * run);
    }
};

// Starts copying COUNT squares, which run along the layer's inputs or DOWN its outputs. Past its edges are zeros.
template <int THREADS, int COUNT, bool DOWN>
DEVICE void fetch_squares(square *to, const vk_packed_layer &layer, int output, int input,
                          rows_taken taken = ALL_ROWS) {
    constexpr int UNITS = 4 * WARP;
    int unit = threadIdx.x % UNITS, column = unit % WARP / 4, inputs = (int)layer.packed_inputs;
    int first = THREADS > UNITS ? threadIdx.x / UNITS : 0;
    int row = packed_row(output + DOWN * first * SIDE + column / 2 * 8 + unit / WARP * 2 + column % 2, taken);
    int channel = input + !DOWN * first * SIDE + first_channel();
    const half_bits *from = static_cast<const half_bits *>(layer.weight) + (uint32_t)(row * inputs + channel);
    uint4 *units = &to[0].units[0][0] + threadIdx.x;
#pragma unroll
    for (int i = 0; i < COUNT; i += THREADS / UNITS)
        copy_unit(units + i * UNITS, from + (uint32_t)(i * SIDE * (DOWN ? inputs : 1)),
                  row < (int)layer.packed_outputs - DOWN * i * SIDE && channel < inputs - !DOWN * i * SIDE);
}

// Whether fetch_squares can count a layer's weights in 32 bits.
static inline bool is_small(const vk_packed_layer &layer) {
    return (layer.packed_outputs + 512) * (layer.packed_inputs + 512) < INT32_MAX;
}

// 32 of a layer's outputs: their weights for DEPTH x 64 inputs, and their biases.
template <int DEPTH> struct slab {
    square squares[2 * DEPTH];
    float4 biases[SIDE / 4];

    template <int THREADS> DEVICE void fetch(const vk_packed_layer &layer, int output, rows_taken taken = ALL_ROWS) {
        fetch_squares<THREADS, 2 * DEPTH, false>(squares, layer, output, 0, taken);
        if (threadIdx.x >= SIDE / 4) return;
        int row = packed_row(output + 4 * threadIdx.x, taken);
        copy_unit(&biases[threadIdx.x], static_cast<const float *>(layer.bias) + row, row < (int)layer.packed_outputs);
    }

    template <class T, int TILES>
    DEVICE void project(float (&y)[TILES][SIDE_FLOATS], const uint32_t (&x)[TILES][DEPTH * TILE_WORDS]) const {
        const float4 bias[] = {biases[first_channel() / 4], biases[first_channel() / 4 + 1]};
#pragma unroll
        for (int i = 0; i < TILES * SIDE_FLOATS; i++)
            y[i / SIDE_FLOATS][i % SIDE_FLOATS] = (&bias[i / 8 % 2].x)[i / 4 % 2 * 2 + i % 2];
#pragma unroll
        for (int k = 0; k < 2 * DEPTH; k++)
            squares[k].template multiply<T, TILES>([&](int tile) { return y[tile]; },
                                                   [&](int tile) { return x[tile] + k * SIDE_WORDS; });
    }
};

// Whether [outer, inner, channels] can be moved 8 channels at a time or, if it is planar, 4 rows at a time.
static inline bool has_whole_units(const vk_operand &x, int64_t outer, int64_t inner, bool may_be_planar = false) {
    bool planar = may_be_planar && is_planar(x);
    int unit = planar ? 4 : 8;
    return !x.data ||
           (is_aligned(x.data, unit * sizeof(half_bits)) && (outer == 1 || x.stride[0] % unit == 0) &&
            (planar ? x.stride[2] % unit == 0 : x.stride[2] == 1 && (inner == 1 || x.stride[1] % unit == 0)));
}

// A thread's rows, of its warp's TILES x 16. They are neighbours, so that in a plane they are one unit.
template <int TILES> struct thread_rows {
    static constexpr int ROWS = 2 * TILES;
    using tiling = row_tiling<16 * TILES>;
    using words = uint32_t[TILES][SIDE_WORDS];

    int outer, first, count;

    DEVICE thread_rows(const tiling &tiles, int inner) {
        uint32_t number = (blockIdx.x * blockDim.x + threadIdx.x) / WARP;
        row_place at = tiles.place(number);
        outer = at.outer;
        first = at.inner + threadIdx.x % WARP / 4 * ROWS;
        count = number < tiles.count ? inner - first : 0;
    }

    template <class Unit> DEVICE Unit *unit_at(const vk_operand &x, int64_t offset) const {
        return reinterpret_cast<Unit *>(static_cast<half_bits *>(x.data) + outer * x.stride[0] + first * x.stride[1] +
                                        offset);
    }

    template <class Unit> static DEVICE void take_units(words &to, Unit unit_of) {
#pragma unroll
        for (int row = 0; row < ROWS; row++) {
            uint4 unit = unit_of(row);
#pragma unroll
            for (int i = 0; i < 4; i++) to[row / 2][2 * i + row % 2] = (&unit.x)[i];
        }
    }

    // 32 channels of each row. Those from `width` on are 0.
    DEVICE void load(words &to, const vk_operand &x, int column, int width) const {
        column += first_channel();
        take_units(to, [&](int row) {
            uint4 unit = {};
            if (column < width && row < count) unit = *unit_at<uint4>(x, row * x.stride[1] + column);
            return unit;
        });
    }

    // Swaps the high half of one word with the low half of the other: 2 x 2 values, transposed.
    static DEVICE uint2 transposed(uint32_t a, uint32_t b) {
        return {__byte_perm(a, b, 0x5410), __byte_perm(a, b, 0x7632)};
    }

    DEVICE void load_planes(words &to, const vk_operand &x, int column, int width) const {
        static_assert(TILES == 2);
        uint2 planes[8] = {};
        column += first_channel();
#pragma unroll
        for (int i = 0; i < 8; i++)
            if (count > 0 && column < width) planes[i] = *unit_at<uint2>(x, (column + i) * x.stride[2]);
#pragma unroll
        for (int i = 0; i < 8; i += 2)
#pragma unroll
            for (int tile = 0; tile < 2; tile++) {
                uint2 rows = transposed((&planes[i].x)[tile], (&planes[i + 1].x)[tile]);
                to[tile][i] = rows.x, to[tile][i + 1] = rows.y;
            }
    }

    // Whole rows, after their LayerNorm.
    template <class T, int WORDS>
    DEVICE void load_rows(uint32_t (&to)[TILES][WORDS], const vk_operand &x, const row_norm &norm) const {
        auto load_all = [&](auto load_part) {
#pragma unroll
            for (int k = 0; k < WORDS / SIDE_WORDS; k++) {
                words part;
                load_part(part, k * SIDE);
#pragma unroll
                for (int i = 0; i < TILES * SIDE_WORDS; i++)
                    to[i / SIDE_WORDS][k * SIDE_WORDS + i % SIDE_WORDS] = part[i / SIDE_WORDS][i % SIDE_WORDS];
            }
        };
        if (TILES == 2 && x.stride[2] != 1) {
            if constexpr (TILES == 2) load_all([&](words &part, int k) { load_planes(part, x, k, norm.inputs); });
        } else load_all([&](words &part, int k) { load(part, x, k, norm.inputs); });
#pragma unroll
        for (auto &tile : to)
            norm.apply<T>(tile, [](int word) { return word / 8 * SIDE + first_channel() + word / 2 % 4 * 2; });
    }

    // y(tile) points at 32 channels. A last unit may run on into the rows' padding.
    template <class T, class Y> DEVICE void store(const vk_operand &out, int column, int width, Y y) const {
        column += first_channel();
        if (TILES == 2 && out.stride[2] != 1) {
#pragma unroll
            for (int i = 0; i < 8; i++) {
                const float *near = y(0) + i / 2 * 4 + i % 2, *far = y(TILES - 1) + i / 2 * 4 + i % 2;
                if (count > 0 && column + i < width)
                    *unit_at<uint2>(out, (column + i) * out.stride[2]) = {pack_pair<T>(near[0], near[2]),
                                                                          pack_pair<T>(far[0], far[2])};
            }
            return;
        }
#pragma unroll
        for (int row = 0; row < ROWS; row++) {
            uint4 unit;
            const float *from = y(row / 2) + row % 2 * 2;
#pragma unroll
            for (int i = 0; i < 4; i++) (&unit.x)[i] = pack_pair<T>(from[4 * i], from[4 * i + 1]);
            if (row < count && column < width) *unit_at<uint4>(out, row * out.stride[1] + column) = unit;
        }
    }

    DEVICE void load_scales(float (&to)[TILES][2], const vk_operand &scale) const {
#pragma unroll
        for (int row = 0; row < ROWS; row++)
            to[row / 2][row % 2] =
                scale.data && row < count
                    ? static_cast<const float *>(scale.data)[row_view(scale, outer, first + row).offset]
                    : 1;
    }
};

// Adds a layer's biases for the 32 outputs from `column` on.
DEVICE void add_biases(float *y, const vk_packed_layer &layer, int column) {
    column += first_channel();
    if (column >= layer.packed_outputs) return;
    pack<float, 8> bias = load_pack<8>(static_cast<const float *>(layer.bias) + column);
#pragma unroll
    for (int i = 0; i < SIDE_FLOATS; i++) y[i] += bias.item[i / 4 * 2 + i % 2];
}

} // namespace sm80
