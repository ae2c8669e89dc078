/* One block of threads, which take turns from barrier to barrier. */
#ifndef TESTS_EMULATOR_BLOCK_H
#define TESTS_EMULATOR_BLOCK_H

#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

/* What a card gives a launch that has not asked for more. */
enum { MOST_THREADS = 1024, MOST_SHARED_BYTES = 49152 };

typedef struct {
    unsigned x;
} coordinate;

/* What kernels see. */
extern coordinate threadIdx, blockIdx, blockDim;
extern char shared[];
void __syncthreads(void);

/* Runs blockDim.x threads, first to last or last to first, on dirty shared memory. Gives NULL, or
 * what they did wrong. */
const char *run_block(void (*thread)(void), unsigned shared_bytes, bool is_reversed);

#ifdef __cplusplus
}
#endif

#endif
