#include "nodes.h"

#include "graph.h"

/* A later opset may change the meaning, so only the known versions are taken. */

static bool read_roi_align(const OrtNode *node, pooler *result) {
    int version = since_version(node);
    if (version != 10 && version != 16 && version != 22) {
        return false;
    }
    const char *coordinates = "coordinate_transformation_mode";
    bool aligned = string_attribute_is(node, coordinates, "half_pixel", version >= 16);
    bool average = string_attribute_is(node, "mode", "avg", true);
    int64_t ratio = integer_attribute(node, "sampling_ratio", 0);
    if ((!aligned && !string_attribute_is(node, coordinates, "output_half_pixel", true)) ||
        (!average && !string_attribute_is(node, "mode", "max", false)) || ratio < 0 ||
        !succeeded(init_pooler(result, node_name(node), ROIKIT_ROI_ALIGN, ROIKIT_ONNX,
                               average ? ROIKIT_AVG : ROIKIT_MAX,
                               aligned ? ROIKIT_SHIFT_AFTER_SCALE : ROIKIT_UNALIGNED))) {
        return false;
    }
    set_sampling_ratio(result, ratio);
    result->params.align.pyramid.scale[0] = float_attribute(node, "spatial_scale", 1);
    result->height = integer_attribute(node, "output_height", 1);
    result->width = integer_attribute(node, "output_width", 1);
    result->box_columns = 4;
    return true;
}

static bool read_max_roi_pool(const OrtNode *node, pooler *result) {
    int version = since_version(node);
    integers size;
    if ((version != 1 && version != 22) || !integers_attribute(node, "pooled_shape", &size) ||
        size.count != 2 ||
        !succeeded(init_pooler(result, node_name(node), ROIKIT_ROI_POOL, ROIKIT_ONNX, ROIKIT_MAX,
                               ROIKIT_DEFAULT_ALIGNMENT))) {
        return false;
    }
    result->params.pool.pyramid.scale[0] = float_attribute(node, "spatial_scale", 1);
    result->height = size.at[0];
    result->width = size.at[1];
    result->box_columns = 5;
    return true;
}

bool plan_node(const OrtNode *node, plan *result) {
    *result = (plan){0};
    if (!(is_operator(node, "RoiAlign") && read_roi_align(node, &result->pooler)) &&
        !(is_operator(node, "MaxRoiPool") && read_max_roi_pool(node, &result->pooler))) {
        return false;
    }
    result->operands[FIRST_MAP] = input_of(node, 0);
    result->operands[BOXES] = input_of(node, 1);
    result->operands[BOX_IMAGES] = input_of(node, 2);
    return succeeded(check_pooler(&result->pooler));
}
