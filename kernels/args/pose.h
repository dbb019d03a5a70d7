/* The kernels behind vk.pose, and the transform's arithmetic. The tools' is in rotations.h. */
#ifndef VK_ARGS_POSE_H
#define VK_ARGS_POSE_H

#include "common.h"

/* Rows of numbers: `stride` walks the rows, and `step` a row's numbers. */
typedef struct {
    vk_operand rows;
    int64_t step;
} vk_pose_operand;

/* Every operand is float32, or every one float64. `out` is either apart from the inputs, or is `points` itself. */
typedef struct {
    vk_shape shape; /* of the rows, with axes merged */
    int64_t count;  /* of rows */
    int64_t width;  /* of a point's row: 3 or more */
    int64_t run;    /* each run of this many rows has one pose */
    bool dense;     /* points and out are both contiguous */
    bool scalar_last, inverse;
    vk_pose_operand points, out, quat, trans; /* trans may be absent */
} vk_transform_args;

/* Why a matrix is no pose. The graver reason is the larger. */
typedef enum { VK_SOUND, VK_TRANSPOSED, VK_MIRROR } vk_flaw;

/* One tool on rows of float32 or of float64. A matrix with a flaw gives a quaternion of NaN. */
typedef struct {
    vk_pose_tool tool;
    vk_pose_tool_options options;
    vk_shape shape; /* of the rows, with axes merged */
    int64_t count;  /* of rows */
    vk_pose_operand in[VK_POSE_INPUTS];
    int64_t lines, line_step;   /* of a matrix, which is always the first input */
    double fraction;            /* stands in for an absent one */
    void *out[VK_POSE_RESULTS]; /* contiguous; the second may be absent */
    uint8_t *flaws;             /* [count] to write, or NULL */
    bool *any_flaw;             /* on the host, or NULL; the call waits, and sets it */
} vk_rotations_args;

#define VK_POSE_KERNELS(X) X(transform) X(rotations)

/* The GPU makes a motion in the tensors' type, and the CPU always in double. */
#ifdef __cplusplus
#define VK_FOR_EACH_REAL template <class vk_pose_real>
#else
#define VK_FOR_EACH_REAL
typedef double vk_pose_real;
#endif

/* By rows. The quaternion is divided by max(its norm, 1e-8). */
VK_FOR_EACH_REAL VK_INLINE void vk_rotation_matrix(vk_pose_real w, vk_pose_real x, vk_pose_real y, vk_pose_real z,
                                                   vk_pose_real *out) {
    vk_pose_real squared_norm = w * w + x * x + y * y + z * z, least = (vk_pose_real)1e-16;
    vk_pose_real s = 2 / (squared_norm < least ? least : squared_norm);
    const vk_pose_real matrix[9] = {1 - s * (y * y + z * z), s * (x * y - w * z),     s * (x * z + w * y),
                                    s * (x * y + w * z),     1 - s * (x * x + z * z), s * (y * z - w * x),
                                    s * (x * z - w * y),     s * (y * z + w * x),     1 - s * (x * x + y * y)};
    for (int i = 0; i < 9; i++) out[i] = matrix[i];
}

/* A motion is p -> matrix (p - before) + after. The inverse subtracts first, so that distant points keep digits. */
enum { VK_MOTION_BEFORE = 9, VK_MOTION_AFTER = 12, VK_MOTION_SIZE = 15 };

VK_FOR_EACH_REAL VK_INLINE void vk_make_motion(const vk_transform_args *args, const vk_pose_real quat[4],
                                               const vk_pose_real trans[3], vk_pose_real motion[VK_MOTION_SIZE]) {
    const bool last = args->scalar_last;
    vk_pose_real w = last ? quat[3] : quat[0], x = last ? quat[0] : quat[1];
    vk_pose_real y = last ? quat[1] : quat[2], z = last ? quat[2] : quat[3];
    if (args->inverse) w = -w;
    vk_rotation_matrix(w, x, y, z, motion);
    for (int i = 0; i < 3; i++) {
        motion[VK_MOTION_BEFORE + i] = args->inverse ? trans[i] : 0;
        motion[VK_MOTION_AFTER + i] = args->inverse ? 0 : trans[i];
    }
}

/* One coordinate of the moved point, in the operands' type. */
#define VK_MOVED(motion, axis, x, y, z)                                  \
    ((motion)[3 * (axis)] * ((x) - (motion)[VK_MOTION_BEFORE]) +         \
     (motion)[3 * (axis) + 1] * ((y) - (motion)[VK_MOTION_BEFORE + 1]) + \
     (motion)[3 * (axis) + 2] * ((z) - (motion)[VK_MOTION_BEFORE + 2]) + (motion)[VK_MOTION_AFTER + (axis)])

#endif
