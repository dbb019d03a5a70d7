// The main loop of a large product, a · bᵀ. A block's result is GROUPS tiles down and ACROSS tiles across.
#pragma once

#include "tiles.cuh"

namespace sm90 {

struct product_plan {
    static constexpr int GROUPS = 2;

    tiled_rows a, b, out; // b as [batch, n, k]
    uint32_t down, across, count;
    int columns_per_block, k;
    bool shares_b; // b has a batch of one

    bool divide(int64_t batch, int64_t m, int64_t n, int64_t depth, int tiles_across) {
        columns_per_block = tiles_across * TILE;
        int64_t blocks_down = vk_ceil_div(m, GROUPS * TILE), blocks_across = vk_ceil_div(n, columns_per_block);
        down = (uint32_t)blocks_down, across = (uint32_t)blocks_across, count = (uint32_t)batch * down * across;
        k = (int)depth;
        return batch * blocks_down * blocks_across <= 1 << 30;
    }

    DEVICE row_place rows(uint32_t number, int group) const {
        return {int(number / across / down), int((number / across % down * GROUPS + group) * TILE)};
    }
    DEVICE int first_column(uint32_t number) const { return number % across * columns_per_block; }
};

template <int ACROSS> struct product_memory {
    static constexpr int GROUPS = product_plan::GROUPS, SLOTS = 24 / (GROUPS + ACROSS);

    tile slots[SLOTS][GROUPS + ACROSS], results[GROUPS];
    ring<SLOTS> barriers;

    DEVICE void feed(cursor<SLOTS> &ring, const product_plan &plan, uint32_t number) {
        row_place rows = plan.rows(number, 0), columns = {plan.shares_b ? 0 : rows.outer, plan.first_column(number)};
        for (int k = 0; k < plan.k; k += TILE) {
            uint32_t slot = ring.claim(sizeof slots[0]);
            barrier &filled = barriers.filled[slot];
            for (int i = 0; i < GROUPS; i++)
                plan.a.load(slots[slot][i], {rows.outer, rows.inner + i * TILE}, k, filled);
            for (int i = 0; i < ACROSS; i++)
                plan.b.load(slots[slot][GROUPS + i], {columns.outer, columns.inner + i * TILE}, k, filled);
        }
    }

    template <class T, lines LINES = ALONG_K>
    DEVICE void multiply_slot(float (&sum)[32 * ACROSS], uint32_t slot, int group, bool adding) {
        const tile &a = slots[slot][group], &b = slots[slot][GROUPS];
#pragma unroll
        for (int run = 0; run < 4; run++)
            multiply<T, LINES>(sum, a.operand<LINES>(run), b.operand<LINES>(run), adding || run);
    }
};

} // namespace sm90
