/* Capture. A body runs twice. The rehearsal is real, so that whatever it sets up on first use is sound and stays out of
 * the graph; its writes to older tensors are undone. On CUDA the second run is recorded. */
#include <stdlib.h>
#include <string.h>

#include "workbench.h"

struct vk_capture {
    vk_context *ctx;
    void *recording;   /* NULL on the CPU */
    vk_list arguments; /* each list holds a reference to each of its vk_storage */
    vk_list retained;  /* older storage that the graph uses */
    vk_list blocks;    /* the private pool: a block is free while this is its only reference */
};

typedef enum { REHEARSAL, RECORDING, CPU_REPLAY } pass;

typedef struct {
    vk_storage *storage;
    bool used;
} older_storage;

typedef struct {
    vk_tensor *place, *saved;
} older_write;

typedef struct vk_trial {
    vk_capture *capture;
    pass pass;
    bool used_gpu;
    vk_list older;  /* all the storage there was when the pass began, by address */
    vk_list writes; /* in order */
} vk_trial;

static bool hold(vk_context *ctx, vk_list *list, vk_storage *storage) {
    vk_storage **place = VK_APPEND(ctx, list, vk_storage *);
    if (!place) return false;
    *place = storage;
    storage->references++;
    return true;
}

static void let_go(vk_context *ctx, vk_list *list) {
    VK_EACH (vk_storage *, held, list) vk_storage_release(ctx, *held);
    free(list->items);
}

/* ---- Storage that is older than the pass ---- */

/* A host's own memory has no known extent and is never pooled, so no address is looked up in it. */
static uintptr_t start_of(const vk_storage *storage) { return storage->size_class < 0 ? 0 : (uintptr_t)storage->data; }

static int by_address(const void *first, const void *second) {
    const vk_storage *a = ((const older_storage *)first)->storage, *b = ((const older_storage *)second)->storage;
    if (start_of(a) != start_of(b)) return start_of(a) < start_of(b) ? -1 : 1;
    return ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b);
}

static int holds_address(const void *address, const void *candidate) {
    const vk_storage *storage = ((const older_storage *)candidate)->storage;
    uintptr_t at = (uintptr_t)(*(char *const *)address);
    return at < start_of(storage) ? -1 : !start_of(storage) || at - start_of(storage) >= storage->bytes;
}

static older_storage *find_older(const vk_trial *trial, const void *key, int (*compare)(const void *, const void *)) {
    size_t count = (size_t)trial->older.count;
    return count ? bsearch(key, trial->older.items, count, sizeof(older_storage), compare) : NULL;
}

static bool list_older(vk_trial *trial) {
    vk_context *ctx = trial->capture->ctx;
    for (const vk_tensor *t = ctx->ring.newer; t != &ctx->ring; t = t->newer) {
        if (!t->storage) continue;
        older_storage *entry = VK_APPEND(ctx, &trial->older, older_storage);
        if (!entry) return false;
        entry->storage = t->storage;
        t->storage->references++;
    }
    if (trial->older.count) qsort(trial->older.items, (size_t)trial->older.count, sizeof(older_storage), by_address);
    return true;
}

/* ---- The observer's hooks ---- */

static bool is_wrapped_on_cpu(const vk_context *ctx, char *address) {
    for (const vk_tensor *t = ctx->ring.newer; t != &ctx->ring; t = t->newer)
        if (t->storage && t->device == VK_CPU && t->storage->size_class < 0 &&
            vk_overlaps(t, &(vk_tensor){.storage = t->storage, .data = address, .dtype = VK_UINT8}))
            return true;
    return false;
}

/* Any word of a kernel's arguments that points into older storage counts as a use of it. That needs no list of
 * pointers for each kernel, and finds the weights inside layers and graphs too. */
static bool note_use(vk_context *ctx, vk_device device, const void *words, size_t bytes) {
    vk_trial *trial = ctx->observer.capture.trial;
    trial->used_gpu |= device == VK_CUDA;
    for (size_t at = 0; trial->pass == RECORDING && at + sizeof(char *) <= bytes; at += sizeof(char *)) {
        char *address;
        memcpy(&address, (const char *)words + at, sizeof address);
        older_storage *found = find_older(trial, &address, holds_address);
        if (found && found->storage->device != device) continue;
        /* The graph would not see later changes to it. */
        if (device == VK_CPU && (found || is_wrapped_on_cpu(ctx, address)))
            return vk_refuse(ctx, "a capture on cuda cannot use a tensor from outside it that is on cpu");
        if (!found || found->used) continue;
        if (!hold(ctx, &trial->capture->retained, found->storage)) return false;
        found->used = true;
    }
    return true;
}

bool vk_same_elements(const vk_tensor *a, const vk_tensor *b) {
    return a->data == b->data && a->dtype == b->dtype && vk_same_shape(&a->shape, &b->shape) &&
           memcmp(a->stride, b->stride, (size_t)a->shape.rank * sizeof *a->stride) == 0;
}

static bool save(older_write *write) {
    write->saved = vk_keep(vk_clone(write->place));
    return write->saved != NULL;
}

static bool note_write(const vk_tensor *t) {
    vk_trial *trial = t->ctx->observer.capture.trial;
    VK_EACH (vk_storage *, argument, &trial->capture->arguments)
        if (!vk_require(t->ctx, *argument != t->storage,
                        "cannot write to an argument inside vk.capture; clone it first"))
            return false;
    if (!find_older(trial, &(older_storage){t->storage}, by_address)) return true;
    VK_EACH (older_write, earlier, &trial->writes)
        if (vk_same_elements(earlier->place, t)) return true;
    older_write write = {vk_keep(vk_alias(t))};
    bool ready = write.place && (trial->pass == RECORDING || save(&write));
    older_write *entry = ready ? VK_APPEND(t->ctx, &trial->writes, older_write) : NULL;
    if (entry) {
        *entry = write;
        return true;
    }
    vk_free(write.place);
    vk_free(write.saved);
    return false;
}

static vk_storage *recorded_storage(vk_context *ctx, size_t bytes) {
    vk_list *blocks = &ctx->observer.capture.trial->capture->blocks;
    vk_storage *best = NULL;
    VK_EACH (vk_storage *, block, blocks) {
        bool fits = (*block)->references == 1 && (*block)->bytes >= bytes && (*block)->bytes / 2 <= bytes;
        if (fits && (!best || (*block)->bytes < best->bytes)) best = *block;
    }
    if (best) {
        best->references++;
        return best;
    }
    vk_storage *fresh = vk_pooled_storage(ctx, VK_CUDA, bytes);
    if (!fresh || hold(ctx, blocks, fresh)) return fresh;
    vk_storage_release(ctx, fresh);
    return NULL;
}

/* ---- The passes ---- */

static bool run_body(vk_trial *trial, vk_body body, void *data) {
    vk_context *ctx = trial->capture->ctx;
    ctx->observer.capture =
        (struct vk_capture_hooks){trial, note_use, note_write, trial->pass == RECORDING ? recorded_storage : NULL};
    bool done = body(data);
    ctx->observer.capture = (struct vk_capture_hooks){0};
    return done;
}

/* Undoes the writes, the last first, as views may overlap. */
static bool finish(vk_trial *trial) {
    bool restored = true;
    for (older_write *writes = trial->writes.items; trial->writes.count > 0;) {
        older_write *write = &writes[--trial->writes.count];
        if (write->saved) restored &= vk_copy(write->place, write->saved);
        vk_free(write->place);
        vk_free(write->saved);
    }
    VK_EACH (older_storage, entry, &trial->older) vk_storage_release(trial->capture->ctx, entry->storage);
    free(trial->older.items);
    free(trial->writes.items);
    return restored;
}

static bool launch(const vk_capture *capture) {
    const vk_tensor nothing = {.ctx = capture->ctx, .device = VK_CUDA};
    return vk_run_replay(&nothing, &(vk_replay_args){capture->recording}) == VK_DONE;
}

static bool record(vk_capture *capture, vk_body body, void *data) {
    vk_context *ctx = capture->ctx;
    const vk_device_state *gpu = &ctx->devices[VK_CUDA];
    vk_trial trial = {capture, RECORDING};
    bool done = vk_synchronize(ctx) && list_older(&trial) &&
                vk_device_ok(ctx, VK_CUDA, gpu->backend->begin_recording(gpu->queue));
    if (done) {
        done = run_body(&trial, body, data);
        const char *error = gpu->backend->end_recording(gpu->queue, &capture->recording);
        done = done && vk_device_ok(ctx, VK_CUDA, error);
    }
    /* One launch gives values to any tensor that the body kept, and takes the first launch's cost. */
    VK_EACH (older_write, write, &trial.writes) done = done && save(write);
    done = done && launch(capture);
    return finish(&trial) && done;
}

vk_capture *vk_capture_new(vk_context *ctx, vk_body body, void *data, const vk_tensor *const *arguments,
                           int64_t count) {
    vk_capture *capture = vk_check_eager(ctx, "another capture") ? vk_host_allocate(ctx, sizeof *capture) : NULL;
    if (!capture) return NULL;
    *capture = (vk_capture){ctx};
    vk_trial rehearsal = {capture, REHEARSAL};
    bool done = true;
    for (int64_t i = 0; done && i < count; i++)
        done = arguments[i] && hold(ctx, &capture->arguments, arguments[i]->storage);
    done = done && list_older(&rehearsal) && run_body(&rehearsal, body, data);
    done = finish(&rehearsal) && done;
    if (done && (!rehearsal.used_gpu || record(capture, body, data))) return capture;
    vk_capture_free(capture);
    return NULL;
}

bool vk_capture_run(vk_capture *capture, vk_body body, void *data) {
    if (!vk_check_eager(capture->ctx, "a captured function")) return false;
    return capture->recording ? launch(capture) : run_body(&(vk_trial){capture, CPU_REPLAY}, body, data);
}

void vk_capture_free(vk_capture *capture) {
    if (!capture) return;
    vk_context *ctx = capture->ctx;
    const vk_device_state *gpu = &ctx->devices[VK_CUDA];
    if (capture->recording) gpu->backend->drop_recording(gpu->queue, capture->recording);
    let_go(ctx, &capture->arguments);
    let_go(ctx, &capture->retained);
    let_go(ctx, &capture->blocks);
    free(capture);
}
