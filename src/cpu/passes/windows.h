/* Cutting a block of pixels, bins or samples into pieces that scratch memory holds. */
#ifndef RK_CPU_PASSES_WINDOWS_H
#define RK_CPU_PASSES_WINDOWS_H

#include "cpu/passes/plan.h"

/* Steps through the windows that cover a reach, in row-major order. */
typedef struct {
    block reach, now;
    int size[RK_AXES];
    bool is_aligned; /* along x, to multiples of the size */
} windows;

RK_INLINE void start_window(windows *all, int axis, int first) {
    int size = all->size[axis];
    int base = axis == RK_X && all->is_aligned && first + 1 < all->reach.along[axis].end
                   ? (first < size ? 0 : first - first % size)
                   : first;
    all->now.along[axis] = rk_span_of(first, rk_min(base + size, all->reach.along[axis].end));
}

RK_INLINE windows first_window(const plan *p, int level, const block *reach) {
    windows all = {.reach = *reach, .is_aligned = !p->maps_in_place};
    for (int axis = 0; axis < RK_AXES; axis++) {
        all.size[axis] = p->window[level][axis];
        start_window(&all, axis, reach->along[axis].first);
    }
    return all;
}

/* The same in pieces of up to `most`, each whole planes, whole rows or a part of one. */
RK_INLINE windows first_piece(const block *whole, int most) {
    windows all = {.reach = *whole};
    RK_UNROLL for (int axis = 0; axis < RK_AXES; axis++) {
        int length = length_of(whole->along[axis]);
        all.size[axis] = rk_min(length, most);
        most = length < most ? (int)((float)most / (float)length) : 1;
        start_window(&all, axis, whole->along[axis].first);
    }
    return all;
}

RK_INLINE bool next_window(windows *all) {
    for (int axis = 0; axis < RK_AXES; axis++) {
        if (all->now.along[axis].end < all->reach.along[axis].end) {
            start_window(all, axis, all->now.along[axis].end);
            return true;
        }
        start_window(all, axis, all->reach.along[axis].first);
    }
    return false;
}

RK_INLINE bool is_only_window(const windows *all) {
    return memcmp(&all->now, &all->reach, sizeof(block)) == 0;
}

#endif
