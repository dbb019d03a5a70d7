/* What only a GPU runs: recorded graphs, and kernels that are compiled at run time. */
#ifndef VK_ARGS_WORKBENCH_H
#define VK_ARGS_WORKBENCH_H

#include "common.h"

#define VK_GPU_KERNELS(X) X(replay) X(program)

typedef struct {
    void *recording;
} vk_replay_args;

/* CUDA allows 4 KiB of parameters. */
enum { VK_PROGRAM_WORDS = 512 };

typedef struct {
    void *function;
    const char *user_name; /* NULL for a kernel of ours */
    vk_launch_options options;
    double bytes;
    int parameters; /* each begins at the word of its number; a lone one may run on through the others */
    uint64_t words[VK_PROGRAM_WORDS];
} vk_program_args;

#endif
