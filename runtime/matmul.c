/* Matrix products, with NumPy's rules for vectors and batches. */
#include "internal.h"

/* Whether BLAS can read the last two axes in place. Axes of size 1 get strides that it accepts. */
static bool blas_layout(vk_tensor *t) {
    int64_t rows = t->shape.size[1], columns = t->shape.size[2], *stride = t->stride;
    if ((columns == 1 || stride[2] == 1) && (rows == 1 || stride[1] >= columns)) {
        stride[2] = 1;
        if (rows == 1) stride[1] = vk_max(stride[1], columns);
        return true;
    }
    if ((rows != 1 && stride[1] != 1) || (columns != 1 && stride[2] < rows)) return false;
    stride[1] = 1;
    if (columns == 1) stride[2] = rows;
    return true;
}

/* t as [batch, rows, columns]. */
static vk_tensor *as_matrices(const vk_tensor *t, const vk_shape *batch) {
    int64_t rows = vk_size(t, -2), columns = vk_size(t, -1);
    vk_shape full = vk_append(vk_append(*batch, rows), columns);
    const vk_shape *flat = SHAPE(vk_count(batch), rows, columns);
    vk_tensor *matrices = vk_reshape(vk_expand(t, &full), flat);
    if (!matrices || blas_layout(matrices)) return matrices;
    matrices = vk_reshape(vk_expand(vk_contiguous(t), &full), flat);
    return matrices && blas_layout(matrices) ? matrices : NULL;
}

/* Planes from nn.linear have padded lines, which tensor cores need. Their product gets them too. */
static bool has_padded_lines(const vk_tensor *t) {
    int line = t->shape.rank - 1, step = line - 1;
    if (t->stride[line] != 1) line--, step++;
    return t->shape.rank > 2 && t->stride[step] > t->shape.size[line] &&
           t->stride[step] == vk_round_up(t->shape.size[line], VK_PLANE_PITCH);
}

/* Both have at least two axes. */
static vk_tensor *multiply(const vk_tensor *a, const vk_tensor *b, const vk_shape *batch, double alpha) {
    int64_t m = vk_size(a, -2), k = vk_size(a, -1), n = vk_size(b, -1);
    vk_shape shape = vk_append(vk_append(*batch, m), n);
    if (k == 0) return vk_full(vk_whole(a->ctx, 0), &shape, a->dtype, a->device);
    int64_t pitch = has_padded_lines(a) && has_padded_lines(b) ? VK_PLANE_PITCH : 1;
    vk_tensor *out = vk_empty_ordered(a->ctx, &shape, a->dtype, a->device, NULL, pitch);
    if (!out || vk_numel(out) == 0) return out;

    vk_shape products = *batch;
    const vk_tensor *left = a;
    const vk_shape *all_rows = SHAPE(vk_count(batch) * m, k);
    if (b->shape.rank == 2 && vk_can_view(a, all_rows)) {
        left = vk_reshape(a, all_rows);
        products.rank = 0;
    }
    left = left ? as_matrices(left, &products) : NULL;
    const vk_tensor *right = left ? as_matrices(b, &products) : NULL;
    if (!right) return NULL;
    vk_gemm_args args = {.batch = left->shape.size[0],
                         .m = left->shape.size[1],
                         .n = n,
                         .k = k,
                         .alpha = alpha,
                         .a = vk_operand_of(left),
                         .b = vk_operand_of(right)};
    int64_t line = vk_round_up(n, pitch);
    args.out = (vk_operand){out->data, out->dtype, {args.m * line, line, 1}};
    vk_outcome outcome = vk_run_gemm(out, &args);
    if (outcome != VK_DECLINED) return outcome == VK_DONE ? out : NULL;
    if (!vk_is_half(a->dtype))
        return vk_refuse(a->ctx, "%s times %s is too large for BLAS", SHOW(&a->shape), SHOW(&b->shape));
    const vk_tensor *wide_a = vk_cast(a, VK_FLOAT32), *wide_b = vk_cast(b, VK_FLOAT32);
    return wide_a && wide_b && vk_copy(out, multiply(wide_a, wide_b, batch, alpha)) ? out : NULL;
}

vk_tensor *vk_scaled_matmul(const vk_tensor *a, const vk_tensor *b, double alpha) {
    if (!a || !b || !vk_check_float(a, "a") || !vk_check_dtype(b, "b", a->dtype) || !vk_check_device(b, "b", a))
        return NULL;
    bool a_is_vector = a->shape.rank == 1, b_is_vector = b->shape.rank == 1;
    vk_shape batch = vk_leading(&a->shape, -2), b_batch = vk_leading(&b->shape, -2);
    if (!a->shape.rank || !b->shape.rank || vk_size(a, -1) != vk_size(b, b_is_vector ? -1 : -2) ||
        !vk_broadcast(&batch, &b_batch))
        return vk_refuse(a->ctx, "needs [..., m, k] and [..., k, n], got %s and %s", SHOW(&a->shape), SHOW(&b->shape));
    vk_scope scope = vk_scope_begin(a->ctx);
    if (a_is_vector) a = vk_unsqueeze(a, 0);
    if (b_is_vector) b = vk_unsqueeze(b, 1);
    vk_tensor *out = a && b ? multiply(a, b, &batch, alpha) : NULL;
    if (a_is_vector) out = vk_squeeze(out, -2);
    if (b_is_vector) out = vk_squeeze(out, -1);
    return vk_scope_end(scope, out);
}

vk_tensor *vk_matmul(const vk_tensor *a, const vk_tensor *b) { return vk_scaled_matmul(a, b, 1); }
