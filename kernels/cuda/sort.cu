// Sorting and searching, on keys. All lines are one radix sort, with the line's number above the key:
// CUB's segmented sort takes minutes to compile.

// Under compute-sanitizer, CUB's NVTX ranges hang a child process that the tool does not follow.
#define CCCL_DISABLE_NVTX
#include <cub/device/device_radix_sort.cuh>

#include "layout.cuh"
#include "order.h"

namespace {

constexpr int THREADS = 256;

DEVICE uint64_t key_at(const vk_operand &from, int64_t at) {
    return vk_is_float(from.dtype) ? vk_real_key(load_as<double>(from.data, from.dtype, at), from.dtype)
                                   : vk_whole_key(load_as<int64_t>(from.data, from.dtype, at), from.dtype);
}

DEVICE int64_t thread_number() { return (int64_t)blockIdx.x * THREADS + threadIdx.x; }

__global__ void make_keys(const __grid_constant__ vk_sort_args args, bool with_lines, uint64_t *keys, int64_t *places) {
    int64_t at = thread_number();
    if (at >= args.lines * args.length) return;
    uint64_t key = key_at(args.in, at) ^ (args.descending ? vk_key_mask(args.in.dtype) : 0);
    keys[at] = with_lines ? key | (uint64_t)(at / args.length) << vk_key_bits(args.in.dtype) : key;
    places[at] = at;
}

__global__ void make_line_keys(int64_t count, int64_t length, const int64_t *places, uint64_t *keys) {
    if (int64_t at = thread_number(); at < count) keys[at] = places[at] / length;
}

__global__ void write_order(const __grid_constant__ vk_sort_args args, const int64_t *places) {
    if (int64_t at = thread_number(); at < args.lines * args.count) {
        int64_t line = at / args.count;
        args.order[at] = places[line * args.length + at % args.count] - line * args.length + 1;
    }
}

__global__ void search(const __grid_constant__ vk_search_args args) {
    int64_t at = thread_number();
    if (at >= args.lines * args.count) return;
    int64_t line = at / args.count * args.length, low = 0, high = args.length;
    uint64_t wanted = key_at(args.values, at);
    while (low < high) {
        int64_t middle = (low + high) / 2;
        uint64_t key = key_at(args.sorted, line + middle);
        if (args.right ? key <= wanted : key < wanted) low = middle + 1;
        else high = middle;
    }
    args.out[at] = low + 1;
}

} // namespace

vk_outcome vk_cuda_sort(vk_launch *launch, const vk_sort_args *args) {
    if (vk_outcome outcome = select_first(launch, *args); outcome != VK_DECLINED) return outcome;
    int64_t count = args->lines * args->length;
    int key_bits = vk_key_bits(args->in.dtype), line_bits = args->lines > 1 ? 64 - __builtin_clzll(args->lines - 1) : 0;
    // Where both do not fit one key, a second stable sort gathers the lines.
    bool twice = key_bits + line_bits > 64;
    int first_bits = twice ? key_bits : key_bits + line_bits;

    cub::DoubleBuffer<uint64_t> keys;
    cub::DoubleBuffer<int64_t> places(args->order, (int64_t *)vk_take_scratch(launch, count, sizeof(int64_t)));
    if (args->count < args->length) places.d_buffers[0] = (int64_t *)vk_take_scratch(launch, count, sizeof(int64_t));
    for (uint64_t *&buffer : keys.d_buffers) buffer = (uint64_t *)vk_take_scratch(launch, count, sizeof(uint64_t));
    size_t work_bytes = 0;
    auto sort = [&](void *work, int bits) {
        return outcome_of(launch, cub::DeviceRadixSort::SortPairs(work, work_bytes, keys, places, count, 0, bits,
                                                                  queue_of(launch).stream));
    };
    if (sort(nullptr, 64) != VK_DONE) return VK_FAILED;
    void *work = vk_take_scratch(launch, (int64_t)work_bytes, 1);
    if (vk_scratch_missing(launch)) return VK_NEEDS_SCRATCH;

    launch_shape each = {blocks_for(count, THREADS), THREADS};
    vk_outcome outcome =
        run_kernel(launch, make_keys, each, *args, line_bits && !twice, keys.Current(), places.Current());
    if (outcome == VK_DONE) outcome = sort(work, first_bits);
    if (outcome == VK_DONE && twice)
        outcome = run_kernel(launch, make_line_keys, each, count, args->length, places.Current(), keys.Current());
    if (outcome == VK_DONE && twice) outcome = sort(work, line_bits);
    if (outcome != VK_DONE) return outcome;
    return run_kernel(launch, write_order, {blocks_for(args->lines * args->count, THREADS), THREADS}, *args,
                      places.Current());
}

vk_outcome vk_cuda_search(vk_launch *launch, const vk_search_args *args) {
    return run_kernel(launch, search, {blocks_for(args->lines * args->count, THREADS), THREADS}, *args);
}
