/* Each thread is a coroutine. They switch with _longjmp, which unlike swapcontext makes no system
 * call, but whose fortified form forbids a change of stack. */
#undef _FORTIFY_SOURCE
#include "block.h"

#include <setjmp.h>
#include <string.h>
#include <ucontext.h>

enum { STACK_BYTES = 1 << 16, DIRT = -1 };

coordinate threadIdx, blockIdx, blockDim;
_Alignas(16) char shared[2 * MOST_SHARED_BYTES];

static struct {
    char stack[STACK_BYTES];
    jmp_buf resume;
    bool exists;
} threads[MOST_THREADS];

static jmp_buf scheduler;
static void (*body)(void);
static unsigned finished;

void __syncthreads(void) {
    if (_setjmp(threads[threadIdx.x].resume) == 0) {
        _longjmp(scheduler, 1);
    }
}

static void serve_blocks(void) {
    for (;;) {
        body();
        finished++;
        __syncthreads();
    }
}

static void start_thread(void) {
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack = (stack_t){.ss_sp = threads[threadIdx.x].stack, .ss_size = STACK_BYTES};
    makecontext(&context, serve_blocks, 0);
    threads[threadIdx.x].exists = true;
    setcontext(&context);
}

static void run_to_a_barrier(unsigned thread) {
    threadIdx.x = thread;
    if (_setjmp(scheduler) == 0) {
        if (!threads[threadIdx.x].exists) {
            start_thread();
        }
        _longjmp(threads[threadIdx.x].resume, 1);
    }
}

const char *run_block(void (*thread)(void), unsigned shared_bytes, bool is_reversed) {
    enum { WATCHED_BYTES = 4096 };
    memset(shared, DIRT, shared_bytes + WATCHED_BYTES);
    body = thread;
    for (finished = 0; finished == 0;) {
        for (unsigned i = 0; i < blockDim.x; i++) {
            run_to_a_barrier(is_reversed ? blockDim.x - 1 - i : i);
        }
    }
    if (finished < blockDim.x) {
        return "only some threads reached a barrier";
    }
    const char *beyond = shared + shared_bytes;
    bool is_untouched = *beyond == (char)DIRT && memcmp(beyond, beyond + 1, WATCHED_BYTES - 1) == 0;
    return is_untouched ? NULL : "a write went past shared memory";
}
