/* Listing windows: a tile's ranges of pixels along each axis, and from them those of its bins. */
#ifndef RK_CPU_PASSES_WINDOW_LISTING_H
#define RK_CPU_PASSES_WINDOW_LISTING_H

#include "cpu/kernels/window.h"
#include "cpu/passes/boxes.h"
#include "cpu/passes/lane_geometry.h"

/* Of a tile's bins along one axis. */
typedef struct {
    rk_lane_int first[MOST_TILE_SIDE + RK_LANES], end[MOST_TILE_SIDE + RK_LANES];
    rk_real weight[MOST_TILE_SIDE + RK_LANES];
} bin_ranges;

typedef struct {
    bin_ranges ranges[2];
    window_list list;
} window_batch;

RK_INLINE void set_range(bin_ranges *ranges, ptrdiff_t i, rk_bin bin) {
    ranges->first[i] = bin.samples.first;
    ranges->end[i] = bin.samples.end;
    ranges->weight[i] = bin.weight;
}

/* Up to RK_LANES ranges, from the i-th, with only the pixels that lie `within`. */
RK_INLINE void list_lane_ranges(const rk_rules *rules, rk_axis axis, const lane_axes *own,
                                vint bins, int count, rk_span within, ptrdiff_t i,
                                bin_ranges *restrict ranges) {
    const rk_rules plain = {.edges = RK_EDGES_MULTIPLIED};
    rk_lane_int p[RK_LANES];
    vstore(p, (vreal)bins);
    axis.sampling = RK_RANGE;
    /* The other edges take a division of integers, or a loop. */
    if (rules->edges == RK_EDGES_MULTIPLIED || rules->edges == RK_EDGES_FREE) {
        RK_FOR_LANES {
            set_range(ranges, i + lane,
                      rk_bin_of(plain, axis_in_lane(axis, own, lane), (int)p[lane], within));
        }
        return;
    }
    for (int lane = 0; lane < rk_min(count, RK_LANES); lane++) {
        set_range(ranges, i + lane,
                  rk_bin_of(*rules, axis_in_lane(axis, own, lane), (int)p[lane], within));
    }
}

RK_INLINE void list_tile_ranges(const rk_rules *rules, const placed_box *box, const block *tile,
                                const block *pixels, window_batch *batch) {
    RK_UNROLL for (int i = RK_X; i <= RK_Y; i++) {
        const rk_axis axis = box->axis[i];
        const rk_span bins = tile->along[i];
        for (int p = bins.first; p < bins.end; p += RK_LANES) {
            list_lane_ranges(rules, axis, NULL, vlane_numbers() + p, bins.end - p, pixels->along[i],
                             p - bins.first, &batch->ranges[i]);
        }
    }
}

/* The windows of some of those ranges, after `listed` others. */
RK_INLINE void list_windows(rk_span along_x, rk_span along_y, ptrdiff_t listed,
                            window_batch *batch) {
    const bin_ranges *across = &batch->ranges[RK_X];
    const bin_ranges *down = &batch->ranges[RK_Y];
    const ptrdiff_t left = along_x.first;
    const ptrdiff_t columns = length_of(along_x);
    window_list *list = &batch->list;
    for (ptrdiff_t y = along_y.first; y < along_y.end; y++, listed += columns) {
        for (ptrdiff_t x = 0; x < columns; x += RK_LANES) {
            vstore(&list->first[RK_X][listed + x], vload(&across->first[left + x]));
            vstore(&list->end[RK_X][listed + x], vload(&across->end[left + x]));
            vstore(&list->first[RK_Y][listed + x], (vreal)vsplat_int(down->first[y]));
            vstore(&list->end[RK_Y][listed + x], (vreal)vsplat_int(down->end[y]));
            vstore(&list->weight[listed + x], vload(&across->weight[left + x]) * down->weight[y]);
        }
    }
}

#endif
