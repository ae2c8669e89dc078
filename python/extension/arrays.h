/* Python arrays as the library's tensors, uncopied. */
#ifndef ROIKIT_PYTHON_ARRAYS_H
#define ROIKIT_PYTHON_ARRAYS_H

#include "arguments.h"

#include <roikit.h>

/* At most two pyramids, and a few more arrays that may each be viewed twice. */
enum { MOST_ARRAYS = 2 * ROIKIT_MAX_LEVELS + 16 };

/* Keeps one call's arrays alive. The first that is viewed leads: the others must be on its device,
 * and results are made like it. */
typedef struct array_set {
    PyObject *kind; /* a roikit._arrays.Kind */
    PyObject *leader;
    const char *leader_name;
    roikit_dtype leader_dtype;
    bool leader_is_its_source; /* and not a capsule made from it */
    roikit_backend backend;
    int32_t device;
    int buffer_count, object_count;
    Py_buffer buffers[MOST_ARRAYS];
    PyObject *objects[6 * MOST_ARRAYS]; /* making and viewing a result keeps up to six */
} array_set;

typedef enum array_use {
    USE_READ,
    USE_WRITE,
    USE_NEW,    /* just allocated */
    USE_NUMBERS /* read, and converted first if a list or of a type that the library lacks */
} array_use;

/* The attributes of a kind, and other names that every call looks up. */
typedef struct interned_names {
    PyObject *dtype, *dtypes, *empty, *empty_gradient, *empty_on_host, *export, *large_memory,
        *mark_written, *numbers, *stream, *threads, *exchange_api;
} interned_names;
extern interned_names interned;
extern PyTypeObject *ndarray_type;

bool init_arrays(void);

void open_arrays(array_set *set, PyObject *kind);
void close_arrays(array_set *set);

/* Takes over a new reference, which may be NULL, until the set is closed; returns it. */
PyObject *keep(array_set *set, PyObject *object);

bool view_array(array_set *set, PyObject *array, const char *name, array_use use,
                roikit_tensor *tensor);

/* Whether DLPack's exchange API finds the array's elements on the CPU or on CUDA. Never raises. */
bool has_usable_memory(PyObject *array);

#endif
