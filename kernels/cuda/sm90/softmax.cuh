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

    DEVICE void rebase(const float (&top)[2], score_units units) {
        for (int row = 0; row < 2; row++) base[row] = fmaxf(base[row], row_max(top[row]));
        is_near = __all_sync(ALL_LANES, fmaxf(fabsf(base[0]), fabsf(base[1])) * units.to_log2 < FAR_BASE);
    }

    // From the first 16 keys, if they count.
    DEVICE void start(const step_scores &s, score_units units, bool counts) {
        auto top = [&](int i) { return counts ? fmaxf(fmaxf(s[i], s[i + 1]), fmaxf(s[i + 4], s[i + 5])) : -FLT_MAX; };
        base[0] = base[1] = -FLT_MAX;
        rebase({top(0), top(2)}, units);
    }

    // For visible keys and near bases. Returns whether the warp's weights are sound.
    DEVICE bool weigh_quickly(step_weights &weights, const step_scores &s, score_units units) const {
        const float offset[] = {BASE_WEIGHT<T> - base[0] * units.to_log2, BASE_WEIGHT<T> - base[1] * units.to_log2};
        uint32_t largest = 0;
#pragma unroll
        for (int i = 0; i < KEY_TILE / 4; i++) {
            auto weight = [&](float score) { return quick_exp2(score * units.to_log2 + offset[i % 2]); };
            weights[i] = pack_pair<T>(weight(s[2 * i]), weight(s[2 * i + 1]));
            if (i % 2) largest = __vimax3_u16x2(largest, weights[i - 1], weights[i]);
        }
        return __all_sync(ALL_LANES, ((largest + (0x8000 - TOO_LARGE<T>)*0x10001) & 0x80008000) == 0);
    }

    // Moves the base up to the step's largest score, and `sums`, the weighted sums so far, with it. `codes` are this
    // lane's words of the mask: see attention.cuh.
    template <int SUMS>
    DEVICE void weigh_carefully(step_weights &weights, float (&sums)[SUMS], step_scores &s, score_units units,
                                int keys_present, bool hides, const uint32_t *codes) {
        float top[] = {-INFINITY, -INFINITY};
        auto over_runs = [&](auto body) {
#pragma unroll
            for (int run = 0; run < KEY_TILE / 16; run++)
                if (run == 0 || 16 * run < keys_present) body(run);
        };
        over_runs([&](int run) {
            float *own = s + 8 * run;
            if (hides) {
                const uint32_t pair[] = {codes[2 * run], codes[2 * run + 1]};
#pragma unroll
                for (int i = 0; i < 8; i++)
                    if (!(pair[i / 4] >> i % 2 * 16 & 1)) own[i] = (float)VK_MASKED_SCORE * units.per_scale;
            }
            if (16 * run + 16 > keys_present)
#pragma unroll
                for (int i = 0; i < 8; i++)
                    if (16 * run + i / 4 * 8 + i % 2 >= keys_present - (int)threadIdx.x % 4 * 2) own[i] = -INFINITY;
#pragma unroll
            for (int i = 0; i < 8; i++) top[i / 2 % 2] = larger_or_nan(top[i / 2 % 2], own[i]);
        });
#pragma unroll
        for (int i = 0; i < KEY_TILE / 4; i++) weights[i] = 0;
        // As outside a window. A NaN is not -inf, and must reach the sums.
        if (__all_sync(ALL_LANES, top[0] == -INFINITY && top[1] == -INFINITY)) return;
        float shrink[] = {base[0], base[1]};
        rebase(top, units);
        for (int row = 0; row < 2; row++) shrink[row] = quick_exp2((shrink[row] - base[row]) * units.to_log2);
#pragma unroll
        for (int i = 0; i < SUMS; i++) sums[i] *= shrink[i / 2 % 2];
        over_runs([&](int run) {
            auto weight = [&](int i) { return quick_exp2((s[i] - base[i / 2 % 2]) * units.to_log2 + BASE_WEIGHT<T>); };
#pragma unroll
            for (int i = 0; i < 4; i++)
                weights[4 * run + i] = pack_pair<T>(weight(8 * run + 2 * i), weight(8 * run + 2 * i + 1));
        });
    }
};

} // namespace sm90
