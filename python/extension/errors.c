#include "errors.h"

#include <string.h>

static PyObject *exception_for(roikit_code code) {
    switch (code) {
    case ROIKIT_BAD_VALUE:
    case ROIKIT_BAD_BOX:
        return PyExc_ValueError;
    case ROIKIT_BAD_TYPE:
        return PyExc_TypeError;
    case ROIKIT_NO_MEMORY:
        return PyExc_MemoryError;
    default:
        return PyExc_RuntimeError;
    }
}

bool raise_status(const roikit_status *status, const renaming *names, PyObject *box_counts) {
    const char *argument = "";
    const char *rest = status->message;
    size_t length = strspn(rest, "abcdefghijklmnopqrstuvwxyz_.");
    for (; names != NULL && names->from != NULL; names++) {
        if (strlen(names->from) == length && strncmp(rest, names->from, length) == 0) {
            argument = names->to;
            rest += length;
            break;
        }
    }
    PyObject *type = exception_for(status->code);
    if (status->code == ROIKIT_BAD_BOX && box_counts != NULL) {
        Py_ssize_t row = status->row;
        for (Py_ssize_t image = 0; image < PyList_Size(box_counts); image++) {
            Py_ssize_t count = PyLong_AsSsize_t(PyList_GetItem(box_counts, image));
            if (row < count) {
                return FAIL(type, "%s%s (that is boxes[%zd][%zd])", argument, rest, image, row);
            }
            row -= count;
        }
    }
    return FAIL(type, "%s%s", argument, rest);
}
