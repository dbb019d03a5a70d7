/* Elementwise ops: promotion, broadcasting and overlap. */
#include <string.h>

#include "ops.h"

typedef struct {
    const char *name;
    int arity;
    vk_type_rule rule;
} op_record;

#define OP_RECORD(name, arity, rule, formula) {#name, arity, VK_RULE_##rule},
static const op_record ops[] = {VK_OPS(OP_RECORD)};

int vk_op_count(void) { return VK_OP_COUNT; }
const char *vk_op_name(int op) { return ops[op].name; }
int vk_op_arity(int op) { return ops[op].arity; }

int vk_find_op(const char *name) {
    for (int op = 0; op < VK_OP_COUNT; op++)
        if (strcmp(ops[op].name, name) == 0) return op;
    return -1;
}

/* bool, integer or floating. */
static int kind_of(vk_dtype dtype) { return vk_is_float(dtype) ? 2 : dtype != VK_BOOL; }

static vk_dtype wider(vk_dtype a, vk_dtype b) {
    return a != b && vk_is_half(a) && vk_is_half(b) ? VK_FLOAT32 : a > b ? a : b;
}

/* As in PyTorch: tensors with axes decide; those with none, and then numbers, count only if of a higher kind. */
static vk_dtype promote(const vk_tensor *const *operands, int count) {
    vk_dtype by_standing[3] = {VK_BOOL, VK_BOOL, VK_BOOL};
    for (int i = 0; i < count; i++) {
        const vk_tensor *t = operands[i];
        int standing = vk_is_number(t) ? 2 : t->shape.rank == 0;
        vk_dtype dtype = vk_is_number(t) && t->dtype == VK_FLOAT64 ? VK_FLOAT32 : t->dtype;
        by_standing[standing] = wider(by_standing[standing], dtype);
    }
    vk_dtype result = by_standing[0];
    for (int standing = 1; standing < 3; standing++)
        if (kind_of(by_standing[standing]) > kind_of(result)) result = by_standing[standing];
    return result;
}

vk_dtype vk_common_type(const vk_tensor *a, const vk_tensor *b) { return promote((const vk_tensor *[]){a, b}, 2); }

typedef struct {
    vk_op op;
    int arity;
    const vk_tensor *in[3];
    const vk_tensor *lead; /* the tensor that gives the device and, if it has the whole shape, the axis order */
    vk_shape shape;
    vk_dtype common, result;
} map_plan;

static bool plan_shape(map_plan *plan, const vk_tensor *destination) {
    vk_context *ctx = plan->in[0]->ctx;
    for (int i = 0; i < plan->arity; i++) {
        const vk_tensor *t = plan->in[i];
        if (vk_is_number(t)) continue;
        if (plan->lead && !vk_check_device(t, "every operand", plan->lead)) return false;
        if (!plan->lead) plan->shape = t->shape;
        else if (!vk_require(ctx, vk_broadcast(&plan->shape, &t->shape), "cannot broadcast %s with %s",
                             SHOW(&plan->shape), SHOW(&t->shape)))
            return false;
        if (!plan->lead || vk_numel(t) > vk_numel(plan->lead)) plan->lead = t;
    }
    return vk_require(ctx, plan->lead || destination, "needs a tensor, got only numbers");
}

/* Whether every element would become this number if it did not fit: 300 as the least of a uint8, but not as its most.
 */
static bool is_forcing_bound(const map_plan *plan, int operand) {
    bool least = plan->op == VK_OP_maximum || (plan->op == VK_OP_clamp && operand < 2);
    bool most = plan->op == VK_OP_minimum || (plan->op == VK_OP_clamp && operand == 2);
    return plan->in[operand]->number.real > 0 ? least : most;
}

static bool plan_types(map_plan *plan) {
    vk_type_rule rule = ops[plan->op].rule;
    int conditions = rule == VK_RULE_SELECT;
    if (conditions && !vk_check_dtype(plan->in[0], "the condition", VK_BOOL)) return false;
    plan->common = promote(plan->in + conditions, plan->arity - conditions);
    if (plan->op == VK_OP_copy) plan->common = plan->in[0]->dtype;
    if (rule == VK_RULE_FLOAT && !vk_is_float(plan->common)) plan->common = VK_FLOAT32;
    plan->result = rule == VK_RULE_TEST ? VK_BOOL : plan->common;
    for (int i = conditions; i < plan->arity; i++)
        if (vk_is_number(plan->in[i]) && (conditions || is_forcing_bound(plan, i)) &&
            !vk_check_fits(plan->in[i], plan->common))
            return false;
    return vk_require(plan->in[0]->ctx, rule != VK_RULE_NUMERIC || plan->common != VK_BOOL, "needs numbers, got bool");
}

static bool make_plan(map_plan *plan, int op, const vk_tensor *const in[3], const vk_tensor *destination) {
    if (!in[0] || !vk_require(in[0]->ctx, op >= 0 && op < VK_OP_COUNT, "there is no op %d", op)) return false;
    *plan = (map_plan){.op = (vk_op)op, .arity = ops[op].arity, .in = {in[0], in[1], in[2]}};
    if ((plan->arity > 1 && !in[1]) || (plan->arity > 2 && !in[2])) return false;
    if (!plan_shape(plan, destination) || !plan_types(plan)) return false;
    /* pow costs many times what these do. */
    if (op == VK_OP_pow && vk_is_number(in[1]) && (in[1]->number.real == 2 || in[1]->number.real == 0.5)) {
        plan->op = in[1]->number.real == 2 ? VK_OP_square : VK_OP_sqrt;
        plan->arity = 1;
    }
    return true;
}

/* So that a half tensor that was filled with 0.1 equals 0.1. */
static double round_to_half(double x, vk_dtype dtype) {
    if (!isfinite(x) || x == 0) return x;
    int digits = dtype == VK_FLOAT16 ? 11 : 8, lowest = dtype == VK_FLOAT16 ? -14 : -126;
    int exponent = (int)vk_max(ilogb(x), lowest) + 1 - digits;
    return ldexp(rint(ldexp(x, -exponent)), exponent);
}

static bool run(const map_plan *plan, const vk_tensor *out) {
    if (vk_numel(out) == 0) return true;
    vk_map_args args = {.op = plan->op,
                        .arity = plan->arity,
                        .compute = vk_compute_type(plan->common),
                        .shape = out->shape,
                        .out = vk_operand_of(out)};
    for (int i = 0; i < plan->arity; i++) {
        args.in[i] = vk_broadcast_operand(plan->in[i], &out->shape);
        args.number[i] = plan->in[i]->number;
        if (plan->result == VK_BOOL && vk_is_half(plan->common))
            args.number[i].real = round_to_half(args.number[i].real, plan->common);
    }
    const struct vk_fuse_hooks *fuse = &out->ctx->observer.fuse;
    vk_outcome fused = fuse->map ? fuse->map(out, plan->in, &args) : VK_DECLINED;
    if (fused != VK_DECLINED) return fused == VK_DONE;
    int64_t order[VK_MAX_RANK];
    vk_memory_order(out, out->shape.rank, order);
    vk_merge_axes(&args.shape, order, (vk_operand *[]){&args.out, args.in, args.in + 1, args.in + 2}, 1 + plan->arity);
    return vk_run_map(out, &args) == VK_DONE;
}

vk_tensor *vk_map(int op, const vk_tensor *a, const vk_tensor *b, const vk_tensor *c) {
    map_plan plan;
    if (!make_plan(&plan, op, (const vk_tensor *[]){a, b, c}, NULL)) return NULL;
    vk_tensor *out = vk_same_shape(&plan.lead->shape, &plan.shape)
                         ? vk_empty_like(plan.lead, plan.result)
                         : vk_empty(a->ctx, &plan.shape, plan.result, plan.lead->device);
    if (!out || run(&plan, out)) return out;
    vk_free(out);
    return NULL;
}

static uintptr_t end_of(const vk_tensor *t) {
    int64_t last = 0;
    for (int axis = 0; axis < t->shape.rank; axis++) last += (t->shape.size[axis] - 1) * t->stride[axis];
    return (uintptr_t)t->data + (uintptr_t)((last + 1) * vk_item_size(t->dtype));
}

bool vk_overlaps(const vk_tensor *a, const vk_tensor *b) {
    if (vk_is_number(a) || vk_is_number(b) || vk_numel(a) == 0 || vk_numel(b) == 0) return false;
    return end_of(a) > (uintptr_t)b->data && end_of(b) > (uintptr_t)a->data;
}

bool vk_interferes(const vk_tensor *out, const vk_tensor *in) {
    if (!vk_overlaps(out, in)) return false;
    vk_operand read = vk_broadcast_operand(in, &out->shape);
    for (int axis = 0; axis < out->shape.rank; axis++)
        if (out->shape.size[axis] > 1 && read.stride[axis] != out->stride[axis]) return true;
    return in->data != out->data || in->dtype != out->dtype;
}

/* Whether a step along this axis stays within what the axes with shorter steps span, as in windows that overlap. */
static bool steps_short(const vk_tensor *t, int axis) {
    int64_t span = 0;
    for (int other = 0; other < t->shape.rank; other++)
        if (other != axis && t->stride[other] <= t->stride[axis]) span += (t->shape.size[other] - 1) * t->stride[other];
    return t->stride[axis] <= span;
}

bool vk_check_writable(const vk_tensor *out) {
    vk_context *ctx = out->ctx;
    for (int axis = 0; axis < out->shape.rank; axis++)
        if (!vk_require(ctx, out->shape.size[axis] <= 1 || !steps_short(out, axis) || !vk_numel(out),
                        "cannot write to %s (axis %d of %s); clone it first",
                        out->stride[axis] ? "windows that overlap" : "a broadcast view", axis + 1, SHOW(&out->shape)))
            return false;
    return !ctx->observer.capture.write || ctx->observer.capture.write(out);
}

static bool check_destination(const vk_tensor *out, const map_plan *plan) {
    vk_context *ctx = out->ctx;
    bool copying = plan->op == VK_OP_copy;
    return vk_check_writable(out) && (!plan->lead || vk_check_device(out, "the destination", plan->lead)) &&
           vk_require(ctx,
                      copying ? vk_broadcasts_to(&plan->shape, &out->shape) : vk_same_shape(&plan->shape, &out->shape),
                      "a result of %s does not fit a destination of %s", SHOW(&plan->shape), SHOW(&out->shape)) &&
           vk_require(ctx, copying || kind_of(plan->result) <= kind_of(out->dtype),
                      "a %s result does not fit a destination of %s", vk_dtype_name(plan->result),
                      vk_dtype_name(out->dtype));
}

bool vk_map_into(const vk_tensor *destination, int op, const vk_tensor *a, const vk_tensor *b, const vk_tensor *c) {
    map_plan plan;
    if (!destination || !make_plan(&plan, op, (const vk_tensor *[]){a, b, c}, destination) ||
        !check_destination(destination, &plan))
        return false;
    vk_scope scope = vk_scope_begin(destination->ctx);
    bool ready = true;
    for (int i = 0; ready && i < plan.arity; i++) {
        if (vk_interferes(destination, plan.in[i])) plan.in[i] = vk_clone(plan.in[i]);
        ready = plan.in[i] != NULL;
    }
    bool done = ready && run(&plan, destination);
    vk_scope_end(scope, NULL);
    return done;
}
