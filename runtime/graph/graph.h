/* What the runtime's graph files share. */
#ifndef VK_GRAPH_H
#define VK_GRAPH_H

#include "ops/ops.h"

/* Its tensors are contiguous int32 and count from 0. */
struct vk_graph {
    vk_tensor *ends;                        /* [2, edges] as given: sources, then targets */
    vk_tensor *row_start, *source, *number; /* see vk_csr */
    vk_tensor *spans, *merges;
    vk_csr csr;
    int64_t sources, self_loops;
};

/* ---- graph.c ---- */

/* How many nodes are both a source and a target, and so can have a self loop. */
int64_t vk_loop_count(const vk_graph *graph);
/* bool [edges]. */
vk_tensor *vk_mark_self_loops(const vk_graph *graph);
/* Takes the given self loops out of an axis that holds the given edges and then the new loops. */
vk_tensor *vk_drop_self_loops(const vk_graph *graph, const vk_tensor *t, int axis);

/* ---- spans.c ---- */

/* Cuts the rows into spans, and fills in the graph's spans and merges and their counts. */
bool vk_plan_spans(vk_graph *graph);

#endif
