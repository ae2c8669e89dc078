/* The CPU back end as compiled for one instruction set and one rk_real; see variant.c. */
#ifndef RK_CPU_VARIANT_H
#define RK_CPU_VARIANT_H

#include "core/job.h"

typedef struct {
    int count;
    roikit_parallel_for parallel_for;
    void *state;
    bool are_borrowed; /* from the caller */
} rk_threads;

typedef struct {
    const roikit_context *context;
    void *borrowed; /* from the host, if the context has none */
} rk_workspace;

/* NULL on failure. */
void *rk_take_workspace(rk_workspace *source, uint64_t bytes, roikit_status *status);

typedef struct {
    uint64_t (*workspace_size)(const rk_job *job, int threads);
    bool (*check_boxes)(const rk_job *job, roikit_status *status);
    bool (*run)(const rk_job *job, const rk_threads *threads, rk_workspace *source,
                roikit_status *status);
} rk_variant;

extern const rk_variant rk_variant_scalar, rk_variant_float64, rk_variant_sse42, rk_variant_avx2,
    rk_variant_avx2_float64, rk_variant_avx512, rk_variant_neon;

/* The variant for a job on this CPU, under the cap; NULL if ROIKIT_ISA is wrong. */
const rk_variant *rk_choose_variant(const rk_job *job, roikit_status *status);

#endif
