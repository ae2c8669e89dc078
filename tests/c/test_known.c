/* Answers worked out by hand, on every instruction set and in every layout and float type. */
#include <math.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include "support/call.h"
#include "support/check.h"
#include "support/element.h"

/* One field of the parameters, changed from the convention's value. */
typedef struct {
    size_t offset;
    roikit_dtype dtype;
    double value;
} option;

// clang-format off
#define TYPE_OF(x) _Generic(x, float: ROIKIT_FLOAT32, double: ROIKIT_FLOAT64, default: ROIKIT_INT32)
#define SET(field, to) {offsetof(roikit_params, field), TYPE_OF(((roikit_params *)0)->field), to}
// clang-format on

/* One box on one image. Unless stated: an 8x8 ramp, one bin, sampling ratio 1. */
typedef struct {
    const char *name;
    operation operation;
    double box[MOST_COLUMNS - 1];
    double expected[14]; /* the first bins; any further ones are 0 */
    int bins[AXES];
    int size[AXES];
    double (*pixel)(place);
    bool is_adaptive;
    option option;
} known;

static double minus_ones(place at) { return -ones(at); }
static double corner(place at) { return at.x == 0 && at.y == 0 ? 16 : 0; }
static double parity(place at) { return at.x % 2; }
static double level_number(place at) { return at.level + 1; }
static double bin_number(place at) { return at.channel % 4; }

// clang-format off
static const known operators[] = {
    {"half pixel", ALIGN, {1, 1, 3, 3}, {11, 12, 21, 22}, .bins = {2, 2}},
    {"under a pixel", ALIGN, {2, 2, 2.5, 2.5}, .expected = {19.25}},
    {"zero size", ALIGN, {2, 2, 2, 2}, .expected = {16.5}},
    {"zero size, adaptive", ALIGN, {2, 2, 2, 2}, {0}, .is_adaptive = true},
    {"inverted", ALIGN, {3, 3, 1, 1}, .expected = {16.5}},
    {"inverted, adaptive", ALIGN, {3, 3, 1, 1}, {0}, .is_adaptive = true},
    {"adaptive", ALIGN, {0, 0, 4, 4}, {1}, .pixel = corner, .is_adaptive = true},
    {"whole map", ALIGN, {0, 0, 8, 8}, {16.5, 20.5, 56.5, 60.5}, .bins = {2, 2}},
    {"float32 geometry", ALIGN, {3001, 0, 3002, 1}, {1}, .size = {4096, 1}, .pixel = parity},
    {"float32 sums", ALIGN, {0, 0, 32, 32}, {1}, .size = {32, 32}, .pixel = ones,
        .is_adaptive = true},
    {"huge box", ALIGN, {0, 0, 70000, 70000}, {1.089e-5}, {7, 7}, {32, 32}, ones,
        .is_adaptive = true},
    {"huge box, max", ALIGN_MAX, {0, 0, 70000, 70000}, {1}, {7, 7}, {32, 32}, ones,
        .is_adaptive = true},
    {"huge box, pool", POOL_MAX, {0, 0, 70000, 70000}, {1}, {7, 7}, {32, 32}, .pixel = ones},
    {"huge box, rotated", ROTATED, {16, 16, 30000, 30000, M_PI / 6}, {0, 0, 0, 0, 1.089e-5},
        {3, 3}, {32, 32}, ones, .is_adaptive = true},
    {"max", ALIGN_MAX, {1, 1, 3, 3}, {22}, .is_adaptive = true},
    {"max below zero", ALIGN_MAX, {1, 1, 3, 3}, {-1}, .pixel = minus_ones},
    {"ONNX max", ALIGN_TAP_MAX, {1, 1, 3, 3}, {0.25}, .pixel = ones},
    {"OpenVINO max", ALIGN_MAX_AND_ZERO, {1, 1, 3, 3}, {0}, .pixel = minus_ones},
    {"rotated", ROTATED, {4, 4, 4, 2, 0}, {32, 33, 34, 35, 42, 43, 44, 45}, .bins = {4, 2}},
    {"half turn", ROTATED, {4, 4, 4, 2, M_PI}, {45, 44, 43, 42, 35, 34, 33, 32}, .bins = {4, 2}},
    {"1D", ALIGN_1D, {2, 6}, {2, 3, 4, 5}, .bins = {4}},
    {"1D max", ALIGN_1D_MAX, {2, 6}, {3, 5}, {2}, .is_adaptive = true},
    {"3D", ALIGN_3D, {1, 1, 1, 3, 3, 3}, {111, 112, 121, 122, 211, 212, 221, 222}, {2, 2, 2},
        .size = {4, 4, 3}},
    {"3D max", ALIGN_3D_MAX, {1, 1, 1, 3, 3, 3}, {222}, .size = {4, 4, 3}, .is_adaptive = true},
    {"ps align", PS_ALIGN, {1, 1, 5, 5}, {0, 1, 2, 3}, {2, 2}, .pixel = bin_number},
    {"ps pool", PS_POOL, {1, 1, 5, 5}, {16.5, 18.5, 36.5, 38.5}, .bins = {2, 2}},
    {"max pool", POOL_MAX, {1, 1, 4, 4}, {22, 24, 42, 44}, .bins = {2, 2}},
    {"average pool", POOL_AVG, {1, 1, 3, 3}, .expected = {22}},
    {"bilinear pool", POOL_BILINEAR, {0, 0, 1, 1}, .expected = {38.5}},
    {"crop", CROP, {0, 0, 1, 1}, {0, 7, 70, 77}, .bins = {2, 2}},
    {"crop, y first", CROP, {0, 0, 1, 0}, {35, 35}, .bins = {2}},
    {"crop loses its last bin", CROP, {0, 0, 1, 1}, {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 0},
        {14}, .pixel = ones},
    {"nearest", CROP_NEAREST, {0, 0, 1, 1}, .expected = {44}},
    {"precise", PRECISE, {1, 1, 3.5, 3}, .expected = {22.25}},
    {"finest level", PYRAMID, {0, 0, 5, 5}, {1}, .pixel = level_number},
    {"middle level", PYRAMID, {0, 0, 12, 12}, {2}, .pixel = level_number},
    {"coarsest level", PYRAMID, {0, 0, 24, 24}, {3}, .pixel = level_number},
    {"area 0", PYRAMID, {4, 4, 4, 9}, {1}, .pixel = level_number},
};

/* The convention's own answer is different in each row, which the test checks too. */
static const known options[] = {
    {"scale", ALIGN, {4, 4, 12, 12}, {16.5}, .option = SET(align.pyramid.scale[0], 0.25)},
    {"x scale", ALIGN, {1, 1, 3, 3}, {18.5}, .option = SET(align.axis_scale[X], 2)},
    {"y scale", ALIGN, {1, 1, 3, 3}, {36.5}, .option = SET(align.axis_scale[Y], 2)},
    {"z scale", ALIGN_3D, {1, 1, 1, 3, 3, 3}, {66.5}, .size = {4, 4, 3},
        .option = SET(align.axis_scale[Z], 0.5)},
    {"x ratio", ALIGN_MAX, {1, 1, 3, 3}, {17}, .option = SET(align.sampling_ratio[X], 2)},
    {"y ratio", ALIGN_MAX, {1, 1, 3, 3}, {21.5}, .option = SET(align.sampling_ratio[Y], 2)},
    {"z ratio", ALIGN_3D_MAX, {1, 1, 1, 3, 3, 3}, {216.5}, .size = {4, 4, 3},
        .option = SET(align.sampling_ratio[Z], 2)},
    {"shift before", ALIGN, {1, 1, 3, 3}, {22}, .option = SET(align.shift_before, 0.5)},
    {"shift after", ALIGN, {1, 1, 3, 3}, {24.75}, .option = SET(align.shift_after, 0.25)},
    {"least size", ALIGN, {1, 1, 3, 3}, {27.5}, .option = SET(align.min_size, 4)},
    {"max", ALIGN, {1, 1, 3, 3}, {22}, .is_adaptive = true,
        .option = SET(align.reduce, ROIKIT_REDUCE_MAX)},
    {"max and zero", ALIGN, {1, 1, 3, 3}, {0}, .pixel = minus_ones,
        .option = SET(align.reduce, ROIKIT_REDUCE_MAX_AND_ZERO)},
    {"tap max", ALIGN, {1, 1, 3, 3}, {5.5}, .option = SET(align.reduce, ROIKIT_REDUCE_TAP_MAX)},
    {"border", ALIGN, {-0.5, 1, 0.5, 3}, {7.5}, .option = SET(align.border, ROIKIT_BORDER_ZERO)},
    {"degrees", ROTATED, {4, 4, 4, 2, 90}, {53, 43, 33, 23, 54, 44, 34, 24}, {4, 2},
        .option = SET(align.degrees, 1)},
    {"clockwise", ROTATED, {4, 4, 4, 2, M_PI / 2}, {24, 34, 44, 54, 23, 33, 43, 53}, {4, 2},
        .option = SET(align.clockwise, 1)},
    {"exact edges", POOL_MAX, {0, 0, 56, 0}, {8, 16, 24, 32, 40, 48, 56}, {7}, {64, 1},
        .option = SET(pool.edges, ROIKIT_EDGES_EXACT)},
    {"accumulated edges", POOL_MAX, {0, 0, 12, 0}, {2, 4, 6, 8, 10, 13}, {6}, {64, 1},
        .option = SET(pool.edges, ROIKIT_EDGES_ACCUMULATED)},
    {"free edges", POOL_MAX, {0.6, 0, 2.4, 0}, {3}, .option = SET(pool.edges, ROIKIT_EDGES_FREE)},
    {"half up", POOL_MAX, {-0.5, 0, 2, 0}, {1, 2}, {2}, .option = SET(pool.round_half_up, 1)},
    {"exclusive end", POOL_MAX, {1, 1, 3, 3}, {22}, .option = SET(pool.inclusive_end, 0)},
    {"skip last", POOL_MAX, {4, 4, 9, 9}, {66}, .option = SET(pool.skip_last, 1)},
    {"pool mode", POOL_MAX, {1, 1, 3, 3}, {22}, .option = SET(pool.mode, ROIKIT_AVG)},
    {"pool scale", POOL_MAX, {2, 2, 6, 6}, {33}, .option = SET(pool.pyramid.scale[0], 0.5)},
    {"x first", CROP, {0, 0, 1, 0}, {0, 7}, {2}, .option = SET(crop.y_first, 0)},
    {"pin last", CROP, {0, 0, 1, 1}, {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1}, {14},
        .pixel = ones, .option = SET(crop.pin_last, 1)},
    {"fill", CROP, {0, 0, 0, 2}, {0, 7, -3}, {3}, .option = SET(crop.fill, -3)},
    {"crop mode", CROP, {0, 0, 1, 1}, {44}, .option = SET(crop.mode, ROIKIT_NEAREST)},
    {"precise scale", PRECISE, {2, 2, 6, 6}, {22}, .option = SET(precise.pyramid.scale[0], 0.5)},
    {"canonical size", PYRAMID, {0, 0, 12, 12}, {3}, .pixel = level_number,
        .option = SET(align.pyramid.canonical_size, 6)},
    {"canonical level", PYRAMID, {0, 0, 12, 12}, {1}, .pixel = level_number,
        .option = SET(align.pyramid.canonical_level, 2)},
    {"inner epsilon", PYRAMID, {0, 0, 21, 21}, {3}, .pixel = level_number,
        .option = SET(align.pyramid.inner_epsilon, 0.5)},
    {"outer epsilon", PYRAMID, {0, 0, 14, 14}, {3}, .pixel = level_number,
        .option = SET(align.pyramid.outer_epsilon, 0.9)},
    {"levels by position", PYRAMID, {0, 0, 5, 5}, {2}, .pixel = level_number,
        .option = SET(align.pyramid.levels_from_scales, 0)},
    {"drop empty", PYRAMID, {4, 4, 4, 9}, {0}, .pixel = level_number,
        .option = SET(align.pyramid.drop_empty, 1)},
};
// clang-format on

static int or_else(int value, int otherwise) { return value != 0 ? value : otherwise; }

static void set_ratio(problem *problem, int ratio) {
    for (int axis = 0; axis < AXES && takes_align_params(problem); axis++) {
        problem->params.align.sampling_ratio[axis] = ratio;
    }
}

static problem one_box(operation operation, roikit_pass pass, const double *row) {
    problem self = problem_of(operation, pass);
    self.rows = row;
    self.images = self.boxes = self.channels = 1;
    self.pixel = ramp;
    self.gradient = ones;
    set_sizes(&self, 8, 8, 8);
    set_bins(&self, 1, 1, 1);
    set_ratio(&self, 1);
    return self;
}

/* Every channel of every box has the same answer: `count` values, then zeros. */
static result repeated(size_t period, size_t repeats, const double *values, size_t count) {
    result expected = {calloc(period * repeats + 1, sizeof(double)), NULL, period * repeats};
    CHECK(expected.values != NULL);
    for (size_t i = 0; i < repeats; i++) {
        memcpy(expected.values + i * period, values,
               (count < period ? count : period) * sizeof *values);
    }
    return expected;
}

/* Answers far below 1 are checked relative to their size as well. */
static void check_answer(const problem *problem, const char *name, result expected) {
    call *made = call_create(problem);
    check_note("%s: %d channels, layout %d, dtype %d", name, problem->channels,
               (int)problem->form.layout, (int)problem->form.dtype);
    for (int isa = 0; use_isa(isa); isa++) {
        result found = call_solve(made, one_thread());
        for (size_t i = 0; i < found.count; i++) {
            double wanted = expected.values[i];
            CHECK_THAT(wanted == 0 || fabs(found.values[i] / wanted - 1) < 0.01,
                       "value %zu is %g, not %g", i, found.values[i], wanted);
        }
        check_close(problem, found, expected);
    }
    call_destroy(made);
}

static void check_in_every_form(problem problem, const char *name, size_t period,
                                const double *values, size_t count, bool needs_float32_geometry) {
    static const int channels[] = {1, 3, 19};
    for (int i = 0; i < COUNT(channels) * 16; i++) {
        problem.channels = channels[i / 16];
        problem.form = (form){
            .layout = (roikit_layout)(i % 4), .block = 4, .dtype = (roikit_dtype)(i / 4 % 4)};
        if (problem.form.dtype != ROIKIT_FLOAT64 || !needs_float32_geometry) {
            result expected = repeated(period, (size_t)problem.channels, values, count);
            check_answer(&problem, name, expected);
            result_free(expected);
        }
    }
}

static void check_known(const known *answer) {
    double row[MOST_COLUMNS] = {0};
    memcpy(row + 1, answer->box, sizeof answer->box);
    problem problem = one_box(answer->operation, ROIKIT_FORWARD, row);
    problem.without_indices = true;
    problem.pixel = answer->pixel != NULL ? answer->pixel : ramp;
    set_sizes(&problem, answer->size[Z], or_else(answer->size[Y], 8), or_else(answer->size[X], 8));
    set_bins(&problem, or_else(answer->bins[Z], 1), or_else(answer->bins[Y], 1),
             or_else(answer->bins[X], 1));
    set_ratio(&problem, !answer->is_adaptive);
    size_t bins = (size_t)problem.bins[X] * problem.bins[Y] * problem.bins[Z];
    if (answer->option.offset != 0) {
        result usual = solve(&problem);
        double change = 0;
        for (size_t i = 0; i < bins; i++) {
            change += fabs(usual.values[i] - answer->expected[i]);
        }
        CHECK_THAT(change > 0.1, "%s: the option changes nothing", answer->name);
        result_free(usual);
        element_store(answer->option.dtype, (char *)&problem.params + answer->option.offset,
                      answer->option.value);
    }
    /* These answers hang on the last bit of a float32. */
    bool needs_float32 = answer->bins[X] == 14 || answer->bins[X] == 6 ||
                         (answer->operation == ROTATED && answer->box[4] != 0);
    check_in_every_form(problem, answer->name, bins, answer->expected, COUNT(answer->expected),
                        needs_float32);
}

static void each_operator(void) {
    for (int i = 0; i < COUNT(operators); i++) {
        check_known(&operators[i]);
    }
}

static void each_option_on_its_own(void) {
    for (int i = 0; i < COUNT(options); i++) {
        check_known(&options[i]);
    }
}

/* The formulas of roikit_spacing. */
static float sample_position(roikit_spacing spacing, float start, float bin, int p, int k, int g) {
    float middle = (float)k + 0.5F;
    float corner = start + (float)p * bin;
    switch (spacing) {
    case ROIKIT_SPACING_DIVIDED:
        return corner + middle * bin / (float)g;
    case ROIKIT_SPACING_STEPPED:
        return corner + middle * (bin / (float)g);
    case ROIKIT_SPACING_FUSED:
        return fmaf(middle, bin / (float)g, corner);
    default:
        return start + bin * ((float)p + 1 / (float)g * middle);
    }
}

/* The last bit of a position shows only where it decides whether the sample is on the map. */
static void each_spacing_on_its_own(void) {
    enum { SIZE = 13, BINS = 3, RATIO = 3, BOXES = 400, SPACINGS = 4 };
    static double rows[BOXES][MOST_COLUMNS];
    static double answers[SPACINGS][BOXES * BINS];
    uint64_t state = 1;
    for (int box = 0; box < BOXES; box++) {
        float start = (float)random_real(&state, 0, 4);
        double share = (random_between(&state, 0, BINS * RATIO - 1) + 0.5) / (BINS * RATIO);
        float end = (float)(start + (SIZE - (double)start) / share);
        rows[box][1] = start;
        rows[box][2] = end;
        for (int i = 0; i < SPACINGS * BINS * RATIO; i++) {
            int spacing = i / (BINS * RATIO);
            int bin = i / RATIO % BINS;
            float position = sample_position((roikit_spacing)spacing, start, (end - start) / BINS,
                                             bin, i % RATIO, RATIO);
            answers[spacing][box * BINS + bin] += position <= SIZE ? 1.0 / RATIO : 0;
        }
    }
    problem problem = one_box(ALIGN_1D, ROIKIT_FORWARD, rows[0]);
    problem.boxes = BOXES;
    problem.pixel = ones;
    problem.params.align.shift_after = 0;
    set_sizes(&problem, 1, 1, SIZE);
    set_bins(&problem, 1, 1, BINS);
    set_ratio(&problem, RATIO);
    for (int spacing = 0; spacing < SPACINGS; spacing++) {
        for (int other = 0; other < spacing; other++) {
            CHECK(memcmp((void *)answers[spacing], (void *)answers[other], sizeof *answers) != 0);
        }
        problem.params.align.spacing = (roikit_spacing)spacing;
        check_answer(&problem, "spacing", (result){answers[spacing], NULL, COUNT(*answers)});
    }
}

static void minus_one_ends_the_list_on_request(void) {
    static const double rows[][MOST_COLUMNS] = {{0, 0, 0, 1, 1}, {-1, 0, 0, 1, 1}, {NAN, NAN}};
    static const operation ending[] = {ALIGN, POOL_MAX, CROP};
    for (int i = 0; i < COUNT(ending); i++) {
        problem problem = one_box(ending[i], ROIKIT_FORWARD, rows[0]);
        roikit_params *params = &problem.params;
        int32_t *flags[] = {&params->align.ends_at_minus_one, &params->pool.ends_at_minus_one,
                            &params->crop.ends_at_minus_one};
        *flags[i] = 1;
        problem.boxes = COUNT(rows);
        problem.pixel = ones;
        check_answer(&problem, "end of the list", (result){(double[]){1, 0, 0}, NULL, 3});
    }
}

static void the_caller_may_name_the_levels(void) {
    static const double rows[5][MOST_COLUMNS] = {
        {0, 0, 0, 5, 5}, {0, 0, 0, 24, 24}, {0, 0, 0, 5, 5}, {0, 0, 0, 5, 5}, {0, 0, 0, 5, 5}};
    problem problem = one_box(PYRAMID, ROIKIT_FORWARD, rows[0]);
    problem.boxes = COUNT(rows);
    problem.pixel = level_number;
    problem.names_levels = true;
    check_answer(&problem, "named levels", (result){(double[]){0, 1, 2, 3, 0}, NULL, 5});
}

static double minus_ramp(place at) { return -ramp(at); }

static void the_tangent_is_read_where_the_map_is_largest(void) {
    static const double row[MOST_COLUMNS] = {0, 1, 1, 3, 3};
    problem problem = one_box(ALIGN_MAX, ROIKIT_TANGENT, row);
    problem.gradient = minus_ramp;
    set_ratio(&problem, 2);
    check_in_every_form(problem, "tangent", 1, (double[]){-22}, 1, false);
}

static void indices_name_the_first_maximum(void) {
    static const double row[MOST_COLUMNS] = {0, 5, 2, 10, 3};
    problem problem = one_box(POOL_MAX, ROIKIT_FORWARD, row);
    problem.pixel = parity;
    set_bins(&problem, 1, 1, 2);
    check_answer(&problem, "indices", (result){(double[]){1, 0}, (double[]){2 * 8 + 5, -1}, 2});
}

static void gradients_of_the_map(void) {
    static const struct {
        operation operation;
        double row[MOST_COLUMNS], expected[9];
    } answers[] = {
        {ALIGN, {0, 0.25, 0, 1.25, 2}, {0.375, 0.125, 0, 0.375, 0.125}},
        {ALIGN_MAX, {0, 0.25, 0, 1.25, 2}, {0.375, 0.125, 0, 0.375, 0.125}},
        {ALIGN_TAP_MAX, {0, 0.25, 0, 1.25, 2}, {0, 0, 0, 0.375}},
        {ROTATED, {0, 0.75, 1, 1, 2, 0}, {0.375, 0.125, 0, 0.375, 0.125}},
        {POOL_MAX, {0, 0, 0, 1, 1}, {0, 0, 0, 0, 1}},
        {POOL_AVG, {0, 0, 0, 1, 1}, {0.25, 0.25, 0, 0.25, 0.25}},
        {CROP, {0, 0, 0, 1, 0.5}, {0, 0, 0, 0.5, 0.5}},
        {CROP_NEAREST, {0, 0, 0, 1, 0.25}, {0, 0, 0, 1}},
        {PRECISE, {0, 0, 0, 2, 1}, {0.125, 0.25, 0.125, 0.125, 0.25, 0.125}},
    };
    for (int i = 0; i < COUNT(answers); i++) {
        problem problem = one_box(answers[i].operation, ROIKIT_BACKWARD, answers[i].row);
        set_sizes(&problem, 1, 3, 3);
        check_in_every_form(problem, "map gradient", 9, answers[i].expected, 9, false);
    }
}

/* A ramp rises by 1 along x and by 10 along y, and each corner moves the centre half as far. */
static void gradients_of_the_boxes(void) {
    static struct {
        operation operation;
        double row[MOST_COLUMNS], expected[MOST_COLUMNS - 1];
    } answers[] = {
        {ALIGN, {0, 1.2, 1.3, 4, 5}, {0.5, 5, 0.5, 5}},
        {ALIGN_1D, {0, 1.2, 4}, {0.5, 0.5}},
        {ALIGN_3D, {0, 1.2, 1.3, 1.4, 4, 5, 6}, {0.5, 5, 50, 0.5, 5, 50}},
        {PRECISE, {0, 1.2, 1.3, 4, 5}, {0.5, 5, 0.5, 5}},
        {CROP, {0, 0.1, 0.2, 0.8, 0.7}, {35, 3.5, 35, 3.5}},
        {POOL_BILINEAR, {0, 0.1, 0.2, 0.8, 0.7}, {3.5, 35, 3.5, 35}},
    };
    for (int i = 0; i < COUNT(answers); i++) {
        problem problem = one_box(answers[i].operation, ROIKIT_BOX_BACKWARD, answers[i].row);
        size_t count = (size_t)coordinates_of(&problem);
        check_answer(&problem, "box gradient", (result){answers[i].expected, NULL, count});
    }
}

static void half_precision_gradients_add_up_in_float32(void) {
    enum { BOXES = 2000 };
    static double rows[BOXES][MOST_COLUMNS];
    for (int box = 0; box < BOXES; box++) {
        rows[box][3] = rows[box][4] = 1;
    }
    problem problem = one_box(ALIGN, ROIKIT_BACKWARD, rows[0]);
    problem.boxes = BOXES;
    check_in_every_form(problem, "2000 boxes on a pixel", 64, (double[]){BOXES}, 1, false);
}

static void no_boxes_give_zero_gradients(void) {
    for (int number = 0; number < PAIRINGS; number++) {
        problem problem = pairing(number);
        problem.boxes = 0;
        call *empty = call_create(&problem);
        empty->patches.data = empty->indices.data = empty->boxes.data = NULL;
        result found = call_solve(empty, one_thread());
        call_destroy(empty);
        CHECK((found.count > 0) == (problem.pass == ROIKIT_BACKWARD));
        for (size_t i = 0; i < found.count; i++) {
            CHECK(found.values[i] == 0);
        }
        result_free(found);
    }
}

static double nan_in_a_corner(place at) { return at.x == 0 && at.y == 0 ? NAN : ramp(at); }

/* Padding taps and samples off the map must not read some other pixel with a weight of 0. */
static void nan_stays_with_its_pixel(void) {
    static const double rows[][MOST_COLUMNS] = {{0, 3, 3, 12, 12}, {0, 20, 20, 30, 30}};
    static const operation over_pixels[] = {ALIGN, ALIGN_MAX, POOL_MAX, POOL_AVG, PS_POOL, PRECISE};
    uint64_t state = 1;
    for (int i = 0; i < 20 * COUNT(over_pixels); i++) {
        problem problem = one_box(over_pixels[i / 20], ROIKIT_FORWARD, rows[0]);
        problem.boxes = COUNT(rows);
        problem.channels = random_between(&state, 1, 40);
        problem.form.layout = (roikit_layout)(i % 2);
        set_bins(&problem, 1, 3, 5);
        set_ratio(&problem, i % 3);
        result expected = solve(&problem);
        problem.pixel = nan_in_a_corner;
        check_answer(&problem, "NaN", expected);
        result_free(expected);
    }
}

const test tests[] = {TEST(each_operator),
                      TEST(each_option_on_its_own),
                      TEST(each_spacing_on_its_own),
                      TEST(minus_one_ends_the_list_on_request),
                      TEST(the_caller_may_name_the_levels),
                      TEST(the_tangent_is_read_where_the_map_is_largest),
                      TEST(indices_name_the_first_maximum),
                      TEST(gradients_of_the_map),
                      TEST(gradients_of_the_boxes),
                      TEST(half_precision_gradients_add_up_in_float32),
                      TEST(no_boxes_give_zero_gradients),
                      TEST(nan_stays_with_its_pixel),
                      {0}};
