/* The level split: the rows of one level, and the boxes in those rows. */
#include "match.h"

/* Every level has to read the same levels and the same boxes. */
static bool bind(match *state, operand which, const OrtValueInfo *value) {
    const OrtValueInfo **bound = &state->plan.operands[which];
    if (!*bound) {
        *bound = value;
    }
    return value && *bound == value;
}

static int64_t from_front(int64_t axis, int rank) { return axis < 0 ? axis + rank : axis; }

static bool only_axis(const OrtNode *node, int rank, int64_t *axis) {
    integers axes;
    if (!integers_operand(node, "axes", 1, &axes) || axes.count != 1) {
        return false;
    }
    *axis = from_front(axes.at[0], rank);
    return *axis >= 0 && *axis < rank;
}

/* What a Slice or a Gather keeps of its input: from `start` up to `end` along `axis`. */
typedef struct cut {
    const OrtValueInfo *input;
    int64_t axis, start, end;
    bool drops_axis;
} cut;

static bool read_slice(const OrtNode *node, cut *kept) {
    integers starts;
    integers ends;
    integers axes;
    integers steps;
    if (!integers_operand(node, "starts", 1, &starts) || starts.count != 1 ||
        !integers_operand(node, "ends", 2, &ends) || ends.count != 1 ||
        !integers_operand(node, "axes", 3, &axes) || axes.count != 1 ||
        !integers_operand(node, "steps", 4, &steps) || (steps.count && steps.at[0] != 1)) {
        return false;
    }
    *kept = (cut){input_of(node, 0), axes.at[0], starts.at[0], ends.at[0], false};
    return true;
}

static bool read_gather(const OrtNode *node, cut *kept) {
    integers picks;
    if (!constant_integers(input_of(node, 1), &picks) || !picks.count || picks.at[0] > INT32_MAX) {
        return false;
    }
    for (int i = 1; i < picks.count; i++) {
        if (picks.at[i] != picks.at[0] + i) {
            return false;
        }
    }
    *kept = (cut){input_of(node, 0), integer_attribute(node, "axis", 0), picks.at[0],
                  picks.at[0] + picks.count, picks.rank == 0};
    return true;
}

static bool take_cut(match *state, const OrtValueInfo *value, cut *kept) {
    const OrtNode *node = take(state, value, "Slice");
    if (node) {
        return read_slice(node, kept);
    }
    node = take(state, value, "Gather");
    return node && read_gather(node, kept);
}

/* ---- The rows of a level ---- */

static bool match_nonzero(match *state, const OrtNode *nonzero, selection *rows) {
    const OrtNode *equal = take(state, take_copies(state, input_of(nonzero, 0)), "Equal");
    if (!equal) {
        return false;
    }
    for (int side = 0; side < 2; side++) {
        integers level;
        if (!constant_integers(input_of(equal, 1 - side), &level) || level.count != 1) {
            continue;
        }
        const OrtValueInfo *levels = input_of(equal, side);
        *rows = (selection){(int)level.at[0], .rank = 2, .axis = 1,
                            .unproven = type_of(levels).rank != 1};
        return level.at[0] >= 0 && level.at[0] < ROIKIT_MAX_LEVELS &&
               bind(state, BOX_LEVELS, levels);
    }
    return false;
}

static bool drop_unit_axis(selection *rows, int64_t axis) {
    if (axis == rows->axis) {
        return false;
    }
    rows->axis -= axis < rows->axis;
    rows->rank--;
    return true;
}

static bool apply_squeeze(const OrtNode *node, selection *rows) {
    int64_t axis;
    /* NonZero gives one coordinate for each axis of the levels, and Squeeze fails on several. */
    rows->unproven = false;
    return only_axis(node, rows->rank, &axis) && drop_unit_axis(rows, axis);
}

static bool apply_unsqueeze(const OrtNode *node, selection *rows) {
    int64_t axis;
    if (rows->unproven || !only_axis(node, ++rows->rank, &axis)) {
        return false;
    }
    rows->axis += axis <= rows->axis;
    return true;
}

static bool apply_transpose(const OrtNode *node, selection *rows) {
    integers order;
    if (rows->rank != 2 || !integers_attribute(node, "perm", &order)) {
        return false;
    }
    if (!order.count || order.at[0] == 1) {
        rows->axis = 1 - rows->axis;
    }
    return true;
}

static bool apply_reshape(const OrtNode *node, selection *rows) {
    integers shape;
    if (rows->unproven || !constant_integers(input_of(node, 1), &shape)) {
        return false;
    }
    int units = 0;
    rows->rank = shape.count;
    rows->axis = UNKNOWN;
    for (int axis = 0; axis < shape.count; axis++) {
        units += shape.at[axis] == 1;
        if (shape.at[axis] == -1) {
            rows->axis = axis;
        }
    }
    return rows->axis != UNKNOWN && units == shape.count - 1;
}

static bool apply_cut(const cut *kept, selection *rows) {
    int64_t axis = from_front(kept->axis, rows->rank);
    return !rows->unproven && axis != rows->axis && kept->start == 0 && kept->end == 1 &&
           (!kept->drops_axis || drop_unit_axis(rows, axis));
}

// NOLINTNEXTLINE(misc-no-recursion): MAX_MATCHED_NODES bounds the depth
static bool trace_selection(match *state, const OrtValueInfo *value, selection *rows) {
    static const struct {
        const char *type;
        bool (*apply)(const OrtNode *node, selection *rows);
    } reshapers[] = {
        {"Squeeze", apply_squeeze},
        {"Unsqueeze", apply_unsqueeze},
        {"Transpose", apply_transpose},
        {"Reshape", apply_reshape},
        {"Split", NULL}, /* into one part */
    };
    value = take_copies(state, value);
    const OrtNode *node = take(state, value, "NonZero");
    if (node) {
        return match_nonzero(state, node, rows);
    }
    for (size_t i = 0; i < sizeof reshapers / sizeof *reshapers; i++) {
        node = take(state, value, reshapers[i].type);
        if (node) {
            return trace_selection(state, input_of(node, 0), rows) &&
                   (!reshapers[i].apply || reshapers[i].apply(node, rows));
        }
    }
    cut kept;
    return take_cut(state, value, &kept) && trace_selection(state, kept.input, rows) &&
           apply_cut(&kept, rows);
}

bool match_selection(match *state, const OrtValueInfo *value, selection *rows) {
    return trace_selection(state, value, rows) && !rows->unproven;
}

/* ---- The boxes in those rows ---- */

static bool picks_rows(const OrtValueInfo *value) {
    const OrtNode *node = producer_of(value);
    return (is_operator(node, "Gather") && integer_attribute(node, "axis", 0) == 0) ||
           (is_operator(node, "GatherND") && integer_attribute(node, "batch_dims", 0) == 0);
}

static bool match_rows(match *state, const OrtValueInfo *value, operand table, int *level) {
    value = take_copies(state, value);
    const OrtNode *by_vector = take(state, value, "Gather");
    const OrtNode *node = by_vector ? by_vector : take(state, value, "GatherND");
    selection rows;
    if (!node || !picks_rows(value) || !match_selection(state, input_of(node, 1), &rows)) {
        return false;
    }
    *level = rows.level;
    return rows.rank == (by_vector ? 1 : 2) && rows.axis == 0 &&
           bind(state, table, input_of(node, 0));
}

static bool match_columns(match *state, const OrtValueInfo *value, cut wanted, int *level) {
    cut kept;
    return take_cut(state, take_copies(state, value), &kept) && from_front(kept.axis, 2) == 1 &&
           kept.start == wanted.start && kept.end == wanted.end &&
           kept.drops_axis == wanted.drops_axis && match_rows(state, kept.input, BOXES, level);
}

static bool match_image_column(match *state, const OrtValueInfo *value, int *level) {
    const OrtNode *squeeze = take(state, value, "Squeeze");
    int64_t axis;
    if (squeeze && !(only_axis(squeeze, 2, &axis) && axis == 1)) {
        return false;
    }
    return match_columns(state, squeeze ? input_of(squeeze, 0) : value,
                         (cut){.start = 0, .end = 1, .drops_axis = !squeeze}, level);
}

bool match_level_boxes(match *state, const OrtNode *roi_align, int *level) {
    const OrtValueInfo *boxes = take_copies(state, input_of(roi_align, 1));
    const OrtValueInfo *images = take_copies(state, input_of(roi_align, 2));
    const OrtNode *cast = take(state, images, "Cast");
    if (cast) {
        images = take_copies(state, input_of(cast, 0));
    }
    /* The first level to be matched sets the form for all. */
    const OrtValueInfo *const *bound = state->plan.operands;
    bool own_images = bound[BOXES] ? bound[BOX_IMAGES] != NULL : picks_rows(boxes);
    int level_of_images;
    roikit_dtype dtype;
    bool matched = own_images ? match_rows(state, boxes, BOXES, level) &&
                                    find_dtype(type_of(images).element, &dtype) &&
                                    match_rows(state, images, BOX_IMAGES, &level_of_images)
                              : match_columns(state, boxes, (cut){.start = 1, .end = 5}, level) &&
                                    match_image_column(state, images, &level_of_images);
    return matched && level_of_images == *level;
}
