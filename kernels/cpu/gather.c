#include "cpu.h"

static inline void copy_element(void *to, const void *from, int size) {
    if (size == 8) memcpy(to, from, 8);
    else if (size == 4) memcpy(to, from, 4);
    else if (size == 2) memcpy(to, from, 2);
    else memcpy(to, from, 1);
}

vk_outcome vk_cpu_gather(vk_launch *launch, const vk_gather_args *args) {
    int last = args->shape.rank - 1, size = vk_item_size(args->in.dtype);
    int64_t length = args->shape.size[last], runs = vk_ceil_div(length, VK_RUN), pieces = runs;
    for (int axis = 0; axis < last; axis++) pieces *= args->shape.size[axis];
    int64_t faulty_piece = pieces, bad_index = 0;
#pragma omp parallel for if (pieces / runs * length > VK_WORTH_THREADS)
    for (int64_t piece = 0; piece < pieces; piece++) {
        int64_t line = piece / runs, start = piece % runs * VK_RUN, count = vk_min(VK_RUN, length - start),
                buffer[VK_RUN];
        int64_t in = vk_offset_of(&args->in, args->shape.size, last, line), step = args->index.stride[last];
        int64_t at = vk_offset_of(&args->index, args->shape.size, last, line) + start * step;
        const int64_t *index = vk_cpu_read(VK_INT64, buffer, &args->index, at, step, count);
        char *out = vk_element(&args->out, line * length + start);
        for (int64_t i = 0; i < count; i++, out += size) {
            if (index[i] >= 1 && index[i] <= args->axis_size) {
                int64_t from = in + (start + i) * args->in.stride[last] + (index[i] - 1) * args->axis_stride;
                copy_element(out, (const char *)args->in.data + from * size, size);
                continue;
            }
            memset(out, 0, (size_t)size);
#pragma omp critical
            if (piece < faulty_piece) faulty_piece = piece, bad_index = index[i];
        }
    }
    if (faulty_piece < pieces)
        ((vk_cpu_queue *)launch->queue)->fault = (vk_fault){args->op_name, bad_index, args->axis_size};
    return VK_DONE;
}
