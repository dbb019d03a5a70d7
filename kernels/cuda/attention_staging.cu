// One launch puts attention's bias and mask, of any layout, into the order in which its threads read them.
#include "sm90/sm90.cuh"

namespace {

constexpr int THREADS = 128, PIECES_PER_TILE = BIAS_TILE_ENTRIES / THREADS;

// A thread takes every head, since a projected bias has its heads side by side.
DEVICE void stage_bias(const attention_plan &plan, uint32_t block) {
    const vk_attention_args &args = plan.args;
    const int64_t *stride = args.bias.stride;
    uint32_t piece = block % PIECES_PER_TILE, tile = block / PIECES_PER_TILE, line = tile / plan.key_tiles;
    int key_tile = tile % plan.key_tiles, row = line / plan.query_tiles;
    attention_item at = {row / plan.biases[1], row % plan.biases[1], 0, int(line % plan.query_tiles)};
    int query = at.query_tile * QUERY_TILE + piece / 4 * 64 + threadIdx.x / WARP * 16 + threadIdx.x % WARP / 4;
    int key = key_tile * KEY_TILE + piece % 4 * 16 + threadIdx.x % 4 * 2;
    auto *from = static_cast<const uint16_t *>(args.bias.data) + at.outer * stride[0] + at.inner * stride[1];
#pragma unroll 4
    for (; at.head < args.heads; at.head++) {
        auto bits = [&](int i, int j) -> uint32_t {
            return i < args.queries && j < args.keys ? __ldg(from + at.head * stride[2] + i * stride[3] + j * stride[4])
                                                     : 0;
        };
        auto word = [&](int i, int j) { return bits(i, j) | bits(i, j + 1) << 16; };
        plan.bias_tiles(at)[key_tile * BIAS_TILE_ENTRIES + piece * THREADS + threadIdx.x] = {
            word(query, key), word(query + 8, key), word(query, key + 8), word(query + 8, key + 8)};
    }
}

DEVICE void stage_mask(const attention_plan &plan, int row) {
    const vk_operand &mask = plan.args.mask;
    attention_item at = {row / plan.masks[1], row % plan.masks[1]};
    int keys = (int)plan.args.keys;
    int64_t first = at.outer * mask.stride[0] + at.inner * mask.stride[1];
    auto is_visible = [&](int key) {
        return !mask.data || load_as<double>(mask.data, mask.dtype, first + key * mask.stride[2]) != 0;
    };
    bool any_visible = false;
    for (int key = threadIdx.x; key < keys && !any_visible; key += THREADS) any_visible = is_visible(key);
    any_visible = __syncthreads_or(any_visible);
    auto code = [&](int key) {
        return key >= keys ? HIDDEN : !any_visible ? ALL_HIDDEN : is_visible(key) ? VISIBLE : HIDDEN;
    };
    for (int word = threadIdx.x; word < plan.key_tiles * MASK_TILE_WORDS; word += THREADS) {
        int key = word / MASK_TILE_WORDS * KEY_TILE + word % 8 * 8 + word / 8 % 4 * 2;
        plan.mask_tiles(at)[word] = code(key) | code(key + 1) << 16;
    }
}

__global__ void __launch_bounds__(THREADS) stage(const __grid_constant__ attention_plan plan) {
    await_earlier_kernels();
    uint32_t masks = plan.masks[0] * plan.masks[1];
    if (blockIdx.x == 0 && threadIdx.x == 0) *plan.leftovers = 0;
    if (blockIdx.x < masks) stage_mask(plan, blockIdx.x);
    else stage_bias(plan, blockIdx.x - masks);
}

} // namespace

vk_outcome stage_attention(vk_launch *launch, const attention_plan &plan) {
    int64_t tiles =
        plan.args.bias.data ? (int64_t)plan.biases[0] * plan.biases[1] * plan.query_tiles * plan.key_tiles : 0;
    unsigned blocks = plan.masks[0] * plan.masks[1] + tiles * PIECES_PER_TILE;
    return run_kernel(launch, stage, {blocks, THREADS, 0, sm90::serves(launch, plan.args.q.dtype)}, plan);
}
