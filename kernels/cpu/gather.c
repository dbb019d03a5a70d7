/* Reading through an index tensor. */
#include "cpu.h"

/* A copy of a known size is one instruction. */
static inline void copy_bytes(void *to, const void *from, int64_t size) {
    if (size == 8) memcpy(to, from, 8);
    else if (size == 4) memcpy(to, from, 4);
    else if (size == 2) memcpy(to, from, 2);
    else memcpy(to, from, (size_t)size);
}

/* The earliest is kept, whichever thread meets it. */
typedef struct {
    int64_t piece, index;
} bad_index;

static void gather_piece(const vk_gather_args *args, int64_t piece, int64_t runs, bad_index *bad) {
    int last = args->shape.rank - 1, size = vk_item_size(args->in.dtype);
    int64_t length = args->shape.size[last], line = piece / runs, start = piece % runs * VK_RUN;
    int64_t count = vk_min(VK_RUN, length - start), buffer[VK_RUN], step = args->index.stride[last];
    /* One index may choose a whole dense run. */
    int64_t together = step == 0 && args->in.stride[last] == 1 ? count : 1;
    int64_t at = vk_offset_of(&args->index, args->shape.size, last, line) + start * step;
    const int64_t *index = vk_cpu_read(VK_INT64, buffer, &args->index, at, step, count / together);
    int64_t in = vk_offset_of(&args->in, args->shape.size, last, line);
    char *out = vk_element(&args->out, line * length + start);
    for (int64_t i = 0; i < count; i += together, out += size) {
        if (index[i] >= 1 && index[i] <= args->axis_size) {
            int64_t from = in + (start + i) * args->in.stride[last] + (index[i] - 1) * args->axis_stride;
            copy_bytes(out, (const char *)args->in.data + from * size, together * size);
            continue;
        }
        memset(out, 0, (size_t)(together * size));
#pragma omp critical
        if (piece < bad->piece) *bad = (bad_index){piece, index[i]};
    }
}

vk_outcome vk_cpu_gather(vk_launch *launch, const vk_gather_args *args) {
    int last = args->shape.rank - 1;
    int64_t length = args->shape.size[last], runs = vk_ceil_div(length, VK_RUN), pieces = runs;
    for (int axis = 0; axis < last; axis++) pieces *= args->shape.size[axis];
    bad_index bad = {pieces};
    VK_EACH_TASK(piece, pieces, pieces / runs * length > VK_WORTH_THREADS, gather_piece(args, piece, runs, &bad));
    if (bad.piece < pieces)
        ((vk_cpu_queue *)launch->queue)->fault = (vk_fault){args->op_name, bad.index, args->axis_size};
    return VK_DONE;
}
