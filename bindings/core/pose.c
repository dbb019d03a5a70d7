#include "binding.h"

static vk_tensor *transform(call *c) {
    static const char *const orders[] = {"wxyz", "xyzw", NULL};
    const vk_tensor *points = tensor_at(c, 1, "points"), *quat = tensor_at(c, 2, "quat");
    vk_transform_options options = {.trans = optional_tensor_at(c, 3, "trans")};
    int first = OPTIONS(c, 4, "order", "inverse", "out");
    options.scalar_last = !lua_isnil(c->L, first) && choice_at(c, first, "order", orders);
    options.inverse = flag_at(c, first + 1, "inverse");
    options.out = optional_tensor_at(c, first + 2, "out");
    return vk_pose_transform(points, quat, &options);
}

const entry pose_functions[] = {{"pose.transform", 4, transform}, {NULL}};
