// Aggregation and edge softmax, and the merging of hubs.
#include "graph.cuh"

namespace {

constexpr int BATCH = 4; // edges whose loads are in flight together

__global__ void merge_level(const __grid_constant__ vk_csr graph, const __grid_constant__ vk_graph_result result,
                            vk_partials partials, int level) {
    int64_t columns = result.heads * result.width, thread = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
    int64_t index = graph.level_start[level] + thread / columns, column = thread % columns;
    if (index >= graph.level_start[level + 1]) return;
    vk_merge merge = graph.merges[index];
    float value;
    if (vk_merge_column(&graph, &result, partials, merge, column, &value))
        store_as(result.out, result.dtype, merge.row * columns + column, value);
}

DEVICE float larger_or_nan(float a, float b) {
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
}

template <class Element, int COUNT, bool EXTREME>
__global__ void __launch_bounds__(GRAPH_THREADS)
    aggregate_spans(const __grid_constant__ vk_aggregate_args args, float *partials) {
    const vk_csr &graph = args.graph;
    const vk_graph_result &result = args.result;
    place own = find_place(graph);
    int64_t columns = result.heads * result.width, column = own.lane * COUNT;
    if (own.span >= graph.span_count || column >= columns) return;
    const node_column<Element> x(args.x, column);
    const float *weights = args.weights ? args.weights + column / result.width : nullptr;
    const float sign = vk_sign_of(result.reduction);
    const vk_span span = graph.spans[own.span];

    for (int row = span.first_row, first = span.first_edge; row < span.end_row; row++) {
        int end = min(__ldg(graph.row_start + row + 1), span.end_edge);
        float folded[COUNT];
        for (float &value : folded) value = EXTREME ? -INFINITY : 0;
        for (int edge = first; edge < end; edge += BATCH) {
            // Every load of a batch is issued before the first is used.
            pack<Element, COUNT> loaded[BATCH];
            int source[BATCH];
#pragma unroll
            for (int k = 0; k < BATCH; k++) source[k] = __ldg(graph.source + min(edge + k, end - 1));
#pragma unroll
            for (int k = 0; k < BATCH; k++) loaded[k] = fetch_pack<COUNT>(x[source[k]]);
            float weight[BATCH];
            for (float &value : weight) value = sign;
            if (weights) {
#pragma unroll
                for (int k = 0; k < BATCH; k++) {
                    int at = min(edge + k, end - 1);
                    weight[k] *= __ldg(weights + (graph.number ? __ldg(graph.number + at) : at) * result.heads);
                }
            }
            // Past the row's end a batch repeats the last edge, which changes no maximum.
#pragma unroll
            for (int k = 0; k < BATCH; k++)
                for (int i = 0; i < COUNT; i++) {
                    float value = weight[k] * (float)loaded[k].item[i];
                    if (EXTREME) folded[i] = larger_or_nan(folded[i], value);
                    else if (edge + k < end) folded[i] += value;
                }
        }
        if (own.span < graph.pieces) return store_partial(partials + own.span * columns + column, folded);
        for (float &value : folded) value = vk_finish_aggregate(&result, value, end - first);
        store_result(static_cast<Element *>(result.out) + row * columns + column, folded);
        first = end;
    }
}

__global__ void __launch_bounds__(GRAPH_THREADS)
    sum_spans(const __grid_constant__ vk_edge_softmax_args args, vk_partials partials) {
    const vk_csr &graph = args.graph;
    auto [index, head] = find_place(graph);
    if (index >= graph.span_count || head >= args.heads) return;
    const vk_span span = graph.spans[index];
    for (int row = span.first_row; row < span.end_row; row++) {
        vk_row_walk walk = vk_walk_row(&graph, span, row);
        vk_softmax_sum sum = {VK_NO_SCORE, 0};
        for (int edge = walk.first; edge < walk.end; edge += BATCH) {
            float score[BATCH], largest = sum.largest;
#pragma unroll
            for (int k = 0; k < BATCH; k++) {
                score[k] = args.scores[vk_number_at(&graph, &walk, min(edge + k, walk.end - 1)) * args.heads + head];
                largest = fmaxf(largest, score[k]);
            }
            sum = {largest, sum.total * quick_exp(sum.largest - largest)};
#pragma unroll
            for (int k = 0; k < BATCH; k++)
                if (edge + k < walk.end) sum.total += quick_exp(score[k] - largest);
        }
        if (index < graph.pieces) partials.sums[index * args.heads + head] = sum;
        else partials.row_sums[row * args.heads + head] = sum;
    }
}

__global__ void normalize(const __grid_constant__ vk_edge_softmax_args args, const vk_softmax_sum *row_sums) {
    int64_t at = (int64_t)blockIdx.x * blockDim.x + threadIdx.x, edge = at / args.heads, edges = args.graph.edges;
    if (edge >= edges + args.graph.loops) return;
    int64_t row = edge < edges ? args.target[edge] : edge - edges;
    vk_softmax_sum sum = row_sums[at + (row - edge) * args.heads];
    store_as(args.out, args.dtype, at, quick_exp(args.scores[at] - sum.largest) / sum.total);
}

launch_shape thread_for_each(int64_t items) { return {blocks_for(items, 256), 256}; }

} // namespace

vk_outcome merge_hubs(vk_launch *launch, const vk_csr &graph, const vk_graph_result &result, vk_partials partials) {
    vk_outcome outcome = VK_DONE;
    for (int level = 0; outcome == VK_DONE && level < VK_MERGE_LEVELS; level++) {
        int64_t items = (graph.level_start[level + 1] - graph.level_start[level]) * result.heads * result.width;
        if (items) outcome = run_kernel(launch, merge_level, thread_for_each(items), graph, result, partials, level);
    }
    return outcome;
}

vk_outcome vk_cuda_aggregate(vk_launch *launch, const vk_aggregate_args *args) {
    const vk_graph_result &result = args->result;
    int64_t columns = result.heads * result.width;
    vk_partials partials = {(float *)vk_take_scratch(launch, args->graph.partials * columns, sizeof(float))};
    if (vk_scratch_missing(launch)) return VK_NEEDS_SCRATCH;
    vk_outcome outcome = with_pack(result.dtype, fills_packs(args->x, result), [&](auto element, auto count) {
        using Element = decltype(element);
        auto kernel = vk_is_extreme(result.reduction) ? aggregate_spans<Element, count, true>
                                                      : aggregate_spans<Element, count, false>;
        // Passes over 256 bytes of each row leave twice as many hubs in the cache as passes over 512 would.
        int64_t lanes = columns / count;
        return run_kernel(launch, kernel,
                          shape_for_spans(args->graph, lanes, even_tile(lanes, count > 1 ? WARP / 2 : WARP)), *args,
                          partials.values);
    });
    return outcome == VK_DONE ? merge_hubs(launch, args->graph, result, partials) : outcome;
}

vk_outcome vk_cuda_edge_softmax(vk_launch *launch, const vk_edge_softmax_args *args) {
    const vk_csr &graph = args->graph;
    int64_t heads = args->heads;
    vk_partials partials = {};
    partials.sums = (vk_softmax_sum *)vk_take_scratch(launch, graph.partials * heads, sizeof(vk_softmax_sum));
    partials.row_sums = (vk_softmax_sum *)vk_take_scratch(launch, graph.targets * heads, sizeof(vk_softmax_sum));
    if (vk_scratch_missing(launch)) return VK_NEEDS_SCRATCH;
    vk_graph_result sums = {};
    sums.heads = heads, sums.width = 1;
    vk_outcome outcome =
        run_kernel(launch, sum_spans, shape_for_spans(graph, heads, even_tile(heads)), *args, partials);
    if (outcome == VK_DONE) outcome = merge_hubs(launch, graph, sums, partials);
    if (outcome != VK_DONE) return outcome;
    return run_kernel(launch, normalize, thread_for_each((graph.edges + graph.loops) * heads), *args,
                      partials.row_sums);
}
