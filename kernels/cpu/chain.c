/* nn.chain. A block of rows stays in float, and in cache, through every layer. */
#include "layers.h"

/* An update's first layer is its `up` or its gate. */
enum { FIRST, DOWN, LAYERS_PER_UPDATE, PROJECTION = VK_MAX_UPDATES * LAYERS_PER_UPDATE, LAYERS };

typedef struct {
    const vk_chain_args *args;
    vk_linear_args layers[LAYERS];
    const float *weights[LAYERS];
    int64_t pitch;
} chain_plan;

/* A thread's buffers. */
typedef struct {
    float *rows, *x, *hidden, *change, *spare;
} chain_room;

enum { BUFFERS = 4 };

static void apply(const chain_plan *plan, int layer, vk_row_block block, float *x, float *y, float *spare) {
    vk_cpu_apply_layer(&plan->layers[layer], plan->weights[layer], block,
                       (vk_layer_room){x, y, spare, plan->pitch, plan->pitch});
}

VK_VECTORIZED static void apply_gates(float *x, const float *gates, int64_t rows, int64_t width, int64_t pitch) {
    for (int64_t row = 0; row < rows; row++, x += pitch, gates += pitch)
        for (int64_t i = 0; i < width; i++) x[i] *= vk_quick_sigmoid(gates[i]);
}

VK_VECTORIZED static void add_rows(float *x, const float *change, int64_t rows, int64_t width, int64_t pitch) {
    for (int64_t row = 0; row < rows; row++, x += pitch, change += pitch)
        for (int64_t i = 0; i < width; i++) x[i] += change[i];
}

static void add_update(const chain_plan *plan, int number, vk_row_block block, const chain_room *room) {
    const vk_packed_update *update = &plan->args->updates[number];
    int64_t width = update->down.outputs, units = update->down.inputs, pitch = plan->pitch;
    int layers = number * LAYERS_PER_UPDATE;
    if (update->up.weight || update->gate.weight) {
        for (int64_t row = 0; row < block.count; row++)
            memcpy(room->x + row * pitch, room->rows + row * pitch, (size_t)width * sizeof(float));
        apply(plan, layers + FIRST, block, room->x, room->hidden, room->spare);
    }
    if (update->input.data) {
        vk_cpu_move_rows(room->x, pitch, &update->input, block, units, false);
        if (update->up.weight) apply_gates(room->x, room->hidden, block.count, units, pitch);
    }
    apply(plan, layers + DOWN, block, update->input.data ? room->x : room->hidden, room->change, room->spare);
    if (update->gate.weight) apply_gates(room->change, room->hidden, block.count, width, pitch);
    add_rows(room->rows, room->change, block.count, width, pitch);
}

static void run_block(const chain_plan *plan, vk_row_block block, const chain_room *room) {
    const vk_chain_args *args = plan->args;
    int64_t width = args->updates[0].down.outputs;
    vk_cpu_move_rows(room->rows, plan->pitch, &args->x, block, width, false);
    for (int i = 0; i < args->count; i++) add_update(plan, i, block, room);
    vk_cpu_move_rows(room->rows, plan->pitch, &args->out, block, width, true);
    if (!args->layer.weight) return;
    apply(plan, PROJECTION, block, room->rows, room->hidden, room->spare);
    vk_cpu_move_rows(room->hidden, plan->pitch, &args->projected, block, args->layer.outputs, true);
}

static chain_plan plan_chain(const vk_chain_args *args) {
    chain_plan plan = {args};
    for (int i = 0; i < VK_MAX_UPDATES; i++) {
        const vk_packed_update *update = &args->updates[i];
        plan.layers[i * LAYERS_PER_UPDATE + FIRST].layer = update->up.weight ? update->up : update->gate;
        plan.layers[i * LAYERS_PER_UPDATE + DOWN].layer = update->down;
    }
    plan.layers[PROJECTION] = (vk_linear_args){args->outer, args->inner, args->layer, .scale = args->scale};
    for (int i = 0; i < LAYERS; i++) {
        const vk_packed_layer *layer = &plan.layers[i].layer;
        plan.pitch = vk_max(plan.pitch, vk_cpu_pitch(vk_max(layer->inputs, layer->packed_outputs)));
    }
    return plan;
}

vk_outcome vk_cpu_chain(vk_launch *launch, const vk_chain_args *args) {
    vk_dtype dtype = args->x.dtype;
    chain_plan plan = plan_chain(args);
    if (dtype == VK_FLOAT64 || plan.pitch > VK_WIDEST_ROW) return VK_DECLINED;
    if (!vk_cpu_prepare_blas(launch)) return VK_FAILED;
    int64_t rows = args->outer * args->inner, height = vk_cpu_block_height(rows, BUFFERS * plan.pitch);
    int64_t size = height * plan.pitch, share = BUFFERS * size + plan.pitch;
    int threads = (int)vk_min(omp_get_max_threads(), vk_ceil_div(rows, height));
    float *buffers = vk_take_scratch(launch, threads * share, sizeof(float)), *widened[LAYERS];
    for (int i = 0; i < LAYERS; i++) widened[i] = vk_cpu_take_room_for_weights(launch, &plan.layers[i].layer, dtype);
    if (vk_scratch_missing(launch)) return VK_NEEDS_SCRATCH;
    for (int i = 0; i < LAYERS; i++)
        if (plan.layers[i].layer.weight)
            plan.weights[i] = vk_cpu_weights_as_floats(widened[i], &plan.layers[i].layer, dtype);
#pragma omp parallel for num_threads(threads) schedule(dynamic)
    for (int64_t first = 0; first < rows; first += height) {
        float *own = buffers + omp_get_thread_num() * share;
        chain_room room = {own, own + size, own + 2 * size, own + 3 * size, own + BUFFERS * size};
        run_block(&plan, (vk_row_block){args->inner, first, vk_min(height, rows - first)}, &room);
    }
    return VK_DONE;
}
