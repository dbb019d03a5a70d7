// Reductions. A team of threads folds one segment of the reduced axis, and a second launch folds the segments.
// Sums run in double or int64 as on the CPU, and in an order that only the shape, layout and card decide.
#include <limits>

#include "layout.cuh"

namespace {

constexpr int THREADS = 256, IN_FLIGHT = 4;
template <class T> constexpr int PACK = sizeof(T) == 1 ? 8 : 16 / sizeof(T);

// A slot is one output or, in the kernels that read packs across the outputs, one pack of them.
struct plan {
    vk_reduce_args args;
    int64_t whole_length; // args.length in the first launch
    int64_t slots, slots_per_outer, segments, segment_length;
    int team_shift;             // log2 of the threads that share a slot
    bool team_is_adjacent;      // else adjacent threads take adjacent slots
    void *partials;             // [outer, segments, inner] of the fold's values, where there are several segments
    int64_t *partial_positions; // likewise
    const int64_t *positions;   // in the second launch, those of the input's elements
};

template <class T> struct sum_fold {
    wide<T> total;

    DEVICE static sum_fold start(const T *, vk_fold) { return {0}; }
    DEVICE void add(T x, uint32_t, bool) { total += value_of<wide<T>>(x); }
    template <int N> DEVICE void add(const pack<T, N> &x, uint32_t, bool) {
        // A few halves or bytes add up in 32 bits, which spares the slow conversions.
        std::conditional_t<is_half<T>, float, std::conditional_t<sizeof(T) == 1, int, wide<T>>> part = 0;
#pragma unroll
        for (int i = 0; i < N; i++) part += value_of<decltype(part)>(x.item[i]);
        total += part;
    }
    DEVICE void merge(const sum_fold &other) { total += other.total; }
    DEVICE wide<T> value(bool) const { return total; }
    DEVICE uint32_t position() const { return 0; }
};

struct alignas(16) moments {
    double total, squares;
};

template <class T> struct squares_fold {
    moments sums;
    std::conditional_t<sizeof(T) <= 4, float, double> shift;

    DEVICE static squares_fold start(const T *line, vk_fold fold) {
        if constexpr (is_real<T>)
            if (fold == VK_FOLD_SPREAD) return {{}, value_of<decltype(shift)>(*line)};
        return {};
    }
    DEVICE void add(moments x, uint32_t, bool) { sums = {sums.total + x.total, sums.squares + x.squares}; }
    template <class Element> DEVICE void add(Element element, uint32_t, bool) {
        // The difference of two halves loses nothing that matters in float.
        double x = is_half<T> ? value_of<float>(element) - shift : value_of<double>(element) - shift;
        sums = {sums.total + x, fma(x, x, sums.squares)};
    }
    template <int N> DEVICE void add(const pack<T, N> &x, uint32_t, bool) {
#pragma unroll
        for (int i = 0; i < N; i++) add(x.item[i], 0, false);
    }
    DEVICE void merge(const squares_fold &other) { add(other.sums, 0, false); }
    DEVICE moments value(bool) const { return sums; }
    DEVICE uint32_t position() const { return 0; }
};

// A minimum is the maximum of the mirrored values. NaN wins, then the first.
template <class T> struct extreme_fold {
    using key = std::conditional_t<sizeof(T) == 8, T, std::conditional_t<is_real<T>, float, int32_t>>;
    key best;
    uint32_t where; // in the segment

    DEVICE static key mirror(key x, bool least) {
        if constexpr (is_real<T>) return x * (least ? (key)-1 : (key)1);
        else return x ^ -(key)least;
    }
    DEVICE static bool beats(key x, key y) { return !(x <= y) && y == y; }

    // If nothing beats the lowest key, every element equals it, and the first is the answer.
    DEVICE static extreme_fold start(const T *, vk_fold) {
        if constexpr (is_real<T>) return {-std::numeric_limits<key>::infinity(), 0};
        else return {std::numeric_limits<key>::lowest(), 0};
    }
    DEVICE void add(T element, uint32_t at, bool least) {
        key x = mirror(value_of<key>(element), least);
        if (beats(x, best)) best = x, where = at;
    }
    template <int N> DEVICE void add(const pack<T, N> &x, uint32_t at, bool least) {
#pragma unroll
        for (int i = 0; i < N; i++) add(x.item[i], at + i, least);
    }
    DEVICE void merge(const extreme_fold &other) {
        if (beats(other.best, best) || (!beats(best, other.best) && other.where < where)) *this = other;
    }
    DEVICE wide<T> value(bool least) const { return mirror(best, least); }
    DEVICE uint32_t position() const { return where; }
};

// Calls use(load(i), i) for i = first, first + step, ... below end, with several loads in flight.
template <int DEPTH, class Load, class Use>
DEVICE void stream(uint32_t first, uint32_t step, uint32_t end, Load load, Use use) {
    uint32_t at = first;
#pragma unroll 1
    for (; at + (DEPTH - 1) * step < end; at += DEPTH * step) {
        decltype(load(at)) loaded[DEPTH];
#pragma unroll
        for (int i = 0; i < DEPTH; i++) loaded[i] = load(at + i * step);
#pragma unroll
        for (int i = 0; i < DEPTH; i++) use(loaded[i], at + i * step);
    }
#pragma unroll 1
    for (; at < end; at += step) use(load(at), at);
}

template <class Fold, class T>
DEVICE void fold_line(Fold &fold, const T *in, int64_t stride, uint32_t length, int member, int team, bool least) {
    constexpr int N = PACK<T>;
    auto one = [&](uint32_t at) { return in[at * stride]; };
    auto add = [&](T x, uint32_t at) { fold.add(x, at, least); };
    uint32_t head = stride == 1 ? min(length, (uint32_t)(-(uintptr_t)in % sizeof(pack<T, N>) / sizeof(T))) : length;
    uint32_t packs = (length - head) / N;
    stream<2 * IN_FLIGHT>(member, team, head, one, add);
    stream<IN_FLIGHT>(
        member, team, packs, [&](uint32_t at) { return load_pack<N>(in + head + at * N); },
        [&](const pack<T, N> &x, uint32_t at) { fold.add(x, head + at * N, least); });
    stream<1>(head + packs * N + member, team, length, one, add);
}

template <class Wide>
__device__ __noinline__ void write_result(const plan &p, int64_t outer, int64_t segment, int64_t inner, Wide value,
                                          int64_t position) {
    const vk_reduce_args &args = p.args;
    if (p.segments > 1) {
        int64_t at = (outer * p.segments + segment) * args.inner + inner;
        static_cast<Wide *>(p.partials)[at] = value;
        if (args.position) p.partial_positions[at] = position;
        return;
    }
    if (args.position && p.positions) position = p.positions[(outer * args.length + position) * args.inner + inner];
    int64_t at = outer * args.inner + inner;
    if constexpr (std::is_same_v<Wide, moments>)
        store_as(args.out, args.out_dtype, at, vk_finish_squares(&args, p.whole_length, value.total, value.squares));
    else if (args.position) static_cast<int64_t *>(args.out)[at] = position + 1;
    else if (args.divisor != 1) store_as(args.out, args.out_dtype, at, value / args.divisor);
    else store_as(args.out, args.out_dtype, at, value);
}

// WIDTH is the number of outputs in a slot.
template <class T, class Fold, int WIDTH>
__global__ __launch_bounds__(THREADS) void reduce(const __grid_constant__ plan p) {
    __shared__ Fold exchange[WIDTH][THREADS];
    const vk_reduce_args &args = p.args;
    int team = 1 << p.team_shift, teams = THREADS >> p.team_shift, apart = p.team_is_adjacent ? 1 : teams;
    int member = p.team_is_adjacent ? threadIdx.x & (team - 1) : threadIdx.x / teams;
    int place = p.team_is_adjacent ? threadIdx.x >> p.team_shift : threadIdx.x & (teams - 1);
    int64_t first = blockIdx.y * p.segment_length;
    uint32_t length = (uint32_t)vk_min(p.segment_length, args.length - first);
    bool least = args.fold == VK_FOLD_MIN;

    for (int64_t base = (int64_t)blockIdx.x * teams; base < p.slots; base += (int64_t)gridDim.x * teams) {
        // A team past the last slot has no share, but still meets the barriers.
        uint32_t share = base + place < p.slots ? length : 0;
        int64_t slot = share ? base + place : 0, outer = p.slots_per_outer == 1 ? slot : slot / p.slots_per_outer;
        int64_t inner = (slot - outer * p.slots_per_outer) * WIDTH, stride = args.in.stride[1];
        const T *line = (const T *)args.in.data + outer * args.in.stride[0] + inner * args.in.stride[2];
        const T *in = line + first * stride;
        Fold folds[WIDTH];
#pragma unroll
        for (int i = 0; i < WIDTH; i++) folds[i] = Fold::start(line + i, args.fold);
        if constexpr (WIDTH == 1) fold_line(folds[0], in, stride, share, member, team, least);
        else
            stream<IN_FLIGHT>(
                member, team, share, [&](uint32_t at) { return load_pack<WIDTH>(in + at * stride); },
                [&](const pack<T, WIDTH> &x, uint32_t at) {
#pragma unroll
                    for (int i = 0; i < WIDTH; i++) folds[i].add(x.item[i], at, least);
                });

        // Each member hands its folds over once, so one barrier a round is enough.
        for (int half = team / 2; half > 0; half /= 2) {
#pragma unroll
            for (int i = 0; i < WIDTH; i++)
                if (member >= half && member < 2 * half) exchange[i][threadIdx.x] = folds[i];
            __syncthreads();
#pragma unroll
            for (int i = 0; i < WIDTH; i++)
                if (member < half) folds[i].merge(exchange[i][threadIdx.x + half * apart]);
        }
#pragma unroll
        for (int i = 0; i < WIDTH; i++)
            if (member == 0 && share)
                write_result(p, outer, blockIdx.y, inner + i, folds[i].value(least), first + folds[i].position());
        __syncthreads();
    }
}

int log2_floor(int64_t x) { return 63 - __builtin_clzll(vk_max(x, 1)); }

template <class T, int N> bool reads_packs_across(const vk_reduce_args &args) {
    const vk_operand &in = args.in;
    return N > 1 && in.stride[2] == 1 && args.inner % N == 0 && in.stride[1] % N == 0 &&
           (args.outer == 1 || in.stride[0] % N == 0) && is_aligned(in.data, sizeof(pack<T, N>));
}

// Shares the work out so that a warp reads neighbours, and there are `enough_blocks` whatever the shape.
plan make_plan(const vk_reduce_args &args, int width, int pack_length, int64_t enough_blocks) {
    constexpr int64_t LEAST_LOADS = 16, NEIGHBOURS = 16, LONGEST_SEGMENT = 1 << 30;
    plan p = {args, args.length, args.outer * args.inner / width, args.inner / width};
    p.team_is_adjacent = width == 1 && (args.inner == 1 || args.in.stride[1] < args.in.stride[2]);
    int64_t loads = p.team_is_adjacent && args.in.stride[1] == 1 ? args.length / pack_length : args.length;
    int64_t fewest_teams = p.team_is_adjacent ? 1 : 1 << log2_floor(vk_min(2 * p.slots - 1, NEIGHBOURS));
    int64_t team = vk_max(loads / LEAST_LOADS, p.team_is_adjacent ? vk_min(loads / IN_FLIGHT, NEIGHBOURS / 2) : 1);
    p.team_shift = log2_floor(vk_min(team, THREADS / fewest_teams));
    int64_t blocks = vk_ceil_div(p.slots, THREADS >> p.team_shift);
    int64_t segments = vk_min(enough_blocks / blocks, (loads >> p.team_shift) / LEAST_LOADS);
    p.segment_length = vk_min(vk_round_up(vk_ceil_div(args.length, vk_max(segments, 1)), 64), LONGEST_SEGMENT);
    p.segments = vk_ceil_div(args.length, p.segment_length);
    return p;
}

// `earlier` is the first launch's plan, in the second.
template <template <class> class Fold, class T>
vk_outcome reduce_as(vk_launch *launch, const vk_reduce_args &args, const plan *earlier = nullptr) {
    using Partial = decltype(Fold<T>().value(false));
    constexpr int WIDTH =
        sizeof(Fold<T>) > 16 && PACK < T >> 4 ? 4 : PACK<T>; // wider folds would not fit the registers
    bool across = reads_packs_across<T, WIDTH>(args);
    // One wave of blocks: more segments would only add to the second launch's work.
    plan p = make_plan(args, across ? WIDTH : 1, PACK<T>, earlier ? 1 : 4 * queue_of(launch).multiprocessors);
    if (earlier) p.positions = earlier->partial_positions, p.whole_length = earlier->whole_length;
    if (p.segments > 1) {
        int64_t count = args.outer * p.segments * args.inner;
        p.partials = vk_take_scratch(launch, count, sizeof(Partial));
        p.partial_positions = (int64_t *)vk_take_scratch(launch, args.position ? count : 0, sizeof(int64_t));
        if (vk_scratch_missing(launch)) return VK_NEEDS_SCRATCH;
    }
    dim3 blocks(blocks_for(p.slots, THREADS >> p.team_shift), (unsigned)p.segments);
    vk_outcome outcome =
        run_kernel(launch, across ? reduce<T, Fold<T>, WIDTH> : reduce<T, Fold<T>, 1>, {blocks, THREADS}, p);
    if (outcome != VK_DONE || p.segments == 1) return outcome;
    vk_reduce_args rest = args;
    rest.length = p.segments;
    rest.in = {p.partials, args.in.dtype, {p.segments * args.inner, args.inner, 1}};
    return reduce_as<Fold, Partial>(launch, rest, &p);
}

} // namespace

vk_outcome vk_cuda_reduce(vk_launch *launch, const vk_reduce_args *given) {
    vk_reduce_args args = *given;
    int64_t *stride = args.in.stride;
    // The rows of a transposed matrix are reduced as the columns that they are in memory.
    if (args.inner == 1 && args.outer > 1 && stride[0] < stride[1]) {
        std::swap(args.outer, args.inner);
        std::swap(stride[0], stride[2]);
    }
    return with_element_type(args.in.dtype, [&](auto element) {
        using T = decltype(element);
        if constexpr (is_real<T>)
            if (args.fold >= VK_FOLD_SQUARES) return reduce_as<squares_fold, T>(launch, args);
        return args.fold == VK_FOLD_SUM ? reduce_as<sum_fold, T>(launch, args)
                                        : reduce_as<extreme_fold, T>(launch, args);
    });
}
