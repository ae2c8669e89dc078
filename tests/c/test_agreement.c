/* Every instruction set, layout and type gives what the scalar code gives for dense NCHW. */
#include <math.h>

#include "support/call.h"
#include "support/check.h"

/* Float64 has geometry of its own, so it is compared with itself. */
static result solve_plainly(problem plain) {
    bool is_float64 = plain.form.dtype == ROIKIT_FLOAT64;
    plain.form = (form){.dtype = is_float64 ? ROIKIT_FLOAT64 : ROIKIT_FLOAT32};
    use_isa(0);
    return solve(&plain);
}

static void check_every_isa(const problem *problem, result expected, roikit_context context) {
    call *made = call_create(problem);
    for (int isa = 0; use_isa(isa); isa++) {
        check_close(problem, call_solve(made, context), expected);
        if (problem->form.dtype == ROIKIT_FLOAT64) {
            break;
        }
    }
    call_destroy(made);
}

/* Both plain layouts in float32, against the far guard page, and then a drawn form. */
static void check_tail(problem problem, uint64_t *state) {
    result expected = solve_plainly(problem);
    for (roikit_layout layout = ROIKIT_NCHW; layout <= ROIKIT_NHWC; layout++) {
        problem.form = (form){.layout = layout, .at_end = true};
        check_every_isa(&problem, expected, one_thread());
    }
    do {
        problem.form = random_form(state, problem.pass);
    } while (problem.form.dtype == ROIKIT_FLOAT64);
    check_every_isa(&problem, expected, one_thread());
    result_free(expected);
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
            check_tail(problem, &state);
        }
    }
}

/* Loads and stores do not depend on the operator, so one that covers the map serves. */
static void every_type_and_layout_at_every_tail(void) {
    static const double whole_map[][MOST_COLUMNS] = {{0, 0, 0, 40, 2}, {0, 0, 0, 3, 1}};
    static const struct {
        roikit_layout layout;
        int block;
    } layouts[] = {{ROIKIT_NCHW, 1},  {ROIKIT_NHWC, 1},   {ROIKIT_NCHWC, 4},
                   {ROIKIT_NCHWC, 8}, {ROIKIT_NCHWC, 16}, {ROIKIT_CNHWC, 4}};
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
                problem.form = (form){.dtype = dtype, .at_end = true};
                result expected = solve_plainly(problem);
                for (int i = 0; i < COUNT(layouts); i++) {
                    problem.form.layout = layouts[i].layout;
                    problem.form.block = layouts[i].block;
                    check_every_isa(&problem, expected, one_thread());
                }
                result_free(expected);
            }
        }
    }
}

static void random_problems_in_random_forms(void) {
    for (int seed = 0; seed < rounds(3000); seed++) {
        problem problem = random_problem((uint64_t)seed);
        uint64_t state = ~problem.seed;
        problem.form = random_form(&state, problem.pass);
        result expected = solve_plainly(problem);
        check_every_isa(&problem, expected, backwards(random_between(&state, 1, 4)));
        result_free(expected);
    }
}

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
static void backward_is_the_transpose_of_forward(void) {
    for (int seed = 0; seed < rounds(600); seed++) {
        problem problem = random_problem(1000000 + (uint64_t)seed);
        problem.form.dtype = seed % 2 ? ROIKIT_FLOAT64 : ROIKIT_FLOAT32;
        if (problem.params.op.kind == ROIKIT_CROP_AND_RESIZE) {
            problem.params.crop.fill = 0;
        }
        problem.pass = ROIKIT_FORWARD;
        result patches = solve(&problem);
        problem.pass = ROIKIT_BACKWARD;
        result grads = solve(&problem);
        double forward = dot(&problem, patches.values, false);
        double backward = dot(&problem, grads.values, true);
        double slack = (seed % 2 ? 1e-14 : 2e-6) * (sqrt((double)patches.count) + fabs(forward));
        CHECK_THAT(fabs(forward - backward) <= slack, "%.15g is not %.15g", backward, forward);
        result_free(patches);
        result_free(grads);
    }
}

const test tests[] = {TEST(every_channel_tail),
                      TEST(every_type_and_layout_at_every_tail),
                      TEST(random_problems_in_random_forms),
                      TEST(backward_is_the_transpose_of_forward),
                      {0}};
