/* The kernels behind vk.nn. Rows are [outer, inner], then channels. An operand with no data is absent.
 * Stores to float16 saturate, and a scale of 0 selects 0 whatever it would have multiplied. */
#ifndef VK_ARGS_NN_H
#define VK_ARGS_NN_H

#include "common.h"

/* These may decline any call: the runtime has a composition for each. */
#define VK_FUSED_KERNELS(X) X(layer_norm) X(linear) X(mlp) X(chain) X(attention) X(outer_linear) X(rotary) X(convolve)

#define VK_MASKED_SCORE (-1e9)
/* The name under which a negative value in attention's mask is recorded as a fault. */
#define VK_NEGATIVE_MASK "nn.attention's mask"
#define VK_FLOAT16_MAX 65504.0
enum { VK_PACK = 8 };

/* A LayerNorm's gain and shift are folded into the weight and bias; what remains of it is (x - mean) / deviation.
 * Likewise an RMS norm leaves x / √(mean(x²) + eps).
 * For GLU and SwiGLU, VK_PACK rows of values alternate with VK_PACK rows of gates. */
typedef struct {
    const void *weight; /* [packed_outputs, packed_inputs], both padded with zeros to multiples of VK_PACK */
    const void *bias;   /* [packed_outputs], in the compute type */
    int64_t inputs, outputs, packed_inputs, packed_outputs;
    vk_activation activation;
    bool normalize;
    double eps;
    bool rms_norm; /* in place of `normalize` */
} vk_packed_layer;

VK_INLINE bool vk_is_gated(vk_activation activation) { return activation == VK_ACT_GLU || activation == VK_ACT_SWIGLU; }

/* At most a LayerNorm, and ReLU or GLU. Only `linear` is given other layers. */
VK_INLINE bool vk_is_basic_layer(const vk_packed_layer *layer) {
    return !layer->rms_norm && layer->activation <= VK_ACT_GLU;
}

typedef struct {
    int64_t outer, inner, width;
    double eps;
    vk_operand x, out;
    const void *gain, *shift; /* contiguous, in the compute type; either may be NULL */
    bool rms_norm;            /* the mean is taken as 0 */
} vk_layer_norm_args;

/* out = residual + sigmoid(gate) · scale · act(norm(x) · Wᵀ + b); scale is in the compute type.
 * The padding between out's rows may be overwritten. With gate_layer.weight, the gate is that layer applied to `gate`.
 */
typedef struct {
    int64_t outer, inner;
    vk_packed_layer layer, gate_layer;
    vk_operand x, out, scale, gate, residual;
} vk_linear_args;

typedef struct {
    int64_t outer, inner;
    vk_packed_layer up, down;
    vk_operand x, out, residual;
} vk_mlp_args;

/* As vk_update. A layer with no weight is absent. */
typedef struct {
    vk_packed_layer up, down, gate;
    vk_operand input;
} vk_packed_update;

/* out is x after the updates, and `projected` is as linear's result on out, where `layer` has a weight. */
typedef struct {
    int64_t outer, inner;
    int count;
    vk_packed_update updates[VK_MAX_UPDATES];
    vk_packed_layer layer;
    vk_operand x, out, projected, scale;
} vk_chain_args;

/* q, k, v, gate and out are [outer, inner, length, heads, width], with a last stride of 1; where a head fills whole
 * 16-byte units they are aligned to that. bias is [outer, inner, heads, queries, keys], mask [outer, inner, keys].
 * k and v have key_heads, each of which serves heads / key_heads neighbouring heads of q. `scale` multiplies q · k, and
 * may be 0 or negative. With `causal`, query i sees the keys up to i + keys - queries, and the rest score -inf. */
typedef struct {
    int64_t outer, inner, queries, keys, heads, width;
    vk_operand q, k, v, gate, out, bias, mask;
    int64_t key_heads;
    double scale;
    bool causal;
} vk_attention_args;

/* x and out are [outer, inner, heads, 2 · pairs], out with a last stride of 1. angles is [outer, inner, pairs], in
 * float64 if x is, and else in that or float32. */
typedef struct {
    int64_t outer, inner, heads, pairs;
    vk_operand x, angles, out;
    bool interleaved;
} vk_rotary_args;

/* A sum over thousands of sequences passes float16's range, and their mean does not. A power of two is exact. */
VK_INLINE double vk_float16_spread(int64_t depth) { return depth ? exp2(ceil(log2((double)depth))) : 1; }

/* a is [depth, rows, a_width], b [depth, columns, b_width]; out, residual and scale have rows [rows, columns].
 * On the GPU, factors in float16 are small enough for their products to fit it; `excess` is, for each pair, by how much
 * the true products are larger. */
typedef struct {
    int64_t depth, rows, columns, a_width, b_width;
    vk_packed_layer layer;
    vk_operand a, b, out, scale, residual, excess;
} vk_outer_linear_args;

#endif
