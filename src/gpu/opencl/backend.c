/* The OpenCL back end: calls on a caller's buffers and images, and calls on host memory. */
#include <stdio.h>
#include <string.h>

#include "core/backend.h"
#include "core/status.h"
#include "gpu/opencl/images.h"
#include "gpu/opencl/launcher.h"
#include "gpu/opencl/operands.h"

/* A copy of the job, whose operands may be pointed at other memory. */
typedef struct {
    rk_job job;
    rk_operand operands[RK_MOST_OPERANDS];
    int count;
    void *original[RK_MOST_OPERANDS]; /* what an operand that has been moved pointed at */
} moved_job;

static void copy_job(const rk_job *job, moved_job *moved) {
    moved->job = *job;
    moved->count = rk_list_operands(&moved->job, moved->operands);
    memset(moved->original, 0, sizeof moved->original);
}

static bool device_name(int device, char *name, size_t capacity, roikit_status *status) {
    cl_device_id found = NULL;
    char whole[1024] = "";
    bool is_named =
        rk_cl_find_device(device, &found, status) &&
        rk_cl_check(rk_cl.clGetDeviceInfo(found, CL_DEVICE_NAME, sizeof whole, whole, NULL),
                    "to name the device", status);
    (void)snprintf(name, capacity, "%s", whole);
    return is_named;
}

/* ---- A caller's buffers and images ---- */

/* Gives the size of a memory object of the given type in the queue's context. */
static bool measure(const rk_cl_queue *queue, cl_mem memory, cl_mem_object_type wanted,
                    const char *name, size_t *bytes, roikit_status *status) {
    cl_mem_object_type type = 0;
    cl_context context = NULL;
    rk_cl.clGetMemObjectInfo(memory, CL_MEM_TYPE, sizeof type, &type, NULL);
    rk_cl.clGetMemObjectInfo(memory, CL_MEM_CONTEXT, sizeof(cl_context), &context, NULL);
    rk_cl.clGetMemObjectInfo(memory, CL_MEM_SIZE, sizeof *bytes, bytes, NULL);
    return (type == wanted && context == queue->context) ||
           rk_fail(status, ROIKIT_BAD_VALUE, "%s: is not %s in the queue's context", name,
                   wanted == CL_MEM_OBJECT_BUFFER ? "a buffer" : "an image2d");
}

static bool check_image(const rk_cl_queue *queue, const rk_operand *operand,
                        roikit_status *status) {
    cl_mem image = *operand->data;
    size_t bytes = 0;
    if (!measure(queue, image, CL_MEM_OBJECT_IMAGE2D, operand->name, &bytes, status)) {
        return false;
    }
    cl_image_format format = {0};
    size_t width = 0;
    size_t height = 0;
    rk_cl.clGetImageInfo(image, CL_IMAGE_FORMAT, sizeof format, &format, NULL);
    rk_cl.clGetImageInfo(image, CL_IMAGE_WIDTH, sizeof width, &width, NULL);
    rk_cl.clGetImageInfo(image, CL_IMAGE_HEIGHT, sizeof height, &height, NULL);
    bool is_half = operand->dtype == ROIKIT_FLOAT16;
    if (format.image_channel_order != CL_RGBA ||
        format.image_channel_data_type != (is_half ? CL_HALF_FLOAT : CL_FLOAT)) {
        return rk_fail(status, ROIKIT_BAD_TYPE, "%s: is not an RGBA image of %s", operand->name,
                       is_half ? "half" : "float");
    }
    return ((int64_t)width >= operand->texels[0] && (int64_t)height >= operand->texels[1]) ||
           rk_fail(status, ROIKIT_BAD_VALUE, "%s: the image is %zux%zu, where %lldx%lld is needed",
                   operand->name, width, height, (long long)operand->texels[0],
                   (long long)operand->texels[1]);
}

/* Whether a buffer holds the bytes from offset + first to offset + end. */
static bool check_buffer(const rk_cl_queue *queue, cl_mem buffer, int64_t offset, int64_t first,
                         int64_t end, const char *name, roikit_status *status) {
    /* Unsigned, so that a wild offset wraps around and is refused. */
    uint64_t from = (uint64_t)offset + (uint64_t)first;
    uint64_t to = (uint64_t)offset + (uint64_t)end;
    size_t bytes = 0;
    return measure(queue, buffer, CL_MEM_OBJECT_BUFFER, name, &bytes, status) &&
           ((from <= to && to <= bytes) ||
            rk_fail(status, ROIKIT_BAD_VALUE, "%s: reaches outside its buffer of %zu bytes", name,
                    bytes));
}

static bool check_memory(const rk_cl_queue *queue, const moved_job *moved,
                         const roikit_context *context, size_t workspace_bytes,
                         roikit_status *status) {
    for (const rk_operand *operand = moved->operands; operand < moved->operands + moved->count;
         operand++) {
        if (*operand->is_image
                ? !check_image(queue, operand, status)
                : !check_buffer(queue, *operand->data, *operand->byte_offset, operand->first,
                                operand->end, operand->name, status)) {
            return false;
        }
    }
    const roikit_tensor *word = context->bad_row;
    return (word == NULL || check_buffer(queue, word->data, word->byte_offset, 0, sizeof(int32_t),
                                         "bad_row", status)) &&
           (context->workspace == NULL ||
            check_buffer(queue, context->workspace, 0, 0, (int64_t)workspace_bytes, "workspace",
                         status));
}

static bool run_on_device(rk_cl_queue *queue, const rk_job *job, const roikit_context *context,
                          roikit_status *status) {
    moved_job given;
    moved_job moved;
    copy_job(job, &given);
    copy_job(job, &moved);
    rk_staging staging;
    size_t bytes = rk_stage_images(&moved.job, &staging);
    cl_mem own = NULL;
    if (!rk_gpu_check_workspace(context, bytes, status) ||
        !check_memory(queue, &given, context, bytes, status) ||
        (bytes > 0 && context->workspace == NULL &&
         !rk_cl_allocate(queue, bytes, NULL, &own, status))) {
        return false;
    }
    queue->queue.workspace = own != NULL ? own : context->workspace;
    queue->queue.bad_row = context->bad_row;
    bool is_queued = rk_run_staged(&moved.job, &staging, &queue->queue, status);
    if (own != NULL) {
        rk_cl.clReleaseMemObject(own); /* which lasts until the commands that use it have run */
    }
    return is_queued;
}

/* ---- Host memory ---- */

static bool upload(const rk_cl_queue *queue, moved_job *moved, roikit_status *status) {
    for (int i = 0; i < moved->count; i++) {
        const rk_operand *operand = &moved->operands[i];
        char *origin = (char *)*operand->data + *operand->byte_offset;
        cl_mem buffer = NULL;
        if (!rk_cl_allocate(queue, operand->end - operand->first,
                            operand->is_written ? NULL : origin + operand->first, &buffer,
                            status)) {
            return false;
        }
        moved->original[i] = origin;
        *operand->data = buffer;
        *operand->byte_offset = -operand->first;
    }
    return true;
}

static bool download(const rk_cl_queue *queue, const rk_operand *operand, char *origin,
                     roikit_status *status) {
    cl_mem buffer = *operand->data;
    size_t bytes = operand->end - operand->first;
    cl_int error = CL_SUCCESS;
    if (rk_is_dense(operand)) {
        error = rk_cl.clEnqueueReadBuffer(queue->handle, buffer, CL_TRUE, 0, bytes,
                                          origin + operand->first, 0, NULL, NULL);
    } else {
        /* The memory between the elements is not this call's to write. */
        char *mapped = rk_cl.clEnqueueMapBuffer(queue->handle, buffer, CL_TRUE, CL_MAP_READ, 0,
                                                bytes, 0, NULL, NULL, &error);
        if (error == CL_SUCCESS) {
            rk_copy_elements(operand, origin, mapped - operand->first);
            error = rk_cl.clEnqueueUnmapMemObject(queue->handle, buffer, mapped, 0, NULL, NULL);
        }
    }
    return rk_cl_check(error, "to fetch a result", status);
}

static bool run_from_host(rk_cl_queue *queue, const rk_job *job, const roikit_context *context,
                          roikit_status *status) {
    const roikit_context plain = {0};
    moved_job moved;
    copy_job(job, &moved);
    bool is_done = rk_cpu_check_boxes(job, status) && upload(queue, &moved, status) &&
                   run_on_device(queue, &moved.job, &plain, status);
    for (int i = 0; is_done && i < moved.count; i++) {
        is_done = !moved.operands[i].is_written ||
                  download(queue, &moved.operands[i], moved.original[i], status);
    }
    is_done = is_done && rk_cl_check(rk_cl.clFinish(queue->handle), "to finish", status);
    for (int i = 0; i < moved.count && moved.original[i] != NULL; i++) {
        rk_cl.clReleaseMemObject(*moved.operands[i].data);
    }
    if (is_done && context->bad_row != NULL) {
        *(int32_t *)((char *)context->bad_row->data + context->bad_row->byte_offset) = -1;
    }
    return is_done;
}

/* ---- Entry points ---- */

static bool workspace_size(const rk_job *job, const roikit_context *context, size_t *bytes,
                           roikit_status *status) {
    (void)status;
    moved_job moved;
    copy_job(job, &moved);
    *bytes = context->stream != NULL ? rk_stage_images(&moved.job, &(rk_staging){0}) : 0;
    return true;
}

static bool run(const rk_job *job, const roikit_context *context, roikit_status *status) {
    cl_event *events = (cl_event *)context->events;
    if (events != NULL) {
        events[0] = events[1] = NULL;
    }
    cl_command_queue handle = context->stream;
    bool is_on_host = handle == NULL;
    cl_device_id device = NULL;
    rk_cl_queue queue;
    if (!rk_cl_find_device(is_on_host ? context->device : 0, &device, status) ||
        (is_on_host && !rk_cl_own_queue(context->device, &handle, status)) ||
        !rk_cl_open_queue(handle, job, events, &queue, status)) {
        return false;
    }
    bool is_done = (is_on_host ? run_from_host : run_on_device)(&queue, job, context, status);
    if (!is_done && events != NULL && events[0] != NULL) {
        rk_cl.clReleaseEvent(events[0]);
        rk_cl.clReleaseEvent(events[1]);
        events[0] = events[1] = NULL;
    }
    return is_done;
}

const rk_backend rk_opencl_backend = {rk_cl_device_count, device_name, workspace_size, run};
