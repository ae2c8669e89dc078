/* Which boxes lie over which tiles. rk_mark sets each box's bit in the masks of its slot, its image
 * and the rows of tiles that it reaches along each axis, and a tile intersects its five masks. */
#ifndef RK_GPU_KERNELS_MASKS_H
#define RK_GPU_KERNELS_MASKS_H

#include "gpu/kernels/index_spans.h"
#include "gpu/kernels/tiles.h"

RK_DEVICE int rk_mask_words(const rk_call *call) {
    return (int)(((rk_u32)call->boxes + RK_MASK_BITS - 1) / RK_MASK_BITS);
}

RK_DEVICE RK_GLOBAL char *rk_mask_at(const rk_call *call, const rk_memory *memory, int mask,
                                     int word) {
    return memory->buffer[RK_WORKSPACE] + RK_WORKSPACE_HEAD +
           ((rk_int64)mask * rk_mask_words(call) + word) * 4;
}

RK_DEVICE rk_u32 rk_mask_word(const rk_call *call, const rk_memory *memory, int mask, int word) {
    return rk_read4(rk_mask_at(call, memory, mask, word));
}

/* The pixels to which a sound box can send a gradient. */
RK_DEVICE rk_region rk_reach_of(const rk_call *call, const rk_memory *memory, rk_place place,
                                int row) {
    rk_region reach = {{0, 1}, {0, 1}, {0, 1}};
    if (rk_follows_indices(call->rules)) {
        reach.x.end = place.size[RK_X] * place.size[RK_Y];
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
        *(RK_GLOBAL rk_u32 *)rk_mask_at(call, memory, mask, word) = bits;
    }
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

#endif
