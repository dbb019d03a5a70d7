/* vk.nn.chain. */
#include "binding.h"

enum { X = 1, UPDATES, LAYER, LAYER_OPTIONS };
enum { UP, DOWN, GATE, INPUT, UPDATE_FIELDS };

static const vk_layer *optional_layer_at(call *c, int index, const char *name) {
    return lua_isnil(c->L, index) ? NULL : object_at(c, index, name, &layer_type);
}

/* Pushes each update's fields, notes where they start, and returns the count. */
static int push_updates(call *c, int *fields) {
    lua_State *L = c->L;
    if (!lua_istable(L, UPDATES)) refuse(c, "updates must be a list of tables, got %s", describe(c, UPDATES));
    lua_Integer count = (lua_Integer)lua_rawlen(L, UPDATES);
    if (count < 1 || count > VK_MAX_UPDATES)
        refuse(c, "needs a list of 1 to %d updates, got %I", VK_MAX_UPDATES, count);
    for (int i = 0; i < count; i++) {
        luaL_checkstack(L, UPDATE_FIELDS + LUA_MINSTACK, NULL);
        if (lua_rawgeti(L, UPDATES, i + 1) != LUA_TTABLE)
            refuse(c, "update %d must be a table, got %s", i + 1, describe(c, -1));
        fields[i] = OPTIONS(c, lua_gettop(L), "up", "down", "gate", "input");
    }
    return (int)count;
}

static int chain(call *c) {
    lua_State *L = c->L;
    int parts = lua_isnil(L, LAYER) ? 0 : vk_layer_parts(object_at(c, LAYER, "layer", &layer_type));
    if (!parts && !lua_isnil(L, LAYER_OPTIONS)) refuse(c, "the options need a layer");
    handle *updated = push_handle(c), *results[VK_MAX_LAYER_PARTS];
    for (int part = 0; part < parts; part++) results[part] = push_handle(c);
    int fields[VK_MAX_UPDATES], count = push_updates(c, fields), options = OPTIONS(c, LAYER_OPTIONS, "scale", "planar");
    vk_update updates[VK_MAX_UPDATES];
    for (int i = 0; i < count; i++)
        updates[i] = (vk_update){.up = optional_layer_at(c, fields[i] + UP, "up"),
                                 .down = object_at(c, fields[i] + DOWN, "down", &layer_type),
                                 .gate = optional_layer_at(c, fields[i] + GATE, "gate"),
                                 .input = optional_tensor_at(c, fields[i] + INPUT, "input")};
    vk_projection projection = {.layer = optional_layer_at(c, LAYER, "layer"),
                                .scale = optional_tensor_at(c, options, "scale"),
                                .planar = flag_at(c, options + 1, "planar")};
    if (!adopt(updated, vk_chain(tensor_at(c, X, "x"), updates, count, parts ? &projection : NULL))) return FAILED;
    for (int part = 0; part < parts; part++)
        if (!adopt(results[part], vk_layer_part(projection.layer, projection.result, part))) return FAILED;
    lua_settop(L, LAYER_OPTIONS + 1 + parts);
    return 1 + parts;
}

const entry chain_functions[] = {{"nn.chain", LAYER_OPTIONS, .run = chain}, {NULL}};
