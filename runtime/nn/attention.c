/* nn.attention: checks, layouts, and the composition that defines it. */
#include "nn.h"

enum { Q, K, V, GATE, OUT, BIAS, MASK, WEIGHTS, OPERANDS };

/* One chunk of rows and queries, as [outer, inner, heads, length, width] in the compute type. */
static vk_tensor *by_head(const vk_tensor *t) {
    return t ? vk_transpose(vk_cast(t, vk_compute_type(t->dtype)), 2, 3) : NULL;
}

/* [queries, keys]: whether a query may see a key, where the last query stands at key `last`, counted from 1. */
static vk_tensor *causal_mask(const vk_tensor *beside, int64_t queries, int64_t keys, int64_t last) {
    return BINARY(le, vk_positions(beside, 1, keys), vk_unsqueeze(vk_positions(beside, last - queries + 1, last), 1));
}

/* a · b for each head of a. The heads that share one of b are multiplied as one matrix, so that b is not repeated. */
static vk_tensor *multiply_heads(const vk_tensor *a, const vk_tensor *b, double scale) {
    if (!a || !b) return NULL;
    const vk_tensor *stacked = vk_flatten(vk_unflatten(a, 2, SHAPE(vk_size(b, 2), -1)), 3, 4);
    return vk_flatten(vk_unflatten(vk_scaled_matmul(stacked, b, scale), 3, SHAPE(-1, vk_size(a, 3))), 2, 3);
}

static bool compose_part(const vk_tensor *const *t, const vk_attend_options *options, const vk_chunk *rows,
                         int64_t first, int64_t count) {
    vk_context *ctx = t[Q]->ctx;
    const vk_tensor *q = by_head(vk_narrow(vk_chunk_of(t[Q], rows), 2, first, count));
    const vk_tensor *k = by_head(vk_chunk_of(t[K], rows)), *v = by_head(vk_chunk_of(t[V], rows));
    const vk_tensor *scores = multiply_heads(q, vk_transpose(k, -1, -2), options->scale);
    if (t[BIAS]) scores = BINARY(add, scores, vk_narrow(vk_chunk_of(t[BIAS], rows), 3, first, count));
    if (t[MASK]) {
        const vk_tensor *seen = vk_cast(vk_unsqueeze(vk_unsqueeze(vk_chunk_of(t[MASK], rows), 2), 2), VK_BOOL);
        scores = TERNARY(where, seen, scores, vk_real(ctx, VK_MASKED_SCORE));
    }
    if (options->causal) {
        int64_t keys = vk_size(t[K], 2), last = keys - vk_size(t[Q], 2) + first + count;
        scores = TERNARY(where, causal_mask(t[Q], count, keys, last), scores, vk_real(ctx, -INFINITY));
    }
    const vk_tensor *has_no_weights = BINARY(eq, REDUCE(VK_AMAX, scores, -1), vk_real(ctx, -INFINITY));
    const vk_tensor *weights = vk_softmax(scores, -1);
    if (t[WEIGHTS] && !vk_map_into(vk_narrow(vk_chunk_of(t[WEIGHTS], rows), 3, first, count), VK_OP_where,
                                   has_no_weights, vk_whole(ctx, 0), weights))
        return false;
    const vk_tensor *mixed = TERNARY(where, has_no_weights, vk_whole(ctx, 0), multiply_heads(weights, v, 1));
    if (t[GATE])
        mixed = BINARY(mul, mixed, UNARY(sigmoid, by_head(vk_narrow(vk_chunk_of(t[GATE], rows), 2, first, count))));
    return vk_store(vk_narrow(vk_chunk_of(t[OUT], rows), 2, first, count), vk_transpose(mixed, 2, 3));
}

static bool compose(const vk_tensor *const *t, const vk_attend_options *options) {
    enum { BYTES_PER_SCORE = 32, MOST_SCORES = 1 << 22 };
    int64_t queries = vk_size(t[Q], 2), scores_per_query = vk_size(t[Q], 3) * vk_size(t[K], 2);
    int64_t step = vk_min(queries, vk_max(MOST_SCORES / scores_per_query, 1));
    bool done = true;
    for (vk_chunk rows = {0}; done && vk_next_chunk(&rows, t[Q], step * scores_per_query * BYTES_PER_SCORE);)
        for (int64_t first = 0; done && first < queries; first += step) {
            vk_scope scope = vk_scope_begin(t[Q]->ctx);
            done = compose_part(t, options, &rows, first, vk_min(step, queries - first));
            vk_scope_end(scope, NULL);
        }
    return done;
}

/* t, or a copy where its layout is not one that vk_attention_args promises. */
static const vk_tensor *with_aligned_heads(const vk_tensor *t) {
    int64_t unit = 16 / vk_item_size(t->dtype), width = vk_size(t, -1);
    bool aligned = (uintptr_t)t->data % 16 == 0;
    for (int axis = 0; axis < t->shape.rank - 1; axis++)
        aligned &= t->shape.size[axis] == 1 || t->stride[axis] % unit == 0;
    if (t->stride[t->shape.rank - 1] == 1 && (aligned || width % unit)) return t;
    const vk_tensor *copy = vk_empty(t->ctx, &t->shape, t->dtype, t->device);
    return vk_copy(copy, t) ? copy : NULL;
}

static vk_outcome run_kernel(const vk_tensor *const *t, const vk_attend_options *options) {
    if (t[WEIGHTS]) return VK_DECLINED;
    vk_attention_args args = {.outer = vk_size(t[Q], 0),
                              .inner = vk_size(t[Q], 1),
                              .queries = vk_size(t[Q], 2),
                              .keys = vk_size(t[K], 2),
                              .heads = vk_size(t[Q], 3),
                              .width = vk_size(t[Q], 4),
                              .q = vk_operand_of(t[Q]),
                              .k = vk_operand_of(t[K]),
                              .v = vk_operand_of(t[V]),
                              .gate = vk_operand_of(t[GATE]),
                              .out = vk_operand_of(t[OUT]),
                              .bias = vk_operand_of(t[BIAS]),
                              .mask = vk_operand_of(t[MASK]),
                              .key_heads = vk_size(t[K], 3),
                              .scale = options->scale,
                              .causal = options->causal};
    return vk_run_attention(t[Q], &args);
}

/* Where k and v differ in their heads, the one with a single head broadcasts, as along any axis. */
static int64_t key_heads_of(const vk_tensor *const *t) {
    int64_t heads = vk_size(t[Q], -2), given = vk_size(t[K], -2);
    return given > 0 && given < heads && vk_size(t[V], -2) == given ? given : heads;
}

static bool check(const vk_tensor *const *t, vk_shape *shapes) {
    static const char *const names[] = {"q", "k", "v", "gate", "out", "bias", "mask"};
    const vk_tensor *q = t[Q];
    if (!vk_check_float(q, "q")) return false;
    for (int i = Q; i <= V; i++)
        if (!vk_require(q->ctx, t[i]->shape.rank >= 3, "%s must be [..., length, heads, width], got %s", names[i],
                        SHOW(&t[i]->shape)))
            return false;
    int64_t queries = vk_size(q, -3), heads = vk_size(q, -2), keys = vk_size(t[K], -3);
    vk_shape rows = vk_leading(&q->shape, -3);
    shapes[Q] = shapes[GATE] = q->shape;
    int64_t key_heads = key_heads_of(t);
    if (!vk_require(q->ctx, key_heads == heads || heads % key_heads == 0, "k's %lld heads must divide q's %lld",
                    (long long)key_heads, (long long)heads))
        return false;
    shapes[K] = shapes[V] = vk_append(vk_append(vk_append(rows, keys), key_heads), vk_size(q, -1));
    shapes[BIAS] = shapes[WEIGHTS] = vk_append(vk_append(vk_append(rows, heads), queries), keys);
    shapes[MASK] = vk_append(rows, keys);
    for (int i = K; i <= MASK; i++) {
        if (!t[i]) continue;
        bool exact = i > V || (vk_size(t[i], -3) == keys && vk_size(t[i], -1) == vk_size(q, -1));
        if (!vk_require(q->ctx, exact, "%s must be %s, got %s", names[i], SHOW(&shapes[i]), SHOW(&t[i]->shape)) ||
            !vk_check_operand(t[i], names[i], &shapes[i], q) ||
            (i != MASK && !vk_check_dtype(t[i], names[i], q->dtype)))
            return false;
    }
    return vk_require(q->ctx, keys || !vk_numel(q), "needs at least one key, got k of %s", SHOW(&t[K]->shape));
}

/* An additive mask would be read upside down. A negative value becomes a bad index, which needs no wait to report. */
static bool check_mask_values(const vk_tensor *mask) {
    if (!mask || mask->dtype <= VK_UINT8) return true;
    const vk_tensor *negative = vk_reduce(VK_ANY, BINARY(lt, mask, vk_whole(mask->ctx, 0)), NULL, 0, false);
    const vk_tensor *index = vk_unsqueeze(BINARY(add, negative, vk_whole(mask->ctx, 1)), 0);
    return index && vk_gather_as(VK_NEGATIVE_MASK, index, 0, index);
}

static vk_tensor *attention(const vk_tensor **t, const vk_shape *shapes, const vk_attend_options *options) {
    const vk_tensor *q = t[Q], *mask = t[MASK];
    int leading = q->shape.rank - 3;
    int64_t order[VK_MAX_RANK];
    /* With more than two axes of rows, only a row-major result is sure to fold with no copy. */
    vk_memory_order(q, leading <= 2 ? leading + 2 : 0, order);
    vk_tensor *out = vk_empty_ordered(q->ctx, &q->shape, q->dtype, q->device, order, 1);
    if (!out || vk_numel(out) == 0) return out;
    for (int i = 0; i <= MASK; i++) {
        if (!t[i]) continue;
        t[i] = vk_expand(t[i], &shapes[i]);
        if (t[i] && i <= GATE) t[i] = with_aligned_heads(t[i]);
        if (!t[i]) return NULL;
    }
    t[OUT] = out;
    if (!vk_fold_rows(t, OPERANDS, leading, NULL)) return NULL;
    vk_outcome outcome = run_kernel(t, options);
    /* The GPU's kernels check the mask as they read it. */
    if (outcome == VK_DONE && q->device == VK_CUDA) return out;
    return outcome != VK_FAILED && check_mask_values(mask) && (outcome == VK_DONE || compose(t, options)) ? out : NULL;
}

static bool check_options(const vk_tensor *q, const vk_tensor *k, const vk_attend_options *options, bool weighs) {
    return vk_require(q->ctx, !options->has_scale || isfinite(options->scale), "scale must be finite, got %g",
                      options->scale) &&
           vk_require(q->ctx, !options->causal || vk_size(k, -3) >= vk_size(q, -3),
                      "causal needs a key for each query, got q of %s and k of %s", SHOW(&q->shape), SHOW(&k->shape)) &&
           vk_require(q->ctx, !weighs || vk_size(q, -1), "the weights need heads with a width, got q of %s",
                      SHOW(&q->shape));
}

vk_tensor *vk_attend(const vk_tensor *q, const vk_tensor *k, const vk_tensor *v, const vk_attend_options *options,
                     vk_tensor **weights) {
    vk_attend_options given = options ? *options : (vk_attend_options){0};
    const vk_tensor *t[OPERANDS] = {
        [Q] = q, [K] = k, [V] = v, [GATE] = given.gate, [BIAS] = given.bias, [MASK] = given.mask};
    vk_shape shapes[OPERANDS];
    if (weights) *weights = NULL;
    if (!q || !k || !v || !check(t, shapes) || !check_options(q, k, &given, weights)) return NULL;
    if (!given.has_scale) given.scale = 1 / sqrt((double)vk_size(q, -1));
    /* A lone query is the last, and sees every key. */
    given.causal &= vk_size(q, -3) > 1;
    vk_tensor *kept = weights ? vk_empty(q->ctx, &shapes[WEIGHTS], q->dtype, q->device) : NULL;
    if (weights && !kept) return NULL;
    t[WEIGHTS] = kept;
    vk_scope scope = vk_scope_begin(q->ctx);
    vk_tensor *out = vk_scope_end(scope, attention(t, shapes, &given));
    if (out && weights) *weights = kept;
    else vk_free(kept);
    return out;
}

vk_tensor *vk_attention(const vk_tensor *q, const vk_tensor *k, const vk_tensor *v,
                        const vk_attention_options *options) {
    vk_attention_options given = options ? *options : (vk_attention_options){0};
    return vk_attend(q, k, v, &(vk_attend_options){.bias = given.bias, .mask = given.mask, .gate = given.gate}, NULL);
}
