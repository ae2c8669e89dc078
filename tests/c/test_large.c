/* Maps, bins and outputs too large for one table or one window. */
#include <math.h>

#include "support/call.h"
#include "support/check.h"

static int map_size[AXES];

/* Linear, and between 0 and 1, so a symmetric mean is the value at the centre. */
static double slope_at(double x, double y, double z) {
    return (x / map_size[X] + 2 * y / map_size[Y] + z / map_size[Z]) / 4;
}

static double slope(place at) { return slope_at(at.x, at.y, at.z); }

/* Where on an axis lies the value that bin `p` takes, for a box over the whole map whose bins are
 * whole pixels. */
static double source_of(const problem *problem, int axis, int p) {
    int size = problem->size[axis];
    int bins = problem->bins[axis];
    double length = (double)size / bins;
    if (problem->operation == CROP) {
        return bins == 1 ? (size - 1) / 2.0 : p * (size - 1.0) / (bins - 1);
    }
    if (problem->operation == PRECISE) {
        return (p + 0.5) * (size - 1) / bins;
    }
    return is_maximum(problem) ? (p + 1) * length - 1 : (p + 0.5) * length - 0.5;
}

static void cover_the_map(const problem *problem, double row[MOST_COLUMNS]) {
    int dims = dims_of(problem);
    for (int axis = 0; axis < dims; axis++) {
        double end = problem->size[axis] - !takes_align_params(problem);
        row[1 + axis] = problem->operation == ROTATED ? end / 2 : 0;
        row[1 + dims + axis] = problem->operation == CROP ? 1 : end;
    }
}

static void check_patches(const problem *problem, result found) {
    const int *bins = problem->bins;
    for (size_t i = 0; i < found.count; i++) {
        double wanted = slope_at(source_of(problem, X, (int)(i % bins[X])),
                                 source_of(problem, Y, (int)(i / bins[X] % bins[Y])),
                                 source_of(problem, Z, (int)(i / bins[X] / bins[Y] % bins[Z])));
        CHECK_THAT(fabs(found.values[i] - wanted) < 1e-4, "value %zu is %.7g, not %.7g", i,
                   found.values[i], wanted);
    }
}

/* With a gradient of ones, each bin hands back a mass of 1, centred where it took its value. */
static void check_map_grads(const problem *problem, result found) {
    const int *size = problem->size;
    double mass = 0;
    double moment[AXES] = {0};
    place at = {0};
    for (size_t i = 0; i < found.count; i++) {
        mass += found.values[i];
        moment[X] += found.values[i] * at.x;
        moment[Y] += found.values[i] * at.y;
        moment[Z] += found.values[i] * at.z;
        if (++at.x == size[X]) {
            at.x = 0;
            at.y = (at.y + 1) % size[Y];
            at.z = (at.z + (at.y == 0)) % size[Z];
        }
    }
    const int *bins = problem->bins;
    double wanted_mass = (double)problem->channels * bins[X] * bins[Y] * bins[Z];
    CHECK_THAT(fabs(mass / wanted_mass - 1) < 1e-4, "the mass is %.9g, not %g", mass, wanted_mass);
    for (int axis = 0; axis < AXES; axis++) {
        double centre =
            (source_of(problem, axis, 0) + source_of(problem, axis, bins[axis] - 1)) / 2;
        CHECK_THAT(fabs(moment[axis] / mass - centre) < 1e-5 * size[axis],
                   "on axis %d the mass is at %.9g, not %.9g", axis, moment[axis] / mass, centre);
    }
}

static void check_whole_map(operation chosen, roikit_layout layout, int channels,
                            const int size[AXES], const int bins[AXES]) {
    for (roikit_pass pass = ROIKIT_FORWARD; pass <= ROIKIT_BACKWARD; pass++) {
        problem problem = problem_of(chosen, pass);
        double row[MOST_COLUMNS] = {0};
        problem.rows = row;
        problem.images = problem.boxes = 1;
        problem.channels = channels;
        problem.form = (form){.layout = layout, .at_end = true};
        problem.pixel = slope;
        problem.gradient = ones;
        if (chosen == CROP) {
            problem.params.crop.pin_last = 1;
        } else if (chosen == POOL_MAX || chosen == POOL_AVG) {
            problem.params.pool.edges = ROIKIT_EDGES_EXACT;
        }
        set_sizes(&problem, size[Z], size[Y], size[X]);
        set_bins(&problem, bins[Z], bins[Y], bins[X]);
        for (int axis = 0; axis < AXES; axis++) {
            map_size[axis] = problem.size[axis];
        }
        cover_the_map(&problem, row);
        call *made = call_create(&problem);
        result found = call_solve(made, backwards(3));
        (pass == ROIKIT_FORWARD ? check_patches : check_map_grads)(&problem, found);
        result_free(found);
        call_destroy(made);
    }
}

static const operation flat_operations[] = {ALIGN,    ALIGN_MAX, ROTATED, POOL_MAX,
                                            POOL_AVG, PRECISE,   CROP};

static void check_flat(int channels, int height, int width, int bins_down, int bins_across) {
    for (int i = 0; i < COUNT(flat_operations); i++) {
        for (int layout = ROIKIT_NCHW; layout <= (channels > 1); layout++) {
            check_whole_map(flat_operations[i], (roikit_layout)layout, channels,
                            (int[]){width, height, 1}, (int[]){bins_across, bins_down, 1});
        }
    }
}

static void rows_of_100000_pixels(void) {
    check_flat(3, 2, 100000, 1, 1);
    check_flat(rounds(9), 2, 100000, 2, 5);
    check_whole_map(ALIGN_1D, ROIKIT_NCHW, 17, (int[]){100000, 1, 1}, (int[]){4, 1, 1});
    check_whole_map(ALIGN_1D_MAX, ROIKIT_NHWC, 17, (int[]){100000, 1, 1}, (int[]){4, 1, 1});
}

static void columns_of_100000_pixels(void) { check_flat(3, 100000, 2, 2, 1); }

static void one_bin_over_3000_by_3000(void) { check_flat(1, rounds(3000), rounds(3000), 1, 1); }

static void many_channels_of_a_large_map(void) { check_flat(33, 210, 280, 7, 7); }

static void the_largest_output_size(void) {
    check_flat(2, 2, ROIKIT_MAX_OUTPUT_SIZE, 1, ROIKIT_MAX_OUTPUT_SIZE);
    check_flat(2, ROIKIT_MAX_OUTPUT_SIZE, 2, ROIKIT_MAX_OUTPUT_SIZE, 1);
}

static void large_outputs(void) { check_flat(5, 448, 448, 224, 224); }

static void large_volumes(void) {
    check_whole_map(ALIGN_3D, ROIKIT_NCHW, 2, (int[]){120, 100, 80}, (int[]){1, 1, 1});
    check_whole_map(ALIGN_3D, ROIKIT_NHWC, 9, (int[]){4, 4, 20000}, (int[]){2, 1, 5});
    check_whole_map(ALIGN_3D_MAX, ROIKIT_NCHW, 2, (int[]){120, 100, 80}, (int[]){3, 2, 4});
}

const test tests[] = {TEST(rows_of_100000_pixels),
                      TEST(columns_of_100000_pixels),
                      TEST(one_bin_over_3000_by_3000),
                      TEST(many_channels_of_a_large_map),
                      TEST(the_largest_output_size),
                      TEST(large_outputs),
                      TEST(large_volumes),

                      {0}};
