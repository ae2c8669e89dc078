/* Every instruction set, layout and type gives what the scalar code gives for dense NCHW. */
#include <math.h>

#include "support/call.h"
#include "support/check.h"

/* Sums values in the order of a result times the pixels or the gradient that lie there. */
static double dot(const problem *problem, const double *values, bool with_maps) {
    double sum = 0;
    for (int level = 0; level < (with_maps ? problem->levels : 1); level++) {
        int size[AXES];
        for (int axis = 0; axis < AXES; axis++) {
            size[axis] = with_maps ? level_size(problem, level, axis) : problem->bins[axis];
        }
        int pixels = size[X] * size[Y] * size[Z];
        int channels = with_maps ? map_channels_of(problem) : problem->channels;
        for (int i = 0; i < (with_maps ? problem->images : problem->boxes) * channels * pixels;
             i++) {
            place at = {level,
                        i / pixels / channels,
                        i / pixels % channels,
                        i / (size[X] * size[Y]) % size[Z],
                        i / size[X] % size[Y],
                        i % size[X]};
            sum += *values++ * (with_maps ? problem_pixel : problem_gradient)(problem, at);
        }
    }
    return sum;
}

/* <forward(x), g> = <x, backward(g)>. A maximum is linear once its winners are chosen. */
static void check_transpose(problem problem) {
    bool is_float64 = problem.form.dtype == ROIKIT_FLOAT64;
    problem.pass = ROIKIT_FORWARD;
    result patches = solve(&problem);
    problem.pass = ROIKIT_BACKWARD;
    result grads = solve(&problem);
    double forward = dot(&problem, patches.values, false);
    double backward = dot(&problem, grads.values, true);
    double slack = (is_float64 ? 1e-14 : 2e-6) * (sqrt((double)patches.count) + fabs(forward));
    CHECK_THAT(fabs(forward - backward) <= slack, "%.15g is not %.15g", backward, forward);
    result_free(patches);
    result_free(grads);
}

/* Float64 has geometry of its own, so it is compared with itself. */
static problem plain(problem problem) {
    bool is_float64 = problem.form.dtype == ROIKIT_FLOAT64;
    problem.form = (form){.dtype = is_float64 ? ROIKIT_FLOAT64 : ROIKIT_FLOAT32};
    return problem;
}

/* The forms share their type of geometry. Where two samples tie for a maximum, fused multiply-adds
 * may prefer the other one. So there each instruction set is its own model, once the transpose has
 * shown that its winners are maxima. */
static void check_forms(problem problem, const form *forms, int count, int threads) {
    call *calls[8];
    for (int i = 0; i < count; i++) {
        problem.form = forms[i];
        calls[i] = call_create(&problem);
    }
    problem = plain(problem);
    bool has_ties =
        takes_align_params(&problem) && is_maximum(&problem) && problem.pass != ROIKIT_FORWARD;
    result expected = {0};
    for (int isa = 0; use_isa(isa) && (isa == 0 || problem.form.dtype != ROIKIT_FLOAT64); isa++) {
        if (has_ties) {
            check_transpose(problem);
        }
        if (isa == 0 || has_ties) {
            result_free(expected);
            expected = solve(&problem);
        }
        for (int i = 0; i < count; i++) {
            note_problem(&calls[i]->problem);
            check_close(&calls[i]->problem, call_solve(calls[i], backwards(threads)), expected);
        }
    }
    result_free(expected);
    for (int i = 0; i < count; i++) {
        call_destroy(calls[i]);
    }
}

static form random_float32_geometry(uint64_t *state, roikit_pass pass) {
    form drawn;
    do {
        drawn = random_form(state, pass);
    } while (drawn.dtype == ROIKIT_FLOAT64);
    return drawn;
}

/* Every remainder of the widest vector twice over, then both sides of each longer run. */
static int next_tail(int channels) {
    if (channels < 34 || channels % 16 == 15 || channels % 16 == 0) {
        return channels + 1;
    }
    return channels < 64 ? channels / 16 * 16 + 15 : 2 * channels - 3;
}

static void every_channel_tail(void) {
    uint64_t state = 1;
    for (int number = 0; number < PAIRINGS; number++) {
        problem problem = pairing(number);
        set_sizes(&problem, 2, 3, 5);
        set_bins(&problem, 1, 2, 2);
        problem.images = 1;
        problem.boxes = 4;
        for (problem.channels = 1; problem.channels < 300;
             problem.channels = next_tail(problem.channels)) {
            problem.seed++;
            /* Averages have kernels for few samples and kernels for many. */
            bool has_many = random_between(&state, 0, 1) && !is_position_sensitive(&problem);
            set_bins(&problem, 1, has_many ? 9 : 2, has_many ? 8 : 2);
            form forms[] = {{ROIKIT_NCHW, .at_end = true},
                            {ROIKIT_NHWC, .at_end = true},
                            random_float32_geometry(&state, problem.pass)};
            check_forms(problem, forms, COUNT(forms), 1);
        }
    }
}

/* Loads and stores do not depend on the operator, so one that covers the map serves. */
static void every_type_and_layout_at_every_tail(void) {
    static const double whole_map[][MOST_COLUMNS] = {{0, 0, 0, 40, 2}, {0, 0, 0, 3, 1}};
    form forms[] = {{ROIKIT_NCHW, .block = 1},   {ROIKIT_NHWC, .block = 1},
                    {ROIKIT_NCHWC, .block = 4},  {ROIKIT_NCHWC, .block = 8},
                    {ROIKIT_NCHWC, .block = 16}, {ROIKIT_CNHWC, .block = 4}};
    for (int tail = 1; tail <= 34; tail++) {
        for (roikit_pass pass = ROIKIT_FORWARD; pass <= ROIKIT_BACKWARD; pass++) {
            problem problem = problem_of(ALIGN, pass);
            problem.rows = whole_map[0];
            problem.images = 1;
            problem.boxes = COUNT(whole_map);
            problem.channels = tail;
            set_sizes(&problem, 1, 2, 35 - tail);
            set_bins(&problem, 1, 1, 1 + tail * 7 % 34);
            roikit_dtype last = pass == ROIKIT_FORWARD ? ROIKIT_INT8 : ROIKIT_FLOAT64;
            for (roikit_dtype dtype = ROIKIT_FLOAT32; dtype <= last; dtype++) {
                for (int i = 0; i < COUNT(forms); i++) {
                    forms[i].dtype = dtype;
                    forms[i].at_end = true;
                }
                check_forms(problem, forms, COUNT(forms), 1);
            }
        }
    }
}

static void random_problems_in_random_forms(void) {
    for (int seed = 0; seed < rounds(3000); seed++) {
        problem problem = random_problem((uint64_t)seed);
        uint64_t state = ~problem.seed;
        form drawn = random_form(&state, problem.pass);
        check_forms(problem, &drawn, 1, random_between(&state, 1, 4));
    }
}

static void backward_is_the_transpose_of_forward(void) {
    for (int seed = 0; seed < rounds(600); seed++) {
        problem problem = random_problem(1000000 + (uint64_t)seed);
        problem.form.dtype = seed % 2 ? ROIKIT_FLOAT64 : ROIKIT_FLOAT32;
        if (problem.params.op.kind == ROIKIT_CROP_AND_RESIZE) {
            problem.params.crop.fill = 0;
        }
        check_transpose(problem);
    }
}

static void maps_that_no_window_holds(void) {
    uint64_t state = 1;
    for (int i = 0; i < rounds(PAIRINGS); i++) {
        problem problem = pairing(i % PAIRINGS);
        problem.seed = (uint64_t)i;
        problem.images = 1;
        problem.boxes = 12;
        problem.channels = random_between(&state, 1, 9);
        for (int axis = 0; axis < AXES && takes_align_params(&problem); axis++) {
            problem.params.align.sampling_ratio[axis] = 2;
        }
        int width = dims_of(&problem) == 1 ? 200000 : random_between(&state, 200, 2000);
        set_sizes(&problem, 4, (dims_of(&problem) == 3 ? 50000 : 200000) / width, width);
        set_bins(&problem, 2, is_position_sensitive(&problem) ? 1 : 5, 2);
        form drawn = random_float32_geometry(&state, problem.pass);
        drawn.block = drawn.block > 8 ? 8 : drawn.block;
        check_forms(problem, &drawn, 1, 2);
    }
}

/* Low boxes cover a map that is higher than the slab, which then loads rows ahead of them. */
static void a_ring_of_whole_rows(void) {
    static const operation operations[] = {ALIGN, ALIGN_MAX, POOL_MAX, PS_POOL};
    static double rows[200][MOST_COLUMNS];
    uint64_t state = 1;
    for (int i = 0; i < rounds(COUNT(operations)); i++) {
        const int width = random_between(&state, 100, 350);
        const int height = 60000 / width;
        for (int box = 0; box < COUNT(rows); box++) {
            rows[box][1] = random_real(&state, -5, width);
            rows[box][2] = random_real(&state, -5, height);
            rows[box][3] = rows[box][1] + random_size(&state, 60);
            rows[box][4] = rows[box][2] + random_size(&state, height);
        }
        problem problem = problem_of(operations[i % COUNT(operations)], ROIKIT_FORWARD);
        problem.rows = rows[0];
        problem.images = 1;
        problem.boxes = COUNT(rows);
        problem.channels = is_position_sensitive(&problem) ? 8 : 17;
        set_sizes(&problem, 1, height, width);
        set_bins(&problem, 1, is_position_sensitive(&problem) ? 1 : 9,
                 is_position_sensitive(&problem) ? 2 : 8);
        form forms[] = {{ROIKIT_NHWC, .at_end = true}, {ROIKIT_CNHWC, .block = 4}};
        check_forms(problem, forms, COUNT(forms), 3);
    }
}

/* Float32 is added in place, and float16 by way of a region's sums. */
static void gradients_that_few_samples_touch(void) {
    uint64_t state = 1;
    for (int i = 0; i < rounds(3) * OPERATIONS; i++) {
        problem problem = problem_of((operation)(i % OPERATIONS), ROIKIT_BACKWARD);
        problem.seed = (uint64_t)i;
        problem.boxes = 3;
        problem.channels = random_size(&state, 20);
        for (int axis = 0; axis < AXES && takes_align_params(&problem); axis++) {
            problem.params.align.sampling_ratio[axis] = 1;
        }
        set_sizes(&problem, 4, 20, dims_of(&problem) == 1 ? 1500 : 70);
        set_bins(&problem, 1, 2, 2);
        form forms[] = {{ROIKIT_NHWC, .at_end = true},
                        {ROIKIT_NCHW, .dtype = ROIKIT_FLOAT16},
                        random_float32_geometry(&state, problem.pass)};
        check_forms(problem, forms, COUNT(forms), 3);
    }
}

static void wide_pixels_under_many_boxes(void) {
    static const operation operations[] = {ALIGN, PYRAMID, ALIGN_MAX, ALIGN_TAP_MAX, ROTATED, CROP};
    for (int i = 0; i < COUNT(operations); i++) {
        problem problem = problem_of(operations[i], ROIKIT_FORWARD);
        problem.channels = i % 2 ? 139 : 144;
        problem.boxes = 70;
        set_sizes(&problem, 1, 12, 60);
        set_bins(&problem, 1, 6, 7);
        form forms[] = {{ROIKIT_NHWC, .at_end = true}, {ROIKIT_NHWC, .dtype = ROIKIT_FLOAT16}};
        check_forms(problem, forms, COUNT(forms), 2);
    }
}

/* Rows that do and do not end on cache lines, in runs that do and do not fit the staging buffer. */
static void results_in_long_runs(void) {
    static const struct {
        operation operation;
        int channels, side;
    } shapes[] = {
        {ALIGN, 3, 48}, {CROP, 3, 75}, {ALIGN, 40, 48}, {POOL_MAX, 72, 21}, {ALIGN, 144, 23}};
    for (int i = 0; i < 2 * COUNT(shapes); i++) {
        problem problem = problem_of(shapes[i / 2].operation, (roikit_pass)(i % 2));
        int side = shapes[i / 2].side;
        problem.channels = shapes[i / 2].channels;
        problem.images = 1;
        problem.boxes = 3;
        set_sizes(&problem, 1, i % 2 ? side : 9, i % 2 ? side : 9);
        set_bins(&problem, 1, i % 2 ? 5 : side, i % 2 ? 5 : side);
        form forms[] = {{ROIKIT_NHWC, .at_end = true},
                        {ROIKIT_NHWC, .dtype = ROIKIT_BFLOAT16},
                        {ROIKIT_NCHW, .dtype = ROIKIT_FLOAT16},
                        {ROIKIT_NCHWC, .block = 3},
                        {ROIKIT_CNHWC, .block = 4}};
        check_forms(problem, forms, COUNT(forms), 2);
    }
}

/* Wide patches and large maps go a few planes at a time, and the last group may be short. */
static void planes_in_groups(void) {
    static const operation operations[] = {ALIGN, PYRAMID, CROP, POOL_AVG, PRECISE, ALIGN_3D};
    uint64_t state = 1;
    for (int i = 0; i < rounds(12) * COUNT(operations); i++) {
        problem problem = problem_of(operations[i % COUNT(operations)], ROIKIT_FORWARD);
        const bool is_large = i / COUNT(operations) == 0;
        problem.seed = (uint64_t)i;
        problem.images = is_large ? 1 : 2;
        problem.boxes = 9;
        problem.channels = random_between(&state, 4, is_large ? 11 : 26);
        if (problem.operation == CROP) {
            problem.params.crop.fill = 0.5;
        }
        if (is_large) {
            set_sizes(&problem, 2, dims_of(&problem) == 3 ? 50 : 100, 1030);
        } else {
            set_sizes(&problem, 2, random_size(&state, 20), random_size(&state, 200));
        }
        set_bins(&problem, 2, random_size(&state, 12),
                 random_between(&state, is_large ? 3 : 48, 140));
        form forms[] = {{ROIKIT_NHWC, .at_end = true},
                        {ROIKIT_NCHW, .dtype = ROIKIT_FLOAT16, .at_end = true},
                        random_float32_geometry(&state, problem.pass)};
        forms[2].layout = ROIKIT_NCHW;
        check_forms(problem, forms, COUNT(forms), 3);
    }
}

const test tests[] = {TEST(every_channel_tail),
                      TEST(planes_in_groups),
                      TEST(wide_pixels_under_many_boxes),
                      TEST(results_in_long_runs),
                      TEST(every_type_and_layout_at_every_tail),
                      TEST(random_problems_in_random_forms),
                      TEST(maps_that_no_window_holds),
                      TEST(a_ring_of_whole_rows),
                      TEST(gradients_that_few_samples_touch),
                      TEST(backward_is_the_transpose_of_forward),
                      {0}};
