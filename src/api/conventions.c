/* Each framework as a row of options, and roikit_init, which copies a row into parameters. */
#include <math.h>
#include <string.h>

#include "api/options.h"
#include "core/status.h"

/* What a framework can have. */
enum {
    ALIGN = 1 << 0, /* with a mean or a maximum */
    PYRAMID = 1 << 1,
    PYRAMID_MAX = 1 << 2,
    POSITION_SENSITIVE = 1 << 3,
    ROTATED = 1 << 4,
    ROTATED_UNALIGNED = 1 << 5,
    MAX_POOL = 1 << 6,
    AVG_POOL = 1 << 7,
    BILINEAR_POOL = 1 << 8,
    PRECISE = 1 << 9,
    SINGLE_DEFINITION = 1 << 10, /* crops, 1D and 3D */
    TORCHVISION_OPERATORS = ALIGN | PYRAMID | PYRAMID_MAX | POSITION_SENSITIVE | MAX_POOL
};

typedef struct {
    const char *name;
    int has;
    roikit_edges edges; /* RoIPool */
    roikit_pyramid pyramid;
    /* RoIAlign */
    roikit_alignment alignment; /* ROIKIT_DEFAULT_ALIGNMENT: the caller has to choose */
    int ratio;
    roikit_reduce max;
    roikit_border border;
    roikit_spacing spacing;
    bool flattens_inverted; /* the least side is 0, aligned or not */
    bool own_extractor;     /* the one pyramid operator: always grows boxes, and divides to place
                               samples */
    bool degrees, round_half_up, ends_at_minus_one;
} convention_row;

// clang-format off
static const convention_row conventions[] = {
    [ROIKIT_TORCHVISION] = {"torchvision", TORCHVISION_OPERATORS | PRECISE | SINGLE_DEFINITION,
        .alignment = ROIKIT_UNALIGNED, .max = ROIKIT_REDUCE_MAX,
        .pyramid = {.canonical_size = 224, .canonical_level = 4, .outer_epsilon = 1e-6,
                    .levels_from_scales = 1}},
    [ROIKIT_ONNX] = {"onnx", ALIGN | MAX_POOL, .max = ROIKIT_REDUCE_TAP_MAX},
    [ROIKIT_OPENVINO] = {"openvino", ALIGN | PYRAMID | ROTATED | MAX_POOL | BILINEAR_POOL,
        .alignment = ROIKIT_UNALIGNED, .max = ROIKIT_REDUCE_MAX_AND_ZERO,
        .spacing = ROIKIT_SPACING_STEPPED, .edges = ROIKIT_EDGES_EXACT, .ends_at_minus_one = true,
        .pyramid = {.canonical_size = 224, .canonical_level = 2, .inner_epsilon = 1e-6},
        .own_extractor = true},
    [ROIKIT_TVM] = {"tvm", ALIGN | MAX_POOL,
        .alignment = ROIKIT_UNALIGNED, .max = ROIKIT_REDUCE_MAX, .round_half_up = true},
    [ROIKIT_MNN] = {"mnn", ALIGN | MAX_POOL,
        .alignment = ROIKIT_UNALIGNED, .max = ROIKIT_REDUCE_MAX,
        .spacing = ROIKIT_SPACING_FUSED, .edges = ROIKIT_EDGES_ACCUMULATED},
    [ROIKIT_MEGENGINE] = {"megengine", ALIGN | MAX_POOL | AVG_POOL,
        .alignment = ROIKIT_SHIFT_AFTER_SCALE, .ratio = 2, .max = ROIKIT_REDUCE_MAX,
        .border = ROIKIT_BORDER_ZERO, .spacing = ROIKIT_SPACING_FRACTIONAL,
        .flattens_inverted = true},
    [ROIKIT_MMCV] = {"mmcv",
        ALIGN | PYRAMID | PYRAMID_MAX | ROTATED | ROTATED_UNALIGNED | MAX_POOL | PRECISE,
        .alignment = ROIKIT_SHIFT_AFTER_SCALE, .max = ROIKIT_REDUCE_MAX, .edges = ROIKIT_EDGES_FREE,
        .pyramid = {.canonical_size = 56, .inner_epsilon = 1e-6}},
    [ROIKIT_DETECTRON2] = {"detectron2", TORCHVISION_OPERATORS | ROTATED,
        .alignment = ROIKIT_SHIFT_AFTER_SCALE, .max = ROIKIT_REDUCE_MAX, .degrees = true,
        .pyramid = {.canonical_size = 224, .canonical_level = 4, .inner_epsilon = 1e-8,
                    .levels_from_scales = 1}},
};
// clang-format on

enum { CONVENTIONS = sizeof conventions / sizeof *conventions, MODES = ROIKIT_NEAREST + 1 };

/* What an operator needs of a framework in each mode; 0 where it has no such mode. */
static const struct {
    const char *name;
    int needs[MODES];
} operators[] = {
    [ROIKIT_ROI_ALIGN] = {"RoIAlign", {ALIGN, ALIGN}},
    [ROIKIT_MULTISCALE_ROI_ALIGN] = {"pyramid RoIAlign", {PYRAMID, PYRAMID_MAX}},
    [ROIKIT_PS_ROI_ALIGN] = {"position-sensitive RoIAlign", {POSITION_SENSITIVE}},
    [ROIKIT_ROI_ALIGN_ROTATED] = {"rotated RoIAlign", {ROTATED}},
    [ROIKIT_ROI_ALIGN_1D] = {"1D RoIAlign", {SINGLE_DEFINITION, SINGLE_DEFINITION}},
    [ROIKIT_ROI_ALIGN_3D] = {"3D RoIAlign", {SINGLE_DEFINITION, SINGLE_DEFINITION}},
    [ROIKIT_ROI_POOL] = {"RoIPool", {AVG_POOL, MAX_POOL, BILINEAR_POOL}},
    [ROIKIT_PS_ROI_POOL] = {"position-sensitive RoIPool", {POSITION_SENSITIVE}},
    [ROIKIT_CROP_AND_RESIZE] = {"crop and resize", {0, 0, SINGLE_DEFINITION, SINGLE_DEFINITION}},
    [ROIKIT_PRECISE_ROI_POOL] = {"precise pooling", {PRECISE}},
};

static bool check_pairing(const convention_row *row, roikit_operator kind, roikit_mode mode,
                          roikit_alignment alignment, roikit_status *status) {
    static const char *const modes[MODES] = {"avg", "max", "bilinear", "nearest"};
    int needs = operators[kind].needs[mode];
    if (needs == 0) {
        return rk_fail(status, ROIKIT_BAD_VALUE, "mode: %s has no mode \"%s\"",
                       operators[kind].name, modes[mode]);
    }
    bool unaligned_rotation = needs == ROTATED && alignment == ROIKIT_UNALIGNED;
    needs = unaligned_rotation ? ROTATED_UNALIGNED : needs;
    if (row->has & needs) {
        return true;
    }
    const convention_row *other = conventions;
    while (!(other->has & needs)) {
        other++;
    }
    return rk_fail(status, ROIKIT_BAD_VALUE,
                   "convention: \"%s\" has no %s%s with mode \"%s\"; \"%s\" has", row->name,
                   unaligned_rotation ? "unaligned " : "", operators[kind].name, modes[mode],
                   other->name);
}

static roikit_pyramid pyramid_of(const convention_row *row, roikit_operator kind) {
    bool has_rule = !row->own_extractor || kind == ROIKIT_MULTISCALE_ROI_ALIGN;
    roikit_pyramid pyramid = has_rule ? row->pyramid : (roikit_pyramid){0};
    for (int level = 0; level < ROIKIT_MAX_LEVELS; level++) {
        pyramid.scale[level] = 1;
    }
    return pyramid;
}

static bool init_align(roikit_align_params *align, const convention_row *row, roikit_mode mode,
                       roikit_alignment alignment, roikit_status *status) {
    static const float shifts[][2] = {[ROIKIT_SHIFT_AFTER_SCALE] = {0, -0.5f},
                                      [ROIKIT_SHIFT_BEFORE_SCALE] = {-0.5f, 0},
                                      [ROIKIT_SHIFT_CENTRES] = {0.5f, -0.5f},
                                      [ROIKIT_SHIFT_NONE] = {0, 0}};
    roikit_operator kind = align->op.kind;
    bool is_plain = kind == ROIKIT_ROI_ALIGN || kind == ROIKIT_MULTISCALE_ROI_ALIGN;
    if (alignment == ROIKIT_DEFAULT_ALIGNMENT) {
        alignment = is_plain ? row->alignment : ROIKIT_SHIFT_AFTER_SCALE;
    }
    if (alignment == ROIKIT_DEFAULT_ALIGNMENT) {
        return rk_fail(status, ROIKIT_BAD_VALUE,
                       "aligned: required with convention \"%s\", whose default depends on the "
                       "opset: true from 16, false before",
                       row->name);
    }
    align->pyramid = pyramid_of(row, kind);
    for (int axis = 0; axis < RK_AXES; axis++) {
        align->axis_scale[axis] = 1;
        align->sampling_ratio[axis] = row->ratio;
    }
    align->shift_before = shifts[alignment][0];
    align->shift_after = shifts[alignment][1];
    align->min_size = alignment == ROIKIT_UNALIGNED ? 1 : -INFINITY;
    if (row->flattens_inverted) {
        align->min_size = 0;
    }
    align->reduce = mode == ROIKIT_MAX ? row->max : ROIKIT_REDUCE_AVG;
    align->border = row->border;
    align->spacing = row->spacing;
    align->ends_at_minus_one = is_plain && row->ends_at_minus_one;
    align->degrees = row->degrees;
    if (kind == ROIKIT_MULTISCALE_ROI_ALIGN && row->own_extractor) {
        align->min_size = 1;
        align->spacing = ROIKIT_SPACING_DIVIDED;
        align->pyramid.drop_empty = 1;
    }
    return true;
}

static void init_pool(roikit_pool_params *pool, const convention_row *row, roikit_mode mode) {
    pool->pyramid = pyramid_of(row, pool->op.kind);
    pool->mode = mode;
    pool->edges = row->edges;
    pool->round_half_up = row->round_half_up;
    pool->inclusive_end = pool->op.kind == ROIKIT_ROI_POOL;
    pool->skip_last = pool->op.kind == ROIKIT_PS_ROI_POOL;
    pool->ends_at_minus_one = row->ends_at_minus_one;
}

static bool init(roikit_params *params, roikit_convention convention, roikit_mode mode,
                 roikit_alignment alignment, roikit_status *status) {
    if ((unsigned)convention >= CONVENTIONS || (unsigned)mode >= MODES ||
        (unsigned)alignment > ROIKIT_SHIFT_NONE) {
        return rk_fail(status, ROIKIT_BAD_VALUE, "unknown convention, mode or alignment");
    }
    const convention_row *row = &conventions[convention];
    roikit_operator kind = params->op.kind;
    if (!check_pairing(row, kind, mode, alignment, status)) {
        return false;
    }
    if (kind <= ROIKIT_ROI_ALIGN_3D) {
        return init_align(&params->align, row, mode, alignment, status);
    }
    if (alignment != ROIKIT_DEFAULT_ALIGNMENT) {
        return rk_fail(status, ROIKIT_BAD_VALUE, "aligned: %s has no alignment",
                       operators[kind].name);
    }
    if (kind == ROIKIT_CROP_AND_RESIZE) {
        params->crop.mode = mode;
        params->crop.y_first = 1;
    } else if (kind == ROIKIT_PRECISE_ROI_POOL) {
        params->precise.pyramid = pyramid_of(row, kind);
    } else {
        init_pool(&params->pool, row, mode);
    }
    return true;
}

roikit_status roikit_init(roikit_op *op, size_t struct_size, roikit_operator kind,
                          roikit_convention convention, roikit_mode mode,
                          roikit_alignment alignment) {
    roikit_status status = rk_success();
    roikit_params params;
    memset(&params, 0, sizeof params);
    params.op = (roikit_op){(uint32_t)struct_size, kind};
    if (op == NULL) {
        rk_fail(&status, ROIKIT_BAD_VALUE, "op: is NULL");
    } else if (rk_check_op(kind, struct_size, &status) &&
               init(&params, convention, mode, alignment, &status)) {
        memset(op, 0, struct_size);
        memcpy(op, &params, struct_size < sizeof params ? struct_size : sizeof params);
    }
    return status;
}
