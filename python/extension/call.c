/* From a call's arguments to the library's operands. */
#include "call.h"

#include <string.h>

void begin_call(call_state *call, PyObject *kind) {
    open_arrays(&call->arrays, kind);
    memset(call->options, 0, sizeof call->options);
    call->pass = ROIKIT_FORWARD;
    call->result_count = 0;
}

bool start_operands(call_state *call) {
    call->operands = (roikit_operands){
        .struct_size = sizeof call->operands,
        .layout = call->form->kind == ROIKIT_CROP_AND_RESIZE ? ROIKIT_NHWC : ROIKIT_NCHW,
        .levels = call->spec.levels,
        .boxes = &call->boxes,
        .patches = &call->patches,
    };
    call->context = (roikit_context){.struct_size = sizeof call->context};
    bool ok = apply_options(call->options, &call->operands);
    call->axes = axes_of(call->operands.layout, call->form->axes);
    return ok;
}

bool read_settings(call_state *call, PyObject *op, PyObject *options) {
    call->form = read_operator(op, &call->spec);
    return call->form != NULL && sort_options(options, call->options) && start_operands(call);
}

void end_call(call_state *call) { close_arrays(&call->arrays); }

bool split_levels(call_state *call, PyObject *value, const char *name, PyObject **items) {
    if (!call->form->pyramid) {
        items[0] = value;
        return true;
    }
    if (!is_list(value)) {
        return FAIL(PyExc_TypeError, "%s must be a list with an item for each level", name);
    }
    PyObject *tuple = keep(&call->arrays, PySequence_Tuple(value));
    if (tuple == NULL) {
        return false;
    }
    if (PyTuple_Size(tuple) != call->spec.levels) {
        return FAIL(PyExc_ValueError, "%s has %zd levels, but spatial_scales has %d", name,
                    PyTuple_Size(tuple), call->spec.levels);
    }
    for (int level = 0; level < call->spec.levels; level++) {
        items[level] = PyTuple_GetItem(tuple, level);
    }
    return true;
}

bool has_layout(const call_state *call, const roikit_tensor *tensor, const char *name) {
    return tensor->ndim == call->axes.ndim ||
           FAIL(PyExc_ValueError, "%s must have %d axes in layout %s, not %d", name,
                call->axes.ndim, layout_names[call->operands.layout], tensor->ndim);
}

bool has_shape(const roikit_tensor *tensor, const char *name, const roikit_tensor *expected) {
    if (tensor->ndim == expected->ndim &&
        memcmp(tensor->shape, expected->shape, (size_t)tensor->ndim * sizeof(int64_t)) == 0) {
        return true;
    }
    PyObject *found = tuple_of(tensor->shape, tensor->ndim);
    PyObject *wanted = tuple_of(expected->shape, expected->ndim);
    if (found != NULL && wanted != NULL) {
        set_error(PyExc_ValueError, "%s must have shape %R, not %R", name, wanted, found);
    }
    Py_XDECREF(found);
    Py_XDECREF(wanted);
    return false;
}

bool has_indices(const call_state *call) {
    return call->form->kind == ROIKIT_ROI_POOL && call->spec.params.pool.mode == ROIKIT_MAX;
}

const char *maps_name(const call_state *call) {
    return is_backward(call) ? call->form->names->backward_maps : call->form->names->maps;
}

bool view_levels(call_state *call, PyObject *value, const char *name, roikit_tensor *tensors) {
    PyObject *items[ROIKIT_MAX_LEVELS] = {NULL};
    bool ok = split_levels(call, value, name, items);
    for (int level = 0; ok && level < call->spec.levels; level++) {
        ok = view_array(&call->arrays, items[level], name, USE_READ, &tensors[level]) &&
             has_layout(call, &tensors[level], name);
    }
    return ok;
}

bool view_maps(call_state *call, PyObject *maps) {
    call->operands.maps = call->maps;
    return view_levels(call, maps, maps_name(call), call->maps);
}

static bool view_batch_indices(call_state *call, PyObject *indices) {
    roikit_tensor *images = &call->box_images;
    call->operands.box_images = images;
    if (!view_array(&call->arrays, indices, call->form->names->box_images, USE_NUMBERS, images)) {
        return false;
    }
    if (call->options[OPTION_WITH_LEVELS] != Py_True) {
        return true;
    }
    if (images->ndim != 2 || images->shape[1] != 2) {
        return FAIL(PyExc_ValueError, "with levels, batch_indices must be [K,2]");
    }
    images->ndim = 1;
    call->box_levels = *images;
    call->box_levels.byte_offset += images->strides[1] * element_sizes[images->dtype];
    call->operands.box_levels = &call->box_levels;
    return true;
}

static bool check_box_list(const call_state *call, int64_t images) {
    Py_ssize_t listed = PyList_Size(call->options[OPTION_BOX_COUNTS]);
    if (listed != images) {
        return FAIL(PyExc_ValueError, "boxes is a list for %zd images, but the batch has %lld",
                    listed, (long long)images);
    }
    return call->boxes.shape[1] == call->form->coordinates ||
           FAIL(PyExc_ValueError, "boxes as a list per image must each be [L,%d], not [L,%lld]",
                call->form->coordinates, (long long)call->boxes.shape[1]);
}

bool view_boxes(call_state *call, PyObject *boxes, int64_t images) {
    if (!view_array(&call->arrays, boxes, "boxes", USE_NUMBERS, &call->boxes)) {
        return false;
    }
    PyObject *indices = call->options[OPTION_BATCH_INDICES];
    bool listed = call->options[OPTION_BOX_COUNTS] != NULL;
    if (call->boxes.ndim == 1 && call->boxes.shape[0] == 0) { /* what [] turns into */
        int64_t shape[] = {0, call->form->coordinates + (indices == NULL && !listed)};
        call->boxes = roikit_dense(call->boxes.data, call->boxes.dtype, 2, shape);
    }
    return (indices == NULL || view_batch_indices(call, indices)) &&
           (!listed || check_box_list(call, images));
}

int64_t count_boxes(const call_state *call) {
    return call->boxes.shape[call->boxes.ndim == 5 ? call->axes.batch : 0];
}

memory_order order_like(const call_state *call, const roikit_tensor *model) {
    if (call->axes.blocked) {
        return ROW_MAJOR;
    }
    PyObject *forced = call->options[OPTION_CHANNELS_LAST];
    /* roikit.torch ignores the strides of a lone pixel, which PyTorch's compiler does not keep. */
    bool last =
        is_given(forced) ? forced == Py_True : is_channels_last(model, call->axes, forced == NULL);
    return last ? CHANNELS_LAST : CHANNELS_FIRST;
}

bool add_result(call_state *call, roikit_tensor *tensor, memory_order order, PyObject *out) {
    call_result *result = &call->results[call->result_count++];
    *result = (call_result){.tensor = tensor, .is_out = out != NULL, .array = out};
    if (out == NULL) {
        result->bytes = lay_out(tensor, call->axes, order);
        return true;
    }
    roikit_tensor expected = *tensor;
    return view_array(&call->arrays, out, "out", USE_WRITE, tensor) &&
           has_shape(tensor, "out", &expected) &&
           (tensor->dtype == expected.dtype ||
            FAIL(PyExc_TypeError, "out must be %s, not %s", dtype_names[expected.dtype],
                 dtype_names[tensor->dtype]));
}

PyObject *list_results(const call_state *call) {
    PyObject *list = PyList_New(call->result_count);
    for (int i = 0; list != NULL && i < call->result_count; i++) {
        PyList_SetItem(list, i, Py_NewRef(call->results[i].array));
    }
    return list;
}
