// Elements of any type, packs of them, and walking strided operands.
#pragma once

#include <array>

#include "cuda.cuh"

// A bool element. Any byte other than 0 is true.
struct truth {
    uint8_t byte;
};

// Calls body(T()) with the C++ type of a dtype's elements.
#pragma nv_exec_check_disable
template <class Body> VK_INLINE auto with_element_type(vk_dtype dtype, Body body) {
    switch (dtype) {
    case VK_BOOL: return body(truth());
    case VK_UINT8: return body(uint8_t());
    case VK_INT32: return body(int32_t());
    case VK_INT64: return body(int64_t());
    case VK_FLOAT16: return body(half());
    case VK_BFLOAT16: return body(nv_bfloat16());
    case VK_FLOAT32: return body(float());
    default: return body(double());
    }
}

template <class Body> DEVICE void with_index_type(vk_dtype dtype, Body body) {
    dtype == VK_INT64 ? body(int64_t()) : dtype == VK_INT32 ? body(int32_t()) : body(uint8_t());
}

// Calls body(T()) with a type of that many bytes, for kernels that only move elements.
template <class Body> vk_outcome with_item_size(int size, Body body) {
    return size == 1 ? body(uint8_t()) : size == 2 ? body(uint16_t()) : size == 4 ? body(uint32_t()) : body(uint64_t());
}

template <class T> constexpr bool is_half = std::is_same_v<T, half> || std::is_same_v<T, nv_bfloat16>;
template <class T> constexpr bool is_real = is_half<T> || std::is_floating_point_v<T>;
template <class T> using wide = std::conditional_t<is_real<T>, double, int64_t>;

template <class Value, class T> DEVICE Value value_of(T element) {
    if constexpr (std::is_same_v<T, truth>) return element.byte != 0;
    else if constexpr (is_half<T>) return (Value)(float)element;
    else return (Value)element;
}

template <class T, class Value> DEVICE T element_of(Value x) {
    if constexpr (std::is_same_v<T, truth>) return {x != 0};
    else if constexpr (is_half<T>) return T((float)x);
    else if constexpr (is_real<T> || std::is_integral_v<Value>) return (T)x;
    else return (T)(x != x ? 0 : __double2ll_rz(x)); // vk_truncate: the instruction saturates
}

// One element of any type, to and from a compute type: float, double or int64_t.
template <class Value> DEVICE Value load_as(const void *data, vk_dtype dtype, int64_t at) {
    return with_element_type(dtype,
                             [=](auto type) { return value_of<Value>(static_cast<const decltype(type) *>(data)[at]); });
}

template <class Value> DEVICE void store_as(void *data, vk_dtype dtype, int64_t at, Value x) {
    with_element_type(dtype,
                      [=](auto type) { static_cast<decltype(type) *>(data)[at] = element_of<decltype(type)>(x); });
}

// Neighbouring elements, moved by as few instructions as their size allows.
template <class T, int N> struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) pack { T item[N]; };

// Packs move as integers: the compiler would copy half types one element at a time.
template <size_t BYTES> struct words_of { using type = pack<uint4, BYTES / 16>; };
template <> struct words_of<8> { using type = uint2; };
template <> struct words_of<4> { using type = uint32_t; };
template <> struct words_of<2> { using type = uint16_t; };
template <size_t BYTES> using words = typename words_of<BYTES>::type;

template <int N, class T> DEVICE pack<T, N> load_pack(const T *from) {
    auto bits = *reinterpret_cast<const words<N * sizeof(T)> *>(from);
    pack<T, N> loaded;
    memcpy(&loaded, &bits, sizeof loaded);
    return loaded;
}

template <int N, class T> DEVICE void store_pack(T *to, const pack<T, N> &items) {
    words<N * sizeof(T)> bits;
    memcpy(&bits, &items, sizeof bits);
    *reinterpret_cast<decltype(bits) *>(to) = bits;
}

// Divides numbers below 2^31 with one multiplication (Granlund and Montgomery, 1994).
struct divider {
    uint32_t divisor = 1, magic = 1, shift = 0;

    divider() = default;
    explicit divider(int64_t size) : divisor((uint32_t)size) {
        while ((int64_t)1 << shift < size) shift++;
        magic = (uint32_t)(((((uint64_t)1 << shift) - divisor) << 32) / divisor + 1);
    }

    DEVICE uint32_t quotient(uint32_t x) const { return (__umulhi(x, magic) + x) >> shift; }
};

// Takes a digit off the fast end of a position.
DEVICE uint32_t take_digit(uint32_t &position, const divider &base) {
    uint32_t slower = base.quotient(position), digit = position - slower * base.divisor;
    position = slower;
    return digit;
}

// Turns row-major positions in a shape into one operand's offsets. Both must be below 2^31: see in_32_bit_parts.
struct indexer {
    int rank = 0;
    divider size[VK_MAX_RANK]; // from the fastest axis
    uint32_t stride[VK_MAX_RANK] = {};

    indexer() = default;
    // Joins the axes that this operand walks as one, whatever the others do.
    indexer(const vk_shape &shape, const vk_operand &operand) {
        int64_t covered = 1;
        for (int axis = shape.rank - 1; axis >= 0; axis--) {
            if (shape.size[axis] == 1) continue;
            if (!rank || operand.stride[axis] != stride[rank - 1] * covered) {
                stride[rank++] = (uint32_t)operand.stride[axis];
                covered = 1;
            }
            size[rank - 1] = divider(covered *= shape.size[axis]);
        }
        if (!rank) stride[rank++] = 1;
    }

    template <int N> DEVICE void to_offsets(uint32_t (&at)[N]) const {
        uint32_t offset[N] = {};
#pragma unroll 1
        for (int axis = 0; axis < rank - 1; axis++)
#pragma unroll
            for (int i = 0; i < N; i++) offset[i] += take_digit(at[i], size[axis]) * stride[axis];
#pragma unroll
        for (int i = 0; i < N; i++) at[i] = offset[i] + at[i] * stride[rank - 1];
    }

    DEVICE uint32_t offset(uint32_t position) const {
        uint32_t at[] = {position};
        to_offsets(at);
        return at[0];
    }
};

// Calls body(shape, operands) on parts whose positions and offsets are below 2^31, so that kernels index in 32 bits.
template <size_t N, class Body>
vk_outcome in_32_bit_parts(vk_shape shape, std::array<vk_operand, N> operands, const Body &body) {
    int64_t reach = 0, longest = 0;
    int cut = 0;
    for (int64_t axis = shape.rank - 1, dense = 1; axis >= 0; dense *= shape.size[axis--]) {
        int64_t stride = dense;
        for (const vk_operand &operand : operands) stride = vk_max(stride, operand.stride[axis]);
        int64_t span = (shape.size[axis] - 1) * stride;
        reach += span;
        if (span > longest) longest = span, cut = (int)axis;
    }
    if (reach < INT32_MAX) return body(shape, operands);

    // A cut at a power of two keeps both parts aligned.
    int64_t size = shape.size[cut], first = 1;
    while (2 * first < size) first *= 2;
    shape.size[cut] = first;
    vk_outcome outcome = in_32_bit_parts(shape, operands, body);
    if (outcome != VK_DONE) return outcome;
    shape.size[cut] = size - first;
    for (vk_operand &operand : operands)
        if (operand.data)
            operand.data = (char *)operand.data + first * operand.stride[cut] * vk_item_size(operand.dtype);
    return in_32_bit_parts(shape, operands, body);
}

// ---- transpose.cu ----

// The axis other than the last along which `in` is dense, where reading it in tiles pays; else -1.
int transposed_axis(const vk_shape &shape, const vk_operand &in);
// Copies between operands of one type through tiles of shared memory.
vk_outcome copy_transposed(vk_launch *launch, const vk_shape &shape, const vk_operand &out, const vk_operand &in);

// ---- select.cu ----

// A sort of which few positions are wanted. It declines where sorting everything is faster.
vk_outcome select_first(vk_launch *launch, const vk_sort_args &args);
