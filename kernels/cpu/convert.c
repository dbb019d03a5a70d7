/* Loading and storing runs of elements in a compute type. */
#include "cpu.h"

static inline float float_of(uint32_t bits) {
    float x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

static inline uint32_t bits_of(float x) {
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

static inline float from_bfloat16(uint16_t h) { return float_of((uint32_t)h << 16); }

static inline uint16_t to_bfloat16(float x) {
    uint32_t bits = bits_of(x);
    return x != x ? 0x7FC0 : (uint16_t)((bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

static inline float from_float16(uint16_t h) {
    uint32_t magnitude = h & 0x7FFF;
    float x = magnitude < 0x400 ? (float)magnitude * 0x1p-24F
                                : float_of((magnitude << 13) + (magnitude < 0x7C00 ? 112 << 23 : 224 << 23));
    return float_of(bits_of(x) | (uint32_t)(h & 0x8000) << 16);
}

static inline uint16_t to_float16(float x) {
    uint32_t bits = bits_of(x), magnitude = bits & 0x7FFFFFFF;
    /* Adding 0.5 rounds a tiny value to a multiple of 2^-24, which is float16's subnormal step. */
    uint32_t subnormal = bits_of(float_of(magnitude) + 0.5F) - bits_of(0.5F);
    uint32_t normal = (magnitude - (112 << 23) + 0xFFF + (magnitude >> 13 & 1)) >> 13;
    uint32_t rounded = x != x ? 0x7E00 : magnitude >= 143 << 23 ? 0x7C00 : magnitude < 113 << 23 ? subnormal : normal;
    return (uint16_t)(rounded | (bits >> 16 & 0x8000));
}

#define WHOLE(x) \
    _Generic(x, float : vk_truncate((double)(x)), double : vk_truncate((double)(x)), default : (int64_t)(x))

/* The loop is written twice so that the dense one is vectorised. */
#define EACH(statement)                                             \
    if (stride == 1)                                                \
        for (int64_t i = 0, at = 0; i < count; at = ++i) statement; \
    else                                                            \
        for (int64_t i = 0, at = 0; i < count; i++, at += stride) statement

#define DEFINE_CONVERSIONS(value)                                                                                 \
    VK_VECTORIZED static void load_##value(value *restrict to, const void *from, vk_dtype dtype, int64_t stride,  \
                                           int64_t count) {                                                       \
        if (stride == 0 && count > 1) {                                                                           \
            load_##value(to, from, dtype, 1, 1);                                                                  \
            for (int64_t i = 1; i < count; i++) to[i] = to[0];                                                    \
            return;                                                                                               \
        }                                                                                                         \
        switch (dtype) {                                                                                          \
        case VK_BOOL: EACH(to[i] = ((const uint8_t *)from)[at] != 0); break;                                      \
        case VK_UINT8: EACH(to[i] = ((const uint8_t *)from)[at]); break;                                          \
        case VK_INT32: EACH(to[i] = (value)((const int32_t *)from)[at]); break;                                   \
        case VK_INT64: EACH(to[i] = (value)((const int64_t *)from)[at]); break;                                   \
        case VK_FLOAT16: EACH(to[i] = (value)from_float16(((const uint16_t *)from)[at])); break;                  \
        case VK_BFLOAT16: EACH(to[i] = (value)from_bfloat16(((const uint16_t *)from)[at])); break;                \
        case VK_FLOAT32: EACH(to[i] = (value)((const float *)from)[at]); break;                                   \
        default: EACH(to[i] = (value)((const double *)from)[at]);                                                 \
        }                                                                                                         \
    }                                                                                                             \
    VK_VECTORIZED static void store_##value(const value *restrict from, void *to, vk_dtype dtype, int64_t stride, \
                                            int64_t count) {                                                      \
        switch (dtype) {                                                                                          \
        case VK_BOOL: EACH(((uint8_t *)to)[at] = from[i] != 0); break;                                            \
        case VK_UINT8: EACH(((uint8_t *)to)[at] = (uint8_t)WHOLE(from[i])); break;                                \
        case VK_INT32: EACH(((int32_t *)to)[at] = (int32_t)WHOLE(from[i])); break;                                \
        case VK_INT64: EACH(((int64_t *)to)[at] = WHOLE(from[i])); break;                                         \
        case VK_FLOAT16: EACH(((uint16_t *)to)[at] = to_float16((float)from[i])); break;                          \
        case VK_BFLOAT16: EACH(((uint16_t *)to)[at] = to_bfloat16((float)from[i])); break;                        \
        case VK_FLOAT32: EACH(((float *)to)[at] = (float)from[i]); break;                                         \
        default: EACH(((double *)to)[at] = (double)from[i]);                                                      \
        }                                                                                                         \
    }
DEFINE_CONVERSIONS(float)
DEFINE_CONVERSIONS(double)
DEFINE_CONVERSIONS(int64_t)

void vk_cpu_load(vk_dtype compute, void *to, const vk_operand *from, int64_t offset, int64_t stride, int64_t count) {
    const void *first = vk_element(from, offset);
    if (compute == VK_FLOAT32) load_float(to, first, from->dtype, stride, count);
    else if (compute == VK_FLOAT64) load_double(to, first, from->dtype, stride, count);
    else load_int64_t(to, first, from->dtype, stride, count);
}

void vk_cpu_store(vk_dtype compute, const void *from, const vk_operand *to, int64_t offset, int64_t stride,
                  int64_t count) {
    void *first = vk_element(to, offset);
    if (compute == VK_FLOAT32) store_float(from, first, to->dtype, stride, count);
    else if (compute == VK_FLOAT64) store_double(from, first, to->dtype, stride, count);
    else store_int64_t(from, first, to->dtype, stride, count);
}

const void *vk_cpu_read(vk_dtype compute, void *buffer, const vk_operand *from, int64_t offset, int64_t stride,
                        int64_t count) {
    if (from->dtype == compute && stride == 1) return vk_element(from, offset);
    vk_cpu_load(compute, buffer, from, offset, stride, count);
    return buffer;
}

static bool runs_down_columns(vk_cpu_tile tile) {
    return tile.row_stride == 1 && tile.column_stride > 1 && tile.rows > 1 && tile.rows <= VK_RUN;
}

void vk_cpu_load_tile(float *to, int64_t pitch, vk_cpu_tile from) {
    if (!runs_down_columns(from)) {
        for (int64_t row = 0; row < from.rows; row++)
            vk_cpu_load(VK_FLOAT32, to + row * pitch, from.operand, from.offset + row * from.row_stride,
                        from.column_stride, from.columns);
        return;
    }
    float buffer[VK_RUN];
    for (int64_t column = 0; column < from.columns; column++) {
        const float *run =
            vk_cpu_read(VK_FLOAT32, buffer, from.operand, from.offset + column * from.column_stride, 1, from.rows);
        store_float(run, to + column, VK_FLOAT32, pitch, from.rows);
    }
}

void vk_cpu_store_tile(float *from, int64_t pitch, vk_cpu_tile to) {
    const float most = VK_FLOAT16_MAX;
    for (int64_t row = 0; to.operand->dtype == VK_FLOAT16 && row < to.rows; row++)
        for (float *x = from + row * pitch, *end = x + to.columns; x < end; x++)
            *x = *x > most ? most : *x < -most ? -most : *x;
    if (!runs_down_columns(to)) {
        for (int64_t row = 0; row < to.rows; row++)
            vk_cpu_store(VK_FLOAT32, from + row * pitch, to.operand, to.offset + row * to.row_stride, to.column_stride,
                         to.columns);
        return;
    }
    float buffer[VK_RUN];
    for (int64_t column = 0; column < to.columns; column++) {
        load_float(buffer, from + column, VK_FLOAT32, pitch, to.rows);
        vk_cpu_store(VK_FLOAT32, buffer, to.operand, to.offset + column * to.column_stride, 1, to.rows);
    }
}
