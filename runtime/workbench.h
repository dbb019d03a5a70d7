/* A context's state for capture, timing and checking, and the points where the rest of the runtime meets them. */
#ifndef VK_WORKBENCH_H
#define VK_WORKBENCH_H

#include "backend.h"

typedef struct vk_trial vk_trial;

typedef struct {
    vk_trial *trial;     /* NULL outside a capture */
    vk_profile *profile; /* NULL outside a profile */
} vk_workbench;

/* ---- timing.c: a profile's record of one kernel. It is dropped unless the kernel is done. ---- */

bool vk_profile_open(const vk_tensor *on, const char *kernel);
bool vk_profile_close(vk_context *ctx, vk_outcome outcome, vk_cost cost);

/* ---- cost.c ---- */

/* `args` is the named kernel's struct. */
vk_cost vk_cost_of(const char *kernel, const void *args, const vk_tensor *on);

#endif
