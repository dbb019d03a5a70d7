// What the graph kernels share. A thread owns a few adjacent columns, and walks one span for them.
#pragma once

#include "graph_walk.h"
#include "layout.cuh"
#include "tiles/fragments.cuh"

constexpr int GRAPH_THREADS = 128;

// As load_pack, through the read-only cache (ld.global.nc).
template <int COUNT, class Element> DEVICE pack<Element, COUNT> fetch_pack(const Element *from) {
    pack<Element, COUNT> loaded;
    if constexpr (sizeof loaded % 16 == 0) {
        for (int i = 0; i < sizeof loaded / 16; i++)
            reinterpret_cast<uint4 *>(&loaded)[i] = __ldg(reinterpret_cast<const uint4 *>(from) + i);
    } else loaded.item[0] = __ldg(from);
    return loaded;
}

// One column of every node.
template <class Element> struct node_column {
    const char *first;
    uint32_t pitch;

    DEVICE node_column(vk_node_rows rows, int64_t column)
        : first(rows.data + column * sizeof(Element)), pitch(rows.pitch) {}
    DEVICE const Element *operator[](uint32_t node) const {
        return reinterpret_cast<const Element *>(first + (uint64_t)node * pitch);
    }
};

// exp(x) for x of at most 0, with results too small for a normal float flushed to 0.
DEVICE float quick_exp(float x) { return quick_exp2(x * LOG2_E); }

// Results are not read again here, so they should not push the hubs' features out of the cache.
template <class Element, int COUNT> DEVICE void store_result(Element *to, const float (&values)[COUNT]) {
    pack<Element, COUNT> rounded;
    for (int i = 0; i < COUNT; i++) rounded.item[i] = values[i];
    if constexpr (COUNT == 1) *to = rounded.item[0];
    else __stcs(reinterpret_cast<uint4 *>(to), reinterpret_cast<const uint4 &>(rounded));
}

template <int COUNT> DEVICE void store_partial(float *to, const float (&values)[COUNT]) {
    pack<float, COUNT> packed;
    for (int i = 0; i < COUNT; i++) packed.item[i] = values[i];
    *reinterpret_cast<pack<float, COUNT> *>(to) = packed;
}

// A block is `tile` lanes by as many spans as fit. All spans of one tile of columns come before the next tile.
static inline launch_shape shape_for_spans(const vk_csr &graph, int64_t lanes, int tile) {
    unsigned spans = GRAPH_THREADS / tile;
    return {(unsigned)(vk_ceil_div(graph.span_count, spans) * vk_ceil_div(lanes, tile)), {(unsigned)tile, spans}};
}

static inline int even_tile(int64_t lanes, int most = WARP) {
    return (int)vk_ceil_div(lanes, vk_ceil_div(lanes, most));
}

struct place {
    int span;
    int64_t lane;
};

DEVICE place find_place(const vk_csr &graph) {
    unsigned blocks = ((unsigned)graph.span_count + blockDim.y - 1) / blockDim.y, tile = blockIdx.x / blocks;
    return {(int)((blockIdx.x - tile * blocks) * blockDim.y + threadIdx.y), (int64_t)tile * blockDim.x + threadIdx.x};
}

static inline bool fills_packs(vk_node_rows rows, const vk_graph_result &like) {
    return like.width * vk_item_size(like.dtype) % 16 == 0 && rows.pitch % 16 == 0 && is_aligned(rows.data, 16);
}

// Calls body(Element(), count), where count is a constant: 16 bytes of elements if `packed`, else 1.
template <class Body> vk_outcome with_pack(vk_dtype dtype, bool packed, Body body) {
    auto with_count = [&](auto element) {
        return packed ? body(element, std::integral_constant<int, 16 / sizeof element>())
                      : body(element, std::integral_constant<int, 1>());
    };
    return dtype == VK_FLOAT32 ? with_count(float()) : with_half_type(dtype, with_count);
}

vk_outcome merge_hubs(vk_launch *launch, const vk_csr &graph, const vk_graph_result &result, vk_partials partials);
