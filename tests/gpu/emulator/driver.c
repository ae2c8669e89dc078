/* The driver's functions that the library uses. A launch has run by the time that it returns. */
#include "driver.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "block.h"
#include "gpu/queue.h"

enum { PROCESSORS = 2, MEMORY_BYTES = 1 << 30 };

emulator_tally emulator;
static _Thread_local int contexts;

static CUresult outcome(void) {
    return ++emulator.calls == emulator.failing_call ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_SUCCESS;
}

/* Sets a function's result, unless it is this call's turn to fail. */
#define GIVE(result, value)                                                                        \
    (outcome() != CUDA_SUCCESS ? CUDA_ERROR_OUT_OF_MEMORY : (*(result) = (value), CUDA_SUCCESS))

// NOLINTBEGIN(*-inconsistent-declaration-parameter-name, misc-unused-parameters, *-no-int-to-ptr)
#pragma GCC diagnostic ignored "-Wunused-parameter"

CUresult cuInit(unsigned flags) { return outcome(); }
CUresult cuDeviceGetCount(int *count) { return GIVE(count, 1); }
CUresult cuDeviceGet(CUdevice *device, int ordinal) { return GIVE(device, ordinal); }
CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) { return CUDA_SUCCESS; }

CUresult cuGetErrorString(CUresult error, const char **words) {
    *words = "an emulated error";
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int room, CUdevice device) {
    (void)snprintf(name, room, "emulator");
    return outcome();
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
    return GIVE(value, PROCESSORS);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    return GIVE(context, (CUcontext)&emulator);
}

CUresult cuCtxGetDevice(CUdevice *device) {
    return contexts > 0 ? GIVE(device, 0) : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult cuCtxPushCurrent(CUcontext context) {
    CUresult result = GIVE(&contexts, contexts + 1);
    emulator.pushed_contexts += result == CUDA_SUCCESS;
    return result;
}

CUresult cuCtxPopCurrent(CUcontext *context) {
    contexts--;
    emulator.pushed_contexts--;
    return CUDA_SUCCESS;
}

/* ---- Memory ---- */

CUresult cuMemPoolCreate(CUmemoryPool *pool, const CUmemPoolProps *properties) {
    return GIVE(pool, (CUmemoryPool)&emulator);
}

CUresult cuMemPoolSetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void *value) {
    return outcome();
}

/* A page that holds the mapping's size, then dirty pages between two inaccessible ones. The block
 * touches either of those, at random. */
CUresult cuMemAllocFromPoolAsync(CUdeviceptr *memory, size_t bytes, CUmemoryPool pool,
                                 CUstream stream) {
    if (outcome() != CUDA_SUCCESS || bytes > MEMORY_BYTES) {
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    size_t page = sysconf(_SC_PAGESIZE);
    size_t usable = (bytes + page - 1) / page * page;
    char *mapping = mmap(NULL, usable + 3 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED || mprotect(mapping, page, PROT_READ | PROT_WRITE) != 0 ||
        mprotect(mapping + 2 * page, usable, PROT_READ | PROT_WRITE) != 0) {
        abort();
    }
    *(size_t *)mapping = usable + 3 * page;
    *memory = (CUdeviceptr)memset(mapping + 2 * page, -1, usable) + random() % 2 * (usable - bytes);
    emulator.live_blocks++;
    return CUDA_SUCCESS;
}

CUresult cuMemFreeAsync(CUdeviceptr memory, CUstream stream) {
    size_t page = sysconf(_SC_PAGESIZE);
    size_t *mapping = (size_t *)((memory / page - 2) * page);
    emulator.live_blocks--;
    return munmap(mapping, *mapping) == 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

/* ---- Kernels ---- */

/* A fatbin's header holds its size, which tells the library's two apart. */
static bool is_float64(const void *code) {
    char header[16];
    FILE *file = fopen(FLOAT64_FATBIN, "rb");
    if (file == NULL || fread(header, sizeof header, 1, file) != 1 || fclose(file) != 0) {
        abort();
    }
    return memcmp(code, header, sizeof header) == 0;
}

CUresult cuLibraryLoadData(CUlibrary *library, const void *code, CUjit_option *jit_options,
                           void **jit_values, unsigned jit_count, CUlibraryOption *options,
                           void **values, unsigned count) {
    void *module = dlopen(is_float64(code) ? FLOAT64_MODULE : FLOAT32_MODULE, RTLD_NOW);
    return module != NULL ? GIVE(library, module) : CUDA_ERROR_INVALID_IMAGE;
}

CUresult cuLibraryGetKernel(CUkernel *kernel, CUlibrary library, const char *name) {
    void *found = dlsym(library, name);
    return found != NULL ? GIVE(kernel, found) : CUDA_ERROR_NOT_FOUND;
}

static struct {
    pthread_mutex_t lock;
    void (*kernel)(rk_call, rk_handles);
    void **arguments;
} running = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void run_thread(void) {
    running.kernel(*(rk_call *)running.arguments[0], *(rk_handles *)running.arguments[1]);
}

/* Blocks and threads run in either order, at random, so that a race gives a wrong result. */
CUresult cuLaunchKernel(CUfunction kernel, unsigned blocks, unsigned grid_y, unsigned grid_z,
                        unsigned threads, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void **arguments, void **extra) {
    if (contexts == 0 || blocks == 0 || blocks > INT32_MAX || threads == 0 ||
        threads > RK_MAX_THREADS || shared_bytes > MOST_SHARED_BYTES) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    if (outcome() != CUDA_SUCCESS) {
        return CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES;
    }
    pthread_mutex_lock(&running.lock);
    running.kernel = (__typeof__(running.kernel))kernel;
    running.arguments = arguments;
    blockDim.x = threads;
    bool is_reversed = random() % 2;
    for (unsigned i = 0; i < blocks; i++) {
        blockIdx.x = is_reversed ? blocks - 1 - i : i;
        const char *fault = run_block(run_thread, shared_bytes, random() % 2);
        if (fault != NULL) {
            (void)fprintf(stderr, "%s, in block %u\n", fault, blockIdx.x);
            abort();
        }
    }
    pthread_mutex_unlock(&running.lock);
    return CUDA_SUCCESS;
}
// NOLINTEND(*-inconsistent-declaration-parameter-name, misc-unused-parameters, *-no-int-to-ptr)
