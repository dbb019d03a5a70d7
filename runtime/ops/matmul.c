/* Matrix products, with NumPy's rules for vectors and batches. */
#include "ops.h"

/* Whether BLAS can read the last two axes in place. Axes of size 1 get strides that it accepts. */
static bool blas_layout(int64_t *stride, int64_t rows, int64_t columns) {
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

static bool take_matrices(vk_operand *matrices, const vk_tensor *t) {
    if (!t) return false;
    int rows = t->shape.rank - 2;
    *matrices = (vk_operand){t->data, t->dtype, {rows ? t->stride[0] : 0, t->stride[rows], t->stride[rows + 1]}};
    return blas_layout(matrices->stride, t->shape.size[rows], t->shape.size[rows + 1]);
}

/* t as [batch, rows, columns], copied where BLAS could not read it. */
static bool as_matrices(vk_operand *matrices, const vk_tensor *t, const vk_shape *batch) {
    if (t->shape.rank == 2) return take_matrices(matrices, t) || take_matrices(matrices, vk_contiguous(t));
    int64_t rows = vk_size(t, -2), columns = vk_size(t, -1);
    vk_shape full = vk_append(vk_append(*batch, rows), columns);
    const vk_shape *flat = SHAPE(vk_count(batch), rows, columns);
    const vk_tensor *stacked = vk_reshape(vk_expand(t, &full), flat);
    return stacked && (take_matrices(matrices, stacked) ||
                       take_matrices(matrices, vk_reshape(vk_expand(vk_contiguous(t), &full), flat)));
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

    vk_gemm_args args = {.batch = vk_count(batch), .m = m, .n = n, .k = k, .alpha = alpha};
    const vk_tensor *left = a;
    if (b->shape.rank == 2 && a->shape.rank > 2 && vk_can_view(a, SHAPE(args.batch * m, k))) {
        args.m *= args.batch;
        args.batch = 1;
        left = vk_reshape(a, SHAPE(args.m, k));
    }
    if (!left || !as_matrices(&args.a, left, batch) || !as_matrices(&args.b, b, batch)) return NULL;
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
