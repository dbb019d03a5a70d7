/* Reductions, in double or int64. A task folds one segment of the reduced axis for a run of outputs. */
#include "cpu.h"

enum { SEGMENT = 1 << 16 };

typedef union {
    double real[VK_RUN];
    int64_t whole[VK_RUN];
} run_buffer;

#define BEATS(fold, x, best) ((best) == (best) && ((x) != (x) || ((fold) == VK_FOLD_MAX ? (x) > (best) : (x) < (best))))

/* `along` folds a run into one result, and `across` folds each element into a result of its own. */
#define DEFINE_FOLDS(value)                                                                                           \
    VK_VECTORIZED static void along_##value(vk_fold fold, value *best, int64_t *where, const value *x, int64_t first, \
                                            int64_t count) {                                                          \
        value sum = 0, held = *best;                                                                                  \
        int64_t rivals = 0;                                                                                           \
        if (fold == VK_FOLD_SUM) {                                                                                    \
            _Pragma("omp simd reduction(+ : sum)") for (int64_t i = 0; i < count; i++) sum += x[i];                   \
            *best += sum;                                                                                             \
            return;                                                                                                   \
        }                                                                                                             \
        /* Most runs of a long line hold nothing better, and vectors can tell. */                                     \
        for (int64_t i = 0; i < count; i++) rivals |= fold == VK_FOLD_MAX ? !(x[i] <= held) : !(x[i] >= held);        \
        for (int64_t i = 0; rivals && i < count; i++)                                                                 \
            if (BEATS(fold, x[i], held)) *best = held = x[i], *where = first + i;                                     \
    }                                                                                                                 \
    VK_VECTORIZED static void across_##value(vk_fold fold, value *best, int64_t *where, const value *x,               \
                                             int64_t position, int64_t count) {                                       \
        if (fold == VK_FOLD_SUM)                                                                                      \
            for (int64_t i = 0; i < count; i++) best[i] += x[i];                                                      \
        else                                                                                                          \
            for (int64_t i = 0; i < count; i++)                                                                       \
                if (BEATS(fold, x[i], best[i])) best[i] = x[i], where[i] = position;                                  \
    }
DEFINE_FOLDS(double)
DEFINE_FOLDS(int64_t)

typedef struct {
    void *best;
    int64_t *where; /* from 1 */
    double *squares;
} partial;

VK_VECTORIZED static void add_squares(partial result, const double *shift, const double *x, int64_t count, bool along) {
    double *totals = result.best, total = 0, squares = 0;
    if (!along) {
        for (int64_t i = 0; i < count; i++) {
            totals[i] += x[i] - shift[i];
            result.squares[i] += (x[i] - shift[i]) * (x[i] - shift[i]);
        }
        return;
    }
#pragma omp simd reduction(+ : total, squares)
    for (int64_t i = 0; i < count; i++) {
        total += x[i] - *shift;
        squares += (x[i] - *shift) * (x[i] - *shift);
    }
    *totals += total;
    *result.squares += squares;
}

static void fold_segment(const vk_reduce_args *args, vk_dtype wide, partial result, int64_t offset, int64_t width,
                         int64_t first, int64_t end) {
    const vk_operand *in = &args->in;
    int64_t step = in->stride[1], run = width == 1 ? VK_RUN : 1;
    bool squaring = args->fold >= VK_FOLD_SQUARES;
    run_buffer buffer, shift;
    if (squaring) {
        for (int64_t i = 0; i < width; i++) ((double *)result.best)[i] = result.squares[i] = shift.real[i] = 0;
        if (args->fold == VK_FOLD_SPREAD) vk_cpu_load(wide, &shift, in, offset, in->stride[2], width);
    } else {
        vk_cpu_load(wide, result.best, in, offset + first++ * step, in->stride[2], width);
        for (int64_t i = 0; i < width; i++) result.where[i] = first;
    }
    for (int64_t at = first; at < end; at += run) {
        int64_t count = width == 1 ? vk_min(run, end - at) : width;
        const void *x = vk_cpu_read(wide, &buffer, in, offset + at * step, width == 1 ? step : in->stride[2], count);
        if (squaring) add_squares(result, shift.real, x, count, width == 1);
        else if (wide == VK_FLOAT64)
            (width == 1 ? along_double : across_double)(args->fold, result.best, result.where, x, at + 1, count);
        else (width == 1 ? along_int64_t : across_int64_t)(args->fold, result.best, result.where, x, at + 1, count);
    }
}

static void finish(const vk_reduce_args *args, vk_dtype wide, partial result, int64_t offset, int64_t width) {
    vk_operand out = {args->out, args->out_dtype};
    double *real = result.best;
    for (int64_t i = 0; wide == VK_FLOAT64 && i < width; i++)
        real[i] = args->fold >= VK_FOLD_SQUARES ? vk_finish_squares(args, args->length, real[i], result.squares[i])
                                                : real[i] / args->divisor;
    vk_cpu_store(args->position ? VK_INT64 : wide, args->position ? result.where : result.best, &out, offset, 1, width);
}

/* One long line at a time: its segments are folded in parallel, and then their results in order. */
static vk_outcome reduce_long_lines(vk_launch *launch, const vk_reduce_args *args, vk_dtype wide) {
    int64_t segments = vk_ceil_div(args->length, SEGMENT);
    char *bests = vk_take_scratch(launch, segments, sizeof(double));
    int64_t *wheres = vk_take_scratch(launch, segments, sizeof(int64_t));
    double *squares = vk_take_scratch(launch, segments, sizeof(double));
    if (vk_scratch_missing(launch)) return VK_NEEDS_SCRATCH;
    bool squaring = args->fold >= VK_FOLD_SQUARES;
    vk_reduce_args second = {.fold = squaring ? VK_FOLD_SUM : args->fold, .in = {bests, wide, {0, 1, 0}}};
    for (int64_t line = 0; line < args->outer; line++) {
#pragma omp parallel for
        for (int64_t segment = 0; segment < segments; segment++)
            fold_segment(args, wide, (partial){bests + segment * sizeof(double), wheres + segment, squares + segment},
                         line * args->in.stride[0], 1, segment * SEGMENT,
                         vk_min((segment + 1) * SEGMENT, args->length));
        run_buffer best;
        int64_t winner;
        fold_segment(&second, wide, (partial){&best, &winner}, 0, 1, 0, segments);
        for (int64_t segment = 1; squaring && segment < segments; segment++) squares[0] += squares[segment];
        finish(args, wide, (partial){&best, wheres + winner - 1, squares}, line, 1);
    }
    return VK_DONE;
}

static void reduce_run(const vk_reduce_args *args, vk_dtype wide, int64_t outer, int64_t start) {
    int64_t width = vk_min(VK_RUN, args->inner - start), where[VK_RUN];
    run_buffer best, squares;
    partial result = {&best, where, squares.real};
    fold_segment(args, wide, result, outer * args->in.stride[0] + start * args->in.stride[2], width, 0, args->length);
    finish(args, wide, result, outer * args->inner + start, width);
}

vk_outcome vk_cpu_reduce(vk_launch *launch, const vk_reduce_args *args) {
    vk_dtype wide = vk_is_float(args->in.dtype) ? VK_FLOAT64 : VK_INT64;
    if (args->inner == 1 && args->length >= (int64_t)4 * SEGMENT) return reduce_long_lines(launch, args, wide);
    int64_t runs = vk_ceil_div(args->inner, VK_RUN), tasks = args->outer * runs;
    bool threaded = tasks > 1 && args->outer * args->length * args->inner > VK_WORTH_THREADS;
    VK_EACH_TASK(task, tasks, threaded, reduce_run(args, wide, task / runs, task % runs * VK_RUN));
    return VK_DONE;
}
