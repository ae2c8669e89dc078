/* One roikit call behind one ONNX Runtime kernel: a single node or a fused pyramid. */
#ifndef ROIKIT_ONNXRUNTIME_POOLER_H
#define ROIKIT_ONNXRUNTIME_POOLER_H

#include "runtime.h"

typedef enum operand {
    BOXES,
    BOX_IMAGES,   /* RoiAlign's batch_indices */
    BOX_LEVELS,   /* a pyramid's level of each box */
    RESULT_SHAPE, /* the shape of the zeros that a pyramid's levels are scattered into */
    FIRST_MAP,
    OPERAND_COUNT = FIRST_MAP + ROIKIT_MAX_LEVELS
} operand;

enum { ABSENT = -1 };

typedef struct pooler {
    char name[96]; /* of the node, for messages */
    roikit_params params;
    int64_t height, width;
    int levels;
    int box_columns;
    int threads;                  /* to split the work for; 0 means roikit's default */
    int64_t result_rows;          /* a pyramid's, if constant; else ABSENT */
    int positions[OPERAND_COUNT]; /* of each operand among the kernel's inputs, or ABSENT */
} pooler;

/* Starts a pooler of one map, with no operands. */
OrtStatus *init_pooler(pooler *self, const char *name, roikit_operator kind,
                       roikit_convention convention, roikit_mode mode, roikit_alignment alignment);
void set_sampling_ratio(pooler *self, int64_t ratio);

/* Fails if roikit would refuse the parameters whatever the inputs. */
OrtStatus *check_pooler(const pooler *self);

OrtStatus *run_pooler(const pooler *self, OrtKernelContext *kernel);

#endif
