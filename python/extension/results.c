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

bool is_channels_last(const roikit_tensor *tensor, layout_axes axes, bool one_pixel_tells) {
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
    return declared_last ||
           (one_pixel_tells && channel_step < llabs(tensor->strides[axes.spatial]));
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

/* NumPy promises only 16 bytes of alignment, and streaming stores need a whole cache line. From
 * 32 MB malloc always maps fresh memory, which is worth reusing, and whose ends would get small
 * pages unless they are round. */
static PyObject *aligned_memory(array_set *set, int64_t bytes, int *offset) {
    bool is_large = bytes >= 32 << 20;
    unsigned long long unit = is_large ? HUGE_PAGE : 64;
    unsigned long long rounded = ((unsigned long long)bytes + unit - 1) / unit * unit;
    PyObject *size = keep(set, PyLong_FromUnsignedLongLong(rounded + unit - 1));
    if (size == NULL) {
        return NULL;
    }
    PyObject *memory =
        is_large ? PyObject_CallMethodObjArgs(set->kind, interned.large_memory, size, NULL)
                 : PyObject_CallFunction((PyObject *)ndarray_type, "Os", size, "uint8");
    Py_buffer buffer;
    if (memory == NULL || PyObject_GetBuffer(memory, &buffer, PyBUF_SIMPLE) != 0) {
        Py_XDECREF(memory);
        return NULL;
    }
    *offset = (int)(-(uintptr_t)buffer.buf % unit);
    PyBuffer_Release(&buffer);
    return memory;
}

/* NumPy is called from here, as a call through its kind would add a fifth to the smallest calls. */
static PyObject *new_ndarray(array_set *set, const roikit_tensor *tensor, int64_t bytes,
                             PyObject *shape) {
    PyObject *type = (PyObject *)ndarray_type;
    PyObject *dtype = keep(set, tensor->dtype == set->leader_dtype
                                    ? PyObject_GetAttr(set->leader, interned.dtype)
                                    : PyUnicode_FromString(dtype_names[tensor->dtype]));
    if (dtype == NULL) {
        return NULL;
    }
    bool is_small = bytes < 1 << 16;
    if (bytes == 0 || (is_small && is_row_major(tensor))) {
        return PyObject_CallFunctionObjArgs(type, shape, dtype, NULL);
    }
    int64_t steps[ROIKIT_MAX_DIMS];
    for (int axis = 0; axis < tensor->ndim; axis++) {
        steps[axis] = tensor->strides[axis] * element_sizes[tensor->dtype];
    }
    int offset = 0;
    PyObject *memory = is_small ? Py_None : keep(set, aligned_memory(set, bytes, &offset));
    PyObject *strides = memory != NULL ? keep(set, tuple_of(steps, tensor->ndim)) : NULL;
    return strides != NULL
               ? PyObject_CallFunction(type, "OOOiO", shape, dtype, memory, offset, strides)
               : NULL;
}

static PyObject *new_of_kind(array_set *set, const roikit_tensor *tensor, int64_t bytes,
                             PyObject *shape, bool is_gradient) {
    PyObject *dtypes = keep(set, PyObject_GetAttr(set->kind, interned.dtypes));
    if (!is_given(dtypes)) {
        return dtypes != NULL ? Py_NewRef(Py_None) : NULL;
    }
    PyObject *dtype = PyTuple_GetItem(dtypes, tensor->dtype);
    PyObject *strides = dtype != NULL ? keep(set, tuple_of(tensor->strides, tensor->ndim)) : NULL;
    if (strides == NULL) {
        return NULL;
    }
    if (set->backend == ROIKIT_CPU && bytes < 4 << 20) {
        return PyObject_CallMethodObjArgs(set->kind, interned.empty_on_host, shape, strides, dtype,
                                          NULL);
    }
    PyObject *size = keep(set, PyLong_FromLongLong(bytes));
    PyObject *method = is_gradient ? interned.empty_gradient : interned.empty;
    return size != NULL ? PyObject_CallMethodObjArgs(set->kind, method, set->leader, shape, strides,
                                                     dtype, size, NULL)
                        : NULL;
}

PyObject *allocate(array_set *set, roikit_tensor *tensor, int64_t bytes, bool is_gradient) {
    PyObject *shape = keep(set, tuple_of(tensor->shape, tensor->ndim));
    if (shape == NULL) {
        return NULL;
    }
    PyObject *array = keep(set, PyObject_TypeCheck(set->leader, ndarray_type)
                                    ? new_ndarray(set, tensor, bytes, shape)
                                    : new_of_kind(set, tensor, bytes, shape, is_gradient));
    return !is_given(array) || view_array(set, array, "the result", USE_NEW, tensor) ? array : NULL;
}
