// Norms and softmax of rows that are too long for one block. Blocks sum up parts of a row; then each joins those
// summaries, always in one order, and writes its own part.
#include <cfloat>

#include "rows.cuh"

namespace {

constexpr int THREADS = 256, STRIDE = THREADS * VK_PACK;

// Welford's: a count, a mean, and the sum of squares about it.
struct moments {
    float count, mean, squares;

    static DEVICE moments of_nothing() { return {}; }

    static DEVICE moments of(const channels &x, int count) {
        moments own = {(float)count};
        for (int i = 0; i < VK_PACK; i++) own.mean += i < count ? (x.item[i] - x.item[0]) / own.count : 0;
        own.mean += x.item[0];
        for (int i = 0; i < VK_PACK; i++)
            own.squares += i < count ? (x.item[i] - own.mean) * (x.item[i] - own.mean) : 0;
        return own;
    }

    DEVICE moments join(moments other) const {
        if (other.count == 0) return *this;
        float gap = other.mean - mean, share = other.count / (count + other.count);
        return {count + other.count, mean + gap * share, squares + other.squares + gap * count * share * gap};
    }

    DEVICE void apply(const long_rows &rows, channels &x, int64_t first) const {
        auto *gain = static_cast<const float *>(rows.args.gain), *shift = static_cast<const float *>(rows.args.shift);
        float centre = rows.args.rms_norm ? 0 : mean;
        float scale =
            rsqrtf(squares / (float)rows.args.width + (mean - centre) * (mean - centre) + (float)rows.args.eps);
        for (int i = 0; i < VK_PACK; i++) {
            x.item[i] = (x.item[i] - centre) * scale;
            if (gain && first + i < rows.args.width) x.item[i] *= gain[first + i];
            if (shift && first + i < rows.args.width) x.item[i] += shift[first + i];
        }
    }
};

// The largest value, which is never below -FLT_MAX, and the sum of exponentials against it.
struct exponentials {
    float top, total;

    static DEVICE exponentials of_nothing() { return {-FLT_MAX}; }

    static DEVICE exponentials of(const channels &x, int count) {
        exponentials own = of_nothing();
        for (int i = 0; i < VK_PACK; i++) own.top = i < count ? fmaxf(own.top, x.item[i]) : own.top;
        for (int i = 0; i < VK_PACK; i++) own.total += i < count ? expf(x.item[i] - own.top) : 0;
        return own;
    }

    DEVICE exponentials join(exponentials other) const {
        float largest = fmaxf(top, other.top);
        return {largest, total * expf(top - largest) + other.total * expf(other.top - largest)};
    }

    DEVICE void apply(const long_rows &rows, channels &x, int64_t) const {
        float log_total = logf(total), scale = 1 / total;
        for (float &value : x.item)
            value = rows.kind == LOG_SOFTMAX ? value - top - log_total : expf(value - top) * scale;
    }
};

// Gives every thread the whole block's.
template <class Summary> DEVICE Summary join_block(Summary own) {
    __shared__ Summary all[THREADS];
    all[threadIdx.x] = own;
    for (int gap = THREADS / 2; gap; gap /= 2) {
        __syncthreads();
        if (threadIdx.x < gap) all[threadIdx.x] = all[threadIdx.x].join(all[threadIdx.x + gap]);
    }
    __syncthreads();
    return all[0];
}

template <class Summary, bool WRITES>
__global__ void __launch_bounds__(THREADS) pass_over(const __grid_constant__ long_rows rows, Summary *summaries) {
    const vk_layer_norm_args &args = rows.args;
    int64_t outer = blockIdx.x / args.inner, inner = blockIdx.x % args.inner;
    row_view in(args.x, outer, inner), out(args.out, outer, inner);
    Summary own = Summary::of_nothing();
    summaries += (int64_t)blockIdx.x * gridDim.y;
    if (WRITES) {
        for (int part = threadIdx.x; part < gridDim.y; part += THREADS) own = own.join(summaries[part]);
        own = join_block(own);
    }
    for (int64_t first = blockIdx.y * STRIDE + threadIdx.x * VK_PACK; first < args.width; first += gridDim.y * STRIDE) {
        channels x = in.load(first, args.width);
        if (WRITES) own.apply(rows, x, first), out.store(first, args.width, x, rows.kind == LAYER_NORM);
        else own = own.join(Summary::of(x, (int)vk_min(args.width - first, VK_PACK)));
    }
    if (WRITES) return;
    own = join_block(own);
    if (threadIdx.x == 0) summaries[blockIdx.y] = own;
}

template <class Summary> vk_outcome run(vk_launch *launch, const long_rows &rows) {
    int64_t count = rows.args.outer * rows.args.inner;
    int64_t parts =
        vk_min(vk_ceil_div(rows.args.width, STRIDE), vk_ceil_div(8 * queue_of(launch).multiprocessors, count));
    auto *summaries = (Summary *)vk_take_scratch(launch, count * parts, sizeof(Summary));
    if (vk_scratch_missing(launch)) return VK_NEEDS_SCRATCH;
    launch_shape shape = {dim3((unsigned)count, (unsigned)parts), THREADS};
    vk_outcome outcome = run_kernel(launch, pass_over<Summary, false>, shape, rows, summaries);
    return outcome == VK_DONE ? run_kernel(launch, pass_over<Summary, true>, shape, rows, summaries) : outcome;
}

} // namespace

vk_outcome normalize_long_rows(vk_launch *launch, const long_rows &rows) {
    return rows.kind == LAYER_NORM ? run<moments>(launch, rows) : run<exponentials>(launch, rows);
}
