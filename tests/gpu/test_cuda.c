/* What is CUDA's own: graphs, and never waiting. */
#include <cuda_runtime_api.h>
#include <stdatomic.h>
#include <unistd.h>

#include "mirror.h"
#include "support/check.h"

#define CHECK_CUDA(call) CHECK((call) == cudaSuccess)

static cudaGraph_t capture(const mirror *made) {
    roikit_context context = device_context(0);
    cudaGraph_t graph = NULL;
    CHECK_CUDA(cudaStreamBeginCapture(context.stream, cudaStreamCaptureModeGlobal));
    CHECK_OK(call_run(&made->tensors, &context));
    CHECK_CUDA(cudaStreamEndCapture(context.stream, &graph));
    return graph;
}

/* This runs first, so that it also captures the calls that load the kernels and make the pool. */
static void every_call_can_be_captured(void) {
    for (int number = 0; number < PAIRINGS; number++) {
        problem problem = pairing(number);
        mirror *made = mirror_create(&problem, false);
        cudaGraph_t graph = capture(made);
        cudaGraphExec_t replay = NULL;
        CHECK_CUDA(cudaGraphInstantiate(&replay, graph, 0));
        for (int i = 0; i < 2; i++) {
            CHECK_CUDA(cudaGraphLaunch(replay, device_context(1).stream));
        }
        result replayed = mirror_take(made, 1);
        result expected = solve_on_device(&problem, false);
        check_same_bits(replayed, expected);
        result_free(expected);
        CHECK_CUDA(cudaGraphExecDestroy(replay));
        CHECK_CUDA(cudaGraphDestroy(graph));
        mirror_destroy(made);
    }
}

static size_t count_commands(roikit_pass pass, int levels, int boxes) {
    problem problem = problem_of(PYRAMID, pass);
    problem.levels = levels;
    problem.boxes = boxes;
    problem.form.layout = ROIKIT_NHWC;
    mirror *made = mirror_create(&problem, false);
    cudaGraph_t graph = capture(made);
    size_t count = 0;
    CHECK_CUDA(cudaGraphGetNodes(graph, NULL, &count));
    CHECK_CUDA(cudaGraphDestroy(graph));
    mirror_destroy(made);
    return count;
}

static void launches_do_not_grow_with_levels_or_boxes(void) {
    for (roikit_pass pass = ROIKIT_FORWARD; pass <= ROIKIT_BOX_BACKWARD; pass++) {
        CHECK(count_commands(pass, problem_of(PYRAMID, pass).levels, 3000) ==
              count_commands(pass, 1, 2));
    }
}

static void hold_stream(void *is_released) {
    while (!*(atomic_bool *)is_released) {
        usleep(100);
    }
}

/* A call that waited for its stream would hang here, until the alarm. */
static void calls_do_not_wait(void) {
    for (int number = 0; number < PAIRINGS; number++) {
        problem problem = pairing(number);
        result expected = solve_on_device(&problem, false);
        mirror *made = mirror_create(&problem, false);
        roikit_context context = device_context(0);
        atomic_bool is_released = false;
        alarm(20);
        CHECK_CUDA(cudaLaunchHostFunc(context.stream, hold_stream, &is_released));
        CHECK_OK(call_run(&made->tensors, &context));
        is_released = true;
        alarm(0);
        check_same_bits(mirror_take(made, 0), expected);
        result_free(expected);
        mirror_destroy(made);
    }
}

static void a_missing_device_is_refused(void) {
    problem problem = problem_of(ALIGN, ROIKIT_FORWARD);
    mirror *made = mirror_create(&problem, false);
    roikit_context context = device_context(0);
    context.device = roikit_device_count(ROIKIT_CUDA);
    CHECK_REFUSED(call_run(&made->tensors, &context), ROIKIT_UNAVAILABLE, "no CUDA device");
    mirror_destroy(made);
}

const test tests[] = {TEST(every_call_can_be_captured),
                      TEST(launches_do_not_grow_with_levels_or_boxes),
                      TEST(calls_do_not_wait),
                      TEST(a_missing_device_is_refused),
                      {0}};
