/* What fuse.c notes while a function runs, and fuse_kernel.c turns into kernels. */
#ifndef VK_FUSE_H
#define VK_FUSE_H

#include "workbench.h"

typedef enum { VK_STEP_LOAD, VK_STEP_NUMBER, VK_STEP_OP, VK_STEP_STORE } vk_step_kind;

/* Steps refer to earlier ones by position. All of them broadcast to the shape of any store that needs them. */
typedef struct {
    vk_step_kind kind;
    vk_dtype dtype, compute;
    vk_op op;
    int arity;
    int64_t in[3];
    vk_number number;
    int line;       /* in the kernel that is being planned */
    vk_tensor view; /* of a load or a store: a copy of a header, holding a reference to its storage */
} vk_step;

struct vk_fuser {
    vk_context *ctx;
    vk_list kernels;
    vk_list spare_steps, spare_fresh; /* empty; a run borrows their room, and so allocates no list */
};

/* One kernel for the stores on the GPU that have each shape. */
bool vk_launch_steps(vk_fuser *fuser, const vk_list *steps, vk_fuse_compiler compile, void *data);

#endif
