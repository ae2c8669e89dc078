#include "torch_threads.h"

#include <dlfcn.h>
#include <stdbool.h>

/* From torch/csrc/stable/c/shim.h, which does not compile as C. */
typedef void (*torch_range_task)(int64_t begin, int64_t end, void *argument);
typedef int32_t (*torch_parallel_for)(int64_t begin, int64_t end, int64_t grain,
                                      torch_range_task task, void *argument);

static torch_parallel_for parallel_for;

typedef struct indexed_task {
    roikit_task task;
    void *argument;
} indexed_task;

static void run_range(int64_t begin, int64_t end, void *argument) {
    const indexed_task *indexed = argument;
    for (int64_t index = begin; index < end; index++) {
        indexed->task(indexed->argument, (size_t)index);
    }
}

static void run_tasks(void *state, roikit_task task, void *argument, size_t count) {
    (void)state;
    indexed_task indexed = {task, argument};
    /* It fails only by passing on a task's exception, and ours throw none. */
    (void)parallel_for(0, (int64_t)count, 1, run_range, &indexed);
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
    return parallel_for != NULL ? run_tasks : NULL;
}
