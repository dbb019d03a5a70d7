/* The bytes and arithmetic that a profile credits each kernel with: every input read once, every output written once.
 */
#include <string.h>

#include "internal.h"

/* A broadcast axis is read once. */
static double touched(const vk_operand *operand, const vk_shape *shape) {
    double bytes = operand->data ? vk_item_size(operand->dtype) : 0;
    for (int axis = 0; axis < shape->rank; axis++)
        if (operand->stride[axis]) bytes *= (double)shape->size[axis];
    return bytes;
}

static vk_cost map_cost(const void *untyped) {
    const vk_map_args *args = untyped;
    double bytes = touched(&args->out, &args->shape);
    for (int i = 0; i < args->arity; i++) bytes += touched(&args->in[i], &args->shape);
    return (vk_cost){bytes};
}

static vk_cost gemm_cost(const void *untyped) {
    const vk_gemm_args *args = untyped;
    return (vk_cost){touched(&args->a, SHAPE(args->batch, args->m, args->k)) +
                         touched(&args->b, SHAPE(args->batch, args->k, args->n)) +
                         touched(&args->out, SHAPE(args->batch, args->m, args->n)),
                     2.0 * (double)args->batch * (double)args->m * (double)args->n * (double)args->k};
}

vk_cost vk_cost_of(const char *kernel, const void *args, const vk_tensor *on) {
    static const struct {
        const char *kernel;
        vk_cost (*cost)(const void *args);
    } known[] = {{"map", map_cost}, {"gemm", gemm_cost}};
    for (size_t i = 0; i < sizeof known / sizeof *known; i++)
        if (strcmp(known[i].kernel, kernel) == 0) return known[i].cost(args);
    return (vk_cost){0};
}
