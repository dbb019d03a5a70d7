/* Reading Lua values as arguments. Nothing here allocates in Lua, except to raise. */
#include <string.h>

#include "binding.h"

const char *describe(call *c, int index) {
    lua_State *L = c->L;
    index = lua_absindex(L, index);
    if (lua_type(L, index) == LUA_TNUMBER) return luaL_tolstring(L, index, NULL);
    if (lua_type(L, index) == LUA_TSTRING && lua_rawlen(L, index) <= 40)
        return lua_pushfstring(L, "'%s'", lua_tostring(L, index));
    if (to_handle(c, index)) return "a tensor";
    return lua_isnil(L, index) ? "nil" : lua_pushfstring(L, "a %s", luaL_typename(L, index));
}

lua_Integer integer_at(call *c, int index, const char *name) {
    int exact = 0;
    lua_Integer value = lua_type(c->L, index) == LUA_TNUMBER ? lua_tointegerx(c->L, index, &exact) : 0;
    if (!exact) refuse(c, "%s must be an integer, got %s", name, describe(c, index));
    return value;
}

lua_Number number_at(call *c, int index, const char *name) {
    if (lua_type(c->L, index) != LUA_TNUMBER) refuse(c, "%s must be a number, got %s", name, describe(c, index));
    return lua_tonumber(c->L, index);
}

const char *string_at(call *c, int index, const char *name, size_t *length) {
    if (lua_type(c->L, index) != LUA_TSTRING) refuse(c, "%s must be a string, got %s", name, describe(c, index));
    return lua_tolstring(c->L, index, length);
}

const char *path_at(call *c, int index) {
    size_t length;
    const char *path = string_at(c, index, "path", &length);
    if (strlen(path) != length) refuse(c, "path must not hold a NUL byte");
    return path;
}

bool flag_at(call *c, int index, const char *name) {
    if (!lua_isnil(c->L, index) && !lua_isboolean(c->L, index))
        refuse(c, "%s must be true or false, got %s", name, describe(c, index));
    return lua_toboolean(c->L, index);
}

static int find(lua_State *L, int index, const char *const *words) {
    size_t length;
    const char *text = lua_type(L, index) == LUA_TSTRING ? lua_tolstring(L, index, &length) : NULL;
    for (int i = 0; text && words[i]; i++)
        if (strlen(words[i]) == length && memcmp(words[i], text, length) == 0) return i;
    return -1;
}

static const char *push_list(lua_State *L, const char *const *words) {
    lua_pushstring(L, words[0]);
    for (int i = 1; words[i]; i++) {
        lua_pushfstring(L, words[i + 1] ? ", %s" : " or %s", words[i]);
        lua_concat(L, 2);
    }
    return lua_tostring(L, -1);
}

int choice_at(call *c, int index, const char *name, const char *const *choices) {
    int found = find(c->L, index, choices);
    if (found >= 0) return found;
    const char *got = describe(c, index);
    refuse(c, "%s must be %s, got %s", name, push_list(c->L, choices), got);
}

static int64_t from_one(call *c, lua_Integer position, const char *name) {
    if (position == 0) refuse(c, "%s counts from 1, or from -1 at the end, got 0", name);
    return position > 0 ? position - 1 : position;
}

int64_t position_at(call *c, int index, const char *name) { return from_one(c, integer_at(c, index, name), name); }

vk_shape as_axes(call *c, vk_shape axes) {
    for (int i = 0; i < axes.rank; i++) axes.size[i] = from_one(c, axes.size[i], "an axis");
    return axes;
}

vk_shape shape_at(call *c, int index, const char *name) {
    lua_State *L = c->L;
    if (lua_type(L, index) == LUA_TNUMBER) return (vk_shape){1, {integer_at(c, index, name)}};
    if (!lua_istable(L, index)) refuse(c, "%s must be a list of integers, got %s", name, describe(c, index));
    lua_Unsigned count = 0;
    for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1)) count++;
    if (count > VK_MAX_RANK)
        refuse(c, "%s must have at most %d entries, got %I", name, VK_MAX_RANK, (lua_Integer)count);
    vk_shape shape = {.rank = (int)count};
    for (int axis = 0; axis < shape.rank; axis++) {
        int exact = 0;
        if (lua_rawgeti(L, index, axis + 1) == LUA_TNUMBER) shape.size[axis] = lua_tointegerx(L, -1, &exact);
        if (!exact) refuse(c, "%s must be a list of integers, got %s as entry %d", name, describe(c, -1), axis + 1);
        lua_pop(L, 1);
    }
    return shape;
}

vk_shape sizes_from(call *c, int index, const char *name) {
    if (c->given <= index) return shape_at(c, index, name);
    vk_shape shape = {0};
    for (; index <= c->given; index++) shape.size[shape.rank++] = integer_at(c, index, name);
    return shape;
}

vk_dtype dtype_at(call *c, int index, vk_dtype otherwise) {
    if (lua_isnil(c->L, index)) return otherwise;
    const char *names[VK_DTYPE_COUNT + 1] = {0};
    for (vk_dtype dtype = 0; dtype < VK_DTYPE_COUNT; dtype++) names[dtype] = vk_dtype_name(dtype);
    return (vk_dtype)choice_at(c, index, "dtype", names);
}

vk_device named_device_at(call *c, int index, vk_device otherwise) {
    if (lua_isnil(c->L, index)) return otherwise;
    size_t length = 0;
    const char *name = lua_type(c->L, index) == LUA_TSTRING ? lua_tolstring(c->L, index, &length) : "";
    if (!length || strlen(name) != length) refuse(c, "device must be cpu or cuda, got %s", describe(c, index));
    vk_device device;
    if (!vk_find_device(c->ctx, name, &device)) refuse(c, "%s", vk_error(c->ctx));
    return device;
}

vk_device device_at(call *c, int index) {
    vk_device device = VK_CPU;
    if (lua_isnil(c->L, index) && !vk_default_device(c->ctx, &device)) refuse(c, "%s", vk_error(c->ctx));
    return named_device_at(c, index, device);
}

int push_options(call *c, int index, const char *const *keys) {
    lua_State *L = c->L;
    int first = lua_gettop(L) + 1;
    for (int i = 0; keys[i]; i++) lua_pushnil(L);
    if (lua_isnil(L, index)) return first;
    if (!lua_istable(L, index)) refuse(c, "options must be a table, got %s", describe(c, index));
    for (lua_pushnil(L); lua_next(L, index);) lua_replace(L, first + choice_at(c, -2, "an option", keys));
    return first;
}

placement placement_at(call *c, int index, vk_dtype otherwise) {
    int options = OPTIONS(c, index, "dtype", "device");
    vk_dtype dtype = dtype_at(c, options, otherwise);
    return (placement){dtype, device_at(c, options + 1)};
}

placement shape_and_placement(call *c, vk_shape *shape) {
    int options = 2;
    *shape = shape_at(c, 1, "shape");
    while (lua_type(c->L, 1) == LUA_TNUMBER && lua_type(c->L, options) == LUA_TNUMBER) {
        if (shape->rank == VK_MAX_RANK) refuse(c, "takes at most %d sizes", VK_MAX_RANK);
        shape->size[shape->rank++] = integer_at(c, options++, "a size");
    }
    for (int extra = options + 1; extra <= c->given; extra++)
        if (!lua_isnil(c->L, extra)) refuse(c, "takes at most %d arguments, got %d", options, c->given);
    return placement_at(c, options, VK_FLOAT32);
}
