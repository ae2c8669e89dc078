/* Questions about a graph. None fails: what cannot be read gives false or NULL, so that the nodes
 * stay with ONNX Runtime. A NULL value, which is what an omitted input is, may be passed to any. */
#ifndef ROIKIT_ONNXRUNTIME_GRAPH_H
#define ROIKIT_ONNXRUNTIME_GRAPH_H

#include "runtime.h"

enum { MAX_NODE_INPUTS = 8, MAX_INTEGERS = 4, UNKNOWN = -1 };

/* A scalar (rank 0) or a short vector. */
typedef struct integers {
    int rank, count;
    int64_t at[MAX_INTEGERS];
} integers;

/* Whether this is the standard operator `type`, with one output and few inputs. The other
 * functions take only such nodes. */
bool is_operator(const OrtNode *node, const char *type);
bool is_unassigned(const OrtNode *node);
const char *node_name(const OrtNode *node);
int since_version(const OrtNode *node);
const OrtValueInfo *input_of(const OrtNode *node, int position);
const OrtValueInfo *output_of(const OrtNode *node);

int64_t integer_attribute(const OrtNode *node, const char *name, int64_t absent);
float float_attribute(const OrtNode *node, const char *name, float absent);
bool string_attribute_is(const OrtNode *node, const char *name, const char *text, bool absent);
/* Both give an empty list for one that was omitted. */
bool integers_attribute(const OrtNode *node, const char *name, integers *list);
/* For lists that older opsets hold in an attribute and newer ones in a constant input. */
bool integers_operand(const OrtNode *node, const char *name, int position, integers *list);
/* The element that a ConstantOfShape repeats, if it is an integer or zero. */
bool fill_value(const OrtNode *node, int64_t *fill);

const char *value_name(const OrtValueInfo *value);
const OrtNode *producer_of(const OrtValueInfo *value);
/* Whether it is none of the graph's outputs. */
bool is_internal(const OrtValueInfo *value);
typedef bool (*node_test)(const void *state, const OrtNode *node);
bool all_readers(const OrtValueInfo *value, node_test accepts, const void *state);

/* What shape inference found. The rank, and any size, may be UNKNOWN. */
typedef struct static_type {
    ONNXTensorElementDataType element;
    int rank;
    int64_t shape[4];
} static_type;

static_type type_of(const OrtValueInfo *value);

/* An initializer that a run cannot override. */
bool constant_tensor(const OrtValueInfo *value, roikit_tensor *tensor);
bool constant_integers(const OrtValueInfo *value, integers *list);
bool is_all_zero(const roikit_tensor *tensor);

#endif
