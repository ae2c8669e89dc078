/* Moving a block between the caller's memory and scratch memory, in runs as long as both allow. */
#ifndef RK_CPU_PASSES_TRANSFER_H
#define RK_CPU_PASSES_TRANSFER_H

#include "cpu/kernels/load.h"
#include "cpu/passes/errands.h"

typedef enum { LOAD, STORE } direction;

RK_INLINE void move_run(worker *w, direction way, const slice *outside, pixel_run run) {
    if (way == LOAD) {
        load_run(outside, run);
    } else if (w->plan->streams) {
        stream_run(w, outside, run);
    } else {
        store_run(outside, run);
    }
}

/* A run of a map, which if position-sensitive holds a set of bins in each pixel. */
static void move_sets(worker *w, direction way, const slice *map, pixel_run run) {
    const plan *p = w->plan;
    if (p->set_size > 2 && has_contiguous_channels(map->view)) {
        /* The bins of one pixel are neighbours, as the pixels of one plane would be. */
        rk_view bins = *map->view;
        slice own = *map;
        own.view = &bins;
        bins.stride[RK_X] = 1;
        bins.stride[RK_Y] = 2 * map->view->stride[RK_X]; /* only for prefetching */
        for (int x = 0; x < run.length; x++) {
            int64_t offset =
                (run.x + x) * map->view->stride[RK_X] + run.y * map->view->stride[RK_Y];
            bins.byte_offset = map->view->byte_offset + offset * rk_dtype_size(bins.dtype);
            pixel_run set = {0, 0, 0, p->set_size, run.reals + (ptrdiff_t)x * run.pitch, p->pitch};
            (way == LOAD ? load_run : store_run)(&own, set);
        }
        return;
    }
    slice own = *map;
    for (int i = 0; i < p->set_size; i++, own.first++, run.reals += p->pitch) {
        move_run(w, way, &own, run);
    }
}

static void transfer(worker *w, direction way, const slice *outside, const block *part,
                     const pixels *inside) {
    const plan *p = w->plan;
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
    int pitch = (int)(inside->stride[RK_X] / (ptrdiff_t)sizeof(rk_real));
    slice plane = *outside;
    plane.count = p->planes > 1 ? 1 : outside->count;
    for (int i = 0; i < planes_in(p, outside->count); i++, plane.first += plane.step) {
        for (int z = part->along[RK_Z].first; z < end[RK_Z]; z++) {
            for (int y = part->along[RK_Y].first; y < end[RK_Y]; y++) {
                int x = part->along[RK_X].first;
                char *reals = (char *)pixel_at(inside, x, y, z) + i * inside->plane_stride;
                pixel_run run = {x, y, z, length, (rk_real *)reals, pitch};
                if (pitch > p->pitch) {
                    move_sets(w, way, &plane, run);
                } else {
                    move_run(w, way, &plane, run);
                }
            }
        }
    }
}

/* Some bins of a patch, in place or else loaded into a tile. */
RK_INLINE pixels read_patch(worker *w, const slice *patch, const block *bins, rk_real *tile,
                            bool converts) {
    if (can_read_in_place(w->plan, patch->view, converts)) {
        return pixels_in_place(patch);
    }
    pixels loaded = dense_pixels(tile, bins, w->plan->pitch);
    transfer(w, LOAD, patch, bins, &loaded);
    return loaded;
}

#endif
