/* A call's tensors copied to the device, each in an allocation of just its size. */
#ifndef TESTS_MIRROR_H
#define TESTS_MIRROR_H

#include "device.h"
#include "support/call.h"

typedef struct {
    char *host;
    void *device;
    size_t lead, bytes; /* `lead` bytes come first on the device, to misalign the tensor */
    bool is_output;
} mirrored_memory;

typedef struct {
    call *host;
    call tensors; /* the host's, pointed at the device */
    mirrored_memory memories[3 * ROIKIT_MAX_LEVELS + 5];
    int count;
} mirror;

mirror *mirror_create(const problem *wanted, bool is_misaligned);
void mirror_destroy(mirror *self);

/* Waits for the stream, and copies the outputs back. */
void mirror_fetch(mirror *self, int stream);

/* The same, and takes the result as call_take does. */
result mirror_take(mirror *self, int stream);

/* These run on stream 0, with a dirty workspace of exactly the size asked for. */
void mirror_run(mirror *self);
result solve_on_device(const problem *wanted, bool is_misaligned);

#endif
