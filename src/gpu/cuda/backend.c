/* The CUDA back end, over the driver API. */
#include <cuda.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "core/backend.h"
#include "core/status.h"
#include "gpu/embedded.h"
#include "gpu/queue.h"
#include "gpu/symbols.h"

RK_EMBED(rk_cuda_float32, ".rodata.rk_cuda", RK_GENERATED "/float32.fatbin");
RK_EMBED(rk_cuda_float64, ".rodata.rk_cuda", RK_GENERATED "/float64.fatbin");

/* Every driver for CUDA 12 has these. */
/* clang-format off */
#define DRIVER_FUNCTIONS(X)                                                                        \
    X(cuInit) X(cuGetErrorString) X(cuDeviceGetCount) X(cuDeviceGet) X(cuDeviceGetName)            \
    X(cuDeviceGetAttribute) X(cuDevicePrimaryCtxRetain) X(cuCtxGetDevice) X(cuCtxPushCurrent)      \
    X(cuCtxPopCurrent) X(cuLibraryLoadData) X(cuLibraryGetKernel) X(cuLaunchKernel)                \
    X(cuMemPoolCreate) X(cuMemPoolSetAttribute) X(cuMemAllocFromPoolAsync) X(cuMemFreeAsync)       \
    X(cuThreadExchangeStreamCaptureMode)
/* clang-format on */

/* What the library's own workspaces may hold on to between calls. */
enum { KEPT_BYTES = 256 << 20 };

typedef struct {
    CUdevice handle;
    int processors;
    _Atomic(CUcontext) primary_context;
    _Atomic(CUmemoryPool) pool;
} device_state;

static struct { DRIVER_FUNCTIONS(RK_SYMBOL_FIELD) } driver;

static pthread_once_t once = PTHREAD_ONCE_INIT;
static roikit_status opening;
static int device_total;
static device_state *devices;

/* Guards the first making of each library, context and pool. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static CUlibrary libraries[RK_FLAVOURS];
static _Atomic(CUkernel) kernels[RK_FLAVOURS][RK_KERNEL_COUNT];

static bool check(CUresult result, const char *doing, roikit_status *status) {
    if (result == CUDA_SUCCESS) {
        return true;
    }
    const char *reason = NULL;
    driver.cuGetErrorString(result, &reason);
    bool lacks_code = result == CUDA_ERROR_NO_BINARY_FOR_GPU ||
                      result == CUDA_ERROR_INVALID_IMAGE ||
                      result == CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
    return rk_fail(status, lacks_code ? ROIKIT_UNAVAILABLE : ROIKIT_DEVICE_ERROR,
                   "CUDA failed %s: %s (error %d)%s", doing, reason != NULL ? reason : "unknown",
                   (int)result,
                   lacks_code ? "; this build needs a card of " RK_CUDA_TARGETS
                                " or later, and a driver for CUDA " RK_CUDA_MAJOR
                              : "");
}

static bool list_devices(roikit_status *status) {
    int count = 0;
    if (!check(driver.cuInit(0), "to start", status) ||
        !check(driver.cuDeviceGetCount(&count), "to count its devices", status)) {
        return false;
    }
    devices = calloc((size_t)count + 1, sizeof *devices);
    for (int i = 0; devices != NULL && i < count; i++) {
        if (!check(driver.cuDeviceGet(&devices[i].handle, i), "to find a device", status) ||
            !check(driver.cuDeviceGetAttribute(&devices[i].processors,
                                               CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
                                               devices[i].handle),
                   "to describe a device", status)) {
            return false;
        }
    }
    device_total = devices != NULL ? count : 0;
    return devices != NULL ||
           rk_fail(status, ROIKIT_NO_MEMORY, "no memory for the list of devices");
}

static void open_driver(void) {
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
#define FIND(name) &&RK_FIND_SYMBOL(driver, library, name)
    if (!(library != NULL DRIVER_FUNCTIONS(FIND))) {
        rk_fail(&opening, ROIKIT_UNAVAILABLE,
                "no CUDA driver: install NVIDIA's driver (libcuda.so.1) for CUDA " RK_CUDA_MAJOR
                " or later");
    } else if (!list_devices(&opening)) {
        opening.code = ROIKIT_UNAVAILABLE;
    }
}

static int device_count(void) {
    pthread_once(&once, open_driver);
    return device_total;
}

static device_state *find_device(int device, roikit_status *status) {
    if (device >= 0 && device < device_count()) {
        return &devices[device];
    }
    if (device_count() == 0 && opening.code != ROIKIT_OK) {
        rk_fail(status, opening.code, "%s", opening.message);
    } else {
        rk_fail(status, ROIKIT_UNAVAILABLE, "device: there is no CUDA device %d among %d", device,
                device_total);
    }
    return NULL;
}

static bool device_name(int device, char *name, size_t capacity, roikit_status *status) {
    const device_state *found = find_device(device, status);
    int room = capacity < INT32_MAX ? (int)capacity : INT32_MAX;
    bool is_named = found != NULL && check(driver.cuDeviceGetName(name, room, found->handle),
                                           "to name a device", status);
    if (is_named) {
        name[room - 1] = '\0';
    }
    return is_named;
}

/* One-time set-up is no part of any graph that this thread may be capturing. */
static CUstreamCaptureMode begin_setup(void) {
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    pthread_mutex_lock(&lock);
    driver.cuThreadExchangeStreamCaptureMode(&mode);
    return mode;
}

static void end_setup(CUstreamCaptureMode mode) {
    driver.cuThreadExchangeStreamCaptureMode(&mode);
    pthread_mutex_unlock(&lock);
}

typedef struct {
    rk_queue queue;
    CUstream stream;
} stream_queue;

static bool load(rk_queue *queue, rk_launch *launch, roikit_status *status) {
    (void)queue;
    launch->threads = RK_MAX_THREADS;
    if (kernels[launch->flavour][launch->kernel] != NULL) {
        return true;
    }
    CUstreamCaptureMode mode = begin_setup();
    CUlibrary *library = &libraries[launch->flavour];
    const char *code = launch->flavour == RK_FOR_FLOAT64 ? rk_cuda_float64 : rk_cuda_float32;
    CUkernel kernel = NULL;
    bool is_loaded =
        (*library != NULL ||
         check(driver.cuLibraryLoadData(library, code, NULL, NULL, 0, NULL, NULL, 0),
               "to load the kernels", status)) &&
        check(driver.cuLibraryGetKernel(&kernel, *library, rk_kernels[launch->kernel].cuda_name),
              "to load a kernel", status);
    if (is_loaded) {
        kernels[launch->flavour][launch->kernel] = kernel;
    }
    end_setup(mode);
    return is_loaded;
}

static bool enqueue(rk_queue *queue, const rk_launch *launch, roikit_status *status) {
    void *arguments[] = {(void *)&launch->call, (void *)&launch->handles};
    CUkernel kernel = kernels[launch->flavour][launch->kernel];
    return check(driver.cuLaunchKernel((CUfunction)kernel, (unsigned)launch->blocks, 1, 1,
                                       launch->threads, 1, 1, launch->shared_bytes,
                                       ((stream_queue *)queue)->stream, arguments, NULL),
                 "to launch a kernel", status);
}

/* A pool of the library's own: the device's default one gives all its memory back at each wait. */
static bool make_pool(device_state *device, roikit_status *status) {
    CUstreamCaptureMode mode = begin_setup();
    CUmemPoolProps properties = {
        .allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
        .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = (int)(device - devices)}};
    CUmemoryPool pool = device->pool;
    if (pool == NULL && check(driver.cuMemPoolCreate(&pool, &properties),
                              "to make a memory pool; give the call a workspace", status)) {
        cuuint64_t kept = KEPT_BYTES;
        driver.cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &kept);
        device->pool = pool;
    }
    end_setup(mode);
    return device->pool != NULL;
}

static bool allocate(device_state *device, size_t bytes, CUstream stream, CUdeviceptr *memory,
                     roikit_status *status) {
    if (device->pool == NULL && !make_pool(device, status)) {
        return false;
    }
    CUresult result = driver.cuMemAllocFromPoolAsync(memory, bytes, device->pool, stream);
    return result == CUDA_ERROR_OUT_OF_MEMORY
               ? rk_fail(status, ROIKIT_NO_MEMORY,
                         "the CUDA device has no room for a workspace of %zu bytes", bytes)
               : check(result, "to allocate a workspace", status);
}

static bool push_primary_context(device_state *device, roikit_status *status) {
    if (device->primary_context == NULL) {
        CUstreamCaptureMode mode = begin_setup();
        CUcontext context = device->primary_context;
        if (context == NULL && check(driver.cuDevicePrimaryCtxRetain(&context, device->handle),
                                     "to open the device", status)) {
            device->primary_context = context;
        }
        end_setup(mode);
    }
    return device->primary_context != NULL &&
           check(driver.cuCtxPushCurrent(device->primary_context), "to select the device", status);
}

static bool has_images(const rk_job *job) {
    return job->maps->is_image || job->map_grads->is_image || job->patches.is_image ||
           job->boxes.is_image;
}

static bool workspace_size(const rk_job *job, const roikit_context *context, size_t *bytes,
                           roikit_status *status) {
    (void)context;
    if (has_images(job)) {
        return rk_fail(status, ROIKIT_BAD_VALUE, "storage: only OpenCL takes an image2d");
    }
    size_t used = rk_gpu_workspace_size(job);
    *bytes = used > 0 ? used + RK_WORKSPACE_HEAD : 0; /* with room to align it */
    return true;
}

static bool run_in_context(const rk_job *job, const roikit_context *context, device_state *device,
                           size_t bytes, roikit_status *status) {
    CUdeviceptr own = 0;
    if (bytes > 0 && context->workspace == NULL &&
        !allocate(device, bytes, context->stream, &own, status)) {
        return false;
    }
    uintptr_t start = own != 0 ? own : (uintptr_t)context->workspace;
    start += -start % RK_WORKSPACE_HEAD;
    stream_queue queue = {{.load = load,
                           .launch = enqueue,
                           .slots = RK_SLOTS,
                           .shared_bytes = RK_MOST_SHARED_BYTES,
                           .processors = device->processors,
                           .most_blocks = INT32_MAX,
                           .has_addresses = true,
                           .workspace = (void *)start, /* NOLINT(performance-no-int-to-ptr) */
                           .bad_row = context->bad_row},
                          context->stream};
    bool is_queued = rk_gpu_run(job, &queue.queue, status);
    CUresult freed = own != 0 ? driver.cuMemFreeAsync(own, context->stream) : CUDA_SUCCESS;
    return is_queued && check(freed, "to free a workspace", status);
}

static bool run(const rk_job *job, const roikit_context *context, roikit_status *status) {
    size_t bytes = 0;
    device_state *device = find_device(context->device, status);
    if (device == NULL || !workspace_size(job, context, &bytes, status) ||
        !rk_gpu_check_workspace(context, bytes, status)) {
        return false;
    }
    /* The caller's context serves if it is on the device. */
    CUdevice current = 0;
    if (driver.cuCtxGetDevice(&current) == CUDA_SUCCESS && current == device->handle) {
        return run_in_context(job, context, device, bytes, status);
    }
    if (!push_primary_context(device, status)) {
        return false;
    }
    bool is_queued = run_in_context(job, context, device, bytes, status);
    CUcontext popped = NULL;
    driver.cuCtxPopCurrent(&popped);
    return is_queued;
}

const rk_backend rk_cuda_backend = {device_count, device_name, workspace_size, run};
