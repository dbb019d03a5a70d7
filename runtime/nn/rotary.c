/* nn.rotary: checks, and the composition that defines it. */
#include "nn.h"

/* The first or the second channel of each pair. */
static vk_tensor *side_of(const vk_tensor *t, bool interleaved, int side) {
    return vk_select(vk_unflatten(t, -1, interleaved ? SHAPE(-1, 2) : SHAPE(2, -1)), interleaved ? -1 : -2, side);
}

static bool compose(const vk_tensor *x, const vk_tensor *angles, const vk_tensor *out, bool interleaved) {
    const vk_tensor *cosines = vk_unsqueeze(UNARY(cos, angles), -2), *sines = vk_unsqueeze(UNARY(sin, angles), -2);
    const vk_tensor *a = side_of(x, interleaved, 0), *b = side_of(x, interleaved, 1);
    return vk_map_into(side_of(out, interleaved, 0), VK_OP_sub, BINARY(mul, a, cosines), BINARY(mul, b, sines), NULL) &&
           vk_map_into(side_of(out, interleaved, 1), VK_OP_add, BINARY(mul, b, cosines), BINARY(mul, a, sines), NULL);
}

static vk_outcome run_kernel(const vk_tensor *x, const vk_tensor *angles, const vk_tensor *out, bool interleaved) {
    vk_shape shape = vk_append(vk_leading(&x->shape, -2), vk_size(angles, -1));
    const vk_tensor *rows[] = {x, vk_expand(angles, &shape), out};
    if (!rows[1] || !vk_fold_rows(rows, 3, x->shape.rank - 2, NULL)) return VK_FAILED;
    vk_rotary_args args = {.outer = vk_size(rows[0], 0),
                           .inner = vk_size(rows[0], 1),
                           .heads = vk_size(x, -2),
                           .pairs = vk_size(angles, -1),
                           .x = vk_operand_of(rows[0]),
                           .angles = vk_operand_of(rows[1]),
                           .out = vk_operand_of(rows[2]),
                           .interleaved = interleaved};
    return vk_run_rotary(x, &args);
}

static vk_tensor *rotary(const vk_tensor *x, const vk_tensor *angles, bool interleaved) {
    int64_t turned = 2 * vk_size(angles, -1), rest = vk_size(x, -1) - turned;
    vk_tensor *out = vk_empty(x->ctx, &x->shape, x->dtype, x->device);
    if (!out || (rest && !vk_copy(vk_narrow(out, -1, turned, rest), vk_narrow(x, -1, turned, rest)))) return NULL;
    if (!turned || !vk_numel(out)) return out;
    angles = vk_cast(angles, x->dtype == VK_FLOAT64 || angles->dtype == VK_FLOAT64 ? VK_FLOAT64 : VK_FLOAT32);
    const vk_tensor *from = vk_narrow(x, -1, 0, turned), *to = vk_narrow(out, -1, 0, turned);
    vk_outcome outcome = angles && from && to ? run_kernel(from, angles, to, interleaved) : VK_FAILED;
    return outcome == VK_DONE || (outcome == VK_DECLINED && compose(from, angles, to, interleaved)) ? out : NULL;
}

static bool check(const vk_tensor *x, const vk_tensor *angles) {
    vk_context *ctx = x->ctx;
    if (!vk_require(ctx, x->shape.rank >= 3, "x must be [..., length, heads, width], got %s", SHOW(&x->shape)) ||
        !vk_require(ctx, angles->shape.rank >= 2 && vk_size(angles, -2) == vk_size(x, -3),
                    "angles must be [..., %lld, pairs], got %s", (long long)vk_size(x, -3), SHOW(&angles->shape)))
        return false;
    long long pairs = vk_size(angles, -1);
    vk_shape shape = vk_append(vk_leading(&x->shape, -2), pairs);
    return vk_check_float(x, "x") && vk_check_device(angles, "angles", x) &&
           vk_require(ctx, pairs <= vk_size(x, -1) / 2, "%lld angles need heads of %lld, got x of %s", pairs, 2 * pairs,
                      SHOW(&x->shape)) &&
           vk_require(ctx, vk_broadcasts_to(&angles->shape, &shape),
                      "the leading axes of angles must broadcast to x's, got %s and x of %s", SHOW(&angles->shape),
                      SHOW(&x->shape));
}

vk_tensor *vk_rotary(const vk_tensor *x, const vk_tensor *angles, bool interleaved) {
    if (!x || !angles || !check(x, angles)) return NULL;
    vk_scope scope = vk_scope_begin(x->ctx);
    return vk_scope_end(scope, rotary(x, angles, interleaved));
}
