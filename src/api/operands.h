/* From a call's tensors to the views of a job, checked against each other. */
#ifndef RK_API_OPERANDS_H
#define RK_API_OPERANDS_H

#include "api/memory.h"

/* Needs the job's pass, levels and rules. */
bool rk_read_operands(const roikit_operands *operands, rk_memory *memory, rk_job *job,
                      roikit_status *status);

#endif
