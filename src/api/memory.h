/* The memory that a call's tensors take up: that it can be addressed, and is not shared. */
#ifndef RK_API_MEMORY_H
#define RK_API_MEMORY_H

#include "core/job.h"

typedef struct {
    const char *name;
    const void *handle; /* the cl_mem, where data is no address */
    uint64_t first, end;
    bool is_written;
} rk_footprint;

typedef struct {
    bool has_data;    /* else only shapes are known */
    bool has_handles; /* data is a cl_mem */
    int count;
    rk_footprint footprints[2 * RK_MAX_LEVELS + 8];
} rk_memory;

static inline bool rk_has_no_elements(const roikit_tensor *tensor) {
    bool empty = false;
    for (int axis = 0; axis < tensor->ndim; axis++) {
        empty |= tensor->shape[axis] == 0;
    }
    return empty;
}

/* Checks one tensor by itself and against those added before it. */
bool rk_add_tensor(rk_memory *memory, const roikit_tensor *tensor, const char *name,
                   bool is_written, roikit_status *status);

#endif
