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

/* A block for each box finds the span of its indices, which need not come from a forward pass. */
RK_DEVICE void rk_span_indices(RK_PARAMETERS, rk_variant variant) {
    RK_SHARED rk_u32 *bounds = (RK_SHARED rk_u32 *)shared;
    int row = (int)rk_block(call);
    if (rk_thread() == 0) {
        bounds[0] = ~0U;
        bounds[1] = 0;
    }
    rk_barrier();
    rk_layout layout = call->extra.indices;
    const RK_GLOBAL char *at = memory->buffer[RK_EXTRA] + rk_image_at(layout, row);
    rk_u32 least = ~0U;
    int most = 0;
    bool channels_first = layout.block_stride == 4;
    rk_int64 bins = rk_bin_count(call);
    for (rk_int64 i = rk_thread(); i < bins * call->patch_channels; i += rk_threads()) {
        rk_int64 rest = i;
        int channel = channels_first ? rk_take_digit(&rest, call->patch_channels) : 0;
        rk_triple bin = {rk_take_digit(&rest, call->bins[RK_X]), 0, 0};
        bin.y = rk_take_digit(&rest, call->bins[RK_Y]);
        rk_u32 index = rk_read4(at + rk_element_at(layout, channel + (int)rest, bin));
        least = index < least ? index : least;
        most = rk_max((int)index, most);
    }
    rk_atomic_min(bounds, least);
    rk_atomic_max(bounds + 1, (rk_u32)most);
    rk_barrier();
    if (rk_thread() == 0) {
        uint2 span = {bounds[0], bounds[1]};
        ((RK_GLOBAL uint2 *)(memory->buffer[RK_WORKSPACE] + call->plan.backward.index_spans))[row] =
            span;
    }
}

/* The pixels to which a sound box can send a gradient. */
RK_DEVICE rk_region rk_reach_of(const rk_call *call, const rk_memory *memory, rk_place place,
                                int row) {
    rk_region reach = {{0, place.size[RK_X] * place.size[RK_Y]}, {0, 1}, {0, 1}};
    if (rk_follows_indices(call->rules)) {
        rk_int64 spans = call->plan.backward.index_spans;
        if (spans != 0) {
            uint2 span = rk_read8(memory->buffer[RK_WORKSPACE] + spans + (rk_int64)row * 8);
            reach.x.first = (int)span.x < 0 ? reach.x.end : (int)span.x;
            reach.x.end = rk_min((int)span.y, reach.x.end - 1) + 1;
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

/* A block writes one word of every mask. */
RK_DEVICE void rk_mark(RK_PARAMETERS, rk_variant variant) {
    RK_SHARED rk_run *runs = (RK_SHARED rk_run *)shared;
    rk_backward_plan plan = call->plan.backward;
    int word = (int)rk_block(call);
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
    RK_GLOBAL rk_u32 *masks = (RK_GLOBAL rk_u32 *)(memory->buffer[RK_WORKSPACE] + plan.masks);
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

enum { RK_SCAN_GROUP = 16 };

/* The head of shared memory. The rows of a batch of boxes follow, at RK_LISTING_BYTES. */
typedef struct {
    int counts[RK_MAX_THREADS];
    int group_counts[RK_MAX_THREADS / RK_SCAN_GROUP];
    rk_layout gradient; /* at the tile's image */
    rk_region pixels;
    int map_width, slot, image, first_channel;
    int masks[RK_MASK_KINDS];
} rk_tile_head;

RK_DEVICE RK_SHARED int *rk_batch_rows(RK_SHARED char *shared) {
    return (RK_SHARED int *)(shared + RK_LISTING_BYTES);
}

/* The shared memory that is left to the kernel. The batch is padded to keep it aligned. */
RK_DEVICE RK_SHARED char *rk_tile_memory(const rk_call *call, RK_SHARED char *shared) {
    return (RK_SHARED char *)(rk_batch_rows(shared) + ((call->plan.backward.batch + 3) & -4));
}

RK_DEVICE rk_span rk_tile_span(int index, int tile, int size) {
    return rk_span_of(index * tile, index * tile + rk_min(tile, size - index * tile));
}

/* Fills the head, and ends in a barrier. */
RK_DEVICE void rk_open_tile(const rk_call *call, RK_SHARED char *shared) {
    RK_SHARED rk_tile_head *head = (RK_SHARED rk_tile_head *)shared;
    rk_backward_plan plan = call->plan.backward;
    if (rk_thread() == 0) {
        rk_int64 number = rk_block(call);
        head->first_channel = rk_take_digit(&number, plan.chunks) * plan.chunk;
        /* Coarse levels have the most boxes on a tile, so they start first. */
        number = plan.tiles - 1 - number;
        int index[RK_MASK_KINDS];
        index[RK_BY_SLOT] = rk_slot_of_tile(call, (int)number);
        rk_slot slot = rk_slot_of(call, index[RK_BY_SLOT]);
        rk_triple size =
            rk_tiled_size(call->rules, slot.size[RK_X], slot.size[RK_Y], slot.size[RK_Z]);
        number -= slot.first_tile;
        index[RK_X] = rk_take_digit(&number, rk_pieces(size.x, plan.tile[RK_X]));
        index[RK_Y] = rk_take_digit(&number, rk_pieces(size.y, plan.tile[RK_Y]));
        index[RK_Z] = rk_take_digit(&number, rk_pieces(size.z, plan.tile[RK_Z]));
        index[RK_BY_IMAGE] = (int)number;
        rk_region pixels = {rk_tile_span(index[RK_X], plan.tile[RK_X], size.x),
                            rk_tile_span(index[RK_Y], plan.tile[RK_Y], size.y),
                            rk_tile_span(index[RK_Z], plan.tile[RK_Z], size.z)};
        slot.layout.offset = rk_image_at(slot.layout, index[RK_BY_IMAGE]);
        head->gradient = slot.layout;
        head->pixels = pixels;
        head->map_width = slot.size[RK_X];
        head->slot = index[RK_BY_SLOT];
        head->image = index[RK_BY_IMAGE];
        int before = 0;
        RK_UNROLL
        for (int kind = 0; kind < RK_MASK_KINDS; kind++) {
            int period = plan.period[kind];
            head->masks[kind] =
                before + (index[kind] < period ? index[kind] : index[kind] % period);
            before += period;
        }
    }
    rk_barrier();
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
        const RK_GLOBAL char *masks = memory->buffer[RK_WORKSPACE] + call->plan.backward.masks;
        window.word = ~0U;
        window.first_row = (first_word + thread) * RK_MASK_BITS;
        RK_UNROLL
        for (int kind = 0; kind < RK_MASK_KINDS; kind++) {
            rk_int64 word = (rk_int64)head->masks[kind] * rk_mask_words(call) + first_word + thread;
            window.word &= rk_read4(masks + word * 4);
        }
        bool images_wrap = call->images > call->plan.backward.period[RK_BY_IMAGE];
        for (rk_u32 left = images_wrap ? window.word : 0; left != 0; left &= left - 1) {
            int bit = rk_lowest_bit(left);
            bool is_other = rk_read_image(call, memory, window.first_row + bit) != head->image;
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

/* The weights of bin p on each of `pixels`, of which there are at most `most`. */
RK_DEVICE rk_values rk_weights_on(rk_rules rules, rk_axis axis, int p, rk_span pixels, int most) {
    rk_bin bin = rk_bin_of(rules, axis, p, pixels);
    rk_values weights = rk_splat(0);
    RK_NO_UNROLL
    for (int k = bin.samples.first; k < bin.samples.end; k++) {
        rk_taps taps = rk_taps_of(rules, axis, bin, k);
        RK_UNROLL
        for (int j = 0; j < RK_MAX_WIDTH; j++) {
            weights.at[j] += j < most && taps.low - pixels.first == j ? taps.low_weight : 0;
            weights.at[j] += j < most && taps.high - pixels.first == j ? taps.high_weight : 0;
        }
    }
    RK_UNROLL
    for (int j = 0; j < RK_MAX_WIDTH; j++) {
        weights.at[j] = j < most && j < pixels.end - pixels.first ? weights.at[j] * bin.weight : 0;
    }
    return weights;
}

/* A box from the tile's list. */
RK_DEVICE rk_place rk_listed_place(const rk_call *call, const rk_memory *memory,
                                   RK_SHARED char *shared, int row) {
    const RK_SHARED rk_tile_head *head = (const RK_SHARED rk_tile_head *)shared;
    return rk_place_on_slot(call, rk_read_box(call, memory, row), head->image, head->slot);
}

#endif
