/* Storage, pooled by size class in front of each back end's allocator. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core.h"

/* AddressSanitizer would otherwise take a pooled block, and the slack at a block's end, for memory in use. */
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, bytes) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(start, bytes) ((void)0)
#endif

enum { SMALLEST_BLOCK = 256, STEP_BITS = 3, STEPS = 1 << STEP_BITS };

/* Eight classes to each doubling, so a block wastes at most an eighth. */
static int class_of(size_t bytes) {
    size_t last = (bytes < SMALLEST_BLOCK ? SMALLEST_BLOCK : bytes) - 1;
    int shift = 63 - __builtin_clzll(last) - STEP_BITS;
    return shift * STEPS + (int)(last >> shift) - STEPS;
}

static size_t class_bytes(int size_class) { return (size_t)(size_class % STEPS + STEPS + 1) << (size_class / STEPS); }

typedef struct {
    char text[32];
} size_text;

static size_text format_size(size_t bytes) {
    static const char *const units[] = {"bytes", "KiB", "MiB", "GiB", "TiB"};
    double amount = (double)bytes;
    int unit = 0;
    for (; amount >= 1024 && unit < 4; unit++) amount /= 1024;
    size_text size;
    snprintf(size.text, sizeof size.text, "%.4g %s", amount, units[unit]);
    return size;
}

static void *out_of_memory(vk_context *ctx, vk_device device, size_t bytes) {
    const vk_memory_stats *stats = &ctx->devices[device].pool.stats;
    return vk_fail(ctx, VK_OUT_OF_MEMORY, "out of memory on %s: %s needed, %s live, limit %s", vk_device_name(device),
                   format_size(bytes).text, format_size(stats->live).text, format_size(stats->limit).text);
}

static bool told_to_fail(vk_context *ctx) {
    if (!ctx->allocations_to_failure || --ctx->allocations_to_failure) return false;
    ctx->allocations_to_failure = ctx->keep_failing;
    return true;
}

int64_t vk_fail_allocation(vk_context *ctx, int64_t nth, bool keep_failing) {
    int64_t left = ctx->allocations_to_failure;
    ctx->allocations_to_failure = nth;
    ctx->keep_failing = keep_failing;
    return left;
}

bool vk_poison_allocations(vk_context *ctx, bool poison) {
    bool previous = ctx->poison;
    ctx->poison = poison;
    return previous;
}

void *vk_host_allocate(vk_context *ctx, size_t bytes) {
    void *block = told_to_fail(ctx) ? NULL : malloc(bytes);
    return block ? block : out_of_memory(ctx, VK_CPU, bytes);
}

void *vk_list_append(vk_context *ctx, vk_list *list, size_t item_size) {
    if (list->count == list->capacity) {
        int64_t capacity = 2 * list->capacity + 16;
        void *items = told_to_fail(ctx) ? NULL : realloc(list->items, (size_t)capacity * item_size);
        if (!items) return out_of_memory(ctx, VK_CPU, (size_t)capacity * item_size);
        list->items = items;
        list->capacity = capacity;
    }
    return memset((char *)list->items + (size_t)list->count++ * item_size, 0, item_size);
}

static void release_free_blocks(vk_device_state *state) {
    for (int size_class = 0; size_class < VK_SIZE_CLASSES; size_class++) {
        vk_storage **first = &state->pool.free_blocks[size_class];
        while (*first) {
            vk_storage *block = *first;
            *first = block->next_free;
            state->backend->release(state->queue, block->data);
            state->pool.stats.reserved -= class_bytes(size_class);
            free(block);
        }
    }
}

/* Shapes that keep changing would otherwise leave a block in every class. */
static bool hoards(const vk_pool *pool, size_t more) {
    size_t reserved = pool->stats.reserved + more;
    size_t needed = pool->stats.live + more > pool->high_water ? pool->stats.live + more : pool->high_water;
    return reserved > pool->stats.limit || reserved / 4 > needed + ((size_t)64 << 20);
}

static vk_storage *take_free_block(vk_pool *pool, size_t bytes) {
    vk_storage **link = &pool->free_blocks[class_of(bytes)];
    while (pool->exact && *link && (*link)->bytes != bytes) link = &(*link)->next_free;
    vk_storage *block = *link;
    if (block) *link = block->next_free;
    return block;
}

static vk_storage *new_block(vk_context *ctx, vk_device device, size_t needed) {
    vk_device_state *state = &ctx->devices[device];
    int size_class = class_of(needed);
    size_t bytes = state->pool.exact && needed ? needed : class_bytes(size_class);
    vk_storage *block = malloc(sizeof *block);
    if (!block) return NULL;
    if (hoards(&state->pool, bytes)) release_free_blocks(state);
    void *data = state->backend->allocate(state->queue, bytes);
    if (!data) {
        release_free_blocks(state);
        data = state->backend->allocate(state->queue, bytes);
    }
    if (!data) {
        free(block);
        return NULL;
    }
    state->pool.stats.reserved += class_bytes(size_class);
    state->pool.stats.system_allocations++;
    if (device == VK_CPU) ASAN_POISON_MEMORY_REGION(data, bytes);
    *block = (vk_storage){.data = data, .size_class = size_class, .device = device};
    return block;
}

vk_storage *vk_pooled_storage(vk_context *ctx, vk_device device, size_t bytes) {
    vk_device_state *state = vk_open_device(ctx, device);
    if (!state) return NULL;
    vk_pool *pool = &state->pool;
    if (pool->stats.live + bytes > pool->stats.limit || told_to_fail(ctx)) return out_of_memory(ctx, device, bytes);
    vk_storage *block = take_free_block(pool, bytes);
    if (!block) block = new_block(ctx, device, bytes);
    if (!block) {
        /* A device that has failed refuses allocations too; that must not read as a lack of memory. */
        const char *error = vk_is_recording(ctx) ? NULL : state->backend->synchronize(state->queue);
        if (error) vk_device_ok(ctx, device, error);
        return error ? NULL : out_of_memory(ctx, device, bytes);
    }
    if (device == VK_CPU) ASAN_UNPOISON_MEMORY_REGION(block->data, bytes);
    block->bytes = bytes;
    block->references = 1;
    pool->stats.live += bytes;
    if (pool->stats.live > pool->stats.peak) pool->stats.peak = pool->stats.live;
    if (pool->stats.live > pool->high_water) pool->high_water = pool->stats.live;
    return block;
}

vk_storage *vk_storage_new(vk_context *ctx, vk_device device, size_t bytes) {
    const vk_observer *observer = &ctx->observer;
    bool recorded = device == VK_CUDA && vk_is_recording(ctx);
    vk_storage *storage =
        recorded ? observer->capture.recorded_storage(ctx, bytes) : vk_pooled_storage(ctx, device, bytes);
    const vk_device_state *state = &ctx->devices[device];
    if (storage && ctx->poison) state->backend->poison(state->queue, storage->data, bytes);
    if (!storage || !observer->fuse.storage || observer->fuse.storage(ctx, storage, bytes)) return storage;
    vk_storage_release(ctx, storage);
    return NULL;
}

vk_storage *vk_storage_wrap(vk_context *ctx, vk_device device, void *data) {
    if (!vk_open_device(ctx, device)) return NULL;
    vk_storage *storage = vk_host_allocate(ctx, sizeof *storage);
    if (!storage) return NULL;
    *storage = (vk_storage){.data = data, .size_class = -1, .device = device, .references = 1};
    return storage;
}

void vk_storage_release(vk_context *ctx, vk_storage *storage) {
    if (--storage->references > 0) return;
    if (storage->size_class < 0) {
        free(storage);
        return;
    }
    vk_pool *pool = &ctx->devices[storage->device].pool;
    if (storage->device == VK_CPU) ASAN_POISON_MEMORY_REGION(storage->data, storage->bytes);
    pool->stats.live -= storage->bytes;
    storage->next_free = pool->free_blocks[storage->size_class];
    pool->free_blocks[storage->size_class] = storage;
}

/* CUDA hands memory back to the driver at the next wait. A failure shows again at the next use of the device. */
void vk_memory_trim(vk_context *ctx, vk_device device) {
    vk_device_state *state = &ctx->devices[device];
    release_free_blocks(state);
    if (state->backend && !vk_is_recording(ctx)) state->backend->synchronize(state->queue);
}

void vk_fail_for_room(vk_context *ctx, vk_device device) {
    vk_memory_trim(ctx, device);
    const vk_memory_stats *stats = &ctx->devices[device].pool.stats;
    vk_fail(ctx, VK_OUT_OF_MEMORY, "out of memory on %s: no room for its own code and buffers, %s live, limit %s",
            vk_device_name(device), format_size(stats->live).text, format_size(stats->limit).text);
}

vk_memory_stats vk_memory(const vk_context *ctx, vk_device device) { return ctx->devices[device].pool.stats; }

/* Linux grants more than it has and kills the process later, so there is always a limit once a device is open. */
void vk_memory_limit(vk_context *ctx, vk_device device, size_t bytes) {
    vk_device_state *state = &ctx->devices[device];
    if (!bytes) bytes = state->backend ? state->backend->capacity(state->queue) : SIZE_MAX;
    vk_memory_stats *stats = &state->pool.stats;
    stats->limit = bytes;
    if (stats->reserved > bytes) vk_memory_trim(ctx, device);
}

void vk_memory_reset_peak(vk_context *ctx, vk_device device) {
    vk_memory_stats *stats = &ctx->devices[device].pool.stats;
    stats->peak = stats->live;
}
