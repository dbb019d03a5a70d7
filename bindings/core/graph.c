/* vk.graph. */
#include "binding.h"

#define DEFAULT_SLOPE 0.2

static void destroy_graph(void *graph) { vk_graph_free(graph); }
static const object_type graph_type = {"vlakern.Graph", "a graph from vk.graph", destroy_graph};

static const vk_graph *graph_at(call *c, int index) { return object_at(c, index, "g", &graph_type); }

/* Returns the owner that push_object left above the arguments. */
static int graph_result(call *c, void **owner, vk_graph *graph) {
    *owner = graph;
    lua_settop(c->L, c->entry->most_arguments + 1);
    return graph ? 1 : FAILED;
}

/* Both makers' options start with these. */
enum { NODES, SOURCES, TARGETS, DEVICE, BASE };

/* `sources` or `targets`, else `nodes`, else -1. */
static int64_t size_at(call *c, int options, int side) {
    bool own = !lua_isnil(c->L, options + side), shared = !lua_isnil(c->L, options + NODES);
    const char *name = shared ? "nodes" : side == SOURCES ? "sources" : "targets";
    if (own && shared) refuse(c, "takes either nodes, or sources and targets");
    if (!own && !shared) return -1;
    lua_Integer size = integer_at(c, options + (own ? side : NODES), name);
    if (size < 0) refuse(c, "%s must not be negative, got %I", name, size);
    return size;
}

static const vk_tensor *indices_at(call *c, int index, const char *name, int options) {
    const vk_tensor *t = tensor_at(c, index, name);
    return vk_to(t, vk_dtype_of(t), named_device_at(c, options + DEVICE, vk_device_of(t)));
}

static int64_t base_at(call *c, int index) {
    if (lua_isnil(c->L, index)) refuse(c, "needs the option base: 0 where nodes count from 0, as in Python, or 1");
    return integer_at(c, index, "base");
}

static int from_csr(call *c) {
    void **owner = push_object(c, &graph_type);
    int options = OPTIONS(c, 3, "nodes", "sources", "targets", "device");
    int64_t sources = size_at(c, options, SOURCES), targets = size_at(c, options, TARGETS);
    const vk_tensor *row_ptr = indices_at(c, 1, "row_ptr", options), *col_idx = indices_at(c, 2, "col_idx", options);
    return graph_result(c, owner, vk_graph_from_csr(row_ptr, col_idx, sources, targets));
}

static int from_edges(call *c) {
    void **owner = push_object(c, &graph_type);
    int options = OPTIONS(c, 2, "nodes", "sources", "targets", "device", "base");
    int64_t sources = size_at(c, options, SOURCES), targets = size_at(c, options, TARGETS);
    const vk_tensor *ends = indices_at(c, 1, "edge_index", options);
    return graph_result(c, owner, vk_graph_from_edges(ends, base_at(c, options + BASE), sources, targets));
}

static int to(call *c) {
    void **owner = push_object(c, &graph_type);
    const vk_graph *graph = graph_at(c, 1);
    string_at(c, 2, "device", NULL);
    return graph_result(c, owner, vk_graph_to(graph, named_device_at(c, 2, VK_CPU)));
}

enum { EDGES = BASE + 1 };

static int property(call *c) {
    vk_graph_info info = vk_graph_describe(graph_at(c, 1));
    int which = c->entry->variant;
    if (which == DEVICE) lua_pushstring(c->L, vk_device_name(info.device));
    else lua_pushinteger(c->L, which == SOURCES ? info.sources : which == TARGETS ? info.targets : info.edges);
    return 1;
}

static vk_tensor *edge_index(call *c) {
    const vk_graph *graph = graph_at(c, 1);
    int options = OPTIONS(c, 2, "base", "self_loops");
    return vk_graph_edge_index(graph, base_at(c, options), flag_at(c, options + 1, "self_loops"));
}

static vk_tensor *in_degree(call *c) { return vk_graph_in_degree(graph_at(c, 1)); }

static vk_tensor *aggregate(call *c) {
    static const vk_reduction reductions[] = {VK_SUM, VK_MEAN, VK_AMAX, VK_AMIN};
    const vk_graph *graph = graph_at(c, 1);
    const vk_tensor *x = tensor_at(c, 2, "x");
    int choice = choice_at(c, 3, "reduction", (const char *const[]){"sum", "mean", "max", "min", NULL});
    int options = OPTIONS(c, 4, "weights", "empty");
    double empty = lua_isnil(c->L, options + 1) ? 0 : number_at(c, options + 1, "empty");
    return vk_graph_aggregate(graph, x, reductions[choice], optional_tensor_at(c, options, "weights"), empty);
}

static vk_tensor *edge_softmax(call *c) {
    const vk_graph *graph = graph_at(c, 1);
    return vk_graph_edge_softmax(graph, tensor_at(c, 2, "scores"));
}

static int attention(call *c) {
    enum { ATT, ATT_SRC, ATT_DST, ATT_EDGE, BIAS, EDGE_ATTR, LIN_EDGE, SLOPE, SELF_LOOPS, RETURN_WEIGHTS };
    static const char *const keys[] = {"att",        "att_src",        "att_dst",  "att_edge",
                                       "bias",       "edge_attr",      "lin_edge", "negative_slope",
                                       "self_loops", "return_weights", NULL};
    handle *result = push_handle(c), *weights_result = push_handle(c);
    const vk_graph *graph = graph_at(c, 1);
    const vk_tensor *source = tensor_at(c, 2, "source"), *target = optional_tensor_at(c, 3, "target");
    int options = push_options(c, 4, keys);
    const vk_tensor *given[SLOPE];
    for (int i = 0; i < SLOPE; i++) given[i] = optional_tensor_at(c, options + i, keys[i]);
    vk_graph_attention_options with = {
        .att = given[ATT],
        .att_src = given[ATT_SRC],
        .att_dst = given[ATT_DST],
        .att_edge = given[ATT_EDGE],
        .bias = given[BIAS],
        .edge_attr = given[EDGE_ATTR],
        .lin_edge = given[LIN_EDGE],
        .negative_slope = lua_isnil(c->L, options + SLOPE) ? DEFAULT_SLOPE : number_at(c, options + SLOPE, keys[SLOPE]),
        .self_loops = flag_at(c, options + SELF_LOOPS, keys[SELF_LOOPS])};
    bool wanted = flag_at(c, options + RETURN_WEIGHTS, keys[RETURN_WEIGHTS]);
    vk_tensor *weights = NULL;
    if (!adopt(result, vk_graph_attention(graph, source, target, &with, wanted ? &weights : NULL))) return FAILED;
    adopt(weights_result, weights);
    lua_settop(c->L, c->entry->most_arguments + 1 + wanted);
    return 1 + wanted;
}

const entry graph_functions[] = {{"graph.from_csr", 3, .run = from_csr},
                                 {"graph.from_edges", 2, .run = from_edges},
                                 {"graph.to", 2, .run = to},
                                 {"graph.num_sources", 1, .run = property, .variant = SOURCES},
                                 {"graph.num_targets", 1, .run = property, .variant = TARGETS},
                                 {"graph.num_edges", 1, .run = property, .variant = EDGES},
                                 {"graph.device", 1, .run = property, .variant = DEVICE},
                                 {"graph.edge_index", 2, edge_index},
                                 {"graph.in_degree", 1, in_degree},
                                 {"graph.aggregate", 4, aggregate},
                                 {"graph.edge_softmax", 2, edge_softmax},
                                 {"graph.attention", 4, .run = attention},
                                 {NULL}};
