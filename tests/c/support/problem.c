#include "problem.h"

#include <math.h>
#include <string.h>

#include "check.h"

static const struct {
    const char *name;
    roikit_operator kind;
    roikit_convention convention;
    roikit_mode mode;
    bool has_box_grads;
} operations[OPERATIONS] = {
    [ALIGN] = {"align", ROIKIT_ROI_ALIGN, ROIKIT_TORCHVISION, ROIKIT_AVG, true},
    [ALIGN_MAX] = {"max align", ROIKIT_ROI_ALIGN, ROIKIT_TORCHVISION, ROIKIT_MAX, false},
    [ALIGN_TAP_MAX] = {"ONNX max align", ROIKIT_ROI_ALIGN, ROIKIT_ONNX, ROIKIT_MAX, false},
    [ALIGN_MAX_AND_ZERO] = {"OpenVINO max", ROIKIT_ROI_ALIGN, ROIKIT_OPENVINO, ROIKIT_MAX, false},
    [PYRAMID] = {"pyramid", ROIKIT_MULTISCALE_ROI_ALIGN, ROIKIT_TORCHVISION, ROIKIT_AVG, true},
    [PS_ALIGN] = {"ps align", ROIKIT_PS_ROI_ALIGN, ROIKIT_TORCHVISION, ROIKIT_AVG, false},
    [ROTATED] = {"rotated", ROIKIT_ROI_ALIGN_ROTATED, ROIKIT_MMCV, ROIKIT_AVG, false},
    [ALIGN_1D] = {"1D", ROIKIT_ROI_ALIGN_1D, ROIKIT_TORCHVISION, ROIKIT_AVG, true},
    [ALIGN_1D_MAX] = {"max 1D", ROIKIT_ROI_ALIGN_1D, ROIKIT_TORCHVISION, ROIKIT_MAX, false},
    [ALIGN_3D] = {"3D", ROIKIT_ROI_ALIGN_3D, ROIKIT_TORCHVISION, ROIKIT_AVG, true},
    [ALIGN_3D_MAX] = {"max 3D", ROIKIT_ROI_ALIGN_3D, ROIKIT_TORCHVISION, ROIKIT_MAX, false},
    [POOL_MAX] = {"max pool", ROIKIT_ROI_POOL, ROIKIT_TORCHVISION, ROIKIT_MAX, false},
    [POOL_AVG] = {"average pool", ROIKIT_ROI_POOL, ROIKIT_MEGENGINE, ROIKIT_AVG, false},
    [POOL_BILINEAR] = {"bilinear pool", ROIKIT_ROI_POOL, ROIKIT_OPENVINO, ROIKIT_BILINEAR, true},
    [PS_POOL] = {"ps pool", ROIKIT_PS_ROI_POOL, ROIKIT_TORCHVISION, ROIKIT_AVG, false},
    [CROP] = {"crop", ROIKIT_CROP_AND_RESIZE, ROIKIT_TORCHVISION, ROIKIT_BILINEAR, true},
    [CROP_NEAREST] = {"nearest", ROIKIT_CROP_AND_RESIZE, ROIKIT_TORCHVISION, ROIKIT_NEAREST, true},
    [PRECISE] = {"precise", ROIKIT_PRECISE_ROI_POOL, ROIKIT_TORCHVISION, ROIKIT_AVG, true},
};

bool takes_align_params(const problem *self) {
    return operations[self->operation].kind <= ROIKIT_ROI_ALIGN_3D;
}

bool is_maximum(const problem *self) { return operations[self->operation].mode == ROIKIT_MAX; }

static bool is_normalised(const problem *self) {
    return operations[self->operation].mode >= ROIKIT_BILINEAR;
}

bool is_position_sensitive(const problem *self) {
    return self->operation == PS_ALIGN || self->operation == PS_POOL;
}

int dims_of(const problem *self) {
    roikit_operator kind = operations[self->operation].kind;
    return 2 - (kind == ROIKIT_ROI_ALIGN_1D) + (kind == ROIKIT_ROI_ALIGN_3D);
}

int coordinates_of(const problem *self) {
    return self->operation == ROTATED ? 5 : 2 * dims_of(self);
}

int map_channels_of(const problem *self) {
    return self->channels * (is_position_sensitive(self) ? self->bins[X] * self->bins[Y] : 1);
}

int level_size(const problem *self, int level, int axis) {
    return ((self->size[axis] - 1) >> level) + 1;
}

static void set_axes(const problem *self, int axes[AXES], int depth, int height, int width) {
    axes[X] = width;
    axes[Y] = dims_of(self) > 1 ? height : 1;
    axes[Z] = dims_of(self) > 2 ? depth : 1;
}

void set_sizes(problem *self, int depth, int height, int width) {
    set_axes(self, self->size, depth, height, width);
}

void set_bins(problem *self, int depth, int height, int width) {
    set_axes(self, self->bins, depth, height, width);
}

/* The three structs with a pyramid have it in the same place. */
static void set_levels(problem *self, int levels, double finest_scale) {
    roikit_pyramid *pyramid = &self->params.align.pyramid;
    self->levels = levels;
    for (int level = 0; level < levels; level++) {
        pyramid->scale[level] = ldexp(finest_scale, -level);
    }
    if (levels > 1) {
        /* Boxes of 3 pixels and more leave the finest level. */
        pyramid->canonical_size = 3 / finest_scale;
        pyramid->canonical_level = pyramid->levels_from_scales ? 1 - ilogb(finest_scale) : 1;
    }
}

problem problem_of(operation operation, roikit_pass pass) {
    problem self = {
        .operation = operation, .pass = pass, .levels = 1, .images = 2, .boxes = 6, .channels = 5};
    CHECK_OK(roikit_init(&self.params.op, sizeof self.params, operations[operation].kind,
                         operations[operation].convention, operations[operation].mode,
                         takes_align_params(&self) ? ROIKIT_SHIFT_AFTER_SCALE
                                                   : ROIKIT_DEFAULT_ALIGNMENT));
    set_sizes(&self, 3, 6, 9);
    set_bins(&self, 2, 2, 3);
    if (operation == PYRAMID) {
        set_levels(&self, 3, 0.25);
    }
    return self;
}

problem pairing(int number) {
    for (int i = 0; i < OPERATIONS * (ROIKIT_TANGENT + 1); i++) {
        problem self = problem_of((operation)(i % OPERATIONS), (roikit_pass)(i / OPERATIONS));
        bool has_pass[] = {true, true, operations[self.operation].has_box_grads,
                           takes_align_params(&self) && is_maximum(&self)};
        if (has_pass[self.pass] && number-- == 0) {
            return self;
        }
    }
    check_failed(__FILE__, __LINE__, "PAIRINGS is too large");
}

static bool toss(uint64_t *state) { return random_between(state, 0, 1); }

static void mix_align_options(roikit_align_params *align, uint64_t *state) {
    static const float min_sizes[] = {-INFINITY, 0, 1, 2.5F};
    bool is_adaptive = random_between(state, 0, 2) == 0;
    for (int axis = 0; axis < AXES; axis++) {
        align->sampling_ratio[axis] = is_adaptive ? 0 : random_between(state, 0, 3);
        align->axis_scale[axis] = random_between(state, 0, 4) == 0 ? 0.75 : 1;
    }
    align->shift_before = 0.5F * (float)random_between(state, -1, 1);
    align->shift_after = 0.5F * (float)random_between(state, -1, 0);
    align->min_size = min_sizes[random_between(state, 0, 3)];
    align->border = (roikit_border)toss(state);
    align->spacing = (roikit_spacing)random_between(state, 0, ROIKIT_SPACING_FRACTIONAL);
    align->degrees = toss(state);
    align->clockwise = toss(state);
}

static void mix_options(problem *self, uint64_t *state) {
    roikit_params *params = &self->params;
    if (takes_align_params(self)) {
        mix_align_options(&params->align, state);
    } else if (params->op.kind == ROIKIT_CROP_AND_RESIZE) {
        params->crop.y_first = toss(state);
        params->crop.pin_last = toss(state);
        params->crop.fill = 0.25 * random_between(state, -1, 1);
    } else if (self->operation != PRECISE) {
        params->pool.edges = (roikit_edges)random_between(state, 0, ROIKIT_EDGES_FREE);
        params->pool.round_half_up = toss(state);
        params->pool.inclusive_end = toss(state);
        params->pool.skip_last = toss(state);
    }
    if (!is_normalised(self)) {
        bool is_pyramid = self->operation == PYRAMID || random_between(state, 0, 3) == 0;
        set_levels(self, is_pyramid && dims_of(self) == 2 ? random_between(state, 2, 4) : 1,
                   ldexp(1, -random_between(state, 0, 3)));
        params->align.pyramid.drop_empty = toss(state);
        self->names_levels = self->levels > 1 && random_between(state, 0, 3) == 0;
    }
}

problem random_problem(uint64_t seed) {
    uint64_t state = seed;
    problem self = pairing(random_between(&state, 0, PAIRINGS - 1));
    self.seed = seed;
    mix_options(&self, &state);
    int most_bins = is_position_sensitive(&self) ? 5 : 20;
    int size[AXES];
    int bins[AXES];
    int64_t elements = 0;
    do {
        for (int axis = 0; axis < AXES; axis++) {
            size[axis] = random_size(&state, axis == X ? 150 : 40);
            bins[axis] = random_size(&state, most_bins);
        }
        set_sizes(&self, size[Z], size[Y], size[X]);
        set_bins(&self, bins[Z], bins[Y], bins[X]);
        self.images = random_between(&state, 1, 3);
        self.boxes = random_size(&state, 80);
        self.channels = random_size(&state, 300);
        int64_t pixels = (int64_t)self.size[X] * self.size[Y] * self.size[Z];
        int64_t outputs = (int64_t)self.bins[X] * self.bins[Y] * self.bins[Z];
        elements = (self.images + self.boxes / 4) * pixels * map_channels_of(&self) +
                   self.boxes * outputs * self.channels;
    } while (elements > 60000);
    self.without_indices = toss(&state);
    return self;
}

form random_form(uint64_t *state, roikit_pass pass) {
    static const int blocks[] = {4, 8, 16, 4, 8, 16, 1, 3, 32};
    static const roikit_dtype dtypes[] = {ROIKIT_FLOAT32, ROIKIT_FLOAT32,  ROIKIT_FLOAT64,
                                          ROIKIT_FLOAT16, ROIKIT_BFLOAT16, ROIKIT_UINT8,
                                          ROIKIT_INT8};
    form self;
    memset(&self, 0, sizeof self);
    self.layout = (roikit_layout)random_between(state, 0, ROIKIT_CNHWC);
    self.block = blocks[random_between(state, 0, COUNT(blocks) - 1)];
    self.dtype = dtypes[random_between(state, 0, pass == ROIKIT_FORWARD ? 6 : 4)];
    self.widens = toss(state);
    arrangement *orders[] = {&self.maps, &self.patches, &self.boxes};
    for (int i = 0; i < COUNT(orders); i++) {
        *orders[i] = toss(state) ? DENSE : (arrangement)random_between(state, 1, ARRANGEMENTS - 1);
    }
    self.box_form = (box_form)random_between(state, 0, BOX_FORMS - 1);
    self.float64_boxes = toss(state);
    self.at_end = toss(state);
    return self;
}

enum { ACROSS_EDGES = 4, ON_HALVES, TINY, INVERTED, WHOLE, HUGE_BOX, BOX_KINDS };

/* One axis of a box, in pixels. */
static void random_span(uint64_t *state, int kind, double size, double ends[2]) {
    double margin = kind == ACROSS_EDGES || kind == ON_HALVES ? 2 + size / 2 : 0;
    double a = random_real(state, -margin, size + margin);
    double b = random_real(state, -margin, size + margin);
    ends[kind == INVERTED] = fmin(a, b);
    ends[kind != INVERTED] = fmax(a, b);
    if (kind == ON_HALVES) {
        ends[0] = round(2 * ends[0]) / 2;
        ends[1] = round(2 * ends[1]) / 2;
    } else if (kind == TINY) {
        ends[1] = ends[0] + 0.25 * random_between(state, 0, 4);
    } else if (kind == WHOLE || kind == HUGE_BOX) {
        ends[0] = kind == WHOLE ? 0 : -random_real(state, 0, 300);
        ends[1] = kind == WHOLE ? size : random_real(state, size, size + 300);
    }
}

void problem_box(const problem *self, int box, double row[MOST_COLUMNS]) {
    if (self->rows != NULL) {
        memcpy(row, self->rows + (size_t)box * MOST_COLUMNS, MOST_COLUMNS * sizeof *row);
        return;
    }
    uint64_t state = self->seed * 100003 + (uint64_t)box;
    int dims = dims_of(self);
    int kind = random_between(&state, 0, BOX_KINDS - 1);
    row[0] = random_between(&state, 0, self->images - 1);
    for (int axis = 0; axis < dims; axis++) {
        double ends[2];
        random_span(&state, kind, self->size[axis], ends);
        double unit = is_normalised(self) ? self->size[axis] : self->params.align.pyramid.scale[0];
        bool is_centred = self->operation == ROTATED;
        row[1 + axis] = (float)((is_centred ? (ends[0] + ends[1]) / 2 : ends[0]) / unit);
        row[1 + dims + axis] = (float)((is_centred ? ends[1] - ends[0] : ends[1]) / unit);
    }
    if (self->operation == ROTATED) {
        double turns =
            kind == ON_HALVES ? random_between(&state, -4, 4) / 4.0 : random_real(&state, -1, 1);
        row[5] = (float)(turns * (self->params.align.degrees ? 360 : 2 * M_PI));
    }
}

/* Cubing permutes the residues of 251. So neighbours always differ, and rounding never has to
 * choose among the samples between them for a maximum. */
static double scrambled(uint64_t seed, place at) {
    uint32_t residue = ((uint32_t)seed % 251 + at.level * 101U + at.image * 59U + at.channel * 29U +
                        at.z * 83U + at.y * 17U + at.x) %
                       251;
    return ((int)(residue * residue * residue % 251) - 125) / 128.0;
}

double problem_pixel(const problem *self, place at) {
    return self->pixel != NULL ? self->pixel(at) : scrambled(self->seed, at);
}

double problem_gradient(const problem *self, place at) {
    return self->gradient != NULL ? self->gradient(at) : scrambled(self->seed + 100, at);
}

void note_problem(const problem *self) {
    const form *form = &self->form;
    check_note("%s, pass %d, seed %llu: %d levels of %dx%dx(%d,%d,%d), %d boxes to (%d,%d,%d); "
               "layout %d, block %d, dtype %d, widens %d, arrangements %d %d %d, box form %d",
               operations[self->operation].name, (int)self->pass, (unsigned long long)self->seed,
               self->levels, self->images, map_channels_of(self), self->size[Z], self->size[Y],
               self->size[X], self->boxes, self->bins[Z], self->bins[Y], self->bins[X],
               (int)form->layout, form->block, (int)form->dtype, form->widens, (int)form->maps,
               (int)form->patches, (int)form->boxes, (int)form->box_form);
}

double ones(place at) {
    (void)at;
    return 1;
}

double ramp(place at) { return 100.0 * at.z + 10.0 * at.y + at.x; }
