/* The part of vlakern.h for capture, timing and users' kernels. */
#ifndef VLAKERN_WORKBENCH_H
#define VLAKERN_WORKBENCH_H

/* A function to capture or fuse. It returns false if it failed. */
typedef bool (*vk_body)(void *data);

/* For work that cannot be deferred: false inside a capture or a fusion, with an error that names `what`. */
bool vk_check_eager(vk_context *ctx, const char *what);

/* ---- Capture ---- */

typedef struct vk_capture vk_capture;

/* Runs `body` once and, if it used the GPU, again to record it as a CUDA graph; older tensors keep their values.
 * Each replay reads the `arguments`, which the body may not write, and refills the tensors that its last run left.
 * The capture retains the storage that it uses, except memory given to vk_wrap. Free it before its context. */
vk_capture *vk_capture_new(vk_context *ctx, vk_body body, void *data, const vk_tensor *const *arguments, int64_t count);
/* Replays the graph or, where there is none, runs `body` under the same rules. */
bool vk_capture_run(vk_capture *capture, vk_body body, void *data);
void vk_capture_free(vk_capture *capture);

/* ---- Kernels compiled at run time, by NVRTC ---- */

enum { VK_SOURCE_NAMES = 2, VK_NAME_SIZE = 64, VK_MAX_PARAMETERS = 64 };

typedef struct {
    const char *text;
    const char *const *flags;
    int flag_count;
    const char *names[VK_SOURCE_NAMES]; /* C++ names of kernels whose symbols are wanted, or NULL */
} vk_source;

typedef struct {
    char *log, *image; /* there is no image if the source has errors */
    size_t image_bytes;
    char *symbols[VK_SOURCE_NAMES];
} vk_compiled;

/* All that decides a source's image, besides the source itself. It loads no compiler. */
bool vk_describe_compiler(vk_context *ctx, char *text, size_t size);
/* For the GPU, or for sm_80 where there is none. */
vk_compiled *vk_compile(vk_context *ctx, const vk_source *source);
void vk_compiled_free(vk_compiled *compiled);

typedef enum { VK_BY_VALUE, VK_READS, VK_WRITES } vk_access;

typedef struct {
    char name[VK_NAME_SIZE], declared[VK_NAME_SIZE];
    vk_access access;
    vk_dtype dtype;      /* VK_DTYPE_COUNT for a pointer to any type, and VK_INT64 for an integer of any size */
    int alignment;       /* of a pointer */
    int64_t least, most; /* of an integer */
} vk_parameter;

typedef struct {
    int64_t grid[3], block[3], shared;
    double flops; /* for profiles */
} vk_launch_options;

typedef struct vk_program vk_program;

vk_program *vk_program_new(vk_context *ctx, const char *name, const void *image, size_t image_bytes, const char *symbol,
                           const vk_parameter *parameters, int count);
void vk_program_free(vk_program *program);
/* Takes a contiguous tensor for each pointer, and a plain number for each other parameter. */
bool vk_program_launch(vk_program *program, const vk_tensor *const *arguments, int count,
                       const vk_launch_options *options);

/* ---- Fusing ---- */

typedef struct vk_fuser vk_fuser;
/* Returns a program, with the symbol "fused", that outlives the fuser's last run; NULL if it failed. */
typedef vk_program *(*vk_fuse_compiler)(void *data, const char *source);

/* A fuser remembers the kernels that its runs have needed. */
vk_fuser *vk_fuser_new(vk_context *ctx);
void vk_fuser_free(vk_fuser *fuser);
/* Runs a body of elementwise ops. On the GPU only the tensors that it leaves alive are computed, in one kernel for each
 * shape; until this returns, vk_data of a result is not memory. */
bool vk_fuser_run(vk_fuser *fuser, vk_body body, vk_fuse_compiler compile, void *data);
bool vk_is_fusing(const vk_context *ctx);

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
    int64_t registers, shared, local; /* of a thread, a block and a thread; memory is in bytes */
    double occupancy;                 /* the share of a multiprocessor's threads that these let it hold */
} vk_kernel_usage;

typedef struct {
    char op[VK_NAME_SIZE], kernel[VK_NAME_SIZE];
    int64_t call; /* the kernels of one op share it */
    vk_shape shape;
    vk_dtype dtype;
    vk_device device;
    vk_cost cost;
    double seconds;
    vk_launch_options launch; /* these two are 0 except for a program */
    vk_kernel_usage usage;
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
