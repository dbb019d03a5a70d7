/* Unsigned keys that sort as the elements do. Both back ends use them, so they agree: NaN is last, and -0 equals 0. */
#ifndef VK_ORDER_H
#define VK_ORDER_H

#include <string.h>

#include "backend.h"

/* How many of a key's low bits are used. */
VK_INLINE int vk_key_bits(vk_dtype dtype) { return dtype == VK_FLOAT16 ? 19 : 8 * vk_item_size(dtype); }

VK_INLINE uint64_t vk_key_mask(vk_dtype dtype) { return UINT64_MAX >> (64 - vk_key_bits(dtype)); }

VK_INLINE uint64_t vk_whole_key(int64_t x, vk_dtype dtype) {
    return (uint64_t)x + (dtype <= VK_UINT8 ? 0 : (uint64_t)1 << (vk_key_bits(dtype) - 1));
}

/* The shorter types are keyed by their leading bits as a float. */
VK_INLINE uint64_t vk_real_key(double x, vk_dtype dtype) {
    if (x != x) return vk_key_mask(dtype);
    float single = (float)x;
    uint32_t single_bits;
    uint64_t bits;
    memcpy(&single_bits, &single, sizeof single);
    memcpy(&bits, &x, sizeof x);
    if (dtype != VK_FLOAT64) bits = (uint64_t)single_bits << 32;
    return (x < 0 ? ~bits : bits | (uint64_t)1 << 63) >> (64 - vk_key_bits(dtype));
}

#endif
