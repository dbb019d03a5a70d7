/* The kernels of vk.points, to which points.lua adds the options. */
#include "binding.h"

static vk_tensor *farthest(call *c) {
    const vk_tensor *points = tensor_at(c, 1, "points");
    int64_t samples = integer_at(c, 2, "samples");
    return vk_points_farthest(points, samples, lua_isnil(c->L, 3) ? -1 : position_at(c, 3, "start"));
}

enum { KNN, BALL_QUERY };

static int search(call *c) {
    handle *first = push_handle(c), *second = push_handle(c);
    const vk_tensor *points = tensor_at(c, 1, "points"), *queries = optional_tensor_at(c, 2, "queries");
    vk_tensor *positions, *beside = NULL;
    if (c->entry->variant == KNN) positions = vk_points_knn(points, queries, integer_at(c, 3, "k"), &beside);
    else {
        double radius = number_at(c, 3, "radius");
        positions = vk_points_ball_query(points, queries, radius, integer_at(c, 4, "most"), &beside);
    }
    lua_settop(c->L, c->entry->most_arguments + 2);
    return adopt(first, positions) && adopt(second, beside) ? 2 : FAILED;
}

const entry points_functions[] = {{"internal.farthest:points.farthest", 3, farthest},
                                  {"internal.knn:points.knn", 3, .run = search, .variant = KNN},
                                  {"internal.ball_query:points.ball_query", 4, .run = search, .variant = BALL_QUERY},
                                  {NULL}};
