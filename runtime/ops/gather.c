/* Ops that read through an index tensor. */
#include "ops.h"

bool vk_check_index(const vk_tensor *index, const vk_tensor *t) {
    return vk_check_device(index, "index", t) &&
           vk_require(index->ctx, !vk_is_float(index->dtype) && index->dtype != VK_BOOL,
                      "index must have an integer type, got %s", vk_dtype_name(index->dtype));
}

vk_tensor *vk_positions(const vk_tensor *t, int64_t first, int64_t last) {
    return vk_arange(vk_whole(t->ctx, first), vk_whole(t->ctx, last), vk_whole(t->ctx, 1), VK_INT64, t->device);
}

/* The result has the index's shape, which is no larger than t's off the axis. */
static vk_tensor *gather(const char *op_name, const vk_tensor *t, int axis, const vk_tensor *index) {
    vk_tensor *out = t && index ? vk_empty(t->ctx, &index->shape, t->dtype, t->device) : NULL;
    if (!out || vk_numel(out) == 0) return out;
    vk_gather_args args = {.op_name = op_name,
                           .shape = out->shape,
                           .out = vk_operand_of(out),
                           .in = vk_operand_of(t),
                           .index = vk_operand_of(index),
                           .axis_size = t->shape.size[axis],
                           .axis_stride = t->stride[axis]};
    args.in.stride[axis] = 0;
    vk_merge_axes(&args.shape, NULL, (vk_operand *[]){&args.out, &args.in, &args.index}, 3);
    return vk_run_gather(out, &args) == VK_DONE ? out : NULL;
}

bool vk_check_element_index(const vk_tensor *index, const vk_tensor *t, int axis) {
    bool fits = index->shape.rank == t->shape.rank;
    for (int other = 0; fits && other < t->shape.rank; other++)
        fits = other == axis || index->shape.size[other] <= t->shape.size[other];
    return vk_check_index(index, t) &&
           vk_require(t->ctx, fits, "index must have the axes of %s and be no larger off axis %d, got %s",
                      SHOW(&t->shape), axis + 1, SHOW(&index->shape));
}

vk_tensor *vk_gather_as(const char *op_name, const vk_tensor *t, int64_t axis, const vk_tensor *index) {
    int at = t && index ? vk_axis(t, axis, 0) : -1;
    return at >= 0 && vk_check_element_index(index, t, at) ? gather(op_name, t, at, index) : NULL;
}

vk_tensor *vk_gather(const vk_tensor *t, int64_t axis, const vk_tensor *index) {
    if (!t) return NULL;
    vk_scope scope = vk_scope_begin(t->ctx);
    return vk_scope_end(scope, vk_gather_as("gather", t, axis, index));
}

static vk_tensor *select_as(const char *op_name, const vk_tensor *t, int64_t axis, const vk_tensor *index) {
    int at = t && index ? vk_axis(t, axis, 0) : -1;
    if (at < 0 || !vk_check_index(index, t)) return NULL;
    if (index->shape.rank > 1) return vk_refuse(t->ctx, "index must have one axis, got %s", SHOW(&index->shape));
    vk_shape shape = t->shape;
    shape.size[at] = vk_numel(index);
    vk_scope scope = vk_scope_begin(t->ctx);
    return vk_scope_end(scope, gather(op_name, t, at, vk_expand(vk_along_axis(index, at, shape.rank), &shape)));
}

vk_tensor *vk_index_select(const vk_tensor *t, int64_t axis, const vk_tensor *index) {
    return select_as("index_select", t, axis, index);
}

/* The row-major positions of t's non-zero elements. The k-th is where the running count first reaches k. */
static vk_tensor *nonzero_positions(const vk_tensor *t) {
    const vk_tensor *counts = vk_cumsum(vk_flatten(vk_cast(t, VK_BOOL), 0, -1), 0);
    const vk_tensor *last = vk_numel(t) ? vk_select(counts, 0, -1) : counts;
    int64_t total = 0;
    return last && vk_to_host(last, &total) ? vk_searchsorted(counts, vk_positions(t, 1, total), false) : NULL;
}

vk_tensor *vk_nonzero(const vk_tensor *t) {
    if (!t) return NULL;
    vk_context *ctx = t->ctx;
    vk_scope scope = vk_scope_begin(ctx);
    const vk_tensor *one = vk_whole(ctx, 1), *rest = BINARY(sub, nonzero_positions(t), one);
    vk_tensor *out = rest ? vk_empty(ctx, SHAPE(vk_numel(rest), t->shape.rank), VK_INT64, t->device) : NULL;
    for (int axis = t->shape.rank - 1; out && axis >= 0; axis--) {
        const vk_tensor *size = vk_whole(ctx, t->shape.size[axis]);
        if (!vk_map_into(vk_select(out, 1, axis), VK_OP_add, axis ? BINARY(remainder, rest, size) : rest, one, NULL) ||
            (axis && !vk_map_into(rest, VK_OP_floor_divide, rest, size, NULL)))
            out = NULL;
    }
    return vk_scope_end(scope, out);
}

static vk_tensor *index_by_mask(const vk_tensor *t, const vk_tensor *mask) {
    vk_shape leading = vk_leading(&t->shape, (int)vk_min(mask->shape.rank, t->shape.rank));
    if (!vk_check_device(mask, "the mask", t)) return NULL;
    if (!vk_same_shape(&leading, &mask->shape))
        return vk_refuse(t->ctx, "a mask must match the leading axes of %s, got %s", SHOW(&t->shape),
                         SHOW(&mask->shape));
    const vk_tensor *rows = leading.rank ? vk_flatten(t, 0, leading.rank - 1) : vk_unsqueeze(t, 0);
    return rows ? select_as("index", rows, 0, nonzero_positions(mask)) : NULL;
}

vk_tensor *vk_index(const vk_tensor *t, const vk_tensor *index) {
    if (!t || !index) return NULL;
    vk_scope scope = vk_scope_begin(t->ctx);
    if (index->dtype == VK_BOOL) return vk_scope_end(scope, index_by_mask(t, index));
    return vk_scope_end(scope, vk_unflatten(select_as("index", t, 0, vk_flatten(index, 0, -1)), 0, &index->shape));
}

vk_tensor *vk_one_hot(const vk_tensor *index, int64_t classes, vk_dtype dtype) {
    if (!index || !vk_check_index(index, index)) return NULL;
    vk_context *ctx = index->ctx;
    if (classes < 1) return vk_refuse(ctx, "classes must be at least 1, got %lld", (long long)classes);
    vk_scope scope = vk_scope_begin(ctx);
    const vk_tensor *labels = vk_positions(index, 1, classes);
    /* Gathering the labels changes no valid index, and reports a bad one. */
    const vk_tensor *checked = gather("one_hot", labels, 0, vk_flatten(index, 0, -1));
    const vk_tensor *column = vk_unsqueeze(vk_reshape(checked, &index->shape), -1);
    if (!column) return vk_scope_end(scope, NULL);
    vk_shape shape = vk_append(index->shape, classes);
    vk_tensor *out = vk_empty(ctx, &shape, dtype, index->device);
    return vk_scope_end(scope, vk_map_into(out, VK_OP_eq, column, labels, NULL) ? out : NULL);
}
