#include "graph.h"

#include <stdlib.h>
#include <string.h>

bool is_operator(const OrtNode *node, const char *type) {
    const char *found;
    const char *domain;
    size_t inputs;
    size_t outputs;
    return node && succeeded(ort->Node_GetOperatorType(node, &found)) && !strcmp(found, type) &&
           succeeded(ort->Node_GetDomain(node, &domain)) &&
           (!*domain || !strcmp(domain, "ai.onnx")) &&
           succeeded(ort->Node_GetNumInputs(node, &inputs)) && inputs <= MAX_NODE_INPUTS &&
           succeeded(ort->Node_GetNumOutputs(node, &outputs)) && outputs == 1;
}

bool is_unassigned(const OrtNode *node) {
    const char *provider;
    return succeeded(ort->Node_GetEpName(node, &provider)) && (!provider || !*provider);
}

const char *node_name(const OrtNode *node) {
    const char *name;
    return succeeded(ort->Node_GetName(node, &name)) && *name ? name : value_name(output_of(node));
}

int since_version(const OrtNode *node) {
    int version;
    return succeeded(ort->Node_GetSinceVersion(node, &version)) ? version : UNKNOWN;
}

const OrtValueInfo *input_of(const OrtNode *node, int position) {
    const OrtValueInfo *inputs[MAX_NODE_INPUTS] = {0};
    if (position >= MAX_NODE_INPUTS) {
        return NULL;
    }
    return succeeded(ort->Node_GetInputs(node, inputs, MAX_NODE_INPUTS)) ? inputs[position] : NULL;
}

const OrtValueInfo *output_of(const OrtNode *node) {
    const OrtValueInfo *output;
    return succeeded(ort->Node_GetOutputs(node, &output, 1)) ? output : NULL;
}

static const OrtOpAttr *attribute_of(const OrtNode *node, const char *name) {
    const OrtOpAttr *attribute;
    return succeeded(ort->Node_GetAttributeByName(node, name, &attribute)) ? attribute : NULL;
}

/* ONNX Runtime has checked each attribute's type against the operator's schema. */
static void read_scalar(const OrtNode *node, const char *name, OrtOpAttrType type, void *scalar,
                        size_t size) {
    const OrtOpAttr *attribute = attribute_of(node, name);
    if (attribute) {
        succeeded(ort->ReadOpAttr(attribute, type, scalar, size, &size));
    }
}

int64_t integer_attribute(const OrtNode *node, const char *name, int64_t absent) {
    read_scalar(node, name, ORT_OP_ATTR_INT, &absent, sizeof absent);
    return absent;
}

float float_attribute(const OrtNode *node, const char *name, float absent) {
    read_scalar(node, name, ORT_OP_ATTR_FLOAT, &absent, sizeof absent);
    return absent;
}

bool string_attribute_is(const OrtNode *node, const char *name, const char *text, bool absent) {
    const OrtOpAttr *attribute = attribute_of(node, name);
    if (!attribute) {
        return absent;
    }
    char found[32] = {0};
    size_t size;
    return succeeded(
               ort->ReadOpAttr(attribute, ORT_OP_ATTR_STRING, found, sizeof found - 1, &size)) &&
           !strcmp(found, text);
}

bool integers_attribute(const OrtNode *node, const char *name, integers *list) {
    const OrtOpAttr *attribute = attribute_of(node, name);
    size_t size = 0;
    *list = (integers){.rank = 1};
    if (attribute && !succeeded(ort->ReadOpAttr(attribute, ORT_OP_ATTR_INTS, list->at,
                                                sizeof list->at, &size))) {
        return false;
    }
    list->count = (int)(size / sizeof *list->at);
    return true;
}

bool integers_operand(const OrtNode *node, const char *name, int position, integers *list) {
    const OrtValueInfo *input = input_of(node, position);
    return input ? constant_integers(input, list) : integers_attribute(node, name, list);
}

static bool read_integers(const roikit_tensor *tensor, integers *list) {
    if ((tensor->dtype != ROIKIT_INT64 && tensor->dtype != ROIKIT_INT32) || tensor->ndim > 1 ||
        element_count(tensor) > MAX_INTEGERS) {
        return false;
    }
    *list = (integers){.rank = tensor->ndim, .count = (int)element_count(tensor)};
    for (int i = 0; i < list->count; i++) {
        list->at[i] = integer_at(tensor, i);
    }
    return true;
}

bool fill_value(const OrtNode *node, int64_t *fill) {
    const OrtOpAttr *attribute = attribute_of(node, "value");
    *fill = 0;
    if (!attribute) {
        return true;
    }
    OrtValue *value;
    if (!succeeded(ort->OpAttr_GetTensorAttributeAsOrtValue(attribute, &value))) {
        return false;
    }
    roikit_tensor tensor;
    integers list = {0};
    bool known = succeeded(view_tensor(value, &tensor)) &&
                 (read_integers(&tensor, &list) || is_all_zero(&tensor));
    ort->ReleaseValue(value);
    *fill = list.at[0];
    return known;
}

const char *value_name(const OrtValueInfo *value) {
    const char *name;
    return value && succeeded(ort->GetValueInfoName(value, &name)) ? name : "";
}

const OrtNode *producer_of(const OrtValueInfo *value) {
    const OrtNode *node;
    return value && succeeded(ort->ValueInfo_GetValueProducer(value, &node, NULL)) ? node : NULL;
}

bool is_internal(const OrtValueInfo *value) {
    bool is_output;
    return value && succeeded(ort->ValueInfo_IsGraphOutput(value, &is_output)) && !is_output;
}

bool all_readers(const OrtValueInfo *value, node_test accepts, const void *state) {
    size_t count;
    if (!value || !succeeded(ort->ValueInfo_GetValueNumConsumers(value, &count))) {
        return false;
    }
    if (!count) {
        return true;
    }
    const OrtNode **readers = calloc(count, sizeof(const OrtNode *));
    int64_t *positions = calloc(count, sizeof *positions);
    bool all = readers && positions &&
               succeeded(ort->ValueInfo_GetValueConsumers(value, readers, positions, count));
    for (size_t i = 0; all && i < count; i++) {
        all = accepts(state, readers[i]);
    }
    free(readers);
    free(positions);
    return all;
}

static_type type_of(const OrtValueInfo *value) {
    static_type type = {.rank = UNKNOWN, .shape = {UNKNOWN, UNKNOWN, UNKNOWN, UNKNOWN}};
    const OrtTypeInfo *info;
    const OrtTensorTypeAndShapeInfo *tensor;
    size_t rank;
    if (value && succeeded(ort->GetValueInfoTypeInfo(value, &info)) &&
        succeeded(ort->CastTypeInfoToTensorInfo(info, &tensor)) && tensor &&
        succeeded(ort->GetTensorElementType(tensor, &type.element)) &&
        ort->TensorTypeAndShape_HasShape(tensor) &&
        succeeded(ort->GetDimensionsCount(tensor, &rank)) &&
        succeeded(ort->GetDimensions(tensor, type.shape, rank < 4 ? rank : 4))) {
        type.rank = (int)rank;
    }
    return type;
}

bool constant_tensor(const OrtValueInfo *value, roikit_tensor *tensor) {
    bool constant;
    const OrtValue *initializer;
    return value && succeeded(ort->ValueInfo_IsConstantInitializer(value, &constant)) && constant &&
           succeeded(ort->ValueInfo_GetInitializerValue(value, &initializer)) && initializer &&
           succeeded(view_tensor(initializer, tensor));
}

bool constant_integers(const OrtValueInfo *value, integers *list) {
    roikit_tensor tensor;
    return constant_tensor(value, &tensor) && read_integers(&tensor, list);
}

bool is_all_zero(const roikit_tensor *tensor) {
    const char *bytes = tensor->data;
    size_t size = (size_t)element_count(tensor) * element_size(tensor);
    return !size || (!bytes[0] && !memcmp(bytes, bytes + 1, size - 1));
}
