/* Numbering the distinct values among millions, in time that follows their count. */
#include <string.h>

#include "binding.h"

enum { AHEAD = 16 }; /* elements whose data is on its way from memory */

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

/* The argument at `index` as contiguous int64 on the CPU. */
static const vk_tensor *integers_at(call *c, int index) {
    return vk_contiguous(vk_to(tensor_at(c, index, "t"), VK_INT64, VK_CPU));
}

/* number_values(t): its distinct values in the order in which they come, and for each element its value's number. */
static int number_values(call *c) {
    handle *distinct = push_handle(c), *numbered = push_handle(c);
    const vk_tensor *t = integers_at(c, 1);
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

static const char *word_at(call *c, const char *text, size_t size, int64_t span, size_t *length) {
    *length = (size_t)span % LONGEST_SPAN;
    if ((size_t)span / LONGEST_SPAN + *length > size) refuse(c, "a span lies outside the text");
    return text + span / LONGEST_SPAN;
}

/* hash_words(text, spans, seed): a value for each word, which equal words share. */
static vk_tensor *hash_words(call *c) {
    size_t size, length;
    const char *text = string_at(c, 1, "text", &size);
    uint64_t seed = (uint64_t)integer_at(c, 3, "seed");
    const vk_tensor *spans = integers_at(c, 2);
    vk_tensor *hashes = spans ? vk_empty(c->ctx, vk_shape_of(spans), VK_INT64, VK_CPU) : NULL;
    for (int64_t i = 0, count = hashes ? vk_numel(spans) : 0; i < count; i++) {
        const char *word = word_at(c, text, size, ((const int64_t *)vk_data(spans))[i], &length);
        uint64_t hash = seed;
        for (size_t at = 0; at < length; at++) hash = start_of((int64_t)(hash + (uint8_t)word[at] + 1), 64);
        ((uint64_t *)vk_data(hashes))[i] = hash;
    }
    return hashes;
}

/* list_words(text, spans, numbers): the word of each number from number_values; nil if two words share a number. */
static int list_words(call *c) {
    handle *held = push_handle(c);
    size_t size, length, first_length;
    const char *text = string_at(c, 1, "text", &size);
    const vk_tensor *spans = integers_at(c, 2), *numbered = integers_at(c, 3);
    if (!spans || !numbered || !adopt(held, vk_empty(c->ctx, vk_shape_of(spans), VK_INT64, VK_CPU))) return FAILED;
    const int64_t *span = vk_data(spans), *numbers = vk_data(numbered);
    int64_t *firsts = vk_data(held->tensor), count = 0, words = vk_numel(spans);
    if (vk_numel(numbered) != words) refuse(c, "needs a number for each span");
    for (int64_t i = 0; i < words; i++) {
        if (numbers[i] == count + 1) firsts[count++] = span[i];
        if (numbers[i] < 1 || numbers[i] > count) refuse(c, "numbers must count up from 1");
        int64_t later = i + AHEAD < words ? numbers[i + AHEAD] : 0;
        if (later > 0 && later <= count) __builtin_prefetch(text + firsts[later - 1] / LONGEST_SPAN);
        const char *word = word_at(c, text, size, span[i], &length);
        const char *first = word_at(c, text, size, firsts[numbers[i] - 1], &first_length);
        if (length != first_length || memcmp(word, first, length) != 0) return 0;
    }
    lua_newtable(c->L);
    for (int64_t i = 0; i < count; i++) {
        const char *word = word_at(c, text, size, firsts[i], &length);
        lua_pushlstring(c->L, word, length);
        lua_rawseti(c->L, -2, i + 1);
    }
    return 1;
}

const entry numbering_functions[] = {{"internal.number_values", 1, .run = number_values},
                                     {"internal.hash_words", 3, hash_words},
                                     {"internal.list_words", 3, .run = list_words},
                                     {NULL}};
