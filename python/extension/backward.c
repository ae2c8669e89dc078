/* _core.backward(op, options, kind, grad, boxes, shapes, maps, indices, wrt) */
#include "call.h"

static bool choose_pass(call_state *call, PyObject *wrt) {
    /* The first argument goes by three names. */
    static const char *const targets[] = {"boxes", "input", "inputs", "image", NULL};
    int target = 0;
    if (!parse_choice(wrt, "wrt", targets, &target)) {
        return false;
    }
    call->pass = target == 0 ? ROIKIT_BOX_BACKWARD : ROIKIT_BACKWARD;
    return call->options[OPTION_DTYPE] == NULL ||
           FAIL(PyExc_TypeError, "dtype is for forward calls: a gradient has the type of grad");
}

static bool view_sources(call_state *call, PyObject *grad, PyObject *maps, PyObject *indices) {
    if (!view_array(&call->arrays, grad, "grad", USE_READ, &call->patches) ||
        !has_layout(call, &call->patches, "grad") || (is_given(maps) && !view_maps(call, maps))) {
        return false;
    }
    call->operands.indices = is_given(indices) ? &call->indices : NULL;
    return !is_given(indices) ||
           view_array(&call->arrays, indices, "indices", USE_READ, &call->indices);
}

static bool shape_map_grads(call_state *call, PyObject *shapes) {
    const argument_names *names = call->form->names;
    PyObject *items[ROIKIT_MAX_LEVELS] = {NULL};
    bool ok = split_levels(call, shapes, names->shapes, items);
    for (int level = 0; ok && level < call->spec.levels; level++) {
        roikit_tensor *tensor = &call->map_grads[level];
        *tensor = (roikit_tensor){.dtype = call->patches.dtype};
        ok =
            parse_shape(items[level], names->shapes, &tensor->ndim, tensor->shape) &&
            has_layout(call, tensor, names->shapes) &&
            (call->operands.maps == NULL || has_shape(&call->maps[level], maps_name(call), tensor));
    }
    return ok;
}

static bool add_map_grads(call_state *call) {
    PyObject *out = call->options[OPTION_OUT];
    PyObject *outs[ROIKIT_MAX_LEVELS] = {NULL};
    bool ok = out == NULL || split_levels(call, out, "out", outs);
    for (int level = 0; ok && level < call->spec.levels; level++) {
        const roikit_tensor *model = call->operands.maps ? &call->maps[level] : &call->patches;
        ok = add_result(call, &call->map_grads[level], order_like(call, model), outs[level]);
    }
    call->operands.map_grads = call->map_grads;
    return ok;
}

/* The gradient is shaped as the boxes, except that packed boxes get plain rows. */
static bool add_box_grads(call_state *call) {
    roikit_tensor *grads = &call->box_grads;
    *grads = call->boxes;
    if (grads->ndim != 2 && grads->ndim != 4) {
        int64_t shape[] = {count_boxes(call),
                           call->form->coordinates + (call->operands.box_images == NULL)};
        *grads = roikit_dense(NULL, ROIKIT_FLOAT32, 2, shape);
    }
    grads->data = NULL;
    grads->byte_offset = 0;
    grads->dtype = call->patches.dtype == ROIKIT_FLOAT64 ? ROIKIT_FLOAT64 : ROIKIT_FLOAT32;
    call->operands.box_grads = grads;
    return add_result(call, grads, ROW_MAJOR, call->options[OPTION_OUT]);
}

bool compute_backward(call_state *call, PyObject *grad, PyObject *boxes, PyObject *shapes,
                      PyObject *maps, PyObject *indices) {
    return view_sources(call, grad, maps, indices) && shape_map_grads(call, shapes) &&
           view_boxes(call, boxes, call->map_grads[0].shape[call->axes.batch]) &&
           (call->pass == ROIKIT_BACKWARD ? add_map_grads(call) : add_box_grads(call)) &&
           run_call(call);
}

PyObject *run_backward(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count) {
    enum { OP, OPTION_DICT, KIND, GRAD, BOXES, SHAPES, MAPS, INDICES, WRT, ARGUMENTS };
    if (!has_arguments(count, ARGUMENTS)) {
        return NULL;
    }
    call_state call;
    PyObject *result = NULL;
    begin_call(&call, args[KIND]);
    if (read_settings(&call, args[OP], args[OPTION_DICT]) && choose_pass(&call, args[WRT]) &&
        compute_backward(&call, args[GRAD], args[BOXES], args[SHAPES], args[MAPS], args[INDICES])) {
        bool listed = call.form->pyramid && call.pass == ROIKIT_BACKWARD;
        result = listed ? list_results(&call) : Py_NewRef(call.results[0].array);
    }
    end_call(&call);
    return result;
}
