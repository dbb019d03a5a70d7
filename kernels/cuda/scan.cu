// Running sums. Lines that are too few to fill the chip are cut into segments, whose totals are scanned first.
// CUB's one-pass scan adds floats in an order that changes from run to run.
#include "layout.cuh"

namespace {

constexpr int THREADS = 128, IN_FLIGHT = 8;

struct plan {
    vk_scan_args args;
    int64_t segments, segment_length;
    void *totals; // [outer, segments, inner]
    bool totals_only;
};

// A team of LANES threads walks one segment: a warp along a dense line, or else one thread.
template <class Wide, int LANES> __global__ __launch_bounds__(THREADS) void scan(const __grid_constant__ plan p) {
    const vk_scan_args &args = p.args;
    int64_t team = ((int64_t)blockIdx.x * THREADS + threadIdx.x) / LANES;
    if (team >= args.outer * p.segments * args.inner) return;
    int lane = threadIdx.x % LANES;
    int64_t inner = team % args.inner, segment = team / args.inner % p.segments, outer = team / args.inner / p.segments;
    int64_t from = outer * args.in.stride[0] + inner * args.in.stride[2], to = outer * args.length * args.inner + inner;
    int64_t first = segment * p.segment_length, end = vk_min(first + p.segment_length, args.length);
    Wide *totals = static_cast<Wide *>(p.totals), carry = segment && !p.totals_only ? totals[team - args.inner] : 0;

    for (int64_t base = first; base < end; base += LANES * IN_FLIGHT) {
        int left = (int)vk_min(end - base, LANES * IN_FLIGHT);
        Wide x[IN_FLIGHT];
        with_element_type(args.in.dtype, [&](auto element) {
            auto *in = static_cast<const decltype(element) *>(args.in.data) + from + base * args.in.stride[1];
#pragma unroll
            for (int i = 0; i < IN_FLIGHT; i++)
                x[i] = value_of<Wide>(in[min(i * LANES + lane, left - 1) * args.in.stride[1]]);
        });
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++) {
            if (i * LANES + lane >= left) x[i] = 0;
            if (p.totals_only) {
                carry += x[i];
                continue;
            }
#pragma unroll
            for (int step = 1; step < LANES; step *= 2)
                if (Wide before = __shfl_up_sync(ALL_LANES, x[i], step); lane >= step) x[i] += before;
            x[i] += carry;
            carry = LANES == 1 ? x[i] : __shfl_sync(ALL_LANES, x[i], LANES - 1);
        }
        if (p.totals_only) continue;
        with_element_type(args.out_dtype, [&](auto element) {
            auto *out = static_cast<decltype(element) *>(args.out) + to + (base + lane) * args.inner;
#pragma unroll
            for (int i = 0; i < IN_FLIGHT; i++)
                if (i * LANES + lane < left) out[i * LANES * args.inner] = element_of<decltype(element)>(x[i]);
        });
    }
    if (!p.totals_only) return;
#pragma unroll
    for (int step = 1; step < LANES; step *= 2) carry += __shfl_xor_sync(ALL_LANES, carry, step);
    if (lane == 0) totals[team] = carry;
}

// The first call, which has no scratch yet, only counts what every level takes.
template <class Wide> vk_outcome scan_in(vk_launch *launch, const vk_scan_args &args) {
    constexpr int64_t ENOUGH_THREADS = 1 << 18, LEAST_STEPS = 4;
    int lanes = args.inner == 1 && args.length >= 16 ? WARP : 1;
    int64_t lines = args.outer * args.inner, step = lanes * IN_FLIGHT;
    int64_t wanted = lines * lanes >= ENOUGH_THREADS / 4 ? 1 : ENOUGH_THREADS / (lines * lanes);
    plan p = {args};
    p.segment_length = vk_round_up(vk_max(vk_ceil_div(args.length, wanted), LEAST_STEPS * step), step);
    p.segments = vk_ceil_div(args.length, p.segment_length);
    auto run = [&](bool totals_only) {
        p.totals_only = totals_only;
        if (vk_scratch_missing(launch)) return VK_NEEDS_SCRATCH;
        return run_kernel(launch, lanes == 1 ? scan<Wide, 1> : scan<Wide, WARP>,
                          {blocks_for(lines * p.segments * lanes, THREADS), THREADS}, p);
    };
    if (p.segments == 1) return run(false);

    vk_dtype dtype = is_real<Wide> ? VK_FLOAT64 : VK_INT64;
    p.totals = vk_take_scratch(launch, lines * p.segments, sizeof(Wide));
    vk_operand totals = {p.totals, dtype, {p.segments * args.inner, args.inner, 1}};
    if (run(true) == VK_FAILED ||
        scan_in<Wide>(launch, {args.outer, p.segments, args.inner, totals, p.totals, dtype}) == VK_FAILED)
        return VK_FAILED;
    return run(false);
}

} // namespace

vk_outcome vk_cuda_scan(vk_launch *launch, const vk_scan_args *args) {
    return vk_is_float(args->in.dtype) ? scan_in<double>(launch, *args) : scan_in<int64_t>(launch, *args);
}
