/* The standard nodes, RoiAlign and MaxRoiPool. */
#ifndef ROIKIT_ONNXRUNTIME_NODES_H
#define ROIKIT_ONNXRUNTIME_NODES_H

#include "pooler.h"

/* A pooler, and the graph's value for each operand that it has. */
typedef struct plan {
    pooler pooler;
    const OrtValueInfo *operands[OPERAND_COUNT];
} plan;

/* False for any other node, and for attributes that roikit does not cover. */
bool plan_node(const OrtNode *node, plan *result);

#endif
