/* The table that a back end fills. The runtime has checked every argument, and launches nothing with an empty result.
 * Strides count elements, are never negative, and are 0 along a broadcast axis. */
#ifndef VK_BACKEND_H
#define VK_BACKEND_H

#include "scalar.h"
#include "vlakern.h"

typedef enum { VK_DONE, VK_DECLINED, VK_NEEDS_SCRATCH, VK_FAILED } vk_outcome;

/* A kernel takes its scratch first. Where it is missing the kernel returns VK_NEEDS_SCRATCH, and is called again. */
typedef struct {
    void *queue;   /* the back end's state for one context */
    bool portable; /* use no kernel that is written for one chip */
    char *scratch;
    size_t scratch_taken;
    const char *error; /* with VK_FAILED */
} vk_launch;

VK_INLINE int64_t vk_ceil_div(int64_t x, int64_t step) { return (x + step - 1) / step; }
VK_INLINE int64_t vk_round_up(int64_t x, int64_t step) { return vk_ceil_div(x, step) * step; }
VK_INLINE int64_t vk_min(int64_t x, int64_t y) { return x < y ? x : y; }
VK_INLINE int64_t vk_max(int64_t x, int64_t y) { return x > y ? x : y; }

VK_INLINE void *vk_take_scratch(vk_launch *launch, int64_t count, size_t item_size) {
    size_t offset = launch->scratch_taken;
    launch->scratch_taken += (size_t)vk_round_up(count * (int64_t)item_size, 256);
    return launch->scratch ? launch->scratch + offset : NULL;
}

VK_INLINE bool vk_scratch_missing(const vk_launch *launch) { return !launch->scratch && launch->scratch_taken; }

VK_INLINE int vk_item_size(vk_dtype dtype) {
    return dtype <= VK_UINT8 ? 1 : dtype == VK_INT64 || dtype == VK_FLOAT64 ? 8 : dtype == VK_INT32 || dtype == VK_FLOAT32 ? 4 : 2;
}

VK_INLINE bool vk_is_float(vk_dtype dtype) { return dtype >= VK_FLOAT16; }
VK_INLINE bool vk_is_half(vk_dtype dtype) { return dtype == VK_FLOAT16 || dtype == VK_BFLOAT16; }

/* The type that arithmetic on `dtype` runs in: int64, float32 or float64. */
VK_INLINE vk_dtype vk_compute_type(vk_dtype dtype) {
    return !vk_is_float(dtype) ? VK_INT64 : dtype == VK_FLOAT64 ? VK_FLOAT64 : VK_FLOAT32;
}

typedef struct {
    void *data;
    vk_dtype dtype;
    int64_t stride[VK_MAX_RANK];
} vk_operand;

typedef struct {
    double real;
    int64_t whole;
} vk_number;

/* ---- Plain ops ---- */

/* The last axis is the output's fastest. An input with no data is the number beside it. */
typedef struct {
    vk_op op;
    int arity;
    vk_dtype compute;
    vk_shape shape;
    vk_operand out, in[3];
    vk_number number[3];
} vk_map_args;

typedef enum { VK_WHOLE_RAMP, VK_REAL_RAMP, VK_UNIFORM, VK_NORMAL, VK_UNIFORM_WHOLE } vk_sequence;

typedef struct {
    vk_sequence sequence;
    void *out;
    vk_dtype dtype;
    int64_t count;
    vk_number first, step;
    uint64_t span; /* the largest random integer less the smallest */
    uint64_t seed, draw;
} vk_generate_args;

typedef enum { VK_FOLD_SUM, VK_FOLD_MAX, VK_FOLD_MIN } vk_fold;

/* in is [outer, length, inner], with length above 0; out is contiguous [outer, inner]. NaN wins, then the first. */
typedef struct {
    vk_fold fold;
    bool position;  /* write where the extreme lies, from 1, in place of its value */
    double divisor; /* of a floating sum */
    int64_t outer, length, inner;
    vk_operand in;
    void *out;
    vk_dtype out_dtype;
} vk_reduce_args;

/* out = in[index along one axis]; `in` has stride 0 on that axis. A bad index gives 0 and is recorded. */
typedef struct {
    const char *op_name; /* static text */
    vk_shape shape;
    vk_operand out, in, index;
    int64_t axis_size, axis_stride;
} vk_gather_args;

/* out[batch, m, n] = alpha · a[batch, m, k] · b[batch, k, n], k above 0.
 * out's last stride is 1. So is one of each input's last two, and the other spans a whole line. */
typedef struct {
    int64_t batch, m, n, k;
    double alpha;
    vk_operand a, b, out;
} vk_gemm_args;

/* ---- Fused ops. Rows are [outer, inner], then channels. An operand with no data is absent.
 * Stores to float16 saturate, and a scale of 0 selects 0 whatever it would have multiplied. ---- */

#define VK_MASKED_SCORE (-1e9)
#define VK_FLOAT16_MAX 65504.0
enum { VK_PACK = 8 };

/* A LayerNorm's gain and shift are folded into the weight and bias; what remains of it is (x - mean) / deviation.
 * For GLU, VK_PACK rows of values alternate with VK_PACK rows of gates. */
typedef struct {
    const void *weight; /* [packed_outputs, packed_inputs], both padded with zeros to multiples of VK_PACK */
    const void *bias;   /* [packed_outputs], in the compute type */
    int64_t inputs, outputs, packed_inputs, packed_outputs;
    vk_activation activation;
    bool normalize;
    double eps;
} vk_packed_layer;

typedef struct {
    int64_t outer, inner, width;
    double eps;
    vk_operand x, out;
    const void *gain, *shift; /* contiguous, in the compute type; either may be NULL */
} vk_layer_norm_args;

/* out = residual + sigmoid(gate) · scale · act(product_scale · norm(x) · Wᵀ + b); scale is in the compute type.
 * With gate_layer.weight, the gate is that layer applied to `gate`. */
typedef struct {
    int64_t outer, inner;
    vk_packed_layer layer, gate_layer;
    double product_scale;
    vk_operand x, out, scale, gate, residual;
} vk_linear_args;

typedef struct {
    int64_t outer, inner;
    vk_packed_layer up, down;
    vk_operand x, out, residual;
} vk_mlp_args;

/* q, k, v, gate and out are [outer, inner, length, heads, width], with a last stride of 1; where a head fills whole
 * 16-byte units they are aligned to that. bias is [outer, inner, heads, queries, keys], mask [outer, inner, keys]. */
typedef struct {
    int64_t outer, inner, queries, keys, heads, width;
    vk_operand q, k, v, gate, out, bias, mask;
} vk_attention_args;

/* a is [depth, rows, a_width], b [depth, columns, b_width]; out, residual and scale have rows [rows, columns]. */
typedef struct {
    int64_t depth, rows, columns, a_width, b_width;
    vk_packed_layer layer;
    vk_operand a, b, out, scale, residual;
} vk_outer_linear_args;

/* ---- The table ---- */

#define VK_PLAIN_KERNELS(X) X(map) X(generate) X(reduce) X(gather) X(gemm)
/* These may decline any call: the runtime has a composition for each. */
#define VK_FUSED_KERNELS(X) X(layer_norm) X(linear) X(mlp) X(attention) X(outer_linear)
#define VK_KERNELS(X) VK_PLAIN_KERNELS(X) VK_FUSED_KERNELS(X)

/* The first bad index that a kernel met. */
typedef struct {
    const char *op_name;
    int64_t index, size;
} vk_fault;

#define VK_KERNEL_ENTRY(name) vk_outcome (*name)(vk_launch * launch, const vk_##name##_args *args);

/* Functions that return text return NULL on success. A kernel left NULL declines every call. */
typedef struct {
    const char *(*open)(void **queue);
    void (*close)(void *queue);
    const char *(*describe)(void *queue);
    void *(*allocate)(void *queue, size_t bytes);
    void (*release)(void *queue, void *block);
    const char *(*upload)(void *queue, void *to, const void *host, size_t bytes);
    const char *(*download)(void *queue, void *host, const void *from, size_t bytes);
    const char *(*synchronize)(void *queue);
    /* Clears the fault that finished work has recorded; op_name is NULL if there is none. */
    vk_fault (*take_fault)(void *queue);
    VK_KERNELS(VK_KERNEL_ENTRY)
} vk_backend;

#endif
