/* Moments on a device's clock, and profiles made of them. */
#include <stdio.h>
#include <stdlib.h>

#include "internal.h"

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
    vk_moment *moment = malloc(sizeof *moment);
    if (!moment) return vk_fail(ctx, VK_OUT_OF_MEMORY, "out of memory for a timer");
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
    record *records;
    int64_t count, capacity;
};

vk_profile *vk_profile_new(vk_context *ctx) {
    if (ctx->workbench.profile) return vk_refuse(ctx, "another profile is running");
    vk_profile *profile = calloc(1, sizeof *profile);
    if (!profile) return vk_fail(ctx, VK_OUT_OF_MEMORY, "out of memory for a profile");
    profile->ctx = ctx;
    return ctx->workbench.profile = profile;
}

void vk_profile_free(vk_profile *profile) {
    if (!profile) return;
    for (int64_t i = 0; i < profile->count; i++) {
        drop(&profile->records[i].begin);
        drop(&profile->records[i].end);
    }
    profile->ctx->workbench.profile = NULL;
    free(profile->records);
    free(profile);
}

void vk_profile_label(vk_context *ctx, const char *op) {
    vk_profile *profile = ctx->workbench.profile;
    if (!profile) return;
    snprintf(profile->next.op, sizeof profile->next.op, "%s", op);
    profile->next.call++;
}

bool vk_profile_open(const vk_tensor *on, const char *kernel) {
    vk_profile *profile = on->ctx->workbench.profile;
    if (profile->count == profile->capacity) {
        int64_t capacity = 2 * profile->capacity + 64;
        record *records = realloc(profile->records, (size_t)capacity * sizeof *records);
        if (!records) return vk_fail(on->ctx, VK_OUT_OF_MEMORY, "out of memory for a profile");
        profile->records = records;
        profile->capacity = capacity;
    }
    record *fresh = &profile->records[profile->count];
    fresh->entry = profile->next;
    snprintf(fresh->entry.kernel, sizeof fresh->entry.kernel, "%s", kernel);
    fresh->entry.shape = on->shape;
    fresh->entry.dtype = on->dtype;
    fresh->entry.device = on->device;
    return take(&fresh->begin, on->ctx, on->device, true);
}

bool vk_profile_close(vk_context *ctx, vk_outcome outcome, vk_cost cost) {
    vk_profile *profile = ctx->workbench.profile;
    record *last = &profile->records[profile->count];
    last->entry.cost = cost;
    bool timed = outcome == VK_DONE && take(&last->end, ctx, last->begin.device, false);
    if (timed) profile->count++;
    else drop(&last->begin);
    return timed || outcome != VK_DONE;
}

int64_t vk_profile_count(const vk_profile *profile) { return profile->count; }

bool vk_profile_read(const vk_profile *profile, int64_t position, vk_profile_entry *entry) {
    const record *found = &profile->records[position];
    *entry = found->entry;
    return vk_elapsed(&found->begin, &found->end, &entry->seconds);
}
