/* What the CPU back end takes from an operating system: host_*.c, or embedded.c without one. */
#ifndef RK_CPU_HOST_H
#define RK_CPU_HOST_H

#include "core/job.h"

bool rk_default_threads(int *threads, roikit_status *status);

/* A roikit_parallel_for that uses up to `count` threads, the caller's among them. */
void rk_own_parallel_for(void *state, roikit_task task, void *argument, size_t count);

/* NULL on failure. */
void *rk_borrow_workspace(size_t bytes, roikit_status *status);
void rk_return_workspace(void *workspace);

#endif
