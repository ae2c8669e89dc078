/* The box list: reading it, refusing bad rows, and ordering it so that neighbours share cache. */
#ifndef RK_CPU_PASSES_BOXES_H
#define RK_CPU_PASSES_BOXES_H

#include "core/status.h"
#include "cpu/passes/plan.h"
#include "geometry/rotation.h"

/* What the passes keep of each row. */
typedef struct {
    uint64_t key;
    int image, level; /* RK_NO_LEVEL: its patch is zeros */
    block reach;      /* backward: holds every pixel that gets a gradient from it */
    int reach_so_far; /* backward: the furthest end along the major axis, of its map's boxes so far
                       */
} box_record;

typedef struct {
    box_record *records; /* by row */
    int *order, *spare;  /* rows, by key and then by number */
    int strip;           /* see the plan */
    uint64_t keys_per_map;
    double pixels[RK_MAX_LEVELS]; /* roughly how many the boxes read, in one channel */
} box_list;

/* A box on its map. */
typedef struct {
    int row, image, level;
    rk_axis axis[RK_AXES];
    rk_rotation rotation;
} placed_box;

static double half_value(unsigned bits) {
    unsigned exponent = bits >> 10 & 31;
    unsigned fraction = bits & 1023;
    double finite =
        exponent == 0 ? ldexp(fraction, -24) : ldexp(fraction + 1024, (int)exponent - 25);
    double magnitude = exponent < 31 ? finite : (fraction == 0 ? INFINITY : NAN);
    return bits >> 15 ? -magnitude : magnitude;
}

RK_INLINE void *list_entry(const rk_list *list, int row, int column) {
    int64_t offset = row * list->row_stride + list->column[column];
    return (char *)list->data + (list->byte_offset + offset * rk_dtype_size(list->dtype));
}

static double read_number(roikit_dtype dtype, const void *at) {
    switch (dtype) {
    case ROIKIT_FLOAT16:
        return half_value(*(const uint16_t *)at);
    case ROIKIT_BFLOAT16: {
        union {
            uint32_t bits;
            float value;
        } wide = {(uint32_t) * (const uint16_t *)at << 16};
        return wide.value;
    }
    case ROIKIT_UINT8:
        return *(const uint8_t *)at;
    case ROIKIT_INT8:
        return *(const int8_t *)at;
    case ROIKIT_INT32:
        return *(const int32_t *)at;
    case ROIKIT_INT64:
        return (double)*(const int64_t *)at;
    default:
        return *(const double *)at;
    }
}

RK_INLINE double list_number(const rk_list *list, int row, int column) {
    const void *at = list_entry(list, row, column);
    return list->dtype == ROIKIT_FLOAT32 ? *(const float *)at : read_number(list->dtype, at);
}

/* Most calls have 2D boxes. Functions that take their `form` as a constant have one for each kind
 * of sampling, which matters where a box is little work. */
enum { ANY_FORM = -1, ROTATED_FORM = -2 };

#define RK_FOR_FORM(rules, function, ...)                                                          \
    ((rules).dims != 2              ? function(ANY_FORM, __VA_ARGS__)                              \
     : (rules).rotated              ? function(ROTATED_FORM, __VA_ARGS__)                          \
     : (rules).sampling == RK_GRID  ? function(RK_GRID, __VA_ARGS__)                               \
     : (rules).sampling == RK_RANGE ? function(RK_RANGE, __VA_ARGS__)                              \
     : (rules).sampling == RK_POINT ? function(RK_POINT, __VA_ARGS__)                              \
                                    : function(ANY_FORM, __VA_ARGS__))

/* read_box has put x first. */
RK_INLINE rk_rules rules_of(int form, const rk_job *job) {
    rk_rules rules = job->rules;
    rules.y_first = 0;
    rules.rotated = form == ROTATED_FORM;
    if (form != ANY_FORM) {
        rules.dims = 2;
        rules.sampling = rules.rotated ? RK_GRID : form;
    }
    return rules;
}

RK_INLINE rk_box read_box(int form, const rk_job *job, int row) {
    const rk_list *list = &job->boxes;
    int count = form == ANY_FORM ? list->columns : 4 + (form == ROTATED_FORM);
    int swap = form == RK_POINT && job->rules.y_first;
    rk_box box = {{0}};
    if (form != ANY_FORM && list->dtype == RK_REAL_DTYPE) {
        const rk_real *first = (const rk_real *)((const char *)list->data + list->byte_offset) +
                               row * list->row_stride;
        RK_UNROLL for (int i = 0; i < count; i++) { box.at[i] = first[list->column[i ^ swap]]; }
        return box;
    }
    RK_UNROLL for (int i = 0; i < RK_MAX_COORDINATES; i++) {
        box.at[i] = i < count ? (rk_real)list_number(list, row, i ^ swap) : 0;
    }
    return box;
}

RK_INLINE bool box_is_sound(rk_rules rules, const rk_job *job, rk_box box, int level) {
    bool is_sound = true;
    RK_UNROLL for (int axis = 0; axis < RK_AXES; axis++) {
        is_sound &= rk_axis_is_sound(rules, box, axis, (rk_real)job->scale[level][axis],
                                     rk_job_levels(job)[level].size[axis]);
    }
    return is_sound;
}

RK_INLINE bool place_box_as(int form, const rk_job *job, placed_box *placed) {
    const rk_rules rules = rules_of(form, job);
    int level = placed->level;
    rk_box box = read_box(form, job, placed->row);
    if (!box_is_sound(rules, job, box, level)) {
        return false;
    }
    RK_UNROLL for (int axis = 0; axis < RK_AXES; axis++) {
        placed->axis[axis] =
            rk_axis_of(rules, box, axis, (rk_real)job->scale[level][axis],
                       rk_job_levels(job)[level].size[axis], job->patches.size[axis]);
    }
    if (rules.rotated) {
        placed->rotation = rk_rotation_of(rules, box, placed->axis[RK_X], placed->axis[RK_Y]);
    }
    return true;
}

/* False if the box reads nothing. Checks it again: another thread may be writing to the list. */
static bool place_box(const rk_job *job, const box_list *list, int row, placed_box *placed) {
    placed->row = row;
    placed->image = list->records[row].image;
    placed->level = list->records[row].level;
    return placed->level != RK_NO_LEVEL && RK_FOR_FORM(job->rules, place_box_as, job, placed);
}

RK_INLINE double samples_in_bin(const placed_box *box) {
    return (double)box->axis[RK_X].grid * box->axis[RK_Y].grid * box->axis[RK_Z].grid;
}

/* Whether a box's tables repay their set-up. Tables also handle every column between a box's ends,
 * unless they read in place, so boxes with few samples far apart do without. The patches' layout
 * has no say: a compiler may change that of a gradient, and has to get the same bits. */
RK_INLINE bool takes_tables(const plan *p, const placed_box *box) {
    if (!p->has_tables || p->direct == NO_DIRECT || p->is_always_light) {
        return p->has_tables && !p->is_always_light;
    }
    /* Along an axis, a window's pixel is this share of a sample. Narrow tables are the faster
     * sooner. */
    float pixel_share = p->job->patches.channels < 8 ? 0.5f : 0.125f;
    float samples[RK_AXES];
    float extent[RK_AXES];
    RK_UNROLL for (int i = 0; i < RK_AXES; i++) {
        const rk_axis *axis = &box->axis[i];
        float step = fabsf((float)axis->step);
        samples[i] = (float)axis->bins *
                     (axis->sampling == RK_RANGE ? (step + 1) * pixel_share : (float)axis->grid);
        extent[i] = (float)rk_min_real(step * (float)axis->bins, (rk_real)axis->size);
    }
    if (samples[RK_X] * samples[RK_Y] * samples[RK_Z] <= (float)p->light_samples) {
        return false;
    }
    bool overflows_slab = p->job->reads_maps && extent[RK_Y] > (float)p->window[box->level][RK_Y];
    return p->maps_in_place || extent[RK_X] < samples[RK_X] * (overflows_slab ? 3 : 32);
}

/* Another core wrote the record, and boxes are visited out of their order in memory. */
RK_INLINE void prefetch_box(const rk_job *job, const box_list *list, int64_t position) {
    if (position < job->patches.count) {
        __builtin_prefetch(&list->records[list->order[position]].level);
        __builtin_prefetch(list_entry(&job->boxes, list->order[position], 0));
    }
}

/* Holds every pixel that some of a box's bins read. */
static block reach_of(const rk_rules *rules, const placed_box *box, const block *bins) {
    if (rules->rotated) {
        rk_area area = rk_rotated_reach(*rules, box->rotation, box->axis[RK_X], bins->along[RK_X],
                                        box->axis[RK_Y], bins->along[RK_Y]);
        return (block){{area.x, area.y, {0, 1}}};
    }
    block reach = {{{0, 1}, {0, 1}, {0, 1}}};
    for (int axis = 0; axis < rules->dims; axis++) {
        reach.along[axis] = rk_reach(*rules, box->axis[axis], bins->along[axis]);
    }
    return reach;
}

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

RK_INLINE int major_axis(const rk_job *job) { return job->rules.dims - 1; }

/* Notes roughly where a box lies: the strip of its middle, then its start along the major axis. */
RK_INLINE void note_position(const rk_rules *rules, const rk_job *job, rk_box box,
                             box_record *record, box_list *list) {
    const rk_view *map = &rk_job_levels(job)[record->level];
    int start[RK_AXES] = {0};
    rk_real pixels = 1;
    RK_UNROLL for (int axis = 0; axis < RK_AXES; axis++) {
        if (axis < rules->dims) {
            rk_real size = (rk_real)map->size[axis];
            rk_real scale =
                rules->sampling == RK_POINT ? size - 1 : (rk_real)job->scale[record->level][axis];
            rk_ends ends = rk_ends_of(*rules, box, axis);
            rk_real side = RK_MATH(fabs)(rules->rotated ? ends.c2 : ends.c2 - ends.c1);
            rk_real low = rules->rotated ? ends.c1 - side / 2 : rk_min_real(ends.c1, ends.c2);
            low += axis == RK_X && rules->dims > 1 ? side / 2 : 0;
            start[axis] = rk_clamp((int)(low * scale), 0, map->size[axis] - 1);
            int samples = rules->sampling == RK_POINT ? 1 : rules->ratio[axis];
            rk_real most = samples > 0 ? (rk_real)(2 * samples * job->patches.size[axis]) : size;
            pixels *= rk_min_real(side * scale + 1, rk_min_real(size, most));
        }
    }
    int major = rules->dims - 1;
    uint64_t band = major == RK_X || list->strip == 0 ? 0 : (uint64_t)(start[RK_X] / list->strip);
    record->key = band * (uint64_t)map->size[major] + (uint64_t)start[major];
    list->pixels[record->level] += pixels;
}

RK_INLINE bool read_boxes_as(int form, const rk_job *job, box_list *list, roikit_status *status) {
    const rk_rules rules = rules_of(form, job);
    rk_thresholds thresholds;
    for (int i = 0; i < RK_MAX_LEVELS; i++) {
        thresholds.area[i] = (rk_real)job->threshold[i];
    }
    /* Where positions are not needed, a sample of the boxes tells how many pixels they read. */
    int noted = list == NULL ? 0 : rk_min(job->patches.count, list->strip > 0 ? INT_MAX : 32);
    bool has_ended = false;
    for (int row = 0; row < job->patches.count; row++) {
        double index = job->box_images.columns > 0 ? list_number(&job->box_images, row, 0) : 0;
        int image = rk_image_of(rules, index, rk_job_levels(job)->count);
        has_ended |= image == RK_END_OF_LIST;
        int level = RK_NO_LEVEL;
        rk_box box = read_box(form, job, row);
        if (!has_ended) {
            level = job->has_box_levels
                        ? rk_level_named(list_number(&job->box_levels, row, 0), job->levels)
                        : rk_level_of(rules, box, thresholds, job->levels);
            if (image == RK_BAD_IMAGE ||
                !box_is_sound(rules, job, box, level == RK_NO_LEVEL ? job->levels - 1 : level)) {
                return refuse_box(job, row, image == RK_BAD_IMAGE, status);
            }
        }
        if (list != NULL) {
            list->records[row] = (box_record){.image = image, .level = level};
            list->order[row] = row;
        }
        if (row < noted && level != RK_NO_LEVEL) {
            note_position(&rules, job, box, &list->records[row], list);
        }
    }
    for (int level = 0; noted > 0 && level < job->levels; level++) {
        list->pixels[level] *= (double)job->patches.count / noted;
    }
    return true;
}

/* Fails on the first bad row. Otherwise fills the list's records, unless it is NULL. */
static bool read_boxes(const rk_job *job, box_list *list, roikit_status *status) {
    return RK_FOR_FORM(job->rules, read_boxes_as, job, list, status);
}

RK_INLINE uint64_t first_key(const rk_job *job, const box_list *list, int image, int level) {
    return ((uint64_t)image * (uint64_t)job->levels + (uint64_t)level) * list->keys_per_map;
}

/* Puts each map before its boxes' positions in the keys; boxes without a map come last. */
static uint64_t finish_keys(const rk_job *job, box_list *list) {
    list->keys_per_map = 1;
    for (int level = 0; level < job->levels; level++) {
        const int *size = rk_job_levels(job)[level].size;
        int bands =
            major_axis(job) == RK_X || list->strip == 0 ? 1 : pieces(size[RK_X], list->strip);
        uint64_t keys = (uint64_t)bands * (uint64_t)size[major_axis(job)];
        list->keys_per_map = keys > list->keys_per_map ? keys : list->keys_per_map;
    }
    uint64_t last = first_key(job, list, rk_job_levels(job)->count, 0);
    uint64_t used_bits = 0;
    for (int row = 0; row < job->patches.count; row++) {
        box_record *record = &list->records[row];
        record->key = record->level == RK_NO_LEVEL
                          ? last
                          : record->key + first_key(job, list, record->image, record->level);
        used_bits |= record->key;
    }
    return used_bits;
}

/* A radix sort: stable, and unlike qsort it never allocates. */
static void sort_boxes(const rk_job *job, box_list *list) {
    int count = job->patches.count;
    uint64_t used_bits = finish_keys(job, list);
    for (int shift = 0; count > 1 && shift < 64 && used_bits >> shift != 0; shift += 8) {
        int next[257] = {0};
        for (int row = 0; row < count; row++) {
            next[(list->records[row].key >> shift & 255) + 1]++;
        }
        for (int digit = 1; digit < 256; digit++) {
            next[digit] += next[digit - 1];
        }
        int *sorted = list->spare;
        for (int i = 0; i < count; i++) {
            sorted[next[list->records[list->order[i]].key >> shift & 255]++] = list->order[i];
        }
        list->spare = list->order;
        list->order = sorted;
    }
}

#endif
