/* Reading and writing through index tensors. */
#include "binding.h"

/* gather and index_select. */
static vk_tensor *through_index(call *c) {
    const vk_tensor *t = tensor_at(c, 1, "t");
    int64_t axis = position_at(c, 2, "axis");
    return (c->entry->variant ? vk_index_select : vk_gather)(t, axis, tensor_at(c, 3, "index"));
}

static vk_tensor *one_hot(call *c) {
    const vk_tensor *index = tensor_at(c, 1, "index");
    lua_Integer classes = integer_at(c, 2, "classes");
    return vk_one_hot(index, classes, dtype_at(c, OPTIONS(c, 3, "dtype"), VK_INT64));
}

static vk_tensor *nonzero(call *c) { return vk_nonzero(tensor_at(c, 1, "t")); }

typedef struct {
    const vk_tensor *t;
    int64_t axis;
    const vk_tensor *index, *source;
    vk_combination combination;
    bool include_self;
} writing;

/* The variants of the ops that write, beside the combinations. */
enum { INDEX_ADD = -1, CHOSEN = -2 };

static writing writing_of(call *c) {
    static const char *const names[] = {
        [VK_COMBINE_SUM] = "sum", [VK_COMBINE_MAX] = "amax", [VK_COMBINE_MIN] = "amin", NULL};
    int variant = c->entry->variant;
    writing w = {.include_self = true};
    if (variant == CHOSEN) {
        variant = choice_at(c, 5, "reduce", names);
        int option = OPTIONS(c, 6, "include_self");
        w.include_self = lua_isnil(c->L, option) || flag_at(c, option, "include_self");
    }
    if (variant != INDEX_ADD) w.combination = (vk_combination)variant;
    w.t = tensor_at(c, 1, "t");
    w.axis = position_at(c, 2, "axis");
    w.index = tensor_at(c, 3, "index");
    w.source = (variant == INDEX_ADD ? tensor_at : operand_at)(c, 4, "source");
    return w;
}

static vk_tensor *write_to_copy(call *c) {
    writing w = writing_of(c);
    return c->entry->variant == INDEX_ADD ? vk_index_add(w.t, w.axis, w.index, w.source)
                                          : vk_scatter(w.t, w.axis, w.index, w.source, w.combination, w.include_self);
}

static int write_in_place(call *c) {
    writing w = writing_of(c);
    bool done = c->entry->variant == INDEX_ADD
                    ? vk_index_add_into(w.t, w.axis, w.index, w.source)
                    : vk_scatter_into(w.t, w.axis, w.index, w.source, w.combination, w.include_self);
    if (!done) return FAILED;
    lua_pushvalue(c->L, 1);
    return 1;
}

const entry gather_functions[] = {{"gather", 3, through_index},
                                  {"index_select", 3, through_index, .variant = true},
                                  {"one_hot", 3, one_hot},
                                  {"nonzero", 1, nonzero},
                                  {"index_add", 4, write_to_copy, .variant = INDEX_ADD},
                                  {"scatter", 4, write_to_copy, .variant = VK_COMBINE_REPLACE},
                                  {"scatter_add", 4, write_to_copy, .variant = VK_COMBINE_SUM},
                                  {"scatter_reduce", 6, write_to_copy, .variant = CHOSEN},
                                  {"index_add_", 4, .run = write_in_place, .variant = INDEX_ADD},
                                  {"scatter_", 4, .run = write_in_place, .variant = VK_COMBINE_REPLACE},
                                  {"scatter_add_", 4, .run = write_in_place, .variant = VK_COMBINE_SUM},
                                  {"scatter_reduce_", 6, .run = write_in_place, .variant = CHOSEN},
                                  {NULL}};
