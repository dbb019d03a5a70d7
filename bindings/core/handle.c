/* Userdata that own tensors and other resources. */
#include "binding.h"

handle *push_handle(call *c) {
    handle *h = lua_newuserdatauv(c->L, sizeof *h, 0);
    *h = (handle){.freed_by = "a failed call"};
    lua_pushvalue(c->L, lua_upvalueindex(3));
    lua_setmetatable(c->L, -2);
    c->state->new_finalizers++;
    join_current_scope(c, h);
    return h;
}

bool adopt(handle *h, vk_tensor *t) {
    h->tensor = vk_keep(t);
    return t != NULL;
}

void leave_scope(handle *h) {
    if (!h->scope) return;
    h->link.previous->next = h->link.next;
    h->link.next->previous = h->link.previous;
    h->scope = NULL;
}

void release(handle *h, const char *freed_by) {
    leave_scope(h);
    if (!h->tensor) return;
    vk_free(h->tensor);
    h->tensor = NULL;
    h->freed_by = freed_by;
}

int free_handle_quietly(lua_State *L) {
    const module_state *state = lua_touserdata(L, lua_upvalueindex(1));
    handle *h = luaL_checkudata(L, 1, TENSOR_TYPE);
    if (state->ctx) release(h, "the garbage collector");
    return 0;
}

handle *to_handle(call *c, int index) {
    lua_State *L = c->L;
    if (lua_type(L, index) != LUA_TUSERDATA || !lua_getmetatable(L, index)) return NULL;
    bool is_tensor = lua_rawequal(L, -1, lua_upvalueindex(3));
    lua_pop(L, 1);
    return is_tensor ? lua_touserdata(L, index) : NULL;
}

static handle *handle_at(call *c, int index, const char *name) {
    handle *h = to_handle(c, index);
    if (!h) refuse(c, "%s must be a tensor, got %s", name, describe(c, index));
    return h;
}

/* Its address is the registry's key for the set of internal.note_uses. */
static const char used_handles;

static void note_use(lua_State *L, int index) {
    luaL_checkstack(L, 3, NULL);
    index = lua_absindex(L, index);
    lua_rawgetp(L, LUA_REGISTRYINDEX, &used_handles);
    lua_pushvalue(L, index);
    lua_pushboolean(L, true);
    lua_rawset(L, -3);
    lua_pop(L, 1);
}

const vk_tensor *tensor_at(call *c, int index, const char *name) {
    const handle *h = handle_at(c, index, name);
    if (c->state->noting_uses) note_use(c->L, index);
    if (!h->tensor)
        refuse(c, "%s was freed by %s (a tensor outlives its scope if it is returned, or by t:keep())", name,
               h->freed_by);
    return h->tensor;
}

const vk_tensor *optional_tensor_at(call *c, int index, const char *name) {
    return lua_isnil(c->L, index) ? NULL : tensor_at(c, index, name);
}

const vk_tensor *operand_at(call *c, int index, const char *name) {
    lua_State *L = c->L;
    if (lua_isinteger(L, index)) return vk_whole(c->ctx, lua_tointeger(L, index));
    if (lua_type(L, index) == LUA_TNUMBER) return vk_real(c->ctx, lua_tonumber(L, index));
    if (lua_isboolean(L, index)) return vk_truth(c->ctx, lua_toboolean(L, index));
    if (!to_handle(c, index)) refuse(c, "%s must be a tensor or a number, got %s", name, describe(c, index));
    return tensor_at(c, index, name);
}

/* Upvalues: the state and the object's type. */
static int free_object(lua_State *L) {
    const module_state *state = lua_touserdata(L, lua_upvalueindex(1));
    const object_type *type = lua_touserdata(L, lua_upvalueindex(2));
    void **object = luaL_checkudata(L, 1, type->name);
    if (*object && state->ctx) type->destroy(*object);
    *object = NULL;
    return 0;
}

void **push_object(call *c, const object_type *type) {
    lua_State *L = c->L;
    /* An object may note the addresses of tensors, which the results in a fused function do not have yet. */
    if (vk_is_fusing(c->ctx)) refuse(c, "cannot run inside vk.fuse");
    void **object = lua_newuserdatauv(L, sizeof *object, 0);
    *object = NULL;
    c->state->new_finalizers++;
    if (luaL_newmetatable(L, type->name)) {
        lua_newtable(L);
        lua_pushvalue(L, lua_upvalueindex(1));
        lua_pushlightuserdata(L, (void *)type);
        lua_pushcclosure(L, free_object, 2);
        lua_pushvalue(L, -1);
        lua_setfield(L, -4, "__gc");
        lua_pushvalue(L, -1);
        lua_setfield(L, -4, "__close");
        lua_setfield(L, -2, "free");
        lua_setfield(L, -2, "__index");
    }
    lua_setmetatable(L, -2);
    return object;
}

void *object_at(call *c, int index, const char *name, const object_type *type) {
    void **object = luaL_testudata(c->L, index, type->name);
    if (!object) refuse(c, "%s must be %s, got %s", name, type->noun, describe(c, index));
    if (!*object) refuse(c, "%s was freed", name);
    return *object;
}

static int free_tensor(call *c) {
    release(handle_at(c, 1, "t"), c->entry->variant ? "<close>" : "free()");
    return 0;
}

static int keep(call *c) {
    tensor_at(c, 1, "t");
    leave_scope(to_handle(c, 1));
    return 1;
}

static int is_tensor(call *c) {
    lua_pushboolean(c->L, to_handle(c, 1) != NULL);
    return 1;
}

static int freed_by(call *c) {
    const handle *h = handle_at(c, 1, "t");
    lua_pushstring(c->L, h->tensor ? NULL : h->freed_by);
    return 1;
}

/* note_uses(set): each handle that is used from now on becomes a key of the table; nil ends that. Returns the last. */
static int note_uses(call *c) {
    lua_rawgetp(c->L, LUA_REGISTRYINDEX, &used_handles);
    lua_pushvalue(c->L, 1);
    lua_rawsetp(c->L, LUA_REGISTRYINDEX, &used_handles);
    c->state->noting_uses = lua_istable(c->L, 1);
    return 1;
}

/* swap_tensors(a, b): either handle may have been freed. */
static int swap_tensors(call *c) {
    handle *a = handle_at(c, 1, "a"), *b = handle_at(c, 2, "b");
    vk_tensor *first = a->tensor;
    a->tensor = b->tensor;
    b->tensor = first;
    return 0;
}

const entry handle_functions[] = {{"free", 1, .run = free_tensor},
                                  {"__close", 2, .run = free_tensor, .variant = true},
                                  {"keep", 1, .run = keep},
                                  {"is_tensor", 1, .run = is_tensor},
                                  {"internal.freed_by", 1, .run = freed_by},
                                  {"internal.note_uses", 1, .run = note_uses},
                                  {"internal.swap_tensors", 2, .run = swap_tensors},
                                  {NULL}};
