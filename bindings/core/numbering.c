/* Numbering the distinct values among millions, in time that follows their count. */
#include <string.h>

#include "binding.h"

typedef struct {
    int64_t value, number; /* 0 in a free slot */
} slot;

static uint64_t start_of(int64_t value, int bits) {
    uint64_t mixed = (uint64_t)value * 0x9E3779B97F4A7C15u;
    return (mixed ^ mixed >> 32) * 0xD6E8FEB86659FD93u >> (64 - bits);
}

static slot *find(slot *slots, int bits, int64_t value) {
    uint64_t at = start_of(value, bits);
    while (slots[at].number && slots[at].value != value) at = (at + 1) & (((uint64_t)1 << bits) - 1);
    return &slots[at];
}

/* A table of 2^bits slots that holds `met`. */
static vk_tensor *new_table(vk_context *ctx, int bits, const int64_t *met, int64_t count) {
    vk_tensor *table = vk_empty(ctx, &(vk_shape){2, {(int64_t)1 << bits, 2}}, VK_INT64, VK_CPU);
    if (table) memset(vk_data(table), 0, vk_byte_count(table));
    for (int64_t i = 0; table && i < count; i++) *find(vk_data(table), bits, met[i]) = (slot){met[i], i + 1};
    return table;
}

/* number_values(t): its distinct values in the order in which they come, and for each element its value's number. */
static int number_values(call *c) {
    enum { AHEAD = 16 }; /* elements whose slots are on their way from memory */
    handle *distinct = push_handle(c), *numbered = push_handle(c);
    const vk_tensor *t = vk_contiguous(vk_to(tensor_at(c, 1, "t"), VK_INT64, VK_CPU));
    if (!t) return FAILED;
    int64_t length = vk_numel(t), count = 0;
    int bits = 8;
    vk_tensor *room = vk_empty(c->ctx, &(vk_shape){1, {length}}, VK_INT64, VK_CPU);
    vk_tensor *table = room ? new_table(c->ctx, bits, NULL, 0) : NULL;
    if (!table || !adopt(numbered, vk_empty(c->ctx, vk_shape_of(room), VK_INT64, VK_CPU))) return FAILED;
    const int64_t *values = vk_data(t);
    int64_t *met = vk_data(room), *numbers = vk_data(numbered->tensor);
    slot *slots = vk_data(table);
    for (int64_t i = 0; i < length; i++) {
        if (count >> (bits - 1)) {
            vk_free(table);
            table = new_table(c->ctx, ++bits, met, count);
            if (!table) return FAILED;
            slots = vk_data(table);
        }
        if (i + AHEAD < length) __builtin_prefetch(&slots[start_of(values[i + AHEAD], bits)]);
        slot *found = find(slots, bits, values[i]);
        if (!found->number) {
            met[count++] = values[i];
            *found = (slot){values[i], count};
        }
        numbers[i] = found->number;
    }
    return adopt(distinct, vk_narrow(room, 0, 0, count)) ? 2 : FAILED;
}

const entry numbering_functions[] = {{"internal.number_values", 1, .run = number_values}, {NULL}};
