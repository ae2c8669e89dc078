/* The forward pass. A block takes a tile of one box's bins and a chunk of channels. Its first
 * threads turn the box into a table for each axis; then each thread takes a bin and a few channels
 * at a time. */
#ifndef RK_GPU_KERNELS_FORWARD_H
#define RK_GPU_KERNELS_FORWARD_H

#include "gpu/kernels/samples.h"

#ifndef RK_TAP_ROWS
#define RK_TAP_ROWS 2
#define RK_TAP_COLUMNS 2
#endif

/* How a bin is found. */
enum {
    RK_BY_TAPS,   /* a weighted sum over the tables' pixels */
    RK_BY_BLENDS, /* the same in two steps; see rk_blend_rows */
    RK_BY_WINDOW, /* the largest pixel in the tables' spans */
    /* These walk the samples, and have no tables. */
    RK_BY_SAMPLES,
    RK_BY_ROTATION,
    RK_BY_MAXIMUM,
    RK_BY_TANGENT
};

RK_DEVICE bool rk_has_tables(int method) { return method <= RK_BY_WINDOW; }
RK_DEVICE bool rk_has_taps(int method) { return method <= RK_BY_BLENDS; }

RK_DEVICE rk_rules rk_rules_for(const rk_call *call, int method) {
    return method == RK_BY_ROTATION ? rk_rotated_rules(call->rules) : rk_upright_rules(call->rules);
}

typedef struct {
    rk_u32 pixel;
    rk_real weight;
} __attribute__((aligned(8))) rk_tap;

/* The head of shared memory. A span for each bin of each axis follows: of taps, which come next,
 * or of pixels under RK_BY_WINDOW. */
typedef struct {
    rk_layout map; /* at the box's image */
    rk_frame frame;
    int state, slot, image, row, first_channel;
    rk_triple first_bin;
    rk_span columns; /* RK_BY_BLENDS: the pixels that the tile reaches along x */
    rk_u32 overflows;
} rk_forward_head;

RK_DEVICE int rk_table_rows(const rk_call *call) {
    return call->plan.forward.tile[RK_X] + call->plan.forward.tile[RK_Y] +
           call->plan.forward.tile[RK_Z];
}

RK_DEVICE RK_SHARED rk_span *rk_table_spans(RK_SHARED char *shared) {
    return (RK_SHARED rk_span *)(shared + RK_FORWARD_HEAD);
}

RK_DEVICE RK_SHARED rk_tap *rk_table_taps(const rk_call *call, RK_SHARED char *shared) {
    return (RK_SHARED rk_tap *)(rk_table_spans(shared) + rk_table_rows(call));
}

/* Merges the samples of a bin into one tap for each pixel. Gives the count, which exceeds `room`
 * if they did not fit. */
RK_DEVICE int rk_merge_taps(rk_rules rules, rk_axis axis, int p, RK_SHARED rk_tap *taps, int room) {
    rk_bin bin = rk_bin_of(rules, axis, p, rk_span_of(0, axis.size));
    int count = 0;
    for (int i = 0; i < bin.samples.end - bin.samples.first; i++) {
        rk_taps pair = rk_taps_of(rules, axis, bin, rk_ascending_sample(axis, bin, i));
        RK_UNROLL
        for (int side = 0; side < 2; side++) {
            rk_tap tap = {(rk_u32)(side ? pair.high : pair.low),
                          side ? pair.high_weight : pair.low_weight};
            if (tap.weight == 0) {
                continue;
            }
            /* Pixels ascend, so only the last two can come again. */
            if (count > 0 && taps[count - 1].pixel == tap.pixel) {
                taps[count - 1].weight += tap.weight;
            } else if (count > 1 && taps[count - 2].pixel == tap.pixel) {
                taps[count - 2].weight += tap.weight;
            } else if (count == room) {
                return room + 1;
            } else {
                taps[count++] = tap;
            }
        }
    }
    for (int i = 0; i < count; i++) {
        taps[i].weight *= bin.weight;
    }
    return count;
}

/* Fills entry i of the tables, which run through the tile's bins along x, then y, then z. */
RK_DEVICE void rk_tabulate(RK_PARAMETERS, int method, int i) {
    RK_SHARED rk_forward_head *head = (RK_SHARED rk_forward_head *)shared;
    rk_forward_plan plan = call->plan.forward;
    rk_int64 block = rk_block(call);
    int chunk = plan.chunks_first ? rk_take_digit(&block, plan.chunks) : 0;
    rk_triple first;
    first.x = rk_take_digit(&block, plan.tiles[RK_X]) * plan.tile[RK_X];
    first.y = rk_take_digit(&block, plan.tiles[RK_Y]) * plan.tile[RK_Y];
    first.z = rk_take_digit(&block, plan.tiles[RK_Z]) * plan.tile[RK_Z];
    int row = plan.chunks_first ? (int)block : rk_take_digit(&block, call->boxes);
    rk_place place = rk_place_of(call, memory, row);
    if (i == 0) {
        rk_layout map = rk_slot_of(call, place.slot).layout;
        map.offset = rk_image_at(map, rk_max(place.image, 0));
        head->map = map;
        head->state = place.state;
        head->slot = place.slot;
        head->image = place.image;
        head->row = row;
        head->first_channel = (plan.chunks_first ? chunk : (int)block) * plan.chunk;
        head->first_bin = first;
    }
    if (place.state != RK_SOUND) {
        return;
    }
    if (!rk_has_tables(method)) {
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
    int p = rk_along(which, first.x, first.y, first.z) + within;
    if (p >= axis.bins) {
        rk_table_spans(shared)[i] = rk_span_of(0, 0);
        return;
    }
    if (method == RK_BY_WINDOW) {
        rk_table_spans(shared)[i] =
            rk_bin_of(call->rules, axis, p, rk_span_of(0, axis.size)).samples;
        return;
    }
    if (method == RK_BY_BLENDS && i == 0) {
        head->columns =
            rk_reach(call->rules, axis, rk_span_of(p, rk_min(p + plan.tile[RK_X], axis.bins)));
    }
    int start = i * plan.taps;
    int count = rk_merge_taps(call->rules, axis, p, rk_table_taps(call, shared) + start, plan.taps);
    rk_table_spans(shared)[i] = rk_span_of(start, start + count);
    if (count > plan.taps) {
        rk_atomic_or(&head->overflows, 1);
    }
}

/* The taps of a few rows and columns, with all their reads in flight at once. */
RK_DEVICE rk_values rk_add_taps(rk_values sum, RK_SOURCE source, const rk_reader *reader,
                                const RK_SHARED rk_tap *taps, rk_span x, rk_span y, rk_tap plane) {
    rk_raw raw[RK_TAP_ROWS][RK_TAP_COLUMNS];
    rk_real weight[RK_TAP_ROWS][RK_TAP_COLUMNS];
    RK_UNROLL
    for (int i = 0; i < RK_TAP_ROWS; i++) {
        rk_tap row = taps[rk_min(y.first + i, y.end - 1)];
        rk_int64 offset = plane.pixel * reader->stride[RK_Z] + row.pixel * reader->stride[RK_Y];
        RK_UNROLL
        for (int j = 0; j < RK_TAP_COLUMNS; j++) {
            rk_tap column = taps[rk_min(x.first + j, x.end - 1)];
            bool exists = (i == 0 || y.first + i < y.end) && (j == 0 || x.first + j < x.end);
            weight[i][j] = exists ? plane.weight * row.weight * column.weight : 0;
            raw[i][j] = rk_no_raw();
            if (exists) {
                raw[i][j] = rk_fetch(source, reader, offset + column.pixel * reader->stride[RK_X]);
            }
        }
    }
    RK_UNROLL
    for (int i = 0; i < RK_TAP_ROWS; i++) {
        RK_UNROLL
        for (int j = 0; j < RK_TAP_COLUMNS; j++) {
            sum = rk_add_scaled(sum, weight[i][j], rk_decode(reader, raw[i][j]));
        }
    }
    return sum;
}

RK_DEVICE rk_values rk_sum_taps(RK_SOURCE source, const rk_reader *reader,
                                const RK_SHARED rk_tap *taps, rk_region spans) {
    rk_values sum = rk_splat(0);
    RK_NO_UNROLL
    for (int z = spans.z.first; z < spans.z.end; z++) {
        RK_NO_UNROLL
        for (rk_span y = spans.y; y.first < y.end; y.first += RK_TAP_ROWS) {
            RK_NO_UNROLL
            for (rk_span x = spans.x; x.first < x.end; x.first += RK_TAP_COLUMNS) {
                sum = rk_add_taps(sum, source, reader, taps, x, y, taps[z]);
            }
        }
    }
    return sum;
}

/* In planes, neighbouring bins read scattered words, and neighbouring columns do not. So threads
 * first run along the columns and blend the rows of each row of bins, four channels deep, into
 * shared memory. A box with more columns than taps has a column for each tap instead. */
typedef struct {
    RK_SHARED rk_four *at; /* by four channels, row of bins and column */
    int first_column, columns;
    bool by_tap;
} rk_blends;

RK_DEVICE rk_blends rk_blends_of(const rk_call *call, RK_SHARED char *shared) {
    rk_span reach = ((const RK_SHARED rk_forward_head *)shared)->columns;
    int taps = call->plan.forward.tile[RK_X] * call->plan.forward.taps;
    rk_blends blends = {(RK_SHARED rk_four *)(shared + call->plan.forward.stage), reach.first,
                        rk_clamp(reach.end - reach.first, 1, taps), reach.end - reach.first > taps};
    return blends;
}

RK_DEVICE void rk_blend_rows(RK_PARAMETERS, rk_variant variant, rk_span steps) {
    enum { RK_AT_ONCE = 4 };
    const RK_SHARED rk_forward_head *head = (const RK_SHARED rk_forward_head *)shared;
    const RK_SHARED rk_span *table = rk_table_spans(shared);
    const RK_SHARED rk_tap *taps = rk_table_taps(call, shared);
    rk_forward_plan plan = call->plan.forward;
    rk_blends blends = rk_blends_of(call, shared);
    rk_divisor columns = rk_divisor_of(blends.columns);
    rk_divisor rows = rk_divisor_of(plan.tile[RK_Y]);
    rk_divisor room = rk_divisor_of(plan.taps);
    RK_NO_UNROLL
    for (int i = rk_thread(); i < (steps.end - steps.first) * rows.base * columns.base;
         i += rk_threads()) {
        int step = i;
        int column = rk_take_small_digit(&step, columns);
        int row = rk_take_small_digit(&step, rows);
        rk_u32 x = blends.first_column + column;
        if (blends.by_tap) {
            int bin = column;
            rk_take_small_digit(&bin, room);
            if (column >= table[bin].end) {
                continue;
            }
            x = taps[column].pixel;
        }
        rk_triple any_bin = {0, 0, 0};
        rk_reader reader =
            rk_bin_reader(call, variant, head->map, head->map.offset + x * head->map.stride[RK_X],
                          any_bin, head->first_channel + (steps.first + step) * RK_QUAD, 0, 0);
        rk_values sum = rk_splat(0);
        RK_NO_UNROLL
        for (rk_span y = table[plan.tile[RK_X] + row]; y.first < y.end; y.first += RK_AT_ONCE) {
            rk_raw raw[RK_AT_ONCE];
            rk_real weight[RK_AT_ONCE];
            RK_UNROLL
            for (int j = 0; j < RK_AT_ONCE; j++) {
                rk_tap tap = taps[rk_min(y.first + j, y.end - 1)];
                bool exists = j == 0 || y.first + j < y.end;
                weight[j] = exists ? tap.weight : 0;
                raw[j] = rk_no_raw();
                if (exists) {
                    raw[j] = rk_fetch(RK_SLOT_SOURCE(head->slot), &reader,
                                      tap.pixel * reader.stride[RK_Y]);
                }
            }
            RK_UNROLL
            for (int j = 0; j < RK_AT_ONCE; j++) {
                sum = rk_add_scaled(sum, weight[j], rk_decode(&reader, raw[j]));
            }
        }
        blends.at[i] = rk_four_of(sum);
    }
}

/* `row` counts through the fours of channels too. */
RK_DEVICE rk_values rk_sum_blends(rk_blends blends, const RK_SHARED rk_tap *taps, rk_span x,
                                  int row) {
    rk_values sum = rk_splat(0);
    RK_NO_UNROLL
    for (int i = x.first; i < x.end; i++) {
        rk_tap tap = taps[i];
        int column = blends.by_tap ? i : (int)tap.pixel - blends.first_column;
        sum =
            rk_add_scaled(sum, tap.weight, rk_values_of(blends.at[row * blends.columns + column]));
    }
    return sum;
}

/* The maximum of a window that is not empty. */
RK_DEVICE rk_values rk_scan_window(RK_SOURCE source, const rk_reader *reader, rk_span x, rk_span y,
                                   int map_width, rk_raw *indices) {
    enum { RK_AT_ONCE = 4 };
    rk_values best = rk_splat(NAN);
    rk_triple next = {x.first, y.first, 0};
    RK_UNROLL
    for (int j = 0; j < RK_MAX_WIDTH; j++) {
        indices->at[j] = (rk_u32)y.first * map_width + x.first;
    }
    while (next.y < y.end) {
        rk_raw raw[RK_AT_ONCE];
        rk_u32 index[RK_AT_ONCE];
        RK_UNROLL
        for (int i = 0; i < RK_AT_ONCE; i++) {
            /* Past the end this reads the last row again, which changes nothing. */
            rk_u32 row = rk_min(next.y, y.end - 1);
            raw[i] = rk_fetch(source, reader,
                              row * reader->stride[RK_Y] + (rk_u32)next.x * reader->stride[RK_X]);
            index[i] = row * map_width + next.x;
            next.y += ++next.x == x.end;
            next.x = next.x == x.end ? x.first : next.x;
        }
        RK_UNROLL
        for (int i = 0; i < RK_AT_ONCE; i++) {
            rk_values values = rk_decode(reader, raw[i]);
            RK_UNROLL
            for (int j = 0; j < RK_MAX_WIDTH; j++) {
                bool wins = rk_beats(values.at[j], best.at[j]);
                best.at[j] = wins ? values.at[j] : best.at[j];
                indices->at[j] = wins ? index[i] : indices->at[j];
            }
        }
    }
    return best;
}

/* A thread's share of a block's work at one time. */
typedef struct {
    int number;       /* of the bin, in the tile */
    rk_triple within; /* the same by axis */
    rk_triple bin;
    int step; /* which of the block's present runs of channels */
    int first_channel, lane;
} rk_item;

/* In the patches' units. */
RK_DEVICE rk_values rk_compute_item(RK_PARAMETERS, rk_variant variant, int method, rk_item item,
                                    rk_raw *indices) {
    const RK_SHARED rk_forward_head *head = (const RK_SHARED rk_forward_head *)shared;
    rk_forward_plan plan = call->plan.forward;
    rk_reader reader = rk_bin_reader(call, variant, head->map, head->map.offset, item.bin,
                                     item.first_channel, item.lane, plan.lane_bits);
    rk_values values = rk_splat(0);
    bool has_samples = true;
    rk_rules rules = rk_rules_for(call, method);
    if (method == RK_BY_SAMPLES || method == RK_BY_ROTATION) {
        rk_frame frame = method == RK_BY_ROTATION ? rk_grid_frame(rules, head->frame) : head->frame;
        has_samples =
            rk_average(rules, &frame, item.bin, RK_SLOT_SOURCE(head->slot), &reader, &values);
    } else if (!rk_has_tables(method)) {
        rk_frame frame = rk_grid_frame(rules, head->frame);
        rk_winner winner;
        values = rk_maximum(rules, &frame, item.bin, RK_SLOT_SOURCE(head->slot), &reader, &winner);
        if (method == RK_BY_TANGENT) {
            int slot = call->level_count + head->slot;
            rk_layout tangent = rk_slot_of(call, slot).layout;
            reader = rk_bin_reader(call, variant, tangent, rk_image_at(tangent, head->image),
                                   item.bin, item.first_channel, item.lane, plan.lane_bits);
            values = winner.is_sample ? rk_candidate(call->rules, RK_SLOT_SOURCE(slot), &reader,
                                                     winner.sample, winner.tap)
                                      : rk_splat(0);
        }
    } else {
        const RK_SHARED rk_span *table = rk_table_spans(shared);
        rk_region spans = {table[item.within.x], table[plan.tile[RK_X] + item.within.y],
                           table[plan.tile[RK_X] + plan.tile[RK_Y] + item.within.z]};
        has_samples = !rk_is_empty(spans.x) && !rk_is_empty(spans.y);
        if (has_samples && method == RK_BY_TAPS) {
            values = rk_sum_taps(RK_SLOT_SOURCE(head->slot), &reader, rk_table_taps(call, shared),
                                 spans);
        } else if (has_samples && method == RK_BY_BLENDS) {
            values = rk_sum_blends(rk_blends_of(call, shared), rk_table_taps(call, shared), spans.x,
                                   item.step * plan.tile[RK_Y] + item.within.y);
        } else if (has_samples) {
            values = rk_scan_window(RK_SLOT_SOURCE(head->slot), &reader, spans.x, spans.y,
                                    head->frame.x.size + call->rules.skip_last, indices);
        }
    }
    if (!has_samples) {
        return rk_splat(rk_real_of(call->fill));
    }
    bool is_8_bit = rk_size_of(reader.variant.type) == 1;
    return is_8_bit ? rk_add_scaled(rk_splat(0), rk_real_of(call->patch_scale), values) : values;
}

/* 8-bit maps can give float32, and images are read as float32. */
RK_DEVICE int rk_patch_type(const rk_call *call, rk_variant variant) {
#if defined(RK_IMAGE_MAPS)
    return call->patches.dtype;
#else
    return rk_type_of(variant.type == RK_U8 ? RK_ANY : variant.type, call->patches.dtype);
#endif
}

RK_DEVICE int rk_tile_bins(const rk_call *call) {
    return call->plan.forward.tile[RK_X] * call->plan.forward.tile[RK_Y] *
           call->plan.forward.tile[RK_Z];
}

/* An output: the patches or, for `which` RK_EXTRA, the indices. */
RK_DEVICE rk_layout rk_output_layout(const rk_call *call, int which) {
    return which == RK_PATCHES ? call->patches : call->extra.indices;
}

/* The stage holds a row of bins for each channel. The odd length spreads lanes over the banks. */
RK_DEVICE int rk_stage_pitch(const rk_call *call) { return rk_tile_bins(call) | 1; }

RK_DEVICE RK_SHARED rk_u32 *rk_stage(const rk_call *call, RK_SHARED char *shared, int which) {
    return (RK_SHARED rk_u32 *)(shared + call->plan.forward.stage) +
           (which == RK_PATCHES ? 0 : rk_stage_pitch(call) * call->plan.forward.chunk);
}

RK_DEVICE void rk_put_item(RK_PARAMETERS, rk_variant variant, int which, rk_item item, rk_raw raw,
                           int size) {
    const RK_SHARED rk_forward_head *head = (const RK_SHARED rk_forward_head *)shared;
    rk_forward_plan plan = call->plan.forward;
    if (variant.packed && plan.stage != 0) {
        RK_SHARED rk_u32 *stage = rk_stage(call, shared, which) + item.number;
        int first = item.first_channel - head->first_channel;
        RK_UNROLL
        for (int j = 0; j < RK_MAX_WIDTH; j++) {
            int channel = first + rk_lane_channel(variant, item.lane, plan.lane_bits, j);
            if (j < variant.width) {
                stage[channel * rk_stage_pitch(call)] = (rk_u32)raw.at[j];
            }
        }
        return;
    }
    rk_layout layout = rk_output_layout(call, which);
    RK_GLOBAL char *at = memory->buffer[which] + rk_image_at(layout, head->row) +
                         rk_pixel_at(layout, item.bin.x, item.bin.y, item.bin.z);
    RK_UNROLL
    for (int j = 0; j < RK_MAX_WIDTH; j++) {
        int channel = item.first_channel + rk_lane_channel(variant, item.lane, plan.lane_bits, j);
        if (j >= variant.width || channel >= layout.stored_channels) {
            continue;
        }
        if (!variant.packed || !plan.packed) {
            rk_write(at + rk_channel_at(layout, channel), raw.at[j], size);
        } else if (j % RK_QUAD == 0) {
            rk_write_quad(at + rk_channel_at(layout, channel), raw, j, size);
        }
    }
}

/* The planner stages only tiles whose bins are evenly spaced in an unblocked output. */
RK_DEVICE void rk_flush_stage(RK_PARAMETERS, int which, int size) {
    const RK_SHARED rk_forward_head *head = (const RK_SHARED rk_forward_head *)shared;
    rk_forward_plan plan = call->plan.forward;
    rk_layout layout = rk_output_layout(call, which);
    rk_triple first = head->first_bin;
    RK_GLOBAL char *at = memory->buffer[which] + rk_image_at(layout, head->row) +
                         rk_pixel_at(layout, first.x, first.y, first.z) +
                         head->first_channel * layout.block_stride;
    const RK_SHARED rk_u32 *stage = rk_stage(call, shared, which);
    rk_divisor bins = rk_divisor_of(rk_min(plan.tile[RK_X], call->bins[RK_X] - first.x) *
                                    rk_min(plan.tile[RK_Y], call->bins[RK_Y] - first.y) *
                                    rk_min(plan.tile[RK_Z], call->bins[RK_Z] - first.z));
    int count = bins.base * rk_min(plan.chunk, call->patch_channels - head->first_channel);
    for (int i = rk_thread(); i < count; i += rk_threads()) {
        int channel = i;
        int bin = rk_take_small_digit(&channel, bins);
        rk_u32 offset = channel * (rk_u32)layout.block_stride + bin * (rk_u32)layout.stride[RK_X];
        rk_write(at + offset, stage[channel * rk_stage_pitch(call) + bin], size);
    }
}

RK_DEVICE bool rk_gives_indices(const rk_call *call, int method) {
    return method == RK_BY_WINDOW && call->has_extra;
}

/* The steps in which the block's threads get through its chunk of channels. */
RK_DEVICE int rk_chunk_steps(const rk_call *call, rk_variant variant) {
    return call->plan.forward.chunk / variant.width >> call->plan.forward.lane_bits;
}

RK_DEVICE void rk_forward_items(RK_PARAMETERS, rk_variant variant, int method, rk_span steps) {
    const RK_SHARED rk_forward_head *head = (const RK_SHARED rk_forward_head *)shared;
    rk_forward_plan plan = call->plan.forward;
    rk_divisor bins = rk_divisor_of(rk_tile_bins(call));
    rk_divisor columns = rk_divisor_of(plan.tile[RK_X]);
    rk_divisor rows = rk_divisor_of(plan.tile[RK_Y]);
    int type = rk_patch_type(call, variant);
    int items = bins.base * (steps.end - steps.first) << plan.lane_bits;
    RK_NO_UNROLL
    for (int i = rk_thread(); i < items; i += rk_threads()) {
        rk_item item;
        item.step = i >> plan.lane_bits;
        item.lane = i - (item.step << plan.lane_bits);
        item.number = rk_take_small_digit(&item.step, bins);
        item.first_channel =
            head->first_channel + ((steps.first + item.step) * variant.width << plan.lane_bits);
        item.within.z = item.number;
        item.within.x = rk_take_small_digit(&item.within.z, columns);
        item.within.y = rk_take_small_digit(&item.within.z, rows);
        item.bin.x = head->first_bin.x + item.within.x;
        item.bin.y = head->first_bin.y + item.within.y;
        item.bin.z = head->first_bin.z + item.within.z;
        if (item.bin.x >= call->bins[RK_X] || item.bin.y >= call->bins[RK_Y] ||
            item.bin.z >= call->bins[RK_Z] ||
            item.first_channel + rk_lane_channel(variant, item.lane, 0, 0) >= plan.channels) {
            continue;
        }
        rk_raw indices = {{~0U, ~0U, ~0U, ~0U, ~0U, ~0U, ~0U, ~0U}};
        rk_values values = rk_splat(head->state == RK_BAD ? NAN : 0);
        if (rk_has_taps(method) || head->state == RK_SOUND) {
            values = rk_compute_item(RK_ARGUMENTS, variant, method, item, &indices);
        }
        rk_raw raw;
        RK_UNROLL
        for (int j = 0; j < RK_MAX_WIDTH; j++) {
            raw.at[j] = rk_narrow(values.at[j], type, call->zero_point);
        }
        if (plan.channels > call->patch_channels) {
            RK_UNROLL
            for (int j = 0; j < RK_MAX_WIDTH; j++) {
                int channel = rk_lane_channel(variant, item.lane, plan.lane_bits, j);
                bool is_padding = item.first_channel + channel >= call->patch_channels;
                raw.at[j] = is_padding ? 0 : raw.at[j];
                indices.at[j] = is_padding ? ~0U : indices.at[j];
            }
        }
        rk_put_item(RK_ARGUMENTS, variant, RK_PATCHES, item, raw, rk_size_of(type));
        if (rk_gives_indices(call, method)) {
            rk_put_item(RK_ARGUMENTS, variant, RK_EXTRA, item, indices, 4);
        }
    }
}

/* A block with no tables, or tables that overflowed. One copy serves every variant. */
RK_DEVICE_CALL void rk_forward_rare_items(RK_PARAMETERS) {
    rk_variant variant = rk_variant_of(RK_ANY, false, 1);
    rk_forward_items(RK_ARGUMENTS, variant, RK_BY_SAMPLES,
                     rk_span_of(0, rk_chunk_steps(call, variant)));
}

RK_DEVICE void rk_forward(RK_PARAMETERS, rk_variant variant, int method) {
    RK_SHARED rk_forward_head *head = (RK_SHARED rk_forward_head *)shared;
    if (rk_thread() == 0) {
        head->overflows = 0;
    }
    rk_barrier();
    int entries = rk_has_tables(method) ? rk_table_rows(call) : 1;
    RK_NO_UNROLL
    for (int i = rk_thread(); i < entries; i += rk_threads()) {
        rk_tabulate(RK_ARGUMENTS, method, i);
    }
    rk_barrier();
    bool is_here = head->state != RK_ELSEWHERE;
    bool is_rare = rk_has_taps(method) && (head->state != RK_SOUND || head->overflows);
    if (is_here && is_rare) {
        rk_forward_rare_items(RK_ARGUMENTS);
    }
    int steps = is_here && !is_rare ? rk_chunk_steps(call, variant) : 0;
    if (method == RK_BY_BLENDS) {
        int at_once = steps > 0 ? call->plan.forward.blends / (rk_blends_of(call, shared).columns *
                                                               call->plan.forward.tile[RK_Y])
                                : 1;
        if (at_once == 0) {
            /* The box is too wide to blend. */
            rk_forward_items(RK_ARGUMENTS, variant, RK_BY_TAPS, rk_span_of(0, steps));
            steps = 0;
        }
        for (int first = 0; first < steps; first += at_once) {
            rk_span some = rk_span_of(first, rk_min(first + at_once, steps));
            rk_blend_rows(RK_ARGUMENTS, variant, some);
            rk_barrier();
            rk_forward_items(RK_ARGUMENTS, variant, method, some);
            rk_barrier();
        }
    } else {
        rk_forward_items(RK_ARGUMENTS, variant, method, rk_span_of(0, steps));
    }
    if (variant.packed) {
        rk_barrier();
        if (steps > 0 && call->plan.forward.stage != 0) {
            rk_flush_stage(RK_ARGUMENTS, RK_PATCHES, rk_size_of(rk_patch_type(call, variant)));
            if (rk_gives_indices(call, method)) {
                rk_flush_stage(RK_ARGUMENTS, RK_EXTRA, 4);
            }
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
