/* Softmax, a line at a time, in float. */
#include "cpu.h"

enum { LONGEST = 1 << 14 };

/* A NaN is missed by the maximum, but not by the sum. */
VK_VECTORIZED static void softmax_line(const vk_softmax_args *args, int64_t line, float *restrict powers) {
    int64_t length = args->length;
    const float *restrict x = vk_cpu_read(VK_FLOAT32, powers + length, &args->in, line * length, 1, length);
    float most = -INFINITY;
    double total = 0;
#pragma omp simd reduction(max : most)
    for (int64_t i = 0; i < length; i++) most = x[i] > most ? x[i] : most;
#pragma omp simd
    for (int64_t i = 0; i < length; i++) powers[i] = expf(x[i] - most);
#pragma omp simd reduction(+ : total)
    for (int64_t i = 0; i < length; i++) total += powers[i];
    float factor = (float)(args->logarithm ? log(total) : 1 / total);
    if (args->logarithm)
        for (int64_t i = 0; i < length; i++) powers[i] = x[i] - most - factor;
    else
        for (int64_t i = 0; i < length; i++) powers[i] *= factor;
    vk_cpu_store(VK_FLOAT32, powers, &args->out, line * length, 1, length);
}

vk_outcome vk_cpu_softmax(vk_launch *launch, const vk_softmax_args *args) {
    if (args->in.dtype == VK_FLOAT64 || args->length > LONGEST) return VK_DECLINED;
    bool threaded = args->lines * args->length > VK_WORTH_THREADS / 4;
    int64_t pitch = vk_round_up(2 * args->length, 64);
    float *buffers = vk_take_scratch(launch, pitch * (threaded ? omp_get_max_threads() : 1), sizeof(float));
    if (vk_scratch_missing(launch)) return VK_NEEDS_SCRATCH;
    VK_EACH_TASK(line, args->lines, threaded,
                 softmax_line(args, line, buffers + (threaded ? omp_get_thread_num() * pitch : 0)));
    return VK_DONE;
}
