/* Reading the box list: refusing bad rows, and noting each box's map and roughly where it lies. */
#ifndef RK_CPU_PASSES_BOX_CHECK_H
#define RK_CPU_PASSES_BOX_CHECK_H

#include "core/status.h"
#include "cpu/passes/box_lanes.h"

static bool refuse_box(const rk_job *job, int row, bool is_index, roikit_status *status) {
    status->row = row;
    if (is_index) {
        return rk_fail(status, ROIKIT_BAD_BOX,
                       "boxes: row %d has image index %g, which is not a whole number in [0, %d)",
                       row, job->box_images.columns > 0 ? list_number(&job->box_images, row, 0) : 0,
                       rk_job_levels(job)->count);
    }
    return rk_fail(status, ROIKIT_BAD_BOX,
                   "boxes: row %d has a number that is not finite, or a coordinate or size beyond "
                   "2^24 once scaled",
                   row);
}

RK_INLINE vreal vabs(vreal value) { return vmax(value, -value); }

/* Goes from left to right within each few rows, so that neighbours find their pixels in L2.
 * `across` is a share of the width. */
RK_INLINE vint row_band_key(vint start, vreal across) {
    enum { ROWS = 16 };
    return (start & -ROWS) + vint_of(across * (rk_real)ROWS);
}

/* Of RK_LANES boxes: the strip of each one's middle, then its start along the major axis, and how
 * many pixels it reads. */
RK_INLINE void note_positions(int form, const rk_job *job, const box_lanes *boxes, int first,
                              int first_row, box_list *list) {
    const rk_rules rules = rules_of(form, job);
    const int strip = list->plan->strip;
    vint band = {0};
    vint start = {0};
    vreal across = {0};
    vreal pixels = vsplat(1);
    for (int axis = 0; axis < rules.dims; axis++) {
        const bool is_banded = axis == RK_X && rules.dims > 1;
        vreal size = vreal_of((vint)vload(&boxes->size[axis][first]));
        vreal scale = rules.sampling == RK_POINT ? size - 1 : vload(&boxes->scale[axis][first]);
        vreal c1 = vload(&boxes->at[axis][first]) * scale;
        vreal c2 = vload(&boxes->at[axis + rules.dims][first]) * scale;
        vreal side = vabs(rules.rotated ? c2 : c2 - c1);
        vreal low = rules.rotated ? c1 - side / 2 : vmin(c1, c2);
        low = vmax(vmin(is_banded ? low + side / 2 : low, size - 1), vsplat(0));
        start = vint_of(low);
        across = is_banded ? low / vmax(size, vsplat(1)) : across;
        band = is_banded ? vint_of(low / (rk_real)rk_max(strip, 1)) : band;
        int samples = rules.sampling == RK_POINT ? 1 : rules.ratio[axis];
        vreal most = samples > 0 ? vsplat((rk_real)(2 * samples * job->patches.size[axis])) : size;
        pixels *= vmin(side + 1, vmin(size, most));
    }
    if (rules.dims == 2 && strip == MOST_SLAB_COLUMNS &&
        rk_job_levels(job)->size[RK_X] <= HIGH_RING_COLUMNS) {
        start = row_band_key(start, across);
    }
    for (int lane = 0; lane < rk_min(RK_LANES, boxes->count - first); lane++) {
        int row = first_row + first + lane;
        int size = (int)boxes->size[rules.dims - 1][first + lane];
        if (strip > 0) {
            list->key[row] = (uint64_t)band[lane] * (uint64_t)size +
                             (uint64_t)rk_min((int)start[lane], rk_max(size - 1, 0));
        }
        if (list->level[row] != RK_NO_LEVEL) {
            list->pixels[list->level[row]] += pixels[lane];
        }
    }
}

RK_INLINE void read_numbers_as(roikit_dtype dtype, rk_list list, int first_row, int count,
                               double *numbers) {
    list.dtype = dtype;
    for (int i = 0; i < count; i++) {
        numbers[i] = list_number(&list, first_row + i, 0);
    }
}

/* Some rows of a list of one column; zeros if it is absent. */
static void read_numbers(const rk_list *list, int first_row, int count, double *numbers) {
    if (list->columns == 0) {
        memset(numbers, 0, (size_t)count * sizeof *numbers);
    } else if (list->dtype == ROIKIT_FLOAT32) {
        read_numbers_as(ROIKIT_FLOAT32, *list, first_row, count, numbers);
    } else if (list->dtype == ROIKIT_INT64) {
        read_numbers_as(ROIKIT_INT64, *list, first_row, count, numbers);
    } else {
        read_numbers_as(list->dtype, *list, first_row, count, numbers);
    }
}

/* Gives the number of rows before the first that names no image. */
static int find_images(const rk_job *job, int first_row, int count, box_lanes *boxes) {
    const rk_rules rules = {.ends_at_minus_one = job->rules.ends_at_minus_one};
    const int images = rk_job_levels(job)->count;
    double indices[MOST_BOXES];
    read_numbers(&job->box_images, first_row, count, indices);
    memset(boxes->image, 0, (size_t)whole_vectors(count) * sizeof *boxes->image);
    for (int i = 0; i < count; i++) {
        boxes->image[i] = rk_image_of(rules, indices[i], images);
        if (boxes->image[i] < 0) {
            return i;
        }
    }
    return count;
}

RK_INLINE void find_levels(int form, const rk_job *job, int first_row, box_lanes *boxes) {
    const rk_rules rules = rules_of(form, job);
    const int levels = job->levels;
    const int count = boxes->count;
    for (int i = 0; i < count; i += RK_LANES) {
        vstore(&boxes->level[i], vsplat(0));
    }
    if (job->has_box_levels) {
        double named[MOST_BOXES];
        read_numbers(&job->box_levels, first_row, count, named);
        for (int i = 0; i < count; i++) {
            boxes->level[i] = rk_level_named(named[i], levels);
        }
        return;
    }
    if (levels == 1 && !rules.drop_empty) {
        return;
    }
    rk_thresholds thresholds;
    for (int i = 0; i < RK_MAX_LEVELS; i++) {
        thresholds.area[i] = (rk_real)job->threshold[i];
    }
    for (ptrdiff_t first = 0; first < count; first += RK_LANES) {
        RK_FOR_LANES {
            ptrdiff_t i = first + lane;
            rk_box box = {{boxes->at[0][i], boxes->at[1][i], boxes->at[2][i], boxes->at[3][i]}};
            boxes->level[i] = rk_level_by_area(rules, box, thresholds, levels);
        }
    }
}

/* The list's arrays have room for whole vectors. */
RK_INLINE void keep_boxes(const box_lanes *restrict boxes, const int *restrict rows,
                          int *restrict image, int *restrict level, int *restrict order) {
    for (ptrdiff_t first = 0, count = boxes->count; first < count; first += RK_LANES) {
        RK_FOR_LANES {
            image[first + lane] = (int)boxes->image[first + lane];
            level[first + lane] = (int)boxes->level[first + lane];
            order[first + lane] = rows[first + lane];
        }
    }
}

RK_INLINE bool read_boxes_as(int form, const rk_job *job, box_list *list, roikit_status *status) {
    const int count = job->patches.count;
    int end = count;
    int noted = 0;
    for (int first = 0; first < end; first += boxes_from(first, end)) {
        box_lanes boxes;
        int rows[MOST_BOXES];
        const int listed = find_images(job, first, boxes_from(first, end), &boxes);
        for (int i = 0; i < MOST_BOXES; i++) {
            rows[i] = (int)((unsigned)first + (unsigned)i);
        }
        read_coordinates(form, job, rows, listed, &boxes);
        find_levels(form, job, first, &boxes);
        for (int i = check_lanes(form, job, &boxes) ? listed : 0; i < listed; i++) {
            if (!boxes.is_sound[i]) {
                return refuse_box(job, rows[i], false, status);
            }
        }
        if (listed < boxes_from(first, end)) {
            end = first + listed;
            if (boxes.image[listed] == RK_BAD_IMAGE) {
                return refuse_box(job, end, true, status);
            }
        }
        if (list == NULL) {
            continue;
        }
        keep_boxes(&boxes, rows, list->image + first, list->level + first, list->order + first);
        /* Where positions are not needed, a sample of the boxes tells how many pixels they read. */
        for (int i = 0; i < listed && (list->plan->strip > 0 || noted < 32); i += RK_LANES) {
            note_positions(form, job, &boxes, i, first, list);
            noted += rk_min(listed - i, RK_LANES);
        }
    }
    for (int row = end; list != NULL && row < count; row++) {
        list->image[row] = 0;
        list->level[row] = RK_NO_LEVEL;
        list->order[row] = row;
    }
    for (int level = 0; noted > 0 && level < job->levels; level++) {
        list->pixels[level] *= (double)end / noted;
    }
    return true;
}

/* Fails on the first bad row. Otherwise fills the list, unless it is NULL. */
static bool read_boxes(const rk_job *job, box_list *list, roikit_status *status) {
    return RK_FOR_FORM(job->rules, read_boxes_as, job, list, status);
}

#endif
