/* Finding, opening and waiting for devices. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core.h"

extern const vk_backend vk_cpu_backend;

#define NO_CUDA "this build has no CUDA (nvcc was not found)"

const char *vk_device_name(vk_device device) { return device == VK_CUDA ? "cuda" : "cpu"; }

/* Asks the driver itself, so that a machine with no GPU never loads cuBLAS. NULL means that there is one. */
static const char *why_no_gpu(void) {
    enum { CUDA_ERROR_STUB_LIBRARY = 34, CUDA_ERROR_NO_DEVICE = 100 };
    if (!VK_WITH_CUDA) return NO_CUDA;
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY);
    int (*initialize)(unsigned) = NULL;
    if (driver) *(void **)&initialize = dlsym(driver, "cuInit");
    if (!initialize) return "there is no NVIDIA driver (libcuda.so.1)";
    int status = initialize(0);
    return status == CUDA_ERROR_NO_DEVICE || status == CUDA_ERROR_STUB_LIBRARY ? "no GPU is visible" : NULL;
}

bool vk_has_device(vk_device device) { return device == VK_CPU || !why_no_gpu(); }

/* The CUDA library lies beside this one. It is never unloaded, as other contexts may be using it. */
const vk_backend *vk_load_cuda(vk_context *ctx) {
    if (!VK_WITH_CUDA) return vk_fail(ctx, VK_DEVICE_FAILED, NO_CUDA);
    char folder[PATH_MAX] = "", path[PATH_MAX + 32];
    Dl_info self;
    void *own = dladdr(&vk_cpu_backend, &self) ? dlopen(self.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    if (own) dlinfo(own, RTLD_DI_ORIGIN, folder);
    snprintf(path, sizeof path, "%s/libvlakern_cuda.so", folder);
    void *library = dlopen(path, RTLD_NOW);
    const vk_backend *backend = library ? dlsym(library, "vk_cuda_backend") : NULL;
    return backend ? backend : vk_fail(ctx, VK_DEVICE_FAILED, "the CUDA back end did not load: %s", dlerror());
}

vk_device_state *vk_open_device(vk_context *ctx, vk_device device) {
    vk_device_state *state = &ctx->devices[device];
    if (state->backend) return state;
    const char *absence = device == VK_CUDA ? why_no_gpu() : NULL;
    if (absence) return vk_fail(ctx, VK_DEVICE_FAILED, "cuda is not available: %s", absence);
    const vk_backend *backend = device == VK_CUDA ? vk_load_cuda(ctx) : &vk_cpu_backend;
    if (!backend) return NULL;
    const char *error = backend->open(&state->queue);
    if (error) return vk_fail(ctx, VK_DEVICE_FAILED, "%s did not start: %s", vk_device_name(device), error);
    state->backend = backend;
    const char *exact = getenv("VLAKERN_EXACT_BLOCKS");
    state->pool.exact = exact && strcmp(exact, "1") == 0;
    if (state->pool.stats.limit == SIZE_MAX) vk_memory_limit(ctx, device, 0);
    return state;
}

void vk_close_device(vk_context *ctx, vk_device device) {
    vk_device_state *state = &ctx->devices[device];
    if (!state->backend) return;
    vk_memory_trim(ctx, device);
    state->backend->close(state->queue);
    state->backend = NULL;
}

bool vk_default_device(vk_context *ctx, vk_device *device) {
    if (ctx->default_device == VK_DEVICE_COUNT) {
        const char *name = getenv("VLAKERN_DEVICE");
        if (!name || !*name) name = vk_has_device(VK_CUDA) ? "cuda" : "cpu";
        bool cuda = strcmp(name, "cuda") == 0;
        if (!vk_require(ctx, cuda || strcmp(name, "cpu") == 0, "VLAKERN_DEVICE must be cpu or cuda, got '%s'", name))
            return false;
        ctx->default_device = cuda ? VK_CUDA : VK_CPU;
    }
    *device = ctx->default_device;
    return true;
}

const char *vk_describe_device(vk_context *ctx, vk_device device) {
    vk_device_state *state = vk_open_device(ctx, device);
    return state ? state->backend->describe(state->queue) : NULL;
}

bool vk_device_ok(vk_context *ctx, vk_device device, const char *error) {
    if (error) {
        if (strcmp(error, VK_NO_ROOM) == 0) vk_fail_for_room(ctx, device);
        else vk_fail(ctx, VK_DEVICE_FAILED, "%s failed: %s", vk_device_name(device), error);
        return false;
    }
    vk_device_state *state = &ctx->devices[device];
    vk_fault fault = state->backend->take_fault(state->queue);
    return vk_require(ctx, !fault.op_name, "%s%s needs indices from 1 to %lld, got %lld",
                      device == VK_CPU ? "" : "an earlier ", fault.op_name, (long long)fault.size,
                      (long long)fault.index);
}

bool vk_upload(const vk_tensor *t, const void *host) {
    vk_context *ctx = t->ctx;
    const struct vk_capture_hooks *capture = &ctx->observer.capture;
    if (capture->use && !(capture->use(ctx, VK_CPU, &host, sizeof host) && capture->use(ctx, t->device, NULL, 0)))
        return false;
    const vk_device_state *state = &ctx->devices[t->device];
    const char *error = vk_numel(t) ? state->backend->upload(state->queue, t->data, host, vk_byte_count(t)) : NULL;
    return !error || vk_device_ok(ctx, t->device, error);
}

bool vk_download(const vk_tensor *t, void *host) {
    if (!vk_check_eager(t->ctx, "a read to the host")) return false;
    const vk_device_state *state = &t->ctx->devices[t->device];
    return vk_device_ok(t->ctx, t->device,
                        vk_numel(t) ? state->backend->download(state->queue, host, t->data, vk_byte_count(t))
                                    : state->backend->synchronize(state->queue));
}

bool vk_synchronize(vk_context *ctx) {
    if (!vk_check_eager(ctx, "a wait for the device")) return false;
    vk_device_state *state = &ctx->devices[VK_CUDA];
    return !state->backend || vk_device_ok(ctx, VK_CUDA, state->backend->synchronize(state->queue));
}
