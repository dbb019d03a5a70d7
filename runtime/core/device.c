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

#define USE_THE_CPU "; VLAKERN_DEVICE=cpu runs without the GPU"

/* The driver is asked itself, so that a machine with no GPU never loads cuBLAS. Its calls return 0 for success. */
static void *driver_function(const char *name) {
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY);
    return driver ? dlsym(driver, name) : NULL;
}
#define DRIVER(name, ...) ((int (*)(__VA_ARGS__))driver_function(#name))

/* NULL means that there is a GPU, though it may not work. */
static const char *why_no_gpu(void) {
    enum { STUB_LIBRARY = 34, NO_DEVICE = 100 };
    if (!VK_CUDA_MAJOR) return NO_CUDA;
    if (!driver_function("cuInit")) return "there is no NVIDIA driver (libcuda.so.1)";
    int status = DRIVER(cuInit, unsigned)(0);
    return status == NO_DEVICE || status == STUB_LIBRARY ? "no GPU is visible" : NULL;
}

bool vk_has_device(vk_device device) { return device == VK_CPU || !why_no_gpu(); }

int vk_card_count(void) {
    int count = 0;
    return why_no_gpu() || DRIVER(cuDeviceGetCount, int *)(&count) ? 0 : count;
}

static const char *driver_error(int status) {
    enum { OUT_OF_MEMORY = 2, DRIVER_MISMATCH = 803 };
    if (status == OUT_OF_MEMORY) return "out of memory, as under ulimit -v";
    if (status == DRIVER_MISMATCH) return "its library and kernel module differ, as after an update with no reboot";
    const char *text = NULL;
    DRIVER(cuGetErrorString, int, const char **)(status, &text);
    return text ? text : "unknown error";
}

/* A GPU that cannot be used is an error, not a silent turn to the far slower CPU. */
static bool check_gpu(vk_context *ctx, int number) {
    enum { MEMORY_POOLS_SUPPORTED = 115 };
    const char *absence = why_no_gpu();
    if (absence) return vk_fail(ctx, VK_DEVICE_FAILED, "cuda is not available: %s", absence);
    int version = 0, card = 0, has_pools = 0, status = DRIVER(cuInit, unsigned)(0);
    if (!status) status = DRIVER(cuDriverGetVersion, int *)(&version);
    if (!status && version / 1000 < VK_CUDA_MAJOR)
        return vk_fail(ctx, VK_DEVICE_FAILED,
                       "cuda did not start: the NVIDIA driver is for CUDA %d.%d, and this build needs %d; update the "
                       "driver, or build with an older toolkit" USE_THE_CPU,
                       version / 1000, version % 1000 / 10, VK_CUDA_MAJOR);
    if (!status &&
        !vk_require(ctx, number >= 0 && number < vk_card_count(),
                    "there is no cuda:%d: the visible cards are cuda:0 to cuda:%d", number, vk_card_count() - 1))
        return false;
    if (!status) status = DRIVER(cuDeviceGet, int *, int)(&card, number);
    if (!status) status = DRIVER(cuDeviceGetAttribute, int *, int, int)(&has_pools, MEMORY_POOLS_SUPPORTED, card);
    if (status)
        return vk_fail(ctx, VK_DEVICE_FAILED, "cuda did not start: the NVIDIA driver gave error %d (%s)" USE_THE_CPU,
                       status, driver_error(status));
    return has_pools || vk_fail(ctx, VK_DEVICE_FAILED,
                                "cuda did not start: the card has no memory pools (cudaMallocAsync), as on some "
                                "virtual GPUs" USE_THE_CPU);
}

bool vk_use_card(vk_context *ctx, int card) {
    if (card == ctx->card && card >= 0) return true;
    if (!vk_require(ctx, !ctx->devices[VK_CUDA].backend,
                    "cuda:%d is in use, so cuda:%d cannot be: each card needs a Lua state or context of its own",
                    ctx->card, card) ||
        !check_gpu(ctx, card))
        return false;
    ctx->card = card;
    return true;
}

bool vk_find_device(vk_context *ctx, const char *name, vk_device *device) {
    enum { MOST_DIGITS = 4 };
    *device = strcmp(name, "cpu") == 0 ? VK_CPU : VK_CUDA;
    if (strcmp(name, vk_device_name(*device)) == 0) return true;
    const char *number = strncmp(name, "cuda:", 5) == 0 ? name + 5 : "";
    size_t digits = strspn(number, "0123456789");
    return vk_require(ctx, digits && digits <= MOST_DIGITS && !number[digits],
                      "device must be cpu or cuda, got '%.40s' (cuda:N names a card)", name) &&
           vk_use_card(ctx, (int)strtol(number, NULL, 10));
}

/* The CUDA library lies beside this one. It is never unloaded, as other contexts may be using it. */
const vk_backend *vk_load_cuda(vk_context *ctx) {
    if (!VK_CUDA_MAJOR) return vk_fail(ctx, VK_DEVICE_FAILED, NO_CUDA);
    char folder[PATH_MAX] = "", path[PATH_MAX + 32];
    Dl_info self;
    void *own = dladdr(&vk_cpu_backend, &self) ? dlopen(self.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    if (own) dlinfo(own, RTLD_DI_ORIGIN, folder);
    snprintf(path, sizeof path, "%s/libvlakern_cuda.so", folder);
    void *library = dlopen(path, RTLD_NOW);
    const vk_backend *backend = library ? dlsym(library, "vk_cuda_backend") : NULL;
    return backend ? backend
                   : vk_fail(ctx, VK_DEVICE_FAILED, "the CUDA back end did not load: %s" USE_THE_CPU, dlerror());
}

vk_device_state *vk_open_device(vk_context *ctx, vk_device device) {
    vk_device_state *state = &ctx->devices[device];
    if (state->backend) return state;
    /* VLAKERN_DEVICE may name the card. */
    vk_device unused;
    if (device == VK_CUDA && ctx->card < 0 && !vk_default_device(ctx, &unused)) return NULL;
    if (device == VK_CUDA && ctx->card < 0 && !vk_use_card(ctx, 0)) return NULL;
    const vk_backend *backend = device == VK_CUDA ? vk_load_cuda(ctx) : &vk_cpu_backend;
    if (!backend) return NULL;
    const char *error = backend->open(&state->queue, ctx->card);
    if (error)
        return vk_fail(ctx, VK_DEVICE_FAILED, "%s did not start: %s%s", vk_device_name(device), error,
                       device == VK_CUDA ? USE_THE_CPU : "");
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
        bool cuda = strncmp(name, "cuda:", 5) == 0 || strcmp(name, "cuda") == 0;
        if (!vk_require(ctx, cuda || strcmp(name, "cpu") == 0,
                        "VLAKERN_DEVICE must be cpu or cuda, got '%s' (cuda:N names a card)", name))
            return false;
        /* A card that the program chose comes before the environment's. */
        if (!vk_find_device(ctx, cuda && ctx->card >= 0 ? "cuda" : name, device)) return false;
        ctx->default_device = *device;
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
    if (fault.op_name && strcmp(fault.op_name, VK_NEGATIVE_MASK) == 0)
        return vk_refuse(ctx,
                         "%s has a negative value: a mask is 0 where a key is hidden and 1 elsewhere, and one that is "
                         "to be added goes in bias",
                         device == VK_CPU ? "mask" : "an earlier " VK_NEGATIVE_MASK);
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
