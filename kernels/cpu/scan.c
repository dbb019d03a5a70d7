/* Running sums, in double or int64. A task takes one line, or a run of neighbouring ones. */
#include "cpu.h"

#define DEFINE_SCAN(value, compute)                                                                                    \
    static void scan_##value(const vk_scan_args *args, int64_t outer, int64_t start) {                                 \
        int64_t width = vk_min(VK_RUN, args->inner - start);                                                           \
        const vk_operand *in = &args->in, out = {args->out, args->out_dtype};                                          \
        int64_t from = outer * in->stride[0] + start * in->stride[2], to = outer * args->length * args->inner + start; \
        int64_t run = width == 1 ? VK_RUN : 1;                                                                         \
        value x[VK_RUN], total[VK_RUN];                                                                                \
        memset(total, 0, (size_t)width * sizeof *total);                                                               \
        for (int64_t at = 0; at < args->length; at += run) {                                                           \
            int64_t count = width == 1 ? vk_min(run, args->length - at) : width;                                       \
            vk_cpu_load(compute, x, in, from + at * in->stride[1], in->stride[width == 1 ? 1 : 2], count);             \
            if (width == 1)                                                                                            \
                for (int64_t i = 0; i < count; i++) x[i] = total[0] += x[i];                                           \
            else                                                                                                       \
                for (int64_t i = 0; i < count; i++) x[i] = total[i] += x[i];                                           \
            vk_cpu_store(compute, x, &out, to + at * args->inner, width == 1 ? args->inner : 1, count);                \
        }                                                                                                              \
    }
DEFINE_SCAN(double, VK_FLOAT64)
DEFINE_SCAN(int64_t, VK_INT64)

vk_outcome vk_cpu_scan(vk_launch *launch, const vk_scan_args *args) {
    int64_t runs = vk_ceil_div(args->inner, VK_RUN), tasks = args->outer * runs;
    bool threaded = tasks > 1 && args->outer * args->length * args->inner > VK_WORTH_THREADS;
    VK_EACH_TASK(task, tasks, threaded,
                 (vk_is_float(args->in.dtype) ? scan_double : scan_int64_t)(args, task / runs, task % runs * VK_RUN));
    return VK_DONE;
}
