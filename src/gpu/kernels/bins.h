/* The value of a bin, from a box's table. */
#ifndef RK_GPU_KERNELS_BINS_H
#define RK_GPU_KERNELS_BINS_H

#include "gpu/kernels/tables.h"

/* Takes two rows of two taps at a time, with all their reads in flight at once. */
RK_DEVICE rk_values rk_add_plane(rk_values sum, RK_SOURCE source, const rk_reader *reader,
                                 const RK_SHARED rk_tap *taps, rk_span x, rk_span y, rk_tap plane) {
    RK_NO_UNROLL
    for (; y.first < y.end; y.first += 2) {
        rk_tap rows[2] = {taps[y.first], taps[y.first + 1]};
        RK_UNROLL
        for (int i = 0; i < 2; i++) {
            rows[i].offset += plane.offset;
            rows[i].weight *= plane.weight;
        }
        RK_NO_UNROLL
        for (int next = x.first; next < x.end; next += 2) {
            rk_tap columns[2] = {taps[next], taps[next + 1]};
            rk_raw raw[4];
            RK_UNROLL
            for (int i = 0; i < 4; i++) {
                raw[i] = rk_fetch(source, reader, rows[i / 2].offset + columns[i % 2].offset);
            }
            RK_UNROLL
            for (int i = 0; i < 4; i++) {
                sum = rk_add_scaled(sum, rows[i / 2].weight * columns[i % 2].weight,
                                    rk_decode(reader, raw[i]));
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
    rk_span reach = rk_head_in(shared)->columns;
    int taps = rk_head_in(shared)->bins.x * call->plan.forward.taps;
    rk_blends blends = {(RK_SHARED rk_four *)(shared + call->plan.forward.stage), reach.first,
                        rk_clamp(reach.end - reach.first, 1, taps), reach.end - reach.first > taps};
    return blends;
}

/* `steps` counts fours of channels from the chunk's start. The maps are unblocked. */
RK_DEVICE void rk_blend_rows(RK_PARAMETERS, rk_variant variant, rk_span steps) {
    const RK_SHARED rk_forward_head *head = rk_head_in(shared);
    const RK_SHARED rk_span *table = rk_table_in(shared);
    const RK_SHARED rk_tap *taps = rk_taps_in(call, shared);
    rk_blends blends = rk_blends_of(call, shared);
    rk_divisor columns = rk_divisor_of(blends.columns);
    rk_divisor rows = rk_divisor_of(head->bins.y);
    rk_divisor room = rk_divisor_of(call->plan.forward.taps);
    rk_layout map = head->map;
    map.block = 1;
    int first_channel = head->first_channel + steps.first * RK_QUAD;
    int slot = head->slot;
    RK_NO_UNROLL
    for (int i = rk_thread(); i < (steps.end - steps.first) * rows.base * columns.base;
         i += rk_threads()) {
        int step = i;
        int column = rk_take_small_digit(&step, columns);
        rk_span y = table[call->plan.forward.tile[RK_X] + rk_take_small_digit(&step, rows)];
        rk_u32 x = blends.first_column + column;
        if (blends.by_tap) {
            int bin = column;
            rk_take_small_digit(&bin, room);
            if (column >= table[bin].end) {
                continue;
            }
            x = taps[column].pixel;
        }
        rk_reader reader = rk_channel_reader(call, variant, map, map.offset + x * map.stride[RK_X],
                                             first_channel + step * RK_QUAD, 0, 0);
        rk_values sum = rk_splat(0);
        RK_NO_UNROLL
        for (; y.first < y.end; y.first += 2) {
            rk_tap pair[2] = {taps[y.first], taps[y.first + 1]};
            rk_raw low = rk_fetch(RK_SLOT_SOURCE(slot), &reader, pair[0].offset);
            rk_raw high = rk_fetch(RK_SLOT_SOURCE(slot), &reader, pair[1].offset);
            sum = rk_add_scaled(sum, pair[0].weight, rk_decode(&reader, low));
            sum = rk_add_scaled(sum, pair[1].weight, rk_decode(&reader, high));
        }
        blends.at[i] = rk_four_of(sum);
    }
}

/* `row` counts through the fours of channels too. */
RK_DEVICE rk_values rk_sum_blends(rk_blends blends, const RK_SHARED rk_tap *taps, rk_span x,
                                  int row) {
    rk_values sum = rk_splat(0);
    RK_NO_UNROLL
    for (; x.first < x.end; x.first += 2) {
        RK_UNROLL
        for (int i = 0; i < 2; i++) {
            rk_tap tap = taps[x.first + i];
            int column = blends.by_tap ? x.first + i : tap.pixel - blends.first_column;
            sum = rk_add_scaled(sum, tap.weight,
                                rk_values_of(blends.at[row * blends.columns + column]));
        }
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

#endif
