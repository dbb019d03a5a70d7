// Products of a warp's rows, in registers, and squares of 32 x 32 weights, in shared memory.
//
// A product does not care in which order it takes its inputs or gives its outputs. Here lane 4r + q has channels 8q to
// 8q + 7 of each 32, in operands and accumulators alike, so rows go between global memory and registers 16 bytes at a
// time, and an accumulator is the next product's operand. The weights are read in that order.
#pragma once

#include "copies.cuh"
#include "rows.cuh"
#include "tiles/tile.cuh"

namespace sm80 {

// For each 16 rows, a thread has 8 words or 16 floats of 32 channels.
constexpr int SIDE = 32, SIDE_WORDS = 8, SIDE_FLOATS = 16;

DEVICE int first_channel() { return threadIdx.x % 4 * 8; }
// The first of the two channels in a row's word.
DEVICE int square_channel(int word) { return word / 8 * SIDE + first_channel() + word / 2 % 4 * 2; }

// Which of a sheet's rows a square takes: the first for lanes 0 to 7, and how many rows further for each next 8 lanes.
struct square_rows {
    int first, gap = 8;
};

// For GLU, runs of VK_PACK values alternate with runs of gates.
constexpr square_rows GLU_VALUES = {0, 2 * VK_PACK}, GLU_GATES = {VK_PACK, 2 * VK_PACK};

// A rectangle of a layer's weights. Eight lanes read two neighbouring rows at once, so where those would lie on the
// same banks, odd rows swap their squares in pairs.
template <int OUTPUTS, int INPUTS> struct sheet {
    static constexpr int UNITS = INPUTS / 8, SWAP = INPUTS > SIDE ? SIDE / 8 : 0;
    uint4 units[OUTPUTS][UNITS];

    // Starts the copies. Past the layer's edges are zeros.
    template <int THREADS> DEVICE void fetch(const vk_packed_layer &layer, int output, int input) {
        int row = threadIdx.x / UNITS, unit = threadIdx.x % UNITS, inputs = (int)layer.packed_inputs;
        int channel = input + 8 * unit, rows_left = channel < inputs ? (int)layer.packed_outputs - output - row : 0;
        auto *from = static_cast<const half_bits *>(layer.weight) + (uint32_t)((output + row) * inputs + channel);
        uint4 *to = &units[row][unit ^ row % 2 * SWAP];
#pragma unroll
        for (int i = 0; i < OUTPUTS; i += THREADS / UNITS)
            copy_unit(to + i * UNITS, from + (uint32_t)(i * inputs), i < rows_left);
    }

    // sums += x · one square, on TILES x 16 rows. x(tile) and sums(tile) point at 32 channels.
    template <class T, int TILES, class Sums, class X>
    DEVICE void multiply(square_rows rows, int square, Sums sums, X x) const {
        int lane = threadIdx.x % WARP, odd = lane / 4 % 2;
        const uint4 *own = &units[lane / 8 * rows.gap + odd][(lane % 4 + square % 2 * 4) ^ odd * SWAP];
        uint4 b[4];
#pragma unroll
        for (int part = 0; part < 4; part++) b[part] = own[(rows.first + 2 * part) * UNITS + square / 2 * 8];
#pragma unroll
        for (int run = 0; run < 2; run++)
#pragma unroll
            for (int part = 0; part < 4; part++)
#pragma unroll
                for (int tile = 0; tile < TILES; tile++)
                    multiply_add<T>(sums(tile) + 4 * part, x(tile) + 4 * run, &b[part].x + 2 * run);
    }
};

// Whether a sheet can count a layer's weights in 32 bits.
static inline bool is_small(const vk_packed_layer &layer) {
    return (layer.packed_outputs + 512) * (layer.packed_inputs + 512) < INT32_MAX;
}

// Some of a layer's outputs: their weights for DEPTH x 64 inputs, and their biases.
template <int DEPTH, int OUTPUTS = SIDE> struct alignas(128) slab {
    sheet<OUTPUTS, DEPTH * TILE> weights;
    float4 biases[OUTPUTS / 4];

    template <int THREADS> DEVICE void fetch(const vk_packed_layer &layer, int output) {
        weights.template fetch<THREADS>(layer, output, 0);
        int row = output + 4 * threadIdx.x;
        if (threadIdx.x < OUTPUTS / 4)
            copy_unit(&biases[threadIdx.x], static_cast<const float *>(layer.bias) + row,
                      row < (int)layer.packed_outputs);
    }

    template <class T, int TILES>
    DEVICE void project(float (&y)[TILES][SIDE_FLOATS], const uint32_t (&x)[TILES][DEPTH * TILE_WORDS],
                        square_rows rows = {}) const {
        const float4 *own = biases + (rows.first + threadIdx.x % 4 * rows.gap) / 4, bias[] = {own[0], own[1]};
#pragma unroll
        for (int i = 0; i < TILES * SIDE_FLOATS; i++)
            y[i / SIDE_FLOATS][i % SIDE_FLOATS] = (&bias[i / 8 % 2].x)[i / 4 % 2 * 2 + i % 2];
#pragma unroll
        for (int k = 0; k < 2 * DEPTH; k++)
            weights.template multiply<T, TILES>(
                rows, k, [&](int tile) { return y[tile]; }, [&](int tile) { return x[tile] + k * SIDE_WORDS; });
    }
};

// Where a thread's first row starts in an operand.
struct row_start {
    half_bits *data;
    const vk_operand &of;

    DEVICE half_bits *at(int row, int column) const { return data + column + row * of.stride[1]; }
    DEVICE half_bits *in_plane(int column) const { return data + column * of.stride[2]; }
};

// A thread's rows, of its warp's TILES x 16. They are neighbours, so that in a plane they are one unit.
template <int TILES> struct thread_rows {
    static constexpr int ROWS = 2 * TILES;
    using tiling = row_tiling<16 * TILES>;
    using words = uint32_t[TILES][SIDE_WORDS];

    int outer, first, count;

    // Or those of the same lane in the warp whose number differs in the bits of `other`.
    DEVICE thread_rows(const tiling &tiles, int inner, int other = 0) {
        uint32_t number = (blockIdx.x * (blockDim.x / WARP) + threadIdx.x / WARP) ^ other;
        row_place at = tiles.place(number);
        outer = at.outer;
        first = at.inner + threadIdx.x % WARP / 4 * ROWS;
        count = number < tiles.count ? inner - first : 0;
    }

    DEVICE row_start start_in(const vk_operand &x) const {
        return {kept(static_cast<half_bits *>(x.data) + outer * x.stride[0] + first * x.stride[1]), x};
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
    DEVICE void load(words &to, row_start x, int column, int width) const {
        int present = column < width - first_channel() ? count : 0;
        take_units(to, [&](int row) { return load_if<uint4>(x.at(row, first_channel()) + column, row < present); });
    }

    // y(tile) points at 32 channels. A last unit may run on into the rows' padding.
    template <class T, class Y> DEVICE void store(row_start out, int column, int width, Y y) const {
        int present = column < width - first_channel() ? count : 0;
#pragma unroll
        for (int row = 0; row < ROWS; row++) {
            uint4 unit;
            const float *from = y(row / 2) + row % 2 * 2;
#pragma unroll
            for (int i = 0; i < 4; i++) (&unit.x)[i] = pack_pair<T>(from[4 * i], from[4 * i + 1]);
            store_if(out.at(row, first_channel()) + column, unit, row < present);
        }
    }

    template <class T>
    DEVICE void store_planes(row_start out, int column, int width, const float (&y)[2][SIDE_FLOATS]) const {
        column += first_channel();
        int present = count > 0 ? width - column : 0;
        half_bits *to = out.in_plane(column);
#pragma unroll
        for (int i = 0; i < 8; i++, to += out.of.stride[2]) {
            const float *near = y[0] + i / 2 * 4 + i % 2, *far = y[1] + i / 2 * 4 + i % 2;
            store_if(to, uint2{pack_pair<T>(near[0], near[2]), pack_pair<T>(far[0], far[2])}, i < present);
        }
    }

    DEVICE void load_scales(float (&to)[TILES][2], const vk_operand &scale) const {
        auto *from = static_cast<const float *>(scale.data) + row_view(scale, outer, first).offset;
#pragma unroll
        for (int row = 0; row < ROWS; row++, from += scale.stride[1])
            to[row / 2][row % 2] = scale.data && row < count ? *from : 1;
    }
};

// A thread's share of whole rows, on its way from memory. Its words are put in an operand's order only when they are
// taken: left to do that by itself, the compiler waits for every few loads before it starts the next.
template <int TILES, int DEPTH> struct incoming_rows {
    static constexpr int PARTS = 2 * DEPTH, ROWS = 2 * TILES;
    uint4 units[PARTS][ROWS]; // of a row each, or of two planes
    bool planar;
    int count;

    DEVICE void start(const thread_rows<TILES> &rows, const vk_operand &x, int width, bool may_be_planar = true) {
        row_start first = rows.start_in(x);
        planar = may_be_planar && x.stride[2] != 1;
        count = rows.count;
        if (planar) load_planes(first, width);
        else load_rows(first, width);
    }

    DEVICE void load_rows(row_start x, int width) {
#pragma unroll
        for (int part = 0; part < PARTS; part++)
#pragma unroll
            for (int row = 0; row < ROWS; row++)
                units[part][row] = load_if<uint4>(x.at(row, first_channel()) + part * SIDE,
                                                  row < count && part * SIDE < width - first_channel());
    }

    DEVICE void load_planes(row_start x, int width) {
#pragma unroll
        for (int part = 0; part < PARTS; part++) {
            const half_bits *from = x.in_plane(part * SIDE + first_channel());
            bool present = count > 0 && part * SIDE < width - first_channel();
#pragma unroll
            for (uint4 &unit : units[part]) {
                uint2 even = load_if<uint2>(from, present), odd = load_if<uint2>(from + x.of.stride[2], present);
                unit = {even.x, even.y, odd.x, odd.y};
                from += 2 * x.of.stride[2];
            }
        }
    }

    // Channels 2 · pair and the next, of the thread's 8 in a part.
    DEVICE uint32_t word_of_row(int part, int row, int pair) const {
        return row < count ? (&units[part][row].x)[pair] : 0;
    }
    DEVICE uint32_t word_of_planes(int part, int row, int pair) const {
        const uint32_t *words = &units[part][pair % ROWS].x + row / 2;
        return __byte_perm(words[0], words[2], row % 2 ? 0x7632 : 0x5410);
    }

    // After their LayerNorm.
    template <class T> DEVICE void take(uint32_t (&x)[TILES][DEPTH * TILE_WORDS], const row_norm &norm) const {
        auto arrange = [&](auto word_of) {
#pragma unroll
            for (int tile = 0; tile < TILES; tile++)
#pragma unroll
                for (int i = 0; i < DEPTH * TILE_WORDS; i++) x[tile][i] = word_of(i / 8, 2 * tile + i % 2, i / 2 % 4);
        };
        if (planar) arrange([&](auto... place) { return word_of_planes(place...); });
        else arrange([&](auto... place) { return word_of_row(place...); });
#pragma unroll
        for (auto &tile : x) norm.apply<T>(tile, square_channel);
    }
};

// Adds a layer's biases for the 32 outputs from `column` on.
DEVICE void add_biases(float (&y)[2][SIDE_FLOATS], const vk_packed_layer &layer, int column) {
    column += first_channel();
#pragma unroll
    for (int i = 0; i < 2; i++) {
        uint4 unit =
            load_if<uint4>(static_cast<const float *>(layer.bias) + column + 4 * i, column < (int)layer.packed_outputs);
#pragma unroll
        for (int j = 0; j < 16; j++) y[j / 8][8 * i + j % 8] += __uint_as_float((&unit.x)[j / 4 % 2 * 2 + j % 2]);
    }
}

} // namespace sm80
