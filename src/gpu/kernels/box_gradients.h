/* The gradients of the boxes. A few blocks share a box, and a second kernel adds their sums. */
#ifndef RK_GPU_KERNELS_BOX_GRADIENTS_H
#define RK_GPU_KERNELS_BOX_GRADIENTS_H

#include "geometry/slopes.h"
#include "gpu/kernels/samples.h"

/* By c1 and by c2 of each axis. */
typedef struct {
    rk_real by[RK_AXES][2];
} rk_box_sums;

/* For each tap in one plane of a sample, the dot product over a lane's channels of the pixel and
 * the bin's gradient. */
RK_DEVICE void rk_dot_taps(RK_PARAMETERS, rk_variant variant, rk_place place, int row,
                           rk_triple bin, int lane, rk_sample sample, int plane, rk_real *dots) {
    int lane_bits = call->plan.box.lane_bits;
    rk_layout map = rk_slot_of(call, place.slot).layout;
    int type = rk_type_of(RK_ANY, call->patches.dtype);
    const RK_GLOBAL char *gradients = memory->buffer[RK_PATCHES] + rk_image_at(call->patches, row);
    RK_NO_UNROLL
    for (rk_u32 first = 0; first + lane < (rk_u32)call->patch_channels;
         first += RK_QUAD << lane_bits) {
        rk_reader reader = rk_bin_reader(call, variant, map, rk_image_at(map, place.image), bin,
                                         (int)first, lane, lane_bits);
        rk_raw raw[4];
        RK_UNROLL
        for (int i = 0; i < 4; i++) {
            raw[i] = rk_fetch(RK_SLOT_SOURCE(place.slot), &reader,
                              rk_tap_offset(&reader, sample, plane | i));
        }
        RK_UNROLL
        for (int j = 0; j < RK_QUAD; j++) {
            int channel = (int)first + rk_lane_channel(variant, lane, lane_bits, j);
            if (channel >= call->patch_channels) {
                break;
            }
            rk_real gradient =
                rk_read_real(gradients + rk_element_at(call->patches, channel, bin), type);
            RK_UNROLL
            for (int i = 0; i < 4; i++) {
                dots[i] = rk_fma(gradient, rk_decode(&reader, raw[i]).at[j], dots[i]);
            }
        }
    }
}

RK_DEVICE rk_real rk_weigh_dots(rk_sample sample, int plane, const rk_real *dots) {
    rk_real sum = 0;
    RK_UNROLL
    for (int i = 0; i < 4; i++) {
        rk_real weight = rk_tap_weight(sample, plane | i);
        sum += weight != 0 ? weight * dots[i] : 0;
    }
    return sum;
}

RK_DEVICE void rk_add_bin_slopes(RK_PARAMETERS, rk_variant variant, rk_place place,
                                 const rk_frame *frame, int row, rk_triple bin, int lane,
                                 rk_box_sums *sums) {
    rk_rules rules = rk_upright_rules(call->rules);
    rk_walk walk = rk_walk_of(rules, frame, bin, rk_whole_map(frame));
    rk_real weight = rk_walk_weight(&walk);
    while (rk_next_sample(rules, frame, &walk)) {
        RK_NO_UNROLL
        for (int plane = 0; plane < rk_tap_count(rules); plane += 4) {
            rk_real dots[4] = {0, 0, 0, 0};
            rk_dot_taps(RK_ARGUMENTS, variant, place, row, bin, lane, walk.sample, plane, dots);
            RK_UNROLL
            for (int end = 0; end < 2; end++) {
                rk_sample moved = walk.sample;
                moved.x = rk_slopes_of(rules, frame->x, walk.x, walk.k.x, end);
                sums->by[RK_X][end] += weight * rk_weigh_dots(moved, plane, dots);
                if (rules.dims > RK_Y) {
                    moved = walk.sample;
                    moved.y = rk_slopes_of(rules, frame->y, walk.y, walk.k.y, end);
                    sums->by[RK_Y][end] += weight * rk_weigh_dots(moved, plane, dots);
                }
                if (rules.dims > RK_Z) {
                    moved = walk.sample;
                    moved.z = rk_slopes_of(rules, frame->z, walk.z, walk.k.z, end);
                    sums->by[RK_Z][end] += weight * rk_weigh_dots(moved, plane, dots);
                }
            }
        }
    }
}

RK_DEVICE rk_triple rk_bin_of_number(const rk_call *call, rk_int64 number) {
    rk_triple bin;
    bin.x = rk_take_digit(&number, call->bins[RK_X]);
    bin.y = rk_take_digit(&number, call->bins[RK_Y]);
    bin.z = (int)number;
    return bin;
}

RK_DEVICE rk_int64 rk_bin_count(const rk_call *call) {
    return (rk_int64)call->bins[RK_X] * call->bins[RK_Y] * call->bins[RK_Z];
}

RK_DEVICE RK_GLOBAL rk_real *rk_partial_sums(const rk_call *call, const rk_memory *memory,
                                             rk_int64 block) {
    return (RK_GLOBAL rk_real *)(memory->buffer[RK_WORKSPACE] + call->plan.box.partial_sums) +
           block * RK_MAX_COORDINATES;
}

RK_DEVICE void rk_box_slopes(RK_PARAMETERS, rk_variant variant) {
    RK_SHARED rk_real *totals = (RK_SHARED rk_real *)shared;
    rk_box_plan plan = call->plan.box;
    rk_int64 row = rk_block(call);
    int part = rk_take_digit(&row, plan.parts);
    rk_place place = rk_place_of(call, memory, (int)row);
    rk_box_sums sums = {{{0}}};
    if (place.state == RK_SOUND) {
        rk_frame frame = rk_frame_of(call, rk_upright_rules(call->rules), place);
        RK_NO_UNROLL
        for (rk_int64 i = part * rk_threads() + rk_thread();
             i < rk_bin_count(call) << plan.lane_bits; i += plan.parts * rk_threads()) {
            rk_add_bin_slopes(RK_ARGUMENTS, variant, place, &frame, (int)row,
                              rk_bin_of_number(call, i >> plan.lane_bits),
                              (int)i & ((1 << plan.lane_bits) - 1), &sums);
        }
    }
    RK_UNROLL
    for (int i = 0; i < RK_MAX_COORDINATES; i++) {
        totals[rk_thread() * RK_MAX_COORDINATES + i] = sums.by[i / 2][i % 2];
    }
    for (int count = rk_threads() / 2 * RK_MAX_COORDINATES; count >= RK_MAX_COORDINATES;
         count /= 2) {
        rk_barrier();
        for (int i = rk_thread(); i < count; i += rk_threads()) {
            totals[i] += totals[i + count];
        }
    }
    rk_barrier();
    for (int i = rk_thread(); i < RK_MAX_COORDINATES && place.state != RK_ELSEWHERE;
         i += rk_threads()) {
        rk_partial_sums(call, memory, rk_block(call))[i] = totals[i];
    }
}

/* A thread for each box, after rk_box_slopes has been through all the levels. */
RK_DEVICE void rk_box_totals(RK_PARAMETERS, rk_variant variant) {
    rk_int64 row = rk_block(call) * rk_threads() + rk_thread();
    rk_rows list = call->extra.box_grads;
    if (row >= call->boxes) {
        return;
    }
    const RK_GLOBAL rk_real *parts = rk_partial_sums(call, memory, row * call->plan.box.parts);
    RK_UNROLL
    for (int column = 0; column <= RK_MAX_COORDINATES; column++) {
        rk_real sum = 0;
        for (int i = 0; i < 2 * call->rules.dims; i++) {
            bool is_column = rk_coordinate_of(call->rules, i / 2, i % 2) == column;
            for (int part = 0; is_column && part < call->plan.box.parts; part++) {
                sum += parts[part * RK_MAX_COORDINATES + i];
            }
        }
        if (column < list.columns) {
            *(RK_GLOBAL rk_real *)(memory->buffer[RK_EXTRA] + list.offset + row * list.row_stride +
                                   list.column[column]) = sum;
        }
    }
}

#endif
