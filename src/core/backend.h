/* What a back end gives the entry points. A function that fails sets the status and gives false. */
#ifndef RK_CORE_BACKEND_H
#define RK_CORE_BACKEND_H

#include "core/job.h"

typedef struct {
    int (*device_count)(void);
    bool (*device_name)(int device, char *name, size_t capacity, roikit_status *status);
    /* The context is never NULL, and has all of this version's fields. */
    bool (*workspace_size)(const rk_job *job, const roikit_context *context, size_t *bytes,
                           roikit_status *status);
    /* Also gets jobs with no boxes or no channels, and checks the size of a given workspace. */
    bool (*run)(const rk_job *job, const roikit_context *context, roikit_status *status);
} rk_backend;

extern const rk_backend rk_cpu_backend;
extern const rk_backend rk_cuda_backend;   /* if RK_WITH_CUDA */
extern const rk_backend rk_opencl_backend; /* if RK_WITH_OPENCL */

/* For a job in host memory: fails on its first bad box, as the CPU back end would. */
bool rk_cpu_check_boxes(const rk_job *job, roikit_status *status);

#endif
