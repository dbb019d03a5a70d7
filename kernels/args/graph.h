/* The kernels behind vk.graph. Nodes and edges count from 0, and a graph's indices are known to be in range. */
#ifndef VK_ARGS_GRAPH_H
#define VK_ARGS_GRAPH_H

#include "common.h"

#define VK_GRAPH_KERNELS(X) X(aggregate) X(edge_softmax) X(graph_attention)

/* One worker's share of a graph: a few whole rows, or one piece of a hub's row. */
typedef struct __attribute__((aligned(16))) {
    int32_t first_row, end_row, first_edge, end_edge;
} vk_span;

/* Joins the partial results first..end of one hub into the partial result `to`, or into the hub's row if `to` is -1. */
typedef struct __attribute__((aligned(16))) {
    int32_t row, first, end, to;
} vk_merge;

enum { VK_MERGE_LEVELS = 4 };

/* A row holds the edges into one target. The first `pieces` spans are pieces of hubs, and span i leaves partial result
 * i. Merges run level by level, so that a row's order of summation depends on the graph alone. */
typedef struct {
    const int32_t *row_start, *source;
    const int32_t
        *number; /* each edge's place in the order in which the edges were given; NULL where that is this one */
    const vk_span *spans;
    const vk_merge *merges;
    int64_t targets, edges, span_count, pieces, partials;
    int64_t level_start[VK_MERGE_LEVELS + 1];
    int64_t loops; /* the rows below this drop their self loops and gain a new one, numbered edges + row */
} vk_csr;

/* [nodes, heads, width], dense within a node. No data means absent. */
typedef struct {
    const char *data;
    uint32_t pitch; /* in bytes; 32 bits, so that finding a node's row is one instruction on a GPU */
} vk_node_rows;

/* Results are contiguous [targets, heads, width], and have the type of the features. */
typedef struct {
    void *out;
    vk_dtype dtype;
    int64_t heads, width;
    vk_reduction reduction;
    float empty;
    const float *bias; /* [heads, width], or NULL */
} vk_graph_result;

typedef struct {
    vk_csr graph;
    vk_node_rows x;
    const float *weights; /* [edges, heads] by edge number, or NULL */
    vk_graph_result result;
} vk_aggregate_args;

/* scores and out are [edges + loops, heads] by edge number, and `target` is [edges] likewise. */
typedef struct {
    vk_csr graph;
    const int32_t *target;
    const float *scores;
    int64_t heads;
    void *out;
    vk_dtype dtype;
} vk_edge_softmax_args;

/* For an edge e from j to i, and each head:
 *   GAT:   score = leaky(att · source[j] + att_target · target[i] + edge_terms[e, head])
 *   GATv2: score = att · leaky(source[j] + target[i] + edge_terms[e] · projection)
 * A row is the sum of source[j] under the softmax of its scores, plus the bias. */
typedef struct {
    vk_csr graph;
    bool v2;
    vk_node_rows source, target;
    const float *att, *att_target; /* [heads, width] */
    const float *edge_terms;       /* [edges + loops, edge_width] by edge number, or NULL */
    const float *projection;       /* [edge_width, heads, width] */
    int64_t edge_width;
    float slope;
    float *scores; /* [edges + loops, heads] to write, with -inf for the dropped loops, or NULL */
    vk_graph_result result;
} vk_graph_attention_args;

#endif
