/* Aggregation, edge softmax and attention over a graph's spans. */
#include "cpu.h"
#include "graph_walk.h"

/* Inlined, so that each is compiled for the vector width of its VK_VECTORIZED caller. */
#define STEP static inline __attribute__((always_inline))

enum {
    BATCH = 16,    /* edges whose exponentials are taken together */
    LOOK_AHEAD = 8 /* edges between asking for a source's features and using them */
};

/* One instruction. It may drop a NaN score, whose exponential still spoils its row. */
STEP float larger(float a, float b) { return a > b ? a : b; }

static int threads_for(const vk_csr *graph, int64_t columns) {
    return (graph->edges + graph->targets) * columns > VK_WORTH_THREADS ? omp_get_max_threads() : 1;
}

/* Floats for each thread, on cache lines of its own. */
static int64_t share_of(int64_t floats) { return vk_round_up(floats, 16); }

static int64_t columns_of(const vk_graph_result *result) { return result->heads * result->width; }

STEP const float *read_node(float *buffer, vk_node_rows rows, int64_t node, const vk_graph_result *like) {
    const char *features = rows.data + node * rows.pitch;
    if (like->dtype == VK_FLOAT32) return (const float *)features;
    vk_cpu_load(VK_FLOAT32, buffer, &(vk_operand){(void *)features, like->dtype}, 0, 1, columns_of(like));
    return buffer;
}

/* Sources lie anywhere in memory, so the processor cannot guess the next one. */
STEP void look_ahead(const vk_csr *graph, int64_t edge, vk_node_rows rows, const vk_graph_result *like) {
    if (edge + LOOK_AHEAD >= graph->edges) return;
    int64_t bytes = vk_min(columns_of(like) * vk_item_size(like->dtype), 512), node = graph->source[edge + LOOK_AHEAD];
    const char *features = rows.data + node * rows.pitch;
    for (int64_t at = 0; at < bytes; at += 64) __builtin_prefetch(features + at);
}

static void store_row(const vk_graph_result *result, int64_t row, const float *values) {
    int64_t columns = columns_of(result);
    vk_cpu_store(VK_FLOAT32, values, &(vk_operand){result->out, result->dtype}, row * columns, 1, columns);
}

/* `buffers` has `share` floats for each thread, which is at least a row. */
static void merge_hubs(const vk_csr *graph, const vk_graph_result *result, vk_partials partials, float *buffers,
                       int64_t share) {
    int64_t columns = columns_of(result);
    for (int level = 0; level < VK_MERGE_LEVELS && graph->level_start[level] < graph->level_start[level + 1]; level++) {
#pragma omp parallel for num_threads(threads_for(graph, columns)) schedule(dynamic, 16)
        for (int64_t i = graph->level_start[level]; i < graph->level_start[level + 1]; i++) {
            float *row = buffers + omp_get_thread_num() * share;
            bool finished = false;
            for (int64_t column = 0; column < columns; column++)
                finished = vk_merge_column(graph, result, partials, graph->merges[i], column, row + column);
            if (finished) store_row(result, graph->merges[i].row, row);
        }
    }
}

/* ---- Aggregation ---- */

STEP void fold_row(const vk_aggregate_args *args, const vk_row_walk *walk, float *restrict folded, float *buffer) {
    const vk_graph_result *result = &args->result;
    int64_t heads = result->heads, width = result->width;
    bool extreme = vk_is_extreme(result->reduction);
    for (int64_t i = 0; i < heads * width; i++) folded[i] = extreme ? -INFINITY : 0;
    for (int32_t edge = walk->first; edge < walk->end; edge++) {
        look_ahead(&args->graph, edge, args->x, result);
        const float *x = read_node(buffer, args->x, args->graph.source[edge], result);
        const float *weights = args->weights ? args->weights + vk_number_at(&args->graph, walk, edge) * heads : NULL;
        for (int64_t head = 0; head < heads; head++) {
            float weight = vk_sign_of(result->reduction) * (weights ? weights[head] : 1);
            int64_t first = head * width, end = first + width;
            if (extreme)
                for (int64_t i = first; i < end; i++) folded[i] = VK_LARGER(folded[i], weight * x[i]);
            else
                for (int64_t i = first; i < end; i++) folded[i] += weight * x[i];
        }
    }
}

VK_VECTORIZED static void aggregate_span(const vk_aggregate_args *args, int64_t index, vk_partials partials,
                                         float *buffers) {
    const vk_graph_result result = args->result;
    int64_t columns = columns_of(&result);
    vk_span span = args->graph.spans[index];
    bool piece = index < args->graph.pieces;
    float *folded = piece ? partials.values + index * columns : buffers;
    for (int32_t row = span.first_row; row < span.end_row; row++) {
        vk_row_walk walk = vk_walk_row(&args->graph, span, row);
        fold_row(args, &walk, folded, buffers + columns);
        if (piece) return;
        for (int64_t i = 0; i < columns; i++)
            folded[i] = vk_finish_aggregate(&result, folded[i], walk.end - walk.first);
        store_row(&result, row, folded);
    }
}

vk_outcome vk_cpu_aggregate(vk_launch *launch, const vk_aggregate_args *args) {
    const vk_csr *graph = &args->graph;
    int64_t columns = columns_of(&args->result), share = share_of(2 * columns);
    int threads = threads_for(graph, columns);
    float *buffers = vk_take_scratch(launch, threads * share, sizeof(float));
    vk_partials partials = {.values = vk_take_scratch(launch, graph->partials * columns, sizeof(float))};
    if (vk_scratch_missing(launch)) return VK_NEEDS_SCRATCH;
#pragma omp parallel for num_threads(threads) schedule(dynamic, 16)
    for (int64_t span = 0; span < graph->span_count; span++)
        aggregate_span(args, span, partials, buffers + omp_get_thread_num() * share);
    merge_hubs(graph, &args->result, partials, buffers, share);
    return VK_DONE;
}

/* ---- Edge softmax ---- */

VK_VECTORIZED static void sum_span(const vk_edge_softmax_args *args, int64_t index, vk_partials partials) {
    const vk_csr *graph = &args->graph;
    int64_t heads = args->heads;
    vk_span span = graph->spans[index];
    for (int32_t row = span.first_row; row < span.end_row; row++) {
        vk_row_walk walk = vk_walk_row(graph, span, row);
        vk_softmax_sum *sums = index < graph->pieces ? partials.sums + index * heads : partials.row_sums + row * heads;
        for (int64_t head = 0; head < heads; head++) sums[head] = (vk_softmax_sum){VK_NO_SCORE, 0};
        for (int32_t edge = walk.first; edge < walk.end; edge++) {
            const float *scores = args->scores + vk_number_at(graph, &walk, edge) * heads;
            for (int64_t head = 0; head < heads; head++) sums[head].largest = larger(scores[head], sums[head].largest);
        }
        for (int32_t edge = walk.first; edge < walk.end; edge++) {
            const float *scores = args->scores + vk_number_at(graph, &walk, edge) * heads;
#pragma omp simd simdlen(4)
            for (int64_t head = 0; head < heads; head++)
                sums[head].total += vk_quick_exp(scores[head] - sums[head].largest);
        }
    }
}

/* `weights` has room for twice `count` edges. */
VK_VECTORIZED static void normalize(const vk_edge_softmax_args *args, const vk_softmax_sum *row_sums, int64_t first,
                                    int64_t count, float *restrict weights) {
    int64_t heads = args->heads, edges = args->graph.edges;
    float *totals = weights + count * heads;
    for (int64_t edge = first, at = 0; edge < first + count; edge++) {
        const vk_softmax_sum *sums = row_sums + (edge < edges ? args->target[edge] : edge - edges) * heads;
        for (int64_t head = 0; head < heads; head++, at++) {
            weights[at] = args->scores[edge * heads + head] - sums[head].largest;
            totals[at] = sums[head].total;
        }
    }
    for (int64_t at = 0; at < count * heads; at++) weights[at] = vk_quick_exp(weights[at]) / totals[at];
    vk_cpu_store(VK_FLOAT32, weights, &(vk_operand){args->out, args->dtype}, first * heads, 1, count * heads);
}

vk_outcome vk_cpu_edge_softmax(vk_launch *launch, const vk_edge_softmax_args *args) {
    const vk_csr *graph = &args->graph;
    int64_t heads = args->heads, run = vk_ceil_div(VK_RUN, heads), share = share_of(2 * run * heads);
    int threads = threads_for(graph, heads);
    float *buffers = vk_take_scratch(launch, threads * share, sizeof(float));
    vk_partials partials = {0};
    partials.sums = vk_take_scratch(launch, graph->partials * heads, sizeof(vk_softmax_sum));
    partials.row_sums = vk_take_scratch(launch, graph->targets * heads, sizeof(vk_softmax_sum));
    if (vk_scratch_missing(launch)) return VK_NEEDS_SCRATCH;
#pragma omp parallel for num_threads(threads) schedule(dynamic, 16)
    for (int64_t span = 0; span < graph->span_count; span++) sum_span(args, span, partials);
    merge_hubs(graph, &(vk_graph_result){.heads = heads, .width = 1}, partials, buffers, share);
    int64_t edges = graph->edges + graph->loops;
#pragma omp parallel for num_threads(threads)
    for (int64_t first = 0; first < edges; first += run)
        normalize(args, partials.row_sums, first, vk_min(run, edges - first), buffers + omp_get_thread_num() * share);
    return VK_DONE;
}

/* ---- Attention ---- */

/* One thread's memory. */
typedef struct {
    float *values, *target_buffer, *mixed; /* a row each */
    float *source_buffers;                 /* BATCH rows */
    float *scores;                         /* [BATCH, heads] */
    float *target_scores;                  /* [heads] */
    vk_softmax_sum *sums;                  /* [heads] */
} attention_room;

static int64_t room_size(int64_t heads, int64_t columns) {
    return share_of((3 + BATCH) * columns + (3 + BATCH) * heads);
}

static attention_room lay_out_room(float *floats, int64_t heads, int64_t columns) {
    float *by_head = floats + 2 * heads, *rows = by_head + (1 + BATCH) * heads;
    return (attention_room){.sums = (vk_softmax_sum *)floats,
                            .target_scores = by_head,
                            .scores = by_head + heads,
                            .values = rows,
                            .target_buffer = rows + columns,
                            .mixed = rows + 2 * columns,
                            .source_buffers = rows + 3 * columns};
}

STEP float dot(const float *a, const float *b, int64_t count) {
    float sum = 0;
#pragma omp simd reduction(+ : sum) simdlen(8)
    for (int64_t i = 0; i < count; i++) sum += a[i] * b[i];
    return sum;
}

STEP void score_edge(const vk_graph_attention_args *args, const attention_room *room, const float *source,
                     const float *target, int64_t number, int64_t width, float *scores) {
    int64_t heads = args->result.heads, columns = heads * width;
    const float *terms = args->edge_terms ? args->edge_terms + number * args->edge_width : NULL;
    float slope = args->slope;
    if (!args->v2) {
        for (int64_t head = 0; head < heads; head++) {
            float score = dot(args->att + head * width, source + head * width, width) + room->target_scores[head];
            if (terms) score += terms[head];
            /* vk_leaky would be a branch that is guessed wrong half the time. */
            scores[head] = score * (float[]){slope, 1}[score > 0];
        }
        return;
    }
    float *restrict mixed = room->mixed;
    for (int64_t i = 0; i < columns; i++) mixed[i] = source[i] + target[i];
    for (int64_t term = 0; terms && term < args->edge_width; term++)
        for (int64_t i = 0; i < columns; i++) mixed[i] += terms[term] * args->projection[term * columns + i];
    for (int64_t i = 0; i < columns; i++) mixed[i] = vk_leaky(mixed[i], slope);
    for (int64_t head = 0; head < heads; head++)
        scores[head] = dot(args->att + head * width, mixed + head * width, width);
}

/* Adds `count` scored edges to the room's sums and values. */
STEP void absorb(const attention_room *room, const float *const *sources, int count, int64_t heads, int64_t width) {
    float *restrict scores = room->scores, *restrict values = room->values;
    for (int64_t head = 0; head < heads; head++) {
        vk_softmax_sum *sum = room->sums + head;
        float largest = sum->largest;
        for (int k = 0; k < count; k++) largest = larger(scores[k * heads + head], largest);
        for (int k = 0; k < count; k++) scores[k * heads + head] -= largest;
        if (largest != sum->largest && sum->total != 0) {
            float scale = vk_quick_exp(sum->largest - largest);
            sum->total *= scale;
            for (int64_t i = 0; i < width; i++) values[head * width + i] *= scale;
        }
        sum->largest = largest;
    }
    for (int64_t i = 0; i < count * heads; i++) scores[i] = vk_quick_exp(scores[i]);
    for (int k = 0; k < count; k++)
        for (int64_t head = 0; head < heads; head++) {
            const float weight = scores[k * heads + head], *source = sources[k] + head * width;
            room->sums[head].total += weight;
#pragma omp simd
            for (int64_t i = 0; i < width; i++) values[head * width + i] += weight * source[i];
        }
}

STEP void attend_row(const vk_graph_attention_args *args, const attention_room *room, const vk_row_walk *walk,
                     int64_t width) {
    const vk_csr *graph = &args->graph;
    const vk_graph_result *result = &args->result;
    int64_t heads = result->heads, columns = heads * width;
    const float *target = args->target.data ? read_node(room->target_buffer, args->target, walk->row, result) : NULL;
    memset(room->values, 0, (size_t)columns * sizeof(float));
    for (int64_t head = 0; head < heads; head++) {
        room->sums[head] = (vk_softmax_sum){VK_NO_SCORE, 0};
        room->target_scores[head] =
            target && !args->v2 ? dot(args->att_target + head * width, target + head * width, width) : 0;
    }
    for (int32_t edge = walk->first; edge < walk->end;) {
        const float *sources[BATCH];
        int count = 0;
        for (; count < BATCH && edge < walk->end; edge++) {
            look_ahead(graph, edge, args->source, result);
            int32_t source = vk_source_at(graph, walk, edge);
            int64_t number = args->edge_terms || args->scores ? vk_number_at(graph, walk, edge) : 0;
            float *scores = room->scores + count * heads;
            if (vk_is_dropped(walk, edge, source)) {
                for (int64_t head = 0; head < heads; head++) scores[head] = -INFINITY;
            } else {
                sources[count] = read_node(room->source_buffers + count * columns, args->source, source, result);
                score_edge(args, room, sources[count++], target, number, width, scores);
            }
            if (args->scores) memcpy(args->scores + number * heads, scores, (size_t)heads * sizeof(float));
        }
        absorb(room, sources, count, heads, width);
    }
}

VK_VECTORIZED static void attend_span(const vk_graph_attention_args *args, int64_t index, vk_partials partials,
                                      float *floats) {
    const vk_graph_result *result = &args->result;
    int64_t heads = result->heads, width = result->width, columns = heads * width;
    attention_room room = lay_out_room(floats, heads, columns);
    vk_span span = args->graph.spans[index];
    bool piece = index < args->graph.pieces;
    if (piece) room.values = partials.values + index * columns, room.sums = partials.sums + index * heads;
    for (int32_t row = span.first_row; row < span.end_row; row++) {
        vk_row_walk walk = vk_walk_row(&args->graph, span, row);
        /* Loops over a narrow head are mostly overhead unless the compiler knows their length. */
        if (width == 8) attend_row(args, &room, &walk, 8);
        else if (width == 16) attend_row(args, &room, &walk, 16);
        else if (width == 32) attend_row(args, &room, &walk, 32);
        else attend_row(args, &room, &walk, width);
        if (piece) return;
        for (int64_t head = 0; head < heads; head++) {
            float scale = walk.first < walk.end ? 1 / room.sums[head].total : 0;
            for (int64_t i = head * width; i < (head + 1) * width; i++) room.values[i] *= scale;
        }
        for (int64_t i = 0; result->bias && i < columns; i++) room.values[i] += result->bias[i];
        store_row(result, row, room.values);
    }
}

vk_outcome vk_cpu_graph_attention(vk_launch *launch, const vk_graph_attention_args *args) {
    const vk_csr *graph = &args->graph;
    int64_t heads = args->result.heads, columns = columns_of(&args->result), share = room_size(heads, columns);
    int threads = threads_for(graph, columns);
    float *rooms = vk_take_scratch(launch, threads * share, sizeof(float));
    vk_partials partials = {0};
    partials.values = vk_take_scratch(launch, graph->partials * columns, sizeof(float));
    partials.sums = vk_take_scratch(launch, graph->partials * heads, sizeof(vk_softmax_sum));
    if (!rooms) return VK_NEEDS_SCRATCH;
#pragma omp parallel for num_threads(threads) schedule(dynamic, 16)
    for (int64_t span = 0; span < graph->span_count; span++)
        attend_span(args, span, partials, rooms + omp_get_thread_num() * share);
    merge_hubs(graph, &args->result, partials, rooms, share);
    return VK_DONE;
}
