#include "torch_threads.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <time.h>

/* From torch/csrc/stable/c/shim.h, which does not compile as C. */
typedef void (*torch_range_task)(int64_t begin, int64_t end, void *argument);
typedef int32_t (*torch_parallel_for)(int64_t begin, int64_t end, int64_t grain,
                                      torch_range_task task, void *argument);

static torch_parallel_for parallel_for;

/* OpenMP waits for each of its threads to turn up, even once the work is done. If another process
 * holds a core, that takes a time slice or two on every call. The library's own pool waits only for
 * threads that have taken work, so it stands in for a while after each such stall. */
enum { STALL_NANOSECONDS = 1000000, STAND_IN_NANOSECONDS = 1000000000 };
static _Atomic int64_t avoided_until;

static int64_t nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

typedef struct shared_task {
    roikit_task task;
    void *argument;
    _Atomic int64_t worked; /* the sum over all threads */
} shared_task;

static void run_range(int64_t begin, int64_t end, void *argument) {
    shared_task *shared = argument;
    int64_t start = nanoseconds();
    for (int64_t index = begin; index < end; index++) {
        shared->task(shared->argument, (size_t)index);
    }
    atomic_fetch_add(&shared->worked, nanoseconds() - start);
}

static void run_tasks(void *state, roikit_task task, void *argument, size_t count) {
    (void)state;
    shared_task shared = {task, argument, 0};
    int64_t start = nanoseconds();
    /* It fails only by passing on a task's exception, and ours throw none. */
    (void)parallel_for(0, (int64_t)count, 1, run_range, &shared);
    int64_t end = nanoseconds();
    if (end - start > atomic_load(&shared.worked) + STALL_NANOSECONDS) {
        atomic_store(&avoided_until, end + STAND_IN_NANOSECONDS);
    }
}

static bool is_avoided(void) {
    int64_t until = atomic_load(&avoided_until);
    if (until != 0 && nanoseconds() > until) {
        atomic_store(&avoided_until, 0);
    }
    return until != 0;
}

roikit_parallel_for torch_threads(void) {
    static bool looked = false;
    if (!looked) {
        looked = true;
        void *library = dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD);
        if (library != NULL) {
            parallel_for = (torch_parallel_for)dlsym(library, "torch_parallel_for");
        }
    }
    return parallel_for != NULL && !is_avoided() ? run_tasks : NULL;
}
