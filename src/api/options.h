/* From an operator's parameters to the rules, scales and thresholds of a job. */
#ifndef RK_API_OPTIONS_H
#define RK_API_OPTIONS_H

#include "core/job.h"

/* No struct of the header will grow past this, so a larger size was never set. */
enum { RK_MAX_STRUCT_SIZE = 4096 };

/* Whether `kind` is an operator, and its parameters can be `struct_size` bytes long. */
bool rk_check_op(roikit_operator kind, size_t struct_size, roikit_status *status);

/* Needs the job's pass, levels, has_box_levels and is_float64. */
bool rk_read_options(const roikit_params *params, rk_job *job, roikit_status *status);

#endif
