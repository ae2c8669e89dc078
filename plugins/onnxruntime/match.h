/* Recognises an exported pyramid pooler:
 *
 *   result = zeros(K, C, h, w)
 *   for each level:
 *       rows = nonzero(levels == level)
 *       result[rows] = RoiAlign(maps[level], boxes[rows, 1:5], int(boxes[rows, 0]))
 *
 * The image indices may also be a vector of their own, beside boxes of four columns.
 *
 * Exporters and optimisers spell each step in several ways, so the matcher works out what a value
 * holds from the nodes that produce it, rather than comparing with a fixed list of nodes.
 *
 * The nodes that compute `levels` stay in the graph. They are cheap, and only ONNX Runtime's own
 * logarithm puts every box exactly where the unfused graph does. */
#ifndef ROIKIT_ONNXRUNTIME_MATCH_H
#define ROIKIT_ONNXRUNTIME_MATCH_H

#include "graph.h"
#include "nodes.h"

/* These bound the depth of recursion and the time. Eight unoptimised levels need half of each. */
enum { MAX_MATCHED_NODES = 768, MAX_MATCH_STEPS = 16384 };

typedef struct match {
    plan plan;
    const OrtValueInfo *level_patches[ROIKIT_MAX_LEVELS]; /* each RoiAlign's output */
    int64_t channels;                                     /* of the maps, or UNKNOWN */
    const OrtNode *nodes[MAX_MATCHED_NODES];              /* all that the call replaces */
    int node_count;
    int steps;
} match;

/* ---- match.c ---- */

bool is_matched(const match *state, const OrtNode *node);
/* Adds the value's producer to the match and returns it, if it is the operator `type`. */
const OrtNode *take(match *state, const OrtValueInfo *value, const char *type);
/* Takes any nodes that pass the value on unchanged, and returns their input. */
const OrtValueInfo *take_copies(match *state, const OrtValueInfo *value);

/* ---- split.c ---- */

/* The row numbers of one level's boxes, along `axis`. Every other axis has size 1. */
typedef struct selection {
    int level, rank, axis;
    /* Shape inference did not find that the levels are a vector, and no node has shown it yet. */
    bool unproven;
} selection;

bool match_selection(match *state, const OrtValueInfo *value, selection *rows);
/* Whether the RoiAlign's boxes and image indices are those of one level. */
bool match_level_boxes(match *state, const OrtNode *roi_align, int *level);

/* ---- sizes.c ---- */

/* Whether the value is the shape of one level's patches. */
bool match_level_shape(match *state, const OrtValueInfo *value, int level);
/* Whether it is the shape of all patches; a constant number of rows goes into the plan. If not,
 * no node is taken. */
bool match_result_shape(match *state, const OrtValueInfo *value);
/* Whether it is any number of rows followed by the shape of one patch. No node is taken. */
bool ends_in_patch_shape(match *state, const OrtValueInfo *value);

/* ---- pyramid.c ---- */

/* Whether `last` ends the merge of a pyramid that one call can compute. */
bool match_pyramid(const OrtNode *last, match *state);
/* Whether the matched nodes can be removed: no other provider has any, and nothing outside them
 * needs a value of theirs but the result. Only this looks at nodes outside the match. */
bool is_replaceable(match *state);

#endif
