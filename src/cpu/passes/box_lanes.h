/* Some boxes with an array for each of their numbers, so that geometry runs a box to a lane. */
#ifndef RK_CPU_PASSES_BOX_LANES_H
#define RK_CPU_PASSES_BOX_LANES_H

#include "cpu/passes/boxes.h"
#include "cpu/passes/lane_geometry.h"

enum { BOX_ROOM = MOST_BOXES + RK_LANES };

/* Lanes past `count`, up to a whole vector, hold a point at 0. */
typedef struct {
    int count;
    rk_real at[RK_MAX_COORDINATES][BOX_ROOM]; /* x first */
    rk_lane_int image[BOX_ROOM], level[BOX_ROOM];
    rk_real scale[RK_AXES][BOX_ROOM];
    rk_lane_int size[RK_AXES][BOX_ROOM];
    rk_lane_int is_sound[BOX_ROOM]; /* a mask; the coordinates are 0 where it is clear */
} box_lanes;

RK_INLINE int boxes_from(int64_t first, int64_t end) {
    return end - first < MOST_BOXES ? (int)(end - first) : MOST_BOXES;
}

RK_INLINE void copy_coordinates(int form, int columns, const rk_job *restrict job, const int *rows,
                                int count, box_lanes *restrict boxes) {
    for (ptrdiff_t i = 0; i < count; i++) {
        const rk_box box = read_box(form, job, rows[i]);
        RK_UNROLL for (int j = 0; j < columns; j++) { boxes->at[j][i] = box.at[j]; }
    }
}

RK_INLINE void read_coordinates(int form, const rk_job *job, const int *rows, int count,
                                box_lanes *boxes) {
    const int columns = form == ANY_FORM ? RK_MAX_COORDINATES : 4 + (form == ROTATED_FORM);
    boxes->count = count;
    RK_UNROLL for (int j = 0; j < columns; j++) {
        vstore(&boxes->at[j][count / RK_LANES * RK_LANES], vsplat(0));
    }
    /* The first loop has the usual type as a constant. */
    // NOLINTNEXTLINE(bugprone-branch-clone)
    if (job->boxes.dtype == ROIKIT_FLOAT32) {
        copy_coordinates(form, columns, job, rows, count, boxes);
    } else {
        copy_coordinates(form, columns, job, rows, count, boxes);
    }
}

/* One axis of a box, as a box of one dimension. */
RK_INLINE rk_box line_of(const box_lanes *boxes, int dims, bool is_rotated, int axis, ptrdiff_t i) {
    rk_box line = {{boxes->at[axis][i], boxes->at[axis + dims][i]}};
    line.at[RK_ANGLE] = is_rotated ? boxes->at[RK_ANGLE][i] : 0;
    return line;
}

/* Needs their levels. A box without one is held against the last. True if all are sound. */
RK_INLINE bool check_lanes(int form, const rk_job *job, box_lanes *boxes) {
    const rk_rules rules = rules_of(form, job);
    const rk_rules along = {.dims = 1, .sampling = rules.sampling, .rotated = rules.rotated};
    const rk_view *maps = rk_job_levels(job);
    const int last = job->levels - 1;
    const int count = boxes->count;
    bool are_sound = true;
    for (ptrdiff_t first = 0; first < count; first += RK_LANES) {
        vint is_sound = vsplat_int(-1);
        for (int axis = 0; axis < rules.dims; axis++) {
            vreal scale = vsplat((rk_real)job->scale[last][axis]);
            vint size = vsplat_int(maps[last].size[axis]);
            for (int level = 0; level < last; level++) {
                const vint is_there = (vint)((vint)vload(&boxes->level[first]) == level);
                scale = vselect(is_there, vsplat((rk_real)job->scale[level][axis]), scale);
                size = select_int(is_there, vsplat_int(maps[level].size[axis]), size);
            }
            vstore(&boxes->scale[axis][first], scale);
            vstore(&boxes->size[axis][first], (vreal)size);
            rk_lane_int passes[RK_LANES];
            RK_FOR_LANES {
                ptrdiff_t i = first + lane;
                passes[lane] =
                    rk_axis_is_sound(along, line_of(boxes, rules.dims, rules.rotated, axis, i),
                                     RK_X, boxes->scale[axis][i], (int)boxes->size[axis][i]);
            }
            is_sound &= -(vint)lanes_written(passes);
        }
        vstore(&boxes->is_sound[first], (vreal)is_sound);
        for (int j = 0; vany(~is_sound) && j < rk_coordinate_count(rules); j++) {
            vstore(&boxes->at[j][first], masked(is_sound, vload(&boxes->at[j][first])));
            are_sound = false;
        }
    }
    return are_sound;
}

#endif
