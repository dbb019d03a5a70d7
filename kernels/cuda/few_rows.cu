// A linear layer on a few rows, such as a decoder's token, in one launch. The time goes into reading the weights, so
// they are spread over the whole card: a warp has two of their rows.
#include "layers.cuh"

namespace {

constexpr int WARPS = 4, MOST_ROWS = 4, LINES = 2;

template <class T> DEVICE T *row_in(const vk_operand &x, int row, int inner) {
    return static_cast<T *>(x.data) + row / inner * x.stride[0] + row % inner * x.stride[1];
}

// A row's norm, which each warp works out for itself. Without one it changes nothing.
template <class T> struct row_scaling {
    float mean = 0, scale = 1;

    DEVICE void start(const T *x, const vk_packed_layer &layer) {
        int width = layer.inputs;
        auto mean_of = [&](auto term) {
            float sum = 0;
#pragma unroll 4
            for (int first = threadIdx.x * VK_PACK; first < width; first += WARP * VK_PACK)
                for (T value : load_pack<VK_PACK>(x + first).item) sum += term((float)value);
            return warp_sum(sum) / (float)width;
        };
        // About the first value, so that a mean far from 0 keeps its digits.
        if (layer.normalize) mean = x[0], mean += mean_of([&](float value) { return value - mean; });
        if (has_norm(layer))
            scale = rsqrtf(mean_of([&](float value) { return (value - mean) * (value - mean); }) + (float)layer.eps);
    }

    // Rounded as the other kernels round it, so that a row's result does not depend on its batch.
    DEVICE float operator()(float value) const { return T((value - mean) * scale); }
};

// Lane 2r + i ends with row r's product with line i. A gated layer's lines are a value and its gate.
template <class T, int ROWS>
__global__ void __launch_bounds__(WARPS *WARP, 5) multiply_few_rows(const __grid_constant__ vk_linear_args args) {
    const vk_packed_layer &layer = args.layer;
    int lane = threadIdx.x, warp = blockIdx.x * WARPS + threadIdx.y, inputs = layer.inputs;
    int rows = args.outer * args.inner;
    bool gated = vk_is_gated(layer.activation);
    int first_line = gated ? warp + warp / VK_PACK * VK_PACK : LINES * warp, gap = gated ? VK_PACK : 1;
    const T *lines[LINES], *x[ROWS];
    for (int i = 0; i < LINES; i++) {
        lines[i] = static_cast<const T *>(layer.weight) + (int64_t)(first_line + i * gap) * inputs;
        for (int first = lane * 64 / sizeof(T); first < inputs; first += WARP * 64 / sizeof(T))
            asm volatile("prefetch.global.L2 [%0];" ::"l"(lines[i] + first));
    }
    await_earlier_kernels();
    int row = lane / LINES, output = gated ? warp : first_line + lane % LINES;
    bool stores = row < rows && output < layer.outputs && !(gated && lane % LINES);
    float bias = static_cast<const float *>(layer.bias)[first_line + lane % LINES * gap], residual = 0;
    if (stores && args.residual.data)
        residual = row_in<T>(args.residual, row, args.inner)[output * args.residual.stride[2]];
    row_scaling<T> norms[ROWS];
    float sums[ROWS][LINES] = {};
#pragma unroll
    for (int r = 0; r < ROWS; r++) {
        x[r] = row_in<T>(args.x, min(r, rows - 1), args.inner);
        norms[r].start(x[r], layer);
    }
    constexpr int BATCH = ROWS == 1 ? 8 / sizeof(T) : 4 / sizeof(T);
    for (int start = lane * VK_PACK; start < inputs; start += BATCH * WARP * VK_PACK) {
        channel_words<T> weights[BATCH][LINES], values[BATCH][ROWS];
#pragma unroll
        for (int step = 0; step < BATCH; step++) {
            int first = start + step * WARP * VK_PACK;
            if (first >= inputs) continue;
            for (int i = 0; i < LINES; i++) weights[step][i].load(lines[i] + first);
            for (int r = 0; r < ROWS; r++) values[step][r].load(x[r] + first);
        }
#pragma unroll
        for (int step = 0; step < BATCH; step++) {
            if (start + step * WARP * VK_PACK >= inputs) break;
#pragma unroll
            for (int n = 0; n < ROWS * VK_PACK; n++) {
                int r = n / VK_PACK, channel = n % VK_PACK;
                float value = norms[r](values[step][r][channel]);
                for (int i = 0; i < LINES; i++) sums[r][i] += value * weights[step][i][channel];
            }
        }
    }
    float product = 0;
#pragma unroll
    for (int r = 0; r < ROWS; r++)
        for (int i = 0; i < LINES; i++)
            if (float sum = warp_sum(sums[r][i]); lane == LINES * r + i) product = sum + bias;
    float y[] = {product};
    activate(y, layer.activation);
    if (gated) y[0] = product * __shfl_down_sync(ALL_LANES, y[0], 1);
    y[0] += residual;
    if (is_float16<T> && fabsf(y[0]) > (float)VK_FLOAT16_MAX) y[0] = copysignf(VK_FLOAT16_MAX, y[0]);
    if (stores) row_in<T>(args.out, row, args.inner)[output * args.out.stride[2]] = y[0];
}

template <class T> vk_outcome run(vk_launch *launch, const vk_linear_args &args) {
    static_assert(VK_PACK % (WARPS * LINES) == 0, "blocks end where the packed weight does");
    unsigned blocks = blocks_for(args.layer.packed_outputs, WARPS * LINES);
    return run_kernel(launch, args.outer * args.inner == 1 ? multiply_few_rows<T, 1> : multiply_few_rows<T, MOST_ROWS>,
                      {blocks, {WARP, WARPS}, 0, true}, args);
}

} // namespace

vk_outcome few_rows_linear(vk_launch *launch, const vk_linear_args &args) {
    const vk_operand &x = args.x;
    bool in_packs = has_whole_units(x, args.outer, args.inner) && args.layer.inputs % VK_PACK == 0;
    // With several rows the arithmetic shows, and large weights are better left to the tensor cores.
    int64_t most_rows = args.layer.inputs * args.layer.packed_outputs > 1 << 22 ? 1 : MOST_ROWS;
    if (args.outer * args.inner > most_rows || !in_packs || x.dtype == VK_FLOAT64 || args.scale.data ||
        args.gate.data || vk_max(args.layer.inputs, args.layer.packed_outputs) > 1 << 30)
        return VK_DECLINED;
    if (x.dtype == VK_FLOAT32) return run<float>(launch, args);
    return with_half_type(x.dtype, [&](auto type) { return run<decltype(type)>(launch, args); });
}
