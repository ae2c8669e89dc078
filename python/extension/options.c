#include "options.h"

#include <stdlib.h>
#include <string.h>

const char *const backend_names[] = {"cpu", "cuda", "opencl", NULL};
const char *const dtype_names[] = {"float32", "float16", "bfloat16", "float64", "uint8",
                                   "int8",    "int32",   "int64",    NULL};
const char *const layout_names[] = {"NCHW", "NHWC", "NCHWc", "CNHWc", NULL};

static const char *const option_names[] = {
    "layout",  "channels",     "batch_indices", "out",         "device", "stream",
    "bad_row", "quantization", "dtype",         "_box_counts", NULL};

bool sort_options(PyObject *dict, PyObject *given[OPTIONS]) {
    PyObject *key = NULL;
    PyObject *value = NULL;
    for (Py_ssize_t at = 0; PyDict_Next(dict, &at, &key, &value);) {
        int place = find_name(key, option_names);
        if (place < 0) {
            return FAIL(PyExc_TypeError, "got an unexpected keyword argument %R", key);
        }
        given[place] = is_given(value) ? value : NULL;
    }
    return true;
}

static bool apply_quantization(PyObject *value, roikit_operands *operands) {
    if (!is_list(value) || PySequence_Size(value) != 2) {
        return FAIL(PyExc_TypeError, "quantization must be (scale, zero_point), not %.60R", value);
    }
    PyObject *pair = PySequence_Tuple(value);
    bool ok =
        pair != NULL &&
        parse_real(PyTuple_GetItem(pair, 0), "quantization's scale", &operands->quant_scale) &&
        parse_int32(PyTuple_GetItem(pair, 1), "quantization's zero point", &operands->zero_point);
    Py_XDECREF(pair);
    return ok && (operands->quant_scale != 0 ||
                  FAIL(PyExc_ValueError, "quantization's scale must be above 0"));
}

/* The library reads a channel count or a scale of 0 as "not given"; in Python that is None. */
bool apply_options(PyObject *const given[OPTIONS], roikit_operands *operands) {
    int layout = (int)operands->layout;
    if (given[OPTION_LAYOUT] != NULL &&
        !parse_choice(given[OPTION_LAYOUT], "layout", layout_names, &layout)) {
        return false;
    }
    operands->layout = (roikit_layout)layout;
    if (given[OPTION_CHANNELS] != NULL) {
        int32_t channels = 0;
        if (!parse_int32(given[OPTION_CHANNELS], "channels", &channels)) {
            return false;
        }
        if (channels <= 0) {
            return FAIL(PyExc_ValueError, "channels must be above 0, not %d", channels);
        }
        operands->channels = channels;
    }
    return given[OPTION_QUANTIZATION] == NULL ||
           apply_quantization(given[OPTION_QUANTIZATION], operands);
}

static bool read_device(const char *text, roikit_backend *backend, int32_t *device) {
    size_t length = strcspn(text, ":");
    const char *number = text + length + (text[length] == ':');
    size_t digits = strspn(number, "0123456789");
    if (number[digits] != '\0' || digits > 6 || (digits == 0 && text[length] == ':')) {
        return false;
    }
    for (int i = 0; backend_names[i] != NULL; i++) {
        if (strlen(backend_names[i]) == length && strncmp(text, backend_names[i], length) == 0) {
            *backend = (roikit_backend)i;
            *device = digits > 0 ? (int32_t)strtol(number, NULL, 10) : -1;
            return true;
        }
    }
    return false;
}

/* The device is -1 where the name has no number. */
bool parse_device(PyObject *value, roikit_backend *backend, int32_t *device) {
    PyObject *name = PyObject_Str(value); /* so that a torch.device is taken too */
    const char *text = name != NULL ? PyUnicode_AsUTF8AndSize(name, NULL) : NULL;
    bool ok = text != NULL && read_device(text, backend, device);
    Py_XDECREF(name);
    return ok || FAIL(PyUnicode_Check(value) ? PyExc_ValueError : PyExc_TypeError,
                      "device must be 'cpu', 'cuda:N' or 'opencl:N', not %.60R", value);
}

/* Takes "float32", numpy.float32, numpy.dtype("float32") and torch.float32 alike. */
bool parse_dtype(PyObject *value, roikit_dtype *dtype) {
    PyObject *full =
        PyType_Check(value) ? PyType_GetName((PyTypeObject *)value) : PyObject_Str(value);
    const char *text = full != NULL ? PyUnicode_AsUTF8AndSize(full, NULL) : NULL;
    const char *dot = text != NULL ? strrchr(text, '.') : NULL;
    int found = -1;
    for (int i = 0; text != NULL && dtype_names[i] != NULL; i++) {
        found = strcmp(dot != NULL ? dot + 1 : text, dtype_names[i]) == 0 ? i : found;
    }
    Py_XDECREF(full);
    *dtype = (roikit_dtype)found;
    return found >= 0 ||
           FAIL(PyExc_TypeError, "dtype must be the input's type or 'float32', not %.60R", value);
}
