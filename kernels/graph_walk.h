/* The arithmetic that the graph kernels of both back ends share: walking a span, and joining a hub's pieces. */
#ifndef VK_GRAPH_WALK_H
#define VK_GRAPH_WALK_H

#include <float.h>

#include "args/graph.h"

/* The part of a row that lies in a span. A new self loop takes the place before the row's first edge. */
typedef struct {
    int32_t row, first, end, first_stored;
    int32_t dropped; /* the source of the stored edges that are left out, or -1 */
} vk_row_walk;

VK_INLINE vk_row_walk vk_walk_row(const vk_csr *graph, vk_span span, int32_t row) {
    int32_t start = graph->row_start[row], end = graph->row_start[row + 1];
    int32_t first = start > span.first_edge ? start : span.first_edge;
    bool looped = row < graph->loops;
    vk_row_walk walk = {row, first - (looped && first == start), end < span.end_edge ? end : span.end_edge, first,
                        looped ? row : -1};
    return walk;
}

VK_INLINE int32_t vk_source_at(const vk_csr *graph, const vk_row_walk *walk, int32_t edge) {
    return edge < walk->first_stored ? walk->row : graph->source[edge];
}

VK_INLINE int64_t vk_number_at(const vk_csr *graph, const vk_row_walk *walk, int32_t edge) {
    return edge < walk->first_stored ? graph->edges + walk->row : graph->number ? graph->number[edge] : edge;
}

VK_INLINE bool vk_is_dropped(const vk_row_walk *walk, int32_t edge, int32_t source) {
    return (source == walk->dropped) & (edge >= walk->first_stored);
}

VK_INLINE float vk_leaky(float x, float slope) { return x > 0 ? x : x * slope; }

/* ---- Aggregation. A minimum is the negated maximum of the negated values. ---- */

VK_INLINE bool vk_is_extreme(vk_reduction reduction) { return reduction == VK_AMAX || reduction == VK_AMIN; }
VK_INLINE float vk_sign_of(vk_reduction reduction) { return reduction == VK_AMIN ? -1.0F : 1.0F; }

VK_INLINE float vk_finish_aggregate(const vk_graph_result *result, float folded, int32_t degree) {
    if (degree == 0) return result->empty;
    return result->reduction == VK_MEAN ? folded / (float)degree : folded * vk_sign_of(result->reduction);
}

/* ---- Softmax in one pass ---- */

/* total = Σ exp(score - largest). `largest` starts finite, so that scores of -inf weigh 0 and make no NaN. */
typedef struct __attribute__((aligned(8))) {
    float largest, total;
} vk_softmax_sum;

#define VK_NO_SCORE (-FLT_MAX)

/* ---- Hubs ---- */

/* A GPU thread would otherwise wait for each load of a loop in turn. */
#ifdef __CUDA_ARCH__
#define VK_IN_FLIGHT _Pragma("unroll 16")
#else
#define VK_IN_FLIGHT
#endif

/* Aggregation leaves only values, edge softmax only sums, and attention both. */
typedef struct {
    float *values;            /* [partials, heads, width] */
    vk_softmax_sum *sums;     /* [partials, heads] */
    vk_softmax_sum *row_sums; /* [targets, heads]: where edge softmax wants the finished sums */
} vk_partials;

/* Runs a merge for one column. Returns whether that finished an element of the result, which is then in `value`. */
VK_INLINE bool vk_merge_column(const vk_csr *graph, const vk_graph_result *result, vk_partials partials, vk_merge merge,
                               int64_t column, float *value) {
    int64_t heads = result->heads, columns = heads * result->width, head = column / result->width;
    vk_softmax_sum sum = {VK_NO_SCORE, 0};
    float folded = 0;
    if (partials.sums) {
        VK_IN_FLIGHT
        for (int64_t i = merge.first; i < merge.end; i++)
            sum.largest = fmaxf(sum.largest, partials.sums[i * heads + head].largest);
        VK_IN_FLIGHT
        for (int64_t i = merge.first; i < merge.end; i++) {
            vk_softmax_sum part = partials.sums[i * heads + head];
            float part_value = partials.values ? partials.values[i * columns + column] : 0;
            float scale = expf(part.largest - sum.largest);
            sum.total += scale * part.total;
            folded += scale * part_value;
        }
        if (merge.to >= 0 && column == head * result->width) partials.sums[merge.to * heads + head] = sum;
        if (merge.to < 0 && partials.row_sums) partials.row_sums[merge.row * heads + head] = sum;
        if (!partials.values) return false;
        *value = folded / sum.total + (result->bias ? result->bias[column] : 0);
    } else {
        bool extreme = vk_is_extreme(result->reduction);
        if (extreme) folded = -INFINITY;
        VK_IN_FLIGHT
        for (int64_t i = merge.first; i < merge.end; i++) {
            float part = partials.values[i * columns + column];
            folded = extreme ? VK_LARGER(folded, part) : folded + part;
        }
        *value = vk_finish_aggregate(result, folded, graph->row_start[merge.row + 1] - graph->row_start[merge.row]);
    }
    if (merge.to >= 0) partials.values[merge.to * columns + column] = folded;
    return merge.to < 0;
}

#endif
