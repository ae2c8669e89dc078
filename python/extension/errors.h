/* The library's statuses as Python exceptions. */
#ifndef ROIKIT_PYTHON_ERRORS_H
#define ROIKIT_PYTHON_ERRORS_H

#include "arguments.h"

#include <roikit.h>

/* The header's name for an operand or field, and the Python argument that it came from. */
typedef struct renaming {
    const char *from, *to;
} renaming;

/* Raises the status, with `names` (NULL-terminated, or NULL) applied to its message, and returns
 * false. `box_counts` is NULL, or the number of boxes of each image when they came as a list, in
 * which a bad box is then located. */
bool raise_status(const roikit_status *status, const renaming *names, PyObject *box_counts);

#endif
