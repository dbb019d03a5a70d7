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

static vk_tensor *index_add(call *c) {
    const vk_tensor *t = tensor_at(c, 1, "t");
    int64_t axis = position_at(c, 2, "axis");
    const vk_tensor *index = tensor_at(c, 3, "index");
    return vk_index_add(t, axis, index, tensor_at(c, 4, "source"));
}

static vk_tensor *scatter_with(call *c, vk_combination combination, bool include_self) {
    const vk_tensor *t = tensor_at(c, 1, "t");
    int64_t axis = position_at(c, 2, "axis");
    const vk_tensor *index = tensor_at(c, 3, "index");
    return vk_scatter(t, axis, index, operand_at(c, 4, "source"), combination, include_self);
}

/* scatter and scatter_add. */
static vk_tensor *scatter(call *c) { return scatter_with(c, (vk_combination)c->entry->variant, true); }

static vk_tensor *scatter_reduce(call *c) {
    static const char *const names[] = {
        [VK_COMBINE_SUM] = "sum", [VK_COMBINE_MAX] = "amax", [VK_COMBINE_MIN] = "amin", NULL};
    vk_combination combination = (vk_combination)choice_at(c, 5, "reduce", names);
    int option = OPTIONS(c, 6, "include_self");
    return scatter_with(c, combination, lua_isnil(c->L, option) || flag_at(c, option, "include_self"));
}

const entry gather_functions[] = {{"gather", 3, through_index},
                                  {"index_select", 3, through_index, .variant = true},
                                  {"one_hot", 3, one_hot},
                                  {"nonzero", 1, nonzero},
                                  {"index_add", 4, index_add},
                                  {"scatter", 4, scatter, .variant = VK_COMBINE_REPLACE},
                                  {"scatter_add", 4, scatter, .variant = VK_COMBINE_SUM},
                                  {"scatter_reduce", 6, scatter_reduce},
                                  {NULL}};
