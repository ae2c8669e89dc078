/* The bits of a result depend on neither the threads, the order of tasks nor an address. */
#include "support/call.h"
#include "support/check.h"

static void check_repeats(problem problem) {
    static const int threads[] = {2, 3, 17};
    result first = solve(&problem);
    problem.form.at_end = !problem.form.at_end;
    call *made = call_create(&problem);
    for (int i = 0; i < COUNT(threads); i++) {
        check_same_bits(call_solve(made, backwards(threads[i])), first);
#ifndef RK_EMBEDDED
        roikit_context pool = {.struct_size = sizeof pool, .threads = threads[i]};
        CHECK_OK(call_run(made, &pool));
        check_same_bits(call_take(made), first);
#endif
    }
    call_destroy(made);
    result_free(first);
}

static void piled_up_gradients(void) {
    static const int channels[] = {3, 64, 200};
    for (int isa = 0; use_isa(isa); isa++) {
        for (int i = 0; i < 2 * COUNT(channels); i++) {
            problem problem = problem_of(ALIGN, ROIKIT_BACKWARD);
            problem.channels = channels[i / 2];
            problem.form.layout = (roikit_layout)(i % 2);
            problem.images = 1;
            problem.boxes = rounds(2000);
            set_sizes(&problem, 1, 16, 16);
            check_repeats(problem);
        }
    }
}

/* Large enough that the work is split. */
static void every_operator_and_pass(void) {
    uint64_t state = 1;
    for (int i = 0; i < rounds(3) * PAIRINGS; i++) {
        problem problem = pairing(i % PAIRINGS);
        bool has_few_channels = i / PAIRINGS % 3 == 0;
        problem.seed = (uint64_t)i;
        problem.form = random_form(&state, problem.pass);
        problem.channels =
            has_few_channels ? random_between(&state, 1, 4) : random_between(&state, 20, 80);
        problem.boxes = has_few_channels ? 400 : 100;
        set_sizes(&problem, 2, has_few_channels ? 70 : 20, 30);
        /* Averages have kernels for few samples and kernels for many. */
        bool has_many = random_between(&state, 0, 1) && !is_position_sensitive(&problem);
        set_bins(&problem, 2, has_many ? 7 : 4, has_many ? 6 : 3);
        check_repeats(problem);
    }
}

static void fewer_boxes_than_threads(void) {
    static const operation operations[] = {ALIGN, ALIGN_MAX, ROTATED, POOL_MAX};
    for (int i = 0; i < 2 * COUNT(operations); i++) {
        problem problem = problem_of(operations[i / 2], ROIKIT_FORWARD);
        problem.seed = (uint64_t)i;
        problem.boxes = 2;
        problem.channels = i % 2 ? 3 : 40;
        set_sizes(&problem, 1, 30, 40);
        set_bins(&problem, 1, i % 2 ? 300 : 23, 21);
        check_repeats(problem);
    }
}

static void check_each_box_alone(problem problem) {
    result all = solve(&problem);
    const size_t length = all.count / (size_t)problem.boxes;
    for (int box = 0; box < problem.boxes; box++) {
        double row[MOST_COLUMNS] = {0};
        problem_box(&problem, box, row);
        struct problem alone = problem;
        alone.rows = row;
        alone.boxes = 1;
        check_same_bits(solve(&alone), (result){all.values + (size_t)box * length, NULL, length});
    }
    result_free(all);
}

/* Together they take a lane each. */
static void boxes_on_few_channels(void) {
    static const operation operations[] = {
        ALIGN,    ALIGN_MAX,     ALIGN_TAP_MAX, ALIGN_MAX_AND_ZERO, PYRAMID,
        POOL_MAX, POOL_BILINEAR, CROP,          CROP_NEAREST};
    uint64_t state = 1;
    for (int i = 0; i < rounds(20) * COUNT(operations); i++) {
        problem problem = problem_of(operations[i % COUNT(operations)], ROIKIT_FORWARD);
        problem.seed = (uint64_t)i;
        problem.form = random_form(&state, problem.pass);
        problem.form.patches = DENSE;
        problem.without_indices = true;
        problem.channels = random_between(&state, 1, 4);
        problem.boxes = 43;
        for (int axis = 0; axis < AXES && takes_align_params(&problem); axis++) {
            problem.params.align.sampling_ratio[axis] = random_between(&state, 0, 3);
        }
        set_sizes(&problem, 1, random_size(&state, 20), random_size(&state, 20));
        set_bins(&problem, 1, random_size(&state, 14), random_size(&state, 14));
        use_isa(random_between(&state, 0, 3));
        check_each_box_alone(problem);
    }
}

static void random_problems(void) {
    for (int seed = 0; seed < rounds(300); seed++) {
        problem problem = random_problem(2000000 + (uint64_t)seed);
        uint64_t state = ~problem.seed;
        problem.form = random_form(&state, problem.pass);
        use_isa(random_between(&state, 0, 3));
        check_repeats(problem);
    }
}

const test tests[] = {TEST(piled_up_gradients),       TEST(every_operator_and_pass),
                      TEST(fewer_boxes_than_threads), TEST(boxes_on_few_channels),
                      TEST(random_problems),          {0}};
