/* Backward passes give each block a tile of a map, which it alone writes. This finds the boxes
 * over a tile, in order: rk_mark sets each box's bit in the masks of its slot, its image and the
 * rows of tiles that it reaches along each axis, and a tile intersects its five masks. */
#ifndef RK_GPU_KERNELS_TILES_H
#define RK_GPU_KERNELS_TILES_H

#include "gpu/kernels/samples.h"

/* The slot whose tiles include this one. */
RK_DEVICE int rk_slot_of_tile(const rk_call *call, int tile) {
    int slot = 0;
    RK_UNROLL
    for (int i = 1; i < RK_SLOTS && i < RK_MAX_LEVELS; i++) {
        int first_tile = call->slot[i].first_tile;
        slot += i < call->level_count && tile >= first_tile;
    }
    return slot;
}

/* A max RoIPool follows its indices, to which a map is one long row. */
RK_DEVICE bool rk_follows_indices(rk_rules rules) {
    return rules.sampling == RK_RANGE && rules.reduce != RK_AVG;
}

RK_DEVICE rk_triple rk_tiled_size(rk_rules rules, int width, int height, int depth) {
    rk_triple size = {width, height, depth};
    if (rk_follows_indices(rules)) {
        size.x = width * height;
        size.y = 1;
    }
    return size;
}

RK_DEVICE int rk_mask_words(const rk_call *call) {
    return (int)(((rk_u32)call->boxes + RK_MASK_BITS - 1) / RK_MASK_BITS);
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

/* Where an element of a patch lies, from the patch's start. */
RK_DEVICE rk_int64 rk_element_at(rk_layout layout, int channel, rk_triple bin) {
    return rk_channel_at(layout, channel) + rk_pixel_at(layout, bin.x, bin.y, bin.z);
}

/* The least and the greatest index in each band of each box. */
RK_DEVICE RK_GLOBAL char *rk_index_span(const rk_call *call, const rk_memory *memory, int row,
                                        int band) {
    return memory->buffer[RK_WORKSPACE] + call->plan.backward.index_spans +
           ((rk_int64)row * call->plan.backward.bands + band) * 8;
}

RK_DEVICE rk_span rk_band_rows(const rk_call *call, rk_span bands) {
    int rows = call->plan.backward.band_rows;
    return rk_span_of(bands.first * rows, rk_min(bands.end * rows, call->bins[RK_Y]));
}

/* A block for each band finds the span of its indices, which need not come from a forward pass. */
RK_DEVICE void rk_span_indices(RK_PARAMETERS, rk_variant variant) {
    RK_SHARED rk_u32 *bounds = (RK_SHARED rk_u32 *)shared;
    rk_int64 row = rk_block(call);
    int band = rk_take_digit(&row, call->plan.backward.bands);
    if (rk_thread() == 0) {
        bounds[0] = ~0U;
        bounds[1] = 0;
    }
    rk_barrier();
    rk_layout layout = call->extra.indices;
    const RK_GLOBAL char *at = memory->buffer[RK_EXTRA] + rk_image_at(layout, (int)row);
    rk_u32 least = ~0U;
    int most = 0;
    bool channels_first = layout.block_stride == 4;
    rk_span rows = rk_band_rows(call, rk_span_of(band, band + 1));
    rk_int64 bins = (rk_int64)call->bins[RK_X] * (rows.end - rows.first);
    for (rk_int64 i = rk_thread(); i < bins * call->patch_channels; i += rk_threads()) {
        rk_int64 rest = i;
        int channel = channels_first ? rk_take_digit(&rest, call->patch_channels) : 0;
        rk_triple bin = {rk_take_digit(&rest, call->bins[RK_X]), 0, 0};
        bin.y = rows.first + rk_take_digit(&rest, rows.end - rows.first);
        rk_u32 index = rk_read4(at + rk_element_at(layout, channel + (int)rest, bin));
        least = index < least ? index : least;
        most = rk_max((int)index, most);
    }
    rk_atomic_min(bounds, least);
    rk_atomic_max(bounds + 1, (rk_u32)most);
    rk_barrier();
    if (rk_thread() == 0) {
        uint2 span = {bounds[0], bounds[1]};
        *(RK_GLOBAL uint2 *)rk_index_span(call, memory, (int)row, band) = span;
    }
}

/* The part of `pixels` between the indices of some bands. */
RK_DEVICE rk_span rk_indices_on(const rk_call *call, const rk_memory *memory, int row,
                                rk_span bands, rk_span pixels) {
    rk_u32 least = pixels.end;
    int most = 0;
    for (; bands.first < bands.end; bands.first++) {
        uint2 span = rk_read8(rk_index_span(call, memory, row, bands.first));
        least = span.x < least ? span.x : least;
        most = rk_max((int)span.y, most);
    }
    return rk_span_of(rk_max((int)least, pixels.first), rk_min(most, pixels.end - 1) + 1);
}

/* The pixels to which a sound box can send a gradient. */
RK_DEVICE rk_region rk_reach_of(const rk_call *call, const rk_memory *memory, rk_place place,
                                int row) {
    rk_region reach = {{0, place.size[RK_X] * place.size[RK_Y]}, {0, 1}, {0, 1}};
    if (rk_follows_indices(call->rules)) {
        if (call->plan.backward.index_spans != 0) {
            rk_span bands = rk_span_of(0, call->plan.backward.bands);
            reach.x = rk_indices_on(call, memory, row, bands, reach.x);
        }
        return reach;
    }
    rk_frame frame = rk_frame_of(call, call->rules, place);
    rk_span x_bins = rk_span_of(0, frame.x.bins);
    rk_span y_bins = rk_span_of(0, frame.y.bins);
    if (call->rules.rotated) {
        rk_area area =
            rk_rotated_reach(call->rules, frame.rotation, frame.x, x_bins, frame.y, y_bins);
        reach.x = area.x;
        reach.y = area.y;
        return reach;
    }
    reach.x = rk_reach(call->rules, frame.x, x_bins);
    reach.y = rk_reach(call->rules, frame.y, y_bins);
    reach.z = rk_reach(call->rules, frame.z, rk_span_of(0, frame.z.bins));
    return reach;
}

/* The masks of one kind that a box is in: `count` of them from `first`, wrapping around. */
typedef struct {
    int first, count;
} rk_run;

RK_DEVICE rk_run rk_run_of(rk_span pixels, int tile, int period) {
    int first = pixels.first / tile;
    rk_run run = {first % period, rk_is_empty(pixels) ? 0 : (pixels.end - 1) / tile + 1 - first};
    return run;
}

/* How many tiles are crowded, then the boxes on each tile, then the crowded tiles in any order. */
RK_DEVICE RK_GLOBAL rk_u32 *rk_crowds(const rk_call *call, const rk_memory *memory) {
    return (RK_GLOBAL rk_u32 *)(memory->buffer[RK_WORKSPACE] + call->plan.backward.crowds.at);
}

/* A block writes one word of every mask. */
RK_DEVICE void rk_mark(RK_PARAMETERS, rk_variant variant) {
    RK_SHARED rk_run *runs = (RK_SHARED rk_run *)shared;
    rk_backward_plan plan = call->plan.backward;
    int word = (int)rk_block(call);
    if (word == 0 && rk_thread() == 0 && plan.crowds.at != 0) {
        *rk_crowds(call, memory) = 0;
    }
    for (int bit = rk_thread(); bit < RK_MASK_BITS; bit += rk_threads()) {
        int row = word * RK_MASK_BITS + bit;
        rk_span spans[RK_MASK_KINDS] = {{0, 0}};
        rk_place place = rk_place_of(call, memory, rk_min(row, call->boxes - 1));
        if (row < call->boxes && place.state == RK_SOUND) {
            rk_region reach = rk_reach_of(call, memory, place, row);
            spans[RK_X] = reach.x;
            spans[RK_Y] = reach.y;
            spans[RK_Z] = reach.z;
            spans[RK_BY_SLOT] = rk_span_of(place.slot, place.slot + 1);
            spans[RK_BY_IMAGE] = rk_span_of(place.image, place.image + 1);
        }
        RK_UNROLL
        for (int kind = 0; kind < RK_MASK_KINDS; kind++) {
            int tile = kind < RK_AXES ? plan.tile[rk_min(kind, RK_Z)] : 1;
            runs[kind * RK_MASK_BITS + bit] = rk_run_of(spans[kind], tile, plan.period[kind]);
        }
    }
    rk_barrier();
    RK_GLOBAL rk_u32 *masks =
        (RK_GLOBAL rk_u32 *)(memory->buffer[RK_WORKSPACE] + RK_WORKSPACE_HEAD);
    for (int mask = rk_thread();; mask += rk_threads()) {
        int kind = 0;
        int within = mask;
        int period = plan.period[0];
        RK_UNROLL
        for (int next = 1; next < RK_MASK_KINDS; next++) {
            int next_period = plan.period[next];
            if (kind == next - 1 && within >= period) {
                within -= period;
                period = next_period;
                kind = next;
            }
        }
        if (within >= period) {
            break;
        }
        rk_u32 bits = 0;
        for (int bit = 0; bit < RK_MASK_BITS; bit++) {
            rk_run run = runs[kind * RK_MASK_BITS + bit];
            int distance = within - run.first + (within < run.first ? period : 0);
            bits |= (rk_u32)(distance < run.count) << bit;
        }
        masks[(rk_int64)mask * rk_mask_words(call) + word] = bits;
    }
}

/* Where a tile lies, and the masks that hold its boxes. */
typedef struct {
    rk_region pixels;
    int slot, image;
    int masks[RK_MASK_KINDS];
} rk_tile;

RK_DEVICE rk_span rk_tile_span(int index, int tile, int size) {
    return rk_span_of(index * tile, index * tile + rk_min(tile, size - index * tile));
}

RK_DEVICE int rk_take_tile_digit(rk_u32 *number, int size, int tile) {
    rk_u32 base = rk_pieces(size, tile);
    rk_u32 digit = *number % base;
    *number /= base;
    return (int)digit;
}

RK_DEVICE rk_tile rk_tile_of(const rk_call *call, rk_u32 number) {
    const int *side = call->plan.backward.tile;
    int index[RK_MASK_KINDS];
    index[RK_BY_SLOT] = rk_slot_of_tile(call, (int)number);
    rk_slot slot = rk_slot_of(call, index[RK_BY_SLOT]);
    rk_triple size = rk_tiled_size(call->rules, slot.size[RK_X], slot.size[RK_Y], slot.size[RK_Z]);
    number -= slot.first_tile;
    index[RK_X] = rk_take_tile_digit(&number, size.x, side[RK_X]);
    index[RK_Y] = rk_take_tile_digit(&number, size.y, side[RK_Y]);
    index[RK_Z] = size.z > 1 ? rk_take_tile_digit(&number, size.z, side[RK_Z]) : 0;
    index[RK_BY_IMAGE] = (int)number;
    rk_tile tile = {{rk_tile_span(index[RK_X], side[RK_X], size.x),
                     rk_tile_span(index[RK_Y], side[RK_Y], size.y),
                     rk_tile_span(index[RK_Z], side[RK_Z], size.z)},
                    index[RK_BY_SLOT],
                    index[RK_BY_IMAGE]};
    int before = 0;
    RK_UNROLL
    for (int kind = 0; kind < RK_MASK_KINDS; kind++) {
        int period = call->plan.backward.period[kind];
        tile.masks[kind] = before + (index[kind] < period ? index[kind] : index[kind] % period);
        before += period;
    }
    return tile;
}

RK_DEVICE rk_u32 rk_mask_word(const rk_call *call, const rk_memory *memory, int mask, int word) {
    return rk_read4(memory->buffer[RK_WORKSPACE] + RK_WORKSPACE_HEAD +
                    ((rk_int64)mask * rk_mask_words(call) + word) * 4);
}

/* A thread for each tile counts its boxes, and lists it if it is crowded. One block would go
 * through a crowded tile's boxes in turn while the rest of the card stood idle. */
RK_DEVICE void rk_count_boxes(RK_PARAMETERS, rk_variant variant) {
    enum { RK_AT_ONCE = 8 };
    int tiles = call->plan.backward.tiles;
    int number = (int)rk_block(call) * rk_threads() + rk_thread();
    if (number >= tiles) {
        return;
    }
    rk_tile tile = rk_tile_of(call, number);
    int words = rk_mask_words(call);
    int boxes = 0;
    RK_NO_UNROLL
    for (int first = 0; first < words; first += RK_AT_ONCE) {
        rk_u32 bits[RK_AT_ONCE];
        rk_u32 any = 0;
        RK_UNROLL
        for (int i = 0; i < RK_AT_ONCE; i++) {
            bits[i] = first + i < words
                          ? rk_mask_word(call, memory, tile.masks[RK_BY_IMAGE], first + i)
                          : 0;
            any |= bits[i];
        }
        if (any == 0) {
            continue;
        }
        RK_UNROLL
        for (int i = 0; i < RK_AT_ONCE; i++) {
            RK_UNROLL
            for (int kind = 0; kind < RK_BY_IMAGE; kind++) {
                bits[i] &=
                    rk_mask_word(call, memory, tile.masks[kind], rk_min(first + i, words - 1));
            }
            boxes += rk_count_bits(bits[i]);
        }
    }
    RK_GLOBAL rk_u32 *crowds = rk_crowds(call, memory);
    crowds[1 + number] = boxes;
    if (boxes > call->plan.backward.crowds.most_boxes) {
        crowds[1 + tiles + rk_take_ticket(crowds)] = number;
    }
}

enum { RK_SCAN_GROUP = 16 };

/* The head of shared memory. The rows of a batch of boxes follow, at RK_LISTING_BYTES. */
typedef struct {
    int counts[RK_MAX_THREADS];
    int group_counts[RK_MAX_THREADS / RK_SCAN_GROUP];
    rk_layout gradient; /* at the tile's image */
    rk_tile tile;
    int map_width, first_channel;
} rk_tile_head;

RK_DEVICE RK_SHARED int *rk_batch_rows(RK_SHARED char *shared) {
    return (RK_SHARED int *)(shared + RK_LISTING_BYTES);
}

/* The shared memory that is left to the kernel. The batch is padded to keep it aligned. */
RK_DEVICE RK_SHARED char *rk_tile_memory(const rk_call *call, RK_SHARED char *shared) {
    return (RK_SHARED char *)(rk_batch_rows(shared) + ((call->plan.backward.batch + 3) & -4));
}

/* The tile of the launch's block number `block`. Coarse levels have the most boxes on a tile, so
 * they start first. */
RK_DEVICE int rk_tile_of_block(const rk_call *call, rk_int64 block, int *chunk) {
    *chunk = rk_take_digit(&block, call->plan.backward.chunks);
    return call->plan.backward.tiles - 1 - (int)block;
}

/* Fills the head, and ends in a barrier. */
RK_DEVICE void rk_open_tile(const rk_call *call, RK_SHARED char *shared, int number,
                            int first_channel) {
    RK_SHARED rk_tile_head *head = (RK_SHARED rk_tile_head *)shared;
    if (rk_thread() == 0) {
        rk_tile tile = rk_tile_of(call, number);
        rk_slot slot = rk_slot_of(call, tile.slot);
        slot.layout.offset = rk_image_at(slot.layout, tile.image);
        head->gradient = slot.layout;
        head->tile = tile;
        head->map_width = slot.size[RK_X];
        head->first_channel = first_channel;
    }
    rk_barrier();
}

RK_DEVICE void rk_open_own_tile(const rk_call *call, RK_SHARED char *shared) {
    int chunk = 0;
    int number = rk_tile_of_block(call, rk_block(call), &chunk);
    rk_open_tile(call, shared, number, chunk * call->plan.backward.chunk);
}

/* The boxes over the tile among those of one word for each thread. */
typedef struct {
    rk_u32 word; /* this thread's, less the boxes that have been listed */
    int first_row, rank, total;
} rk_window;

RK_DEVICE rk_window rk_open_window(const rk_call *call, const rk_memory *memory,
                                   RK_SHARED char *shared, int first_word) {
    RK_SHARED rk_tile_head *head = (RK_SHARED rk_tile_head *)shared;
    int thread = rk_thread();
    int words = rk_min(rk_mask_words(call) - first_word, rk_threads());
    rk_window window = {0, 0, 0, 0};
    if (thread < words) {
        window.word = ~0U;
        window.first_row = (first_word + thread) * RK_MASK_BITS;
        RK_UNROLL
        for (int kind = 0; kind < RK_MASK_KINDS; kind++) {
            window.word &= rk_mask_word(call, memory, head->tile.masks[kind], first_word + thread);
        }
        bool images_wrap = call->images > call->plan.backward.period[RK_BY_IMAGE];
        for (rk_u32 left = images_wrap ? window.word : 0; left != 0; left &= left - 1) {
            int bit = rk_lowest_bit(left);
            bool is_other = rk_read_image(call, memory, window.first_row + bit) != head->tile.image;
            window.word ^= (rk_u32)is_other << bit;
        }
        head->counts[thread] = rk_count_bits(window.word);
    }
    rk_barrier();
    bool ends_group = thread % RK_SCAN_GROUP == RK_SCAN_GROUP - 1 || thread == words - 1;
    if (thread < words) {
        RK_UNROLL
        for (int i = 0; i < RK_SCAN_GROUP - 1; i++) {
            int other = (thread & -RK_SCAN_GROUP) + i;
            window.rank += other < thread ? head->counts[other] : 0;
        }
        if (ends_group) {
            head->group_counts[thread / RK_SCAN_GROUP] = window.rank + rk_count_bits(window.word);
        }
    }
    rk_barrier();
    RK_NO_UNROLL
    for (int group = 0; group * RK_SCAN_GROUP < words; group++) {
        window.rank += group < thread / RK_SCAN_GROUP ? head->group_counts[group] : 0;
        window.total += head->group_counts[group];
    }
    return window;
}

/* Lists the batch that starts `done` boxes into the window, ends in a barrier, and gives the
 * batch's length. */
RK_DEVICE int rk_list_batch(const rk_call *call, RK_SHARED char *shared, rk_window *window,
                            int done) {
    int count = rk_min(window->total - done, call->plan.backward.batch);
    for (; window->word != 0 && window->rank < done + count; window->rank++) {
        rk_batch_rows(shared)[window->rank - done] =
            window->first_row + rk_lowest_bit(window->word);
        window->word &= window->word - 1;
    }
    rk_barrier();
    return count;
}

/* The bins of an unrotated box that can reach `pixels`. Runs of bins that cannot are dropped from
 * each end, in halving lengths. */
RK_DEVICE rk_span rk_bins_over(rk_rules rules, rk_axis axis, rk_span pixels) {
    rk_span bins = rk_span_of(0, axis.bins);
    RK_NO_UNROLL
    for (int end = 0; end < 2; end++) {
        RK_NO_UNROLL
        for (int run = axis.bins; run > 0 && !rk_is_empty(bins);
             run = run > 1 ? (run + 1) / 2 : 0) {
            rk_span some = rk_overlap(bins, end ? rk_span_of(bins.end - run, bins.end)
                                                : rk_span_of(bins.first, bins.first + run));
            if (rk_is_empty(rk_overlap(rk_reach(rules, axis, some), pixels))) {
                bins = end ? rk_span_of(bins.first, some.first) : rk_span_of(some.end, bins.end);
            }
        }
    }
    return bins;
}

/* A bin's weights on neighbouring pixels along one axis. */
typedef struct {
    rk_real at[RK_STRIP];
} __attribute__((aligned(16))) rk_weights;

/* The weights of bin p on each of `pixels`, of which there are at most `most`. */
RK_DEVICE rk_weights rk_weights_on(rk_rules rules, rk_axis axis, int p, rk_span pixels, int most) {
    rk_bin bin = rk_bin_of(rules, axis, p, pixels);
    rk_weights weights = {{0}};
    RK_NO_UNROLL
    for (int k = bin.samples.first; k < bin.samples.end; k++) {
        rk_taps taps = rk_taps_of(rules, axis, bin, k);
        RK_UNROLL
        for (int j = 0; j < RK_STRIP; j++) {
            weights.at[j] += j < most && taps.low - pixels.first == j ? taps.low_weight : 0;
            weights.at[j] += j < most && taps.high - pixels.first == j ? taps.high_weight : 0;
        }
    }
    RK_UNROLL
    for (int j = 0; j < RK_STRIP; j++) {
        weights.at[j] = j < most && j < pixels.end - pixels.first ? weights.at[j] * bin.weight : 0;
    }
    return weights;
}

/* A box from the tile's list. */
RK_DEVICE rk_place rk_listed_place(const rk_call *call, const rk_memory *memory,
                                   RK_SHARED char *shared, int row) {
    const RK_SHARED rk_tile_head *head = (const RK_SHARED rk_tile_head *)shared;
    return rk_place_on_slot(call, rk_read_box(call, memory, row), head->tile.image,
                            head->tile.slot);
}

#endif
