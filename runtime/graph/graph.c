/* Making a graph: every index is checked here, once, so that kernels can trust it. */
#include <stdio.h>
#include <stdlib.h>

#include "graph.h"

/* Kernels count in int32, and step a little past the last edge. */
enum { MOST_ITEMS = INT32_MAX - 127 };

/* ---- Checking indices ---- */

static bool read_whole(const vk_tensor *t, int64_t *value) {
    const vk_tensor *wide = vk_cast(t, VK_INT64);
    return wide && vk_to_host(wide, value);
}

static bool read_largest(const vk_tensor *t, int64_t *largest) {
    return t && (vk_numel(t) == 0 || read_whole(vk_reduce(VK_AMAX, t, NULL, 0, false), largest));
}

/* An element of an index tensor, as messages show it. */
typedef struct {
    int64_t position;
    char text[96];
} finding;

/* Whether no element of `bad` is true. If one is, `found` describes t's element there; if an op failed, it is empty. */
static bool none_of(const vk_tensor *bad, const vk_tensor *t, const char *name, finding *found) {
    int64_t any = 0, whole = 0;
    double real = 0;
    *found = (finding){0};
    if (!bad || !read_whole(vk_reduce(VK_ANY, bad, NULL, 0, false), &any)) return false;
    if (!any) return true;
    if (!read_whole(REDUCE(VK_ARGMAX, vk_cast(bad, VK_UINT8), 0), &found->position)) return false;
    const vk_tensor *element = vk_select(t, 0, found->position - 1), *wide = vk_cast(element, VK_FLOAT64);
    if (!wide || !vk_to_host(wide, &real) || !read_whole(element, &whole)) return false;
    int used = snprintf(found->text, sizeof found->text, "%s[%lld] is ", name, (long long)found->position);
    if (vk_is_float(t->dtype))
        snprintf(found->text + used, sizeof found->text - (size_t)used, "%.16g", isnan(real) ? NAN : real);
    else snprintf(found->text + used, sizeof found->text - (size_t)used, "%lld", (long long)whole);
    return false;
}

#define REFUSE_FINDING(ctx, found, format, ...) \
    ((found).text[0] ? vk_refuse(ctx, "%s" format, (found).text, ##__VA_ARGS__) : NULL)

/* A vector of indices in an integer type. From 2^digits on, a float also stands for its odd neighbour. */
static const vk_tensor *whole_numbers(const vk_tensor *t, const char *name) {
    if (!t) return NULL;
    vk_context *ctx = t->ctx;
    if (t->dtype == VK_BOOL) return vk_refuse(ctx, "%s must hold whole numbers, got bool", name);
    if (!vk_is_float(t->dtype)) return t->dtype == VK_UINT8 ? vk_cast(t, VK_INT32) : t;
    int digits = t->dtype == VK_FLOAT64 ? 53 : t->dtype == VK_FLOAT32 ? 24 : t->dtype == VK_FLOAT16 ? 11 : 8;
    finding found;
    if (!none_of(BINARY(ne, t, UNARY(floor, t)), t, name, &found))
        return REFUSE_FINDING(ctx, found, ", which is not a whole number");
    if (!none_of(BINARY(ge, UNARY(abs, t), vk_real(ctx, ldexp(1, digits))), t, name, &found))
        return REFUSE_FINDING(ctx, found, ", too large to be exact in %s (from 2^%d on): store indices as integers",
                              vk_dtype_name(t->dtype), digits);
    return vk_cast(t, VK_INT64);
}

/* Writes node numbers to `out`, counted from 0. `advice` ends the message for one that is out of range. */
static bool put_nodes(const vk_tensor *out, const vk_tensor *t, const char *name, int64_t base, int64_t count,
                      const char *advice) {
    if (!out) return false;
    vk_context *ctx = t->ctx;
    const vk_tensor *first = vk_whole(ctx, base), *end = vk_whole(ctx, base + count);
    finding found;
    if (none_of(BINARY(logical_or, BINARY(lt, t, first), BINARY(ge, t, end)), t, name, &found))
        return vk_copy(out, base ? BINARY(sub, t, first) : t);
    return REFUSE_FINDING(ctx, found, ", outside %lld to %lld%s", (long long)base, (long long)(base + count - 1),
                          advice);
}

static bool check_sizes(vk_context *ctx, int64_t sources, int64_t targets, int64_t edges) {
    return vk_require(ctx, sources >= -1 && targets >= -1, "a number of nodes must not be negative") &&
           vk_require(ctx, vk_max(sources, targets) <= MOST_ITEMS, "a graph has at most %d nodes, got %lld", MOST_ITEMS,
                      (long long)vk_max(sources, targets)) &&
           vk_require(ctx, edges <= MOST_ITEMS, "a graph has at most %d edges, got %lld", MOST_ITEMS, (long long)edges);
}

static vk_tensor *falls(const vk_tensor *t) {
    int64_t steps = vk_size(t, 0) - 1;
    return BINARY(lt, vk_narrow(t, 0, 1, steps), vk_narrow(t, 0, 0, steps));
}

/* ---- Assembling ---- */

/* out[i] = how many of the rising values in `sorted` are at most first + i. */
static bool count_sorted(const vk_tensor *out, const vk_tensor *sorted, int64_t first) {
    if (!out || vk_numel(out) == 0) return out != NULL;
    const vk_tensor *one = vk_whole(out->ctx, 1), *last = vk_whole(out->ctx, first + vk_numel(out) - 1);
    const vk_tensor *bounds = vk_arange(vk_whole(out->ctx, first), last, one, VK_INT32, out->device);
    return vk_map_into(out, VK_OP_sub, vk_searchsorted(sorted, bounds, true), one, NULL);
}

static void point_at_tensors(vk_graph *graph) {
    graph->csr.row_start = (const int32_t *)graph->row_start->data;
    graph->csr.source = (const int32_t *)graph->source->data;
    graph->csr.number = graph->number ? (const int32_t *)graph->number->data : NULL;
    graph->csr.spans = (const vk_span *)graph->spans->data;
    graph->csr.merges = (const vk_merge *)graph->merges->data;
}

static vk_graph *new_graph(vk_context *ctx) {
    vk_graph *graph = vk_host_allocate(ctx, sizeof *graph);
    if (graph) *graph = (vk_graph){0};
    return graph;
}

/* Ends the scope in which a graph's tensors were made, and plans its work if they all were. */
static vk_graph *finish(vk_scope scope, vk_graph *graph, bool made) {
    made = made && graph->source && vk_plan_spans(graph) &&
           read_whole(vk_reduce(VK_SUM, vk_mark_self_loops(graph), NULL, 0, false), &graph->self_loops);
    vk_scope_end(scope, NULL);
    if (!made) {
        vk_graph_free(graph);
        return NULL;
    }
    point_at_tensors(graph);
    return graph;
}

/* Takes the [2, edges] tensor of ends, and makes room for the rows' starts. */
static bool adopt_ends(vk_graph *graph, vk_tensor *ends, int64_t sources, int64_t targets) {
    if (!ends) return false;
    graph->sources = sources;
    graph->csr.targets = targets;
    graph->csr.edges = vk_size(ends, 1);
    graph->ends = vk_keep(ends);
    graph->row_start = vk_keep(vk_empty(ends->ctx, SHAPE(targets + 1), VK_INT32, ends->device));
    return graph->row_start != NULL;
}

static bool check_row_ptr(const vk_tensor *row_ptr, int64_t edges, int64_t *base) {
    vk_context *ctx = row_ptr->ctx;
    int64_t last;
    finding found;
    if (!read_whole(vk_select(row_ptr, 0, 0), base) || !read_whole(vk_select(row_ptr, 0, -1), &last) ||
        !vk_require(ctx, *base == 0 || *base == 1, "row_ptr must start at 0 or 1, got %lld", (long long)*base))
        return false;
    if (!none_of(falls(row_ptr), row_ptr, "row_ptr", &found))
        return REFUSE_FINDING(ctx, found, " and row_ptr[%lld] is less: row_ptr must never fall",
                              (long long)found.position + 1);
    return vk_require(ctx, last == *base + edges, "row_ptr[%lld] must be %lld, as col_idx has %lld entries, got %lld",
                      (long long)vk_numel(row_ptr), (long long)(*base + edges), (long long)edges, (long long)last);
}

static bool fill_from_csr(vk_graph *graph, const vk_tensor *row_ptr, const vk_tensor *col_idx, int64_t sources) {
    int64_t targets = vk_numel(row_ptr) - 1, edges = vk_numel(col_idx), base;
    row_ptr = whole_numbers(row_ptr, "row_ptr");
    col_idx = row_ptr ? whole_numbers(col_idx, "col_idx") : NULL;
    if (!col_idx || !check_row_ptr(row_ptr, edges, &base) ||
        !adopt_ends(graph, vk_empty(row_ptr->ctx, SHAPE(2, edges), VK_INT32, row_ptr->device),
                    sources < 0 ? targets : sources, targets))
        return false;
    graph->source = vk_keep(vk_select(graph->ends, 0, 0));
    return put_nodes(graph->source, col_idx, "col_idx", base, graph->sources,
                     sources < 0 ? " (it counts from row_ptr's first value; a rectangular graph needs `sources`)"
                                 : " (it counts from row_ptr's first value)") &&
           vk_copy(graph->row_start, BINARY(sub, row_ptr, vk_whole(row_ptr->ctx, base))) &&
           count_sorted(vk_select(graph->ends, 0, 1), vk_narrow(graph->row_start, 0, 1, targets), 0);
}

vk_graph *vk_graph_from_csr(const vk_tensor *row_ptr, const vk_tensor *col_idx, int64_t sources, int64_t targets) {
    if (!row_ptr || !col_idx || !vk_check_device(col_idx, "col_idx", row_ptr)) return NULL;
    vk_context *ctx = row_ptr->ctx;
    int64_t rows = vk_numel(row_ptr) - 1;
    if (row_ptr->shape.rank != 1 || rows < 0)
        return vk_refuse(ctx, "row_ptr must be [targets + 1], got %s", SHOW(&row_ptr->shape));
    if (col_idx->shape.rank != 1) return vk_refuse(ctx, "col_idx must be [edges], got %s", SHOW(&col_idx->shape));
    if (!check_sizes(ctx, sources, vk_max(targets, rows), vk_numel(col_idx))) return NULL;
    if (targets != -1 && targets != rows)
        return vk_refuse(ctx, "row_ptr must be [%lld] for %lld targets, got %s", (long long)targets + 1,
                         (long long)targets, SHOW(&row_ptr->shape));
    vk_graph *graph = new_graph(ctx);
    vk_scope scope = vk_scope_begin(ctx);
    return finish(scope, graph, graph && fill_from_csr(graph, row_ptr, col_idx, sources));
}

/* The sort is stable, so each row keeps the order in which its edges were given. */
static bool sort_by_target(vk_graph *graph) {
    const vk_tensor *source = vk_select(graph->ends, 0, 0), *target = vk_select(graph->ends, 0, 1);
    int64_t unsorted = 0;
    if (!target || (graph->csr.edges > 1 && !read_whole(vk_reduce(VK_ANY, falls(target), NULL, 0, false), &unsorted)))
        return false;
    if (unsorted) {
        const vk_tensor *order = vk_cast(vk_argsort(target, 0, false), VK_INT32);
        graph->number = vk_keep(BINARY(sub, order, vk_whole(target->ctx, 1)));
        source = graph->number ? vk_index_select(source, 0, order) : NULL;
        target = vk_index_select(target, 0, order);
    }
    graph->source = vk_keep(vk_alias(source));
    return count_sorted(graph->row_start, target, -1);
}

static bool fill_from_edges(vk_graph *graph, const vk_tensor *edge_index, int64_t base, int64_t sources,
                            int64_t targets) {
    static const char *const names[] = {"edge_index[1]", "edge_index[2]"};
    const vk_tensor *ends[2];
    int64_t count[2] = {sources, targets}, seen[2];
    for (int end = 0; end < 2; end++) {
        int64_t largest = -1;
        ends[end] = whole_numbers(vk_select(edge_index, 0, end), names[end]);
        if (!ends[end] || (count[end] < 0 && !read_largest(ends[end], &largest))) return false;
        /* A node past the limit is then refused as out of range, with its position. */
        seen[end] = largest < base ? 0 : vk_min(largest - base, MOST_ITEMS - 1) + 1;
    }
    if (sources < 0 && targets < 0) seen[0] = seen[1] = vk_max(seen[0], seen[1]);
    vk_tensor *checked = vk_empty(edge_index->ctx, &edge_index->shape, VK_INT32, edge_index->device);
    for (int end = 0; end < 2; end++) {
        if (count[end] < 0) count[end] = seen[end];
        if (!put_nodes(vk_select(checked, 0, end), ends[end], names[end], base, count[end], "")) return false;
    }
    return adopt_ends(graph, checked, count[0], count[1]) && sort_by_target(graph);
}

vk_graph *vk_graph_from_edges(const vk_tensor *edge_index, int64_t base, int64_t sources, int64_t targets) {
    if (!edge_index) return NULL;
    vk_context *ctx = edge_index->ctx;
    const vk_shape *shape = &edge_index->shape;
    if (shape->rank != 2 || shape->size[0] != 2)
        return vk_refuse(ctx, "edge_index must be [2, edges], got %s%s", SHOW(shape),
                         shape->rank == 2 && shape->size[1] == 2 ? " (transpose a list of pairs)" : "");
    if (base != 0 && base != 1) return vk_refuse(ctx, "base must be 0 or 1, got %lld", (long long)base);
    if (!check_sizes(ctx, sources, targets, shape->size[1])) return NULL;
    vk_graph *graph = new_graph(ctx);
    vk_scope scope = vk_scope_begin(ctx);
    return finish(scope, graph, graph && fill_from_edges(graph, edge_index, base, sources, targets));
}

static bool move_tensor(vk_tensor **to, const vk_tensor *from, vk_device device) {
    *to = vk_keep(vk_to(from, VK_INT32, device));
    return *to != NULL;
}

vk_graph *vk_graph_to(const vk_graph *graph, vk_device device) {
    vk_graph *moved = graph ? new_graph(graph->ends->ctx) : NULL;
    if (!moved) return NULL;
    *moved = (vk_graph){.csr = graph->csr, .sources = graph->sources, .self_loops = graph->self_loops};
    bool made =
        move_tensor(&moved->ends, graph->ends, device) && move_tensor(&moved->row_start, graph->row_start, device) &&
        move_tensor(&moved->spans, graph->spans, device) && move_tensor(&moved->merges, graph->merges, device) &&
        (!graph->number || move_tensor(&moved->number, graph->number, device));
    if (made)
        moved->source = vk_keep(graph->number ? vk_to(graph->source, VK_INT32, device) : vk_select(moved->ends, 0, 0));
    if (!moved->source) {
        vk_graph_free(moved);
        return NULL;
    }
    point_at_tensors(moved);
    return moved;
}

void vk_graph_free(vk_graph *graph) {
    if (!graph) return;
    vk_tensor *owned[] = {graph->ends, graph->row_start, graph->source, graph->number, graph->spans, graph->merges};
    for (size_t i = 0; i < sizeof owned / sizeof(vk_tensor *); i++) vk_free(owned[i]);
    free(graph);
}

/* ---- Reading a graph ---- */

vk_graph_info vk_graph_describe(const vk_graph *graph) {
    return (vk_graph_info){graph->sources, graph->csr.targets, graph->csr.edges, graph->ends->device};
}

int64_t vk_loop_count(const vk_graph *graph) { return vk_min(graph->sources, graph->csr.targets); }

vk_tensor *vk_mark_self_loops(const vk_graph *graph) {
    return BINARY(eq, vk_select(graph->ends, 0, 0), vk_select(graph->ends, 0, 1));
}

/* The loops' number is known, so sorting them to the end finds the other edges with no host read. */
vk_tensor *vk_drop_self_loops(const vk_graph *graph, const vk_tensor *t, int axis) {
    if (!t || !graph->self_loops) return vk_alias(t);
    int64_t edges = graph->csr.edges;
    const vk_tensor *kept = vk_narrow(vk_argsort(vk_mark_self_loops(graph), 0, false), 0, 0, edges - graph->self_loops);
    const vk_tensor *parts[] = {vk_index_select(t, axis, kept), vk_narrow(t, axis, edges, vk_loop_count(graph))};
    return vk_cat(parts, 2, axis);
}

vk_tensor *vk_graph_edge_index(const vk_graph *graph, int64_t base, bool self_loops) {
    if (!graph) return NULL;
    vk_context *ctx = graph->ends->ctx;
    if (base != 0 && base != 1) return vk_refuse(ctx, "base must be 0 or 1, got %lld", (long long)base);
    vk_scope scope = vk_scope_begin(ctx);
    const vk_tensor *ends = graph->ends;
    int64_t loops = vk_loop_count(graph);
    if (self_loops && loops) {
        const vk_tensor *nodes =
            vk_arange(vk_whole(ctx, 0), vk_whole(ctx, loops - 1), vk_whole(ctx, 1), VK_INT32, ends->device);
        const vk_tensor *parts[] = {ends, vk_expand(nodes, SHAPE(2, loops))};
        ends = vk_drop_self_loops(graph, vk_cat(parts, 2, 1), 1);
    }
    return vk_scope_end(scope, BINARY(add, vk_cast(ends, VK_INT64), vk_whole(ctx, base)));
}

vk_tensor *vk_graph_in_degree(const vk_graph *graph) {
    if (!graph) return NULL;
    vk_scope scope = vk_scope_begin(graph->ends->ctx);
    const vk_tensor *starts = vk_cast(graph->row_start, VK_INT64);
    int64_t rows = graph->csr.targets;
    return vk_scope_end(scope, BINARY(sub, vk_narrow(starts, 0, 1, rows), vk_narrow(starts, 0, 0, rows)));
}
