#include "runtime.h"

#include <stdarg.h>
#include <stdio.h>

const OrtApi *ort;

OrtStatus *attach_runtime(const OrtApiBase *base) {
    const OrtApi *api = base->GetApi(API_VERSION);
    if (!api) {
        return base->GetApi(1)->CreateStatus(ORT_FAIL, "roikit needs ONNX Runtime 1.24 or later");
    }
    if (ort != api) {
        ort = api;
    }
    return NULL;
}

bool succeeded(OrtStatus *status) {
    if (!status) {
        return true;
    }
    ort->ReleaseStatus(status);
    return false;
}

OrtStatus *fail(OrtErrorCode code, const char *format, ...) {
    char message[512];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    return ort->CreateStatus(code, message);
}

OrtStatus *out_of_memory(void) { return fail(ORT_FAIL, "roikit: out of memory"); }

static const struct {
    ONNXTensorElementDataType type;
    size_t size;
} element_types[] = {
    [ROIKIT_FLOAT32] = {ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, 4},
    [ROIKIT_FLOAT16] = {ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16, 2},
    [ROIKIT_BFLOAT16] = {ONNX_TENSOR_ELEMENT_DATA_TYPE_BFLOAT16, 2},
    [ROIKIT_FLOAT64] = {ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE, 8},
    [ROIKIT_UINT8] = {ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8, 1},
    [ROIKIT_INT8] = {ONNX_TENSOR_ELEMENT_DATA_TYPE_INT8, 1},
    [ROIKIT_INT32] = {ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32, 4},
    [ROIKIT_INT64] = {ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64, 8},
};

bool find_dtype(ONNXTensorElementDataType type, roikit_dtype *dtype) {
    for (size_t i = 0; i < sizeof element_types / sizeof *element_types; i++) {
        if (element_types[i].type == type) {
            *dtype = (roikit_dtype)i;
            return true;
        }
    }
    return false;
}

OrtStatus *view_tensor(const OrtValue *value, roikit_tensor *view) {
    ONNXTensorElementDataType type;
    const int64_t *shape;
    size_t rank;
    const void *data;
    RETURN_IF_FAILED(ort->GetTensorElementTypeAndShapeDataReference(value, &type, &shape, &rank));
    RETURN_IF_FAILED(ort->GetTensorData(value, &data));
    if (rank > ROIKIT_MAX_DIMS) {
        return fail(ORT_INVALID_ARGUMENT, "roikit: an input has %zu axes", rank);
    }
    roikit_dtype dtype;
    if (!find_dtype(type, &dtype)) {
        return fail(ORT_INVALID_ARGUMENT, "roikit: an input has ONNX element type %d", (int)type);
    }
    *view = roikit_dense((void *)data, dtype, (int)rank, shape);
    return NULL;
}

int64_t element_count(const roikit_tensor *tensor) {
    int64_t count = 1;
    for (int axis = 0; axis < tensor->ndim; axis++) {
        count *= tensor->shape[axis];
    }
    return count;
}

size_t element_size(const roikit_tensor *tensor) { return element_types[tensor->dtype].size; }

int64_t integer_at(const roikit_tensor *tensor, int64_t index) {
    return tensor->dtype == ROIKIT_INT32 ? ((const int32_t *)tensor->data)[index]
                                         : ((const int64_t *)tensor->data)[index];
}
