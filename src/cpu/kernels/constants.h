/* Giving a block of the caller's elements one value: padding lanes, and gradients that no box has.
 */
#ifndef RK_CPU_KERNELS_CONSTANTS_H
#define RK_CPU_KERNELS_CONSTANTS_H

#include "cpu/kernels/pixels.h"

static RK_NOINLINE void fill_long_run(char *to, int byte, size_t bytes, bool streams) {
    size_t head = streams ? (size_t)bytes_to_line(to) : bytes;
    size_t tail = (bytes - head) % CACHE_LINE;
    memset(to, byte, head);
    for (size_t i = head; i < bytes - tail; i += RK_VECTOR_BYTES) {
        vstream(to + i, (vreal)vsplat_int(byte));
    }
    memset(to + bytes - tail, byte, tail);
}

RK_INLINE void fill_runs(char *to, int byte, size_t bytes, ptrdiff_t step, ptrdiff_t count,
                         bool streams) {
    const vreal value = (vreal)vsplat_int(byte);
    /* Short ones as two pieces that may overlap. */
    RK_UNROLL for (size_t piece = 1; piece <= RK_VECTOR_BYTES; piece *= 2) {
        for (ptrdiff_t i = 0; bytes >= piece && bytes < 2 * piece && i < count; i++) {
            memcpy(to + i * step, &value, piece);
            memcpy(to + i * step + bytes - piece, &value, piece);
        }
    }
    for (ptrdiff_t i = 0; bytes >= (size_t)2 * RK_VECTOR_BYTES && i < count; i++) {
        fill_long_run(to + i * step, byte, bytes, streams && bytes >= (size_t)8 * CACHE_LINE);
    }
}

/* `byte` is 0 or -1. */
static void fill_block(const slice *some, const block *part, int byte, bool streams) {
    const rk_view *view = some->view;
    const ptrdiff_t size = rk_dtype_size(view->dtype);
    const rk_span *along = part->along;
    for (int i = 0, length = 0; i < some->count; i += length) {
        length = contiguous_channels(some, i);
        char *first = element_at(some, i, along[RK_X].first, along[RK_Y].first, along[RK_Z].first);
        ptrdiff_t run = length;
        int count[RK_AXES];
        /* An axis whose runs are end to end joins them. */
        RK_UNROLL for (int axis = 0; axis < RK_AXES; axis++) {
            bool joins = view->stride[axis] == run;
            count[axis] = joins ? 1 : length_of(along[axis]);
            run *= joins ? length_of(along[axis]) : 1;
        }
        const ptrdiff_t x_step = (ptrdiff_t)view->stride[RK_X] * size;
        for (int z = 0; z < count[RK_Z]; z++) {
            for (int y = 0; y < count[RK_Y]; y++) {
                char *row = first + (z * view->stride[RK_Z] + y * view->stride[RK_Y]) * size;
                fill_runs(row, byte, (size_t)(run * size), x_step, count[RK_X], streams);
            }
        }
    }
}

#endif
