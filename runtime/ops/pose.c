/* Moving points by poses: checks, broadcasting and overlap. */
#include "ops.h"

static int64_t last_size(const vk_tensor *t) { return t->shape.rank ? t->shape.size[t->shape.rank - 1] : 0; }

static bool check_points(const vk_tensor *points) {
    return vk_require(points->ctx, !vk_is_number(points) && last_size(points) >= 3,
                      "points must be [..., 3] or wider, got %s", SHOW(&points->shape)) &&
           vk_require(points->ctx, points->dtype == VK_FLOAT32 || points->dtype == VK_FLOAT64,
                      "points must be float32 or float64, got %s", vk_dtype_name(points->dtype));
}

/* Widens `rows` to cover the leading axes of t, counted from the front. A lone point takes any number of axes. */
static bool cover(vk_shape *rows, const vk_tensor *t, const vk_tensor *points) {
    int rank = t->shape.rank - 1;
    if (rank > rows->rank && points->shape.rank > 1) return false;
    vk_shape wide = *rows;
    while (wide.rank < rank) wide.size[wide.rank++] = 1;
    for (int axis = 0; axis < rank; axis++) {
        int64_t size = t->shape.size[axis];
        if (wide.size[axis] == 1) wide.size[axis] = size;
        else if (size != 1 && size != wide.size[axis]) return false;
    }
    *rows = wide;
    return true;
}

static bool check_pose_part(vk_shape *rows, const vk_tensor *t, const char *name, int width, const vk_tensor *points) {
    if (last_size(t) != width || !cover(rows, t, points)) {
        vk_shape expected = vk_append(vk_leading(rows, (int)vk_min(vk_max(t->shape.rank - 1, 0), rows->rank)), width);
        return vk_refuse(points->ctx, "%s must be %s, got %s", name, SHOW(&expected), SHOW(&t->shape));
    }
    return vk_check_dtype(t, name, points->dtype) && vk_check_device(t, name, points);
}

static bool check_out(const vk_tensor *out, const vk_shape *shape, const vk_tensor *points) {
    return vk_require(points->ctx, vk_same_shape(&out->shape, shape), "out must be %s, got %s", SHOW(shape),
                      SHOW(&out->shape)) &&
           vk_check_dtype(out, "out", points->dtype) && vk_check_device(out, "out", points) && vk_check_writable(out);
}

/* Fills a zeroed operand in place: on this path, copying structs is a measurable share of a small call. */
static void set_rows(vk_pose_operand *operand, const vk_tensor *t) {
    int last = t->shape.rank - 1;
    operand->rows.data = t->data;
    operand->rows.dtype = t->dtype;
    operand->step = t->stride[last];
    for (int axis = 0; axis < last; axis++) operand->rows.stride[axis] = t->shape.size[axis] > 1 ? t->stride[axis] : 0;
}

static bool run(const vk_tensor *points, const vk_tensor *quat, const vk_tensor *trans, const vk_tensor *out,
                const vk_transform_options *options) {
    vk_transform_args args = {.shape = vk_leading(&out->shape, -1),
                              .width = last_size(out),
                              .dense = vk_numel(points) == vk_numel(out) && vk_is_contiguous(points) &&
                                       vk_is_contiguous(out),
                              .scalar_last = options->scalar_last,
                              .inverse = options->inverse};
    set_rows(&args.points, points);
    set_rows(&args.out, out);
    set_rows(&args.quat, quat);
    if (trans) set_rows(&args.trans, trans);
    args.count = vk_count(&args.shape);
    if (args.count == 0) return true;
    vk_merge_axes(&args.shape, NULL,
                  (vk_operand *[]){&args.points.rows, &args.out.rows, &args.quat.rows, &args.trans.rows}, 4);
    int last = args.shape.rank - 1;
    args.run = args.quat.rows.stride[last] || args.trans.rows.stride[last] ? 1 : args.shape.size[last];
    return vk_run_transform(out, &args) == VK_DONE;
}

/* Inputs that share memory with `out` are read from copies, except points that are moved in place. */
static vk_tensor *run_into(const vk_tensor *points, const vk_tensor *quat, const vk_transform_options *options) {
    const vk_tensor *out = options->out, *trans = options->trans;
    if (vk_interferes(out, points)) points = vk_clone(points);
    if (vk_overlaps(out, quat)) quat = vk_clone(quat);
    if (trans && vk_overlaps(out, trans)) trans = vk_clone(trans);
    bool ready = points && quat && (trans || !options->trans);
    return ready && run(points, quat, trans, out, options) ? vk_alias(out) : NULL;
}

vk_tensor *vk_pose_transform(const vk_tensor *points, const vk_tensor *quat, const vk_transform_options *options) {
    if (!points || !quat || !check_points(points)) return NULL;
    static const vk_transform_options defaults;
    if (!options) options = &defaults;
    vk_shape rows = vk_leading(&points->shape, -1);
    if (!check_pose_part(&rows, quat, "quat", 4, points) ||
        (options->trans && !check_pose_part(&rows, options->trans, "trans", 3, points)))
        return NULL;
    vk_shape shape = vk_append(rows, last_size(points));
    if (options->out && !check_out(options->out, &shape, points)) return NULL;
    vk_scope scope = vk_scope_begin(points->ctx);
    if (options->out) return vk_scope_end(scope, run_into(points, quat, options));
    vk_tensor *out = vk_empty(points->ctx, &shape, points->dtype, points->device);
    return vk_scope_end(scope, out && run(points, quat, options->trans, out, options) ? out : NULL);
}
