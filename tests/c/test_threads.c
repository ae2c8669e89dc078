/* The library's own pool, under several callers, fork and exit. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "support/call.h"
#include "support/check.h"

enum { CALLERS = 8 };

typedef struct {
    call *made;
    result expected;
    pthread_t thread;
    atomic_int calls;
    atomic_bool stops;
} caller;

static void prepare(caller *self, int number) {
    problem problem = problem_of(number % 3 ? PYRAMID : POOL_MAX, (roikit_pass)(number % 2));
    problem.seed = (uint64_t)number;
    problem.form.layout = (roikit_layout)(number / 2 % 2);
    problem.channels = 70;
    problem.boxes = 60 + 10 * number;
    set_sizes(&problem, 1, 20, 20);
    set_bins(&problem, 1, 5, 5);
    *self = (caller){.made = call_create(&problem), .expected = solve(&problem)};
}

static void call_once(caller *self) {
    roikit_context pool = {.struct_size = sizeof pool, .threads = self->calls % 5};
    CHECK_OK(call_run(self->made, &pool));
    check_same_bits(call_take(self->made), self->expected);
    self->calls++;
}

static void *keep_calling(void *argument) {
    caller *self = argument;
    while (!self->stops) {
        call_once(self);
    }
    return NULL;
}

/* Unchecked, so that the thread is nearly always inside the library. */
static void *keep_running(void *argument) {
    caller *self = argument;
    roikit_context pool = {.struct_size = sizeof pool, .threads = 3};
    while (!self->stops) {
        CHECK_OK(call_run(self->made, &pool));
        self->calls++;
    }
    return NULL;
}

static void start(caller *self, int number, void *(*run)(void *)) {
    prepare(self, number);
    CHECK(pthread_create(&self->thread, NULL, run, self) == 0);
}

static void await_calls(const caller *self, int calls) {
    while (self->calls < calls) {
        usleep(1000);
    }
}

static void release(caller *self) {
    result_free(self->expected);
    call_destroy(self->made);
}

static void stop(caller *self) {
    self->stops = true;
    CHECK(pthread_join(self->thread, NULL) == 0);
    release(self);
}

static void eight_callers_at_once(void) {
    caller callers[CALLERS];
    for (int i = 0; i < CALLERS; i++) {
        start(&callers[i], i, keep_calling);
    }
    for (int i = 0; i < CALLERS; i++) {
        CHECK_OK(roikit_set_num_threads(1 + i));
        CHECK(roikit_get_num_threads() == 1 + i);
        await_calls(&callers[i], rounds(20));
    }
    for (int i = 0; i < CALLERS; i++) {
        stop(&callers[i]);
    }
    CHECK_OK(roikit_set_num_threads(0));
}

static void fork_during_a_call(void) {
    caller busy[2];
    caller own;
    start(&busy[0], 0, keep_running);
    start(&busy[1], 1, keep_running);
    prepare(&own, 2);
    for (int round = 0; round < rounds(30); round++) {
        await_calls(&busy[0], round + 1);
        pid_t child = fork_child();
        if (child == 0) {
            for (int i = 0; i < 3; i++) {
                call_once(&own);
            }
            _exit(0);
        }
        call_once(&own);
        check_child(child);
    }
    stop(&busy[0]);
    stop(&busy[1]);
    release(&own);
}

static void exit_during_a_call(void) {
    static caller busy;
    for (int round = 0; round < rounds(10); round++) {
        pid_t child = fork_child();
        if (child == 0) {
            start(&busy, round % 4, keep_running);
            CHECK(pthread_detach(busy.thread) == 0);
            await_calls(&busy, 2);
            exit(0);
        }
        check_child(child);
    }
}

/* A thread of the smallest size that platforms give by default: musl's 128 KB. */
static void *solve_everything(void *argument) {
    for (int seed = 0; seed < rounds(200); seed++) {
        problem problem = random_problem(5000000 + (uint64_t)seed);
        uint64_t state = ~problem.seed;
        problem.form = random_form(&state, problem.pass);
        result_free(solve(&problem));
    }
    return argument;
}

static void a_small_stack_is_enough(void) {
    pthread_attr_t attributes;
    pthread_t thread;
    CHECK(pthread_attr_init(&attributes) == 0);
    CHECK(pthread_attr_setstacksize(&attributes, 128 << 10) == 0);
    CHECK(pthread_attr_setguardsize(&attributes, 1 << 20) == 0);
    CHECK(pthread_create(&thread, &attributes, solve_everything, NULL) == 0);
    CHECK(pthread_join(thread, NULL) == 0);
    pthread_attr_destroy(&attributes);
}

const test tests[] = {TEST(exit_during_a_call),
                      TEST(eight_callers_at_once),
                      TEST(fork_during_a_call),
                      TEST(a_small_stack_is_enough),
                      {0}};
