/* Arithmetic on shapes and strides. */
#include <stdio.h>
#include <string.h>

#include "core.h"

vk_shape_text vk_format_shape(const vk_shape *shape) {
    vk_shape_text shown = {"["};
    size_t used = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        used += (size_t)snprintf(shown.text + used, sizeof shown.text - used, axis ? ", %lld" : "%lld",
                                 (long long)shape->size[axis]);
    shown.text[used] = ']';
    return shown;
}

/* The bound leaves room to count bytes and padding without overflow. */
bool vk_check_shape(vk_context *ctx, const vk_shape *shape) {
    if (!vk_require(ctx, shape->rank >= 0 && shape->rank <= VK_MAX_RANK, "a tensor has at most %d axes, got %d",
                    VK_MAX_RANK, shape->rank))
        return false;
    int64_t count = 1;
    for (int axis = 0; axis < shape->rank; axis++) {
        int64_t size = shape->size[axis];
        bool fits = !__builtin_mul_overflow(count, vk_max(size, 1), &count) && count <= (int64_t)1 << 53;
        if (!vk_require(ctx, size >= 0, "sizes must not be negative, got %s", SHOW(shape)) ||
            !vk_require(ctx, fits, "a tensor has at most 2^53 elements, got %s", SHOW(shape)))
            return false;
    }
    return true;
}

bool vk_same_shape(const vk_shape *a, const vk_shape *b) {
    bool same = a->rank == b->rank;
    for (int axis = 0; same && axis < a->rank; axis++) same = a->size[axis] == b->size[axis];
    return same;
}

vk_shape vk_leading(const vk_shape *shape, int count) {
    vk_shape leading = *shape;
    leading.rank = count >= 0 ? count : (int)vk_max(shape->rank + count, 0);
    return leading;
}

vk_shape vk_append(vk_shape shape, int64_t size) {
    shape.size[shape.rank++] = size;
    return shape;
}

bool vk_broadcast(vk_shape *shape, const vk_shape *other) {
    if (vk_same_shape(shape, other)) return true;
    vk_shape wide = {.rank = (int)vk_max(shape->rank, other->rank)};
    for (int back = 1; back <= wide.rank; back++) {
        int64_t a = back <= shape->rank ? shape->size[shape->rank - back] : 1;
        int64_t b = back <= other->rank ? other->size[other->rank - back] : 1;
        if (a != b && a != 1 && b != 1) return false;
        wide.size[wide.rank - back] = a == 1 ? b : a;
    }
    *shape = wide;
    return true;
}

bool vk_broadcasts_to(const vk_shape *from, const vk_shape *to) {
    vk_shape wide = *to;
    return vk_broadcast(&wide, from) && vk_same_shape(&wide, to);
}

long long vk_counted(int64_t position) { return position >= 0 ? position + 1 : position; }

int vk_axis(const vk_tensor *t, int64_t axis, int extra) {
    int count = t->shape.rank + extra;
    if (axis >= -count && axis < count) return (int)(axis < 0 ? axis + count : axis);
    vk_refuse(t->ctx, "axis %lld is out of range for %s", vk_counted(axis), SHOW(&t->shape));
    return -1;
}

/* Axes of size 1 and broadcast ones say nothing about the order, so they keep their places. */
void vk_memory_order(const vk_tensor *t, int count, int64_t order[VK_MAX_RANK]) {
    int places[VK_MAX_RANK], moving = 0;
    for (int axis = 0; axis < VK_MAX_RANK; axis++) {
        order[axis] = axis;
        if (axis >= count || t->shape.size[axis] <= 1 || t->stride[axis] == 0) continue;
        int at = moving;
        places[moving++] = axis;
        for (; at > 0 && t->stride[order[places[at - 1]]] < t->stride[axis]; at--)
            order[places[at]] = order[places[at - 1]];
        order[places[at]] = axis;
    }
}

vk_operand vk_broadcast_operand(const vk_tensor *t, const vk_shape *shape) {
    if (!t) return (vk_operand){0};
    vk_operand operand = {.data = t->data, .dtype = t->dtype};
    int added = shape->rank - t->shape.rank;
    for (int axis = 0; axis < t->shape.rank; axis++)
        if (t->shape.size[axis] == shape->size[added + axis]) operand.stride[added + axis] = t->stride[axis];
    return operand;
}

vk_operand vk_operand_of(const vk_tensor *t) {
    if (!t) return (vk_operand){0};
    vk_operand operand = {.data = t->data, .dtype = t->dtype};
    for (int axis = 0; axis < VK_MAX_RANK; axis++) operand.stride[axis] = axis < t->shape.rank ? t->stride[axis] : 0;
    return operand;
}

void vk_merge_axes(vk_shape *shape, const int64_t *order, vk_operand *const *operands, int count) {
    vk_shape merged = {0};
    int64_t fastest[VK_MAX_RANK]; /* of the axes that each merged one covers */
    for (int i = 0; i < shape->rank; i++) {
        int64_t axis = order ? order[i] : i, size = shape->size[axis];
        if (size == 1) continue;
        bool joins = merged.rank > 0;
        for (int j = 0; joins && j < count; j++)
            joins = operands[j]->stride[fastest[merged.rank - 1]] == operands[j]->stride[axis] * size;
        if (joins) merged.size[merged.rank - 1] *= size;
        else merged.size[merged.rank++] = size;
        fastest[merged.rank - 1] = axis;
    }
    for (int j = 0; j < count; j++) {
        int64_t stride[VK_MAX_RANK] = {0};
        for (int axis = 0; axis < merged.rank; axis++) stride[axis] = operands[j]->stride[fastest[axis]];
        memcpy(operands[j]->stride, stride, sizeof stride);
    }
    *shape = merged.rank ? merged : *SHAPE(1);
}
