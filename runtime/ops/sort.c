/* Running sums, sorting and searching. */
#include "ops.h"

static vk_tensor *cumsum(const vk_tensor *t, int axis) {
    vk_tensor *out = vk_empty(t->ctx, &t->shape, vk_is_float(t->dtype) ? t->dtype : VK_INT64, t->device);
    if (!out || vk_numel(out) == 0) return out;
    const vk_tensor *in = vk_around_axis(t, axis);
    if (!in) return NULL;
    const int64_t *size = in->shape.size;
    vk_scan_args args = {size[0], size[1], size[2], vk_operand_of(in), out->data, out->dtype};
    return vk_run_scan(out, &args) == VK_DONE ? out : NULL;
}

vk_tensor *vk_cumsum(const vk_tensor *t, int64_t axis) {
    int at = t ? vk_axis(t, axis, 0) : -1;
    if (at < 0) return NULL;
    vk_scope scope = vk_scope_begin(t->ctx);
    return vk_scope_end(scope, cumsum(t, at));
}

/* Along the last axis. */
static vk_tensor *order_of_lines(const vk_tensor *t, int64_t count, bool descending) {
    if (!t) return NULL;
    vk_shape shape = vk_append(vk_leading(&t->shape, -1), count);
    vk_tensor *order = vk_empty(t->ctx, &shape, VK_INT64, t->device);
    if (!order || vk_numel(order) == 0) return order;
    const vk_tensor *in = vk_contiguous(t);
    if (!in) return NULL;
    vk_sort_args args = {vk_numel(order) / count, vk_size(t, -1), count, descending, vk_operand_of(in), vk_data(order)};
    return vk_run_sort(order, &args) == VK_DONE ? order : NULL;
}

vk_tensor *vk_partial_argsort(const vk_tensor *t, int64_t axis, int64_t count, bool descending) {
    int at = t ? vk_axis(t, axis, 0) : -1;
    if (at < 0) return NULL;
    if (count < 0 || count > t->shape.size[at])
        return vk_refuse(t->ctx, "can take 0 to %lld elements from axis %d of %s, got %lld",
                         (long long)t->shape.size[at], at + 1, SHOW(&t->shape), (long long)count);
    vk_scope scope = vk_scope_begin(t->ctx);
    return vk_scope_end(scope, vk_movedim(order_of_lines(vk_movedim(t, at, -1), count, descending), -1, at));
}

vk_tensor *vk_argsort(const vk_tensor *t, int64_t axis, bool descending) {
    return t ? vk_partial_argsort(t, axis, vk_size(t, axis), descending) : NULL;
}

static vk_tensor *search(const vk_tensor *sorted, const vk_tensor *values, bool right) {
    vk_tensor *out = sorted && values ? vk_empty(values->ctx, &values->shape, VK_INT64, values->device) : NULL;
    if (!out || vk_numel(out) == 0) return out;
    vk_shape leading = vk_leading(&sorted->shape, -1);
    vk_search_args args = {.lines = vk_count(&leading),
                           .length = vk_size(sorted, -1),
                           .count = vk_numel(values) / vk_count(&leading),
                           .right = right,
                           .sorted = vk_operand_of(sorted),
                           .values = vk_operand_of(values),
                           .out = vk_data(out)};
    return vk_run_search(out, &args) == VK_DONE ? out : NULL;
}

vk_tensor *vk_searchsorted(const vk_tensor *sorted, const vk_tensor *values, bool right) {
    if (!sorted || !values || (!vk_is_number(values) && !vk_check_device(values, "values", sorted))) return NULL;
    vk_shape lines = vk_leading(&sorted->shape, -1), value_lines = vk_leading(&values->shape, -1);
    if (!sorted->shape.rank || (lines.rank && !vk_same_shape(&lines, &value_lines)))
        return vk_refuse(sorted->ctx, "sorted must have one axis, or the leading axes of values %s, got %s",
                         SHOW(&values->shape), SHOW(&sorted->shape));
    vk_scope scope = vk_scope_begin(sorted->ctx);
    vk_dtype dtype = vk_common_type(sorted, values);
    /* A number or scalar does not widen `sorted`, and an integer must not wrap on its way to that type. */
    if (!vk_is_float(dtype) && values->dtype > dtype) dtype = values->dtype;
    /* Nor may distinct integers become equal, as they do in float32 from 2^24 on. */
    if (vk_is_float(dtype) && !vk_is_float(sorted->dtype)) dtype = VK_FLOAT64;
    values = vk_is_number(values) ? vk_full(values, &values->shape, dtype, sorted->device) : vk_cast(values, dtype);
    return vk_scope_end(scope, search(vk_contiguous(vk_cast(sorted, dtype)), vk_contiguous(values), right));
}
