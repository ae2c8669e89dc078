/* mmcv's private nodes. ONNX Runtime has to know an operator before it loads a model, which is
 * before it asks any provider, so these are custom operators of the CPU provider. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "pooler.h"

static const char *const domain_names[] = {"mmcv", "mmdeploy"};

static const struct {
    const char *name;
    bool rotated;
} definitions[] = {{"MMCVRoiAlign", false}, {"MMCVRoIAlignRotated", true}};

static const ONNXTensorElementDataType float_types[] = {
    ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_BFLOAT16, ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE};

enum {
    DOMAIN_COUNT = sizeof domain_names / sizeof *domain_names,
    DEFINITION_COUNT = sizeof definitions / sizeof *definitions,
    TYPE_COUNT = sizeof float_types / sizeof *float_types
};

typedef struct custom_operator {
    OrtCustomOp base;
    const char *name;
    bool rotated;
    ONNXTensorElementDataType type;
} custom_operator;

static OrtStatus *read_mode(const OrtKernelInfo *info, const char *name, roikit_mode *mode) {
    char text[32];
    size_t size = sizeof text;
    RETURN_IF_FAILED(ort->KernelInfoGetAttribute_string(info, "mode", text, &size));
    *mode = strcmp(text, "max") == 0 ? ROIKIT_MAX : ROIKIT_AVG;
    if (*mode == ROIKIT_AVG && strcmp(text, "avg") != 0) {
        return fail(ORT_INVALID_ARGUMENT, "roikit, in %s: mode must be avg or max, not %s", name,
                    text);
    }
    return NULL;
}

/* Every attribute is required, as in mmcv's own kernels. */
static OrtStatus *read_node(const custom_operator *op, const OrtKernelInfo *info, pooler *result) {
    int64_t aligned;
    int64_t clockwise = 0;
    int64_t ratio;
    float scale;
    roikit_mode mode = ROIKIT_AVG;
    RETURN_IF_FAILED(ort->KernelInfoGetAttribute_int64(info, "aligned", &aligned));
    RETURN_IF_FAILED(ort->KernelInfoGetAttribute_int64(info, "sampling_ratio", &ratio));
    RETURN_IF_FAILED(ort->KernelInfoGetAttribute_float(info, "spatial_scale", &scale));
    RETURN_IF_FAILED(op->rotated ? ort->KernelInfoGetAttribute_int64(info, "clockwise", &clockwise)
                                 : read_mode(info, op->name, &mode));
    RETURN_IF_FAILED(
        init_pooler(result, op->name, op->rotated ? ROIKIT_ROI_ALIGN_ROTATED : ROIKIT_ROI_ALIGN,
                    ROIKIT_MMCV, mode, aligned ? ROIKIT_SHIFT_AFTER_SCALE : ROIKIT_UNALIGNED));
    RETURN_IF_FAILED(ort->KernelInfoGetAttribute_int64(info, "output_height", &result->height));
    RETURN_IF_FAILED(ort->KernelInfoGetAttribute_int64(info, "output_width", &result->width));
    set_sampling_ratio(result, ratio);
    result->params.align.pyramid.scale[0] = scale;
    result->params.align.clockwise = clockwise != 0;
    result->box_columns = op->rotated ? 6 : 5;
    result->positions[FIRST_MAP] = 0;
    result->positions[BOXES] = 1;
    return check_pooler(result);
}

static OrtStatus *create_kernel(const OrtCustomOp *op, const OrtApi *api, const OrtKernelInfo *info,
                                void **kernel) {
    (void)api;
    pooler result;
    RETURN_IF_FAILED(read_node((const custom_operator *)op, info, &result));
    *kernel = malloc(sizeof result);
    if (!*kernel) {
        return out_of_memory();
    }
    memcpy(*kernel, &result, sizeof result);
    return NULL;
}

static OrtStatus *compute(void *kernel, OrtKernelContext *context) {
    return run_pooler(kernel, context);
}

static const char *get_name(const OrtCustomOp *op) { return ((const custom_operator *)op)->name; }

static const char *get_provider(const OrtCustomOp *op) {
    (void)op;
    return "CPUExecutionProvider";
}

static size_t count_inputs(const OrtCustomOp *op) {
    (void)op;
    return 2;
}

static size_t count_outputs(const OrtCustomOp *op) {
    (void)op;
    return 1;
}

static ONNXTensorElementDataType get_type(const OrtCustomOp *op, size_t position) {
    (void)position;
    return ((const custom_operator *)op)->type;
}

static OrtCustomOpInputOutputCharacteristic is_required(const OrtCustomOp *op, size_t position) {
    (void)op, (void)position;
    return INPUT_OUTPUT_REQUIRED;
}

static OrtMemType get_memory_type(const OrtCustomOp *op, size_t position) {
    (void)op, (void)position;
    return OrtMemTypeDefault;
}

static const OrtCustomOp callbacks = {.version = API_VERSION,
                                      .GetName = get_name,
                                      .GetExecutionProviderType = get_provider,
                                      .GetInputTypeCount = count_inputs,
                                      .GetInputType = get_type,
                                      .GetInputCharacteristic = is_required,
                                      .GetInputMemoryType = get_memory_type,
                                      .GetOutputTypeCount = count_outputs,
                                      .GetOutputType = get_type,
                                      .GetOutputCharacteristic = is_required,
                                      .CreateKernelV2 = create_kernel,
                                      .KernelComputeV2 = compute,
                                      .KernelDestroy = free};

/* Sessions keep pointers to these. They are made once, and never released. */
static custom_operator operators[DEFINITION_COUNT * TYPE_COUNT];
static OrtCustomOpDomain *domains[DOMAIN_COUNT];
static bool domains_ready;

static OrtStatus *create_domain(const char *name, OrtCustomOpDomain **domain) {
    RETURN_IF_FAILED(ort->CreateCustomOpDomain(name, domain));
    for (size_t i = 0; i < sizeof operators / sizeof *operators; i++) {
        RETURN_IF_FAILED(ort->CustomOpDomain_Add(*domain, &operators[i].base));
    }
    return NULL;
}

static void create_domains(void) {
    for (size_t i = 0; i < sizeof operators / sizeof *operators; i++) {
        operators[i] =
            (custom_operator){callbacks, definitions[i / TYPE_COUNT].name,
                              definitions[i / TYPE_COUNT].rotated, float_types[i % TYPE_COUNT]};
    }
    domains_ready = true;
    for (size_t i = 0; i < DOMAIN_COUNT; i++) {
        domains_ready &= succeeded(create_domain(domain_names[i], &domains[i]));
    }
}

EXPORTED OrtStatus *RegisterCustomOps(OrtSessionOptions *options, const OrtApiBase *base) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    RETURN_IF_FAILED(attach_runtime(base));
    pthread_once(&once, create_domains);
    if (!domains_ready) {
        return out_of_memory();
    }
    for (size_t i = 0; i < DOMAIN_COUNT; i++) {
        RETURN_IF_FAILED(ort->AddCustomOpDomain(options, domains[i]));
    }
    return NULL;
}
