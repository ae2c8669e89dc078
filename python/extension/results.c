#include "results.h"

#include "options.h"
#include "pages.h"

#include <stdlib.h>

const int64_t element_sizes[] = {
    [ROIKIT_FLOAT32] = 4, [ROIKIT_FLOAT16] = 2, [ROIKIT_BFLOAT16] = 2, [ROIKIT_FLOAT64] = 8,
    [ROIKIT_UINT8] = 1,   [ROIKIT_INT8] = 1,    [ROIKIT_INT32] = 4,    [ROIKIT_INT64] = 8};

layout_axes axes_of(roikit_layout layout, int spatial_count) {
    bool blocked = layout == ROIKIT_NCHWC || layout == ROIKIT_CNHWC;
    return (layout_axes){
        .ndim = 2 + spatial_count + blocked,
        .batch = layout == ROIKIT_CNHWC,
        .channel = layout == ROIKIT_NHWC ? 1 + spatial_count : layout != ROIKIT_CNHWC,
        .spatial = layout == ROIKIT_NHWC ? 1 : 2,
        .spatial_count = spatial_count,
        .blocked = blocked,
    };
}

bool is_channels_last(const roikit_tensor *tensor, layout_axes axes) {
    bool declared_last = axes.channel > axes.spatial;
    int64_t channel_step = llabs(tensor->strides[axes.channel]);
    if (tensor->shape[axes.channel] == 1 || channel_step == 0) {
        return declared_last;
    }
    /* An axis of one pixel tells least, so it counts only where the map has no other. */
    for (int axis = axes.spatial + axes.spatial_count - 1; axis >= axes.spatial; axis--) {
        if (tensor->shape[axis] > 1 && tensor->strides[axis] != 0) {
            return channel_step < llabs(tensor->strides[axis]);
        }
    }
    return declared_last || channel_step < llabs(tensor->strides[axes.spatial]);
}

int64_t lay_out(roikit_tensor *tensor, layout_axes axes, memory_order order) {
    int channel_place = order == CHANNELS_LAST ? tensor->ndim - 1 : 1;
    int other = tensor->ndim - 1;
    int64_t step = 1;
    int64_t bytes = element_sizes[tensor->dtype];
    bool empty = false;
    for (int place = tensor->ndim - 1; place >= 0; place--) {
        int axis = place;
        if (order != ROW_MAJOR) {
            other -= other == axes.channel;
            axis = place == channel_place ? axes.channel : other--;
        }
        int64_t length = tensor->shape[axis] == 0 ? 1 : tensor->shape[axis];
        if (length < 0 || __builtin_mul_overflow(bytes, length, &bytes)) {
            return -1;
        }
        empty |= tensor->shape[axis] == 0;
        tensor->strides[axis] = step;
        step *= length;
    }
    return empty ? 0 : bytes;
}

PyObject *tuple_of(const int64_t *values, int count) {
    PyObject *tuple = PyTuple_New(count);
    for (int i = 0; tuple != NULL && i < count; i++) {
        PyObject *item = PyLong_FromLongLong(values[i]);
        if (item == NULL || PyTuple_SetItem(tuple, i, item) != 0) {
            Py_CLEAR(tuple);
        }
    }
    return tuple;
}

static bool is_row_major(const roikit_tensor *tensor) {
    for (int axis = 1; axis < tensor->ndim; axis++) {
        if (tensor->strides[axis - 1] != tensor->strides[axis] * tensor->shape[axis]) {
            return false;
        }
    }
    return tensor->strides[tensor->ndim - 1] == 1;
}

/* What both ways of allocating are told. Strides are None if row-major. */
typedef struct array_request {
    PyObject *shape, *strides, *dtype, *size;
} array_request;

/* NumPy promises only 16 bytes of alignment, and streaming stores need a whole cache line. From
 * 32 MB malloc always maps fresh memory, whose ends would get small pages unless they are round. */
static PyObject *new_aligned_ndarray(const array_request *request, int64_t bytes) {
    unsigned long long unit = bytes >= 32 << 20 ? HUGE_PAGE : 64;
    unsigned long long rounded = ((unsigned long long)bytes + unit - 1) / unit * unit;
    PyObject *type = (PyObject *)ndarray_type;
    PyObject *memory = PyObject_CallFunction(type, "Ks", rounded + unit - 1, "uint8");
    PyObject *array = NULL;
    Py_buffer buffer;
    if (memory != NULL && PyObject_GetBuffer(memory, &buffer, PyBUF_SIMPLE) == 0) {
        int offset = (int)(-(uintptr_t)buffer.buf % unit);
        PyBuffer_Release(&buffer);
        array = PyObject_CallFunction(type, "OOOiO", request->shape, request->dtype, memory, offset,
                                      request->strides);
    }
    Py_XDECREF(memory);
    return array;
}

static PyObject *new_ndarray(const array_request *request, int64_t bytes) {
    if (bytes >= 1 << 16) {
        return new_aligned_ndarray(request, bytes);
    }
    return request->strides == Py_None
               ? PyObject_CallFunctionObjArgs((PyObject *)ndarray_type, request->shape,
                                              request->dtype, NULL)
               : PyObject_CallFunction((PyObject *)ndarray_type, "OOOiO", request->shape,
                                       request->dtype, Py_None, 0, request->strides);
}

/* NumPy is called from here, as a call through its kind would add a fifth to the smallest calls. */
static PyObject *new_array(const array_set *set, const roikit_tensor *tensor, int64_t bytes) {
    bool numpy = PyObject_TypeCheck(set->leader, ndarray_type);
    int64_t strides[ROIKIT_MAX_DIMS];
    for (int axis = 0; axis < tensor->ndim; axis++) {
        strides[axis] = tensor->strides[axis] * (numpy ? element_sizes[tensor->dtype] : 1);
    }
    array_request request = {
        .shape = tuple_of(tensor->shape, tensor->ndim),
        .strides = bytes == 0 || is_row_major(tensor) ? Py_NewRef(Py_None)
                                                      : tuple_of(strides, tensor->ndim),
        .dtype = tensor->dtype != set->leader_dtype
                     ? PyUnicode_FromString(dtype_names[tensor->dtype])
                 : numpy ? PyObject_GetAttr(set->leader, interned.dtype)
                         : Py_NewRef(Py_None),
        .size = PyLong_FromLongLong(bytes),
    };
    PyObject *array = NULL;
    if (request.shape != NULL && request.strides != NULL && request.dtype != NULL &&
        request.size != NULL) {
        array = numpy ? new_ndarray(&request, bytes)
                      : PyObject_CallMethodObjArgs(set->kind, interned.empty, set->leader,
                                                   request.shape, request.strides, request.dtype,
                                                   request.size, NULL);
    }
    Py_XDECREF(request.shape);
    Py_XDECREF(request.strides);
    Py_XDECREF(request.dtype);
    Py_XDECREF(request.size);
    return array;
}

PyObject *allocate(array_set *set, roikit_tensor *tensor, int64_t bytes) {
    PyObject *array = keep(set, new_array(set, tensor, bytes));
    return !is_given(array) || view_array(set, array, "the result", USE_NEW, tensor) ? array : NULL;
}
