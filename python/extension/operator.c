#include "operator.h"

#include "errors.h"

#include <string.h>

static const argument_names one_map = {
    "input", "input", "input_shape", "output_size", "spatial_scale", "batch_indices", "mode"};
static const argument_names many_maps = {
    "inputs", "inputs", "input_shapes", "output_size", "spatial_scales", "batch_indices", "mode"};
static const argument_names image = {"image", "input",       "image_shape", "crop_size",
                                     "scale", "box_indices", "method"};

static const char *const form_names[] = {"roi_align",
                                         "multiscale_roi_align",
                                         "roi_pool",
                                         "multiscale_roi_pool",
                                         "crop_and_resize",
                                         "ps_roi_align",
                                         "ps_roi_pool",
                                         "roi_align_rotated",
                                         "multiscale_roi_align_rotated",
                                         "precise_roi_pool",
                                         "roi_align_1d",
                                         "roi_align_3d",
                                         NULL};
static const operator_form forms[] = {
    {&one_map, ROIKIT_ROI_ALIGN, 2, 4, false},
    {&many_maps, ROIKIT_MULTISCALE_ROI_ALIGN, 2, 4, true},
    {&one_map, ROIKIT_ROI_POOL, 2, 4, false},
    {&many_maps, ROIKIT_ROI_POOL, 2, 4, true},
    {&image, ROIKIT_CROP_AND_RESIZE, 2, 4, false},
    {&one_map, ROIKIT_PS_ROI_ALIGN, 2, 4, false},
    {&one_map, ROIKIT_PS_ROI_POOL, 2, 4, false},
    {&one_map, ROIKIT_ROI_ALIGN_ROTATED, 2, 5, false},
    {&many_maps, ROIKIT_ROI_ALIGN_ROTATED, 2, 5, true},
    {&one_map, ROIKIT_PRECISE_ROI_POOL, 2, 4, false},
    {&one_map, ROIKIT_ROI_ALIGN_1D, 1, 2, false},
    {&one_map, ROIKIT_ROI_ALIGN_3D, 3, 6, false},
};

/* These follow the order of the header's enums. */
static const char *const conventions[] = {"torchvision", "onnx", "openvino",   "tvm", "mnn",
                                          "megengine",   "mmcv", "detectron2", NULL};
static const char *const modes[] = {"avg", "max", "bilinear", "nearest", NULL};
static const char *const shifts[] = {"after_scale", "before_scale", "centres", "none", NULL};

static const char *const parameters[] = {
    "name",    "convention", "mode",      "scale",           "sampling_ratio",
    "aligned", "half_pixel", "clockwise", "canonical_scale", "canonical_level",
    "fill",    NULL};

static bool bind(PyObject *const *args, Py_ssize_t count, PyObject *keywords, PyObject **given) {
    if (count < SAMPLING_RATIO || count > OPERATOR_ARGUMENTS) {
        return FAIL(PyExc_TypeError, "operator() takes %d to %d arguments", SAMPLING_RATIO,
                    OPERATOR_ARGUMENTS);
    }
    for (Py_ssize_t i = 0; i < OPERATOR_ARGUMENTS; i++) {
        given[i] = i < count ? args[i] : NULL;
    }
    for (Py_ssize_t i = 0; keywords != NULL && i < PyTuple_Size(keywords); i++) {
        int place = 0;
        if (!parse_choice(PyTuple_GetItem(keywords, i), "a keyword", parameters, &place)) {
            return false;
        }
        given[place] = args[count + i];
    }
    return true;
}

static bool start_params(const operator_form *form, PyObject **given, roikit_params *params) {
    int convention = 0;
    int mode = 0;
    int shift = 0;
    bool aligned = false;
    if (!parse_choice(given[CONVENTION], "convention", conventions, &convention) ||
        !parse_choice(given[MODE], form->names->mode, modes, &mode) ||
        (is_given(given[ALIGNED]) && !parse_flag(given[ALIGNED], "aligned", &aligned)) ||
        (is_given(given[HALF_PIXEL]) &&
         !parse_choice(given[HALF_PIXEL], "half_pixel", shifts, &shift))) {
        return false;
    }
    roikit_alignment shifted = (roikit_alignment)(ROIKIT_SHIFT_AFTER_SCALE + shift);
    roikit_alignment alignment = is_given(given[ALIGNED]) ? (aligned ? shifted : ROIKIT_UNALIGNED)
                                                          : ROIKIT_DEFAULT_ALIGNMENT;
    roikit_status status = roikit_init(&params->op, sizeof *params, form->kind,
                                       (roikit_convention)convention, (roikit_mode)mode, alignment);
    if (status.code == ROIKIT_OK && shift != 0 && !aligned) {
        /* Only now is it known whether the framework is aligned by default. */
        if (params->align.shift_after == 0) {
            return FAIL(PyExc_ValueError, "half_pixel=%R needs aligned=True", given[HALF_PIXEL]);
        }
        status = roikit_init(&params->op, sizeof *params, form->kind, (roikit_convention)convention,
                             (roikit_mode)mode, shifted);
    }
    const renaming names[] = {{"mode", form->names->mode}, {NULL, NULL}};
    return status.code == ROIKIT_OK || raise_status(&status, names, NULL);
}

static bool parse_reals(PyObject *value, const char *argument, int *count, double *reals) {
    PyObject *items = parse_sequence(value, argument, ROIKIT_MAX_LEVELS);
    bool ok = items != NULL;
    *count = ok ? (int)PyTuple_Size(items) : 0;
    for (int i = 0; ok && i < *count; i++) {
        ok = parse_real(PyTuple_GetItem(items, i), argument, &reals[i]);
    }
    Py_XDECREF(items);
    return ok;
}

static bool set_pyramid(const operator_form *form, PyObject **given, roikit_pyramid *pyramid,
                        int *levels) {
    if (!form->pyramid) {
        return parse_real(given[SCALE], form->names->scale, &pyramid->scale[0]);
    }
    if (is_given(given[CANONICAL_SCALE])) {
        double size = 0;
        if (!parse_real(given[CANONICAL_SCALE], "canonical_scale", &size)) {
            return false;
        }
        if (!(size > 0)) {
            return FAIL(PyExc_ValueError, "canonical_scale must be above 0");
        }
        /* A size alone does not give a pyramid to a convention that has none. */
        pyramid->canonical_size = pyramid->canonical_size != 0 ? size : 0;
    }
    return parse_reals(given[SCALE], form->names->scale, levels, pyramid->scale) &&
           (!is_given(given[CANONICAL_LEVEL]) ||
            parse_int32(given[CANONICAL_LEVEL], "canonical_level", &pyramid->canonical_level));
}

/* Python gives values per axis in array order, and the library takes x first. */
static bool set_align(const operator_form *form, PyObject **given, operator_spec *spec) {
    roikit_align_params *align = &spec->params.align;
    if (is_given(given[SAMPLING_RATIO])) {
        int32_t ratios[3] = {0};
        if (!parse_per_axis(given[SAMPLING_RATIO], "sampling_ratio", form->axes, ratios)) {
            return false;
        }
        for (int axis = 0; axis < form->axes; axis++) {
            align->sampling_ratio[axis] = ratios[form->axes - 1 - axis];
        }
    }
    bool clockwise = false;
    if (is_given(given[CLOCKWISE]) && !parse_flag(given[CLOCKWISE], "clockwise", &clockwise)) {
        return false;
    }
    align->clockwise ^= clockwise;
    if (form->axes < 3 || is_single(given[SCALE])) {
        return set_pyramid(form, given, &align->pyramid, &spec->levels);
    }
    double scales[ROIKIT_MAX_LEVELS] = {0};
    int count = 0;
    if (!parse_reals(given[SCALE], form->names->scale, &count, scales)) {
        return false;
    }
    for (int axis = 0; axis < 3; axis++) {
        align->axis_scale[axis] = scales[2 - axis];
    }
    return count == 3 ||
           FAIL(PyExc_ValueError, "spatial_scale must be one number or a sequence of 3, not %.60R",
                given[SCALE]);
}

static bool set_options(const operator_form *form, PyObject **given, operator_spec *spec) {
    switch (form->kind) {
    case ROIKIT_ROI_POOL:
    case ROIKIT_PS_ROI_POOL:
        return set_pyramid(form, given, &spec->params.pool.pyramid, &spec->levels);
    case ROIKIT_PRECISE_ROI_POOL:
        return set_pyramid(form, given, &spec->params.precise.pyramid, &spec->levels);
    case ROIKIT_CROP_AND_RESIZE:
        return given[FILL] == NULL ||
               parse_real(given[FILL], "extrapolation_value", &spec->params.crop.fill);
    default:
        return set_align(form, given, spec);
    }
}

const operator_form *find_form(PyObject *name, operator_spec *spec) {
    *spec = (operator_spec){.levels = 1};
    return parse_choice(name, "name", form_names, &spec->form) ? &forms[spec->form] : NULL;
}

bool fill_operator(PyObject **given, operator_spec *spec) {
    const operator_form *form = &forms[spec->form];
    return start_params(form, given, &spec->params) && set_options(form, given, spec);
}

PyObject *make_operator(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count,
                        PyObject *keywords) {
    PyObject *given[OPERATOR_ARGUMENTS];
    operator_spec spec;
    return bind(args, count, keywords, given) && find_form(given[NAME], &spec) != NULL &&
                   fill_operator(given, &spec)
               ? PyBytes_FromStringAndSize((const char *)&spec, sizeof spec)
               : NULL;
}

const operator_form *read_operator(PyObject *bytes, operator_spec *spec) {
    if (PyBytes_Size(bytes) != sizeof *spec) {
        set_error(PyExc_TypeError, "op must come from operator()");
        return NULL;
    }
    memcpy(spec, PyBytes_AsString(bytes), sizeof *spec);
    return &forms[spec->form];
}

static PyObject *describe_pyramid(const roikit_pyramid *pyramid) {
    return Py_BuildValue("{sd sd sd si si si}", "canonical_size", pyramid->canonical_size,
                         "inner_epsilon", pyramid->inner_epsilon, "outer_epsilon",
                         pyramid->outer_epsilon, "canonical_level", pyramid->canonical_level,
                         "levels_from_scales", pyramid->levels_from_scales, "drop_empty",
                         pyramid->drop_empty);
}

PyObject *describe_operator(const operator_spec *spec) {
    const roikit_align_params *align = &spec->params.align;
    const roikit_pool_params *pool = &spec->params.pool;
    switch (spec->params.op.kind) {
    case ROIKIT_CROP_AND_RESIZE:
    case ROIKIT_PRECISE_ROI_POOL:
        return PyDict_New();
    case ROIKIT_ROI_POOL:
    case ROIKIT_PS_ROI_POOL:
        return Py_BuildValue("{sN si si}", "pyramid", describe_pyramid(&pool->pyramid), "edges",
                             pool->edges, "round_half_up", pool->round_half_up);
    default:
        return Py_BuildValue("{sN s(iii) sf sf sf si si}", "pyramid",
                             describe_pyramid(&align->pyramid), "sampling_ratio",
                             align->sampling_ratio[0], align->sampling_ratio[1],
                             align->sampling_ratio[2], "shift_before", align->shift_before,
                             "shift_after", align->shift_after, "min_size", align->min_size,
                             "reduce", align->reduce, "border", align->border);
    }
}
