// GAT and GATv2 in one pass. A source's features are loaded once, and give both its score and its share of the result.
// The lanes of a head add up its score by shuffles, and then each keeps its own copy of the running softmax.
#include "graph.cuh"

namespace {

template <class Element, int COUNT> struct attention_lane {
    using features = pack<Element, COUNT>;
    using floats = pack<float, COUNT>;

    const vk_graph_attention_args &args;
    int head;
    int group;     // lanes that share a score: a power of two, at most a warp
    unsigned mask; // the warp's lanes that walk this span

    DEVICE features load(vk_node_rows rows, int node, int64_t column) const {
        return fetch_pack<COUNT>(node_column<Element>(rows, column)[node]);
    }

    static DEVICE float dot(const floats &att, const features &x) {
        float sum = 0;
        for (int i = 0; i < COUNT; i++) sum += att.item[i] * (float)x.item[i];
        return sum;
    }

    // This lane's part of a score. `shift` is what GATv2 adds to the source.
    template <bool V2> DEVICE float part(const floats &att, const features &source, const floats &shift) const {
        if (!V2) return dot(att, source);
        float sum = 0;
        for (int i = 0; i < COUNT; i++)
            sum += att.item[i] * vk_leaky((float)source.item[i] + shift.item[i], args.slope);
        return sum;
    }

    DEVICE floats widened_target(int row, int64_t column) const {
        features target = load(args.target, row, column);
        floats wide;
        for (int i = 0; i < COUNT; i++) wide.item[i] = target.item[i];
        return wide;
    }

    // Shuffles with no branch between them share one check that their lanes have met.
    template <int GROUP = WARP, int BATCH> DEVICE void add_up(float (&parts)[BATCH]) const {
        if constexpr (GROUP > 1) {
            if (group != GROUP) return add_up<GROUP / 2>(parts);
#pragma unroll
            for (int step = 1; step < GROUP; step *= 2)
                for (float &part : parts) part += __shfl_xor_sync(mask, part, step);
        }
    }

    // Calls body(column) for this lane's packs of the whole head.
    template <class Body> DEVICE void over_head(Body body) const {
        int64_t width = args.result.width;
        for (int64_t at = (threadIdx.x & (group - 1)) * COUNT; at < width; at += group * COUNT) body(head * width + at);
    }

    // Parts of scores for a head of any width, with edge terms.
    template <bool V2, int BATCH>
    DEVICE void general_parts(int row, const int (&source)[BATCH], const int64_t (&number)[BATCH],
                              float (&parts)[BATCH]) const {
        int64_t columns = args.result.heads * args.result.width;
        over_head([&](int64_t column) {
            floats att = fetch_pack<COUNT>(args.att + column), shift[BATCH] = {};
            features loaded[BATCH];
            for (int k = 0; k < BATCH; k++) loaded[k] = load(args.source, source[k], column);
            if (V2) {
                floats target = widened_target(row, column);
                for (floats &each : shift) each = target;
                for (int64_t term = 0; term < args.edge_width; term++) {
                    floats projection = fetch_pack<COUNT>(args.projection + term * columns + column);
                    for (int k = 0; k < BATCH; k++) {
                        float factor = __ldg(args.edge_terms + number[k] * args.edge_width + term);
                        for (int i = 0; i < COUNT; i++) shift[k].item[i] += factor * projection.item[i];
                    }
                }
            }
            for (int k = 0; k < BATCH; k++) parts[k] += part<V2>(att, loaded[k], shift[k]);
        });
    }
};

DEVICE void prefetch(const void *address) { asm volatile("prefetch.global.L1 [%0];" ::"l"(address)); }

// The loads in flight come from many warps, so registers are capped about where spills would begin.
constexpr int resident_blocks(bool general, int count) { return general ? 4 : count > 4 ? 6 : count > 1 ? 8 : 10; }

// Without GENERAL a head fits one group of lanes, edges have no terms, and scores are not written.
// With it, a wider head takes several warps, each of which works out the whole score.
template <class Element, int COUNT, bool V2, bool GENERAL>
__global__ void __launch_bounds__(GRAPH_THREADS, resident_blocks(GENERAL, COUNT))
    attend_spans(const __grid_constant__ vk_graph_attention_args args, vk_partials partials, int head_lanes) {
    constexpr int BATCH = GENERAL && V2 ? 2 : 4;
    const vk_csr &graph = args.graph;
    const vk_graph_result &result = args.result;
    const unsigned mask = __match_any_sync(ALL_LANES, threadIdx.y);
    place own = find_place(graph);
    int head = (unsigned)own.lane / head_lanes, offset = ((unsigned)own.lane - head * head_lanes) * COUNT;
    if (own.span >= graph.span_count) return;
    // A spare lane, past the last head or its head's width, reads columns that exist, and adds and stores nothing.
    const bool spare = head >= result.heads || offset >= result.width;
    head = min(head, (int)result.heads - 1);
    const attention_lane<Element, COUNT> lane = {args, head, min(head_lanes, WARP), mask};
    const int64_t columns = result.heads * result.width;
    const int column = head * (int)result.width + (spare ? 0 : offset);
    const node_column<Element> sources(args.source, column), targets(args.target, column);
    const auto att = fetch_pack<COUNT>(args.att + column);
    const vk_span span = graph.spans[own.span];
    if (span.first_edge < span.end_edge) prefetch(graph.source + span.first_edge);

    for (int row = span.first_row; row < span.end_row; row++) {
        const vk_row_walk walk = vk_walk_row(&graph, span, row);
        // A short row would otherwise wait as long for its target as for all its sources.
        if (args.target.data && row + 1 < span.end_row) prefetch(targets[row + 1]);
        pack<float, COUNT> target = {};
        float target_part = 0, values[COUNT] = {};
        vk_softmax_sum sum = {VK_NO_SCORE, 0};
        if (V2 && !GENERAL) target = lane.widened_target(row, column);
        if (!V2 && args.target.data) {
            auto add_target = [&](int64_t at) {
                target_part += lane.dot(fetch_pack<COUNT>(args.att_target + at), lane.load(args.target, row, at));
            };
            if (GENERAL) lane.over_head(add_target);
            else add_target(column);
        }

        for (int edge = walk.first; edge < walk.end; edge += BATCH) {
            // Past the row's end a batch repeats its first edge, with no weight. Only that one can be the new loop.
            int source[BATCH] = {vk_source_at(&graph, &walk, edge)};
            int64_t number[BATCH];
            pack<Element, COUNT> loaded[BATCH];
            float score[BATCH], largest = sum.largest;
            for (int k = 1; k < BATCH; k++)
                source[k] = edge + k < walk.end ? __ldg(graph.source + edge + k) : source[0];
            for (int k = 0; k < BATCH; k++) loaded[k] = fetch_pack<COUNT>(sources[source[k]]);
#pragma unroll
            for (int k = 0; k < BATCH; k++) {
                score[k] = target_part;
                if (GENERAL) number[k] = vk_number_at(&graph, &walk, edge + k < walk.end ? edge + k : edge);
                else score[k] = spare ? 0 : target_part + lane.template part<V2>(att, loaded[k], target);
            }
            if (GENERAL) lane.template general_parts<V2>(row, source, number, score);
            lane.add_up(score);
#pragma unroll
            for (int k = 0; k < BATCH; k++) {
                bool in_row = edge + k < walk.end;
                if (GENERAL && !V2 && args.edge_terms) score[k] += args.edge_terms[number[k] * result.heads + head];
                if (!V2) score[k] = vk_leaky(score[k], args.slope);
                score[k] =
                    in_row & !vk_is_dropped(&walk, k ? walk.first_stored : edge, source[k]) ? score[k] : -INFINITY;
                if (GENERAL && args.scores && offset == 0 && !spare && in_row)
                    args.scores[number[k] * result.heads + head] = score[k];
                largest = fmaxf(largest, score[k]);
            }
            float scale = quick_exp(sum.largest - largest);
            sum = {largest, sum.total * scale};
            for (float &value : values) value *= scale;
#pragma unroll
            for (int k = 0; k < BATCH; k++) {
                float weight = quick_exp(score[k] - largest);
                sum.total += weight;
                for (int i = 0; i < COUNT; i++) values[i] += weight * (float)loaded[k].item[i];
            }
        }

        if (spare) continue;
        if (own.span < graph.pieces) {
            if (offset == 0) partials.sums[own.span * result.heads + head] = sum;
            return store_partial(partials.values + own.span * columns + column, values);
        }
        float scale = walk.first < walk.end ? __fdividef(1, sum.total) : 0;
        pack<float, COUNT> bias = {};
        if (result.bias) bias = fetch_pack<COUNT>(result.bias + column);
        for (int i = 0; i < COUNT; i++) values[i] = values[i] * scale + bias.item[i];
        store_result(static_cast<Element *>(result.out) + row * columns + column, values);
    }
}

template <class Element, int COUNT>
vk_outcome attend(vk_launch *launch, const vk_graph_attention_args &args, vk_partials partials) {
    int64_t packs = args.result.width / COUNT;
    int head_lanes = 1;
    while (head_lanes < packs) head_lanes += min(head_lanes, WARP);
    bool general = head_lanes > WARP || args.edge_terms || args.scores;
    auto kernel = args.v2 ? attend_spans<Element, COUNT, true, false> : attend_spans<Element, COUNT, false, false>;
    if (general)
        kernel = args.v2 ? attend_spans<Element, COUNT, true, true> : attend_spans<Element, COUNT, false, true>;
    // A tile holds whole groups. The warps of a wide head share a block, and so the loads that they repeat.
    int64_t lanes = args.result.heads * head_lanes;
    int tile = head_lanes > WARP ? min(head_lanes, GRAPH_THREADS) : (int)vk_round_up(even_tile(lanes), head_lanes);
    return run_kernel(launch, kernel, shape_for_spans(args.graph, lanes, tile), args, partials, head_lanes);
}

} // namespace

vk_outcome vk_cuda_graph_attention(vk_launch *launch, const vk_graph_attention_args *args) {
    const vk_graph_result &result = args->result;
    int64_t sums = args->graph.partials * result.heads;
    vk_partials partials = {};
    partials.values = (float *)vk_take_scratch(launch, sums * result.width, sizeof(float));
    partials.sums = (vk_softmax_sum *)vk_take_scratch(launch, sums, sizeof(vk_softmax_sum));
    if (vk_scratch_missing(launch)) return VK_NEEDS_SCRATCH;
    bool packed = fills_packs(args->source, result) && fills_packs(args->target, result);
    for (const float *vector : {args->att, args->att_target, args->projection, result.bias})
        packed = packed && is_aligned(vector, 16);
    vk_outcome outcome = with_pack(result.dtype, packed, [&](auto element, auto count) {
        return attend<decltype(element), count>(launch, *args, partials);
    });
    return outcome == VK_DONE ? merge_hubs(launch, args->graph, result, partials) : outcome;
}
