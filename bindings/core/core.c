/* The module vlakern.core: every function that is written in C. `require "vlakern"` adds the Lua half to it. */
#include "binding.h"

#define STATE_KEY "vlakern.state"

/* The state is made before any tensor, so it is finalized after them. */
static int close_state(lua_State *L) {
    module_state *state = lua_touserdata(L, lua_upvalueindex(1));
    vk_context_free(state->ctx);
    state->ctx = NULL;
    return 0;
}

static void push_state(lua_State *L) {
    if (lua_getfield(L, LUA_REGISTRYINDEX, STATE_KEY) == LUA_TUSERDATA) return;
    lua_pop(L, 1);
    module_state *state = lua_newuserdatauv(L, sizeof *state, 0);
    *state = (module_state){0};
    lua_newtable(L);
    lua_pushvalue(L, -2);
    lua_pushcclosure(L, close_state, 1);
    lua_setfield(L, -2, "__gc");
    lua_setmetatable(L, -2);
    state->ctx = vk_context_new();
    if (!state->ctx) luaL_error(L, "vlakern: out of memory");
    lua_pushvalue(L, -1);
    lua_setfield(L, LUA_REGISTRYINDEX, STATE_KEY);
}

__attribute__((visibility("default"))) int luaopen_vlakern_core(lua_State *L) {
    static const entry *const subjects[] = {
        context_functions, copy_functions,      gather_functions,   generate_functions,  handle_functions,
        json_functions,    matmul_functions,    memory_functions,   nn_functions,        reduce_functions,
        scope_functions,   tensor_functions,    view_functions,     widen_functions,     zip_functions,
        graph_functions,   pose_functions,      numbers_functions,  files_functions,     png_functions,
        repl_functions,    workbench_functions, sort_functions,     process_functions,   locale_functions,
        gzip_functions,    lzf_functions,       residues_functions, numbering_functions, image_functions,
        editor_functions,  chain_functions,     points_functions,   vision_functions};
    luaL_checkversion(L);
    push_state(L);
    luaL_newmetatable(L, TENSOR_TYPE);
    lua_pushvalue(L, -2);
    lua_pushcclosure(L, free_handle_quietly, 1);
    lua_setfield(L, -2, "__gc");
    lua_pop(L, 1);

    lua_newtable(L);
    for (size_t i = 0; i < sizeof subjects / sizeof *subjects; i++) add_functions(L, subjects[i]);
    add_elementwise_functions(L);
    add_indexing(L);
    lua_pushliteral(L, VK_VERSION);
    lua_setfield(L, -2, "version");
    return 1;
}
