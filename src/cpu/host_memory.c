/* The library's own workspace. One is kept between calls, since fresh pages can cost more than the
 * kernel; calls that overlap in time allocate their own. */
#define _GNU_SOURCE
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "core/status.h"
#include "cpu/host.h"

enum { HUGE_PAGE = 2 << 20, MOST_KEPT = 256 << 20 };

typedef struct {
    size_t bytes;
    max_align_t data[];
} block;

static block *_Atomic kept;

void *rk_borrow_workspace(size_t bytes, roikit_status *status) {
    block *old = atomic_exchange(&kept, NULL);
    if (old != NULL && old->bytes >= bytes) {
        return old->data;
    }
    free(old);
    size_t unit = bytes >= HUGE_PAGE / 2 ? HUGE_PAGE : 4096;
    size_t whole = (sizeof(block) + bytes + unit - 1) / unit * unit;
    block *fresh = whole > bytes ? aligned_alloc(unit, whole) : NULL;
    if (fresh == NULL) {
        rk_fail(status, ROIKIT_NO_MEMORY, "could not allocate a workspace of %zu bytes", bytes);
        return NULL;
    }
#if defined(MADV_HUGEPAGE)
    if (unit == HUGE_PAGE) {
        (void)madvise(fresh, whole, MADV_HUGEPAGE);
    }
#endif
    fresh->bytes = whole - sizeof(block);
    return fresh->data;
}

void rk_return_workspace(void *workspace) {
    block *used = (block *)((char *)workspace - offsetof(block, data));
    free(used->bytes > MOST_KEPT ? used : atomic_exchange(&kept, used));
}
