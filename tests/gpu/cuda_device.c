#include <cuda_runtime_api.h>

#include "device.h"
#include "support/check.h"

static cudaStream_t streams[STREAMS];

roikit_context device_context(int stream) {
    if (streams[0] == NULL) {
        need_device(ROIKIT_CUDA, "cuda");
        for (int i = 0; i < STREAMS; i++) {
            CHECK(cudaStreamCreateWithFlags(&streams[i], cudaStreamNonBlocking) == cudaSuccess);
        }
    }
    return (roikit_context){sizeof(roikit_context), ROIKIT_CUDA, .stream = streams[stream]};
}

static void copy(void *to, const void *from, size_t bytes) {
    CHECK(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, streams[0]) == cudaSuccess);
    device_wait(0);
}

void *device_allocate(size_t bytes, const void *contents) {
    void *memory = NULL;
    CHECK(cudaMalloc(&memory, bytes) == cudaSuccess);
    if (contents != NULL) {
        copy(memory, contents, bytes);
    }
    return memory;
}

void device_read(void *memory, size_t bytes, void *contents) { copy(contents, memory, bytes); }

size_t device_room(void) {
    size_t room = 0;
    size_t total = 0;
    CHECK(cudaMemGetInfo(&room, &total) == cudaSuccess);
    return room;
}

void device_free(void *memory) { CHECK(cudaFree(memory) == cudaSuccess); }

void device_wait(int stream) {
    cudaError_t error = cudaStreamSynchronize(streams[stream]);
    CHECK_THAT(error == cudaSuccess, "%s", cudaGetErrorString(error));
}
