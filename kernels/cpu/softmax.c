/* Softmax, a line at a time, in float. */
#include "cpu.h"

enum { LONGEST = 1 << 14 };

/* A NaN is missed by the maximum, but not by the sum. */
VK_VECTORIZED static void softmax_line(float *x, int64_t length, bool logarithm) {
    float most = -INFINITY;
    double total = 0;
#pragma omp simd reduction(max : most)
    for (int64_t i = 0; i < length; i++) most = x[i] > most ? x[i] : most;
#pragma omp simd reduction(+ : total)
    for (int64_t i = 0; i < length; i++) {
        float shifted = x[i] - most, power = expf(shifted);
        total += power;
        x[i] = logarithm ? shifted : power;
    }
    float scale = logarithm ? 1 : (float)(1 / total), shift = logarithm ? (float)log(total) : 0;
#pragma omp simd
    for (int64_t i = 0; i < length; i++) x[i] = x[i] * scale - shift;
}

vk_outcome vk_cpu_softmax(vk_launch *launch, const vk_softmax_args *args) {
    int64_t length = args->length;
    if (args->in.dtype == VK_FLOAT64 || length > LONGEST) return VK_DECLINED;
    int threads = args->lines * length > VK_WORTH_THREADS / 4 ? omp_get_max_threads() : 1;
    int64_t pitch = vk_round_up(length, 64);
    float *buffers = vk_take_scratch(launch, threads * pitch, sizeof(float));
    if (vk_scratch_missing(launch)) return VK_NEEDS_SCRATCH;
#pragma omp parallel for num_threads(threads)
    for (int64_t line = 0; line < args->lines; line++) {
        float *x = buffers + omp_get_thread_num() * pitch;
        vk_cpu_load(VK_FLOAT32, x, &args->in, line * length, 1, length);
        softmax_line(x, length, args->logarithm);
        vk_cpu_store(VK_FLOAT32, x, &args->out, line * length, 1, length);
    }
    return VK_DONE;
}
