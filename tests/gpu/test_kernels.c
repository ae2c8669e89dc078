/* Either API, on its own memory and streams, against the CPU. */
#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "mirror.h"
#include "support/check.h"

/* Half types and 8-bit are held to the unrounded answer. */
static void check_against_cpu(const problem *wanted, bool is_misaligned) {
    problem plain = *wanted;
    plain.form =
        (form){.dtype = wanted->form.dtype == ROIKIT_FLOAT64 ? ROIKIT_FLOAT64 : ROIKIT_FLOAT32};
    result expected = solve(&plain);
    check_close(wanted, solve_on_device(wanted, is_misaligned), expected);
    result_free(expected);
}

static void every_operation_and_pass(void) {
    for (int number = 0; number < PAIRINGS; number++) {
        problem problem = pairing(number);
        problem.boxes = 5;
        set_bins(&problem, 2, 2, 3);
        problem.channels = 3;
        check_against_cpu(&problem, false);
        problem.channels = 8;
        problem.form.layout = ROIKIT_NHWC;
        check_against_cpu(&problem, false);
    }
}

static void random_problems_in_random_forms(void) {
    for (int seed = 0; seed < rounds(1000); seed++) {
        problem problem = random_problem((uint64_t)seed);
        uint64_t state = ~problem.seed;
        problem.form = random_form(&state, problem.pass);
        check_against_cpu(&problem, seed % 4 == 0);
    }
}

/* Shapes that each take a way of their own through the planner or a kernel. */
typedef struct {
    operation operation;
    int images, boxes, channels, size[2], bins[2];
    roikit_layout layout;
} shape;

static void check_shapes(const shape *shapes, int count, roikit_dtype dtype) {
    for (const shape *next = shapes; next < shapes + count; next++) {
        for (roikit_pass pass = ROIKIT_FORWARD; pass <= ROIKIT_BACKWARD; pass++) {
            problem problem = problem_of(next->operation, pass);
            problem.images = next->images;
            problem.boxes = next->boxes;
            problem.channels = next->channels;
            set_sizes(&problem, 3, next->size[0], next->size[1]);
            set_bins(&problem, 2, next->bins[0], next->bins[1]);
            problem.form = (form){.layout = next->layout, .block = 8, .dtype = dtype};
            if (pass == ROIKIT_FORWARD || dtype < ROIKIT_UINT8) {
                check_against_cpu(&problem, false);
            }
        }
    }
}

static void rare_paths(void) {
    static const shape shapes[] = {
        {ALIGN, 70, 80, 1, {2, 2}, {1, 1}, ROIKIT_NCHW},     /* more images than masks */
        {ALIGN, 1, 3, 8, {1, 1100}, {1, 2}, ROIKIT_NHWC},    /* more tiles in a row than masks */
        {PRECISE, 1, 6, 4, {1, 900}, {1, 1}, ROIKIT_NHWC},   /* bins too long for the tables */
        {PRECISE, 1, 6, 1, {3, 120}, {16, 14}, ROIKIT_NCHW}, /* boxes too wide to blend */
        {ALIGN, 1, 2, 3, {6, 300}, {2, 270}, ROIKIT_NCHW},   /* more columns of bins than threads */
        {CROP, 1, 2, 1, {5, 9}, {260, 33}, ROIKIT_NCHW},     /* more rows of bins than threads */
        {POOL_MAX, 1, 4, 1, {50, 70}, {2, 2}, ROIKIT_NCHW},  /* indices that span several tiles */
        {ROTATED, 1, 2, 8, {6, 6}, {14, 14}, ROIKIT_NCHWC},  /* tables that fill shared memory */
    };
    check_shapes(shapes, COUNT(shapes), ROIKIT_FLOAT32);
}

/* Each box is off the map along one axis and covers it along the others, so a kernel that reads
 * before it finds a bin empty leaves the tensor. The emulator guards one end of it in each round.
 */
static void boxes_beside_the_map(void) {
    for (int number = 0; number < 8 * PAIRINGS; number++) {
        problem problem = pairing(number / 8);
        int dims = dims_of(&problem);
        double rows[2 * AXES][MOST_COLUMNS] = {{0}};
        for (int box = 0; box < 2 * dims; box++) {
            for (int axis = 0; axis < dims; axis++) {
                double start = axis != box / 2 ? 0 : (box % 2 ? 200 : -200);
                rows[box][1 + axis] = start;
                rows[box][1 + dims + axis] = start + 100;
            }
        }
        problem.rows = rows[0];
        problem.boxes = 2 * dims;
        problem.images = 1;
        problem.channels = number % 2 ? 3 : 8;
        problem.form.layout = number % 2 ? ROIKIT_NCHW : ROIKIT_NHWC;
        set_bins(&problem, 2, 2, 3);
        check_against_cpu(&problem, false);
    }
}

static void large_shapes(void) {
    static const shape shapes[] = {
        {ALIGN, 2, 9000, 8, {9, 9}, {1, 2}, ROIKIT_NHWC}, /* more boxes than one window */
        {POOL_MAX, 2, 9000, 2, {9, 9}, {2, 1}, ROIKIT_NCHW},
        {ALIGN, 2, 400, 40, {90, 90}, {1, 2}, ROIKIT_NCHW},
        {ALIGN, 70, 400, 40, {9, 9}, {7, 7}, ROIKIT_NHWC}, /* crowds on more images than masks */
        {ALIGN_1D, 2, 100, 300, {1, 900}, {1, 20}, ROIKIT_NCHW},
        {ALIGN_3D, 2, 100, 70, {9, 9}, {7, 7}, ROIKIT_NCHW}, /* copied to channels last */
        {ROTATED, 1, 60, 70, {40, 70}, {7, 7}, ROIKIT_NCHW}, /* some tiles are crowded */
        {ROTATED, 1, 60, 70, {40, 70}, {7, 7}, ROIKIT_NHWC},
        {ROTATED, 2, 100, 130, {20, 30}, {7, 7}, ROIKIT_NCHW},
        {POOL_MAX, 1, 40, 90, {20, 30}, {14, 14}, ROIKIT_NCHW},
        {PS_ALIGN, 2, 600, 2, {20, 30}, {3, 3}, ROIKIT_NCHW},
        {ALIGN, 1, 3, 9, {70, 300}, {224, 224}, ROIKIT_NHWC},
    };
    check_shapes(shapes, COUNT(shapes), ROIKIT_FLOAT32);
    static const shape copied[] = {{PYRAMID, 2, 200, 130, {30, 40}, {7, 7}, ROIKIT_NCHW}};
    for (roikit_dtype dtype = ROIKIT_FLOAT32; dtype <= ROIKIT_INT8; dtype++) {
        check_shapes(copied, COUNT(copied), dtype);
    }
}

/* Boxes pile on the first tile, one lies across the others, and the last has none. */
static void crowded_tiles(void) {
    static const double rows[][MOST_COLUMNS] = {
        {0, 1, 1, 6, 3}, {0, 0, 0, 3, 2}, {0, 5, 3, 2, 1}, {0, 2, 0, 30, 4}};
    for (int i = 0; i < 2; i++) {
        problem problem = problem_of(ALIGN, ROIKIT_BACKWARD);
        problem.rows = rows[0];
        problem.images = 1;
        problem.boxes = COUNT(rows);
        problem.channels = 36;
        problem.form.layout = i == 0 ? ROIKIT_NHWC : ROIKIT_NCHW;
        set_sizes(&problem, 1, 4, 39);
        set_bins(&problem, 1, 13, 16);
        check_against_cpu(&problem, false);
    }
}

/* Enough boxes, channels and tiles for each way of sharing out the gather kernels' work. */
static void random_crowds(void) {
    static const operation operations[] = {ALIGN,    PYRAMID,  ROTATED, ALIGN_1D,
                                           ALIGN_3D, POOL_AVG, CROP,    PRECISE};
    for (int seed = 0; seed < rounds(32); seed++) {
        problem problem = problem_of(operations[seed % COUNT(operations)], ROIKIT_BACKWARD);
        uint64_t state = problem.seed = (uint64_t)seed;
        problem.form = random_form(&state, problem.pass);
        problem.images = random_size(&state, 3);
        problem.boxes = random_between(&state, 20, 100);
        problem.channels = 7 + random_size(&state, 150);
        set_sizes(&problem, 2, random_between(&state, 1, 50), random_between(&state, 1, 90));
        set_bins(&problem, 2, random_size(&state, 14), random_size(&state, 32));
        check_against_cpu(&problem, seed % 3 == 0);
    }
}

/* More bins than threads, on maps of more than one tile of the scatter kernels. */
static void culled_bins(void) {
    static const shape shapes[] = {{ROTATED, 1, 2, 1, {40, 80}, {17, 16}, ROIKIT_NCHW},
                                   {ALIGN_MAX, 1, 2, 1, {40, 80}, {17, 16}, ROIKIT_NCHW},
                                   {POOL_MAX, 1, 2, 1, {40, 80}, {17, 16}, ROIKIT_NCHW}};
    check_shapes(shapes, COUNT(shapes), ROIKIT_FLOAT32);
}

/* The columns kernel's tables grow with its threads, and those with the bins. */
static void a_crop_that_fills_shared_memory(void) {
    static const shape shapes[] = {{CROP, 1, 1, 1, {3, 150}, {2, 224}, ROIKIT_NCHW}};
    check_shapes(shapes, COUNT(shapes), ROIKIT_FLOAT32);
}

static void large_patches_on_many_tiles(void) {
    for (int seed = 0, done = 0; done < rounds(30); seed++) {
        problem problem = random_problem((uint64_t)seed);
        if (problem.pass != ROIKIT_BACKWARD || problem.operation == PS_ALIGN ||
            problem.operation == PS_POOL) {
            continue;
        }
        uint64_t state = ~problem.seed;
        int dims = dims_of(&problem);
        int side = dims == 1 ? 9000 : (dims == 2 ? 200 : 30);
        int bins = dims == 1 ? 600 : (dims == 2 ? 40 : 10);
        set_sizes(&problem, side, random_between(&state, side / 2, side), side);
        set_bins(&problem, bins, bins, random_between(&state, bins / 2, bins));
        problem.boxes = random_size(&state, 70);
        problem.channels = random_between(&state, 1, 3);
        problem.form.layout = seed % 2 ? ROIKIT_NHWC : ROIKIT_NCHW;
        problem.form.dtype = seed % 3 ? ROIKIT_FLOAT32 : ROIKIT_FLOAT64;
        check_against_cpu(&problem, false);
        done++;
    }
}

/* Just enough to be copied, and with nearly every box off the map, for a slow simulator. */
static void a_copy_to_channels_last(void) {
    enum { BOXES = 108 };
    double rows[BOXES][MOST_COLUMNS];
    for (int i = 0; i < BOXES; i++) {
        double corner = i % (BOXES - 1) == 0 ? 0 : -100;
        memcpy(rows[i], (double[MOST_COLUMNS]){0, corner, corner, corner + 2, corner + 2},
               sizeof *rows);
    }
    problem problem = problem_of(ALIGN, ROIKIT_FORWARD);
    problem.rows = rows[0];
    problem.images = 1;
    problem.boxes = BOXES;
    problem.channels = 100;
    problem.form.patches = SECOND_AXIS_LAST;
    set_sizes(&problem, 1, 2, 2);
    set_bins(&problem, 1, 7, 7);
    check_against_cpu(&problem, false);
}

/* A packed variant of each type, writing in fours and through the stage. */
static void every_type(void) {
    static const operation operations[] = {ALIGN, POOL_MAX, ROTATED};
    for (int i = 0; i < COUNT(operations) * 3; i++) {
        for (roikit_dtype dtype = ROIKIT_FLOAT32; dtype <= ROIKIT_INT8; dtype++) {
            problem problem = problem_of(operations[i / 3], i % 3 == 2 && dtype < ROIKIT_UINT8);
            problem.channels = 12;
            problem.boxes = 3;
            problem.form = (form){.dtype = dtype,
                                  .maps = SECOND_AXIS_LAST,
                                  .patches = i % 3 == 1 ? DENSE : SECOND_AXIS_LAST};
            check_against_cpu(&problem, false);
        }
    }
}

static problem pyramid_of_eight(roikit_pass pass, roikit_reduce reduce) {
    problem problem = problem_of(PYRAMID, pass);
    problem.operation = reduce == ROIKIT_REDUCE_AVG ? PYRAMID : ALIGN_MAX;
    problem.params.align.reduce = reduce;
    problem.levels = ROIKIT_MAX_LEVELS;
    for (int level = 1; level < problem.levels; level++) {
        problem.params.align.pyramid.scale[level] =
            problem.params.align.pyramid.scale[level - 1] / 2;
    }
    problem.names_levels = true;
    problem.boxes = 20;
    problem.channels = 2;
    set_bins(&problem, 1, 2, 2);
    return problem;
}

static void more_levels_than_one_launch_takes(void) {
    for (roikit_pass pass = ROIKIT_FORWARD; pass <= ROIKIT_TANGENT; pass++) {
        problem problem = pyramid_of_eight(pass, pass == ROIKIT_BOX_BACKWARD ? ROIKIT_REDUCE_AVG
                                                                             : ROIKIT_REDUCE_MAX);
        check_against_cpu(&problem, false);
    }
}

static double noise(place at) {
    uint64_t state =
        (((at.image * UINT64_C(331) + at.channel) * 331 + at.z) * 331 + at.y) * 331 + at.x;
    return random_real(&state, -1, 1);
}

static problem crowded(int number) {
    problem problem = number < PAIRINGS ? pairing(number) : problem_of(ALIGN, ROIKIT_BACKWARD);
    problem.boxes = 150;
    problem.channels = number % 3 == 0 ? 4 : 24;
    problem.pixel = problem.gradient = noise;
    problem.form.layout = ROIKIT_NHWC;
    if (number >= PAIRINGS) {
        /* Only some tiles are crowded. */
        problem.channels = 72;
        problem.form.layout = number % 2 ? ROIKIT_NHWC : ROIKIT_NCHW;
        set_sizes(&problem, 1, 40, 70);
    }
    return problem;
}

typedef struct {
    mirror *made;
    int stream;
} worker;

static void *run_repeatedly(void *argument) {
    const worker *self = argument;
    roikit_context context = device_context(self->stream);
    for (int i = 0; i < 3; i++) {
        CHECK_OK(call_run(&self->made->tensors, &context));
    }
    return NULL;
}

/* Whatever the workspace, the alignment, the stream, the thread, and what runs beside it. */
static void same_bits(void) {
    for (int number = 0; number < PAIRINGS + 2; number++) {
        problem problem = crowded(number);
        result expected = solve_on_device(&problem, false);
        worker workers[STREAMS];
        pthread_t threads[STREAMS];
        for (int i = 0; i < STREAMS; i++) {
            workers[i] = (worker){mirror_create(&problem, i % 2), i};
        }
        for (int i = 0; i < STREAMS; i++) {
            CHECK(pthread_create(&threads[i], NULL, run_repeatedly, &workers[i]) == 0);
        }
        for (int i = 0; i < STREAMS; i++) {
            pthread_join(threads[i], NULL);
            check_same_bits(mirror_take(workers[i].made, i), expected);
            mirror_destroy(workers[i].made);
        }
        result_free(expected);
    }
}

static int run_for_bad_row(const problem *problem, result *found) {
    mirror *made = mirror_create(problem, false);
    int32_t row = 12345;
    roikit_tensor word = {device_allocate(sizeof row, &row), .dtype = ROIKIT_INT32};
    roikit_context context = device_context(0);
    context.bad_row = &word;
    CHECK_OK(call_run(&made->tensors, &context));
    *found = mirror_take(made, 0);
    device_read(word.data, sizeof row, &row);
    device_free(word.data);
    mirror_destroy(made);
    return row;
}

static int spoiled_row;

static double gradient_of_good_rows(place at) { return at.image < spoiled_row ? ones(at) : 0; }

/* Rows from `spoiled_row` on are bad. They give NaN and no gradient, and leave the others be. */
static void check_bad_rows(problem problem) {
    enum { ROWS = 12 };
    const double faults[][2] = {{0, 99},  {0, 0.5},      {0, -2},  {0, NAN},
                                {1, NAN}, {2, INFINITY}, {1, 1e20}};
    double rows[ROWS][MOST_COLUMNS] = {{0}};
    spoiled_row = ROWS - COUNT(faults);
    problem.boxes = ROWS;
    for (int i = 0; i < ROWS; i++) {
        problem_box(&problem, i, rows[i]);
    }
    problem.rows = rows[0];
    bool gives_patches = problem.pass == ROIKIT_FORWARD || problem.pass == ROIKIT_TANGENT;
    problem.gradient = gives_patches ? ones : gradient_of_good_rows;
    result expected = solve(&problem);
    result found;
    CHECK(run_for_bad_row(&problem, &found) == -1);
    check_close(&problem, found, expected);

    for (int i = 0; i < COUNT(faults); i++) {
        rows[spoiled_row + i][(int)faults[i][0]] = faults[i][1];
    }
    problem.gradient = ones;
    CHECK(run_for_bad_row(&problem, &found) == spoiled_row);
    for (size_t i = expected.count / ROWS * spoiled_row; gives_patches && i < expected.count; i++) {
        CHECK(isnan(found.values[i]) && (found.indices == NULL || found.indices[i] == -1));
        found.values[i] = expected.values[i];
        if (found.indices != NULL) {
            found.indices[i] = expected.indices[i];
        }
    }
    check_close(&problem, found, expected);
    result_free(expected);
}

static void bad_boxes(void) {
    for (int number = 0; number < PAIRINGS; number++) {
        problem problem = pairing(number);
        problem.channels = number % 2 ? 2 : 8;
        set_bins(&problem, 1, 2, 2);
        /* The CPU, which makes the indices for backward, refuses the boxes. */
        if (problem.operation != POOL_MAX || problem.pass == ROIKIT_FORWARD) {
            check_bad_rows(problem);
        }
    }
    check_bad_rows(pyramid_of_eight(ROIKIT_FORWARD, ROIKIT_REDUCE_AVG));
}

static void rows_after_the_end_are_not_checked(void) {
    static const double rows[][MOST_COLUMNS] = {{0, 1, 1, 5, 5}, {-1}, {7, NAN}, {0, 1, 1, 5, 5}};
    for (roikit_pass pass = ROIKIT_FORWARD; pass <= ROIKIT_BOX_BACKWARD; pass++) {
        problem problem = problem_of(ALIGN, pass);
        problem.params.align.ends_at_minus_one = 1;
        problem.rows = rows[0];
        problem.boxes = COUNT(rows);
        result expected = solve(&problem);
        result found;
        CHECK(run_for_bad_row(&problem, &found) == -1);
        check_close(&problem, found, expected);
        result_free(expected);
    }
}

static void a_small_workspace_is_refused(void) {
    problem problem = problem_of(ALIGN, ROIKIT_BACKWARD);
    mirror *made = mirror_create(&problem, false);
    roikit_context context = device_context(0);
    context.workspace_size = call_workspace_size(&made->tensors, &context) - 1;
    context.workspace = device_allocate(context.workspace_size, NULL);
    CHECK_REFUSED(call_run(&made->tensors, &context), ROIKIT_NO_MEMORY, "workspace");
    device_free(context.workspace);
    mirror_destroy(made);
}

/* Strides of 0 make one box stand for so many that their masks take over 80 GB. */
static void running_out_of_memory_is_a_status(void) {
    problem problem = problem_of(ALIGN_3D, ROIKIT_BACKWARD);
    problem.boxes = 1;
    mirror *made = mirror_create(&problem, false);
    roikit_context context = device_context(0);
    roikit_tensor *by_box[] = {&made->tensors.patches, &made->tensors.boxes};
    for (int i = 0; i < COUNT(by_box); i++) {
        by_box[i]->shape[0] = ROIKIT_MAX_COUNT;
        by_box[i]->strides[0] = 0;
    }
    size_t left = call_workspace_size(&made->tensors, &context) / 2;
    void *ballast = device_room() > left ? device_allocate(device_room() - left, NULL) : NULL;
    CHECK_REFUSED(call_run(&made->tensors, &context), ROIKIT_NO_MEMORY, "no room");
    if (ballast != NULL) {
        device_free(ballast);
    }
    made->tensors.patches.shape[0] = made->tensors.boxes.shape[0] = 1;
    CHECK_OK(call_run(&made->tensors, &context));
    result expected = solve(&problem);
    check_close(&problem, mirror_take(made, 0), expected);
    result_free(expected);
    mirror_destroy(made);
}

const test tests[] = {TEST(every_operation_and_pass),
                      TEST(rare_paths),
                      TEST(boxes_beside_the_map),
                      TEST(crowded_tiles),
                      TEST(random_crowds),
                      TEST(culled_bins),
                      TEST(a_crop_that_fills_shared_memory),
                      TEST(a_copy_to_channels_last),
                      TEST(every_type),
                      TEST(more_levels_than_one_launch_takes),
                      TEST(bad_boxes),
                      TEST(rows_after_the_end_are_not_checked),
                      TEST(large_shapes),
                      TEST(large_patches_on_many_tiles),
                      TEST(same_bits),
                      TEST(random_problems_in_random_forms),
                      TEST(a_small_workspace_is_refused),
                      TEST(running_out_of_memory_is_a_status),
                      {0}};
