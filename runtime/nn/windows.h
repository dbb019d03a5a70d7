/* What convolution and pooling share. */
#ifndef VK_WINDOWS_H
#define VK_WINDOWS_H

#include "ops/ops.h"

/* These record an error where they return false. x must be floating, with channels, `rank` more axes and perhaps a
 * batch. */
bool vk_check_image(const vk_tensor *x, int rank);
/* A size, stride, padding or dilation. */
bool vk_check_setting(vk_context *ctx, const char *name, int64_t value, int64_t least);
/* Sets the batch, the channels and the slides. `size` has an entry for each of the windows' axes. */
bool vk_plan_windows(vk_window_args *args, const vk_tensor *x, const int64_t *size, const vk_windows *windows);

/* A view of t as [batch, channels, rows, columns]. Call it in a scope. */
vk_tensor *vk_as_images(const vk_tensor *t, int rank);
/* The shape that the caller gets: with x's own axes. */
vk_shape vk_windows_shape(const vk_window_args *args, const vk_tensor *x, int rank);
/* Of a tensor of four axes. */
bool vk_has_channels_last(const vk_tensor *images);
/* A new tensor of that shape, laid out as `args` say. */
vk_tensor *vk_new_images(const vk_window_args *args, const vk_tensor *x, int rank);

#endif
