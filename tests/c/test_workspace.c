/* The workspace: its size, its bound, and what happens without enough of it. */
#include <math.h>

#include "support/call.h"
#include "support/check.h"
#include "support/element.h"

static double make_dense(roikit_tensor *tensor) {
    *tensor = roikit_dense(NULL, tensor->dtype, tensor->ndim, tensor->shape);
    return (double)tensor->shape[0] * (double)tensor->strides[0] * element_size(tensor->dtype);
}

/* Stretches a small call's tensors without touching memory, and gives their bytes. */
static double stretch(call *made, uint64_t *state) {
    const problem *problem = &made->problem;
    int dims = dims_of(problem);
    bool is_last = problem->form.layout == ROIKIT_NHWC;
    int64_t boxes = random_size(state, 1000000);
    int64_t channels = random_size(state, 4096);
    int64_t images = random_size(state, 1000);
    int64_t bins = 1;
    made->patches.shape[0] = made->boxes.shape[0] = made->box_grads.shape[0] = boxes;
    made->patches.shape[is_last ? dims + 1 : 1] = channels;
    for (int axis = 0; axis < dims; axis++) {
        bins *= made->patches.shape[2 - is_last + axis] = random_size(state, dims == 3 ? 40 : 300);
    }
    channels *= map_channels_of(problem) > problem->channels ? bins : 1;
    double bytes = make_dense(&made->patches);
    made->indices = made->patches;
    made->indices.dtype = ROIKIT_INT32;
    for (int level = 0; level < problem->levels; level++) {
        roikit_tensor *map = &made->maps[level];
        *map = made->patches;
        map->shape[0] = images;
        map->shape[is_last ? dims + 1 : 1] = channels;
        for (int axis = 0; axis < dims; axis++) {
            map->shape[2 - is_last + axis] = random_size(state, dims == 1 ? 16000000 : 3000);
        }
        bytes += make_dense(map);
        made->map_grads[level] = *map;
    }
    return bytes + 64.0 * (double)boxes;
}

static void stays_under_the_bound(void) {
    uint64_t state = 1;
    for (int i = 0; i < PAIRINGS * 8; i++) {
        problem problem = pairing(i / 8);
        problem.form = (form){.layout = (roikit_layout)(i % 2), .dtype = (roikit_dtype)(i / 2 % 4)};
        call *made = call_create(&problem);
        for (int round = 0; round < rounds(40); round++) {
            roikit_context context = backwards(random_size(&state, 64));
            double bound = stretch(made, &state) + 4e6 * context.threads;
            size_t bytes = 0;
            roikit_status status = roikit_workspace_size(problem.pass, &problem.params.op,
                                                         &made->operands, &context, &bytes);
            /* Some of these would not fit in the address space. */
            CHECK_THAT(status.code == ROIKIT_OK || bound > fmin(1e15, (double)PTRDIFF_MAX), "%s",
                       status.message);
            CHECK_THAT((double)bytes < bound, "round %d asks for %zu bytes, past %.0f", round,
                       bytes, bound);
        }
        call_destroy(made);
    }
}

/* Small tensors with long rows leave the bound no slack. */
static void long_rows_of_few_channels_stay_under_it(void) {
    for (int i = 0; i < 2 * 3 * 9; i++) {
        problem problem = problem_of(ALIGN, (roikit_pass)(i / 2 % 3));
        problem.form.layout = (roikit_layout)(i % 2);
        problem.channels = i / 6 + 1;
        problem.images = problem.boxes = 1;
        set_sizes(&problem, 1, 2, 1024);
        set_bins(&problem, 1, 1, 256);
        call *made = call_create(&problem);
        const roikit_context context = one_thread();
        for (int isa = 0; use_isa(isa); isa++) {
            note_problem(&problem);
            CHECK(call_workspace_size(made, &context) < 4000000);
        }
        call_destroy(made);
    }
}

static void a_large_map_with_few_boxes_needs_little(void) {
    roikit_tensor map = roikit_dense(NULL, ROIKIT_FLOAT32, 4, (int64_t[]){1, 32, 500, 500});
    roikit_tensor boxes = roikit_dense(NULL, ROIKIT_FLOAT32, 2, (int64_t[]){80, 5});
    roikit_tensor patches = roikit_dense(NULL, ROIKIT_FLOAT32, 4, (int64_t[]){80, 32, 8, 8});
    roikit_operands operands = {.struct_size = sizeof operands,
                                .levels = 1,
                                .maps = &map,
                                .boxes = &boxes,
                                .patches = &patches};
    problem problem = problem_of(ALIGN, ROIKIT_FORWARD);
    roikit_context context = one_thread();
    size_t bytes = 0;
    CHECK_OK(
        roikit_workspace_size(ROIKIT_FORWARD, &problem.params.op, &operands, &context, &bytes));
    CHECK(bytes < (size_t)80 * 500 * 500 / 2);
}

static void does_not_depend_on_the_boxes(void) {
    roikit_context context = backwards(3);
    for (int seed = 0; seed < rounds(100); seed++) {
        problem problem = random_problem(3000000 + (uint64_t)seed);
        call *first = call_create(&problem);
        problem.seed = ~problem.seed;
        call *second = call_create(&problem);
        CHECK(call_workspace_size(first, &context) == call_workspace_size(second, &context));
        call_destroy(first);
        call_destroy(second);
    }
}

static void one_byte_too_few_is_refused(void) {
    for (int seed = 0; seed < rounds(100); seed++) {
        problem problem = random_problem(4000000 + (uint64_t)seed);
        call *made = call_create(&problem);
        roikit_context context = backwards(2);
        context.workspace_size = call_workspace_size(made, &context) - 1;
        guarded workspace = guarded_create(context.workspace_size, true, 0);
        context.workspace = workspace.data;
        CHECK_REFUSED(call_run(made, &context), ROIKIT_NO_MEMORY, "workspace");
#ifdef RK_EMBEDDED
        CHECK_REFUSED(call_run(made, NULL), ROIKIT_NO_MEMORY, "workspace");
#endif
        CHECK(call_wrote_nothing(made));
        guarded_destroy(workspace);
        call_destroy(made);
    }
}

const test tests[] = {TEST(stays_under_the_bound),
                      TEST(long_rows_of_few_channels_stay_under_it),
                      TEST(a_large_map_with_few_boxes_needs_little),
                      TEST(does_not_depend_on_the_boxes),
                      TEST(one_byte_too_few_is_refused),
                      {0}};
