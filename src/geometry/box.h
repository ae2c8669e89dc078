/* A row of the box list: its image, its pyramid level, and whether it is bad. */
#ifndef RK_GEOMETRY_BOX_H
#define RK_GEOMETRY_BOX_H

#include "geometry/real.h"
#include "geometry/rules.h"

/* A box's coordinates in the caller's order; those that the operator lacks are 0. */
typedef struct {
    rk_real at[RK_MAX_COORDINATES];
} rk_box;

/* The two ends of a box along one axis. A rotated box has its centre and its side instead. */
typedef struct {
    rk_real c1, c2;
} rk_ends;

/* A box reaches level i + 1 if its area is at least area[i]; infinity past the last level. */
typedef struct {
    rk_real area[RK_MAX_LEVELS];
} rk_thresholds;

enum { RK_END_OF_LIST = -1, RK_BAD_IMAGE = -2, RK_NO_LEVEL = -1, RK_ANGLE = 4 };

/* Wide enough for an image index of any type. Define RK_NO_FLOAT64 on a device without double. */
#if defined(RK_NO_FLOAT64)
typedef float rk_number;
#else
typedef double rk_number;
#endif

RK_INLINE bool rk_is_index(rk_number index, int count) {
    return index >= 0 && index < (rk_number)count && (rk_number)(int)index == index;
}

/* The image that `index` names, or RK_END_OF_LIST, or RK_BAD_IMAGE. */
RK_INLINE int rk_image_of(rk_rules rules, rk_number index, int images) {
    if (rk_is_index(index, images)) {
        return (int)index;
    }
    return rules.ends_at_minus_one && index == -1 ? RK_END_OF_LIST : RK_BAD_IMAGE;
}

RK_INLINE int rk_coordinate_count(rk_rules rules) { return rules.rotated ? 5 : 2 * rules.dims; }

/* Where an axis has its c1 (end 0) or its c2 (end 1) among a box's coordinates. */
RK_INLINE int rk_coordinate_of(rk_rules rules, int axis, int end) {
    return (rules.y_first ? 1 - axis : axis) + end * rules.dims;
}

/* Selects where it could index, which would move the box out of a GPU's registers. */
RK_INLINE rk_real rk_coordinate(rk_box box, int i) {
    rk_real value = box.at[0];
    for (int j = 1; j < RK_MAX_COORDINATES; j++) {
        rk_real other = box.at[j];
        value = i == j ? other : value;
    }
    return value;
}

RK_INLINE rk_ends rk_ends_of(rk_rules rules, rk_box box, int axis) {
    rk_ends ends = {rk_coordinate(box, rk_coordinate_of(rules, axis, 0)),
                    rk_coordinate(box, rk_coordinate_of(rules, axis, 1))};
    return ends;
}

RK_INLINE int rk_level_by_area(rk_rules rules, rk_box box, rk_thresholds thresholds, int levels) {
    rk_real area =
        rules.rotated ? box.at[2] * box.at[3] : (box.at[2] - box.at[0]) * (box.at[3] - box.at[1]);
    int level = 0;
#if !defined(__OPENCL_VERSION__) && !defined(__CUDACC__)
#pragma GCC unroll 8 /* or else this loop is vectorised, and not the one over the boxes */
#endif
    for (int i = 0; i < RK_MAX_LEVELS; i++) {
        level += area >= thresholds.area[i];
    }
    return area < 0 || (area == 0 && rules.drop_empty) || level >= levels ? RK_NO_LEVEL : level;
}

/* The map that a box reads, or RK_NO_LEVEL if its patch is zeros. */
RK_INLINE int rk_level_of(rk_rules rules, rk_box box, rk_thresholds thresholds, int levels) {
    return levels == 1 && !rules.drop_empty ? 0 : rk_level_by_area(rules, box, thresholds, levels);
}

/* The same, where the caller names the map. */
RK_INLINE int rk_level_named(rk_number level, int levels) {
    return rk_is_index(level, levels) ? (int)level : RK_NO_LEVEL;
}

/* False for NaN too. */
RK_INLINE bool rk_in_range(rk_real pixels) { return RK_MATH(fabs)(pixels) <= (rk_real)16777216; }

/* Whether the rest of geometry may be given this axis of a box, on a map `size` pixels long. A box
 * with no level is checked against the last. */
RK_INLINE bool rk_axis_is_sound(rk_rules rules, rk_box box, int axis, rk_real scale, int size) {
    if (axis >= rules.dims) {
        return true;
    }
    rk_ends ends = rk_ends_of(rules, box, axis);
    rk_real factor = rules.sampling == RK_POINT ? (rk_real)rk_max(size - 1, 1) : scale;
    rk_real u1 = ends.c1 * factor;
    rk_real u2 = ends.c2 * factor;
    return rk_in_range(u1) && rk_in_range(u2) &&
           (rules.rotated ? isfinite(box.at[RK_ANGLE]) != 0 : rk_in_range(u2 - u1));
}

#endif
