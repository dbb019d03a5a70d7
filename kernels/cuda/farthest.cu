// Farthest point sampling. A team takes all the steps for one cloud, with one exchange in each. It is a block or, from
// Hopper on, a cluster of them. Each thread has its first points in registers, and reads any others at every step.
#include <cooperative_groups.h>

#include "points.cuh"

// st.async came with CUDA 12.1.
#define KNOWS_CLUSTERS (CUDART_VERSION >= 12010)
#if KNOWS_CLUSTERS && __CUDA_ARCH__ >= 900
#define HAS_CLUSTERS
#define IN_CLUSTERS_OF(blocks) __cluster_dims__(blocks, 1, 1)
#else
#define IN_CLUSTERS_OF(blocks)
#endif

namespace {

constexpr int MOST_THREADS = 512, HELD = 16, IN_FLIGHT = 4, CLUSTER = 8;

template <class Key> struct alignas(2 * sizeof(Key)) bid {
    Key gap = VK_GAP_TAKEN;
    uint32_t position = UINT32_MAX;
};

DEVICE int largest_in_warp(int key) { return __reduce_max_sync(ALL_LANES, key); }

DEVICE long long largest_in_warp(long long key) {
    int high = largest_in_warp((int)(key >> 32));
    return (long long)((uint64_t)high << 32 | __reduce_max_sync(ALL_LANES, key >> 32 == high ? (uint32_t)key : 0));
}

template <class Key> DEVICE bid<Key> best_in_warp(bid<Key> own) {
    Key largest = largest_in_warp(own.gap);
    return {largest, __reduce_min_sync(ALL_LANES, own.gap == largest ? own.position : UINT32_MAX)};
}

// Where a block's warps find the best bid of each warp of the team. A warp can be one turn ahead of another, so turns
// use the two halves alternately. A cluster's own barrier would add half to a step's time, as it would also
// empty the L1 cache; so its bids are sent by st.async, which counts their bytes on the receiver's mbarrier.
template <class Key, int BLOCKS> struct board {
    alignas(16) char bytes[2][sizeof(bid<Key>) * BLOCKS * MOST_THREADS / WARP];
    uint64_t arrivals[2];

    DEVICE bid<Key> *bids(uint32_t turn) { return reinterpret_cast<bid<Key> *>(bytes[turn % 2]); }

#ifdef HAS_CLUSTERS
    static DEVICE uint32_t address(const void *place) { return (uint32_t)__cvta_generic_to_shared(place); }

    static DEVICE uint32_t address_in(uint32_t block, const void *place) {
        uint32_t remote;
        asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(remote) : "r"(address(place)), "r"(block));
        return remote;
    }

    DEVICE void open_to_cluster() {
        if (threadIdx.x < 2)
            asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(address(arrivals + threadIdx.x)) : "memory");
        asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
        cooperative_groups::this_cluster().sync();
    }

    DEVICE void exchange_in_cluster(bid<Key> own, uint32_t turn) {
        const uint32_t lane = threadIdx.x % WARP, warps = blockDim.x / WARP, counter = address(arrivals + turn % 2);
        uint64_t words[sizeof own / 8],
            *place = reinterpret_cast<uint64_t *>(bids(turn) + blockIdx.x % BLOCKS * warps + threadIdx.x / WARP);
        memcpy(words, &own, sizeof own);
        for (int i = 0; i < std::size(words) && lane < BLOCKS; i++)
            asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b64 [%0], %1, [%2];" ::"r"(
                             address_in(lane, place + i)),
                         "l"(words[i]), "r"(address_in(lane, arrivals + turn % 2))
                         : "memory");
        if (threadIdx.x == 0)
            asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(counter),
                         "r"(BLOCKS * warps * (uint32_t)sizeof own)
                         : "memory");
        for (uint32_t arrived = 0; !arrived;)
            asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
                         : "=r"(arrived)
                         : "r"(counter), "r"(turn / 2 % 2)
                         : "memory");
    }
#else
    DEVICE void open_to_cluster() {}
    DEVICE void exchange_in_cluster(bid<Key>, uint32_t) {}
#endif

    DEVICE uint32_t winner(bid<Key> own, uint32_t turn) {
        const uint32_t lane = threadIdx.x % WARP, warps = blockDim.x / WARP;
        own = best_in_warp(own);
        if (BLOCKS > 1) exchange_in_cluster(own, turn);
        else {
            if (lane == 0) bids(turn)[threadIdx.x / WARP] = own;
            __syncthreads();
        }
        bid<Key> best = bids(turn)[min(lane, BLOCKS * warps - 1)];
#pragma unroll 1
        for (uint32_t i = lane + WARP; BLOCKS > 1 && i < BLOCKS * warps; i += WARP) {
            bid<Key> next = bids(turn)[i];
            if (next.gap > best.gap || (next.gap == best.gap && next.position < best.position)) best = next;
        }
        return best_in_warp(best).position;
    }
};

template <class Real> DEVICE key_type<Real> first_gap(const cloud<Real> &points, uint32_t position) {
    bool finite = true;
    for (int64_t axis = 0; axis < points.width; axis++) finite &= isfinite(points.coordinate(position, axis));
    return finite ? key_of((Real)INFINITY) : VK_GAP_NOT_FINITE;
}

// Thread t of the team's T owns the points t, t + T and so on. A distance of NaN has the largest key, and changes no
// gap.
template <class Real, bool SPATIAL, int BLOCKS>
__global__ void IN_CLUSTERS_OF(BLOCKS) __launch_bounds__(MOST_THREADS)
    sample(const __grid_constant__ vk_farthest_args args, key_type<Real> *all_gaps) {
    using Key = key_type<Real>;
    __shared__ board<Key, BLOCKS> bidding;
    if (BLOCKS > 1) bidding.open_to_cluster();
    uint32_t turn = 0;
    const uint32_t team = BLOCKS * blockDim.x, member = blockIdx.x % BLOCKS * blockDim.x + threadIdx.x;
    const uint32_t first_streamed = member + (SPATIAL ? HELD * team : 0);
    for (int64_t number = blockIdx.x / BLOCKS; number < args.points.clouds; number += gridDim.x / BLOCKS) {
        const cloud<Real> points(args.points, number);
        Key *gaps = all_gaps + number * points.count, held_gaps[HELD];
        Real held[HELD][SPACE];
        bid<Key> own;
        auto offer = [&](Key gap, uint32_t position) {
            if (gap > own.gap) own = {gap, position};
        };
#pragma unroll
        for (int i = 0; i < HELD * SPATIAL; i++) {
            uint32_t at = member + i * team;
            for (int axis = 0; axis < SPACE; axis++) held[i][axis] = points.coordinate(min(at, points.count - 1), axis);
            held_gaps[i] = at < points.count ? first_gap(points, at) : VK_GAP_TAKEN;
            offer(held_gaps[i], at);
        }
        for (uint32_t at = first_streamed; at < points.count; at += team) offer(gaps[at] = first_gap(points, at), at);

        for (uint32_t step = 0;; step++) {
            uint32_t chosen = bidding.winner(own, turn++);
            if (step == 0 && args.start >= 0) chosen = (uint32_t)args.start;
            if (member == 0) args.order[number * args.samples + step] = chosen + 1;
            if (step + 1 == args.samples) break;
            const centre<Real, SPATIAL> last(points, chosen);
            own = {};
#pragma unroll
            for (int i = 0; i < HELD * SPATIAL; i++) {
                uint32_t at = member + i * team;
                if (at == chosen) held_gaps[i] = VK_GAP_TAKEN;
                held_gaps[i] = min(held_gaps[i], key_of(last.squared_distance(held[i])));
                offer(held_gaps[i], at);
            }
            for (uint32_t first = first_streamed; first < points.count; first += IN_FLIGHT * team) {
                uint32_t at[IN_FLIGHT];
                Key before[IN_FLIGHT];
                Real distances[IN_FLIGHT];
                // Past the end, the first is taken again.
                for (int i = 0; i < IN_FLIGHT; i++) at[i] = first + i * team < points.count ? first + i * team : first;
                for (int i = 0; i < IN_FLIGHT; i++) before[i] = gaps[at[i]];
                last.measure(points, at, distances);
                for (int i = 0; i < IN_FLIGHT; i++) {
                    Key gap = at[i] == chosen ? (Key)VK_GAP_TAKEN : min(before[i], key_of(distances[i]));
                    if (gap != before[i]) gaps[at[i]] = gap;
                    offer(gap, at[i]);
                }
            }
        }
    }
}

} // namespace

vk_outcome vk_cuda_farthest(vk_launch *launch, const vk_farthest_args *args) {
    const vk_planes &points = args->points;
    void *gaps = vk_take_scratch(launch, points.clouds * points.count, vk_item_size(points.dtype));
    if (vk_scratch_missing(launch)) return VK_NEEDS_SCRATCH;
    // A cluster pays for a cloud that a block's registers do not hold, where multiprocessors would be idle.
    const vk_cuda_queue &queue = queue_of(launch);
    bool clustered = KNOWS_CLUSTERS && queue.can_start_early && !launch->portable &&
                     points.clouds * CLUSTER <= queue.multiprocessors &&
                     points.count * points.width > MOST_THREADS * HELD * SPACE;
    int64_t blocks = clustered ? CLUSTER : 1, each = points.width == SPACE && points.dtype == VK_FLOAT32 ? HELD : 1;
    int64_t threads = vk_min(vk_round_up(vk_ceil_div(points.count, blocks * each), WARP), MOST_THREADS);
    launch_shape shape = {(unsigned)(vk_min(points.clouds, INT32_MAX) * blocks), (unsigned)threads};
    return with_point_type(points, [&](auto real, auto spatial) {
        using Real = decltype(real);
        constexpr bool SPATIAL = decltype(spatial)::value;
        return run_kernel(launch, clustered ? sample<Real, SPATIAL, CLUSTER> : sample<Real, SPATIAL, 1>, shape, *args,
                          static_cast<key_type<Real> *>(gaps));
    });
}
