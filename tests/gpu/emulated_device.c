/* The emulated CUDA card, whose memory is the host's and whose streams never lag. */
#include <string.h>

#include "device.h"
#include "emulator/driver.h"
#include "support/check.h"

roikit_context device_context(int stream) {
    (void)stream;
    return (roikit_context){sizeof(roikit_context), .backend = ROIKIT_CUDA};
}

void *device_allocate(size_t bytes, const void *contents) {
    CUdeviceptr address = 0;
    CHECK(cuMemAllocFromPoolAsync(&address, bytes, NULL, NULL) == CUDA_SUCCESS);
    void *memory = (void *)address; /* NOLINT(performance-no-int-to-ptr) */
    return contents != NULL ? memcpy(memory, contents, bytes) : memory;
}

void device_read(void *memory, size_t bytes, void *contents) { memcpy(contents, memory, bytes); }
void device_free(void *memory) { CHECK(cuMemFreeAsync((CUdeviceptr)memory, NULL) == CUDA_SUCCESS); }
void device_wait(int stream) { (void)stream; }
size_t device_room(void) { return 0; }
