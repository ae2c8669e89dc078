/* Geometry for RK_LANES samples at once. The compiler vectorises the geometry's own functions. */
#ifndef RK_CPU_PASSES_LANE_GEOMETRY_H
#define RK_CPU_PASSES_LANE_GEOMETRY_H

#include "cpu/kernels/pixels.h"
#include "geometry/rotation.h"

/* What RK_FOR_LANES has just written. With int beside float64 the compiler takes half a vector at a
 * time, and one load of both halves would wait for them to reach the cache. */
RK_INLINE vreal lanes_written(const void *array) {
#if defined(RK_FLOAT64) && RK_LANES == 4
    typedef rk_real half __attribute__((vector_size(RK_VECTOR_BYTES / 2), may_alias, aligned(8)));
    const half low = *(const half *)array;
    const half high = *((const half *)array + 1);
    return (vreal){low[0], low[1], high[0], high[1]};
#else
    return vload(array);
#endif
}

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
    return (lane_samples){(vint)lanes_written(all->low), (vint)lanes_written(all->high),
                          (vint)((vint)lanes_written(all->is_off_map) == 0),
                          lanes_written(all->low_weight), lanes_written(all->high_weight)};
}

/* What differs where each lane has a box of its own. */
typedef struct {
    rk_real start[RK_LANES], step[RK_LANES], last[RK_LANES];
    rk_lane_int grid[RK_LANES], origin[RK_LANES], length[RK_LANES];
} lane_axes;

/* `own` is NULL where all lanes have one box. */
RK_INLINE rk_axis axis_in_lane(rk_axis axis, const lane_axes *own, int lane) {
    if (own != NULL) {
        axis.start = own->start[lane];
        axis.step = own->step[lane];
        axis.last = own->last[lane];
        axis.grid = (int)own->grid[lane];
        axis.origin = (int)own->origin[lane];
        axis.length = (int)own->length[lane];
    }
    return axis;
}

RK_INLINE vreal spaced_positions(int spacing, rk_axis axis, const lane_axes *own, vint bins,
                                 vint samples) {
    const rk_rules rules = {.spacing = spacing};
    rk_lane_int p[RK_LANES];
    rk_lane_int k[RK_LANES];
    rk_real position[RK_LANES];
    vstore(p, (vreal)bins);
    vstore(k, (vreal)samples);
    RK_FOR_LANES {
        position[lane] =
            rk_grid_position(rules, axis_in_lane(axis, own, lane), (int)p[lane], (int)k[lane]);
    }
    return lanes_written(position);
}

RK_INLINE vreal grid_positions(const rk_rules *rules, rk_axis axis, const lane_axes *own, vint bins,
                               vint samples) {
    switch (__builtin_expect(rules->spacing, RK_SPACING_DIVIDED)) {
    case RK_SPACING_DIVIDED:
        return spaced_positions(RK_SPACING_DIVIDED, axis, own, bins, samples);
    case RK_SPACING_STEPPED:
        return spaced_positions(RK_SPACING_STEPPED, axis, own, bins, samples);
    case RK_SPACING_FUSED:
        return spaced_positions(RK_SPACING_FUSED, axis, own, bins, samples);
    default:
        return spaced_positions(RK_SPACING_FRACTIONAL, axis, own, bins, samples);
    }
}

typedef struct {
    vreal centre[2], cosine, sine;
} lane_rotations;

RK_INLINE void turn_positions(lane_rotations rotations, vreal *x, vreal *y) {
    rk_real by[4][RK_LANES];
    vstore(by[0], rotations.centre[RK_X]);
    vstore(by[1], rotations.centre[RK_Y]);
    vstore(by[2], rotations.cosine);
    vstore(by[3], rotations.sine);
    rk_real position[2][RK_LANES];
    vstore(position[RK_X], *x);
    vstore(position[RK_Y], *y);
    RK_FOR_LANES {
        rk_rotation rotation = {{by[0][lane], by[1][lane]}, by[2][lane], by[3][lane]};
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

RK_INLINE vreal point_positions(rk_axis axis, const lane_axes *own, vint bins) {
    rk_lane_int p[RK_LANES];
    rk_real position[RK_LANES];
    vstore(p, (vreal)bins);
    RK_FOR_LANES {
        position[lane] = rk_point_position(axis_in_lane(axis, own, lane), (int)p[lane]);
    }
    return lanes_written(position);
}

RK_INLINE lane_samples point_samples(int nearest, vreal positions, int size) {
    const rk_rules rules = {.nearest = nearest};
    rk_real position[RK_LANES];
    rk_real clamped[RK_LANES];
    sample_arrays all;
    vstore(position, positions);
    vstore(clamped, vclamp(positions, 0, (rk_real)(size - 1)));
    RK_FOR_LANES {
        set_lane(&all, lane, rk_point_taps(rules, rk_taps_around(clamped[lane], size)),
                 rk_point_touches(position[lane], rk_span_of(0, size), size) ^ 1);
    }
    return load_lane_samples(&all);
}

/* These two take RK_GRID or RK_POINT. */
RK_INLINE vreal axis_positions(const rk_rules *rules, rk_axis axis, const lane_axes *own, vint bins,
                               vint samples) {
    return rules->sampling == RK_POINT ? point_positions(axis, own, bins)
                                       : grid_positions(rules, axis, own, bins, samples);
}

RK_INLINE lane_samples samples_at(const rk_rules *rules, vreal positions, int size) {
    if (rules->sampling == RK_POINT) {
        return rules->nearest ? point_samples(1, positions, size)
                              : point_samples(0, positions, size);
    }
    return __builtin_expect(rules->border == RK_BORDER_CLAMP, 1)
               ? bordered_samples(RK_BORDER_CLAMP, positions, size)
               : bordered_samples(RK_BORDER_ZERO, positions, size);
}

/* Of an upright axis. */
RK_INLINE lane_samples axis_samples(const rk_rules *rules, rk_axis axis, vint bins, vint samples) {
    return samples_at(rules, axis_positions(rules, axis, NULL, bins, samples), axis.size);
}

#endif
