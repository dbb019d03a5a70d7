/* Describing a tensor, and moving its values between it and Lua. */
#include "binding.h"

#define SIZES_TYPE "vlakern.Sizes"

static int show_sizes(lua_State *L) {
    luaL_Buffer text;
    luaL_buffinit(L, &text);
    luaL_addchar(&text, '[');
    for (lua_Integer i = 1, count = luaL_len(L, 1); i <= count; i++) {
        if (i > 1) luaL_addstring(&text, ", ");
        lua_geti(L, 1, i);
        luaL_tolstring(L, -1, NULL);
        lua_remove(L, -2);
        luaL_addvalue(&text);
    }
    luaL_addchar(&text, ']');
    luaL_pushresult(&text);
    return 1;
}

/* shape and stride: a list that prints as [2, 3]. */
static int sizes(call *c) {
    lua_State *L = c->L;
    const vk_tensor *t = tensor_at(c, 1, "t");
    vk_shape list = *vk_shape_of(t);
    for (int axis = 0; c->entry->variant && axis < list.rank; axis++) list.size[axis] = vk_strides_of(t)[axis];
    lua_createtable(L, list.rank, 0);
    for (int axis = 0; axis < list.rank; axis++) {
        lua_pushinteger(L, list.size[axis]);
        lua_rawseti(L, -2, axis + 1);
    }
    if (luaL_newmetatable(L, SIZES_TYPE)) {
        lua_pushcfunction(L, show_sizes);
        lua_setfield(L, -2, "__tostring");
    }
    lua_setmetatable(L, -2);
    return 1;
}

static int size(call *c) {
    bool is_length = c->entry->variant;
    if (!is_length && lua_isnil(c->L, 2)) return sizes(c);
    const vk_tensor *t = tensor_at(c, 1, "t");
    int64_t found = vk_size(t, is_length ? 0 : position_at(c, 2, "axis"));
    lua_pushinteger(c->L, found);
    return found < 0 ? FAILED : 1;
}

enum { DIM, NUMEL, DTYPE, DEVICE, IS_CONTIGUOUS };

static int property(call *c) {
    const vk_tensor *t = tensor_at(c, 1, "t");
    switch (c->entry->variant) {
    case DIM: lua_pushinteger(c->L, vk_shape_of(t)->rank); break;
    case NUMEL: lua_pushinteger(c->L, vk_numel(t)); break;
    case DTYPE: lua_pushstring(c->L, vk_dtype_name(vk_dtype_of(t))); break;
    case DEVICE: lua_pushstring(c->L, vk_device_name(vk_device_of(t))); break;
    default: lua_pushboolean(c->L, vk_is_contiguous(t));
    }
    return 1;
}

/* The type in which Lua holds the values of `dtype`. */
static vk_dtype lua_form(vk_dtype dtype) { return dtype >= VK_FLOAT16 ? VK_FLOAT64 : VK_INT64; }

static void push_values(lua_State *L, const char **next, const vk_shape *shape, int axis, vk_dtype dtype) {
    if (axis < shape->rank) {
        lua_createtable(L, shape->size[axis] < 1 << 24 ? (int)shape->size[axis] : 0, 0);
        for (lua_Integer i = 1; i <= shape->size[axis]; i++) {
            push_values(L, next, shape, axis + 1, dtype);
            lua_rawseti(L, -2, i);
        }
        return;
    }
    if (dtype == VK_BOOL) lua_pushboolean(L, *(const int64_t *)*next != 0);
    else if (lua_form(dtype) == VK_INT64) lua_pushinteger(L, *(const int64_t *)*next);
    else lua_pushnumber(L, *(const double *)*next);
    *next += sizeof(double);
}

/* totable and item. */
static int values(call *c) {
    if (!vk_check_eager(c->ctx, "a read to the host")) return FAILED;
    handle *copy = push_handle(c);
    const vk_tensor *t = tensor_at(c, 1, "t");
    bool is_item = c->entry->variant;
    if (is_item && vk_numel(t) != 1)
        refuse(c, "needs a tensor of one element, got %I elements", (lua_Integer)vk_numel(t));
    vk_dtype dtype = vk_dtype_of(t);
    if (!adopt(copy, vk_contiguous(vk_to(vk_to(t, dtype, VK_CPU), lua_form(dtype), VK_CPU)))) return FAILED;
    const char *next = vk_data(copy->tensor);
    push_values(c->L, &next, is_item ? &(vk_shape){0} : vk_shape_of(copy->tensor), 0, dtype);
    release(copy, "totable");
    return 1;
}

static int bytes(call *c) {
    if (!vk_check_eager(c->ctx, "a read to the host")) return FAILED;
    handle *copy = push_handle(c);
    const vk_tensor *t = tensor_at(c, 1, "t");
    if (!adopt(copy, vk_contiguous(vk_to(t, vk_dtype_of(t), VK_CPU)))) return FAILED;
    lua_pushlstring(c->L, vk_data(copy->tensor), vk_byte_count(copy->tensor));
    release(copy, "bytes");
    return 1;
}

static vk_tensor *from_bytes(call *c) {
    size_t length;
    const char *data = string_at(c, 1, "bytes", &length);
    vk_shape shape = shape_at(c, 2, "shape");
    placement to = placement_at(c, 3, VK_FLOAT32);
    return vk_from_host(c->ctx, data, length, &shape, to.dtype, to.device);
}

const vk_tensor *push_unread_tensor(call *c) {
    handle *result = push_handle(c);
    vk_shape shape = shape_at(c, 2, "shape");
    return adopt(result, vk_empty(c->ctx, &shape, dtype_at(c, 3, VK_FLOAT32), VK_CPU)) ? result->tensor : NULL;
}

/* Only C can make a light userdata that points at data, so a script cannot forge one. */
static vk_tensor *wrap(call *c) {
    if (!lua_islightuserdata(c->L, 1)) refuse(c, "pointer must be a light userdata from C, got %s", describe(c, 1));
    vk_shape shape = shape_at(c, 2, "shape");
    int options = OPTIONS(c, 3, "dtype", "device");
    vk_dtype dtype = dtype_at(c, options, VK_FLOAT32);
    return vk_wrap(c->ctx, lua_touserdata(c->L, 1), &shape, dtype, named_device_at(c, options + 1, VK_CPU));
}

/* The shape that the first entries of the nested tables suggest. */
static vk_shape nested_shape(call *c, int index) {
    lua_State *L = c->L;
    vk_shape shape = {0};
    for (lua_pushvalue(L, index); lua_istable(L, -1); lua_rawgeti(L, -1, 1)) {
        if (shape.rank == VK_MAX_RANK) refuse(c, "values must be nested at most %d deep", VK_MAX_RANK);
        shape.size[shape.rank++] = (int64_t)lua_rawlen(L, -1);
    }
    lua_pop(L, shape.rank + 1);
    return shape;
}

static void read_integer(call *c, int64_t *to, vk_dtype dtype) {
    lua_State *L = c->L;
    lua_Number real = lua_tonumber(L, -1);
    bool countable = lua_isinteger(L, -1) || (real >= -0x1p63 && real < 0x1p63);
    *to = dtype == VK_BOOL ? real != 0 : lua_isinteger(L, -1) ? lua_tointeger(L, -1) : countable ? (int64_t)real : 0;
    bool fits = dtype == VK_UINT8 ? *to == (uint8_t)*to : dtype != VK_INT32 || *to == (int32_t)*to;
    if (dtype != VK_BOOL && !(countable && fits))
        refuse(c, "%s does not fit %s", describe(c, -1), vk_dtype_name(dtype));
}

/* A record, or a list that starts at 0, would silently lose values. */
static void check_list(call *c, lua_Integer length) {
    lua_State *L = c->L;
    int top = lua_gettop(L);
    lua_pushnil(L);
    if (length ? lua_rawgeti(L, top, 0) != LUA_TNIL : lua_next(L, top))
        refuse(c, "values must be lists that start at 1");
    lua_settop(L, top);
}

/* Pops the value on top of the stack. */
static void read_values(call *c, char **next, const vk_shape *shape, int axis, vk_dtype dtype) {
    lua_State *L = c->L;
    if (axis < shape->rank) {
        lua_Integer length = lua_istable(L, -1) ? (lua_Integer)lua_rawlen(L, -1) : -1;
        if (length != shape->size[axis])
            refuse(c, "every row on axis %d must have %I entries, got %s", axis + 1, (lua_Integer)shape->size[axis],
                   length < 0 ? describe(c, -1) : lua_pushfstring(L, "%I", length));
        check_list(c, length);
        for (lua_Integer i = 1; i <= length; i++) {
            lua_rawgeti(L, -1, i);
            read_values(c, next, shape, axis + 1, dtype);
        }
    } else {
        if (lua_isboolean(L, -1)) {
            lua_pushinteger(L, lua_toboolean(L, -1));
            lua_replace(L, -2);
        }
        lua_Number real = number_at(c, -1, "every value");
        if (lua_form(dtype) == VK_INT64) read_integer(c, (int64_t *)*next, dtype);
        else *(double *)*next = real;
        *next += sizeof(double);
    }
    lua_pop(L, 1);
}

static vk_tensor *from_values(call *c) {
    placement to = placement_at(c, 2, VK_FLOAT32);
    vk_shape shape = nested_shape(c, 1);
    const vk_tensor *staged = vk_empty(c->ctx, &shape, lua_form(to.dtype), VK_CPU);
    if (!staged) return NULL;
    char *next = vk_data(staged);
    lua_pushvalue(c->L, 1);
    read_values(c, &next, &shape, 0, to.dtype);
    return vk_to(vk_to(staged, to.dtype, VK_CPU), to.dtype, to.device);
}

const entry tensor_functions[] = {{"tensor", 2, from_values},
                                  {"from_bytes", 3, from_bytes},
                                  {"wrap", 3, wrap},
                                  {"totable", 1, .run = values},
                                  {"item", 1, .run = values, .variant = true},
                                  {"bytes", 1, .run = bytes},
                                  {"shape", 1, .run = sizes},
                                  {"stride", 1, .run = sizes, .variant = true},
                                  {"size", 2, .run = size},
                                  {"__len", 2, .run = size, .variant = true},
                                  {"dim", 1, .run = property, .variant = DIM},
                                  {"numel", 1, .run = property, .variant = NUMEL},
                                  {"dtype", 1, .run = property, .variant = DTYPE},
                                  {"device", 1, .run = property, .variant = DEVICE},
                                  {"is_contiguous", 1, .run = property, .variant = IS_CONTIGUOUS},
                                  {NULL}};
