/* Copies whose source and destination are dense along different axes. They pass through a tile, so that both sides move
 * whole cache lines at once, whatever their strides. */
#include "cpu.h"

enum { TILE = 64, SHORTEST = 16 };

/* The source is dense down the rows, and the destination across the columns. */
#define DEFINE_TURN(item)                                                                                        \
    VK_VECTORIZED static void turn_##item(void *to, int64_t row_stride, const void *from, int64_t column_stride, \
                                          int64_t rows, int64_t columns) {                                       \
        item tile[TILE][TILE], *out = to;                                                                        \
        const item *in = from;                                                                                   \
        for (int64_t column = 0; column < columns; column++)                                                     \
            memcpy(tile[column], in + column * column_stride, (size_t)rows * sizeof *in);                        \
        for (int64_t row = 0; row < rows; row++)                                                                 \
            _Pragma("GCC unroll 8") for (int64_t column = 0; column < columns; column++)                         \
                out[row * row_stride + column] = tile[column][row];                                              \
    }
DEFINE_TURN(uint8_t)
DEFINE_TURN(uint16_t)
DEFINE_TURN(uint32_t)
DEFINE_TURN(uint64_t)

/* `tiles` is the map's shape, with the axes `down` and the last counted in tiles. */
static void copy_tile(const vk_map_args *args, const vk_shape *tiles, int down, int64_t tile) {
    const vk_operand *in = &args->in[0], *out = &args->out;
    int last = tiles->rank - 1, size = vk_item_size(in->dtype);
    int64_t from = 0, to = 0, extent[VK_MAX_RANK] = {0};
    for (int axis = last; axis >= 0; tile /= tiles->size[axis--]) {
        int64_t at = tile % tiles->size[axis] * (axis == down || axis == last ? TILE : 1);
        from += at * in->stride[axis];
        to += at * out->stride[axis];
        extent[axis] = vk_min(TILE, args->shape.size[axis] - at);
    }
    (size == 1   ? turn_uint8_t
     : size == 2 ? turn_uint16_t
     : size == 4 ? turn_uint32_t
                 : turn_uint64_t)(vk_element(out, to), out->stride[down], vk_element(in, from), in->stride[last],
                                  extent[down], extent[last]);
}

bool vk_cpu_copy_transposed(const vk_map_args *args) {
    const vk_operand *in = &args->in[0];
    vk_shape tiles = args->shape;
    int last = tiles.rank - 1, down = 0;
    if (args->op != VK_OP_copy || !in->data || in->dtype != args->out.dtype || args->out.stride[last] != 1 ||
        in->stride[last] < SHORTEST)
        return false;
    while (down < last && (in->stride[down] != 1 || tiles.size[down] < SHORTEST)) down++;
    if (down == last) return false;
    int64_t count = 1, elements = 1;
    for (int axis = 0; axis <= last; axis++) {
        elements *= tiles.size[axis];
        if (axis == down || axis == last) tiles.size[axis] = vk_ceil_div(tiles.size[axis], TILE);
        count *= tiles.size[axis];
    }
    VK_EACH_TASK(tile, count, elements > VK_WORTH_THREADS, copy_tile(args, &tiles, down, tile));
    return true;
}
