// Depthwise convolution and pooling. Threads follow the result's order in memory.
#include "windows.cuh"

namespace {

constexpr int THREADS = 256, TALL = 8;

enum class fold { weighted, maximum, mean };

// Takes `count` off the fast end of a position.
DEVICE int64_t take_digit(int64_t &position, int64_t count) {
    int64_t slower = position / count, digit = position - slower * count;
    position = slower;
    return digit;
}

// A thread's first result, and where its window lies.
template <class T> struct window {
    int64_t image, output, row, column;
    int64_t top;     // the window's first row, which may be in the padding
    const T *x;      // in row 0, at the first tap across that is on the image
    const T *filter; // at the same tap
    int taps;        // across, on the image

    // Each task has that many neighbouring channels, and that many rows.
    DEVICE window(const vk_window_args &args, int64_t task, int channels, int rows) : image(task) {
        if (args.channels_last) output = channels * take_digit(image, args.outputs / channels);
        column = take_digit(image, args.columns.count);
        row = rows * take_digit(image, vk_ceil_div(args.rows.count, rows));
        if (!args.channels_last) output = take_digit(image, args.outputs);
        int64_t channel = args.outputs == args.channels ? output : output / (args.outputs / args.channels);
        vk_run across = vk_taps_of(&args.columns, column);
        int64_t left = vk_window_start(&args.columns, column) + across.first * args.columns.dilation;
        top = vk_window_start(&args.rows, row);
        x = static_cast<const T *>(args.x.data) + vk_offset_in(&args.x, image, channel, 0, left);
        filter = static_cast<const T *>(args.weight.data) + vk_offset_in(&args.weight, output, 0, 0, across.first);
        taps = (int)vk_max(across.end - across.first, 0);
    }
};

template <class Body> DEVICE void each_task(int64_t tasks, Body body) {
    await_earlier_kernels();
    for (int64_t task = (int64_t)blockIdx.x * THREADS + threadIdx.x; task < tasks; task += (int64_t)gridDim.x * THREADS)
        body(task);
}

// A thread has one window in N neighbouring channels, which it loads together. N is 1 unless those lie last.
template <class T, fold FOLD, int N>
__global__ __launch_bounds__(THREADS) void slide(const __grid_constant__ vk_window_args args, int64_t tasks) {
    using Value = sum_type<T>;
    const vk_slide &rows = args.rows, &columns = args.columns;
    each_task(tasks, [&](int64_t task) {
        const window<T> own(args, task, N, 1);
        const vk_run down = vk_taps_of(&rows, own.row);
        Value sums[N];
        for (Value &sum : sums) sum = FOLD == fold::maximum ? -INFINITY : 0;
        for (int64_t line = down.first; line < down.end; line++) {
            const T *x = own.x + (own.top + line * rows.dilation) * args.x.stride[2];
            const T *weight = own.filter + line * args.weight.stride[2];
#pragma unroll 4
            for (int tap = 0; tap < own.taps;
                 tap++, x += columns.dilation * args.x.stride[3], weight += args.weight.stride[3]) {
                pack<T, N> loaded = load_pack<N>(x);
                for (int i = 0; i < N; i++) {
                    Value next = value_of<Value>(loaded.item[i]);
                    if (FOLD == fold::weighted) next *= value_of<Value>(*weight);
                    sums[i] = FOLD == fold::maximum ? VK_LARGER(sums[i], next) : sums[i] + next;
                }
            }
        }
        pack<T, N> results;
        for (int i = 0; i < N; i++) {
            if (FOLD == fold::weighted) sums[i] = finished<T>(args, sums[i], own.output, task);
            if (FOLD == fold::mean)
                sums[i] /= (Value)(vk_taps_counted(&rows, own.row, args.pooling) *
                                   vk_taps_counted(&columns, own.column, args.pooling));
            results.item[i] = element_of<T>(sums[i]);
        }
        store_pack(static_cast<T *>(args.out.data) + task * N, results);
    });
}

template <class Value, class T> DEVICE Value load_if(bool wanted, const T *place) {
    pack<T, 1> loaded = {};
    if (wanted) loaded = load_pack<1>(place);
    return value_of<Value>(loaded.item[0]);
}

// Where windows go down one row at a time, a thread has TALL of them, which share most of what they load.
// Offsets fit 32 bits: wider ones would cost more than the products.
template <class T>
__global__ __launch_bounds__(THREADS) void slide_tall(const __grid_constant__ vk_window_args args, int64_t tasks) {
    using Value = sum_type<T>;
    const T *x = static_cast<const T *>(args.x.data), *weight = static_cast<const T *>(args.weight.data);
    const uint32_t x_pitch = args.x.stride[2], x_step = args.columns.dilation * args.x.stride[3];
    const uint32_t weight_pitch = args.weight.stride[2], weight_step = args.weight.stride[3];
    each_task(tasks, [&](int64_t task) {
        const window<T> own(args, task, 1, TALL);
        Value sums[TALL] = {};
        for (int first = 0; first < (int)args.rows.size; first += TALL) {
            const int lines = min((int)args.rows.size - first, TALL), top = (int)own.top + first;
            const uint32_t end = max(min(top + lines + TALL - 1, (int)args.rows.length), 0);
            uint32_t x_at = (uint32_t)(own.x - x) + top * x_pitch,
                     weight_at = (uint32_t)(own.filter - weight) + first * weight_pitch;
#pragma unroll 1
            for (int tap = 0; tap < own.taps; tap++, x_at += x_step, weight_at += weight_step) {
                Value column[2 * TALL - 1], factors[TALL];
#pragma unroll
                for (int i = 0; i < 2 * TALL - 1; i++)
                    column[i] = load_if<Value>((uint32_t)(top + i) < end, x + (x_at + i * x_pitch));
#pragma unroll
                for (int line = 0; line < TALL; line++)
                    factors[line] = load_if<Value>(line < lines, weight + (weight_at + line * weight_pitch));
#pragma unroll
                for (int line = 0; line < TALL; line++)
#pragma unroll
                    for (int i = 0; i < TALL; i++)
                        sums[i] = line < lines ? sums[i] + column[line + i] * factors[line] : sums[i];
            }
        }
        int64_t at = vk_offset_in(&args.out, own.image, own.output, own.row, own.column);
#pragma unroll
        for (int i = 0; i < TALL; i++, at += args.out.stride[2])
            if (own.row + i < args.rows.count)
                static_cast<T *>(args.out.data)[at] = element_of<T>(finished<T>(args, sums[i], own.output, at));
    });
}

launch_shape thread_for_each(int64_t tasks) { return {blocks_for(tasks, THREADS), THREADS, 0, true}; }

template <fold FOLD> vk_outcome run_windows(vk_launch *launch, const vk_window_args &args) {
    return with_float_type(args.x.dtype, [&](auto element) {
        using T = decltype(element);
        constexpr int N = PACK_BYTES / sizeof(T);
        bool packed = FOLD != fold::weighted && args.channels_last && has_packed_channels(args.x, args.channels);
        int64_t tasks = args.batch * args.outputs * args.rows.count * args.columns.count / (packed ? N : 1);
        return run_kernel(launch, packed ? slide < T, FOLD, FOLD == fold::weighted ? 1 : N > : slide<T, FOLD, 1>,
                          thread_for_each(tasks), args, tasks);
    });
}

} // namespace

vk_outcome vk_cuda_depthwise(vk_launch *launch, const vk_depthwise_args *args) {
    const vk_slide &rows = args->rows;
    if (rows.stride > 1 || rows.dilation > 1 || rows.size == 1 || rows.count < TALL / 2 || !fits_32_bits(*args))
        return run_windows<fold::weighted>(launch, *args);
    int64_t tasks = args->batch * args->outputs * vk_ceil_div(rows.count, TALL) * args->columns.count;
    return with_float_type(args->x.dtype, [&](auto element) {
        return run_kernel(launch, slide_tall<decltype(element)>, thread_for_each(tasks), *args, tasks);
    });
}

vk_outcome vk_cuda_pool(vk_launch *launch, const vk_pool_args *args) {
    return args->pooling == VK_POOL_MAX ? run_windows<fold::maximum>(launch, *args)
                                        : run_windows<fold::mean>(launch, *args);
}
