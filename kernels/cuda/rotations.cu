// The rotation tools: a thread for each pose.
#include "cuda.cuh"
#include "rotations.h"

namespace {

constexpr int THREADS = 128;

// What a kernel tells the host that waits for it. A lone block answers first, and works while the host goes on.
enum { NO_ANSWER, ALL_SOUND, SOME_FLAWED };

template <vk_pose_tool TOOL, bool WIDE>
__global__ __launch_bounds__(THREADS) void run_tool(const __grid_constant__ vk_rotations_args args,
                                                    volatile int *answer) {
    await_earlier_kernels();
    const int64_t first = (int64_t)blockIdx.x * THREADS + threadIdx.x;
    const bool answers_first = answer && gridDim.x == 1;
    if (answers_first) {
        vk_tool_row unused[VK_POSE_RESULTS];
        bool flawed = __syncthreads_or(first < args.count && vk_compute_tool_row(&args, TOOL, WIDE, first, unused));
        if (threadIdx.x == 0) *answer = flawed ? SOME_FLAWED : ALL_SOUND;
    }
    for (int64_t row = first; row < args.count; row += (int64_t)gridDim.x * THREADS)
        if (vk_run_tool_row(&args, TOOL, WIDE, row) && answer && !answers_first) *answer = SOME_FLAWED;
}

#define TOOL_CASE(name, ...) \
    case VK_POSE_##name: return wide ? run_tool<VK_POSE_##name, true> : run_tool<VK_POSE_##name, false>;

auto kernel_of(vk_pose_tool tool, bool wide) -> void (*)(vk_rotations_args, volatile int *) {
    switch (tool) { VK_POSE_TOOLS(TOOL_CASE) }
    return nullptr;
}

// Watching memory for some microseconds is quicker than CUDA's own wait, which is left for all that takes longer.
bool arrives_soon(const volatile int *answer) {
    constexpr int LOOKS = 1 << 16;
    for (int look = 0; look < LOOKS && *answer == NO_ANSWER; look++) {}
    return *answer != NO_ANSWER;
}

} // namespace

vk_outcome vk_cuda_rotations(vk_launch *launch, const vk_rotations_args *args) {
    vk_cuda_queue &queue = queue_of(launch);
    volatile int *answer = args->any_flaw ? queue.answer : nullptr;
    if (answer) *answer = NO_ANSWER;
    unsigned blocks = blocks_for(args->count, THREADS);
    vk_outcome outcome = run_kernel(launch, kernel_of(args->tool, args->in[0].rows.dtype == VK_FLOAT64),
                                    {blocks, THREADS, 0, true}, *args, answer);
    if (!answer || outcome != VK_DONE) return outcome;
    if (blocks > 1 || !arrives_soon(answer)) outcome = outcome_of(launch, cudaStreamSynchronize(queue.stream));
    *args->any_flaw = *answer == SOME_FLAWED;
    return outcome;
}
