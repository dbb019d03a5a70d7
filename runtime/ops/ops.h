/* What the plain ops share with each other and with the ops above them. */
#ifndef VK_OPS_H
#define VK_OPS_H

#include "core/core.h"

/* ---- gather.c ---- */

/* An integer tensor on t's device. */
bool vk_check_index(const vk_tensor *index, const vk_tensor *t);
/* One that names an element for each of its own, as gather's and scatter's do. */
bool vk_check_element_index(const vk_tensor *index, const vk_tensor *t, int axis);
/* vk_gather, with the name under which a bad index is reported. Call it in a scope. */
vk_tensor *vk_gather_as(const char *op_name, const vk_tensor *t, int64_t axis, const vk_tensor *index);
/* first, first + 1, ... last, as int64 on t's device. Call it in a scope. */
vk_tensor *vk_positions(const vk_tensor *t, int64_t first, int64_t last);

/* ---- view.c, copy.c, elementwise.c, matmul.c ---- */

/* t as [the axes before `axis`, that axis, those after it]. */
vk_tensor *vk_around_axis(const vk_tensor *t, int axis);
/* t's elements on one of `rank` axes, whose others have size 1. */
vk_tensor *vk_along_axis(const vk_tensor *t, int axis, int rank);
/* The type in which an elementwise op would compare the two. */
vk_dtype vk_common_type(const vk_tensor *a, const vk_tensor *b);
/* Whether t can take a shape of the same count with no copy. */
bool vk_can_view(const vk_tensor *t, const vk_shape *shape);
vk_tensor *vk_cast(const vk_tensor *t, vk_dtype dtype);
/* Whether a plain number can be stored in `dtype`; an error says so where it cannot. */
bool vk_check_fits(const vk_tensor *number, vk_dtype dtype);
vk_tensor *vk_scaled_matmul(const vk_tensor *a, const vk_tensor *b, double alpha);
/* Lines of planar tensors are padded to this many elements. */
enum { VK_PLANE_PITCH = 16 };

/* ---- elementwise.c: destinations ---- */

/* Records an error where it returns false. */
bool vk_check_writable(const vk_tensor *out);
/* Whether the spans of memory meet. */
bool vk_overlaps(const vk_tensor *a, const vk_tensor *b);
/* Whether writing `out` could change an element of `in`, broadcast to it, before that is read. */
bool vk_interferes(const vk_tensor *out, const vk_tensor *in);

/* ---- Formulas ---- */

#define UNARY(op, a) vk_map(VK_OP_##op, a, NULL, NULL)
#define BINARY(op, a, b) vk_map(VK_OP_##op, a, b, NULL)
#define TERNARY(op, a, b, c) vk_map(VK_OP_##op, a, b, c)
#define REDUCE(reduction, t, axis) vk_reduce(reduction, t, (int64_t[]){axis}, 1, true)

#endif
