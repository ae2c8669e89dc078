#include "gpu/opencl/launcher.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/status.h"
#include "gpu/embedded.h"

RK_EMBED(rk_opencl_source, ".rodata.rk_opencl", RK_GENERATED "/kernels.cl");

typedef struct {
    cl_kernel kernel;
    int threads;
} built_kernel;

/* A device in a context. It holds the context for good, so that the handle stays its own. */
typedef struct rk_cl_target {
    struct rk_cl_target *next;
    cl_context context;
    cl_device_id device;
    rk_queue limits;
    size_t most_threads;
    cl_ulong memory_bytes;
    bool has_float64, rounds_division;
    pthread_mutex_t building;  /* guards `built` */
    pthread_mutex_t launching; /* a kernel holds its arguments until it is queued */
    built_kernel built[RK_FLAVOURS][RK_KERNEL_COUNT];
} target;

static pthread_mutex_t targets_lock = PTHREAD_MUTEX_INITIALIZER;
static target *targets;

/* The arguments after the call: shared memory, the buffers and the slots' memory. */
enum { HANDLE_BYTES = (1 + RK_BUFFERS + RK_OPENCL_SLOTS) * sizeof(cl_ulong) };

_Static_assert(offsetof(rk_call, slot) + 3 * sizeof(rk_slot) + HANDLE_BYTES <= 1024,
               "three levels fit in the arguments that OpenCL promises");

static size_t call_bytes(int slots) { return offsetof(rk_call, slot) + slots * sizeof(rk_slot); }

static bool build_program(const target *on, const rk_launch *launch, cl_program *program,
                          roikit_status *status) {
    static const char *const flavours[] = {"", "-DRK_FLOAT64", "-DRK_IMAGE_MAPS",
                                           "-DRK_IMAGE_RESULT"};
    const rk_kernel *kernel = &rk_kernels[launch->kernel];
    char options[512];
    (void)snprintf(options, sizeof options,
                   "-cl-std=CL1.2 -w -DRK_BODY=rk_%s -DRK_TYPE=%d -DRK_PACKED=%d -DRK_WIDTH=%d "
                   "-DRK_SLOTS=%d %s %s %s %s",
                   kernel->body, on->limits.is_cpu ? RK_ANY : kernel->type, kernel->is_packed,
                   kernel->width, on->limits.slots, flavours[launch->flavour],
                   on->has_float64 ? "" : "-DRK_NO_FLOAT64", on->limits.is_cpu ? "-DRK_ON_CPU" : "",
                   on->rounds_division ? "-cl-fp32-correctly-rounded-divide-sqrt" : "");
    const char *source = rk_opencl_source;
    cl_int error = CL_SUCCESS;
    *program = rk_cl.clCreateProgramWithSource(on->context, 1, &source, NULL, &error);
    if (!rk_cl_check(error, "to take a program", status)) {
        return false;
    }
    error = rk_cl.clBuildProgram(*program, 1, &on->device, options, NULL, NULL);
    if (error == CL_SUCCESS) {
        return true;
    }
    size_t length = 0;
    rk_cl.clGetProgramBuildInfo(*program, on->device, CL_PROGRAM_BUILD_LOG, 0, NULL, &length);
    char *log = calloc(length + 1, 1);
    if (log != NULL) {
        rk_cl.clGetProgramBuildInfo(*program, on->device, CL_PROGRAM_BUILD_LOG, length, log, NULL);
    }
    rk_fail(status, ROIKIT_DEVICE_ERROR, "OpenCL failed to build %s (error %d): %s", kernel->body,
            (int)error, log != NULL ? log : "");
    free(log);
    rk_cl.clReleaseProgram(*program);
    return false;
}

static bool build_kernel(const target *on, const rk_launch *launch, built_kernel *built,
                         roikit_status *status) {
    cl_program program = NULL;
    if (!build_program(on, launch, &program, status)) {
        return false;
    }
    cl_int error = CL_SUCCESS;
    cl_kernel kernel = rk_cl.clCreateKernel(program, "roikit", &error);
    rk_cl.clReleaseProgram(program);
    if (!rk_cl_check(error, "to make a kernel", status)) {
        return false;
    }
    size_t most = 0;
    error = rk_cl.clGetKernelWorkGroupInfo(kernel, on->device, CL_KERNEL_WORK_GROUP_SIZE,
                                           sizeof most, &most, NULL);
    int threads = RK_MAX_THREADS;
    while ((size_t)threads > most || (size_t)threads > on->most_threads) {
        threads /= 2;
    }
    if (!rk_cl_check(error, "to describe a kernel", status) ||
        (threads < RK_LEAST_THREADS &&
         !rk_fail(status, ROIKIT_DEVICE_ERROR, "the OpenCL device cannot run work-groups of %d",
                  RK_LEAST_THREADS))) {
        rk_cl.clReleaseKernel(kernel);
        return false;
    }
    *built = (built_kernel){kernel, threads};
    return true;
}

static bool load(rk_queue *queue, rk_launch *launch, roikit_status *status) {
    target *on = ((rk_cl_queue *)queue)->target;
    /* A CPU takes seconds over each kernel, so there one serves every type. */
    const rk_kernel *chosen = &rk_kernels[launch->kernel];
    for (int i = launch->kernel; queue->is_cpu && i >= 0; i--) {
        if (rk_kernels[i].is_packed == chosen->is_packed &&
            strcmp(rk_kernels[i].body, chosen->body) == 0) {
            launch->kernel = i;
        }
    }
    built_kernel *built = &on->built[launch->flavour][launch->kernel];
    pthread_mutex_lock(&on->building);
    bool is_built = built->kernel != NULL || build_kernel(on, launch, built, status);
    launch->threads = built->threads;
    pthread_mutex_unlock(&on->building);
    return is_built;
}

/* The arguments that kernels.cl takes for the slots, and their count. */
static int slot_arguments(const rk_launch *launch, void *arguments[RK_OPENCL_SLOTS]) {
    void *const *handle = launch->handles.slot;
    const rk_slot *slot = launch->call.slot;
    if (launch->flavour == RK_FOR_IMAGE_RESULT) {
        arguments[0] = handle[0];
        return 1;
    }
    if (launch->flavour == RK_FOR_IMAGES) {
        arguments[0] = handle[slot[0].layout.is_image ? 0 : 1];
        arguments[1] = handle[slot[1].layout.is_image ? 1 : 0];
        arguments[2] = slot[0].layout.is_image ? NULL : handle[0];
        return 3;
    }
    for (int i = 0; i < RK_OPENCL_SLOTS; i++) {
        arguments[i] = slot[i].layout.is_image ? NULL : handle[i];
    }
    return RK_OPENCL_SLOTS;
}

static cl_int set_arguments(cl_kernel kernel, const rk_launch *launch, int slots) {
    cl_uint next = 0;
    cl_int error = rk_cl.clSetKernelArg(kernel, next++, call_bytes(slots), &launch->call);
    size_t shared_bytes = ((size_t)launch->shared_bytes + 15) / 16 * 16;
    error = error != CL_SUCCESS ? error : rk_cl.clSetKernelArg(kernel, next++, shared_bytes, NULL);
    void *maps[RK_OPENCL_SLOTS];
    int count = RK_BUFFERS + slot_arguments(launch, maps);
    for (int i = 0; error == CL_SUCCESS && i < count; i++) {
        cl_mem memory = i < RK_BUFFERS ? launch->handles.buffer[i] : maps[i - RK_BUFFERS];
        error = rk_cl.clSetKernelArg(kernel, next++, sizeof(cl_mem), &memory);
    }
    return error;
}

static void keep_event(cl_event *events, cl_event latest) {
    if (events[0] == NULL) {
        rk_cl.clRetainEvent(latest);
        events[0] = latest;
    } else {
        rk_cl.clReleaseEvent(events[1]);
    }
    events[1] = latest;
}

static bool enqueue(rk_queue *base, const rk_launch *launch, roikit_status *status) {
    rk_cl_queue *queue = (rk_cl_queue *)base;
    cl_kernel kernel = queue->target->built[launch->flavour][launch->kernel].kernel;
    size_t threads = launch->threads;
    size_t all_threads = threads * launch->blocks;
    cl_event event = NULL;
    pthread_mutex_lock(&queue->target->launching);
    cl_int error = set_arguments(kernel, launch, base->slots);
    if (error == CL_SUCCESS) {
        error = rk_cl.clEnqueueNDRangeKernel(queue->handle, kernel, 1, NULL, &all_threads, &threads,
                                             0, NULL, queue->events != NULL ? &event : NULL);
    }
    pthread_mutex_unlock(&queue->target->launching);
    if (error == CL_SUCCESS && queue->events != NULL) {
        keep_event(queue->events, event);
    }
    return rk_cl_check(error, "to launch a kernel", status);
}

static bool describe(target *on, roikit_status *status) {
    cl_device_type type = 0;
    cl_uint processors = 0;
    cl_ulong shared_bytes = 0;
    size_t argument_bytes = 0;
    size_t sides[16] = {0};
    cl_device_fp_config single = 0;
    cl_device_fp_config wide = 0;
    const struct {
        cl_device_info name;
        size_t size;
        void *value;
    } questions[] = {{CL_DEVICE_TYPE, sizeof type, &type},
                     {CL_DEVICE_MAX_COMPUTE_UNITS, sizeof processors, &processors},
                     {CL_DEVICE_GLOBAL_MEM_SIZE, sizeof on->memory_bytes, &on->memory_bytes},
                     {CL_DEVICE_LOCAL_MEM_SIZE, sizeof shared_bytes, &shared_bytes},
                     {CL_DEVICE_MAX_PARAMETER_SIZE, sizeof argument_bytes, &argument_bytes},
                     {CL_DEVICE_MAX_WORK_ITEM_SIZES, sizeof sides, sides},
                     {CL_DEVICE_SINGLE_FP_CONFIG, sizeof single, &single},
                     {CL_DEVICE_DOUBLE_FP_CONFIG, sizeof wide, &wide}};
    for (size_t i = 0; i < sizeof questions / sizeof *questions; i++) {
        if (!rk_cl_check(rk_cl.clGetDeviceInfo(on->device, questions[i].name, questions[i].size,
                                               questions[i].value, NULL),
                         "to describe the device", status)) {
            return false;
        }
    }
    int slots = RK_OPENCL_SLOTS;
    while (slots > 0 && call_bytes(slots) + HANDLE_BYTES > argument_bytes) {
        slots--;
    }
    if (slots < 2 || shared_bytes < RK_LEAST_SHARED_BYTES) {
        return rk_fail(status, ROIKIT_UNAVAILABLE,
                       "the OpenCL device has under 32 KB of local memory or 1 KB of arguments, "
                       "which the full profile of OpenCL 1.2 promises");
    }
    shared_bytes = shared_bytes < RK_MOST_SHARED_BYTES ? shared_bytes : RK_MOST_SHARED_BYTES;
    on->limits = (rk_queue){.load = load,
                            .launch = enqueue,
                            .slots = slots,
                            .shared_bytes = (int)shared_bytes - RK_DRIVER_BYTES,
                            .processors = rk_max((int)processors, 1),
                            .most_blocks = INT32_MAX / RK_MAX_THREADS,
                            .threads_vary = true,
                            .is_cpu = (type & CL_DEVICE_TYPE_GPU) == 0};
    on->most_threads = sides[0];
    on->has_float64 = wide != 0;
    on->rounds_division = (single & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0;
    return true;
}

static target *add_target(cl_context context, cl_device_id device, roikit_status *status) {
    target *added = calloc(1, sizeof *added);
    if (added == NULL) {
        rk_fail(status, ROIKIT_NO_MEMORY, "no memory for an OpenCL device's kernels");
        return NULL;
    }
    added->context = context;
    added->device = device;
    if (!describe(added, status)) {
        free(added);
        return NULL;
    }
    rk_cl.clRetainContext(context);
    pthread_mutex_init(&added->building, NULL);
    pthread_mutex_init(&added->launching, NULL);
    added->next = targets;
    targets = added;
    return added;
}

static target *find_target(cl_context context, cl_device_id device, roikit_status *status) {
    pthread_mutex_lock(&targets_lock);
    target *found = targets;
    while (found != NULL && (found->context != context || found->device != device)) {
        found = found->next;
    }
    found = found != NULL ? found : add_target(context, device, status);
    pthread_mutex_unlock(&targets_lock);
    return found;
}

static bool ask_queue(cl_command_queue queue, cl_command_queue_info name, size_t size, void *value,
                      roikit_status *status) {
    return rk_cl_check(rk_cl.clGetCommandQueueInfo(queue, name, size, value, NULL),
                       "to describe the queue", status);
}

bool rk_cl_open_queue(cl_command_queue handle, const rk_job *job, cl_event *events,
                      rk_cl_queue *queue, roikit_status *status) {
    cl_device_id device = NULL;
    cl_command_queue_properties properties = 0;
    *queue = (rk_cl_queue){.handle = handle, .events = events};
    if (!ask_queue(handle, CL_QUEUE_CONTEXT, sizeof(cl_context), &queue->context, status) ||
        !ask_queue(handle, CL_QUEUE_DEVICE, sizeof(cl_device_id), &device, status) ||
        !ask_queue(handle, CL_QUEUE_PROPERTIES, sizeof properties, &properties, status)) {
        return false;
    }
    if (properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE) {
        return rk_fail(status, ROIKIT_BAD_VALUE, "stream: the OpenCL queue has to run in order");
    }
    queue->target = find_target(queue->context, device, status);
    if (queue->target == NULL) {
        return false;
    }
    queue->queue = queue->target->limits;
    return !job->is_float64 || queue->target->has_float64 ||
           rk_fail(status, ROIKIT_BAD_TYPE, "maps: this OpenCL device has no float64");
}

bool rk_cl_allocate(const rk_cl_queue *queue, size_t bytes, void *contents, cl_mem *buffer,
                    roikit_status *status) {
    /* Some drivers accept any size here, and fail only once the buffer is used. */
    cl_int error = CL_INVALID_BUFFER_SIZE;
    if (bytes <= queue->target->memory_bytes) {
        cl_mem_flags flags = CL_MEM_READ_WRITE | (contents != NULL ? CL_MEM_COPY_HOST_PTR : 0);
        *buffer = rk_cl.clCreateBuffer(queue->context, flags, bytes, contents, &error);
    }
    return rk_cl_is_out_of_memory(error)
               ? rk_fail(status, ROIKIT_NO_MEMORY,
                         "the OpenCL device has no room for a buffer of %zu bytes", bytes)
               : rk_cl_check(error, "to make a buffer", status);
}
