/* Embeds Lua, and runs an Evoformer block over the program's own buffers, in place. It prints the new m. */
#include <lauxlib.h>
#include <lualib.h>
#include <stdio.h>

enum { SEQUENCES = 2, RESIDUES = 3, M_COUNT = SEQUENCES * RESIDUES * 256, Z_COUNT = RESIDUES * RESIDUES * 128 };

static const char script[] = "local m_pointer, z_pointer, sequences, residues = ...\n"
                             "local vk = require 'vlakern'\n"
                             "local evoformer = require 'vlakern.models.evoformer'\n"
                             "vk.seed(1)\n"
                             "local weights = require('vlakern.models.evoformer.seeded').block()\n"
                             "local block = evoformer.block(weights, {dtype = 'float32'})\n"
                             "local m <close> = vk.wrap(m_pointer, {sequences, residues, 256})\n"
                             "local z <close> = vk.wrap(z_pointer, {residues, residues, 128})\n"
                             "local new_m, new_z = block(m:to(vk.default_device()), z:to(vk.default_device()))\n"
                             "m:copy_(new_m)\n"
                             "z:copy_(new_z)\n";

int main(void) {
    static float m[M_COUNT], z[Z_COUNT];
    for (int i = 0; i < M_COUNT; i++) m[i] = (float)(i % 7);
    for (int i = 0; i < Z_COUNT; i++) z[i] = (float)(i % 5);

    lua_State *L = luaL_newstate();
    if (!L) return 1;
    luaL_openlibs(L);
    int status = luaL_loadstring(L, script);
    if (status == LUA_OK) {
        lua_pushlightuserdata(L, m);
        lua_pushlightuserdata(L, z);
        lua_pushinteger(L, SEQUENCES);
        lua_pushinteger(L, RESIDUES);
        status = lua_pcall(L, 4, 0, 0);
    }
    if (status != LUA_OK) fprintf(stderr, "%s\n", lua_tostring(L, -1));
    lua_close(L);
    for (int i = 0; status == LUA_OK && i < M_COUNT; i++) printf("%.9g\n", m[i]);
    return status;
}
