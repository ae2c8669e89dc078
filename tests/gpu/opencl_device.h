#ifndef TESTS_OPENCL_DEVICE_H
#define TESTS_OPENCL_DEVICE_H

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include "device.h"

/* Set once device_context has been called. */
extern cl_device_id opencl_device;
extern cl_context opencl_context;

#endif
