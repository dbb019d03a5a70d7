/* Calling a back end's kernel: its scratch, its refusal and its errors. */
#include <string.h>

#include "core.h"

typedef struct {
    const char *name;
    size_t args_size;
    vk_outcome (*call)(const vk_backend *backend, vk_launch *launch, const void *args);
} kernel;

/* A launch also fails when earlier work has broken the device, and that is the error to give. */
static vk_outcome fail(vk_context *ctx, vk_device device, const char *error) {
    const vk_device_state *state = &ctx->devices[device];
    const char *earlier = vk_is_recording(ctx) ? NULL : state->backend->synchronize(state->queue);
    vk_device_ok(ctx, device, earlier ? earlier : error);
    return VK_FAILED;
}

static vk_outcome attempt(const kernel *k, const vk_tensor *on, vk_launch *launch, const void *args) {
    vk_context *ctx = on->ctx;
    bool timed = vk_is_profiling(ctx);
    if (timed && !vk_profile_open(on, k->name)) return VK_FAILED;
    vk_outcome outcome = k->call(ctx->devices[on->device].backend, launch, args);
    if (timed && !vk_profile_close(ctx, outcome, vk_cost_of(k->name, args))) return VK_FAILED;
    if (outcome == VK_FAILED) return fail(ctx, on->device, launch->error);
    return on->device == VK_CPU && !vk_device_ok(ctx, VK_CPU, NULL) ? VK_FAILED : outcome;
}

static vk_outcome run(const kernel *k, const vk_tensor *on, const void *args) {
    vk_context *ctx = on->ctx;
    if (!vk_require(ctx, !ctx->workbench.fusion || strcmp(k->name, "map") == 0,
                    "cannot be fused: it is not elementwise"))
        return VK_FAILED;
    if (ctx->workbench.trial && !vk_trial_uses(ctx, on->device, args, k->args_size)) return VK_FAILED;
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
        return run(&(const kernel){#name, sizeof *args, call_##name}, on, args);                    \
    }
#define DEFINE_PLAIN_RUN(name) DEFINE_RUN(name, false)
#define DEFINE_FUSED_RUN(name) DEFINE_RUN(name, true)
VK_REQUIRED_KERNELS(DEFINE_PLAIN_RUN)
VK_GPU_KERNELS(DEFINE_PLAIN_RUN)
VK_FUSED_KERNELS(DEFINE_FUSED_RUN)
