/* Cutting a graph into shares of similar work, once, when it is made (vk_span and vk_merge). */
#include "graph.h"

enum {
    SHORTEST_PIECE = 128,
    LONGEST_PIECE = 1024,
    LARGEST_GROUP = 64,     /* edges and rows in a span of several rows */
    ENOUGH_SPANS = 1 << 16, /* to keep a GPU busy to the end */
    FAN_IN = 64             /* partial results in one merge */
};
_Static_assert(VK_MERGE_LEVELS == 4 && INT32_MAX / LONGEST_PIECE / FAN_IN / FAN_IN / FAN_IN < FAN_IN,
               "the levels must be able to merge the largest hub");

/* The plan is drawn twice: first with nowhere to write, to count. */
typedef struct {
    const int32_t *row_start;
    int32_t rows, piece, group;
    vk_span *spans;
    vk_merge *merges;
    int64_t span_count, pieces, partials, level_end[VK_MERGE_LEVELS];
} plan;

static int32_t degree_of(const plan *p, int32_t row) { return p->row_start[row + 1] - p->row_start[row]; }

static void add_span(plan *p, vk_span span) {
    if (p->spans) p->spans[p->span_count] = span;
    p->span_count++;
}

static void add_rows(plan *p, int32_t first, int32_t end) {
    if (first < end) add_span(p, (vk_span){first, end, p->row_start[first], p->row_start[end]});
}

/* Adds the tree of merges over the partial results first..end. */
static void add_merges(plan *p, int32_t row, int64_t first, int64_t end) {
    for (int level = 0; first < end; level++) {
        int64_t next = p->partials;
        for (int64_t from = first; from < end; from += FAN_IN) {
            vk_merge merge = {row, (int32_t)from, (int32_t)vk_min(from + FAN_IN, end),
                              end - first <= FAN_IN ? -1 : (int32_t)p->partials++};
            if (p->merges) p->merges[p->level_end[level]] = merge;
            p->level_end[level]++;
        }
        first = next, end = p->partials;
    }
}

static void add_hub(plan *p, int32_t row) {
    int64_t first = p->span_count, start = p->row_start[row], degree = degree_of(p, row);
    int64_t pieces = vk_ceil_div(degree, p->piece);
    for (int64_t i = 0; i < pieces; i++)
        add_span(p, (vk_span){row, row + 1, (int32_t)(start + degree * i / pieces),
                              (int32_t)(start + degree * (i + 1) / pieces)});
    add_merges(p, row, first, p->span_count);
}

/* Long spans come first, so that none is left running alone at the end. Short rows keep their order, and with it
 * whatever neighbours they share in the cache. */
static void draw(plan *p) {
    for (int32_t row = 0; row < p->rows; row++)
        if (degree_of(p, row) > p->piece) add_hub(p, row);
    p->pieces = p->span_count;
    for (int32_t row = 0; row < p->rows; row++)
        if (degree_of(p, row) > LARGEST_GROUP && degree_of(p, row) <= p->piece) add_rows(p, row, row + 1);
    int32_t first = 0;
    for (int32_t row = 0; row < p->rows; row++) {
        bool alone = degree_of(p, row) > LARGEST_GROUP;
        if (!alone && (int64_t)p->row_start[row + 1] - p->row_start[first] + row + 1 - first <= p->group) continue;
        add_rows(p, first, row);
        first = row + alone;
    }
    add_rows(p, first, p->rows);
}

bool vk_plan_spans(vk_graph *graph) {
    vk_csr *csr = &graph->csr;
    const vk_tensor *row_start = vk_to(graph->row_start, VK_INT32, VK_CPU);
    if (!row_start) return false;
    /* Longer pieces leave fewer partial results, and only a large graph has enough other work to hide them. */
    int64_t share = (csr->edges + csr->targets) / ENOUGH_SPANS;
    plan counted = {.row_start = (const int32_t *)row_start->data,
                    .rows = (int32_t)csr->targets,
                    .piece = (int32_t)vk_min(vk_max(share, SHORTEST_PIECE), LONGEST_PIECE),
                    .group = (int32_t)vk_min(share, LARGEST_GROUP)};
    plan drawn = counted;
    draw(&counted);
    for (int level = 0; level < VK_MERGE_LEVELS; level++) {
        drawn.level_end[level] = csr->level_start[level];
        csr->level_start[level + 1] = csr->level_start[level] + counted.level_end[level];
    }
    vk_tensor *spans = vk_empty(row_start->ctx, SHAPE(counted.span_count, 4), VK_INT32, VK_CPU);
    vk_tensor *merges = vk_empty(row_start->ctx, SHAPE(csr->level_start[VK_MERGE_LEVELS], 4), VK_INT32, VK_CPU);
    if (!spans || !merges) return false;
    drawn.spans = (vk_span *)spans->data;
    drawn.merges = (vk_merge *)merges->data;
    drawn.partials = counted.pieces;
    draw(&drawn);
    csr->span_count = drawn.span_count;
    csr->pieces = drawn.pieces;
    csr->partials = drawn.partials;
    graph->spans = vk_keep(vk_to(spans, VK_INT32, graph->row_start->device));
    graph->merges = vk_keep(vk_to(merges, VK_INT32, graph->row_start->device));
    return graph->spans && graph->merges;
}
