/* The backward pass of whatever does not gather well: maxima, position-sensitive maps, few channels
 * and float64. Threads run over the bins of a batch of boxes and send each term to a cell for its
 * pixel and channel. */
#ifndef RK_GPU_KERNELS_SCATTER_H
#define RK_GPU_KERNELS_SCATTER_H

#include "gpu/kernels/culling.h"
#include "gpu/kernels/exact_sum.h"

enum { RK_TO_INDICES, RK_TO_SAMPLES, RK_TO_ROTATED, RK_TO_WINNERS };

RK_DEVICE rk_rules rk_scatter_rules(const rk_call *call, int target) {
    return target == RK_TO_ROTATED ? rk_rotated_rules(call->rules) : rk_upright_rules(call->rules);
}

/* An element of a patch, and the channel of the tile that it feeds. */
typedef struct {
    rk_triple bin;
    int patch_channel;
    int first_cell;
} rk_element;

RK_DEVICE int rk_tile_pixels(const rk_call *call) {
    return call->plan.backward.tile[RK_X] * call->plan.backward.tile[RK_Y] *
           call->plan.backward.tile[RK_Z];
}

/* Element `number` of those in some bins of a patch that feed the tile's `channels` channels. */
RK_DEVICE rk_element rk_element_of(const rk_call *call, int first_channel, int channels,
                                   rk_region bins, rk_int64 number) {
    rk_element element;
    int channel = 0;
    if (call->rules.position_sensitive) {
        channel = (int)number;
        number += first_channel;
    } else if (call->plan.backward.channels_last) {
        channel = rk_take_digit(&number, channels);
    }
    element.bin.x = bins.x.first + rk_take_digit(&number, bins.x.end - bins.x.first);
    element.bin.y = bins.y.first + rk_take_digit(&number, bins.y.end - bins.y.first);
    element.bin.z = bins.z.first + rk_take_digit(&number, bins.z.end - bins.z.first);
    channel += call->rules.position_sensitive ? 0 : (int)number;
    element.patch_channel = call->rules.position_sensitive ? (int)number : first_channel + channel;
    element.first_cell = channel * rk_tile_pixels(call);
    return element;
}

RK_DEVICE void rk_offer_tap(const rk_call *call, rk_cells cells, rk_region pixels,
                            rk_element element, rk_sample sample, int tap, rk_real gradient,
                            int round) {
    rk_triple pixel = rk_tap_pixel(sample, tap);
    rk_real weight = rk_tap_weight(sample, tap);
    if (weight != 0 && rk_holds(pixels.x, pixel.x) && rk_holds(pixels.y, pixel.y) &&
        rk_holds(pixels.z, pixel.z)) {
        int row =
            (pixel.z - pixels.z.first) * call->plan.backward.tile[RK_Y] + pixel.y - pixels.y.first;
        int cell = row * call->plan.backward.tile[RK_X] + pixel.x - pixels.x.first;
        rk_offer(cells, element.first_cell + cell, weight * gradient, round);
    }
}

/* The maps that RK_TO_WINNERS reads are in the slots after the gradients. */
RK_DEVICE void rk_offer_bin(RK_PARAMETERS, rk_variant variant, int target, rk_cells cells,
                            rk_element element, int row, int round) {
    const RK_SHARED rk_tile_head *head = (const RK_SHARED rk_tile_head *)shared;
    rk_region pixels = head->tile.pixels;
    rk_rules rules = rk_scatter_rules(call, target);
    rk_frame frame = rk_frame_of(call, rules, rk_listed_place(call, memory, shared, row));
    if (target != RK_TO_SAMPLES) {
        frame = rk_grid_frame(rules, frame);
    }
    rk_walk walk = rk_walk_of(rules, &frame, element.bin, pixels);
    if (!rk_next_sample(rules, &frame, &walk)) {
        return;
    }
    rk_real gradient =
        rk_read_real(memory->buffer[RK_PATCHES] + rk_image_at(call->patches, row) +
                         rk_element_at(call->patches, element.patch_channel, element.bin),
                     rk_type_of(RK_ANY, call->patches.dtype));
    if (target != RK_TO_WINNERS) {
        gradient *= rk_walk_weight(&walk);
        do {
            RK_NO_UNROLL
            for (int tap = 0; tap < rk_tap_count(call->rules); tap++) {
                rk_offer_tap(call, cells, pixels, element, walk.sample, tap, gradient, round);
            }
        } while (rk_next_sample(rules, &frame, &walk));
        return;
    }
    int slot = call->level_count + head->tile.slot;
    rk_layout map = rk_slot_of(call, slot).layout;
    rk_reader reader = rk_bin_reader(call, variant, map, rk_image_at(map, head->tile.image),
                                     element.bin, element.patch_channel, 0, 0);
    rk_winner winner;
    rk_maximum(rules, &frame, element.bin, RK_SLOT_SOURCE(slot), &reader, &winner);
    RK_NO_UNROLL
    for (int tap = 0; winner.is_sample && tap < rk_tap_count(call->rules); tap++) {
        if (call->rules.reduce != RK_TAP_MAX || tap == winner.tap) {
            rk_offer_tap(call, cells, pixels, element, winner.sample, tap, gradient, round);
        }
    }
}

/* One element of every `step`th box of the batch. */
RK_DEVICE void rk_offer_to_indices(RK_PARAMETERS, rk_variant variant, rk_cells cells,
                                   rk_element element, rk_span boxes, int step, int round) {
    enum { RK_AT_ONCE = 8 };
    const RK_SHARED rk_tile_head *head = (const RK_SHARED rk_tile_head *)shared;
    rk_span pixels = head->tile.pixels.x;
    int type = rk_type_in(variant, call->patches.dtype);
    const RK_GLOBAL char *gradients =
        memory->buffer[RK_PATCHES] +
        rk_element_at(call->patches, element.patch_channel, element.bin);
    const RK_GLOBAL char *indices =
        memory->buffer[RK_EXTRA] +
        rk_element_at(call->extra.indices, element.patch_channel, element.bin);
    RK_NO_UNROLL
    for (int first = boxes.first; first < boxes.end; first += RK_AT_ONCE * step) {
        int index[RK_AT_ONCE];
        rk_bits gradient[RK_AT_ONCE];
        RK_UNROLL
        for (int i = 0; i < RK_AT_ONCE; i++) {
            int row = rk_batch_rows(shared)[rk_min(first + i * step, boxes.end - 1)];
            index[i] = (int)rk_read4(indices + rk_image_at(call->extra.indices, row));
            gradient[i] =
                rk_read_bits(gradients + rk_image_at(call->patches, row), rk_size_of(type));
        }
        RK_UNROLL
        for (int i = 0; i < RK_AT_ONCE; i++) {
            if (first + i * step < boxes.end && rk_holds(pixels, index[i])) {
                rk_offer(cells, element.first_cell + index[i] - pixels.first,
                         rk_widen(gradient[i], type), round);
            }
        }
    }
}

RK_DEVICE rk_int64 rk_volume_of(rk_region region) {
    return (rk_int64)rk_max(region.x.end - region.x.first, 0) *
           rk_max(region.y.end - region.y.first, 0) * rk_max(region.z.end - region.z.first, 0);
}

/* With fewer elements than threads, groups of threads take the boxes in turn. */
RK_DEVICE void rk_offer_boxes(RK_PARAMETERS, rk_variant variant, int target, rk_cells cells,
                              rk_span boxes, rk_region bins, int round) {
    const RK_SHARED rk_tile_head *head = (const RK_SHARED rk_tile_head *)shared;
    int channels = rk_clamp(call->map_channels - head->first_channel, 0, call->plan.backward.chunk);
    rk_int64 elements = call->rules.position_sensitive ? channels : channels * rk_volume_of(bins);
    int group_size = elements < rk_threads() ? rk_max((int)elements, 1) : rk_threads();
    int groups = rk_threads() / group_size;
    int group = rk_thread() / group_size;
    boxes.first += group;
    RK_NO_UNROLL
    for (rk_int64 number = rk_thread() - group * group_size; group < groups && number < elements;
         number += group_size) {
        rk_element element = rk_element_of(call, head->first_channel, channels, bins, number);
        if (target == RK_TO_INDICES) {
            rk_offer_to_indices(RK_ARGUMENTS, variant, cells, element, boxes, groups, round);
            continue;
        }
        RK_NO_UNROLL
        for (int box = boxes.first; box < boxes.end; box += groups) {
            rk_offer_bin(RK_ARGUMENTS, variant, target, cells, element, rk_batch_rows(shared)[box],
                         round);
        }
    }
}

/* Culled boxes go one at a time, each with its own bins. */
RK_DEVICE void rk_offer_batch(RK_PARAMETERS, rk_variant variant, int target, rk_cells cells,
                              const RK_SHARED rk_culled *culled, int count, int round) {
    bool culls = call->plan.backward.culls;
    int run = culls ? 1 : count;
    RK_NO_UNROLL
    for (int box = 0; box < count; box += run) {
        rk_region bins = {{0, call->bins[RK_X]}, {0, call->bins[RK_Y]}, {0, call->bins[RK_Z]}};
        if (culls && target == RK_TO_INDICES) {
            bins.y = rk_band_rows(call, culled[box].side[RK_Y]);
        } else if (culls) {
            bins.x = culled[box].side[RK_X];
            bins.y = culled[box].side[RK_Y];
            bins.z = culled[box].side[RK_Z];
        }
        rk_offer_boxes(RK_ARGUMENTS, variant, target, cells, rk_span_of(box, box + run), bins,
                       round);
    }
}

RK_DEVICE void rk_write_sums(RK_PARAMETERS, const RK_SHARED rk_real *sums) {
    const RK_SHARED rk_tile_head *head = (const RK_SHARED rk_tile_head *)shared;
    rk_backward_plan plan = call->plan.backward;
    rk_layout layout = head->gradient;
    rk_region pixels = head->tile.pixels;
    int type = rk_type_of(RK_ANY, layout.dtype);
    rk_divisor lanes = rk_divisor_of(plan.channels_last ? plan.chunk : 1);
    rk_divisor area = rk_divisor_of(rk_tile_pixels(call));
    rk_divisor columns = rk_divisor_of(plan.tile[RK_X]);
    rk_divisor rows = rk_divisor_of(plan.tile[RK_Y]);
    bool is_row = layout.stride[RK_Y] == head->map_width * layout.stride[RK_X];
    for (int i = rk_thread(); i < area.base * plan.chunk; i += rk_threads()) {
        int channel = i;
        int lane = rk_take_small_digit(&channel, lanes);
        int z = rk_take_small_digit(&channel, area);
        channel += lane;
        rk_real sum = sums[channel * area.base + z];
        rk_u32 x = (rk_u32)pixels.x.first + rk_take_small_digit(&z, columns);
        int y = pixels.y.first + rk_take_small_digit(&z, rows);
        z += pixels.z.first;
        if (x >= (rk_u32)pixels.x.end || y >= pixels.y.end || z >= pixels.z.end ||
            channel >= layout.stored_channels - head->first_channel) {
            continue;
        }
        if (rk_follows_indices(call->rules) && !is_row) {
            y = (int)x / head->map_width;
            x -= y * head->map_width;
        }
        rk_write(rk_slot_data(memory, head->tile.slot) + layout.offset +
                     rk_channel_at(layout, head->first_channel + channel) +
                     rk_pixel_at(layout, (int)x, y, z),
                 rk_narrow(sum, type, 0), rk_size_of(type));
    }
}

RK_DEVICE void rk_scatter(RK_PARAMETERS, rk_variant variant, int target) {
    rk_backward_plan plan = call->plan.backward;
    RK_SHARED rk_real *sums = (RK_SHARED rk_real *)rk_tile_memory(call, shared);
    int count = rk_tile_pixels(call) * plan.chunk;
    rk_cells cells = {(RK_SHARED rk_u32 *)(sums + count), count, plan.precision};
    RK_SHARED rk_culled *culled = (RK_SHARED rk_culled *)(cells.words + (2 * RK_LIMBS + 1) * count);
    for (int cell = rk_thread(); cell < count; cell += rk_threads()) {
        sums[cell] = 0;
        rk_clear_cell(cells, cell);
    }
    rk_open_own_tile(call, shared);
    for (int word = 0; word < rk_mask_words(call); word += rk_threads()) {
        rk_window window = rk_open_window(call, memory, shared, word);
        for (int done = 0; done < window.total; done += plan.batch) {
            if (target == RK_TO_INDICES) {
                rk_forget_bands(call, culled);
            }
            int boxes = rk_list_batch(call, shared, &window, done);
            if (target == RK_TO_INDICES) {
                rk_cull_bands(RK_ARGUMENTS, culled, plan.culls ? boxes : 0);
            } else {
                rk_cull_bins(RK_ARGUMENTS, rk_scatter_rules(call, target), culled,
                             plan.culls ? boxes : 0);
            }
            rk_barrier();
            RK_NO_UNROLL
            for (int round = RK_MEASURING; round <= RK_ADDING; round++) {
                rk_offer_batch(RK_ARGUMENTS, variant, target, cells, culled, boxes, round);
                rk_barrier();
            }
            for (int cell = rk_thread(); cell < count; cell += rk_threads()) {
                sums[cell] += rk_cell_sum(cells, cell);
                rk_clear_cell(cells, cell);
            }
        }
    }
    rk_barrier();
    rk_write_sums(RK_ARGUMENTS, sums);
}

RK_DEVICE void rk_scatter_to_indices(RK_PARAMETERS, rk_variant variant) {
    rk_scatter(RK_ARGUMENTS, variant, RK_TO_INDICES);
}

RK_DEVICE void rk_scatter_to_samples(RK_PARAMETERS, rk_variant variant) {
    rk_scatter(RK_ARGUMENTS, variant, RK_TO_SAMPLES);
}

RK_DEVICE void rk_scatter_to_rotated(RK_PARAMETERS, rk_variant variant) {
    rk_scatter(RK_ARGUMENTS, variant, RK_TO_ROTATED);
}

RK_DEVICE void rk_scatter_to_winners(RK_PARAMETERS, rk_variant variant) {
    rk_scatter(RK_ARGUMENTS, variant, RK_TO_WINNERS);
}

#endif
