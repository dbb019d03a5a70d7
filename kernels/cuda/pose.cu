// Points moved by poses. The work is a copy, so dense rows pass through shared memory in 16-byte pieces, whatever
// their width, and the grid is cut by rows and never by batches.
#include <cuda_pipeline.h>

#include "cuda.cuh"

namespace {

constexpr int PIECE = sizeof(uint4);
// Eight points to a thread hide the cost of making its pose.
constexpr int THREADS = 128, TILE_BYTES = THREADS * 8 * 3 * sizeof(float);
// Such a launch also costs the host less, which is all that a small call costs.
constexpr bool STARTS_EARLY = true;

// Finds the rows of several operands with one set of divisions.
template <int COUNT>
DEVICE void locate(const vk_shape &shape, int64_t row, const vk_pose_operand *const (&operands)[COUNT],
                   int64_t (&offsets)[COUNT]) {
    for (int i = 0; i < COUNT; i++) offsets[i] = 0;
#pragma unroll 1
    for (int axis = shape.rank - 1; axis >= 0; axis--) {
        int64_t outer = axis ? row / shape.size[axis] : 0, position = row - outer * shape.size[axis];
        for (int i = 0; i < COUNT; i++) offsets[i] += position * operands[i]->rows.stride[axis];
        row = outer;
    }
}

template <class Real> DEVICE Real &number(const vk_pose_operand &operand, int64_t offset, int64_t column) {
    return static_cast<Real *>(operand.rows.data)[offset + column * operand.step];
}

template <class Real> DEVICE void load_motion(const vk_transform_args &args, int64_t row, Real *motion) {
    int64_t at[2];
    locate(args.shape, row, {&args.quat, &args.trans}, at);
    Real quat[4], trans[3];
    for (int i = 0; i < 4; i++) quat[i] = number<Real>(args.quat, at[0], i);
    for (int i = 0; i < 3; i++) trans[i] = args.trans.rows.data ? number<Real>(args.trans, at[1], i) : 0;
    vk_make_motion(&args, quat, trans, motion);
}

// How many of the first numbers can travel as whole pieces.
template <class Real> DEVICE int in_pieces(const Real *memory, int numbers) {
    return (uintptr_t)memory % PIECE ? 0 : numbers & -(int)(PIECE / sizeof(Real));
}

// One block moves `tile_rows` rows. That is a multiple of 4, so every tile is aligned as its tensor is.
template <class Real>
__global__ __launch_bounds__(THREADS) void move_dense(const __grid_constant__ vk_transform_args args, int tile_rows) {
    extern __shared__ uint4 pieces[];
    constexpr int PER_PIECE = PIECE / sizeof(Real);
    Real *tile = reinterpret_cast<Real *>(pieces);
    int64_t first = (int64_t)blockIdx.x * tile_rows;
    int width = (int)args.width, rows = (int)vk_min(tile_rows, args.count - first), numbers = rows * width;

    await_earlier_kernels();
    const Real *in = static_cast<const Real *>(args.points.rows.data) + first * width;
    int whole = in_pieces(in, numbers);
    for (int i = threadIdx.x * PER_PIECE; i < whole; i += THREADS * PER_PIECE)
        __pipeline_memcpy_async(tile + i, in + i, PIECE);
    for (int i = whole + threadIdx.x; i < numbers; i += THREADS)
        __pipeline_memcpy_async(tile + i, in + i, sizeof(Real));
    __pipeline_commit();

    // The first pose is made while the points are on their way.
    Real motion[VK_MOTION_SIZE];
    int64_t first_row = first + min((int)threadIdx.x, rows - 1), run_end = (first_row / args.run + 1) * args.run;
    load_motion(args, first_row, motion);
    __pipeline_wait_prior(0);
    __syncthreads();
    for (int row = threadIdx.x; row < rows; row += THREADS) {
        if (first + row >= run_end) {
            load_motion(args, first + row, motion);
            run_end += args.run; // too early where runs are short, and then every row makes its pose
        }
        Real *point = tile + row * width, x = point[0], y = point[1], z = point[2];
        for (int axis = 0; axis < 3; axis++) point[axis] = VK_MOVED(motion, axis, x, y, z);
    }
    __syncthreads();

    Real *out = static_cast<Real *>(args.out.rows.data) + first * width;
    whole = in_pieces(out, numbers);
    for (int i = threadIdx.x; i < whole / PER_PIECE; i += THREADS) reinterpret_cast<uint4 *>(out)[i] = pieces[i];
    for (int i = whole + threadIdx.x; i < numbers; i += THREADS) out[i] = tile[i];
}

template <class Real>
__global__ __launch_bounds__(THREADS) void move_strided(const __grid_constant__ vk_transform_args args) {
    await_earlier_kernels();
    for (int64_t row = (int64_t)blockIdx.x * THREADS + threadIdx.x; row < args.count;
         row += (int64_t)gridDim.x * THREADS) {
        int64_t at[2];
        locate(args.shape, row, {&args.points, &args.out}, at);
        Real x = number<Real>(args.points, at[0], 0), y = number<Real>(args.points, at[0], 1);
        Real z = number<Real>(args.points, at[0], 2), motion[VK_MOTION_SIZE];
        load_motion(args, row, motion);
        for (int axis = 0; axis < 3; axis++) number<Real>(args.out, at[1], axis) = VK_MOVED(motion, axis, x, y, z);
        for (int64_t column = 3; column < args.width; column++)
            number<Real>(args.out, at[1], column) = number<Real>(args.points, at[0], column);
    }
}

template <class Real> vk_outcome transform(vk_launch *launch, const vk_transform_args &args) {
    int64_t row_bytes = args.width * (int64_t)sizeof(Real), most_rows = TILE_BYTES / row_bytes / 32 * 32;
    // Few points are spread thinly, so that they reach many multiprocessors.
    int64_t share = vk_round_up(vk_ceil_div(args.count, 4 * queue_of(launch).multiprocessors), THREADS);
    int64_t tile_rows = vk_min(most_rows, share);
    if (!args.dense || !tile_rows)
        return run_kernel(launch, move_strided<Real>, {blocks_for(args.count, THREADS), THREADS, 0, STARTS_EARLY},
                          args);
    return run_kernel(launch, move_dense<Real>,
                      {blocks_for(args.count, tile_rows), THREADS, (size_t)(tile_rows * row_bytes), STARTS_EARLY}, args,
                      (int)tile_rows);
}

} // namespace

vk_outcome vk_cuda_transform(vk_launch *launch, const vk_transform_args *args) {
    return args->out.rows.dtype == VK_FLOAT32 ? transform<float>(launch, *args) : transform<double>(launch, *args);
}
