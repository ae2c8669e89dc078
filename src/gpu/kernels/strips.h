/* Gathering from patches whose channels are neighbours. Threads run along the channels, and each
 * keeps a strip of the tile's pixels, four channels deep. */
#ifndef RK_GPU_KERNELS_STRIPS_H
#define RK_GPU_KERNELS_STRIPS_H

#include "gpu/kernels/weights.h"

/* Some bins of a box: each of `columns` in each of `rows`. */
typedef struct {
    const RK_GLOBAL char *patch;
    rk_u32 columns, rows;
    const RK_SHARED rk_weights *column_weights;
    int column_pitch;
    const RK_SHARED rk_weights *row_weights; /* unless rotated */
    rk_real weight;
} rk_bins;

enum { RK_COLUMNS_AT_ONCE = 4 };

/* The offsets are ready beforehand, so that no branch comes between the reads. */
RK_DEVICE void rk_fetch_bins(rk_raw *raw, const rk_reader *reader, const RK_GLOBAL char *patch,
                             rk_u32 row, const int *column, const rk_int64 *column_offset) {
    const RK_GLOBAL char *at = patch + row * reader->stride[RK_Y];
    RK_UNROLL
    for (int j = 0; j < RK_COLUMNS_AT_ONCE; j++) {
        raw[j] = rk_no_raw();
        if ((row | column[j]) < RK_MASK_BITS) {
            raw[j] = rk_fetch_from_buffer(at, reader, column_offset[j]);
        }
    }
}

/* Adds up a few columns of bins over their rows, and then spreads each sum along the strip. Waiting
 * for memory takes most of the time, so two rows are read at once where registers allow. */
RK_DEVICE void rk_add_bins(rk_gathered *sums, const rk_reader *reader, rk_bins bins, int strip,
                           bool rotated) {
    int rows_at_once = rk_packs(reader->variant) && !rotated ? 2 : 1;
    while (bins.columns != 0) {
        int column[RK_COLUMNS_AT_ONCE];
        rk_int64 column_offset[RK_COLUMNS_AT_ONCE];
        rk_values column_sum[RK_COLUMNS_AT_ONCE];
        RK_UNROLL
        for (int j = 0; j < RK_COLUMNS_AT_ONCE; j++) {
            column[j] = rk_take_bit(&bins.columns);
            column_offset[j] = (rk_u32)column[j] * reader->stride[RK_X];
            column_sum[j] = rk_splat(0);
        }
        rk_u32 rows = bins.rows;
        do {
            int row[2];
            rk_raw raw[2][RK_COLUMNS_AT_ONCE];
            RK_UNROLL
            for (int i = 0; i < 2; i++) {
                if (i < rows_at_once) {
                    row[i] = rk_take_bit(&rows);
                    rk_fetch_bins(raw[i], reader, bins.patch, row[i], column, column_offset);
                }
            }
            RK_UNROLL
            for (int i = 0; i < 2; i++) {
                if (i > 0 && (i >= rows_at_once || row[i] == RK_MASK_BITS)) {
                    break;
                }
                rk_real weight = rotated ? 1 : bins.weight * bins.row_weights[row[i]].at[strip];
                RK_UNROLL
                for (int j = 0; j < RK_COLUMNS_AT_ONCE; j++) {
                    column_sum[j] =
                        rk_add_scaled(column_sum[j], weight, rk_decode(reader, raw[i][j]));
                }
            }
        } while (!rotated && rows != 0);
        RK_UNROLL
        for (int j = 0; j < RK_COLUMNS_AT_ONCE; j++) {
            if (j > 0 && column[j] == RK_MASK_BITS) {
                break;
            }
            rk_weights weights = bins.column_weights[column[j] * bins.column_pitch];
            RK_UNROLL
            for (int x = 0; x < RK_STRIP; x++) {
                sums->quad[x] = rk_add_weighed(sums->quad[x], weights.at[x], column_sum[j]);
            }
        }
    }
}

RK_DEVICE void rk_add_box_to_strip(const rk_call *call, rk_gathered *sums, const rk_reader *reader,
                                   rk_weighed_box box, int strip, bool rotated) {
    int strips = call->plan.backward.tile[RK_Y];
    if (rotated) {
        RK_NO_UNROLL
        for (int p = 0; p < call->bins[RK_Y]; p++) {
            rk_bins bins = {box.patch, box.masks[p * strips + strip],
                            1U << p,   box.weights + p * call->bins[RK_X] * strips + strip,
                            strips,    box.weights,
                            1};
            rk_add_bins(sums, reader, bins, strip, true);
        }
        return;
    }
    rk_bins bins = {box.patch,
                    box.masks[RK_COLUMN_MASKS],
                    box.masks[RK_ROW_MASKS + strip],
                    box.weights,
                    1,
                    box.weights + call->bins[RK_X],
                    1};
    for (rk_u32 planes = bins.rows != 0 ? box.masks[RK_PLANE_MASK] : 0; planes != 0;) {
        int plane = rk_take_bit(&planes);
        bins.patch = box.patch + (rk_u32)plane * reader->stride[RK_Z];
        bins.weight = bins.row_weights[call->bins[RK_Y] + plane].at[0];
        rk_add_bins(sums, reader, bins, strip, false);
    }
}

/* Stores take four channels of a pixel if the layout allows, and else four pixels of a channel. */
RK_DEVICE void rk_write_strip(RK_PARAMETERS, rk_variant variant, const rk_gathered *sums, int strip,
                              int lane, int lane_bits) {
    const RK_SHARED rk_tile_head *head = (const RK_SHARED rk_tile_head *)shared;
    rk_layout layout = head->gradient;
    rk_region pixels = head->tile.pixels;
    int type = rk_type_in(variant, layout.dtype);
    int count = pixels.x.end - pixels.x.first;
    RK_GLOBAL char *at =
        rk_slot_data(memory, head->tile.slot) + layout.offset +
        rk_pixel_at(layout, pixels.x.first, pixels.y.first + strip, pixels.z.first);
    int channel[RK_QUAD];
    rk_raw raw[RK_STRIP];
    RK_UNROLL
    for (int j = 0; j < RK_QUAD; j++) {
        channel[j] = head->first_channel + rk_lane_channel(variant, lane, lane_bits, j);
        RK_UNROLL
        for (int x = 0; x < RK_STRIP; x++) {
            raw[x].at[j] =
                channel[j] < call->map_channels ? rk_narrow(sums->quad[x].at[j], type, 0) : 0;
        }
    }
    if (rk_packs(variant) && call->plan.backward.packed) {
        at += rk_channel_at(layout, channel[0]);
        RK_UNROLL
        for (int x = 0; x < RK_STRIP; x++) {
            if (x < count && channel[0] < layout.stored_channels) {
                rk_write_quad(at + x * layout.stride[RK_X], raw[x], 0, rk_size_of(type));
            }
        }
        return;
    }
    RK_UNROLL
    for (int j = 0; j < RK_QUAD; j++) {
        if (channel[j] >= layout.stored_channels) {
            break;
        }
        RK_GLOBAL char *plane = at + rk_channel_at(layout, channel[j]);
        RK_UNROLL
        for (int x = 0; x < RK_STRIP; x += RK_QUAD) {
            rk_raw run = {{raw[x].at[j], raw[x + 1].at[j], raw[x + 2].at[j], raw[x + 3].at[j]}};
            rk_write_run(plane + x * layout.stride[RK_X], layout.stride[RK_X], run, count - x,
                         rk_size_of(type));
        }
    }
}

#endif
