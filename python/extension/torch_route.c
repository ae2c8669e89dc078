/* _core.route: whether a call of roikit.torch may skip PyTorch's dispatcher, which would take twice
 * as long as a small call does. It asks many quick questions, as fetching dispatch keys is slow. */
#include "torch_route.h"

#include "arrays.h"

/* As in roikit/torch/_routes.py. */
typedef enum route { DISPATCHED, PROFILED, RECORDED, DIRECT } route;

static struct {
    PyObject *tensor, *parameter, *forward_ad;
    PyObject *has_function_mode, *is_tracing, *has_transforms, *is_profiling, *is_grad_enabled;
    PyObject *is_subclass_like; /* also true under any dispatch mode */
    PyObject *is_neg, *is_quantized, *requires_grad, *current_level; /* names */
} torch;

static bool import_torch(void) {
    static const struct {
        PyObject **object;
        const char *module, *name;
    } imports[] = {
        {&torch.tensor, "torch", "Tensor"},
        {&torch.parameter, "torch.nn", "Parameter"},
        {&torch.forward_ad, "torch.autograd", "forward_ad"},
        {&torch.has_function_mode, "torch._C", "_is_torch_function_mode_enabled"},
        {&torch.is_tracing, "torch._C", "_is_tracing"},
        {&torch.has_transforms, "torch._C", "_are_functorch_transforms_active"},
        {&torch.is_profiling, "torch._C._autograd", "_profiler_enabled"},
        {&torch.is_grad_enabled, "torch", "is_grad_enabled"},
        {&torch.is_subclass_like, "torch._C", "_dispatch_isTensorSubclassLike"},
        {&torch.is_neg, NULL, "is_neg"},
        {&torch.is_quantized, NULL, "is_quantized"},
        {&torch.requires_grad, NULL, "requires_grad"},
        {&torch.current_level, NULL, "_current_level"},
    };
    for (size_t i = 0; i < sizeof imports / sizeof *imports; i++) {
        if (imports[i].module == NULL) {
            *imports[i].object = PyUnicode_InternFromString(imports[i].name);
        } else {
            PyObject *module = PyImport_ImportModule(imports[i].module);
            *imports[i].object = module ? PyObject_GetAttrString(module, imports[i].name) : NULL;
            Py_XDECREF(module);
        }
        if (*imports[i].object == NULL) {
            return false;
        }
    }
    return true;
}

/* Takes over an answer. A failure counts as yes, which ends the questions. */
static bool yes(PyObject *answer) {
    Py_XDECREF(answer);
    return answer != Py_False;
}

/* An ordinary tensor, whose memory holds its values. */
static bool is_plain(PyObject *tensor) {
    PyObject *type = (PyObject *)Py_TYPE(tensor);
    return (type == torch.tensor || type == torch.parameter) &&
           !yes(PyObject_CallFunctionObjArgs(torch.is_subclass_like, tensor, NULL)) &&
           !yes(PyObject_GetAttr(tensor, torch.is_quantized)) &&
           !yes(PyObject_CallMethodObjArgs(tensor, torch.is_neg, NULL)) &&
           has_usable_memory(tensor);
}

static bool check_tensor(PyObject *tensor, bool *requires_grad) {
    if (!is_plain(tensor)) {
        return false;
    }
    *requires_grad = *requires_grad || yes(PyObject_GetAttr(tensor, torch.requires_grad));
    return !PyErr_Occurred();
}

/* Under forward-mode autograd a node refuses tangents, which would else be lost in silence. */
static bool has_forward_mode(void) {
    PyObject *level = PyObject_GetAttr(torch.forward_ad, torch.current_level);
    bool has = level != NULL && PyLong_AsLong(level) >= 0;
    Py_XDECREF(level);
    return has;
}

static route find_route(PyObject *operands, PyObject *boxes, PyObject *batch_indices) {
    bool requires_grad = false;
    bool plain = !yes(PyObject_CallNoArgs(torch.has_function_mode)) &&
                 !yes(PyObject_CallNoArgs(torch.is_tracing)) &&
                 !yes(PyObject_CallNoArgs(torch.has_transforms)) &&
                 check_tensor(boxes, &requires_grad) &&
                 (batch_indices == Py_None || is_plain(batch_indices));
    Py_ssize_t count = plain ? PySequence_Size(operands) : 0;
    for (Py_ssize_t i = 0; plain && i < count; i++) {
        PyObject *operand = PySequence_GetItem(operands, i);
        plain = operand != NULL && check_tensor(operand, &requires_grad);
        Py_XDECREF(operand);
    }
    if (!plain || count <= 0) {
        return DISPATCHED;
    }
    if (yes(PyObject_CallNoArgs(torch.is_profiling))) {
        return PROFILED;
    }
    return (requires_grad && yes(PyObject_CallNoArgs(torch.is_grad_enabled))) || has_forward_mode()
               ? RECORDED
               : DIRECT;
}

PyObject *choose_route(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count) {
    enum { OPERANDS, BOXES, BATCH_INDICES, ARGUMENTS };
    if (!has_arguments(count, ARGUMENTS) || (torch.current_level == NULL && !import_torch())) {
        return NULL;
    }
    route found = find_route(args[OPERANDS], args[BOXES], args[BATCH_INDICES]);
    return PyErr_Occurred() ? NULL : PyLong_FromLong(found);
}
