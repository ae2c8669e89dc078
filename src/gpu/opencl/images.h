/* Maps are read from their images in place. Other images pass through the workspace, after the
 * planner's part, and take no more room there than their elements need. */
#ifndef RK_GPU_OPENCL_IMAGES_H
#define RK_GPU_OPENCL_IMAGES_H

#include "gpu/queue.h"

typedef struct {
    void *image;
    rk_layout texels;
    rk_view copy;
    bool is_written;
    /* The job's own fields */
    void **data;
    int64_t *byte_offset;
} rk_staged_image;

typedef struct {
    rk_staged_image images[RK_MAX_LEVELS + 3];
    int count;
} rk_staging;

/* Lays the job's tensors out as their copies will be, and gives the size of the whole workspace. */
size_t rk_stage_images(rk_job *job, rk_staging *staging);

/* Runs the staged job between the copies. */
bool rk_run_staged(rk_job *job, const rk_staging *staging, rk_queue *queue, roikit_status *status);

#endif
