/* The windows that slide over the last axes in convolution and pooling. */
#include "windows.h"

bool vk_check_image(const vk_tensor *x, int rank) {
    int leading = x->shape.rank - rank;
    return vk_require(x->ctx, rank == 1 || rank == 2, "windows must have 1 or 2 axes, got %d", rank) &&
           vk_check_float(x, "x") &&
           vk_require(x->ctx, leading == 1 || leading == 2,
                      "x must be [batch, channels, %s], or that without a batch, got %s",
                      rank == 1 ? "length" : "height, width", SHOW(&x->shape));
}

/* So that a product of two cannot wrap. */
bool vk_check_setting(vk_context *ctx, const char *name, int64_t value, int64_t least) {
    return vk_require(ctx, value >= least && value <= INT32_MAX, "%s must be from %lld to %d, got %lld", name,
                      (long long)least, INT32_MAX, (long long)value);
}

static bool plan_axis(vk_slide *slide, const vk_tensor *x, int64_t size, const vk_windows *windows, int axis) {
    vk_context *ctx = x->ctx;
    int64_t length = vk_size(x, axis - windows->rank), stride = windows->stride[axis],
            dilation = windows->dilation[axis];
    if (!vk_check_setting(ctx, "size", size, 1) || !vk_check_setting(ctx, "stride", stride, 1) ||
        !vk_check_setting(ctx, "dilation", dilation, 1) ||
        !vk_check_setting(ctx, "padding", windows->padding[axis], 0) ||
        !vk_require(ctx, !windows->same || stride == 1, "the padding 'same' needs a stride of 1, got %lld",
                    (long long)stride))
        return false;
    int64_t span = (size - 1) * dilation + 1, padding = windows->same ? span - 1 : 2 * windows->padding[axis];
    int64_t count = vk_whole_quotient(length + padding - span + (windows->ceil_mode ? stride - 1 : 0), stride) + 1;
    /* Rounding up adds no window that would start in the padding. */
    if (windows->ceil_mode && (count - 1) * stride >= padding / 2 + length) count--;
    *slide = (vk_slide){length, size, stride, dilation, padding / 2, count};
    return vk_require(ctx, count > 0 && length > 0,
                      "a window that spans %lld does not fit axis %d of %s, with %lld of padding", (long long)span,
                      axis - windows->rank, SHOW(&x->shape), (long long)padding);
}

bool vk_plan_windows(vk_window_args *args, const vk_tensor *x, const int64_t *size, const vk_windows *windows) {
    int last = windows->rank - 1;
    args->batch = x->shape.rank == windows->rank + 2 ? vk_size(x, 0) : 1;
    args->channels = vk_size(x, -windows->rank - 1);
    args->rows = (vk_slide){.length = 1, .size = 1, .stride = 1, .dilation = 1, .count = 1};
    return (!last || plan_axis(&args->rows, x, size[0], windows, 0)) &&
           plan_axis(&args->columns, x, size[last], windows, last);
}

vk_tensor *vk_as_images(const vk_tensor *t, int rank) {
    vk_tensor *images = rank == 1 ? vk_unsqueeze(t, -2) : vk_alias(t);
    return images && images->shape.rank == 3 ? vk_unsqueeze(images, 0) : images;
}

vk_shape vk_windows_shape(const vk_window_args *args, const vk_tensor *x, int rank) {
    vk_shape shape = vk_append(vk_leading(&x->shape, -rank - 1), args->outputs);
    return vk_append(rank == 2 ? vk_append(shape, args->rows.count) : shape, args->columns.count);
}

bool vk_has_channels_last(const vk_tensor *images) {
    const int64_t *size = images->shape.size;
    return size[1] > 1 && size[2] * size[3] > 1 && images->stride[1] == 1;
}

vk_tensor *vk_new_images(const vk_window_args *args, const vk_tensor *x, int rank) {
    vk_shape shape = vk_windows_shape(args, x, rank);
    int64_t order[VK_MAX_RANK], channels = shape.rank - rank - 1;
    for (int place = 0; place < shape.rank; place++) order[place] = place + (place >= channels);
    order[shape.rank - 1] = channels;
    return vk_empty_ordered(x->ctx, &shape, x->dtype, x->device, args->channels_last ? order : NULL, 1);
}
