// LayerNorm and RMS norm. Rows stay in registers where they can; others are read three times, twice from the cache.
#include "layers.cuh"

namespace {

constexpr int THREADS = 256, FEW_PACKS = 5, MOST_PACKS = 16;

// `lanes` neighbouring threads share a row.
__global__ void __launch_bounds__(THREADS) layer_norm(const __grid_constant__ vk_layer_norm_args args, int lanes) {
    int64_t rows = args.outer * args.inner, row = blockIdx.x * (int64_t)(THREADS / lanes) + threadIdx.x / lanes;
    int64_t width = row < rows ? args.width : 0, start = threadIdx.x % lanes * VK_PACK, step = lanes * VK_PACK;
    int64_t outer = args.outer == 1 ? 0 : row / args.inner, inner = row - outer * args.inner;
    row_view in(args.x, outer, inner), out(args.out, outer, inner);
    auto mean_of = [&](auto term) {
        float sum = 0;
        for (int64_t first = start; first < width; first += step) {
            channels x = in.load(first, width);
            for (int i = 0; i < VK_PACK; i++) sum += first + i < width ? term(x.item[i]) : 0;
        }
        for (int gap = lanes / 2; gap; gap /= 2) sum += __shfl_xor_sync(ALL_LANES, sum, gap);
        return sum / (float)args.width;
    };
    await_earlier_kernels();
    // Sums about the first value lose no digits to a mean that is far from 0.
    float pivot = in.load(0, width).item[0];
    float mean = args.rms_norm ? 0 : pivot + mean_of([=](float x) { return x - pivot; });
    float scale = rsqrtf(mean_of([=](float x) { return (x - mean) * (x - mean); }) + (float)args.eps);
    auto *gain = static_cast<const float *>(args.gain), *shift = static_cast<const float *>(args.shift);
    for (int64_t first = start; first < width; first += step) {
        channels x = in.load(first, width);
        for (int i = 0; i < VK_PACK; i++) {
            x.item[i] = (x.item[i] - mean) * scale;
            if (gain && first + i < width) x.item[i] *= gain[first + i];
            if (shift && first + i < width) x.item[i] += shift[first + i];
        }
        out.store(first, width, x);
    }
}

// A warp holds a dense row, in up to PACKS packs a lane.
template <class T, int PACKS>
__global__ void __launch_bounds__(THREADS) standardize_in_registers(const __grid_constant__ vk_layer_norm_args args) {
    uint32_t row = blockIdx.x * (THREADS / WARP) + threadIdx.x / WARP, outer = row / (uint32_t)args.inner;
    await_earlier_kernels();
    if (outer >= args.outer) return;
    int start = threadIdx.x % WARP * VK_PACK, width = args.width;
    auto own_part = [&](const vk_operand &x) {
        return static_cast<T *>(x.data) + outer * x.stride[0] + row % (uint32_t)args.inner * x.stride[1] + start;
    };
    auto each_pack = [&](auto body) {
#pragma unroll
        for (int i = 0; i < PACKS; i++)
            if (start + i * WARP * VK_PACK < width) body(i);
    };
    channel_words<T> x[PACKS];
    const T *from = own_part(args.x);
    each_pack([&](int i) { x[i].load(from + i * WARP * VK_PACK); });
    auto mean_of = [&](auto term) {
        float sum = 0;
        each_pack([&](int i) {
            for (int c = 0; c < VK_PACK; c++) sum += term(x[i][c]);
            pin(x[i].words.item); // or the unpacked values would be kept
        });
        return warp_sum(sum) / (float)width;
    };
    float pivot = __shfl_sync(ALL_LANES, x[0][0], 0);
    float mean = args.rms_norm ? 0 : pivot + mean_of([=](float value) { return value - pivot; });
    float scale = rsqrtf(mean_of([=](float value) { return (value - mean) * (value - mean); }) + (float)args.eps);
    T *to = own_part(args.out);
    each_pack([&](int i) {
        for (int c = 0; c < VK_PACK; c += 2)
            x[i].words.item[c / 2] = pack_pair<T>((x[i][c] - mean) * scale, (x[i][c + 1] - mean) * scale);
        store_pack(reinterpret_cast<uint32_t *>(to + i * WARP * VK_PACK), x[i].words);
    });
}

// What a wide layer asks for.
bool fits_registers(const vk_layer_norm_args &args) {
    auto is_in_packs = [&](const vk_operand &x) { return has_whole_units(x, args.outer, args.inner); };
    return vk_is_half(args.x.dtype) && args.out.dtype == args.x.dtype && !args.gain && !args.shift &&
           args.width % VK_PACK == 0 && args.width > WARP * VK_PACK && args.width <= MOST_PACKS * WARP * VK_PACK &&
           args.outer * args.inner <= INT32_MAX && is_in_packs(args.x) && is_in_packs(args.out);
}

} // namespace

vk_outcome normalize_short_rows(vk_launch *launch, const vk_layer_norm_args &args) {
    if (fits_registers(args))
        return with_half_type(args.x.dtype, [&](auto type) {
            using T = decltype(type);
            bool is_short = args.width <= FEW_PACKS * WARP * VK_PACK;
            return run_kernel(
                launch, is_short ? standardize_in_registers<T, FEW_PACKS> : standardize_in_registers<T, MOST_PACKS>,
                {blocks_for(args.outer * args.inner, THREADS / WARP), THREADS, 0, true}, args);
        });
    int lanes = 1, most = is_planar(args.x) ? 2 : WARP;
    while (lanes < most && 2 * lanes * VK_PACK < args.width) lanes *= 2;
    int64_t blocks = vk_ceil_div(args.outer * args.inner, THREADS / lanes);
    if (args.x.dtype == VK_FLOAT64 || blocks > INT32_MAX) return VK_DECLINED;
    return run_kernel(launch, layer_norm, {(unsigned)blocks, THREADS, 0, true}, args, lanes);
}

vk_outcome vk_cuda_layer_norm(vk_launch *launch, const vk_layer_norm_args *args) {
    // With a warp for each row, so few would leave most of the card idle.
    bool lopsided = args->width >= 4096 && args->outer * args->inner < 16 * queue_of(launch).multiprocessors;
    return lopsided && args->x.dtype != VK_FLOAT64 ? normalize_long_rows(launch, {LAYER_NORM, *args})
                                                   : normalize_short_rows(launch, *args);
}
