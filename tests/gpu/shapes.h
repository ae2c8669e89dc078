/* Calls that are too large to run, as tensors with no memory. */
#ifndef TESTS_SHAPES_H
#define TESTS_SHAPES_H

#include "support/problem.h"

typedef struct {
    roikit_tensor maps[ROIKIT_MAX_LEVELS], map_grads[ROIKIT_MAX_LEVELS];
    roikit_tensor patches, indices, boxes, box_grads;
    int64_t map_bytes, patch_bytes; /* of their elements, without any padding */
} tensors;

enum { MAPS = 1, MAP_GRADS = 2, PATCHES = 4, BOXES = 8 };

/* Large enough, often, for the 4 MB in the workspace's bound to hide nothing. */
problem large_problem(uint64_t seed);

/* The tensors in `images` are image2ds. */
tensors tensors_of(const problem *self, int images);

int64_t workspace_of(const problem *self, const tensors *made, roikit_backend backend);

#endif
