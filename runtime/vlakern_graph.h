/* The graph part of vlakern.h. Values that belong to edges are always in the order in which the edges were given. */
#ifndef VLAKERN_GRAPH_H
#define VLAKERN_GRAPH_H

/* A graph never changes, lies on one device and belongs to no scope. Free it before its context. */
typedef struct vk_graph vk_graph;

typedef struct {
    int64_t sources, targets, edges;
    vk_device device;
} vk_graph_info;

/* Indices may be of any integer type, or floats that hold exact whole numbers. A size of -1 is inferred.
 * A row is a target, and row_ptr's first value, 0 or 1, is where both tensors count from. */
vk_graph *vk_graph_from_csr(const vk_tensor *row_ptr, const vk_tensor *col_idx, int64_t sources, int64_t targets);
/* edge_index is [2, edges]: the sources, then the targets, counted from `base`. */
vk_graph *vk_graph_from_edges(const vk_tensor *edge_index, int64_t base, int64_t sources, int64_t targets);
vk_graph *vk_graph_to(const vk_graph *graph, vk_device device);
void vk_graph_free(vk_graph *graph);

vk_graph_info vk_graph_describe(const vk_graph *graph);
/* int64 [2, edges]. With self_loops, the edges that attention with self loops runs on. */
vk_tensor *vk_graph_edge_index(const vk_graph *graph, int64_t base, bool self_loops);
/* int64 [targets]: how many edges lead into each. */
vk_tensor *vk_graph_in_degree(const vk_graph *graph);

/* x is [sources, ...]; weights is NULL, [edges], or [edges, heads] for x of [sources, heads, ...].
 * The reduction is VK_SUM, VK_MEAN, VK_AMAX or VK_AMIN. A target with no edges gets `empty`. */
vk_tensor *vk_graph_aggregate(const vk_graph *graph, const vk_tensor *x, vk_reduction reduction,
                              const vk_tensor *weights, double empty);
/* scores is [edges, ...]. */
vk_tensor *vk_graph_edge_softmax(const vk_graph *graph, const vk_tensor *scores);

/* The names are PyTorch Geometric's, and NULL means absent. `att` selects GATv2, and att_src GAT. */
typedef struct {
    const vk_tensor *att, *att_src, *att_dst, *att_edge, *bias; /* [heads, width] */
    const vk_tensor *edge_attr;                                 /* [edges, edge features] */
    const vk_tensor *lin_edge;                                  /* [heads · width, edge features] */
    double negative_slope;
    bool self_loops;
} vk_graph_attention_options;

/* source is [sources, heads, width]; target, which GAT can do without, and the result are [targets, heads, width].
 * `weights`, unless NULL, receives the attention weights: [edges, heads], in vk_graph_edge_index's order. */
vk_tensor *vk_graph_attention(const vk_graph *graph, const vk_tensor *source, const vk_tensor *target,
                              const vk_graph_attention_options *options, vk_tensor **weights);

#endif
