/* What the library allocates, and what it does when that fails. This program replaces glibc's
 * allocator, so it also sees what libc allocates on the library's behalf. */
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "support/call.h"
#include "support/check.h"

static atomic_bool is_watching;
static atomic_int requests, live_blocks;
static int failing_request; /* counted from 1 */

static bool is_granted(void) {
    if (is_watching && ++requests == failing_request) {
        errno = ENOMEM;
        return false;
    }
    return true;
}

static void *counted(void *block) {
    live_blocks += is_watching && block != NULL;
    return block;
}

// NOLINTBEGIN(*-inconsistent-declaration-parameter-name)
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);
void *__libc_memalign(size_t alignment, size_t size);
void __libc_free(void *block);
int __real_pthread_create(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);

#pragma GCC visibility push(default)
void *malloc(size_t size) { return is_granted() ? counted(__libc_malloc(size)) : NULL; }

void *calloc(size_t count, size_t size) {
    return is_granted() ? counted(__libc_calloc(count, size)) : NULL;
}

void *realloc(void *block, size_t size) {
    if (block == NULL) {
        return malloc(size);
    }
    return is_granted() ? __libc_realloc(block, size) : NULL;
}

void *aligned_alloc(size_t alignment, size_t size) {
    return is_granted() ? counted(__libc_memalign(alignment, size)) : NULL;
}

int posix_memalign(void **block, size_t alignment, size_t size) {
    *block = aligned_alloc(alignment, size);
    return *block != NULL ? 0 : ENOMEM;
}

void free(void *block) {
    live_blocks -= is_watching && block != NULL;
    __libc_free(block);
}
#pragma GCC visibility pop

int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                          void *argument) {
    return is_granted() ? __real_pthread_create(thread, attributes, run, argument) : EAGAIN;
}
// NOLINTEND(*-inconsistent-declaration-parameter-name)

static roikit_status run_watched(const call *made, const roikit_context *context) {
    is_watching = true;
    roikit_status status = call_run(made, context);
    is_watching = false;
    return status;
}

static void nothing_is_allocated_given_a_workspace(void) {
    for (int seed = 0; seed < rounds(300); seed++) {
        problem problem = random_problem(6000000 + (uint64_t)seed);
        uint64_t state = ~problem.seed;
        problem.form = random_form(&state, problem.pass);
        /* Enough for qsort to want the heap. */
        problem.boxes = seed % 50 == 0 ? 1000 : problem.boxes;
        call *made = call_create(&problem);
        roikit_context context = seed % 2 ? backwards(3) : one_thread();
        is_watching = true;
        context.workspace_size = call_workspace_size(made, &context);
        guarded workspace = guarded_create(context.workspace_size, true, 0);
        context.workspace = workspace.data;
        CHECK_OK(run_watched(made, &context));
        CHECK(requests == 0);
        guarded_destroy(workspace);
        call_destroy(made);
    }
}

typedef struct {
    int requests, live_blocks, refusals;
} tally;

/* The first calls of a process: with the default threads, then with four. A call either gives the
 * right result or says that memory ran out, and the one after it works. */
static void start_afresh(call *made, result expected, tally *counts) {
    roikit_context pool = {.struct_size = sizeof pool};
    for (pool.threads = 0; pool.threads <= 4; pool.threads += 4) {
        roikit_status status = run_watched(made, &pool);
        if (status.code != ROIKIT_OK) {
            CHECK_REFUSED(status, ROIKIT_NO_MEMORY, "allocate");
            CHECK(call_wrote_nothing(made));
            counts->refusals++;
        } else {
            check_same_bits(call_take(made), expected);
        }
        CHECK_OK(run_watched(made, &pool));
        check_same_bits(call_take(made), expected);
    }
    counts->requests = requests;
    counts->live_blocks = live_blocks;
}

static void each_allocation_and_thread_fails_in_turn(void) {
    tally *counts =
        mmap(NULL, sizeof *counts, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(counts != MAP_FAILED);
    for (roikit_pass pass = 0; pass <= ROIKIT_BOX_BACKWARD; pass++) {
        problem problem = problem_of(PYRAMID, pass);
        problem.channels = 200;
        problem.boxes = 200;
        call *made = call_create(&problem);
        result expected = call_solve(made, one_thread());
        tally unhindered = {0};
        counts->refusals = 0;
        for (failing_request = 0; failing_request <= unhindered.requests; failing_request++) {
            check_note("pass %d with request %d failing", (int)pass, failing_request);
            pid_t child = fork_child();
            if (child == 0) {
                start_afresh(made, expected, counts);
                _exit(0);
            }
            check_child(child);
            unhindered = failing_request == 0 ? *counts : unhindered;
            CHECK(counts->live_blocks <= unhindered.live_blocks);
        }
        CHECK(unhindered.requests >= 4 && counts->refusals >= 1);
        result_free(expected);
        call_destroy(made);
    }
}

const test tests[] = {TEST(nothing_is_allocated_given_a_workspace),
                      TEST(each_allocation_and_thread_fails_in_turn),
                      {0}};
