/* Tensors made from a shape or a rule. */
#include "binding.h"

static const vk_tensor *plain_number_at(call *c, int index, const char *name) {
    if (!lua_isboolean(c->L, index)) number_at(c, index, name);
    return operand_at(c, index, name);
}

/* zeros and ones. */
static vk_tensor *constant(call *c) {
    vk_shape shape;
    placement to = shape_and_placement(c, &shape);
    return vk_full(vk_whole(c->ctx, c->entry->variant), &shape, to.dtype, to.device);
}

static vk_tensor *full(call *c) {
    vk_shape shape = shape_at(c, 1, "shape");
    placement to = placement_at(c, 3, lua_isboolean(c->L, 2) ? VK_BOOL : VK_FLOAT32);
    return vk_full(plain_number_at(c, 2, "value"), &shape, to.dtype, to.device);
}

static vk_tensor *arange(call *c) {
    lua_State *L = c->L;
    const vk_tensor *first = plain_number_at(c, 1, "first"), *last = plain_number_at(c, 2, "last");
    bool has_step = c->given > 3 || !(lua_isnil(L, 3) || lua_istable(L, 3));
    bool whole = lua_isinteger(L, 1) && lua_isinteger(L, 2) && (!has_step || lua_isinteger(L, 3));
    const vk_tensor *step = has_step ? plain_number_at(c, 3, "step") : vk_whole(c->ctx, 1);
    placement to = placement_at(c, 3 + has_step, whole ? VK_INT64 : VK_FLOAT32);
    return vk_arange(first, last, step, to.dtype, to.device);
}

static vk_tensor *linspace(call *c) {
    lua_Number first = number_at(c, 1, "first"), last = number_at(c, 2, "last");
    lua_Integer count = integer_at(c, 3, "count");
    placement to = placement_at(c, 4, VK_FLOAT32);
    return vk_linspace(c->ctx, first, last, count, to.dtype, to.device);
}

static vk_tensor *eye(call *c) {
    lua_Integer size = integer_at(c, 1, "size");
    placement to = placement_at(c, 2, VK_FLOAT32);
    return vk_eye(c->ctx, size, to.dtype, to.device);
}

/* rand and randn. */
static vk_tensor *random_reals(call *c) {
    vk_shape shape;
    placement to = shape_and_placement(c, &shape);
    return (c->entry->variant ? vk_randn : vk_rand)(c->ctx, &shape, to.dtype, to.device);
}

static vk_tensor *randint(call *c) {
    lua_Integer low = integer_at(c, 1, "low"), high = integer_at(c, 2, "high");
    vk_shape shape = shape_at(c, 3, "shape");
    placement to = placement_at(c, 4, VK_INT64);
    return vk_randint(c->ctx, low, high, &shape, to.dtype, to.device);
}

const entry generate_functions[] = {{"zeros", VK_MAX_RANK + 1, constant, .variant = 0},
                                    {"ones", VK_MAX_RANK + 1, constant, .variant = 1},
                                    {"full", 3, full},
                                    {"arange", 4, arange},
                                    {"linspace", 4, linspace},
                                    {"eye", 2, eye},
                                    {"rand", VK_MAX_RANK + 1, random_reals},
                                    {"randn", VK_MAX_RANK + 1, random_reals, .variant = true},
                                    {"randint", 4, randint},
                                    {NULL}};
