/* nn.linear and nn.mlp: checks, layouts, and the compositions that define them. */
#include "nn.h"

bool vk_check_layer(const vk_layer *layer, const vk_tensor *x, const char *name) {
    return vk_check_device(x, name, layer->weight) && vk_check_dtype(x, name, layer->weight->dtype) &&
           vk_require(x->ctx, x->shape.rank && vk_size(x, -1) == layer->packed.inputs, "%s must be [..., %lld], got %s",
                      name, (long long)layer->packed.inputs, SHOW(&x->shape));
}

static bool prepare_like_result(const vk_tensor **t, const char *name, const vk_shape *shape, const vk_layer *layer) {
    if (!*t) return true;
    if (!vk_require(layer->weight->ctx, layer->parts == 1, "%s needs a layer with one weight, got %d", name,
                    layer->parts) ||
        !vk_check_operand(*t, name, shape, layer->weight) || !vk_check_dtype(*t, name, layer->weight->dtype))
        return false;
    *t = vk_expand(*t, shape);
    return *t != NULL;
}

bool vk_prepare_epilogue(vk_linear_rows *rows, const vk_shape *shape, const vk_layer *layer) {
    if (rows->scale) {
        vk_shape per_row = vk_leading(shape, -1);
        if (!vk_check_operand(rows->scale, "scale", &per_row, layer->weight)) return false;
        rows->scale = vk_unsqueeze(vk_expand(vk_cast(rows->scale, layer->bias->dtype), &per_row), -1);
        if (!rows->scale) return false;
    }
    return prepare_like_result(&rows->gate, "gate", shape, layer) &&
           prepare_like_result(&rows->residual, "residual", shape, layer);
}

/* Views of one chunk of every operand. */
static bool take_chunk(vk_linear_rows *rows, const vk_chunk *chunk) {
    const vk_tensor **operands[] = {&rows->x, &rows->out, &rows->scale, &rows->gate, &rows->residual};
    for (size_t i = 0; i < sizeof operands / sizeof *operands; i++) {
        if (!*operands[i]) continue;
        *operands[i] = vk_chunk_of(*operands[i], chunk);
        if (!*operands[i]) return false;
    }
    return true;
}

/* The activation or, where that is gated, what its gates go through. */
static vk_op op_of(vk_activation activation) {
    static const vk_op ops[] = {[VK_ACT_RELU] = VK_OP_relu,
                                [VK_ACT_GLU] = VK_OP_sigmoid,
                                [VK_ACT_GELU] = VK_OP_gelu,
                                [VK_ACT_SILU] = VK_OP_silu,
                                [VK_ACT_SWIGLU] = VK_OP_silu};
    return ops[activation];
}

/* y has a column for each row of the packed weight. */
static vk_tensor *activate(const vk_tensor *y, const vk_packed_layer *packed) {
    if (vk_is_gated(packed->activation)) {
        const vk_tensor *pairs = vk_unflatten(y, -1, SHAPE(-1, 2, VK_PACK));
        const vk_tensor *gates = vk_map(op_of(packed->activation), vk_select(pairs, -2, 1), NULL, NULL);
        y = vk_flatten(BINARY(mul, vk_select(pairs, -2, 0), gates), -2, -1);
    } else if (packed->activation) y = vk_map(op_of(packed->activation), y, NULL, NULL);
    return vk_narrow(y, -1, 0, packed->outputs);
}

/* norm(x) · Wᵀ + b, in the compute type. */
static vk_tensor *project(const vk_tensor *x, const vk_layer *layer) {
    const vk_packed_layer *packed = &layer->packed;
    const vk_tensor *weight = vk_cast(vk_narrow(layer->weight, 1, 0, packed->inputs), layer->bias->dtype);
    x = vk_cast(x, layer->bias->dtype);
    if (packed->normalize) x = vk_standardize(x, packed->eps);
    if (packed->rms_norm) x = BINARY(mul, x, vk_inverse_rms(x, packed->eps));
    return BINARY(add, vk_matmul(x, vk_transpose(weight, 0, 1)), layer->bias);
}

static bool compose_chunk(const vk_linear_rows *rows, const vk_layer *layer) {
    const vk_tensor *y = activate(project(rows->x, layer), &layer->packed);
    if (rows->scale) {
        const vk_tensor *zero = vk_whole(rows->x->ctx, 0);
        y = TERNARY(where, BINARY(eq, rows->scale, zero), zero, BINARY(mul, y, rows->scale));
    }
    if (rows->gate) y = BINARY(mul, y, UNARY(sigmoid, vk_cast(rows->gate, layer->bias->dtype)));
    if (rows->residual) y = BINARY(add, y, rows->residual);
    return vk_store(rows->out, y);
}

bool vk_compose_layer(const vk_linear_rows *rows, const vk_layer *layer) {
    int64_t bytes_per_row = 32 * (layer->packed.inputs + layer->packed.packed_outputs);
    bool done = true;
    for (vk_chunk chunk = {0}; done && vk_next_chunk(&chunk, rows->x, bytes_per_row);) {
        vk_scope scope = vk_scope_begin(rows->x->ctx);
        vk_linear_rows part = *rows;
        done = take_chunk(&part, &chunk) && compose_chunk(&part, layer);
        vk_scope_end(scope, NULL);
    }
    return done;
}

static vk_outcome run_kernel(const vk_linear_rows *rows, const vk_layer *layer, const vk_layer *gate_layer) {
    vk_linear_args args = {.outer = vk_size(rows->x, 0),
                           .inner = vk_size(rows->x, 1),
                           .layer = layer->packed,
                           .gate_layer = gate_layer ? gate_layer->packed : (vk_packed_layer){0},
                           .x = vk_operand_of(rows->x),
                           .out = vk_operand_of(rows->out),
                           .scale = vk_operand_of(rows->scale),
                           .gate = vk_operand_of(rows->gate),
                           .residual = vk_operand_of(rows->residual)};
    return vk_run_linear(rows->x, &args);
}

static vk_tensor *apply_to_new(const vk_tensor *x, const vk_layer *layer) {
    vk_tensor *out = vk_empty(x->ctx, SHAPE(vk_size(x, 0), vk_size(x, 1), layer->packed.outputs), x->dtype, x->device);
    return out && vk_apply_layer(&(vk_linear_rows){.x = x, .out = out}, layer) ? out : NULL;
}

bool vk_apply_layer(const vk_linear_rows *rows, const vk_layer *layer) {
    vk_outcome outcome = run_kernel(rows, layer, NULL);
    return outcome == VK_DONE || (outcome == VK_DECLINED && vk_compose_layer(rows, layer));
}

/* Chunk by chunk, `first` turns x (or the gate) into what `layer` takes in its place. */
static bool apply_in_turn(const vk_linear_rows *rows, const vk_layer *first, bool on_gate, const vk_layer *layer) {
    int64_t bytes_per_row = first->packed.outputs * vk_item_size(rows->x->dtype);
    bool done = true;
    for (vk_chunk chunk = {0}; done && vk_next_chunk(&chunk, rows->x, bytes_per_row);) {
        vk_scope scope = vk_scope_begin(rows->x->ctx);
        vk_linear_rows part = *rows;
        const vk_tensor **fed = on_gate ? &part.gate : &part.x;
        *fed = take_chunk(&part, &chunk) ? apply_to_new(*fed, first) : NULL;
        done = *fed && vk_apply_layer(&part, layer);
        vk_scope_end(scope, NULL);
    }
    return done;
}

/* Makes the result, with x's order of rows in memory, and folds every operand to match. */
static vk_tensor *lay_out_rows(vk_linear_rows *rows, const vk_layer *layer, bool planar) {
    const vk_tensor *x = rows->x;
    int leading = x->shape.rank - 1;
    int64_t order[VK_MAX_RANK];
    vk_memory_order(x, leading, order);
    vk_tensor *out = vk_empty_result(x, layer, planar, order);
    const vk_tensor *all[] = {x, out, rows->scale, rows->gate, rows->residual};
    if (!out || !vk_fold_rows(all, 5, leading, order)) return NULL;
    *rows = (vk_linear_rows){all[0], all[1], all[2], all[3], all[4]};
    return out;
}

static bool check_gate_layer(const vk_tensor *input, const vk_layer *gate_layer, const vk_tensor *x,
                             const vk_layer *layer) {
    if (!input || !vk_check_layer(gate_layer, input, "the gate's x")) return false;
    vk_shape shape = vk_append(vk_leading(&x->shape, -1), gate_layer->packed.inputs);
    return vk_check_device(input, "the gate's x", x) && vk_check_dtype(input, "the gate's x", x->dtype) &&
           vk_require(x->ctx, vk_same_shape(&input->shape, &shape), "the gate's x must be %s, got %s", SHOW(&shape),
                      SHOW(&input->shape)) &&
           vk_require(x->ctx, layer->parts == 1 && gate_layer->parts == 1, "a gate needs layers with one weight") &&
           vk_require(x->ctx, gate_layer->packed.outputs == layer->packed.outputs,
                      "the gate's layer must have %lld outputs, got %lld", (long long)layer->packed.outputs,
                      (long long)gate_layer->packed.outputs);
}

static vk_tensor *linear(const vk_tensor *x, const vk_layer *layer, const vk_linear_options *options) {
    const vk_layer *gate_layer = options->gate_layer;
    vk_shape shape = vk_append(vk_leading(&x->shape, -1), layer->packed.outputs);
    vk_linear_rows rows = {x, NULL, options->scale, gate_layer ? NULL : options->gate, options->residual};
    if (!vk_prepare_epilogue(&rows, &shape, layer)) return NULL;
    if (gate_layer) {
        if (!check_gate_layer(options->gate, gate_layer, x, layer)) return NULL;
        rows.gate = options->gate;
    }
    vk_tensor *out = lay_out_rows(&rows, layer, options->planar);
    if (!out || vk_numel(out) == 0) return out;
    if (!gate_layer) return vk_apply_layer(&rows, layer) ? out : NULL;
    vk_outcome outcome = run_kernel(&rows, layer, gate_layer);
    return outcome == VK_DONE || (outcome == VK_DECLINED && apply_in_turn(&rows, gate_layer, true, layer)) ? out : NULL;
}

vk_tensor *vk_linear(const vk_tensor *x, const vk_layer *layer, const vk_linear_options *options) {
    if (!x || !layer || !vk_check_layer(layer, x, "x")) return NULL;
    vk_scope scope = vk_scope_begin(x->ctx);
    return vk_scope_end(scope, linear(x, layer, options ? options : &(vk_linear_options){0}));
}

static vk_tensor *mlp(const vk_tensor *x, const vk_layer *up, const vk_layer *down, const vk_tensor *residual) {
    vk_shape shape = vk_append(vk_leading(&x->shape, -1), down->packed.outputs);
    vk_linear_rows rows = {.x = x, .residual = residual};
    vk_tensor *out = vk_prepare_epilogue(&rows, &shape, down) ? lay_out_rows(&rows, down, false) : NULL;
    if (!out || vk_numel(out) == 0) return out;
    vk_mlp_args args = {.outer = vk_size(rows.x, 0),
                        .inner = vk_size(rows.x, 1),
                        .up = up->packed,
                        .down = down->packed,
                        .x = vk_operand_of(rows.x),
                        .out = vk_operand_of(rows.out),
                        .residual = vk_operand_of(rows.residual)};
    vk_outcome outcome = vk_kernels_know(up) && vk_kernels_know(down) ? vk_run_mlp(x, &args) : VK_DECLINED;
    return outcome == VK_DONE || (outcome == VK_DECLINED && apply_in_turn(&rows, up, false, down)) ? out : NULL;
}

vk_tensor *vk_mlp(const vk_tensor *x, const vk_layer *up, const vk_layer *down, const vk_tensor *residual) {
    if (!x || !up || !down || !vk_check_layer(up, x, "x") || !vk_check_device(down->weight, "down", x) ||
        !vk_check_dtype(down->weight, "down", x->dtype) ||
        !vk_require(x->ctx, up->parts == 1 && down->parts == 1, "needs layers with one weight") ||
        !vk_require(x->ctx, down->packed.inputs == up->packed.outputs, "down must take %lld inputs, got %lld",
                    (long long)up->packed.outputs, (long long)down->packed.inputs))
        return NULL;
    vk_scope scope = vk_scope_begin(x->ctx);
    return vk_scope_end(scope, mlp(x, up, down, residual));
}
