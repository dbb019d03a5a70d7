/* Calling a back end's kernel: its scratch, its refusal and its errors. */
#include "internal.h"

typedef struct {
    vk_context *ctx;
    vk_device device;
    vk_launch launch;
    vk_storage *scratch;
} kernel_call;

static kernel_call begin_call(const vk_tensor *on) {
    vk_context *ctx = on->ctx;
    vk_launch launch = {.queue = ctx->devices[on->device].queue, .portable = ctx->kernels != VK_KERNELS_BEST};
    return (kernel_call){.ctx = ctx, .device = on->device, .launch = launch};
}

static bool grant_scratch(kernel_call *call) {
    call->scratch = vk_storage_new(call->ctx, call->device, call->launch.scratch_taken);
    if (!call->scratch) return false;
    call->launch.scratch = call->scratch->data;
    call->launch.scratch_taken = 0;
    return true;
}

/* Scratch can go back to the pool at once: whatever takes it next is queued behind this kernel. */
static vk_outcome end_call(kernel_call *call, vk_outcome outcome) {
    if (call->scratch) vk_storage_release(call->ctx, call->scratch);
    if (outcome == VK_NEEDS_SCRATCH) return VK_FAILED;
    bool finished = outcome == VK_FAILED || call->device == VK_CPU;
    return finished && !vk_device_ok(call->ctx, call->device, call->launch.error) ? VK_FAILED : outcome;
}

#define DEFINE_RUN(name, fused)                                                                               \
    vk_outcome vk_run_##name(const vk_tensor *on, const vk_##name##_args *args) {                             \
        const vk_backend *backend = on->ctx->devices[on->device].backend;                                     \
        if (!backend->name || ((fused) && on->ctx->kernels == VK_KERNELS_PLAIN)) return VK_DECLINED;          \
        kernel_call call = begin_call(on);                                                                    \
        vk_outcome outcome = backend->name(&call.launch, args);                                               \
        if (outcome == VK_NEEDS_SCRATCH && grant_scratch(&call)) outcome = backend->name(&call.launch, args); \
        return end_call(&call, outcome);                                                                      \
    }
#define DEFINE_PLAIN_RUN(name) DEFINE_RUN(name, false)
#define DEFINE_FUSED_RUN(name) DEFINE_RUN(name, true)
VK_REQUIRED_KERNELS(DEFINE_PLAIN_RUN)
VK_FUSED_KERNELS(DEFINE_FUSED_RUN)
