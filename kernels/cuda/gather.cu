// Reading through an index tensor.
#include "layout.cuh"

namespace {

constexpr int THREADS = 256, PER_THREAD = 4;

struct plan {
    uint32_t count;
    indexer out, in, index;
    vk_dtype index_dtype;
    int64_t axis_size, axis_stride;
};

template <class T>
__global__ __launch_bounds__(THREADS) void gather(T *out, const T *in, const void *index,
                                                  const __grid_constant__ plan p, fault_recorder faults) {
    uint32_t first = blockIdx.x * (THREADS * PER_THREAD) + threadIdx.x;
    uint32_t out_at[PER_THREAD], in_at[PER_THREAD], index_at[PER_THREAD];
#pragma unroll
    for (int i = 0; i < PER_THREAD; i++) out_at[i] = in_at[i] = index_at[i] = min(first + i * THREADS, p.count - 1);
    p.index.to_offsets(index_at);
    int64_t chosen[PER_THREAD];
    with_index_type(p.index_dtype, [&](auto element) {
#pragma unroll
        for (int i = 0; i < PER_THREAD; i++) chosen[i] = static_cast<const decltype(element) *>(index)[index_at[i]];
    });
    p.in.to_offsets(in_at);
    p.out.to_offsets(out_at);
    T items[PER_THREAD] = {};
#pragma unroll
    for (int i = 0; i < PER_THREAD; i++)
        if (chosen[i] >= 1 && chosen[i] <= p.axis_size) items[i] = in[in_at[i] + (chosen[i] - 1) * p.axis_stride];
#pragma unroll
    for (int i = 0; i < PER_THREAD; i++) {
        if (first + i * THREADS < p.count) out[out_at[i]] = items[i];
        if (chosen[i] < 1 || chosen[i] > p.axis_size) faults.record(chosen[i], p.axis_size);
    }
}

// Where one index chooses a whole aligned line, doubles the size of the items that it moves in, up to 16 bytes.
int widen_items(vk_shape &shape, std::array<vk_operand, 3> &operands, int64_t &axis_stride) {
    auto &[out, in, index] = operands;
    int last = shape.rank - 1, size = vk_item_size(in.dtype);
    for (; size < 16; size *= 2) {
        bool pairs = index.stride[last] == 0 && in.stride[last] == 1 && out.stride[last] == 1 &&
                     shape.size[last] % 2 == 0 && axis_stride % 2 == 0 && is_aligned(in.data, 2 * size) &&
                     is_aligned(out.data, 2 * size);
        for (int axis = 0; axis < last; axis++) pairs &= in.stride[axis] % 2 == 0 && out.stride[axis] % 2 == 0;
        if (!pairs) break;
        for (int axis = 0; axis < last; axis++) in.stride[axis] /= 2, out.stride[axis] /= 2;
        shape.size[last] /= 2;
        axis_stride /= 2;
    }
    return size;
}

} // namespace

vk_outcome vk_cuda_gather(vk_launch *launch, const vk_gather_args *args) {
    return in_32_bit_parts<3>(args->shape, {args->out, args->in, args->index}, [&](vk_shape part, auto operands) {
        int64_t axis_stride = args->axis_stride;
        int size = widen_items(part, operands, axis_stride);
        plan p = {(uint32_t)vk_count(&part), {part, operands[0]}, {part, operands[1]}, {part, operands[2]},
                  args->index.dtype,         args->axis_size,     axis_stride};
        auto run = [&](auto item) {
            using T = decltype(item);
            return run_kernel(launch, gather<T>, {blocks_for(p.count, THREADS * PER_THREAD), THREADS},
                              (T *)operands[0].data, (const T *)operands[1].data, (const void *)operands[2].data, p,
                              fault_recorder(launch, args->op_name));
        };
        return size == 16 ? run(uint4()) : with_item_size(size, run);
    });
}
