// What the kernels of convolution and pooling share.
#pragma once

#include <algorithm>

#include "layout.cuh"

constexpr int PACK_BYTES = 16;

template <class T> using sum_type = std::conditional_t<sizeof(T) == 8, double, float>;

// Calls body(T()) with the C++ type of a floating dtype.
template <class Body> vk_outcome with_float_type(vk_dtype dtype, Body body) {
    return vk_is_half(dtype) ? with_half_type(dtype, body) : dtype == VK_FLOAT32 ? body(float()) : body(double());
}

// Whether each run of `channels` channels of a pixel is made of whole, aligned packs.
static inline bool has_packed_channels(const vk_operand &x, int64_t channels) {
    int64_t pack = PACK_BYTES / vk_item_size(x.dtype);
    return x.stride[1] == 1 && is_aligned(x.data, PACK_BYTES) &&
           (channels | x.stride[0] | x.stride[2] | x.stride[3]) % pack == 0;
}

// Whether an int has room for the number of windows, for every position, and for every offset in x and in the weight.
static inline bool fits_32_bits(const vk_window_args &args) {
    const vk_slide &rows = args.rows, &columns = args.columns;
    auto reach = [](const vk_slide &slide) {
        return slide.count * slide.stride + slide.size * slide.dilation + slide.length;
    };
    return std::max({args.batch * rows.count * columns.count, reach(rows), reach(columns),
                     vk_offset_in(&args.x, args.batch - 1, args.channels - 1, rows.length - 1, columns.length - 1),
                     vk_offset_in(&args.weight, args.outputs - 1, args.channels / args.groups - 1, rows.size - 1,
                                  columns.size - 1)}) < INT32_MAX / 2;
}

// A convolution's result from its sum, for the element of `out` at that offset.
template <class T, class Value>
DEVICE Value finished(const vk_window_args &args, Value sum, int64_t output, int64_t at) {
    if (args.bias) sum += value_of<Value>(static_cast<const T *>(args.bias)[output]);
    if (args.shortcut) sum += value_of<Value>(static_cast<const T *>(args.shortcut)[at]);
    return args.relu && sum < 0 ? 0 : sum;
}
