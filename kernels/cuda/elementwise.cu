// Elementwise ops: a thread loads a chunk into the compute type, switches on the op once, and stores.
#include "layout.cuh"

namespace {

constexpr int THREADS = 128, GROUP = 4;
// A thread's chunk is this many groups of neighbours, which keeps enough bytes in flight to fill the memory bus.
template <class Value> constexpr int GROUPS = 16 / sizeof(Value);
template <class Value> constexpr int CHUNK = GROUP *GROUPS<Value>;

enum access { NUMBER, PACKED, REPEATED, SCATTERED }; // how a group's elements lie in an operand

struct view {
    void *data;
    vk_dtype dtype;
    access groups;
    indexer layout;
    vk_number number;
};

struct plan {
    vk_op op;
    uint32_t count;
    view out, in[3];
};

// Where a thread's elements are. Groups are neighbours only where the destination takes them whole; otherwise
// neighbouring threads take neighbouring elements. Positions past the end read the last element again.
struct chunk_place {
    uint32_t first, step, last;
    bool grouped;

    DEVICE uint32_t position(int i) const { return first + i / GROUP * (GROUP * THREADS) + i % GROUP * step; }

    template <int N> DEVICE void offsets(const view &v, int spacing, uint32_t (&at)[N]) const {
#pragma unroll
        for (int i = 0; i < N; i += GROUP) {
            uint32_t some[N < GROUP ? N : GROUP];
#pragma unroll
            for (int j = 0; j < N && j < GROUP; j++) some[j] = min(position((i + j) * spacing), last);
            v.layout.to_offsets(some);
#pragma unroll
            for (int j = 0; j < N && j < GROUP; j++) at[i + j] = some[j];
        }
    }
};

template <class Value, int N> DEVICE void load_each(Value (&x)[N], const view &v, const uint32_t (&at)[N]) {
    with_element_type(v.dtype, [&](auto element) {
#pragma unroll
        for (int i = 0; i < N; i++) x[i] = value_of<Value>(static_cast<const decltype(element) *>(v.data)[at[i]]);
    });
}

template <class Value, int N> DEVICE void load(Value (&x)[N], const view &v, const chunk_place &place) {
    if (v.groups == NUMBER) {
#pragma unroll
        for (int i = 0; i < N; i++) x[i] = std::is_integral_v<Value> ? (Value)v.number.whole : (Value)v.number.real;
        return;
    }
    if (v.groups == SCATTERED || !place.grouped) {
        uint32_t at[N];
        place.offsets(v, 1, at);
        return load_each(x, v, at);
    }
    uint32_t at[N / GROUP];
    place.offsets(v, GROUP, at);
    if (v.groups == REPEATED) {
        Value shared[N / GROUP];
        load_each(shared, v, at);
#pragma unroll
        for (int i = 0; i < N; i++) x[i] = shared[i / GROUP];
        return;
    }
    with_element_type(v.dtype, [&](auto element) {
        using T = decltype(element);
        pack<T, GROUP> groups[N / GROUP];
#pragma unroll
        for (int i = 0; i < N / GROUP; i++) groups[i] = load_pack<GROUP>(static_cast<const T *>(v.data) + at[i]);
#pragma unroll
        for (int i = 0; i < N; i++) x[i] = value_of<Value>(groups[i / GROUP].item[i % GROUP]);
    });
}

template <class Value, int N> DEVICE void store(const Value (&x)[N], const view &v, const chunk_place &place) {
    if (place.grouped) {
        uint32_t at[N / GROUP];
        place.offsets(v, GROUP, at);
        return with_element_type(v.dtype, [&](auto element) {
            using T = decltype(element);
#pragma unroll
            for (int i = 0; i < N / GROUP; i++) {
                pack<T, GROUP> group;
#pragma unroll
                for (int j = 0; j < GROUP; j++) group.item[j] = element_of<T>(x[i * GROUP + j]);
                store_pack(static_cast<T *>(v.data) + at[i], group);
            }
        });
    }
    uint32_t at[N];
    place.offsets(v, 1, at);
    with_element_type(v.dtype, [&](auto element) {
        using T = decltype(element);
#pragma unroll
        for (int i = 0; i < N; i++)
            if (place.position(i) <= place.last) static_cast<T *>(v.data)[at[i]] = element_of<T>(x[i]);
    });
}

// The longest functions stay out of line: a copy for each element would cost every op registers and compile time.
#define OUT_OF_LINE(name) \
    template <class... Values> __device__ __noinline__ auto name(Values... x) { return ::name(x...); }
namespace formulas {
/* clang-format off */
OUT_OF_LINE(sin) OUT_OF_LINE(cos) OUT_OF_LINE(tan) OUT_OF_LINE(asin) OUT_OF_LINE(acos) OUT_OF_LINE(atan)
OUT_OF_LINE(atan2) OUT_OF_LINE(pow) OUT_OF_LINE(vk_whole_power)
OUT_OF_LINE(vk_whole_quotient) OUT_OF_LINE(vk_whole_remainder)
OUT_OF_LINE(vk_real_quotient) OUT_OF_LINE(vk_real_remainder)
/* clang-format on */

#define CASE(name, arity, rule, formula)                                                                   \
    case VK_OP_##name:                                                                                     \
        if constexpr (arity == ARITY && (VK_RULE_##rule != VK_RULE_FLOAT || !std::is_integral_v<value>)) { \
            _Pragma("unroll") for (int i = 0; i < N; i++) {                                                \
                [[maybe_unused]] value a = x[0][i], b = x[1 % ARITY][i], c = x[2 % ARITY][i];              \
                x[0][i] = (value)(formula);                                                                \
            }                                                                                              \
        }                                                                                                  \
        break;

            template <class value, int ARITY, int N>
            DEVICE void apply(vk_op op, value (&x)[ARITY][N]) {
    switch (op) {
        VK_OPS(CASE)
    default: break;
    }
}
} // namespace formulas

template <class Value, int ARITY> __global__ __launch_bounds__(THREADS) void map(const __grid_constant__ plan p) {
    uint32_t start = blockIdx.x * (THREADS * CHUNK<Value>);
    bool grouped = p.out.groups == PACKED && start + THREADS * CHUNK<Value> <= p.count;
    chunk_place place = {start + threadIdx.x * (grouped ? GROUP : 1), grouped ? 1U : THREADS, p.count - 1, grouped};
    Value x[ARITY][CHUNK<Value>];
#pragma unroll
    for (int i = 0; i < ARITY; i++) load(x[i], p.in[i], place);
    formulas::apply(p.op, x);
    store(x[0], p.out, place);
}

view view_of(const vk_shape &shape, const vk_operand &operand, vk_number number) {
    if (!operand.data) return {nullptr, operand.dtype, NUMBER, {}, number};
    view v = {operand.data, operand.dtype, SCATTERED, indexer(shape, operand)};
    if (v.layout.rank > 1 && v.layout.size[0].divisor % GROUP) return v;
    bool packed = v.layout.stride[0] == 1 && is_aligned(v.data, vk_min(GROUP * vk_item_size(v.dtype), 16));
    for (int axis = 1; axis < v.layout.rank; axis++) packed &= v.layout.stride[axis] % GROUP == 0;
    v.groups = packed ? PACKED : v.layout.stride[0] == 0 ? REPEATED : SCATTERED;
    return v;
}

template <class Value> vk_outcome run_map(vk_launch *launch, int arity, const plan &p) {
    return run_kernel(launch,
                      arity == 1   ? map<Value, 1>
                      : arity == 2 ? map<Value, 2>
                                   : map<Value, 3>,
                      {blocks_for(p.count, THREADS * CHUNK<Value>), THREADS}, p);
}

// float holds bytes exactly, and its chunks are twice as long.
vk_dtype compute_type_of(const vk_map_args &args) {
    bool exact = args.op == VK_OP_copy || args.op == VK_OP_logical_not || args.op == VK_OP_logical_and ||
                 args.op == VK_OP_logical_or || args.op == VK_OP_logical_xor;
    for (int i = 0; i < args.arity; i++) exact &= args.in[i].data && args.in[i].dtype <= VK_UINT8;
    return exact ? VK_FLOAT32 : args.compute;
}

vk_operand dense_operand(void *data, vk_dtype dtype, const vk_shape &shape) {
    vk_operand dense = {data, dtype};
    for (int64_t axis = shape.rank - 1, stride = 1; axis >= 0; stride *= shape.size[axis--])
        dense.stride[axis] = stride;
    return dense;
}

bool is_broadcast(const vk_shape &shape, const vk_operand &operand) {
    for (int axis = 0; axis < shape.rank; axis++)
        if (operand.stride[axis] == 0) return true;
    return false;
}

} // namespace

vk_outcome vk_cuda_map(vk_launch *launch, const vk_map_args *args) {
    constexpr int64_t LARGE = 1 << 18; // from here on, memory costs more than a launch
    const vk_shape &shape = args->shape;
    std::array<vk_operand, 4> operands = {args->out, args->in[0], args->in[1], args->in[2]};
    const vk_operand &out = args->out, &source = args->in[0];
    int64_t count = vk_count(&shape);
    if (args->op == VK_OP_copy && source.data && source.dtype == out.dtype) {
        if (transposed_axis(shape, source) >= 0) return copy_transposed(launch, shape, out, source);
        if (count >= LARGE && shape.rank == 1 && source.stride[0] == 1 && out.stride[0] == 1)
            return outcome_of(launch, cudaMemcpyAsync(out.data, source.data, count * vk_item_size(out.dtype),
                                                      cudaMemcpyDeviceToDevice, queue_of(launch).stream));
    }

    // Read in place, a transposed operand would cost a whole sector for each element, so it is turned first.
    bool turned[3] = {};
    for (int i = 0; i < args->arity; i++) {
        const vk_operand &in = args->in[i];
        turned[i] = count >= LARGE && transposed_axis(shape, in) >= 0 && !is_broadcast(shape, in);
        if (turned[i])
            operands[1 + i] = dense_operand(vk_take_scratch(launch, count, vk_item_size(in.dtype)), in.dtype, shape);
    }
    if (vk_scratch_missing(launch)) return VK_NEEDS_SCRATCH;
    for (int i = 0; i < args->arity; i++)
        if (turned[i] && copy_transposed(launch, shape, operands[1 + i], args->in[i]) != VK_DONE) return VK_FAILED;

    vk_dtype compute = compute_type_of(*args);
    return in_32_bit_parts(shape, operands, [&](const vk_shape &part, const auto &parts) {
        plan p = {args->op, (uint32_t)vk_count(&part), view_of(part, parts[0], {})};
        for (int i = 0; i < args->arity; i++) p.in[i] = view_of(part, parts[1 + i], args->number[i]);
        return compute == VK_FLOAT32   ? run_map<float>(launch, args->arity, p)
               : compute == VK_FLOAT64 ? run_map<double>(launch, args->arity, p)
                                       : run_map<int64_t>(launch, args->arity, p);
    });
}
