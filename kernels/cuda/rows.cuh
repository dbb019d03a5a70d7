// Runs of VK_PACK channels of a row, as floats, for the passes around cuBLAS.
#pragma once

#include "layout.cuh"

using channels = pack<float, VK_PACK>;

template <class Body> DEVICE void with_narrow_type(vk_dtype dtype, Body body) {
    dtype == VK_FLOAT32 ? body(float()) : dtype == VK_FLOAT16 ? body(half()) : body(nv_bfloat16());
}

// One row of an [outer, inner, channels] operand.
struct row_view {
    const vk_operand &operand;
    int64_t offset;

    DEVICE row_view(const vk_operand &of, int64_t outer, int64_t inner)
        : operand(of), offset(outer * of.stride[0] + inner * of.stride[1]) {}

    template <class T> DEVICE bool is_whole_pack(const T *first, int64_t count) const {
        return operand.stride[2] == 1 && count >= VK_PACK && (uintptr_t)first % 16 == 0;
    }

    // Channels from `width` on are 0.
    DEVICE channels load(int64_t first, int64_t width) const {
        channels x;
        with_narrow_type(operand.dtype, [&](auto type) {
            auto *from = static_cast<const decltype(type) *>(operand.data) + offset + first * operand.stride[2];
            if (is_whole_pack(from, width - first)) {
                auto loaded = load_pack<VK_PACK>(from);
                for (int i = 0; i < VK_PACK; i++) x.item[i] = loaded.item[i];
            } else
                for (int i = 0; i < VK_PACK; i++)
                    x.item[i] = first + i < width ? (float)from[i * operand.stride[2]] : 0;
        });
        return x;
    }

    DEVICE void store(int64_t first, int64_t width, channels x, bool saturates = true) const {
        with_narrow_type(operand.dtype, [&](auto type) {
            using T = decltype(type);
            const float most = saturates ? VK_FLOAT16_MAX : INFINITY;
            pack<T, VK_PACK> narrow;
            for (int i = 0; i < VK_PACK; i++)
                narrow.item[i] =
                    std::is_same_v<T, half> && fabsf(x.item[i]) > most ? copysignf(most, x.item[i]) : x.item[i];
            T *to = static_cast<T *>(operand.data) + offset + first * operand.stride[2];
            if (is_whole_pack(to, width - first)) store_pack(to, narrow);
            else
                for (int i = 0; i < VK_PACK; i++)
                    if (first + i < width) to[i * operand.stride[2]] = narrow.item[i];
        });
    }
};

// Whether neighbouring rows, not channels, are neighbours in memory.
VK_INLINE bool is_planar(const vk_operand &x) { return x.stride[2] != 1 && x.stride[1] == 1; }

// Whether [outer, inner, channels] can be moved 8 channels at a time or, if it is planar, 4 rows at a time.
inline bool has_whole_units(const vk_operand &x, int64_t outer, int64_t inner, bool may_be_planar = false) {
    bool planar = may_be_planar && is_planar(x);
    int unit = planar ? 4 : 8;
    return !x.data ||
           (is_aligned(x.data, unit * sizeof(half)) && (outer == 1 || x.stride[0] % unit == 0) &&
            (planar ? x.stride[2] % unit == 0 : x.stride[2] == 1 && (inner == 1 || x.stride[1] % unit == 0)));
}

// Takes no scratch, so that a kernel which has taken its own can call it.
vk_outcome normalize_short_rows(vk_launch *launch, const vk_layer_norm_args &args);

enum row_normalization { LAYER_NORM, SOFTMAX, LOG_SOFTMAX };

// A softmax uses only the sizes and the operands.
struct long_rows {
    row_normalization kind;
    vk_layer_norm_args args;
};

vk_outcome normalize_long_rows(vk_launch *launch, const long_rows &rows);
