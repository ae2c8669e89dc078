/* Left to the kernels, a large result would be faulted in 4 KB at a time or, in huge pages, by
 * threads that often clear the same page at once. */
#define _DEFAULT_SOURCE
#include "pages.h"

#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

#ifdef __linux__

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23 /* from Linux 5.14; earlier ones refuse it */
#endif

enum { SHARE = 2 * HUGE_PAGE };

typedef struct page_range {
    char *start;
    size_t bytes;
    atomic_size_t next_share;
} page_range;

static void populate(void *argument, size_t index) {
    (void)index;
    page_range *range = argument;
    size_t before = (uintptr_t)range->start % SHARE;
    for (;;) {
        size_t share = atomic_fetch_add(&range->next_share, 1);
        size_t from = share == 0 ? 0 : share * SHARE - before;
        size_t to = (share + 1) * SHARE - before;
        if (from >= range->bytes) {
            return;
        }
        size_t length = (to < range->bytes ? to : range->bytes) - from;
        (void)madvise(range->start + from, length, MADV_POPULATE_WRITE);
    }
}

void fetch_pages(const roikit_tensor *tensor, int64_t bytes, const roikit_context *context) {
    if (bytes < SHARE) {
        return;
    }
    char *data = (char *)tensor->data + tensor->byte_offset;
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    size_t skipped = -(uintptr_t)data % page;
    page_range range = {.start = data + skipped, .bytes = ((size_t)bytes - skipped) / page * page};
    (void)madvise(range.start, range.bytes, MADV_HUGEPAGE);
    /* An allocator may hand out memory that it has used before. */
    unsigned char resident = 1;
    if (context->parallel_for != NULL) {
        (void)mincore(range.start + range.bytes / page / 2 * page, page, &resident);
    }
    if ((resident & 1) == 0) {
        context->parallel_for(context->parallel_state, populate, &range, (size_t)context->threads);
    }
}

#else

void fetch_pages(const roikit_tensor *tensor, int64_t bytes, const roikit_context *context) {
    (void)tensor, (void)bytes, (void)context;
}

#endif
