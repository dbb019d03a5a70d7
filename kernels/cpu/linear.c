/* The norms and the linear layer, a block of rows at a time. */
#include "layers.h"

enum { MOST_ROWS = 256 };

static int64_t row_offset(const vk_operand *x, int64_t inner, int64_t row) {
    return row / inner * x->stride[0] + row % inner * x->stride[1];
}

/* A block is several tiles where it crosses from one outer index to the next. */
void vk_cpu_move_rows(float *buffer, int64_t pitch, const vk_operand *x, vk_row_block rows, int64_t width,
                      bool storing) {
    for (int64_t done = 0, count; done < rows.count; done += count) {
        int64_t row = rows.first + done;
        count = vk_min(rows.count - done, rows.inner - row % rows.inner);
        vk_cpu_tile tile = {x, row_offset(x, rows.inner, row), x->stride[1], x->stride[2], count, width};
        if (storing) vk_cpu_store_tile(buffer + done * pitch, pitch, tile);
        else vk_cpu_load_tile(buffer + done * pitch, pitch, tile);
    }
}

int64_t vk_cpu_block_height(int64_t rows, int64_t floats_per_row) {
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
    if (args->x.dtype == VK_FLOAT64 || args->width > VK_WIDEST_ROW) return VK_DECLINED;
    int64_t rows = args->outer * args->inner, width = args->width, height = vk_cpu_block_height(rows, 16 * width);
    int threads = (int)vk_min(omp_get_max_threads(), vk_ceil_div(rows, height));
    float *buffers = vk_take_scratch(launch, threads * height * width, sizeof(float));
    if (vk_scratch_missing(launch)) return VK_NEEDS_SCRATCH;
#pragma omp parallel for num_threads(threads)
    for (int64_t first = 0; first < rows; first += height) {
        vk_row_block block = {args->inner, first, vk_min(height, rows - first)};
        float *x = buffers + omp_get_thread_num() * height * width;
        vk_cpu_move_rows(x, width, &args->x, block, width, false);
        for (int64_t row = 0; row < block.count; row++)
            standardize(x + row * width, width, args->eps, args->rms_norm, args->gain, args->shift);
        vk_cpu_move_rows(x, width, &args->out, block, width, true);
    }
    return VK_DONE;
}

/* The quick sigmoid never reaches 0, and a large enough x would bring it back. */
static inline float silu(float x) { return x * (x < -88 ? 0 : vk_quick_sigmoid(x)); }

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
            /* NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): scratch is null only where there is no row. */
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

void vk_cpu_finish_rows(const vk_linear_args *args, vk_row_block block, float *y, int64_t pitch, float *spare) {
    for (int64_t row = 0; row < block.count; row++) finish_row(args, block.first + row, y + row * pitch, spare);
}

static int64_t weight_count(const vk_packed_layer *layer) { return layer->packed_outputs * layer->packed_inputs; }

float *vk_cpu_take_room_for_weights(vk_launch *launch, const vk_packed_layer *layer, vk_dtype dtype) {
    return vk_take_scratch(launch, vk_is_half(dtype) ? weight_count(layer) : 0, sizeof(float));
}

const float *vk_cpu_weights_as_floats(float *room, const vk_packed_layer *layer, vk_dtype dtype) {
    return vk_cpu_read(VK_FLOAT32, room, &(vk_operand){(void *)layer->weight, dtype}, 0, 1, weight_count(layer));
}

void vk_cpu_apply_layer(const vk_linear_args *args, const float *weight, vk_row_block block, vk_layer_room room) {
    const vk_packed_layer *layer = &args->layer;
    for (int64_t row = 0; (layer->normalize || layer->rms_norm) && row < block.count; row++)
        standardize(room.x + row * room.x_pitch, layer->inputs, layer->eps, layer->rms_norm, NULL, NULL);
    vk_cpu_sgemm(CblasNoTrans, CblasTrans, (int)block.count, (int)layer->packed_outputs, (int)layer->inputs, 1, room.x,
                 (int)room.x_pitch, weight, (int)layer->packed_inputs, 0, room.y, (int)room.y_pitch);
    vk_cpu_finish_rows(args, block, room.y, room.y_pitch, room.spare);
}

vk_outcome vk_cpu_linear(vk_launch *launch, const vk_linear_args *args) {
    const vk_packed_layer *layer = &args->layer;
    if (args->x.dtype == VK_FLOAT64 || args->gate_layer.weight || layer->inputs + layer->packed_outputs > VK_WIDEST_ROW)
        return VK_DECLINED;
    if (!vk_cpu_prepare_blas(launch)) return VK_FAILED;
    int64_t x_pitch = vk_cpu_pitch(layer->inputs), y_pitch = vk_cpu_pitch(layer->packed_outputs);
    int64_t rows = args->outer * args->inner, height = vk_cpu_block_height(rows, x_pitch + y_pitch);
    int64_t share = height * (x_pitch + y_pitch) + y_pitch;
    int threads = (int)vk_min(omp_get_max_threads(), vk_ceil_div(rows, height));
    float *buffers = vk_take_scratch(launch, threads * share, sizeof(float));
    float *widened = vk_cpu_take_room_for_weights(launch, layer, args->x.dtype);
    if (vk_scratch_missing(launch)) return VK_NEEDS_SCRATCH;
    const float *weight = vk_cpu_weights_as_floats(widened, layer, args->x.dtype);
#pragma omp parallel for num_threads(threads) schedule(dynamic)
    for (int64_t first = 0; first < rows; first += height) {
        vk_row_block block = {args->inner, first, vk_min(height, rows - first)};
        float *x = buffers + omp_get_thread_num() * share, *y = x + height * x_pitch, *spare = y + height * y_pitch;
        vk_cpu_move_rows(x, x_pitch, &args->x, block, layer->inputs, false);
        vk_cpu_apply_layer(args, weight, block, (vk_layer_room){x, y, spare, x_pitch, y_pitch});
        vk_cpu_move_rows(y, y_pitch, &args->out, block, layer->outputs, true);
    }
    return VK_DONE;
}
