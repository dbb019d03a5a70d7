/* A context's life, its error and its settings. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "core.h"

vk_context *vk_context_new(void) {
    vk_context *ctx = calloc(1, sizeof *ctx);
    if (!ctx) return NULL;
    ctx->ring.older = ctx->ring.newer = &ctx->ring;
    ctx->next_serial = 1;
    ctx->default_device = VK_DEVICE_COUNT;
    ctx->card = -1;
    for (vk_device device = 0; device < VK_DEVICE_COUNT; device++) vk_memory_limit(ctx, device, 0);
    if (vk_open_device(ctx, VK_CPU)) return ctx;
    free(ctx);
    return NULL;
}

void vk_context_free(vk_context *ctx) {
    if (!ctx) return;
    while (ctx->ring.older != &ctx->ring) vk_free(ctx->ring.older);
    for (vk_device device = 0; device < VK_DEVICE_COUNT; device++) vk_close_device(ctx, device);
    free(ctx);
}

void *vk_fail(vk_context *ctx, vk_status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(ctx->error, sizeof ctx->error, format, arguments);
    va_end(arguments);
    ctx->status = status;
    return NULL;
}

vk_status vk_last_status(const vk_context *ctx) { return ctx->status; }

const char *vk_error(const vk_context *ctx) { return ctx->error; }

void vk_seed(vk_context *ctx, uint64_t seed) {
    ctx->seed = seed;
    ctx->draws = 0;
}

vk_kernel_choice vk_use_kernels(vk_context *ctx, vk_kernel_choice choice) {
    vk_kernel_choice previous = ctx->kernels;
    ctx->kernels = choice;
    return previous;
}

bool vk_is_fusing(const vk_context *ctx) { return ctx->observer.fuse.fusion != NULL; }

bool vk_check_eager(vk_context *ctx, const char *what) {
    return vk_require(ctx, !ctx->observer.capture.trial && !vk_is_fusing(ctx), "%s cannot run inside %s", what,
                      vk_is_fusing(ctx) ? "vk.fuse" : "vk.capture");
}
