#include "gpu/opencl/api.h"

#include <pthread.h>

#include "core/status.h"

enum { MOST_PLATFORMS = 16, MOST_DEVICES = 64 };

rk_opencl_api rk_cl;

static pthread_once_t once = PTHREAD_ONCE_INIT;
static bool has_loader, is_forked;
static cl_device_id devices[MOST_DEVICES];
static int device_total;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static cl_command_queue own_queues[MOST_DEVICES];

/* A driver's threads do not survive a fork, so a call in the child would wait for ever. */
static void note_fork(void) { is_forked = true; }

static void list_devices(cl_platform_id platform, cl_device_type kinds) {
    cl_uint room = MOST_DEVICES - device_total;
    cl_uint count = 0;
    if (room > 0 &&
        rk_cl.clGetDeviceIDs(platform, kinds, room, devices + device_total, &count) == CL_SUCCESS) {
        for (cl_uint i = 0, first = device_total; i < count && i < room; i++) {
            bool is_listed = false;
            for (cl_uint earlier = 0; earlier < first; earlier++) {
                is_listed |= devices[earlier] == devices[first + i];
            }
            devices[device_total] = devices[first + i];
            device_total += !is_listed;
        }
    }
}

static void open_loader(void) {
    void *library = dlopen("libOpenCL.so.1", RTLD_NOW | RTLD_LOCAL);
    library = library != NULL ? library : dlopen("libOpenCL.so", RTLD_NOW | RTLD_LOCAL);
#define FIND(name) &&RK_FIND_SYMBOL(rk_cl, library, name)
    has_loader = library != NULL RK_OPENCL_FUNCTIONS(FIND);
    cl_platform_id platforms[MOST_PLATFORMS];
    cl_uint count = 0;
    if (!has_loader || rk_cl.clGetPlatformIDs(MOST_PLATFORMS, platforms, &count) != CL_SUCCESS) {
        return;
    }
    pthread_atfork(NULL, NULL, note_fork);
    /* GPUs come first, so that device 0 is one if there is one. */
    for (int round = 0; round < 2; round++) {
        for (cl_uint i = 0; i < count && i < MOST_PLATFORMS; i++) {
            list_devices(platforms[i], round == 0 ? CL_DEVICE_TYPE_GPU : CL_DEVICE_TYPE_ALL);
        }
    }
}

int rk_cl_device_count(void) {
    pthread_once(&once, open_loader);
    return is_forked ? 0 : device_total;
}

bool rk_cl_find_device(int index, cl_device_id *device, roikit_status *status) {
    int count = rk_cl_device_count();
    if (index >= 0 && index < count) {
        *device = devices[index];
        return true;
    }
    if (is_forked) {
        return rk_fail(status, ROIKIT_UNAVAILABLE,
                       "OpenCL was started before a fork, and works only in the parent process");
    }
    if (count == 0) {
        return rk_fail(status, ROIKIT_UNAVAILABLE,
                       "no OpenCL device: install %sthe device's driver, or PoCL (pocl-opencl-icd) "
                       "to run on the CPU",
                       has_loader ? "" : "the loader (ocl-icd-libopencl1) and ");
    }
    return rk_fail(status, ROIKIT_UNAVAILABLE, "device: there is no OpenCL device %d among %d",
                   index, count);
}

bool rk_cl_own_queue(int index, cl_command_queue *queue, roikit_status *status) {
    cl_int error = CL_SUCCESS;
    pthread_mutex_lock(&lock);
    if (own_queues[index] == NULL) {
        cl_context context = rk_cl.clCreateContext(NULL, 1, &devices[index], NULL, NULL, &error);
        if (error == CL_SUCCESS) {
            own_queues[index] = rk_cl.clCreateCommandQueue(context, devices[index],
                                                           CL_QUEUE_PROFILING_ENABLE, &error);
        }
        if (context != NULL && error != CL_SUCCESS) {
            rk_cl.clReleaseContext(context);
        }
    }
    *queue = own_queues[index];
    pthread_mutex_unlock(&lock);
    return rk_cl_check(error, "to open the device", status);
}

bool rk_cl_is_out_of_memory(cl_int error) {
    return error == CL_MEM_OBJECT_ALLOCATION_FAILURE || error == CL_OUT_OF_HOST_MEMORY ||
           error == CL_OUT_OF_RESOURCES || error == CL_INVALID_BUFFER_SIZE;
}

bool rk_cl_check(cl_int error, const char *doing, roikit_status *status) {
    return error == CL_SUCCESS ||
           rk_fail(status, ROIKIT_DEVICE_ERROR, "OpenCL failed %s: %serror %d", doing,
                   rk_cl_is_out_of_memory(error) ? "out of memory or resources, " : "", (int)error);
}
