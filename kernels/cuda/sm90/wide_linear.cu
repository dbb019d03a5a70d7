// Linear layers whose rows are too wide for registers: one pass for the norm, and a product that applies the bias, the
// activation and the residual to its sums.
#include "layers.cuh"
#include "products.cuh"

namespace sm90 {
namespace {

constexpr int GROUPS = product_plan::GROUPS;
// The residual follows the factors through the ring, with this many tiles for each group in a slot.
constexpr int RESIDUALS = 2;
constexpr int STEPS_PER_STORE = 3;

struct wide_plan : product_plan {
    tiled_rows residual;
    const float *bias;
    int outputs, packed_outputs;
    vk_activation activation;
};

template <class T, int ACROSS, bool GATED> struct wide_layer {
    static constexpr int RESULTS = GATED ? ACROSS / 2 : ACROSS;

    const wide_plan &plan;
    product_memory<ACROSS> &memory;
    cursor<product_memory<ACROSS>::SLOTS> ring = {memory.barriers};
    // A finished block's results, until they are stored.
    uint32_t results[RESULTS][TILE_WORDS];
    row_place result_rows;
    int result_output = plan.outputs;

    DEVICE int first_output(uint32_t number) const { return plan.first_column(number) / (GATED ? 2 : 1); }

    DEVICE void feed() {
        for (uint32_t number = blockIdx.x; number < plan.count; number += gridDim.x) {
            memory.feed(ring, plan, number);
            for (int first = 0; first < RESULTS && plan.residual.present; first += RESIDUALS) {
                uint32_t slot = ring.claim(GROUPS * RESIDUALS * sizeof(tile));
                for (int i = 0; i < GROUPS * RESIDUALS; i++)
                    plan.residual.load(memory.slots[slot][i], plan.rows(number, i / RESIDUALS),
                                       first_output(number) + (first + i % RESIDUALS) * TILE,
                                       memory.barriers.filled[slot]);
            }
        }
    }

    // One tile of results, from its sums. Of a gated layer's, runs of 8 values alternate with their gates.
    DEVICE void activate_tile(float (&y)[32], const float *sum) const {
#pragma unroll
        for (int i = 0; i < 32; i++) y[i] = sum[GATED ? i / 4 * 8 + 4 + i % 4 : i];
        activate<true>(y, plan.activation);
#pragma unroll
        for (int i = 0; i < 32 && GATED; i++) y[i] *= sum[i / 4 * 8 + i % 4];
    }

    DEVICE void finish(const float *sum, int group) {
        uint32_t slot;
#pragma unroll
        for (int i = 0; i < RESULTS; i++) {
            float y[32];
            activate_tile(y, sum + i * (GATED ? 64 : 32));
            if (plan.residual.present) {
                if (i % RESIDUALS == 0) slot = ring.take();
                memory.slots[slot][group * RESIDUALS + i % RESIDUALS].read(results[i], plan.residual.planar);
                add_words<T>(y, results[i]);
                if (i % RESIDUALS == RESIDUALS - 1 || i == RESULTS - 1) ring.release_after_loads(slot);
            }
            pack_all<T>(results[i], y);
            pin(results[i]);
        }
    }

    DEVICE void store_result(int group, int i) {
        if (int output = result_output + i * TILE; output < plan.outputs)
            plan.out.store_words(memory.results[group], group, result_rows, output, results[i]);
    }

    // All blocks finish together. Stored at once, their results would make each wait for the others', so they leave
    // during the first steps of the next product.
    DEVICE void multiply_block(float (&sum)[32 * ACROSS], uint32_t number, int group) {
        int step = 0, steps = (plan.k + TILE - 1) / TILE;
        auto issue = [&] {
            uint32_t slot = ring.take();
            begin_products();
            memory.template multiply_slot<T>(sum, slot, group, step++);
            commit_products();
            return slot;
        };
        uint32_t previous = issue();
        auto go_on_to = [&](int end) {
#pragma unroll 1
            while (step < end) {
                uint32_t slot = issue();
                await_products<1>();
                ring.release(previous);
                previous = slot;
            }
        };
#pragma unroll
        for (int i = 0; i < RESULTS; i++) {
            store_result(group, i);
            if (i + 1 < RESULTS) go_on_to(min(step + STEPS_PER_STORE, steps));
        }
        float2 bias[8 * ACROSS];
#pragma unroll
        for (int i = 0; i < 8 * ACROSS; i++) {
            int column = min(plan.first_column(number) + 8 * i, plan.packed_outputs - 8) + natural_channel(0);
            bias[i] = *reinterpret_cast<const float2 *>(plan.bias + column);
        }
        result_rows = plan.rows(number, group), result_output = first_output(number);
        go_on_to(steps);
        await_products();
        ring.release(previous);
        pin(sum);
#pragma unroll
        for (int i = 0; i < 32 * ACROSS; i++) sum[i] += i % 2 ? bias[i / 4].y : bias[i / 4].x;
        pin(sum);
    }

    DEVICE void compute(int group) {
        for (uint32_t number = blockIdx.x; number < plan.count; number += gridDim.x) {
            float sum[32 * ACROSS];
            multiply_block(sum, number, group);
            finish(sum, group);
        }
#pragma unroll
        for (int i = 0; i < RESULTS; i++) store_result(group, i);
        await_copies_out();
    }
};

template <class T, int ACROSS, bool GATED>
__global__ void __launch_bounds__((GROUPS + 1) * GROUP, 1) apply_wide_layer(const __grid_constant__ wide_plan plan) {
    auto &memory = shared_as<product_memory<ACROSS>>();
    if (threadIdx.x == 0) memory.barriers.start(GROUPS);
    using layer = wide_layer<T, ACROSS, GATED>;
    split_roles<GROUPS>(
        [&](int warp) {
            warp ? void() : layer{plan, memory}.feed();
        },
        [&](int group) {
            layer{plan, memory}.compute(group);
        });
}

template <int ACROSS> vk_outcome run(vk_launch *launch, const wide_plan &plan, vk_dtype dtype) {
    return with_half_type(dtype, [&](auto type) {
        using T = decltype(type);
        auto kernel =
            vk_is_gated(plan.activation) ? apply_wide_layer<T, ACROSS, true> : apply_wide_layer<T, ACROSS, false>;
        return run_resident<product_memory<ACROSS>, GROUPS>(launch, kernel, plan.count, plan);
    });
}

} // namespace

vk_outcome wide_linear(vk_launch *launch, const vk_linear_args &args) {
    const vk_packed_layer &layer = args.layer;
    wide_plan plan = {
        {}, {}, (const float *)layer.bias, (int)layer.outputs, (int)layer.packed_outputs, layer.activation};
    plan.shares_b = true;
    auto rounds_with = [&](int across) {
        bool fits = plan.divide(args.outer, args.inner, layer.packed_outputs, layer.inputs, across);
        return fits ? vk_ceil_div(plan.count, queue_of(launch).multiprocessors) : 0;
    };
    // Half as wide, a block takes a little over half the time.
    int64_t wide_rounds = rounds_with(4), narrow_rounds = rounds_with(2);
    bool is_wide = 10 * wide_rounds < 6 * narrow_rounds;
    // cuBLAS divides a long sum among blocks, and packs short runs of rows together.
    bool is_lopsided = layer.inputs > 64 * (int64_t)plan.count + 2048 || (args.outer > 1 && args.inner < TILE);
    if (is_wide) rounds_with(4);
    if (!narrow_rounds || is_lopsided || args.scale.data || args.gate.data || !plan.b.start(layer) ||
        !plan.out.start(args.out, args.outer, args.inner, layer.outputs) ||
        !plan.residual.start(args.residual, args.outer, args.inner, layer.outputs))
        return VK_DECLINED;
    if (has_norm(layer)) {
        void *staged = vk_take_scratch(launch, args.outer * args.inner * layer.packed_inputs, sizeof(half_bits));
        if (vk_scratch_missing(launch)) return VK_NEEDS_SCRATCH;
        vk_operand x = dense_rows(staged, args.x.dtype, args.inner, layer.packed_inputs);
        if (!plan.a.start(x, args.outer, args.inner, layer.inputs)) return outcome_of(launch, cudaErrorInvalidValue);
        if (vk_outcome outcome = normalize_inputs(launch, args, x); outcome != VK_DONE) return outcome;
    } else if (is_planar(args.x) || !plan.a.start(args.x, args.outer, args.inner, layer.inputs)) return VK_DECLINED;
    return (is_wide ? run<4> : run<2>)(launch, plan, args.x.dtype);
}

} // namespace sm90
