#include "api/pyramid.h"

#include <float.h>
#include <math.h>

#include "core/status.h"

/* A float32 operation gives what the float64 one does, rounded. */
static double rounded(const rk_job *job, double value) {
    return job->is_float64 ? value : (double)(float)value;
}

/* The level before it is floored, with the framework's roundings. */
static double level_at(const roikit_pyramid *pyramid, const rk_job *job, double area) {
    double ratio = rounded(job, rounded(job, sqrt(area)) / rounded(job, pyramid->canonical_size));
    double steps = rounded(job, log2(rounded(job, ratio + rounded(job, pyramid->inner_epsilon))));
    return rounded(job, rounded(job, pyramid->canonical_level + steps) +
                            rounded(job, pyramid->outer_epsilon));
}

/* The least area that reaches `level`, by bisection around the exact answer. */
static double threshold_of(const roikit_pyramid *pyramid, const rk_job *job, int level) {
    double ratio = exp2((double)level - pyramid->canonical_level - pyramid->outer_epsilon);
    double margin = ratio * 256 * (job->is_float64 ? DBL_EPSILON : FLT_EPSILON);
    double least = fmax(ratio - margin - pyramid->inner_epsilon, 0) * pyramid->canonical_size;
    double most = fmax(ratio + margin - pyramid->inner_epsilon, 0) * pyramid->canonical_size;
    double below = rounded(job, least * least);
    double above = rounded(job, most * most);
    for (;;) {
        double middle = rounded(job, below + (above - below) / 2);
        if (!(middle > below && middle < above)) {
            return above;
        }
        *(level_at(pyramid, job, middle) >= level ? &above : &below) = middle;
    }
}

/* Truncates, as the frameworks do. */
static int level_of_scale(double scale) { return (int)-(float)log2((double)(float)scale); }

static bool check_rule(const roikit_pyramid *pyramid, const rk_job *job, roikit_status *status) {
    if (job->rules.dims != 2 || pyramid->canonical_size == 0) {
        return rk_fail(status, ROIKIT_BAD_VALUE,
                       "maps: this operator or convention takes one map, or canonical_size is 0");
    }
    if (!(pyramid->canonical_size > 0 && pyramid->canonical_size <= FLT_MAX &&
          fabs(pyramid->inner_epsilon) < 1 && fabs(pyramid->outer_epsilon) < 1)) {
        return rk_fail(status, ROIKIT_BAD_VALUE,
                       "canonical_size: must be positive and finite, with epsilons under 1");
    }
    for (int level = 1; pyramid->levels_from_scales && level < job->levels; level++) {
        if (pyramid->scale[level] > pyramid->scale[level - 1]) {
            return rk_fail(status, ROIKIT_BAD_VALUE,
                           "spatial_scales: the finest map comes first, but scale %d is larger "
                           "than the one before it",
                           level);
        }
    }
    return true;
}

bool rk_read_pyramid(const roikit_pyramid *pyramid, const double axis_scale[RK_AXES], rk_job *job,
                     roikit_status *status) {
    for (int level = 0; level < RK_MAX_LEVELS; level++) {
        job->threshold[level] = INFINITY;
    }
    bool has_rule = job->levels > 1 && !job->has_box_levels;
    if (has_rule && !check_rule(pyramid, job, status)) {
        return false;
    }
    for (int level = 0; level < job->levels; level++) {
        for (int axis = 0; axis < RK_AXES; axis++) {
            double given = pyramid->scale[level];
            double scale = given * (axis < job->rules.dims ? axis_scale[axis] : 1);
            if (!(given >= FLT_MIN && given <= FLT_MAX && scale >= FLT_MIN && scale <= FLT_MAX)) {
                return rk_fail(status, ROIKIT_BAD_VALUE,
                               "spatial_scale: must be positive and finite, not %g", scale);
            }
            job->scale[level][axis] = rounded(job, scale);
        }
    }
    job->rules.drop_empty = pyramid->drop_empty && job->rules.dims == 2;
    int first = 0;
    int last = has_rule ? job->levels - 1 : 0;
    if (has_rule && pyramid->levels_from_scales) {
        first = level_of_scale(pyramid->scale[0]);
        last = level_of_scale(pyramid->scale[last]);
    }
    for (int i = 0; i < last - first && i < job->levels; i++) {
        job->threshold[i] = threshold_of(pyramid, job, first + i + 1);
    }
    return true;
}
