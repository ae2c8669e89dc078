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

/* Areas between which the least one that reaches `level` lies, around the exact answer. */
static void bracket(const roikit_pyramid *pyramid, const rk_job *job, int level, double ends[2]) {
    double ratio = exp2((double)level - pyramid->canonical_level - pyramid->outer_epsilon);
    double margin = ratio * 256 * (job->is_float64 ? DBL_EPSILON : FLT_EPSILON);
    double least = fmax(ratio - margin - pyramid->inner_epsilon, 0) * pyramid->canonical_size;
    double most = fmax(ratio + margin - pyramid->inner_epsilon, 0) * pyramid->canonical_size;
    ends[0] = rounded(job, least * least);
    ends[1] = rounded(job, most * most);
}

/* Bisects for `count` levels from `first` side by side, so that their logarithms overlap in time.
 */
static void find_thresholds(const roikit_pyramid *pyramid, int first, int count, rk_job *job) {
    double ends[RK_MAX_LEVELS][2];
    for (int i = 0; i < count; i++) {
        bracket(pyramid, job, first + i, ends[i]);
    }
    for (bool narrowed = true; narrowed;) {
        narrowed = false;
        for (int i = 0; i < count; i++) {
            double middle = rounded(job, ends[i][0] + (ends[i][1] - ends[i][0]) / 2);
            if (middle > ends[i][0] && middle < ends[i][1]) {
                ends[i][level_at(pyramid, job, middle) >= first + i] = middle;
                narrowed = true;
            }
        }
    }
    for (int i = 0; i < count; i++) {
        job->threshold[i] = ends[i][1];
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
    find_thresholds(pyramid, first + 1, last - first < job->levels ? last - first : job->levels,
                    job);
    return true;
}
