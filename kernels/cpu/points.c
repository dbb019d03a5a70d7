/* Farthest point sampling and neighbours. Distances are found a run of points at a time. */
#include "cpu.h"

#define DEFINE_MEASURE(type)                                                                                    \
    VK_VECTORIZED static void measure_##type(const type *points, int64_t pitch, const type *centre,             \
                                             int64_t centre_pitch, int64_t width, int64_t count, double *out) { \
        type sums[VK_RUN];                                                                                      \
        for (int64_t i = 0; i < count; i++) sums[i] = 0;                                                        \
        for (int64_t axis = 0; axis < width; axis++) {                                                          \
            const type *plane = points + axis * pitch, from = centre[axis * centre_pitch];                      \
            for (int64_t i = 0; i < count; i++) sums[i] += (plane[i] - from) * (plane[i] - from);               \
        }                                                                                                       \
        for (int64_t i = 0; i < count; i++) out[i] = sums[i];                                                   \
    }
DEFINE_MEASURE(float)
DEFINE_MEASURE(double)

static const void *point_at(const vk_planes *planes, int64_t cloud, int64_t position) {
    return (const char *)planes->data +
           (cloud * planes->width * planes->count + position) * vk_item_size(planes->dtype);
}

/* The squared distances to `centre`, one of `centres`, of the run that starts at `first`. Returns its length. */
static int64_t measure(const vk_planes *points, int64_t cloud, int64_t first, const vk_planes *centres, int64_t centre,
                       double *out) {
    const void *run = point_at(points, cloud, first), *from = point_at(centres, cloud, centre);
    int64_t count = vk_min(VK_RUN, points->count - first);
    if (points->dtype == VK_FLOAT32) measure_float(run, points->count, from, centres->count, points->width, count, out);
    else measure_double(run, points->count, from, centres->count, points->width, count, out);
    return count;
}

/* ---- Sampling ---- */

/* Returns the largest gap. NaN leaves a gap as it is. */
VK_VECTORIZED static double narrow_gaps(double *gaps, const double *distances, int64_t count) {
    double largest = VK_GAP_TAKEN;
#pragma omp simd reduction(max : largest)
    for (int64_t i = 0; i < count; i++) {
        gaps[i] = distances[i] < gaps[i] ? distances[i] : gaps[i];
        largest = gaps[i] > largest ? gaps[i] : largest;
    }
    return largest;
}

static int64_t next_sample(const vk_planes *points, int64_t cloud, int64_t last, double *gaps) {
    double distances[VK_RUN], best = VK_GAP_TAKEN;
    int64_t chosen = 0;
    gaps[last] = VK_GAP_TAKEN;
    for (int64_t first = 0; first < points->count; first += VK_RUN) {
        double largest = narrow_gaps(gaps + first, distances, measure(points, cloud, first, points, last, distances));
        if (largest > best) best = largest, chosen = first;
    }
    while (gaps[chosen] != best) chosen++;
    return chosen;
}

static bool is_finite(const vk_planes *points, int64_t cloud, int64_t position) {
    bool finite = true;
    for (int64_t axis = 0; axis < points->width; axis++) {
        const void *x = point_at(points, cloud, axis * points->count + position);
        finite &= (points->dtype == VK_FLOAT32 ? isfinite(*(const float *)x) : isfinite(*(const double *)x)) != 0;
    }
    return finite;
}

static void sample_cloud(const vk_farthest_args *args, int64_t cloud, double *gaps) {
    const vk_planes *points = &args->points;
    int64_t chosen = args->start, *order = args->order + cloud * args->samples;
    for (int64_t i = 0; i < points->count; i++) {
        gaps[i] = is_finite(points, cloud, i) ? INFINITY : VK_GAP_NOT_FINITE;
        if (chosen < 0 && gaps[i] > 0) chosen = i;
    }
    order[0] = vk_max(chosen, 0) + 1;
    for (int64_t step = 1; step < args->samples; step++)
        order[step] = next_sample(points, cloud, order[step - 1] - 1, gaps) + 1;
}

vk_outcome vk_cpu_farthest(vk_launch *launch, const vk_farthest_args *args) {
    const vk_planes *points = &args->points;
    double *gaps = vk_take_scratch(launch, points->clouds * points->count, sizeof(double));
    if (vk_scratch_missing(launch)) return VK_NEEDS_SCRATCH;
    VK_EACH_TASK(cloud, points->clouds, points->clouds > 1 && points->count * args->samples > VK_WORTH_THREADS,
                 sample_cloud(args, cloud, gaps + cloud * points->count));
    return VK_DONE;
}

/* ---- Neighbours. A task is one query of one cloud. ---- */

static int64_t tasks_of(const vk_neighbours *search) { return search->queries.clouds * search->queries.count; }

static bool worth_threads(const vk_neighbours *search) {
    return tasks_of(search) > VK_WORTH_THREADS / search->points.count;
}

typedef struct {
    double distance;
    int64_t position;
} neighbour;

static bool is_farther(neighbour a, neighbour b) {
    if (isnan(a.distance) && isnan(b.distance)) return a.position > b.position;
    return a.distance == b.distance ? a.position > b.position : isnan(a.distance) || a.distance > b.distance;
}

/* Puts `new` in place of the farthest, which is the first of a heap. */
static void replace_farthest(neighbour *heap, int64_t count, neighbour new) {
    int64_t at = 0;
    for (int64_t child = 1; child < count; at = child, child = 2 * at + 1) {
        if (child + 1 < count && is_farther(heap[child + 1], heap[child])) child++;
        if (!is_farther(heap[child], new)) break;
        heap[at] = heap[child];
    }
    heap[at] = new;
}

static void find_nearest(const vk_knn_args *args, int64_t task, neighbour *heap) {
    const vk_neighbours *search = &args->search;
    int64_t cloud = task / search->queries.count, query = task % search->queries.count, k = search->k;
    for (int64_t i = 0; i < k; i++) heap[i] = (neighbour){NAN, INT64_MAX};
    double distances[VK_RUN];
    for (int64_t first = 0; first < search->points.count; first += VK_RUN) {
        int64_t count = measure(&search->points, cloud, first, &search->queries, query, distances);
        for (int64_t i = 0; i < count; i++) {
            if (distances[i] >= heap->distance || (search->others && first + i == query)) continue;
            neighbour next = {distances[i], first + i};
            if (is_farther(*heap, next)) replace_farthest(heap, k, next);
        }
    }
    for (int64_t place = k - 1, at = task * k + place; place >= 0; place--, at--) {
        search->positions[at] = heap->position + 1;
        if (search->points.dtype == VK_FLOAT32) ((float *)args->distances)[at] = sqrtf((float)heap->distance);
        else ((double *)args->distances)[at] = sqrt(heap->distance);
        replace_farthest(heap, place, heap[place]);
    }
}

vk_outcome vk_cpu_knn(vk_launch *launch, const vk_knn_args *args) {
    int64_t pitch = vk_round_up(args->search.k, 8); /* so that no two threads share a line of the cache */
    bool threaded = worth_threads(&args->search);
    neighbour *heaps = vk_take_scratch(launch, (threaded ? omp_get_max_threads() : 1) * pitch, sizeof(neighbour));
    if (vk_scratch_missing(launch)) return VK_NEEDS_SCRATCH;
    VK_EACH_TASK(task, tasks_of(&args->search), threaded,
                 find_nearest(args, task, heaps + (threaded ? omp_get_thread_num() : 0) * pitch));
    return VK_DONE;
}

static void fill_ball(const vk_ball_query_args *args, int64_t task) {
    const vk_neighbours *search = &args->search;
    int64_t cloud = task / search->queries.count, query = task % search->queries.count, k = search->k;
    int64_t *positions = search->positions + task * k, found = 0;
    double distances[VK_RUN];
    for (int64_t first = 0; first < search->points.count && found < k; first += VK_RUN) {
        int64_t count = measure(&search->points, cloud, first, &search->queries, query, distances);
        for (int64_t i = 0; i < count; i++)
            if (distances[i] < args->squared_radius && found < k && !(search->others && first + i == query))
                positions[found++] = first + i + 1;
    }
    for (int64_t place = found; place < k; place++) positions[place] = found ? positions[0] : 1;
    for (int64_t place = 0; place < k; place++) args->found[task * k + place] = place < found;
}

vk_outcome vk_cpu_ball_query(vk_launch *launch, const vk_ball_query_args *args) {
    VK_EACH_TASK(task, tasks_of(&args->search), worth_threads(&args->search), fill_ball(args, task));
    return VK_DONE;
}
