// Running sums. Lines that are too few to fill the chip are cut into segments, whose totals are scanned first.
// CUB's one-pass scan adds floats in an order that changes from run to run.
#include "layout.cuh"

namespace {

constexpr int THREADS = 128, CHUNK = 8;

struct plan {
    vk_scan_args args;
    int64_t segments, segment_length;
    void *totals; // [outer, segments, inner]
    bool totals_only;
};

// A thread's elements are neighbours along the line. Those from `count` on are absent, and count as 0.
template <class T> DEVICE pack<T, CHUNK> load(const T *in, int64_t stride, int count) {
    if (count == CHUNK && stride == 1 && (uintptr_t)in % alignof(pack<T, CHUNK>) == 0) return load_pack<CHUNK>(in);
    pack<T, CHUNK> items = {};
#pragma unroll
    for (int i = 0; i < CHUNK; i++)
        if (i < count) items.item[i] = in[i * stride];
    return items;
}

template <class T> DEVICE void store(const wide<T> (&x)[CHUNK], T *out, int64_t stride, int count) {
    pack<T, CHUNK> items;
#pragma unroll
    for (int i = 0; i < CHUNK; i++) items.item[i] = element_of<T>(x[i]);
    if (count == CHUNK && stride == 1 && (uintptr_t)out % alignof(decltype(items)) == 0) return store_pack(out, items);
#pragma unroll
    for (int i = 0; i < CHUNK; i++)
        if (i < count) out[i * stride] = items.item[i];
}

// A team of LANES threads walks one segment: a warp along a dense line, or else one thread.
template <class T, int LANES> __global__ __launch_bounds__(THREADS) void scan(const __grid_constant__ plan p) {
    using Wide = wide<T>;
    using Out = std::conditional_t<is_real<T>, T, int64_t>;
    const vk_scan_args &args = p.args;
    int64_t team = ((int64_t)blockIdx.x * THREADS + threadIdx.x) / LANES;
    if (team >= args.outer * p.segments * args.inner) return;
    int lane = threadIdx.x % LANES;
    int64_t inner = team % args.inner, segment = team / args.inner % p.segments, outer = team / args.inner / p.segments;
    const T *in = static_cast<const T *>(args.in.data) + outer * args.in.stride[0] + inner * args.in.stride[2];
    Out *out = static_cast<Out *>(args.out) + outer * args.length * args.inner + inner;
    int64_t first = segment * p.segment_length, end = vk_min(first + p.segment_length, args.length);
    Wide *totals = static_cast<Wide *>(p.totals), carry = segment && !p.totals_only ? totals[team - args.inner] : 0;

    auto count_at = [&](int64_t at) { return (int)vk_min(end - at, CHUNK); };
    auto load_at = [&](int64_t at) { return load(in + at * args.in.stride[1], args.in.stride[1], count_at(at)); };

    // The next chunk is on its way while this one is summed.
    int64_t at = first + lane * CHUNK;
    pack<T, CHUNK> next = load_at(at);
    for (int64_t base = first; base < end; base += LANES * CHUNK, at += LANES * CHUNK) {
        Wide x[CHUNK];
#pragma unroll
        for (int i = 0; i < CHUNK; i++) x[i] = value_of<Wide>(next.item[i]);
        next = load_at(at + LANES * CHUNK);
#pragma unroll
        for (int i = 1; i < CHUNK; i++) x[i] += x[i - 1];
        Wide running = x[CHUNK - 1], before = carry;
        if constexpr (LANES > 1) {
#pragma unroll
            for (int step = 1; step < LANES; step *= 2)
                if (Wide earlier = __shfl_up_sync(ALL_LANES, running, step); lane >= step) running += earlier;
            if (Wide earlier = __shfl_up_sync(ALL_LANES, running, 1); lane > 0) before += earlier;
            running = __shfl_sync(ALL_LANES, running, LANES - 1);
        }
        carry += running;
#pragma unroll
        for (int i = 0; i < CHUNK; i++) x[i] += before;
        if (!p.totals_only) store(x, out + at * args.inner, args.inner, count_at(at));
    }
    if (p.totals_only && lane == 0) totals[team] = carry;
}

// The first call, which has no scratch yet, only counts what every level takes.
template <class T> vk_outcome scan_in(vk_launch *launch, const vk_scan_args &args) {
    constexpr int64_t ENOUGH_THREADS = 1 << 18, LEAST_STEPS = 4;
    int lanes = args.inner == 1 && args.length > 4 * CHUNK ? WARP : 1;
    int64_t lines = args.outer * args.inner, step = lanes * CHUNK;
    int64_t wanted = lines * lanes >= ENOUGH_THREADS / 4 ? 1 : ENOUGH_THREADS / (lines * lanes);
    plan p = {args};
    p.segment_length = vk_round_up(vk_max(vk_ceil_div(args.length, wanted), LEAST_STEPS * step), step);
    p.segments = vk_ceil_div(args.length, p.segment_length);
    auto run = [&](bool totals_only) {
        p.totals_only = totals_only;
        if (vk_scratch_missing(launch)) return VK_NEEDS_SCRATCH;
        return run_kernel(launch, lanes == 1 ? scan<T, 1> : scan<T, WARP>,
                          {blocks_for(lines * p.segments * lanes, THREADS), THREADS}, p);
    };
    if (p.segments == 1) return run(false);

    p.totals = vk_take_scratch(launch, lines * p.segments, sizeof(wide<T>));
    vk_operand totals = {p.totals, is_real<T> ? VK_FLOAT64 : VK_INT64, {p.segments * args.inner, args.inner, 1}};
    if (run(true) == VK_FAILED ||
        scan_in<wide<T>>(launch, {args.outer, p.segments, args.inner, totals, p.totals, totals.dtype}) == VK_FAILED)
        return VK_FAILED;
    return run(false);
}

} // namespace

vk_outcome vk_cuda_scan(vk_launch *launch, const vk_scan_args *args) {
    return with_element_type(args->in.dtype, [&](auto element) { return scan_in<decltype(element)>(launch, *args); });
}
