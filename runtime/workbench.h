/* A context's state for capture, timing and checking, and the points where the rest of the runtime meets them. */
#ifndef VK_WORKBENCH_H
#define VK_WORKBENCH_H

#include "backend.h"

typedef struct vk_trial vk_trial;
typedef struct vk_profile vk_profile;

typedef struct {
    vk_trial *trial;     /* NULL outside a capture */
    vk_profile *profile; /* NULL outside a profile */
} vk_workbench;

#endif
