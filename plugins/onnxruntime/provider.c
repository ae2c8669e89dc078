/* The execution provider. ONNX Runtime first asks which groups of nodes it wants, then hands each
 * group back as a graph of its own, to be compiled into one kernel. */
#include <stdlib.h>
#include <string.h>

#include "match.h"

static const char provider_name[] = "RoikitExecutionProvider";

typedef struct session_provider {
    OrtEp base;
    int threads;
} session_provider;

static OrtStatus *list_nodes(const OrtGraph *graph, const OrtNode ***nodes, size_t *count) {
    RETURN_IF_FAILED(ort->Graph_GetNumNodes(graph, count));
    *nodes = calloc(*count + 1, sizeof(const OrtNode *));
    return *nodes ? ort->Graph_GetNodes(graph, *nodes, *count) : out_of_memory();
}

/* ---- Choosing nodes ---- */

static bool never(const void *state, const OrtNode *node) {
    (void)state, (void)node;
    return false;
}

/* The first of the nodes gives the result. */
static OrtStatus *claim(OrtEpGraphSupportInfo *claims, const OrtNode *const *nodes, size_t count) {
    /* Fusing nodes whose result nothing reads crashes ONNX Runtime. */
    const OrtValueInfo *result = output_of(nodes[0]);
    if (is_internal(result) && all_readers(result, never, NULL)) {
        return NULL;
    }
    return ort->GetEpApi()->EpGraphSupportInfo_AddNodesToFuse(claims, nodes, count, NULL);
}

static OrtStatus *claim_nodes(OrtEpGraphSupportInfo *claims, const OrtNode **nodes, size_t count) {
    for (size_t last = 0; last < count; last++) {
        match pyramid;
        if (!match_pyramid(nodes[last], &pyramid) || !is_replaceable(&pyramid)) {
            continue;
        }
        RETURN_IF_FAILED(claim(claims, pyramid.nodes, (size_t)pyramid.node_count));
        for (size_t i = 0; i < count; i++) {
            if (is_matched(&pyramid, nodes[i])) {
                nodes[i] = NULL;
            }
        }
    }
    for (size_t i = 0; i < count; i++) {
        plan single;
        if (plan_node(nodes[i], &single) && is_unassigned(nodes[i])) {
            RETURN_IF_FAILED(claim(claims, &nodes[i], 1));
        }
    }
    return NULL;
}

static OrtStatus *get_capability(OrtEp *provider, const OrtGraph *graph,
                                 OrtEpGraphSupportInfo *claims) {
    (void)provider;
    const OrtNode **nodes = NULL;
    size_t count;
    OrtStatus *status = list_nodes(graph, &nodes, &count);
    if (!status) {
        status = claim_nodes(claims, nodes, count);
    }
    free(nodes);
    return status;
}

/* ---- Kernels ---- */

typedef struct kernel {
    OrtNodeComputeInfo base;
    pooler pooler;
} kernel;

static OrtStatus *create_state(OrtNodeComputeInfo *info, OrtNodeComputeContext *context,
                               void **state) {
    (void)context;
    *state = &((kernel *)info)->pooler;
    return NULL;
}

static OrtStatus *compute(OrtNodeComputeInfo *info, void *state, OrtKernelContext *context) {
    (void)info;
    return run_pooler(state, context);
}

static void release_state(OrtNodeComputeInfo *info, void *state) {
    (void)info;
    (void)state;
}

/* Nothing is kept from get_capability: a claimed group matches again, from its last node. */
static OrtStatus *plan_group(const OrtGraph *group, plan *result) {
    const OrtNode **nodes = NULL;
    size_t count;
    OrtStatus *status = list_nodes(group, &nodes, &count);
    const OrtNode *last = !status && count ? nodes[count - 1] : NULL;
    free(nodes);
    if (status || plan_node(last, result)) {
        return status;
    }
    match pyramid;
    if (!match_pyramid(last, &pyramid)) {
        return fail(ORT_FAIL, "roikit: was given nodes that it did not ask for");
    }
    *result = pyramid.plan;
    return NULL;
}

static OrtStatus *locate_operands(const OrtNode *fused, plan *planned) {
    size_t count;
    RETURN_IF_FAILED(ort->Node_GetNumInputs(fused, &count));
    const OrtValueInfo **inputs = calloc(count + 1, sizeof(const OrtValueInfo *));
    OrtStatus *status = inputs ? ort->Node_GetInputs(fused, inputs, count) : out_of_memory();
    for (int i = 0; inputs && !status && i < OPERAND_COUNT; i++) {
        if (!planned->operands[i]) {
            continue;
        }
        const char *name = value_name(planned->operands[i]);
        size_t position = 0;
        while (position < count && strcmp(value_name(inputs[position]), name) != 0) {
            position++;
        }
        planned->pooler.positions[i] = (int)position;
        if (position == count) {
            status = fail(ORT_FAIL, "roikit: the fused node lacks the input %s", name);
        }
    }
    free(inputs);
    return status;
}

static OrtStatus *compile_group(const OrtGraph *group, const OrtNode *fused, int threads,
                                OrtNodeComputeInfo **info) {
    plan planned = {0};
    RETURN_IF_FAILED(plan_group(group, &planned));
    RETURN_IF_FAILED(locate_operands(fused, &planned));
    planned.pooler.threads = threads;
    kernel *compiled = malloc(sizeof *compiled);
    if (!compiled) {
        return out_of_memory();
    }
    *compiled = (kernel){.base = {.ort_version_supported = API_VERSION,
                                  .CreateState = create_state,
                                  .Compute = compute,
                                  .ReleaseState = release_state},
                         .pooler = planned.pooler};
    *info = &compiled->base;
    return NULL;
}

static void release_kernels(OrtEp *provider, OrtNodeComputeInfo **infos, size_t count) {
    (void)provider;
    for (size_t i = 0; i < count; i++) {
        free(infos[i]);
        infos[i] = NULL;
    }
}

static OrtStatus *compile(OrtEp *provider, const OrtGraph **groups, const OrtNode **fused,
                          size_t count, OrtNodeComputeInfo **infos, OrtNode **context_nodes) {
    (void)context_nodes;
    for (size_t i = 0; i < count; i++) {
        OrtStatus *status =
            compile_group(groups[i], fused[i], ((session_provider *)provider)->threads, &infos[i]);
        if (status) {
            release_kernels(provider, infos, i);
            return status;
        }
    }
    return NULL;
}

/* ---- The provider and its factory ---- */

static const char *get_provider_name(const OrtEp *provider) {
    (void)provider;
    return provider_name;
}

/* An "EP context" model holds every provider's compiled kernels, and ours have no stored form. */
static bool stores_kernels(const OrtSessionOptions *options) {
    char flag[2];
    size_t size = sizeof flag;
    return succeeded(ort->GetSessionConfigEntry(options, "ep.context_enable", flag, &size)) &&
           flag[0] == '1';
}

static OrtStatus *claim_nothing(OrtEp *provider, const OrtGraph *graph,
                                OrtEpGraphSupportInfo *claims) {
    (void)provider, (void)graph, (void)claims;
    return NULL;
}

/* ONNX Runtime does not tell the size of its pool, and splitting the work for 64 threads makes one
 * thread up to 1.7 times slower. */
static OrtStatus *read_threads(const OrtSessionOptions *options, int *threads) {
    const char *key = "ep.roikitexecutionprovider.threads";
    int given;
    RETURN_IF_FAILED(ort->HasSessionConfigEntry(options, key, &given));
    if (!given) {
        return NULL;
    }
    char text[16];
    size_t size = sizeof text;
    char *end = text;
    long count = succeeded(ort->GetSessionConfigEntry(options, key, text, &size))
                     ? strtol(text, &end, 10)
                     : -1;
    if (count < 0 || end == text || *end) {
        return fail(ORT_INVALID_ARGUMENT, "roikit: the option threads must be a count, or 0");
    }
    *threads = count < ROIKIT_MAX_THREADS ? (int)count : ROIKIT_MAX_THREADS;
    return NULL;
}

static OrtStatus *create_provider(OrtEpFactory *factory, const OrtHardwareDevice *const *devices,
                                  const OrtKeyValuePairs *const *metadata, size_t device_count,
                                  const OrtSessionOptions *options, const OrtLogger *logger,
                                  OrtEp **provider) {
    (void)factory, (void)devices, (void)metadata, (void)device_count, (void)logger;
    int threads = 0;
    RETURN_IF_FAILED(read_threads(options, &threads));
    session_provider *created = malloc(sizeof *created);
    if (!created) {
        return out_of_memory();
    }
    *created = (session_provider){
        .base = {.ort_version_supported = API_VERSION,
                 .GetName = get_provider_name,
                 .GetCapability = stores_kernels(options) ? claim_nothing : get_capability,
                 .Compile = compile,
                 .ReleaseNodeComputeInfos = release_kernels},
        .threads = threads};
    *provider = &created->base;
    return NULL;
}

static void release_provider(OrtEpFactory *factory, OrtEp *provider) {
    (void)factory;
    free(provider);
}

static const char *get_factory_name(const OrtEpFactory *factory) {
    (void)factory;
    return provider_name;
}

static const char *get_vendor(const OrtEpFactory *factory) {
    (void)factory;
    return "roikit";
}

static uint32_t get_vendor_id(const OrtEpFactory *factory) {
    (void)factory;
    return 0;
}

static const char *get_version(const OrtEpFactory *factory) {
    (void)factory;
    return ROIKIT_VERSION;
}

static OrtStatus *get_supported_devices(OrtEpFactory *factory,
                                        const OrtHardwareDevice *const *devices, size_t count,
                                        OrtEpDevice **supported, size_t capacity, size_t *found) {
    *found = 0;
    for (size_t i = 0; i < count && capacity; i++) {
        if (ort->HardwareDevice_Type(devices[i]) == OrtHardwareDeviceType_CPU) {
            RETURN_IF_FAILED(
                ort->GetEpApi()->CreateEpDevice(factory, devices[i], NULL, NULL, supported));
            *found = 1;
            break;
        }
    }
    return NULL;
}

/* Tensors stay in the CPU provider's memory, so there is nothing to copy or to wait for. */
static OrtStatus *create_data_transfer(OrtEpFactory *factory, OrtDataTransferImpl **transfer) {
    (void)factory;
    *transfer = NULL;
    return NULL;
}

static bool is_stream_aware(const OrtEpFactory *factory) {
    (void)factory;
    return false;
}

EXPORTED OrtStatus *CreateEpFactories(const char *registered_name, const OrtApiBase *base,
                                      const OrtLogger *logger, OrtEpFactory **factories,
                                      size_t capacity, size_t *count) {
    (void)registered_name, (void)logger;
    static OrtEpFactory factory = {.ort_version_supported = API_VERSION,
                                   .GetName = get_factory_name,
                                   .GetVendor = get_vendor,
                                   .GetVendorId = get_vendor_id,
                                   .GetVersion = get_version,
                                   .GetSupportedDevices = get_supported_devices,
                                   .CreateEp = create_provider,
                                   .ReleaseEp = release_provider,
                                   .CreateDataTransfer = create_data_transfer,
                                   .IsStreamAware = is_stream_aware};
    RETURN_IF_FAILED(attach_runtime(base));
    /* Otherwise every node would look unsupported, and quietly stay with the CPU provider. */
    if (!roikit_isa() || !roikit_get_num_threads()) {
        return fail(ORT_INVALID_ARGUMENT, "roikit: ROIKIT_ISA or ROIKIT_NUM_THREADS is not valid");
    }
    if (!capacity) {
        return fail(ORT_INVALID_ARGUMENT, "roikit: no room for a provider factory");
    }
    factories[0] = &factory;
    *count = 1;
    return NULL;
}

EXPORTED OrtStatus *ReleaseEpFactory(OrtEpFactory *factory) {
    (void)factory;
    return NULL;
}
