// What the kernels for layers of any width share: the norm before a product, and the activation after it.
#pragma once

#include "candidates.cuh"
#include "rows.cuh"
#include "tiles/tile.cuh"

DEVICE float warp_sum(float x) {
    for (int gap = WARP / 2; gap; gap /= 2) x += __shfl_xor_sync(ALL_LANES, x, gap);
    return x;
}

// VK_PACK channels as they lie in memory. A pack of bfloat16 would take a register for each.
template <class T> struct channel_words {
    static constexpr int WORDS = VK_PACK * sizeof(T) / 4;
    pack<uint32_t, WORDS> words;

    DEVICE void load(const T *from) { words = load_pack<WORDS>(reinterpret_cast<const uint32_t *>(from)); }

    DEVICE float operator[](int channel) const {
        if constexpr (std::is_same_v<T, float>) return __uint_as_float(words.item[channel]);
        else return value_in<T>(words.item, channel);
    }
};

VK_INLINE bool has_norm(const vk_packed_layer &layer) { return layer.normalize || layer.rms_norm; }

inline vk_operand dense_rows(void *data, vk_dtype dtype, int64_t inner, int64_t width) {
    return {data, dtype, {inner * width, width, 1}};
}

inline vk_outcome normalize_inputs(vk_launch *launch, const vk_linear_args &args, const vk_operand &to) {
    const vk_packed_layer &layer = args.layer;
    return normalize_short_rows(
        launch, {args.outer, args.inner, layer.inputs, layer.eps, args.x, to, nullptr, nullptr, layer.rms_norm});
}

// For results in a half type, in a third of erf's instructions: max(x, 0) - |x| Φ(-|x|), with a polynomial fitted to
// log₂ Φ. Its relative error is below 1e-5 from -3.5 up, and the absolute error below that is under 1e-6.
DEVICE float quick_gelu(float x) {
    constexpr float TERMS[] = {3.22833066e-5F, -7.47563104e-4F, 7.94296292e-3F, -0.0530620392F,
                               -0.459153116F,  -1.15104528F,    -1.0000069F};
    float size = fminf(fabsf(x), 6), power = TERMS[0];
#pragma unroll
    for (int i = 1; i < sizeof TERMS / sizeof *TERMS; i++) power = power * size + TERMS[i];
    return (x < 0 ? 0 : x) - size * quick_exp2(power);
}

// The activation or, where that is gated, what its gates go through.
template <bool QUICKLY = false, int N> DEVICE void activate(float (&y)[N], vk_activation activation) {
    auto apply = [&](auto function) {
#pragma unroll
        for (float &x : y) x = function(x);
    };
    switch (activation) {
    case VK_ACT_NONE: return;
    case VK_ACT_RELU: return apply([](float x) { return x < 0 ? 0 : x; });
    case VK_ACT_GLU: return apply([](float x) { return sigmoid(x); });
    case VK_ACT_GELU:
        return apply([](float x) { return QUICKLY ? quick_gelu(x) : x * 0.5F * (1 + erff(x * (float)M_SQRT1_2)); });
    default: return apply([](float x) { return x * sigmoid(x); });
    }
}
