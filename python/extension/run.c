/* Runs a call whose operands are set: finds its device, threads or stream, and memory. */
#include "call.h"
#include "errors.h"
#include "pages.h"
#include "torch_threads.h"

/* Results up to this size are allocated before the library has checked the call. */
enum { SMALL_RESULT_BYTES = 1 << 20 };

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
        if (result->is_out) {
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
        result->array = allocate(&call->arrays, result->tensor, result->bytes, is_backward(call));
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
    PyObject *array = allocate(&call->arrays, &memory, length, false);
    if (is_given(array)) {
        call->context.workspace = (char *)memory.data + memory.byte_offset;
        call->context.workspace_size = bytes;
    }
    return array != NULL;
}

static bool mark_written(call_state *call) {
    for (int i = 0; i < call->result_count; i++) {
        const call_result *result = &call->results[i];
        if (result->is_out && !PyObject_TypeCheck(result->array, ndarray_type) &&
            keep(&call->arrays, PyObject_CallMethodObjArgs(call->arrays.kind, interned.mark_written,
                                                           result->array, NULL)) == NULL) {
            return false;
        }
    }
    return true;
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
    return succeeded(call, &status) && mark_written(call);
}
