/* The entry points that check a call and hand it to a back end. */
#include <string.h>

#include "api/operands.h"
#include "api/options.h"
#include "core/backend.h"
#include "core/status.h"

static const struct {
    const rk_backend *built;
    const char *remedy;
} backends[] = {
    [ROIKIT_CPU] = {&rk_cpu_backend, ""},
    [ROIKIT_CUDA] =
        {
#if defined(RK_WITH_CUDA)
            .built = &rk_cuda_backend,
#endif
            .remedy = "CUDA: install the CUDA toolkit (nvcc) and build roikit again"},
    [ROIKIT_OPENCL] =
        {
#if defined(RK_WITH_OPENCL)
            .built = &rk_opencl_backend,
#endif
            .remedy = "OpenCL: install its headers (opencl-headers) and build roikit again"},
};

static const rk_backend *find_backend(roikit_backend backend, roikit_status *status) {
    if ((unsigned)backend > ROIKIT_OPENCL) {
        rk_fail(status, ROIKIT_BAD_VALUE, "backend: unknown value %d", (int)backend);
        return NULL;
    }
    if (backends[backend].built == NULL) {
        rk_fail(status, ROIKIT_UNAVAILABLE, "this build has no %s", backends[backend].remedy);
    }
    return backends[backend].built;
}

/* Copies a caller's struct of any version. Fields that this version lacks must be unused. */
static bool copy_struct(void *copy, size_t size, const void *given, size_t given_size,
                        const char *name, roikit_status *status) {
    if (given_size < 2 * sizeof(uint32_t) || given_size > RK_MAX_STRUCT_SIZE) {
        return rk_fail(status, ROIKIT_BAD_VALUE, "%s: struct_size is not set", name);
    }
    for (size_t i = size; i < given_size; i++) {
        if (((const char *)given)[i] != 0) {
            return rk_fail(status, ROIKIT_BAD_VALUE, "%s: sets a field that roikit %s lacks", name,
                           ROIKIT_VERSION);
        }
    }
    if (given_size >= size) {
        memcpy(copy, given, size);
    } else {
        memset(copy, 0, size);
        memcpy(copy, given, given_size);
    }
    return true;
}

typedef struct {
    rk_job job;
    roikit_context context;
    const rk_backend *backend;
} checked_call;

static bool read_context(const roikit_context *given, checked_call *call, roikit_status *status) {
    roikit_context *context = &call->context;
    if (given != NULL &&
        !copy_struct(context, sizeof *context, given, given->struct_size, "context", status)) {
        return false;
    }
    if (context->threads < 0 || context->threads > ROIKIT_MAX_THREADS) {
        return rk_fail(status, ROIKIT_BAD_VALUE, "threads: %d is not between 0 and the limit of %d",
                       (int)context->threads, ROIKIT_MAX_THREADS);
    }
    call->backend = find_backend(context->backend, status);
    return call->backend != NULL;
}

static bool check_bad_row(const roikit_context *context, rk_memory *memory, roikit_status *status) {
    const roikit_tensor *word = context->bad_row;
    if (word == NULL || context->backend == ROIKIT_CPU) {
        return true;
    }
    if (!rk_add_tensor(memory, word, "bad_row", true, status)) {
        return false;
    }
    if (word->dtype != ROIKIT_INT32) {
        return rk_fail(status, ROIKIT_BAD_TYPE, "bad_row: must be int32");
    }
    for (int axis = 0; axis < word->ndim; axis++) {
        if (word->shape[axis] != 1) {
            return rk_fail(status, ROIKIT_BAD_VALUE, "bad_row: must have one element");
        }
    }
    return true;
}

static bool check_call(roikit_pass pass, const roikit_op *op, const roikit_operands *given,
                       const roikit_context *context, bool has_data, checked_call *call,
                       roikit_status *status) {
    memset(call, 0, sizeof *call);
    if (op == NULL || given == NULL || (unsigned)pass > ROIKIT_TANGENT) {
        rk_fail(status, ROIKIT_BAD_VALUE, "op or operands is NULL, or the pass is unknown");
        return false;
    }
    roikit_params params;
    roikit_operands operands;
    if (!rk_check_op(op->kind, op->struct_size, status) ||
        !copy_struct(&params, sizeof params, op, op->struct_size, "op", status) ||
        !copy_struct(&operands, sizeof operands, given, given->struct_size, "operands", status) ||
        !read_context(context, call, status)) {
        return false;
    }
    if (operands.levels < 1 || operands.levels > ROIKIT_MAX_LEVELS) {
        return rk_fail(status, ROIKIT_BAD_VALUE,
                       "maps: %d levels are not between 1 and the limit of %d",
                       (int)operands.levels, ROIKIT_MAX_LEVELS);
    }
    rk_job *job = &call->job;
    job->pass = pass;
    job->levels = operands.levels;
    job->has_box_levels = operands.box_levels != NULL;
    job->is_float64 = operands.patches != NULL && operands.patches->dtype == ROIKIT_FLOAT64;
    rk_memory memory;
    memory.has_data = has_data;
    memory.has_handles = call->context.backend == ROIKIT_OPENCL && call->context.stream != NULL;
    memory.count = 0;
    return rk_read_options(&params, job, status) &&
           rk_read_operands(&operands, &memory, job, status) &&
           check_bad_row(&call->context, &memory, status);
}

roikit_status roikit_run(roikit_pass pass, const roikit_op *op, const roikit_operands *operands,
                         const roikit_context *context) {
    roikit_status status = rk_success();
    checked_call call;
    if (check_call(pass, op, operands, context, true, &call, &status)) {
        call.backend->run(&call.job, &call.context, &status);
    }
    return status;
}

roikit_status roikit_workspace_size(roikit_pass pass, const roikit_op *op,
                                    const roikit_operands *operands, const roikit_context *context,
                                    size_t *bytes) {
    roikit_status status = rk_success();
    checked_call call;
    if (bytes == NULL) {
        rk_fail(&status, ROIKIT_BAD_VALUE, "bytes: is NULL");
    } else if (check_call(pass, op, operands, context, false, &call, &status)) {
        call.backend->workspace_size(&call.job, &call.context, bytes, &status);
    }
    return status;
}

roikit_tensor roikit_dense(void *data, roikit_dtype dtype, int ndim, const int64_t *shape) {
    /* A bad ndim or shape is passed on, for the call that takes the tensor to refuse. */
    roikit_tensor tensor = {.data = data, .dtype = dtype, .ndim = ndim};
    uint64_t stride = 1;
    for (int axis = ndim <= ROIKIT_MAX_DIMS ? ndim : 0; axis-- > 0;) {
        tensor.shape[axis] = shape[axis];
        tensor.strides[axis] = (int64_t)stride;
        stride *= (uint64_t)shape[axis];
    }
    return tensor;
}

const char *roikit_version(void) { return ROIKIT_VERSION; }

int roikit_is_built(roikit_backend backend) {
    return (unsigned)backend <= ROIKIT_OPENCL && backends[backend].built != NULL;
}

int roikit_device_count(roikit_backend backend) {
    return roikit_is_built(backend) ? backends[backend].built->device_count() : 0;
}

roikit_status roikit_device_name(roikit_backend backend, int device, char *name, size_t capacity) {
    roikit_status status = rk_success();
    const rk_backend *built = find_backend(backend, &status);
    if (built != NULL && (name == NULL || capacity == 0)) {
        rk_fail(&status, ROIKIT_BAD_VALUE, "name: has no room");
    } else if (built != NULL) {
        built->device_name(device, name, capacity, &status);
    }
    return status;
}
