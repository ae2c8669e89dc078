/* The first device of one API, which each of the *_device.c provides. */
#ifndef TESTS_DEVICE_H
#define TESTS_DEVICE_H

#include "roikit.h"

enum { STREAMS = 2 };

/* Opens the device. Without one the program ends as skipped, or as failed if ROIKIT_TEST_BACKENDS
 * names the API. */
roikit_context device_context(int stream);

/* Each of these is done when it returns. `contents` may be NULL. */
void *device_allocate(size_t bytes, const void *contents);
void device_read(void *memory, size_t bytes, void *contents);
void device_free(void *memory);
void device_wait(int stream);

/* The most that one allocation can take now. */
size_t device_room(void);

/* For those files. */
void need_device(roikit_backend backend, const char *name);

#endif
