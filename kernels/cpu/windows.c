/* Depthwise convolution and pooling. A task is a run of windows in one row, which it sums in double. */
#include "cpu.h"

/* Windows are worked on in whole groups of LANES. Those of a run start within VK_RUN positions. */
enum { LANES = 8 };

typedef struct {
    int64_t image, output, row, first, count;
} run_of_windows;

static int64_t longest_run(const vk_window_args *args) { return vk_ceil_div(VK_RUN, args->columns.stride); }

static int64_t runs_in_row(const vk_window_args *args) { return vk_ceil_div(args->columns.count, longest_run(args)); }

static run_of_windows run_of(const vk_window_args *args, int64_t task) {
    int64_t first = task % runs_in_row(args) * longest_run(args), row = task / runs_in_row(args),
            plane = row / args->rows.count;
    return (run_of_windows){plane / args->outputs, plane % args->outputs, row % args->rows.count, first,
                            vk_min(longest_run(args), args->columns.count - first)};
}

static bool takes_maximum(const vk_window_args *args) { return !args->weight.data && args->pooling == VK_POOL_MAX; }

static void fill(double *to, int64_t count, double value) {
    vk_cpu_load(VK_FLOAT64, to, &(vk_operand){&value, VK_FLOAT64}, 0, 0, count);
}

/* With no factors, it takes the maximum. */
VK_VECTORIZED static void fold_taps(double *restrict sums, int64_t count, const double *line, const vk_slide *slide,
                                    const double *factors, int64_t taps) {
    for (int64_t tap = 0; tap < taps; tap++, line += slide->dilation) {
        if (!factors)
            for (int64_t i = 0; i < count; i++) sums[i] = VK_LARGER(sums[i], line[i * slide->stride]);
        else if (slide->stride > 1)
            for (int64_t i = 0; i < count; i++) sums[i] += factors[tap] * line[i * slide->stride];
        else
            for (int64_t first = 0; first < count; first += LANES)

#pragma omp simd
                for (int64_t i = first; i < first + LANES; i++) sums[i] += factors[tap] * line[i];
    }
}

/* Some taps of each row of the windows, from the one `across` columns in. They span at most VK_RUN positions. */
static void fold_columns(const vk_window_args *args, run_of_windows run, int64_t across, int64_t taps, double *sums) {
    const vk_slide *rows = &args->rows, *columns = &args->columns;
    int64_t start = vk_window_start(columns, run.first) + across * columns->dilation;
    int64_t span = (run.count - 1) * columns->stride + (taps - 1) * columns->dilation + 1;
    vk_run inside = vk_on_axis(columns, start, 1, span), down = vk_taps_of(rows, run.row);
    int64_t channel = run.output / (args->outputs / args->channels);
    double line[2 * VK_RUN + LANES], factors[VK_RUN];
    fill(line, span + LANES, takes_maximum(args) ? -INFINITY : 0);
    fill(factors, taps, 1);
    for (int64_t tap = down.first; tap < down.end && inside.first < inside.end; tap++) {
        int64_t row = vk_window_start(rows, run.row) + tap * rows->dilation;
        vk_cpu_load(VK_FLOAT64, line + inside.first, &args->x,
                    vk_offset_in(&args->x, run.image, channel, row, start + inside.first), args->x.stride[3],
                    inside.end - inside.first);
        if (args->weight.data)
            vk_cpu_load(VK_FLOAT64, factors, &args->weight, vk_offset_in(&args->weight, run.output, 0, tap, across),
                        args->weight.stride[3], taps);
        fold_taps(sums, run.count, line, columns, takes_maximum(args) ? NULL : factors, taps);
    }
}

/* Adds `count` elements of the bias or the shortcut, where there is one. */
static void add_to_sums(const vk_window_args *args, const void *addend, int64_t at, int64_t step, int64_t count,
                        double *sums) {
    double loaded[VK_RUN];
    if (!addend) return;
    vk_cpu_load(VK_FLOAT64, loaded, &(vk_operand){(void *)addend, args->x.dtype}, at, step, count);
    for (int64_t i = 0; i < count; i++) sums[i] += loaded[i];
}

static void slide(const vk_window_args *args, run_of_windows run) {
    const vk_slide *columns = &args->columns;
    double sums[VK_RUN];
    fill(sums, vk_round_up(run.count, LANES), takes_maximum(args) ? -INFINITY : 0);
    int64_t end = vk_taps_of(columns, run.first).end, most = vk_ceil_div(VK_RUN, columns->dilation);
    for (int64_t across = vk_taps_of(columns, run.first + run.count - 1).first; across < end; across += most)
        fold_columns(args, run, across, vk_min(most, end - across), sums);

    int64_t at = vk_offset_in(&args->out, run.image, run.output, run.row, run.first), step = args->out.stride[3];
    add_to_sums(args, args->bias, run.output, 0, run.count, sums);
    add_to_sums(args, args->shortcut, at, step, run.count, sums);
    if (args->relu)
        for (int64_t i = 0; i < run.count; i++) sums[i] = sums[i] < 0 ? 0 : sums[i];
    if (!args->weight.data && !takes_maximum(args))
        for (int64_t i = 0; i < run.count; i++)
            sums[i] /= (double)(vk_taps_counted(&args->rows, run.row, args->pooling) *
                                vk_taps_counted(columns, run.first + i, args->pooling));
    vk_cpu_store(VK_FLOAT64, sums, &args->out, at, step, run.count);
}

vk_outcome vk_cpu_depthwise(vk_launch *launch, const vk_depthwise_args *args) {
    int64_t rows = args->batch * args->outputs * args->rows.count;
    bool threaded = rows * args->columns.count > VK_WORTH_THREADS / (args->rows.size * args->columns.size);
    VK_EACH_TASK(task, rows * runs_in_row(args), threaded, slide(args, run_of(args, task)));
    return VK_DONE;
}

vk_outcome vk_cpu_pool(vk_launch *launch, const vk_pool_args *args) { return vk_cpu_depthwise(launch, args); }
