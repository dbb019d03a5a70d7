/* nn.outer_linear. A task takes a square of [rows, columns], whose products never leave the cache. */
#include "layers.h"

enum {
    MOST_SIDE = 16,
    MOST_CHANNELS = 1 << 13, /* of a layer's inputs and outputs; it bounds a thread's scratch */
    SLAB = 256               /* of the depth, in one product */
};

typedef struct {
    float *a, *b, *products, *x, *y;
} outer_room;

typedef struct {
    int64_t row, column, height, width;
} square;

/* Copies from[slab...][first...] as [count, lines, channels]. */
static void load_slab(float *to, const vk_operand *from, int64_t slab, int64_t count, int64_t first, int64_t lines,
                      int64_t channels) {
    for (int64_t s = 0; s < count; s++) {
        int64_t offset = (slab + s) * from->stride[0] + first * from->stride[1];
        vk_cpu_load_tile(to + s * lines * channels, channels,
                         (vk_cpu_tile){from, offset, from->stride[1], from->stride[2], lines, channels});
    }
}

static void outer_square(const vk_outer_linear_args *args, const float *weight, const outer_room *room, square at) {
    const vk_packed_layer *layer = &args->layer;
    int64_t c = args->a_width, d = args->b_width, pitch = layer->packed_outputs;
    int m = (int)(at.height * c), n = (int)(at.width * d), inputs = (int)layer->inputs;
    for (int64_t slab = 0; slab < args->depth; slab += SLAB) {
        int count = (int)vk_min(SLAB, args->depth - slab);
        load_slab(room->a, &args->a, slab, count, at.row, at.height, c);
        load_slab(room->b, &args->b, slab, count, at.column, at.width, d);
        vk_cpu_sgemm(CblasTrans, CblasNoTrans, m, n, count, 1, room->a, m, room->b, n, slab ? 1 : 0, room->products, n);
    }
    float *x = room->x, *spare = room->y + at.height * at.width * pitch;
    for (int64_t i = 0; i < at.height; i++)
        for (int64_t j = 0; j < at.width; j++)
            for (int64_t k = 0; k < c; k++, x += d)
                memcpy(x, room->products + (i * c + k) * n + j * d, (size_t)d * sizeof *x);
    vk_cpu_sgemm(CblasNoTrans, CblasTrans, (int)(at.height * at.width), (int)pitch, inputs, 1, room->x, inputs, weight,
                 (int)layer->packed_inputs, 0, room->y, (int)pitch);
    vk_linear_args ending = {args->rows, args->columns, *layer, .scale = args->scale, .residual = args->residual};
    for (int64_t i = 0; i < at.height; i++) {
        vk_row_block line = {args->columns, (at.row + i) * args->columns + at.column, at.width};
        float *y = room->y + i * at.width * pitch;
        vk_cpu_finish_rows(&ending, line, y, pitch, spare);
        vk_cpu_move_rows(y, pitch, &args->out, line, layer->outputs, true);
    }
}

vk_outcome vk_cpu_outer_linear(vk_launch *launch, const vk_outer_linear_args *args) {
    const vk_packed_layer *layer = &args->layer;
    if (args->a.dtype == VK_FLOAT64 || layer->inputs + layer->packed_outputs > MOST_CHANNELS) return VK_DECLINED;
    if (!vk_cpu_prepare_blas(launch)) return VK_FAILED;
    int64_t height = vk_min(args->rows, MOST_SIDE), width = vk_min(args->columns, MOST_SIDE);
    int64_t across = vk_ceil_div(args->columns, width), tasks = vk_ceil_div(args->rows, height) * across;
    int64_t slab = vk_min(args->depth, SLAB);
    int threads = (int)vk_min(omp_get_max_threads(), tasks);
    outer_room rooms[threads];
    for (outer_room *room = rooms; room < rooms + threads; room++) {
        room->a = vk_take_scratch(launch, slab * height * args->a_width, sizeof(float));
        room->b = vk_take_scratch(launch, slab * width * args->b_width, sizeof(float));
        room->products = vk_take_scratch(launch, height * width * layer->inputs, sizeof(float));
        room->x = vk_take_scratch(launch, height * width * layer->inputs, sizeof(float));
        room->y = vk_take_scratch(launch, (height * width + 1) * layer->packed_outputs, sizeof(float));
    }
    float *widened = vk_cpu_take_room_for_weights(launch, layer, args->a.dtype);
    if (vk_scratch_missing(launch)) return VK_NEEDS_SCRATCH;
    const float *weight = vk_cpu_weights_as_floats(widened, layer, args->a.dtype);
#pragma omp parallel for num_threads(threads) schedule(dynamic)
    for (int64_t task = 0; task < tasks; task++) {
        int64_t row = task / across * height, column = task % across * width;
        square at = {row, column, vk_min(height, args->rows - row), vk_min(width, args->columns - column)};
        outer_square(args, weight, &rooms[omp_get_thread_num()], at);
    }
    return VK_DONE;
}
