/* Moving a block between the caller's memory and scratch memory, in runs as long as both allow. */
#ifndef RK_CPU_PASSES_TRANSFER_H
#define RK_CPU_PASSES_TRANSFER_H

#include "cpu/kernels/load.h"
#include "cpu/passes/worker.h"

typedef enum { LOAD, STORE } direction;

static void transfer(const worker *w, direction way, const slice *outside, const block *part,
                     const pixels *inside) {
    const rk_view *view = outside->view;
    int length = length_of(part->along[RK_X]);
    int end[RK_AXES] = {0, part->along[RK_Y].end, part->along[RK_Z].end};
    for (int axis = RK_Y; axis < RK_AXES; axis++) {
        int count = length_of(part->along[axis]);
        if (count > 1 && (view->stride[axis] != length * view->stride[RK_X] ||
                          inside->stride[axis] != length * inside->stride[RK_X])) {
            break;
        }
        length *= count;
        end[axis] = part->along[axis].first + 1;
    }
    slice plane = *outside;
    plane.count = w->plan->planes > 1 ? 1 : outside->count;
    for (int i = 0; i < w->plan->planes; i++, plane.first++) {
        for (int z = part->along[RK_Z].first; z < end[RK_Z]; z++) {
            for (int y = part->along[RK_Y].first; y < end[RK_Y]; y++) {
                int x = part->along[RK_X].first;
                char *reals = (char *)pixel_at(inside, x, y, z) + i * inside->plane_stride;
                pixel_run run = {x,
                                 y,
                                 z,
                                 length,
                                 (rk_real *)reals,
                                 (int)(inside->stride[RK_X] / (ptrdiff_t)sizeof(rk_real))};
                if (way == LOAD) {
                    load_run(&plane, run);
                } else {
                    store_run(&plane, run, w->staging);
                }
            }
        }
    }
}

/* Some bins of a patch, in place or else loaded into a tile. */
static pixels read_patch(const worker *w, const slice *patch, const block *bins, rk_real *tile,
                         bool converts) {
    if (can_read_in_place(w->plan, patch->view, converts)) {
        return pixels_in_place(patch);
    }
    pixels loaded = dense_pixels(tile, bins, w->plan->pitch);
    transfer(w, LOAD, patch, bins, &loaded);
    return loaded;
}

#endif
