/* Running sums, sorting and searching. */
#include "binding.h"

static vk_tensor *cumsum(call *c) {
    const vk_tensor *t = tensor_at(c, 1, "t");
    return vk_cumsum(t, position_at(c, 2, "axis"));
}

/* Every sort is stable; the option is there for code that says so. */
static vk_tensor *argsort(call *c) {
    const vk_tensor *t = tensor_at(c, 1, "t");
    bool options_first = c->given == 2 && lua_istable(c->L, 2);
    int options = OPTIONS(c, options_first ? 2 : 3, "descending", "stable");
    int64_t axis = options_first || lua_isnil(c->L, 2) ? -1 : position_at(c, 2, "axis");
    flag_at(c, options + 1, "stable");
    return vk_argsort(t, axis, flag_at(c, options, "descending"));
}

static vk_tensor *partial_argsort(call *c) {
    const vk_tensor *t = tensor_at(c, 1, "t");
    int64_t axis = position_at(c, 2, "axis"), count = integer_at(c, 3, "k");
    return vk_partial_argsort(t, axis, count, lua_toboolean(c->L, 4));
}

static vk_tensor *searchsorted(call *c) {
    const vk_tensor *sorted = tensor_at(c, 1, "sorted"), *values = operand_at(c, 2, "values");
    return vk_searchsorted(sorted, values, flag_at(c, OPTIONS(c, 3, "right"), "right"));
}

const entry sort_functions[] = {{"cumsum", 2, cumsum},
                                {"argsort", 3, argsort},
                                {"internal.partial_argsort:topk", 4, partial_argsort},
                                {"searchsorted", 3, searchsorted},
                                {NULL}};
