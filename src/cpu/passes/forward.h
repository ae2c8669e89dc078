/* The passes that write patches. */
#ifndef RK_CPU_PASSES_FORWARD_H
#define RK_CPU_PASSES_FORWARD_H

#include "cpu/passes/crew.h"
#include "cpu/passes/fill.h"
#include "cpu/passes/pooling.h"
#include "cpu/passes/samples.h"
#include "cpu/passes/sweep.h"

/* A tile of some channels, and where it goes unless a box needs all of it in scratch memory. That
 * is the same for every box, but for the row. */
typedef struct {
    channel_group group;
    int64_t number;
    destination values, indices;
} tile_task;

static void start_tile(worker *w, int64_t number, tile_task *tile) {
    const plan *p = w->plan;
    block bins = nth_tile(p, &tile->group, number);
    tile->number = number;
    /* The window kernels can write the type that they read. */
    bool converts = p->direct == WINDOWS && p->maps_in_place && p->planes == 1 &&
                    p->job->patches.dtype == p->job->maps->dtype;
    tile->values = destination_for(
        w, patch_slice(p, &p->job->patches, 0, &tile->group), &bins, w->tile[0],
        p->job->pass == ROIKIT_TANGENT ? BY_TILE : (converts ? CONVERTING : IN_PLACE));
    if (p->job->has_indices) {
        tile->indices = destination_for(w, patch_slice(p, &p->job->indices, 0, &tile->group), &bins,
                                        w->tile[1], IN_PLACE);
    }
}

/* These give false if the tile reads no pixels, and is not yet written. */
RK_INLINE bool direct_tile(worker *w, const placed_box *box, tile_task *tile) {
    const plan *p = w->plan;
    destination *indices = p->job->has_indices ? &tile->indices : NULL;
    move_destination(&tile->values, box->row);
    if (indices != NULL) {
        move_destination(indices, box->row);
    }
    if (p->direct == WINDOWS ? !window_tile(w, box, &tile->group, &tile->values, indices)
                             : !sample_tile(w, box, &tile->group, &tile->values)) {
        return false;
    }
    tile_is_done(w, &tile->values);
    if (indices != NULL) {
        tile_is_done(w, indices);
    }
    return true;
}

static bool table_tile(worker *w, const placed_box *box, const tile_task *tile, bool fills) {
    const plan *p = w->plan;
    const block *bins = &tile->values.bins;
    block reach = reach_of(&p->job->rules, box, bins);
    if (block_is_empty(&reach)) {
        return false;
    }
    windows all = first_window(p, box->level, &reach);
    delivery earliest = p->is_narrow ? CONVERTING : IN_PLACE;
    destination to =
        destination_for(w, patch_slice(p, &p->job->patches, box->row, &tile->group), bins,
                        w->tile[0], fills || !is_only_window(&all) ? BY_TILE : earliest);
    sum_tile(w, box, &tile->group, all, to);
    if (fills) {
        fill_outside(w, box, &to);
    }
    tile_is_done(w, &to);
    return true;
}

/* `box` is NULL if the row has no map. */
RK_INLINE void forward_tile(worker *w, int row, const placed_box *box, tile_task *tile) {
    const rk_job *job = w->plan->job;
    const channel_group *group = &tile->group;
    const block *bins = &tile->values.bins;
    bool is_written = false;
    if (box != NULL) {
        bool fills = job->fill != 0 && needs_fill(job, box, bins);
        is_written = fills || takes_tables(w->plan, box) ? table_tile(w, box, tile, fills)
                                                         : direct_tile(w, box, tile);
    }
    if (!is_written) {
        empty_tile(w, row, box, group, bins);
    }
    bool is_last = group->first + group->count == job->patches.channels;
    if (is_last && job->patches.stored_channels > job->patches.channels) {
        clear_padding(&job->patches, row, bins);
    }
    if (is_last && job->indices.stored_channels > job->indices.channels) {
        clear_padding(&job->indices, row, bins);
    }
}

/* A task is a stretch of the sorted boxes' tiles, for one group of channels. */
typedef struct {
    int64_t items, parts, groups;
} forward_tasks;

static void forward_task(worker *w, const void *details, size_t task) {
    const forward_tasks *tasks = details;
    const plan *p = w->plan;
    /* Bin sets share cache lines of the output, so threads had better work on different boxes. */
    bool is_set_by_set = p->bin_sets > 1;
    int64_t part = is_set_by_set ? (int64_t)task % tasks->parts : (int64_t)task / tasks->groups;
    int64_t item = part_start(tasks->items, tasks->parts, part);
    int64_t end = part_start(tasks->items, tasks->parts, part + 1);
    tile_task tile;
    tile.group =
        nth_group(p, is_set_by_set ? (int64_t)task / tasks->parts : (int64_t)task % tasks->groups);
    tile.number = -1;
    open_notes(w, part, &tile.group);
    sweep swept;
    swept.count = 0;
    swept.strip = 0;
    for (int64_t i = item / p->tiles, number = item % p->tiles; item < end; i++, number = 0) {
        int row = w->boxes->order[i];
        if (p->strip > 0) {
            prefetch_box(p->job, w->boxes, i + 2);
        }
        const tile_recipe *noted = recall(w, (int)i);
        if (noted != NULL) {
            sum_noted_tile(w, row, &tile.group, noted);
            item++;
            continue;
        }
        placed_box box;
        bool is_placed = place_box(p->job, w->boxes, row, &box);
        if (p->sweeps && is_placed && takes_tables(p, &box) &&
            add_to_sweep(w, &box, &tile.group, &swept)) {
            item++;
            continue;
        }
        for (; number < p->tiles && item < end; number++, item++) {
            if (tile.number != number) {
                start_tile(w, number, &tile);
            }
            forward_tile(w, row, is_placed ? &box : NULL, &tile);
        }
    }
    if (p->sweeps) {
        finish_sweep(w, &swept);
    }
}

static void run_forward(const crew *team) {
    const plan *p = team->plan;
    if (p->strip > 0) {
        sort_boxes(p->job, team->boxes);
    }
    forward_tasks tasks = {.items = p->job->patches.count * p->tiles,
                           .groups = p->groups * p->bin_sets};
    /* Each cut through the boxes makes a second slab load the pixels around it. */
    tasks.parts =
        parts_for(team, tasks.items, tasks.groups, p->sweeps ? 8 : (p->maps_in_place ? 16 : 4));
    run_tasks(team, forward_task, &tasks, tasks.parts * tasks.groups);
}

#endif
