/* Bins taken sample by sample, with no table: rotated boxes, the max modes of RoIAlign, and bins
 * too long for a table. */
#ifndef RK_GPU_KERNELS_SAMPLES_H
#define RK_GPU_KERNELS_SAMPLES_H

#include "gpu/kernels/boxes.h"

typedef struct {
    rk_taps x, y, z;
} rk_sample;

/* Walks, in row-major order, the samples of a bin that can have a tap in a region. */
typedef struct {
    rk_bin x, y, z;
    rk_area area;
    rk_triple k;
    rk_real ty; /* rotated: where the row lies in the box */
    rk_sample sample;
} rk_walk;

/* Sample i of a bin, counting in the direction in which pixels ascend. */
RK_DEVICE int rk_ascending_sample(rk_axis axis, rk_bin bin, int i) {
    return axis.step < 0 ? bin.samples.end - 1 - i : bin.samples.first + i;
}

RK_DEVICE rk_region rk_whole_map(const rk_frame *frame) {
    rk_region region = {{0, frame->x.size}, {0, frame->y.size}, {0, frame->z.size}};
    return region;
}

RK_DEVICE rk_walk rk_walk_of(rk_rules rules, const rk_frame *frame, rk_triple bin,
                             rk_region region) {
    rk_walk walk = {
        {bin.x, {0, 0}, 1}, {bin.y, {0, 0}, 1}, {bin.z, {0, 1}, 1}, {region.x, region.y}};
    if (rules.rotated) {
        walk.x.weight = rk_rotated_weight(frame->x, frame->y);
        walk.y.samples = rk_rotated_rows(rules, frame->rotation, frame->y, bin.y, walk.area);
    } else {
        walk.x = rk_bin_of(rules, frame->x, bin.x, region.x);
        walk.y = rk_bin_of(rules, frame->y, bin.y, region.y);
        walk.z = rk_bin_of(rules, frame->z, bin.z, region.z);
    }
    /* Start at the end of the row before the first, or of the last row if there are no samples. */
    bool is_empty = rk_is_empty(walk.y.samples) || (!rules.rotated && rk_is_empty(walk.x.samples));
    walk.k.x = walk.x.samples.end - 1;
    walk.k.y = walk.y.samples.end - 1;
    walk.k.z = is_empty ? walk.z.samples.end : walk.z.samples.first - 1;
    return walk;
}

RK_DEVICE rk_real rk_walk_weight(const rk_walk *walk) {
    return walk->z.weight * walk->y.weight * walk->x.weight;
}

RK_DEVICE bool rk_next_row(rk_rules rules, const rk_frame *frame, rk_walk *walk) {
    if (++walk->k.y >= walk->y.samples.end) {
        if (++walk->k.z >= walk->z.samples.end) {
            return false;
        }
        walk->k.y = walk->y.samples.first;
        walk->sample.z = rk_taps_of(rules, frame->z, walk->z, walk->k.z);
    }
    if (rules.rotated) {
        walk->ty = rk_grid_position(rules, frame->y, walk->y.index, walk->k.y);
        walk->x.samples = rk_rotated_columns(rules, frame->rotation, frame->x, walk->x.index,
                                             walk->ty, walk->area);
    } else {
        walk->sample.y = rk_taps_of(rules, frame->y, walk->y, walk->k.y);
    }
    walk->k.x = walk->x.samples.first - 1;
    return true;
}

RK_DEVICE bool rk_next_sample(rk_rules rules, const rk_frame *frame, rk_walk *walk) {
    for (;;) {
        while (++walk->k.x >= walk->x.samples.end) {
            if (!rk_next_row(rules, frame, walk)) {
                return false;
            }
        }
        if (!rules.rotated) {
            walk->sample.x = rk_taps_of(rules, frame->x, walk->x, walk->k.x);
            return true;
        }
        rk_real tx = rk_grid_position(rules, frame->x, walk->x.index, walk->k.x);
        rk_point point = rk_turn(frame->rotation, tx, walk->ty);
        if (rk_touches(rules, point, walk->area)) {
            walk->sample.x = rk_taps_at(rules, point.x, frame->x.size);
            walk->sample.y = rk_taps_at(rules, point.y, frame->y.size);
            return true;
        }
    }
}

/* Tap i of a sample, with bit 0 of i for x, bit 1 for y and bit 2 for z. */
RK_DEVICE rk_triple rk_tap_pixel(rk_sample sample, int i) {
    rk_triple pixel = {i & 1 ? sample.x.high : sample.x.low, i & 2 ? sample.y.high : sample.y.low,
                       i & 4 ? sample.z.high : sample.z.low};
    return pixel;
}

RK_DEVICE rk_real rk_tap_weight(rk_sample sample, int i) {
    return (i & 4 ? sample.z.high_weight : sample.z.low_weight) *
           (i & 2 ? sample.y.high_weight : sample.y.low_weight) *
           (i & 1 ? sample.x.high_weight : sample.x.low_weight);
}

RK_DEVICE int rk_tap_count(rk_rules rules) { return rules.dims == 3 ? 8 : 4; }

RK_DEVICE rk_int64 rk_tap_offset(const rk_reader *reader, rk_sample sample, int i) {
    rk_triple pixel = rk_tap_pixel(sample, i);
    return (rk_u32)pixel.z * reader->stride[RK_Z] + (rk_u32)pixel.y * reader->stride[RK_Y] +
           (rk_u32)pixel.x * reader->stride[RK_X];
}

/* Taps of weight 0 are not read. */
RK_DEVICE rk_values rk_add_sample(rk_rules rules, RK_SOURCE source, const rk_reader *reader,
                                  rk_sample sample, rk_values value) {
    RK_NO_UNROLL
    for (int plane = 0; plane < rk_tap_count(rules); plane += 4) {
        rk_raw raw[4];
        RK_UNROLL
        for (int i = 0; i < 4; i++) {
            raw[i] = rk_no_raw();
            if (rk_tap_weight(sample, plane | i) != 0) {
                raw[i] = rk_fetch(source, reader, rk_tap_offset(reader, sample, plane | i));
            }
        }
        RK_UNROLL
        for (int i = 0; i < 4; i++) {
            value =
                rk_add_scaled(value, rk_tap_weight(sample, plane | i), rk_decode(reader, raw[i]));
        }
    }
    return value;
}

/* Gives false if the bin has no sample on the map. */
RK_DEVICE bool rk_average(rk_rules rules, const rk_frame *frame, rk_triple bin, RK_SOURCE source,
                          const rk_reader *reader, rk_values *average) {
    rk_walk walk = rk_walk_of(rules, frame, bin, rk_whole_map(frame));
    rk_values sum = rk_splat(0);
    rk_int64 count = 0;
    *average = rk_splat(0);
    while (rk_next_sample(rules, frame, &walk)) {
        sum = rk_add_sample(rules, source, reader, walk.sample, sum);
        /* One running sum of millions of samples would lose their low bits. */
        if (++count % 1024 == 0) {
            *average = rk_add_scaled(*average, rk_walk_weight(&walk), sum);
            sum = rk_splat(0);
        }
    }
    *average = rk_add_scaled(*average, rk_walk_weight(&walk), sum);
    return count > 0;
}

/* Whether a value displaces the best so far, which starts as NaN. */
RK_DEVICE bool rk_beats(rk_real value, rk_real best) { return !(value <= best) && !isnan(value); }

/* What a maximum compares: a sample or, under RK_TAP_MAX, one of its taps. */
RK_DEVICE rk_values rk_candidate(rk_rules rules, RK_SOURCE source, const rk_reader *reader,
                                 rk_sample sample, int tap) {
    if (rules.reduce != RK_TAP_MAX) {
        return rk_add_sample(rules, source, reader, sample, rk_splat(0));
    }
    rk_raw raw = rk_fetch(source, reader, rk_tap_offset(reader, sample, tap));
    return rk_add_scaled(rk_splat(0), rk_tap_weight(sample, tap), rk_decode(reader, raw));
}

/* What gave the maximum of a reader's first channel. */
typedef struct {
    bool is_sample; /* not a 0 from off the map or from the convention */
    int tap;        /* RK_TAP_MAX: which of the sample's */
    rk_triple k;
    rk_sample sample;
} rk_winner;

RK_DEVICE rk_values rk_maximum(rk_rules rules, const rk_frame *frame, rk_triple bin,
                               RK_SOURCE source, const rk_reader *reader, rk_winner *winner) {
    rk_walk walk = rk_walk_of(rules, frame, bin, rk_whole_map(frame));
    rk_values best = rk_splat(rules.reduce == RK_MAX_AND_ZERO ? 0 : NAN);
    bool has_samples = false;
    winner->is_sample = false;
    while (rk_next_sample(rules, frame, &walk)) {
        RK_NO_UNROLL
        for (int tap = 0; tap < (rules.reduce == RK_TAP_MAX ? 4 : 1); tap++) {
            rk_values value = rk_candidate(rules, source, reader, walk.sample, tap);
            if (rk_beats(value.at[0], best.at[0])) {
                rk_winner leader = {true, tap, walk.k, walk.sample};
                *winner = leader;
            }
            RK_UNROLL
            for (int j = 0; j < RK_MAX_WIDTH; j++) {
                best.at[j] = rk_beats(value.at[j], best.at[j]) ? value.at[j] : best.at[j];
            }
            has_samples = true;
        }
    }
    if (!has_samples || rk_has_outside(frame->x, walk.x) || rk_has_outside(frame->y, walk.y) ||
        rk_has_outside(frame->z, walk.z)) {
        if (winner->is_sample && !(best.at[0] > 0)) {
            winner->is_sample =
                best.at[0] == 0 && !rk_outside_is_first(frame->x, walk.x, frame->y, walk.y, walk.z,
                                                        winner->k.y, winner->k.z);
        }
        RK_UNROLL
        for (int j = 0; j < RK_MAX_WIDTH; j++) {
            best.at[j] = best.at[j] > 0 ? best.at[j] : 0;
        }
    }
    return best;
}

#endif
