// Dense convolution, for a chunk of windows at a time: one pass copies them into a matrix, cuBLAS multiplies that by
// the filters, and one pass adds the bias and the shortcut and applies the ReLU. A half type is rounded once, in that
// pass. The matrix and the product lie as the result does: by windows if its channels are last, and else by taps and
// outputs.
#include "candidates.cuh"
#include "windows.cuh"

namespace {

constexpr int THREADS = 256;
constexpr int64_t CHUNK_BYTES = 64 << 20;

// A slide whose every position fits an int.
struct short_slide {
    divider size, count;
    int length, stride, dilation, before;

    explicit short_slide(const vk_slide &slide)
        : size(slide.size), count(slide.count), length((int)slide.length), stride((int)slide.stride),
          dilation((int)slide.dilation), before((int)slide.before) {}
};

// A window's corner, or a tap's place in a window.
struct spot {
    int row, column;
    uint32_t offset; // of the image, or of the channel
};

// Images as a matrix of [groups, lines, packs]. Lines and packs run past the windows or the taps, and hold zeros there.
struct unfolding {
    const void *x;
    uint32_t stride[4];
    short_slide rows, columns;
    divider channels;     // of a group
    bool channel_fastest; // among the taps
    uint32_t first_window, windows, taps;
    divider lines, packs;

    DEVICE spot window(uint32_t number) const {
        number += first_window;
        int column = take_digit(number, columns.count), row = take_digit(number, rows.count);
        return {row * rows.stride - rows.before, column * columns.stride - columns.before, number * stride[0]};
    }

    DEVICE spot tap(uint32_t number, uint32_t group) const {
        uint32_t channel = channel_fastest ? take_digit(number, channels) : 0;
        int column = take_digit(number, columns.size), row = take_digit(number, rows.size);
        return {row * rows.dilation, column * columns.dilation,
                (group * channels.divisor + channel + number) * stride[1]};
    }

    // Null in the padding.
    template <class T> DEVICE const T *element(spot window, spot tap) const {
        uint32_t row = window.row + tap.row, column = window.column + tap.column;
        if (row >= (uint32_t)rows.length || column >= (uint32_t)columns.length) return nullptr;
        return static_cast<const T *>(x) + (window.offset + tap.offset + row * stride[2] + column * stride[3]);
    }
};

// What a line of the matrix is: a window whose channels come in packs, any window, or a tap.
enum class line_kind { packed_window, window, tap };

template <class T, line_kind LINE>
__global__ __launch_bounds__(THREADS) void unfold(const __grid_constant__ unfolding from, T *matrix, uint32_t tasks) {
    constexpr int N = PACK_BYTES / sizeof(T);
    uint32_t task = blockIdx.x * THREADS + threadIdx.x, group = task;
    uint32_t first = N * take_digit(group, from.packs), line = take_digit(group, from.lines);
    const T *places[LINE == line_kind::packed_window ? 1 : N];
    const spot fixed = LINE == line_kind::tap ? from.tap(line, group) : from.window(line);
#pragma unroll
    for (int i = 0; i < std::size(places); i++) {
        uint32_t window = LINE == line_kind::tap ? first + i : line, tap = LINE == line_kind::tap ? line : first + i;
        places[i] = from.element<T>(fixed, LINE == line_kind::tap ? from.window(window) : from.tap(tap, group));
        if (window >= from.windows || tap >= from.taps) places[i] = nullptr;
    }
    await_earlier_kernels();
    if (task >= tasks) return;
    pack<T, N> values = {};
    if constexpr (LINE == line_kind::packed_window) {
        if (places[0]) values = load_pack<N>(places[0]);
    } else {
        for (int i = 0; i < N; i++) values.item[i] = places[i] ? *places[i] : 0;
    }
    store_pack(matrix + (size_t)task * N, values);
}

// The product is [windows, outputs], or [outputs, pitch] if the result's channels are not last. A thread has N sums
// that are neighbours both there and in the result.
template <class T, int N>
__global__ __launch_bounds__(THREADS) void finish(const __grid_constant__ vk_convolve_args args,
                                                  const sum_type<T> *product, uint32_t first_window, uint32_t windows,
                                                  divider pitch, divider plane, uint32_t sums) {
    uint32_t first = (blockIdx.x * THREADS + threadIdx.x) * N, line = first, place = take_digit(line, pitch);
    uint32_t image = first_window + place, pixel = take_digit(image, plane);
    int64_t at = args.channels_last ? first_window * args.outputs + first
                                    : (image * args.outputs + line) * plane.divisor + pixel;
    await_earlier_kernels();
    if (first >= sums || (!args.channels_last && place >= windows)) return;
    pack<sum_type<T>, N> loaded = load_pack<N>(product + first);
    pack<T, N> results;
    for (int i = 0; i < N; i++)
        results.item[i] =
            element_of<T>(finished<T>(args, loaded.item[i], args.channels_last ? place + i : line, at + i));
    store_pack(static_cast<T *>(args.out.data) + at, results);
}

// ---- The host's side ----

struct sizes {
    int64_t pack, channels, outputs, taps, padded_taps; // a group's
    explicit sizes(const vk_convolve_args &args)
        : pack(PACK_BYTES / vk_item_size(args.x.dtype)), channels(args.channels / args.groups),
          outputs(args.outputs / args.groups), taps(channels * args.rows.size * args.columns.size),
          padded_taps(vk_round_up(taps, pack)) {}
};

// Writes [groups, windows, padded taps] if `by_windows`, and else [groups, padded taps, padded windows].
vk_outcome run_unfold(vk_launch *launch, const vk_convolve_args &args, bool by_windows, int64_t first, int64_t windows,
                      void *matrix) {
    const sizes size(args);
    const int64_t *stride = args.x.stride;
    int64_t lines = by_windows ? windows : size.padded_taps,
            packs = vk_ceil_div(by_windows ? size.taps : windows, size.pack);
    unfolding from = {args.x.data,
                      {(uint32_t)stride[0], (uint32_t)stride[1], (uint32_t)stride[2], (uint32_t)stride[3]},
                      short_slide(args.rows),
                      short_slide(args.columns),
                      divider(size.channels),
                      args.channels_last,
                      (uint32_t)first,
                      (uint32_t)windows,
                      (uint32_t)size.taps,
                      divider(lines),
                      divider(packs)};
    bool packed = args.channels_last && has_packed_channels(args.x, size.channels);
    int64_t tasks = args.groups * lines * packs;
    auto run = [&](auto bits) {
        using T = decltype(bits);
        auto kernel = packed       ? unfold<T, line_kind::packed_window>
                      : by_windows ? unfold<T, line_kind::window>
                                   : unfold<T, line_kind::tap>;
        return run_kernel(launch, kernel, {blocks_for(tasks, THREADS), THREADS, 0, true}, from,
                          static_cast<T *>(matrix), (uint32_t)tasks);
    };
    return vk_is_half(args.x.dtype) ? run(uint16_t()) : args.x.dtype == VK_FLOAT32 ? run(uint32_t()) : run(uint64_t());
}

// The filters are images of one window each.
vk_convolve_args filters_as_images(const vk_convolve_args &args) {
    auto whole = [](const vk_slide &slide) { return vk_slide{slide.size, slide.size, 1, 1, 0, 1}; };
    vk_convolve_args images = {args.outputs,        args.channels / args.groups, 1, 1, whole(args.rows),
                               whole(args.columns), args.channels_last};
    images.x = args.weight;
    return images;
}

// Whether x already is the matrix that run_unfold would write by windows, with lines as long as all its channels.
bool is_unfolded(const vk_convolve_args &args) {
    const vk_slide &rows = args.rows, &columns = args.columns;
    auto tiles = [](const vk_slide &slide) {
        return slide.before == 0 &&
               (slide.size == 1 ? slide.stride == 1
                                : slide.size == slide.length && slide.dilation == 1 && slide.count == 1);
    };
    bool pointwise = rows.size * columns.size == 1, whole = rows.count * columns.count == 1 && args.groups == 1;
    if (!tiles(rows) || !tiles(columns) || !(pointwise || whole) || !is_aligned(args.x.data, PACK_BYTES) ||
        sizes(args).taps != sizes(args).padded_taps)
        return false;
    const int64_t shape[] = {args.batch, args.channels, rows.length, columns.length};
    const int first_order[] = {3, 2, 1, 0}, last_order[] = {1, 3, 2, 0};
    int64_t dense = 1;
    for (int axis : args.channels_last ? last_order : first_order) {
        if (shape[axis] > 1 && args.x.stride[axis] != dense) return false;
        dense *= shape[axis];
    }
    return true;
}

// `matrix` is null where x is used as it lies.
vk_outcome run_chunk(vk_launch *launch, const vk_convolve_args &args, int64_t first, int64_t windows, void *filters,
                     void *matrix, void *product) {
    const sizes size(args);
    const vk_dtype dtype = args.x.dtype, sum_dtype = vk_compute_type(dtype);
    const int64_t taps = size.padded_taps, pitch = args.channels_last ? args.outputs : vk_round_up(windows, size.pack);
    vk_gemm_args gemm;
    if (args.channels_last) {
        vk_operand lines = {matrix, dtype, {windows * taps, taps, 1}};
        if (!matrix)
            lines = {(char *)args.x.data + first * args.groups * taps * vk_item_size(dtype),
                     dtype,
                     {taps, args.groups * taps, 1}};
        gemm = {args.groups,
                windows,
                size.outputs,
                taps,
                1,
                lines,
                {filters, dtype, {size.outputs * taps, 1, taps}},
                {product, sum_dtype, {size.outputs, pitch, 1}}};
    } else {
        gemm = {args.groups,
                size.outputs,
                pitch,
                taps,
                1,
                {filters, dtype, {size.outputs * taps, taps, 1}},
                {matrix, dtype, {taps * pitch, pitch, 1}},
                {product, sum_dtype, {size.outputs * pitch, pitch, 1}}};
    }
    vk_outcome outcome = matrix ? run_unfold(launch, args, args.channels_last, first, windows, matrix) : VK_DONE;
    if (outcome == VK_DONE) outcome = cublas_gemm(launch, gemm);
    if (outcome != VK_DONE) return outcome;
    const int64_t sums = pitch * (args.channels_last ? windows : args.outputs),
                  plane = args.rows.count * args.columns.count;
    return with_float_type(dtype, [&](auto element) {
        using T = decltype(element);
        constexpr int N = PACK_BYTES / sizeof(sum_type<T>);
        bool packed = (args.channels_last ? args.outputs : plane) % N == 0;
        return run_kernel(launch, packed ? finish<T, N> : finish<T, 1>,
                          {blocks_for(sums, THREADS * (packed ? N : 1)), THREADS, 0, true}, args,
                          static_cast<const sum_type<T> *>(product), (uint32_t)first, (uint32_t)windows, divider(pitch),
                          divider(plane), (uint32_t)sums);
    });
}

} // namespace

vk_outcome vk_cuda_convolve(vk_launch *launch, const vk_convolve_args *args) {
    const sizes size(*args);
    if (!fits_32_bits(*args) || size.pack * size.padded_taps > INT32_MAX / vk_max(args->outputs, size.pack))
        return VK_DECLINED;
    const vk_convolve_args filter_images = filters_as_images(*args);
    const int item = vk_item_size(args->x.dtype), sum_item = vk_item_size(vk_compute_type(args->x.dtype));
    const bool stages_filters = !is_unfolded(filter_images), stages_x = !args->channels_last || !is_unfolded(*args);
    const int64_t windows = args->batch * args->rows.count * args->columns.count;
    int64_t window_bytes = stages_x * args->groups * size.padded_taps * item + args->outputs * sum_item;
    int64_t chunks = vk_ceil_div(windows, vk_max(CHUNK_BYTES / window_bytes, 1));
    int64_t chunk = vk_round_up(vk_ceil_div(windows, chunks), size.pack);

    void *filters = vk_take_scratch(launch, stages_filters * args->outputs * size.padded_taps, item);
    void *matrix = vk_take_scratch(launch, stages_x * args->groups * chunk * size.padded_taps, item);
    void *product = vk_take_scratch(launch, chunk * args->outputs, sum_item);
    if (vk_scratch_missing(launch)) return VK_NEEDS_SCRATCH;
    vk_outcome outcome = stages_filters ? run_unfold(launch, filter_images, true, 0, args->outputs, filters) : VK_DONE;
    for (int64_t first = 0; first < windows && outcome == VK_DONE; first += chunk)
        outcome = run_chunk(launch, *args, first, vk_min(chunk, windows - first),
                            stages_filters ? filters : args->weight.data, stages_x ? matrix : nullptr, product);
    launch->variant = "cublas";
    return outcome;
}
