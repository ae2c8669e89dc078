/* Lists the boxes over a block's tile in order, a batch at a time. */
#ifndef RK_GPU_KERNELS_LISTING_H
#define RK_GPU_KERNELS_LISTING_H

#include "gpu/kernels/masks.h"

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

/* A box from the tile's list. */
RK_DEVICE rk_place rk_listed_place(const rk_call *call, const rk_memory *memory,
                                   RK_SHARED char *shared, int row) {
    const RK_SHARED rk_tile_head *head = (const RK_SHARED rk_tile_head *)shared;
    return rk_place_on_slot(call, rk_read_box(call, memory, row), head->tile.image,
                            head->tile.slot);
}

#endif
