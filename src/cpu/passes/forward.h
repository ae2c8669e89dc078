/* The passes that write patches. */
#ifndef RK_CPU_PASSES_FORWARD_H
#define RK_CPU_PASSES_FORWARD_H

#include "cpu/passes/crew.h"
#include "cpu/passes/direct.h"
#include "cpu/passes/fill.h"
#include "cpu/passes/lane_batch.h"
#include "cpu/passes/shared_batch.h"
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
    tile->values = destination_for(
        w, patch_slice(p, &p->job->patches, 0, &tile->group), &bins, w->tile[0],
        p->job->pass == ROIKIT_TANGENT ? BY_TILE : (windows_convert(p) ? CONVERTING : IN_PLACE));
    if (p->job->has_indices) {
        tile->indices = destination_for(w, patch_slice(p, &p->job->indices, 0, &tile->group), &bins,
                                        w->tile[1], IN_PLACE);
    }
}

/* False if the tile reads no pixels, and is not yet written. */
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
        if (fills || takes_tables(w->plan, box)) {
            is_written = table_tile(w, box, tile, fills);
        } else {
            destination *indices = job->has_indices ? &tile->indices : &tile->values;
            move_destination(&tile->values, row);
            move_destination(indices, row);
            is_written = direct_tile(w, box, group, &tile->values, indices);
        }
    }
    if (!is_written) {
        empty_tile(w, row, box, group, bins);
    }
    clear_padding(w->plan, group, &job->patches, row, bins);
    if (job->has_indices) {
        clear_padding(w->plan, group, &job->indices, row, bins);
    }
}

/* Some tiles of the box at one position of the sorted list. */
static void forward_box(worker *w, int position, int64_t number, int64_t end, tile_task *tile,
                        sweep *swept) {
    const plan *p = w->plan;
    int row = w->boxes->order[position];
    if (p->strip > 0) {
        prefetch_box(p->job, w->boxes, (int64_t)position + 2);
    }
    const tile_recipe *noted = recall(w, position);
    if (noted != NULL) {
        sum_noted_tile(w, row, &tile->group, noted);
        return;
    }
    placed_box box;
    bool is_placed = place_box(p->job, w->boxes, row, &box);
    if (p->sweeps && is_placed && takes_tables(p, &box) &&
        add_to_sweep(w, &box, &tile->group, swept)) {
        return;
    }
    for (; number < end; number++) {
        if (tile->number != number) {
            start_tile(w, number, tile);
        }
        forward_tile(w, row, is_placed ? &box : NULL, tile);
    }
}

/* Boxes of one tile, as many as can in the lanes or in shared batches. */
static void forward_small_boxes(worker *w, rk_span positions, tile_task *tile, sweep *swept) {
    const bool has_lanes = w->plan->lane_patch_length > 0;
    const bool shares = w->plan->boxes_in_batch > 1;
    shared_batch shared;
    if (has_lanes) {
        start_lane_batches(w);
    }
    if (shares) {
        start_sharing(w, &tile->group, NULL, &shared);
    }
    for (int first = positions.first, count = 0; first < positions.end; first += count) {
        count = boxes_from(first, positions.end);
        place_boxes(w->boxes, w->boxes->order + first, count, w->placed);
        /* Boxes that the lanes have refused are not offered again. */
        for (int i = 0, taken = 0, offered = 0; i < count; i += rk_max(taken, 1)) {
            if (has_lanes && i >= offered) {
                taken = count_lanes(w->placed, i);
                offered = i + taken;
                if (taken >= RK_LANES / 2 && run_lane_batch(w, &tile->group, i, taken)) {
                    continue;
                }
            }
            taken = shares ? run_shared_batch(&shared, i) : 0;
            if (taken == 0) {
                forward_box(w, first + i, 0, 1, tile, swept);
            }
        }
    }
}

/* A task is a stretch of the sorted boxes' tiles, for one group of channels. */
typedef struct {
    int64_t items, parts, groups;
} forward_tasks;

static void forward_task(worker *w, const void *details, size_t task) {
    const forward_tasks *tasks = details;
    const plan *p = w->plan;
    /* A worker stays with its notes if it has any, and else with its group's pixels. Groups share
     * cache lines of the output, so each starts at other boxes if their order allows. */
    const int64_t index = (int64_t)task;
    const bool is_by_group =
        (!p->maps_in_place || p->bin_sets > 1 || p->is_narrow) && !p->keeps_notes;
    const int64_t group = is_by_group ? index / tasks->parts : index % tasks->groups;
    const int64_t shift = p->order == BY_POSITION ? 0 : group * tasks->parts / tasks->groups;
    const int64_t part = is_by_group ? (index + shift) % tasks->parts : index / tasks->groups;
    int64_t item = part_start(tasks->items, tasks->parts, part);
    int64_t end = part_start(tasks->items, tasks->parts, part + 1);
    tile_task tile;
    tile.group = nth_group(p, group);
    tile.number = -1;
    open_notes(w, part, &tile.group);
    sweep swept;
    swept.count = 0;
    swept.strip = 0;
    if (places_boxes_together(p)) {
        forward_small_boxes(w, rk_span_of((int)item, (int)end), &tile, &swept);
    } else {
        for (int64_t i = item / p->tiles, first = i * p->tiles; first < end;
             i++, first += p->tiles) {
            forward_box(w, (int)i, item > first ? item - first : 0,
                        end - first < p->tiles ? end - first : p->tiles, &tile, &swept);
        }
    }
    if (p->sweeps) {
        finish_sweep(w, &swept);
    }
}

static void run_forward(const crew *team) {
    const plan *p = team->plan;
    if (p->order != UNSORTED) {
        sort_boxes(p->job, team->boxes);
    }
    forward_tasks tasks = {.items = p->job->patches.count * p->tiles,
                           .groups = p->groups * p->bin_sets};
    /* A part should fill its batches. Each cut through the boxes makes a second slab load the
     * pixels around it. */
    int64_t most =
        p->boxes_in_batch > 1 ? pieces((int)tasks.items, 2 * p->boxes_in_batch) : tasks.items;
    int to_a_worker = p->maps_in_place ? (p->sweeps ? 8 : 16) : (p->groups > 1 ? 2 : 4);
    tasks.parts = parts_for(team, most, tasks.groups, to_a_worker);
    /* Sweeps that keep together share their pixels in L3. */
    run_tasks(team, forward_task, &tasks, tasks.parts * tasks.groups,
              p->sweeps ? IN_ORDER : IN_STRETCHES);
}

#endif
