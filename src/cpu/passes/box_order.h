/* Sorting the box list: by map, and within it by the position that each key holds. */
#ifndef RK_CPU_PASSES_BOX_ORDER_H
#define RK_CPU_PASSES_BOX_ORDER_H

#include "cpu/passes/boxes.h"

RK_INLINE uint64_t first_key(const rk_job *job, const box_list *list, int image, int level) {
    return ((uint64_t)image * (uint64_t)job->levels + (uint64_t)level) * list->keys_per_map;
}

/* Puts each map before its boxes' positions in the keys; boxes without a map come last. */
static uint64_t finish_keys(const rk_job *job, box_list *list) {
    const bool has_positions = list->plan->order == BY_POSITION;
    list->keys_per_map = 1;
    for (int level = 0; has_positions && level < job->levels; level++) {
        const int *size = rk_job_levels(job)[level].size;
        int bands = major_axis(job) == RK_X || list->plan->strip == 0
                        ? 1
                        : pieces(size[RK_X], list->plan->strip);
        uint64_t keys = (uint64_t)bands * (uint64_t)size[major_axis(job)];
        list->keys_per_map = keys > list->keys_per_map ? keys : list->keys_per_map;
    }
    uint64_t last = first_key(job, list, rk_job_levels(job)->count, 0);
    uint64_t used_bits = 0;
    for (int row = 0; row < job->patches.count; row++) {
        uint64_t position = has_positions ? list->key[row] : 0;
        list->key[row] = list->level[row] == RK_NO_LEVEL
                             ? last
                             : position + first_key(job, list, list->image[row], list->level[row]);
        used_bits |= list->key[row];
    }
    return used_bits;
}

/* A radix sort: stable, and unlike qsort it never allocates. */
static void sort_boxes(const rk_job *job, box_list *list) {
    int count = job->patches.count;
    uint64_t used_bits = finish_keys(job, list);
    for (int shift = 0; count > 1 && shift < 64 && used_bits >> shift != 0; shift += 8) {
        int next[257];
        int digits = used_bits >> shift < 256 ? (int)(used_bits >> shift) + 1 : 256;
        memset(next, 0, (size_t)(digits + 1) * sizeof *next);
        for (int row = 0; row < count; row++) {
            next[(list->key[row] >> shift & 255) + 1]++;
        }
        for (int digit = 1; digit < digits; digit++) {
            next[digit] += next[digit - 1];
        }
        int *sorted = list->spare;
        for (int i = 0; i < count; i++) {
            sorted[next[list->key[list->order[i]] >> shift & 255]++] = list->order[i];
        }
        list->spare = list->order;
        list->order = sorted;
    }
}

#endif
