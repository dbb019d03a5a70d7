// linear(einsum("sic,sjd->ijcd")) where d is 32, as a product by cuBLAS and then one kernel. Usually cuBLAS makes the
// outer products of some rows i, as [i, c, j, d], and the kernel applies the layer to them as they lie. With few values
// of s it is cheaper to apply the weights to b first, which gives each column j a layer of its own for a.
#include <utility>

#include "candidates.cuh"
#include "squares.cuh"

namespace sm80 {
namespace {

constexpr int WARPS = 4, THREADS = WARPS * WARP, TILES = 2, SLOTS = 3;
constexpr int PARTS = 4; // squares across the outputs
constexpr int BLOCK_PAIRS = WARPS * 16 * TILES;
constexpr int64_t PRODUCT_BYTES = 128 << 20;
constexpr int MOST_SHALLOW_DEPTH = 24;
using rows_type = thread_rows<TILES>;

// Each step multiplies 32 inputs of every pair by a sheet of weights.
struct outer_plan {
    vk_outer_linear_args args;
    vk_operand inputs; // of the first step
    int64_t input_step;
    vk_packed_layer weights;
    int2 sheet_step;     // in the weights' outputs and inputs
    int outputs_per_row; // from one row's sheets to the next's, or 0 where all rows share them
    int steps;
    rows_type::tiling tiles;
    float spread; // in float16 the sums are stored shrunk by a power of two, to about their mean
};

struct outer_slot {
    sheet<PARTS * SIDE, SIDE> weights;
    uint4 inputs[rows_type::ROWS][THREADS];
};

template <class T>
__global__ void __launch_bounds__(THREADS, 2) apply_to_outer(const __grid_constant__ outer_plan plan) {
    const vk_outer_linear_args &args = plan.args;
    int outputs = (int)args.layer.outputs;
    rows_type rows(plan.tiles, (int)args.columns);
    row_start inputs = rows.start_in(plan.inputs);
    await_earlier_kernels();
    auto slots = start_ring<outer_slot, SLOTS>(plan.steps, [&](outer_slot &to, int step) {
        to.weights.fetch<THREADS>(plan.weights, rows.outer * plan.outputs_per_row + step * plan.sheet_step.x,
                                  step * plan.sheet_step.y);
#pragma unroll
        for (int row = 0; row < rows.ROWS; row++)
            copy_unit(&to.inputs[row][threadIdx.x], inputs.at(row, first_channel()) + step * plan.input_step,
                      row < rows.count);
    });
    float y[PARTS][TILES][SIDE_FLOATS] = {}, scale[TILES][2], excess[TILES][2];
#pragma unroll 1
    for (int step = 0; step < plan.steps; step++) {
        const outer_slot &slot = slots.take();
        rows_type::words x;
        rows.take_units(x, [&](int row) { return slot.inputs[row][threadIdx.x]; });
#pragma unroll
        for (int part = 0; part < PARTS; part++)
            slot.weights.multiply<T, TILES>(
                {part * SIDE}, 0, [&](int tile) { return y[part][tile]; }, [&](int tile) { return x[tile]; });
    }
    rows.load_scales(scale, args.scale);
    if (is_float16<T>) rows.load_scales(excess, args.excess);
    row_start out = rows.start_in(args.out), residuals = rows.start_in(args.residual);
    // All the loads come before the first store, which they could not pass.
    rows_type::words residual[PARTS];
#pragma unroll
    for (int part = 0; part < PARTS; part++)
        rows.load(residual[part], residuals, part * SIDE, args.residual.data ? outputs : 0);
#pragma unroll
    for (auto &part : y)
        for (int i = 0; i < TILES * SIDE_FLOATS && is_float16<T>; i++)
            part[i / SIDE_FLOATS][i % SIDE_FLOATS] *= plan.spread * excess[i / SIDE_FLOATS][i / 2 % 2];
#pragma unroll
    for (int part = 0; part < PARTS; part++) add_biases(y[part], args.layer, part * SIDE);
#pragma unroll
    for (int part = 0; part < PARTS; part++) {
#pragma unroll
        for (int tile = 0; tile < TILES; tile++) {
            scale_rows(y[part][tile], scale[tile]);
            add_words<T>(y[part][tile], residual[part][tile]);
        }
        rows.store<T>(out, part * SIDE, outputs, [&](int tile) { return y[part][tile]; });
    }
}

// Copies a factor into `dense`, which cuBLAS can read as [s, length · width].
vk_outcome gather_factor(vk_launch *launch, const vk_operand &x, void *dense, int64_t depth, int64_t length,
                         int64_t width) {
    vk_map_args copy = {
        VK_OP_copy, 1, VK_FLOAT32, {3, {depth, length, width}}, {dense, x.dtype, {length * width, width, 1}}, {x}};
    return vk_cuda_map(launch, &copy);
}

bool takes(const vk_outer_linear_args &args) {
    const vk_packed_layer &layer = args.layer;
    return args.b_width == SIDE && !layer.activation && layer.outputs <= PARTS * SIDE && layer.outputs % 8 == 0 &&
           is_small(layer) && has_whole_units(args.out, args.rows, args.columns) &&
           has_whole_units(args.residual, args.rows, args.columns);
}

// Calls multiply(first, count) and then the kernel for each chunk of rows, whose tiles span `line` pairs a row.
template <class Multiply>
vk_outcome run_chunks(vk_launch *launch, outer_plan &plan, int64_t chunk, int64_t line, Multiply multiply) {
    vk_outer_linear_args &args = plan.args;
    auto kernel = args.a.dtype == VK_FLOAT16 ? apply_to_outer<half> : apply_to_outer<nv_bfloat16>;
    vk_outcome outcome = VK_DONE;
    for (int64_t first = 0; first < args.rows && outcome == VK_DONE; first += chunk) {
        int64_t count = vk_min(chunk, args.rows - first);
        plan.tiles.start(count, line);
        outcome = multiply(first, count);
        launch_shape shape = {blocks_for(plan.tiles.count, WARPS), THREADS, SLOTS * sizeof(outer_slot), true};
        if (outcome == VK_DONE) outcome = run_kernel(launch, kernel, shape, plan);
        for (vk_operand *t : {&args.out, &args.scale, &args.residual, &args.excess})
            if (t->data) t->data = (char *)t->data + count * t->stride[0] * vk_item_size(t->dtype);
    }
    return outcome;
}

// Of about equal size.
int64_t rows_per_chunk(int64_t rows, int64_t row_bytes) {
    return vk_ceil_div(rows, vk_ceil_div(rows, PRODUCT_BYTES / row_bytes));
}

} // namespace

vk_outcome outer_linear(vk_launch *launch, const vk_outer_linear_args &args) {
    int64_t line = args.columns * SIDE, row_bytes = args.a_width * line * sizeof(half_bits);
    if (!takes(args) || row_bytes > PRODUCT_BYTES) return VK_DECLINED;
    int64_t chunk = rows_per_chunk(args.rows, row_bytes);
    auto *a = (half_bits *)vk_take_scratch(launch, args.depth * args.rows * args.a_width, sizeof(half_bits));
    void *b = vk_take_scratch(launch, args.depth * line, sizeof(half_bits));
    void *products = vk_take_scratch(launch, chunk, row_bytes);
    if (vk_scratch_missing(launch)) return VK_NEEDS_SCRATCH;
    vk_dtype dtype = args.a.dtype;
    outer_plan plan = {args, {products, dtype, {args.a_width * line, SIDE, 1}}, line, args.layer, {0, SIDE}};
    plan.steps = (int)args.a_width;
    plan.spread = dtype == VK_FLOAT16 ? (float)vk_float16_spread(args.depth) : 1;
    vk_outcome outcome = gather_factor(launch, args.a, a, args.depth, args.rows, args.a_width);
    if (outcome == VK_DONE) outcome = gather_factor(launch, args.b, b, args.depth, args.columns, SIDE);
    if (outcome != VK_DONE) return outcome;
    return run_chunks(launch, plan, chunk, args.columns, [&](int64_t first, int64_t count) {
        vk_operand left = {a + first * args.a_width, dtype, {0, 1, args.rows * args.a_width}};
        vk_operand right = {b, dtype, {0, line, 1}}, result = {products, dtype, {0, line, 1}};
        return cublas_gemm(launch, {1, count * args.a_width, line, args.depth, 1 / plan.spread, left, right, result});
    });
}

// The kernel's rows are the columns j here. Not for float16, which the weights times b need not fit.
vk_outcome shallow_outer_linear(vk_launch *launch, const vk_outer_linear_args &args) {
    const vk_operand &a = args.a, &b = args.b;
    if (!takes(args) || a.dtype != VK_BFLOAT16 || args.a_width != SIDE || args.depth > MOST_SHALLOW_DEPTH ||
        args.rows < BLOCK_PAIRS / 2 || args.rows > 1 << 20 || !has_whole_units(a, args.depth, args.rows) ||
        b.stride[2] != 1 || b.stride[1] < SIDE)
        return VK_DECLINED;
    int64_t outputs = args.layer.outputs, sheet_size = outputs * SIDE;
    int64_t column_bytes = args.depth * PARTS * SIDE * SIDE * sizeof(half_bits);
    int64_t chunk = rows_per_chunk(args.columns, column_bytes);
    void *sheets = vk_take_scratch(launch, args.depth * chunk * sheet_size, sizeof(half_bits)); // [j, s, outputs, c]
    if (vk_scratch_missing(launch)) return VK_NEEDS_SCRATCH;
    outer_plan plan = {args, {a.data, a.dtype, {0, a.stride[1], 1}}, a.stride[0]};
    std::swap(plan.args.rows, plan.args.columns);
    for (vk_operand *t : {&plan.args.out, &plan.args.scale, &plan.args.residual}) std::swap(t->stride[0], t->stride[1]);
    plan.sheet_step = {(int)outputs, 0};
    plan.outputs_per_row = (int)(args.depth * outputs);
    plan.steps = (int)args.depth;
    // A block's warps share their sheets, and so must all be in one row.
    return run_chunks(launch, plan, chunk, vk_round_up(args.rows, BLOCK_PAIRS), [&](int64_t first, int64_t count) {
        plan.weights = {sheets, nullptr, SIDE, 0, SIDE, count * plan.outputs_per_row};
        vk_operand left = {(half_bits *)b.data + first * b.stride[1], b.dtype, {b.stride[0], b.stride[1], 1}};
        vk_operand right = {const_cast<void *>(args.layer.weight), b.dtype, {0, 1, SIDE}};
        vk_operand result = {sheets, b.dtype, {sheet_size, args.depth * sheet_size, 1}};
        return cublas_gemm(launch, {args.depth, count, sheet_size, SIDE, 1, left, right, result});
    });
}

} // namespace sm80
