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
} resources;

static bool find_resources(const rk_job *job, const roikit_context *context, resources *found,
                           roikit_status *status) {
    found->threads.parallel_for =
        context->parallel_for ? context->parallel_for : rk_own_parallel_for;
    found->threads.state = context->parallel_state;
    found->threads.are_borrowed = context->parallel_for != NULL;
    found->variant = rk_choose_variant(job, status);
    return found->variant != NULL && count_threads(context->threads, &found->threads.count, status);
}

static bool fits_in_memory(uint64_t bytes, roikit_status *status) {
    return bytes <= PTRDIFF_MAX ||
           rk_fail(status, ROIKIT_NO_MEMORY, "the workspace would not fit in the address space");
}

static bool workspace_size(const rk_job *job, const roikit_context *context, size_t *bytes,
                           roikit_status *status) {
    resources found;
    if (!find_resources(job, context, &found, status)) {
        return false;
    }
    uint64_t needed = found.variant->workspace_size(job, found.threads.count);
    if (!fits_in_memory(needed, status)) {
        return false;
    }
    *bytes = (size_t)needed;
    return true;
}

void *rk_take_workspace(rk_workspace *source, uint64_t bytes, roikit_status *status) {
    const roikit_context *context = source->context;
    if (!fits_in_memory(bytes, status)) {
        return NULL;
    }
    if (context->workspace == NULL) {
        source->borrowed = rk_borrow_workspace((size_t)bytes, status);
        return source->borrowed;
    }
    if (context->workspace_size < bytes) {
        rk_fail(status, ROIKIT_NO_MEMORY, "workspace: has %zu bytes, and needs %zu",
                context->workspace_size, (size_t)bytes);
        return NULL;
    }
    return context->workspace;
}

static bool run(const rk_job *job, const roikit_context *context, roikit_status *status) {
    resources found;
    rk_workspace source = {context, NULL};
    bool succeeded = find_resources(job, context, &found, status) &&
                     found.variant->run(job, &found.threads, &source, status);
    if (source.borrowed != NULL) {
        rk_return_workspace(source.borrowed);
    }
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
