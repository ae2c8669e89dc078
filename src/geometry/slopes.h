/* Box gradients. A patch is linear in one axis' tap weights, so its derivative by a coordinate is
 * the forward pass with that axis' weights replaced by their derivatives. */
#ifndef RK_GEOMETRY_SLOPES_H
#define RK_GEOMETRY_SLOPES_H

#include "geometry/taps.h"

/* How fast a point moves with c1 (end 0) or c2 (end 1), if it lies `fraction` along the box. */
RK_INLINE rk_real rk_speed(rk_axis axis, rk_real fraction, int end) {
    rk_real pull = axis.grown ? 0 : fraction;
    return axis.scale * (end == 0 ? 1 - pull : pull);
}

RK_INLINE rk_taps rk_integral_slopes(rk_axis axis, int p, int k, int end) {
    rk_cover cover = rk_cover_of(axis, p, k);
    rk_real a = rk_bin_start(axis, p);
    rk_real b = a + axis.step;
    rk_real a_speed = rk_speed(axis, (rk_real)p / (rk_real)axis.bins, end);
    rk_real b_speed = rk_speed(axis, (rk_real)(p + 1) / (rk_real)axis.bins, end);
    bool holds_a = a >= (rk_real)k;
    bool holds_b = b <= (rk_real)(k + 1);
    if (holds_a && holds_b) {
        /* The mean is the value at the middle; the general form below would cancel. */
        rk_real speed = (a_speed + b_speed) / 2;
        return rk_cell_taps(k, -speed, speed, axis.size);
    }
    /* The mean gains the value at b, loses that at a, and is diluted as the bin widens. */
    rk_real middle = (cover.from + cover.to) / 2;
    rk_real dilution = (a_speed - b_speed) * cover.share;
    rk_real gain = holds_b ? b_speed : 0;
    rk_real loss = holds_a ? a_speed : 0;
    rk_real low = dilution * (1 - middle) + gain * (1 - cover.to) - loss * (1 - cover.from);
    rk_real high = dilution * middle + gain * cover.to - loss * cover.from;
    return rk_cell_taps(k, low / (b - a), high / (b - a), axis.size);
}

/* The derivative of rk_taps_of by the axis' c1 (end 0) or c2 (end 1). Exactly on a pixel, RoIAlign
 * takes the slope to the right, and a crop takes 0 as TensorFlow does. */
RK_INLINE rk_taps rk_slopes_of(rk_rules rules, rk_axis axis, rk_bin bin, int k, int end) {
    if (axis.sampling == RK_INTEGRAL) {
        return rk_integral_slopes(axis, bin.index, k, end);
    }
    rk_taps taps = rk_taps_of(rules, axis, bin, k);
    if (axis.sampling == RK_POINT) {
        rk_real fraction = axis.bins > 1 ? (rk_real)bin.index / (rk_real)(axis.bins - 1) : 0.5f;
        taps.high_weight = taps.high > taps.low ? rk_speed(axis, fraction, end) : 0;
        taps.low_weight = -taps.high_weight;
        return taps;
    }
    rk_real within = ((rk_real)k + 0.5f) / (rk_real)axis.grid;
    rk_real speed = rk_speed(axis, ((rk_real)bin.index + within) / (rk_real)axis.bins, end);
    rk_real position = rk_grid_position(rules, axis, bin.index, k);
    if (rules.border == RK_BORDER_ZERO) {
        return rk_cell_taps(rk_floor(position), -speed, speed, axis.size);
    }
    taps.high_weight = position >= 0 && taps.high > taps.low ? speed : 0;
    taps.low_weight = -taps.high_weight;
    return taps;
}

#endif
