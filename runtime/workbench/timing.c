/* Moments on a device's clock, and profiles made of them. */
#include <stdio.h>
#include <stdlib.h>

#include "ops/ops.h"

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
    vk_moment begin, end;
} record;

struct vk_profile {
    vk_context *ctx;
    vk_profile_entry next; /* holds the label and number of the present call */
    vk_list records;
};

vk_profile *vk_profile_new(vk_context *ctx) {
    if (ctx->workbench.profile) return vk_refuse(ctx, "another profile is running");
    vk_profile *profile = vk_check_eager(ctx, "timing") ? vk_host_allocate(ctx, sizeof *profile) : NULL;
    if (!profile) return NULL;
    *profile = (vk_profile){ctx};
    return ctx->workbench.profile = profile;
}

void vk_profile_free(vk_profile *profile) {
    if (!profile) return;
    VK_EACH (record, kernel, &profile->records) {
        drop(&kernel->begin);
        drop(&kernel->end);
    }
    profile->ctx->workbench.profile = NULL;
    free(profile->records.items);
    free(profile);
}

void vk_profile_label(vk_context *ctx, const char *op) {
    vk_profile *profile = ctx->workbench.profile;
    if (!profile) return;
    snprintf(profile->next.op, sizeof profile->next.op, "%s", op);
    profile->next.call++;
}

bool vk_is_profiling(const vk_context *ctx) { return ctx->workbench.profile && !vk_is_recording(ctx); }

bool vk_profile_open(const vk_tensor *on, const char *kernel) {
    vk_profile *profile = on->ctx->workbench.profile;
    record *fresh = VK_APPEND(on->ctx, &profile->records, record);
    if (!fresh) return false;
    fresh->entry = profile->next;
    snprintf(fresh->entry.kernel, sizeof fresh->entry.kernel, "%s", kernel);
    fresh->entry.shape = on->shape;
    fresh->entry.dtype = on->dtype;
    fresh->entry.device = on->device;
    if (take(&fresh->begin, on->ctx, on->device, true)) return true;
    profile->records.count--;
    return false;
}

static record *record_at(const vk_profile *profile, int64_t position) {
    return (record *)profile->records.items + position;
}

bool vk_profile_close(vk_context *ctx, vk_outcome outcome, vk_cost cost) {
    vk_profile *profile = ctx->workbench.profile;
    record *last = record_at(profile, profile->records.count - 1);
    last->entry.cost = cost;
    if (outcome == VK_DONE && take(&last->end, ctx, last->begin.device, false)) return true;
    drop(&last->begin);
    profile->records.count--;
    return outcome != VK_DONE;
}

vk_profile_entry *vk_profile_last(const vk_context *ctx) {
    const vk_profile *profile = ctx->workbench.profile;
    return vk_is_profiling(ctx) ? &record_at(profile, profile->records.count - 1)->entry : NULL;
}

int64_t vk_profile_count(const vk_profile *profile) { return profile->records.count; }

bool vk_profile_read(const vk_profile *profile, int64_t position, vk_profile_entry *entry) {
    const record *found = record_at(profile, position);
    *entry = found->entry;
    return vk_elapsed(&found->begin, &found->end, &entry->seconds);
}
