/* Copies between layouts, types, devices and the host, and joining tensors. */
#include "ops.h"

bool vk_check_fits(const vk_tensor *number, vk_dtype dtype) {
    if (vk_is_float(dtype) || dtype == VK_BOOL) return true;
    int64_t low = dtype == VK_UINT8 ? 0 : dtype == VK_INT32 ? INT32_MIN : INT64_MIN;
    int64_t high = dtype == VK_UINT8 ? UINT8_MAX : dtype == VK_INT32 ? INT32_MAX : INT64_MAX;
    vk_number value = number->number;
    bool countable = number->dtype != VK_FLOAT64 || (value.real >= -0x1p63 && value.real < 0x1p63);
    return vk_require(number->ctx, countable && value.whole >= low && value.whole <= high, "%.17g does not fit %s",
                      value.real, vk_dtype_name(dtype));
}

/* Fills `out`, a new tensor, and frees it on failure. */
static vk_tensor *filled_from(vk_tensor *out, const vk_tensor *source) {
    if (vk_copy(out, source)) return out;
    vk_free(out);
    return NULL;
}

vk_tensor *vk_full(const vk_tensor *number, const vk_shape *shape, vk_dtype dtype, vk_device device) {
    return number ? filled_from(vk_empty(number->ctx, shape, dtype, device), number) : NULL;
}

vk_tensor *vk_clone(const vk_tensor *t) { return t ? filled_from(vk_empty_like(t, t->dtype), t) : NULL; }

vk_tensor *vk_contiguous(const vk_tensor *t) {
    if (!t || vk_is_contiguous(t)) return vk_alias(t);
    return filled_from(vk_empty(t->ctx, &t->shape, t->dtype, t->device), t);
}

vk_tensor *vk_cast(const vk_tensor *t, vk_dtype dtype) {
    return !t || t->dtype == dtype ? vk_alias(t) : filled_from(vk_empty_like(t, dtype), t);
}

vk_tensor *vk_from_host(vk_context *ctx, const void *data, size_t bytes, const vk_shape *shape, vk_dtype dtype,
                        vk_device device) {
    if (!vk_check_shape(ctx, shape)) return NULL;
    size_t needed = (size_t)vk_count(shape) * vk_dtype_size(dtype);
    if (bytes != needed)
        return vk_refuse(ctx, "%s of %s needs %zu bytes, got %zu", SHOW(shape), vk_dtype_name(dtype), needed, bytes);
    vk_tensor *t = vk_empty(ctx, shape, dtype, device);
    if (!t || vk_upload(t, data)) return t;
    vk_free(t);
    return NULL;
}

bool vk_to_host(const vk_tensor *t, void *data) {
    vk_tensor *dense = vk_contiguous(t);
    bool done = dense && vk_download(dense, data);
    vk_free(dense);
    return done;
}

static vk_tensor *move(const vk_tensor *t, vk_device device) {
    if (!t || t->device == device) return vk_alias(t);
    if (device != VK_CPU) {
        const vk_tensor *dense = vk_contiguous(t);
        return dense ? vk_from_host(t->ctx, dense->data, vk_byte_count(t), &t->shape, t->dtype, device) : NULL;
    }
    vk_tensor *moved = vk_empty(t->ctx, &t->shape, t->dtype, VK_CPU);
    return moved && vk_to_host(t, moved->data) ? moved : NULL;
}

vk_tensor *vk_to(const vk_tensor *t, vk_dtype dtype, vk_device device) {
    if (!t) return NULL;
    vk_scope scope = vk_scope_begin(t->ctx);
    /* The GPU casts faster, whichever way the tensor goes. */
    return vk_scope_end(scope, device == VK_CPU ? move(vk_cast(t, dtype), device) : vk_cast(move(t, device), dtype));
}

bool vk_copy(const vk_tensor *destination, const vk_tensor *source) {
    if (!destination || !source) return false;
    if (vk_is_number(source) && !vk_check_fits(source, destination->dtype)) return false;
    vk_scope scope = vk_scope_begin(destination->ctx);
    if (!vk_is_number(source) && source->device != destination->device) source = move(source, destination->device);
    bool done = vk_map_into(destination, VK_OP_copy, source, NULL, NULL);
    vk_scope_end(scope, NULL);
    return done;
}

/* The parts' sizes may differ on `free_axis` alone; -1 asks for equal shapes. */
static bool check_parts(const vk_tensor *const *parts, int64_t count, int free_axis) {
    const vk_tensor *first = parts[0];
    for (int64_t i = 1; i < count; i++) {
        if (!parts[i] || !vk_check_device(parts[i], "every tensor", first) ||
            !vk_check_dtype(parts[i], "every tensor", first->dtype))
            return false;
        vk_shape shape = parts[i]->shape;
        if (free_axis >= 0) shape.size[free_axis] = first->shape.size[free_axis];
        if (!vk_require(first->ctx, vk_same_shape(&shape, &first->shape), "tensor %lld is %s, which does not join %s",
                        vk_counted(i), SHOW(&parts[i]->shape), SHOW(&first->shape)))
            return false;
    }
    return true;
}

vk_tensor *vk_cat(const vk_tensor *const *parts, int64_t count, int64_t axis) {
    int at = parts[0] ? vk_axis(parts[0], axis, 0) : -1;
    if (at < 0 || !check_parts(parts, count, at)) return NULL;
    vk_shape shape = parts[0]->shape;
    for (int64_t i = 1; i < count; i++) {
        shape.size[at] += parts[i]->shape.size[at];
        if (!vk_check_shape(parts[0]->ctx, &shape)) return NULL;
    }
    vk_scope scope = vk_scope_begin(parts[0]->ctx);
    vk_tensor *out = vk_empty(scope.ctx, &shape, parts[0]->dtype, parts[0]->device);
    for (int64_t i = 0, start = 0; out && i < count; start += parts[i++]->shape.size[at])
        if (!vk_copy(vk_narrow(out, at, start, parts[i]->shape.size[at]), parts[i])) out = NULL;
    return vk_scope_end(scope, out);
}

vk_tensor *vk_stack(const vk_tensor *const *parts, int64_t count, int64_t axis) {
    if (!parts[0] || !check_parts(parts, count, -1)) return NULL;
    vk_scope scope = vk_scope_begin(parts[0]->ctx);
    const vk_tensor *first = vk_unsqueeze(parts[0], axis);
    if (!first) return vk_scope_end(scope, NULL);
    vk_shape shape = first->shape;
    shape.size[vk_axis(first, axis, 0)] = count;
    vk_tensor *out = vk_empty(scope.ctx, &shape, first->dtype, first->device);
    for (int64_t i = 0; out && i < count; i++)
        if (!vk_copy(vk_select(out, axis, i), parts[i])) out = NULL;
    return vk_scope_end(scope, out);
}
