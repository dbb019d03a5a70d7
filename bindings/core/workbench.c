/* What vk.bench and vk.profile are built on, and the list of all the workbench's functions. */
#include "workbench.h"

static void free_moment(void *moment) { vk_moment_free(moment); }
static void free_profile(void *profile) { vk_profile_free(profile); }

static const object_type moment_type = {"vlakern.Moment", "a moment", free_moment};
static const object_type profile_type = {"vlakern.Profiler", "a profiler", free_profile};

static int moment(call *c) {
    void **place = push_object(c, &moment_type);
    *place = vk_moment_new(c->ctx);
    return *place ? 1 : FAILED;
}

static int elapsed(call *c) {
    double seconds;
    if (!vk_elapsed(object_at(c, 1, "from", &moment_type), object_at(c, 2, "to", &moment_type), &seconds))
        return FAILED;
    lua_pushnumber(c->L, seconds);
    return 1;
}

static int start_profile(call *c) {
    void **place = push_object(c, &profile_type);
    *place = vk_profile_new(c->ctx);
    return *place ? 1 : FAILED;
}

static void set_text(lua_State *L, const char *key, const char *text) {
    lua_pushstring(L, text);
    lua_setfield(L, -2, key);
}

static void set_number(lua_State *L, const char *key, double number) {
    lua_pushnumber(L, number);
    lua_setfield(L, -2, key);
}

static void set_integer(lua_State *L, const char *key, int64_t integer) {
    lua_pushinteger(L, integer);
    lua_setfield(L, -2, key);
}

static void set_list(lua_State *L, const char *key, const int64_t *integers, int count) {
    lua_createtable(L, count, 0);
    for (int i = 0; i < count; i++) {
        lua_pushinteger(L, integers[i]);
        lua_rawseti(L, -2, i + 1);
    }
    lua_setfield(L, -2, key);
}

static void push_entry(lua_State *L, const vk_profile_entry *kernel) {
    lua_newtable(L);
    set_text(L, "op", kernel->op);
    set_text(L, "kernel", kernel->kernel);
    set_text(L, "dtype", vk_dtype_name(kernel->dtype));
    set_text(L, "device", vk_device_name(kernel->device));
    set_list(L, "shape", kernel->shape.size, kernel->shape.rank);
    set_integer(L, "call", kernel->call);
    set_number(L, "bytes", kernel->cost.bytes);
    set_number(L, "flops", kernel->cost.flops);
    set_number(L, "seconds", kernel->seconds);
    if (!kernel->launch.block[0]) return;
    set_list(L, "grid", kernel->launch.grid, 3);
    set_list(L, "block", kernel->launch.block, 3);
    set_integer(L, "registers", kernel->usage.registers);
    set_integer(L, "shared", kernel->usage.shared);
    set_integer(L, "stack", kernel->usage.local);
    set_number(L, "occupancy", kernel->usage.occupancy);
}

static int read_profile(call *c) {
    lua_newtable(c->L);
    const vk_profile *profile = object_at(c, 1, "the profiler", &profile_type);
    for (int64_t i = 0; i < vk_profile_count(profile); i++) {
        vk_profile_entry kernel;
        if (!vk_profile_read(profile, i, &kernel)) return FAILED;
        push_entry(c->L, &kernel);
        set_text(c->L, "variant", vk_profile_variant(profile, i));
        lua_rawseti(c->L, -2, i + 1);
    }
    return 1;
}

const entry workbench_functions[] = {{"internal.moment:bench", 0, .run = moment},
                                     {"internal.elapsed:bench", 2, .run = elapsed},
                                     {"internal.start_profile:profile", 0, .run = start_profile},
                                     {"internal.read_profile:profile", 1, .run = read_profile},
                                     {"internal.call_body", 1, .run = call_body_once},
                                     {"internal.record:capture", 2, .run = record_capture},
                                     {"internal.replay:capture", 2, .run = replay_capture},
                                     {"internal.same_kind", 2, .run = same_kind},
                                     {"internal.new_fuser:fuse", 0, .run = new_fuser},
                                     {"internal.run_fused:fuse", 3, .run = run_fused},
                                     {"internal.describe_compiler:kernel", 0, .run = describe_compiler},
                                     {"internal.compile:kernel", 3, .run = compile_source},
                                     {"internal.new_program:kernel", 4, .run = new_program},
                                     {"internal.launch:kernel", 3, .run = launch_program},
                                     {NULL}};
