/* The rotation tools, for C and for CUDA: what each takes and gives, and its arithmetic, which is always in double.
 * Inside them every quaternion is (w, x, y, z), and every matrix lies by rows. */
#ifndef VK_ROTATIONS_H
#define VK_ROTATIONS_H

#include "backend.h"

/* Unrolled, a row's loops leave its numbers in a GPU's registers. */
#ifdef __CUDA_ARCH__
#define VK_UNROLLED _Pragma("unroll")
#else
#define VK_UNROLLED
#endif

/* What one row of a tensor is. */
typedef enum {
    VK_FORM_NONE,
    VK_FORM_FRACTION,
    VK_FORM_VECTOR,
    VK_FORM_TRANS, /* may be absent */
    VK_FORM_QUAT,
    VK_FORM_SIX,
    VK_FORM_MATRIX,
    VK_FORM_HOMOGENEOUS
} vk_form;

/* Each tool's inputs, and then its results. */
/* clang-format off */
#define VK_POSE_TOOLS(X) \
    X(NORMALIZE,        QUAT,        NONE,  NONE,     NONE,  QUAT,        NONE) \
    X(REORDER,          QUAT,        NONE,  NONE,     NONE,  QUAT,        NONE) \
    X(COMPOSE,          QUAT,        TRANS, QUAT,     TRANS, QUAT,        TRANS) \
    X(INVERSE,          QUAT,        TRANS, NONE,     NONE,  QUAT,        TRANS) \
    X(SLERP,            QUAT,        QUAT,  FRACTION, NONE,  QUAT,        NONE) \
    X(TO_MATRIX,        QUAT,        NONE,  NONE,     NONE,  MATRIX,      NONE) \
    X(FROM_MATRIX,      MATRIX,      NONE,  NONE,     NONE,  QUAT,        NONE) \
    X(TO_HOMOGENEOUS,   QUAT,        TRANS, NONE,     NONE,  HOMOGENEOUS, NONE) \
    X(FROM_HOMOGENEOUS, HOMOGENEOUS, NONE,  NONE,     NONE,  QUAT,        VECTOR) \
    X(TO_AXIS_ANGLE,    QUAT,        NONE,  NONE,     NONE,  VECTOR,      NONE) \
    X(FROM_AXIS_ANGLE,  VECTOR,      NONE,  NONE,     NONE,  QUAT,        NONE) \
    X(TO_EULER,         QUAT,        NONE,  NONE,     NONE,  VECTOR,      NONE) \
    X(FROM_EULER,       VECTOR,      NONE,  NONE,     NONE,  QUAT,        NONE) \
    X(TO_6D,            QUAT,        NONE,  NONE,     NONE,  SIX,         NONE) \
    X(FROM_6D,          SIX,         NONE,  NONE,     NONE,  QUAT,        NONE)
/* clang-format on */

typedef struct {
    vk_form in[VK_POSE_INPUTS], out[VK_POSE_RESULTS];
} vk_forms;

#define VK_FORMS_CASE(name, a, b, c, d, first, second)                                                                \
    case VK_POSE_##name: {                                                                                            \
        vk_forms forms = {{VK_FORM_##a, VK_FORM_##b, VK_FORM_##c, VK_FORM_##d}, {VK_FORM_##first, VK_FORM_##second}}; \
        return forms;                                                                                                 \
    }

VK_INLINE vk_forms vk_forms_of(vk_pose_tool tool) {
    switch (tool) { VK_POSE_TOOLS(VK_FORMS_CASE) }
    vk_forms none = {{VK_FORM_NONE}};
    return none;
}

VK_INLINE int vk_form_rank(vk_form form) { return form <= VK_FORM_FRACTION ? 0 : form < VK_FORM_MATRIX ? 1 : 2; }

/* The size of each of its axes. */
VK_INLINE int vk_form_width(vk_form form) {
    switch (form) {
    case VK_FORM_NONE: return 0;
    case VK_FORM_FRACTION: return 1;
    case VK_FORM_QUAT:
    case VK_FORM_HOMOGENEOUS: return 4;
    case VK_FORM_SIX: return 6;
    default: return 3;
    }
}

VK_INLINE int vk_form_size(vk_form form) {
    return vk_form_width(form) * (vk_form_rank(form) == 2 ? vk_form_width(form) : 1);
}

/* ---- Vectors and quaternions ---- */

VK_INLINE double vk_dot(const double *a, const double *b, int count) {
    double sum = 0;
    for (int i = 0; i < count; i++) sum += a[i] * b[i];
    return sum;
}

VK_INLINE double vk_length(const double *a, int count) { return sqrt(vk_dot(a, a, count)); }

VK_INLINE void vk_scale(double *a, int count, double factor) {
    for (int i = 0; i < count; i++) a[i] *= factor;
}

VK_INLINE void vk_cross(const double *a, const double *b, double *out) {
    for (int i = 0; i < 3; i++) out[i] = a[(i + 1) % 3] * b[(i + 2) % 3] - a[(i + 2) % 3] * b[(i + 1) % 3];
}

/* A zero vector stays. */
VK_INLINE void vk_make_direction(double *a) {
    double length = vk_length(a, 3);
    for (int i = 0; i < 3; i++) a[i] = length == 0 ? 0 : a[i] / length;
}

/* One that has no length, by the transform's own floor, becomes the identity. */
VK_INLINE void vk_make_unit(double *q) {
    double norm = vk_length(q, 4);
    for (int i = 0; i < 4; i++) q[i] = norm < 1e-8 ? i == 0 : q[i] / norm;
}

/* Of q and -q, which are one rotation, keeps the one whose w is not negative. */
VK_INLINE void vk_make_short(double *q) {
    vk_make_unit(q);
    if (q[0] < 0) vk_scale(q, 4, -1);
}

/* The rotation b, then a. */
VK_INLINE void vk_quat_product(const double *a, const double *b, double *out) {
    vk_cross(a + 1, b + 1, out + 1);
    out[0] = a[0] * b[0] - vk_dot(a + 1, b + 1, 3);
    for (int i = 1; i < 4; i++) out[i] += a[0] * b[i] + b[0] * a[i];
}

VK_INLINE void vk_rotate(const double *q, const double *vector, double *out) {
    double matrix[9];
    vk_rotation_matrix(q[0], q[1], q[2], q[3], matrix);
    for (size_t i = 0; i < 3; i++) out[i] = vk_dot(matrix + 3 * i, vector, 3);
}

VK_INLINE void vk_slerp(double *a, double *b, double fraction, double *out) {
    vk_make_unit(a);
    vk_make_unit(b);
    if (vk_dot(a, b, 4) < 0) vk_scale(b, 4, -1);
    double sum[4], difference[4];
    for (int i = 0; i < 4; i++) sum[i] = a[i] + b[i], difference[i] = a[i] - b[i];
    /* acos of the dot product would lose half the digits of a small angle. */
    double angle = 2 * atan2(vk_length(difference, 4), vk_length(sum, 4)), weights[] = {1 - fraction, fraction};
    for (int i = 0; i < 2 && angle > 0; i++) weights[i] = sin(angle * weights[i]) / sin(angle);
    for (int i = 0; i < 4; i++) out[i] = a[i] * weights[0] + b[i] * weights[1];
}

/* ---- Matrices, given as their first three rows ---- */

/* Each row of the symmetric 4 q qᵀ is a multiple of q, and the one with the largest diagonal entry is never small.
 * Multiplying it by that matrix once more takes an inexact rotation to the nearest exact one, to second order. */
VK_INLINE void vk_quat_of_rows(const double *x, const double *y, const double *z, double *q) {
    double w_x = z[1] - y[2], w_y = x[2] - z[0], w_z = y[0] - x[1];
    double x_y = x[1] + y[0], x_z = x[2] + z[0], y_z = y[2] + z[1];
    const double outer[4][4] = {{1 + x[0] + y[1] + z[2], w_x, w_y, w_z},
                                {w_x, 1 + x[0] - y[1] - z[2], x_y, x_z},
                                {w_y, x_y, 1 - x[0] + y[1] - z[2], y_z},
                                {w_z, x_z, y_z, 1 - x[0] - y[1] + z[2]}};
    double row[4], largest = 0;
    for (int i = 0; i < 4; i++) {
        if (i > 0 && outer[i][i] <= largest) continue;
        largest = outer[i][i];
        for (int j = 0; j < 4; j++) row[j] = outer[i][j];
    }
    for (int i = 0; i < 4; i++) q[i] = vk_dot(outer[i], row, 4);
    vk_make_short(q);
}

VK_INLINE vk_flaw vk_read_rows(const double *x, const double *y, const double *z, double *q) {
    double normal[3];
    vk_quat_of_rows(x, y, z, q);
    vk_cross(x, y, normal);
    return vk_dot(normal, z, 3) < 0 ? VK_MIRROR : VK_SOUND;
}

VK_INLINE vk_flaw vk_from_homogeneous(const double *matrix, double *q, double *trans) {
    /* More than rounding leaves in the last row of a float32 inverse. */
    const double least_translation = 1e-5;
    for (int i = 0; i < 3; i++) trans[i] = matrix[4 * i + 3];
    if (vk_read_rows(matrix, matrix + 4, matrix + 8, q)) return VK_MIRROR;
    return vk_length(matrix + 12, 3) > 1000 * vk_length(trans, 3) + least_translation ? VK_TRANSPOSED : VK_SOUND;
}

VK_INLINE void vk_to_homogeneous(const double *q, const double *trans, double *out) {
    double matrix[9];
    vk_rotation_matrix(q[0], q[1], q[2], q[3], matrix);
    for (int row = 0; row < 3; row++)
        for (int column = 0; column < 4; column++)
            out[4 * row + column] = column < 3 ? matrix[3 * row + column] : trans[row];
    for (int column = 0; column < 4; column++) out[12 + column] = column == 3;
}

/* The first vector keeps its direction, and the second is made square to it. */
VK_INLINE void vk_from_6d(double *six, bool columns, double *q) {
    double second[3], third[3];
    vk_make_direction(six);
    vk_cross(six, six + 3, third);
    vk_make_direction(third);
    vk_cross(third, six, second);
    vk_quat_of_rows(six, second, third, q);
    for (int i = 1; i < 4 && columns; i++) q[i] = 0 - q[i];
}

/* ---- Angles ---- */

#define VK_DEGREE (3.14159265358979323846 / 180)

VK_INLINE void vk_to_axis_angle(double *q, double *out) {
    vk_make_short(q);
    double sine = vk_length(q + 1, 3), factor = sine > 0 ? 2 * atan2(sine, q[0]) / sine : 2;
    for (int i = 0; i < 3; i++) out[i] = q[i + 1] * factor;
}

VK_INLINE void vk_from_axis_angle(const double *vector, double *q) {
    double angle = vk_length(vector, 3), factor = angle > 0 ? sin(angle / 2) / angle : 0.5;
    q[0] = cos(angle / 2);
    for (int i = 0; i < 3; i++) q[i + 1] = vector[i] * factor;
}

VK_INLINE void vk_from_euler(const double *angles, const vk_pose_tool_options *options, double *q) {
    for (int i = 0; i < 4; i++) q[i] = i == 0;
    VK_UNROLLED
    for (int step = 0; step < 3; step++) {
        double half = angles[step] * (options->degrees ? VK_DEGREE / 2 : 0.5), sine = sin(half);
        double turn[4] = {cos(half)}, before[4] = {q[0], q[1], q[2], q[3]};
        for (int axis = 0; axis < 3; axis++) turn[axis + 1] = axis == options->axes[step] ? sine : 0;
        if (options->moving) vk_quat_product(before, turn, q);
        else vk_quat_product(turn, before, q);
    }
}

/* q[1 + axis], written so that a GPU can keep q in registers. */
VK_INLINE double vk_part_along(const double *q, int axis) { return axis == 0 ? q[1] : axis == 1 ? q[2] : q[3]; }

/* After Bernardes and Viollet (2022). Four sums of q's parts form two complex numbers, whose arguments are half the
 * sum and half the difference of the outer angles, and whose sizes give the middle angle. Products of the two
 * give the outer angles with no wrapping, and keep the digits of small ones.
 * Turns about moving axes are the same turns about fixed axes, in reverse. */
VK_INLINE void vk_to_euler(double *q, const vk_pose_tool_options *options, vk_dtype dtype, double *angles) {
    const bool reversed = options->moving, repeats = options->axes[0] == options->axes[2];
    const int i = reversed ? options->axes[2] : options->axes[0], j = options->axes[1];
    const double handedness = j == (i + 1) % 3 ? 1 : -1;
    vk_make_unit(q);
    double w = q[0], u = vk_part_along(q, i), v = vk_part_along(q, j), t = vk_part_along(q, 3 - i - j) * handedness;
    double a = w, b = u, c = v, d = t;
    if (!repeats) a = w - v, b = u + t, c = v + w, d = t - u;
    double sum_size = sqrt(a * a + b * b), difference_size = sqrt(c * c + d * d);
    angles[1] = repeats ? 2 * atan2(difference_size, sum_size) : atan2(2 * (w * v - u * t), sum_size * difference_size);

    /* At gimbal lock one of the two vanishes. It takes the value that makes the caller's third angle zero.
     * Closer than `limit`, rounding alone would decide how the outer angles share their turn. */
    const double limit = dtype == VK_FLOAT32 ? 5e-7 : 1e-14, mirror = reversed ? 1 : -1;
    if (sum_size < limit) a = c, b = d * mirror;
    if (difference_size < limit) c = a, d = b * mirror;
    double first = atan2(b * c - a * d, a * c + b * d), last = atan2(b * c + a * d, a * c - b * d);
    if (!repeats && handedness < 0) last = 0 - last;
    angles[0] = reversed ? last : first;
    angles[2] = sum_size < limit || difference_size < limit ? 0 : reversed ? first : last;
    if (options->degrees) vk_scale(angles, 3, 1 / VK_DEGREE);
}

/* ---- One row of a call ---- */

typedef double vk_tool_row[16];

VK_INLINE vk_flaw vk_tool_formula(const vk_rotations_args *args, vk_pose_tool tool, vk_tool_row *in, vk_tool_row *out) {
    double *q = in[0];
    switch (tool) {
    case VK_POSE_NORMALIZE:
    case VK_POSE_REORDER:
        if (tool == VK_POSE_NORMALIZE) vk_make_unit(q);
        for (int i = 0; i < 4; i++) out[0][i] = q[i];
        break;
    case VK_POSE_COMPOSE:
        vk_make_unit(q);
        vk_make_unit(in[2]);
        vk_quat_product(q, in[2], out[0]);
        vk_rotate(q, in[3], out[1]);
        for (int i = 0; i < 3; i++) out[1][i] = args->in[3].rows.data ? out[1][i] + in[1][i] : in[1][i];
        break;
    case VK_POSE_INVERSE:
        vk_make_unit(q);
        for (int i = 0; i < 4; i++) out[0][i] = i ? -q[i] : q[i];
        vk_rotate(out[0], in[1], out[1]);
        vk_scale(out[1], 3, -1);
        break;
    case VK_POSE_SLERP: vk_slerp(q, in[1], args->in[2].rows.data ? in[2][0] : args->fraction, out[0]); break;
    case VK_POSE_TO_MATRIX: vk_rotation_matrix(q[0], q[1], q[2], q[3], out[0]); break;
    case VK_POSE_FROM_MATRIX: return vk_read_rows(in[0], in[0] + 3, in[0] + 6, out[0]);
    case VK_POSE_TO_HOMOGENEOUS: vk_to_homogeneous(q, in[1], out[0]); break;
    case VK_POSE_FROM_HOMOGENEOUS: return vk_from_homogeneous(in[0], out[0], out[1]);
    case VK_POSE_TO_AXIS_ANGLE: vk_to_axis_angle(q, out[0]); break;
    case VK_POSE_FROM_AXIS_ANGLE: vk_from_axis_angle(in[0], out[0]); break;
    case VK_POSE_TO_EULER: vk_to_euler(q, &args->options, args->in[0].rows.dtype, out[0]); break;
    case VK_POSE_FROM_EULER: vk_from_euler(in[0], &args->options, out[0]); break;
    /* A matrix's columns are the rows of its inverse. */
    case VK_POSE_TO_6D: vk_rotation_matrix(args->options.columns ? -q[0] : q[0], q[1], q[2], q[3], out[0]); break;
    case VK_POSE_FROM_6D: vk_from_6d(in[0], args->options.columns, out[0]); break;
    }
    return VK_SOUND;
}

/* Where a row's number i lies in memory. */
VK_INLINE int vk_place_in_row(vk_form form, bool scalar_last, int i) {
    return form == VK_FORM_QUAT && scalar_last ? (i + 3) % 4 : i;
}

/* What is absent reads as zeros. */
VK_INLINE void vk_load_tool_row(const vk_rotations_args *args, const vk_pose_operand *operand, vk_form form, bool wide,
                                int64_t offset, double *numbers) {
    const int width = vk_form_width(form), size = vk_form_size(form);
    VK_UNROLLED
    for (int i = 0; i < size; i++) {
        int line = i / width, column = vk_place_in_row(form, args->options.scalar_last_in, i % width);
        int64_t at = offset + line * args->line_step + column * operand->step;
        const void *data = operand->rows.data;
        if (!data || (line == 3 && args->lines == 3)) numbers[i] = 0;
        else numbers[i] = wide ? ((const double *)data)[at] : ((const float *)data)[at];
    }
}

/* `tool` and `wide` repeat what args say, so that a caller can give them as constants. */
VK_INLINE vk_flaw vk_compute_tool_row(const vk_rotations_args *args, vk_pose_tool tool, bool wide, int64_t row,
                                      vk_tool_row *out) {
    const vk_forms forms = vk_forms_of(tool);
    int64_t offsets[VK_POSE_INPUTS] = {0};
    for (int64_t axis = args->shape.rank - 1, rest = row; axis >= 0; axis--) {
        int64_t outer = axis ? rest / args->shape.size[axis] : 0, position = rest - outer * args->shape.size[axis];
        for (int i = 0; i < VK_POSE_INPUTS; i++) offsets[i] += position * args->in[i].rows.stride[axis];
        rest = outer;
    }
    vk_tool_row in[VK_POSE_INPUTS];
    VK_UNROLLED
    for (int i = 0; i < VK_POSE_INPUTS; i++) vk_load_tool_row(args, &args->in[i], forms.in[i], wide, offsets[i], in[i]);
    return vk_tool_formula(args, tool, in, out);
}

VK_INLINE vk_flaw vk_run_tool_row(const vk_rotations_args *args, vk_pose_tool tool, bool wide, int64_t row) {
    const vk_forms forms = vk_forms_of(tool);
    vk_tool_row out[VK_POSE_RESULTS];
    vk_flaw flaw = vk_compute_tool_row(args, tool, wide, row, out);
    if (flaw) vk_scale(out[0], 4, NAN);
    if (args->flaws) args->flaws[row] = (uint8_t)flaw;
    VK_UNROLLED
    for (int result = 0; result < VK_POSE_RESULTS; result++) {
        const int size = vk_form_size(forms.out[result]);
        if (!args->out[result]) continue;
        VK_UNROLLED
        for (int i = 0; i < size; i++) {
            int64_t at = row * size + vk_place_in_row(forms.out[result], args->options.scalar_last_out, i);
            if (wide) ((double *)args->out[result])[at] = out[result][i];
            else ((float *)args->out[result])[at] = (float)out[result][i];
        }
    }
    return flaw;
}

#endif
