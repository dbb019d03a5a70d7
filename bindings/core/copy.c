/* Copies, conversions and joins. */
#include <string.h>

#include "binding.h"

static vk_tensor *clone(call *c) { return vk_clone(tensor_at(c, 1, "t")); }

/* t:to("cuda"), t:to("float16"), both in either order, or {dtype =, device =}. */
static vk_tensor *to(call *c) {
    const vk_tensor *t = tensor_at(c, 1, "t");
    vk_dtype dtype = vk_dtype_of(t);
    vk_device device = vk_device_of(t);
    if (lua_istable(c->L, 2) && c->given == 2) {
        int options = OPTIONS(c, 2, "dtype", "device");
        return vk_to(t, dtype_at(c, options, dtype), named_device_at(c, options + 1, device));
    }
    const char *names[VK_DTYPE_COUNT + VK_DEVICE_COUNT + 1] = {0};
    for (vk_dtype i = 0; i < VK_DTYPE_COUNT; i++) names[i] = vk_dtype_name(i);
    for (vk_device i = 0; i < VK_DEVICE_COUNT; i++) names[VK_DTYPE_COUNT + i] = vk_device_name(i);
    for (int index = 2; index == 2 || (index == 3 && !lua_isnil(c->L, 3)); index++) {
        bool names_card = lua_type(c->L, index) == LUA_TSTRING && strncmp(lua_tostring(c->L, index), "cuda:", 5) == 0;
        int choice = names_card ? VK_DTYPE_COUNT : choice_at(c, index, "the target", names);
        if (choice < VK_DTYPE_COUNT) dtype = (vk_dtype)choice;
        else device = named_device_at(c, index, device);
    }
    return vk_to(t, dtype, device);
}

/* copy_ and fill_. */
static int overwrite(call *c) {
    const vk_tensor *t = tensor_at(c, 1, "t");
    bool filling = c->entry->variant;
    if (filling && !lua_isboolean(c->L, 2)) number_at(c, 2, "value");
    if (!vk_copy(t, filling ? operand_at(c, 2, "value") : tensor_at(c, 2, "source"))) return FAILED;
    lua_settop(c->L, 1);
    return 1;
}

/* cat and stack. */
static vk_tensor *join(call *c) {
    lua_State *L = c->L;
    size_t count = lua_istable(L, 1) ? lua_rawlen(L, 1) : 0;
    if (!count)
        refuse(c, "needs a list of at least one tensor, got %s", lua_istable(L, 1) ? "an empty list" : describe(c, 1));
    int64_t axis = lua_isnil(L, 2) ? 0 : position_at(c, 2, "axis");
    const vk_tensor **parts = lua_newuserdatauv(L, count * sizeof(vk_tensor *), 0);
    for (size_t i = 0; i < count; i++, lua_pop(L, 1)) {
        lua_rawgeti(L, 1, (lua_Integer)i + 1);
        parts[i] = tensor_at(c, -1, "every entry");
    }
    return (c->entry->variant ? vk_stack : vk_cat)(parts, (int64_t)count, axis);
}

const entry copy_functions[] = {{"clone", 1, clone},
                                {"to", 3, to},
                                {"copy_", 2, .run = overwrite},
                                {"fill_", 2, .run = overwrite, .variant = true},
                                {"cat", 2, join},
                                {"stack", 2, join, .variant = true},
                                {NULL}};
