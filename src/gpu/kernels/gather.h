/* The backward pass of averages with many channels and up to 32 bins a side. A thread keeps a strip
 * of the tile's pixels, four channels deep, in registers. For each batch of boxes the block
 * tabulates every bin's weights on the tile, and then each thread adds up the bins on its strip. */
#ifndef RK_GPU_KERNELS_GATHER_H
#define RK_GPU_KERNELS_GATHER_H

#include "gpu/kernels/tiles.h"

typedef struct {
    rk_values pixel[RK_STRIP];
} rk_strip;

/* A bin's weights on a strip, or on the strips, or on the tile's plane. */
typedef rk_values rk_weights;

/* An upright box has weights for each bin along x, then y, then z, and masks of the bins that have
 * any: along y for each strip, then along x and along z. A rotated box has weights for each bin and
 * strip, and a mask for each row of bins and strip. */
typedef struct {
    RK_SHARED rk_weights *weights;
    RK_SHARED rk_u32 *masks;
    int weights_per_box, masks_per_box;
} rk_gather_tables;

RK_DEVICE rk_gather_tables rk_gather_tables_of(const rk_call *call, RK_SHARED char *shared,
                                               bool rotated) {
    int strips = call->plan.backward.tile[RK_Y];
    rk_gather_tables tables;
    tables.weights_per_box = rotated ? call->bins[RK_X] * call->bins[RK_Y] * strips
                                     : call->bins[RK_X] + call->bins[RK_Y] + call->bins[RK_Z];
    tables.masks_per_box = rotated ? call->bins[RK_Y] * strips : RK_GATHER_MASKS;
    tables.weights = (RK_SHARED rk_weights *)rk_tile_memory(call, shared);
    tables.masks =
        (RK_SHARED rk_u32 *)(tables.weights + call->plan.backward.batch * tables.weights_per_box);
    return tables;
}

RK_DEVICE void rk_weigh_upright_bin(RK_PARAMETERS, rk_gather_tables tables, int entry) {
    const RK_SHARED rk_tile_head *head = (const RK_SHARED rk_tile_head *)shared;
    int box = entry;
    int i = rk_take_small_digit(&box, rk_divisor_of(tables.weights_per_box));
    int before_z = call->bins[RK_X] + call->bins[RK_Y];
    int which = (i >= call->bins[RK_X]) + (i >= before_z);
    int p = i - rk_along(which, 0, call->bins[RK_X], before_z);
    rk_span pixels =
        which == RK_X ? head->pixels.x : (which == RK_Y ? head->pixels.y : head->pixels.z);
    rk_place place = rk_listed_place(call, memory, shared, rk_batch_rows(shared)[box]);
    rk_weights weights =
        rk_weights_on(call->rules, rk_axis_at(call, place, which), p, pixels, RK_MAX_STRIPS);
    RK_SHARED rk_u32 *masks = tables.masks + box * RK_GATHER_MASKS;
    bool has_weight = false;
    RK_UNROLL
    for (int j = 0; j < RK_MAX_STRIPS; j++) {
        has_weight |= weights.at[j] != 0;
        if (weights.at[j] != 0 && which == RK_Y) {
            rk_atomic_or(masks + j, 1U << p);
        }
    }
    if (has_weight && which != RK_Y) {
        rk_atomic_or(masks + RK_MAX_STRIPS + (which == RK_Z), 1U << p);
    }
    tables.weights[entry] = weights;
}

RK_DEVICE void rk_weigh_rotated_bin(RK_PARAMETERS, rk_gather_tables tables, int entry) {
    const RK_SHARED rk_tile_head *head = (const RK_SHARED rk_tile_head *)shared;
    int strips = call->plan.backward.tile[RK_Y];
    int box = entry;
    rk_triple bin = {rk_take_small_digit(&box, rk_divisor_of(call->bins[RK_X])), 0, 0};
    bin.y = rk_take_small_digit(&box, rk_divisor_of(call->bins[RK_Y]));
    rk_rules rules = rk_rotated_rules(call->rules);
    rk_place place = rk_listed_place(call, memory, shared, rk_batch_rows(shared)[box]);
    rk_frame frame = rk_grid_frame(rules, rk_frame_of(call, rules, place));
    rk_region pixels = head->pixels;
    rk_walk walk = rk_walk_of(rules, &frame, bin, pixels);
    RK_SHARED rk_weights *weights = tables.weights + entry * strips;
    rk_u32 weighed = 0;
    while (rk_next_sample(rules, &frame, &walk)) {
        RK_UNROLL
        for (int i = 0; i < 4; i++) {
            rk_triple pixel = rk_tap_pixel(walk.sample, i);
            rk_real weight = rk_walk_weight(&walk) * rk_tap_weight(walk.sample, i);
            if (!rk_holds(pixels.x, pixel.x) || !rk_holds(pixels.y, pixel.y) || weight == 0) {
                continue;
            }
            int strip = pixel.y - pixels.y.first;
            if ((weighed >> strip & 1) == 0) {
                rk_weights none = {{0}};
                weights[strip] = none;
                weighed |= 1U << strip;
                rk_atomic_or(tables.masks + box * tables.masks_per_box + bin.y * strips + strip,
                             1U << bin.x);
            }
            weights[strip].at[pixel.x - pixels.x.first] += weight;
        }
    }
}

/* Some bins of a box: each of `columns` in each of `rows`. */
typedef struct {
    const RK_GLOBAL char *patch;
    rk_u32 columns, rows;
    const RK_SHARED rk_weights *column_weights;
    int column_pitch;
    const RK_SHARED rk_weights *row_weights; /* unless rotated */
    rk_real weight;
} rk_bins;

/* Gives RK_MASK_BITS if there are none left. */
RK_DEVICE int rk_take_bit(rk_u32 *bits) {
    int bit = rk_lowest_bit(*bits);
    *bits &= *bits - 1;
    return bit;
}

/* Adds up a few columns of bins over their rows, and then spreads each sum along the strip. */
RK_DEVICE void rk_add_bins(rk_strip *sums, const rk_reader *reader, rk_bins bins, int strip,
                           bool rotated) {
    enum { RK_AT_ONCE = 4 };
    while (bins.columns != 0) {
        int column[RK_AT_ONCE];
        rk_values column_sum[RK_AT_ONCE];
        RK_UNROLL
        for (int j = 0; j < RK_AT_ONCE; j++) {
            column[j] = rk_take_bit(&bins.columns);
            column_sum[j] = rk_splat(0);
        }
        rk_u32 rows = bins.rows;
        do {
            rk_u32 row = rk_take_bit(&rows);
            rk_raw raw[RK_AT_ONCE];
            RK_UNROLL
            for (int j = 0; j < RK_AT_ONCE; j++) {
                raw[j] = rk_no_raw();
                if (j == 0 || column[j] < RK_MASK_BITS) {
                    rk_int64 offset =
                        row * reader->stride[RK_Y] + (rk_u32)column[j] * reader->stride[RK_X];
                    raw[j] = rk_fetch_from_buffer(bins.patch, reader, offset);
                }
            }
            rk_real weight = rotated ? 1 : bins.weight * bins.row_weights[row].at[strip];
            RK_UNROLL
            for (int j = 0; j < RK_AT_ONCE; j++) {
                column_sum[j] = rk_add_scaled(column_sum[j], weight, rk_decode(reader, raw[j]));
            }
        } while (!rotated && rows != 0);
        RK_UNROLL
        for (int j = 0; j < RK_AT_ONCE; j++) {
            if (j > 0 && column[j] == RK_MASK_BITS) {
                break;
            }
            rk_weights weights = bins.column_weights[column[j] * bins.column_pitch];
            RK_UNROLL
            for (int x = 0; x < RK_STRIP; x++) {
                sums->pixel[x] = rk_add_weighed(sums->pixel[x], weights.at[x], column_sum[j]);
            }
        }
    }
}

RK_DEVICE void rk_add_box(RK_PARAMETERS, rk_strip *sums, const rk_reader *reader,
                          rk_gather_tables tables, int box, int strip, bool rotated) {
    int strips = call->plan.backward.tile[RK_Y];
    const RK_SHARED rk_weights *weights = tables.weights + box * tables.weights_per_box;
    const RK_SHARED rk_u32 *masks = tables.masks + box * tables.masks_per_box;
    const RK_GLOBAL char *patch =
        memory->buffer[RK_PATCHES] + rk_image_at(call->patches, rk_batch_rows(shared)[box]);
    if (rotated) {
        RK_NO_UNROLL
        for (int p = 0; p < call->bins[RK_Y]; p++) {
            rk_bins bins = {patch,   masks[p * strips + strip],
                            1U << p, weights + p * call->bins[RK_X] * strips + strip,
                            strips,  weights,
                            1};
            rk_add_bins(sums, reader, bins, strip, true);
        }
        return;
    }
    rk_bins bins = {
        patch, masks[RK_MAX_STRIPS], masks[strip], weights, 1, weights + call->bins[RK_X], 1};
    for (rk_u32 planes = bins.rows != 0 ? masks[RK_MAX_STRIPS + 1] : 0; planes != 0;) {
        int plane = rk_take_bit(&planes);
        bins.patch = patch + (rk_u32)plane * reader->stride[RK_Z];
        bins.weight = bins.row_weights[call->bins[RK_Y] + plane].at[0];
        rk_add_bins(sums, reader, bins, strip, false);
    }
}

RK_DEVICE void rk_write_strip(RK_PARAMETERS, rk_variant variant, const rk_strip *sums, int strip,
                              int lane) {
    const RK_SHARED rk_tile_head *head = (const RK_SHARED rk_tile_head *)shared;
    rk_layout layout = head->gradient;
    rk_region pixels = head->pixels;
    int type = rk_type_of(variant.type, layout.dtype);
    RK_GLOBAL char *at =
        rk_slot_data(memory, head->slot) + layout.offset +
        rk_pixel_at(layout, pixels.x.first, pixels.y.first + strip, pixels.z.first);
    int channel[RK_QUAD];
    rk_int64 offset[RK_QUAD];
    RK_UNROLL
    for (int j = 0; j < RK_QUAD; j++) {
        channel[j] =
            head->first_channel + rk_lane_channel(variant, lane, call->plan.backward.lane_bits, j);
        offset[j] = rk_channel_at(layout, channel[j]);
    }
    RK_UNROLL
    for (int x = 0; x < RK_STRIP; x++) {
        if (pixels.x.first + x >= pixels.x.end || channel[0] >= layout.stored_channels) {
            break;
        }
        rk_raw raw = rk_no_raw();
        RK_UNROLL
        for (int j = 0; j < RK_QUAD; j++) {
            raw.at[j] =
                channel[j] < call->map_channels ? rk_narrow(sums->pixel[x].at[j], type, 0) : 0;
        }
        if (variant.packed && call->plan.backward.packed) {
            rk_write_quad(at + offset[0], raw, 0, rk_size_of(type));
        } else {
            RK_UNROLL
            for (int j = 0; j < RK_QUAD; j++) {
                if (channel[j] < layout.stored_channels) {
                    rk_write(at + offset[j], raw.at[j], rk_size_of(type));
                }
            }
        }
        at += layout.stride[RK_X];
    }
}

/* For unblocked gradients whose channels lie apart: turns the strips through shared memory, so
 * that neighbouring threads write neighbouring pixels. */
RK_DEVICE void rk_write_transposed(RK_PARAMETERS, rk_variant variant, const rk_strip *sums) {
    enum { RK_PITCH = RK_STRIP + 1 };
    const RK_SHARED rk_tile_head *head = (const RK_SHARED rk_tile_head *)shared;
    RK_SHARED rk_real *stage = (RK_SHARED rk_real *)rk_tile_memory(call, shared);
    rk_backward_plan plan = call->plan.backward;
    rk_layout layout = head->gradient;
    rk_region pixels = head->pixels;
    int type = rk_type_of(variant.type, layout.dtype);
    int owners = (pixels.y.end - pixels.y.first) << plan.lane_bits;
    int x = rk_thread() % RK_STRIP;
    RK_GLOBAL char *at = rk_slot_data(memory, head->slot) + layout.offset +
                         rk_pixel_at(layout, pixels.x.first + x, pixels.y.first, pixels.z.first);
    int first_channel = head->first_channel;
    RK_UNROLL
    for (int j = 0; j < RK_QUAD; j++) {
        RK_UNROLL
        for (int i = 0; i < RK_STRIP; i++) {
            stage[rk_thread() * RK_PITCH + i] = sums->pixel[i].at[j];
        }
        rk_barrier();
        for (int owner = rk_thread() / RK_STRIP; owner < owners; owner += rk_threads() / RK_STRIP) {
            rk_u32 strip = owner >> plan.lane_bits;
            int lane = owner - (strip << plan.lane_bits);
            int channel = first_channel + rk_lane_channel(variant, lane, plan.lane_bits, j);
            if (channel < call->map_channels && pixels.x.first + x < pixels.x.end) {
                rk_write(at + strip * layout.stride[RK_Y] + (rk_u32)channel * layout.block_stride,
                         rk_narrow(stage[owner * RK_PITCH + x], type, 0), rk_size_of(type));
            }
        }
        rk_barrier();
    }
}

RK_DEVICE void rk_gather(RK_PARAMETERS, rk_variant variant, bool rotated) {
    const RK_SHARED rk_tile_head *head = (const RK_SHARED rk_tile_head *)shared;
    rk_backward_plan plan = call->plan.backward;
    rk_open_tile(call, shared);
    rk_gather_tables tables = rk_gather_tables_of(call, shared, rotated);
    int strip = rk_thread() >> plan.lane_bits;
    int lane = rk_thread() - (strip << plan.lane_bits);
    bool has_strip = strip < head->pixels.y.end - head->pixels.y.first;
    rk_reader reader = rk_channel_reader(call, variant, call->patches, 0, head->first_channel, lane,
                                         plan.lane_bits);
    rk_strip sums;
    RK_UNROLL
    for (int x = 0; x < RK_STRIP; x++) {
        sums.pixel[x] = rk_splat(0);
    }
    for (int word = 0; word < rk_mask_words(call); word += rk_threads()) {
        rk_window window = rk_open_window(call, memory, shared, word);
        for (int done = 0; done < window.total; done += plan.batch) {
            for (int i = rk_thread(); i < plan.batch * tables.masks_per_box; i += rk_threads()) {
                tables.masks[i] = 0;
            }
            int count = rk_list_batch(call, shared, &window, done);
            int entries =
                count * (rotated ? call->bins[RK_X] * call->bins[RK_Y] : tables.weights_per_box);
            RK_NO_UNROLL
            for (int entry = rk_thread(); entry < entries; entry += rk_threads()) {
                if (rotated) {
                    rk_weigh_rotated_bin(RK_ARGUMENTS, tables, entry);
                } else {
                    rk_weigh_upright_bin(RK_ARGUMENTS, tables, entry);
                }
            }
            rk_barrier();
            RK_NO_UNROLL
            for (int box = 0; box < (has_strip ? count : 0); box++) {
                rk_add_box(RK_ARGUMENTS, &sums, &reader, tables, box, strip, rotated);
            }
            rk_barrier();
        }
    }
    if (!plan.channels_last) {
        rk_write_transposed(RK_ARGUMENTS, variant, &sums);
    } else if (has_strip) {
        rk_write_strip(RK_ARGUMENTS, variant, &sums, strip, lane);
    }
}

RK_DEVICE void rk_gather_upright(RK_PARAMETERS, rk_variant variant) {
    rk_gather(RK_ARGUMENTS, variant, false);
}

RK_DEVICE void rk_gather_rotated(RK_PARAMETERS, rk_variant variant) {
    rk_gather(RK_ARGUMENTS, variant, true);
}

#endif
