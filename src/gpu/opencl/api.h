/* The OpenCL loader, opened on first use, and its devices. */
#ifndef RK_GPU_OPENCL_API_H
#define RK_GPU_OPENCL_API_H

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include "gpu/symbols.h"
#include "roikit.h"

/* clang-format off */
#define RK_OPENCL_FUNCTIONS(X)                                                                     \
    X(clGetPlatformIDs) X(clGetDeviceIDs) X(clGetDeviceInfo) X(clCreateContext)                    \
    X(clRetainContext) X(clReleaseContext) X(clCreateCommandQueue) X(clGetCommandQueueInfo)        \
    X(clFinish) X(clCreateProgramWithSource) X(clBuildProgram) X(clGetProgramBuildInfo)            \
    X(clReleaseProgram) X(clCreateKernel) X(clReleaseKernel) X(clGetKernelWorkGroupInfo)           \
    X(clSetKernelArg) X(clEnqueueNDRangeKernel) X(clCreateBuffer) X(clReleaseMemObject)            \
    X(clGetMemObjectInfo) X(clGetImageInfo) X(clEnqueueReadBuffer) X(clEnqueueMapBuffer)           \
    X(clEnqueueUnmapMemObject) X(clRetainEvent) X(clReleaseEvent)
/* clang-format on */

typedef struct {
    RK_OPENCL_FUNCTIONS(RK_SYMBOL_FIELD)
} rk_opencl_api;

extern rk_opencl_api rk_cl;

/* Either of these opens the loader, which everything else here needs. */
int rk_cl_device_count(void);
bool rk_cl_find_device(int index, cl_device_id *device, roikit_status *status);

/* The library's own queue on a device that rk_cl_find_device found. It records times. */
bool rk_cl_own_queue(int index, cl_command_queue *queue, roikit_status *status);

/* Fails with ROIKIT_DEVICE_ERROR, as in "OpenCL failed to ...". */
bool rk_cl_check(cl_int error, const char *doing, roikit_status *status);

bool rk_cl_is_out_of_memory(cl_int error);

#endif
