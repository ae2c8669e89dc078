/* An operator's arguments as the library's parameters. */
#ifndef ROIKIT_PYTHON_OPERATOR_H
#define ROIKIT_PYTHON_OPERATOR_H

#include "arguments.h"

#include <roikit.h>

/* What a Python function calls its arguments. */
typedef struct argument_names {
    const char *maps, *backward_maps, *shapes, *output_size, *scale, *box_images, *mode;
} argument_names;

typedef struct operator_form {
    const argument_names *names;
    roikit_operator kind;
    int axes;        /* spatial ones */
    int coordinates; /* of a box */
    bool pyramid;    /* maps, scales and shapes come as lists */
} operator_form;

/* Python holds this as opaque bytes. */
typedef struct operator_spec {
    roikit_params params;
    int form;
    int levels;
} operator_spec;

/* The arguments of _core.operator. */
enum {
    NAME,
    CONVENTION,
    MODE,
    SCALE,
    SAMPLING_RATIO, /* this and the rest may be left out */
    ALIGNED,
    HALF_PIXEL,
    CLOCKWISE,
    CANONICAL_SCALE,
    CANONICAL_LEVEL,
    FILL,
    OPERATOR_ARGUMENTS
};

/* The two steps that make a spec. Each raises and returns NULL or false on a bad argument. */
const operator_form *find_form(PyObject *name, operator_spec *spec);
bool fill_operator(PyObject **given, operator_spec *spec);

PyObject *make_operator(PyObject *module, PyObject *const *args, Py_ssize_t count,
                        PyObject *keywords);

/* The options that decide whether ONNX has a node for the operator, as a dict. */
PyObject *describe_operator(const operator_spec *spec);

/* The inverse of make_operator. Raises and returns NULL if given anything else. */
const operator_form *read_operator(PyObject *bytes, operator_spec *spec);

#endif
