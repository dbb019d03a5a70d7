/* Fusing. The function runs at every call, so it sees its present shapes, numbers and upvalues. On the GPU its
 * elementwise ops are only noted, and their results get no memory; those still alive at the end are then computed
 * together. The CPU runs each op at once, under the same rules. */
#include <stdlib.h>

#include "fuse.h"

typedef enum {
    UNTOUCHED,
    READ,    /* as it was made: an upload, for instance */
    RESULT,  /* of the step `step`, laid out as `layout` */
    ASSEMBLY /* written in parts, as by stack */
} usage;

/* Storage that was made during the function. It holds a reference. */
typedef struct {
    vk_storage *storage;
    size_t bytes;
    int64_t lone_references; /* how many it has while one tensor uses it */
    usage usage;
    int64_t step;
    vk_tensor layout;
} fresh_storage;

typedef struct vk_fusion {
    vk_context *ctx;
    vk_list steps, fresh;
    uintptr_t next_address; /* for results with no memory, so that they do not seem to overlap */
} vk_fusion;

static bool note_storage(vk_context *ctx, vk_storage *storage, size_t bytes) {
    fresh_storage *fresh = VK_APPEND(ctx, &ctx->observer.fuse.fusion->fresh, fresh_storage);
    if (fresh) *fresh = (fresh_storage){storage, bytes, ++storage->references};
    return fresh != NULL;
}

/* From the newest, which is the likeliest. */
static fresh_storage *find_fresh(const vk_fusion *fusion, const vk_tensor *t) {
    fresh_storage *fresh = fusion->fresh.items;
    for (int64_t i = fusion->fresh.count - 1; i >= 0; i--)
        if (fresh[i].storage == t->storage) return &fresh[i];
    return NULL;
}

/* Returns the step's position, or -1. */
static int64_t add_step(vk_fusion *fusion, const vk_step *model) {
    vk_step *step = VK_APPEND(fusion->ctx, &fusion->steps, vk_step);
    if (!step) return -1;
    *step = *model;
    if (step->view.storage) step->view.storage->references++;
    return fusion->steps.count - 1;
}

/* Whether each element of t is the one of `result` that broadcasting would pair it with. */
static bool lines_up(const vk_tensor *t, const vk_tensor *result) {
    for (int back = 1; back <= t->shape.rank || back <= result->shape.rank; back++) {
        int axis = t->shape.rank - back, theirs = result->shape.rank - back;
        bool moves = axis >= 0 && t->shape.size[axis] > 1 && t->stride[axis];
        if (moves != (theirs >= 0 && result->shape.size[theirs] > 1)) return false;
        if (moves && (t->shape.size[axis] != result->shape.size[theirs] || t->stride[axis] != result->stride[theirs]))
            return false;
    }
    return t->data == result->data && t->dtype == result->dtype;
}

static int64_t read_tensor(vk_fusion *fusion, const vk_tensor *t) {
    fresh_storage *fresh = find_fresh(fusion, t);
    usage how = fresh ? fresh->usage : READ;
    if (!vk_require(t->ctx, how != ASSEMBLY,
                    "cannot be fused: a tensor that was joined from parts can only be returned") ||
        !vk_require(
            t->ctx, how != RESULT || lines_up(t, &fresh->layout),
            "cannot be fused: it reads a slice or rearranged view of a result; take views of the inputs instead"))
        return -1;
    if (how == RESULT) return fresh->step;
    if (fresh) fresh->usage = READ;
    VK_EACH (vk_step, step, &fusion->steps)
        if (step->kind == VK_STEP_LOAD && vk_same_elements(&step->view, t))
            return step - (vk_step *)fusion->steps.items;
    return add_step(fusion, &(vk_step){VK_STEP_LOAD, t->dtype, .view = *t});
}

/* Whether two positions of t, differing on the axes order[first...], can lie `gap` elements apart. */
static bool spans(const vk_tensor *t, const int64_t *order, int first, int64_t gap) {
    if (first == t->shape.rank) return gap == 0;
    int64_t size = t->shape.size[order[first]], stride = t->stride[order[first]];
    if (size == 1) return spans(t, order, first + 1, gap);
    int64_t steps = gap / stride, rest = gap % stride;
    return (steps < size && spans(t, order, first + 1, rest)) ||
           (steps + 1 < size && spans(t, order, first + 1, stride - rest));
}

/* Parts that interleave, as those of a stack do, have overlapping spans but no element in common. */
static bool collide(const vk_tensor *a, const vk_tensor *b) {
    if (!vk_overlaps(a, b)) return false;
    vk_tensor moved = *b;
    moved.data = a->data;
    int64_t order[VK_MAX_RANK];
    vk_memory_order(a, a->shape.rank, order);
    return !vk_same_elements(a, &moved) || spans(a, order, 0, llabs(a->data - b->data) / vk_item_size(a->dtype));
}

static bool write_part(vk_fusion *fusion, fresh_storage *fresh, const vk_tensor *out, int64_t value) {
    VK_EACH (vk_step, step, &fusion->steps) {
        bool earlier_part = step->kind == VK_STEP_STORE && step->view.storage == out->storage;
        if (!vk_require(out->ctx, !earlier_part || !collide(&step->view, out),
                        "cannot be fused: it writes parts that may overlap; join results of one shape"))
            return false;
    }
    fresh->usage = ASSEMBLY;
    return add_step(fusion, &(vk_step){VK_STEP_STORE, out->dtype, .arity = 1, .in = {value}, .view = *out}) >= 0;
}

/* Gives the block back, and leaves `out` with an address that nothing may follow. */
static bool take_memory_from(vk_fusion *fusion, fresh_storage *fresh, vk_tensor *out) {
    vk_storage *stand_in = vk_storage_wrap(out->ctx, out->device, (void *)fusion->next_address);
    if (!stand_in) return false;
    fusion->next_address += (uintptr_t)vk_round_up((int64_t)fresh->bytes, 256);
    stand_in->references++;
    vk_storage_release(out->ctx, out->storage);
    vk_storage_release(out->ctx, fresh->storage);
    fresh->storage = out->storage = stand_in;
    out->data = stand_in->data;
    return true;
}

static bool write_tensor(vk_fusion *fusion, const vk_tensor *out, int64_t value) {
    fresh_storage *fresh = find_fresh(fusion, out);
    if (!vk_require(out->ctx, fresh && fresh->usage != READ,
                    "cannot be fused: it writes to an input; clone that first"))
        return false;
    if (fresh->usage == RESULT) {
        if (!vk_require(out->ctx, vk_same_elements(out, &fresh->layout),
                        "cannot be fused: it writes to part of a result"))
            return false;
    } else {
        bool whole = vk_byte_count(out) == fresh->bytes && out->storage->references == fresh->lone_references;
        if (fresh->usage == ASSEMBLY || !whole) return write_part(fusion, fresh, out, value);
        if (out->device == VK_CUDA && !take_memory_from(fusion, fresh, (vk_tensor *)out)) return false;
        fresh->usage = RESULT;
        fresh->layout = *out;
    }
    fresh->step = value;
    return true;
}

static vk_outcome note_map(const vk_tensor *out, const vk_tensor *const *in, const vk_map_args *args) {
    vk_fusion *fusion = out->ctx->observer.fuse.fusion;
    vk_step op = {VK_STEP_OP, out->dtype, args->compute, args->op, args->arity};
    for (int i = 0; i < args->arity; i++) {
        op.in[i] = vk_is_number(in[i])
                       ? add_step(fusion, &(vk_step){VK_STEP_NUMBER, args->compute, .number = args->number[i]})
                       : read_tensor(fusion, in[i]);
        if (op.in[i] < 0) return VK_FAILED;
    }
    int64_t value = add_step(fusion, &op);
    if (value < 0 || !write_tensor(fusion, out, value)) return VK_FAILED;
    return out->device == VK_CUDA ? VK_DONE : VK_DECLINED;
}

/* Moves the tensors of a result into real memory, and adds the step that fills it. On failure they become empty. */
static bool give_memory(vk_fusion *fusion, const fresh_storage *result) {
    vk_context *ctx = fusion->ctx;
    vk_storage *stand_in = result->storage, *real = vk_storage_new(ctx, VK_CUDA, result->bytes);
    vk_step store = {VK_STEP_STORE, result->layout.dtype, .arity = 1, .in = {result->step}, .view = result->layout};
    store.view.storage = real;
    store.view.data = real ? real->data : NULL;
    bool done = real && add_step(fusion, &store) >= 0;
    /* Handles that were made last come first in the ring. */
    for (vk_tensor *t = ctx->ring.newer; t != &ctx->ring && stand_in->references > 1; t = t->newer) {
        if (t->storage != stand_in) continue;
        if (!done) {
            t->shape = *SHAPE(0);
            continue;
        }
        t->data = (char *)real->data + (t->data - (char *)stand_in->data);
        t->storage = real;
        real->references++;
        stand_in->references--;
    }
    if (real) vk_storage_release(ctx, real);
    return done;
}

static void give_back(vk_list *spare, vk_list borrowed) {
    free(spare->items);
    *spare = (vk_list){borrowed.items, 0, borrowed.capacity};
}

bool vk_fuser_run(vk_fuser *fuser, vk_body body, vk_fuse_compiler compile, void *data) {
    vk_context *ctx = fuser->ctx;
    if (vk_is_fusing(ctx)) return body(data);
    vk_fusion fusion = {ctx, fuser->spare_steps, fuser->spare_fresh, (uintptr_t)1 << 62};
    fuser->spare_steps = fuser->spare_fresh = (vk_list){0};
    ctx->observer.fuse = (struct vk_fuse_hooks){&fusion, note_storage, note_map};
    bool done = body(data), ready = true;
    ctx->observer.fuse = (struct vk_fuse_hooks){0};
    /* Even after an error, a tensor that the function kept must get its values. */
    VK_EACH (fresh_storage, fresh, &fusion.fresh)
        if (fresh->usage == RESULT && fresh->storage->device == VK_CUDA && fresh->storage->references > 1)
            ready &= give_memory(&fusion, fresh);
    ready = ready && vk_launch_steps(fuser, &fusion.steps, compile, data);
    VK_EACH (vk_step, step, &fusion.steps)
        if (step->view.storage) vk_storage_release(ctx, step->view.storage);
    VK_EACH (fresh_storage, fresh, &fusion.fresh) vk_storage_release(ctx, fresh->storage);
    give_back(&fuser->spare_steps, fusion.steps);
    give_back(&fuser->spare_fresh, fusion.fresh);
    return done && ready;
}
