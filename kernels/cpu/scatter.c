/* Writing through an index. A task gathers everything that lands on one run of the result, in double or int64. */
#include "cpu.h"

#define DEFINE_COLLECT(value, compute)                                                                               \
    VK_VECTORIZED static void collect_##value(const vk_scatter_args *args, int64_t line, int64_t start) {            \
        int64_t outer = line / args->size, row = line % args->size, width = vk_min(VK_RUN, args->inner - start);     \
        const vk_operand *in = &args->in, *source = &args->source, out = {args->out, in->dtype};                     \
        value result[VK_RUN], buffer[VK_RUN];                                                                        \
        vk_cpu_load(compute, result, in, outer * in->stride[0] + row * in->stride[1] + start * in->stride[2],        \
                    in->stride[2], width);                                                                           \
        vk_combination combination = args->include_self ? args->combination : VK_COMBINE_REPLACE;                    \
        for (int64_t j = args->start[row] - 1; j < args->start[row + 1] - 1; j++, combination = args->combination) { \
            int64_t from = outer * source->stride[0] + (args->order[j] - 1) * source->stride[1];                     \
            const value *x =                                                                                         \
                vk_cpu_read(compute, buffer, source, from + start * source->stride[2], source->stride[2], width);    \
            for (int64_t i = 0; i < width; i++) result[i] = VK_COMBINE(combination, result[i], x[i]);                \
        }                                                                                                            \
        vk_cpu_store(compute, result, &out, line * args->inner + start, 1, width);                                   \
    }
DEFINE_COLLECT(double, VK_FLOAT64)
DEFINE_COLLECT(int64_t, VK_INT64)

vk_outcome vk_cpu_scatter(vk_launch *launch, const vk_scatter_args *args) {
    int64_t least = args->target[0], most = args->target[args->count - 1];
    if (least < 1 || most > args->size)
        ((vk_cpu_queue *)launch->queue)->fault = (vk_fault){args->op_name, least < 1 ? least : most, args->size};
    int64_t runs = vk_ceil_div(args->inner, VK_RUN), tasks = args->outer * args->size * runs;
    bool threaded = args->outer * (args->size + args->count) * args->inner > VK_WORTH_THREADS;
    VK_EACH_TASK(
        task, tasks, threaded,
        (vk_is_float(args->in.dtype) ? collect_double : collect_int64_t)(args, task / runs, task % runs * VK_RUN));
    return VK_DONE;
}
