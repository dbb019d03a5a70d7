/* Softmax and its logarithm: one kernel along lines that are dense in memory, or else plain ops. */
#include "ops.h"

static bool compose(const vk_tensor *out, const vk_tensor *t, int64_t axis, bool logarithm) {
    const vk_tensor *x = vk_cast(t, vk_compute_type(t->dtype)), *shifted = BINARY(sub, x, REDUCE(VK_AMAX, x, axis));
    if (logarithm)
        return vk_map_into(out, VK_OP_sub, shifted, UNARY(log, REDUCE(VK_SUM, UNARY(exp, shifted), axis)), NULL);
    return vk_map_into(shifted, VK_OP_exp, shifted, NULL, NULL) &&
           vk_map_into(out, VK_OP_div, shifted, REDUCE(VK_SUM, shifted, axis), NULL);
}

/* Whether t fills its memory as `out` does, in whatever order of axes, with `axis` the fastest. */
static bool has_dense_lines(const vk_tensor *t, const vk_tensor *out, int axis) {
    for (int i = 0; i < t->shape.rank; i++)
        if (t->shape.size[i] > 1 && t->stride[i] != out->stride[i]) return false;
    return t->stride[axis] == 1 && out->stride[axis] == 1;
}

static vk_tensor *softmax(const vk_tensor *t, int64_t axis, bool logarithm) {
    int at = t ? vk_axis(t, axis, 0) : -1;
    if (at < 0 || !vk_check_float(t, "the tensor")) return NULL;
    vk_scope scope = vk_scope_begin(t->ctx);
    vk_tensor *out = vk_empty_like(t, t->dtype);
    if (!out || vk_numel(t) == 0) return out;
    int64_t length = t->shape.size[at];
    vk_softmax_args args = {vk_numel(t) / length, length, logarithm, vk_operand_of(t), vk_operand_of(out)};
    vk_outcome outcome = has_dense_lines(t, out, at) ? vk_run_softmax(out, &args) : VK_DECLINED;
    bool done = outcome == VK_DECLINED ? compose(out, t, at, logarithm) : outcome == VK_DONE;
    return vk_scope_end(scope, done ? out : NULL);
}

vk_tensor *vk_softmax(const vk_tensor *t, int64_t axis) { return softmax(t, axis, false); }
vk_tensor *vk_log_softmax(const vk_tensor *t, int64_t axis) { return softmax(t, axis, true); }
