#include "binding.h"

static vk_tensor *matmul(call *c) {
    const vk_tensor *a = tensor_at(c, 1, "a");
    return vk_matmul(a, tensor_at(c, 2, "b"));
}

const entry matmul_functions[] = {{"matmul", 2, matmul}, {NULL}};
