/* What every kernel is given. The runtime has checked every argument, and launches nothing with an empty result.
 * Strides count elements, are never negative, and are 0 along a broadcast axis. */
#ifndef VK_ARGS_COMMON_H
#define VK_ARGS_COMMON_H

#include "scalar.h"
#include "vlakern.h"

typedef enum { VK_DONE, VK_DECLINED, VK_NEEDS_SCRATCH, VK_FAILED } vk_outcome;

/* A kernel takes its scratch first. Where it is missing the kernel returns VK_NEEDS_SCRATCH, and is called again. */
typedef struct {
    void *queue;   /* the back end's state for one context */
    bool portable; /* use no kernel that is written for one chip */
    char *scratch;
    size_t scratch_taken;
    const char *error;   /* with VK_FAILED */
    const char *variant; /* which of several candidates ran; an op's only kernel is named after its device */
} vk_launch;

VK_INLINE int64_t vk_ceil_div(int64_t x, int64_t step) { return (x + step - 1) / step; }
VK_INLINE int64_t vk_round_up(int64_t x, int64_t step) { return vk_ceil_div(x, step) * step; }
VK_INLINE int64_t vk_min(int64_t x, int64_t y) { return x < y ? x : y; }
VK_INLINE int64_t vk_max(int64_t x, int64_t y) { return x > y ? x : y; }

VK_INLINE int64_t vk_count(const vk_shape *shape) {
    int64_t count = 1;
    for (int axis = 0; axis < shape->rank; axis++) count *= shape->size[axis];
    return count;
}

VK_INLINE void *vk_take_scratch(vk_launch *launch, int64_t count, size_t item_size) {
    size_t offset = launch->scratch_taken;
    launch->scratch_taken += (size_t)vk_round_up(count * (int64_t)item_size, 256);
    return launch->scratch ? launch->scratch + offset : NULL;
}

VK_INLINE bool vk_scratch_missing(const vk_launch *launch) { return !launch->scratch && launch->scratch_taken; }

VK_INLINE int vk_item_size(vk_dtype dtype) {
    return dtype <= VK_UINT8                          ? 1
           : dtype == VK_INT64 || dtype == VK_FLOAT64 ? 8
           : dtype == VK_INT32 || dtype == VK_FLOAT32 ? 4
                                                      : 2;
}

VK_INLINE bool vk_is_float(vk_dtype dtype) { return dtype >= VK_FLOAT16; }
VK_INLINE bool vk_is_half(vk_dtype dtype) { return dtype == VK_FLOAT16 || dtype == VK_BFLOAT16; }

/* The type that arithmetic on `dtype` runs in: int64, float32 or float64. */
VK_INLINE vk_dtype vk_compute_type(vk_dtype dtype) {
    return !vk_is_float(dtype) ? VK_INT64 : dtype == VK_FLOAT64 ? VK_FLOAT64 : VK_FLOAT32;
}

typedef struct {
    void *data;
    vk_dtype dtype;
    int64_t stride[VK_MAX_RANK];
} vk_operand;

typedef struct {
    double real;
    int64_t whole;
} vk_number;

#endif
