// The softmax of tiles/softmax.cuh over a warp's fragments of products, to which it applies the scale, bias and mask.
#pragma once

#include "layout.cuh"
#include "tiles/softmax.cuh"

namespace sm80 {

// A thread's N scores of one step, as products q · k, and what applies to them.
template <class T, bool BIASED, int N> struct score_step {
    float products[N];
    uint4 biases[N / 8];         // an operand fragment for each run of 16 keys
    pack<uint32_t, N / 4> codes; // a word of the mask for each 8 keys: see attention.cuh
    float scale;
    int keys_present;

    // product · factor + bias · bias_factor + offset, for the 8 scores of a run.
    DEVICE void combine(float *to, int run, float factor, float bias_factor, const float (&offset)[2]) const {
        uint4 words = BIASED ? biases[run] : uint4{};
#pragma unroll
        for (int i = 0; i < 8; i++) {
            float2 pair = unpack_pair<T>((&words.x)[i / 2]);
            float bias = i % 2 ? pair.y : pair.x, added = offset[i / 2 % 2];
            to[i] = products[8 * run + i] * factor + (BIASED ? bias * bias_factor + added : added);
        }
    }

    // A run's scores, with `hidden` for a hidden key's.
    DEVICE void masked(float *to, int run, float hidden) const {
        combine(to, run, scale, 1, {0, 0});
#pragma unroll
        for (int i = 0; i < 8; i++) {
            bool exists = 16 * run + i / 4 * 8 + i % 2 < keys_present - (int)threadIdx.x % 4 * 2;
            if (!(codes.item[2 * run + i / 4] >> i % 2 * 16 & 1)) to[i] = exists ? hidden : -INFINITY;
        }
    }
};

template <class T> struct running_softmax {
    float base[2];
    uint32_t limit; // TOO_LARGE, or 0 where a base is far

    DEVICE void rebase(int row, float top) { base[row] = fmaxf(base[row], row_max(top)); }
    DEVICE void note_distance() { limit = fmaxf(fabsf(base[0]), fabsf(base[1])) > FAR_BASE ? 0 : TOO_LARGE<T>; }

    template <class Step> DEVICE void start(const Step &step) {
        float first[8];
        step.masked(first, 0, -INFINITY);
#pragma unroll
        for (int row = 0; row < 2; row++) {
            const float *own = first + 2 * row;
            base[row] = -FLT_MAX;
            rebase(row, fmaxf(fmaxf(own[0], own[1]), fmaxf(own[4], own[5])));
        }
        note_distance();
    }

    // Returns whether this thread's weights are sound.
    template <int WORDS, class Step> DEVICE bool weigh_quickly(uint32_t (&weights)[WORDS], const Step &step) const {
        const float offset[] = {BASE_WEIGHT<T> - base[0] * LOG2_E, BASE_WEIGHT<T> - base[1] * LOG2_E};
        uint32_t largest = 0;
#pragma unroll
        for (int run = 0; run < WORDS / 4; run++) {
            float x[8];
            step.combine(x, run, step.scale * LOG2_E, LOG2_E, offset);
#pragma unroll
            for (int i = 0; i < 4; i++) {
                uint32_t pair = pack_pair<T>(quick_exp2(x[2 * i]), quick_exp2(x[2 * i + 1]));
                weights[4 * run + i] = pair & step.codes.item[2 * run + i / 2];
                largest = larger_pair<T>(largest, weights[4 * run + i]);
            }
        }
        return max(largest >> 16, largest & 0xFFFF) < limit;
    }

    // Moves the base up to the step's largest score, and `sums`, the weighted sums so far, with it.
    template <int WORDS, int SUMS, class Step>
    DEVICE void weigh_carefully(uint32_t (&weights)[WORDS], float (&sums)[SUMS], const Step &step) {
        float scores[2 * WORDS], top[] = {-INFINITY, -INFINITY}, shrink[2];
#pragma unroll
        for (int run = 0; run < WORDS / 4; run++) step.masked(scores + 8 * run, run, (float)VK_MASKED_SCORE);
#pragma unroll
        for (int i = 0; i < 2 * WORDS; i++) top[i / 2 % 2] = fmaxf(top[i / 2 % 2], scores[i]);
        // As outside a window. A NaN is not -inf, and must reach the sums.
        bool is_empty = true;
#pragma unroll
        for (float score : scores) is_empty &= score == -INFINITY;
        if (__all_sync(ALL_LANES, is_empty)) {
#pragma unroll
            for (uint32_t &pair : weights) pair = 0;
            return;
        }
#pragma unroll
        for (int row = 0; row < 2; row++) {
            float before = base[row];
            rebase(row, top[row]);
            shrink[row] = quick_exp2((before - base[row]) * LOG2_E);
        }
        note_distance();
#pragma unroll
        for (int i = 0; i < SUMS; i++) sums[i] *= shrink[i / 2 % 2];
        auto weight = [&](int i) { return quick_exp2((scores[i] - base[i / 2 % 2]) * LOG2_E + BASE_WEIGHT<T>); };
#pragma unroll
        for (int i = 0; i < WORDS; i++) weights[i] = pack_pair<T>(weight(2 * i), weight(2 * i + 1));
    }
};

} // namespace sm80
