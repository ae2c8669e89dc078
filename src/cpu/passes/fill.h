/* The bins that read no pixel: zeros, or a crop's fill value. */
#ifndef RK_CPU_PASSES_FILL_H
#define RK_CPU_PASSES_FILL_H

#include "cpu/passes/destination.h"

/* Whether a crop's bin has its sample off the map. */
RK_INLINE bool is_outside(const rk_job *job, const placed_box *box, int axis, int p) {
    const rk_axis *along = &box->axis[axis];
    return rk_is_empty(rk_bin_of(job->rules, *along, p, rk_span_of(0, along->size)).samples);
}

/* Samples are in order, but for a pinned last one. */
static bool needs_fill(const rk_job *job, const placed_box *box, const block *bins) {
    bool needs = false;
    for (int axis = RK_X; axis <= RK_Y; axis++) {
        rk_span span = bins->along[axis];
        needs |= is_outside(job, box, axis, span.first) ||
                 is_outside(job, box, axis, span.end - 1) ||
                 is_outside(job, box, axis, rk_max(span.end - 2, span.first));
    }
    return needs;
}

static void fill_outside(const worker *w, const placed_box *box, const destination *to) {
    const plan *p = w->plan;
    const rk_job *job = p->job;
    rk_real fill =
        (rk_real)(job->patches.dtype == RK_REAL_DTYPE ? job->fill : job->fill / job->quant_scale);
    fill = isnan(fill) ? NAN : fill; /* with no stray low bits, which packing would round */
    const rk_span *bins = to->bins.along;
    for (int y = bins[RK_Y].first; y < bins[RK_Y].end; y++) {
        bool row_is_outside = is_outside(job, box, RK_Y, y);
        for (int x = bins[RK_X].first; x < bins[RK_X].end; x++) {
            for (int i = 0; i < planes_in(p, to->patch.count) &&
                            (row_is_outside || is_outside(job, box, RK_X, x));
                 i++) {
                char *bin = (char *)pixel_at(&to->at, x, y, 0) + i * to->at.plane_stride;
                fill_reals((rk_real *)bin, p->pitch, vsplat(fill));
            }
        }
    }
}

/* A tile that reads no pixels. `box` is NULL if the row has no map. */
static void empty_tile(worker *w, int row, const placed_box *box, const channel_group *group,
                       const block *bins) {
    const plan *p = w->plan;
    destination to =
        destination_for(w, patch_slice(p, &p->job->patches, row, group), bins, w->tile[0], BY_TILE);
    fill_tile(w, &to, vsplat(0));
    if (box != NULL && p->job->fill != 0) {
        fill_outside(w, box, &to);
    }
    tile_is_done(w, &to);
    if (p->job->has_indices) {
        to.patch.view = &p->job->indices;
        fill_tile(w, &to, (vreal)vsplat_int(-1));
        tile_is_done(w, &to);
    }
}

#endif
