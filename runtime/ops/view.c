/* Views: new headers over the same storage. */
#include <string.h>

#include "ops.h"

static vk_tensor *view_as(const vk_tensor *t, const vk_shape *shape, const int64_t *stride) {
    vk_tensor *view = vk_alias(t);
    if (!view) return NULL;
    view->shape = *shape;
    memcpy(view->stride, stride, sizeof view->stride);
    return view;
}

/* Each new axis must lie inside one run of axes that memory holds evenly spaced. */
static bool strides_for(const vk_tensor *t, const vk_shape *shape, int64_t stride[VK_MAX_RANK]) {
    if (vk_is_contiguous(t)) {
        for (int64_t axis = shape->rank - 1, span = 1; axis >= 0; span *= vk_max(shape->size[axis--], 1))
            stride[axis] = span;
        return true;
    }
    vk_shape runs = t->shape;
    vk_operand layout = vk_operand_of(t);
    vk_merge_axes(&runs, NULL, (vk_operand *[]){&layout}, 1);
    int run = runs.rank - 1;
    int64_t covered = 1;
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        if (covered == runs.size[run] && run > 0) run--, covered = 1;
        stride[axis] = layout.stride[run] * covered;
        covered *= shape->size[axis];
        if (runs.size[run] % covered) return false;
    }
    return true;
}

bool vk_can_view(const vk_tensor *t, const vk_shape *shape) { return strides_for(t, shape, (int64_t[VK_MAX_RANK]){0}); }

/* Replaces a size of -1 so that the shape holds `count` elements. */
static bool complete_shape(vk_context *ctx, vk_shape *shape, int64_t count) {
    int open = -1;
    for (int axis = 0; axis < vk_min(shape->rank, VK_MAX_RANK) && open < 0; axis++)
        if (shape->size[axis] == -1) shape->size[open = axis] = 1;
    if (!vk_check_shape(ctx, shape)) return false;
    int64_t known = vk_count(shape);
    if (open >= 0) shape->size[open] = known ? count / known : -1;
    return vk_count(shape) == count && (open < 0 || known);
}

vk_tensor *vk_reshape(const vk_tensor *t, const vk_shape *shape) {
    if (!t) return NULL;
    vk_shape full = *shape;
    if (!complete_shape(t->ctx, &full, vk_numel(t)))
        return shape->rank > VK_MAX_RANK ? NULL
                                         : vk_refuse(t->ctx, "cannot make %s into %s", SHOW(&t->shape), SHOW(shape));
    int64_t stride[VK_MAX_RANK] = {0};
    if (strides_for(t, &full, stride)) return view_as(t, &full, stride);
    vk_scope scope = vk_scope_begin(t->ctx);
    return vk_scope_end(scope, vk_reshape(vk_contiguous(t), &full));
}

/* Reshapes, with `sizes` in place of the axes from `first` up to `end`. */
static vk_tensor *replace_axes(const vk_tensor *t, int first, int end, const vk_shape *sizes) {
    vk_shape shape = {.rank = t->shape.rank - (end - first) + sizes->rank};
    if (shape.rank > VK_MAX_RANK)
        return vk_refuse(t->ctx, "a tensor has at most %d axes, got %d", VK_MAX_RANK, shape.rank);
    shape = vk_leading(&t->shape, first);
    for (int axis = 0; axis < sizes->rank; axis++) shape = vk_append(shape, sizes->size[axis]);
    for (int axis = end; axis < t->shape.rank; axis++) shape = vk_append(shape, t->shape.size[axis]);
    return vk_reshape(t, &shape);
}

vk_tensor *vk_flatten(const vk_tensor *t, int64_t first, int64_t last) {
    if (!t) return NULL;
    int scalar = t->shape.rank == 0, from = vk_axis(t, first, scalar), to = vk_axis(t, last, scalar);
    if (from < 0 || to < 0) return NULL;
    if (scalar) return vk_reshape(t, SHAPE(1));
    if (from > to) return vk_refuse(t->ctx, "the first axis must not follow the last, got %d and %d", from + 1, to + 1);
    int64_t size = 1;
    for (int axis = from; axis <= to; axis++) size *= t->shape.size[axis];
    return replace_axes(t, from, to + 1, SHAPE(size));
}

vk_tensor *vk_around_axis(const vk_tensor *t, int axis) {
    if (!t) return NULL;
    vk_shape groups = *SHAPE(1, 1, 1);
    for (int i = 0; i < t->shape.rank; i++) groups.size[(i >= axis) + (i > axis)] *= t->shape.size[i];
    return vk_reshape(t, &groups);
}

vk_tensor *vk_along_axis(const vk_tensor *t, int axis, int rank) {
    if (!t) return NULL;
    vk_shape line = {rank};
    for (int i = 0; i < rank; i++) line.size[i] = i == axis ? vk_numel(t) : 1;
    return vk_reshape(t, &line);
}

vk_tensor *vk_unflatten(const vk_tensor *t, int64_t axis, const vk_shape *sizes) {
    int at = t ? vk_axis(t, axis, 0) : -1;
    if (at < 0) return NULL;
    vk_shape full = *sizes;
    if (!complete_shape(t->ctx, &full, t->shape.size[at]))
        return vk_refuse(t->ctx, "cannot make axis %d of %s into %s", at + 1, SHOW(&t->shape), SHOW(sizes));
    return replace_axes(t, at, at + 1, &full);
}

vk_tensor *vk_unsqueeze(const vk_tensor *t, int64_t axis) {
    int at = t ? vk_axis(t, axis, 1) : -1;
    return at < 0 ? NULL : replace_axes(t, at, at, SHAPE(1));
}

vk_tensor *vk_squeeze(const vk_tensor *t, int64_t axis) {
    int at = t ? vk_axis(t, axis, 0) : -1;
    if (at < 0) return NULL;
    return t->shape.size[at] == 1 ? vk_select(t, at, 0) : vk_alias(t);
}

vk_tensor *vk_permute(const vk_tensor *t, const int64_t *axes, int count) {
    if (!t) return NULL;
    if (count != t->shape.rank)
        return vk_refuse(t->ctx, "needs %d axes for %s, got %d", t->shape.rank, SHOW(&t->shape), count);
    vk_shape shape = t->shape;
    int64_t stride[VK_MAX_RANK] = {0};
    unsigned seen = 0;
    for (int i = 0; i < count; i++) {
        int axis = vk_axis(t, axes[i], 0);
        if (axis < 0) return NULL;
        if (seen & 1U << axis) return vk_refuse(t->ctx, "axis %d is given twice", axis + 1);
        seen |= 1U << axis;
        shape.size[i] = t->shape.size[axis];
        stride[i] = t->stride[axis];
    }
    return view_as(t, &shape, stride);
}

vk_tensor *vk_transpose(const vk_tensor *t, int64_t a, int64_t b) {
    if (!t) return NULL;
    int first = vk_axis(t, a, 0), second = vk_axis(t, b, 0);
    if (first < 0 || second < 0) return NULL;
    int64_t axes[VK_MAX_RANK];
    for (int axis = 0; axis < t->shape.rank; axis++)
        axes[axis] = axis == first ? second : axis == second ? first : axis;
    return vk_permute(t, axes, t->shape.rank);
}

vk_tensor *vk_movedim(const vk_tensor *t, int64_t from, int64_t to) {
    if (!t) return NULL;
    int source = vk_axis(t, from, 0), target = vk_axis(t, to, 0);
    if (source < 0 || target < 0) return NULL;
    int64_t axes[VK_MAX_RANK];
    for (int axis = 0; axis < t->shape.rank; axis++) {
        int among_others = axis - (axis > target);
        axes[axis] = axis == target ? source : among_others + (among_others >= source);
    }
    return vk_permute(t, axes, t->shape.rank);
}

vk_tensor *vk_expand(const vk_tensor *t, const vk_shape *shape) {
    if (!t) return NULL;
    vk_shape full = *shape;
    for (int back = 1; back <= vk_min(full.rank, t->shape.rank); back++)
        if (full.size[full.rank - back] == -1) full.size[full.rank - back] = t->shape.size[t->shape.rank - back];
    if (!vk_check_shape(t->ctx, &full)) return NULL;
    if (!vk_broadcasts_to(&t->shape, &full))
        return vk_refuse(t->ctx, "cannot broadcast %s to %s", SHOW(&t->shape), SHOW(shape));
    return view_as(t, &full, vk_broadcast_operand(t, &full).stride);
}

/* The position counted from the front, or -1 with an error. */
static int64_t locate(const vk_tensor *t, int axis, int64_t position) {
    int64_t size = t->shape.size[axis];
    if (position >= -size && position < size) return position < 0 ? position + size : position;
    vk_refuse(t->ctx, "position %lld is out of range for axis %d of %s", vk_counted(position), axis + 1,
              SHOW(&t->shape));
    return -1;
}

vk_tensor *vk_narrow(const vk_tensor *t, int64_t axis, int64_t start, int64_t length) {
    int at = t ? vk_axis(t, axis, 0) : -1;
    if (at < 0) return NULL;
    int64_t size = t->shape.size[at], first = start == size && length == 0 ? start : locate(t, at, start);
    if (first < 0) return NULL;
    if (length < 0 || length > size - first)
        return vk_refuse(t->ctx, "length must be from 0 to %lld on axis %d of %s, got %lld", (long long)(size - first),
                         at + 1, SHOW(&t->shape), (long long)length);
    vk_tensor *view = vk_alias(t);
    if (!view) return NULL;
    view->shape.size[at] = length;
    if (vk_numel(view)) view->data += first * t->stride[at] * vk_item_size(t->dtype);
    return view;
}

vk_tensor *vk_slice(const vk_tensor *t, int64_t axis, int64_t first, int64_t last) {
    int at = t ? vk_axis(t, axis, 0) : -1;
    if (at < 0) return NULL;
    int64_t from = locate(t, at, first), to = locate(t, at, last);
    if (from < 0 || to < 0) return NULL;
    if (to < from - 1)
        return vk_refuse(t->ctx, "a range must not run backwards, got {%lld, %lld}", vk_counted(first),
                         vk_counted(last));
    return vk_narrow(t, at, from, to - from + 1);
}

vk_tensor *vk_every(const vk_tensor *t, int64_t axis, int64_t step) {
    int at = t ? vk_axis(t, axis, 0) : -1;
    if (at < 0 || !vk_require(t->ctx, step > 0, "a step must be at least 1, got %lld", (long long)step)) return NULL;
    vk_tensor *view = vk_alias(t);
    if (!view || t->shape.size[at] == 0) return view;
    view->shape.size[at] = (t->shape.size[at] - 1) / step + 1;
    if (view->shape.size[at] > 1) view->stride[at] *= step;
    return view;
}

vk_tensor *vk_unfold(const vk_tensor *t, int64_t axis, int64_t size, int64_t step) {
    int at = t ? vk_axis(t, axis, 0) : -1;
    if (at < 0 || !vk_require(t->ctx, size > 0 && size <= t->shape.size[at],
                              "size must be from 1 to %lld on axis %d of %s, got %lld", (long long)t->shape.size[at],
                              at + 1, SHOW(&t->shape), (long long)size))
        return NULL;
    vk_scope scope = vk_scope_begin(t->ctx);
    vk_tensor *view = vk_unsqueeze(vk_every(vk_narrow(t, at, 0, t->shape.size[at] - size + 1), at, step), -1);
    if (view) {
        view->shape.size[t->shape.rank] = size;
        view->stride[t->shape.rank] = t->stride[at];
    }
    return vk_scope_end(scope, view && vk_check_shape(t->ctx, &view->shape) ? view : NULL);
}

vk_tensor *vk_select(const vk_tensor *t, int64_t axis, int64_t position) {
    int at = t ? vk_axis(t, axis, 0) : -1;
    vk_tensor *view = at < 0 ? NULL : vk_narrow(t, at, position, 1);
    if (!view) return NULL;
    view->shape.rank--;
    for (; at < view->shape.rank; at++) {
        view->shape.size[at] = view->shape.size[at + 1];
        view->stride[at] = view->stride[at + 1];
    }
    return view;
}
