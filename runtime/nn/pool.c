/* Pooling. */
#include "windows.h"

static bool check_window(vk_context *ctx, vk_pooling pooling, int64_t size, const vk_windows *windows, int axis) {
    return vk_check_setting(ctx, "size", size, 1) &&
           vk_require(ctx, windows->padding[axis] <= size / 2, "padding must be at most half the size %lld, got %lld",
                      (long long)size, (long long)windows->padding[axis]) &&
           vk_require(ctx, pooling == VK_POOL_MAX || windows->dilation[axis] == 1, "a mean takes no dilation");
}

static vk_tensor *pool(const vk_tensor *x, int rank, vk_pool_args *args) {
    const vk_tensor *images = vk_as_images(x, rank);
    if (!images) return NULL;
    args->outputs = args->groups = args->channels;
    args->channels_last = vk_has_channels_last(images);
    vk_tensor *out = vk_new_images(args, x, rank);
    args->x = vk_operand_of(images);
    args->out = vk_operand_of(vk_as_images(out, rank));
    if (!out || vk_numel(out) == 0) return out;
    return args->out.data && vk_run_pool(out, args) == VK_DONE ? out : NULL;
}

vk_tensor *vk_pool_windows(const vk_tensor *x, vk_pooling pooling, const int64_t *size, const vk_windows *windows) {
    if (!x || !vk_check_image(x, windows->rank) ||
        !vk_require(x->ctx, !windows->same, "pooling takes no padding 'same'"))
        return NULL;
    for (int axis = 0; axis < windows->rank; axis++)
        if (!check_window(x->ctx, pooling, size[axis], windows, axis)) return NULL;
    vk_pool_args args = {.pooling = pooling};
    if (!vk_plan_windows(&args, x, size, windows)) return NULL;
    vk_scope scope = vk_scope_begin(x->ctx);
    return vk_scope_end(scope, pool(x, windows->rank, &args));
}
