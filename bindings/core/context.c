/* Devices, the seed, the clock, and where errors point. */
#include <time.h>

#include "binding.h"

/* Also internal.find_device(name), which gives "cuda" for "cuda:N". */
static int default_device(call *c) {
    lua_settop(c->L, 1);
    lua_pushstring(c->L, vk_device_name(device_at(c, 1)));
    return 1;
}

static int card_count(call *c) {
    lua_pushinteger(c->L, vk_card_count());
    return 1;
}

static int devices(call *c) {
    lua_newtable(c->L);
    for (vk_device device = 0; device < VK_DEVICE_COUNT && vk_has_device(device); device++) {
        lua_pushstring(c->L, vk_device_name(device));
        lua_rawseti(c->L, -2, device + 1);
    }
    return 1;
}

static int device_name(call *c) {
    return lua_pushstring(c->L, vk_describe_device(c->ctx, device_at(c, 1))) ? 1 : FAILED;
}

static int synchronize(call *c) { return vk_synchronize(c->ctx) ? 0 : FAILED; }

static int seed(call *c) {
    vk_seed(c->ctx, (uint64_t)integer_at(c, 1, "the seed"));
    return 0;
}

static int wall_clock(call *c) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    lua_pushnumber(c->L, (double)now.tv_sec + 1e-9 * (double)now.tv_nsec);
    return 1;
}

static int blame(call *c) {
    push_blame(c->L, NULL);
    return 1;
}

static int function_names(call *c) {
    luaL_getsubtable(c->L, LUA_REGISTRYINDEX, FUNCTION_NAMES);
    return 1;
}

static int add_library_folder(call *c) {
    const char *folder = path_at(c, 1);
    luaL_getsubtable(c->L, LUA_REGISTRYINDEX, LIBRARY_FOLDERS);
    lua_pushboolean(c->L, true);
    lua_setfield(c->L, -2, folder);
    return 0;
}

const entry context_functions[] = {{"default_device", 0, .run = default_device},
                                   {"internal.find_device", 1, .run = default_device},
                                   {"card_count", 0, .run = card_count},
                                   {"devices", 0, .run = devices},
                                   {"device_name", 1, .run = device_name},
                                   {"synchronize", 0, .run = synchronize},
                                   {"seed", 1, .run = seed},
                                   {"clock", 0, .run = wall_clock},
                                   {"internal.blame", 0, .run = blame},
                                   {"internal.function_names", 0, .run = function_names},
                                   {"internal.add_library_folder", 1, .run = add_library_folder},
                                   {NULL}};
