/* Builds kernels for a queue's device, once each, and queues launches. */
#ifndef RK_GPU_OPENCL_LAUNCHER_H
#define RK_GPU_OPENCL_LAUNCHER_H

#include "gpu/opencl/api.h"
#include "gpu/queue.h"

typedef struct {
    rk_queue queue;
    cl_command_queue handle;
    cl_context context;
    struct rk_cl_target *target;
    cl_event *events; /* NULL, or the first command's and the last's */
} rk_cl_queue;

/* Leaves the workspace and bad_row unset. */
bool rk_cl_open_queue(cl_command_queue handle, const rk_job *job, cl_event *events,
                      rk_cl_queue *queue, roikit_status *status);

/* Fails with ROIKIT_NO_MEMORY if the device has no room. `contents` may be NULL. */
bool rk_cl_allocate(const rk_cl_queue *queue, size_t bytes, void *contents, cl_mem *buffer,
                    roikit_status *status);

#endif
