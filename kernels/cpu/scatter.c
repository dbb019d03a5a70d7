/* Writing through an index. What lands on an element is combined in the index's order, in double or int64. */
#include "cpu.h"

/* Bounds on a tally: the lines that each read the whole index, and the destination's elements for each index. */
enum { MOST_LINES = 4, MOST_SPREAD = 4 };

static vk_outcome refuse_index(vk_launch *launch, const vk_scatter_args *args, int64_t index) {
    ((vk_cpu_queue *)launch->queue)->fault = (vk_fault){args->op_name, index, args->size};
    return VK_DONE;
}

/* The other elements may belong to another view. */
static void store_landed(const vk_scatter_args *args, vk_dtype compute, const void *totals, const bool *landed,
                         int64_t to) {
    int64_t stride = args->out.stride[1];
    for (int64_t first = 0, end = 0; first < args->size; first = ++end) {
        while (end < args->size && landed[end]) end++;
        if (end > first)
            vk_cpu_store(compute, (const int64_t *)totals + first, &args->out, to + first * stride, stride,
                         end - first);
    }
}

/* For an index that is dense in a few lines, as in a histogram: one pass over a wide copy of the line, with no sort.
 * A bad index ends it before anything is written. */
#define DEFINE_TALLY(value, compute)                                                                                   \
    static bool tally_##value(const vk_scatter_args *args, int64_t line, value totals[], bool *landed, int64_t *bad) { \
        const vk_operand *out = &args->out, *source = &args->source, *index = &args->index;                            \
        int64_t outer = line / args->inner, inner = line % args->inner, size = args->size;                             \
        int64_t to = outer * out->stride[0] + inner * out->stride[2];                                                  \
        int64_t from = outer * source->stride[0] + inner * source->stride[2];                                          \
        vk_combination combination = args->combination;                                                                \
        bool include_self = args->include_self;                                                                        \
        vk_cpu_load(compute, totals, out, to, out->stride[1], size);                                                   \
        memset(landed, false, (size_t)size);                                                                           \
        for (int64_t start = 0; start < args->count; start += VK_RUN) {                                                \
            int64_t count = vk_min(VK_RUN, args->count - start), places[VK_RUN];                                       \
            value values[VK_RUN];                                                                                      \
            const int64_t *place =                                                                                     \
                vk_cpu_read(VK_INT64, places, index, start * index->stride[0], index->stride[0], count);               \
            const value *x =                                                                                           \
                vk_cpu_read(compute, values, source, from + start * source->stride[1], source->stride[1], count);      \
            for (int64_t i = 0; i < count; i++) {                                                                      \
                uint64_t at = (uint64_t)place[i] - 1;                                                                  \
                if (at >= (uint64_t)size) return *bad = place[i], false;                                               \
                totals[at] = include_self || landed[at] ? VK_COMBINE(combination, totals[at], x[i]) : x[i];            \
                landed[at] = true;                                                                                     \
            }                                                                                                          \
        }                                                                                                              \
        store_landed(args, compute, totals, landed, to);                                                               \
        return true;                                                                                                   \
    }
DEFINE_TALLY(double, VK_FLOAT64)
DEFINE_TALLY(int64_t, VK_INT64)

static vk_outcome tally(vk_launch *launch, const vk_scatter_args *args) {
    int64_t lines = args->outer * args->inner, bad;
    if (lines > MOST_LINES || args->size > MOST_SPREAD * args->count) return VK_DECLINED;
    void *totals = vk_take_scratch(launch, args->size, sizeof(double));
    bool *landed = vk_take_scratch(launch, args->size, sizeof(bool));
    if (!totals) return VK_NEEDS_SCRATCH;
    for (int64_t line = 0; line < lines; line++)
        if (!(vk_is_float(args->out.dtype) ? tally_double(args, line, totals, landed, &bad)
                                           : tally_int64_t(args, line, totals, landed, &bad)))
            return refuse_index(launch, args, bad);
    return VK_DONE;
}

/* For a sorted index: the first of a row's arrivals gathers them all, for one run of the row. */
#define DEFINE_COLLECT(value, compute)                                                                            \
    VK_VECTORIZED static void collect_##value(const vk_scatter_args *args, int64_t line, int64_t start) {         \
        int64_t outer = line / args->count, j = line % args->count, row = args->target[j];                        \
        if (j > 0 && args->target[j - 1] == row) return;                                                          \
        const vk_operand *out = &args->out, *source = &args->source;                                              \
        int64_t to = outer * out->stride[0] + (row - 1) * out->stride[1] + start * out->stride[2];                \
        int64_t width = vk_min(VK_RUN, args->inner - start);                                                      \
        value result[VK_RUN], buffer[VK_RUN];                                                                     \
        vk_cpu_load(compute, result, out, to, out->stride[2], width);                                             \
        vk_combination combination = args->include_self ? args->combination : VK_COMBINE_REPLACE;                 \
        for (; j < args->count && args->target[j] == row; j++, combination = args->combination) {                 \
            int64_t from = outer * source->stride[0] + (args->order[j] - 1) * source->stride[1];                  \
            const value *x =                                                                                      \
                vk_cpu_read(compute, buffer, source, from + start * source->stride[2], source->stride[2], width); \
            for (int64_t i = 0; i < width; i++) result[i] = VK_COMBINE(combination, result[i], x[i]);             \
        }                                                                                                         \
        vk_cpu_store(compute, result, out, to, out->stride[2], width);                                            \
    }
DEFINE_COLLECT(double, VK_FLOAT64)
DEFINE_COLLECT(int64_t, VK_INT64)

static void collect(const vk_scatter_args *args, int64_t line, int64_t start) {
    if (vk_is_float(args->out.dtype)) collect_double(args, line, start);
    else collect_int64_t(args, line, start);
}

vk_outcome vk_cpu_scatter(vk_launch *launch, const vk_scatter_args *args) {
    if (!args->order) return tally(launch, args);
    int64_t least = args->target[0], most = args->target[args->count - 1];
    if (least < 1 || most > args->size) return refuse_index(launch, args, least < 1 ? least : most);
    int64_t runs = vk_ceil_div(args->inner, VK_RUN), lines = args->outer * args->count;
    VK_EACH_TASK(task, lines * runs, lines * args->inner > VK_WORTH_THREADS,
                 collect(args, task / runs, task % runs * VK_RUN));
    return VK_DONE;
}
