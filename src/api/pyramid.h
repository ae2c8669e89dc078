/* A pyramid's scales, and its level rule as thresholds on a box's area. */
#ifndef RK_API_PYRAMID_H
#define RK_API_PYRAMID_H

#include "core/job.h"

/* Sets the job's scales, thresholds and drop_empty. Needs its rules. */
bool rk_read_pyramid(const roikit_pyramid *pyramid, const double axis_scale[RK_AXES], rk_job *job,
                     roikit_status *status);

#endif
