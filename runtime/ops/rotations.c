/* The rotation tools: checks and broadcasting. Batch axes line up at the end. */
#include <stdio.h>

#include "ops.h"
#include "rotations.h"

const char *vk_pose_input_name(vk_pose_tool tool, int input) {
    static const char *const poses[] = {"quat_a", "trans_a", "quat_b", "trans_b"};
    static const char *const ends[] = {"quat_a", "quat_b", "fraction", NULL};
    if (input < 0 || input >= VK_POSE_INPUTS || !vk_forms_of(tool).in[input]) return NULL;
    switch (tool) {
    case VK_POSE_COMPOSE: return poses[input];
    case VK_POSE_SLERP: return ends[input];
    case VK_POSE_FROM_MATRIX:
    case VK_POSE_FROM_HOMOGENEOUS: return "matrix";
    case VK_POSE_FROM_AXIS_ANGLE: return "vector";
    case VK_POSE_FROM_EULER: return "angles";
    case VK_POSE_FROM_6D: return "six";
    default: return input ? "trans" : "quat";
    }
}

static bool check_form(const vk_tensor *t, const char *name, vk_form form) {
    int rank = vk_form_rank(form), width = vk_form_width(form);
    const int64_t *end = t->shape.size + t->shape.rank;
    if (t->shape.rank >= rank && (rank < 1 || end[-1] == width) && (rank < 2 || end[-2] == width || end[-2] == 3))
        return true;
    const char *shown = form == VK_FORM_HOMOGENEOUS ? "4, 4] or [..., 3, " : form == VK_FORM_MATRIX ? "3, " : "";
    return vk_refuse(t->ctx, "%s must be [..., %s%d], got %s", name, shown, width, SHOW(&t->shape));
}

static bool check_type(const vk_tensor *t, const char *name, const vk_tensor *first, const char *first_name) {
    return vk_require(first->ctx, t->dtype >= VK_FLOAT32, "%s must be float32 or float64, got %s", name,
                      vk_dtype_name(t->dtype)) &&
           vk_require(first->ctx, t->dtype == first->dtype && t->device == first->device,
                      "%s must be %s on %s, as %s is, got %s on %s", name, vk_dtype_name(first->dtype),
                      vk_device_name(first->device), first_name, vk_dtype_name(t->dtype), vk_device_name(t->device)) &&
           vk_check_device(t, name, first);
}

static bool widen_batch(vk_shape *batch, const vk_tensor *t, const char *name, vk_form form) {
    vk_shape own = vk_leading(&t->shape, t->shape.rank - vk_form_rank(form));
    if (vk_broadcast(batch, &own)) return true;
    for (int axis = own.rank - 1;; axis--) {
        int64_t known = batch->size[batch->rank - own.rank + axis];
        if (own.size[axis] != known && own.size[axis] != 1 && known != 1)
            return vk_refuse(t->ctx, "%s must have %lld or 1 on axis %d, got %s", name, (long long)known, axis + 1,
                             SHOW(&t->shape));
    }
}

static bool check_axes(vk_context *ctx, vk_pose_tool tool, const int *axes) {
    if (tool != VK_POSE_TO_EULER && tool != VK_POSE_FROM_EULER) return true;
    bool valid = axes[0] != axes[1] && axes[1] != axes[2];
    for (int i = 0; i < 3; i++) valid &= axes[i] >= 0 && axes[i] < 3;
    return vk_require(ctx, valid, "axes must be from 0 to 2, with none twice in a row, got %d, %d, %d", axes[0],
                      axes[1], axes[2]);
}

static void set_input(vk_rotations_args *args, int input, const vk_tensor *t, vk_form form) {
    vk_pose_operand *operand = &args->in[input];
    int rank = t->shape.rank - vk_form_rank(form), added = args->shape.rank - rank;
    operand->rows.data = t->data;
    operand->rows.dtype = t->dtype;
    for (int axis = 0; axis < rank; axis++)
        if (t->shape.size[axis] > 1) operand->rows.stride[added + axis] = t->stride[axis];
    if (vk_form_rank(form) > 0) operand->step = t->stride[t->shape.rank - 1];
    if (vk_form_rank(form) > 1) args->lines = t->shape.size[rank], args->line_step = t->stride[rank];
}

/* Sets the batch's shape and the operands. */
static bool take_inputs(vk_rotations_args *args, const vk_tensor *const *in) {
    const vk_forms forms = vk_forms_of(args->tool);
    for (int i = 0; i < VK_POSE_INPUTS && forms.in[i]; i++) {
        const char *name = vk_pose_input_name(args->tool, i);
        if (!in[i] && forms.in[i] != VK_FORM_TRANS) return false;
        if (in[i] && vk_is_number(in[i]) && forms.in[i] == VK_FORM_FRACTION) args->fraction = in[i]->number.real;
        else if (in[i] && !(check_form(in[i], name, forms.in[i]) &&
                            check_type(in[i], name, in[0], vk_pose_input_name(args->tool, 0)) &&
                            widen_batch(&args->shape, in[i], name, forms.in[i])))
            return false;
    }
    for (int i = 0; i < VK_POSE_INPUTS && forms.in[i]; i++)
        if (in[i] && !vk_is_number(in[i])) set_input(args, i, in[i], forms.in[i]);
    return true;
}

static vk_tensor *new_result(const vk_tensor *like, vk_shape shape, vk_form form) {
    if (shape.rank + vk_form_rank(form) > VK_MAX_RANK)
        return vk_refuse(like->ctx, "a tensor has at most %d axes, got %d", VK_MAX_RANK,
                         shape.rank + vk_form_rank(form));
    for (int axis = 0; axis < vk_form_rank(form); axis++) shape = vk_append(shape, vk_form_width(form));
    return vk_empty(like->ctx, &shape, like->dtype, like->device);
}

/* The first run told only that some matrix has a flaw. This names the first of the gravest. */
static void refuse_matrix(const vk_tensor *out, vk_rotations_args *args) {
    static const char *const faults[] = {
        [VK_TRANSPOSED] = "is transposed: its translation is in the last row, and belongs in the last column",
        [VK_MIRROR] = "is a mirror, not a rotation: its determinant is negative"};
    vk_scope scope = vk_scope_begin(out->ctx);
    const vk_tensor *flaws = vk_empty(out->ctx, SHAPE(args->count), VK_UINT8, out->device);
    args->flaws = flaws ? vk_data(flaws) : NULL;
    int64_t position;
    uint8_t flaw;
    if (flaws && vk_run_rotations(out, args) == VK_DONE && vk_to_host(REDUCE(VK_ARGMAX, flaws, 0), &position) &&
        vk_to_host(REDUCE(VK_AMAX, flaws, 0), &flaw)) {
        char which[48] = "";
        if (out->shape.rank > 1)
            snprintf(which, sizeof which, " %lld of %lld", (long long)position, (long long)args->count);
        vk_refuse(out->ctx, "matrix%s %s", which, faults[flaw]);
    }
    vk_scope_end(scope, NULL);
}

static bool run(const vk_tensor *out, vk_rotations_args *args) {
    args->count = vk_count(&args->shape);
    if (args->count == 0) return true;
    vk_merge_axes(&args->shape, NULL,
                  (vk_operand *[]){&args->in[0].rows, &args->in[1].rows, &args->in[2].rows, &args->in[3].rows},
                  VK_POSE_INPUTS);
    /* A captured function cannot look at values, so there the NaN that a flaw leaves is all. */
    bool any_flaw = false;
    args->any_flaw = args->lines && !out->ctx->observer.capture.trial ? &any_flaw : NULL;
    bool done = vk_run_rotations(out, args) == VK_DONE;
    args->any_flaw = NULL;
    if (done && any_flaw) refuse_matrix(out, args);
    return done && !any_flaw;
}

bool vk_pose_apply(vk_pose_tool tool, const vk_tensor *const in[VK_POSE_INPUTS], const vk_pose_tool_options *options,
                   vk_tensor *results[VK_POSE_RESULTS]) {
    const vk_forms forms = vk_forms_of(tool);
    vk_rotations_args args = {.tool = tool};
    if (options) args.options = *options;
    results[0] = results[1] = NULL;
    if (!in[0] || !vk_require(in[0]->ctx, forms.in[0], "there is no rotation tool %d", tool) ||
        !check_axes(in[0]->ctx, tool, args.options.axes) || !take_inputs(&args, in))
        return false;
    bool only_rotates = forms.out[1] == VK_FORM_TRANS && !in[1] && !(forms.in[3] && in[3]), made = true;
    for (int i = 0; made && i < (forms.out[1] && !only_rotates ? 2 : 1); i++) {
        results[i] = new_result(in[0], args.shape, forms.out[i]);
        made = results[i] != NULL;
        if (made) args.out[i] = results[i]->data;
    }
    if (made && run(results[0], &args)) return true;
    for (int i = 0; i < VK_POSE_RESULTS; i++) vk_free(results[i]), results[i] = NULL;
    return false;
}
