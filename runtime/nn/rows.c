/* Folding the operands of a fused op into rows, and walking them in chunks. */
#include "nn.h"

static vk_shape folded(const vk_tensor *t, int split, int leading) {
    vk_shape shape = *SHAPE(1, 1);
    for (int axis = 0; axis < t->shape.rank; axis++) {
        if (axis < leading) shape.size[axis >= split] *= t->shape.size[axis];
        else shape = vk_append(shape, t->shape.size[axis]);
    }
    return shape;
}

static bool all_fold(const vk_tensor *const *operands, int count, int split, int leading) {
    for (int i = 0; i < count; i++) {
        if (!operands[i]) continue;
        vk_shape shape = folded(operands[i], split, leading);
        if (!vk_can_view(operands[i], &shape)) return false;
    }
    return true;
}

bool vk_fold_rows(const vk_tensor **operands, int count, int leading, const int64_t *order) {
    for (int i = 0; order && i < count; i++) {
        if (!operands[i]) continue;
        operands[i] = vk_permute(operands[i], order, operands[i]->shape.rank);
        if (!operands[i]) return false;
    }
    int split = 0;
    while (split < leading - 1 && !all_fold(operands, count, split, leading)) split++;
    for (int i = 0; i < count; i++) {
        if (!operands[i]) continue;
        vk_shape shape = folded(operands[i], split, leading);
        operands[i] = vk_reshape(operands[i], &shape);
        if (!operands[i]) return false;
    }
    return true;
}

vk_tensor *vk_empty_result(const vk_tensor *x, const vk_layer *layer, bool planar, const int64_t *order) {
    /* Rows of a result with several parts start on 128-byte lines, so that no head of attention straddles two. */
    enum { PARTS_PITCH = 64 };
    int leading = x->shape.rank - 1;
    int64_t planes_first[VK_MAX_RANK] = {leading}, pitch = layer->parts > 1 ? PARTS_PITCH : 1;
    for (int i = 0; i < leading; i++) planes_first[i + 1] = order[i];
    vk_shape shape = vk_append(vk_leading(&x->shape, -1), layer->packed.outputs);
    return vk_empty_ordered(x->ctx, &shape, x->dtype, x->device, planar ? planes_first : order,
                            planar ? VK_PLANE_PITCH : pitch);
}

/* The CPU's budget keeps a chunk near its caches; the GPU's keeps launches long. */
bool vk_next_chunk(vk_chunk *chunk, const vk_tensor *rows, int64_t bytes_per_row) {
    int64_t budget = (int64_t)(rows->device == VK_CPU ? 8 : 128) << 20;
    int64_t most = vk_max(budget / vk_max(bytes_per_row, 1), 1);
    int64_t outer = rows->shape.size[0], inner = rows->shape.size[1];
    chunk->inner += chunk->inners;
    if (chunk->inner >= inner) {
        chunk->outer += chunk->outers;
        chunk->inner = 0;
    }
    if (chunk->outer >= outer || inner == 0) return false;
    chunk->inners = vk_min(inner - chunk->inner, most);
    chunk->outers = vk_min(outer - chunk->outer, vk_max(most / inner, 1));
    return true;
}

vk_tensor *vk_chunk_of(const vk_tensor *t, const vk_chunk *chunk) {
    return vk_narrow(vk_narrow(t, 0, chunk->outer, chunk->outers), 1, chunk->inner, chunk->inners);
}

bool vk_store(const vk_tensor *out, const vk_tensor *result) {
    if (!out || out->dtype != VK_FLOAT16) return vk_copy(out, result);
    return vk_map_into(out, VK_OP_clamp, result, vk_real(out->ctx, -VK_FLOAT16_MAX), vk_real(out->ctx, VK_FLOAT16_MAX));
}

bool vk_check_operand(const vk_tensor *t, const char *name, const vk_shape *shape, const vk_tensor *x) {
    return !t || (vk_check_device(t, name, x) &&
                  vk_require(t->ctx, vk_broadcasts_to(&t->shape, shape), "%s must be %s or broadcast to it, got %s",
                             name, SHOW(shape), SHOW(&t->shape)));
}
