/* Packing a layer's weights, once, into the form that kernels read (vk_packed_layer). */
#include <stdlib.h>

#include "nn.h"

static bool check_vector(const vk_tensor *t, const char *name, int64_t size) {
    return !t || vk_require(t->ctx, vk_same_shape(&t->shape, SHAPE(size)), "%s must be [%lld], got %s", name,
                            (long long)size, SHOW(&t->shape));
}

static bool check_spec(vk_context *ctx, const vk_layer_spec *spec) {
    if (!vk_require(ctx, spec->parts >= 1 && spec->parts <= VK_MAX_LAYER_PARTS, "needs 1 to %d weights, got %d",
                    VK_MAX_LAYER_PARTS, spec->parts))
        return false;
    for (int part = 0; part < spec->parts; part++) {
        const vk_tensor *weight = spec->weight[part];
        if (!weight || !vk_check_float(weight, "weight")) return false;
        const vk_shape *shape = &weight->shape;
        int64_t inputs = spec->weight[0]->shape.size[1];
        if (!vk_require(ctx, shape->rank == 2 && vk_count(shape), "weight must be [outputs, inputs], got %s",
                        SHOW(shape)) ||
            !vk_require(ctx, shape->size[1] == inputs, "weight %d must be [outputs, %lld] like the first, got %s",
                        part + 1, (long long)inputs, SHOW(shape)) ||
            !vk_require(ctx, !vk_is_gated(spec->activation) || shape->size[0] % 2 == 0,
                        "a %s weight must have an even number of rows, got %s",
                        spec->activation == VK_ACT_GLU ? "glu" : "swiglu", SHOW(shape)) ||
            !check_vector(spec->bias[part], "bias", shape->size[0]))
            return false;
    }
    int64_t inputs = spec->weight[0]->shape.size[1];
    return check_vector(spec->norm_gain, "the norm's gain", inputs) &&
           check_vector(spec->norm_shift, "the norm's shift", inputs) &&
           vk_require(ctx, spec->norm_gain || !spec->norm_shift, "a norm's shift needs a gain") &&
           vk_require(ctx, (unsigned)spec->activation <= VK_ACT_SWIGLU, "there is no activation %d",
                      (int)spec->activation) &&
           vk_require(ctx, spec->eps >= 0, "eps must not be negative, got %g", spec->eps) &&
           vk_require(ctx, vk_is_float(spec->dtype), "dtype must be a floating type, got %s",
                      vk_dtype_name(spec->dtype));
}

static int halves_of(vk_activation activation) { return vk_is_gated(activation) ? 2 : 1; }

static void place_parts(vk_layer *layer, const vk_layer_spec *spec) {
    int halves = halves_of(spec->activation);
    int64_t end = 0, inputs = spec->weight[0]->shape.size[1];
    layer->parts = spec->parts;
    for (int part = 0; part < spec->parts; part++) {
        layer->start[part] = vk_round_up(end, VK_PACK);
        layer->width[part] = spec->weight[part]->shape.size[0] / halves;
        end = layer->start[part] + layer->width[part];
    }
    layer->packed = (vk_packed_layer){.inputs = inputs,
                                      .outputs = end,
                                      .packed_inputs = vk_round_up(inputs, VK_PACK),
                                      .packed_outputs = vk_round_up(end, VK_PACK) * halves,
                                      .activation = spec->activation,
                                      .normalize = spec->norm_gain != NULL,
                                      .eps = spec->eps};
}

/* Writes one part into `table`, [halves, columns, packed inputs + 1], whose last column is the bias.
 * (standardized · gain + shift) · Wᵀ + b = standardized · (W · gain)ᵀ + (W · shift + b). */
static bool fold_part(const vk_tensor *table, const vk_layer *layer, const vk_layer_spec *spec, int part) {
    vk_dtype wide = table->dtype;
    int64_t halves = table->shape.size[0];
    const vk_tensor *weight = vk_to(spec->weight[part], wide, spec->device);
    const vk_tensor *bias =
        spec->bias[part] ? vk_to(spec->bias[part], wide, spec->device)
                         : vk_full(vk_whole(table->ctx, 0), SHAPE(halves * layer->width[part]), wide, spec->device);
    if (spec->norm_shift) {
        const vk_tensor *shifted = BINARY(mul, weight, vk_to(spec->norm_shift, wide, spec->device));
        bias = BINARY(add, bias, vk_reduce(VK_SUM, shifted, (int64_t[]){1}, 1, false));
    }
    if (spec->norm_gain) weight = BINARY(mul, weight, vk_to(spec->norm_gain, wide, spec->device));
    const vk_tensor *columns = vk_narrow(table, 1, layer->start[part], layer->width[part]);
    return vk_copy(vk_narrow(columns, 2, 0, layer->packed.inputs), vk_unflatten(weight, 0, SHAPE(halves, -1))) &&
           vk_copy(vk_select(columns, 2, -1), vk_unflatten(bias, 0, SHAPE(halves, -1)));
}

static bool pack(vk_context *ctx, vk_layer *layer, const vk_layer_spec *spec) {
    vk_packed_layer *packed = &layer->packed;
    int halves = halves_of(spec->activation);
    const vk_shape *shape = SHAPE(halves, packed->packed_outputs / halves, packed->packed_inputs + 1);
    const vk_tensor *table = vk_full(vk_whole(ctx, 0), shape, vk_compute_type(spec->dtype), spec->device);
    for (int part = 0; part < spec->parts; part++)
        if (!table || !fold_part(table, layer, spec, part)) return false;
    const vk_tensor *rows = vk_flatten(vk_transpose(vk_unflatten(table, 1, SHAPE(-1, VK_PACK)), 0, 1), 0, 2);
    layer->weight = vk_keep(vk_contiguous(vk_cast(vk_narrow(rows, 1, 0, packed->packed_inputs), spec->dtype)));
    layer->bias = vk_keep(vk_contiguous(vk_select(rows, 1, -1)));
    if (!layer->weight || !layer->bias) return false;
    packed->weight = layer->weight->data;
    packed->bias = layer->bias->data;
    return true;
}

vk_layer *vk_layer_new(vk_context *ctx, const vk_layer_spec *spec) {
    if (!check_spec(ctx, spec)) return NULL;
    vk_layer *layer = vk_host_allocate(ctx, sizeof *layer);
    if (!layer) return NULL;
    *layer = (vk_layer){0};
    place_parts(layer, spec);
    vk_scope scope = vk_scope_begin(ctx);
    bool packed = pack(ctx, layer, spec);
    vk_scope_end(scope, NULL);
    if (packed) return layer;
    vk_layer_free(layer);
    return NULL;
}

vk_layer *vk_rms_layer_new(vk_context *ctx, const vk_layer_spec *spec) {
    if (!vk_require(ctx, spec->norm_gain && !spec->norm_shift, "an RMS norm has a gain and no shift")) return NULL;
    vk_layer *layer = vk_layer_new(ctx, spec);
    if (!layer) return NULL;
    layer->packed.normalize = false;
    layer->packed.rms_norm = true;
    return layer;
}

void vk_layer_free(vk_layer *layer) {
    if (!layer) return;
    vk_free(layer->weight);
    vk_free(layer->bias);
    free(layer);
}

int vk_layer_parts(const vk_layer *layer) { return layer->parts; }

vk_tensor *vk_layer_part(const vk_layer *layer, const vk_tensor *result, int part) {
    return vk_narrow(result, -1, layer->start[part], layer->width[part]);
}
