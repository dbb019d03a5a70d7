/* What the kernels for layers share. They work in float, and each thread takes a block of rows from load to store, so
 * that it stays in cache. */
#ifndef VK_CPU_LAYERS_H
#define VK_CPU_LAYERS_H

#include "cpu.h"

enum { VK_WIDEST_ROW = 1 << 24 };

typedef struct {
    int64_t inner, first, count; /* rows are numbered over [outer, inner] */
} vk_row_block;

/* Loads a block of x into `buffer`, or stores it from there. */
void vk_cpu_move_rows(float *buffer, int64_t pitch, const vk_operand *x, vk_row_block rows, int64_t width,
                      bool storing);
/* As many rows as give the threads their shares, and keep a block within a few megabytes. */
int64_t vk_cpu_block_height(int64_t rows, int64_t floats_per_row);

/* Pitches that are not powers of two keep a planar tile's columns off one cache set. */
static inline int64_t vk_cpu_pitch(int64_t width) { return vk_round_up(width, 16) + 16; }

/* Scratch for vk_cpu_weights_as_floats. */
float *vk_cpu_take_room_for_weights(vk_launch *launch, const vk_packed_layer *layer, vk_dtype dtype);
const float *vk_cpu_weights_as_floats(float *room, const vk_packed_layer *layer, vk_dtype dtype);

/* Turns a block's products into its results, in place. `spare` holds one row. */
void vk_cpu_finish_rows(const vk_linear_args *args, vk_row_block block, float *y, int64_t pitch, float *spare);

/* A block's inputs and results. `spare` holds one row of results. */
typedef struct {
    float *x, *y, *spare;
    int64_t x_pitch, y_pitch;
} vk_layer_room;

/* y becomes args' results on x, which is normalized in place. args->x and args->out are not used. */
void vk_cpu_apply_layer(const vk_linear_args *args, const float *weight, vk_row_block block, vk_layer_room room);

#endif
