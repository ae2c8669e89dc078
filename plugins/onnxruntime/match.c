/* The set of nodes matched so far. */
#include "match.h"

bool is_matched(const match *state, const OrtNode *node) {
    for (int i = 0; i < state->node_count; i++) {
        if (state->nodes[i] == node) {
            return true;
        }
    }
    return false;
}

const OrtNode *take(match *state, const OrtValueInfo *value, const char *type) {
    const OrtNode *node = producer_of(value);
    if (!is_operator(node, type) || state->node_count == MAX_MATCHED_NODES ||
        state->steps == MAX_MATCH_STEPS) {
        return NULL;
    }
    state->steps++;
    if (!is_matched(state, node)) {
        state->nodes[state->node_count++] = node;
    }
    return node;
}

const OrtValueInfo *take_copies(match *state, const OrtValueInfo *value) {
    for (;;) {
        const OrtNode *node = producer_of(value);
        bool keeps_type = is_operator(node, "Cast") && integer_attribute(node, "to", UNKNOWN) ==
                                                           type_of(input_of(node, 0)).element;
        if (!take(state, value, keeps_type ? "Cast" : "Identity")) {
            return value;
        }
        value = input_of(node, 0);
    }
}
