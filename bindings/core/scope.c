/* The guards behind vk.scope. A coroutine has one for each depth, which it uses again and again: making and
 * finalizing one would cost more than the rest of a scope. The outermost is never open. */
#include "binding.h"

#define SCOPE_TYPE "vlakern.Scope"

/* A guard's user values. */
enum { OUTER = 1, INNER };

typedef struct {
    member handles; /* the head of a ring */
    bool open;
} scope;

/* Its address is the registry's key for the table of each coroutine's innermost scope. */
static const char current_scopes;

static void push_current_scopes(lua_State *L) {
    if (lua_rawgetp(L, LUA_REGISTRYINDEX, &current_scopes) == LUA_TTABLE) return;
    lua_pop(L, 1);
    lua_newtable(L);
    lua_newtable(L);
    lua_pushliteral(L, "k");
    lua_setfield(L, -2, "__mode");
    lua_setmetatable(L, -2);
    lua_pushvalue(L, -1);
    lua_rawsetp(L, LUA_REGISTRYINDEX, &current_scopes);
}

static void join(scope *s, handle *h) {
    if (!s || !s->open) return;
    h->scope = s;
    h->link = (member){&s->handles, s->handles.next};
    h->link.previous->next = h->link.next->previous = &h->link;
}

void join_current_scope(call *c, handle *h) {
    if (!c->state->open_scopes) return;
    push_current_scopes(c->L);
    lua_pushthread(c->L);
    lua_rawget(c->L, -2);
    join(lua_touserdata(c->L, -1), h);
    lua_pop(c->L, 2);
}

/* Upvalues: the state, and whether this is __close. The collector takes the scope of a coroutine that was dropped
 * before it ended; its handles may still be in use elsewhere, so they are only let go. */
static int end_scope(lua_State *L) {
    module_state *state = lua_touserdata(L, lua_upvalueindex(1));
    bool closing = lua_toboolean(L, lua_upvalueindex(2));
    scope *s = luaL_checkudata(L, 1, SCOPE_TYPE);
    if (!s->open || !state->ctx) return 0;
    s->open = false;
    state->open_scopes--;
    while (s->handles.next != &s->handles) {
        handle *h = (handle *)s->handles.next;
        if (closing) release(h, "the end of its vk.scope");
        else leave_scope(h);
    }
    if (!closing) return 0;
    push_current_scopes(L);
    lua_pushthread(L);
    lua_getiuservalue(L, 1, OUTER);
    lua_rawset(L, -3);
    return 0;
}

static void push_guard(call *c) {
    lua_State *L = c->L;
    c->state->new_finalizers++;
    scope *s = lua_newuserdatauv(L, sizeof *s, INNER);
    *s = (scope){{&s->handles, &s->handles}, false};
    if (luaL_newmetatable(L, SCOPE_TYPE))
        for (int closing = 0; closing < 2; closing++) {
            lua_pushvalue(L, lua_upvalueindex(1));
            lua_pushboolean(L, closing);
            lua_pushcclosure(L, end_scope, 2);
            lua_setfield(L, -2, closing ? "__close" : "__gc");
        }
    lua_setmetatable(L, -2);
}

static int open_scope(call *c) {
    enum { SCOPES = 1, AROUND, GUARD };
    lua_State *L = c->L;
    push_current_scopes(L);
    lua_pushthread(L);
    if (lua_rawget(L, SCOPES) == LUA_TNIL) {
        lua_pop(L, 1);
        push_guard(c);
    }
    if (lua_getiuservalue(L, AROUND, INNER) == LUA_TNIL) {
        lua_pop(L, 1);
        push_guard(c);
        lua_pushvalue(L, AROUND);
        lua_setiuservalue(L, GUARD, OUTER);
        lua_pushvalue(L, GUARD);
        lua_setiuservalue(L, AROUND, INNER);
    }
    lua_pushthread(L);
    lua_pushvalue(L, GUARD);
    lua_rawset(L, SCOPES);
    ((scope *)lua_touserdata(L, GUARD))->open = true;
    c->state->open_scopes++;
    return 1;
}

/* pass_out(guard, value): moves a handle of this scope to the scope around it; other values are left alone. */
static int pass_out(call *c) {
    handle *h = to_handle(c, 2);
    if (!h || h->scope != luaL_checkudata(c->L, 1, SCOPE_TYPE)) return 0;
    leave_scope(h);
    lua_getiuservalue(c->L, 1, OUTER);
    join(lua_touserdata(c->L, -1), h);
    return 0;
}

const entry scope_functions[] = {
    {"internal.open_scope", 0, .run = open_scope}, {"internal.pass_out", 2, .run = pass_out}, {NULL}};
