/* nn.outer_linear: linear(einsum("sic,sjd->ijcd")), with only a few rows of the outer product stored at a time. */
#include "nn.h"

/* a is [depth, rows, c] and b [depth, columns, d]; `rows` holds the other operands, as [rows, columns, channels]. */
static bool compose(const vk_tensor *a, const vk_tensor *b, const vk_linear_rows *rows, const vk_layer *layer) {
    int64_t columns = vk_size(b, 1);
    /* Sums of products pass float16's range. */
    bool widened = a->dtype == VK_FLOAT16;
    if (widened && !((a = vk_cast(a, VK_FLOAT32)) && (b = vk_cast(b, VK_FLOAT32)))) return false;
    const vk_tensor *right = vk_flatten(b, 1, 2), *lines = vk_unsqueeze(rows->out, 0);
    if (!right || !lines) return false;
    bool done = true;
    for (vk_chunk chunk = {0};
         done && vk_next_chunk(&chunk, lines, columns * layer->packed.inputs * vk_item_size(a->dtype));) {
        vk_scope scope = vk_scope_begin(a->ctx);
        int64_t first = chunk.inner, count = chunk.inners;
        const vk_tensor *left = vk_transpose(vk_flatten(vk_narrow(a, 1, first, count), 1, 2), 0, 1);
        const vk_tensor *outer = vk_reshape(vk_matmul(left, right), SHAPE(count, vk_size(a, 2), columns, -1));
        vk_linear_rows part = {.x = vk_flatten(vk_transpose(outer, 1, 2), 2, 3),
                               .out = vk_narrow(rows->out, 0, first, count),
                               .scale = vk_narrow(rows->scale, 0, first, count),
                               .residual = vk_narrow(rows->residual, 0, first, count)};
        done = part.x && part.out && !part.scale == !rows->scale && !part.residual == !rows->residual &&
               (widened ? vk_compose_layer : vk_apply_layer)(&part, layer);
        vk_scope_end(scope, NULL);
    }
    return done;
}

/* Divides a factor, [depth, length, width], by as much at each position as keeps it under the root of float16's range.
 * Returns those divisors, [1, length, 1]. */
static const vk_tensor *shrink(const vk_tensor **factor) {
    vk_context *ctx = (*factor)->ctx;
    const vk_tensor *largest = vk_reduce(VK_AMAX, UNARY(abs, *factor), (int64_t[]){0, 2}, 2, true);
    const vk_tensor *over = BINARY(div, vk_cast(largest, VK_FLOAT32), vk_real(ctx, 255));
    const vk_tensor *divisors = TERNARY(clamp, over, vk_real(ctx, 1), vk_real(ctx, 512));
    const vk_tensor *shrunk = vk_empty_like(*factor, VK_FLOAT16);
    *factor = vk_map_into(shrunk, VK_OP_div, *factor, divisors, NULL) ? shrunk : NULL;
    return *factor ? divisors : NULL;
}

/* Peels off the batch axes. */
static bool run(const vk_tensor *a, const vk_tensor *b, const vk_linear_rows *rows, const vk_layer *layer) {
    if (a->shape.rank > 3) {
        bool done = true;
        for (int64_t i = 0; done && i < vk_size(a, 0); i++) {
            vk_scope scope = vk_scope_begin(a->ctx);
            const vk_tensor *left = vk_select(a, 0, i), *right = vk_select(b, 0, i);
            vk_linear_rows one = {.out = vk_select(rows->out, 0, i),
                                  .scale = vk_select(rows->scale, 0, i),
                                  .residual = vk_select(rows->residual, 0, i)};
            done = left && right && one.out && !one.scale == !rows->scale && !one.residual == !rows->residual &&
                   run(left, right, &one, layer);
            vk_scope_end(scope, NULL);
        }
        return done;
    }
    const vk_tensor *left = a, *right = b, *excess = NULL;
    if (a->dtype == VK_FLOAT16 && a->device == VK_CUDA && vk_size(a, 0)) {
        const vk_tensor *by_row = vk_transpose(shrink(&left), 0, 1);
        if (!by_row || !(excess = BINARY(mul, by_row, shrink(&right)))) return false;
    }
    vk_outer_linear_args args = {.depth = vk_size(a, 0),
                                 .rows = vk_size(a, 1),
                                 .columns = vk_size(b, 1),
                                 .a_width = vk_size(a, 2),
                                 .b_width = vk_size(b, 2),
                                 .layer = layer->packed,
                                 .a = vk_operand_of(left),
                                 .b = vk_operand_of(right),
                                 .out = vk_operand_of(rows->out),
                                 .scale = vk_operand_of(rows->scale),
                                 .residual = vk_operand_of(rows->residual),
                                 .excess = vk_operand_of(excess)};
    vk_outcome outcome = args.depth && vk_kernels_know(layer) ? vk_run_outer_linear(a, &args) : VK_DECLINED;
    return outcome == VK_DONE || (outcome == VK_DECLINED && compose(a, b, rows, layer));
}

static bool check(const vk_tensor *a, const vk_tensor *b, const vk_layer *layer) {
    vk_context *ctx = a->ctx;
    vk_shape a_front = vk_leading(&a->shape, -2), b_front = vk_leading(&b->shape, -2);
    return vk_check_device(a, "a", layer->weight) && vk_check_dtype(a, "a", layer->weight->dtype) &&
           vk_check_device(b, "b", a) && vk_check_dtype(b, "b", a->dtype) &&
           vk_require(ctx, a->shape.rank >= 3 && vk_same_shape(&a_front, &b_front),
                      "needs a [..., s, i, c] and b [..., s, j, d], got %s and %s", SHOW(&a->shape), SHOW(&b->shape)) &&
           vk_require(ctx, (__int128_t)vk_size(a, -1) * vk_size(b, -1) == layer->packed.inputs,
                      "the layer takes %lld inputs, which must be c times d, got %s and %s",
                      (long long)layer->packed.inputs, SHOW(&a->shape), SHOW(&b->shape)) &&
           vk_require(ctx, layer->parts == 1 && !layer->packed.normalize && !layer->packed.rms_norm,
                      "needs a layer with one weight and no norm");
}

vk_tensor *vk_outer_linear(const vk_tensor *a, const vk_tensor *b, const vk_layer *layer, const vk_tensor *scale,
                           const vk_tensor *residual) {
    if (!a || !b || !layer || !check(a, b, layer)) return NULL;
    vk_shape shape = vk_append(vk_append(vk_leading(&a->shape, -3), vk_size(a, -2)), vk_size(b, -2));
    shape = vk_append(shape, layer->packed.outputs);
    vk_scope scope = vk_scope_begin(a->ctx);
    vk_linear_rows rows = {.scale = scale, .residual = residual};
    vk_tensor *out = vk_prepare_epilogue(&rows, &shape, layer) ? vk_empty(a->ctx, &shape, a->dtype, a->device) : NULL;
    rows.out = out;
    return vk_scope_end(scope, out && (vk_numel(out) == 0 || run(a, b, &rows, layer)) ? out : NULL);
}
