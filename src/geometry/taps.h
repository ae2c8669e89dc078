/* Bins to taps. Along one axis, every operator's bin is a run of samples, and every sample is two
 * weighted pixels. An average is the sum over the samples of all axes of
 *
 *   product of the bins' weights * product of the taps' weights * pixel. */
#ifndef RK_GEOMETRY_TAPS_H
#define RK_GEOMETRY_TAPS_H

#include "geometry/axis.h"

typedef struct {
    int index;
    rk_span samples; /* pixels ascend along it, or descend if the axis' step is negative */
    rk_real weight;
} rk_bin;

/* Both pixels are on the map; `high` is `low` or the next. A sample with one pixel names it twice,
 * with a weight of 0 once. */
typedef struct {
    int low, high;
    rk_real low_weight, high_weight;
} rk_taps;

/* Whether a position is too far left or right for a sample to have a tap in `pixels`. */
RK_INLINE bool rk_is_before(rk_real position, rk_span pixels) {
    return position < (rk_real)(pixels.first - 1);
}

RK_INLINE bool rk_is_after(rk_rules rules, rk_real position, rk_span pixels) {
    return rules.border == RK_BORDER_ZERO ? position >= (rk_real)pixels.end
                                          : position > (rk_real)pixels.end;
}

/* Where a moving position stands against `pixels`: -1 not there yet, 0 there, 1 past them. */
RK_INLINE int rk_progress(rk_rules rules, rk_real position, bool descending, rk_span pixels) {
    int side = (int)rk_is_after(rules, position, pixels) - (int)rk_is_before(position, pixels);
    return descending ? -side : side;
}

/* The first sample of bin p whose progress is at least `progress`. */
RK_INLINE int rk_bisect_grid(rk_rules rules, rk_axis axis, int p, rk_span pixels, int progress) {
    rk_span left = rk_span_of(0, axis.grid);
    while (!rk_is_empty(left)) {
        int k = left.first + (left.end - left.first) / 2;
        rk_real position = rk_grid_position(rules, axis, p, k);
        left = rk_progress(rules, position, axis.step < 0, pixels) >= progress
                   ? rk_span_of(left.first, k)
                   : rk_span_of(k + 1, left.end);
    }
    return left.first;
}

RK_INLINE rk_span rk_grid_samples(rk_rules rules, rk_axis axis, int p, rk_span pixels) {
    if (axis.grid == 0) {
        return rk_span_of(0, 0);
    }
    bool descending = axis.step < 0;
    int head = rk_progress(rules, rk_grid_position(rules, axis, p, 0), descending, pixels);
    int tail =
        rk_progress(rules, rk_grid_position(rules, axis, p, axis.grid - 1), descending, pixels);
    if (head > 0 || tail < 0) {
        return rk_span_of(0, 0);
    }
    return rk_span_of(head == 0 ? 0 : rk_bisect_grid(rules, axis, p, pixels, 0),
                      tail == 0 ? axis.grid : rk_bisect_grid(rules, axis, p, pixels, 1));
}

/* Whether a RK_POINT sample can have a tap in `pixels`. */
RK_INLINE int rk_point_touches(rk_real position, rk_span pixels, int size) {
    return (int)(position >= (rk_real)rk_max(pixels.first - 1, 0)) &
           (int)(position <= (rk_real)rk_min(pixels.end, size - 1));
}

/* Bin p of an unrotated box, with only the samples that can have a tap in `pixels`, a span of the
 * map that is not empty; their taps may also lie beside it. Given the whole map, these are exactly
 * the samples on the map, and a RK_POINT bin without any takes the fill value. */
RK_INLINE rk_bin rk_bin_of(rk_rules rules, rk_axis axis, int p, rk_span pixels) {
    rk_bin bin = {p, {0, 1}, 1};
    if (axis.sampling == RK_GRID) {
        bin.samples = rk_grid_samples(rules, axis, p, pixels);
        bin.weight = 1 / (rk_real)rk_max(axis.grid, 1);
    } else if (axis.sampling == RK_RANGE) {
        rk_span whole = rk_bin_pixels(rules, axis, p);
        bin.samples = rk_overlap(whole, pixels);
        bin.weight = 1 / (rk_real)rk_max(whole.end - whole.first, 1);
    } else if (axis.sampling == RK_POINT) {
        bin.samples.end = rk_point_touches(rk_point_position(axis, p), pixels, axis.size);
    } else if (axis.sampling == RK_INTEGRAL) {
        /* Sample k is the cell from pixel k to pixel k + 1. */
        rk_real from = rk_bin_start(axis, p);
        int first = rk_floor(from);
        int end = axis.step > 0 ? rk_max(rk_ceil(from + axis.step), first + 1) : first;
        bin.samples = rk_overlap(rk_span_of(first, end), rk_span_of(pixels.first - 1, pixels.end));
    }
    return bin;
}

/* Pixels `low` and `low + 1`, of which one may be off the map and then reads 0. */
RK_INLINE rk_taps rk_cell_taps(int low, rk_real low_weight, rk_real high_weight, int size) {
    rk_taps taps = {rk_max(low, 0), rk_min(low + 1, size - 1), low < 0 ? 0 : low_weight,
                    low + 1 < size ? high_weight : 0};
    return taps;
}

RK_INLINE rk_taps rk_taps_around(rk_real position, int size) {
    rk_real low = RK_MATH(floor)(position);
    return rk_cell_taps((int)low, 1 - (position - low), position - low, size);
}

/* A bilinear sample at a position on the map. */
RK_INLINE rk_taps rk_taps_at(rk_rules rules, rk_real position, int size) {
    if (rules.border == RK_BORDER_CLAMP) {
        position = rk_min_real(rk_max_real(position, 0), (rk_real)(size - 1));
    }
    return rk_taps_around(position, size);
}

RK_INLINE rk_taps rk_pixel_taps(int pixel) {
    rk_taps taps = {pixel, pixel, 1, 0};
    return taps;
}

/* A RK_POINT sample on the map has one pixel if it lies on it, or is to take the nearest. */
RK_INLINE rk_taps rk_point_taps(rk_rules rules, rk_taps around) {
    if (rules.nearest) {
        return rk_pixel_taps(around.high_weight >= 0.5f ? around.high : around.low);
    }
    around.high = around.high_weight > 0 ? around.high : around.low;
    return around;
}

/* The part of cell k that an RK_INTEGRAL bin covers, from the cell's start. */
typedef struct {
    rk_real from, to;
    rk_real share; /* of the bin; all of a bin that is too narrow for its ends to differ */
} rk_cover;

RK_INLINE rk_cover rk_cover_of(rk_axis axis, int p, int k) {
    rk_real a = rk_bin_start(axis, p);
    rk_real b = a + axis.step;
    rk_cover cover = {rk_max_real(a - (rk_real)k, 0), rk_min_real(b - (rk_real)k, 1), 1};
    if (b > a) {
        cover.share = (rk_min_real(b, (rk_real)(k + 1)) - rk_max_real(a, (rk_real)k)) / (b - a);
    }
    return cover;
}

/* Sample k of a bin. */
RK_INLINE rk_taps rk_taps_of(rk_rules rules, rk_axis axis, rk_bin bin, int k) {
    if (axis.sampling == RK_GRID) {
        return rk_taps_at(rules, rk_grid_position(rules, axis, bin.index, k), axis.size);
    }
    if (axis.sampling == RK_POINT) {
        return rk_point_taps(rules, rk_taps_around(rk_point_position(axis, bin.index), axis.size));
    }
    if (axis.sampling == RK_INTEGRAL) {
        rk_cover cover = rk_cover_of(axis, bin.index, k);
        rk_real middle = (cover.from + cover.to) / 2;
        return rk_cell_taps(k, cover.share * (1 - middle), cover.share * middle, axis.size);
    }
    return rk_pixel_taps(k);
}

/* Under a maximum, the samples of a bin that are off the map count as one 0, and the first of
 * equals wins. These take an RK_GRID or RK_UNIT bin on the whole map. */
RK_INLINE bool rk_has_outside(rk_axis axis, rk_bin bin) {
    return bin.samples.first > 0 || bin.samples.end < axis.grid;
}

/* Whether that 0 comes before the bin's sample in row ky of plane kz. */
RK_INLINE bool rk_outside_is_first(rk_axis x, rk_bin x_bin, rk_axis y, rk_bin y_bin, rk_bin z_bin,
                                   int ky, int kz) {
    return x_bin.samples.first > 0 || y_bin.samples.first > 0 || z_bin.samples.first > 0 ||
           (x_bin.samples.end < x.grid && (ky > 0 || kz > 0)) ||
           (y_bin.samples.end < y.grid && kz > 0);
}

#endif
