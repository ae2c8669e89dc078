/* Memory between two inaccessible pages and touching one of them, so that a stray access faults. */
#ifndef TESTS_GUARDED_H
#define TESTS_GUARDED_H

#include <stdbool.h>

#include "roikit.h"

/* What fresh memory holds: NaN in every float type, and a value that no operator would write. */
enum { INPUT_FILLER = 0xff, OUTPUT_FILLER = 0xfe };

typedef struct {
    void *data;
    char *pages;
    size_t pages_size;
} guarded;

guarded guarded_create(size_t size, bool at_end, int filler);
void guarded_destroy(guarded memory);
void guarded_forbid_writes(guarded memory);
bool guarded_holds_only(guarded memory, int filler);

/* How the axes of a tensor lie in memory. */
typedef enum {
    DENSE,
    SECOND_AXIS_LAST, /* channels-last, for NCHW */
    PADDED,           /* a gap after each run of every axis but the last */
    EVERY_OTHER,      /* a gap after each element */
    REVERSED,         /* every stride negative */
    ARRANGEMENTS
} arrangement;

/* Gives `view`, whose type and shape are set, its strides and its memory. */
guarded guarded_tensor(roikit_tensor *view, arrangement order, bool at_end, int filler);

#endif
