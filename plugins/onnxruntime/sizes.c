/* The TorchScript exporter computes the shapes in a pyramid's merge at run time. This evaluates
 * that arithmetic with symbols for the sizes that are not known yet. */
#include "match.h"

typedef enum size_kind { NUMBER, ALL_ROWS, LEVEL_ROWS, CHANNELS, OTHER } size_kind;

typedef struct size {
    size_kind kind;
    int64_t number; /* for LEVEL_ROWS, the level */
} size;

/* A scalar (rank 0) or a short vector. */
typedef struct sizes {
    int rank, count;
    size at[MAX_INTEGERS];
} sizes;

static bool same(size a, size b) { return a.kind == b.kind && a.number == b.number; }

static size number(int64_t value) { return (size){NUMBER, value}; }

static sizes patches_shape(const match *state, size rows) {
    size channels = state->channels == UNKNOWN ? (size){CHANNELS, 0} : number(state->channels);
    const pooler *call = &state->plan.pooler;
    return (sizes){1, 4, {rows, channels, number(call->height), number(call->width)}};
}

// NOLINTBEGIN(misc-no-recursion): MAX_MATCHED_NODES bounds the depth
static bool evaluate(match *state, const OrtValueInfo *value, sizes *result);

static bool shape_of(match *state, const OrtValueInfo *value, sizes *result) {
    if (value == state->plan.operands[BOX_LEVELS]) {
        *result = (sizes){1, 1, {{ALL_ROWS, 0}}};
        return true;
    }
    value = take_copies(state, value);
    for (int level = 0; level < state->plan.pooler.levels; level++) {
        if (value == state->plan.operands[FIRST_MAP + level]) {
            *result = patches_shape(state, (size){OTHER, 0});
            result->at[2] = result->at[3] = result->at[0];
            return true;
        }
        if (value == state->level_patches[level]) {
            *result = patches_shape(state, (size){LEVEL_ROWS, level});
            return true;
        }
    }
    int matched_before = state->node_count;
    selection rows;
    if (match_selection(state, value, &rows) && rows.rank <= MAX_INTEGERS) {
        *result = (sizes){.rank = 1, .count = rows.rank};
        for (int axis = 0; axis < rows.rank; axis++) {
            result->at[axis] = axis == rows.axis ? (size){LEVEL_ROWS, rows.level} : number(1);
        }
        return true;
    }
    state->node_count = matched_before;
    if (!evaluate(state, value, result)) {
        return false;
    }
    *result = (sizes){1, result->rank, {number(result->count)}};
    return true;
}

static bool evaluate_shape(match *state, const OrtNode *node, sizes *result) {
    int64_t start = integer_attribute(node, "start", 0);
    int64_t end = integer_attribute(node, "end", INT64_MAX);
    sizes whole;
    if (start < 0 || end < 0 || !shape_of(state, input_of(node, 0), &whole)) {
        return false;
    }
    *result = (sizes){.rank = 1};
    for (int64_t axis = start; axis < end && axis < whole.count; axis++) {
        result->at[result->count++] = whole.at[axis];
    }
    return true;
}

static bool evaluate_gather(match *state, const OrtNode *node, sizes *result) {
    sizes from;
    integers picks;
    if (!evaluate(state, input_of(node, 0), &from) ||
        !constant_integers(input_of(node, 1), &picks)) {
        return false;
    }
    *result = (sizes){.rank = picks.rank, .count = picks.count};
    for (int i = 0; i < picks.count; i++) {
        if (picks.at[i] < 0 || picks.at[i] >= from.count) {
            return false;
        }
        result->at[i] = from.at[picks.at[i]];
    }
    return true;
}

static bool evaluate_unsqueeze(match *state, const OrtNode *node, sizes *result) {
    integers axes;
    return integers_operand(node, "axes", 1, &axes) && axes.count == 1 &&
           evaluate(state, input_of(node, 0), result) && ++result->rank == 1;
}

static bool evaluate_reshape(match *state, const OrtNode *node, sizes *result) {
    integers shape;
    if (!constant_integers(input_of(node, 1), &shape) || shape.count != 1 ||
        !evaluate(state, input_of(node, 0), result)) {
        return false;
    }
    result->rank = 1;
    return shape.at[0] == -1 || shape.at[0] == result->count;
}

static bool append_inputs(match *state, const OrtNode *node, int first, sizes *result) {
    for (int position = first; input_of(node, position); position++) {
        sizes part;
        if (!evaluate(state, input_of(node, position), &part) ||
            result->count + part.count > MAX_INTEGERS) {
            return false;
        }
        for (int i = 0; i < part.count; i++) {
            result->at[result->count++] = part.at[i];
        }
    }
    return true;
}

static bool evaluate_concat(match *state, const OrtNode *node, sizes *result) {
    *result = (sizes){.rank = 1};
    return append_inputs(state, node, 0, result);
}

static bool evaluate_fill(match *state, const OrtNode *node, sizes *result) {
    sizes shape;
    int64_t fill;
    if (!fill_value(node, &fill) || !evaluate(state, input_of(node, 0), &shape) ||
        shape.count != 1 || shape.at[0].kind != NUMBER ||
        (uint64_t)shape.at[0].number > MAX_INTEGERS) {
        return false;
    }
    *result = (sizes){.rank = 1, .count = (int)shape.at[0].number};
    for (int i = 0; i < result->count; i++) {
        result->at[i] = number(fill);
    }
    return true;
}

/* Evaluates the first `count` inputs and broadcasts them; `result` gets their common shape. */
static bool broadcast(match *state, const OrtNode *node, int count, sizes *inputs, sizes *result) {
    *result = (sizes){.count = 1};
    for (int i = 0; i < count; i++) {
        if (!evaluate(state, input_of(node, i), &inputs[i])) {
            return false;
        }
        result->rank |= inputs[i].rank;
        if (inputs[i].count == 1) {
            for (int copy = 1; copy < MAX_INTEGERS; copy++) {
                inputs[i].at[copy] = inputs[i].at[0];
            }
        } else if (result->count == 1 || result->count == inputs[i].count) {
            result->count = inputs[i].count;
        } else {
            return false;
        }
    }
    return true;
}

static bool evaluate_mul(match *state, const OrtNode *node, sizes *result) {
    sizes inputs[2];
    if (type_of(output_of(node)).element != ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64 ||
        !broadcast(state, node, 2, inputs, result)) {
        return false;
    }
    for (int i = 0; i < result->count; i++) {
        size a = inputs[0].at[i];
        size b = inputs[1].at[i];
        if (a.kind != NUMBER || b.kind != NUMBER ||
            __builtin_mul_overflow(a.number, b.number, &result->at[i].number)) {
            return false;
        }
    }
    return true;
}

/* A symbol can only be compared with a negative number, which no size equals. */
static bool evaluate_equal(match *state, const OrtNode *node, sizes *result) {
    sizes inputs[2];
    if (!broadcast(state, node, 2, inputs, result)) {
        return false;
    }
    for (int i = 0; i < result->count; i++) {
        size a = inputs[0].at[i];
        size b = inputs[1].at[i];
        if ((a.kind != NUMBER || b.kind != NUMBER) && a.number >= 0 && b.number >= 0) {
            return false;
        }
        result->at[i] = number(same(a, b));
    }
    return true;
}

static bool evaluate_where(match *state, const OrtNode *node, sizes *result) {
    sizes inputs[3];
    if (!broadcast(state, node, 3, inputs, result)) {
        return false;
    }
    for (int i = 0; i < result->count; i++) {
        result->at[i] = inputs[inputs[0].at[i].number ? 1 : 2].at[i];
    }
    return true;
}

static bool evaluate(match *state, const OrtValueInfo *value, sizes *result) {
    static const struct {
        const char *type;
        bool (*evaluate)(match *state, const OrtNode *node, sizes *result);
    } operators[] = {
        {"Shape", evaluate_shape},
        {"Gather", evaluate_gather},
        {"Unsqueeze", evaluate_unsqueeze},
        {"Reshape", evaluate_reshape},
        {"Concat", evaluate_concat},
        {"ConstantOfShape", evaluate_fill},
        {"Mul", evaluate_mul},
        {"Equal", evaluate_equal},
        {"Where", evaluate_where},
    };
    value = take_copies(state, value);
    integers constant;
    if (constant_integers(value, &constant)) {
        *result = (sizes){.rank = constant.rank, .count = constant.count};
        for (int i = 0; i < constant.count; i++) {
            result->at[i] = number(constant.at[i]);
        }
        return true;
    }
    for (size_t i = 0; i < sizeof operators / sizeof *operators; i++) {
        const OrtNode *node = take(state, value, operators[i].type);
        if (node) {
            return operators[i].evaluate(state, node, result);
        }
    }
    return false;
}
// NOLINTEND(misc-no-recursion)

static bool has_patch_shape(const match *state, const sizes *found) {
    sizes wanted = patches_shape(state, found->at[0]);
    for (int axis = 1; axis < found->count; axis++) {
        if (!same(found->at[axis], wanted.at[axis])) {
            return false;
        }
    }
    return found->count == wanted.count;
}

bool match_level_shape(match *state, const OrtValueInfo *value, int level) {
    sizes found;
    return evaluate(state, value, &found) && has_patch_shape(state, &found) &&
           same(found.at[0], (size){LEVEL_ROWS, level});
}

bool match_result_shape(match *state, const OrtValueInfo *value) {
    int matched_before = state->node_count;
    sizes found;
    if (evaluate(state, value, &found) && has_patch_shape(state, &found)) {
        if (found.at[0].kind == ALL_ROWS) {
            return true;
        }
        if (found.at[0].kind == NUMBER && found.at[0].number >= 0) {
            state->plan.pooler.result_rows = found.at[0].number;
            return true;
        }
    }
    state->node_count = matched_before;
    return false;
}

bool ends_in_patch_shape(match *state, const OrtValueInfo *value) {
    int matched_before = state->node_count;
    const OrtNode *concat = take(state, value, "Concat");
    sizes found = {1, 1, {{OTHER, 0}}};
    bool evaluated = concat && append_inputs(state, concat, 1, &found);
    state->node_count = matched_before;
    return evaluated && has_patch_shape(state, &found);
}
