/* Reductions. */
#include "ops.h"

static bool mark_axes(const vk_tensor *t, const int64_t *axes, int count, bool reduced[VK_MAX_RANK]) {
    for (int axis = 0; axis < VK_MAX_RANK; axis++) reduced[axis] = !axes;
    for (int i = 0; axes && i < count; i++) {
        int axis = vk_axis(t, axes[i], 0);
        if (axis < 0 || !vk_require(t->ctx, !reduced[axis], "axis %d is given twice", axis + 1)) return false;
        reduced[axis] = true;
    }
    return true;
}

/* t as [outer, length, inner]: the kept axes before the last reduced one, the reduced ones, and the rest.
 * Where their order does not matter, the reduced ones are taken as they lie in memory, which spares a copy. */
static vk_tensor *as_three_axes(const vk_tensor *t, const bool *reduced, bool in_order) {
    int last = t->shape.rank - 1, placed = 0;
    while (last >= 0 && !reduced[last]) last--;
    int64_t order[VK_MAX_RANK], in_memory[VK_MAX_RANK];
    vk_memory_order(t, in_order ? 0 : t->shape.rank, in_memory);
    vk_shape groups = *SHAPE(1, 1, 1);
    for (int group = 0; group < 3; group++)
        for (int i = 0; i < t->shape.rank; i++) {
            int64_t axis = group == 1 ? in_memory[i] : i;
            if (group != (reduced[axis] ? 1 : axis < last ? 0 : 2)) continue;
            order[placed++] = axis;
            groups.size[group] *= t->shape.size[axis];
        }
    return vk_reshape(vk_permute(t, order, placed), &groups);
}

/* What is reduced, and to what. */
typedef struct {
    vk_tensor *in; /* [outer, length, inner] */
    vk_shape shape;
    int64_t length;
} reduction_plan;

static bool make_plan(reduction_plan *plan, const vk_tensor *t, const int64_t *axes, int count, bool keepdim,
                      bool in_order) {
    bool reduced[VK_MAX_RANK];
    if (!t || !mark_axes(t, axes, count, reduced)) return false;
    *plan = (reduction_plan){as_three_axes(t, reduced, in_order)};
    for (int axis = 0; axis < t->shape.rank; axis++)
        if (keepdim || !reduced[axis]) plan->shape = vk_append(plan->shape, reduced[axis] ? 1 : t->shape.size[axis]);
    if (plan->in) plan->length = plan->in->shape.size[1];
    return plan->in;
}

/* `of_nothing` is the result where the reduced axes are empty. */
static vk_tensor *fold(const reduction_plan *plan, vk_reduce_args args, vk_dtype dtype, double of_nothing) {
    const vk_tensor *in = plan->in;
    if (!in) return NULL;
    if (plan->length == 0) return vk_full(vk_real(in->ctx, of_nothing), &plan->shape, dtype, in->device);
    vk_tensor *out = vk_empty(in->ctx, &plan->shape, dtype, in->device);
    if (!out || vk_numel(out) == 0) return out;
    args.outer = in->shape.size[0], args.length = plan->length, args.inner = in->shape.size[2];
    args.in = vk_operand_of(in), args.out = out->data, args.out_dtype = dtype;
    return vk_run_reduce(out, &args) == VK_DONE ? out : NULL;
}

static vk_dtype result_type(vk_reduction reduction, vk_dtype dtype) {
    if (reduction == VK_ARGMAX || reduction == VK_ARGMIN) return VK_INT64;
    return reduction == VK_SUM && !vk_is_float(dtype) ? VK_INT64 : dtype;
}

static vk_tensor *reduce(vk_reduction reduction, const vk_tensor *t, const int64_t *axes, int count, bool keepdim) {
    static const vk_fold folds[] = {
        [VK_SUM] = VK_FOLD_SUM,    [VK_MEAN] = VK_FOLD_SUM,   [VK_AMAX] = VK_FOLD_MAX, [VK_AMIN] = VK_FOLD_MIN,
        [VK_ARGMAX] = VK_FOLD_MAX, [VK_ARGMIN] = VK_FOLD_MIN, [VK_ANY] = VK_FOLD_MAX,  [VK_ALL] = VK_FOLD_MIN};
    bool position = reduction == VK_ARGMAX || reduction == VK_ARGMIN;
    reduction_plan plan;
    if (!make_plan(&plan, t, axes, count, keepdim, position)) return NULL;
    if (plan.length == 0 && reduction >= VK_AMAX && reduction <= VK_ARGMIN)
        return vk_refuse(t->ctx, "needs at least one element to reduce, got %s", SHOW(&t->shape));
    vk_reduce_args args = {folds[reduction], position, reduction == VK_MEAN ? (double)plan.length : 1};
    return fold(&plan, args, result_type(reduction, t->dtype), reduction == VK_MEAN ? NAN : reduction == VK_ALL);
}

vk_tensor *vk_reduce(vk_reduction reduction, const vk_tensor *t, const int64_t *axes, int count, bool keepdim) {
    if (!t || (reduction == VK_MEAN && !vk_check_float(t, "the tensor"))) return NULL;
    vk_scope scope = vk_scope_begin(t->ctx);
    return vk_scope_end(scope, reduce(reduction, reduction >= VK_ANY ? vk_cast(t, VK_BOOL) : t, axes, count, keepdim));
}

static vk_tensor *spread(const vk_tensor *t, const int64_t *axes, int count, bool keepdim, double correction,
                         bool root) {
    if (!t || !vk_check_float(t, "the tensor")) return NULL;
    if (!(correction >= 0)) return vk_refuse(t->ctx, "correction must not be negative, got %g", correction);
    vk_scope scope = vk_scope_begin(t->ctx);
    reduction_plan plan;
    if (!make_plan(&plan, t, axes, count, keepdim, false)) return vk_scope_end(scope, NULL);
    double divisor = fmax((double)plan.length - correction, 0);
    vk_reduce_args args = {.fold = VK_FOLD_SPREAD, .divisor = divisor, .root = root};
    /* One pass needs sums that are wider than the elements. */
    if (t->dtype == VK_FLOAT64) {
        plan.in = BINARY(sub, plan.in, REDUCE(VK_MEAN, plan.in, 1));
        args.fold = VK_FOLD_SQUARES;
    }
    return vk_scope_end(scope, fold(&plan, args, t->dtype, NAN));
}

vk_tensor *vk_var(const vk_tensor *t, const int64_t *axes, int count, bool keepdim, double correction) {
    return spread(t, axes, count, keepdim, correction, false);
}

vk_tensor *vk_std(const vk_tensor *t, const int64_t *axes, int count, bool keepdim, double correction) {
    return spread(t, axes, count, keepdim, correction, true);
}

static vk_tensor *norm(const vk_tensor *t, const int64_t *axes, int count, bool keepdim, double p) {
    vk_context *ctx = t->ctx;
    reduction_plan plan;
    if (!make_plan(&plan, t, axes, count, keepdim, false)) return NULL;
    if (p == 2) return fold(&plan, (vk_reduce_args){.fold = VK_FOLD_SQUARES, .divisor = 1, .root = true}, t->dtype, 0);
    if (p == 1 || p == INFINITY) {
        plan.in = UNARY(abs, plan.in);
        return fold(&plan, (vk_reduce_args){.fold = p == 1 ? VK_FOLD_SUM : VK_FOLD_MAX, .divisor = 1}, t->dtype, 0);
    }
    plan.in = BINARY(pow, UNARY(abs, vk_cast(plan.in, VK_FLOAT64)), vk_real(ctx, p));
    const vk_tensor *total = fold(&plan, (vk_reduce_args){.fold = VK_FOLD_SUM, .divisor = 1}, VK_FLOAT64, 0);
    return vk_cast(BINARY(pow, total, vk_real(ctx, 1 / p)), t->dtype);
}

vk_tensor *vk_norm(const vk_tensor *t, const int64_t *axes, int count, bool keepdim, double p) {
    if (!t || !vk_check_float(t, "the tensor")) return NULL;
    if (!(p > 0)) return vk_refuse(t->ctx, "p must be above 0, got %g", p);
    vk_scope scope = vk_scope_begin(t->ctx);
    return vk_scope_end(scope, norm(t, axes, count, keepdim, p));
}
