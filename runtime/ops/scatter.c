/* Ops that write through an index tensor. They cost by the index, and combine values in its order, so sums repeat. */
#include "ops.h"

/* A radix sort costs by its keys' width. Bad indices stay at the ends. */
static vk_tensor *order_of(const vk_tensor *index, int64_t size) {
    if (index->dtype != VK_INT64 || size >= INT32_MAX) return vk_argsort(index, 0, false);
    vk_context *ctx = index->ctx;
    const vk_tensor *keys = vk_empty(ctx, &index->shape, VK_INT32, index->device);
    bool made = vk_map_into(keys, VK_OP_clamp, index, vk_whole(ctx, 0), vk_whole(ctx, size + 1));
    return made ? vk_argsort(keys, 0, false) : NULL;
}

/* t is [outer, size, inner], index [count] and source [outer, count, inner]. */
static bool write_rows(vk_scatter_args args, const vk_tensor *t, const vk_tensor *index, const vk_tensor *source) {
    if (!t || !index || !source) return false;
    const int64_t *size = t->shape.size;
    args.outer = size[0], args.size = size[1], args.inner = size[2], args.count = vk_numel(index);
    args.out = vk_operand_of(t), args.source = vk_operand_of(source), args.index = vk_operand_of(index);
    vk_outcome outcome = vk_run_scatter(t, &args);
    if (outcome != VK_DECLINED) return outcome == VK_DONE;
    const vk_tensor *order = order_of(index, args.size), *target = vk_cast(vk_gather(index, 0, order), VK_INT64);
    if (!target) return false;
    args.target = vk_data(target), args.order = vk_data(order);
    return vk_run_scatter(t, &args) == VK_DONE;
}

/* Where in t's memory each index leads, from 1. A bad one is reported, and leads to 0. Off the axis, the shapes agree.
 */
static vk_tensor *places_in_memory(const char *op_name, const vk_tensor *t, int axis, const vk_tensor *index) {
    vk_context *ctx = t->ctx;
    const vk_tensor *everywhere = vk_expand(vk_full(vk_truth(ctx, true), SHAPE(1), VK_BOOL, t->device), &t->shape);
    const vk_tensor *valid = vk_gather_as(op_name, everywhere, axis, index),
                    *start = vk_whole(ctx, 1 - t->stride[axis]);
    for (int other = 0; other < t->shape.rank; other++) {
        if (other == axis) continue;
        const vk_tensor *steps = vk_along_axis(vk_positions(t, 0, t->shape.size[other] - 1), other, t->shape.rank);
        start = BINARY(add, start, BINARY(mul, steps, vk_whole(ctx, t->stride[other])));
    }
    const vk_tensor *places = BINARY(mul, vk_cast(index, VK_INT64), vk_whole(ctx, t->stride[axis]));
    bool found =
        vk_map_into(places, VK_OP_add, places, start, NULL) && vk_map_into(places, VK_OP_mul, places, valid, NULL);
    return found ? vk_flatten(places, 0, -1) : NULL;
}

/* All from t's first element to its last, as one column. */
static vk_tensor *memory_of(const vk_tensor *t) {
    int64_t span = 1;
    for (int axis = 0; axis < t->shape.rank; axis++) span += (t->shape.size[axis] - 1) * t->stride[axis];
    vk_tensor *column = vk_alias(t);
    if (!column) return NULL;
    column->shape = *SHAPE(1, span, 1);
    column->stride[1] = 1;
    return column;
}

static vk_tensor *corner_of(const vk_tensor *t, const vk_shape *shape) {
    vk_tensor *corner = vk_alias(t);
    if (corner) corner->shape = *shape;
    return corner;
}

/* index and source have one shape, which is no larger than t's off the axis. */
static bool write_through(vk_scatter_args args, const vk_tensor *t, int axis, const vk_tensor *index,
                          const vk_tensor *source) {
    if (!index || !source || !vk_check_writable(t)) return false;
    if (vk_numel(index) == 0) return true;
    if (!vk_require(t->ctx, vk_numel(t) > 0, "cannot write to an axis of size 0")) return false;
    if (vk_overlaps(t, index)) index = vk_clone(index);
    if (vk_overlaps(t, source)) source = vk_clone(source);
    vk_tensor *reached = index ? corner_of(t, &index->shape) : NULL;
    if (!reached) return false;
    reached->shape.size[axis] = t->shape.size[axis];

    bool whole_rows = true;
    vk_shape rows = *SHAPE(1, t->shape.size[axis], 1), line = index->shape;
    for (int other = 0; other < line.rank; other++) {
        if (other == axis) continue;
        whole_rows &= line.size[other] == 1 || index->stride[other] == 0;
        rows.size[other < axis ? 0 : 2] *= line.size[other];
        line.size[other] = 1;
    }
    if (whole_rows && vk_can_view(reached, &rows))
        return write_rows(args, vk_reshape(reached, &rows), vk_flatten(corner_of(index, &line), 0, -1),
                          vk_around_axis(source, axis));
    const vk_tensor *places = places_in_memory(args.op_name, reached, axis, index);
    return places && write_rows(args, memory_of(reached), places, vk_reshape(source, SHAPE(1, vk_numel(index), 1)));
}

static bool check_source(const vk_tensor *source, const vk_tensor *t) {
    return vk_check_device(source, "source", t) && vk_check_dtype(source, "source", t->dtype);
}

bool vk_index_add_into(const vk_tensor *t, int64_t axis, const vk_tensor *index, const vk_tensor *source) {
    int at = t && index && source ? vk_axis(t, axis, 0) : -1;
    if (at < 0 || !vk_check_index(index, t) || !check_source(source, t) ||
        !vk_require(t->ctx, index->shape.rank <= 1, "index must have one axis, got %s", SHOW(&index->shape)))
        return false;
    vk_shape needed = t->shape;
    needed.size[at] = vk_numel(index);
    if (!vk_require(t->ctx, vk_same_shape(&needed, &source->shape), "source must be %s, got %s", SHOW(&needed),
                    SHOW(&source->shape)))
        return false;
    vk_scope scope = vk_scope_begin(t->ctx);
    vk_scatter_args args = {"index_add", VK_COMBINE_SUM, true};
    bool done = write_through(args, t, at, vk_expand(vk_along_axis(index, at, needed.rank), &needed), source);
    vk_scope_end(scope, NULL);
    return done;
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
    return corner_of(source, &index->shape);
}

bool vk_scatter_into(const vk_tensor *t, int64_t axis, const vk_tensor *index, const vk_tensor *source,
                     vk_combination combination, bool include_self) {
    int at = t && index && source ? vk_axis(t, axis, 0) : -1;
    if (at < 0 || !vk_check_element_index(index, t, at)) return false;
    vk_scope scope = vk_scope_begin(t->ctx);
    vk_scatter_args args = {"scatter", combination, include_self};
    bool done = write_through(args, t, at, index, covered_part(source, index, t));
    vk_scope_end(scope, NULL);
    return done;
}

static vk_tensor *row_major_copy(const vk_tensor *t) {
    vk_tensor *copy = vk_empty(t->ctx, &t->shape, t->dtype, t->device);
    return vk_copy(copy, t) ? copy : NULL;
}

vk_tensor *vk_index_add(const vk_tensor *t, int64_t axis, const vk_tensor *index, const vk_tensor *source) {
    if (!t || !index || !source) return NULL;
    vk_scope scope = vk_scope_begin(t->ctx);
    vk_tensor *out = row_major_copy(t);
    return vk_scope_end(scope, vk_index_add_into(out, axis, index, source) ? out : NULL);
}

vk_tensor *vk_scatter(const vk_tensor *t, int64_t axis, const vk_tensor *index, const vk_tensor *source,
                      vk_combination combination, bool include_self) {
    if (!t || !index || !source) return NULL;
    vk_scope scope = vk_scope_begin(t->ctx);
    vk_tensor *out = row_major_copy(t);
    return vk_scope_end(scope, vk_scatter_into(out, axis, index, source, combination, include_self) ? out : NULL);
}
