/* Calling a back end's kernel: its scratch, its refusal and its errors. */
#include "internal.h"

typedef struct {
    const char *name;
    size_t args_size;
    vk_outcome (*call)(const vk_backend *backend, vk_launch *launch, const void *args);
} kernel;

static vk_outcome attempt(const kernel *k, const vk_tensor *on, vk_launch *launch, const void *args) {
    vk_context *ctx = on->ctx;
    bool timed = ctx->workbench.profile && !vk_is_recording(ctx);
    if (timed && !vk_profile_open(on, k->name)) return VK_FAILED;
    vk_outcome outcome = k->call(ctx->devices[on->device].backend, launch, args);
    if (timed && !vk_profile_close(ctx, outcome, vk_cost_of(k->name, args, on))) return VK_FAILED;
    bool finished = outcome == VK_FAILED || on->device == VK_CPU;
    return finished && !vk_device_ok(ctx, on->device, launch->error) ? VK_FAILED : outcome;
}

static vk_outcome run(const kernel *k, const vk_tensor *on, const void *args) {
    vk_context *ctx = on->ctx;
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
