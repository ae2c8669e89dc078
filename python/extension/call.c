#include "call.h"

#include "errors.h"
#include "pages.h"
#include "torch_threads.h"

#include <string.h>

/* Results up to this size are allocated before the library has checked the call. */
enum { SMALL_RESULT_BYTES = 1 << 20 };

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

static bool is_backward(const call_state *call) {
    return call->pass == ROIKIT_BACKWARD || call->pass == ROIKIT_BOX_BACKWARD;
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
    bool last = forced != NULL ? forced == Py_True : is_channels_last(model, call->axes);
    return last ? CHANNELS_LAST : CHANNELS_FIRST;
}

bool add_result(call_state *call, roikit_tensor *tensor, memory_order order, PyObject *out) {
    call_result *result = &call->results[call->result_count++];
    *result = (call_result){.tensor = tensor, .array = out};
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

static bool succeeded(const call_state *call, const roikit_status *status) {
    if (status->code == ROIKIT_OK) {
        return true;
    }
    const argument_names *names = call->form->names;
    bool has_out = call->options[OPTION_OUT] != NULL;
    bool backward = is_backward(call);
    const char *result = has_out ? "out" : "the result";
    const char *patches = backward ? "grad" : result;
    const char *map_grads = has_out ? "out" : names->shapes;
    if (status->code == ROIKIT_BAD_TYPE) { /* a result takes its type from another argument */
        patches = call->options[OPTION_DTYPE] != NULL ? "dtype" : patches;
        map_grads = "grad";
    }
    const renaming renamings[] = {
        {"maps", maps_name(call)},
        {"box_images", names->box_images},
        {"patches", patches},
        {"map_grads", map_grads},
        {"box_grads", result},
        {"output_size", backward ? "grad's size" : names->output_size},
        {"spatial_scale", names->scale},
        {"canonical_size", "canonical_scale"},
        {NULL, NULL},
    };
    return raise_status(status, renamings, call->options[OPTION_BOX_COUNTS]);
}

static bool choose_device(call_state *call) {
    const array_set *arrays = &call->arrays;
    roikit_backend backend = arrays->backend;
    int32_t device = -1;
    PyObject *named = call->options[OPTION_DEVICE];
    if (named != NULL && !parse_device(named, &backend, &device)) {
        return false;
    }
    call->context.backend = backend;
    call->context.device = device < 0 ? arrays->device : device;
    bool copies = backend == ROIKIT_OPENCL && arrays->backend == ROIKIT_CPU;
    return copies || (backend == arrays->backend && call->context.device == arrays->device) ||
           FAIL(PyExc_ValueError, "device is %R, but %s is on %s:%d", named, arrays->leader_name,
                backend_names[arrays->backend], arrays->device);
}

static bool choose_threads(call_state *call) {
    if (call->options[OPTION_STREAM] != NULL || call->options[OPTION_BAD_ROW] != NULL) {
        return FAIL(PyExc_ValueError, "%s is for arrays on a GPU, but %s is in host memory",
                    call->options[OPTION_STREAM] != NULL ? "stream" : "bad_row",
                    call->arrays.leader_name);
    }
    PyObject *threads = keep(&call->arrays, PyObject_GetAttr(call->arrays.kind, interned.threads));
    if (threads == NULL || threads == Py_None) {
        return threads != NULL;
    }
    PyObject *count = keep(&call->arrays, PyObject_CallNoArgs(threads));
    if (count == NULL || !parse_int32(count, "the thread count", &call->context.threads)) {
        return false;
    }
    call->context.threads = Py_MIN(call->context.threads, ROIKIT_MAX_THREADS);
    call->context.parallel_for = torch_threads();
    return true;
}

static bool choose_stream(call_state *call) {
    array_set *arrays = &call->arrays;
    PyObject *device = keep(arrays, PyLong_FromLong(arrays->device));
    PyObject *stream =
        device == NULL
            ? NULL
            : keep(arrays, PyObject_CallMethodObjArgs(arrays->kind, interned.stream, device, NULL));
    call->context.stream = stream != NULL ? PyLong_AsVoidPtr(stream) : NULL;
    if (PyErr_Occurred()) {
        return false;
    }
    PyObject *bad_row = call->options[OPTION_BAD_ROW];
    call->context.bad_row = bad_row != NULL ? &call->bad_row : NULL;
    return bad_row == NULL || view_array(arrays, bad_row, "bad_row", USE_WRITE, &call->bad_row);
}

static bool measure_workspace(call_state *call, size_t *bytes) {
    roikit_status status = roikit_workspace_size(call->pass, &call->spec.params.op, &call->operands,
                                                 &call->context, bytes);
    return succeeded(call, &status);
}

static bool allocate_results(call_state *call) {
    bool checked = false;
    for (int i = 0; i < call->result_count; i++) {
        call_result *result = &call->results[i];
        if (result->array != NULL) {
            continue;
        }
        if (!checked && (result->bytes < 0 || result->bytes > SMALL_RESULT_BYTES)) {
            size_t unused = 0;
            checked = measure_workspace(call, &unused);
            if (!checked) {
                return false;
            }
        }
        if (result->bytes < 0) {
            return FAIL(PyExc_MemoryError, "the result is too large");
        }
        result->array = allocate(&call->arrays, result->tensor, result->bytes);
        if (!is_given(result->array)) {
            return result->array != NULL &&
                   FAIL(PyExc_TypeError, "out is needed, as %s is no NumPy, PyTorch or CuPy array",
                        call->arrays.leader_name);
        }
    }
    return true;
}

/* A framework keeps the device memory that it has freed, so a second pool could find none. */
static bool borrow_workspace(call_state *call) {
    size_t bytes = 0;
    if (!measure_workspace(call, &bytes)) {
        return false;
    }
    if (bytes == 0) {
        return true;
    }
    int64_t length = (int64_t)bytes;
    roikit_tensor memory = roikit_dense(NULL, ROIKIT_UINT8, 1, &length);
    PyObject *array = allocate(&call->arrays, &memory, length);
    if (is_given(array)) {
        call->context.workspace = (char *)memory.data + memory.byte_offset;
        call->context.workspace_size = bytes;
    }
    return array != NULL;
}

bool run_call(call_state *call) {
    bool on_host = call->arrays.backend == ROIKIT_CPU;
    if (!choose_device(call) || !(on_host ? choose_threads(call) : choose_stream(call)) ||
        !allocate_results(call) || !(on_host || borrow_workspace(call))) {
        return false;
    }
    PyThreadState *thread = PyEval_SaveThread();
    for (int i = 0; on_host && i < call->result_count; i++) {
        fetch_pages(call->results[i].tensor, call->results[i].bytes, &call->context);
    }
    roikit_status status =
        roikit_run(call->pass, &call->spec.params.op, &call->operands, &call->context);
    PyEval_RestoreThread(thread);
    return succeeded(call, &status);
}

PyObject *list_results(const call_state *call) {
    PyObject *list = PyList_New(call->result_count);
    for (int i = 0; list != NULL && i < call->result_count; i++) {
        PyList_SetItem(list, i, Py_NewRef(call->results[i].array));
    }
    return list;
}
