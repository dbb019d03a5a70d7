// linear(einsum("sic,sjd->ijcd")) for widths of 32, in one kernel. A block takes 8 x 8 pairs (i, j). Their outer
// products, summed over s, go to shared memory as 64 rows of 1,024 channels, and the layer is applied there.
#include "tiles.cuh"

namespace sm90 {
namespace {

constexpr int GROUPS = 2, WIDTH = 32, SIDE = 8, SLOTS = 4;
constexpr int STEP = 32;       // of s in a slot
constexpr int PASS = SIDE / 2; // values of i that the accumulators hold at a time
constexpr int BAND = 12;       // blocks that run together cover this many down, so that they share their inputs

struct outer_plan {
    CUtensorMap a, b;
    tiled_rows weight;
    vk_outer_linear_args args;
    uint32_t down, across;
    float spread, shrink; // in float16 the sums are stored shrunk by a power of two, to about their mean

    DEVICE int2 first_pair(uint32_t number) const {
        uint32_t top = number / (BAND * across) * BAND, height = min(down - top, BAND), rest = number - top * across;
        return {int((top + rest % height) * SIDE), int(rest / height * SIDE)};
    }
};

using panel = half_bits[STEP * WIDTH];

struct outer_memory {
    union {
        struct {
            panel a[PASS], b[SIDE];
        } factors;
        tile weights[GROUPS];
    } slots[SLOTS];
    // For each c, blocks of 8 pairs x 8 values of d. The padding puts a store's eight values of c on different banks.
    struct {
        uint4 units[SIDE][WIDTH / 8][SIDE], padding;
    } products[WIDTH];
    ring<SLOTS> barriers;
};

DEVICE void feed(const outer_plan &plan, outer_memory &memory) {
    cursor ring = {memory.barriers};
    for (uint32_t number = blockIdx.x; number < plan.down * plan.across; number += gridDim.x) {
        int2 first = plan.first_pair(number);
        for (int i = 0; i < SIDE; i += PASS)
            for (int s = 0; s < plan.args.depth; s += STEP) {
                uint32_t slot = ring.claim(sizeof memory.slots[0].factors);
                copy_in(memory.slots[slot].factors.a, plan.a, int3{0, s, first.x + i}, ring.slots.filled[slot]);
                copy_in(memory.slots[slot].factors.b, plan.b, int3{0, s, first.y}, ring.slots.filled[slot]);
            }
        for (int k = 0; k < WIDTH * WIDTH; k += TILE) {
            uint32_t slot = ring.claim(sizeof memory.slots[0].weights);
            for (int group = 0; group < GROUPS; group++)
                plan.weight.load(memory.slots[slot].weights[group], {0, group * TILE}, k, ring.slots.filled[slot]);
        }
    }
}

template <class T> struct outer_group {
    const outer_plan &plan;
    outer_memory &memory;
    int group;
    cursor<SLOTS> ring = {memory.barriers};
    int lane = threadIdx.x % WARP, warp = threadIdx.x % GROUP / WARP;

    // The accumulator's rows are this group's 2 values of i by c, and its columns are j by d.
    DEVICE void sum_products(int pass) {
        float sum[SIDE * WIDTH / 2];
        ring.stream(((int)plan.args.depth + STEP - 1) / STEP, [&](uint32_t slot, int step) {
            auto &factors = memory.slots[slot].factors;
            matrix a = matrix::swizzled<64>(shared_address(factors.a[2 * group]), sizeof(panel));
            matrix b = matrix::swizzled<64>(shared_address(factors.b), sizeof(panel));
#pragma unroll
            for (int run = 0; run < STEP / 16; run++)
                multiply<T, ACROSS_K>(sum, a + 1024 * run, b + 1024 * run, step || run);
        });
        pin(sum);
        if (is_float16<T>)
            for (float &x : sum) x *= plan.shrink;
        // The other group must have finished with the last pairs.
        if (pass == 0) sync_groups<GROUPS>();
        auto &units = memory.products[warp % 2 * 16 + lane % 16].units[pass * PASS + 2 * group + warp / 2];
#pragma unroll
        for (int run = 0; run < 2 * SIDE; run++) {
            uint32_t words[4];
            pack_all<T>(words, sum + 8 * run);
            store_matrices(shared_address(&units[run % 2 * 2 + lane / 16][run / 2]), words);
        }
    }

    // Each group has 64 of the layer's outputs. A thread has two pairs: two values of i, and one of j.
    DEVICE void apply_layer(int2 first) {
        fence_shared_memory();
        sync_groups<GROUPS>();
        const vk_outer_linear_args &args = plan.args;
        int column = group * TILE < args.layer.outputs ? group * TILE + lane % 4 * 2 : -1;
        // Nothing that is loaded here is used before the products end, so they do not wait for it.
        float y[32], scale[2] = {1, 1}, excess[2] = {1, 1};
        float2 bias[TILE / 8];
        uint32_t residual[TILE_WORDS] = {}, *out[2] = {};
#pragma unroll
        for (int run = 0; run < TILE / 8; run++)
            bias[run] = static_cast<const float2 *>(args.layer.bias)[max(column, 0) / 2 + 4 * run];
#pragma unroll
        for (int row = 0; row < 2; row++) {
            int i = first.x + 2 * warp + row, j = first.y + lane / 4;
            if (i >= args.rows || j >= args.columns || column < 0) continue;
            auto words_of = [&](const vk_operand &x) {
                return static_cast<uint32_t *>(x.data) + (row_view(x, i, j).offset + column) / 2;
            };
            out[row] = words_of(args.out);
            if (args.scale.data)
                scale[row] = static_cast<const float *>(args.scale.data)[row_view(args.scale, i, j).offset];
            if (is_float16<T>)
                excess[row] = static_cast<const float *>(args.excess.data)[row_view(args.excess, i, j).offset];
            if (args.residual.data)
                for (int word = 0; word < TILE / 8; word++)
                    residual[2 * word + row] = words_of(args.residual)[4 * word];
        }
        ring.stream(WIDTH * WIDTH / TILE, [&](uint32_t slot, int step) {
            matrix products = matrix::blocked(shared_address(&memory.products[2 * step]), 128, 512);
#pragma unroll
            for (int run = 0; run < 4; run++)
                multiply<T>(y, products + (run / 2 * sizeof memory.products[0] + run % 2 * 256),
                            memory.slots[slot].weights[group].operand(run), step || run);
        });
        pin(y);
#pragma unroll
        for (int i = 0; i < 32; i++)
            y[i] =
                y[i] * (is_float16<T> ? plan.spread * excess[i / 2 % 2] : 1) + (i % 2 ? bias[i / 4].y : bias[i / 4].x);
        scale_rows(y, scale);
        add_words<T>(y, residual);
#pragma unroll
        for (int word = 0; word < TILE_WORDS; word++)
            if (out[word % 2]) out[word % 2][word / 2 * 4] = pack_pair<T>(y[2 * word], y[2 * word + 1]);
    }

    DEVICE void run() {
        for (uint32_t number = blockIdx.x; number < plan.down * plan.across; number += gridDim.x) {
#pragma unroll 1
            for (int pass = 0; pass < SIDE / PASS; pass++) sum_products(pass);
            apply_layer(plan.first_pair(number));
        }
    }
};

template <class T>
__global__ void __launch_bounds__((GROUPS + 1) * GROUP, 1) apply_to_outer(const __grid_constant__ outer_plan plan) {
    auto &memory = shared_as<outer_memory>();
    if (threadIdx.x == 0) memory.barriers.start(GROUPS);
    if (threadIdx.x == WARP) prepare_map(plan.a), prepare_map(plan.b), plan.weight.prepare();
    split_roles<GROUPS>([&](int warp) { warp ? void() : feed(plan, memory); },
                        [&](int group) {
                            outer_group<T>{plan, memory, group}.run();
                        });
}

bool has_whole_words(const vk_operand &x) {
    return !x.data || (is_aligned(x.data, 4) && x.stride[2] == 1 && (x.stride[0] | x.stride[1]) % 2 == 0);
}

} // namespace

vk_outcome outer_linear(vk_launch *launch, const vk_outer_linear_args &args) {
    const vk_packed_layer &layer = args.layer;
    int64_t down = vk_ceil_div(args.rows, SIDE), across = vk_ceil_div(args.columns, SIDE);
    if (args.a_width != WIDTH || args.b_width != WIDTH || layer.activation || layer.outputs > GROUPS * TILE ||
        layer.outputs % TILE || !has_whole_words(args.out) || !has_whole_words(args.residual) ||
        down * across > 1 << 26)
        return VK_DECLINED;
    float spread = (float)vk_float16_spread(args.depth);
    outer_plan plan = {{}, {}, {}, args, (uint32_t)down, (uint32_t)across, spread, 1 / spread};
    auto map = [&](CUtensorMap &to, const vk_operand &x, int64_t length, int box) {
        return map_array(to, x.data,
                         {{WIDTH, x.stride[2], WIDTH}, {args.depth, x.stride[0], STEP}, {length, x.stride[1], box}});
    };
    if (!map(plan.a, args.a, args.rows, PASS) || !map(plan.b, args.b, args.columns, SIDE) || !plan.weight.start(layer))
        return VK_DECLINED;
    auto kernel = args.a.dtype == VK_FLOAT16 ? apply_to_outer<half> : apply_to_outer<nv_bfloat16>;
    return run_resident<outer_memory, GROUPS>(launch, kernel, down * across, plan);
}

} // namespace sm90
