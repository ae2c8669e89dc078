/* The backward pass of 1D and 2D averages with wide outputs, such as image crops. A tile is a few
 * rows of as many pixels as there are threads. For each box, a thread first takes a column of bins
 * and adds it up for each of the rows; then it takes a column of pixels and blends those sums. */
#ifndef RK_GPU_KERNELS_COLUMNS_H
#define RK_GPU_KERNELS_COLUMNS_H

#include "gpu/kernels/culling.h"
#include "gpu/kernels/weights.h"

/* The rows of a tile, four channels deep. */
typedef struct {
    rk_values row[RK_COLUMN_ROWS];
} rk_column_sums;

/* One axis of a box, and the bins along it that may reach the tile. */
typedef struct {
    rk_axis axis;
    rk_span bins;
} rk_box_side;

/* Each array has an entry for each thread, but where it says otherwise. */
typedef struct {
    RK_SHARED rk_box_side *sides;   /* x and y of each box in the batch */
    RK_SHARED rk_four *sums;        /* RK_COLUMN_ROWS arrays, by column of bins */
    RK_SHARED rk_four *row_weights; /* by row of bins */
    RK_SHARED rk_span *pixels;      /* by column of bins */
    /* By column of pixels, and once more for the rows: the first and last bin with any weight. */
    RK_SHARED rk_u32 *first, *last;
    /* Bins move steadily over the pixels, so their weights form a band; see rk_band_index. */
    RK_SHARED rk_real *band;
} rk_column_tables;

RK_DEVICE rk_column_tables rk_column_tables_of(const rk_call *call, RK_SHARED char *shared) {
    rk_column_tables tables;
    RK_SHARED char *start = rk_tile_memory(call, shared);
    tables.sides = (RK_SHARED rk_box_side *)start;
    tables.sums = (RK_SHARED rk_four *)(start + call->plan.backward.batch * RK_COLUMN_BOX_BYTES);
    tables.row_weights = tables.sums + RK_COLUMN_ROWS * rk_threads();
    tables.pixels = (RK_SHARED rk_span *)(tables.row_weights + rk_threads());
    tables.first = (RK_SHARED rk_u32 *)(tables.pixels + rk_threads());
    tables.last = tables.first + rk_threads() + 1;
    tables.band = (RK_SHARED rk_real *)(tables.last + rk_threads() + 1);
    return tables;
}

RK_DEVICE int rk_band_index(int column, int x, bool descends) {
    return RK_BAND_PITCH * (descends ? rk_threads() - 1 - column : column) + x;
}

/* Gives whether the bin has any pixel in the tile. Its pixels ascend, and are cleared as they come.
 */
RK_DEVICE bool rk_weigh_column(rk_rules rules, rk_axis axis, int q, rk_span tile,
                               rk_column_tables tables) {
    rk_bin bin = rk_bin_of(rules, axis, q, tile);
    RK_SHARED rk_real *weights = tables.band + rk_band_index(rk_thread(), 0, axis.step < 0);
    rk_span pixels = rk_span_of(0, 0);
    for (int i = 0; i < bin.samples.end - bin.samples.first; i++) {
        rk_taps taps = rk_taps_of(rules, axis, bin, rk_ascending_sample(axis, bin, i));
        RK_UNROLL
        for (int side = 0; side < 2; side++) {
            int x = (side ? taps.high : taps.low) - tile.first;
            if (x < 0 || x >= tile.end - tile.first) {
                continue;
            }
            pixels = rk_is_empty(pixels) ? rk_span_of(x, x) : pixels;
            for (; pixels.end <= x; pixels.end++) {
                weights[pixels.end] = 0;
                rk_atomic_min(tables.first + pixels.end, (rk_u32)rk_thread());
                rk_atomic_max(tables.last + pixels.end, (rk_u32)rk_thread());
            }
            weights[x] += bin.weight * (side ? taps.high_weight : taps.low_weight);
        }
    }
    tables.pixels[rk_thread()] = pixels;
    return !rk_is_empty(pixels);
}

RK_DEVICE void rk_weigh_row(rk_rules rules, rk_axis axis, int p, rk_span tile,
                            rk_column_tables tables) {
    rk_weights weights = rk_weights_on(rules, axis, p, tile, RK_COLUMN_ROWS);
    rk_four four = {{weights.at[0], weights.at[1], weights.at[2], weights.at[3]}};
    tables.row_weights[rk_thread()] = four;
    if (weights.at[0] != 0 || weights.at[1] != 0 || weights.at[2] != 0 || weights.at[3] != 0) {
        rk_atomic_min(tables.first + rk_threads(), (rk_u32)rk_thread());
        rk_atomic_max(tables.last + rk_threads(), (rk_u32)rk_thread());
    }
}

RK_DEVICE rk_span rk_noted_bins(rk_column_tables tables, int i) {
    return rk_span_of((int)tables.first[i], (int)tables.last[i] + 1);
}

RK_DEVICE void rk_forget_bins(rk_column_tables tables, int i) {
    tables.first[i] = RK_MAX_THREADS;
    tables.last[i] = 0;
}

/* `column` is the thread's column of bins, from the first row in the tables. */
RK_DEVICE void rk_add_column(rk_column_sums *sums, const rk_reader *reader,
                             const RK_GLOBAL char *column, rk_column_tables tables) {
    enum { RK_AT_ONCE = 8 };
    rk_span rows = rk_noted_bins(tables, rk_threads());
    RK_NO_UNROLL
    for (; rows.first < rows.end; rows.first += RK_AT_ONCE) {
        rk_raw raw[RK_AT_ONCE];
        RK_UNROLL
        for (int i = 0; i < RK_AT_ONCE; i++) {
            raw[i] = rk_no_raw();
            if (rows.first + i < rows.end) {
                raw[i] = rk_fetch_from_buffer(column, reader,
                                              (rk_u32)(rows.first + i) * reader->stride[RK_Y]);
            }
        }
        RK_UNROLL
        for (int i = 0; i < RK_AT_ONCE; i++) {
            if (rows.first + i >= rows.end) {
                break;
            }
            rk_four weights = tables.row_weights[rows.first + i];
            RK_UNROLL
            for (int y = 0; y < RK_COLUMN_ROWS; y++) {
                sums->row[y] =
                    rk_add_weighed(sums->row[y], weights.at[y], rk_decode(reader, raw[i]));
            }
        }
    }
}

RK_DEVICE void rk_blend_columns(rk_column_sums *sums, rk_column_tables tables, bool descends) {
    rk_span columns = rk_noted_bins(tables, rk_thread());
    rk_forget_bins(tables, rk_thread());
    RK_NO_UNROLL
    for (int q = columns.first; q < columns.end; q++) {
        if (rk_holds(tables.pixels[q], rk_thread())) {
            rk_real weight = tables.band[rk_band_index(q, rk_thread(), descends)];
            RK_UNROLL
            for (int y = 0; y < RK_COLUMN_ROWS; y++) {
                rk_values column = rk_values_of(tables.sums[y * rk_threads() + q]);
                sums->row[y] = rk_add_weighed(sums->row[y], weight, column);
            }
        }
    }
}

RK_DEVICE rk_column_sums rk_no_column_sums(void) {
    rk_column_sums sums;
    RK_UNROLL
    for (int y = 0; y < RK_COLUMN_ROWS; y++) {
        sums.row[y] = rk_splat(0);
    }
    return sums;
}

/* Ends in a barrier. */
RK_DEVICE void rk_find_sides(RK_PARAMETERS, int boxes) {
    const RK_SHARED rk_tile_head *head = (const RK_SHARED rk_tile_head *)shared;
    RK_NO_UNROLL
    for (int i = rk_thread(); i < 2 * boxes; i += rk_threads()) {
        rk_place place = rk_listed_place(call, memory, shared, rk_batch_rows(shared)[i / 2]);
        rk_box_side side = {rk_axis_at(call, place, i % 2)};
        side.bins = side.axis.bins > rk_threads()
                        ? rk_bins_over(call->rules, side.axis, rk_side_of(head->tile.pixels, i % 2))
                        : rk_span_of(0, side.axis.bins);
        rk_column_tables_of(call, shared).sides[i] = side;
    }
    rk_barrier();
}

/* Takes the bins in squares of one row and column for each thread. */
RK_DEVICE void rk_add_patch(RK_PARAMETERS, rk_column_sums *pixels, const rk_reader *reader,
                            int box) {
    const RK_SHARED rk_tile_head *head = (const RK_SHARED rk_tile_head *)shared;
    rk_column_tables tables = rk_column_tables_of(call, shared);
    const RK_SHARED rk_box_side *x = tables.sides + 2 * box;
    const RK_SHARED rk_box_side *y = x + 1;
    const RK_GLOBAL char *patch =
        memory->buffer[RK_PATCHES] + rk_image_at(call->patches, rk_batch_rows(shared)[box]);
    int right = rk_is_empty(y->bins) ? 0 : x->bins.end;
    RK_NO_UNROLL
    for (int left = x->bins.first; left < right; left += rk_threads()) {
        int q = left + rk_thread();
        bool has_column =
            q < right && rk_weigh_column(call->rules, x->axis, q, head->tile.pixels.x, tables);
        rk_column_sums sums = rk_no_column_sums();
        RK_NO_UNROLL
        for (int top = y->bins.first; top < y->bins.end; top += rk_threads()) {
            if (top + rk_thread() < y->bins.end) {
                rk_weigh_row(call->rules, y->axis, top + rk_thread(), head->tile.pixels.y, tables);
            }
            rk_barrier();
            if (has_column) {
                rk_add_column(&sums, reader, patch + rk_pixel_at(call->patches, q, top, 0), tables);
            }
            RK_UNROLL
            for (int i = 0; i < RK_COLUMN_ROWS; i++) {
                tables.sums[i * rk_threads() + rk_thread()] = rk_four_of(sums.row[i]);
            }
            rk_barrier();
            if (rk_thread() == 0) {
                rk_forget_bins(tables, rk_threads());
            }
            if (top + rk_threads() >= y->bins.end) {
                rk_blend_columns(pixels, tables, x->axis.step < 0);
            }
            rk_barrier();
        }
    }
}

RK_DEVICE void rk_gather_columns(RK_PARAMETERS, rk_variant variant) {
    const RK_SHARED rk_tile_head *head = (const RK_SHARED rk_tile_head *)shared;
    for (int i = rk_thread(); i <= rk_threads(); i += rk_threads()) {
        rk_forget_bins(rk_column_tables_of(call, shared), i);
    }
    rk_open_own_tile(call, shared);
    rk_reader reader =
        rk_channel_reader(call, variant, call->patches, 0, head->first_channel, 0, 0);
    rk_column_sums sums = rk_no_column_sums();
    for (int word = 0; word < rk_mask_words(call); word += rk_threads()) {
        rk_window window = rk_open_window(call, memory, shared, word);
        for (int done = 0; done < window.total; done += call->plan.backward.batch) {
            int count = rk_list_batch(call, shared, &window, done);
            rk_find_sides(RK_ARGUMENTS, count);
            RK_NO_UNROLL
            for (int box = 0; box < count; box++) {
                rk_add_patch(RK_ARGUMENTS, &sums, &reader, box);
            }
            rk_barrier();
        }
    }
    rk_layout layout = head->gradient;
    rk_region tile = head->tile.pixels;
    int type = rk_type_in(variant, layout.dtype);
    RK_UNROLL
    for (int j = 0; j < RK_QUAD; j++) {
        int channel = head->first_channel + j;
        RK_GLOBAL char *at = rk_slot_data(memory, head->tile.slot) + layout.offset +
                             rk_channel_at(layout, channel) +
                             rk_pixel_at(layout, tile.x.first + rk_thread(), tile.y.first, 0);
        bool exists = channel < layout.stored_channels && tile.x.first + rk_thread() < tile.x.end;
        RK_UNROLL
        for (int y = 0; y < RK_COLUMN_ROWS; y++) {
            if (exists && tile.y.first + y < tile.y.end) {
                rk_real sum = channel < call->map_channels ? sums.row[y].at[j] : 0;
                rk_write(at + y * layout.stride[RK_Y], rk_narrow(sum, type, 0), rk_size_of(type));
            }
        }
    }
}

#endif
