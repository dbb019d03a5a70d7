// The first few positions of each line's order, in about one read. A warp takes a line as 32 columns, and each lane
// holds its column's best. When one wins, the whole warp finds that column's next.
#include "layout.cuh"
#include "order.h"

namespace {

constexpr int THREADS = 128, IN_FLIGHT = 8;

template <class Key> struct candidate {
    Key key = ~(Key)0;
    uint32_t position = UINT32_MAX;

    DEVICE bool before(const candidate &other) const {
        return key < other.key || (key == other.key && position < other.position);
    }

    DEVICE candidate best_in_warp() const {
        candidate best = *this;
#pragma unroll
        for (int step = 1; step < WARP; step *= 2) {
            candidate other = {__shfl_xor_sync(ALL_LANES, best.key, step),
                               __shfl_xor_sync(ALL_LANES, best.position, step)};
            if (other.before(best)) best = other;
        }
        return best;
    }
};

template <class T> __global__ __launch_bounds__(THREADS) void select_lines(const __grid_constant__ vk_sort_args args) {
    // The keys of any type that holds the elements exactly are in the same order.
    constexpr vk_dtype KEYED_AS = sizeof(T) == 8 ? (is_real<T> ? VK_FLOAT64 : VK_INT64)
                                  : is_real<T>   ? VK_FLOAT32
                                                 : VK_INT32;
    using Key = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;
    int64_t line = ((int64_t)blockIdx.x * THREADS + threadIdx.x) / WARP;
    if (line >= args.lines) return;
    const T *in = static_cast<const T *>(args.in.data) + line * args.length;
    uint32_t lane = threadIdx.x % WARP, length = (uint32_t)args.length;
    Key flip = args.descending ? ~(Key)0 : 0;
    auto entry = [&](T x, uint32_t at) {
        Key key =
            is_real<T> ? vk_real_key(value_of<double>(x), KEYED_AS) : vk_whole_key(value_of<int64_t>(x), KEYED_AS);
        return candidate<Key>{key ^ flip, at};
    };

    candidate<Key> own;
    for (uint32_t first = lane; first < length; first += WARP * IN_FLIGHT) {
        T loaded[IN_FLIGHT];
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++) loaded[i] = in[min(first + i * WARP, length - 1)];
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++)
            if (auto x = entry(loaded[i], first + i * WARP); x.position < length && x.before(own)) own = x;
    }
    for (int place = 0; place < args.count; place++) {
        candidate<Key> winner = own.best_in_warp(), next;
        if (lane == 0) args.order[line * args.count + place] = (int64_t)winner.position + 1;
        if (place + 1 == args.count) return;
        uint32_t column = winner.position % WARP;
#pragma unroll 4
        for (uint32_t at = column + lane * WARP; at < length; at += WARP * WARP)
            if (auto x = entry(in[at], at); winner.before(x) && x.before(next)) next = x;
        next = next.best_in_warp();
        if (lane == column) own = next;
    }
}

} // namespace

vk_outcome select_first(vk_launch *launch, const vk_sort_args &args) {
    constexpr int64_t MOST_WANTED = 64, SHORT_LINE = 8192, MANY_LINES = 256;
    if (args.count > MOST_WANTED || args.length > (args.lines < MANY_LINES ? SHORT_LINE : INT32_MAX))
        return VK_DECLINED;
    return with_element_type(args.in.dtype, [&](auto element) {
        return run_kernel(launch, select_lines<decltype(element)>, {blocks_for(args.lines * WARP, THREADS), THREADS},
                          args);
    });
}
