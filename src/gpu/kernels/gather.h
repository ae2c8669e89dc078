/* The backward pass of averages with many channels and up to 32 bins a side. A team of threads
 * keeps a chunk of the tile's channels in registers. For each batch of boxes the block tabulates
 * every bin's weights on the tile, and then its teams take the boxes in turn.
 *
 * The narrower the chunk, the more teams a block has, and the fewer boxes each goes through. So
 * several blocks share the channels of a crowded tile, and no sum has to leave its block. */
#ifndef RK_GPU_KERNELS_GATHER_H
#define RK_GPU_KERNELS_GATHER_H

#include "gpu/kernels/planes.h"
#include "gpu/kernels/strips.h"

typedef struct {
    bool rotated;
    bool by_pixel; /* as in planes.h, and else as in strips.h */
} rk_gathering;

/* A thread's place in its block. */
typedef struct {
    int team, strip, x;
    int lane; /* along the channels */
} rk_post;

RK_DEVICE rk_post rk_post_of(int strip_bits, int lane_bits, bool by_pixel) {
    int team = rk_thread() >> (lane_bits + strip_bits);
    rk_u32 within = rk_thread() - (team << (lane_bits + strip_bits));
    rk_post post = {team, (int)within >> lane_bits, 0, (int)within & ((1 << lane_bits) - 1)};
    if (by_pixel) {
        post.x = (int)(within % RK_STRIP);
        post.strip = (int)(within / RK_STRIP) & ((1 << strip_bits) - 1);
        post.lane = (int)(within / RK_STRIP) >> strip_bits;
    }
    return post;
}

/* Adds the teams' sums into the first team's, half of the teams at a time. */
RK_DEVICE void rk_join_teams(RK_SHARED rk_four *stage, rk_gathered *sums, int team_threads) {
    RK_NO_UNROLL
    for (int kept = rk_threads() / 2; kept >= team_threads; kept /= 2) {
        if (rk_thread() >= kept && rk_thread() < 2 * kept) {
            RK_UNROLL
            for (int i = 0; i < RK_GATHERED_QUADS; i++) {
                stage[(i - 1) * kept + rk_thread()] = rk_four_of(sums->quad[i]);
            }
        }
        rk_barrier();
        if (rk_thread() < kept) {
            RK_UNROLL
            for (int i = 0; i < RK_GATHERED_QUADS; i++) {
                rk_values other = rk_values_of(stage[i * kept + rk_thread()]);
                sums->quad[i] = rk_add_scaled(sums->quad[i], 1, other);
            }
        }
        rk_barrier();
    }
}

/* Lists and weighs a batch, ends in a barrier, and gives the batch's length. */
RK_DEVICE int rk_weigh_batch(RK_PARAMETERS, rk_gathering way, rk_gather_tables tables,
                             rk_window *window, int done) {
    RK_NO_UNROLL
    for (int i = rk_thread(); i < call->plan.backward.batch * tables.masks_per_box;
         i += rk_threads()) {
        tables.masks[i] = 0;
    }
    int count = rk_list_batch(call, shared, window, done);
    int entries =
        count * (way.rotated ? call->bins[RK_X] * call->bins[RK_Y] : tables.weights_per_box);
    RK_NO_UNROLL
    for (int entry = rk_thread(); entry < entries; entry += rk_threads()) {
        if (way.rotated) {
            rk_weigh_rotated_bin(RK_ARGUMENTS, tables, entry);
        } else {
            rk_weigh_upright_bin(RK_ARGUMENTS, tables, entry, way.by_pixel);
        }
    }
    rk_barrier();
    return count;
}

/* Looks for the open tile's boxes in the first `words` of its masks. */
RK_DEVICE void rk_gather_tile(RK_PARAMETERS, rk_variant variant, rk_gathering way, int lane_bits,
                              int words, bool is_written) {
    const RK_SHARED rk_tile_head *head = (const RK_SHARED rk_tile_head *)shared;
    rk_gather_tables tables = rk_gather_tables_of(call, shared, way.rotated);
    int strip_bits = rk_count_bits(call->plan.backward.tile[RK_Y] - 1);
    int teams = rk_threads() >> (lane_bits + strip_bits);
    rk_post post = rk_post_of(strip_bits, lane_bits, way.by_pixel);
    bool has_strip = post.strip < head->tile.pixels.y.end - head->tile.pixels.y.first;
    int first_plane = head->first_channel + post.lane * RK_PLANES;
    rk_reader reader = rk_channel_reader(call, variant, call->patches, 0, head->first_channel,
                                         post.lane, lane_bits);
    rk_gathered sums;
    RK_UNROLL
    for (int i = 0; i < RK_GATHERED_QUADS; i++) {
        sums.quad[i] = rk_splat(0);
    }
    for (int word = 0; word < words; word += rk_threads()) {
        rk_window window = rk_open_window(call, memory, shared, word);
        for (int done = 0; done < window.total; done += call->plan.backward.batch) {
            int count = rk_weigh_batch(RK_ARGUMENTS, way, tables, &window, done);
            RK_NO_UNROLL
            for (int i = post.team; i < (has_strip ? count : 0); i += teams) {
                rk_weighed_box box = rk_weighed_box_of(RK_ARGUMENTS, tables, i);
                if (way.by_pixel) {
                    rk_add_box_to_pixel(call, variant, &sums, box, first_plane, post.x, post.strip,
                                        way.rotated);
                } else {
                    rk_add_box_to_strip(call, &sums, &reader, box, post.strip, way.rotated);
                }
            }
            rk_barrier();
        }
    }
    rk_join_teams((RK_SHARED rk_four *)rk_tile_memory(call, shared), &sums,
                  words > 0 ? 1 << (lane_bits + strip_bits) : rk_threads());
    if (is_written && has_strip && post.team == 0) {
        if (way.by_pixel) {
            rk_write_pixel(RK_ARGUMENTS, variant, &sums, first_plane, post.x, post.strip);
        } else {
            rk_write_strip(RK_ARGUMENTS, variant, &sums, post.strip, post.lane, lane_bits);
        }
    }
}

/* The helpers share out the chunks of the crowded tiles. Every other block has one chunk of one
 * tile, and leaves it to them if it is crowded. */
RK_DEVICE void rk_gather(RK_PARAMETERS, rk_variant variant, bool rotated, bool by_pixel) {
    rk_gathering way = {rotated, by_pixel};
    rk_crowd_plan crowds = call->plan.backward.crowds;
    const RK_GLOBAL rk_u32 *counts = rk_crowds(call, memory);
    bool is_helper = rk_block(call) < crowds.helpers;
    int lane_bits = is_helper ? crowds.lane_bits : call->plan.backward.lane_bits;
    int items = is_helper ? (int)*counts * crowds.chunks : 1;
    RK_NO_UNROLL
    for (int item = is_helper ? (int)rk_block(call) : 0; item < items;
         item += rk_max(crowds.helpers, 1)) {
        int tile = 0;
        int chunk = 0;
        int boxes = 1;
        if (is_helper) {
            tile = (int)counts[1 + call->plan.backward.tiles + item / crowds.chunks];
            chunk = item % crowds.chunks;
        } else {
            tile = rk_tile_of_block(call, rk_block(call) - crowds.helpers, &chunk);
            boxes = crowds.at != 0 ? (int)counts[1 + tile] : boxes;
        }
        rk_open_tile(call, shared, tile, chunk * RK_QUAD << lane_bits);
        bool is_own = boxes <= crowds.most_boxes;
        rk_gather_tile(RK_ARGUMENTS, variant, way, lane_bits,
                       is_own && boxes > 0 ? rk_mask_words(call) : 0, is_own);
        rk_barrier();
    }
}

RK_DEVICE void rk_gather_upright(RK_PARAMETERS, rk_variant variant) {
    rk_gather(RK_ARGUMENTS, variant, false, false);
}

RK_DEVICE void rk_gather_rotated(RK_PARAMETERS, rk_variant variant) {
    rk_gather(RK_ARGUMENTS, variant, true, false);
}

RK_DEVICE void rk_gather_planes(RK_PARAMETERS, rk_variant variant) {
    rk_gather(RK_ARGUMENTS, variant, false, true);
}

RK_DEVICE void rk_gather_rotated_planes(RK_PARAMETERS, rk_variant variant) {
    rk_gather(RK_ARGUMENTS, variant, true, true);
}

#endif
