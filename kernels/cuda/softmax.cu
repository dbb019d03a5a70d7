// Softmax with one read and one write: a team of threads holds a line in its registers.
#include "rows.cuh"

namespace {

constexpr int LARGEST_TEAM = 1024, SMALLEST_BLOCK = 128, PER_THREAD = 32;

// Gives every thread of a team the combination of their values. A team above a warp shares `slots` with its block.
template <class Combine> DEVICE float across_team(float x, int team, float *slots, Combine combine) {
    for (int step = 1; step < min(team, WARP); step *= 2) x = combine(x, __shfl_xor_sync(ALL_LANES, x, step));
    if (team <= WARP) return x;
    int warps = team / WARP, warp = threadIdx.x / WARP;
    if (threadIdx.x % WARP == 0) slots[warp] = x;
    __syncthreads();
    x = slots[(warp & -warps) + (threadIdx.x & (warps - 1))];
    for (int step = 1; step < warps; step *= 2) x = combine(x, __shfl_xor_sync(ALL_LANES, x, step));
    return x;
}

// N elements move at a time. A NaN is missed by the maximum, but not by the sum.
template <class T, int N>
__global__ __launch_bounds__(LARGEST_TEAM) void softmax(T *out, const T *in, int64_t lines, int length, int team,
                                                        bool logarithm) {
    __shared__ float maxima[LARGEST_TEAM / WARP], totals[LARGEST_TEAM / WARP];
    int64_t line = (int64_t)blockIdx.x * (blockDim.x / team) + threadIdx.x / team;
    int first = (threadIdx.x & (team - 1)) * N, step = team * N, end = line < lines ? length : 0;
    in += vk_min(line, lines - 1) * length;
    pack<T, N> loaded[PER_THREAD / N];
#pragma unroll
    for (int i = 0; i < PER_THREAD / N; i++) loaded[i] = load_pack<N>(in + min(first + i * step, length - N));
    float x[PER_THREAD], most = -INFINITY, total = 0;
#pragma unroll
    for (int i = 0; i < PER_THREAD; i++) {
        x[i] = first + i / N * step < end ? (float)loaded[i / N].item[i % N] : -INFINITY;
        most = fmaxf(most, x[i]);
    }
    most = across_team(most, team, maxima, [](float a, float b) { return fmaxf(a, b); });
#pragma unroll
    for (int i = 0; i < PER_THREAD; i++) {
        float shifted = x[i] - most, power = is_half<T> ? __expf(shifted) : expf(shifted);
        total += power;
        x[i] = logarithm ? shifted : power;
    }
    total = across_team(total, team, totals, [](float a, float b) { return a + b; });
    float scale = logarithm ? 1 : 1 / total, shift = logarithm ? logf(total) : 0;
#pragma unroll
    for (int i = 0; i < PER_THREAD / N; i++) {
        pack<T, N> result;
#pragma unroll
        for (int j = 0; j < N; j++) result.item[j] = T(x[i * N + j] * scale - shift);
        if (first + i * step < end) store_pack(out + line * length + first + i * step, result);
    }
}

template <class T> vk_outcome softmax_of(vk_launch *launch, const vk_softmax_args &args) {
    constexpr int N = 16 / sizeof(T);
    bool packed = args.length % N == 0 && is_aligned(args.in.data, 16) && is_aligned(args.out.data, 16);
    int team = 1;
    while (team * PER_THREAD < args.length) team *= 2;
    unsigned threads = vk_max(team, SMALLEST_BLOCK);
    return run_kernel(launch, packed ? softmax<T, N> : softmax<T, 1>, {blocks_for(args.lines, threads / team), threads},
                      (T *)args.out.data, (const T *)args.in.data, args.lines, (int)args.length, team, args.logarithm);
}

} // namespace

vk_outcome vk_cuda_softmax(vk_launch *launch, const vk_softmax_args *args) {
    vk_dtype dtype = args->in.dtype;
    if (dtype == VK_FLOAT64) return VK_DECLINED;
    if (args->length > LARGEST_TEAM * PER_THREAD) {
        auto lines = [&](const vk_operand &x) { return vk_operand{x.data, dtype, {0, args->length, 1}}; };
        return normalize_long_rows(launch, {args->logarithm ? LOG_SOFTMAX : SOFTMAX,
                                            {1, args->lines, args->length, 0, lines(args->in), lines(args->out)}});
    }
    if (dtype == VK_FLOAT32) return softmax_of<float>(launch, *args);
    return with_half_type(dtype, [&](auto element) { return softmax_of<decltype(element)>(launch, *args); });
}
