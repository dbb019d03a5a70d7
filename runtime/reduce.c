/* Reductions, and softmax. */
#include "internal.h"

static bool mark_axes(const vk_tensor *t, const int64_t *axes, int count, bool reduced[VK_MAX_RANK]) {
    for (int axis = 0; axis < VK_MAX_RANK; axis++) reduced[axis] = !axes;
    for (int i = 0; axes && i < count; i++) {
        int axis = vk_axis(t, axes[i], 0);
        if (axis < 0 || !vk_require(t->ctx, !reduced[axis], "axis %d is given twice", axis + 1)) return false;
        reduced[axis] = true;
    }
    return true;
}

/* t as [outer, length, inner]: the kept axes before the last reduced one, the reduced ones, and the rest. */
static vk_tensor *as_three_axes(const vk_tensor *t, const bool *reduced) {
    int last = t->shape.rank - 1, placed = 0;
    while (last >= 0 && !reduced[last]) last--;
    int64_t order[VK_MAX_RANK];
    vk_shape groups = *SHAPE(1, 1, 1);
    for (int group = 0; group < 3; group++)
        for (int axis = 0; axis < t->shape.rank; axis++) {
            if (group != (reduced[axis] ? 1 : axis < last ? 0 : 2)) continue;
            order[placed++] = axis;
            groups.size[group] *= t->shape.size[axis];
        }
    return vk_reshape(vk_permute(t, order, placed), &groups);
}

static vk_dtype result_type(vk_reduction reduction, vk_dtype dtype) {
    if (reduction == VK_ARGMAX || reduction == VK_ARGMIN) return VK_INT64;
    if (reduction == VK_ANY || reduction == VK_ALL) return VK_BOOL;
    return reduction == VK_SUM && !vk_is_float(dtype) ? VK_INT64 : dtype;
}

static vk_tensor *reduce_nothing(vk_reduction reduction, const vk_tensor *t, const vk_shape *shape) {
    if (reduction >= VK_AMAX && reduction <= VK_ARGMIN)
        return vk_refuse(t->ctx, "needs at least one element to reduce, got %s", SHOW(&t->shape));
    double identity = reduction == VK_MEAN ? NAN : reduction == VK_ALL;
    return vk_full(vk_real(t->ctx, identity), shape, result_type(reduction, t->dtype), t->device);
}

static vk_tensor *reduce(vk_reduction reduction, const vk_tensor *t, const bool *reduced, const vk_shape *shape) {
    static const vk_fold folds[] = {
        [VK_SUM] = VK_FOLD_SUM,    [VK_MEAN] = VK_FOLD_SUM,   [VK_AMAX] = VK_FOLD_MAX, [VK_AMIN] = VK_FOLD_MIN,
        [VK_ARGMAX] = VK_FOLD_MAX, [VK_ARGMIN] = VK_FOLD_MIN, [VK_ANY] = VK_FOLD_MAX,  [VK_ALL] = VK_FOLD_MIN};
    const vk_tensor *in = as_three_axes(t, reduced);
    if (!in) return NULL;
    if (in->shape.size[1] == 0) return reduce_nothing(reduction, t, shape);
    vk_tensor *out = vk_empty(t->ctx, shape, result_type(reduction, t->dtype), t->device);
    if (!out || vk_numel(out) == 0) return out;
    vk_reduce_args args = {.fold = folds[reduction],
                           .position = reduction == VK_ARGMAX || reduction == VK_ARGMIN,
                           .divisor = reduction == VK_MEAN ? (double)in->shape.size[1] : 1,
                           .outer = in->shape.size[0],
                           .length = in->shape.size[1],
                           .inner = in->shape.size[2],
                           .in = vk_operand_of(in),
                           .out = out->data,
                           .out_dtype = out->dtype};
    return vk_run_reduce(out, &args) == VK_DONE ? out : NULL;
}

vk_tensor *vk_reduce(vk_reduction reduction, const vk_tensor *t, const int64_t *axes, int count, bool keepdim) {
    bool reduced[VK_MAX_RANK];
    if (!t || !mark_axes(t, axes, count, reduced)) return NULL;
    if (reduction == VK_MEAN && !vk_check_float(t, "the tensor")) return NULL;
    vk_shape shape = {0};
    for (int axis = 0; axis < t->shape.rank; axis++)
        if (keepdim || !reduced[axis]) shape = vk_append(shape, reduced[axis] ? 1 : t->shape.size[axis]);
    vk_scope scope = vk_scope_begin(t->ctx);
    if (reduction >= VK_ANY) t = vk_cast(t, VK_BOOL);
    return vk_scope_end(scope, t ? reduce(reduction, t, reduced, &shape) : NULL);
}

vk_tensor *vk_softmax(const vk_tensor *t, int64_t axis) {
    if (!t || vk_axis(t, axis, 0) < 0 || !vk_check_float(t, "the tensor")) return NULL;
    if (vk_numel(t) == 0) return vk_empty_like(t, t->dtype);
    vk_scope scope = vk_scope_begin(t->ctx);
    const vk_tensor *x = vk_cast(t, vk_compute_type(t->dtype));
    const vk_tensor *powers = BINARY(sub, x, REDUCE(VK_AMAX, x, axis));
    vk_tensor *out = vk_empty_like(t, t->dtype);
    bool done = vk_map_into(powers, VK_OP_exp, powers, NULL, NULL) &&
                vk_map_into(out, VK_OP_div, powers, REDUCE(VK_SUM, powers, axis), NULL);
    return vk_scope_end(scope, done ? out : NULL);
}
