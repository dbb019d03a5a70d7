/* The kernels behind convolution and pooling. A signal is an image of one row. */
#ifndef VK_ARGS_VISION_H
#define VK_ARGS_VISION_H

#include "common.h"

/* `convolve` is among the fused kernels, which may decline. */
#define VK_VISION_KERNELS(X) X(depthwise) X(pool)

/* How windows move along one axis. */
typedef struct {
    int64_t length; /* of the axis, before padding */
    int64_t size;   /* the taps of a window */
    int64_t stride, dilation;
    int64_t before; /* the padding at the start */
    int64_t count;  /* of windows */
} vk_slide;

/* Operands are [batch, channels, rows, columns], all of one type; one with no data is absent.
 * out = relu(the sum over a window of x · weight + bias + shortcut). */
typedef struct {
    int64_t batch, channels, outputs, groups;
    vk_slide rows, columns;
    bool channels_last; /* in out, which is dense */
    bool relu;
    vk_pooling pooling; /* where there is no weight */
    vk_operand x, out;
    vk_operand weight;    /* [outputs, channels / groups, rows' size, columns' size] */
    const void *bias;     /* contiguous */
    const void *shortcut; /* laid out as out is */
} vk_window_args;

/* In a depthwise convolution and in a pooling, each channel is a group. */
typedef vk_window_args vk_convolve_args, vk_depthwise_args, vk_pool_args;

typedef struct {
    int64_t first, end;
} vk_run;

VK_INLINE int64_t vk_offset_in(const vk_operand *t, int64_t image, int64_t channel, int64_t row, int64_t column) {
    return image * t->stride[0] + channel * t->stride[1] + row * t->stride[2] + column * t->stride[3];
}

VK_INLINE int64_t vk_window_start(const vk_slide *slide, int64_t window) {
    return window * slide->stride - slide->before;
}

VK_INLINE int64_t vk_steps_to_cover(int64_t distance, int64_t step) {
    return distance <= 0 ? 0 : step == 1 ? distance : vk_ceil_div(distance, step);
}

/* The i below `count` for which start + i · step lies on the axis. */
VK_INLINE vk_run vk_on_axis(const vk_slide *slide, int64_t start, int64_t step, int64_t count) {
    vk_run run = {vk_steps_to_cover(-start, step), vk_min(count, vk_steps_to_cover(slide->length - start, step))};
    return run;
}

VK_INLINE vk_run vk_taps_of(const vk_slide *slide, int64_t window) {
    return vk_on_axis(slide, vk_window_start(slide, window), slide->dilation, slide->size);
}

/* One axis's factor in what a mean divides by. Its windows have no dilation. */
VK_INLINE int64_t vk_taps_counted(const vk_slide *slide, int64_t window, vk_pooling pooling) {
    int64_t start = vk_window_start(slide, window), margin = pooling == VK_POOL_MEAN ? slide->before : 0;
    return vk_min(start + slide->size, slide->length + margin) - vk_max(start, -margin);
}

#endif
