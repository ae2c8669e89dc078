/* One call of the library: the steps that forward and backward share. Each raises and returns false
 * or NULL on failure. */
#ifndef ROIKIT_PYTHON_CALL_H
#define ROIKIT_PYTHON_CALL_H

#include "operator.h"
#include "options.h"
#include "results.h"

/* A tensor that the call writes: the caller's `out`, or else a new array. */
typedef struct call_result {
    roikit_tensor *tensor;
    bool is_out;
    int64_t bytes;   /* 0 for `out` */
    PyObject *array; /* borrowed */
} call_result;

typedef struct call_state {
    roikit_pass pass;
    const operator_form *form;
    operator_spec spec;
    PyObject *options[OPTIONS];
    layout_axes axes;
    roikit_operands operands;
    roikit_context context;
    roikit_tensor maps[ROIKIT_MAX_LEVELS], map_grads[ROIKIT_MAX_LEVELS];
    roikit_tensor boxes, box_images, box_levels, patches, indices, box_grads, bad_row;
    int result_count;
    call_result results[ROIKIT_MAX_LEVELS];
    array_set arrays;
} call_state;

static inline bool is_backward(const call_state *call) {
    return call->pass == ROIKIT_BACKWARD || call->pass == ROIKIT_BOX_BACKWARD;
}

/* ---- call.c ---- */

void begin_call(call_state *call, PyObject *kind);
void end_call(call_state *call);

/* Follows once the form, the spec and the options are set. */
bool start_operands(call_state *call);

/* Sets those from the result of _core.operator and a dict of keywords, and starts the operands. */
bool read_settings(call_state *call, PyObject *op, PyObject *options);

/* Spreads an argument that has one item for each level, and is a list only for a pyramid. */
bool split_levels(call_state *call, PyObject *value, const char *name, PyObject **items);

bool has_layout(const call_state *call, const roikit_tensor *tensor, const char *name);
bool has_shape(const roikit_tensor *tensor, const char *name, const roikit_tensor *expected);
bool has_indices(const call_state *call);
const char *maps_name(const call_state *call);
bool view_levels(call_state *call, PyObject *value, const char *name, roikit_tensor *tensors);
bool view_maps(call_state *call, PyObject *maps);
bool view_boxes(call_state *call, PyObject *boxes, int64_t images);
int64_t count_boxes(const call_state *call);

/* The memory format of results that follow `model`. */
memory_order order_like(const call_state *call, const roikit_tensor *model);

/* Adds a result whose shape and type are set. `out` is NULL or the array to write it into. */
bool add_result(call_state *call, roikit_tensor *tensor, memory_order order, PyObject *out);

PyObject *list_results(const call_state *call);

/* ---- run.c ---- */

/* Allocates the results that need it, and runs the library. */
bool run_call(call_state *call);

/* ---- forward.c and backward.c ---- */

/* The rest of a call whose operands have been started. Backward needs the pass to be set. */
bool compute_forward(call_state *call, PyObject *maps, PyObject *boxes, PyObject *output_size,
                     PyObject *return_indices);
bool compute_backward(call_state *call, PyObject *grad, PyObject *boxes, PyObject *shapes,
                      PyObject *maps, PyObject *indices);

/* ---- The module's functions, in those two files and in torch_call.c ---- */

PyObject *run_forward(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *run_backward(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *run_torch_call(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *describe_torch_call(PyObject *module, PyObject *call);

#endif
