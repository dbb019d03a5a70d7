/* The kernels behind the plain ops. */
#ifndef VK_ARGS_PLAIN_H
#define VK_ARGS_PLAIN_H

#include "common.h"

#define VK_PLAIN_KERNELS(X) \
    X(map) X(generate) X(reduce) X(softmax) X(scan) X(sort) X(search) X(gather) X(scatter) X(gemm)

/* The last axis is the output's fastest. An input with no data is the number beside it. */
typedef struct {
    vk_op op;
    int arity;
    vk_dtype compute;
    vk_shape shape;
    vk_operand out, in[3];
    vk_number number[3];
} vk_map_args;

typedef enum { VK_WHOLE_RAMP, VK_REAL_RAMP, VK_UNIFORM, VK_NORMAL, VK_UNIFORM_WHOLE } vk_sequence;

typedef struct {
    vk_sequence sequence;
    void *out;
    vk_dtype dtype;
    int64_t count;
    vk_number first, step;
    uint64_t span; /* the largest random integer less the smallest */
    uint64_t seed, draw;
} vk_generate_args;

/* The last two are for floating types: the sum of squares about 0, and about the mean. */
typedef enum { VK_FOLD_SUM, VK_FOLD_MAX, VK_FOLD_MIN, VK_FOLD_SQUARES, VK_FOLD_SPREAD } vk_fold;

/* in is [outer, length, inner], with length above 0; out is contiguous [outer, inner]. NaN wins, then the first. */
typedef struct {
    vk_fold fold;
    bool position;  /* write where the extreme lies, from 1, in place of its value */
    double divisor; /* of a floating sum */
    bool root;      /* of a sum of squares, after the division */
    int64_t outer, length, inner;
    vk_operand in;
    void *out;
    vk_dtype out_dtype;
} vk_reduce_args;

/* A spread takes one pass, summing each element less its line's first, and the squares of those, in double. */
VK_INLINE double vk_finish_squares(const vk_reduce_args *args, int64_t length, double total, double squares) {
    if (args->fold == VK_FOLD_SPREAD) squares -= total * (total / (double)length);
    squares = (squares < 0 ? 0 : squares) / args->divisor;
    return args->root ? sqrt(squares) : squares;
}

/* Along the lines of contiguous [lines, length] tensors of one type. A back end may decline. */
typedef struct {
    int64_t lines, length;
    bool logarithm;
    vk_operand in, out;
} vk_softmax_args;

/* Running sums, in double or int64. in is [outer, length, inner]; out is contiguous, of that shape,
 * and has in's type if that is floating, and else int64. */
typedef struct {
    int64_t outer, length, inner;
    vk_operand in;
    void *out;
    vk_dtype out_dtype;
} vk_scan_args;

/* The first `count` positions, from 1, of each line's stable order. in is [lines, length] and order [lines, count],
 * both contiguous. NaN counts as the largest. */
typedef struct {
    int64_t lines, length, count;
    bool descending;
    vk_operand in;
    int64_t *order;
} vk_sort_args;

/* Where each value would go in its sorted line, from 1. sorted is [lines, length], and values, of the same type, and
 * out are [lines, count]; all are contiguous. */
typedef struct {
    int64_t lines, length, count;
    bool right; /* after equal elements */
    vk_operand sorted, values;
    int64_t *out;
} vk_search_args;

/* out = in[index along one axis]; `in` has stride 0 on that axis. A bad index gives 0 and is recorded. */
typedef struct {
    const char *op_name; /* static text */
    vk_shape shape;
    vk_operand out, in, index;
    int64_t axis_size, axis_stride;
} vk_gather_args;

/* Combines source[o, j, i] into out[o, index[j], i], in the order of j. out is [outer, size, inner], and source, of
 * the same type, [outer, count, inner]. An index outside 1..size is recorded, and writes nothing.
 * A kernel may decline while `order` is NULL. It is then given the index's stable order, from 1, and `target`, the
 * index in that order; bad indices lie at its ends, in any order. */
typedef struct {
    const char *op_name; /* static text */
    vk_combination combination;
    bool include_self; /* else out's own values show only where nothing arrives */
    int64_t outer, size, count, inner;
    vk_operand out, source, index;
    const int64_t *target, *order;
} vk_scatter_args;

#define VK_COMBINE(combination, x, y)                     \
    ((combination) == VK_COMBINE_SUM   ? (x) + (y)        \
     : (combination) == VK_COMBINE_MAX ? VK_LARGER(x, y)  \
     : (combination) == VK_COMBINE_MIN ? VK_SMALLER(x, y) \
                                       : (y))

/* out[batch, m, n] = alpha · a[batch, m, k] · b[batch, k, n], k above 0.
 * out's last stride is 1. So is one of each input's last two, and the other spans a whole line. */
typedef struct {
    int64_t batch, m, n, k;
    double alpha;
    vk_operand a, b, out;
} vk_gemm_args;

#endif
