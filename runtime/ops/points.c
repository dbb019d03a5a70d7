/* Sampling a cloud, and finding neighbours in it. */
#include <string.h>

#include "ops.h"

static bool check_points(const vk_tensor *points) {
    vk_context *ctx = points->ctx;
    const vk_shape *shape = &points->shape;
    return vk_check_float(points, "points") &&
           vk_require(ctx, shape->rank >= 2, "points must be [..., count, width], got %s", SHOW(shape)) &&
           vk_require(ctx, vk_size(points, -2) && vk_size(points, -1),
                      "points must hold a point, with a coordinate, got %s", SHOW(shape));
}

static bool check_queries(const vk_tensor *queries, const vk_tensor *points) {
    vk_shape expected = points->shape;
    if (queries->shape.rank == expected.rank) expected.size[expected.rank - 2] = vk_size(queries, -2);
    if (vk_same_shape(&queries->shape, &expected))
        return vk_check_dtype(queries, "queries", points->dtype) && vk_check_device(queries, "queries", points);
    vk_shape clouds = vk_leading(&expected, -2);
    vk_shape_text shown = vk_format_shape(&clouds);
    return vk_refuse(points->ctx, "queries must be %.*s%squeries, %lld], got %s", (int)strlen(shown.text) - 1,
                     shown.text, clouds.rank ? ", " : "", (long long)vk_size(points, -1), SHOW(&queries->shape));
}

static bool check_count(vk_context *ctx, const char *name, int64_t count) {
    return vk_require(ctx, count >= 1, "%s must be at least 1, got %lld", name, (long long)count);
}

/* A copy in which each coordinate is one run. */
static bool take_planes(vk_planes *planes, const vk_tensor *points) {
    if (vk_size(points, -2) > VK_MOST_POINTS)
        return vk_refuse(points->ctx, "a cloud has at most 2^30 points, got %s", SHOW(&points->shape));
    const vk_tensor *turned = vk_transpose(points, -1, -2);
    const vk_tensor *copy =
        turned ? vk_empty(points->ctx, &turned->shape, vk_compute_type(points->dtype), points->device) : NULL;
    if (!vk_copy(copy, turned)) return false;
    vk_shape clouds = vk_leading(&points->shape, -2);
    *planes = (vk_planes){copy->data, copy->dtype, vk_count(&clouds), vk_size(points, -1), vk_size(points, -2)};
    return true;
}

/* A tensor with the shape of t's first axes, and then one more. */
static vk_tensor *new_result(const vk_tensor *t, int axes_dropped, int64_t last, vk_dtype dtype) {
    vk_shape shape = vk_append(vk_leading(&t->shape, -axes_dropped), last);
    return vk_empty(t->ctx, &shape, dtype, t->device);
}

static vk_tensor *farthest(const vk_tensor *points, int64_t samples, int64_t start) {
    int64_t count = vk_size(points, -2);
    vk_farthest_args args = {.samples = vk_min(samples, count), .start = start};
    vk_tensor *order = new_result(points, 2, args.samples, VK_INT64);
    if (!order || !take_planes(&args.points, points)) return NULL;
    args.order = vk_data(order);
    if (vk_numel(order) && vk_run_farthest(order, &args) != VK_DONE) return NULL;
    if (samples <= count) return order;
    const vk_tensor *again = BINARY(remainder, vk_positions(order, 0, samples - 1), vk_whole(order->ctx, count));
    return vk_index_select(order, -1, BINARY(add, again, vk_whole(order->ctx, 1)));
}

vk_tensor *vk_points_farthest(const vk_tensor *points, int64_t samples, int64_t start) {
    if (!points || !check_points(points) || !check_count(points->ctx, "samples", samples) ||
        !vk_require(points->ctx, start >= -1 && start < vk_size(points, -2), "start must be from 1 to %lld, got %lld",
                    (long long)vk_size(points, -2), vk_counted(start)))
        return NULL;
    vk_scope scope = vk_scope_begin(points->ctx);
    return vk_scope_end(scope, farthest(points, samples, start));
}

/* Returns the positions, to be filled, and sets `beside` to a tensor of their shape. */
static vk_tensor *begin_search(vk_neighbours *search, const vk_tensor *points, const vk_tensor *queries, int64_t k,
                               vk_dtype dtype, vk_tensor **beside) {
    *search = (vk_neighbours){.others = !queries, .k = k};
    vk_tensor *positions = new_result(queries ? queries : points, 1, k, VK_INT64);
    *beside = positions ? vk_empty_like(positions, dtype) : NULL;
    if (!*beside || !take_planes(&search->points, points)) return NULL;
    search->positions = vk_data(positions);
    search->queries = search->points;
    return !queries || take_planes(&search->queries, queries) ? positions : NULL;
}

/* Ends the scope with both results, or with the positions alone where the second is not `wanted`. */
static vk_tensor *end_search(vk_scope scope, vk_tensor *positions, vk_tensor *second, vk_tensor **wanted) {
    vk_tensor *kept = positions && wanted ? vk_keep(second) : NULL;
    positions = vk_scope_end(scope, positions);
    if (wanted) *wanted = vk_alias(kept);
    vk_free(kept);
    if (!wanted || *wanted) return positions;
    vk_free(positions);
    return NULL;
}

vk_tensor *vk_points_knn(const vk_tensor *points, const vk_tensor *queries, int64_t k, vk_tensor **distances) {
    if (!points || !check_points(points) || !check_count(points->ctx, "k", k)) return NULL;
    int64_t candidates = vk_size(points, -2) - !queries;
    if (!vk_require(points->ctx, k <= candidates, "k must be at most the %lld points to choose from, got %lld",
                    (long long)candidates, (long long)k) ||
        (queries && !check_queries(queries, points)))
        return NULL;
    vk_scope scope = vk_scope_begin(points->ctx);
    vk_knn_args args;
    vk_tensor *lengths;
    vk_tensor *positions = begin_search(&args.search, points, queries, k, vk_compute_type(points->dtype), &lengths);
    args.distances = positions ? vk_data(lengths) : NULL;
    if (positions && vk_numel(positions) && vk_run_knn(positions, &args) != VK_DONE) positions = NULL;
    return end_search(scope, positions, lengths, distances);
}

vk_tensor *vk_points_ball_query(const vk_tensor *points, const vk_tensor *queries, double radius, int64_t most,
                                vk_tensor **found) {
    if (!points || !check_points(points) ||
        !vk_require(points->ctx, radius >= 0, "radius must be from 0 to inf, got %g", radius) ||
        !check_count(points->ctx, "most", most) || (queries && !check_queries(queries, points)))
        return NULL;
    vk_scope scope = vk_scope_begin(points->ctx);
    vk_ball_query_args args = {.squared_radius = radius * radius};
    if (points->dtype != VK_FLOAT64) args.squared_radius = (float)args.squared_radius;
    vk_tensor *mask;
    vk_tensor *positions = begin_search(&args.search, points, queries, most, VK_BOOL, &mask);
    args.found = positions ? vk_data(mask) : NULL;
    if (positions && vk_numel(positions) && vk_run_ball_query(positions, &args) != VK_DONE) positions = NULL;
    return end_search(scope, positions, mask, found);
}
