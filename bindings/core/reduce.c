/* Reductions: t:sum(), t:sum(axis) or t:sum({axes}), each with options after. */
#include "binding.h"

typedef struct {
    const vk_tensor *t;
    vk_shape axes; /* none means all */
    bool keepdim;
    double setting;
} request;

/* `setting` names a numeric option beside keepdim, or is NULL. */
static request request_of(call *c, const char *setting, double otherwise) {
    lua_State *L = c->L;
    request r = {tensor_at(c, 1, "t"), .setting = otherwise};
    bool options_first = c->given == 2 && lua_istable(L, 2) && lua_rawlen(L, 2) == 0;
    int options = OPTIONS(c, options_first ? 2 : 3, "keepdim", setting);
    r.keepdim = flag_at(c, options, "keepdim");
    if (setting && !lua_isnil(L, options + 1)) r.setting = number_at(c, options + 1, setting);
    if (!options_first && !lua_isnil(L, 2)) r.axes = as_axes(c, shape_at(c, 2, "axis"));
    return r;
}

static const int64_t *axes_of(const request *r) { return r->axes.rank ? r->axes.size : NULL; }

static vk_tensor *reduce(call *c) {
    request r = request_of(c, NULL, 0);
    return vk_reduce((vk_reduction)c->entry->variant, r.t, axes_of(&r), r.axes.rank, r.keepdim);
}

/* var and std. */
static vk_tensor *spread(call *c) {
    request r = request_of(c, "correction", 1);
    return (c->entry->variant ? vk_std : vk_var)(r.t, axes_of(&r), r.axes.rank, r.keepdim, r.setting);
}

static vk_tensor *norm(call *c) {
    request r = request_of(c, "p", 2);
    return vk_norm(r.t, axes_of(&r), r.axes.rank, r.keepdim, r.setting);
}

/* softmax and log_softmax. */
static vk_tensor *softmax(call *c) {
    const vk_tensor *t = tensor_at(c, 1, "t");
    return (c->entry->variant ? vk_log_softmax : vk_softmax)(t, position_at(c, 2, "axis"));
}

const entry reduce_functions[] = {{"sum", 3, reduce, .variant = VK_SUM},
                                  {"mean", 3, reduce, .variant = VK_MEAN},
                                  {"amax", 3, reduce, .variant = VK_AMAX},
                                  {"amin", 3, reduce, .variant = VK_AMIN},
                                  {"argmax", 3, reduce, .variant = VK_ARGMAX},
                                  {"argmin", 3, reduce, .variant = VK_ARGMIN},
                                  {"any", 3, reduce, .variant = VK_ANY},
                                  {"all", 3, reduce, .variant = VK_ALL},
                                  {"var", 3, spread},
                                  {"std", 3, spread, .variant = true},
                                  {"norm", 3, norm},
                                  {"softmax", 2, softmax},
                                  {"log_softmax", 2, softmax, .variant = true},
                                  {NULL}};
