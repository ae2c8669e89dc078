/* Which bins of a large patch can reach a tile. Without this a kernel would cost the bins times the
 * tiles. */
#ifndef RK_GPU_KERNELS_CULLING_H
#define RK_GPU_KERNELS_CULLING_H

#include "gpu/kernels/listing.h"

/* A box's bins along each axis or, with indices, its bands along y. */
typedef struct {
    rk_span side[RK_AXES];
} rk_culled;

/* The bins of an unrotated box that can reach `pixels`. Runs of bins that cannot are dropped from
 * each end, in halving lengths. */
RK_DEVICE rk_span rk_bins_over(rk_rules rules, rk_axis axis, rk_span pixels) {
    rk_span bins = rk_span_of(0, axis.bins);
    RK_NO_UNROLL
    for (int end = 0; end < 2; end++) {
        RK_NO_UNROLL
        for (int run = axis.bins; run > 0 && !rk_is_empty(bins);
             run = run > 1 ? (run + 1) / 2 : 0) {
            rk_span some = rk_overlap(bins, end ? rk_span_of(bins.end - run, bins.end)
                                                : rk_span_of(bins.first, bins.first + run));
            if (rk_is_empty(rk_overlap(rk_reach(rules, axis, some), pixels))) {
                bins = end ? rk_span_of(bins.first, some.first) : rk_span_of(some.end, bins.end);
            }
        }
    }
    return bins;
}

/* The bins along one axis of a rotated box that can reach `pixels`. The bins' centres, with one
 * more at each end, are taken as the rows of samples of one long bin. */
RK_DEVICE rk_span rk_rotated_bins_over(rk_rules rules, rk_rotation rotation, rk_axis axis,
                                       int which, rk_region pixels) {
    rk_axis centres = axis;
    centres.grid = axis.bins + 2;
    centres.start = axis.start - axis.step;
    centres.step = axis.step * (rk_real)centres.grid;
    rk_rotation turned = {rotation.centre, -rotation.sine, rotation.cosine};
    rk_area area = {pixels.x, pixels.y};
    rk_span over = rk_rotated_rows(rules, which == RK_Y ? rotation : turned, centres, 0, area);
    /* The bin on each side of those centres can reach as well. */
    return rk_overlap(rk_span_of(over.first - 2, over.end), rk_span_of(0, axis.bins));
}

RK_DEVICE void rk_cull_bins(RK_PARAMETERS, rk_rules rules, RK_SHARED rk_culled *culled, int boxes) {
    const RK_SHARED rk_tile_head *head = (const RK_SHARED rk_tile_head *)shared;
    RK_NO_UNROLL
    for (int i = rk_thread(); i < boxes * RK_AXES; i += rk_threads()) {
        int which = i % RK_AXES;
        rk_place place = rk_listed_place(call, memory, shared, rk_batch_rows(shared)[i / RK_AXES]);
        rk_axis axis = rk_axis_at(call, place, which);
        rk_span bins = rk_span_of(0, 1);
        if (!rules.rotated) {
            bins = rk_bins_over(rules, axis, rk_side_of(head->tile.pixels, which));
        } else if (which != RK_Z) {
            rk_rotation rotation = rk_frame_of(call, rules, place).rotation;
            bins = rk_rotated_bins_over(rules, rotation, axis, which, head->tile.pixels);
        }
        culled[i / RK_AXES].side[which] = bins;
    }
}

RK_DEVICE void rk_forget_bands(const rk_call *call, RK_SHARED rk_culled *culled) {
    int boxes = call->plan.backward.culls ? call->plan.backward.batch : 0;
    for (int box = rk_thread(); box < boxes; box += rk_threads()) {
        culled[box].side[RK_Y] = rk_span_of(call->plan.backward.bands, 0);
    }
}

/* A barrier after rk_forget_bands. */
RK_DEVICE void rk_cull_bands(RK_PARAMETERS, RK_SHARED rk_culled *culled, int boxes) {
    const RK_SHARED rk_tile_head *head = (const RK_SHARED rk_tile_head *)shared;
    int bands = call->plan.backward.bands;
    RK_NO_UNROLL
    for (int i = rk_thread(); i < boxes * bands; i += rk_threads()) {
        rk_span band = rk_span_of(i % bands, i % bands + 1);
        int row = rk_batch_rows(shared)[i / bands];
        if (!rk_is_empty(rk_indices_on(call, memory, row, band, head->tile.pixels.x))) {
            RK_SHARED rk_span *found = &culled[i / bands].side[RK_Y];
            rk_atomic_min((RK_SHARED rk_u32 *)&found->first, band.first);
            rk_atomic_max((RK_SHARED rk_u32 *)&found->end, band.end);
        }
    }
}

#endif
