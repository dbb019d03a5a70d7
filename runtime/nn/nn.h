/* What the nn ops share: packed layers, and operands folded into rows. */
#ifndef VK_NN_H
#define VK_NN_H

#include "ops/ops.h"

struct vk_layer {
    vk_tensor *weight, *bias;
    vk_packed_layer packed;
    int parts;
    int64_t start[VK_MAX_LAYER_PARTS], width[VK_MAX_LAYER_PARTS]; /* each weight's columns in a result */
};

/* No other layer may reach a kernel but linear's, for it would leave out the part that it does not know. */
static inline bool vk_kernels_know(const vk_layer *layer) { return !layer || vk_is_basic_layer(&layer->packed); }

/* ---- rows.c ---- */

/* Replaces each operand (NULL ones stay) by itself with its first `leading` axes, taken in `order`, folded into
 * [outer, inner]. It copies only those that it must, and never one that is dense up to its last leading axis. */
bool vk_fold_rows(const vk_tensor **operands, int count, int leading, const int64_t *order);

/* Room for the layer's result on x, whose rows lie in memory in `order`. */
vk_tensor *vk_empty_result(const vk_tensor *x, const vk_layer *layer, bool planar, const int64_t *order);

/* A block of [outer, inner] rows. Start from {0}. */
typedef struct {
    int64_t outer, outers, inner, inners;
} vk_chunk;

/* Steps over the first two axes of `rows`, so that a chunk's temporaries stay within a fixed budget. */
bool vk_next_chunk(vk_chunk *chunk, const vk_tensor *rows, int64_t bytes_per_row);
vk_tensor *vk_chunk_of(const vk_tensor *t, const vk_chunk *chunk);
/* Copies a composition's result to its place, saturating as the kernels do. */
bool vk_store(const vk_tensor *out, const vk_tensor *result);
/* Checks an optional operand's device, and that it broadcasts to `shape`. */
bool vk_check_operand(const vk_tensor *t, const char *name, const vk_shape *shape, const vk_tensor *x);

/* ---- layer_norm.c ---- */

/* 1 / √(mean(x²) + eps) over the last axis, in the compute type, from plain ops. */
vk_tensor *vk_inverse_rms(const vk_tensor *x, double eps);
/* (x - mean) / deviation over the last axis, from plain ops. */
vk_tensor *vk_standardize(const vk_tensor *x, double eps);

/* ---- linear.c ---- */

/* Operands of one linear layer, each [outer, inner, channels]; NULL where absent. */
typedef struct {
    const vk_tensor *x, *out, *scale, *gate, *residual;
} vk_linear_rows;

/* Whether `layer` applies to the last axis of x. */
bool vk_check_layer(const vk_layer *layer, const vk_tensor *x, const char *name);
/* Checks scale, gate and residual against a result of `shape`, and broadcasts them to it in `rows`. */
bool vk_prepare_epilogue(vk_linear_rows *rows, const vk_shape *shape, const vk_layer *layer);
bool vk_apply_layer(const vk_linear_rows *rows, const vk_layer *layer);
/* The same from plain ops, for which x may be of any floating type. */
bool vk_compose_layer(const vk_linear_rows *rows, const vk_layer *layer);

#endif
