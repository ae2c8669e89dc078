/* The box list, and one of its boxes as it lies on its map. */
#ifndef RK_CPU_PASSES_BOXES_H
#define RK_CPU_PASSES_BOXES_H

#include "cpu/passes/plan.h"
#include "geometry/rotation.h"

/* Backward, where boxes are sorted by position. */
typedef struct {
    block pixels; /* holds every one that gets a gradient from the box */
    int so_far;   /* the furthest end along the major axis, of its map's boxes so far */
} box_reach;

/* An array for each number: whatever one core writes here, the others have to fetch. */
typedef struct {
    const plan *plan;
    int *image, *level; /* by row, as are the next two. RK_NO_LEVEL: its patch is zeros */
    uint64_t *key;
    box_reach *reach;
    int *order, *spare; /* rows, by key and then by number */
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

RK_INLINE double read_number(roikit_dtype dtype, const void *at) {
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

static RK_NOINLINE rk_real any_coordinate(const rk_list *list, int row, int column) {
    return (rk_real)list_number(list, row, column);
}

/* Most calls have 2D boxes. Functions that take their `form` as a constant have one for each kind
 * of sampling, which matters where a box is little work. */
enum { ANY_FORM = -1, ROTATED_FORM = -2 };

#define RK_FOR_UPRIGHT_FORM(rules, function, ...)                                                  \
    ((rules).sampling == RK_GRID    ? function(RK_GRID, __VA_ARGS__)                               \
     : (rules).sampling == RK_RANGE ? function(RK_RANGE, __VA_ARGS__)                              \
                                    : function(RK_POINT, __VA_ARGS__))

#define RK_FOR_2D_FORM(rules, function, ...)                                                       \
    ((rules).rotated ? function(ROTATED_FORM, __VA_ARGS__)                                         \
                     : RK_FOR_UPRIGHT_FORM(rules, function, __VA_ARGS__))

#define RK_FOR_FORM(rules, function, ...)                                                          \
    ((rules).dims != 2 || (rules).sampling == RK_INTEGRAL                                          \
         ? function(ANY_FORM, __VA_ARGS__)                                                         \
         : RK_FOR_2D_FORM(rules, function, __VA_ARGS__))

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
    if (list->dtype == ROIKIT_FLOAT32) {
        const float *first =
            (const float *)((const char *)list->data + list->byte_offset) + row * list->row_stride;
        RK_UNROLL for (int i = 0; i < RK_MAX_COORDINATES; i++) {
            box.at[i] = i < count ? first[list->column[i ^ swap]] : 0;
        }
        return box;
    }
    RK_UNROLL for (int i = 0; i < RK_MAX_COORDINATES; i++) {
        box.at[i] = i < count ? any_coordinate(list, row, i ^ swap) : 0;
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

RK_INLINE bool place_box_as(int form, const rk_job *job, const box_list *list, int row,
                            placed_box *placed) {
    const rk_rules rules = rules_of(form, job);
    const int level = list->level[row];
    const rk_box box = read_box(form, job, row);
    if (level == RK_NO_LEVEL || !box_is_sound(rules, job, box, level)) {
        return false;
    }
    placed->row = row;
    placed->image = list->image[row];
    placed->level = level;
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
    return RK_FOR_FORM(job->rules, place_box_as, job, list, row, placed);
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

/* Another core wrote the list, and boxes are visited out of their order in memory. */
RK_INLINE void prefetch_box(const rk_job *job, const box_list *list, int64_t position) {
    if (position < job->patches.count) {
        __builtin_prefetch(&list->level[list->order[position]]);
        __builtin_prefetch(&list->image[list->order[position]]);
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

RK_INLINE bool reaches(const rk_rules *rules, const placed_box *box, const block *bins,
                       const block *pixels) {
    const block reach = reach_of(rules, box, bins);
    return blocks_meet(&reach, pixels);
}

RK_INLINE int major_axis(const rk_job *job) { return job->rules.dims - 1; }

#endif
