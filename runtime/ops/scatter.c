/* Ops that write through an index tensor. The index is sorted first, so that sums are repeatable. */
#include "ops.h"

/* t is [outer, size, inner], source [outer, count, inner], and index holds `count` elements. */
static vk_tensor *scatter(vk_scatter_args args, const vk_tensor *t, const vk_tensor *index, const vk_tensor *source) {
    if (!t || !index || !source) return NULL;
    if (vk_numel(source) == 0) return vk_clone(t);
    if (vk_numel(t) == 0) return vk_refuse(t->ctx, "cannot write to an axis of size 0");
    const int64_t *size = t->shape.size;
    index = vk_flatten(index, 0, -1);
    const vk_tensor *order = vk_argsort(index, 0, false), *target = vk_cast(vk_gather(index, 0, order), VK_INT64);
    const vk_tensor *start = target ? vk_searchsorted(target, vk_positions(t, 1, size[1] + 1), false) : NULL;
    vk_tensor *out = start ? vk_empty(t->ctx, &t->shape, t->dtype, t->device) : NULL;
    if (!out) return NULL;
    args.outer = size[0], args.size = size[1], args.inner = size[2], args.count = vk_numel(index);
    args.in = vk_operand_of(t), args.source = vk_operand_of(source), args.out = out->data;
    args.target = vk_data(target), args.order = vk_data(order), args.start = vk_data(start);
    return vk_run_scatter(out, &args) == VK_DONE ? out : NULL;
}

static bool check_source(const vk_tensor *source, const vk_tensor *t) {
    return vk_check_device(source, "source", t) && vk_check_dtype(source, "source", t->dtype);
}

vk_tensor *vk_index_add(const vk_tensor *t, int64_t axis, const vk_tensor *index, const vk_tensor *source) {
    int at = t && index && source ? vk_axis(t, axis, 0) : -1;
    if (at < 0 || !vk_check_index(index, t) || !check_source(source, t)) return NULL;
    if (index->shape.rank > 1) return vk_refuse(t->ctx, "index must have one axis, got %s", SHOW(&index->shape));
    vk_shape needed = t->shape;
    needed.size[at] = vk_numel(index);
    if (!vk_same_shape(&needed, &source->shape))
        return vk_refuse(t->ctx, "source must be %s, got %s", SHOW(&needed), SHOW(&source->shape));
    vk_scope scope = vk_scope_begin(t->ctx);
    vk_scatter_args args = {"index_add", VK_COMBINE_SUM, true};
    const vk_tensor *out = scatter(args, vk_around_axis(t, at), index, vk_around_axis(source, at));
    return vk_scope_end(scope, vk_reshape(out, &t->shape));
}

/* The corner of `source` that the index covers. */
static vk_tensor *covered_part(const vk_tensor *source, const vk_tensor *index, const vk_tensor *t) {
    if (vk_is_number(source)) return vk_expand(vk_full(source, &source->shape, t->dtype, t->device), &index->shape);
    if (!check_source(source, t)) return NULL;
    bool covers = source->shape.rank == index->shape.rank;
    for (int axis = 0; covers && axis < index->shape.rank; axis++)
        covers = source->shape.size[axis] >= index->shape.size[axis];
    if (!covers)
        return vk_refuse(t->ctx, "source must have the axes of index %s and be no smaller, got %s", SHOW(&index->shape),
                         SHOW(&source->shape));
    vk_tensor *corner = vk_alias(source);
    if (corner) corner->shape = index->shape;
    return corner;
}

static vk_tensor *as_column(const vk_tensor *t) { return vk_reshape(t, SHAPE(1, t ? vk_numel(t) : 0, 1)); }

vk_tensor *vk_scatter(const vk_tensor *t, int64_t axis, const vk_tensor *index, const vk_tensor *source,
                      vk_combination combination, bool include_self) {
    if (!t || !index || !source) return NULL;
    vk_scope scope = vk_scope_begin(t->ctx);
    source = covered_part(source, index, t);
    /* Gathering from t's own row-major positions gives each value's place, and reports a bad index. */
    const vk_tensor *positions = source ? vk_reshape(vk_positions(t, 1, vk_numel(t)), &t->shape) : NULL;
    const vk_tensor *places = vk_gather_as("scatter", positions, axis, index);
    vk_scatter_args args = {"scatter", combination, include_self};
    const vk_tensor *out = places ? scatter(args, as_column(t), places, as_column(source)) : NULL;
    return vk_scope_end(scope, vk_reshape(out, &t->shape));
}
