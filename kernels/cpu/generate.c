#include "generate.h"
#include "cpu.h"

vk_outcome vk_cpu_generate(vk_launch *launch, const vk_generate_args *args) {
    vk_operand out = {args->out, args->dtype};
#pragma omp parallel for if (args->count > VK_WORTH_THREADS / 8)
    for (int64_t start = 0; start < args->count; start += VK_RUN) {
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
    return VK_DONE;
}
