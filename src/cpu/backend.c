/* The CPU back end: finds a job its variant, threads and workspace. */
#include "core/backend.h"

#include <stdatomic.h>
#include <stdio.h>

#include "core/status.h"
#include "cpu/host.h"
#include "cpu/variant.h"

static atomic_int chosen_threads; /* 0: the host's default */

static bool count_threads(int asked, int *threads, roikit_status *status) {
    *threads = asked > 0 ? asked : atomic_load(&chosen_threads);
    return *threads > 0 || rk_default_threads(threads, status);
}

int roikit_get_num_threads(void) {
    roikit_status status;
    int threads = 0;
    return count_threads(0, &threads, &status) ? threads : 0;
}

roikit_status roikit_set_num_threads(int threads) {
    roikit_status status = rk_success();
    if (threads < 0 || threads > ROIKIT_MAX_THREADS) {
        rk_fail(&status, ROIKIT_BAD_VALUE, "threads: %d is not between 0 and the limit of %d",
                threads, ROIKIT_MAX_THREADS);
    } else {
        atomic_store(&chosen_threads, threads);
    }
    return status;
}

typedef struct {
    const rk_variant *variant;
    rk_threads threads;
    size_t workspace_size;
} resources;

static bool find_resources(const rk_job *job, const roikit_context *context, resources *found,
                           roikit_status *status) {
    found->threads.parallel_for =
        context->parallel_for ? context->parallel_for : rk_own_parallel_for;
    found->threads.state = context->parallel_state;
    found->variant = rk_choose_variant(job, status);
    if (found->variant == NULL || !count_threads(context->threads, &found->threads.count, status)) {
        return false;
    }
    uint64_t bytes = found->variant->workspace_size(job, found->threads.count);
    found->workspace_size = (size_t)bytes;
    return bytes <= PTRDIFF_MAX ||
           rk_fail(status, ROIKIT_NO_MEMORY, "the workspace would not fit in the address space");
}

static bool workspace_size(const rk_job *job, const roikit_context *context, size_t *bytes,
                           roikit_status *status) {
    resources found;
    if (!find_resources(job, context, &found, status)) {
        return false;
    }
    *bytes = found.workspace_size;
    return true;
}

static bool run(const rk_job *job, const roikit_context *context, roikit_status *status) {
    resources found;
    if (!find_resources(job, context, &found, status)) {
        return false;
    }
    if (context->workspace != NULL) {
        if (context->workspace_size < found.workspace_size) {
            return rk_fail(status, ROIKIT_NO_MEMORY, "workspace: has %zu bytes, and needs %zu",
                           context->workspace_size, found.workspace_size);
        }
        return found.variant->run(job, &found.threads, context->workspace, status);
    }
    void *workspace = rk_borrow_workspace(found.workspace_size, status);
    if (workspace == NULL) {
        return false;
    }
    bool succeeded = found.variant->run(job, &found.threads, workspace, status);
    rk_return_workspace(workspace);
    return succeeded;
}

bool rk_cpu_check_boxes(const rk_job *job, roikit_status *status) {
    return (job->is_float64 ? rk_variant_float64 : rk_variant_scalar).check_boxes(job, status);
}

static int device_count(void) { return 1; }

static bool device_name(int device, char *name, size_t capacity, roikit_status *status) {
    (void)snprintf(name, capacity, "cpu");
    return device == 0 || rk_fail(status, ROIKIT_BAD_VALUE, "device: the CPU is device 0");
}

const rk_backend rk_cpu_backend = {device_count, device_name, workspace_size, run};
