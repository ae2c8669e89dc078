/* The forward pass. A block takes a tile of one box's bins and a chunk of channels. Its first
 * threads turn the box into a table; then each thread takes a few channels through several bins. */
#ifndef RK_GPU_KERNELS_FORWARD_H
#define RK_GPU_KERNELS_FORWARD_H

#include "gpu/kernels/bins.h"

/* The channels that a thread is at. */
typedef struct {
    int step; /* which of the runs of channels that the block is taking at once */
    int first, lane;
} rk_channels;

RK_DEVICE int rk_channel_of(const rk_call *call, rk_variant variant, rk_channels channels, int j) {
    return channels.first +
           rk_lane_channel(variant, channels.lane, call->plan.forward.lane_bits, j);
}

RK_DEVICE rk_reader rk_reader_at(const rk_call *call, rk_variant variant, rk_layout map,
                                 rk_channels channels, rk_triple bin) {
    return rk_bin_reader(call, variant, map, map.offset, bin, channels.first, channels.lane,
                         call->plan.forward.lane_bits);
}

/* Each of these two gives false if the bin has no samples on the map, and leaves `values` 0. */
RK_DEVICE bool rk_look_up_bin(RK_PARAMETERS, int method, const rk_reader *reader,
                              rk_channels channels, rk_triple within, rk_values *values,
                              rk_raw *indices) {
    const RK_SHARED rk_forward_head *head = rk_head_in(shared);
    const RK_SHARED rk_span *table = rk_table_in(shared);
    const RK_SHARED rk_tap *taps = rk_taps_in(call, shared);
    const int *tile = call->plan.forward.tile;
    rk_span x = table[within.x];
    rk_span y = table[tile[RK_X] + within.y];
    if (rk_is_empty(x) || rk_is_empty(y)) {
        return false;
    }
    if (method == RK_BY_WINDOW) {
        int map_width = head->frame.x.size + call->rules.skip_last;
        *values = rk_scan_window(RK_SLOT_SOURCE(head->slot), reader, x, y, map_width, indices);
    } else if (method == RK_BY_BLENDS) {
        *values = rk_sum_blends(rk_blends_of(call, shared), taps, x,
                                channels.step * head->bins.y + within.y);
    } else {
        RK_NO_UNROLL
        for (rk_span z = table[tile[RK_X] + tile[RK_Y] + within.z]; z.first < z.end; z.first++) {
            *values = rk_add_plane(*values, RK_SLOT_SOURCE(head->slot), reader, taps, x, y,
                                   taps[z.first]);
        }
    }
    return true;
}

RK_DEVICE bool rk_walk_bin(RK_PARAMETERS, rk_variant variant, int method, const rk_reader *reader,
                           rk_channels channels, rk_triple bin, rk_values *values) {
    const RK_SHARED rk_forward_head *head = rk_head_in(shared);
    rk_rules rules = rk_rules_for(call, method);
    rk_frame frame = method == RK_BY_SAMPLES ? head->frame : rk_grid_frame(rules, head->frame);
    if (method == RK_BY_SAMPLES || method == RK_BY_ROTATION) {
        return rk_average(rules, &frame, bin, RK_SLOT_SOURCE(head->slot), reader, values);
    }
    rk_winner winner;
    rk_values best = rk_maximum(rules, &frame, bin, RK_SLOT_SOURCE(head->slot), reader, &winner);
    if (method == RK_BY_MAXIMUM) {
        *values = best;
    } else if (winner.is_sample) {
        int slot = call->level_count + head->slot;
        rk_layout tangent = rk_slot_of(call, slot).layout;
        tangent.offset = rk_image_at(tangent, head->image);
        rk_reader other = rk_reader_at(call, variant, tangent, channels, bin);
        *values = rk_candidate(rules, RK_TANGENT_SOURCE(slot), &other, winner.sample, winner.tap);
    }
    return true;
}

/* 8-bit maps can give float32, and images are read as float32. */
RK_DEVICE int rk_patch_type(const rk_call *call, rk_variant variant) {
#if defined(RK_IMAGE_MAPS)
    return call->patches.dtype;
#else
    return rk_type_of(rk_known(variant).type == RK_U8 ? RK_ANY : rk_known(variant).type,
                      call->patches.dtype);
#endif
}

/* An output is the patches or, for `which` RK_EXTRA, the indices. */
RK_DEVICE rk_layout rk_output_layout(const rk_call *call, int which) {
    return which == RK_PATCHES ? call->patches : call->extra.indices;
}

RK_DEVICE bool rk_gives_indices(const rk_call *call, int method) {
    return method == RK_BY_WINDOW && call->has_extra;
}

/* Results that are read along the channels and written along the bins pass through a stage in
 * shared memory, which holds a row of bins for each channel. */
RK_DEVICE bool rk_is_staged(const rk_call *call, rk_variant variant) {
    return rk_packs(variant) && call->plan.forward.stage != 0;
}

RK_DEVICE RK_SHARED rk_u32 *rk_stage(const rk_call *call, RK_SHARED char *shared, int which) {
    return (RK_SHARED rk_u32 *)(shared + call->plan.forward.stage) +
           (which == RK_PATCHES ? 0 : call->plan.forward.stage_pitch * call->plan.forward.chunk);
}

/* Writes a thread's channels at any bin of the tile. A packed variant writes them in fours. */
typedef struct {
    RK_GLOBAL char *channel[RK_MAX_WIDTH];
    bool exists[RK_MAX_WIDTH];
    RK_SHARED rk_u32 *stage;
} rk_writer;

RK_DEVICE rk_writer rk_writer_of(RK_PARAMETERS, rk_variant variant, int which,
                                 rk_channels channels) {
    const RK_SHARED rk_forward_head *head = rk_head_in(shared);
    rk_layout layout = rk_output_layout(call, which);
    RK_GLOBAL char *tile =
        memory->buffer[which] + rk_image_at(layout, head->row) +
        rk_pixel_at(layout, head->first_bin.x, head->first_bin.y, head->first_bin.z);
    rk_writer writer;
    RK_UNROLL
    for (int j = 0; j < RK_MAX_WIDTH; j++) {
        int channel = rk_channel_of(call, variant, channels, j);
        writer.channel[j] = tile + rk_channel_at(layout, channel);
        writer.exists[j] = j < rk_width_of(variant) && channel < layout.stored_channels;
    }
    int first = rk_channel_of(call, variant, channels, 0) - head->first_channel;
    writer.stage = rk_stage(call, shared, which) + first * call->plan.forward.stage_pitch;
    return writer;
}

RK_DEVICE void rk_put(const rk_call *call, rk_variant variant, int which, const rk_writer *writer,
                      int number, rk_triple within, rk_raw raw, int size) {
    if (rk_is_staged(call, variant)) {
        RK_UNROLL
        for (int j = 0; j < RK_MAX_WIDTH; j++) {
            int channel = rk_lane_channel(variant, 0, call->plan.forward.lane_bits, j);
            if (j < rk_width_of(variant)) {
                writer->stage[channel * call->plan.forward.stage_pitch + number] =
                    (rk_u32)raw.at[j];
            }
        }
        return;
    }
    rk_int64 offset = rk_pixel_at(rk_output_layout(call, which), within.x, within.y, within.z);
    RK_UNROLL
    for (int j = 0; j < RK_MAX_WIDTH; j++) {
        if (writer->exists[j] && !rk_packs(variant)) {
            rk_write(writer->channel[j] + offset, raw.at[j], size);
        } else if (writer->exists[j] && j % RK_QUAD == 0) {
            rk_write_quad(writer->channel[j] + offset, raw, j, size);
        }
    }
}

/* The planner stages only tiles whose bins are neighbours in an unblocked output. */
RK_DEVICE void rk_flush_stage(RK_PARAMETERS, int which, int size) {
    const RK_SHARED rk_forward_head *head = rk_head_in(shared);
    rk_layout layout = rk_output_layout(call, which);
    RK_GLOBAL char *at =
        memory->buffer[which] + rk_image_at(layout, head->row) +
        rk_pixel_at(layout, head->first_bin.x, head->first_bin.y, head->first_bin.z) +
        head->first_channel * layout.block_stride;
    const RK_SHARED rk_u32 *stage = rk_stage(call, shared, which);
    rk_divisor bins = rk_divisor_of(head->bins.x * head->bins.y * head->bins.z);
    int count =
        bins.base * rk_min(call->plan.forward.chunk, call->patch_channels - head->first_channel);
    int stage_gap = call->plan.forward.stage_pitch - bins.base;
    rk_u32 gap = (rk_u32)layout.block_stride - bins.base * size;
    for (int i = rk_thread(); i < count; i += rk_threads()) {
        int channel = i;
        rk_take_small_digit(&channel, bins);
        rk_write(at + (channel * gap + i * size), stage[channel * stage_gap + i], size);
    }
}

/* Rounds a bin's values, and clears the padding lanes. */
RK_DEVICE rk_raw rk_finish_bin(const rk_call *call, rk_variant variant, rk_channels channels,
                               rk_values values, rk_raw *indices) {
    rk_raw raw;
    RK_UNROLL
    for (int j = 0; j < RK_MAX_WIDTH; j++) {
        raw.at[j] = rk_narrow(values.at[j], rk_patch_type(call, variant), call->zero_point);
    }
    if (call->plan.forward.channels > call->patch_channels) {
        RK_NO_UNROLL
        for (int padding = rk_width_of(variant) - 1;
             padding >= 0 &&
             rk_channel_of(call, variant, channels, padding) >= call->patch_channels;
             padding--) {
            RK_UNROLL
            for (int j = 0; j < RK_MAX_WIDTH; j++) {
                raw.at[j] = j == padding ? 0 : raw.at[j];
                indices->at[j] = j == padding ? ~0U : indices->at[j];
            }
        }
    }
    return raw;
}

/* Takes the thread's channels through every `stride`th bin of the tile from `number` on. */
RK_DEVICE void rk_forward_bins(RK_PARAMETERS, rk_variant variant, int method, rk_channels channels,
                               int number, int stride, rk_divisor columns, rk_divisor rows) {
    const RK_SHARED rk_forward_head *head = rk_head_in(shared);
    rk_triple first = head->first_bin;
    rk_reader reader = rk_reader_at(call, variant, head->map, channels, first);
    rk_writer patches = rk_writer_of(RK_ARGUMENTS, variant, RK_PATCHES, channels);
    rk_writer index_writer = rk_writer_of(RK_ARGUMENTS, variant, RK_EXTRA, channels);
    RK_NO_UNROLL
    for (int count = columns.base * rows.base * head->bins.z; number < count; number += stride) {
        rk_triple within = {0, 0, number};
        within.x = rk_take_small_digit(&within.z, columns);
        within.y = rk_take_small_digit(&within.z, rows);
        rk_triple bin = {first.x + within.x, first.y + within.y, first.z + within.z};
        if (!rk_packs(variant) && method != RK_BY_BLENDS && call->rules.position_sensitive) {
            reader = rk_reader_at(call, variant, head->map, channels, bin);
        }
        rk_raw indices;
        RK_UNROLL
        for (int j = 0; j < RK_MAX_WIDTH; j++) {
            indices.at[j] = ~0U;
        }
        rk_values values = rk_splat(0);
        if (!rk_has_taps(method) && head->state != RK_SOUND) {
            values = rk_splat(head->state == RK_BAD ? NAN : 0);
        } else if (rk_has_table(method) ? !rk_look_up_bin(RK_ARGUMENTS, method, &reader, channels,
                                                          within, &values, &indices)
                                        : !rk_walk_bin(RK_ARGUMENTS, variant, method, &reader,
                                                       channels, bin, &values)) {
            values = rk_splat(rk_real_of(call->plan.forward.fill));
        } else if (rk_size_of(rk_read_type(&reader)) == 1) {
            values = rk_add_scaled(rk_splat(0), rk_real_of(call->plan.forward.patch_scale), values);
        }
        rk_raw raw = rk_finish_bin(call, variant, channels, values, &indices);
        rk_put(call, variant, RK_PATCHES, &patches, number, within, raw,
               rk_size_of(rk_patch_type(call, variant)));
        if (rk_gives_indices(call, method)) {
            rk_put(call, variant, RK_EXTRA, &index_writer, number, within, indices, 4);
        }
    }
}

/* A step is the channels that the lanes of one bin take at once. */
RK_DEVICE int rk_chunk_steps(const rk_call *call, rk_variant variant) {
    return call->plan.forward.chunk / rk_width_of(variant) >> call->plan.forward.lane_bits;
}

/* Threads run along the lanes, then the bins, then the steps. */
RK_DEVICE void rk_forward_steps(RK_PARAMETERS, rk_variant variant, int method, rk_span steps) {
    const RK_SHARED rk_forward_head *head = rk_head_in(shared);
    rk_forward_plan plan = call->plan.forward;
    rk_divisor columns = rk_divisor_of(head->bins.x);
    rk_divisor rows = rk_divisor_of(head->bins.y);
    int teams = rk_threads() >> plan.lane_bits;
    rk_divisor at_once = rk_divisor_of(rk_min(columns.base * rows.base * head->bins.z, teams));
    rk_channels channels = {rk_thread() >> plan.lane_bits, 0,
                            rk_thread() & ((1 << plan.lane_bits) - 1)};
    int number = rk_take_small_digit(&channels.step, at_once);
    rk_take_small_digit(&teams, at_once);
    RK_NO_UNROLL
    for (channels.step += channels.step < teams ? 0 : steps.end;
         channels.step < steps.end - steps.first; channels.step += teams) {
        channels.first = head->first_channel +
                         ((steps.first + channels.step) * rk_width_of(variant) << plan.lane_bits);
        if (rk_channel_of(call, variant, channels, 0) < plan.channels) {
            rk_forward_bins(RK_ARGUMENTS, variant, method, channels, number, at_once.base, columns,
                            rows);
        }
    }
}

RK_DEVICE rk_variant rk_rare_variant(void) { return rk_variant_of(RK_ANY, false, 1); }

/* A box that has no taps, or too many. Under CUDA one copy serves every variant, and passes by the
 * stage. An OpenCL program keeps its own variant here too; see rk_known. */
RK_DEVICE_CALL void rk_forward_rare_box(RK_PARAMETERS) {
    rk_variant variant = rk_rare_variant();
    rk_forward_steps(RK_ARGUMENTS, variant, RK_BY_SAMPLES,
                     rk_span_of(0, rk_chunk_steps(call, variant)));
}

RK_DEVICE void rk_forward_by_blends(RK_PARAMETERS, rk_variant variant, int steps) {
    int at_once = 1;
    if (steps > 0) {
        at_once = call->plan.forward.blends /
                  (rk_blends_of(call, shared).columns * rk_head_in(shared)->bins.y);
    }
    if (at_once == 0) {
        /* The box is too wide. */
        rk_forward_steps(RK_ARGUMENTS, variant, RK_BY_TAPS, rk_span_of(0, steps));
        steps = 0;
    }
    for (int first = 0; first < steps; first += at_once) {
        rk_span some = rk_span_of(first, rk_min(first + at_once, steps));
        rk_blend_rows(RK_ARGUMENTS, variant, some);
        rk_barrier();
        rk_forward_steps(RK_ARGUMENTS, variant, RK_BY_BLENDS, some);
        rk_barrier();
    }
}

RK_DEVICE void rk_forward(RK_PARAMETERS, rk_variant variant, int method) {
    const RK_SHARED rk_forward_head *head = rk_head_in(shared);
    rk_open_box(RK_ARGUMENTS, method);
    bool is_here = head->state != RK_ELSEWHERE;
    bool is_rare = rk_has_taps(method) && (head->state != RK_SOUND || head->overflows);
    if (is_here && is_rare) {
        rk_forward_rare_box(RK_ARGUMENTS);
    }
    int steps = is_here && !is_rare ? rk_chunk_steps(call, variant) : 0;
    if (method == RK_BY_BLENDS) {
        rk_forward_by_blends(RK_ARGUMENTS, variant, steps);
    } else {
        rk_forward_steps(RK_ARGUMENTS, variant, method, rk_span_of(0, steps));
    }
    if (rk_packs(variant)) {
        rk_barrier();
    }
    if (is_here && rk_is_staged(call, variant) && (!is_rare || rk_packs(rk_rare_variant()))) {
        rk_flush_stage(RK_ARGUMENTS, RK_PATCHES, rk_size_of(rk_patch_type(call, variant)));
        if (rk_gives_indices(call, method)) {
            rk_flush_stage(RK_ARGUMENTS, RK_EXTRA, 4);
        }
    }
}

RK_DEVICE void rk_forward_taps(RK_PARAMETERS, rk_variant variant) {
    rk_forward(RK_ARGUMENTS, variant, RK_BY_TAPS);
}

RK_DEVICE void rk_forward_blends(RK_PARAMETERS, rk_variant variant) {
    rk_forward(RK_ARGUMENTS, variant, RK_BY_BLENDS);
}

RK_DEVICE void rk_forward_window(RK_PARAMETERS, rk_variant variant) {
    rk_forward(RK_ARGUMENTS, variant, RK_BY_WINDOW);
}

RK_DEVICE void rk_forward_rotated(RK_PARAMETERS, rk_variant variant) {
    rk_forward(RK_ARGUMENTS, variant, RK_BY_ROTATION);
}

RK_DEVICE void rk_forward_maximum(RK_PARAMETERS, rk_variant variant) {
    rk_forward(RK_ARGUMENTS, variant, RK_BY_MAXIMUM);
}

/* Takes one channel at a time. */
RK_DEVICE void rk_forward_tangent(RK_PARAMETERS, rk_variant variant) {
    rk_forward(RK_ARGUMENTS, variant, RK_BY_TANGENT);
}

#endif
