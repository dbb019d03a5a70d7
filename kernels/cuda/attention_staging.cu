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

DEVICE void stage_mask(const attention_plan &plan, uint32_t word, fault_recorder faults) {
    const vk_operand &mask = plan.args.mask;
    uint32_t tile = word / MASK_TILE_WORDS, row = tile / plan.key_tiles;
    int64_t first = row / plan.masks[1] * mask.stride[0] + row % plan.masks[1] * mask.stride[1];
    auto code = [&](int key) -> uint32_t {
        if (key >= plan.args.keys) return 0;
        double value = mask.data ? load_as<double>(mask.data, mask.dtype, first + key * mask.stride[2]) : 1;
        if (value < 0) faults.record(0, 0);
        return value != 0 ? 0xFFFF : 0;
    };
    int key = tile % plan.key_tiles * KEY_TILE + word % 8 * 8 + word / 8 % 4 * 2;
    plan.mask[word] = code(key) | code(key + 1) << 16;
}

__host__ __device__ int64_t mask_words(const attention_plan &plan) {
    return (int64_t)plan.masks[0] * plan.masks[1] * plan.key_tiles * MASK_TILE_WORDS;
}

int64_t bias_tiles_per_head(const attention_plan &plan) {
    return plan.args.bias.data ? (int64_t)plan.biases[0] * plan.biases[1] * plan.query_tiles * plan.key_tiles : 0;
}

__global__ void __launch_bounds__(THREADS)
    stage(const __grid_constant__ attention_plan plan, uint32_t mask_blocks, fault_recorder faults) {
    await_earlier_kernels();
    if (blockIdx.x >= mask_blocks) stage_bias(plan, blockIdx.x - mask_blocks);
    else if (uint32_t word = blockIdx.x * THREADS + threadIdx.x; word < mask_words(plan))
        stage_mask(plan, word, faults);
}

} // namespace

bool plan_attention(vk_launch *launch, const vk_attention_args &args, attention_plan &plan) {
    constexpr int64_t LONGEST = 1 << 30;
    if (!vk_is_half(args.q.dtype) || args.width % 8 || args.width > 128 || vk_max(args.queries, args.keys) > LONGEST)
        return false;
    plan = {args, (int)vk_ceil_div(args.queries, QUERY_TILE), (int)vk_ceil_div(args.keys, KEY_TILE)};
    if (plan.items() > LONGEST) return false;
    for (int axis = 0; axis < 2; axis++) {
        int size = (int)(axis ? args.inner : args.outer);
        plan.biases[axis] = args.bias.stride[axis] ? size : 1;
        plan.masks[axis] = args.mask.stride[axis] ? size : 1;
    }
    int64_t tiles = bias_tiles_per_head(plan) * args.heads;
    if (tiles > LONGEST / 16 || mask_words(plan) > LONGEST) return false;
    plan.bias = (uint4 *)vk_take_scratch(launch, tiles * BIAS_TILE_ENTRIES, sizeof(uint4));
    plan.mask = (uint32_t *)vk_take_scratch(launch, mask_words(plan), sizeof(uint32_t));
    return true;
}

vk_outcome stage_attention(vk_launch *launch, const attention_plan &plan) {
    if (vk_scratch_missing(launch)) return VK_NEEDS_SCRATCH;
    unsigned mask_blocks = blocks_for(mask_words(plan), THREADS);
    unsigned blocks = mask_blocks + bias_tiles_per_head(plan) * PIECES_PER_TILE;
    // Started early, many blocks would crowd onto the first multiprocessors to come free.
    bool starts_early = blocks <= 2U * queue_of(launch).multiprocessors;
    return run_kernel(launch, stage, {blocks, THREADS, 0, starts_early}, plan, mask_blocks,
                      fault_recorder(launch, VK_NEGATIVE_MASK));
}

int64_t key_parts(const vk_launch *launch, const vk_attention_args &args) {
    constexpr int64_t LEAST_KEYS = 8 * KEY_TILE;
    // Joining one query's parts takes about as long as one key does in an item.
    if (args.outer * args.inner * args.heads * args.queries > args.keys) return 1;
    int64_t items = args.outer * args.inner * args.heads * vk_ceil_div(args.queries, QUERY_TILE);
    return vk_max(vk_min(4 * queue_of(launch).multiprocessors / items, args.keys / LEAST_KEYS), 1);
}
