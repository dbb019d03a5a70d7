/* A context's state for capture, timing and checking, and the points where the rest of the runtime meets them. */
#ifndef VK_WORKBENCH_H
#define VK_WORKBENCH_H

#include "backend.h"

struct vk_storage;
typedef struct vk_trial vk_trial;
typedef struct vk_fusion vk_fusion;

typedef struct {
    vk_trial *trial;     /* NULL outside a capture */
    vk_fusion *fusion;   /* NULL outside a fused function */
    vk_profile *profile; /* NULL outside a profile */
    bool poison;
    int64_t allocations_to_failure; /* 0 for never */
    bool keep_failing;
} vk_workbench;

/* ---- capture.c. False means that an error is recorded. ---- */

/* Comes before each write to a tensor that the op did not make. */
bool vk_note_write(const vk_tensor *t);
/* Inside a capture, comes before each use of the addresses among `words`. */
bool vk_trial_uses(vk_context *ctx, vk_device device, const void *words, size_t bytes);
bool vk_same_elements(const vk_tensor *a, const vk_tensor *b);
bool vk_is_recording(const vk_context *ctx);
struct vk_storage *vk_recorded_storage(vk_context *ctx, size_t bytes);

/* ---- fuse.c ---- */

/* Takes an elementwise op, before its axes are merged. It declines those that must run now. */
vk_outcome vk_fuse_map(const vk_tensor *out, const vk_tensor *const *in, const vk_map_args *args);
/* Inside a fused function, is told of each new storage. */
bool vk_fuse_storage(vk_context *ctx, struct vk_storage *storage, size_t bytes);

/* ---- program.c ---- */

/* Fills in the function, and launches with no checks. */
bool vk_program_run(vk_program *program, const vk_tensor *on, vk_program_args *args);
/* A number as a kernel's parameter of float32, float64 or any integer type. */
uint64_t vk_number_word(vk_number number, vk_dtype dtype);

/* ---- timing.c: a profile's record of one kernel. It is dropped unless the kernel is done. ---- */

bool vk_is_profiling(const vk_context *ctx);
bool vk_profile_open(const vk_tensor *on, const char *kernel);
bool vk_profile_close(vk_context *ctx, vk_outcome outcome, vk_cost cost);
/* The entry of the kernel that was just done, or NULL where it was not timed. */
vk_profile_entry *vk_profile_last(const vk_context *ctx);

/* ---- cost.c ---- */

/* `args` is the named kernel's struct. */
vk_cost vk_cost_of(const char *kernel, const void *args);

#endif
