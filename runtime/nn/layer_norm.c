/* LayerNorm and RMS norm, over the last axis. */
#include "nn.h"

vk_tensor *vk_standardize(const vk_tensor *x, double eps) {
    const vk_tensor *centred = BINARY(sub, x, REDUCE(VK_MEAN, x, -1));
    if (!centred) return NULL;
    const vk_tensor *variance = REDUCE(VK_MEAN, UNARY(square, centred), -1);
    return BINARY(mul, centred, UNARY(rsqrt, BINARY(add, variance, vk_real(x->ctx, eps))));
}

vk_tensor *vk_inverse_rms(const vk_tensor *x, double eps) {
    if (!x) return NULL;
    const vk_tensor *mean_square = REDUCE(VK_MEAN, UNARY(square, vk_cast(x, vk_compute_type(x->dtype))), -1);
    return UNARY(rsqrt, BINARY(add, mean_square, vk_real(x->ctx, eps)));
}

static bool compose(const vk_tensor *x, const vk_tensor *out, const vk_tensor *gain, const vk_tensor *shift, double eps,
                    bool centred) {
    bool done = true;
    for (vk_chunk chunk = {0}; done && vk_next_chunk(&chunk, x, vk_size(x, -1) * 32);) {
        vk_scope scope = vk_scope_begin(x->ctx);
        const vk_tensor *y = vk_cast(vk_chunk_of(x, &chunk), vk_compute_type(x->dtype));
        y = centred ? vk_standardize(y, eps) : BINARY(mul, y, vk_inverse_rms(y, eps));
        if (gain) y = BINARY(mul, y, gain);
        if (shift) y = BINARY(add, y, shift);
        done = vk_store(vk_chunk_of(out, &chunk), y);
        vk_scope_end(scope, NULL);
    }
    return done;
}

/* Checks an optional vector, and replaces it by one that kernels can read. */
static bool prepare_vector(const vk_tensor **vector, const char *name, const vk_tensor *x) {
    if (!*vector) return true;
    const vk_shape *shape = SHAPE(vk_size(x, -1));
    if (!vk_check_device(*vector, name, x) ||
        !vk_require(x->ctx, vk_same_shape(&(*vector)->shape, shape), "%s must be %s, got %s", name, SHOW(shape),
                    SHOW(&(*vector)->shape)))
        return false;
    *vector = vk_contiguous(vk_cast(*vector, vk_compute_type(x->dtype)));
    return *vector != NULL;
}

static vk_tensor *normalize(const vk_tensor *x, const vk_tensor *gain, const vk_tensor *shift, double eps,
                            bool centred) {
    if (!prepare_vector(&gain, "gain", x) || !prepare_vector(&shift, "shift", x)) return NULL;
    int64_t order[VK_MAX_RANK];
    vk_memory_order(x, x->shape.rank - 1, order);
    vk_tensor *out = vk_empty_ordered(x->ctx, &x->shape, x->dtype, x->device, order, 1);
    if (!out || vk_numel(out) == 0) return out;
    const vk_tensor *rows[] = {x, out};
    if (!vk_fold_rows(rows, 2, x->shape.rank - 1, order)) return NULL;
    vk_layer_norm_args args = {.outer = vk_size(rows[0], 0),
                               .inner = vk_size(rows[0], 1),
                               .width = vk_size(x, -1),
                               .eps = eps,
                               .x = vk_operand_of(rows[0]),
                               .out = vk_operand_of(rows[1]),
                               .gain = gain ? gain->data : NULL,
                               .shift = shift ? shift->data : NULL,
                               .rms_norm = !centred};
    vk_outcome outcome = vk_run_layer_norm(x, &args);
    return outcome == VK_DONE || (outcome == VK_DECLINED && compose(rows[0], rows[1], gain, shift, eps, centred))
               ? out
               : NULL;
}

static bool check(const vk_tensor *x, double eps) {
    return x && vk_check_float(x, "x") && vk_require(x->ctx, x->shape.rank, "x must be [..., width], got []") &&
           vk_require(x->ctx, eps >= 0, "eps must not be negative, got %g", eps);
}

vk_tensor *vk_layer_norm(const vk_tensor *x, const vk_tensor *gain, const vk_tensor *shift, double eps) {
    if (!check(x, eps)) return NULL;
    vk_scope scope = vk_scope_begin(x->ctx);
    return vk_scope_end(scope, normalize(x, gain, shift, eps, true));
}

vk_tensor *vk_rms_norm(const vk_tensor *x, const vk_tensor *gain, double eps) {
    if (!check(x, eps)) return NULL;
    vk_scope scope = vk_scope_begin(x->ctx);
    return vk_scope_end(scope, normalize(x, gain, NULL, eps, false));
}
