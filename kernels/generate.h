/* The value of element i of a generated tensor. Both back ends call this, so they agree. */
#ifndef VK_GENERATE_H
#define VK_GENERATE_H

#include "backend.h"

typedef struct {
    uint64_t low, high;
} vk_random_bits;

/* Philox4x32-10 (Salmon et al. 2011), keyed by the seed and counted by element and draw. */
VK_INLINE vk_random_bits vk_philox(uint64_t seed, uint64_t draw, uint64_t element) {
    uint32_t x0 = (uint32_t)element, x1 = (uint32_t)(element >> 32), x2 = (uint32_t)draw, x3 = (uint32_t)(draw >> 32);
    uint32_t key0 = (uint32_t)seed, key1 = (uint32_t)(seed >> 32);
    for (int round = 0; round < 10; round++, key0 += 0x9E3779B9U, key1 += 0xBB67AE85U) {
        uint64_t first = (uint64_t)0xD2511F53U * x0, second = (uint64_t)0xCD9E8D57U * x2;
        x0 = (uint32_t)(second >> 32) ^ x1 ^ key0;
        x1 = (uint32_t)second;
        x2 = (uint32_t)(first >> 32) ^ x3 ^ key1;
        x3 = (uint32_t)first;
    }
    vk_random_bits bits = {(uint64_t)x1 << 32 | x0, (uint64_t)x3 << 32 | x2};
    return bits;
}

/* In [0, 1), with no more bits than the result's type holds, so that it never rounds up to 1. */
VK_INLINE double vk_unit_interval(uint64_t bits, vk_dtype dtype) {
    int digits = dtype == VK_FLOAT64 ? 53 : dtype == VK_FLOAT32 ? 24 : dtype == VK_FLOAT16 ? 11 : 8;
    return (double)(bits >> (64 - digits) << (53 - digits)) * 0x1p-53;
}

VK_INLINE bool vk_generates_integers(const vk_generate_args *args) {
    return args->sequence == VK_WHOLE_RAMP || args->sequence == VK_UNIFORM_WHOLE;
}

VK_INLINE int64_t vk_generate_whole(const vk_generate_args *args, int64_t i) {
    uint64_t first = (uint64_t)args->first.whole;
    if (args->sequence == VK_WHOLE_RAMP) return (int64_t)(first + (uint64_t)i * (uint64_t)args->step.whole);
    vk_random_bits bits = vk_philox(args->seed, args->draw, (uint64_t)i);
    /* The top of a 128-bit fraction times the number of choices: the bias is under 2^-64. */
    __uint128_t choices = (__uint128_t)args->span + 1;
    return (int64_t)(first + (uint64_t)((bits.high * choices + (bits.low * choices >> 64)) >> 64));
}

VK_INLINE double vk_generate_real(const vk_generate_args *args, int64_t i) {
    if (args->sequence == VK_REAL_RAMP) return fma((double)i, args->step.real, args->first.real);
    vk_random_bits bits = vk_philox(args->seed, args->draw, (uint64_t)i);
    if (args->sequence == VK_UNIFORM) return vk_unit_interval(bits.low, args->dtype);
    double radius = 1 - vk_unit_interval(bits.low, VK_FLOAT64);
    double angle = 6.283185307179586 * vk_unit_interval(bits.high, VK_FLOAT64);
    if (args->dtype == VK_FLOAT64) return sqrt(-2 * log(radius)) * cos(angle);
    return sqrtf(-2 * logf((float)radius)) * cosf((float)angle);
}

#endif
