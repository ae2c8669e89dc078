/* Python values to C values. Each function raises and returns false on a bad one. */
#ifndef ROIKIT_PYTHON_ARGUMENTS_H
#define ROIKIT_PYTHON_ARGUMENTS_H

#include <Python.h>
#include <stdbool.h>
#include <stdint.h>

static inline bool is_out_of_memory(void) {
    return PyErr_Occurred() != NULL && PyErr_ExceptionMatches(PyExc_MemoryError);
}

/* Raises `type` with a message in PyUnicode_FromFormat's format, in place of any error but a lack
 * of memory. */
void set_error(PyObject *type, const char *format, ...);
#define FAIL(...) (set_error(__VA_ARGS__), false)

static inline bool is_given(PyObject *value) { return value != NULL && value != Py_None; }
static inline bool is_list(PyObject *value) { return PyList_Check(value) || PyTuple_Check(value); }

/* Not a sequence. An array of no dimensions claims to be one, but has no length. */
bool is_single(PyObject *value);

bool has_arguments(Py_ssize_t count, Py_ssize_t expected);

/* The position of `value` among the NULL-terminated `names`, or -1. Never raises. */
int find_name(PyObject *value, const char *const *names);

bool parse_choice(PyObject *value, const char *argument, const char *const *names, int *choice);
bool parse_flag(PyObject *value, const char *argument, bool *flag);
bool parse_real(PyObject *value, const char *argument, double *real);
bool parse_int32(PyObject *value, const char *argument, int32_t *integer);

/* Any sequence of 1 to `most` items, as a new tuple. */
PyObject *parse_sequence(PyObject *value, const char *argument, int most);

bool parse_shape(PyObject *value, const char *argument, int32_t *ndim, int64_t *shape);

/* One integer for all axes, or one for each. */
bool parse_per_axis(PyObject *value, const char *argument, int axes, int32_t *integers);

#endif
