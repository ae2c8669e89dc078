#include "opencl_device.h"

#include "support/check.h"

cl_device_id opencl_device;
cl_context opencl_context;
static cl_command_queue queues[STREAMS];

static void open_device(void) {
    need_device(ROIKIT_OPENCL, "opencl");
    cl_platform_id platforms[16];
    cl_uint count = 0;
    CHECK(clGetPlatformIDs(COUNT(platforms), platforms, &count) == CL_SUCCESS && count > 0);
    for (cl_uint i = 0; opencl_device == NULL && i < 2 * count; i++) {
        cl_device_type kinds = i < count ? CL_DEVICE_TYPE_GPU : CL_DEVICE_TYPE_ALL;
        clGetDeviceIDs(platforms[i % count], kinds, 1, &opencl_device, NULL);
    }
    opencl_context = clCreateContext(NULL, 1, &opencl_device, NULL, NULL, NULL);
    for (int i = 0; i < STREAMS; i++) {
        queues[i] =
            clCreateCommandQueue(opencl_context, opencl_device, CL_QUEUE_PROFILING_ENABLE, NULL);
        CHECK(queues[i] != NULL);
    }
}

roikit_context device_context(int stream) {
    if (opencl_context == NULL) {
        open_device();
    }
    return (roikit_context){sizeof(roikit_context), ROIKIT_OPENCL, .stream = queues[stream]};
}

void *device_allocate(size_t bytes, const void *contents) {
    cl_mem_flags flags = contents != NULL ? CL_MEM_COPY_HOST_PTR : 0;
    cl_mem memory = clCreateBuffer(opencl_context, flags, bytes, (void *)contents, NULL);
    CHECK(memory != NULL);
    return memory;
}

void device_read(void *memory, size_t bytes, void *contents) {
    CHECK(clEnqueueReadBuffer(queues[0], memory, CL_TRUE, 0, bytes, contents, 0, NULL, NULL) ==
          CL_SUCCESS);
}

size_t device_room(void) {
    cl_ulong room = 0;
    CHECK(clGetDeviceInfo(opencl_device, CL_DEVICE_MAX_MEM_ALLOC_SIZE, sizeof room, &room, NULL) ==
          CL_SUCCESS);
    return room;
}

void device_free(void *memory) { CHECK(clReleaseMemObject(memory) == CL_SUCCESS); }

void device_wait(int stream) { CHECK(clFinish(queues[stream]) == CL_SUCCESS); }
