/* libvlakern: strided tensors on the CPU and on CUDA.
 *
 * An op returns a new tensor, or NULL (false) with the reason in vk_error. Given NULL for a tensor that it needs,
 * it returns NULL and keeps that reason, so a formula is checked once, at its end.
 * Axes and positions count from 0 here, negative from the end. Index tensors and messages count from 1.
 * A context and its tensors belong to one thread at a time. */
#ifndef VLAKERN_H
#define VLAKERN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

#define VK_VERSION "0.1.0"

enum { VK_MAX_RANK = 8, VK_MAX_LAYER_PARTS = 8 };

typedef enum {
    VK_BOOL,
    VK_UINT8,
    VK_INT32,
    VK_INT64,
    VK_FLOAT16,
    VK_BFLOAT16,
    VK_FLOAT32,
    VK_FLOAT64,
    VK_DTYPE_COUNT
} vk_dtype;
typedef enum { VK_CPU, VK_CUDA, VK_DEVICE_COUNT } vk_device;
typedef enum { VK_OK, VK_BAD_ARGUMENT, VK_OUT_OF_MEMORY, VK_DEVICE_FAILED } vk_status;

typedef struct {
    int rank;
    int64_t size[VK_MAX_RANK];
} vk_shape;

typedef struct vk_context vk_context;
typedef struct vk_tensor vk_tensor;
typedef struct vk_layer vk_layer;

/* ---- Contexts and devices ---- */

vk_context *vk_context_new(void);
/* Waits for queued work and frees every tensor that is left. Free layers first. */
void vk_context_free(vk_context *ctx);
vk_status vk_last_status(const vk_context *ctx);
const char *vk_error(const vk_context *ctx);

const char *vk_dtype_name(vk_dtype dtype);
size_t vk_dtype_size(vk_dtype dtype);
const char *vk_device_name(vk_device device);
bool vk_default_device(vk_context *ctx, vk_device *device);
/* False where the build or the machine has no such device. One that exists and fails counts as present. */
bool vk_has_device(vk_device device);
/* The processor's or card's name. */
const char *vk_describe_device(vk_context *ctx, vk_device device);
bool vk_synchronize(vk_context *ctx);
void vk_seed(vk_context *ctx, uint64_t seed);

/* ---- Memory ---- */

typedef struct {
    size_t live, peak, reserved, limit;
    uint64_t system_allocations;
} vk_memory_stats;

vk_memory_stats vk_memory(const vk_context *ctx, vk_device device);
/* 0 restores the default: the machine's memory on the CPU, the card's on CUDA. */
void vk_memory_limit(vk_context *ctx, vk_device device, size_t bytes);
void vk_memory_reset_peak(vk_context *ctx, vk_device device);
void vk_memory_trim(vk_context *ctx, vk_device device);

/* vk_scope_end frees the tensors made since its vk_scope_begin, except `result` and the kept ones. */
typedef struct {
    vk_context *ctx;
    uint64_t first_serial;
} vk_scope;

vk_scope vk_scope_begin(vk_context *ctx);
vk_tensor *vk_scope_end(vk_scope scope, vk_tensor *result);
vk_tensor *vk_keep(vk_tensor *t);
void vk_free(vk_tensor *t);

/* ---- Making and reading tensors ---- */

vk_tensor *vk_empty(vk_context *ctx, const vk_shape *shape, vk_dtype dtype, vk_device device);
/* A contiguous tensor over the caller's memory, which must outlive it and its views. */
vk_tensor *vk_wrap(vk_context *ctx, void *data, const vk_shape *shape, vk_dtype dtype, vk_device device);
vk_tensor *vk_from_host(vk_context *ctx, const void *data, size_t bytes, const vk_shape *shape, vk_dtype dtype,
                        vk_device device);
/* Writes vk_byte_count(t) bytes in row-major order. */
bool vk_to_host(const vk_tensor *t, void *data);

/* Plain numbers, for elementwise ops and vk_full only. They have no device and never widen a tensor of their kind. */
vk_tensor *vk_real(vk_context *ctx, double value);
vk_tensor *vk_whole(vk_context *ctx, int64_t value);
vk_tensor *vk_truth(vk_context *ctx, bool value);

vk_tensor *vk_full(const vk_tensor *number, const vk_shape *shape, vk_dtype dtype, vk_device device);
/* first, first + step, ... up to and including last. */
vk_tensor *vk_arange(const vk_tensor *first, const vk_tensor *last, const vk_tensor *step, vk_dtype dtype,
                     vk_device device);
/* `count` evenly spaced values, with both ends. */
vk_tensor *vk_linspace(vk_context *ctx, double first, double last, int64_t count, vk_dtype dtype, vk_device device);
vk_tensor *vk_eye(vk_context *ctx, int64_t size, vk_dtype dtype, vk_device device);
vk_tensor *vk_rand(vk_context *ctx, const vk_shape *shape, vk_dtype dtype, vk_device device);
vk_tensor *vk_randn(vk_context *ctx, const vk_shape *shape, vk_dtype dtype, vk_device device);
vk_tensor *vk_randint(vk_context *ctx, int64_t low, int64_t high, const vk_shape *shape, vk_dtype dtype,
                      vk_device device);

const vk_shape *vk_shape_of(const vk_tensor *t);
/* In elements. */
const int64_t *vk_strides_of(const vk_tensor *t);
vk_dtype vk_dtype_of(const vk_tensor *t);
vk_device vk_device_of(const vk_tensor *t);
void *vk_data(const vk_tensor *t);
int64_t vk_numel(const vk_tensor *t);
size_t vk_byte_count(const vk_tensor *t);
/* -1 where the axis is out of range. */
int64_t vk_size(const vk_tensor *t, int64_t axis);
bool vk_is_contiguous(const vk_tensor *t);

/* ---- Views. They share storage, except that reshape, flatten and contiguous copy where they must. ---- */

vk_tensor *vk_alias(const vk_tensor *t);
/* One size may be -1. */
vk_tensor *vk_reshape(const vk_tensor *t, const vk_shape *shape);
vk_tensor *vk_flatten(const vk_tensor *t, int64_t first, int64_t last);
vk_tensor *vk_unflatten(const vk_tensor *t, int64_t axis, const vk_shape *sizes);
vk_tensor *vk_permute(const vk_tensor *t, const int64_t *axes, int count);
vk_tensor *vk_transpose(const vk_tensor *t, int64_t a, int64_t b);
vk_tensor *vk_movedim(const vk_tensor *t, int64_t from, int64_t to);
vk_tensor *vk_unsqueeze(const vk_tensor *t, int64_t axis);
vk_tensor *vk_squeeze(const vk_tensor *t, int64_t axis);
/* A size of -1 keeps the tensor's. */
vk_tensor *vk_expand(const vk_tensor *t, const vk_shape *shape);
vk_tensor *vk_narrow(const vk_tensor *t, int64_t axis, int64_t start, int64_t length);
/* Both ends are included. */
vk_tensor *vk_slice(const vk_tensor *t, int64_t axis, int64_t first, int64_t last);
vk_tensor *vk_select(const vk_tensor *t, int64_t axis, int64_t position);
vk_tensor *vk_contiguous(const vk_tensor *t);

/* ---- Copies ---- */

vk_tensor *vk_clone(const vk_tensor *t);
vk_tensor *vk_to(const vk_tensor *t, vk_dtype dtype, vk_device device);
/* Broadcasts and casts `source`, which may be a number or lie on another device. */
bool vk_copy(const vk_tensor *destination, const vk_tensor *source);
vk_tensor *vk_cat(const vk_tensor *const *parts, int64_t count, int64_t axis);
vk_tensor *vk_stack(const vk_tensor *const *parts, int64_t count, int64_t axis);

/* ---- Elementwise ops, by number: 0 to vk_op_count() - 1. Operands past the op's arity are ignored. ---- */

int vk_op_count(void);
/* -1 for an unknown name. */
int vk_find_op(const char *name);
const char *vk_op_name(int op);
int vk_op_arity(int op);
vk_tensor *vk_map(int op, const vk_tensor *a, const vk_tensor *b, const vk_tensor *c);
bool vk_map_into(const vk_tensor *destination, int op, const vk_tensor *a, const vk_tensor *b, const vk_tensor *c);

/* ---- Reductions, indexing and products ---- */

typedef enum { VK_SUM, VK_MEAN, VK_AMAX, VK_AMIN, VK_ARGMAX, VK_ARGMIN, VK_ANY, VK_ALL } vk_reduction;

/* `axes` NULL reduces over every axis. */
vk_tensor *vk_reduce(vk_reduction reduction, const vk_tensor *t, const int64_t *axes, int count, bool keepdim);
/* These divide by the count less `correction`. */
vk_tensor *vk_var(const vk_tensor *t, const int64_t *axes, int count, bool keepdim, double correction);
vk_tensor *vk_std(const vk_tensor *t, const int64_t *axes, int count, bool keepdim, double correction);
/* The vector norm; p is above 0, and may be infinite. */
vk_tensor *vk_norm(const vk_tensor *t, const int64_t *axes, int count, bool keepdim, double p);
vk_tensor *vk_softmax(const vk_tensor *t, int64_t axis);
vk_tensor *vk_log_softmax(const vk_tensor *t, int64_t axis);
vk_tensor *vk_cumsum(const vk_tensor *t, int64_t axis);

/* Stable. NaN counts as the largest value. */
vk_tensor *vk_argsort(const vk_tensor *t, int64_t axis, bool descending);
/* The first `count` positions of that order. */
vk_tensor *vk_partial_argsort(const vk_tensor *t, int64_t axis, int64_t count, bool descending);
/* The position that each value would take in `sorted`: before its equals or, with `right`, after them. */
vk_tensor *vk_searchsorted(const vk_tensor *sorted, const vk_tensor *values, bool right);
/* [count, rank]. Waits for the device. */
vk_tensor *vk_nonzero(const vk_tensor *t);

vk_tensor *vk_gather(const vk_tensor *t, int64_t axis, const vk_tensor *index);
vk_tensor *vk_index_select(const vk_tensor *t, int64_t axis, const vk_tensor *index);
vk_tensor *vk_one_hot(const vk_tensor *index, int64_t classes, vk_dtype dtype);
/* t[index] on the first axis or, for a bool index, the entries of the leading axes where it is true. */
vk_tensor *vk_index(const vk_tensor *t, const vk_tensor *index);

/* How values that land in one place are joined. REPLACE keeps the last. */
typedef enum { VK_COMBINE_SUM, VK_COMBINE_MAX, VK_COMBINE_MIN, VK_COMBINE_REPLACE } vk_combination;

vk_tensor *vk_index_add(const vk_tensor *t, int64_t axis, const vk_tensor *index, const vk_tensor *source);
/* `source` may be a plain number. Without `include_self`, t's own values show only where nothing lands. */
vk_tensor *vk_scatter(const vk_tensor *t, int64_t axis, const vk_tensor *index, const vk_tensor *source,
                      vk_combination combination, bool include_self);

vk_tensor *vk_matmul(const vk_tensor *a, const vk_tensor *b);

/* ---- Neural-network blocks. In these structs NULL means absent. ---- */

/* PLAIN runs each fused op as its composition of plain ops; PORTABLE leaves out kernels written for one chip. */
typedef enum { VK_KERNELS_BEST, VK_KERNELS_PORTABLE, VK_KERNELS_PLAIN } vk_kernel_choice;
/* Returns the previous choice. */
vk_kernel_choice vk_use_kernels(vk_context *ctx, vk_kernel_choice choice);

typedef enum { VK_ACT_NONE, VK_ACT_RELU, VK_ACT_GLU } vk_activation;

typedef struct {
    int parts;
    const vk_tensor *weight[VK_MAX_LAYER_PARTS]; /* [outputs, inputs]; for GLU the values' rows, then the gates' */
    const vk_tensor *bias[VK_MAX_LAYER_PARTS];
    const vk_tensor *norm_gain, *norm_shift; /* a gain puts a LayerNorm first */
    double eps;
    vk_activation activation;
    vk_dtype dtype;
    vk_device device;
} vk_layer_spec;

/* Copies the weights. A layer belongs to no scope. */
vk_layer *vk_layer_new(vk_context *ctx, const vk_layer_spec *spec);
void vk_layer_free(vk_layer *layer);
int vk_layer_parts(const vk_layer *layer);
/* The view of one weight's columns in a result of that layer. */
vk_tensor *vk_layer_part(const vk_layer *layer, const vk_tensor *result, int part);

typedef struct {
    const vk_tensor *scale, *gate, *residual;
    const vk_layer *gate_layer; /* with it, the gate is linear(gate, gate_layer) */
    bool planar;
} vk_linear_options;

typedef struct {
    const vk_tensor *bias, *mask, *gate;
} vk_attention_options;

vk_tensor *vk_layer_norm(const vk_tensor *x, const vk_tensor *gain, const vk_tensor *shift, double eps);
vk_tensor *vk_linear(const vk_tensor *x, const vk_layer *layer, const vk_linear_options *options);
vk_tensor *vk_mlp(const vk_tensor *x, const vk_layer *up, const vk_layer *down, const vk_tensor *residual);
vk_tensor *vk_attention(const vk_tensor *q, const vk_tensor *k, const vk_tensor *v,
                        const vk_attention_options *options);
vk_tensor *vk_outer_linear(const vk_tensor *a, const vk_tensor *b, const vk_layer *layer, const vk_tensor *scale,
                           const vk_tensor *residual);

#include "vlakern_graph.h"
#include "vlakern_pose.h"
#include "vlakern_workbench.h"

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
