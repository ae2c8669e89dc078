/* A problem laid out in guarded memory, ready for roikit_run. Its inputs are read-only. */
#ifndef TESTS_CALL_H
#define TESTS_CALL_H

#include "problem.h"

/* What a pass writes, in NCHW order whatever the form: the patches, the gradient of each level in
 * turn, or the gradient of the boxes' coordinates. */
typedef struct {
    double *values;
    double *indices; /* of a max RoIPool, else NULL */
    size_t count;
} result;

typedef struct {
    problem problem;
    roikit_operands operands;
    roikit_tensor maps[ROIKIT_MAX_LEVELS], map_grads[ROIKIT_MAX_LEVELS];
    roikit_tensor patches, indices, boxes, box_images, box_levels, box_grads;
    guarded inputs[2 * ROIKIT_MAX_LEVELS + 5], outputs[ROIKIT_MAX_LEVELS];
    int input_count, output_count;
} call;

call *call_create(const problem *problem);
void call_destroy(call *self);

roikit_status call_run(const call *self, const roikit_context *context);
size_t call_workspace_size(const call *self, const roikit_context *context);
bool call_wrote_nothing(const call *self);

/* Reads the outputs and wipes them. Checks that padding came out empty and gaps were left alone. */
result call_take(call *self);

/* Runs with a guarded workspace of exactly the size asked for, and takes the result. */
result call_solve(call *self, roikit_context context);
result solve(const problem *problem);
void result_free(result self);

/* A context with one thread, and one that runs its tasks on the calling thread, last first. */
roikit_context one_thread(void);
roikit_context backwards(int threads);

/* To within the rounding of the problem's type; indices exactly. Frees `found`. */
void check_close(const problem *problem, result found, result expected);
void check_same_bits(result found, result expected);

#endif
