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

/* Takes whole vectors of boxes whose coordinates are rk_real and side by side. Gives how many. */
RK_INLINE int transpose_coordinates(int form, int columns, const rk_job *job, const int *rows,
                                    int count, box_lanes *boxes) {
    const rk_list *list = &job->boxes;
    bool is_plain = form != ANY_FORM && columns <= RK_LANES && list->dtype == RK_REAL_DTYPE;
    for (int j = 1; is_plain && j < columns; j++) {
        is_plain = list->column[j] == list->column[0] + j;
    }
    if (!is_plain || count < RK_LANES) {
        return 0;
    }
    const rk_real *first = list_entry(list, 0, 0);
    const ptrdiff_t step = (ptrdiff_t)list->row_stride;
    const int swap = form == RK_POINT && job->rules.y_first;
    int done = 0;
    for (; done + RK_LANES <= count; done += RK_LANES) {
        vreal square[RK_LANES];
        RK_UNROLL for (int i = 0; i < RK_LANES; i++) {
            square[i] = load_reals(first + rows[done + i] * step, rk_min(columns, RK_LANES));
        }
        vtranspose(square);
        RK_UNROLL for (int j = 0; j < rk_min(columns, RK_LANES); j++) {
            vstore(&boxes->at[j ^ swap][done], square[j]);
        }
    }
    return done;
}

RK_INLINE void read_coordinates(int form, const rk_job *restrict job, const int *rows, int count,
                                box_lanes *restrict boxes) {
    const int columns = form == ANY_FORM ? RK_MAX_COORDINATES : 4 + (form == ROTATED_FORM);
    boxes->count = count;
    RK_UNROLL for (int j = 0; j < columns; j++) {
        vstore(&boxes->at[j][count / RK_LANES * RK_LANES], vsplat(0));
    }
    for (ptrdiff_t i = transpose_coordinates(form, columns, job, rows, count, boxes); i < count;
         i++) {
        const rk_box box = read_box(form, job, rows[i]);
        RK_UNROLL for (int j = 0; j < columns; j++) { boxes->at[j][i] = box.at[j]; }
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
