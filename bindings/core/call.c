/* The one path from Lua into every binding: arguments' count, the collector's safety net, the retry, and errors. */
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "binding.h"

static bool in_library(lua_State *L, const char *source) {
    bool found = false;
    luaL_getsubtable(L, LUA_REGISTRYINDEX, LIBRARY_FOLDERS);
    for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1))
        found |= strncmp(source, lua_tostring(L, -2), lua_rawlen(L, -2)) == 0;
    lua_pop(L, 1);
    return found;
}

/* From the innermost frame out, each published function takes over the name, until a user's line is reached. */
void push_blame(lua_State *L, const char *op) {
    luaL_getsubtable(L, LUA_REGISTRYINDEX, FUNCTION_NAMES);
    if (op) lua_pushfstring(L, "vlakern.%s", op);
    else lua_pushnil(L);
    int name = lua_gettop(L), blamed = 0;
    bool settled = false;
    lua_Debug frame;
    for (int level = 1; lua_getstack(L, level, &frame) && lua_getinfo(L, "Slf", &frame); level++) {
        int kind = lua_rawget(L, name - 1);
        if (kind == LUA_TSTRING && !settled) lua_copy(L, -1, name);
        lua_pop(L, 1);
        bool named = !lua_isnil(L, name);
        settled |= named && kind == LUA_TBOOLEAN;
        if (frame.currentline < 0 || in_library(L, frame.source)) continue;
        if (named || !blamed) blamed = level;
        if (named) break;
    }
    luaL_where(L, blamed);
    lua_pushfstring(L, lua_isnil(L, name) ? "%s" : "%s%s: ", lua_tostring(L, -1), lua_tostring(L, name));
    lua_replace(L, name - 1);
    lua_settop(L, name - 1);
}

void refuse(call *c, const char *format, ...) {
    lua_State *L = c->L;
    if (c->ctx) vk_scope_end(c->temporaries, NULL);
    luaL_checkstack(L, 12, NULL);
    va_list arguments;
    va_start(arguments, format);
    lua_pushvfstring(L, format, arguments);
    va_end(arguments);
    push_blame(L, c->entry->name);
    lua_insert(L, -2);
    lua_concat(L, 2);
    lua_error(L);
    abort();
}

/* Doubling the threshold makes the cost of collecting proportional to the bytes allocated. */
void collect(lua_State *L, module_state *state) {
    lua_gc(L, LUA_GCCOLLECT);
    state->collections++;
    for (vk_device device = 0; device < VK_DEVICE_COUNT; device++) {
        vk_memory_stats memory = vk_memory(state->ctx, device);
        size_t doubled = 2 * memory.live, halfway = memory.live / 2 + memory.limit / 2;
        state->collect_above[device] = halfway > memory.live && halfway < doubled ? halfway : doubled;
    }
}

/* A scope will free what is made in it, so there the collector waits until memory begins to run short. */
static void collect_if_due(lua_State *L, module_state *state) {
    const size_t least = (size_t)256 << 20;
    for (vk_device device = 0; device < VK_DEVICE_COUNT; device++) {
        vk_memory_stats memory = vk_memory(state->ctx, device);
        bool scoped = state->open_scopes && memory.live < memory.limit / 4;
        if (memory.live > least && memory.live > state->collect_above[device] && !scoped) collect(L, state);
    }
}

/* Lua counts garbage that awaits its finalizer as live when it plans the next cycle, so in incremental mode a loop that
 * makes handles would grow the heap without bound. Charging for them a second time keeps it flat. */
static void charge_for_finalizers(lua_State *L, module_state *state) {
    enum { BATCH = 128, KIBIBYTES = 32 };
    if (state->new_finalizers < BATCH) return;
    state->new_finalizers = 0;
    if (lua_gc(L, LUA_GCISRUNNING) == 1) lua_gc(L, LUA_GCSTEP, KIBIBYTES);
}

static int attempt(call *c) {
    lua_settop(c->L, c->entry->most_arguments);
    c->temporaries = vk_scope_begin(c->ctx);
    int results;
    if (c->entry->make) {
        handle *result = push_handle(c);
        results = adopt(result, c->entry->make(c)) ? 1 : FAILED;
        lua_settop(c->L, c->entry->most_arguments + 1);
    } else results = c->entry->run(c);
    vk_scope_end(c->temporaries, NULL);
    return results;
}

static int dispatch(lua_State *L) {
    module_state *state = lua_touserdata(L, lua_upvalueindex(1));
    call c = {L, state, state->ctx, lua_touserdata(L, lua_upvalueindex(2)), lua_gettop(L)};
    if (!c.ctx) refuse(&c, "the Lua state is closing");
    c.temporaries = vk_scope_begin(c.ctx);
    luaL_checkstack(L, c.entry->most_arguments + 2 * LUA_MINSTACK, NULL);
    while (c.given > c.entry->most_arguments && lua_isnil(L, c.given)) c.given--;
    if (c.given > c.entry->most_arguments)
        refuse(&c, "takes at most %d argument%s, got %d", c.entry->most_arguments,
               c.entry->most_arguments == 1 ? "" : "s", c.given);
    charge_for_finalizers(L, state);
    collect_if_due(L, state);
    vk_profile_label(c.ctx, c.entry->name);
    int results = attempt(&c);
    if (results == FAILED && vk_last_status(c.ctx) == VK_OUT_OF_MEMORY) {
        lua_settop(L, c.entry->most_arguments);
        collect(L, state);
        /* What ran short may be CUDA itself, which cannot take from the pool. */
        vk_memory_trim(c.ctx, VK_CUDA);
        results = attempt(&c);
    }
    if (results == FAILED) refuse(&c, "%s", vk_error(c.ctx));
    return results;
}

/* Users meet a metamethod as an operator, and "internal.record:capture" as vk.capture. */
static const char *known_as(const char *name) {
    const char *colon = strchr(name, ':');
    return colon ? colon + 1 : name[0] == '_' ? name + 2 : name;
}

/* Upvalues: the state, the entry with its name, and the tensors' metatable. */
void add_function(lua_State *L, const entry *function) {
    int table = lua_gettop(L);
    const char *dot = strchr(function->name, '.');
    if (dot) luaL_getsubtable(L, table, lua_pushlstring(L, function->name, (size_t)(dot - function->name)));
    else if (function->name[0] == '_') luaL_getmetatable(L, TENSOR_TYPE);
    else lua_pushvalue(L, table);
    const char *key = dot ? dot + 1 : function->name;
    lua_pushlstring(L, key, strcspn(key, ":"));
    lua_pushvalue(L, table - 1);
    size_t name_size = strlen(known_as(function->name)) + 1;
    entry *copy = lua_newuserdatauv(L, sizeof *copy + name_size, 0);
    *copy = *function;
    copy->name = memcpy(copy + 1, known_as(function->name), name_size);
    luaL_getmetatable(L, TENSOR_TYPE);
    lua_pushcclosure(L, dispatch, 3);
    lua_settable(L, -3);
    lua_settop(L, table);
}

void add_functions(lua_State *L, const entry *functions) {
    for (; functions->name; functions++) add_function(L, functions);
}
