/* What the emulated driver offers tests beside CUDA's own functions. */
#ifndef TESTS_EMULATOR_DRIVER_H
#define TESTS_EMULATOR_DRIVER_H

#include <cuda.h>
#include <stdatomic.h>

typedef struct {
    atomic_int calls, failing_call; /* of the functions that can fail, counted from 1 */
    atomic_int live_blocks, pushed_contexts;
} emulator_tally;

extern emulator_tally emulator;

#endif
