// Copies whose source and destination are dense along different axes.
#include "layout.cuh"

namespace {

constexpr int TILE = 64, THREADS = 256, LINES = THREADS / TILE;

// The source is dense down the rows, and the destination across the columns.
struct plan {
    divider tiles_across, tiles_down;
    indexer in_batch, out_batch;
    uint32_t rows, columns, in_column_stride, out_row_stride, out_column_stride;
};

template <class T>
__global__ __launch_bounds__(THREADS) void transpose_tiles(T *out, const T *in, const __grid_constant__ plan p) {
    __shared__ T tile[TILE][TILE + (sizeof(T) < 4 ? 4 / sizeof(T) : 1)];
    uint32_t band = p.tiles_across.quotient(blockIdx.x), batch = p.tiles_down.quotient(band);
    uint32_t column = (blockIdx.x - band * p.tiles_across.divisor) * TILE;
    uint32_t row = (band - batch * p.tiles_down.divisor) * TILE;
    uint32_t along = threadIdx.x % TILE, line = threadIdx.x / TILE;

    // Past the edge a thread reads the last element again, so that no branch stands between its loads.
    in += p.in_batch.offset(batch) + min(row + along, p.rows - 1);
    T loaded[TILE / LINES];
#pragma unroll
    for (int i = 0; i < TILE / LINES; i++)
        loaded[i] = in[min(column + line + i * LINES, p.columns - 1) * p.in_column_stride];
#pragma unroll
    for (int i = 0; i < TILE / LINES; i++) tile[line + i * LINES][along] = loaded[i];
    __syncthreads();

    if (column + along >= p.columns) return;
    out += p.out_batch.offset(batch) + (column + along) * p.out_column_stride;
#pragma unroll
    for (int i = 0; i < TILE / LINES; i++)
        if (row + line + i * LINES < p.rows)
            out[(row + line + i * LINES) * p.out_row_stride] = tile[along][line + i * LINES];
}

} // namespace

int transposed_axis(const vk_shape &shape, const vk_operand &in) {
    constexpr int SHORTEST = 16;
    int last = shape.rank - 1;
    if (in.stride[last] < SHORTEST || shape.size[last] < SHORTEST) return -1;
    for (int axis = 0; axis < last; axis++)
        if (in.stride[axis] == 1 && shape.size[axis] >= SHORTEST) return axis;
    return -1;
}

vk_outcome copy_transposed(vk_launch *launch, const vk_shape &shape, const vk_operand &out, const vk_operand &in) {
    int down = transposed_axis(shape, in), across = shape.rank - 1;
    return in_32_bit_parts<2>(shape, {out, in}, [&](vk_shape part, const auto &operands) {
        plan p;
        p.rows = part.size[down];
        p.columns = part.size[across];
        p.tiles_down = divider(vk_ceil_div(p.rows, TILE));
        p.tiles_across = divider(vk_ceil_div(p.columns, TILE));
        p.in_column_stride = in.stride[across];
        p.out_row_stride = out.stride[down];
        p.out_column_stride = out.stride[across];
        part.size[down] = part.size[across] = 1;
        p.out_batch = indexer(part, out);
        p.in_batch = indexer(part, in);
        unsigned blocks = vk_count(&part) * p.tiles_down.divisor * p.tiles_across.divisor;
        return with_item_size(vk_item_size(in.dtype), [&](auto item) {
            using T = decltype(item);
            return run_kernel(launch, transpose_tiles<T>, {blocks, THREADS}, (T *)operands[0].data,
                              (const T *)operands[1].data, p);
        });
    });
}
