/* The gather kernels' tables in shared memory: the weights of a batch of boxes on a tile. */
#ifndef RK_GPU_KERNELS_WEIGHTS_H
#define RK_GPU_KERNELS_WEIGHTS_H

#include "gpu/kernels/listing.h"

/* A bin's weights on neighbouring pixels along one axis. */
typedef struct {
    rk_real at[RK_STRIP];
} __attribute__((aligned(16))) rk_weights;

/* The weights of bin p on each of `pixels`, of which there are at most `most`. */
RK_DEVICE rk_weights rk_weights_on(rk_rules rules, rk_axis axis, int p, rk_span pixels, int most) {
    rk_bin bin = rk_bin_of(rules, axis, p, pixels);
    rk_weights weights = {{0}};
    RK_NO_UNROLL
    for (int k = bin.samples.first; k < bin.samples.end; k++) {
        rk_taps taps = rk_taps_of(rules, axis, bin, k);
        RK_UNROLL
        for (int j = 0; j < RK_STRIP; j++) {
            weights.at[j] += j < most && taps.low - pixels.first == j ? taps.low_weight : 0;
            weights.at[j] += j < most && taps.high - pixels.first == j ? taps.high_weight : 0;
        }
    }
    RK_UNROLL
    for (int j = 0; j < RK_STRIP; j++) {
        weights.at[j] = j < most && j < pixels.end - pixels.first ? weights.at[j] * bin.weight : 0;
    }
    return weights;
}

/* An upright box has masks of the bins with any weight: along y for each strip, along z, and along
 * x for each pixel of a strip, or in the first for all of them. */
enum { RK_ROW_MASKS = 0, RK_PLANE_MASK = RK_MAX_STRIPS, RK_COLUMN_MASKS };

/* An upright box has weights for each bin along x, then y, then z. A rotated box has weights for
 * each bin and strip, and a mask for each row of bins and strip. */
typedef struct {
    RK_SHARED rk_weights *weights;
    RK_SHARED rk_u32 *masks;
    int weights_per_box, masks_per_box;
} rk_gather_tables;

RK_DEVICE rk_gather_tables rk_gather_tables_of(const rk_call *call, RK_SHARED char *shared,
                                               bool rotated) {
    int strips = call->plan.backward.tile[RK_Y];
    rk_gather_tables tables;
    tables.weights_per_box = rotated ? call->bins[RK_X] * call->bins[RK_Y] * strips
                                     : call->bins[RK_X] + call->bins[RK_Y] + call->bins[RK_Z];
    tables.masks_per_box = rotated ? call->bins[RK_Y] * strips : RK_GATHER_MASKS;
    tables.weights = (RK_SHARED rk_weights *)rk_tile_memory(call, shared);
    tables.masks =
        (RK_SHARED rk_u32 *)(tables.weights + call->plan.backward.batch * tables.weights_per_box);
    return tables;
}

RK_DEVICE void rk_weigh_upright_bin(RK_PARAMETERS, rk_gather_tables tables, int entry,
                                    bool by_pixel) {
    const RK_SHARED rk_tile_head *head = (const RK_SHARED rk_tile_head *)shared;
    int box = entry;
    int i = rk_take_small_digit(&box, rk_divisor_of(tables.weights_per_box));
    int before_z = call->bins[RK_X] + call->bins[RK_Y];
    int which = (i >= call->bins[RK_X]) + (i >= before_z);
    int p = i - rk_along(which, 0, call->bins[RK_X], before_z);
    rk_place place = rk_listed_place(call, memory, shared, rk_batch_rows(shared)[box]);
    rk_weights weights =
        rk_weights_on(rk_upright_rules(call->rules), rk_axis_at(call, place, which), p,
                      rk_side_of(head->tile.pixels, which), RK_STRIP);
    RK_SHARED rk_u32 *masks = tables.masks + box * RK_GATHER_MASKS +
                              rk_along(which, RK_COLUMN_MASKS, RK_ROW_MASKS, RK_PLANE_MASK);
    bool has_one_mask = which == RK_X && !by_pixel;
    bool has_weight = false;
    RK_UNROLL
    for (int j = 0; j < RK_STRIP; j++) {
        has_weight |= weights.at[j] != 0;
        if (weights.at[j] != 0 && !has_one_mask && (by_pixel || j < RK_MAX_STRIPS)) {
            rk_atomic_or(masks + j, 1U << p);
        }
    }
    if (has_weight && has_one_mask) {
        rk_atomic_or(masks, 1U << p);
    }
    tables.weights[entry] = weights;
}

RK_DEVICE void rk_weigh_rotated_bin(RK_PARAMETERS, rk_gather_tables tables, int entry) {
    const RK_SHARED rk_tile_head *head = (const RK_SHARED rk_tile_head *)shared;
    int strips = call->plan.backward.tile[RK_Y];
    int box = entry;
    rk_triple bin = {rk_take_small_digit(&box, rk_divisor_of(call->bins[RK_X])), 0, 0};
    bin.y = rk_take_small_digit(&box, rk_divisor_of(call->bins[RK_Y]));
    rk_rules rules = rk_rotated_rules(call->rules);
    rk_place place = rk_listed_place(call, memory, shared, rk_batch_rows(shared)[box]);
    rk_frame frame = rk_grid_frame(rules, rk_frame_of(call, rules, place));
    rk_region pixels = head->tile.pixels;
    rk_walk walk = rk_walk_of(rules, &frame, bin, pixels);
    RK_SHARED rk_weights *weights = tables.weights + entry * strips;
    rk_u32 weighed = 0;
    while (rk_next_sample(rules, &frame, &walk)) {
        RK_UNROLL
        for (int i = 0; i < 4; i++) {
            rk_triple pixel = rk_tap_pixel(walk.sample, i);
            rk_real weight = rk_walk_weight(&walk) * rk_tap_weight(walk.sample, i);
            if (!rk_holds(pixels.x, pixel.x) || !rk_holds(pixels.y, pixel.y) || weight == 0) {
                continue;
            }
            int strip = pixel.y - pixels.y.first;
            if ((weighed >> strip & 1) == 0) {
                rk_weights none = {{0}};
                weights[strip] = none;
                weighed |= 1U << strip;
                rk_atomic_or(tables.masks + box * tables.masks_per_box + bin.y * strips + strip,
                             1U << bin.x);
            }
            weights[strip].at[pixel.x - pixels.x.first] += weight;
        }
    }
}

/* What a thread of a gather kernel adds up, in registers. */
enum { RK_GATHERED_QUADS = 8 };

typedef struct {
    rk_values quad[RK_GATHERED_QUADS];
} rk_gathered;

/* One box's part of the tables. */
typedef struct {
    const RK_SHARED rk_weights *weights;
    const RK_SHARED rk_u32 *masks;
    const RK_GLOBAL char *patch;
} rk_weighed_box;

RK_DEVICE rk_weighed_box rk_weighed_box_of(RK_PARAMETERS, rk_gather_tables tables, int box) {
    rk_weighed_box weighed = {
        tables.weights + box * tables.weights_per_box, tables.masks + box * tables.masks_per_box,
        memory->buffer[RK_PATCHES] + rk_image_at(call->patches, rk_batch_rows(shared)[box])};
    return weighed;
}

#endif
