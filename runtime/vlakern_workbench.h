/* The part of vlakern.h for capture, timing and users' kernels. */
#ifndef VLAKERN_WORKBENCH_H
#define VLAKERN_WORKBENCH_H

/* ---- Capture ---- */

typedef struct vk_capture vk_capture;
/* Returns false if it failed. */
typedef bool (*vk_capture_body)(void *data);

/* Runs `body` once and, if it used the GPU, again to record it as a CUDA graph; older tensors keep their values.
 * Each replay reads the `arguments`, which the body may not write, and refills the tensors that its last run left.
 * The capture retains the storage that it uses, except memory given to vk_wrap. Free it before its context. */
vk_capture *vk_capture_new(vk_context *ctx, vk_capture_body body, void *data, const vk_tensor *const *arguments,
                           int64_t count);
/* Replays the graph or, where there is none, runs `body` under the same rules. */
bool vk_capture_run(vk_capture *capture, vk_capture_body body, void *data);
void vk_capture_free(vk_capture *capture);
/* For work that cannot be deferred: false inside a capture, with an error that names `what`. */
bool vk_check_eager(vk_context *ctx, const char *what);

/* ---- Testing ---- */

/* While it is on, new memory has every bit set, which is NaN in each floating type. Returns the previous setting. */
bool vk_poison_allocations(vk_context *ctx, bool poison);
/* Makes the nth allocation from now fail, and perhaps all later ones; 0 stops it. Returns what the last count had left.
 */
int64_t vk_fail_allocation(vk_context *ctx, int64_t nth, bool keep_failing);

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
