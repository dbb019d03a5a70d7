#include "generate.h"
#include "cpu.h"

static void generate_run(const vk_generate_args *args, int64_t start) {
    vk_operand out = {args->out, args->dtype};
    int64_t count = vk_min(VK_RUN, args->count - start);
    if (vk_generates_integers(args)) {
        int64_t run[VK_RUN];
        for (int64_t i = 0; i < count; i++) run[i] = vk_generate_whole(args, start + i);
        vk_cpu_store(VK_INT64, run, &out, start, 1, count);
    } else {
        double run[VK_RUN];
        for (int64_t i = 0; i < count; i++) run[i] = vk_generate_real(args, start + i);
        vk_cpu_store(VK_FLOAT64, run, &out, start, 1, count);
    }
}

vk_outcome vk_cpu_generate(vk_launch *launch, const vk_generate_args *args) {
    VK_EACH_TASK(run, vk_ceil_div(args->count, VK_RUN), args->count > VK_WORTH_THREADS / 8,
                 generate_run(args, run * VK_RUN));
    return VK_DONE;
}
