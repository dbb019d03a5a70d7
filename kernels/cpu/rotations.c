/* The rotation tools. */
#include "rotations.h"
#include "cpu.h"

enum { WORTH_THREADS = 8 * VK_RUN };

#define TOOL_CASE(name, ...)                                                        \
    case VK_POSE_##name:                                                            \
        for (int64_t row = first; row < end; row++)                                 \
            flawed |= vk_run_tool_row(args, VK_POSE_##name, wide, row) != VK_SOUND; \
        break;

/* Flattened, so that each tool's loops have known lengths. */
__attribute__((flatten)) static void run_rows(const vk_rotations_args *args, int64_t first, _Atomic bool *any_flaw) {
    int64_t end = vk_min(first + VK_RUN, args->count);
    bool wide = args->in[0].rows.dtype == VK_FLOAT64, flawed = false;
    switch (args->tool) { VK_POSE_TOOLS(TOOL_CASE) }
    if (flawed) *any_flaw = true;
}

vk_outcome vk_cpu_rotations(vk_launch *launch, const vk_rotations_args *args) {
    _Atomic bool any_flaw = false;
    VK_EACH_TASK(task, vk_ceil_div(args->count, VK_RUN), args->count > WORTH_THREADS,
                 run_rows(args, task * VK_RUN, &any_flaw));
    if (args->any_flaw) *args->any_flaw = any_flaw;
    return VK_DONE;
}
