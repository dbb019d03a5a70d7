// One launch puts attention's bias and mask, of any layout, into the order in which its threads read them.
#include "attention.cuh"
#include "layout.cuh"

namespace {

constexpr int THREADS = 256, PIECES_PER_TILE = 4 * BIAS_TILE_ENTRIES / THREADS;

// A thread writes one word for every head, since a projected bias has its heads side by side.
DEVICE void stage_bias(const attention_plan &plan, uint32_t block) {
    const vk_attention_args &args = plan.args;
    const int64_t *stride = args.bias.stride;
    uint32_t word = block % PIECES_PER_TILE * THREADS + threadIdx.x, thread = word / 4 % 128, run = word / 512;
    uint32_t tile = block / PIECES_PER_TILE, line = tile / plan.key_tiles;
    int key_tile = tile % plan.key_tiles, row = line / plan.query_tiles;
    attention_item at = {row / plan.biases[1], row % plan.biases[1], 0, int(line % plan.query_tiles)};
    int query = at.query_tile * QUERY_TILE + run / 4 * 64 + thread / WARP * 16 + word % 2 * 8 + thread % WARP / 4;
    int key = key_tile * KEY_TILE + run % 4 * 16 + word / 2 % 2 * 8 + thread % 4 * 2;
    auto *from = static_cast<const uint16_t *>(args.bias.data) + at.outer * stride[0] + at.inner * stride[1] +
                 query * stride[3] + key * stride[4];
    auto *to = reinterpret_cast<uint32_t *>(plan.bias_tiles(at) + key_tile * BIAS_TILE_ENTRIES) + word;
    int64_t words_per_head = (int64_t)plan.query_tiles * plan.key_tiles * 4 * BIAS_TILE_ENTRIES;
    auto four_heads = [&](int head, int next) {
        const uint16_t *first = from + head * stride[2] + next * stride[4];
        pack<uint16_t, 4> bits = {};
        if (query >= args.queries || key + next >= args.keys) return bits;
        if (stride[2] == 1 && head + 4 <= args.heads && (uintptr_t)first % sizeof bits == 0) return load_pack<4>(first);
        for (int i = 0; i < 4; i++)
            if (head + i < args.heads) bits.item[i] = first[i * stride[2]];
        return bits;
    };
    for (int head = 0; head < args.heads; head += 4) {
        pack<uint16_t, 4> low = four_heads(head, 0), high = four_heads(head, 1);
        for (int i = 0; i < 4; i++)
            if (head + i < args.heads) to[(head + i) * words_per_head] = low.item[i] | (uint32_t)high.item[i] << 16;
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

vk_outcome stage_attention(vk_launch *launch, const vk_attention_args &args, attention_plan &plan) {
    constexpr int64_t LONGEST = 1 << 30;
    if (!vk_is_half(args.q.dtype) || args.width % 8 || args.width > 64 || vk_max(args.queries, args.keys) > LONGEST)
        return VK_DECLINED;
    plan = {args, (int)vk_ceil_div(args.queries, QUERY_TILE), (int)vk_ceil_div(args.keys, KEY_TILE)};
    if (plan.items() > LONGEST) return VK_DECLINED;
    for (int axis = 0; axis < 2; axis++) {
        int size = (int)(axis ? args.inner : args.outer);
        plan.biases[axis] = args.bias.stride[axis] ? size : 1;
        plan.masks[axis] = args.mask.stride[axis] ? size : 1;
    }
    int64_t tiles = args.bias.data ? (int64_t)plan.biases[0] * plan.biases[1] * plan.query_tiles * plan.key_tiles : 0;
    int64_t mask_tiles = (int64_t)plan.masks[0] * plan.masks[1] * plan.key_tiles;
    if (tiles * args.heads > LONGEST / 16) return VK_DECLINED;
    plan.bias = (uint4 *)vk_take_scratch(launch, tiles * args.heads * BIAS_TILE_ENTRIES, sizeof(uint4));
    plan.mask = (uint32_t *)vk_take_scratch(launch, mask_tiles * MASK_TILE_WORDS, sizeof(uint32_t));
    plan.leftovers = (int *)vk_take_scratch(launch, 1 + plan.items(), sizeof(int));
    if (vk_scratch_missing(launch)) return VK_NEEDS_SCRATCH;
    // Started early, its blocks would crowd onto the first multiprocessors to come free.
    unsigned blocks = plan.masks[0] * plan.masks[1] + tiles * PIECES_PER_TILE;
    return run_kernel(launch, stage, {blocks, THREADS}, plan);
}
