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

const entry gather_functions[] = {
    {"gather", 3, through_index}, {"index_select", 3, through_index, .variant = true}, {"one_hot", 3, one_hot}, {NULL}};
