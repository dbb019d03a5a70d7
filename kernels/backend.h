/* The table that a back end fills. */
#ifndef VK_BACKEND_H
#define VK_BACKEND_H

#include "args/graph.h"
#include "args/nn.h"
#include "args/plain.h"
#include "args/points.h"
#include "args/pose.h"
#include "args/vision.h"
#include "args/workbench.h"

/* Every back end has these. */
#define VK_REQUIRED_KERNELS(X) \
    VK_PLAIN_KERNELS(X) VK_GRAPH_KERNELS(X) VK_POSE_KERNELS(X) VK_POINTS_KERNELS(X) VK_VISION_KERNELS(X)
#define VK_KERNELS(X) VK_REQUIRED_KERNELS(X) VK_FUSED_KERNELS(X) VK_GPU_KERNELS(X)

/* The first bad index that a kernel met. */
typedef struct {
    const char *op_name;
    int64_t index, size;
} vk_fault;

/* A point in a queue's work. */
typedef union {
    void *event;
    double seconds;
} vk_stamp;

/* The error of a back end that found no memory for itself. The op is tried again, so it must not yet have written to
 * the caller's tensors. */
#define VK_NO_ROOM "out of memory"

#define VK_KERNEL_ENTRY(name) vk_outcome (*name)(vk_launch * launch, const vk_##name##_args *args);

/* Functions that return text return NULL on success. A kernel left NULL declines every call. */
typedef struct {
    const char *(*open)(void **queue, int card);
    void (*close)(void *queue);
    const char *(*describe)(void *queue);
    size_t (*capacity)(void *queue);
    void *(*allocate)(void *queue, size_t bytes);
    void (*release)(void *queue, void *block);
    /* Sets every bit, which is NaN in each floating type. */
    void (*poison)(void *queue, void *block, size_t bytes);
    const char *(*upload)(void *queue, void *to, const void *host, size_t bytes);
    const char *(*download)(void *queue, void *host, const void *from, size_t bytes);
    const char *(*synchronize)(void *queue);
    /* Clears the fault that finished work has recorded; op_name is NULL if there is none. */
    vk_fault (*take_fault)(void *queue);
    /* With `lead_in` the device idles first, so that the next kernel is queued in time and its launch is not timed. */
    const char *(*stamp)(void *queue, bool lead_in, vk_stamp *stamp);
    const char *(*elapsed)(void *queue, vk_stamp from, vk_stamp to, double *seconds);
    void (*drop_stamp)(void *queue, vk_stamp stamp);
    /* The GPU alone has these. The queue must be idle at the beginning. The end gives a recording even if it fails. */
    const char *(*begin_recording)(void *queue);
    const char *(*end_recording)(void *queue, void **recording);
    void (*drop_recording)(void *queue, void *recording);
    /* And these; the first two also work with no queue. Errors in a source are in the result's log. */
    void (*describe_compiler)(void *queue, char *text, size_t size);
    const char *(*compile)(void *queue, const vk_source *source, vk_compiled *result);
    const char *(*load_function)(void *queue, const void *image, const char *symbol, void **function);
    vk_kernel_usage (*inspect_function)(void *queue, void *function, const vk_launch_options *options);
    VK_KERNELS(VK_KERNEL_ENTRY)
} vk_backend;

/* The entries that are not kernels, in the table's order. */
/* clang-format off */
#define VK_SERVICES(X) \
    X(open) X(close) X(describe) X(capacity) X(allocate) X(release) X(poison) X(upload) X(download) X(synchronize) \
    X(take_fault) X(stamp) X(elapsed) X(drop_stamp)
#define VK_GPU_SERVICES(X) \
    X(begin_recording) X(end_recording) X(drop_recording) \
    X(describe_compiler) X(compile) X(load_function) X(inspect_function)
/* clang-format on */

#endif
