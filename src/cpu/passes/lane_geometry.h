/* Geometry for RK_LANES samples at once. The compiler vectorises the geometry's own functions. */
#ifndef RK_CPU_PASSES_LANE_GEOMETRY_H
#define RK_CPU_PASSES_LANE_GEOMETRY_H

#include "cpu/kernels/pixels.h"
#include "geometry/rotation.h"

#define RK_FOR_LANES _Pragma("GCC unroll 1") for (int lane = 0; lane < RK_LANES; lane++)

/* Along one axis. */
typedef struct {
    vint low, high, is_on_map;
    vreal low_weight, high_weight;
} lane_samples;

typedef struct {
    rk_lane_int low[RK_LANES], high[RK_LANES], is_off_map[RK_LANES];
    rk_real low_weight[RK_LANES], high_weight[RK_LANES];
} sample_arrays;

RK_INLINE void set_lane(sample_arrays *all, int lane, rk_taps taps, int is_off_map) {
    all->low[lane] = taps.low;
    all->high[lane] = taps.high;
    all->is_off_map[lane] = is_off_map;
    all->low_weight[lane] = taps.low_weight;
    all->high_weight[lane] = taps.high_weight;
}

RK_INLINE lane_samples load_lane_samples(const sample_arrays *all) {
    return (lane_samples){(vint)vload(all->low), (vint)vload(all->high),
                          (vint)((vint)vload(all->is_off_map) == 0), vload(all->low_weight),
                          vload(all->high_weight)};
}

RK_INLINE vreal spaced_positions(int spacing, rk_axis axis, vint bins, vint samples) {
    const rk_rules rules = {.spacing = spacing};
    rk_lane_int p[RK_LANES];
    rk_lane_int k[RK_LANES];
    rk_real position[RK_LANES];
    vstore(p, (vreal)bins);
    vstore(k, (vreal)samples);
    RK_FOR_LANES { position[lane] = rk_grid_position(rules, axis, (int)p[lane], (int)k[lane]); }
    return vload(position);
}

RK_INLINE vreal grid_positions(const rk_rules *rules, rk_axis axis, vint bins, vint samples) {
    switch (__builtin_expect(rules->spacing, RK_SPACING_DIVIDED)) {
    case RK_SPACING_DIVIDED:
        return spaced_positions(RK_SPACING_DIVIDED, axis, bins, samples);
    case RK_SPACING_STEPPED:
        return spaced_positions(RK_SPACING_STEPPED, axis, bins, samples);
    case RK_SPACING_FUSED:
        return spaced_positions(RK_SPACING_FUSED, axis, bins, samples);
    default:
        return spaced_positions(RK_SPACING_FRACTIONAL, axis, bins, samples);
    }
}

RK_INLINE void turn_positions(rk_rotation rotation, vreal *x, vreal *y) {
    rk_real position[2][RK_LANES];
    vstore(position[RK_X], *x);
    vstore(position[RK_Y], *y);
    RK_FOR_LANES {
        rk_point point = rk_turn(rotation, position[RK_X][lane], position[RK_Y][lane]);
        position[RK_X][lane] = point.x;
        position[RK_Y][lane] = point.y;
    }
    *x = vload(position[RK_X]);
    *y = vload(position[RK_Y]);
}

/* Clamps by itself: within a lane's code, the compiler would follow each outcome separately. */
RK_INLINE lane_samples bordered_samples(int border, vreal positions, int size) {
    const rk_rules rules = {.border = border};
    rk_real position[RK_LANES];
    rk_real clamped[RK_LANES];
    sample_arrays all;
    vstore(position, positions);
    vstore(clamped,
           border == RK_BORDER_CLAMP ? vclamp(positions, 0, (rk_real)(size - 1)) : positions);
    RK_FOR_LANES {
        set_lane(&all, lane, rk_taps_around(clamped[lane], size),
                 (int)rk_is_before(position[lane], rk_span_of(0, size)) |
                     (int)rk_is_after(rules, position[lane], rk_span_of(0, size)));
    }
    return load_lane_samples(&all);
}

RK_INLINE lane_samples samples_at(const rk_rules *rules, vreal positions, int size) {
    return __builtin_expect(rules->border == RK_BORDER_CLAMP, 1)
               ? bordered_samples(RK_BORDER_CLAMP, positions, size)
               : bordered_samples(RK_BORDER_ZERO, positions, size);
}

RK_INLINE lane_samples point_samples_by(int nearest, rk_axis axis, vint bins) {
    const rk_rules rules = {.nearest = nearest};
    rk_lane_int p[RK_LANES];
    rk_real position[RK_LANES];
    rk_real clamped[RK_LANES];
    sample_arrays all;
    vstore(p, (vreal)bins);
    RK_FOR_LANES { position[lane] = rk_point_position(axis, (int)p[lane]); }
    vstore(clamped, vclamp(vload(position), 0, (rk_real)(axis.size - 1)));
    RK_FOR_LANES {
        set_lane(&all, lane, rk_point_taps(rules, rk_taps_around(clamped[lane], axis.size)),
                 rk_point_touches(position[lane], rk_span_of(0, axis.size), axis.size) ^ 1);
    }
    return load_lane_samples(&all);
}

RK_INLINE lane_samples point_samples(const rk_rules *rules, rk_axis axis, vint bins) {
    return rules->nearest ? point_samples_by(1, axis, bins) : point_samples_by(0, axis, bins);
}

/* Of an upright RK_GRID or RK_POINT axis. */
RK_INLINE lane_samples axis_samples(const rk_rules *rules, rk_axis axis, vint bins, vint samples) {
    return rules->sampling == RK_POINT
               ? point_samples(rules, axis, bins)
               : samples_at(rules, grid_positions(rules, axis, bins, samples), axis.size);
}

#endif
