// Moving tiles between global memory, shared memory and a group's registers.
#pragma once

#include "pipeline.cuh"
#include "rows.cuh"
#include "tiles/tile.cuh"

namespace sm90 {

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

    // Memory takes whole 64-byte units faster than parts of them, so stores run on into the rows' padding.
    bool start_result(const vk_operand &out, int64_t outer, int64_t inner, int64_t width) {
        bool padded = inner > 1 && out.stride[2] == 1;
        return start(out, outer, inner, padded ? vk_min(vk_round_up(width, 32), out.stride[1]) : width);
    }

    DEVICE void prepare() const {
        if (present) prepare_map(map);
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
        store_words(staging, group, at, channel, words);
    }

    DEVICE void store_words(tile &staging, int group, row_place at, int channel, const uint32_t *words) const {
        if (leads_group()) await_copies_out();
        sync_group(group);
        staging.write(words, planar);
        fence_shared_memory();
        sync_group(group);
        if (leads_group()) store(at, channel, staging);
    }
};

// The scale of one of a thread's two rows in the tile at `at`, or 1.
DEVICE float scale_of(const vk_operand &scale, row_place at, int rows, int row) {
    int inner = at.inner + threadIdx.x % GROUP / WARP * 16 + threadIdx.x % WARP / 4 + 8 * row;
    if (!scale.data || inner >= rows) return 1;
    return static_cast<const float *>(scale.data)[row_view(scale, at.outer, inner).offset];
}

} // namespace sm90
