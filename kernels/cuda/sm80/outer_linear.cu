// linear(einsum("sic,sjd->ijcd")) where d is 32. cuBLAS makes the outer products of some rows i, as [i, c, j, d], and
// one kernel applies the layer to them as they lie.
#include "candidates.cuh"
#include "squares.cuh"

namespace sm80 {
namespace {

constexpr int WARPS = 4, THREADS = WARPS * WARP, TILES = 2, SLOTS = 3;
constexpr int PARTS = 4; // squares across the outputs
constexpr int64_t PRODUCT_BYTES = 128 << 20;
using rows_type = thread_rows<TILES>;

struct outer_plan {
    vk_outer_linear_args args;
    vk_operand products; // [i, j, d] for the first c
    rows_type::tiling tiles;
    float spread; // in float16 the sums are stored shrunk by a power of two, to about their mean
};

// For one value of c.
struct outer_slot {
    sheet<PARTS * SIDE, SIDE> weights;
    uint4 products[rows_type::ROWS][THREADS];
};

template <class T>
__global__ void __launch_bounds__(THREADS, 2) apply_to_outer(const __grid_constant__ outer_plan plan) {
    const vk_outer_linear_args &args = plan.args;
    int outputs = (int)args.layer.outputs;
    rows_type rows(plan.tiles, (int)args.columns);
    row_start products = rows.start_in(plan.products);
    await_earlier_kernels();
    auto slots = start_ring<outer_slot, SLOTS>((int)args.a_width, [&](outer_slot &to, int c) {
        to.weights.fetch<THREADS>(args.layer, 0, c * SIDE);
        const half_bits *from = products.at(0, c * (int)args.columns * SIDE + first_channel());
#pragma unroll
        for (int row = 0; row < rows.ROWS; row++)
            copy_unit(&to.products[row][threadIdx.x], from + row * SIDE, row < rows.count);
    });
    float y[PARTS][TILES][SIDE_FLOATS] = {}, scale[TILES][2], excess[TILES][2];
#pragma unroll 1
    for (int c = 0; c < (int)args.a_width; c++) {
        const outer_slot &slot = slots.take();
        rows_type::words x;
        rows.take_units(x, [&](int row) { return slot.products[row][threadIdx.x]; });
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

} // namespace

vk_outcome outer_linear(vk_launch *launch, const vk_outer_linear_args &args) {
    const vk_packed_layer &layer = args.layer;
    int64_t line = args.columns * SIDE, row_bytes = args.a_width * line * sizeof(half_bits);
    if (args.b_width != SIDE || layer.activation || layer.outputs > PARTS * SIDE || layer.outputs % 8 ||
        !is_small(layer) || row_bytes > PRODUCT_BYTES || !has_whole_units(args.out, args.rows, args.columns) ||
        !has_whole_units(args.residual, args.rows, args.columns))
        return VK_DECLINED;
    int64_t chunk = vk_ceil_div(args.rows, vk_ceil_div(args.rows, PRODUCT_BYTES / row_bytes));
    auto *a = (half_bits *)vk_take_scratch(launch, args.depth * args.rows * args.a_width, sizeof(half_bits));
    void *b = vk_take_scratch(launch, args.depth * line, sizeof(half_bits));
    void *products = vk_take_scratch(launch, chunk, row_bytes);
    if (vk_scratch_missing(launch)) return VK_NEEDS_SCRATCH;
    vk_dtype dtype = args.a.dtype;
    outer_plan plan = {args, {products, dtype, {args.a_width * line, SIDE, 1}}};
    plan.spread = dtype == VK_FLOAT16 ? (float)vk_float16_spread(args.depth) : 1;
    vk_outcome outcome = gather_factor(launch, args.a, a, args.depth, args.rows, args.a_width);
    if (outcome == VK_DONE) outcome = gather_factor(launch, args.b, b, args.depth, args.columns, SIDE);
    for (int64_t first = 0; first < args.rows && outcome == VK_DONE; first += chunk) {
        int64_t count = vk_min(chunk, args.rows - first);
        vk_operand left = {a + first * args.a_width, dtype, {0, 1, args.rows * args.a_width}};
        vk_operand right = {b, dtype, {0, line, 1}}, result = {products, dtype, {0, line, 1}};
        outcome =
            cublas_gemm(launch, {1, count * args.a_width, line, args.depth, 1 / plan.spread, left, right, result});
        plan.tiles.start(count, args.columns);
        if (outcome == VK_DONE)
            outcome =
                run_kernel(launch, dtype == VK_FLOAT16 ? apply_to_outer<half> : apply_to_outer<nv_bfloat16>,
                           {blocks_for(plan.tiles.count, WARPS), THREADS, SLOTS * sizeof(outer_slot), true}, plan);
        for (vk_operand *t : {&plan.args.out, &plan.args.scale, &plan.args.residual, &plan.args.excess})
            if (t->data) t->data = (char *)t->data + count * t->stride[0] * vk_item_size(t->dtype);
    }
    return outcome;
}

} // namespace sm80
