/* The test runner. It needs only libc, so that the tests run wherever the library compiles. */
#ifndef TESTS_CHECK_H
#define TESTS_CHECK_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "roikit.h"

typedef struct {
    const char *name;
    void (*run)(void);
} test;

/* Each program defines this, ending in an empty row. It runs the tests named as arguments, or
 * all. */
extern const test tests[];

#define TEST(function)                                                                             \
    { #function, function }
#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

#define CHECK_THAT(condition, ...)                                                                 \
    ((condition) ? (void)0 : check_failed(__FILE__, __LINE__, __VA_ARGS__))
#define CHECK(condition) CHECK_THAT(condition, "%s", #condition)
#define CHECK_OK(status) check_status(__FILE__, __LINE__, status, ROIKIT_OK, "")
#define CHECK_REFUSED(status, code, words) check_status(__FILE__, __LINE__, status, code, words)

_Noreturn void check_failed(const char *file, int line, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void check_status(const char *file, int line, roikit_status status, roikit_code code,
                  const char *words);

/* Says what this thread is about to run, for the report of a failure or a crash. */
void check_note(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* A child that hangs is ended by an alarm. */
pid_t fork_child(void);
void check_child(pid_t child);

/* Caps the library at instruction set number `index` of those that run here, scalar first. Past
 * the last it lifts the cap and gives false. */
bool use_isa(int index);

/* A count or size: `usual` times ROIKIT_TEST_EFFORT, for a longer hunt or a slow emulator. */
int rounds(int usual);

uint64_t random_bits(uint64_t *state);
int random_between(uint64_t *state, int least, int most);
double random_real(uint64_t *state, double least, double most);
/* From 1 to `most`, mostly small. */
int random_size(uint64_t *state, int most);

#endif
