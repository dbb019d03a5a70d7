/* The pose part of vlakern.h. */
#ifndef VLAKERN_POSE_H
#define VLAKERN_POSE_H

typedef struct {
    const vk_tensor *trans; /* [..., 3]; NULL only rotates */
    const vk_tensor *out;   /* NULL makes a new tensor; else the result is a view of this one */
    bool scalar_last;       /* quaternions are (x, y, z, w), not (w, x, y, z) */
    bool inverse;
} vk_transform_options;

/* Rotates the first three columns of points [..., 3 or more] by quat [..., 4], then shifts them. A pose's leading
 * axes line up with the first axes of the points. The quaternion is divided by max(its norm, 1e-8). */
vk_tensor *vk_pose_transform(const vk_tensor *points, const vk_tensor *quat, const vk_transform_options *options);

#endif
