/* One axis of one box, cut into bins: where each convention puts them on the map. */
#ifndef RK_GEOMETRY_AXIS_H
#define RK_GEOMETRY_AXIS_H

#include "geometry/box.h"

typedef struct {
    int sampling;
    int size; /* pixels that may be read */
    int bins;
    int grid;      /* RK_GRID: samples in a bin, 0 or more. RK_POINT: 1 */
    rk_real start; /* where bin 0 begins; for a rotated box, from its centre */
    rk_real step;  /* the size of a bin; negative in an inverted box */
    rk_real scale; /* pixels per unit of a coordinate */
    rk_real last;  /* RK_POINT: the position of the last bin's sample */
    int origin;    /* RK_RANGE: the rounded corner */
    int length;    /* RK_RANGE: the rounded side; 0 for a box with no pixels */
    bool grown;    /* RK_GRID: min_size has replaced the box's side */
} rk_axis;

RK_INLINE rk_axis rk_grid_axis(rk_rules rules, rk_axis axis, rk_ends ends, int ratio) {
    rk_real u1 = (ends.c1 + rules.shift_before) * axis.scale + rules.shift_after;
    rk_real u2 = (ends.c2 + rules.shift_before) * axis.scale + rules.shift_after;
    rk_real side = rules.rotated ? ends.c2 * axis.scale : u2 - u1;
    axis.grown = side < rules.min_size;
    side = axis.grown ? rules.min_size : side;
    axis.start = rules.rotated ? -side / 2 : u1;
    axis.step = side / (rk_real)axis.bins;
    axis.grid = ratio > 0 ? ratio : rk_max(rk_ceil(axis.step), 0);
    return axis;
}

RK_INLINE int rk_round_corner(rk_rules rules, rk_real corner) {
    return rules.round_half_up ? rk_floor(corner + 0.5f) : rk_round(corner);
}

RK_INLINE rk_axis rk_range_axis(rk_rules rules, rk_axis axis, rk_ends ends) {
    axis.size -= rules.skip_last;
    if (rules.edges == RK_EDGES_FREE) {
        axis.start = ends.c1 * axis.scale;
        rk_real side = (ends.c2 + (rk_real)rules.inclusive_end) * axis.scale - axis.start;
        axis.length = side > 0;
        axis.step = side / (rk_real)axis.bins;
        return axis;
    }
    axis.origin = rk_round_corner(rules, ends.c1 * axis.scale);
    int far = rk_round_corner(rules, ends.c2 * axis.scale) + rules.inclusive_end;
    axis.length = rk_max(far - axis.origin, 1);
    axis.step = (rk_real)axis.length / (rk_real)axis.bins;
    return axis;
}

RK_INLINE rk_axis rk_point_axis(rk_rules rules, rk_axis axis, rk_ends ends) {
    axis.scale = (rk_real)(axis.size - 1);
    if (axis.bins == 1) {
        axis.start = 0.5f * (ends.c1 + ends.c2) * axis.scale;
        axis.last = axis.start;
        return axis;
    }
    rk_real gaps = (rk_real)(axis.bins - 1);
    axis.start = ends.c1 * axis.scale;
    axis.step = ((ends.c2 - ends.c1) * axis.scale) / gaps;
    axis.last = rules.pin_last ? ends.c2 * axis.scale : axis.start + gaps * axis.step;
    return axis;
}

/* Axis `which` of a sound box, with `bins` bins on a map `size` pixels long. */
RK_INLINE rk_axis rk_axis_of(rk_rules rules, rk_box box, int which, rk_real scale, int size,
                             int bins) {
    rk_axis axis = {rules.sampling, size, bins, 1, 0, 0, scale, 0, 0, 0, false};
    if (which >= rules.dims) {
        axis.sampling = RK_UNIT;
        return axis;
    }
    rk_ends ends = rk_ends_of(rules, box, which);
    if (rules.sampling == RK_GRID) {
        int ratio = which == RK_X ? rules.ratio[RK_X]
                                  : (which == RK_Y ? rules.ratio[RK_Y] : rules.ratio[RK_Z]);
        return rk_grid_axis(rules, axis, ends, ratio);
    }
    if (rules.sampling == RK_RANGE) {
        return rk_range_axis(rules, axis, ends);
    }
    if (rules.sampling == RK_POINT) {
        return rk_point_axis(rules, axis, ends);
    }
    axis.start = ends.c1 * scale;
    axis.step = rk_max_real(ends.c2 * scale - axis.start, 0) / (rk_real)bins;
    return axis;
}

RK_INLINE rk_real rk_bin_start(rk_axis axis, int p) { return axis.start + (rk_real)p * axis.step; }

/* RK_GRID: where sample k of bin p lies. Monotonic in k and in p, rounding included. */
RK_INLINE rk_real rk_grid_position(rk_rules rules, rk_axis axis, int p, int k) {
    rk_real middle = (rk_real)k + 0.5f;
    rk_real grid = (rk_real)axis.grid;
    switch (rules.spacing) {
    case RK_SPACING_DIVIDED:
        return rk_bin_start(axis, p) + (middle * axis.step) / grid;
    case RK_SPACING_STEPPED:
        return rk_bin_start(axis, p) + middle * (axis.step / grid);
    case RK_SPACING_FUSED:
        return RK_MATH(fma)(middle, axis.step / grid, rk_bin_start(axis, p));
    default:
        return axis.start + axis.step * ((rk_real)p + (1 / grid) * middle);
    }
}

/* RK_POINT: where the sample of bin p lies. */
RK_INLINE rk_real rk_point_position(rk_axis axis, int p) {
    return p == axis.bins - 1 ? axis.last : rk_bin_start(axis, p);
}

/* RK_RANGE: the pixels of bin p that are on the map. */
RK_INLINE rk_span rk_bin_pixels(rk_rules rules, rk_axis axis, int p) {
    rk_span span;
    if (rules.edges == RK_EDGES_EXACT) {
        span.first = (int)((rk_int64)p * axis.length / axis.bins);
        span.end = (int)(((rk_int64)(p + 1) * axis.length + axis.bins - 1) / axis.bins);
    } else if (rules.edges == RK_EDGES_ACCUMULATED) {
        rk_real edge = 0;
        for (int i = 0; i < p; i++) {
            edge += axis.step;
        }
        span = rk_span_of(rk_floor(edge), rk_ceil(edge + axis.step));
    } else {
        span = rk_span_of(rk_floor(rk_bin_start(axis, p)), rk_ceil(rk_bin_start(axis, p + 1)));
    }
    int size = axis.length > 0 ? axis.size : 0;
    return rk_span_of(rk_clamp(axis.origin + span.first, 0, size),
                      rk_clamp(axis.origin + span.end, 0, size));
}

/* The pixels that samples between two positions can read, if only with a weight of 0. */
RK_INLINE rk_span rk_pixels_between(rk_real a, rk_real b, int size) {
    rk_real low = rk_min_real(a, b);
    rk_real high = rk_max_real(a, b);
    if (high < -1 || low > (rk_real)size) {
        return rk_span_of(0, 0);
    }
    return rk_span_of(rk_clamp(rk_floor(low), 0, size - 1),
                      rk_min(rk_max(rk_floor(high), 0) + 2, size));
}

/* A span that holds every pixel that some bins of an unrotated box read. */
RK_INLINE rk_span rk_reach(rk_rules rules, rk_axis axis, rk_span bins) {
    int last = bins.end - 1;
    switch (axis.sampling) {
    case RK_GRID:
        return axis.grid == 0
                   ? rk_span_of(0, 0)
                   : rk_pixels_between(rk_grid_position(rules, axis, bins.first, 0),
                                       rk_grid_position(rules, axis, last, axis.grid - 1),
                                       axis.size);
    case RK_RANGE:
        return rk_span_of(rk_bin_pixels(rules, axis, bins.first).first,
                          rk_bin_pixels(rules, axis, last).end);
    case RK_POINT: {
        /* A pinned last sample can fall on either side of its even place. */
        rk_real from = rk_bin_start(axis, bins.first);
        rk_real to = rk_bin_start(axis, last);
        rk_real pinned = rk_point_position(axis, last);
        return rk_pixels_between(rk_min_real(rk_min_real(from, to), pinned),
                                 rk_max_real(rk_max_real(from, to), pinned), axis.size);
    }
    case RK_INTEGRAL:
        return rk_pixels_between(rk_bin_start(axis, bins.first),
                                 rk_bin_start(axis, last) + axis.step, axis.size);
    default:
        return rk_span_of(0, 1);
    }
}

#endif
