/* Elementwise ops: load a run into the compute type, switch on the op once, store. */
#include "cpu.h"

#include <tgmath.h>

typedef union {
    float as_float[VK_RUN];
    double as_double[VK_RUN];
    int64_t as_whole[VK_RUN];
} run_buffer;

#define LOOP(name, arity, rule, formula)                                                                       \
    case VK_OP_##name:                                                                                         \
        _Pragma("omp simd") for (int64_t i = 0; i < count; i++) {                                              \
            __attribute__((unused)) value a = as[i], b = (arity) > 1 ? bs[i] : 0, c = (arity) > 2 ? cs[i] : 0; \
            out[i] = (value)(formula);                                                                         \
        }                                                                                                      \
        break;
#define INTEGER_LOOP(name, arity, rule, formula) VK_IF_INTEGERS_##rule(LOOP(name, arity, rule, formula))

#define DEFINE_APPLY(type, CASE)                                                                           \
    VK_VECTORIZED static void apply_##type(vk_op op, void *result, const void *const *in, int64_t count) { \
        typedef type value;                                                                                \
        value *out = result;                                                                               \
        const value *as = in[0], *bs = in[1], *cs = in[2];                                                 \
        switch (op) {                                                                                      \
            VK_OPS(CASE)                                                                                   \
        default: break;                                                                                    \
        }                                                                                                  \
    }
DEFINE_APPLY(float, LOOP)
DEFINE_APPLY(double, LOOP)
DEFINE_APPLY(int64_t, INTEGER_LOOP)

static void repeat_number(run_buffer *buffer, vk_dtype compute, vk_number number, int64_t count) {
    vk_operand source = {&number.real, VK_FLOAT64};
    if (compute == VK_INT64) source = (vk_operand){&number.whole, VK_INT64};
    vk_cpu_load(compute, buffer, &source, 0, 0, count);
}

/* Pieces number the runs of each line. A transposed input has short runs, taken line by line, so that it stays in
 * cache. */
typedef struct {
    int64_t lines, run, runs;
    bool transposed;
} piece_plan;

static void map_pieces(const vk_map_args *args, const piece_plan *plan, int64_t first, int64_t end) {
    int last = args->shape.rank - 1;
    int64_t length = args->shape.size[last];
    run_buffer buffers[4];
    const void *in[3] = {buffers, buffers + 1, buffers + 2};
    for (int i = 0; i < args->arity; i++)
        if (!args->in[i].data) repeat_number(buffers + i, args->compute, args->number[i], vk_min(length, plan->run));
    bool direct = args->out.dtype == args->compute && args->out.stride[last] == 1;
    for (int64_t piece = first; piece < end; piece++) {
        int64_t line = plan->transposed ? piece % plan->lines : piece / plan->runs;
        int64_t start = (plan->transposed ? piece / plan->lines : piece % plan->runs) * plan->run;
        int64_t count = vk_min(plan->run, length - start);
        for (int i = 0; i < args->arity; i++) {
            const vk_operand *x = &args->in[i];
            if (!x->data) continue;
            int64_t offset = vk_offset_of(x, args->shape.size, last, line) + start * x->stride[last];
            in[i] = vk_cpu_read(args->compute, buffers + i, x, offset, x->stride[last], count);
        }
        int64_t offset = vk_offset_of(&args->out, args->shape.size, last, line) + start * args->out.stride[last];
        void *result = direct ? (void *)vk_element(&args->out, offset) : buffers + 3;
        if (args->compute == VK_FLOAT32) apply_float(args->op, result, in, count);
        else if (args->compute == VK_FLOAT64) apply_double(args->op, result, in, count);
        else apply_int64_t(args->op, result, in, count);
        if (!direct) vk_cpu_store(args->compute, result, &args->out, offset, args->out.stride[last], count);
    }
}

static void swap(int64_t *pair) {
    int64_t first = pair[0];
    pair[0] = pair[1];
    pair[1] = first;
}

/* Lines of a few elements, such as points, would be all overhead, so runs go down the axis before theirs. */
static bool turn_short_lines(vk_map_args *args) {
    int before = args->shape.rank - 2;
    if (before < 0 || args->shape.size[before + 1] > 8 || args->shape.size[before] < 32) return false;
    swap(args->shape.size + before);
    swap(args->out.stride + before);
    for (int i = 0; i < args->arity; i++) swap(args->in[i].stride + before);
    return true;
}

vk_outcome vk_cpu_map(vk_launch *launch, const vk_map_args *given) {
    vk_map_args own = *given, *args = &own;
    bool turned = turn_short_lines(args);
    if (!turned && vk_cpu_copy_transposed(args)) return VK_DONE;
    int last = args->shape.rank - 1;
    piece_plan plan = {.lines = 1};
    for (int axis = 0; axis < last; axis++) plan.lines *= args->shape.size[axis];
    for (int i = 0; i < args->arity; i++) plan.transposed |= last > 0 && args->in[i].stride[last] >= 16;
    plan.run = plan.transposed ? 64 : VK_RUN;
    plan.transposed |= turned;
    plan.runs = vk_ceil_div(args->shape.size[last], plan.run);
    int64_t pieces = plan.lines * plan.runs;
    if (plan.lines * args->shape.size[last] < VK_WORTH_THREADS) {
        map_pieces(args, &plan, 0, pieces);
        return VK_DONE;
    }
#pragma omp parallel
    {
        int64_t share = vk_ceil_div(pieces, omp_get_num_threads()), first = share * omp_get_thread_num();
        map_pieces(args, &plan, first, vk_min(first + share, pieces));
    }
    return VK_DONE;
}
