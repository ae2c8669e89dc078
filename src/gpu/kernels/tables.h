/* What a block of the forward pass knows of its box, in shared memory: a head, then a table with a
 * row for each of the tile's bins along x, then y, then z, and then the rows' taps. */
#ifndef RK_GPU_KERNELS_TABLES_H
#define RK_GPU_KERNELS_TABLES_H

#include "gpu/kernels/samples.h"

/* How a bin is found. */
enum {
    RK_BY_TAPS,   /* a weighted sum over the table's taps */
    RK_BY_BLENDS, /* the same in two steps; see rk_blend_rows */
    RK_BY_WINDOW, /* the largest pixel in the table's spans */
    /* These walk the samples, and have no table. */
    RK_BY_SAMPLES,
    RK_BY_ROTATION,
    RK_BY_MAXIMUM,
    RK_BY_TANGENT
};

RK_DEVICE bool rk_has_table(int method) { return method <= RK_BY_WINDOW; }
RK_DEVICE bool rk_has_taps(int method) { return method <= RK_BY_BLENDS; }

RK_DEVICE rk_rules rk_rules_for(const rk_call *call, int method) {
    return method == RK_BY_ROTATION ? rk_rotated_rules(call->rules) : rk_upright_rules(call->rules);
}

typedef struct {
    rk_int64 offset;
    rk_real weight;
    int pixel;
} __attribute__((aligned(16))) rk_tap;

typedef struct {
    rk_layout map; /* at the box's image */
    rk_frame frame;
    int state, slot, image, row, first_channel;
    rk_triple first_bin, bins; /* of the tile, less any past the output's edge */
    rk_span columns;           /* RK_BY_BLENDS: the pixels that the tile reaches along x */
    rk_u32 overflows;
} rk_forward_head;

RK_DEVICE const RK_SHARED rk_forward_head *rk_head_in(RK_SHARED char *shared) {
    return (const RK_SHARED rk_forward_head *)shared;
}

/* Each row is a span of taps or, under RK_BY_WINDOW, of pixels. */
RK_DEVICE RK_SHARED rk_span *rk_table_in(RK_SHARED char *shared) {
    return (RK_SHARED rk_span *)(shared + RK_FORWARD_HEAD);
}

RK_DEVICE RK_SHARED rk_tap *rk_taps_in(const rk_call *call, RK_SHARED char *shared) {
    return (RK_SHARED rk_tap *)(shared + call->plan.forward.taps_at);
}

/* Merges the samples of a bin into one tap for each pixel. Gives the count, which exceeds `room`
 * if they did not fit. */
RK_DEVICE int rk_merge_samples(rk_rules rules, rk_axis axis, rk_bin bin, RK_SHARED rk_tap *taps,
                               int room) {
    int count = 0;
    RK_NO_UNROLL
    for (int i = 0; i < bin.samples.end - bin.samples.first; i++) {
        rk_taps pair = rk_taps_of(rules, axis, bin, rk_ascending_sample(axis, bin, i));
        RK_UNROLL
        for (int side = 0; side < 2; side++) {
            int pixel = side ? pair.high : pair.low;
            rk_real weight = side ? pair.high_weight : pair.low_weight;
            if (weight == 0) {
                continue;
            }
            /* Pixels ascend, so only the last two can come again. */
            if (count > 0 && taps[count - 1].pixel == pixel) {
                taps[count - 1].weight += weight;
            } else if (count > 1 && taps[count - 2].pixel == pixel) {
                taps[count - 2].weight += weight;
            } else if (count == room) {
                return room + 1;
            } else {
                taps[count].pixel = pixel;
                taps[count++].weight = weight;
            }
        }
    }
    return count;
}

/* Taps along x and y are taken in pairs with no test, so an odd one is split in halves. */
RK_DEVICE int rk_finish_taps(RK_SHARED rk_tap *taps, int count, rk_real weight, rk_int64 stride,
                             bool in_pairs) {
    RK_NO_UNROLL
    for (int i = 0; i < count; i++) {
        taps[i].weight *= weight;
        taps[i].offset = (rk_u32)taps[i].pixel * stride;
    }
    if (in_pairs && count % 2 != 0) {
        taps[count - 1].weight /= 2;
        taps[count] = taps[count - 1];
        count++;
    }
    return count;
}

/* Fills row i of the table. Row 0 also fills the head. */
RK_DEVICE void rk_tabulate(RK_PARAMETERS, int method, int i) {
    RK_SHARED rk_forward_head *head = (RK_SHARED rk_forward_head *)shared;
    rk_forward_plan plan = call->plan.forward;
    rk_int64 block = rk_block(call);
    rk_triple first;
    first.x = rk_take_digit(&block, plan.tiles[RK_X]) * plan.tile[RK_X];
    first.y = rk_take_digit(&block, plan.tiles[RK_Y]) * plan.tile[RK_Y];
    first.z = rk_take_digit(&block, plan.tiles[RK_Z]) * plan.tile[RK_Z];
    /* All boxes finish a chunk before the next, so that they find each other's pixels in cache. */
    int row = rk_take_digit(&block, call->boxes);
    rk_triple bins = {rk_min(plan.tile[RK_X], call->bins[RK_X] - first.x),
                      rk_min(plan.tile[RK_Y], call->bins[RK_Y] - first.y),
                      rk_min(plan.tile[RK_Z], call->bins[RK_Z] - first.z)};
    rk_place place = rk_place_of(call, memory, row);
    rk_layout map = rk_slot_of(call, place.slot).layout;
    if (i == 0) {
        map.offset = rk_image_at(map, rk_max(place.image, 0));
        head->map = map;
        head->state = place.state;
        head->slot = place.slot;
        head->image = place.image;
        head->row = row;
        head->first_channel = (int)block * plan.chunk;
        head->first_bin = first;
        head->bins = bins;
    }
    if (place.state != RK_SOUND) {
        return;
    }
    if (!rk_has_table(method)) {
        head->frame = rk_frame_of(call, rk_rules_for(call, method), place);
        return;
    }
    int before_z = plan.tile[RK_X] + plan.tile[RK_Y];
    int which = (i >= plan.tile[RK_X]) + (i >= before_z);
    int within = i - rk_along(which, 0, plan.tile[RK_X], before_z);
    rk_axis axis = rk_axis_at(call, place, which);
    if (within == 0) {
        *(which == RK_X ? &head->frame.x : (which == RK_Y ? &head->frame.y : &head->frame.z)) =
            axis;
    }
    if (method == RK_BY_BLENDS && i == 0) {
        /* The first column is read even if there are none, so it has to be on the map. */
        rk_span reach = rk_reach(call->rules, axis, rk_span_of(first.x, first.x + bins.x));
        head->columns = rk_is_empty(reach) ? rk_span_of(0, 0) : reach;
    }
    int p = rk_along(which, first.x, first.y, first.z) + within;
    if (p >= axis.bins) {
        return;
    }
    rk_bin bin = rk_bin_of(call->rules, axis, p, rk_span_of(0, axis.size));
    if (method == RK_BY_WINDOW) {
        rk_table_in(shared)[i] = bin.samples;
        return;
    }
    RK_SHARED rk_tap *taps = rk_taps_in(call, shared) + i * plan.taps;
    int count = rk_merge_samples(call->rules, axis, bin, taps, plan.taps);
    if (count > plan.taps) {
        rk_atomic_or(&head->overflows, 1);
        return;
    }
    rk_int64 stride =
        which == RK_X ? map.stride[RK_X] : (which == RK_Y ? map.stride[RK_Y] : map.stride[RK_Z]);
    count = rk_finish_taps(taps, count, bin.weight, stride, which != RK_Z);
    rk_table_in(shared)[i] = rk_span_of(i * plan.taps, i * plan.taps + count);
}

/* Ends in a barrier. */
RK_DEVICE void rk_open_box(RK_PARAMETERS, int method) {
    const int *tile = call->plan.forward.tile;
    if (rk_thread() == 0) {
        ((RK_SHARED rk_forward_head *)shared)->overflows = 0;
    }
    rk_barrier();
    int rows = rk_has_table(method) ? tile[RK_X] + tile[RK_Y] + tile[RK_Z] : 1;
    RK_NO_UNROLL
    for (int i = rk_thread(); i < rows; i += rk_threads()) {
        rk_tabulate(RK_ARGUMENTS, method, i);
    }
    rk_barrier();
}

#endif
