// LayerNorm and RMS norm. A row is read three times, the second and third from the cache.
#include "rows.cuh"

namespace {

constexpr int THREADS = 256;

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

} // namespace

vk_outcome normalize_short_rows(vk_launch *launch, const vk_layer_norm_args &args) {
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
