// Writing through an index, with no atomics: a thread gathers everything that lands on its element, in order.
// Whole pieces of a long run are combined beforehand, so that one popular target does not hold up the rest.
#include "layout.cuh"

namespace {

constexpr int THREADS = 256, PIECE = 128, IN_FLIGHT = 4;

// Combines the sources from `first` to before `end`, in the sorted order, into `result`.
template <class Wide>
DEVICE void combine_sources(Wide &result, bool &started, const vk_scatter_args &args, int64_t from, int64_t first,
                            int64_t end) {
    for (int64_t at = first; at < end; at += IN_FLIGHT) {
        int64_t offset[IN_FLIGHT];
        Wide x[IN_FLIGHT];
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++)
            offset[i] = from + (args.order[vk_min(at + i, end - 1)] - 1) * args.source.stride[1];
        with_element_type(args.source.dtype, [&](auto element) {
#pragma unroll
            for (int i = 0; i < IN_FLIGHT; i++)
                x[i] = value_of<Wide>(static_cast<const decltype(element) *>(args.source.data)[offset[i]]);
        });
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++, started = true)
            if (at + i < end) result = started ? VK_COMBINE(args.combination, result, x[i]) : x[i];
    }
}

// This thread's place in [outer, rows, inner].
struct place {
    int64_t flat, outer, row, inner;

    DEVICE place(const vk_scatter_args &args, int64_t rows) : flat((int64_t)blockIdx.x * THREADS + threadIdx.x) {
        inner = flat % args.inner;
        row = flat / args.inner % rows;
        outer = flat / args.inner / rows;
    }
    DEVICE int64_t line_in(const vk_operand &x) const { return outer * x.stride[0] + inner * x.stride[2]; }
};

template <class Wide>
__global__ __launch_bounds__(THREADS) void combine_pieces(const __grid_constant__ vk_scatter_args args, Wide *pieces) {
    place at(args, args.count / PIECE);
    int64_t first = at.row * PIECE;
    if (at.outer >= args.outer || args.target[first] != args.target[first + PIECE - 1]) return;
    Wide result = 0;
    bool started = false;
    combine_sources(result, started, args, at.line_in(args.source), first, first + PIECE);
    pieces[at.flat] = result;
}

template <class Wide>
__global__ __launch_bounds__(THREADS) void collect(const __grid_constant__ vk_scatter_args args, const Wide *pieces,
                                                   fault_recorder faults) {
    if (blockIdx.x == 0 && threadIdx.x == 0) {
        int64_t least = args.target[0], most = args.target[args.count - 1];
        if (least < 1 || most > args.size) faults.record(least < 1 ? least : most, args.size);
    }
    place at(args, args.size);
    if (at.outer >= args.outer) return;
    Wide result = load_as<Wide>(args.in.data, args.in.dtype, at.line_in(args.in) + at.row * args.in.stride[1]);
    bool started = args.include_self;
    int64_t first = args.start[at.row] - 1, end = args.start[at.row + 1] - 1, from = at.line_in(args.source);
    int64_t head_end = vk_min(vk_round_up(first, PIECE), end), piece = head_end / PIECE;
    combine_sources(result, started, args, from, first, head_end);
    const Wide *line = pieces + at.outer * (args.count / PIECE) * args.inner + at.inner;
#pragma unroll 4
    for (; piece < end / PIECE; piece++, started = true) {
        Wide x = line[piece * args.inner];
        result = started ? VK_COMBINE(args.combination, result, x) : x;
    }
    combine_sources(result, started, args, from, vk_max(piece * PIECE, head_end), end);
    store_as(args.out, args.in.dtype, at.flat, result);
}

template <class Wide> vk_outcome scatter_in(vk_launch *launch, const vk_scatter_args &args) {
    int64_t lines = args.outer * args.inner, piece_count = args.count / PIECE * lines;
    Wide *pieces = (Wide *)vk_take_scratch(launch, piece_count, sizeof(Wide));
    if (vk_scratch_missing(launch)) return VK_NEEDS_SCRATCH;
    if (piece_count &&
        run_kernel(launch, combine_pieces<Wide>, {blocks_for(piece_count, THREADS), THREADS}, args, pieces) != VK_DONE)
        return VK_FAILED;
    return run_kernel(launch, collect<Wide>, {blocks_for(lines * args.size, THREADS), THREADS}, args,
                      (const Wide *)pieces, fault_recorder(launch, args.op_name));
}

} // namespace

vk_outcome vk_cuda_scatter(vk_launch *launch, const vk_scatter_args *args) {
    return vk_is_float(args->in.dtype) ? scatter_in<double>(launch, *args) : scatter_in<int64_t>(launch, *args);
}
