// The softmax of tiles/softmax.cuh over a warp's fragments of 64 scores, which already hold the bias.
#pragma once

#include "attention.cuh"
#include "tiles/softmax.cuh"

namespace sm90 {

using step_scores = float[KEY_TILE / 2];
using step_weights = uint32_t[KEY_TILE / 4];

// Scores are kept divided by the attention's scale, as q · k is.
struct score_units {
    float to_log2, per_scale;
};

template <class T> struct lazy_softmax {
    float base[2];
    bool is_near; // every base in the warp is

    static DEVICE bool is_visible(const uint32_t *codes, int score) { return codes[score / 4] >> score % 2 * 16 & 1; }

    DEVICE void rebase(const float (&top)[2], score_units units) {
        for (int row = 0; row < 2; row++) base[row] = fmaxf(base[row], row_max(top[row]));
        is_near = __all_sync(ALL_LANES, fmaxf(fabsf(base[0]), fabsf(base[1])) * units.to_log2 < FAR_BASE);
    }

    // From the first 16 keys. Here and below, `codes` are this lane's words of the mask: see attention.cuh.
    DEVICE void start(const step_scores &s, score_units units, bool hides, const uint32_t *codes) {
        float first[8];
        uint32_t shown[] = {UINT32_MAX, UINT32_MAX}; // read once, or each score would have a branch and a wait
        if (hides) shown[0] = codes[0], shown[1] = codes[1];
#pragma unroll
        for (int i = 0; i < 8; i++) first[i] = is_visible(shown, i) ? s[i] : -FLT_MAX;
        auto top = [&](int i) { return fmaxf(fmaxf(first[i], first[i + 1]), fmaxf(first[i + 4], first[i + 5])); };
        base[0] = base[1] = -FLT_MAX;
        rebase({top(0), top(2)}, units);
    }

    // For near bases, where only the first KEYS can be visible. Returns whether the warp's weights are sound.
    template <bool HIDES, int KEYS = KEY_TILE>
    DEVICE bool weigh_quickly(step_weights &weights, const step_scores &s, score_units units,
                              const uint32_t *codes) const {
        const float offset[] = {BASE_WEIGHT<T> - base[0] * units.to_log2, BASE_WEIGHT<T> - base[1] * units.to_log2};
        uint32_t largest = 0;
#pragma unroll
        for (int i = 0; i < KEY_TILE / 4; i++) {
            auto weight = [&](float score) { return quick_exp2(score * units.to_log2 + offset[i % 2]); };
            weights[i] = i < KEYS / 4 ? pack_pair<T>(weight(s[2 * i]), weight(s[2 * i + 1])) : 0;
            if (HIDES) weights[i] &= codes[i / 2];
            if (i % 2) largest = __vimax3_u16x2(largest, weights[i - 1], weights[i]);
        }
        return __all_sync(ALL_LANES, ((largest + (0x8000 - TOO_LARGE<T>)*0x10001) & 0x80008000) == 0);
    }

    // Moves the base up to the step's largest score, and `sums`, the weighted sums so far, with it.
    template <int SUMS>
    DEVICE void weigh_carefully(step_weights &weights, float (&sums)[SUMS], step_scores &s, score_units units,
                                int keys_present, bool hides, const uint32_t *codes) {
        if (hides) {
#pragma unroll
            for (int i = 0; i < KEY_TILE / 2; i++)
                if (!is_visible(codes, i)) s[i] = (float)VK_MASKED_SCORE * units.per_scale;
        }
        if (keys_present < KEY_TILE) {
            pin(s); // or whole tiles would do this too
#pragma unroll
            for (int i = 0; i < KEY_TILE / 2; i++)
                if (i / 4 * 8 + i % 2 >= keys_present - (int)threadIdx.x % 4 * 2) s[i] = -INFINITY;
        }
        float top[] = {-INFINITY, -INFINITY};
#pragma unroll
        for (int i = 0; i < KEY_TILE / 2; i++) top[i / 2 % 2] = larger_or_nan(top[i / 2 % 2], s[i]);
        // As outside a window. A NaN is not -inf, and must reach the sums.
        if (__all_sync(ALL_LANES, top[0] == -INFINITY && top[1] == -INFINITY)) {
#pragma unroll
            for (int i = 0; i < KEY_TILE / 4; i++) weights[i] = 0;
            return;
        }
        float shrink[] = {base[0], base[1]};
        rebase(top, units);
        for (int row = 0; row < 2; row++) shrink[row] = quick_exp2((shrink[row] - base[row]) * units.to_log2);
#pragma unroll
        for (int i = 0; i < SUMS; i++) sums[i] *= shrink[i / 2 % 2];
        auto weight = [&](int i) { return quick_exp2((s[i] - base[i / 2 % 2]) * units.to_log2 + BASE_WEIGHT<T>); };
#pragma unroll
        for (int i = 0; i < KEY_TILE / 4; i++) weights[i] = pack_pair<T>(weight(2 * i), weight(2 * i + 1));
    }
};

} // namespace sm90
