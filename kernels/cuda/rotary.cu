// Rotary positions. A thread takes N pairs of one position, in a few heads that share its sines and cosines.
#include "layout.cuh"

namespace {

constexpr int THREADS = 128, HEADS = 4;

template <class T, int N, bool INTERLEAVED>
__global__ void __launch_bounds__(THREADS) turn_pairs(const __grid_constant__ vk_rotary_args args) {
    uint32_t pairs = args.pairs, runs = pairs / N, groups = vk_ceil_div(args.heads, HEADS);
    uint32_t task = blockIdx.x * THREADS + threadIdx.x, first = task % runs * N, group = task / runs % groups;
    uint32_t row = task / runs / groups, outer = row / (uint32_t)args.inner, inner = row % (uint32_t)args.inner;
    await_earlier_kernels();
    if (outer >= args.outer) return;
    auto head_in = [&](const vk_operand &x, int i) {
        return static_cast<T *>(x.data) + outer * x.stride[0] + inner * x.stride[1] +
               (group + i * groups) * x.stride[2];
    };
    const uint32_t places[] = {INTERLEAVED ? 2 * first : first, INTERLEAVED ? 2 * first + N : pairs + first};
    pack<T, N> x[HEADS][2];
#pragma unroll
    for (int i = 0; i < HEADS; i++)
        if (group + i * groups < args.heads)
            for (int side = 0; side < 2; side++) x[i][side] = load_pack<N>(head_in(args.x, i) + places[side]);
    const int64_t *stride = args.angles.stride;
    auto *angles = static_cast<const float *>(args.angles.data) + outer * stride[0] + inner * stride[1];
    float sines[N], cosines[N];
#pragma unroll
    for (int pair = 0; pair < N; pair++) sines[pair] = angles[(first + pair) * stride[2]];
#pragma unroll
    for (int pair = 0; pair < N; pair++) sincosf(sines[pair], &sines[pair], &cosines[pair]);
#pragma unroll
    for (int i = 0; i < HEADS; i++) {
        if (group + i * groups >= args.heads) break;
#pragma unroll
        for (int pair = 0; pair < N; pair++) {
            int left = INTERLEAVED ? 2 * pair : pair, right = INTERLEAVED ? left + 1 : N + pair;
            T &a = x[i][left / N].item[left % N], &b = x[i][right / N].item[right % N];
            float wide_a = a, wide_b = b;
            a = wide_a * cosines[pair] - wide_b * sines[pair];
            b = wide_b * cosines[pair] + wide_a * sines[pair];
        }
        for (int side = 0; side < 2; side++) store_pack(head_in(args.out, i) + places[side], x[i][side]);
    }
}

template <class T, int N> vk_outcome run(vk_launch *launch, const vk_rotary_args &args) {
    int64_t tasks = args.outer * args.inner * vk_ceil_div(args.heads, HEADS) * (args.pairs / N);
    if (tasks > INT32_MAX) return VK_DECLINED;
    return run_kernel(launch, args.interleaved ? turn_pairs<T, N, true> : turn_pairs<T, N, false>,
                      {blocks_for(tasks, THREADS), THREADS, 0, true}, args);
}

template <class T> vk_outcome run(vk_launch *launch, const vk_rotary_args &args) {
    constexpr int N = 16 / sizeof(T);
    auto is_in_packs = [](const vk_operand &x) {
        return is_aligned(x.data, 16) && (x.stride[0] | x.stride[1] | x.stride[2]) % N == 0;
    };
    bool packed = args.pairs % N == 0 && is_in_packs(args.x) && is_in_packs(args.out);
    return packed ? run<T, N>(launch, args) : run<T, 1>(launch, args);
}

} // namespace

vk_outcome vk_cuda_rotary(vk_launch *launch, const vk_rotary_args *args) {
    if (args->angles.dtype != VK_FLOAT32 || args->x.stride[3] != 1) return VK_DECLINED;
    if (args->x.dtype == VK_FLOAT32) return run<float>(launch, *args);
    return with_half_type(args->x.dtype, [&](auto type) { return run<decltype(type)>(launch, *args); });
}
