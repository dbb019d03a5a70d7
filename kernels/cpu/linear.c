/* The norms and the linear ops in float. Each thread takes a block of rows from load to store, so it stays in cache. */
#include "cpu.h"

enum { MOST_ROWS = 256, WIDEST = 1 << 24 };

typedef struct {
    int64_t inner, first, count; /* rows are numbered over [outer, inner] */
} row_block;

static int64_t row_offset(const vk_operand *x, int64_t inner, int64_t row) {
    return row / inner * x->stride[0] + row % inner * x->stride[1];
}

/* A block is several tiles where it crosses from one outer index to the next. */
static void move_rows(float *buffer, int64_t pitch, const vk_operand *x, row_block rows, int64_t width, bool storing) {
    for (int64_t done = 0, count; done < rows.count; done += count) {
        int64_t row = rows.first + done;
        count = vk_min(rows.count - done, rows.inner - row % rows.inner);
        vk_cpu_tile tile = {x, row_offset(x, rows.inner, row), x->stride[1], x->stride[2], count, width};
        if (storing) vk_cpu_store_tile(buffer + done * pitch, pitch, tile);
        else vk_cpu_load_tile(buffer + done * pitch, pitch, tile);
    }
}

/* As many rows as give the threads their shares, and keep a block within a few megabytes. */
static int64_t block_height(int64_t rows, int64_t floats_per_row) {
    int64_t share = vk_max(vk_ceil_div(rows, VK_SHARES), 48);
    return vk_max(vk_min(vk_min(share, rows), vk_min(MOST_ROWS, (1 << 20) / floats_per_row)), 1);
}

/* The sums are in double, and about the first element: a mean that is off in its last digits would be divided by the
 * deviation, which may be far smaller. */
VK_VECTORIZED static void standardize(float *x, int64_t width, double eps, bool rms_norm, const float *gain,
                                      const float *shift) {
    double first = rms_norm ? 0 : x[0], sum = 0, squares = 0, share = 1 / (double)width;
#pragma omp simd reduction(+ : sum, squares)
    for (int64_t i = 0; i < width; i++) {
        sum += x[i] - first;
        squares += (x[i] - first) * (x[i] - first);
    }
    if (rms_norm) sum = 0;
    double variance = (squares - sum * sum * share) * share;
    float mean = (float)(first + sum * share), scale = (float)(1 / sqrt((variance < 0 ? 0 : variance) + eps));
    for (int64_t i = 0; i < width; i++) x[i] = (x[i] - mean) * scale;
    for (int64_t i = 0; gain && i < width; i++) x[i] *= gain[i];
    for (int64_t i = 0; shift && i < width; i++) x[i] += shift[i];
}

vk_outcome vk_cpu_layer_norm(vk_launch *launch, const vk_layer_norm_args *args) {
    if (args->x.dtype == VK_FLOAT64 || args->width > WIDEST) return VK_DECLINED;
    int64_t rows = args->outer * args->inner, width = args->width, height = block_height(rows, 16 * width);
    int threads = (int)vk_min(omp_get_max_threads(), vk_ceil_div(rows, height));
    float *buffers = vk_take_scratch(launch, threads * height * width, sizeof(float));
    if (vk_scratch_missing(launch)) return VK_NEEDS_SCRATCH;
#pragma omp parallel for num_threads(threads)
    for (int64_t first = 0; first < rows; first += height) {
        row_block block = {args->inner, first, vk_min(height, rows - first)};
        float *x = buffers + omp_get_thread_num() * height * width;
        move_rows(x, width, &args->x, block, width, false);
        for (int64_t row = 0; row < block.count; row++)
            standardize(x + row * width, width, args->eps, args->rms_norm, args->gain, args->shift);
        move_rows(x, width, &args->out, block, width, true);
    }
    return VK_DONE;
}

/* The quick sigmoid never reaches 0, and a large enough x would bring it back. */
static inline float silu(float x) { return x * (x < -88 ? 0 : vk_quick_sigmoid(x)); }

/* Turns a row of products into its results, in place. `spare` holds one row. */
VK_VECTORIZED static void finish_row(const vk_linear_args *args, int64_t row, float *y, float *spare) {
    const vk_packed_layer *layer = &args->layer;
    const float *bias = layer->bias;
    int64_t width = layer->outputs, packed = layer->packed_outputs;
    for (int64_t i = 0; i < packed; i++) y[i] += bias[i];
    if (layer->activation == VK_ACT_RELU)
        for (int64_t i = 0; i < width; i++) y[i] = y[i] < 0 ? 0 : y[i];
    if (layer->activation == VK_ACT_GELU)
        for (int64_t i = 0; i < width; i++) y[i] *= 0.5F * (1 + erff(y[i] * (float)M_SQRT1_2));
    if (layer->activation == VK_ACT_SILU)
        for (int64_t i = 0; i < width; i++) y[i] = silu(y[i]);
    if (vk_is_gated(layer->activation)) {
        for (int64_t i = 0; i < packed / 2; i += VK_PACK) {
            memcpy(spare + i, y + 2 * i + VK_PACK, VK_PACK * sizeof *y);
            memmove(y + i, y + 2 * i, VK_PACK * sizeof *y);
        }
        if (layer->activation == VK_ACT_GLU)
            for (int64_t i = 0; i < width; i++) y[i] *= vk_quick_sigmoid(spare[i]);
        else
            for (int64_t i = 0; i < width; i++) y[i] *= silu(spare[i]);
    }
    if (args->scale.data) {
        float scale = ((const float *)args->scale.data)[row_offset(&args->scale, args->inner, row)];
        for (int64_t i = 0; i < width; i++) y[i] = scale == 0 ? 0 : y[i] * scale;
    }
    if (args->gate.data) {
        const float *gate = vk_cpu_read(VK_FLOAT32, spare, &args->gate, row_offset(&args->gate, args->inner, row),
                                        args->gate.stride[2], width);
        for (int64_t i = 0; i < width; i++) y[i] *= vk_quick_sigmoid(gate[i]);
    }
    if (args->residual.data) {
        const vk_operand *from = &args->residual;
        const float *residual =
            vk_cpu_read(VK_FLOAT32, spare, from, row_offset(from, args->inner, row), from->stride[2], width);
        for (int64_t i = 0; i < width; i++) y[i] += residual[i];
    }
}

static int64_t weight_count(const vk_packed_layer *layer) { return layer->packed_outputs * layer->packed_inputs; }

/* Scratch for weights_as_floats. */
static float *take_room_for_weights(vk_launch *launch, const vk_packed_layer *layer, vk_dtype dtype) {
    return vk_take_scratch(launch, vk_is_half(dtype) ? weight_count(layer) : 0, sizeof(float));
}

static const float *weights_as_floats(float *room, const vk_packed_layer *layer, vk_dtype dtype) {
    return vk_cpu_read(VK_FLOAT32, room, &(vk_operand){(void *)layer->weight, dtype}, 0, 1, weight_count(layer));
}

vk_outcome vk_cpu_linear(vk_launch *launch, const vk_linear_args *args) {
    const vk_packed_layer *layer = &args->layer;
    if (args->x.dtype == VK_FLOAT64 || args->gate_layer.weight || layer->inputs + layer->packed_outputs > WIDEST)
        return VK_DECLINED;
    if (!vk_cpu_prepare_blas(launch)) return VK_FAILED;
    /* Pitches that are not powers of two keep a planar tile's columns off one cache set. */
    int64_t x_pitch = vk_round_up(layer->inputs, 16) + 16, y_pitch = vk_round_up(layer->packed_outputs, 16) + 16;
    int64_t rows = args->outer * args->inner, height = block_height(rows, x_pitch + y_pitch);
    int64_t share = height * (x_pitch + y_pitch) + y_pitch;
    int threads = (int)vk_min(omp_get_max_threads(), vk_ceil_div(rows, height));
    float *buffers = vk_take_scratch(launch, threads * share, sizeof(float));
    float *widened = take_room_for_weights(launch, layer, args->x.dtype);
    if (vk_scratch_missing(launch)) return VK_NEEDS_SCRATCH;
    const float *weight = weights_as_floats(widened, layer, args->x.dtype);
#pragma omp parallel for num_threads(threads) schedule(dynamic)
    for (int64_t first = 0; first < rows; first += height) {
        row_block block = {args->inner, first, vk_min(height, rows - first)};
        float *x = buffers + omp_get_thread_num() * share, *y = x + height * x_pitch, *spare = y + height * y_pitch;
        move_rows(x, x_pitch, &args->x, block, layer->inputs, false);
        for (int64_t row = 0; (layer->normalize || layer->rms_norm) && row < block.count; row++)
            standardize(x + row * x_pitch, layer->inputs, layer->eps, layer->rms_norm, NULL, NULL);
        vk_cpu_sgemm(CblasNoTrans, CblasTrans, (int)block.count, (int)layer->packed_outputs, (int)layer->inputs, 1, x,
                     (int)x_pitch, weight, (int)layer->packed_inputs, 0, y, (int)y_pitch);
        for (int64_t row = 0; row < block.count; row++) finish_row(args, first + row, y + row * y_pitch, spare);
        move_rows(y, y_pitch, &args->out, block, layer->outputs, true);
    }
    return VK_DONE;
}

/* ---- The outer product. A task takes a square of [rows, columns], whose products never leave the cache. ---- */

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
        row_block line = {args->columns, (at.row + i) * args->columns + at.column, at.width};
        float *y = room->y + i * at.width * pitch;
        for (int64_t j = 0; j < at.width; j++) finish_row(&ending, line.first + j, y + j * pitch, spare);
        move_rows(y, pitch, &args->out, line, layer->outputs, true);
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
    float *widened = take_room_for_weights(launch, layer, args->a.dtype);
    if (vk_scratch_missing(launch)) return VK_NEEDS_SCRATCH;
    const float *weight = weights_as_floats(widened, layer, args->a.dtype);
#pragma omp parallel for num_threads(threads) schedule(dynamic)
    for (int64_t task = 0; task < tasks; task++) {
        int64_t row = task / across * height, column = task % across * width;
        square at = {row, column, vk_min(height, args->rows - row), vk_min(width, args->columns - column)};
        outer_square(args, weight, &rooms[omp_get_thread_num()], at);
    }
    return VK_DONE;
}
