/* _core.forward(op, options, kind, maps, boxes, output_size, return_indices) */
#include "call.h"

/* A position-sensitive map has a channel for each bin of each output channel. */
static int64_t channel_axis_length(const call_state *call, int64_t bins) {
    const roikit_tensor *map = &call->maps[0];
    int64_t length = map->shape[call->axes.channel];
    if (call->form->kind != ROIKIT_PS_ROI_ALIGN && call->form->kind != ROIKIT_PS_ROI_POOL) {
        return length;
    }
    int64_t lanes = call->axes.blocked ? map->shape[map->ndim - 1] : 1;
    int64_t channels = call->axes.blocked && call->operands.channels != 0 ? call->operands.channels
                                                                          : length * lanes;
    return lanes > 0 ? (channels / bins + lanes - 1) / lanes : 0;
}

static bool shape_patches(call_state *call, PyObject *output_size) {
    const char *name = call->form->names->output_size;
    int32_t size[3] = {1, 1, 1};
    if (!parse_per_axis(output_size, name, call->form->axes, size)) {
        return false;
    }
    roikit_tensor *patches = &call->patches;
    *patches = call->maps[0];
    patches->data = NULL;
    patches->byte_offset = 0;
    for (int axis = 0; axis < call->form->axes; axis++) {
        if (size[axis] < 1 || size[axis] > ROIKIT_MAX_OUTPUT_SIZE) {
            return FAIL(PyExc_ValueError, "%s must be 1 to %d along each axis, not %.60R", name,
                        ROIKIT_MAX_OUTPUT_SIZE, output_size);
        }
        patches->shape[call->axes.spatial + axis] = size[axis];
    }
    patches->shape[call->axes.batch] = count_boxes(call);
    patches->shape[call->axes.channel] = channel_axis_length(call, (int64_t)size[0] * size[1]);
    PyObject *dtype = call->options[OPTION_DTYPE];
    return dtype == NULL || parse_dtype(dtype, &patches->dtype);
}

/* With indices, `out` is the patches' array or a pair of that and the indices' array. */
static bool add_results(call_state *call, bool with_indices) {
    memory_order order = order_like(call, &call->maps[0]);
    PyObject *out = call->options[OPTION_OUT];
    PyObject *indices_out = NULL;
    if (!with_indices) {
        return add_result(call, &call->patches, order, out);
    }
    if (!has_indices(call)) {
        return FAIL(PyExc_ValueError, "return_indices needs mode='max'");
    }
    if (out != NULL && PyTuple_Check(out) && PyTuple_Size(out) == 2) {
        indices_out = PyTuple_GetItem(out, 1);
        out = PyTuple_GetItem(out, 0);
    }
    call->indices = call->patches;
    call->indices.dtype = ROIKIT_INT32;
    call->operands.indices = &call->indices;
    return add_result(call, &call->patches, order, out) &&
           add_result(call, &call->indices, order, indices_out);
}

/* For the double backward of a max RoIAlign: the maps pick each bin's sample, and the tangents,
 * which are shaped as the maps, give its value. */
static bool view_tangents(call_state *call) {
    PyObject *tangents = call->options[OPTION_TANGENTS];
    if (tangents == NULL) {
        return true;
    }
    call->pass = ROIKIT_TANGENT;
    call->operands.map_grads = call->map_grads;
    return view_levels(call, tangents, "tangents", call->map_grads);
}

bool compute_forward(call_state *call, PyObject *maps, PyObject *boxes, PyObject *output_size,
                     PyObject *return_indices) {
    bool with_indices = false;
    return parse_flag(return_indices, "return_indices", &with_indices) && view_maps(call, maps) &&
           view_tangents(call) && view_boxes(call, boxes, call->maps[0].shape[call->axes.batch]) &&
           shape_patches(call, output_size) && add_results(call, with_indices) && run_call(call);
}

PyObject *run_forward(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count) {
    enum { OP, OPTION_DICT, KIND, MAPS, BOXES, OUTPUT_SIZE, RETURN_INDICES, ARGUMENTS };
    if (!has_arguments(count, ARGUMENTS)) {
        return NULL;
    }
    call_state call;
    PyObject *result = NULL;
    begin_call(&call, args[KIND]);
    if (read_settings(&call, args[OP], args[OPTION_DICT]) &&
        compute_forward(&call, args[MAPS], args[BOXES], args[OUTPUT_SIZE], args[RETURN_INDICES])) {
        result = call.result_count == 2
                     ? PyTuple_Pack(2, call.results[0].array, call.results[1].array)
                     : Py_NewRef(call.results[0].array);
    }
    end_call(&call);
    return result;
}
