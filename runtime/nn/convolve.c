/* Convolution. In its composition, a block of windows at a time is copied into a matrix, which the filters multiply. */
#include "nn.h"
#include "windows.h"

/* With more outputs for each channel, a product is faster than the depthwise kernel. */
enum { MOST_DEPTHWISE_OUTPUTS = 8 };

/* ---- Checks ---- */

static bool check_like(const vk_tensor *t, const char *name, const vk_tensor *x) {
    return vk_check_device(t, name, x) && vk_check_dtype(t, name, x->dtype);
}

static bool check_addend(const vk_tensor *t, const char *name, const vk_shape *shape, const vk_tensor *x) {
    return !t || (vk_require(x->ctx, vk_same_shape(&t->shape, shape), "%s must be %s, got %s", name, SHOW(shape),
                             SHOW(&t->shape)) &&
                  check_like(t, name, x));
}

static bool check_weight(const vk_tensor *weight, const vk_tensor *x, int rank, long long groups) {
    vk_context *ctx = x->ctx;
    long long channels = vk_size(x, -rank - 1);
    return vk_require(ctx, groups >= 1, "groups must be at least 1, got %lld", groups) &&
           vk_require(ctx, channels % groups == 0, "%lld groups do not divide x's %lld channels", groups, channels) &&
           vk_require(ctx, weight->shape.rank == rank + 2 && vk_size(weight, 1) == channels / groups,
                      "weight must be [outputs, %lld, %s], got %s", channels / groups,
                      rank == 1 ? "length" : "height, width", SHOW(&weight->shape)) &&
           check_like(weight, "weight", x) &&
           vk_require(ctx, vk_numel(weight) > 0, "weight must not be empty, got %s", SHOW(&weight->shape)) &&
           vk_require(ctx, vk_size(weight, 0) % groups == 0, "%lld groups do not divide the %lld outputs", groups,
                      (long long)vk_size(weight, 0));
}

/* ---- The composition. Its tensors have four axes. ---- */

static int64_t span_of(const vk_slide *slide) { return (slide->size - 1) * slide->dilation + 1; }

static int64_t padded_length(const vk_slide *slide) {
    return vk_max(slide->before + slide->length, (slide->count - 1) * slide->stride + span_of(slide));
}

static vk_tensor *unfold(const vk_tensor *t, int axis, const vk_slide *slide) {
    return vk_every(vk_unfold(t, axis, span_of(slide), slide->stride), -1, slide->dilation);
}

/* [batch, channels, rows, columns, a window's rows, its columns]: a view of x, or of a padded copy. */
static vk_tensor *windows_of(const vk_tensor *x, const vk_convolve_args *args) {
    const vk_slide *rows = &args->rows, *columns = &args->columns;
    const vk_shape *shape = SHAPE(args->batch, args->channels, padded_length(rows), padded_length(columns));
    if (!vk_same_shape(shape, &x->shape)) {
        const vk_tensor *padded = vk_full(vk_whole(x->ctx, 0), shape, x->dtype, x->device);
        if (!vk_copy(vk_narrow(vk_narrow(padded, 2, rows->before, rows->length), 3, columns->before, columns->length),
                     x))
            return NULL;
        x = padded;
    }
    return unfold(unfold(x, 2, rows), 3, columns);
}

/* The axes of the result that are cut into blocks: all but the channels. */
static const int cut_axes[] = {0, 2, 3};
enum { CUTS = 3 };

/* Every group is a matrix in one batched product. */
static bool multiply(const vk_tensor *windows, const vk_tensor *filters, const vk_tensor *bias, const vk_tensor *out) {
    const vk_tensor *taps_first = vk_permute(windows, (int64_t[]){1, 4, 5, 0, 2, 3}, 6);
    const vk_tensor *matrix = vk_reshape(taps_first, SHAPE(vk_size(filters, 0), vk_size(filters, 2), -1));
    const vk_tensor *place = vk_transpose(out, 0, 1);
    return place && vk_map_into(place, VK_OP_add, vk_reshape(vk_matmul(filters, matrix), &place->shape), bias, NULL);
}

/* Cuts the axes from cut_axes[cut] on, until a block has at most `room` windows. */
static bool multiply_in_blocks(const vk_tensor *windows, const vk_tensor *filters, const vk_tensor *bias,
                               const vk_tensor *out, int cut, int64_t room) {
    if (!windows || !out) return false;
    if (cut == CUTS) return multiply(windows, filters, bias, out);
    int axis = cut_axes[cut];
    int64_t size = vk_size(out, axis), step = room;
    for (int later = cut + 1; later < CUTS; later++) step = vk_max(step / vk_size(out, cut_axes[later]), 1);
    bool done = true;
    for (int64_t first = 0; done && first < size; first += step) {
        vk_scope scope = vk_scope_begin(out->ctx);
        int64_t length = vk_min(step, size - first);
        done = multiply_in_blocks(vk_narrow(windows, axis, first, length), filters, bias,
                                  vk_narrow(out, axis, first, length), cut + 1, room);
        vk_scope_end(scope, NULL);
    }
    return done;
}

static bool compose(const vk_convolve_args *args, const vk_tensor *x, const vk_tensor *weight, const vk_tensor *bias,
                    const vk_tensor *out) {
    const vk_tensor *filters = vk_reshape(weight, SHAPE(args->groups, args->outputs / args->groups, -1));
    bias = bias ? vk_along_axis(bias, 0, 4) : vk_whole(x->ctx, 0);
    if (!filters || !bias) return false;
    /* The elements of a block's largest temporary. A CPU wants them in its cache, and a GPU wants few launches. */
    int64_t elements = x->device == VK_CPU ? 1 << 20 : 1 << 25;
    int64_t room = vk_max(elements / vk_max(args->groups * vk_size(filters, 2), args->outputs), 1);
    return multiply_in_blocks(windows_of(x, args), filters, bias, out, 0, room);
}

/* ---- The op ---- */

/* t, or a copy of it, laid out as the result is. */
static const vk_tensor *laid_out_as(const vk_tensor *t, const vk_tensor *out) {
    for (int axis = 0; axis < out->shape.rank; axis++)
        if (out->shape.size[axis] > 1 && t->stride[axis] != out->stride[axis]) {
            const vk_tensor *copy = vk_empty_like(out, out->dtype);
            return vk_copy(copy, t) ? copy : NULL;
        }
    return t;
}

static vk_outcome run_kernel(vk_convolve_args *args, const vk_convolve_options *options, const vk_tensor *out) {
    const vk_tensor *bias = options->bias ? vk_contiguous(options->bias) : NULL;
    const vk_tensor *shortcut = options->shortcut ? laid_out_as(options->shortcut, out) : NULL;
    if ((options->bias && !bias) || (options->shortcut && !shortcut)) return VK_FAILED;
    args->bias = bias ? bias->data : NULL;
    args->shortcut = shortcut ? shortcut->data : NULL;
    bool depthwise = args->groups == args->channels && args->outputs / args->groups <= MOST_DEPTHWISE_OUTPUTS;
    return depthwise && out->ctx->kernels != VK_KERNELS_PLAIN ? vk_run_depthwise(out, args)
                                                              : vk_run_convolve(out, args);
}

static vk_tensor *convolve(vk_convolve_args *args, const vk_tensor *x, const vk_tensor *weight,
                           const vk_convolve_options *options) {
    int rank = options->windows.rank;
    const vk_tensor *images = vk_as_images(x, rank), *filters = vk_as_images(weight, rank);
    if (!images || !filters) return NULL;
    args->channels_last = vk_has_channels_last(images) || vk_has_channels_last(filters);
    vk_tensor *out = vk_new_images(args, x, rank);
    const vk_tensor *results = vk_as_images(out, rank);
    if (!results || vk_numel(out) == 0) return results ? out : NULL;
    args->x = vk_operand_of(images);
    args->weight = vk_operand_of(filters);
    args->out = vk_operand_of(results);

    static const vk_op ops[] = {[VK_ACT_RELU] = VK_OP_relu, [VK_ACT_GELU] = VK_OP_gelu, [VK_ACT_SILU] = VK_OP_silu};
    vk_activation left = options->activation;
    vk_outcome outcome = run_kernel(args, options, out);
    if (outcome == VK_DONE && args->relu) left = VK_ACT_NONE;
    bool done =
        outcome == VK_DONE || (outcome == VK_DECLINED && compose(args, images, filters, options->bias, results) &&
                               (!options->shortcut || vk_map_into(out, VK_OP_add, out, options->shortcut, NULL)));
    return done && (!left || vk_map_into(out, ops[left], out, NULL, NULL)) ? out : NULL;
}

vk_tensor *vk_convolve(const vk_tensor *x, const vk_tensor *weight, const vk_convolve_options *options) {
    int rank = options->windows.rank;
    if (!x || !weight || !vk_check_image(x, rank) || !check_weight(weight, x, rank, options->groups) ||
        !vk_require(x->ctx, !vk_is_gated(options->activation), "a convolution's activation must not be gated"))
        return NULL;
    vk_convolve_args args = {
        .outputs = vk_size(weight, 0), .groups = options->groups, .relu = options->activation == VK_ACT_RELU};
    if (!check_addend(options->bias, "bias", SHAPE(args.outputs), x) ||
        !vk_plan_windows(&args, x, weight->shape.size + 2, &options->windows))
        return NULL;
    vk_shape shape = vk_windows_shape(&args, x, rank);
    if (!check_addend(options->shortcut, "shortcut", &shape, x)) return NULL;
    vk_scope scope = vk_scope_begin(x->ctx);
    return vk_scope_end(scope, convolve(&args, x, weight, options));
}
