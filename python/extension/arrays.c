#include "arrays.h"

#include "options.h"

#include <dlpack/dlpack.h>
#include <string.h>

interned_names interned;
PyTypeObject *ndarray_type;

bool init_arrays(void) {
    PyObject *numpy = PyImport_ImportModule("numpy");
    ndarray_type = numpy != NULL ? (PyTypeObject *)PyObject_GetAttrString(numpy, "ndarray") : NULL;
    Py_XDECREF(numpy);
    if (ndarray_type == NULL) {
        return false;
    }
    interned = (interned_names){
        .dtype = PyUnicode_InternFromString("dtype"),
        .dtypes = PyUnicode_InternFromString("dtypes"),
        .empty = PyUnicode_InternFromString("empty"),
        .empty_gradient = PyUnicode_InternFromString("empty_gradient"),
        .empty_on_host = PyUnicode_InternFromString("empty_on_host"),
        .export = PyUnicode_InternFromString("export"),
        .large_memory = PyUnicode_InternFromString("large_memory"),
        .mark_written = PyUnicode_InternFromString("mark_written"),
        .numbers = PyUnicode_InternFromString("numbers"),
        .stream = PyUnicode_InternFromString("stream"),
        .threads = PyUnicode_InternFromString("threads"),
        .exchange_api = PyUnicode_InternFromString("__dlpack_c_exchange_api__"),
    };
    return !PyErr_Occurred();
}

void open_arrays(array_set *set, PyObject *kind) {
    set->kind = kind;
    set->leader = NULL;
    set->buffer_count = 0;
    set->object_count = 0;
}

void close_arrays(array_set *set) {
    for (int i = 0; i < set->buffer_count; i++) {
        PyBuffer_Release(&set->buffers[i]);
    }
    for (int i = 0; i < set->object_count; i++) {
        Py_DECREF(set->objects[i]);
    }
}

PyObject *keep(array_set *set, PyObject *object) {
    if (object != NULL) {
        set->objects[set->object_count++] = object;
    }
    return object;
}

/* What either protocol says of an array, beside its tensor. */
typedef struct array_facts {
    DLDataType dtype;
    DLDevice device;
    bool read_only;
} array_facts;

static bool has_few_axes(const char *name, int ndim) {
    return ndim <= ROIKIT_MAX_DIMS ||
           FAIL(PyExc_ValueError, "%s has too many axes: %d", name, ndim);
}

static uint8_t code_of_format(const char *format) {
    format += strspn(format, "@=<>!^");
    if (format[0] == '\0' || format[1] != '\0') {
        return kDLOpaqueHandle;
    }
    return strchr("fdeg", format[0])     ? kDLFloat
           : strchr("bhilqn", format[0]) ? kDLInt
           : strchr("BHILQN", format[0]) ? kDLUInt
                                         : kDLOpaqueHandle;
}

/* NumPy has no format letter for the types of ml_dtypes, and raises if asked for one. That takes a
 * third of a small call, so the dtype of bfloat16 is remembered once it has been met. */
static PyObject *bfloat16_dtype;

static bool is_known_bfloat16(PyObject *array) {
    if (bfloat16_dtype == NULL || !Py_IS_TYPE(array, ndarray_type)) {
        return false;
    }
    PyObject *dtype = PyObject_GetAttr(array, interned.dtype);
    bool known = dtype == bfloat16_dtype;
    Py_XDECREF(dtype);
    return known;
}

static const char *unlisted_format(PyObject *array, uint8_t *code) {
    PyObject *dtype = PyObject_GetAttr(array, interned.dtype);
    PyObject *type = dtype != NULL ? PyType_GetName(Py_TYPE(dtype)) : NULL;
    PyObject *native = type != NULL ? PyObject_GetAttrString(dtype, "isnative") : NULL;
    const char *text = native != NULL ? PyUnicode_AsUTF8AndSize(type, NULL) : NULL;
    *code = text != NULL && strstr(text, "bfloat16") != NULL ? kDLBfloat : kDLOpaqueHandle;
    const char *order = native != Py_False ? "=" : PY_LITTLE_ENDIAN ? ">" : "<";
    if (*code == kDLBfloat && native == Py_True && bfloat16_dtype == NULL) {
        bfloat16_dtype = Py_NewRef(dtype);
    }
    Py_XDECREF(native);
    Py_XDECREF(type);
    Py_XDECREF(dtype);
    PyErr_Clear();
    return order;
}

/* Returns the buffer's format, of which only the byte order is left to read, or NULL. */
static const char *get_buffer(PyObject *array, Py_buffer *buffer, uint8_t *code) {
    const char *format = "=";
    if (is_known_bfloat16(array)) {
        *code = kDLBfloat;
    } else if (PyObject_GetBuffer(array, buffer, PyBUF_RECORDS_RO) == 0) {
        format = buffer->format != NULL ? buffer->format : "B";
        *code = code_of_format(format);
        return format;
    } else if (is_out_of_memory()) {
        return NULL;
    } else {
        PyErr_Clear();
        format = unlisted_format(array, code);
    }
    return PyObject_GetBuffer(array, buffer, PyBUF_STRIDES) == 0 ? format : NULL;
}

static bool view_buffer(array_set *set, PyObject *array, const char *name, roikit_tensor *tensor,
                        array_facts *facts) {
    Py_buffer *buffer = &set->buffers[set->buffer_count];
    const char *format = get_buffer(array, buffer, &facts->dtype.code);
    if (format == NULL) {
        return false;
    }
    set->buffer_count++;
    Py_ssize_t size = buffer->itemsize;
    facts->dtype.bits = size <= 16 ? (uint8_t)(8 * size) : 0;
    facts->read_only = buffer->readonly != 0;
    if (size > 1 && (PY_LITTLE_ENDIAN ? format[0] == '>' || format[0] == '!' : format[0] == '<')) {
        return FAIL(PyExc_ValueError, "%s is byte-swapped: convert it to native order", name);
    }
    if (!has_few_axes(name, buffer->ndim)) {
        return false;
    }
    tensor->data = buffer->buf;
    tensor->ndim = buffer->ndim;
    for (int axis = 0; size > 0 && axis < buffer->ndim; axis++) {
        tensor->shape[axis] = buffer->shape[axis];
        tensor->strides[axis] = buffer->strides[axis] / size;
        if (buffer->shape[axis] > 1 && buffer->strides[axis] % size != 0) {
            return FAIL(PyExc_ValueError, "%s is misaligned: a stride splits its elements", name);
        }
    }
    return true;
}

static bool view_dltensor(const DLTensor *source, const char *name, roikit_tensor *tensor,
                          array_facts *facts) {
    if (!has_few_axes(name, source->ndim)) {
        return false;
    }
    *tensor = roikit_dense(source->data, ROIKIT_FLOAT32, source->ndim, source->shape);
    tensor->byte_offset = (int64_t)source->byte_offset;
    /* CuPy 14 divides a negative stride in bytes as if it were unsigned. Multiplying back wraps to
     * the true one, and leaves any stride that fits in memory as it is. */
    int64_t size = source->dtype.bits >= 8 ? source->dtype.bits / 8 : 1;
    for (int axis = 0; source->strides != NULL && axis < source->ndim; axis++) {
        tensor->strides[axis] = (int64_t)((uint64_t)source->strides[axis] * (uint64_t)size) / size;
    }
    facts->dtype = source->dtype;
    facts->device = source->device;
    return true;
}

/* The capsule stays unconsumed, so it frees its tensor when the set lets go of it. */
static bool view_capsule(PyObject *capsule, const char *name, roikit_tensor *tensor,
                         array_facts *facts) {
    if (PyCapsule_IsValid(capsule, "dltensor")) {
        const DLManagedTensor *managed = PyCapsule_GetPointer(capsule, "dltensor");
        return view_dltensor(&managed->dl_tensor, name, tensor, facts);
    }
    const DLManagedTensorVersioned *managed = PyCapsule_GetPointer(capsule, "dltensor_versioned");
    if (managed == NULL || managed->version.major != DLPACK_MAJOR_VERSION) {
        return FAIL(PyExc_TypeError, "%s gave neither a DLPack 0.x nor a 1.x tensor", name);
    }
    facts->read_only =
        (managed->flags & (DLPACK_FLAG_BITMASK_READ_ONLY | DLPACK_FLAG_BITMASK_IS_COPIED)) != 0;
    return view_dltensor(&managed->dl_tensor, name, tensor, facts);
}

static bool exchange(PyObject *array, DLTensor *tensor) {
    PyObject *capsule = PyObject_GetAttr((PyObject *)Py_TYPE(array), interned.exchange_api);
    const DLPackExchangeAPI *api =
        capsule != NULL ? PyCapsule_GetPointer(capsule, "dlpack_exchange_api") : NULL;
    Py_XDECREF(capsule);
    while (api != NULL && api->header.version.major != DLPACK_MAJOR_VERSION) {
        api = (const DLPackExchangeAPI *)api->header.prev_api;
    }
    return api != NULL && api->dltensor_from_py_object_no_sync != NULL &&
           api->dltensor_from_py_object_no_sync(array, tensor) == 0;
}

static bool view_exchanged(PyObject *array, const char *name, roikit_tensor *tensor,
                           array_facts *facts) {
    DLTensor source;
    return exchange(array, &source)
               ? view_dltensor(&source, name, tensor, facts)
               : FAIL(PyExc_TypeError, "%s must be a dense array of real numbers that has memory",
                      name);
}

bool has_usable_memory(PyObject *array) {
    DLTensor tensor;
    if (!exchange(array, &tensor)) {
        PyErr_Clear();
        return false;
    }
    bool usable = tensor.data != NULL;
    for (int axis = 0; !usable && axis < tensor.ndim; axis++) {
        usable = tensor.shape[axis] == 0;
    }
    return usable && (tensor.device.device_type == kDLCPU || tensor.device.device_type == kDLCUDA);
}

/* The object to read: the array itself, or what its kind makes of it. A new array has nothing for
 * the kind to check, so it is read as the leader was. */
static PyObject *source_of(array_set *set, PyObject *array, const char *name, array_use use) {
    if (PyObject_TypeCheck(array, ndarray_type) || (use == USE_NEW && set->leader_is_its_source)) {
        return array;
    }
    PyObject *export = PyObject_GetAttr(set->kind, interned.export);
    PyObject *source = export == NULL      ? NULL
                       : export == Py_None ? Py_NewRef(array)
                                           : PyObject_CallFunction(export, "Os", array, name);
    Py_XDECREF(export);
    return keep(set, source);
}

static bool find_dtype(DLDataType type, roikit_dtype *dtype) {
    static const DLDataType types[] = {
        [ROIKIT_FLOAT32] = {kDLFloat, 32, 1},   [ROIKIT_FLOAT16] = {kDLFloat, 16, 1},
        [ROIKIT_BFLOAT16] = {kDLBfloat, 16, 1}, [ROIKIT_FLOAT64] = {kDLFloat, 64, 1},
        [ROIKIT_UINT8] = {kDLUInt, 8, 1},       [ROIKIT_INT8] = {kDLInt, 8, 1},
        [ROIKIT_INT32] = {kDLInt, 32, 1},       [ROIKIT_INT64] = {kDLInt, 64, 1}};
    for (size_t i = 0; i < sizeof types / sizeof *types; i++) {
        if (types[i].code == type.code && types[i].bits == type.bits && type.lanes == 1) {
            *dtype = (roikit_dtype)i;
            return true;
        }
    }
    return false;
}

static bool refuse_dtype(PyObject *array, const char *name) {
    PyObject *dtype = PyObject_GetAttr(array, interned.dtype);
    set_error(PyExc_TypeError, "%s has an unsupported element type: %.60S", name,
              dtype != NULL ? dtype : array);
    Py_XDECREF(dtype);
    return false;
}

static bool join_set(array_set *set, PyObject *array, const char *name, roikit_dtype dtype,
                     DLDevice place) {
    bool host = place.device_type == kDLCPU || place.device_type == kDLCUDAHost;
    if (!host && place.device_type != kDLCUDA && place.device_type != kDLCUDAManaged) {
        return FAIL(PyExc_ValueError, "%s is neither in host nor in CUDA memory", name);
    }
    roikit_backend backend = host ? ROIKIT_CPU : ROIKIT_CUDA;
    int32_t device = host ? 0 : place.device_id;
    if (set->leader == NULL) {
        set->leader = array;
        set->leader_name = name;
        set->leader_dtype = dtype;
        set->backend = backend;
        set->device = device;
    }
    return (backend == set->backend && device == set->device) ||
           FAIL(PyExc_ValueError, "%s is on %s:%d, but %s is on %s:%d", name,
                backend_names[backend], device, set->leader_name, backend_names[set->backend],
                set->device);
}

static PyObject *convert_numbers(array_set *set, PyObject *values, const char *name) {
    PyObject *text = PyUnicode_FromString(name);
    PyObject *array = text == NULL ? NULL
                                   : PyObject_CallMethodObjArgs(set->kind, interned.numbers, values,
                                                                set->leader, text, NULL);
    Py_XDECREF(text);
    return keep(set, array);
}

static bool read_array(array_set *set, PyObject *array, const char *name, array_use use,
                       roikit_tensor *tensor, array_facts *facts) {
    PyObject *source = source_of(set, array, name, use);
    if (source == NULL) {
        return false;
    }
    if (set->leader == NULL) {
        set->leader_is_its_source = source == array;
    }
    *facts = (array_facts){.dtype.lanes = 1, .device = {kDLCPU, 0}};
    *tensor = (roikit_tensor){0};
    if (PyCapsule_CheckExact(source)) {
        return view_capsule(source, name, tensor, facts);
    }
    return PyObject_CheckBuffer(source) ? view_buffer(set, source, name, tensor, facts)
                                        : view_exchanged(source, name, tensor, facts);
}

bool view_array(array_set *set, PyObject *array, const char *name, array_use use,
                roikit_tensor *tensor) {
    array_facts facts = {0};
    bool listed = use == USE_NUMBERS && (is_list(array) || PyRange_Check(array));
    if (!listed && !read_array(set, array, name, use, tensor, &facts)) {
        return false;
    }
    if (use == USE_NUMBERS && (listed || !find_dtype(facts.dtype, &tensor->dtype))) {
        array = convert_numbers(set, array, name);
        if (array == NULL || !read_array(set, array, name, use, tensor, &facts)) {
            return false;
        }
    }
    if (!find_dtype(facts.dtype, &tensor->dtype)) {
        return refuse_dtype(array, name);
    }
    if (use == USE_WRITE && facts.read_only) {
        return FAIL(PyExc_ValueError, "%s is read-only", name);
    }
    return join_set(set, array, name, tensor->dtype, facts.device);
}
