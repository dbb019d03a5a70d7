/* Calling a back end's kernel: its scratch, its refusal and its errors. */
#include <string.h>

#include "core.h"

/* A launch also fails when earlier work has broken the device, and that is the error to give. */
static vk_outcome fail(vk_context *ctx, vk_device device, const char *error) {
    const vk_device_state *state = &ctx->devices[device];
    const char *earlier = vk_is_recording(ctx) ? NULL : state->backend->synchronize(state->queue);
    vk_device_ok(ctx, device, earlier ? earlier : error);
    return VK_FAILED;
}

static vk_outcome attempt(const vk_kernel *k, const vk_tensor *on, vk_launch *launch, const void *args) {
    vk_context *ctx = on->ctx;
    vk_outcome outcome = ctx->observer.timing.call && !vk_is_recording(ctx)
                             ? ctx->observer.timing.call(k, on, launch, args)
                             : k->call(ctx->devices[on->device].backend, launch, args);
    if (outcome == VK_FAILED) return launch->error ? fail(ctx, on->device, launch->error) : VK_FAILED;
    return on->device == VK_CPU && !vk_device_ok(ctx, VK_CPU, NULL) ? VK_FAILED : outcome;
}

static vk_outcome run(const vk_kernel *k, const vk_tensor *on, const void *args) {
    vk_context *ctx = on->ctx;
    if (!vk_require(ctx, !vk_is_fusing(ctx) || strcmp(k->name, "map") == 0, "cannot be fused: it is not elementwise"))
        return VK_FAILED;
    if (ctx->observer.capture.use && !ctx->observer.capture.use(ctx, on->device, args, k->args_size)) return VK_FAILED;
    vk_launch launch = {.queue = ctx->devices[on->device].queue, .portable = ctx->kernels != VK_KERNELS_BEST};
    vk_outcome outcome = attempt(k, on, &launch, args);
    if (outcome != VK_NEEDS_SCRATCH) return outcome;
    vk_storage *scratch = vk_storage_new(ctx, on->device, launch.scratch_taken);
    if (!scratch) return VK_FAILED;
    launch.scratch = scratch->data;
    launch.scratch_taken = 0;
    outcome = attempt(k, on, &launch, args);
    /* Scratch can go back to the pool at once: whatever takes it next is queued behind this kernel. */
    vk_storage_release(ctx, scratch);
    return outcome;
}

#define DEFINE_RUN(name, fused)                                                                     \
    static vk_outcome call_##name(const vk_backend *backend, vk_launch *launch, const void *args) { \
        return backend->name(launch, args);                                                         \
    }                                                                                               \
    vk_outcome vk_run_##name(const vk_tensor *on, const vk_##name##_args *args) {                   \
        if (!on->ctx->devices[on->device].backend->name) return VK_DECLINED;                        \
        if ((fused) && on->ctx->kernels == VK_KERNELS_PLAIN) return VK_DECLINED;                    \
        return run(&(const vk_kernel){#name, sizeof *args, call_##name}, on, args);                 \
    }
#define DEFINE_PLAIN_RUN(name) DEFINE_RUN(name, false)
#define DEFINE_FUSED_RUN(name) DEFINE_RUN(name, true)
VK_REQUIRED_KERNELS(DEFINE_PLAIN_RUN)
VK_GPU_KERNELS(DEFINE_PLAIN_RUN)
VK_FUSED_KERNELS(DEFINE_FUSED_RUN)
