/* What only a GPU runs: recorded graphs, and kernels that were compiled while the program ran. */
#ifndef VK_ARGS_WORKBENCH_H
#define VK_ARGS_WORKBENCH_H

#include "common.h"

#define VK_GPU_KERNELS(X) X(replay)

typedef struct {
    void *recording;
} vk_replay_args;

#endif
