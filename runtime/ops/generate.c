/* Tensors made from a rule: ramps and random numbers. */
#include "ops.h"

static vk_tensor *generate(vk_context *ctx, vk_generate_args args, const vk_shape *shape, vk_dtype dtype,
                           vk_device device) {
    bool random = args.sequence != VK_WHOLE_RAMP && args.sequence != VK_REAL_RAMP;
    if (random && !vk_check_eager(ctx, "a random op")) return NULL;
    vk_tensor *out = vk_empty(ctx, shape, dtype, device);
    if (!out) return NULL;
    args.out = out->data;
    args.dtype = dtype;
    args.count = vk_numel(out);
    args.seed = ctx->seed;
    args.draw = ctx->draws;
    if (args.count && vk_run_generate(out, &args) != VK_DONE) {
        vk_free(out);
        return NULL;
    }
    if (random) ctx->draws++;
    return out;
}

/* How many steps lead from first to last; negative where they lead away. */
static double steps_between(vk_number first, vk_number last, vk_number step, bool whole) {
    if (whole) {
        __int128_t distance = (__int128_t)last.whole - first.whole, steps = distance / step.whole;
        return distance && (distance < 0) != (step.whole < 0) ? -1 : (double)steps;
    }
    /* The slack lets 0.1 + 0.1 + 0.1 reach 0.3. */
    double slack = 0x1p-50 * fmax(fabs(first.real), fabs(last.real)) / fabs(step.real);
    return floor((last.real - first.real) / step.real + fmin(slack, 0.25));
}

vk_tensor *vk_arange(const vk_tensor *first, const vk_tensor *last, const vk_tensor *step, vk_dtype dtype,
                     vk_device device) {
    if (!first || !last || !step || !vk_check_fits(first, dtype) || !vk_check_fits(last, dtype)) return NULL;
    vk_context *ctx = first->ctx;
    if (step->number.real == 0 || !isfinite(first->number.real + last->number.real + step->number.real))
        return vk_refuse(ctx, "needs finite ends and a step other than 0, got %g, %g and %g", first->number.real,
                         last->number.real, step->number.real);
    bool whole = !vk_is_float(first->dtype) && !vk_is_float(last->dtype) && !vk_is_float(step->dtype);
    double count = fmax(steps_between(first->number, last->number, step->number, whole) + 1, 0);
    vk_generate_args args = {
        .sequence = whole ? VK_WHOLE_RAMP : VK_REAL_RAMP, .first = first->number, .step = step->number};
    return generate(ctx, args, SHAPE(vk_truncate(count)), dtype, device);
}

vk_tensor *vk_linspace(vk_context *ctx, double first, double last, int64_t count, vk_dtype dtype, vk_device device) {
    if (!isfinite(last - first)) return vk_refuse(ctx, "needs finite ends, got %g and %g", first, last);
    if (count < 0) return vk_refuse(ctx, "count must not be negative, got %lld", (long long)count);
    vk_scope scope = vk_scope_begin(ctx);
    const vk_tensor *start = vk_real(ctx, first), *end = vk_real(ctx, last);
    if (!start || !end || !vk_check_fits(start, dtype) || !vk_check_fits(end, dtype)) return vk_scope_end(scope, NULL);
    vk_generate_args args = {.sequence = VK_REAL_RAMP, .first = start->number};
    if (count > 1) args.step.real = (last - first) / (double)(count - 1);
    vk_tensor *out = generate(ctx, args, SHAPE(count), dtype, device);
    /* The steps' rounding must not move the last value. */
    return vk_scope_end(scope, count < 2 || vk_copy(vk_select(out, 0, -1), end) ? out : NULL);
}

vk_tensor *vk_eye(vk_context *ctx, int64_t size, vk_dtype dtype, vk_device device) {
    vk_scope scope = vk_scope_begin(ctx);
    vk_tensor *out = vk_full(vk_whole(ctx, 0), SHAPE(size, size), dtype, device), *diagonal = vk_alias(out);
    if (diagonal) {
        diagonal->shape.rank = 1;
        diagonal->stride[0] = size + 1;
    }
    return vk_scope_end(scope, vk_copy(diagonal, vk_whole(ctx, 1)) ? out : NULL);
}

static vk_tensor *random_reals(vk_context *ctx, vk_sequence sequence, const vk_shape *shape, vk_dtype dtype,
                               vk_device device) {
    if (!vk_is_float(dtype)) return vk_refuse(ctx, "dtype must be a floating type, got %s", vk_dtype_name(dtype));
    return generate(ctx, (vk_generate_args){.sequence = sequence}, shape, dtype, device);
}

vk_tensor *vk_rand(vk_context *ctx, const vk_shape *shape, vk_dtype dtype, vk_device device) {
    return random_reals(ctx, VK_UNIFORM, shape, dtype, device);
}

vk_tensor *vk_randn(vk_context *ctx, const vk_shape *shape, vk_dtype dtype, vk_device device) {
    return random_reals(ctx, VK_NORMAL, shape, dtype, device);
}

vk_tensor *vk_randint(vk_context *ctx, int64_t low, int64_t high, const vk_shape *shape, vk_dtype dtype,
                      vk_device device) {
    if (low > high)
        return vk_refuse(ctx, "low must not exceed high, got %lld and %lld", (long long)low, (long long)high);
    vk_scope scope = vk_scope_begin(ctx);
    const vk_tensor *first = vk_whole(ctx, low), *last = vk_whole(ctx, high);
    if (!first || !last || !vk_check_fits(first, dtype) || !vk_check_fits(last, dtype))
        return vk_scope_end(scope, NULL);
    vk_generate_args args = {
        .sequence = VK_UNIFORM_WHOLE, .first = first->number, .span = (uint64_t)high - (uint64_t)low};
    return vk_scope_end(scope, generate(ctx, args, shape, dtype, device));
}
