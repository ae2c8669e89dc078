/* The merge: a chain of scatters, one for each level's RoiAlign, that starts from zeros. */
#include "match.h"

#include <string.h>

/* The TorchScript exporter's, which moves single elements, and torch.export's, which moves rows. */
static const char *scatter_type(const OrtNode *node) {
    static const char *const types[] = {"ScatterElements", "ScatterND"};
    for (size_t i = 0; i < sizeof types / sizeof *types; i++) {
        if (is_operator(node, types[i])) {
            return types[i];
        }
    }
    return NULL;
}

static bool moves_rows(const OrtNode *scatter) { return is_operator(scatter, "ScatterND"); }

static bool differ_in_scale_only(const pooler *a, const pooler *b) {
    const roikit_align_params *first = &a->params.align;
    const roikit_align_params *second = &b->params.align;
    return a->height == b->height && a->width == b->width && first->reduce == second->reduce &&
           first->shift_after == second->shift_after &&
           first->sampling_ratio[0] == second->sampling_ratio[0];
}

/* Adds the RoiAlign whose patches the scatter places to the plan. */
static bool match_level(match *state, const OrtNode *scatter, int *level) {
    const OrtValueInfo *patches = take_copies(state, input_of(scatter, 2));
    const OrtNode *roi_align = take(state, patches, "RoiAlign");
    plan single;
    if (!roi_align || !plan_node(roi_align, &single) ||
        !match_level_boxes(state, roi_align, level) || state->level_patches[*level]) {
        return false;
    }
    pooler *call = &state->plan.pooler;
    if (!call->levels) {
        *call = single.pooler;
    } else {
        call->levels++;
    }
    call->params.align.pyramid.scale[*level] = single.pooler.params.align.pyramid.scale[0];
    state->plan.operands[FIRST_MAP + *level] = single.operands[FIRST_MAP];
    state->level_patches[*level] = patches;
    return differ_in_scale_only(call, &single.pooler);
}

static bool agree(int64_t *size, int64_t found) {
    if (*size == UNKNOWN) {
        *size = found;
    }
    return found == UNKNOWN || found == *size;
}

/* The levels count from 0 without a gap, and their maps have the same images and channels. */
static bool match_maps(match *state) {
    int64_t images = UNKNOWN;
    state->channels = UNKNOWN;
    for (int level = 0; level < state->plan.pooler.levels; level++) {
        static_type map = type_of(state->plan.operands[FIRST_MAP + level]);
        if (!state->level_patches[level] || !agree(&images, map.shape[0]) ||
            !agree(&state->channels, map.shape[1])) {
            return false;
        }
    }
    return true;
}

/* Whether the scatter overwrites the whole of each of the level's rows. */
static bool match_placement(match *state, const OrtNode *scatter, int level) {
    const OrtValueInfo *indices = take_copies(state, input_of(scatter, 1));
    if (!moves_rows(scatter)) {
        const OrtNode *expand = take(state, indices, "Expand");
        if (!expand || integer_attribute(scatter, "axis", 0) != 0 ||
            !match_level_shape(state, input_of(expand, 1), level)) {
            return false;
        }
        indices = input_of(expand, 0);
    }
    selection rows;
    return string_attribute_is(scatter, "reduction", "none", true) &&
           match_selection(state, indices, &rows) && rows.level == level && rows.axis == 0 &&
           rows.rank == (moves_rows(scatter) ? 2 : 4);
}

static bool match_constant_zeros(match *state, const roikit_tensor *zeros) {
    pooler *call = &state->plan.pooler;
    call->result_rows = zeros->shape[0];
    return zeros->ndim == 4 && zeros->shape[1] == state->channels &&
           zeros->shape[2] == call->height && zeros->shape[3] == call->width && is_all_zero(zeros);
}

/* The shape that the value has, if it is a zero repeated. */
static const OrtValueInfo *take_zero_fill(match *state, const OrtValueInfo *value) {
    const OrtNode *node = take(state, value, "ConstantOfShape");
    int64_t fill;
    if (node) {
        return fill_value(node, &fill) && fill == 0 ? input_of(node, 0) : NULL;
    }
    node = take(state, value, "Expand");
    roikit_tensor zero;
    return node && constant_tensor(input_of(node, 0), &zero) && zero.ndim <= 4 &&
                   element_count(&zero) == 1 && is_all_zero(&zero)
               ? input_of(node, 1)
               : NULL;
}

static bool match_zeros(match *state, const OrtValueInfo *value) {
    value = take_copies(state, value);
    roikit_tensor zeros;
    if (constant_tensor(value, &zeros)) {
        return match_constant_zeros(state, &zeros);
    }
    const OrtValueInfo *shape = take_zero_fill(state, value);
    if (moves_rows(state->nodes[0]) || !match_result_shape(state, shape)) {
        state->plan.operands[RESULT_SHAPE] = shape;
    }
    return shape != NULL;
}

bool match_pyramid(const OrtNode *last, match *state) {
    if (!scatter_type(last)) {
        return false;
    }
    memset(state, 0, sizeof *state);
    const OrtNode *scatters[ROIKIT_MAX_LEVELS];
    int levels[ROIKIT_MAX_LEVELS];
    int count = 0;
    const OrtValueInfo *merged = output_of(last);
    for (const OrtNode *scatter; (scatter = take(state, merged, scatter_type(last))); count++) {
        if (count == ROIKIT_MAX_LEVELS || !match_level(state, scatter, &levels[count])) {
            return false;
        }
        scatters[count] = scatter;
        merged = input_of(scatter, 0);
    }
    if (count < 2 || !match_maps(state)) {
        return false;
    }
    for (int i = 0; i < count; i++) {
        if (!match_placement(state, scatters[i], levels[i])) {
            return false;
        }
    }
    state->plan.pooler.box_columns = state->plan.operands[BOX_IMAGES] ? 4 : 5;
    return match_zeros(state, merged);
}

static bool is_inside(const void *state, const OrtNode *reader) {
    return is_matched(state, reader);
}

static bool is_no_scatter(const void *state, const OrtNode *reader) {
    (void)state;
    return !scatter_type(reader);
}

bool is_replaceable(match *state) {
    /* The call fails on rows of another shape. So does ScatterND, but ScatterElements fills a part
     * of them. */
    const OrtValueInfo *shape = state->plan.operands[RESULT_SHAPE];
    if (shape && !moves_rows(state->nodes[0]) && !ends_in_patch_shape(state, shape)) {
        return false;
    }
    for (int i = 0; i < OPERAND_COUNT; i++) {
        if (is_matched(state, producer_of(state->plan.operands[i]))) {
            return false;
        }
    }
    for (int i = 0; i < state->node_count; i++) {
        const OrtValueInfo *output = output_of(state->nodes[i]);
        bool is_result = i == 0;
        /* A result that a further scatter reads is only part of a merge. */
        bool contained = is_result ? all_readers(output, is_no_scatter, NULL)
                                   : is_internal(output) && all_readers(output, is_inside, state);
        if (!contained || !is_unassigned(state->nodes[i])) {
            return false;
        }
    }
    return true;
}
