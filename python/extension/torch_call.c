/* _core.compute and _core.describe, for a Call of roikit/torch/_call.py. Taking one apart in Python
 * would cost as much as running a small one. */
#include "call.h"

/* In the order of Call's fields. */
typedef enum field {
    FIELD_NAME,
    FIELD_DIRECTION,
    FIELD_SIZES,
    FIELD_SCALES,
    FIELD_SAMPLING_RATIO,
    FIELD_ALIGNED,
    FIELD_MODE,
    FIELD_CONVENTION,
    FIELD_CHANNELS_LAST,
    FIELD_BOX_COUNTS,
    FIELD_CANONICAL_SCALE,
    FIELD_CANONICAL_LEVEL,
    FIELD_RETURN_INDICES,
    FIELD_BOX_GRADIENTS,
    FIELD_HALF_PIXEL,
    FIELD_CLOCKWISE,
    FIELD_LAYOUT,
    FIELD_CHANNELS,
    FIELD_EXTRAPOLATION_VALUE,
    FIELD_QUANTIZATION,
    FIELD_DTYPE,
    FIELD_TANGENT,
    FIELD_WITH_LEVELS,
    FIELDS
} field;

static const char *const field_names[FIELDS + 1] = {"name",
                                                    "direction",
                                                    "sizes",
                                                    "scales",
                                                    "sampling_ratio",
                                                    "aligned",
                                                    "mode",
                                                    "convention",
                                                    "channels_last",
                                                    "box_counts",
                                                    "canonical_scale",
                                                    "canonical_level",
                                                    "return_indices",
                                                    "box_gradients",
                                                    "half_pixel",
                                                    "clockwise",
                                                    "layout",
                                                    "channels",
                                                    "extrapolation_value",
                                                    "quantization",
                                                    "dtype",
                                                    "tangent",
                                                    "with_levels",
                                                    NULL};

static bool read_fields(PyObject *tuple, PyObject **fields) {
    if (PyTuple_Size(tuple) != FIELDS) {
        return FAIL(PyExc_TypeError, "call must be a tuple of %d fields", FIELDS);
    }
    for (int i = 0; i < FIELDS; i++) {
        fields[i] = PyTuple_GetItem(tuple, i);
    }
    return true;
}

static bool change_fields(PyObject *changes, PyObject **fields) {
    PyObject *key = NULL;
    PyObject *value = NULL;
    for (Py_ssize_t at = 0; PyDict_Next(changes, &at, &key, &value);) {
        int place = 0;
        if (!parse_choice(key, "a field", field_names, &place)) {
            return false;
        }
        fields[place] = value;
    }
    return true;
}

static const operator_form *read_spec(PyObject **fields, operator_spec *spec) {
    const operator_form *form = find_form(fields[FIELD_NAME], spec);
    if (form == NULL) {
        return NULL;
    }
    PyObject *scales = fields[FIELD_SCALES];
    bool one_scale = !form->pyramid && is_list(scales) && PySequence_Size(scales) == 1;
    PyObject *given[OPERATOR_ARGUMENTS] = {
        [CONVENTION] = fields[FIELD_CONVENTION],
        [MODE] = fields[FIELD_MODE],
        [SCALE] = one_scale ? PySequence_GetItem(scales, 0) : Py_NewRef(scales),
        [SAMPLING_RATIO] = fields[FIELD_SAMPLING_RATIO],
        [ALIGNED] = fields[FIELD_ALIGNED],
        [HALF_PIXEL] = fields[FIELD_HALF_PIXEL],
        [CLOCKWISE] = fields[FIELD_CLOCKWISE],
        [CANONICAL_SCALE] = fields[FIELD_CANONICAL_SCALE],
        [CANONICAL_LEVEL] = fields[FIELD_CANONICAL_LEVEL],
        [FILL] = fields[FIELD_EXTRAPOLATION_VALUE],
    };
    bool ok = given[SCALE] != NULL && fill_operator(given, spec);
    Py_XDECREF(given[SCALE]);
    return ok ? form : NULL;
}

static PyObject *if_given(PyObject *value) { return is_given(value) ? value : NULL; }

static bool read_call(call_state *call, PyObject **fields) {
    static const char *const directions[] = {[ROIKIT_FORWARD] = "",
                                             [ROIKIT_BACKWARD] = "_backward",
                                             [ROIKIT_BOX_BACKWARD] = "_box_backward",
                                             NULL};
    int pass = 0;
    call->form = read_spec(fields, &call->spec);
    if (call->form == NULL ||
        !parse_choice(fields[FIELD_DIRECTION], "direction", directions, &pass)) {
        return false;
    }
    call->pass = (roikit_pass)pass;
    PyObject **options = call->options;
    options[OPTION_LAYOUT] = fields[FIELD_LAYOUT];
    options[OPTION_CHANNELS] = if_given(fields[FIELD_CHANNELS]);
    options[OPTION_QUANTIZATION] = if_given(fields[FIELD_QUANTIZATION]);
    options[OPTION_DTYPE] = pass == ROIKIT_FORWARD ? if_given(fields[FIELD_DTYPE]) : NULL;
    options[OPTION_BOX_COUNTS] = if_given(fields[FIELD_BOX_COUNTS]);
    options[OPTION_CHANNELS_LAST] = fields[FIELD_CHANNELS_LAST];
    options[OPTION_WITH_LEVELS] = fields[FIELD_WITH_LEVELS];
    return start_operands(call);
}

/* Operands as the NumPy functions take maps: a list for a pyramid, and else the first alone. */
static PyObject *maps_among(call_state *call, PyObject *operands, Py_ssize_t start,
                            Py_ssize_t end) {
    return keep(&call->arrays, call->form->pyramid ? PySequence_GetSlice(operands, start, end)
                                                   : PySequence_GetItem(operands, start));
}

static bool forward(call_state *call, PyObject **fields, PyObject *operands, PyObject *boxes) {
    Py_ssize_t end = PY_SSIZE_T_MAX;
    if (fields[FIELD_TANGENT] == Py_True) {
        end = call->spec.levels;
        call->options[OPTION_TANGENTS] = maps_among(call, operands, end, PY_SSIZE_T_MAX);
        if (call->options[OPTION_TANGENTS] == NULL) {
            return false;
        }
    }
    PyObject *maps = maps_among(call, operands, 0, end);
    return maps != NULL &&
           compute_forward(call, maps, boxes, fields[FIELD_SIZES], fields[FIELD_RETURN_INDICES]);
}

/* A pyramid's shapes come end to end. */
static PyObject *shapes_of(call_state *call, PyObject *sizes) {
    if (!call->form->pyramid) {
        return sizes;
    }
    Py_ssize_t length = PySequence_Size(sizes);
    int levels = call->spec.levels;
    PyObject *shapes = length >= 0 ? keep(&call->arrays, PyList_New(levels)) : NULL;
    for (int level = 0; shapes != NULL && level < levels; level++) {
        PyObject *shape =
            PySequence_GetSlice(sizes, length * level / levels, length * (level + 1) / levels);
        if (shape == NULL || PyList_SetItem(shapes, level, shape) != 0) {
            return NULL;
        }
    }
    return shapes;
}

static bool backward(call_state *call, PyObject **fields, PyObject *operands, PyObject *boxes) {
    PyObject *grad = keep(&call->arrays, PySequence_GetItem(operands, 0));
    PyObject *shapes = grad != NULL ? shapes_of(call, fields[FIELD_SIZES]) : NULL;
    if (shapes == NULL) {
        return false;
    }
    if (PySequence_Size(operands) == 1) {
        return compute_backward(call, grad, boxes, shapes, NULL, NULL);
    }
    if (has_indices(call)) {
        PyObject *indices = keep(&call->arrays, PySequence_GetItem(operands, 1));
        return indices != NULL && compute_backward(call, grad, boxes, shapes, NULL, indices);
    }
    PyObject *maps = maps_among(call, operands, 1, PY_SSIZE_T_MAX);
    return maps != NULL && compute_backward(call, grad, boxes, shapes, maps, NULL);
}

PyObject *run_torch_call(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count) {
    enum { KIND, CALL, OPERANDS, BOXES, BATCH_INDICES, CHANGES, ARGUMENTS };
    PyObject *fields[FIELDS];
    if ((count != CHANGES && !has_arguments(count, ARGUMENTS)) ||
        !read_fields(args[CALL], fields) ||
        (count == ARGUMENTS && !change_fields(args[CHANGES], fields))) {
        return NULL;
    }
    call_state call;
    begin_call(&call, args[KIND]);
    call.options[OPTION_BATCH_INDICES] = if_given(args[BATCH_INDICES]);
    bool ok = read_call(&call, fields) && (call.pass == ROIKIT_FORWARD ? forward : backward)(
                                              &call, fields, args[OPERANDS], args[BOXES]);
    PyObject *results = ok ? list_results(&call) : NULL;
    end_call(&call);
    return results;
}

PyObject *describe_torch_call(PyObject *Py_UNUSED(module), PyObject *call) {
    PyObject *fields[FIELDS];
    operator_spec spec;
    return read_fields(call, fields) && read_spec(fields, &spec) != NULL ? describe_operator(&spec)
                                                                         : NULL;
}
