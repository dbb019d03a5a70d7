/* libvlakern: strided tensors on the CPU and on CUDA.
 *
 * An op returns a new tensor, or NULL (false) with the reason in vk_error. Given NULL for a tensor that it needs,
 * it returns NULL and keeps that reason, so a formula is checked once, at its end.
 * Axes and positions count from 0 here, negative from the end. Index tensors and messages count from 1.
 * A context and its tensors belong to one thread at a time.
 * Released structs, constants and functions never change: what needs another field gets a new function. */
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
/* How many GPUs are visible. */
int vk_card_count(void);
/* Makes VK_CUDA mean that card, counted from 0, in this context. It fails once the context has used another. */
bool vk_use_card(vk_context *ctx, int card);
/* The device named "cpu", "cuda" or "cuda:N", of which the last calls vk_use_card. */
bool vk_find_device(vk_context *ctx, const char *name, vk_device *device);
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
/* Every step-th position, from the first. */
vk_tensor *vk_every(const vk_tensor *t, int64_t axis, int64_t step);
/* Windows of `size` positions, `step` apart, each along a new last axis. Those that overlap cannot be written to. */
vk_tensor *vk_unfold(const vk_tensor *t, int64_t axis, int64_t size, int64_t step);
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
/* The same, written to t, at a cost that follows the index. After a bad index, t is unchanged on the CPU; on the GPU
 * the other values have landed. */
bool vk_index_add_into(const vk_tensor *t, int64_t axis, const vk_tensor *index, const vk_tensor *source);
bool vk_scatter_into(const vk_tensor *t, int64_t axis, const vk_tensor *index, const vk_tensor *source,
                     vk_combination combination, bool include_self);

vk_tensor *vk_matmul(const vk_tensor *a, const vk_tensor *b);

/* ---- Neural-network blocks. In these structs NULL means absent. ---- */

/* PLAIN runs each fused op as its composition of plain ops; PORTABLE leaves out kernels written for one chip. */
typedef enum { VK_KERNELS_BEST, VK_KERNELS_PORTABLE, VK_KERNELS_PLAIN } vk_kernel_choice;
/* Returns the previous choice. */
vk_kernel_choice vk_use_kernels(vk_context *ctx, vk_kernel_choice choice);

typedef enum { VK_ACT_NONE, VK_ACT_RELU, VK_ACT_GLU, VK_ACT_GELU, VK_ACT_SILU, VK_ACT_SWIGLU } vk_activation;

typedef struct {
    int parts;
    const vk_tensor *weight[VK_MAX_LAYER_PARTS]; /* [outputs, inputs]; if gated, the values' rows, then the gates' */
    const vk_tensor *bias[VK_MAX_LAYER_PARTS];
    const vk_tensor *norm_gain, *norm_shift; /* a gain puts a LayerNorm first */
    double eps;
    vk_activation activation;
    vk_dtype dtype;
    vk_device device;
} vk_layer_spec;

/* Copies the weights. A layer belongs to no scope. */
vk_layer *vk_layer_new(vk_context *ctx, const vk_layer_spec *spec);
/* The same, with norm_gain as the gain of an RMS norm. */
vk_layer *vk_rms_layer_new(vk_context *ctx, const vk_layer_spec *spec);
void vk_layer_free(vk_layer *layer);
int vk_layer_parts(const vk_layer *layer);
/* The view of one weight's columns in a result of that layer. */
vk_tensor *vk_layer_part(const vk_layer *layer, const vk_tensor *result, int part);

typedef struct {
    const vk_tensor *scale, *gate, *residual;
    const vk_layer *gate_layer; /* with it, the gate is linear(gate, gate_layer) */
    bool planar;
} vk_linear_options;

/* x + down(h), where h is up(x), or `input`, or with both input · sigmoid(up(x)).
 * With `gate`, which cannot go with `up`, it is x + sigmoid(gate(x)) · down(input). */
typedef struct {
    const vk_layer *up, *down, *gate;
    const vk_tensor *input;
} vk_update;

enum { VK_MAX_UPDATES = 2 };

/* A layer for the updated x, with linear's options of these names. It receives its result. */
typedef struct {
    const vk_layer *layer;
    const vk_tensor *scale;
    bool planar;
    vk_tensor *result;
} vk_projection;

typedef struct {
    const vk_tensor *bias, *mask, *gate;
} vk_attention_options;

typedef struct {
    const vk_tensor *bias, *mask, *gate;
    bool causal;    /* the queries stand at the last keys, and see none after their own */
    bool has_scale; /* without it, the scale is 1 / √width */
    double scale;
} vk_attend_options;

vk_tensor *vk_layer_norm(const vk_tensor *x, const vk_tensor *gain, const vk_tensor *shift, double eps);
vk_tensor *vk_rms_norm(const vk_tensor *x, const vk_tensor *gain, double eps);
vk_tensor *vk_linear(const vk_tensor *x, const vk_layer *layer, const vk_linear_options *options);
vk_tensor *vk_mlp(const vk_tensor *x, const vk_layer *up, const vk_layer *down, const vk_tensor *residual);
/* x after each update in turn. `projection` may be NULL. */
vk_tensor *vk_chain(const vk_tensor *x, const vk_update *updates, int count, vk_projection *projection);
vk_tensor *vk_attention(const vk_tensor *q, const vk_tensor *k, const vk_tensor *v,
                        const vk_attention_options *options);
/* vk_attention with more options. Unless `weights` is NULL, it receives the softmax, [..., heads, queries, keys]. */
vk_tensor *vk_attend(const vk_tensor *q, const vk_tensor *k, const vk_tensor *v, const vk_attend_options *options,
                     vk_tensor **weights);
/* Turns pair i of each head of x, [..., length, heads, width], by angles[..., length, i]. */
vk_tensor *vk_rotary(const vk_tensor *x, const vk_tensor *angles, bool interleaved);
vk_tensor *vk_outer_linear(const vk_tensor *a, const vk_tensor *b, const vk_layer *layer, const vk_tensor *scale,
                           const vk_tensor *residual);

/* ---- Convolution and pooling. x is [batch, channels, rank axes], or that without a batch. ---- */

typedef struct {
    int rank; /* 1 or 2 */
    int64_t stride[2], dilation[2];
    int64_t padding[2]; /* on both sides */
    bool same;          /* in place of `padding`, as much as keeps the sizes; the odd one goes at the end */
    bool ceil_mode;     /* keeps a last window that hangs over the end */
} vk_windows;

/* NULL means absent. */
typedef struct {
    vk_windows windows;
    int64_t groups;
    const vk_tensor *bias, *shortcut; /* [outputs], and the result's shape; both are added before the activation */
    vk_activation activation;         /* not a gated one */
} vk_convolve_options;

/* A mean counts the padding as zeros, and an inner mean leaves it out. */
typedef enum { VK_POOL_MAX, VK_POOL_MEAN, VK_POOL_INNER_MEAN } vk_pooling;

/* weight is [outputs, channels / groups, rank axes]. If its channels or x's lie last in memory, so do the result's. */
vk_tensor *vk_convolve(const vk_tensor *x, const vk_tensor *weight, const vk_convolve_options *options);
vk_tensor *vk_pool_windows(const vk_tensor *x, vk_pooling pooling, const int64_t *size, const vk_windows *windows);

/* ---- Point clouds: [..., count, width]. These return positions in a cloud; among equals the first wins. ---- */

/* [..., samples]: `start`, or for -1 the first finite point, and then each time the farthest from those before. */
vk_tensor *vk_points_farthest(const vk_tensor *points, int64_t samples, int64_t start);
/* [..., queries, k], nearest first. With NULL for the queries, each point is one, and is not its own neighbour.
 * `distances`, unless NULL, receives those: in float64 if the points are, and else in float32. */
vk_tensor *vk_points_knn(const vk_tensor *points, const vk_tensor *queries, int64_t k, vk_tensor **distances);
/* [..., queries, most]: the first points nearer than `radius`. The first of them, or else the cloud's first, fills
 * the places that are left. `found`, unless NULL, receives a mask that is false at those. */
vk_tensor *vk_points_ball_query(const vk_tensor *points, const vk_tensor *queries, double radius, int64_t most,
                                vk_tensor **found);

/* ---- Graphs. Values that belong to edges are always in the order in which the edges were given. ---- */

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

/* ---- Poses ---- */

typedef struct {
    const vk_tensor *trans; /* [..., 3]; NULL only rotates */
    const vk_tensor *out;   /* NULL makes a new tensor; else the result is a view of this one */
    bool scalar_last;       /* quaternions are (x, y, z, w), not (w, x, y, z) */
    bool inverse;
} vk_transform_options;

/* Rotates the first three columns of points [..., 3 or more] by quat [..., 4], then shifts them. A pose's leading
 * axes line up with the first axes of the points. The quaternion is divided by max(its norm, 1e-8). */
vk_tensor *vk_pose_transform(const vk_tensor *points, const vk_tensor *quat, const vk_transform_options *options);

/* Each takes the tensors, and gives the results, of the Lua function of its name. */
typedef enum {
    VK_POSE_NORMALIZE,
    VK_POSE_REORDER,
    VK_POSE_COMPOSE,
    VK_POSE_INVERSE,
    VK_POSE_SLERP,
    VK_POSE_TO_MATRIX,
    VK_POSE_FROM_MATRIX,
    VK_POSE_TO_HOMOGENEOUS,
    VK_POSE_FROM_HOMOGENEOUS,
    VK_POSE_TO_AXIS_ANGLE,
    VK_POSE_FROM_AXIS_ANGLE,
    VK_POSE_TO_EULER,
    VK_POSE_FROM_EULER,
    VK_POSE_TO_6D,
    VK_POSE_FROM_6D
} vk_pose_tool;

enum { VK_POSE_INPUTS = 4, VK_POSE_RESULTS = 2 };

typedef struct {
    bool scalar_last_in, scalar_last_out; /* the quaternions taken, and given, are (x, y, z, w) */
    bool degrees;                         /* of Euler angles */
    bool moving;                          /* their axes turn with the body */
    int axes[3];                          /* and are these, from 0 for x; none twice in a row */
    bool columns;                         /* the 6-D form holds two columns, and not two rows */
} vk_pose_tool_options;

/* What messages call a tool's input, counted from 0; NULL past its last. */
const char *vk_pose_input_name(vk_pose_tool tool, int input);
/* Runs a rotation tool as one kernel. Translations may be NULL, and slerp's fraction a plain number. A second result
 * that the tool does not give is NULL. Outside a capture, the tools that read matrices wait for the device. */
bool vk_pose_apply(vk_pose_tool tool, const vk_tensor *const in[VK_POSE_INPUTS], const vk_pose_tool_options *options,
                   vk_tensor *results[VK_POSE_RESULTS]);

/* ---- Deferred work ---- */

/* A function to capture or fuse. It returns false if it failed. */
typedef bool (*vk_body)(void *data);

/* For work that cannot be deferred: false inside a capture or a fusion, with an error that names `what`. */
bool vk_check_eager(vk_context *ctx, const char *what);

/* ---- Capture ---- */

typedef struct vk_capture vk_capture;

/* Runs `body` once and, if it used the GPU, again to record it as a CUDA graph; older tensors keep their values.
 * Each replay reads the `arguments`, which the body may not write, and refills the tensors that its last run left.
 * The capture retains the storage that it uses, except memory given to vk_wrap. Free it before its context. */
vk_capture *vk_capture_new(vk_context *ctx, vk_body body, void *data, const vk_tensor *const *arguments, int64_t count);
/* Replays the graph or, where there is none, runs `body` under the same rules. */
bool vk_capture_run(vk_capture *capture, vk_body body, void *data);
void vk_capture_free(vk_capture *capture);

/* ---- Kernels compiled at run time, by NVRTC ---- */

enum { VK_SOURCE_NAMES = 2, VK_NAME_SIZE = 64, VK_MAX_PARAMETERS = 64 };

typedef struct {
    const char *text;
    const char *const *flags;
    int flag_count;
    const char *names[VK_SOURCE_NAMES]; /* C++ names of kernels whose symbols are wanted, or NULL */
} vk_source;

typedef struct {
    char *log, *image; /* there is no image if the source has errors */
    size_t image_bytes;
    char *symbols[VK_SOURCE_NAMES];
} vk_compiled;

/* All that decides a source's image, besides the source itself. It loads no compiler. */
bool vk_describe_compiler(vk_context *ctx, char *text, size_t size);
/* For the GPU, or for sm_80 where there is none. */
vk_compiled *vk_compile(vk_context *ctx, const vk_source *source);
void vk_compiled_free(vk_compiled *compiled);

typedef enum { VK_BY_VALUE, VK_READS, VK_WRITES } vk_access;

typedef struct {
    char name[VK_NAME_SIZE], declared[VK_NAME_SIZE];
    vk_access access;
    vk_dtype dtype;      /* VK_DTYPE_COUNT for a pointer to any type, and VK_INT64 for an integer of any size */
    int alignment;       /* of a pointer */
    int64_t least, most; /* of an integer */
} vk_parameter;

typedef struct {
    int64_t grid[3], block[3], shared;
    double flops; /* for profiles */
} vk_launch_options;

typedef struct vk_program vk_program;

vk_program *vk_program_new(vk_context *ctx, const char *name, const void *image, size_t image_bytes, const char *symbol,
                           const vk_parameter *parameters, int count);
void vk_program_free(vk_program *program);
/* Takes a contiguous tensor for each pointer, and a plain number for each other parameter. */
bool vk_program_launch(vk_program *program, const vk_tensor *const *arguments, int count,
                       const vk_launch_options *options);

/* ---- Fusing ---- */

typedef struct vk_fuser vk_fuser;
/* Returns a program, with the symbol "fused", that outlives the fuser's last run; NULL if it failed. */
typedef vk_program *(*vk_fuse_compiler)(void *data, const char *source);

/* A fuser remembers the kernels that its runs have needed. */
vk_fuser *vk_fuser_new(vk_context *ctx);
void vk_fuser_free(vk_fuser *fuser);
/* Runs a body of elementwise ops. On the GPU only the tensors that it leaves alive are computed, in one kernel for each
 * shape; until this returns, vk_data of a result is not memory. */
bool vk_fuser_run(vk_fuser *fuser, vk_body body, vk_fuse_compiler compile, void *data);
bool vk_is_fusing(const vk_context *ctx);

/* ---- Testing ---- */

/* While it is on, new memory has every bit set, which is NaN in each floating type. Returns the previous setting. */
bool vk_poison_allocations(vk_context *ctx, bool poison);
/* Makes the nth allocation from now fail, and perhaps all later ones; 0 stops it. Returns what the last count had left.
 */
int64_t vk_fail_allocation(vk_context *ctx, int64_t nth, bool keep_failing);

/* ---- Timing ---- */

typedef struct vk_moment vk_moment;
typedef struct vk_profile vk_profile;

/* When the work queued so far ends: by the GPU's clock once the context has used the GPU, else by the host's. */
vk_moment *vk_moment_new(vk_context *ctx);
void vk_moment_free(vk_moment *moment);
/* Waits for `to`. */
bool vk_elapsed(const vk_moment *from, const vk_moment *to, double *seconds);

/* The least that a kernel must move and compute. Only products count as arithmetic. */
typedef struct {
    double bytes, flops;
} vk_cost;

typedef struct {
    int64_t registers, shared, local; /* of a thread, a block and a thread; memory is in bytes */
    double occupancy;                 /* the share of a multiprocessor's threads that these let it hold */
} vk_kernel_usage;

typedef struct {
    char op[VK_NAME_SIZE], kernel[VK_NAME_SIZE];
    int64_t call; /* the kernels of one op share it */
    vk_shape shape;
    vk_dtype dtype;
    vk_device device;
    vk_cost cost;
    double seconds;
    vk_launch_options launch; /* these two are 0 except for a program */
    vk_kernel_usage usage;
} vk_profile_entry;

/* Times every kernel until the profile is freed. A context has one at a time. */
vk_profile *vk_profile_new(vk_context *ctx);
void vk_profile_free(vk_profile *profile);
/* Names the op that the next kernels belong to. It does nothing outside a profile. */
void vk_profile_label(vk_context *ctx, const char *op);
int64_t vk_profile_count(const vk_profile *profile);
/* Waits for that kernel. */
bool vk_profile_read(const vk_profile *profile, int64_t position, vk_profile_entry *entry);
/* Which of the op's kernels that was, such as "sm90" or "cublas"; the device's name where there is only one. */
const char *vk_profile_variant(const vk_profile *profile, int64_t position);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
