/* Moments on a device's clock, and profiles made of them. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "workbench.h"

struct vk_moment {
    vk_context *ctx;
    vk_device device;
    vk_stamp stamp;
};

static bool take(vk_moment *moment, vk_context *ctx, vk_device device, bool lead_in) {
    *moment = (vk_moment){ctx, device};
    const vk_device_state *state = vk_open_device(ctx, device);
    if (!state) return false;
    const char *error = state->backend->stamp(state->queue, lead_in, &moment->stamp);
    return !error || vk_device_ok(ctx, device, error);
}

static void drop(const vk_moment *moment) {
    const vk_device_state *state = &moment->ctx->devices[moment->device];
    state->backend->drop_stamp(state->queue, moment->stamp);
}

vk_moment *vk_moment_new(vk_context *ctx) {
    vk_moment *moment = vk_check_eager(ctx, "timing") ? vk_host_allocate(ctx, sizeof *moment) : NULL;
    if (!moment) return NULL;
    if (take(moment, ctx, ctx->devices[VK_CUDA].backend ? VK_CUDA : VK_CPU, false)) return moment;
    free(moment);
    return NULL;
}

void vk_moment_free(vk_moment *moment) {
    if (moment) drop(moment);
    free(moment);
}

bool vk_elapsed(const vk_moment *from, const vk_moment *to, double *seconds) {
    const vk_device_state *state = &to->ctx->devices[to->device];
    return vk_require(to->ctx, from->device == to->device, "the GPU was first used while the clock ran") &&
           vk_device_ok(to->ctx, to->device, state->backend->elapsed(state->queue, from->stamp, to->stamp, seconds));
}

typedef struct {
    vk_profile_entry entry;
    const char *variant;
    vk_moment begin, end;
} record;

struct vk_profile {
    vk_context *ctx;
    vk_profile_entry next; /* holds the label and number of the present call */
    vk_list records;
};

static void describe(vk_profile_entry *entry, const vk_kernel *kernel, const vk_tensor *on, const void *args) {
    snprintf(entry->kernel, sizeof entry->kernel, "%s", kernel->name);
    entry->shape = on->shape;
    entry->dtype = on->dtype;
    entry->device = on->device;
    entry->cost = vk_cost_of(kernel->name, args);
    if (strcmp(kernel->name, "program") != 0) return;
    const vk_program_args *program = args;
    const vk_device_state *gpu = &on->ctx->devices[VK_CUDA];
    entry->launch = program->options;
    entry->usage = gpu->backend->inspect_function(gpu->queue, program->function, &program->options);
}

/* A kernel's record is dropped unless the kernel is done. */
static vk_outcome time_kernel(const vk_kernel *kernel, const vk_tensor *on, vk_launch *launch, const void *args) {
    vk_context *ctx = on->ctx;
    vk_profile *profile = ctx->observer.timing.profile;
    record *fresh = VK_APPEND(ctx, &profile->records, record);
    if (!fresh) return VK_FAILED;
    bool begun = take(&fresh->begin, ctx, on->device, true);
    vk_outcome outcome = begun ? kernel->call(ctx->devices[on->device].backend, launch, args) : VK_FAILED;
    if (outcome == VK_DONE && take(&fresh->end, ctx, on->device, false)) {
        fresh->entry = profile->next;
        fresh->variant = launch->variant ? launch->variant : vk_device_name(on->device);
        describe(&fresh->entry, kernel, on, args);
        return VK_DONE;
    }
    if (begun) drop(&fresh->begin);
    profile->records.count--;
    return outcome == VK_DONE ? VK_FAILED : outcome;
}

vk_profile *vk_profile_new(vk_context *ctx) {
    if (ctx->observer.timing.profile) return vk_refuse(ctx, "another profile is running");
    vk_profile *profile = vk_check_eager(ctx, "timing") ? vk_host_allocate(ctx, sizeof *profile) : NULL;
    if (!profile) return NULL;
    *profile = (vk_profile){ctx};
    ctx->observer.timing = (struct vk_timing_hooks){profile, time_kernel};
    return profile;
}

void vk_profile_free(vk_profile *profile) {
    if (!profile) return;
    VK_EACH (record, kernel, &profile->records) {
        drop(&kernel->begin);
        drop(&kernel->end);
    }
    profile->ctx->observer.timing = (struct vk_timing_hooks){0};
    free(profile->records.items);
    free(profile);
}

void vk_profile_label(vk_context *ctx, const char *op) {
    vk_profile *profile = ctx->observer.timing.profile;
    if (!profile) return;
    snprintf(profile->next.op, sizeof profile->next.op, "%s", op);
    profile->next.call++;
}

static const record *record_at(const vk_profile *profile, int64_t position) {
    return (const record *)profile->records.items + position;
}

int64_t vk_profile_count(const vk_profile *profile) { return profile->records.count; }

bool vk_profile_read(const vk_profile *profile, int64_t position, vk_profile_entry *entry) {
    const record *found = record_at(profile, position);
    *entry = found->entry;
    return vk_elapsed(&found->begin, &found->end, &entry->seconds);
}

const char *vk_profile_variant(const vk_profile *profile, int64_t position) {
    return record_at(profile, position)->variant;
}
