/* Tensor headers: making, describing and freeing them. */
#include <stdlib.h>

#include "core.h"

const char *vk_dtype_name(vk_dtype dtype) {
    static const char *const names[] = {"bool", "uint8", "int32", "int64", "float16", "bfloat16", "float32", "float64"};
    return names[dtype];
}

size_t vk_dtype_size(vk_dtype dtype) { return (size_t)vk_item_size(dtype); }

static void link_after(vk_tensor *older, vk_tensor *t) {
    t->older = older;
    t->newer = older->newer;
    t->older->newer = t->newer->older = t;
}

static void unlink_tensor(vk_tensor *t) {
    t->older->newer = t->newer;
    t->newer->older = t->older;
}

/* Takes over one reference to the model's storage, also when it fails. */
static vk_tensor *new_header(const vk_tensor *model) {
    vk_context *ctx = model->ctx;
    vk_tensor *t = vk_host_allocate(ctx, sizeof *t);
    if (!t) {
        if (model->storage) vk_storage_release(ctx, model->storage);
        return NULL;
    }
    *t = *model;
    t->serial = ctx->next_serial++;
    link_after(ctx->ring.older, t);
    return t;
}

vk_tensor *vk_alias(const vk_tensor *t) {
    if (!t) return NULL;
    if (t->storage) t->storage->references++;
    return new_header(t);
}

void vk_free(vk_tensor *t) {
    if (!t) return;
    unlink_tensor(t);
    if (t->storage) vk_storage_release(t->ctx, t->storage);
    free(t);
}

vk_scope vk_scope_begin(vk_context *ctx) { return (vk_scope){ctx, ctx->next_serial}; }

vk_tensor *vk_scope_end(vk_scope scope, vk_tensor *result) {
    for (vk_tensor *t = scope.ctx->ring.older, *older; t->serial >= scope.first_serial; t = older) {
        older = t->older;
        if (t != result) vk_free(t);
    }
    return result;
}

vk_tensor *vk_keep(vk_tensor *t) {
    if (!t) return NULL;
    unlink_tensor(t);
    t->serial = 0;
    link_after(&t->ctx->ring, t);
    return t;
}

/* Returns how many elements the layout spans. */
static int64_t lay_out(vk_tensor *t, const int64_t *order, int64_t pitch) {
    int64_t span = 1;
    for (int i = t->shape.rank - 1; i >= 0; i--) {
        int64_t axis = order ? order[i] : i, size = vk_max(t->shape.size[axis], 1);
        t->stride[axis] = span;
        span *= i == t->shape.rank - 1 ? vk_round_up(size, pitch) : size;
    }
    return vk_numel(t) ? span : 0;
}

vk_tensor *vk_empty_ordered(vk_context *ctx, const vk_shape *shape, vk_dtype dtype, vk_device device,
                            const int64_t *order, int64_t pitch) {
    if (!vk_check_shape(ctx, shape)) return NULL;
    vk_tensor model = {.ctx = ctx, .dtype = dtype, .device = device, .shape = *shape};
    model.storage = vk_storage_new(ctx, device, (size_t)lay_out(&model, order, pitch) * vk_dtype_size(dtype));
    if (!model.storage) return NULL;
    model.data = model.storage->data;
    return new_header(&model);
}

vk_tensor *vk_empty(vk_context *ctx, const vk_shape *shape, vk_dtype dtype, vk_device device) {
    return vk_empty_ordered(ctx, shape, dtype, device, NULL, 1);
}

vk_tensor *vk_empty_like(const vk_tensor *t, vk_dtype dtype) {
    if (!t) return NULL;
    int64_t order[VK_MAX_RANK];
    vk_memory_order(t, t->shape.rank, order);
    return vk_empty_ordered(t->ctx, &t->shape, dtype, t->device, order, 1);
}

vk_tensor *vk_wrap(vk_context *ctx, void *data, const vk_shape *shape, vk_dtype dtype, vk_device device) {
    if (!vk_check_shape(ctx, shape)) return NULL;
    if (!data || (uintptr_t)data % vk_dtype_size(dtype))
        return vk_refuse(ctx, "data must be a pointer aligned for %s, got %p", vk_dtype_name(dtype), data);
    vk_tensor model = {.ctx = ctx, .data = data, .dtype = dtype, .device = device, .shape = *shape};
    lay_out(&model, NULL, 1);
    model.storage = vk_storage_wrap(ctx, device, data);
    return model.storage ? new_header(&model) : NULL;
}

vk_tensor *vk_real(vk_context *ctx, double value) {
    return new_header(&(vk_tensor){.ctx = ctx, .dtype = VK_FLOAT64, .number = {value, vk_truncate(value)}});
}

vk_tensor *vk_whole(vk_context *ctx, int64_t value) {
    return new_header(&(vk_tensor){.ctx = ctx, .dtype = VK_INT64, .number = {(double)value, value}});
}

vk_tensor *vk_truth(vk_context *ctx, bool value) {
    return new_header(&(vk_tensor){.ctx = ctx, .dtype = VK_BOOL, .number = {value, value}});
}

bool vk_is_number(const vk_tensor *t) { return !t->storage; }
const vk_shape *vk_shape_of(const vk_tensor *t) { return &t->shape; }
const int64_t *vk_strides_of(const vk_tensor *t) { return t->stride; }
vk_dtype vk_dtype_of(const vk_tensor *t) { return t->dtype; }
vk_device vk_device_of(const vk_tensor *t) { return t->device; }
void *vk_data(const vk_tensor *t) { return t->data; }
int64_t vk_numel(const vk_tensor *t) { return vk_count(&t->shape); }
size_t vk_byte_count(const vk_tensor *t) { return (size_t)vk_numel(t) * vk_dtype_size(t->dtype); }

int64_t vk_size(const vk_tensor *t, int64_t axis) {
    int found = vk_axis(t, axis, 0);
    return found < 0 ? -1 : t->shape.size[found];
}

bool vk_is_contiguous(const vk_tensor *t) {
    int64_t span = 1;
    for (int axis = t->shape.rank - 1; axis >= 0; axis--) {
        if (t->shape.size[axis] != 1 && t->stride[axis] != span) return vk_numel(t) == 0;
        span *= t->shape.size[axis];
    }
    return true;
}

bool vk_check_device(const vk_tensor *t, const char *name, const vk_tensor *reference) {
    return vk_require(reference->ctx, t->ctx == reference->ctx, "%s belongs to another context", name) &&
           vk_require(t->ctx, t->device == reference->device, "%s must be on %s, got %s", name,
                      vk_device_name(reference->device), vk_device_name(t->device));
}

bool vk_check_dtype(const vk_tensor *t, const char *name, vk_dtype dtype) {
    return vk_require(t->ctx, t->dtype == dtype, "%s must be %s, got %s", name, vk_dtype_name(dtype),
                      vk_dtype_name(t->dtype));
}

bool vk_check_float(const vk_tensor *t, const char *name) {
    return vk_require(t->ctx, vk_is_float(t->dtype), "%s must have a floating type, got %s", name,
                      vk_dtype_name(t->dtype));
}
