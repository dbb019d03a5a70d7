/* Convolution and pooling. An entry's variant is the number of the windows' axes. */
#include "binding.h"

/* One integer for each axis, from a list or from one for all. Nil leaves `values` as they are. */
static void read_per_axis(call *c, int index, const char *name, int64_t *values) {
    if (lua_isnil(c->L, index)) return;
    int rank = c->entry->variant;
    vk_shape given = shape_at(c, index, name);
    if (given.rank != 1 && given.rank != rank)
        refuse(c, "%s must be an integer or a list of %d, got a list of %d", name, rank, given.rank);
    for (int axis = 0; axis < rank; axis++) values[axis] = given.size[axis % given.rank];
}

static vk_tensor *convolve(call *c) {
    enum { STRIDE, PADDING, DILATION, GROUPS, SHORTCUT, ACT };
    static const char *const paddings[] = {"same", "valid", NULL}, *const acts[] = {"relu", "gelu", "silu", NULL};
    static const vk_activation activations[] = {VK_ACT_RELU, VK_ACT_GELU, VK_ACT_SILU};
    lua_State *L = c->L;
    const vk_tensor *x = tensor_at(c, 1, "x"), *weight = tensor_at(c, 2, "weight");
    if (lua_istable(L, 3)) refuse(c, "the options come after the bias, which may be nil");
    int options = OPTIONS(c, 4, "stride", "padding", "dilation", "groups", "shortcut", "act");
    vk_convolve_options with = {.windows = {c->entry->variant, .stride = {1, 1}, .dilation = {1, 1}},
                                .groups =
                                    lua_isnil(L, options + GROUPS) ? 1 : integer_at(c, options + GROUPS, "groups"),
                                .bias = lua_toboolean(L, 3) ? tensor_at(c, 3, "bias") : NULL,
                                .shortcut = optional_tensor_at(c, options + SHORTCUT, "shortcut")};
    read_per_axis(c, options + STRIDE, "stride", with.windows.stride);
    read_per_axis(c, options + DILATION, "dilation", with.windows.dilation);
    if (lua_type(L, options + PADDING) == LUA_TSTRING)
        with.windows.same = choice_at(c, options + PADDING, "padding", paddings) == 0;
    else read_per_axis(c, options + PADDING, "padding", with.windows.padding);
    if (!lua_isnil(L, options + ACT)) with.activation = activations[choice_at(c, options + ACT, "act", acts)];
    return vk_convolve(x, weight, &with);
}

static vk_tensor *pool(call *c, vk_pooling pooling) {
    enum { STRIDE, PADDING, CEIL_MODE, OWN };
    const char *own = pooling == VK_POOL_MAX ? "dilation" : "count_include_pad";
    const vk_tensor *x = tensor_at(c, 1, "x");
    int options = OPTIONS(c, 3, "stride", "padding", "ceil_mode", own);
    int64_t size[2] = {0};
    if (lua_isnil(c->L, 2)) integer_at(c, 2, "size");
    read_per_axis(c, 2, "size", size);
    vk_windows windows = {c->entry->variant, .stride = {size[0], size[1]}, .dilation = {1, 1},
                          .ceil_mode = flag_at(c, options + CEIL_MODE, "ceil_mode")};
    read_per_axis(c, options + STRIDE, "stride", windows.stride);
    read_per_axis(c, options + PADDING, "padding", windows.padding);
    if (pooling == VK_POOL_MAX) read_per_axis(c, options + OWN, own, windows.dilation);
    else if (!lua_isnil(c->L, options + OWN) && !flag_at(c, options + OWN, own)) pooling = VK_POOL_INNER_MEAN;
    return vk_pool_windows(x, pooling, size, &windows);
}

static vk_tensor *max_pool(call *c) { return pool(c, VK_POOL_MAX); }
static vk_tensor *avg_pool(call *c) { return pool(c, VK_POOL_MEAN); }

const entry vision_functions[] = {{"nn.conv1d", 4, convolve, .variant = 1},
                                  {"nn.conv2d", 4, convolve, .variant = 2},
                                  {"nn.max_pool1d", 3, max_pool, .variant = 1},
                                  {"nn.max_pool2d", 3, max_pool, .variant = 2},
                                  {"nn.avg_pool1d", 3, avg_pool, .variant = 1},
                                  {"nn.avg_pool2d", 3, avg_pool, .variant = 2},
                                  {NULL}};
