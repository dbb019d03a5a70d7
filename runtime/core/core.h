/* What all of the runtime stands on. These files call nothing in the other folders. */
#ifndef VK_CORE_H
#define VK_CORE_H

#include "backend.h"

/* ---- memory.c ---- */

enum { VK_SIZE_CLASSES = 64 * 8 };

typedef struct vk_storage {
    void *data;
    size_t bytes;
    int size_class; /* -1 for the caller's own memory */
    vk_device device;
    int64_t references;
    struct vk_storage *next_free;
} vk_storage;

typedef struct {
    vk_storage *free_blocks[VK_SIZE_CLASSES];
    vk_memory_stats stats;
    size_t high_water; /* the peak, never reset */
    bool exact;        /* blocks have no slack, in which a memory checker would miss an overrun */
} vk_pool;

vk_storage *vk_storage_new(vk_context *ctx, vk_device device, size_t bytes);
vk_storage *vk_storage_wrap(vk_context *ctx, vk_device device, void *data);
void vk_storage_release(vk_context *ctx, vk_storage *storage);
/* Records that a back end gave VK_NO_ROOM, and makes what room the pool can for the next call. */
void vk_fail_for_room(vk_context *ctx, vk_device device);
/* malloc, with the error recorded. */
void *vk_host_allocate(vk_context *ctx, size_t bytes);
/* As vk_storage_new, but never from a capture's private pool. */
vk_storage *vk_pooled_storage(vk_context *ctx, vk_device device, size_t bytes);

/* An array that grows. It starts as zeros, and its owner frees `items`. */
typedef struct {
    void *items;
    int64_t count, capacity;
} vk_list;

/* Returns the new item, zeroed, or NULL with the error recorded. */
void *vk_list_append(vk_context *ctx, vk_list *list, size_t item_size);
#define VK_APPEND(ctx, list, type) ((type *)vk_list_append(ctx, list, sizeof(type)))
#define VK_EACH(type, item, list) \
    for (__typeof__(type) *item = (list)->items; item && item < (type *)(list)->items + (list)->count; item++)

/* ---- The observer ---- */

typedef struct {
    const char *name;
    size_t args_size;
    vk_outcome (*call)(const vk_backend *backend, vk_launch *launch, const void *args);
} vk_kernel;

/* How the workbench watches a context. Each tool fills its part while it runs, and leaves zeros there when it ends.
 * A hook that fails has recorded its error. */
typedef struct {
    struct vk_capture_hooks {
        struct vk_trial *trial;
        /* Comes before each use of the addresses among `words`. */
        bool (*use)(vk_context *ctx, vk_device device, const void *words, size_t bytes);
        /* Comes before each write to a tensor that the op did not make. */
        bool (*write)(const vk_tensor *t);
        /* Stands in for the GPU's pool. It is set just while the queue is being recorded, and cannot be waited for. */
        vk_storage *(*recorded_storage)(vk_context *ctx, size_t bytes);
    } capture;
    struct vk_fuse_hooks {
        struct vk_fusion *fusion;
        /* Is told of each new storage. */
        bool (*storage)(vk_context *ctx, vk_storage *storage, size_t bytes);
        /* Takes an elementwise op, before its axes are merged. It declines those that must run now. */
        vk_outcome (*map)(const vk_tensor *out, const vk_tensor *const *in, const vk_map_args *args);
    } fuse;
    struct vk_timing_hooks {
        vk_profile *profile;
        /* Makes the kernel's call, unless that is only being recorded. */
        vk_outcome (*call)(const vk_kernel *kernel, const vk_tensor *on, vk_launch *launch, const void *args);
    } timing;
} vk_observer;

/* ---- context.c, device.c ---- */

struct vk_tensor {
    vk_context *ctx;
    vk_storage *storage; /* NULL for a plain number */
    char *data;
    vk_dtype dtype;
    vk_device device;
    vk_shape shape;
    int64_t stride[VK_MAX_RANK];
    vk_number number;
    uint64_t serial; /* 0 once kept */
    vk_tensor *older, *newer;
};

typedef struct {
    const vk_backend *backend; /* NULL until first use */
    void *queue;
    vk_pool pool;
} vk_device_state;

struct vk_context {
    vk_status status;
    char error[640];
    vk_tensor ring; /* the head of a circular list of all tensors, in order of serial */
    uint64_t next_serial;
    vk_device_state devices[VK_DEVICE_COUNT];
    vk_device default_device; /* VK_DEVICE_COUNT until first asked for */
    int card;                 /* -1 until one is chosen or opened */
    uint64_t seed, draws;
    vk_kernel_choice kernels;
    vk_observer observer;
    bool poison, keep_failing;
    int64_t allocations_to_failure; /* 0 for never */
};

static inline bool vk_is_recording(const vk_context *ctx) { return ctx->observer.capture.recorded_storage; }

/* Records the error and returns NULL. */
__attribute__((format(printf, 3, 4))) void *vk_fail(vk_context *ctx, vk_status status, const char *format, ...);
#define vk_refuse(ctx, ...) vk_fail(ctx, VK_BAD_ARGUMENT, __VA_ARGS__)
/* For checks: true, or false with the error recorded. */
#define vk_require(ctx, condition, ...) ((condition) || (vk_refuse(ctx, __VA_ARGS__), false))

vk_device_state *vk_open_device(vk_context *ctx, vk_device device);
void vk_close_device(vk_context *ctx, vk_device device);
/* Turns a back end's error text, or else a bad index that finished work recorded, into the context's error. */
bool vk_device_ok(vk_context *ctx, vk_device device, const char *error);
/* The CUDA back end's table, whether or not there is a GPU. */
const vk_backend *vk_load_cuda(vk_context *ctx);
/* Between the host and a contiguous tensor. */
bool vk_upload(const vk_tensor *t, const void *host);
bool vk_download(const vk_tensor *t, void *host);

/* ---- launch.c: vk_run_map(t, args) and so on run a kernel on t's device ---- */

#define VK_DECLARE_RUN(name) vk_outcome vk_run_##name(const vk_tensor *on, const vk_##name##_args *args);
VK_KERNELS(VK_DECLARE_RUN)

/* ---- shape.c ---- */

typedef struct {
    char text[VK_MAX_RANK * 23 + 3];
} vk_shape_text;

vk_shape_text vk_format_shape(const vk_shape *shape);
#define SHOW(shape) (vk_format_shape(shape).text)
#define SHAPE(...) (&(vk_shape){sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), {__VA_ARGS__}})

bool vk_check_shape(vk_context *ctx, const vk_shape *shape);
bool vk_same_shape(const vk_shape *a, const vk_shape *b);
/* The first `count` axes; a negative count leaves that many off the end. */
vk_shape vk_leading(const vk_shape *shape, int count);
/* `shape` must have room. */
vk_shape vk_append(vk_shape shape, int64_t size);
/* Widens `shape` to cover `other`; false, with no error recorded, where they clash. */
bool vk_broadcast(vk_shape *shape, const vk_shape *other);
bool vk_broadcasts_to(const vk_shape *from, const vk_shape *to);
/* An axis or position as messages count it. */
long long vk_counted(int64_t position);
/* The axis counted from the front, or -1 with an error. `extra` admits places for new axes. */
int vk_axis(const vk_tensor *t, int64_t axis, int extra);
/* The first `count` axes of t, from the slowest in memory to the fastest; the others follow in place. */
void vk_memory_order(const vk_tensor *t, int count, int64_t order[VK_MAX_RANK]);
/* t's data, with strides that broadcast it to `shape`. NULL gives an absent operand. */
vk_operand vk_broadcast_operand(const vk_tensor *t, const vk_shape *shape);
vk_operand vk_operand_of(const vk_tensor *t);
/* Puts the axes in `order` and joins those that every operand walks as one. The rank stays above 0. */
void vk_merge_axes(vk_shape *shape, const int64_t *order, vk_operand *const *operands, int count);

/* ---- tensor.c ---- */

/* Axes lie in memory in `order` (NULL for row-major), and the fastest is padded to a multiple of `pitch`. */
vk_tensor *vk_empty_ordered(vk_context *ctx, const vk_shape *shape, vk_dtype dtype, vk_device device,
                            const int64_t *order, int64_t pitch);
/* A new tensor with t's shape, device and axis order. */
vk_tensor *vk_empty_like(const vk_tensor *t, vk_dtype dtype);
bool vk_is_number(const vk_tensor *t);
/* These record an error that names the argument where they return false. */
bool vk_check_device(const vk_tensor *t, const char *name, const vk_tensor *reference);
bool vk_check_dtype(const vk_tensor *t, const char *name, vk_dtype dtype);
bool vk_check_float(const vk_tensor *t, const char *name);

#endif
