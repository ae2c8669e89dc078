/* roikit._core: its table of functions, and those that concern the library and the machine.
 * python/roikit/_core.pyi documents them all. */
#include "call.h"
#include "errors.h"
#include "torch_route.h"

static PyObject *none_or_raise(roikit_status status) {
    return status.code == ROIKIT_OK || raise_status(&status, NULL, NULL) ? Py_NewRef(Py_None)
                                                                         : NULL;
}

static PyObject *version(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    return PyUnicode_FromString(roikit_version());
}

static PyObject *get_num_threads(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    return PyLong_FromLong(roikit_get_num_threads());
}

static PyObject *set_num_threads(PyObject *Py_UNUSED(module), PyObject *count) {
    int32_t threads = 0;
    return parse_int32(count, "n", &threads) ? none_or_raise(roikit_set_num_threads(threads))
                                             : NULL;
}

static PyObject *isa(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    return Py_BuildValue("z", roikit_isa());
}

static PyObject *cap_isa(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *cap = NULL;
    return PyArg_ParseTuple(args, "z", &cap) ? none_or_raise(roikit_cap_isa(cap)) : NULL;
}

static PyObject *device_names(PyObject *Py_UNUSED(module), PyObject *name) {
    int choice = 0;
    if (!parse_choice(name, "backend", backend_names, &choice)) {
        return NULL;
    }
    roikit_backend backend = (roikit_backend)choice;
    if (!roikit_is_built(backend)) {
        return Py_NewRef(Py_None);
    }
    PyThreadState *thread = PyEval_SaveThread(); /* opening a driver can take seconds */
    int count = roikit_device_count(backend);
    PyEval_RestoreThread(thread);
    PyObject *names = PyList_New(count);
    for (int device = 0; names != NULL && device < count; device++) {
        char text[256] = "";
        roikit_status status = roikit_device_name(backend, device, text, sizeof text);
        PyObject *item = status.code == ROIKIT_OK || raise_status(&status, NULL, NULL)
                             ? PyUnicode_FromFormat("%s", text)
                             : NULL;
        if (item == NULL || PyList_SetItem(names, device, item) != 0) {
            Py_CLEAR(names);
        }
    }
    return names;
}

static PyMethodDef functions[] = {
    {"operator", (PyCFunction)(void (*)(void))make_operator, METH_FASTCALL | METH_KEYWORDS, NULL},
    {"forward", (PyCFunction)(void (*)(void))run_forward, METH_FASTCALL, NULL},
    {"backward", (PyCFunction)(void (*)(void))run_backward, METH_FASTCALL, NULL},
    {"compute", (PyCFunction)(void (*)(void))run_torch_call, METH_FASTCALL, NULL},
    {"route", (PyCFunction)(void (*)(void))choose_route, METH_FASTCALL, NULL},
    {"describe", describe_torch_call, METH_O, NULL},
    {"version", version, METH_NOARGS, NULL},
    {"get_num_threads", get_num_threads, METH_NOARGS, NULL},
    {"set_num_threads", set_num_threads, METH_O, NULL},
    {"isa", isa, METH_NOARGS, NULL},
    {"cap_isa", cap_isa, METH_VARARGS, NULL},
    {"device_names", device_names, METH_O, NULL},
    {NULL, NULL, 0, NULL},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "roikit._core", .m_size = -1,
                                 .m_methods = functions};

PyMODINIT_FUNC PyInit__core(void) {
    PyObject *module = init_arrays() ? PyModule_Create(&definition) : NULL;
    if (module != NULL &&
        (PyModule_AddIntConstant(module, "MAX_LEVELS", ROIKIT_MAX_LEVELS) != 0 ||
         PyModule_AddIntConstant(module, "MAX_OUTPUT_SIZE", ROIKIT_MAX_OUTPUT_SIZE) != 0 ||
         PyModule_AddIntConstant(module, "MAX_SAMPLING_RATIO", ROIKIT_MAX_SAMPLING_RATIO) != 0)) {
        Py_CLEAR(module);
    }
    return module;
}
