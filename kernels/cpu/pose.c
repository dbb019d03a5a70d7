/* Points moved by poses. */
#include "cpu.h"

enum { ROWS_PER_TASK = 8 * VK_RUN };

static char *row_at(const vk_transform_args *args, const vk_pose_operand *operand, int64_t row) {
    return vk_element(&operand->rows, vk_offset_of(&operand->rows, args->shape.size, args->shape.rank, row));
}

static void load_row(const vk_transform_args *args, const vk_pose_operand *operand, int64_t row, double *to,
                     int count) {
    const void *from = row_at(args, operand, row);
    bool narrow = operand->rows.dtype == VK_FLOAT32;
    for (int i = 0; i < count; i++)
        to[i] = narrow ? ((const float *)from)[i * operand->step] : ((const double *)from)[i * operand->step];
}

/* Rows follow each other at a fixed pitch. The compiler vectorises the first call, whose strides it knows. */
#define DEFINE_MOVE(type)                                                                                        \
    static inline void move_##type##_rows(const type *motion, const type *in, int64_t in_pitch, int64_t in_step, \
                                          type *out, int64_t out_pitch, int64_t out_step, int64_t count) {       \
        _Pragma("omp simd") for (int64_t row = 0; row < count; row++) {                                          \
            const type *from = in + row * in_pitch;                                                              \
            type x = from[0], y = from[in_step], z = from[2 * in_step];                                          \
            out[row * out_pitch] = VK_MOVED(motion, 0, x, y, z);                                                 \
            out[row * out_pitch + out_step] = VK_MOVED(motion, 1, x, y, z);                                      \
            out[row * out_pitch + 2 * out_step] = VK_MOVED(motion, 2, x, y, z);                                  \
        }                                                                                                        \
    }                                                                                                            \
    VK_VECTORIZED static void move_##type(const vk_transform_args *args, const double *exact, const type *in,    \
                                          type *out, int64_t count) {                                            \
        type motion[VK_MOTION_SIZE];                                                                             \
        for (int i = 0; i < VK_MOTION_SIZE; i++) motion[i] = (type)exact[i];                                     \
        int last = args->shape.rank - 1;                                                                         \
        int64_t in_pitch = args->points.rows.stride[last], in_step = args->points.step;                          \
        int64_t out_pitch = args->out.rows.stride[last], out_step = args->out.step;                              \
        if (args->dense && args->width == 3) move_##type##_rows(motion, in, 3, 1, out, 3, 1, count);             \
        else move_##type##_rows(motion, in, in_pitch, in_step, out, out_pitch, out_step, count);                 \
        for (int64_t column = 3; column < args->width; column++)                                                 \
            for (int64_t row = 0; row < count; row++)                                                            \
                out[row * out_pitch + column * out_step] = in[row * in_pitch + column * in_step];                \
    }
DEFINE_MOVE(float)
DEFINE_MOVE(double)

/* `count` rows that have one pose. */
static void move_run(const vk_transform_args *args, int64_t row, int64_t count) {
    double quat[4], trans[3] = {0}, motion[VK_MOTION_SIZE];
    load_row(args, &args->quat, row, quat, 4);
    if (args->trans.rows.data) load_row(args, &args->trans, row, trans, 3);
    vk_make_motion(args, quat, trans, motion);
    void *in = row_at(args, &args->points, row), *out = row_at(args, &args->out, row);
    if (args->out.rows.dtype == VK_FLOAT32) move_float(args, motion, in, out, count);
    else move_double(args, motion, in, out, count);
}

static void move_task(const vk_transform_args *args, int64_t first) {
    int64_t end = vk_min(first + ROWS_PER_TASK, args->count);
    for (int64_t row = first, count; row < end; row += count) {
        count = vk_min(args->run - row % args->run, end - row);
        move_run(args, row, count);
    }
}

vk_outcome vk_cpu_transform(vk_launch *launch, const vk_transform_args *args) {
    VK_EACH_TASK(task, vk_ceil_div(args->count, ROWS_PER_TASK), args->count > VK_WORTH_THREADS,
                 move_task(args, task * ROWS_PER_TASK));
    return VK_DONE;
}
