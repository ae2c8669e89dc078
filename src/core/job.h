/* A checked call, as the entry points hand it to a back end. */
#ifndef RK_CORE_JOB_H
#define RK_CORE_JOB_H

#include <stdbool.h>

#include "geometry/rules.h"
#include "roikit.h"

/* Maps or patches in any layout. In elements, (n,c,z,y,x) lies at
 *
 *   n*image_stride + (c / block)*block_stride + (c % block)*lane_stride + dot((x,y,z), stride)
 *
 * An unblocked layout has a block of 1. An axis that the operator lacks has size 1. An image2d has
 * the strides of its texels taken row by row, and stride[RK_Y] is the length of a row. */
typedef struct {
    void *data;
    int64_t byte_offset;
    roikit_dtype dtype;
    bool is_image;
    int count;           /* images, or boxes */
    int channels;        /* those that hold values */
    int stored_channels; /* with the padding lanes, which a pass that writes the view must clear */
    int block;
    int size[RK_AXES];
    int64_t image_stride, block_stride, lane_stride;
    int64_t stride[RK_AXES];
} rk_view;

/* Rows of numbers: column j of row i lies at i*row_stride + column[j] elements. */
typedef struct {
    void *data;
    int64_t byte_offset;
    roikit_dtype dtype;
    bool is_image;
    int columns;         /* 0 if absent */
    int64_t image_width; /* elements in one row of an image2d's texels */
    int64_t row_stride;
    int64_t column[RK_MAX_COORDINATES + 1];
} rk_list;

typedef struct {
    roikit_pass pass;
    rk_rules rules;
    int levels;
    /* Both are already rounded to rk_real. */
    double scale[RK_MAX_LEVELS][RK_AXES];
    double threshold[RK_MAX_LEVELS]; /* see rk_thresholds */
    double fill;                     /* RK_POINT; a real value, also for 8-bit patches */
    double quant_scale;              /* 1 for float maps */
    int zero_point;                  /* 0 for float maps */
    bool is_float64;
    bool reads_maps, has_indices, has_box_levels;
    rk_view maps[RK_MAX_LEVELS];      /* if reads_maps */
    rk_view map_grads[RK_MAX_LEVELS]; /* ROIKIT_BACKWARD and ROIKIT_TANGENT */
    rk_view patches;
    rk_view indices;    /* if has_indices */
    rk_list boxes;      /* the coordinates alone */
    rk_list box_levels; /* one column, for rk_level_named; absent if the thresholds decide */
    rk_list box_images; /* one column; absent if every box is on image 0 */
    /* ROIKIT_BOX_BACKWARD: the coordinates, then the index column if there is one to clear. */
    rk_list box_grads;
} rk_job;

/* The views that give the maps' shapes in any pass. */
static inline const rk_view *rk_job_levels(const rk_job *job) {
    return job->pass == ROIKIT_BACKWARD ? job->map_grads : job->maps;
}

static inline bool rk_writes_patches(const rk_job *job) {
    return job->pass == ROIKIT_FORWARD || job->pass == ROIKIT_TANGENT;
}

static inline int rk_dtype_size(roikit_dtype dtype) {
    static const int8_t sizes[] = {4, 2, 2, 8, 1, 1, 4, 8};
    return sizes[dtype];
}

static inline int64_t rk_channel_offset(const rk_view *view, int channel) {
    return view->block == 1 ? channel * view->block_stride
                            : channel / view->block * view->block_stride +
                                  channel % view->block * view->lane_stride;
}

/* Pixels in one channel of one image; bins, for patches. */
static inline int64_t rk_view_pixels(const rk_view *view) {
    return (int64_t)view->size[RK_X] * view->size[RK_Y] * view->size[RK_Z];
}

#endif
