/* The keywords that all operators share. */
#ifndef ROIKIT_PYTHON_OPTIONS_H
#define ROIKIT_PYTHON_OPTIONS_H

#include "arguments.h"

#include <roikit.h>

typedef enum option {
    OPTION_LAYOUT,
    OPTION_CHANNELS,
    OPTION_BATCH_INDICES,
    OPTION_OUT,
    OPTION_DEVICE,
    OPTION_STREAM,
    OPTION_BAD_ROW,
    OPTION_QUANTIZATION,
    OPTION_DTYPE,
    OPTION_BOX_COUNTS,
    /* Only roikit.torch has these, so they have no keyword. */
    OPTION_CHANNELS_LAST, /* None follows the first operand */
    OPTION_TANGENTS,
    OPTION_WITH_LEVELS,
    OPTIONS
} option;

/* In the order of the header's enums, and NULL-terminated. */
extern const char *const backend_names[];
extern const char *const dtype_names[];
extern const char *const layout_names[];

/* Spreads the dict over `given`, which starts as NULLs, as borrowed references. None stays NULL. */
bool sort_options(PyObject *dict, PyObject *given[OPTIONS]);

/* Sets the layout, the channel count and the quantization, where given. */
bool apply_options(PyObject *const given[OPTIONS], roikit_operands *operands);

bool parse_device(PyObject *value, roikit_backend *backend, int32_t *device);
bool parse_dtype(PyObject *value, roikit_dtype *dtype);

#endif
