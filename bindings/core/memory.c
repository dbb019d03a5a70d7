/* vk.memory. Each function acts on the default device, or on the one in its options. */
#include <stdint.h>

#include "binding.h"

static vk_device device_option(call *c, int index) { return device_at(c, OPTIONS(c, index, "device")); }

static void set_count(lua_State *L, const char *key, uint64_t count) {
    lua_pushinteger(L, (lua_Integer)count);
    lua_setfield(L, -2, key);
}

static int stats(call *c) {
    vk_memory_stats memory = vk_memory(c->ctx, device_option(c, 1));
    lua_createtable(c->L, 0, 6);
    set_count(c->L, "live", memory.live);
    set_count(c->L, "peak", memory.peak);
    set_count(c->L, "reserved", memory.reserved);
    set_count(c->L, "allocations", memory.system_allocations);
    set_count(c->L, "collections", (uint64_t)c->state->collections);
    if (memory.limit != SIZE_MAX) set_count(c->L, "limit", memory.limit);
    return 1;
}

static int limit(call *c) {
    bool lifted = lua_isnil(c->L, 1);
    lua_Number bytes = lifted ? 0 : number_at(c, 1, "bytes");
    if (!lifted && !(bytes >= 1)) refuse(c, "bytes must be at least 1, or nil for no limit, got %s", describe(c, 1));
    vk_memory_limit(c->ctx, device_option(c, 2), bytes < 0x1p62 ? (size_t)bytes : 0);
    return 0;
}

static int reset_peak(call *c) {
    vk_memory_reset_peak(c->ctx, device_option(c, 1));
    return 0;
}

static int trim(call *c) {
    vk_device device = device_option(c, 1);
    collect(c->L, c->state);
    vk_memory_trim(c->ctx, device);
    return 0;
}

static vk_tensor *empty(call *c) {
    vk_shape shape;
    placement to = shape_and_placement(c, &shape);
    return vk_empty(c->ctx, &shape, to.dtype, to.device);
}

static int poison(call *c) {
    lua_pushboolean(c->L, vk_poison_allocations(c->ctx, flag_at(c, 1, "poison")));
    return 1;
}

static int fail_allocation(call *c) {
    lua_pushinteger(c->L, vk_fail_allocation(c->ctx, integer_at(c, 1, "nth"), flag_at(c, 2, "keep_failing")));
    return 1;
}

const entry memory_functions[] = {{"empty", VK_MAX_RANK + 1, empty},
                                  {"memory.stats", 1, .run = stats},
                                  {"memory.limit", 2, .run = limit},
                                  {"memory.reset_peak", 1, .run = reset_peak},
                                  {"memory.trim", 1, .run = trim},
                                  {"internal.poison", 1, .run = poison},
                                  {"internal.fail_allocation", 2, .run = fail_allocation},
                                  {NULL}};
