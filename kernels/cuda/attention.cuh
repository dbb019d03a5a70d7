// What the attention kernels share: the division of the work, and the bias and mask staged in fragment order.
#pragma once

#include "tiles/fragments.cuh"

// An item is one head of one row, for QUERY_TILE queries. Keys come KEY_TILE at a time.
constexpr int QUERY_TILE = 128, KEY_TILE = 64;

// A tile of bias is [2 halves of the queries][4 runs of 16 keys][128 threads], and an entry is an operand fragment.
constexpr int BIAS_TILE_ENTRIES = QUERY_TILE * KEY_TILE / 8;

// A tile of mask is [4 lanes of a row][8 runs of 8 keys]. A word has 16 bits for each of two keys: all set where the
// key is visible, and none where it is hidden or past the last.
constexpr int MASK_TILE_WORDS = KEY_TILE / 2;

struct attention_item {
    int outer, inner, head, query_tile;
};

struct attention_plan {
    vk_attention_args args;
    int query_tiles, key_tiles;
    // Along outer and inner, the number of distinct biases and masks: 1 where they are shared.
    int biases[2], masks[2];
    uint4 *bias;
    uint32_t *mask;

    __host__ __device__ int64_t items() const { return args.outer * args.inner * args.heads * query_tiles; }

    DEVICE int number_of(attention_item at) const {
        return ((at.outer * (int)args.inner + at.inner) * (int)args.heads + at.head) * query_tiles + at.query_tile;
    }

    // `inner` is the extent of the second field, which a kernel may count in groups of rows.
    DEVICE attention_item item(uint32_t number, uint32_t inner) const {
        uint32_t head = number / query_tiles, row = head / (uint32_t)args.heads;
        return {int(row / inner), int(row % inner), int(head % (uint32_t)args.heads), int(number % query_tiles)};
    }

    static DEVICE int64_t distinct(const int *counts, attention_item at) {
        return (counts[0] > 1 ? at.outer : 0) * counts[1] + (counts[1] > 1 ? at.inner : 0);
    }

    DEVICE uint4 *bias_tiles(attention_item at) const {
        int64_t line = (distinct(biases, at) * args.heads + at.head) * query_tiles + at.query_tile;
        return bias + line * key_tiles * BIAS_TILE_ENTRIES;
    }

    DEVICE uint32_t *mask_tiles(attention_item at) const {
        return mask + distinct(masks, at) * key_tiles * MASK_TILE_WORDS;
    }
};

// Makes the plan and takes its scratch, unless no kernel here can take the call.
bool plan_attention(vk_launch *launch, const vk_attention_args &args, attention_plan &plan);
// Fills the plan's bias and mask.
vk_outcome stage_attention(vk_launch *launch, const attention_plan &plan);
// Into how many parts the keys must be cut for the items to fill the card.
int64_t key_parts(const vk_launch *launch, const vk_attention_args &args);
