/* What only an emulated driver can show: what the CUDA back end does when a call to it fails. */
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "emulator/driver.h"
#include "mirror.h"
#include "support/check.h"

enum { UNHINDERED = 42 };

/* The first call of a process leaks nothing, and the next works unless the driver did not start. */
static void start_afresh(mirror *made, int failing_call, result expected) {
    roikit_context context = device_context(0);
    int live_blocks = emulator.live_blocks;
    emulator.calls = 0;
    emulator.failing_call = failing_call;
    roikit_status status = call_run(&made->tensors, &context);
    CHECK(emulator.live_blocks == live_blocks && emulator.pushed_contexts == 0);
    if (emulator.calls < failing_call) {
        CHECK_OK(status);
        _exit(UNHINDERED);
    }
    if (status.code != ROIKIT_OK) {
        CHECK_REFUSED(status, status.code, "CUDA");
        mirror_fetch(made, 0);
        CHECK(status.code == ROIKIT_DEVICE_ERROR || call_wrote_nothing(made->host));
        if (status.code == ROIKIT_UNAVAILABLE) {
            return;
        }
        CHECK_OK(call_run(&made->tensors, &context));
    }
    check_close(&made->host->problem, mirror_take(made, 0), expected);
}

static void each_call_to_the_driver_fails_in_turn(void) {
    problem problem = problem_of(PYRAMID, ROIKIT_BACKWARD);
    mirror *made = mirror_create(&problem, false);
    result expected = solve(&problem);
    int failing_call = 0;
    for (int outcome = 0; outcome == 0;) {
        check_note("call %d failing", ++failing_call);
        pid_t child = fork_child();
        if (child == 0) {
            start_afresh(made, failing_call, expected);
            _exit(0);
        }
        CHECK(waitpid(child, &outcome, 0) == child);
        CHECK(outcome == 0 || WEXITSTATUS(outcome) == UNHINDERED);
    }
    CHECK(failing_call > 12);
    result_free(expected);
    mirror_destroy(made);
}

const test tests[] = {TEST(each_call_to_the_driver_fails_in_turn), {0}};
