#include "api/options.h"

#include <math.h>

#include "api/pyramid.h"
#include "core/status.h"

_Static_assert(RK_MAX_LEVELS == ROIKIT_MAX_LEVELS && (int)RK_TAP_MAX == ROIKIT_REDUCE_TAP_MAX &&
                   (int)RK_BORDER_ZERO == ROIKIT_BORDER_ZERO &&
                   (int)RK_SPACING_FRACTIONAL == ROIKIT_SPACING_FRACTIONAL &&
                   (int)RK_EDGES_FREE == ROIKIT_EDGES_FREE,
               "geometry/rules.h mirrors roikit.h");

static const double unit_scale[RK_AXES] = {1, 1, 1};

/* The struct's size in the first release. */
static size_t least_size(roikit_operator kind) {
    if (kind <= ROIKIT_ROI_ALIGN_3D) {
        return sizeof(roikit_align_params);
    }
    if (kind <= ROIKIT_PS_ROI_POOL) {
        return sizeof(roikit_pool_params);
    }
    return kind == ROIKIT_CROP_AND_RESIZE ? sizeof(roikit_crop_params)
                                          : sizeof(roikit_precise_params);
}

bool rk_check_op(roikit_operator kind, size_t struct_size, roikit_status *status) {
    if ((unsigned)kind > ROIKIT_PRECISE_ROI_POOL) {
        return rk_fail(status, ROIKIT_BAD_VALUE, "op: unknown operator %d", (int)kind);
    }
    if (struct_size < least_size(kind) || struct_size > RK_MAX_STRUCT_SIZE) {
        return rk_fail(status, ROIKIT_BAD_VALUE,
                       "op: a struct_size of %zu is not that of this operator's parameters",
                       struct_size);
    }
    return true;
}

static bool check_align(const roikit_align_params *align, roikit_status *status) {
    if ((unsigned)align->reduce > ROIKIT_REDUCE_TAP_MAX ||
        (unsigned)align->border > ROIKIT_BORDER_ZERO ||
        (unsigned)align->spacing > ROIKIT_SPACING_FRACTIONAL) {
        return rk_fail(status, ROIKIT_BAD_VALUE, "op: unknown reduce, border or spacing");
    }
    if (!(fabsf(align->shift_before) <= 1 && fabsf(align->shift_after) <= 1)) {
        return rk_fail(status, ROIKIT_BAD_VALUE, "op: a shift must lie between -1 and 1");
    }
    if (!(align->min_size <= ROIKIT_MAX_MAP_SIZE)) {
        return rk_fail(status, ROIKIT_BAD_VALUE, "min_size: must be at most %d",
                       ROIKIT_MAX_MAP_SIZE);
    }
    for (int axis = 0; axis < RK_AXES; axis++) {
        if (align->sampling_ratio[axis] > ROIKIT_MAX_SAMPLING_RATIO) {
            return rk_fail(status, ROIKIT_BAD_VALUE, "sampling_ratio: %d is past the limit of %d",
                           (int)align->sampling_ratio[axis], ROIKIT_MAX_SAMPLING_RATIO);
        }
    }
    return true;
}

static bool read_align(const roikit_align_params *align, rk_job *job, roikit_status *status) {
    roikit_operator kind = align->op.kind;
    job->rules = (rk_rules){
        .sampling = RK_GRID,
        .reduce = (int)align->reduce,
        .dims = 2 - (kind == ROIKIT_ROI_ALIGN_1D) + (kind == ROIKIT_ROI_ALIGN_3D),
        .position_sensitive = kind == ROIKIT_PS_ROI_ALIGN,
        .ends_at_minus_one = align->ends_at_minus_one != 0,
        .ratio = {align->sampling_ratio[0], align->sampling_ratio[1], align->sampling_ratio[2]},
        .shift_before = align->shift_before,
        .shift_after = align->shift_after,
        .min_size = align->min_size,
        .border = (int)align->border,
        .spacing = (int)align->spacing,
        .rotated = kind == ROIKIT_ROI_ALIGN_ROTATED,
        .degrees = align->degrees != 0,
        .clockwise = align->clockwise != 0,
    };
    const rk_rules *rules = &job->rules;
    if (!check_align(align, status)) {
        return false;
    }
    if ((rules->reduce != RK_AVG && (rules->rotated || rules->position_sensitive)) ||
        (rules->reduce == RK_TAP_MAX && rules->dims != 2)) {
        return rk_fail(status, ROIKIT_BAD_VALUE, "reduce: this operator has no such maximum");
    }
    return rk_read_pyramid(&align->pyramid, align->axis_scale, job, status);
}

static bool read_crop(const roikit_crop_params *crop, rk_job *job, roikit_status *status) {
    static const roikit_pyramid one_map = {.scale = {1}};
    if (crop->mode != ROIKIT_BILINEAR && crop->mode != ROIKIT_NEAREST) {
        return rk_fail(status, ROIKIT_BAD_VALUE, "mode: a crop is bilinear or nearest");
    }
    job->rules = (rk_rules){.sampling = RK_POINT,
                            .dims = 2,
                            .ends_at_minus_one = crop->ends_at_minus_one != 0,
                            .nearest = crop->mode == ROIKIT_NEAREST,
                            .y_first = crop->y_first != 0,
                            .pin_last = crop->pin_last != 0};
    job->fill = crop->fill;
    if (job->levels > 1) {
        return rk_fail(status, ROIKIT_BAD_VALUE, "maps: a crop takes one map");
    }
    return rk_read_pyramid(&one_map, unit_scale, job, status);
}

static bool read_pool(const roikit_pool_params *pool, rk_job *job, roikit_status *status) {
    bool position_sensitive = pool->op.kind == ROIKIT_PS_ROI_POOL;
    if ((unsigned)pool->mode > (position_sensitive ? ROIKIT_AVG : ROIKIT_BILINEAR) ||
        (unsigned)pool->edges > ROIKIT_EDGES_FREE) {
        return rk_fail(status, ROIKIT_BAD_VALUE, "op: this RoIPool has no such mode or edges");
    }
    if (pool->mode == ROIKIT_BILINEAR) {
        if (pool->pyramid.scale[0] != 1) {
            return rk_fail(status, ROIKIT_BAD_VALUE,
                           "spatial_scale: must be 1, as bilinear RoIPool takes normalised boxes");
        }
        roikit_crop_params crop = {
            .mode = ROIKIT_BILINEAR, .pin_last = 1, .ends_at_minus_one = pool->ends_at_minus_one};
        return read_crop(&crop, job, status);
    }
    job->rules = (rk_rules){.sampling = RK_RANGE,
                            .reduce = pool->mode == ROIKIT_MAX ? RK_MAX : RK_AVG,
                            .dims = 2,
                            .position_sensitive = position_sensitive,
                            .ends_at_minus_one = pool->ends_at_minus_one != 0,
                            .edges = (int)pool->edges,
                            .round_half_up = pool->round_half_up != 0,
                            .inclusive_end = pool->inclusive_end != 0,
                            .skip_last = pool->skip_last != 0};
    return rk_read_pyramid(&pool->pyramid, unit_scale, job, status);
}

static bool read_operator(const roikit_params *params, rk_job *job, roikit_status *status) {
    switch (params->op.kind) {
    case ROIKIT_ROI_POOL:
    case ROIKIT_PS_ROI_POOL:
        return read_pool(&params->pool, job, status);
    case ROIKIT_CROP_AND_RESIZE:
        return read_crop(&params->crop, job, status);
    case ROIKIT_PRECISE_ROI_POOL:
        job->rules = (rk_rules){.sampling = RK_INTEGRAL, .dims = 2};
        return rk_read_pyramid(&params->precise.pyramid, unit_scale, job, status);
    default:
        return read_align(&params->align, job, status);
    }
}

bool rk_read_options(const roikit_params *params, rk_job *job, roikit_status *status) {
    if (!read_operator(params, job, status)) {
        return false;
    }
    const rk_rules *rules = &job->rules;
    if (job->pass == ROIKIT_TANGENT && (rules->sampling != RK_GRID || rules->reduce == RK_AVG)) {
        return rk_fail(status, ROIKIT_BAD_VALUE, "pass: only max RoIAlign has a tangent pass");
    }
    if (job->pass == ROIKIT_BOX_BACKWARD &&
        (rules->sampling == RK_RANGE || rules->reduce != RK_AVG || rules->rotated ||
         rules->position_sensitive)) {
        return rk_fail(status, ROIKIT_BAD_VALUE,
                       "only average RoIAlign, crops, bilinear RoIPool and precise pooling have "
                       "gradients for the boxes");
    }
    return true;
}
