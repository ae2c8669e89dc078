#include "errors.h"

#include <stdio.h>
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

static const char *renamed(const char *word, size_t length, const renaming *names) {
    for (; names != NULL && names->from != NULL; names++) {
        if (strlen(names->from) == length && strncmp(word, names->from, length) == 0) {
            return names->to;
        }
    }
    return NULL;
}

static void translate(const char *message, const renaming *names, char *text, size_t capacity) {
    text[0] = '\0';
    while (*message != '\0') {
        size_t length = Py_MAX(strspn(message, "abcdefghijklmnopqrstuvwxyz_"), 1);
        const char *argument = renamed(message, length, names);
        size_t used = strlen(text);
        (void)snprintf(text + used, capacity - used, "%.*s",
                       (int)(argument != NULL ? strlen(argument) : length),
                       argument != NULL ? argument : message);
        message += length;
    }
}

bool raise_status(const roikit_status *status, const renaming *names, PyObject *box_counts) {
    char text[2 * sizeof status->message];
    translate(status->message, names, text, sizeof text);
    PyObject *type = exception_for(status->code);
    if (status->code == ROIKIT_BAD_BOX && box_counts != NULL) {
        Py_ssize_t row = status->row;
        for (Py_ssize_t image = 0; image < PyList_Size(box_counts); image++) {
            Py_ssize_t count = PyLong_AsSsize_t(PyList_GetItem(box_counts, image));
            if (row < count) {
                return FAIL(type, "%s (that is boxes[%zd][%zd])", text, image, row);
            }
            row -= count;
        }
    }
    return FAIL(type, "%s", text);
}
