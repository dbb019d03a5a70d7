/* The part of vlakern.h for capture, timing and users' kernels. */
#ifndef VLAKERN_WORKBENCH_H
#define VLAKERN_WORKBENCH_H

/* ---- Timing ---- */

typedef struct vk_moment vk_moment;
typedef struct vk_profile vk_profile;

/* When the work queued so far ends: by the GPU's clock once the context has used the GPU, else by the host's. */
vk_moment *vk_moment_new(vk_context *ctx);
void vk_moment_free(vk_moment *moment);
/* Waits for `to`. */
bool vk_elapsed(const vk_moment *from, const vk_moment *to, double *seconds);

/* The least that a kernel must move and compute. Only products count as arithmetic. */
typedef struct {
    double bytes, flops;
} vk_cost;

typedef struct {
    char op[64], kernel[64];
    int64_t call; /* the kernels of one op share it */
    vk_shape shape;
    vk_dtype dtype;
    vk_device device;
    vk_cost cost;
    double seconds;
} vk_profile_entry;

/* Times every kernel until the profile is freed. A context has one at a time. */
vk_profile *vk_profile_new(vk_context *ctx);
void vk_profile_free(vk_profile *profile);
/* Names the op that the next kernels belong to. It does nothing outside a profile. */
void vk_profile_label(vk_context *ctx, const char *op);
int64_t vk_profile_count(const vk_profile *profile);
/* Waits for that kernel. */
bool vk_profile_read(const vk_profile *profile, int64_t position, vk_profile_entry *entry);

#endif
