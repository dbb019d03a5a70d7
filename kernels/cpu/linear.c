/* LayerNorm and linear layers in float. Each thread takes a block of rows from load to store, so it stays in cache. */
#include <cblas.h>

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

/* As many rows as keep every thread busy and a block within a few megabytes. */
static int64_t block_height(int64_t rows, int64_t floats_per_row) {
    int64_t share = vk_max(vk_ceil_div(rows, omp_get_max_threads()), 16);
    return vk_max(vk_min(vk_min(share, rows), vk_min(MOST_ROWS, (1 << 20) / floats_per_row)), 1);
}

VK_VECTORIZED static void standardize(float *x, int64_t width, float eps, const float *gain, const float *shift) {
    float sum = 0, squares = 0;
#pragma omp simd reduction(+ : sum)
    for (int64_t i = 0; i < width; i++) sum += x[i];
    float mean = sum / (float)width;
#pragma omp simd reduction(+ : squares)
    for (int64_t i = 0; i < width; i++) squares += (x[i] - mean) * (x[i] - mean);
    float scale = 1 / sqrtf(squares / (float)width + eps);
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
            standardize(x + row * width, width, (float)args->eps, args->gain, args->shift);
        move_rows(x, width, &args->out, block, width, true);
    }
    return VK_DONE;
}

/* Turns a row of products into its results, in place. `spare` holds one row. */
VK_VECTORIZED static void finish_row(const vk_linear_args *args, int64_t row, float *y, float *spare) {
    const vk_packed_layer *layer = &args->layer;
    const float *bias = layer->bias;
    int64_t width = layer->outputs, packed = layer->packed_outputs;
    for (int64_t i = 0; i < packed; i++) y[i] += bias[i];
    if (layer->activation == VK_ACT_RELU)
        for (int64_t i = 0; i < width; i++) y[i] = y[i] < 0 ? 0 : y[i];
    if (layer->activation == VK_ACT_GLU) {
        for (int64_t i = 0; i < packed / 2; i += VK_PACK) {
            memcpy(spare + i, y + 2 * i + VK_PACK, VK_PACK * sizeof *y);
            memmove(y + i, y + 2 * i, VK_PACK * sizeof *y);
        }
        for (int64_t i = 0; i < width; i++) y[i] *= vk_quick_sigmoid(spare[i]);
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

vk_outcome vk_cpu_linear(vk_launch *launch, const vk_linear_args *args) {
    const vk_packed_layer *layer = &args->layer;
    if (args->x.dtype == VK_FLOAT64 || args->gate_layer.weight || layer->inputs + layer->packed_outputs > WIDEST)
        return VK_DECLINED;
    /* Pitches that are not powers of two keep a planar tile's columns off one cache set. */
    int64_t x_pitch = vk_round_up(layer->inputs, 16) + 16, y_pitch = vk_round_up(layer->packed_outputs, 16) + 16;
    int64_t rows = args->outer * args->inner, height = block_height(rows, x_pitch + y_pitch);
    int64_t share = height * (x_pitch + y_pitch) + y_pitch, weights = layer->packed_outputs * layer->packed_inputs;
    int threads = (int)vk_min(omp_get_max_threads(), vk_ceil_div(rows, height));
    float *buffers = vk_take_scratch(launch, threads * share, sizeof(float));
    float *widened = vk_take_scratch(launch, vk_is_half(args->x.dtype) ? weights : 0, sizeof(float));
    if (vk_scratch_missing(launch)) return VK_NEEDS_SCRATCH;
    const float *weight =
        vk_cpu_read(VK_FLOAT32, widened, &(vk_operand){(void *)layer->weight, args->x.dtype}, 0, 1, weights);
#pragma omp parallel for num_threads(threads) schedule(dynamic)
    for (int64_t first = 0; first < rows; first += height) {
        row_block block = {args->inner, first, vk_min(height, rows - first)};
        float *x = buffers + omp_get_thread_num() * share, *y = x + height * x_pitch, *spare = y + height * y_pitch;
        move_rows(x, x_pitch, &args->x, block, layer->inputs, false);
        for (int64_t row = 0; layer->normalize && row < block.count; row++)
            standardize(x + row * x_pitch, layer->inputs, (float)layer->eps, NULL, NULL);
        cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasTrans, (int)block.count, (int)layer->packed_outputs,
                    (int)layer->inputs, (float)args->product_scale, x, (int)x_pitch, weight, (int)layer->packed_inputs,
                    0, y, (int)y_pitch);
        for (int64_t row = 0; row < block.count; row++) finish_row(args, first + row, y + row * y_pitch, spare);
        move_rows(y, y_pitch, &args->out, block, layer->outputs, true);
    }
    return VK_DONE;
}
