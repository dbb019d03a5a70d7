/* JSON, through Jansson. Objects and arrays become tables, and null becomes false. Bad input returns nil and a message.
 */
#include <jansson.h>

#include "binding.h"

enum { DEEPEST = 32 };

static void destroy_json(void *json) { json_decref(json); }
static const object_type json_owner = {"vlakern.Json", "JSON", destroy_json};

static bool push_json(call *c, json_t *json, int depth) {
    lua_State *L = c->L;
    if (depth > DEEPEST) return false;
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    if (json_is_string(json)) lua_pushlstring(L, json_string_value(json), json_string_length(json));
    else if (json_is_integer(json)) lua_pushinteger(L, json_integer_value(json));
    else if (json_is_real(json)) lua_pushnumber(L, json_real_value(json));
    else if (json_is_array(json) || json_is_object(json)) lua_newtable(L);
    else lua_pushboolean(L, json_is_true(json));
    for (size_t i = 0; i < json_array_size(json); i++) {
        if (!push_json(c, json_array_get(json, i), depth + 1)) return false;
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
    for (void *field = json_object_iter(json); field; field = json_object_iter_next(json, field)) {
        if (!push_json(c, json_object_iter_value(field), depth + 1)) return false;
        lua_setfield(L, -2, json_object_iter_key(field));
    }
    return true;
}

static int decode(call *c) {
    size_t length;
    const char *text = string_at(c, 1, "text", &length);
    void **json = push_object(c, &json_owner);
    lua_toclose(c->L, -1);
    json_error_t error;
    *json = json_loadb(text, length, JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &error);
    if (*json && push_json(c, *json, 0)) return 1;
    lua_pushnil(c->L);
    if (*json) lua_pushfstring(c->L, "it is nested more than %d deep", DEEPEST);
    else lua_pushfstring(c->L, "%s, at byte %d", error.text, error.position);
    return 2;
}

static int add_text(const char *text, size_t length, void *buffer) {
    luaL_addlstring(buffer, text, length);
    return 0;
}

static int quote(call *c) {
    size_t length;
    const char *text = string_at(c, 1, "text", &length);
    void **json = push_object(c, &json_owner);
    lua_toclose(c->L, -1);
    *json = json_stringn(text, length);
    if (!*json) refuse(c, "text must be UTF-8, got %s", describe(c, 1));
    luaL_Buffer buffer;
    luaL_buffinit(c->L, &buffer);
    json_dump_callback(*json, add_text, &buffer, JSON_ENCODE_ANY);
    luaL_pushresult(&buffer);
    return 1;
}

const entry json_functions[] = {
    {"internal.json_decode", 1, .run = decode}, {"internal.json_quote", 1, .run = quote}, {NULL}};
