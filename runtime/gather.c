/* Ops that read through an index tensor. */
#include "internal.h"

static bool check_index(const vk_tensor *index) {
    return vk_require(index->ctx, !vk_is_float(index->dtype) && index->dtype != VK_BOOL,
                      "index must have an integer type, got %s", vk_dtype_name(index->dtype));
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

vk_tensor *vk_gather(const vk_tensor *t, int64_t axis, const vk_tensor *index) {
    int at = t && index ? vk_axis(t, axis, 0) : -1;
    if (at < 0 || !check_index(index) || !vk_check_device(index, "index", t)) return NULL;
    bool fits = index->shape.rank == t->shape.rank;
    for (int other = 0; fits && other < t->shape.rank; other++)
        fits = other == at || index->shape.size[other] <= t->shape.size[other];
    if (!fits)
        return vk_refuse(t->ctx, "index must have the axes of %s and be no larger off axis %d, got %s", SHOW(&t->shape),
                         at + 1, SHOW(&index->shape));
    vk_scope scope = vk_scope_begin(t->ctx);
    return vk_scope_end(scope, gather("gather", t, at, index));
}

vk_tensor *vk_index_select(const vk_tensor *t, int64_t axis, const vk_tensor *index) {
    int at = t && index ? vk_axis(t, axis, 0) : -1;
    if (at < 0 || !check_index(index) || !vk_check_device(index, "index", t)) return NULL;
    if (index->shape.rank > 1) return vk_refuse(t->ctx, "index must have one axis, got %s", SHOW(&index->shape));
    vk_shape shape = t->shape, line = t->shape;
    for (int other = 0; other < line.rank; other++) line.size[other] = 1;
    shape.size[at] = line.size[at] = vk_numel(index);
    vk_scope scope = vk_scope_begin(t->ctx);
    return vk_scope_end(scope, gather("index_select", t, at, vk_expand(vk_reshape(index, &line), &shape)));
}

vk_tensor *vk_one_hot(const vk_tensor *index, int64_t classes, vk_dtype dtype) {
    if (!index || !check_index(index)) return NULL;
    vk_context *ctx = index->ctx;
    if (classes < 1) return vk_refuse(ctx, "classes must be at least 1, got %lld", (long long)classes);
    vk_scope scope = vk_scope_begin(ctx);
    const vk_tensor *one = vk_whole(ctx, 1),
                    *labels = vk_arange(one, vk_whole(ctx, classes), one, VK_INT64, index->device);
    /* Gathering the labels changes no valid index, and reports a bad one. */
    const vk_tensor *checked = gather("one_hot", labels, 0, vk_flatten(index, 0, -1));
    const vk_tensor *column = vk_unsqueeze(vk_reshape(checked, &index->shape), -1);
    if (!column) return vk_scope_end(scope, NULL);
    vk_shape shape = vk_append(index->shape, classes);
    vk_tensor *out = vk_empty(ctx, &shape, dtype, index->device);
    return vk_scope_end(scope, vk_map_into(out, VK_OP_eq, column, labels, NULL) ? out : NULL);
}
