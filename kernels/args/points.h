/* The kernels behind vk.points. A squared distance is the sum, from the first axis, of squared differences that are
 * each rounded, so that both devices find the same ties. Positions count from 1, and among equals the first wins. */
#ifndef VK_ARGS_POINTS_H
#define VK_ARGS_POINTS_H

#include "common.h"

#define VK_POINTS_KERNELS(X) X(farthest) X(knn) X(ball_query)

enum { VK_MOST_POINTS = 1 << 30 };

/* Contiguous [clouds, width, count], in float32 or float64. */
typedef struct {
    const void *data;
    vk_dtype dtype;
    int64_t clouds, width, count;
} vk_planes;

/* A point's gap is its squared distance to the nearest sample, or one of these. */
enum { VK_GAP_NOT_FINITE = -1, VK_GAP_TAKEN = -2 };

typedef struct {
    vk_planes points;
    int64_t samples; /* no more than the points */
    int64_t start;   /* from 0; or -1 for the largest gap, as at every other step */
    int64_t *order;  /* [clouds, samples] */
} vk_farthest_args;

typedef struct {
    vk_planes points, queries;
    bool others; /* the queries are the points, and each passes over itself */
    int64_t k;
    int64_t *positions; /* [clouds, queries, k] */
} vk_neighbours;

/* There are k points to choose from. NaN is the largest distance. */
typedef struct {
    vk_neighbours search;
    void *distances; /* as the positions, in the points' type */
} vk_knn_args;

typedef struct {
    vk_neighbours search;
    double squared_radius; /* a value of the points' type */
    uint8_t *found;        /* as the positions */
} vk_ball_query_args;

#endif
