#include "arguments.h"

#include <roikit.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void set_error(PyObject *type, const char *format, ...) {
    if (is_out_of_memory()) {
        return;
    }
    va_list arguments;
    va_start(arguments, format);
    PyErr_Clear();
    PyErr_FormatV(type, format, arguments);
    va_end(arguments);
}

bool has_arguments(Py_ssize_t count, Py_ssize_t expected) {
    return count == expected ||
           FAIL(PyExc_TypeError, "expected %zd arguments, not %zd", expected, count);
}

int find_name(PyObject *value, const char *const *names) {
    Py_ssize_t length = 0;
    const char *text = PyUnicode_AsUTF8AndSize(value, &length);
    if (text == NULL) {
        PyErr_Clear();
        return -1;
    }
    for (int i = 0; names[i] != NULL; i++) {
        if (text[0] == names[i][0] && strcmp(text, names[i]) == 0 &&
            strlen(text) == (size_t)length) {
            return i;
        }
    }
    return -1;
}

bool parse_choice(PyObject *value, const char *argument, const char *const *names, int *choice) {
    *choice = find_name(value, names);
    if (*choice >= 0) {
        return true;
    }
    char listed[256] = "";
    for (int i = 0; names[i] != NULL; i++) {
        size_t used = strlen(listed);
        (void)snprintf(listed + used, sizeof listed - used, "%s'%s'", i ? ", " : "", names[i]);
    }
    return FAIL(PyUnicode_Check(value) ? PyExc_ValueError : PyExc_TypeError,
                "%s must be one of %s, not %.60R", argument, listed, value);
}

bool parse_flag(PyObject *value, const char *argument, bool *flag) {
    int truth = PyNumber_Check(value) ? PyObject_IsTrue(value) : -1;
    *flag = truth == 1;
    return truth >= 0 ||
           FAIL(PyExc_TypeError, "%s must be True or False, not %.60R", argument, value);
}

static bool refuse_number(PyObject *value, const char *argument, const char *wanted) {
    return PyErr_ExceptionMatches(PyExc_OverflowError)
               ? FAIL(PyExc_ValueError, "%s is out of range", argument)
               : FAIL(PyExc_TypeError, "%s takes %s, not %.60R", argument, wanted, value);
}

bool parse_real(PyObject *value, const char *argument, double *real) {
    *real = PyFloat_AsDouble(value);
    return *real != -1 || !PyErr_Occurred() || refuse_number(value, argument, "real numbers");
}

static bool parse_int64(PyObject *value, const char *argument, int64_t *integer) {
    *integer = PyLong_AsLongLong(value);
    return *integer != -1 || !PyErr_Occurred() || refuse_number(value, argument, "integers");
}

bool parse_int32(PyObject *value, const char *argument, int32_t *integer) {
    int64_t wide = 0;
    if (!parse_int64(value, argument, &wide)) {
        return false;
    }
    *integer = (int32_t)wide;
    return *integer == wide || FAIL(PyExc_ValueError, "%s is out of range", argument);
}

PyObject *parse_sequence(PyObject *value, const char *argument, int most) {
    Py_ssize_t length = PySequence_Size(value);
    if (length < 0) {
        set_error(PyExc_TypeError, "%s must be a sequence, not %.60R", argument, value);
        return NULL;
    }
    PyObject *items = length <= most ? PySequence_Tuple(value) : NULL;
    if (items != NULL) {
        length = PyTuple_Size(items);
    }
    if (length < 1 || length > most) {
        Py_CLEAR(items);
        set_error(PyExc_ValueError, "%s must have 1 to %d items, not %zd", argument, most, length);
    }
    return items;
}

bool parse_shape(PyObject *value, const char *argument, int32_t *ndim, int64_t *shape) {
    PyObject *items = parse_sequence(value, argument, ROIKIT_MAX_DIMS);
    bool ok = items != NULL;
    *ndim = ok ? (int32_t)PyTuple_Size(items) : 0;
    for (int i = 0; ok && i < *ndim; i++) {
        ok = parse_int64(PyTuple_GetItem(items, i), argument, &shape[i]);
    }
    Py_XDECREF(items);
    return ok;
}

bool is_single(PyObject *value) {
    if (!PySequence_Check(value)) {
        return true;
    }
    bool single = PySequence_Size(value) < 0;
    PyErr_Clear();
    return single;
}

bool parse_per_axis(PyObject *value, const char *argument, int axes, int32_t *integers) {
    bool single = is_single(value);
    if (!single && PySequence_Size(value) != axes) {
        return FAIL(PyExc_ValueError, "%s must be one integer or a sequence of %d, not %.60R",
                    argument, axes, value);
    }
    bool ok = true;
    for (int i = 0; ok && i < axes; i++) {
        PyObject *item = single ? Py_NewRef(value) : PySequence_GetItem(value, i);
        ok = item != NULL && parse_int32(item, argument, &integers[i]);
        Py_XDECREF(item);
    }
    return ok;
}
