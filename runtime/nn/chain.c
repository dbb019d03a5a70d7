/* nn.chain: residual updates and a projection, as one kernel or else as the layers that define it. */
#include "nn.h"

static bool check_layer(const vk_layer *layer, const char *name, int64_t inputs, int64_t outputs, const vk_tensor *x) {
    return !layer ||
           (vk_check_device(layer->weight, name, x) && vk_check_dtype(layer->weight, name, x->dtype) &&
            vk_require(x->ctx, layer->parts == 1, "%s must have one weight, got %d", name, layer->parts) &&
            vk_require(x->ctx, layer->packed.inputs == inputs && layer->packed.outputs == outputs,
                       "%s must take %lld inputs to %lld outputs, got %lld to %lld", name, (long long)inputs,
                       (long long)outputs, (long long)layer->packed.inputs, (long long)layer->packed.outputs));
}

static vk_shape rows_of(const vk_tensor *x, int64_t width) { return vk_append(vk_leading(&x->shape, -1), width); }

static bool check_update(const vk_update *update, const vk_tensor *x) {
    if (!vk_require(x->ctx, update->down && (update->up || update->input),
                    "an update needs down, and up or an input") ||
        !vk_require(x->ctx, !(update->up && update->gate), "an update cannot have both up and gate"))
        return false;
    int64_t width = vk_size(x, -1), hidden = update->down->packed.inputs;
    vk_shape shape = rows_of(x, hidden);
    return check_layer(update->down, "down", hidden, width, x) && check_layer(update->up, "up", width, hidden, x) &&
           check_layer(update->gate, "gate", width, width, x) &&
           (!update->input || (vk_check_layer(update->down, update->input, "input") &&
                               vk_check_operand(update->input, "input", &shape, x)));
}

static const vk_tensor *whole_input(const vk_update *update, const vk_tensor *x) {
    vk_shape shape = rows_of(x, update->down->packed.inputs);
    return vk_expand(update->input, &shape);
}

static vk_packed_layer packed(const vk_layer *layer) { return layer ? layer->packed : (vk_packed_layer){0}; }

/* `order` is that of x's rows in memory. */
static vk_outcome launch(const vk_tensor *x, const vk_tensor *out, const vk_update *updates, int count,
                         const vk_projection *projection, const int64_t *order) {
    enum { X, OUT, PROJECTED, SCALE, INPUTS };
    vk_linear_rows epilogue = {.scale = projection->scale};
    if (projection->layer && !vk_prepare_epilogue(&epilogue, &projection->result->shape, projection->layer))
        return VK_FAILED;
    const vk_tensor *t[INPUTS + VK_MAX_UPDATES] = {x, out, projection->result, epilogue.scale};
    for (int i = 0; i < count; i++)
        if (updates[i].input && !(t[INPUTS + i] = whole_input(&updates[i], x))) return VK_FAILED;
    if (!vk_fold_rows(t, INPUTS + count, x->shape.rank - 1, order)) return VK_FAILED;
    vk_chain_args args = {.outer = vk_size(t[X], 0),
                          .inner = vk_size(t[X], 1),
                          .count = count,
                          .layer = packed(projection->layer),
                          .x = vk_operand_of(t[X]),
                          .out = vk_operand_of(t[OUT]),
                          .projected = vk_operand_of(t[PROJECTED]),
                          .scale = vk_operand_of(t[SCALE])};
    for (int i = 0; i < count; i++)
        args.updates[i] = (vk_packed_update){packed(updates[i].up), packed(updates[i].down), packed(updates[i].gate),
                                             vk_operand_of(t[INPUTS + i])};
    return vk_run_chain(x, &args);
}

/* Leaves the results in `out` and the projection, if a kernel takes the call. */
static vk_outcome run_kernel(const vk_tensor *x, vk_tensor **out, const vk_update *updates, int count,
                             vk_projection *projection) {
    const vk_layer *layer = projection->layer;
    bool known = vk_numel(x) && vk_kernels_know(layer);
    for (int i = 0; i < count; i++)
        known &= vk_kernels_know(updates[i].up) && vk_kernels_know(updates[i].down) && vk_kernels_know(updates[i].gate);
    if (!known) return VK_DECLINED;
    int64_t order[VK_MAX_RANK];
    vk_memory_order(x, x->shape.rank - 1, order);
    *out = vk_empty_ordered(x->ctx, &x->shape, x->dtype, x->device, order, 1);
    if (*out && layer) projection->result = vk_empty_result(x, layer, projection->planar, order);
    vk_scope scope = vk_scope_begin(x->ctx);
    vk_outcome outcome =
        *out && (!layer || projection->result) ? launch(x, *out, updates, count, projection, order) : VK_FAILED;
    vk_scope_end(scope, NULL);
    if (outcome == VK_DONE) return outcome;
    vk_free(*out);
    vk_free(projection->result);
    *out = projection->result = NULL;
    return outcome;
}

static vk_tensor *compose_update(const vk_tensor *x, const vk_update *update) {
    if (!update->input) return vk_mlp(x, update->up, update->down, x);
    const vk_tensor *hidden = whole_input(update, x);
    if (update->up) {
        const vk_tensor *gate = vk_linear(x, update->up, NULL);
        if (!gate || !hidden || !vk_map_into(gate, VK_OP_sigmoid, gate, NULL, NULL) ||
            !vk_map_into(gate, VK_OP_mul, gate, hidden, NULL))
            return NULL;
        hidden = gate;
    }
    vk_linear_options options = {.gate = update->gate ? x : NULL, .gate_layer = update->gate, .residual = x};
    return vk_linear(hidden, update->down, &options);
}

/* Points `layer`, if there is one, at a copy in float32, which no kernel may be given. */
static bool widen(const vk_layer **layer, vk_layer *copy) {
    if (!*layer) return true;
    *copy = **layer;
    *layer = copy;
    return (copy->weight = vk_cast(copy->weight, VK_FLOAT32)) != NULL;
}

/* The formula for a half type, which like the kernels keeps the rows in float32 from one update to the next. */
static vk_tensor *compose_in_float32(const vk_tensor *x, const vk_update *updates, int count) {
    const vk_tensor *rows = vk_cast(x, VK_FLOAT32);
    for (int i = 0; rows && i < count; i++) {
        vk_scope scope = vk_scope_begin(x->ctx);
        vk_update wide = updates[i];
        vk_layer up, down, gate;
        bool ready = widen(&wide.up, &up) && widen(&wide.down, &down) && widen(&wide.gate, &gate) &&
                     (!wide.input || (wide.input = vk_cast(wide.input, VK_FLOAT32)));
        rows = vk_scope_end(scope, ready ? compose_update(rows, &wide) : NULL);
    }
    vk_tensor *out = rows ? vk_empty_like(x, x->dtype) : NULL;
    return vk_store(out, rows) ? out : NULL;
}

/* A chain that no kernel takes is tried again in shorter ones. */
static vk_tensor *chain(const vk_tensor *x, const vk_update *updates, int count, vk_projection *projection) {
    vk_tensor *out = NULL;
    if (run_kernel(x, &out, updates, count, projection) != VK_DECLINED) return out;
    if (projection->layer) {
        out = chain(x, updates, count, &(vk_projection){0});
        vk_linear_options options = {.scale = projection->scale, .planar = projection->planar};
        if ((projection->result = vk_linear(out, projection->layer, &options))) return out;
        vk_free(out);
        return NULL;
    }
    vk_scope scope = vk_scope_begin(x->ctx);
    if (x->ctx->kernels == VK_KERNELS_PLAIN && vk_is_half(x->dtype))
        return vk_scope_end(scope, compose_in_float32(x, updates, count));
    if (count == 1) return vk_scope_end(scope, compose_update(x, updates));
    const vk_tensor *first = chain(x, updates, 1, projection);
    return vk_scope_end(scope, first ? chain(first, updates + 1, count - 1, projection) : NULL);
}

vk_tensor *vk_chain(const vk_tensor *x, const vk_update *updates, int count, vk_projection *projection) {
    if (projection) projection->result = NULL;
    if (!x || !vk_require(x->ctx, x->shape.rank, "x must be [..., width], got []") ||
        !vk_require(x->ctx, count >= 1 && count <= VK_MAX_UPDATES, "needs 1 to %d updates, got %d", VK_MAX_UPDATES,
                    count))
        return NULL;
    for (int i = 0; i < count; i++)
        if (!check_update(&updates[i], x)) return NULL;
    if (projection && (!projection->layer || !vk_check_layer(projection->layer, x, "x"))) return NULL;
    return chain(x, updates, count, projection ? projection : &(vk_projection){0});
}
