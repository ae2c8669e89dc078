/* No threads and no heap: the caller brings the workspace and, for more cores, a parallel-for. */
#include "core/status.h"
#include "cpu/host.h"

bool rk_default_threads(int *threads, roikit_status *status) {
    (void)status;
    *threads = 1;
    return true;
}

void rk_own_parallel_for(void *state, roikit_task task, void *argument, size_t count) {
    (void)state;
    for (size_t i = 0; i < count; i++) {
        task(argument, i);
    }
}

void *rk_borrow_workspace(size_t bytes, roikit_status *status) {
    rk_fail(status, ROIKIT_NO_MEMORY, "workspace: the embedded build needs one, of %zu bytes",
            bytes);
    return NULL;
}

void rk_return_workspace(void *workspace) { (void)workspace; }
