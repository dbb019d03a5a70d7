/* Reductions: t:sum(), t:sum(axis) or t:sum({axes}), each with options after. An entry's variant is the reduction. */
#include "binding.h"

static vk_tensor *reduce(call *c) {
    lua_State *L = c->L;
    const vk_tensor *t = tensor_at(c, 1, "t");
    bool options_first = c->given == 2 && lua_istable(L, 2) && lua_rawlen(L, 2) == 0;
    bool keepdim = flag_at(c, OPTIONS(c, options_first ? 2 : 3, "keepdim"), "keepdim");
    bool over_all = options_first || lua_isnil(L, 2);
    vk_shape axes = over_all ? (vk_shape){0} : as_axes(c, shape_at(c, 2, "axis"));
    return vk_reduce((vk_reduction)c->entry->variant, t, axes.rank ? axes.size : NULL, axes.rank, keepdim);
}

static vk_tensor *softmax(call *c) {
    const vk_tensor *t = tensor_at(c, 1, "t");
    return vk_softmax(t, position_at(c, 2, "axis"));
}

const entry reduce_functions[] = {{"sum", 3, reduce, .variant = VK_SUM},
                                  {"mean", 3, reduce, .variant = VK_MEAN},
                                  {"amax", 3, reduce, .variant = VK_AMAX},
                                  {"amin", 3, reduce, .variant = VK_AMIN},
                                  {"argmax", 3, reduce, .variant = VK_ARGMAX},
                                  {"argmin", 3, reduce, .variant = VK_ARGMIN},
                                  {"any", 3, reduce, .variant = VK_ANY},
                                  {"all", 3, reduce, .variant = VK_ALL},
                                  {"softmax", 2, softmax},
                                  {NULL}};
