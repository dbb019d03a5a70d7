/* What vk.capture and vk.fuse are built on. A body is a Lua function of no arguments. */
#include <string.h>

#include "workbench.h"

static void free_capture(void *capture) { vk_capture_free(capture); }
static void free_fuser(void *fuser) { vk_fuser_free(fuser); }

static const object_type capture_type = {"vlakern.Capture", "a capture", free_capture};
static const object_type fuser_type = {"vlakern.Fuser", "a fuser", free_fuser};

/* An error stays on the stack until the runtime has tidied up. */
typedef struct {
    lua_State *L;
    bool raised;
} body_call;

static bool call_body(void *data) {
    body_call *body = data;
    lua_pushvalue(body->L, 1);
    body->raised = lua_pcall(body->L, 0, 0, 0) != LUA_OK;
    return !body->raised;
}

/* Returns false and the body's error, or true and the results on the stack. */
static int conclude(const body_call *body, bool done, int results) {
    if (!done && !body->raised) return FAILED;
    if (body->raised) results = 1;
    lua_pushboolean(body->L, done);
    lua_insert(body->L, -1 - results);
    return 1 + results;
}

int call_body_once(call *c) {
    body_call body = {c->L};
    return conclude(&body, call_body(&body), 0);
}

/* record(body, tensors) */
int record_capture(call *c) {
    lua_State *L = c->L;
    void **place = push_object(c, &capture_type);
    size_t count = lua_rawlen(L, 2);
    const vk_tensor **arguments = lua_newuserdatauv(L, count * sizeof(const vk_tensor *), 0);
    /* A capture holds all storage while it runs, so dead tensors could not be freed then. */
    lua_gc(L, LUA_GCCOLLECT);
    for (size_t i = 0; i < count; i++) {
        lua_rawgeti(L, 2, (lua_Integer)i + 1);
        arguments[i] = tensor_at(c, -1, "an argument");
        lua_pop(L, 1);
    }
    lua_insert(L, -2);
    body_call body = {L};
    *place = vk_capture_new(c->ctx, call_body, &body, arguments, (int64_t)count);
    return conclude(&body, *place != NULL, 1);
}

/* replay(body, capture) */
int replay_capture(call *c) {
    body_call body = {c->L};
    return conclude(&body, vk_capture_run(object_at(c, 2, "the capture", &capture_type), call_body, &body), 0);
}

int new_fuser(call *c) {
    void **place = push_object(c, &fuser_type);
    *place = vk_fuser_new(c->ctx);
    return *place ? 1 : FAILED;
}

static int call_compiler(lua_State *L) {
    lua_pushstring(L, lua_touserdata(L, 2));
    lua_remove(L, 2);
    lua_call(L, 1, 1);
    return 1;
}

static vk_program *compile_in_lua(void *data, const char *source) {
    body_call *body = data;
    lua_State *L = body->L;
    lua_pushcfunction(L, call_compiler);
    lua_pushvalue(L, 3);
    lua_pushlightuserdata(L, (void *)source);
    if (lua_pcall(L, 2, 1, 0) != LUA_OK) {
        body->raised = true;
        return NULL;
    }
    void **program = luaL_testudata(L, -1, program_type.name);
    lua_pop(L, 1);
    return *program;
}

/* run_fused(body, fuser, compile), where compile(source) returns a program that it keeps alive. */
int run_fused(call *c) {
    body_call body = {c->L};
    vk_fuser *fuser = object_at(c, 2, "the fuser", &fuser_type);
    return conclude(&body, vk_fuser_run(fuser, call_body, compile_in_lua, &body), 0);
}

/* Whether two tensors agree in shape, type and device. */
int same_kind(call *c) {
    const vk_tensor *a = tensor_at(c, 1, "a"), *b = tensor_at(c, 2, "b");
    const vk_shape *first = vk_shape_of(a), *second = vk_shape_of(b);
    lua_pushboolean(c->L, vk_dtype_of(a) == vk_dtype_of(b) && vk_device_of(a) == vk_device_of(b) &&
                              first->rank == second->rank &&
                              memcmp(first->size, second->size, (size_t)first->rank * sizeof *first->size) == 0);
    return 1;
}
