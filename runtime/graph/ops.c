/* Aggregation, edge softmax and attention: their checks, and the forms in which kernels want their operands. */
#include "graph.h"

enum { WIDEST_ROW = 1 << 28 };

/* `what` names the first axis, which must have `count` entries. */
static bool check_rows(const vk_graph *graph, const vk_tensor *t, const char *name, int64_t count, const char *what) {
    return vk_require(t->ctx, t->ctx == graph->ends->ctx, "%s belongs to another context", name) &&
           vk_require(t->ctx, t->device == graph->ends->device, "%s must be on %s like the graph, got %s", name,
                      vk_device_name(graph->ends->device), vk_device_name(t->device)) &&
           vk_require(t->ctx, t->shape.rank && t->shape.size[0] == count,
                      "%s must be [%lld, ...], a row for each %s, got %s", name, (long long)count, what,
                      SHOW(&t->shape));
}

static int64_t columns_of(const vk_tensor *t) {
    int64_t columns = 1;
    for (int axis = 1; axis < t->shape.rank; axis++) columns *= t->shape.size[axis];
    return columns;
}

static bool check_features(const vk_tensor *t, const char *name) {
    return vk_require(t->ctx, t->dtype == VK_FLOAT32 || vk_is_half(t->dtype),
                      "%s must be float32, bfloat16 or float16, got %s", name, vk_dtype_name(t->dtype)) &&
           vk_require(t->ctx, columns_of(t) <= WIDEST_ROW, "%s must have at most %d numbers in a row, got %s", name,
                      WIDEST_ROW, SHOW(&t->shape));
}

static const vk_tensor *dense_floats(const vk_tensor *t) {
    return !t || (t->dtype == VK_FLOAT32 && vk_is_contiguous(t)) ? t : vk_contiguous(vk_cast(t, VK_FLOAT32));
}

/* These leave an absent operand absent, and copy only what they must. False if that fails. */
static bool as_floats(const vk_tensor *t, const float **data) {
    const vk_tensor *dense = dense_floats(t);
    *data = dense ? (const float *)dense->data : NULL;
    return dense || !t;
}

static bool as_node_rows(const vk_tensor *t, vk_node_rows *rows) {
    if (!t) return true;
    vk_tensor node = *t;
    node.shape.size[0] = 1;
    if (!vk_is_contiguous(&node) || t->stride[0] > WIDEST_ROW) t = vk_contiguous(t);
    if (t) *rows = (vk_node_rows){t->data, (uint32_t)(t->stride[0] * vk_item_size(t->dtype))};
    return t != NULL;
}

static vk_tensor *new_result(const vk_graph *graph, const vk_tensor *x, int64_t heads, vk_graph_result *result) {
    vk_shape shape = x->shape;
    shape.size[0] = graph->csr.targets;
    vk_tensor *out = vk_empty(x->ctx, &shape, x->dtype, x->device);
    result->out = out ? out->data : NULL;
    result->dtype = x->dtype;
    result->heads = heads;
    result->width = heads ? columns_of(x) / heads : 0;
    return out;
}

/* ---- Aggregation ---- */

static vk_tensor *aggregate(const vk_graph *graph, vk_aggregate_args args, const vk_tensor *x,
                            const vk_tensor *weights) {
    if (!x) return NULL;
    vk_tensor *out = new_result(graph, x, weights ? columns_of(weights) : 1, &args.result);
    if (!out || vk_numel(out) == 0) return out;
    bool ready = as_node_rows(x, &args.x) && as_floats(weights, &args.weights);
    return ready && vk_run_aggregate(out, &args) == VK_DONE ? out : NULL;
}

vk_tensor *vk_graph_aggregate(const vk_graph *graph, const vk_tensor *x, vk_reduction reduction,
                              const vk_tensor *weights, double empty) {
    if (!graph || !x || !check_rows(graph, x, "x", graph->sources, "source node") || !check_features(x, "x"))
        return NULL;
    if (reduction != VK_SUM && reduction != VK_MEAN && reduction != VK_AMAX && reduction != VK_AMIN)
        return vk_refuse(x->ctx, "the reduction must be a sum, mean, maximum or minimum");
    if (weights && !check_rows(graph, weights, "weights", graph->csr.edges, "edge")) return NULL;
    if (weights && weights->shape.rank > 1) {
        const vk_shape *shape = &weights->shape;
        if (shape->rank > 2 || (shape->size[1] != 1 && (x->shape.rank < 2 || shape->size[1] != x->shape.size[1])))
            return vk_refuse(x->ctx,
                             "weights must be [edges], or [edges, heads] for x of [nodes, heads, ...], got %s for %s",
                             SHOW(shape), SHOW(&x->shape));
    }
    vk_aggregate_args args = {.graph = graph->csr, .result = {.reduction = reduction, .empty = (float)empty}};
    vk_scope scope = vk_scope_begin(x->ctx);
    return vk_scope_end(scope, aggregate(graph, args, x, weights));
}

/* ---- Edge softmax ---- */

/* After the graph's edges, `scores` has a row for each of `loops` new self loops. */
static vk_tensor *edge_softmax(const vk_graph *graph, const vk_tensor *scores, int64_t loops, vk_dtype dtype) {
    vk_tensor *out = vk_empty(scores->ctx, &scores->shape, dtype, scores->device);
    if (!out || vk_numel(out) == 0) return out;
    vk_edge_softmax_args args = {.graph = graph->csr,
                                 .target = (const int32_t *)graph->ends->data + graph->csr.edges,
                                 .heads = columns_of(scores),
                                 .out = out->data,
                                 .dtype = dtype};
    args.graph.loops = loops;
    return as_floats(scores, &args.scores) && vk_run_edge_softmax(out, &args) == VK_DONE ? out : NULL;
}

vk_tensor *vk_graph_edge_softmax(const vk_graph *graph, const vk_tensor *scores) {
    if (!graph || !scores || !check_rows(graph, scores, "scores", graph->csr.edges, "edge") ||
        !check_features(scores, "scores"))
        return NULL;
    vk_scope scope = vk_scope_begin(scores->ctx);
    return vk_scope_end(scope, edge_softmax(graph, scores, 0, scores->dtype));
}

/* ---- Attention ---- */

/* PyTorch Geometric stores these as [1, heads, width], and a bias as [heads · width]. */
static bool check_head_vector(const vk_tensor *t, const char *name, const vk_tensor *source) {
    if (!t) return true;
    int64_t heads = source->shape.size[1], width = source->shape.size[2];
    bool fits = vk_same_shape(&t->shape, SHAPE(heads, width)) || vk_same_shape(&t->shape, SHAPE(1, heads, width)) ||
                vk_same_shape(&t->shape, SHAPE(heads * width));
    return vk_check_device(t, name, source) && vk_check_float(t, name) &&
           vk_require(t->ctx, fits, "%s must be [%lld, %lld], got %s", name, (long long)heads, (long long)width,
                      SHOW(&t->shape));
}

static bool check_nodes(const vk_graph *graph, const vk_tensor *source, const vk_tensor *target) {
    if (!check_rows(graph, source, "source", graph->sources, "source node") || !check_features(source, "source") ||
        !vk_require(source->ctx, source->shape.rank == 3 && columns_of(source),
                    "source must be [nodes, heads, width], got %s", SHOW(&source->shape)))
        return false;
    const vk_shape *shape = SHAPE(graph->csr.targets, source->shape.size[1], source->shape.size[2]);
    return !target || (vk_check_device(target, "target", source) && vk_check_dtype(target, "target", source->dtype) &&
                       vk_require(source->ctx, vk_same_shape(&target->shape, shape), "target must be %s, got %s",
                                  SHOW(shape), SHOW(&target->shape)));
}

static bool check_edge_features(const vk_graph *graph, const vk_tensor *source,
                                const vk_graph_attention_options *with) {
    vk_context *ctx = source->ctx;
    const vk_tensor *attr = with->edge_attr;
    if (!attr) return vk_require(ctx, !with->lin_edge && !with->att_edge, "lin_edge and att_edge need edge_attr");
    if (!vk_require(ctx, with->lin_edge && (with->att || with->att_edge), "edge_attr needs lin_edge%s",
                    with->att ? "" : " and att_edge") ||
        !check_rows(graph, attr, "edge_attr", graph->csr.edges, "edge") || !vk_check_float(attr, "edge_attr") ||
        !vk_require(ctx, attr->shape.rank <= 2 && columns_of(attr), "edge_attr must be [edges, features], got %s",
                    SHOW(&attr->shape)))
        return false;
    const vk_shape *shape = SHAPE(columns_of(source), columns_of(attr));
    return vk_check_device(with->lin_edge, "lin_edge", source) && vk_check_float(with->lin_edge, "lin_edge") &&
           vk_require(ctx, vk_same_shape(&with->lin_edge->shape, shape),
                      "lin_edge must be %s for edge_attr of %s, got %s", SHOW(shape), SHOW(&attr->shape),
                      SHOW(&with->lin_edge->shape));
}

static bool check_attention(const vk_graph *graph, const vk_tensor *source, const vk_tensor *target,
                            const vk_graph_attention_options *with) {
    vk_context *ctx = source->ctx;
    bool one_kind = with->att ? !with->att_src && !with->att_dst && !with->att_edge : with->att_src != NULL;
    return check_nodes(graph, source, target) &&
           vk_require(ctx, one_kind, "needs either att (GATv2), or att_src and att_dst (GAT)") &&
           vk_require(ctx, target || !(with->att || with->att_dst), "%s needs target", with->att ? "att" : "att_dst") &&
           vk_require(ctx, !target || with->att || with->att_dst, "target needs att_dst") &&
           vk_require(ctx, isfinite((float)with->negative_slope), "negative_slope must be finite, got %g",
                      with->negative_slope) &&
           check_head_vector(with->att, "att", source) && check_head_vector(with->att_src, "att_src", source) &&
           check_head_vector(with->att_dst, "att_dst", source) &&
           check_head_vector(with->att_edge, "att_edge", source) && check_head_vector(with->bias, "bias", source) &&
           check_edge_features(graph, source, with);
}

/* For each target, the sum or mean of the rows of `t` that belong to its edges. */
static vk_tensor *reduce_edges(const vk_graph *graph, const vk_tensor *t, vk_reduction reduction) {
    vk_context *ctx = graph->ends->ctx;
    const vk_tensor *number = graph->number;
    if (!number)
        number = vk_arange(vk_whole(ctx, 0), vk_whole(ctx, graph->csr.edges), vk_whole(ctx, 1), VK_INT32,
                           graph->ends->device);
    if (!number) return NULL;
    vk_aggregate_args args = {.graph = graph->csr, .result = {.reduction = reduction}};
    args.graph.source = (const int32_t *)number->data;
    return aggregate(graph, args, t, NULL);
}

/* Appends a row for each new self loop: the mean over the node's other incoming edges. */
static vk_tensor *append_loop_terms(const vk_graph *graph, const vk_tensor *terms) {
    if (!terms) return NULL;
    const vk_tensor *means;
    if (graph->self_loops) {
        const vk_tensor *kept = vk_unsqueeze(UNARY(logical_not, vk_mark_self_loops(graph)), 1);
        const vk_tensor *counts = reduce_edges(graph, vk_cast(kept, VK_FLOAT32), VK_SUM);
        const vk_tensor *sums = reduce_edges(graph, TERNARY(where, kept, terms, vk_whole(terms->ctx, 0)), VK_SUM);
        means = BINARY(div, sums, BINARY(maximum, counts, vk_whole(terms->ctx, 1)));
    } else means = reduce_edges(graph, terms, VK_MEAN);
    return vk_cat((const vk_tensor *[]){terms, vk_narrow(means, 0, 0, vk_loop_count(graph))}, 2, 0);
}

/* GAT's score is linear in an edge's features, so they shrink to one number a head before the kernel runs. */
static bool prepare_edge_terms(const vk_graph *graph, const vk_graph_attention_options *with,
                               vk_graph_attention_args *args) {
    if (!with->edge_attr) return true;
    int64_t heads = args->result.heads, width = args->result.width, features = columns_of(with->edge_attr);
    const vk_tensor *terms = vk_reshape(vk_cast(with->edge_attr, VK_FLOAT32), SHAPE(graph->csr.edges, features));
    const vk_tensor *projection = vk_transpose(vk_cast(with->lin_edge, VK_FLOAT32), 0, 1);
    if (!args->v2) {
        const vk_tensor *att = vk_reshape(vk_cast(with->att_edge, VK_FLOAT32), SHAPE(heads, width));
        const vk_tensor *products = BINARY(mul, vk_unflatten(projection, 1, SHAPE(heads, width)), att);
        terms = vk_matmul(terms, vk_reduce(VK_SUM, products, (int64_t[]){2}, 1, false));
    }
    if (with->self_loops) terms = append_loop_terms(graph, terms);
    args->edge_width = args->v2 ? features : heads;
    return terms && projection && as_floats(terms, &args->edge_terms) &&
           (!args->v2 || as_floats(projection, &args->projection));
}

static vk_tensor *attention(const vk_graph *graph, const vk_tensor *source, const vk_tensor *target,
                            const vk_graph_attention_options *with, vk_tensor **weights) {
    vk_graph_attention_args args = {.graph = graph->csr, .v2 = with->att != NULL, .slope = (float)with->negative_slope};
    args.graph.loops = with->self_loops ? vk_loop_count(graph) : 0;
    int64_t heads = source->shape.size[1], edges = graph->csr.edges + args.graph.loops;
    vk_tensor *out = new_result(graph, source, heads, &args.result);
    vk_tensor *scores = weights ? vk_empty(source->ctx, SHAPE(edges, heads), VK_FLOAT32, source->device) : NULL;
    if (!out || (weights && !scores)) return NULL;
    if (scores) args.scores = (float *)scores->data;
    bool ready = as_node_rows(source, &args.source) && as_node_rows(target, &args.target) &&
                 as_floats(args.v2 ? with->att : with->att_src, &args.att) &&
                 as_floats(with->att_dst, &args.att_target) && as_floats(with->bias, &args.result.bias) &&
                 prepare_edge_terms(graph, with, &args);
    if (!ready || (vk_numel(out) && vk_run_graph_attention(out, &args) != VK_DONE)) return NULL;
    if (!weights) return out;
    *weights = edge_softmax(graph, scores, args.graph.loops, source->dtype);
    if (with->self_loops) *weights = vk_drop_self_loops(graph, *weights, 0);
    return *weights ? out : NULL;
}

vk_tensor *vk_graph_attention(const vk_graph *graph, const vk_tensor *source, const vk_tensor *target,
                              const vk_graph_attention_options *options, vk_tensor **weights) {
    if (weights) *weights = NULL;
    static const vk_graph_attention_options none;
    if (!options) options = &none;
    if (!graph || !source || !check_attention(graph, source, target, options)) return NULL;
    vk_scope scope = vk_scope_begin(source->ctx);
    vk_tensor *out = attention(graph, source, target, options, weights);
    /* A scope lets only one tensor out. */
    vk_tensor *kept = out && weights ? vk_keep(*weights) : NULL;
    vk_scope_end(scope, out);
    if (!kept) return out;
    *weights = vk_alias(kept);
    vk_free(kept);
    if (!*weights) vk_free(out);
    return *weights ? out : NULL;
}
