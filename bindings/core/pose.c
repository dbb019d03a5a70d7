/* vk.pose: the transform and the rotation tools. */
#include <string.h>

#include "binding.h"

static bool is_scalar_last(call *c, int index, const char *name) {
    static const char *const orders[] = {"wxyz", "xyzw", NULL};
    return choice_at(c, index, name, orders);
}

static vk_tensor *transform(call *c) {
    const vk_tensor *points = tensor_at(c, 1, "points"), *quat = tensor_at(c, 2, "quat");
    vk_transform_options options = {.trans = optional_tensor_at(c, 3, "trans")};
    int first = OPTIONS(c, 4, "order", "inverse", "out");
    options.scalar_last = !lua_isnil(c->L, first) && is_scalar_last(c, first, "order");
    options.inverse = flag_at(c, first + 1, "inverse");
    options.out = optional_tensor_at(c, first + 2, "out");
    return vk_pose_transform(points, quat, &options);
}

/* SciPy's names: "xyz" turns about the fixed axes, and "XYZ" about the moving ones. */
static void read_axes(call *c, int index, vk_pose_tool_options *options) {
    size_t length;
    const char *axes = string_at(c, index, "axes", &length);
    options->moving = strspn(axes, "XYZ") == 3;
    if (length != 3 || !(options->moving || strspn(axes, "xyz") == 3) || axes[0] == axes[1] || axes[1] == axes[2])
        refuse(c,
               "axes must be three of x, y, z (fixed axes) or of X, Y, Z (moving axes), with no letter twice in a row, "
               "got %s",
               describe(c, index));
    for (int i = 0; i < 3; i++) options->axes[i] = axes[i] - (options->moving ? 'X' : 'x');
}

/* In the words of the functions of vk.pose that are written in Lua. */
static void refuse_unknown_options(call *c, int index, bool takes_degrees) {
    lua_State *L = c->L;
    if (!lua_istable(L, index)) return;
    for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1)) {
        const char *key = lua_type(L, -2) == LUA_TSTRING ? lua_tostring(L, -2) : "";
        if (strcmp(key, "order") != 0 && !(takes_degrees && strcmp(key, "degrees") == 0))
            refuse(c, "unknown option %s (it takes %sorder)", describe(c, -2), takes_degrees ? "degrees, " : "");
    }
}

/* All that follows a tool's tensors. */
static vk_pose_tool_options options_of(call *c, vk_pose_tool tool) {
    static const char *const layouts[] = {"rows", "columns", NULL};
    vk_pose_tool_options options = {0};
    if (tool == VK_POSE_REORDER) {
        options.scalar_last_in = is_scalar_last(c, 2, "from");
        options.scalar_last_out = is_scalar_last(c, 3, "to");
        return options;
    }
    bool euler = tool == VK_POSE_TO_EULER || tool == VK_POSE_FROM_EULER;
    if (euler) read_axes(c, 2, &options);
    if (tool == VK_POSE_TO_6D || tool == VK_POSE_FROM_6D) options.columns = choice_at(c, 2, "layout", layouts);
    refuse_unknown_options(c, c->entry->most_arguments, euler);
    int first = OPTIONS(c, c->entry->most_arguments, "order", euler ? "degrees" : NULL);
    options.scalar_last_in = options.scalar_last_out = !lua_isnil(c->L, first) && is_scalar_last(c, first, "order");
    options.degrees = euler && flag_at(c, first + 1, "degrees");
    return options;
}

static const vk_tensor *input_at(call *c, int index, const char *name) {
    if (strncmp(name, "trans", strlen("trans")) == 0) return optional_tensor_at(c, index, name);
    if (strcmp(name, "fraction") != 0) return tensor_at(c, index, name);
    if (lua_isboolean(c->L, index)) refuse(c, "fraction must be a tensor or a number, got %s", describe(c, index));
    return operand_at(c, index, name);
}

/* compose(a, b) is an easy slip, which the complaint that b is no translation explains best. */
static bool check_first_pose(call *c) {
    const vk_tensor *quat = input_at(c, 1, "quat_a"), *in[VK_POSE_INPUTS] = {quat, input_at(c, 2, "trans_a"), quat};
    vk_tensor *unused[VK_POSE_RESULTS];
    return vk_pose_apply(VK_POSE_COMPOSE, in, NULL, unused);
}

static int run_tool(call *c) {
    vk_pose_tool tool = (vk_pose_tool)c->entry->variant;
    bool gives_pose = tool == VK_POSE_COMPOSE || tool == VK_POSE_INVERSE || tool == VK_POSE_FROM_HOMOGENEOUS;
    handle *first = push_handle(c), *second = gives_pose ? push_handle(c) : NULL;
    if (tool == VK_POSE_COMPOSE && c->given == 2 && !check_first_pose(c)) return FAILED;
    const vk_tensor *in[VK_POSE_INPUTS] = {0};
    for (int i = 0; vk_pose_input_name(tool, i); i++) in[i] = input_at(c, i + 1, vk_pose_input_name(tool, i));
    vk_pose_tool_options options = options_of(c, tool);
    vk_tensor *results[VK_POSE_RESULTS];
    if (!vk_pose_apply(tool, in, &options, results)) return FAILED;
    adopt(first, results[0]);
    lua_settop(c->L, c->entry->most_arguments + (second && adopt(second, results[1]) ? 2 : 1));
    if (second && !results[1]) lua_pushnil(c->L);
    return second ? 2 : 1;
}

#define TOOL(name, most_arguments, tool) \
    { "pose." name, most_arguments, .run = run_tool, .variant = VK_POSE_##tool }

const entry pose_functions[] = {{"pose.transform", 4, transform},
                                TOOL("normalize", 2, NORMALIZE),
                                TOOL("reorder", 3, REORDER),
                                TOOL("compose", 5, COMPOSE),
                                TOOL("inverse", 3, INVERSE),
                                TOOL("slerp", 4, SLERP),
                                TOOL("to_matrix", 2, TO_MATRIX),
                                TOOL("from_matrix", 2, FROM_MATRIX),
                                TOOL("to_homogeneous", 3, TO_HOMOGENEOUS),
                                TOOL("from_homogeneous", 2, FROM_HOMOGENEOUS),
                                TOOL("to_axis_angle", 2, TO_AXIS_ANGLE),
                                TOOL("from_axis_angle", 2, FROM_AXIS_ANGLE),
                                TOOL("to_euler", 3, TO_EULER),
                                TOOL("from_euler", 3, FROM_EULER),
                                TOOL("to_6d", 3, TO_6D),
                                TOOL("from_6d", 3, FROM_6D),
                                {NULL}};
