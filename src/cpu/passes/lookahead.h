/* Prefetching the patch that a worker needs next, a few lines at each step of the work before it.
 * Processors drop prefetches that come in a burst, or stall on them. */
#ifndef RK_CPU_PASSES_LOOKAHEAD_H
#define RK_CPU_PASSES_LOOKAHEAD_H

#include "cpu/kernels/pixels.h"

typedef struct {
    const char *first;
    int done, bytes;
    int pace; /* bytes at each step */
} lookahead;

/* The bytes of a patch's slice if they are one short range, and its channels are not; else 0. */
RK_INLINE int packed_bytes(const slice *patch) {
    const rk_view *view = patch->view;
    int64_t block_length = rk_view_pixels(view) * view->block;
    int64_t bytes = rk_view_pixels(view) * patch->count * rk_dtype_size(view->dtype);
    bool is_packed =
        view->block_stride == block_length && view->stride[RK_X] == view->block &&
        view->stride[RK_Y] == (view->size[RK_Y] > 1 ? view->size[RK_X] * view->block : 0);
    return is_packed && bytes <= 64 << 10 ? (int)bytes : 0;
}

RK_INLINE lookahead look_at(const slice *patch) {
    return (lookahead){element_at(patch, 0, 0, 0, 0), 0, packed_bytes(patch), 0};
}

RK_INLINE void set_pace(lookahead *next, int steps) {
    next->pace = next->done < next->bytes ? (next->bytes - next->done) / rk_max(steps, 1) + 1 : 0;
}

RK_INLINE void look_ahead(lookahead *next) {
    int end = rk_min(next->done + next->pace, next->bytes);
    int done = next->done;
    for (; done < end; done += CACHE_LINE) {
        __builtin_prefetch(advance(next->first, done));
    }
    next->done = done;
}

#endif
