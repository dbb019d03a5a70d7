// Writing through a sorted index, with no atomics: a thread gathers the run that lands on its elements, in order.
// Whole pieces of a long run are combined beforehand, so that one popular target does not hold up the rest.
#include "layout.cuh"

namespace {

constexpr int THREADS = 256, PIECE = 128, IN_FLIGHT = 4, WIDEST = 4;

// One thread's WIDTH neighbouring elements of [outer, rows, inner], and what has landed on them.
template <class T, int WIDTH> struct collector {
    using values = pack<wide<T>, WIDTH>;
    const vk_scatter_args &args;
    int64_t slot, outer, row, inner;
    values result = {};
    bool started = false;

    DEVICE collector(const vk_scatter_args &given, int64_t rows)
        : args(given), slot((int64_t)blockIdx.x * THREADS + threadIdx.x) {
        int64_t line = slot / (args.inner / WIDTH);
        inner = slot * WIDTH - line * args.inner;
        outer = args.outer == 1 ? line >= rows : line / rows;
        row = line - outer * rows;
    }

    DEVICE T *address(const vk_operand &x, int64_t at) const {
        return static_cast<T *>(x.data) + outer * x.stride[0] + at * x.stride[1] + inner * x.stride[2];
    }

    DEVICE pack<T, WIDTH> read(const vk_operand &x, int64_t at) const {
        if constexpr (WIDTH == 1) return {*address(x, at)};
        else return load_pack<WIDTH>(address(x, at));
    }

    template <class Element> DEVICE void add(const pack<Element, WIDTH> &items) {
#pragma unroll
        for (int i = 0; i < WIDTH; i++) {
            wide<T> x = value_of<wide<T>>(items.item[i]);
            result.item[i] = started ? VK_COMBINE(args.combination, result.item[i], x) : x;
        }
        started = true;
    }

    // The sources from `first` to before `end`, in the sorted order.
    DEVICE void add_sources(int64_t first, int64_t end) {
#pragma unroll 1
        for (int64_t at = first; at < end; at += IN_FLIGHT) {
            pack<T, WIDTH> loaded[IN_FLIGHT];
#pragma unroll
            for (int i = 0; i < IN_FLIGHT; i++)
                if (at + i < end) loaded[i] = read(args.source, args.order[at + i] - 1);
#pragma unroll
            for (int i = 0; i < IN_FLIGHT; i++)
                if (at + i < end) add(loaded[i]);
        }
    }
};

// There is a run for each row or, where those are fewer, for each index; all but the last of equal indices get none.
VK_INLINE int64_t runs_of(const vk_scatter_args &args) { return vk_min(args.size, args.count); }

// Run r lies from starts[r] to before starts[r + 1], in the sorted order. Bad indices are in no run.
__global__ void find_runs(const __grid_constant__ vk_scatter_args args, int64_t *starts, fault_recorder faults) {
    int64_t run = (int64_t)blockIdx.x * THREADS + threadIdx.x, runs = runs_of(args), low = 0, high = args.count;
    if (run > runs) return;
    if (run == 0) {
        int64_t least = args.target[0], most = args.target[args.count - 1];
        if (least < 1 || most > args.size) faults.record(least < 1 ? least : most, args.size);
    }
    int64_t row = run == runs ? args.size + 1 : runs == args.size ? run + 1 : args.target[run];
    row = vk_min(vk_max(row, 1), args.size + 1);
    while (low < high) {
        int64_t middle = (low + high) / 2;
        if (args.target[middle] < row) low = middle + 1;
        else high = middle;
    }
    starts[run] = low;
}

template <class T, int WIDTH>
__global__ __launch_bounds__(THREADS) void combine_pieces(const __grid_constant__ vk_scatter_args args,
                                                          pack<wide<T>, WIDTH> *pieces) {
    collector<T, WIDTH> c(args, args.count / PIECE);
    int64_t first = c.row * PIECE;
    if (c.outer >= args.outer || args.target[first] != args.target[first + PIECE - 1]) return;
    c.add_sources(first, first + PIECE);
    pieces[c.slot] = c.result;
}

template <class T, int WIDTH>
__global__ __launch_bounds__(THREADS) void collect(const __grid_constant__ vk_scatter_args args, const int64_t *starts,
                                                   const pack<wide<T>, WIDTH> *pieces) {
    collector<T, WIDTH> c(args, runs_of(args));
    if (c.outer >= args.outer) return;
    int64_t first = starts[c.row], end = starts[c.row + 1];
    if (first == end) return;
    int64_t row = runs_of(args) == args.size ? c.row : args.target[first] - 1;
    c.add(c.read(args.out, row));
    c.started = args.include_self;
    int64_t head_end = vk_min(vk_round_up(first, PIECE), end), piece = head_end / PIECE;
    c.add_sources(first, head_end);
#pragma unroll 2
    for (; piece < end / PIECE; piece++)
        c.add(pieces[((c.outer * (args.count / PIECE) + piece) * args.inner + c.inner) / WIDTH]);
    c.add_sources(vk_max(piece * PIECE, head_end), end);

    pack<T, WIDTH> items;
#pragma unroll
    for (int i = 0; i < WIDTH; i++) items.item[i] = element_of<T>(c.result.item[i]);
    if constexpr (WIDTH == 1) *c.address(args.out, row) = items.item[0];
    else store_pack(c.address(args.out, row), items);
}

template <class T, int WIDTH> vk_outcome scatter_as(vk_launch *launch, const vk_scatter_args &args) {
    using values = pack<wide<T>, WIDTH>;
    int64_t lines = args.outer * args.inner / WIDTH, piece_count = args.count / PIECE * lines, runs = runs_of(args);
    values *pieces = (values *)vk_take_scratch(launch, piece_count, sizeof(values));
    int64_t *starts = (int64_t *)vk_take_scratch(launch, runs + 1, sizeof(int64_t));
    if (vk_scratch_missing(launch)) return VK_NEEDS_SCRATCH;
    vk_outcome outcome = run_kernel(launch, find_runs, {blocks_for(runs + 1, THREADS), THREADS}, args, starts,
                                    fault_recorder(launch, args.op_name));
    if (outcome == VK_DONE && piece_count)
        outcome =
            run_kernel(launch, combine_pieces<T, WIDTH>, {blocks_for(piece_count, THREADS), THREADS}, args, pieces);
    if (outcome != VK_DONE) return outcome;
    return run_kernel(launch, collect<T, WIDTH>, {blocks_for(lines * runs, THREADS), THREADS}, args, starts, pieces);
}

bool lies_in_packs(const vk_operand &x) {
    return x.stride[2] == 1 && x.stride[1] % WIDEST == 0 && x.stride[0] % WIDEST == 0 && is_aligned(x.data, 16);
}

} // namespace

vk_outcome vk_cuda_scatter(vk_launch *launch, const vk_scatter_args *args) {
    if (!args->order) return VK_DECLINED;
    bool packed = args->inner % WIDEST == 0 && lies_in_packs(args->out) && lies_in_packs(args->source);
    return with_element_type(args->out.dtype, [&](auto element) {
        using T = decltype(element);
        if constexpr (is_real<T>)
            if (packed) return scatter_as<T, WIDEST>(launch, *args);
        return scatter_as<T, 1>(launch, *args);
    });
}
