/* What vk.kernel is built on: the compiler, programs and launches. */
#include <stdio.h>

#include "workbench.h"

static void free_compiled(void *compiled) { vk_compiled_free(compiled); }
static void free_program(void *program) { vk_program_free(program); }

static const object_type compiled_type = {"vlakern.Compiled", "compiled code", free_compiled};
const object_type program_type = {"vlakern.Program", "a program", free_program};

int describe_compiler(call *c) {
    char text[128];
    if (!vk_describe_compiler(c->ctx, text, sizeof text)) return FAILED;
    lua_pushstring(c->L, text);
    return 1;
}

/* The list keeps its strings alive. */
static void read_strings(call *c, int index, const char **strings, size_t count) {
    for (size_t i = 0; i < count; i++, lua_pop(c->L, 1)) {
        lua_rawgeti(c->L, index, (lua_Integer)i + 1);
        strings[i] = lua_tostring(c->L, -1);
    }
}

/* compile(text, flags, names) returns the log, and then the image and each name's symbol if there was no error. */
int compile_source(call *c) {
    lua_State *L = c->L;
    void **place = push_object(c, &compiled_type);
    size_t flag_count = lua_rawlen(L, 2);
    const char **flags = lua_newuserdatauv(L, flag_count * sizeof(char *), 0);
    vk_source source = {lua_tostring(L, 1), flags, (int)flag_count};
    read_strings(c, 2, flags, flag_count);
    read_strings(c, 3, source.names, VK_SOURCE_NAMES);
    const vk_compiled *compiled = *place = vk_compile(c->ctx, &source);
    if (!compiled) return FAILED;
    lua_pushstring(L, compiled->log ? compiled->log : "");
    if (!compiled->image) return 1;
    lua_pushlstring(L, compiled->image, compiled->image_bytes);
    for (int i = 0; i < VK_SOURCE_NAMES; i++) lua_pushstring(L, compiled->symbols[i]);
    return 2 + VK_SOURCE_NAMES;
}

static vk_parameter parameter_at(call *c, int index) {
    enum { NAME, DECLARED, ACCESS, DTYPE, ALIGNMENT, LEAST, MOST };
    static const char *const accesses[] = {"by_value", "reads", "writes", NULL};
    lua_State *L = c->L;
    int first = OPTIONS(c, index, "name", "declared", "access", "dtype", "alignment", "least", "most");
    vk_parameter parameter = {.access = (vk_access)choice_at(c, first + ACCESS, "access", accesses),
                              .dtype = dtype_at(c, first + DTYPE, VK_DTYPE_COUNT),
                              .alignment = (int)lua_tointeger(L, first + ALIGNMENT),
                              .least = lua_tointeger(L, first + LEAST),
                              .most = lua_tointeger(L, first + MOST)};
    snprintf(parameter.name, sizeof parameter.name, "%s", lua_tostring(L, first + NAME));
    snprintf(parameter.declared, sizeof parameter.declared, "%s", lua_tostring(L, first + DECLARED));
    return parameter;
}

/* new_program(name, image, symbol, parameters) */
int new_program(call *c) {
    lua_State *L = c->L;
    void **place = push_object(c, &program_type);
    size_t count = lua_rawlen(L, 4), image_bytes;
    vk_parameter *parameters = lua_newuserdatauv(L, count * sizeof *parameters, 0);
    int top = lua_gettop(L);
    for (size_t i = 0; i < count; i++, lua_settop(L, top)) {
        lua_rawgeti(L, 4, (lua_Integer)i + 1);
        parameters[i] = parameter_at(c, top + 1);
    }
    lua_pop(L, 1);
    const char *image = lua_tolstring(L, 2, &image_bytes);
    *place = vk_program_new(c->ctx, lua_tostring(L, 1), image, image_bytes, lua_tostring(L, 3), parameters, (int)count);
    return *place ? 1 : FAILED;
}

static void read_sizes(call *c, int index, const char *name, int64_t size[3]) {
    vk_shape given = shape_at(c, index, name);
    if (given.rank < 1 || given.rank > 3) refuse(c, "%s must have 1 to 3 entries, got %d", name, given.rank);
    for (int axis = 0; axis < 3; axis++) size[axis] = axis < given.rank ? given.size[axis] : 1;
}

static vk_launch_options launch_options_at(call *c, int index) {
    enum { THREADS, GRID, BLOCK, SHARED, FLOPS };
    lua_State *L = c->L;
    int first = OPTIONS(c, index, "threads", "grid", "block", "shared", "flops");
    vk_launch_options options = {.block = {256, 1, 1}};
    bool by_threads = !lua_isnil(L, first + THREADS);
    if (by_threads != lua_isnil(L, first + GRID)) refuse(c, "the options must have either threads or grid");
    read_sizes(c, first + (by_threads ? THREADS : GRID), by_threads ? "threads" : "grid", options.grid);
    if (!lua_isnil(L, first + BLOCK)) read_sizes(c, first + BLOCK, "block", options.block);
    for (int axis = 0; by_threads && axis < 3; axis++)
        if (options.grid[axis] > 0 && options.block[axis] > 0)
            options.grid[axis] = (options.grid[axis] - 1) / options.block[axis] + 1;
    if (!lua_isnil(L, first + SHARED)) options.shared = integer_at(c, first + SHARED, "shared");
    if (!lua_isnil(L, first + FLOPS)) options.flops = number_at(c, first + FLOPS, "flops");
    return options;
}

/* launch(program, names, arguments), where the options follow an argument for each name. */
int launch_program(call *c) {
    lua_State *L = c->L;
    vk_program *program = object_at(c, 1, "the kernel", &program_type);
    int count = (int)lua_rawlen(L, 2);
    lua_rawgeti(L, 3, count + 1);
    vk_launch_options options = launch_options_at(c, 4);
    const vk_tensor *arguments[VK_MAX_PARAMETERS];
    for (int i = 0; i < count; i++, lua_pop(L, 2)) {
        lua_rawgeti(L, 2, i + 1);
        lua_rawgeti(L, 3, i + 1);
        arguments[i] = operand_at(c, -1, lua_tostring(L, -2));
    }
    return vk_program_launch(program, arguments, count, &options) ? 0 : FAILED;
}
