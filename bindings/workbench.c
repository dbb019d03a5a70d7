/* What vk.bench and vk.profile are built on. */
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

static void push_entry(lua_State *L, const vk_profile_entry *kernel) {
    lua_newtable(L);
    set_text(L, "op", kernel->op);
    set_text(L, "kernel", kernel->kernel);
    set_text(L, "dtype", vk_dtype_name(kernel->dtype));
    set_text(L, "device", vk_device_name(kernel->device));
    set_number(L, "call", (double)kernel->call);
    set_number(L, "bytes", kernel->cost.bytes);
    set_number(L, "flops", kernel->cost.flops);
    set_number(L, "seconds", kernel->seconds);
    lua_newtable(L);
    for (int axis = 0; axis < kernel->shape.rank; axis++) {
        lua_pushinteger(L, kernel->shape.size[axis]);
        lua_rawseti(L, -2, axis + 1);
    }
    lua_setfield(L, -2, "shape");
}

static int read_profile(call *c) {
    lua_newtable(c->L);
    const vk_profile *profile = object_at(c, 1, "the profiler", &profile_type);
    for (int64_t i = 0; i < vk_profile_count(profile); i++) {
        vk_profile_entry kernel;
        if (!vk_profile_read(profile, i, &kernel)) return FAILED;
        push_entry(c->L, &kernel);
        lua_rawseti(c->L, -2, i + 1);
    }
    return 1;
}

const entry workbench_functions[] = {{"internal.moment:bench", 0, .run = moment},
                                     {"internal.elapsed:bench", 2, .run = elapsed},
                                     {"internal.start_profile:profile", 0, .run = start_profile},
                                     {"internal.read_profile:profile", 1, .run = read_profile},
                                     {"internal.record:capture", 2, .run = record_capture},
                                     {"internal.replay:capture", 2, .run = replay_capture},
                                     {"internal.same_kind", 2, .run = same_kind},
                                     {NULL}};
