/* Rotated boxes. Their axes place samples about the box's centre; this turns those onto the map. */
#ifndef RK_GEOMETRY_ROTATION_H
#define RK_GEOMETRY_ROTATION_H

#include "geometry/taps.h"

typedef struct {
    rk_real x, y;
} rk_point;

typedef struct {
    rk_point centre;
    rk_real cosine, sine;
} rk_rotation;

/* A rectangle of pixels. */
typedef struct {
    rk_span x, y;
} rk_area;

RK_INLINE rk_real rk_radians(rk_real degrees) {
#if defined(RK_FLOAT64)
    return degrees * 3.14159265358979323846 / 180;
#else
    /* detectron2 multiplies in double, which a device may lack: pi / 180 as a sum of two floats. */
    return RK_MATH(fma)(degrees, 0.0174532924f, degrees * 1.35199602e-10f);
#endif
}

RK_INLINE rk_rotation rk_rotation_of(rk_rules rules, rk_box box, rk_axis x, rk_axis y) {
    rk_real angle = rules.degrees ? rk_radians(box.at[RK_ANGLE]) : box.at[RK_ANGLE];
    angle = rules.clockwise ? -angle : angle;
    /* Float sines differ from one library to the next; double ones all but always round alike. */
    rk_rotation rotation = {{(box.at[0] + rules.shift_before) * x.scale + rules.shift_after,
                             (box.at[1] + rules.shift_before) * y.scale + rules.shift_after},
                            (rk_real)cos((rk_number)angle),
                            (rk_real)sin((rk_number)angle)};
    return rotation;
}

/* The map position of a sample at rk_grid_position tx and ty. Monotonic in each. */
RK_INLINE rk_point rk_turn(rk_rotation rotation, rk_real tx, rk_real ty) {
    rk_point point = {(ty * rotation.sine + tx * rotation.cosine) + rotation.centre.x,
                      (ty * rotation.cosine - tx * rotation.sine) + rotation.centre.y};
    return point;
}

/* Whether a sample can have a tap in `area`; given the whole map, whether it is on the map. Then
 * rk_taps_at gives its taps along each axis. */
RK_INLINE bool rk_touches(rk_rules rules, rk_point point, rk_area area) {
    return !rk_is_before(point.x, area.x) && !rk_is_after(rules, point.x, area.x) &&
           !rk_is_before(point.y, area.y) && !rk_is_after(rules, point.y, area.y);
}

/* The weight of each sample in a bin's average. */
RK_INLINE rk_real rk_rotated_weight(rk_axis x, rk_axis y) {
    return 1 / rk_max_real((rk_real)x.grid * (rk_real)y.grid, 1);
}

/* An area that holds every pixel that some bins read. */
RK_INLINE rk_area rk_rotated_reach(rk_rules rules, rk_rotation rotation, rk_axis x, rk_span x_bins,
                                   rk_axis y, rk_span y_bins) {
    rk_area area = {{0, 0}, {0, 0}};
    if (x.grid == 0 || y.grid == 0) {
        return area;
    }
    rk_real left = rk_grid_position(rules, x, x_bins.first, 0);
    rk_real right = rk_grid_position(rules, x, x_bins.end - 1, x.grid - 1);
    rk_real top = rk_grid_position(rules, y, y_bins.first, 0);
    rk_real bottom = rk_grid_position(rules, y, y_bins.end - 1, y.grid - 1);
    rk_point low = rk_turn(rotation, left, top);
    rk_point high = low;
    for (int corner = 1; corner < 4; corner++) {
        rk_point point = rk_turn(rotation, corner & 1 ? right : left, corner & 2 ? bottom : top);
        low.x = rk_min_real(low.x, point.x);
        low.y = rk_min_real(low.y, point.y);
        high.x = rk_max_real(high.x, point.x);
        high.y = rk_max_real(high.y, point.y);
    }
    area.x = rk_pixels_between(low.x, high.x, x.size);
    area.y = rk_pixels_between(low.y, high.y, y.size);
    return area;
}

/* Up to this many samples, testing each costs less than finding their range. */
enum { RK_SHORT_GRID = 8 };

/* The rows of samples of bin p that can touch `area`. */
RK_INLINE rk_span rk_rotated_rows(rk_rules rules, rk_rotation rotation, rk_axis y, int p,
                                  rk_area area) {
    if (y.grid <= RK_SHORT_GRID) {
        return rk_span_of(0, y.grid);
    }
    /* Project the area onto the box's own y axis, with a margin for rounding in rk_turn. */
    rk_real half_width = (rk_real)(area.x.end - area.x.first + 1) / 2;
    rk_real half_height = (rk_real)(area.y.end - area.y.first + 1) / 2;
    rk_real dx = (rk_real)(area.x.first - 1) + half_width - rotation.centre.x;
    rk_real dy = (rk_real)(area.y.first - 1) + half_height - rotation.centre.y;
    rk_real middle = dx * rotation.sine + dy * rotation.cosine;
    rk_real magnitude = RK_MATH(fabs)(dx) + RK_MATH(fabs)(dy) + (rk_real)(area.x.end + area.y.end);
    rk_real radius = half_width * RK_MATH(fabs)(rotation.sine) +
                     half_height * RK_MATH(fabs)(rotation.cosine) + magnitude * 2e-6f + 1;
    return rk_grid_samples(rules, y, p,
                           rk_span_of(rk_floor(middle - radius), rk_ceil(middle + radius)));
}

/* The first sample of bin q, in the row at ty, whose progress towards `area` is at least
 * `progress`: along both axes for 0, along either for 1. */
RK_INLINE int rk_bisect_row(rk_rules rules, rk_rotation rotation, rk_axis x, int q, rk_real ty,
                            rk_area area, int progress) {
    bool x_descends = (rotation.cosine < 0) != (x.step < 0);
    bool y_descends = (rotation.sine > 0) != (x.step < 0);
    rk_span left = rk_span_of(0, x.grid);
    while (!rk_is_empty(left)) {
        int k = left.first + (left.end - left.first) / 2;
        rk_point point = rk_turn(rotation, rk_grid_position(rules, x, q, k), ty);
        int along_x = rk_progress(rules, point.x, x_descends, area.x);
        int along_y = rk_progress(rules, point.y, y_descends, area.y);
        int reached = progress == 0 ? rk_min(along_x, along_y) : rk_max(along_x, along_y);
        left = reached >= progress ? rk_span_of(left.first, k) : rk_span_of(k + 1, left.end);
    }
    return left.first;
}

/* The samples of bin q, in the row at ty, that can touch `area`. Each still needs rk_touches. */
RK_INLINE rk_span rk_rotated_columns(rk_rules rules, rk_rotation rotation, rk_axis x, int q,
                                     rk_real ty, rk_area area) {
    if (x.grid <= RK_SHORT_GRID) {
        return rk_span_of(0, x.grid);
    }
    return rk_span_of(rk_bisect_row(rules, rotation, x, q, ty, area, 0),
                      rk_bisect_row(rules, rotation, x, q, ty, area, 1));
}

#endif
