#ifndef ROIKIT_PYTHON_TORCH_ROUTE_H
#define ROIKIT_PYTHON_TORCH_ROUTE_H

#include <Python.h>

PyObject *choose_route(PyObject *module, PyObject *const *args, Py_ssize_t count);

#endif
