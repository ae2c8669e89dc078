/* Backward passes give each block a tile of a map, which it alone writes. */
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

#endif
