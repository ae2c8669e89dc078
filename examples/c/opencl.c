/* Pools one box of an 8x8 map into 2x2 bins, in an OpenCL queue, and reads the kernel's time. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <roikit.h>
#include <stdio.h>

int main(void) {
    float pixels[8][8];
    for (int y = 0; y < 8; y++) {
        for (int x = 0; x < 8; x++) {
            pixels[y][x] = (float)(10 * y + x);
        }
    }
    float box[5] = {0, 1, 1, 3, 3}; /* image, x1, y1, x2, y2 */
    float bins[4];
    cl_platform_id platform = NULL;
    cl_device_id device = NULL;
    if (clGetPlatformIDs(1, &platform, NULL) ||
        clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL)) {
        (void)fprintf(stderr, "no OpenCL device\n");
        return 1;
    }
    cl_context cl = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueue(cl, device, CL_QUEUE_PROFILING_ENABLE, NULL);
    cl_mem buffers[] = {clCreateBuffer(cl, CL_MEM_COPY_HOST_PTR, sizeof pixels, pixels, NULL),
                        clCreateBuffer(cl, CL_MEM_COPY_HOST_PTR, sizeof box, box, NULL),
                        clCreateBuffer(cl, CL_MEM_WRITE_ONLY, sizeof bins, NULL, NULL)};

    roikit_tensor map = roikit_dense(buffers[0], ROIKIT_FLOAT32, 4, (int64_t[]){1, 1, 8, 8});
    roikit_tensor boxes = roikit_dense(buffers[1], ROIKIT_FLOAT32, 2, (int64_t[]){1, 5});
    roikit_tensor patches = roikit_dense(buffers[2], ROIKIT_FLOAT32, 4, (int64_t[]){1, 1, 2, 2});
    roikit_operands operands = {sizeof operands, .levels = 1, .maps = &map, .boxes = &boxes,
                                .patches = &patches};
    cl_event events[2];
    roikit_context context = {sizeof context, ROIKIT_OPENCL, .stream = queue,
                              .events = (void **)events};
    roikit_align_params align;
    roikit_init(&align.op, sizeof align, ROIKIT_ROI_ALIGN, ROIKIT_TORCHVISION, ROIKIT_AVG,
                ROIKIT_SHIFT_AFTER_SCALE);
    roikit_status status = roikit_run(ROIKIT_FORWARD, &align.op, &operands, &context);
    if (status.code != ROIKIT_OK) {
        (void)fprintf(stderr, "%s\n", status.message);
        return 1;
    }

    clEnqueueReadBuffer(queue, buffers[2], CL_TRUE, 0, sizeof bins, bins, 0, NULL, NULL);
    printf("%g %g %g %g\n", bins[0], bins[1], bins[2], bins[3]); /* 11 12 21 22 */
    cl_ulong times[2];
    for (int i = 0; i < 2; i++) {
        cl_profiling_info moment = i == 0 ? CL_PROFILING_COMMAND_START : CL_PROFILING_COMMAND_END;
        clGetEventProfilingInfo(events[i], moment, sizeof *times, &times[i], NULL);
        clReleaseEvent(events[i]);
    }
    printf("%g us\n", (double)(times[1] - times[0]) / 1000);
    for (int i = 0; i < 3; i++) {
        clReleaseMemObject(buffers[i]);
    }
    clReleaseCommandQueue(queue);
    clReleaseContext(cl);
}
