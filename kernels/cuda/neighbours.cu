// The nearest points and those in a ball. A warp takes a query, and measures a run of points at a time.
#include <limits>
#include <numeric>

#include "points.cuh"

namespace {

constexpr int THREADS = 128, IN_FLIGHT = 8, RUN = WARP * IN_FLIGHT;

// One warp's query.
template <class Real, bool SPATIAL> struct seeker {
    cloud<Real> points;
    centre<Real, SPATIAL> query;
    uint32_t passed_over;

    DEVICE seeker(const vk_neighbours &search, int64_t number, uint32_t position)
        : points(search.points, number), query(cloud<Real>(search.queries, number), position),
          passed_over(search.others ? position : UINT32_MAX) {}

    // Calls visit(eligible, position, squared distance) in every lane, for each warp's width of the run in order.
    template <class Visit> DEVICE void scan(uint32_t run, Visit visit) const {
        uint32_t first = run * RUN + threadIdx.x % WARP, at[IN_FLIGHT];
        Real distances[IN_FLIGHT];
        for (int i = 0; i < IN_FLIGHT; i++) at[i] = min(first + i * WARP, points.count - 1);
        query.measure(points, at, distances);
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++)
            visit(first + i * WARP < points.count && at[i] != passed_over, at[i], distances[i]);
    }
};

template <class Real, bool SPATIAL, class Body> DEVICE void each_query(const vk_neighbours &search, Body body) {
    int64_t queries = search.queries.count;
    for (int64_t task = ((int64_t)blockIdx.x * THREADS + threadIdx.x) / WARP; task < search.queries.clouds * queries;
         task += (int64_t)gridDim.x * (THREADS / WARP))
        body(task, seeker<Real, SPATIAL>(search, task / queries, (uint32_t)(task % queries)));
}

template <class Key> struct neighbour {
    Key key;
    uint32_t position;

    DEVICE bool nearer_than(neighbour other) const {
        return key != other.key ? key < other.key : position < other.position;
    }

    DEVICE neighbour in_lane(int lane) const {
        return {__shfl_sync(ALL_LANES, key, lane), __shfl_sync(ALL_LANES, position, lane)};
    }
};

// Each pass over the cloud finds the next 32, which the lanes hold in order. Runs are visited `leap` apart: in a scan's
// own order the points can come ever nearer, and each would have to be inserted.
template <class Real, bool SPATIAL>
__global__ __launch_bounds__(THREADS) void find_nearest(const __grid_constant__ vk_knn_args args, uint32_t runs,
                                                        uint32_t leap) {
    using entry = neighbour<key_type<Real>>;
    const int lane = threadIdx.x % WARP;
    const int64_t k = args.search.k;
    each_query<Real, SPATIAL>(args.search, [&](int64_t task, const seeker<Real, SPATIAL> &seeker) {
        entry written = {-1, 0};
        for (int64_t done = 0; done < k; done += WARP) {
            const int last_lane = (int)vk_min(k - done, WARP) - 1;
            entry own = {std::numeric_limits<key_type<Real>>::max(), UINT32_MAX}, bound = own;
            for (uint32_t visited = 0, run = 0; visited < runs;
                 visited++, run += run + leap < runs ? leap : leap - runs)
                seeker.scan(run, [&](bool eligible, uint32_t position, Real distance) {
                    const entry next = {key_of(distance), position};
                    if (!__any_sync(ALL_LANES, next.key <= bound.key)) return;
                    bool wanted = eligible && next.nearer_than(bound) && written.nearer_than(next);
                    for (unsigned lanes = __ballot_sync(ALL_LANES, wanted); lanes; lanes &= lanes - 1) {
                        entry entering = next.in_lane(__ffs(lanes) - 1), before = own.in_lane(max(lane - 1, 0));
                        if (entering.nearer_than(own)) own = lane && entering.nearer_than(before) ? before : entering;
                    }
                    bound = own.in_lane(last_lane);
                });
            written = bound;
            if (lane > last_lane) continue;
            args.search.positions[task * k + done + lane] = own.position + 1;
            static_cast<Real *>(args.distances)[task * k + done + lane] = sqrt(distance_of(own.key));
        }
    });
}

template <class Real, bool SPATIAL>
__global__ __launch_bounds__(THREADS) void fill_balls(const __grid_constant__ vk_ball_query_args args, uint32_t runs) {
    const int lane = threadIdx.x % WARP;
    const int64_t k = args.search.k;
    const Real limit = (Real)args.squared_radius;
    each_query<Real, SPATIAL>(args.search, [&](int64_t task, const seeker<Real, SPATIAL> &seeker) {
        int64_t *positions = args.search.positions + task * k;
        uint32_t found = 0, filler = 0;
        for (uint32_t run = 0; run < runs && found < k; run++)
            seeker.scan(run, [&](bool eligible, uint32_t position, Real distance) {
                bool inside = eligible && distance < limit;
                unsigned lanes = __ballot_sync(ALL_LANES, inside);
                if (!lanes) return;
                if (!found) filler = __shfl_sync(ALL_LANES, position, __ffs(lanes) - 1);
                uint32_t place = found + __popc(lanes & ((1U << lane) - 1));
                if (inside && place < k) positions[place] = position + 1;
                found += __popc(lanes);
            });
        for (int64_t place = lane; place < k; place += WARP) {
            if (place >= found) positions[place] = filler + 1;
            args.found[task * k + place] = place < found;
        }
    });
}

launch_shape warp_for_each(const vk_planes &queries) {
    return {blocks_for(queries.clouds * queries.count, THREADS / WARP), THREADS};
}

} // namespace

vk_outcome vk_cuda_knn(vk_launch *launch, const vk_knn_args *args) {
    // Leaps of the golden ratio spread most evenly.
    uint32_t runs = (uint32_t)vk_ceil_div(args->search.points.count, RUN), leap = (uint32_t)(0.618 * runs);
    while (std::gcd(leap, runs) != 1) leap++;
    return with_point_type(args->search.points, [&](auto real, auto spatial) {
        return run_kernel(launch, find_nearest<decltype(real), decltype(spatial)::value>,
                          warp_for_each(args->search.queries), *args, runs, leap);
    });
}

vk_outcome vk_cuda_ball_query(vk_launch *launch, const vk_ball_query_args *args) {
    return with_point_type(args->search.points, [&](auto real, auto spatial) {
        return run_kernel(launch, fill_balls<decltype(real), decltype(spatial)::value>,
                          warp_for_each(args->search.queries), *args,
                          (uint32_t)vk_ceil_div(args->search.points.count, RUN));
    });
}
