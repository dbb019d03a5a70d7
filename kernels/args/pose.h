/* The kernels behind vk.pose. */
#ifndef VK_ARGS_POSE_H
#define VK_ARGS_POSE_H

#include "common.h"

#define VK_POSE_KERNELS(X)

#endif
