/* Views, and indexing with t[...]. */
#include "binding.h"

/* reshape and expand. */
static vk_tensor *with_shape(call *c) {
    const vk_tensor *t = tensor_at(c, 1, "t");
    vk_shape shape = sizes_from(c, 2, "shape");
    return (c->entry->variant ? vk_expand : vk_reshape)(t, &shape);
}

static vk_tensor *flatten(call *c) {
    const vk_tensor *t = tensor_at(c, 1, "t");
    int64_t first = lua_isnil(c->L, 2) ? 0 : position_at(c, 2, "the first axis");
    return vk_flatten(t, first, lua_isnil(c->L, 3) ? -1 : position_at(c, 3, "the last axis"));
}

static vk_tensor *unflatten(call *c) {
    const vk_tensor *t = tensor_at(c, 1, "t");
    int64_t axis = position_at(c, 2, "axis");
    vk_shape sizes = shape_at(c, 3, "sizes");
    return vk_unflatten(t, axis, &sizes);
}

static vk_tensor *permute(call *c) {
    const vk_tensor *t = tensor_at(c, 1, "t");
    vk_shape axes = as_axes(c, sizes_from(c, 2, "axes"));
    return vk_permute(t, axes.size, axes.rank);
}

/* transpose and movedim. */
static vk_tensor *with_two_axes(call *c) {
    const vk_tensor *t = tensor_at(c, 1, "t");
    int64_t first = position_at(c, 2, "the first axis");
    return (c->entry->variant ? vk_movedim : vk_transpose)(t, first, position_at(c, 3, "the second axis"));
}

static vk_tensor *unsqueeze(call *c) {
    const vk_tensor *t = tensor_at(c, 1, "t");
    return vk_unsqueeze(t, position_at(c, 2, "axis"));
}

static vk_tensor *squeeze(call *c) {
    const vk_tensor *t = tensor_at(c, 1, "t");
    if (!lua_isnil(c->L, 2)) return vk_squeeze(t, position_at(c, 2, "axis"));
    vk_tensor *view = vk_alias(t);
    for (int axis = vk_shape_of(t)->rank - 1; axis >= 0; axis--) view = vk_squeeze(view, axis);
    return view;
}

static vk_tensor *narrow(call *c) {
    const vk_tensor *t = tensor_at(c, 1, "t");
    int64_t axis = position_at(c, 2, "axis"), start = position_at(c, 3, "start");
    return vk_narrow(t, axis, start, integer_at(c, 4, "length"));
}

static vk_tensor *unfold(call *c) {
    const vk_tensor *t = tensor_at(c, 1, "t");
    int64_t axis = position_at(c, 2, "axis"), size = integer_at(c, 3, "size");
    return vk_unfold(t, axis, size, integer_at(c, 4, "step"));
}

static vk_tensor *select_position(call *c) {
    const vk_tensor *t = tensor_at(c, 1, "t");
    int64_t axis = position_at(c, 2, "axis");
    return vk_select(t, axis, position_at(c, 3, "position"));
}

static vk_tensor *contiguous(call *c) { return vk_contiguous(tensor_at(c, 1, "t")); }

/* t[i], t[{...}] or t[index]. Ranges go first and positions last, from the back, so that messages name the user's own
 * axes. */
static vk_tensor *indexed(call *c) {
    lua_State *L = c->L;
    const vk_tensor *t = tensor_at(c, 1, "t");
    if (lua_type(L, 2) == LUA_TNUMBER) return vk_select(t, 0, position_at(c, 2, "a position"));
    if (to_handle(c, 2)) return vk_index(t, tensor_at(c, 2, "the index"));
    if (!lua_istable(L, 2)) refuse(c, "an index must be a position, a table or a tensor, got %s", describe(c, 2));
    int count = 0, first = lua_gettop(L) + 1, rank = vk_shape_of(t)->rank;
    for (lua_pushnil(L); lua_next(L, 2); lua_pop(L, 1)) count++;
    if (count > rank) refuse(c, "an index has at most one entry for each of %d axes, got %d", rank, count);
    vk_tensor *view = vk_alias(t);
    for (int axis = 0; axis < count; axis++) {
        bool is_range = lua_rawgeti(L, 2, axis + 1) == LUA_TTABLE;
        if (!is_range && !vk_narrow(t, axis, position_at(c, first + axis, "a position"), 1)) return NULL;
        vk_shape ends = is_range ? shape_at(c, first + axis, "a range") : (vk_shape){0};
        if (ends.rank == 0) continue;
        if (ends.rank < 2 || ends.rank > 3 || !ends.size[0] || !ends.size[1])
            refuse(c, "a range must be {first, last} counted from 1, {first, last, step}, or {} for all (axis %d)",
                   axis + 1);
        int64_t step = ends.rank == 3 ? ends.size[2] : 1;
        ends.rank = 2;
        ends = as_axes(c, ends);
        view = vk_slice(view, axis, ends.size[0], ends.size[1]);
        if (step != 1) view = vk_every(view, axis, step);
    }
    for (int axis = count - 1; axis >= 0; axis--)
        if (!lua_istable(L, first + axis)) view = vk_select(view, axis, position_at(c, first + axis, "a position"));
    return view;
}

static int assign(call *c) {
    if (to_handle(c, 2)) refuse(c, "cannot assign through a tensor index; use masked_fill_, index_add_ or scatter_");
    const vk_tensor *view = indexed(c);
    return vk_copy(view, operand_at(c, 3, "the value")) ? 0 : FAILED;
}

/* Upvalues: the public table, whose functions are the methods, and the binding of `indexed`. Any other name goes to
 * the metatable's other_field(t, name). */
static int index_tensor(lua_State *L) {
    lua_settop(L, 2);
    if (lua_type(L, 2) == LUA_TSTRING) {
        lua_pushvalue(L, 2);
        if (lua_rawget(L, lua_upvalueindex(1)) != LUA_TNIL) return 1;
        lua_pop(L, 1);
        if (luaL_getmetafield(L, 1, "other_field") == LUA_TNIL) return 0;
    } else lua_pushvalue(L, lua_upvalueindex(2));
    lua_insert(L, 1);
    lua_call(L, 2, 1);
    return 1;
}

void add_indexing(lua_State *L) {
    add_function(L, &(entry){"__index", 2, indexed});
    luaL_getmetatable(L, TENSOR_TYPE);
    lua_pushvalue(L, -2);
    lua_getfield(L, -2, "__index");
    lua_pushcclosure(L, index_tensor, 2);
    lua_setfield(L, -2, "__index");
    lua_pop(L, 1);
}

const entry view_functions[] = {{"reshape", 1 + VK_MAX_RANK, with_shape},
                                {"expand", 1 + VK_MAX_RANK, with_shape, .variant = true},
                                {"flatten", 3, flatten},
                                {"unflatten", 3, unflatten},
                                {"permute", 1 + VK_MAX_RANK, permute},
                                {"transpose", 3, with_two_axes},
                                {"movedim", 3, with_two_axes, .variant = true},
                                {"unsqueeze", 2, unsqueeze},
                                {"squeeze", 2, squeeze},
                                {"narrow", 4, narrow},
                                {"unfold", 4, unfold},
                                {"select", 3, select_position},
                                {"contiguous", 1, contiguous},
                                {"__newindex", 3, .run = assign},
                                {NULL}};
