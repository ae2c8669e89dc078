#include "check.h"

#include <math.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static _Thread_local char note[512];
static struct sigaction earlier_handler;

void check_note(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(note, sizeof note, format, arguments);
    va_end(arguments);
}

void check_failed(const char *file, int line, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    (void)fprintf(stderr, "%s:%d: failed: ", file, line);
    (void)vfprintf(stderr, format, arguments);
    (void)fprintf(stderr, "\n  on %s in: %s\n", roikit_isa(), note);
    va_end(arguments);
    _exit(EXIT_FAILURE);
}

void check_status(const char *file, int line, roikit_status status, roikit_code code,
                  const char *words) {
    bool is_explained = (status.message[0] != 0) == (code != ROIKIT_OK);
    if (status.code != code || !is_explained || strstr(status.message, words) == NULL) {
        check_failed(file, line, "got code %d \"%s\", not code %d \"%s\"", (int)status.code,
                     status.message, (int)code, words);
    }
}

/* On return the access faults again, into the default action or a sanitizer's report. */
static void report_crash(int signal) {
    (void)fprintf(stderr, "stray access on %s in: %s\n", roikit_isa(), note);
    sigaction(signal, &earlier_handler, NULL);
}

pid_t fork_child(void) {
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        alarm(120);
    }
    return child;
}

void check_child(pid_t child) {
    int outcome = -1;
    CHECK(waitpid(child, &outcome, 0) == child);
    CHECK_THAT(outcome == 0, "the child ended with %#x", (unsigned)outcome);
}

bool use_isa(int index) {
    static const char *const names[] = {"scalar", "sse42", "avx2", "avx512", "neon"};
    for (int i = 0; i < COUNT(names); i++) {
        if (roikit_cap_isa(names[i]).code == ROIKIT_OK && strcmp(roikit_isa(), names[i]) == 0 &&
            index-- == 0) {
            return true;
        }
    }
    CHECK_OK(roikit_cap_isa(NULL));
    return false;
}

int rounds(int usual) {
    const char *effort = getenv("ROIKIT_TEST_EFFORT");
    return effort == NULL ? usual : (int)ceil(usual * strtod(effort, NULL));
}

uint64_t random_bits(uint64_t *state) {
    uint64_t bits = *state += 0x9e3779b97f4a7c15U;
    bits = (bits ^ bits >> 32) * 0xd6e8feb86659fd93U;
    bits = (bits ^ bits >> 32) * 0xd6e8feb86659fd93U;
    return bits ^ bits >> 32;
}

int random_between(uint64_t *state, int least, int most) {
    return least + (int)((random_bits(state) >> 32) * (uint64_t)(most - least + 1) >> 32);
}

double random_real(uint64_t *state, double least, double most) {
    return least + (most - least) * 0x1p-53 * (double)(random_bits(state) >> 11);
}

int random_size(uint64_t *state, int most) {
    return (int)exp(random_real(state, 0, log(most + 1.0)));
}

static bool is_chosen(const char *name, int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], name) == 0) {
            return true;
        }
    }
    return argc == 1;
}

int main(int argc, char **argv) {
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = report_crash}, &earlier_handler);
    /* A build that is meant to test an instruction set must not pass without it. */
    const char *needed = getenv("ROIKIT_TEST_ISA");
    CHECK_THAT(needed == NULL || strcmp(needed, roikit_isa()) == 0, "%s does not run", needed);
    int passed = 0;
    for (const test *next = tests; next->name != NULL; next++) {
        if (is_chosen(next->name, argc, argv)) {
            check_note("%s", next->name);
            clock_t start = clock();
            next->run();
            CHECK_OK(roikit_cap_isa(NULL));
            printf("ok %s (%.1f s)\n", next->name, (double)(clock() - start) / CLOCKS_PER_SEC);
            (void)fflush(stdout);
            passed++;
        }
    }
    CHECK_THAT(passed > 0 && passed >= argc - 1, "an argument names no test");
    return EXIT_SUCCESS;
}
