// Ramps and random numbers.
#include "generate.h"
#include "layout.cuh"

namespace {

constexpr int THREADS = 256, PER_THREAD = 4;

__global__ __launch_bounds__(THREADS) void generate(const __grid_constant__ vk_generate_args args) {
    for (int64_t i = (int64_t)blockIdx.x * THREADS + threadIdx.x; i < args.count; i += (int64_t)gridDim.x * THREADS) {
        if (vk_generates_integers(&args)) store_as(args.out, args.dtype, i, vk_generate_whole(&args, i));
        else store_as(args.out, args.dtype, i, vk_generate_real(&args, i));
    }
}

} // namespace

vk_outcome vk_cuda_generate(vk_launch *launch, const vk_generate_args *args) {
    return run_kernel(launch, generate, {blocks_for(args->count, THREADS * PER_THREAD), THREADS}, *args);
}
