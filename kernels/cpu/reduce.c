/* Reductions. Elements are read in their compute type, and results are held in double or int64. */
#include "cpu.h"

enum {
    SEGMENT = 1 << 16, /* elements that a thread takes at a time from long lines */
    LANES = 16,        /* separate sums, so that no addition waits for the one before it */
    SHORT = 16         /* a run of fewer elements is mostly overhead */
};

typedef union {
    double real[VK_RUN];
    int64_t whole[VK_RUN];
} run_buffer;

/* The results so far of some neighbouring lines. With squares, `best` sums the elements less their line's shift. */
typedef struct {
    void *best;
    int64_t *where; /* from 1; NULL where it is not wanted */
    double *squares;
    const double *shift;
} partial;

/* NaN wins, and then the first. `behind` is <= for a maximum, and >= for a minimum. */
#define BEATS(x, best, behind) (!((x)behind(best)) & ((best) == (best)))

/* Runs `statement` for each i below `count`, with the lane that i falls in. */
#define IN_LANES(statement)                                                          \
    for (int64_t base = 0; base < count / LANES * LANES; base += LANES)              \
        for (int64_t lane = 0, i = base; lane < LANES; i = base + ++lane) statement; \
    for (int64_t lane = 0, i = count / LANES * LANES; i < count; i++) statement

/* Most runs of a long line hold nothing better, and one pass tells. Each of the loops is vectorised. */
#define EXTREME_ALONG(value, extreme, behind)                                                \
    {                                                                                        \
        value top = (value)best[line];                                                       \
        int rivals = 0, first = count;                                                       \
        for (int i = 0; i < count; i++) rivals |= !(x[i] behind top);                        \
        if (!rivals || top != top) return;                                                   \
        TOWARD_##extreme for (int i = 0; i < count; i++) top = top behind x[i] ? x[i] : top; \
        for (int i = 0; i < count; i++) first = EARLIER(first, x[i] != x[i] ? i : count);    \
        if (first == count)                                                                  \
            for (int i = 0; i < count; i++) first = EARLIER(first, x[i] == top ? i : count); \
        best[line] = x[first];                                                               \
        if (to.where) to.where[line] = position + first;                                     \
    }
#define TOWARD_max _Pragma("omp simd reduction(max : top)")
#define TOWARD_min _Pragma("omp simd reduction(min : top)")
#define EARLIER(a, b) ((a) < (b) ? (a) : (b))

#define EXTREME_ACROSS(behind)                                                                   \
    {                                                                                            \
        for (int i = 0; to.where && i < count; i++)                                              \
            to.where[i] = BEATS(x[i], best[i], behind) ? position : to.where[i];                 \
        for (int i = 0; i < count; i++) best[i] = BEATS(x[i], best[i], behind) ? x[i] : best[i]; \
    }

/* `along` folds a run of one line, and `across` one element of each line. */
#define DEFINE_FOLDS(value, wide)                                                                                      \
    VK_VECTORIZED static void along_##value(vk_fold fold, partial to, int64_t line, const void *run, int64_t position, \
                                            int count) {                                                               \
        const value *x = run;                                                                                          \
        wide *best = to.best, sums[LANES] = {0}, squares[LANES] = {0};                                                 \
        if (fold == VK_FOLD_MAX) EXTREME_ALONG(value, max, <=)                                                         \
        else if (fold == VK_FOLD_MIN) EXTREME_ALONG(value, min, >=)                                                    \
        else if (fold == VK_FOLD_SUM) {                                                                                \
            IN_LANES(sums[lane] += x[i]);                                                                              \
            best[line] += total_of_##wide(sums);                                                                       \
        } else {                                                                                                       \
            wide shift = (wide)to.shift[line];                                                                         \
            IN_LANES((sums[lane] += x[i] - shift, squares[lane] += (x[i] - shift) * (x[i] - shift)));                  \
            best[line] += total_of_##wide(sums);                                                                       \
            to.squares[line] += (double)total_of_##wide(squares);                                                      \
        }                                                                                                              \
    }                                                                                                                  \
    VK_VECTORIZED static void across_##value(vk_fold fold, partial to, const void *run, int64_t position, int count) { \
        const value *x = run;                                                                                          \
        wide *best = to.best;                                                                                          \
        if (fold == VK_FOLD_MAX) EXTREME_ACROSS(<=)                                                                    \
        else if (fold == VK_FOLD_MIN) EXTREME_ACROSS(>=)                                                               \
        else if (fold == VK_FOLD_SUM)                                                                                  \
            for (int i = 0; i < count; i++) best[i] += x[i];                                                           \
        else                                                                                                           \
            for (int i = 0; i < count; i++) {                                                                          \
                double shifted = (double)x[i] - to.shift[i];                                                           \
                best[i] += (wide)shifted;                                                                              \
                to.squares[i] += shifted * shifted;                                                                    \
            }                                                                                                          \
    }

#define DEFINE_TOTAL(wide)                                                                                      \
    static inline wide total_of_##wide(const wide *lanes) {                                                     \
        wide total = 0;                                                                                         \
        _Pragma("omp simd reduction(+ : total)") for (int lane = 0; lane < LANES; lane++) total += lanes[lane]; \
        return total;                                                                                           \
    }
DEFINE_TOTAL(double)
DEFINE_TOTAL(int64_t)
DEFINE_FOLDS(float, double)
DEFINE_FOLDS(double, double)
DEFINE_FOLDS(int64_t, int64_t)
#define FOR_TYPE(name, compute) \
    ((compute) == VK_FLOAT32 ? name##_float : (compute) == VK_FLOAT64 ? name##_double : name##_int64_t)

static vk_dtype wide_type(const vk_reduce_args *args) { return vk_is_float(args->in.dtype) ? VK_FLOAT64 : VK_INT64; }

/* Folds the elements first..end of `width` neighbouring lines, in whichever direction gives the better runs. */
static void fold_segment(const vk_reduce_args *args, partial to, int64_t offset, int64_t width, int64_t first,
                         int64_t end) {
    const vk_operand *in = &args->in;
    vk_fold fold = args->fold;
    vk_dtype compute = vk_compute_type(in->dtype);
    int64_t step = in->stride[1], apart = in->stride[2];
    run_buffer buffer, shift;
    to.shift = shift.real;
    size_t bytes = (size_t)width * sizeof(double);
    if (to.squares) memset(to.squares, 0, bytes);
    if (fold == VK_FOLD_MAX || fold == VK_FOLD_MIN) {
        vk_cpu_load(wide_type(args), to.best, in, offset + first * step, apart, width);
        for (int64_t line = 0; to.where && line < width; line++) to.where[line] = first + 1;
    } else {
        memset(to.best, 0, bytes);
        memset(&shift, 0, bytes);
    }
    if (fold == VK_FOLD_SPREAD) vk_cpu_load(VK_FLOAT64, &shift, in, offset, apart, width);

    if (width >= SHORT ? step >= apart || end - first < SHORT : end - first < width) {
        for (int64_t at = first; at < end; at++) {
            const void *run = vk_cpu_read(compute, &buffer, in, offset + at * step, apart, width);
            FOR_TYPE(across, compute)(fold, to, run, at + 1, (int)width);
        }
        return;
    }
    /* Lines that interleave take turns, so that memory is read once. */
    int64_t turn = step > apart ? VK_RUN : end - first;
    for (int64_t start = first; start < end; start += turn)
        for (int64_t line = 0; line < width; line++)
            for (int64_t at = start; at < vk_min(start + turn, end); at += VK_RUN) {
                int count = (int)vk_min(VK_RUN, end - at);
                const void *run = vk_cpu_read(compute, &buffer, in, offset + line * apart + at * step, step, count);
                FOR_TYPE(along, compute)(fold, to, line, run, at + 1, count);
            }
}

/* A task is a run of neighbouring lines. */
typedef struct {
    int64_t width, in_offset, out_offset;
} task_place;

static task_place place_of(const vk_reduce_args *args, int64_t task, int64_t width) {
    int64_t runs = vk_ceil_div(args->inner, width), outer = task / runs, start = task % runs * width;
    return (task_place){vk_min(width, args->inner - start), outer * args->in.stride[0] + start * args->in.stride[2],
                        outer * args->inner + start};
}

static void finish(const vk_reduce_args *args, partial result, task_place place) {
    vk_operand out = {args->out, args->out_dtype};
    double *real = result.best;
    for (int64_t i = 0; wide_type(args) == VK_FLOAT64 && i < place.width; i++)
        real[i] = args->fold >= VK_FOLD_SQUARES ? vk_finish_squares(args, args->length, real[i], result.squares[i])
                                                : real[i] / args->divisor;
    vk_cpu_store(args->position ? VK_INT64 : wide_type(args), args->position ? result.where : result.best, &out,
                 place.out_offset, 1, place.width);
}

static void reduce_whole(const vk_reduce_args *args, task_place place) {
    run_buffer best, where, squares;
    partial result = {&best, args->position ? where.whole : NULL, squares.real};
    fold_segment(args, result, place.in_offset, place.width, 0, args->length);
    finish(args, result, place);
}

/* Segments are folded in parallel into `parts`, which is [segments, width], and then their results in order. */
static void reduce_in_segments(const vk_reduce_args *args, task_place place, partial parts, int64_t length) {
    int64_t width = place.width, segments = vk_ceil_div(args->length, length);
#pragma omp parallel for
    for (int64_t segment = 0; segment < segments; segment++) {
        int64_t at = segment * width;
        partial part = {(double *)parts.best + at, args->position ? parts.where + at : NULL, parts.squares + at};
        fold_segment(args, part, place.in_offset, width, segment * length,
                     vk_min((segment + 1) * length, args->length));
    }
    bool squaring = args->fold >= VK_FOLD_SQUARES;
    run_buffer best, where, squares;
    partial result = {&best, where.whole, squares.real};
    vk_reduce_args second = {squaring ? VK_FOLD_SUM : args->fold, .in = {parts.best, wide_type(args), {0, width, 1}}};
    fold_segment(&second, result, 0, width, 0, segments);
    second.in.data = parts.squares;
    if (squaring) fold_segment(&second, (partial){&squares}, 0, width, 0, segments);
    for (int64_t i = 0; args->position && i < width; i++)
        where.whole[i] = parts.where[(where.whole[i] - 1) * width + i];
    finish(args, result, place);
}

/* How the work is cut depends on the shape and strides alone, so the order of a sum does too. */
vk_outcome vk_cpu_reduce(vk_launch *launch, const vk_reduce_args *given) {
    vk_reduce_args args = *given;
    int64_t *stride = args.in.stride;
    /* A matrix's rows are neighbouring lines too, which matters where they are short or the matrix is transposed. */
    if (args.inner == 1) args.inner = args.outer, args.outer = 1, stride[2] = stride[0];
    /* Lines that lie apart gain nothing from sharing a task, once it is long enough. */
    int64_t enough = stride[1] < stride[2] ? vk_ceil_div(SEGMENT / 8, args.length) : VK_RUN;
    int64_t width = vk_min(vk_min(args.inner, enough), VK_RUN);
    int64_t tasks = args.outer * vk_ceil_div(args.inner, width);
    int64_t length = SEGMENT / width, segments = vk_ceil_div(args.length, length);
    if (segments <= tasks || segments < 4) {
        bool threaded = tasks > 1 && args.outer * args.length * args.inner > VK_WORTH_THREADS;
        VK_EACH_TASK(task, tasks, threaded, reduce_whole(&args, place_of(&args, task, width)));
        return VK_DONE;
    }
    partial parts;
    parts.best = vk_take_scratch(launch, segments * width, sizeof(double));
    parts.where = vk_take_scratch(launch, segments * width, sizeof(int64_t));
    parts.squares = vk_take_scratch(launch, segments * width, sizeof(double));
    if (!parts.best) return VK_NEEDS_SCRATCH;
    for (int64_t task = 0; task < tasks; task++) reduce_in_segments(&args, place_of(&args, task, width), parts, length);
    return VK_DONE;
}
