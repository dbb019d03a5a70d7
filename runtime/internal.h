/* What the runtime's files share. */
#ifndef VK_INTERNAL_H
#define VK_INTERNAL_H

#include "backend.h"
#include "workbench/workbench.h"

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
    uint64_t seed, draws;
    vk_kernel_choice kernels;
    vk_workbench workbench;
};

/* Records the error and returns NULL. */
__attribute__((format(printf, 3, 4))) void *vk_fail(vk_context *ctx, vk_status status, const char *format, ...);
#define vk_refuse(ctx, ...) vk_fail(ctx, VK_BAD_ARGUMENT, __VA_ARGS__)
/* For checks: true, or false with the error recorded. */
#define vk_require(ctx, condition, ...) ((condition) || (vk_refuse(ctx, __VA_ARGS__), false))

vk_device_state *vk_open_device(vk_context *ctx, vk_device device);
void vk_close_device(vk_context *ctx, vk_device device);
/* Turns a back end's error text, or else a bad index that finished work recorded, into the context's error. */
bool vk_device_ok(vk_context *ctx, vk_device device, const char *error);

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

/* ---- gather.c ---- */

/* An integer tensor on t's device. */
bool vk_check_index(const vk_tensor *index, const vk_tensor *t);
/* vk_gather, with the name under which a bad index is reported. Call it in a scope. */
vk_tensor *vk_gather_as(const char *op_name, const vk_tensor *t, int64_t axis, const vk_tensor *index);
/* first, first + 1, ... last, as int64 on t's device. Call it in a scope. */
vk_tensor *vk_positions(const vk_tensor *t, int64_t first, int64_t last);

/* ---- view.c, copy.c, elementwise.c, matmul.c ---- */

/* t as [the axes before `axis`, that axis, those after it]. */
vk_tensor *vk_around_axis(const vk_tensor *t, int axis);
/* The type in which an elementwise op would compare the two. */
vk_dtype vk_common_type(const vk_tensor *a, const vk_tensor *b);
/* Whether t can take a shape of the same count with no copy. */
bool vk_can_view(const vk_tensor *t, const vk_shape *shape);
vk_tensor *vk_cast(const vk_tensor *t, vk_dtype dtype);
/* Whether a plain number can be stored in `dtype`; an error says so where it cannot. */
bool vk_check_fits(const vk_tensor *number, vk_dtype dtype);
vk_tensor *vk_scaled_matmul(const vk_tensor *a, const vk_tensor *b, double alpha);
/* Lines of planar tensors are padded to this many elements. */
enum { VK_PLANE_PITCH = 16 };

/* ---- elementwise.c: destinations ---- */

/* Records an error where it returns false. */
bool vk_check_writable(const vk_tensor *out);
/* Whether the spans of memory meet. */
bool vk_overlaps(const vk_tensor *a, const vk_tensor *b);
/* Whether writing `out` could change an element of `in`, broadcast to it, before that is read. */
bool vk_interferes(const vk_tensor *out, const vk_tensor *in);

/* ---- Formulas ---- */

#define UNARY(op, a) vk_map(VK_OP_##op, a, NULL, NULL)
#define BINARY(op, a, b) vk_map(VK_OP_##op, a, b, NULL)
#define TERNARY(op, a, b, c) vk_map(VK_OP_##op, a, b, c)
#define REDUCE(reduction, t, axis) vk_reduce(reduction, t, (int64_t[]){axis}, 1, true)

#endif
