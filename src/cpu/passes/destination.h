/* Where a kernel puts a tile of a patch, and how it gets from there into the output. */
#ifndef RK_CPU_PASSES_DESTINATION_H
#define RK_CPU_PASSES_DESTINATION_H

#include "cpu/passes/transfer.h"

typedef enum {
    CONVERTING, /* asked for by a kernel that can write any type; it then gets IN_PLACE */
    IN_PLACE,   /* the kernel writes to the output, or to sums that are stored later */
    BY_ROW,     /* each row is stored while it is in L1, and the next takes its place */
    BY_TILE
} delivery;

typedef struct {
    pixels at;
    write_mode mode;
    delivery how;
    slice patch;
    block bins;
} destination;

/* Whether a kernel that writes in place can stream: it has rk_real, and aligned vectors. */
RK_INLINE bool can_stream(const plan *p, const rk_view *view, const pixels *at) {
    ptrdiff_t steps = (ptrdiff_t)(view->image_stride * sizeof(rk_real)) | at->stride[RK_Y] |
                      at->stride[RK_Z] | (p->is_narrow ? 0 : at->stride[RK_X]) |
                      (p->planes > 1 ? at->plane_stride : 0);
    return p->streams && rk_dtype_size(at->dtype) == sizeof(rk_real) &&
           ((uintptr_t)at->data | (uintptr_t)steps) % RK_VECTOR_BYTES == 0;
}

/* The fastest delivery, but none before `earliest`. */
RK_INLINE destination destination_for(const worker *w, slice patch, const block *bins,
                                      rk_real *tile, delivery earliest) {
    const plan *p = w->plan;
    destination to = {.how = BY_TILE, .patch = patch, .bins = *bins};
    if (earliest <= IN_PLACE && can_read_in_place(p, patch.view, earliest == CONVERTING)) {
        to.at = pixels_in_place(&patch);
        const bool streams = can_stream(p, patch.view, &to.at);
        /* Misaligned reals are streamed by way of the tile, which narrow rows do not repay. */
        if (streams || !p->streams || p->is_narrow ||
            rk_dtype_size(to.at.dtype) != sizeof(rk_real)) {
            to.mode = streams ? STREAM : OVERWRITE;
            to.how = IN_PLACE;
            return to;
        }
    }
    to.at = dense_pixels(tile, bins, p->pitch);
    int row_length = length_of(bins->along[RK_X]) * p->pitch * p->planes;
    if (earliest != BY_TILE && can_read_in_place(p, patch.view, true) && row_length >= 512) {
        to.how = BY_ROW;
        if (p->maps_in_place && !p->is_narrow) {
            /* Kernels then write no more than the channels, so the row can be one run. */
            to.at = dense_pixels(tile, bins, patch.count);
        }
        to.at.plane_stride = to.at.stride[RK_Y];
        to.at.stride[RK_Y] = to.at.stride[RK_Z] = 0;
    }
    return to;
}

/* To the same place in another box's patch. */
RK_INLINE void move_destination(destination *to, int row) {
    const rk_view *view = to->patch.view;
    if (to->how == IN_PLACE) {
        to->at.data += (row - to->patch.image) * view->image_stride * rk_dtype_size(view->dtype);
    }
    to->patch.image = row;
}

RK_INLINE void row_is_done(worker *w, const destination *to, int y, int z) {
    if (to->how == BY_ROW) {
        block row = {{to->bins.along[RK_X], {y, y + 1}, {z, z + 1}}};
        transfer(w, STORE, &to->patch, &row, &to->at);
        set_pace(&w->next, length_of(row.along[RK_X]));
    }
}

RK_INLINE void tile_is_done(worker *w, const destination *to) {
    if (to->how == BY_TILE) {
        transfer(w, STORE, &to->patch, &to->bins, &to->at);
    }
}

static void fill_reals(rk_real *to, int length, vreal value) {
    for (int c = 0; c < length; c += RK_LANES) {
        store_reals(to + c, value, rk_min(RK_LANES, length - c));
    }
}

/* Needs BY_TILE. */
static void fill_tile(const worker *w, const destination *to, vreal value) {
    ptrdiff_t bytes = to->at.plane_stride * w->plan->planes;
    fill_reals((rk_real *)to->at.data, (int)(bytes / (ptrdiff_t)sizeof(rk_real)), value);
}

#endif
