/* A job's tensors in one form, so that they can be checked, and moved to other memory. */
#ifndef RK_GPU_OPENCL_OPERANDS_H
#define RK_GPU_OPENCL_OPERANDS_H

#include "core/job.h"

enum { RK_MOST_OPERANDS = 2 * RK_MAX_LEVELS + 6, RK_OPERAND_AXES = 3 + RK_AXES };

typedef struct {
    const char *name;
    /* The job's own fields */
    void **data;
    int64_t *byte_offset;
    bool *is_image;
    roikit_dtype dtype;
    bool is_written;
    int64_t first, end; /* the bytes that it spans, from the element whose indices are all 0 */
    /* Its elements, from `start`, in bytes. */
    int64_t start, size[RK_OPERAND_AXES], stride[RK_OPERAND_AXES];
    int64_t texels[2]; /* an image2d's width and height */
} rk_operand;

/* Lists the tensors that the pass uses and that have elements, and gives their count. The job loses
 * its pointers to the rest. */
int rk_list_operands(rk_job *job, rk_operand operands[RK_MOST_OPERANDS]);

/* Whether its elements fill all that it spans. */
bool rk_is_dense(const rk_operand *operand);

/* Both pointers are to the element whose indices are all 0. */
void rk_copy_elements(const rk_operand *operand, char *to, const char *from);

#endif
