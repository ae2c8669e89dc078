/* The passes that write patches. */
#ifndef RK_CPU_PASSES_FORWARD_H
#define RK_CPU_PASSES_FORWARD_H

#include "cpu/passes/crew.h"
#include "cpu/passes/rotated.h"
#include "cpu/passes/sample_max.h"
#include "cpu/passes/sweep.h"

/* Whether a crop's bin has its sample off the map. */
RK_INLINE bool is_outside(const rk_job *job, const placed_box *box, int axis, int p) {
    const rk_axis *along = &box->axis[axis];
    return rk_is_empty(rk_bin_of(job->rules, *along, p, rk_span_of(0, along->size)).samples);
}

/* Samples are in order, but for a pinned last one. */
static bool needs_fill(const rk_job *job, const placed_box *box, const block *bins) {
    bool needs = false;
    for (int axis = RK_X; job->fill != 0 && axis <= RK_Y; axis++) {
        rk_span span = bins->along[axis];
        needs |= is_outside(job, box, axis, span.first) ||
                 is_outside(job, box, axis, span.end - 1) ||
                 is_outside(job, box, axis, rk_max(span.end - 2, span.first));
    }
    return needs;
}

static void fill_outside(const worker *w, const placed_box *box, const destination *to) {
    const plan *p = w->plan;
    const rk_job *job = p->job;
    rk_real fill =
        (rk_real)(job->patches.dtype == RK_REAL_DTYPE ? job->fill : job->fill / job->quant_scale);
    fill = isnan(fill) ? NAN : fill; /* with no stray low bits, which packing would round */
    const rk_span *bins = to->bins.along;
    for (int y = bins[RK_Y].first; y < bins[RK_Y].end; y++) {
        bool row_is_outside = is_outside(job, box, RK_Y, y);
        for (int x = bins[RK_X].first; x < bins[RK_X].end; x++) {
            for (int i = 0; i < p->planes && (row_is_outside || is_outside(job, box, RK_X, x));
                 i++) {
                char *bin = (char *)pixel_at(&to->at, x, y, 0) + i * to->at.plane_stride;
                fill_reals((rk_real *)bin, p->pitch, vsplat(fill));
            }
        }
    }
}

/* A tile that reads no pixels. `box` is NULL if the row has no map. */
static void empty_tile(worker *w, int row, const placed_box *box, const channel_group *group,
                       const block *bins) {
    const plan *p = w->plan;
    destination to =
        destination_for(w, patch_slice(p, &p->job->patches, row, group), bins, w->tile[0], BY_TILE);
    fill_tile(w, &to, vsplat(0));
    if (box != NULL && p->job->fill != 0) {
        fill_outside(w, box, &to);
    }
    tile_is_done(w, &to);
    if (p->job->has_indices) {
        to.patch.view = &p->job->indices;
        fill_tile(w, &to, (vreal)vsplat_int(-1));
        tile_is_done(w, &to);
    }
}

static void forward_tile(worker *w, const placed_box *box, const channel_group *group,
                         const block *bins) {
    const plan *p = w->plan;
    const rk_job *job = p->job;
    block reach = reach_of(&job->rules, box, bins);
    if (block_is_empty(&reach)) {
        empty_tile(w, box->row, box, group, bins);
        return;
    }
    windows all = first_window(p, box->level, &reach);
    if (p->family == WINDOW_MAX) {
        max_tile(w, box, group, bins, all);
        return;
    }
    slice patch = patch_slice(p, &job->patches, box->row, group);
    if (p->family == SAMPLE_LIST) {
        destination to = destination_for(w, patch, bins, w->tile[0], BY_ROW);
        (job->rules.rotated ? rotated_tile : sample_max_tile)(w, box, group, &reach, &to);
        tile_is_done(w, &to);
        return;
    }
    bool fills = needs_fill(job, box, bins);
    destination to = destination_for(w, patch, bins, w->tile[0],
                                     fills || !is_only_window(&all) ? BY_TILE : IN_PLACE);
    sum_tile(w, box, group, all, no_derivative, to);
    if (fills) {
        fill_outside(w, box, &to);
    }
    tile_is_done(w, &to);
}

/* A task is a stretch of the sorted boxes' tiles: for one group where a slab holds that group's
 * pixels, else for all groups. */
typedef struct {
    int64_t items, parts;
    int64_t group_tasks, groups_in_task;
} forward_tasks;

static void forward_item(worker *w, int row, const placed_box *box, int64_t group_number,
                         int64_t tile) {
    const rk_job *job = w->plan->job;
    channel_group group = nth_group(w->plan, group_number);
    block bins = nth_tile(w->plan, &group, tile);

    if (box != NULL) {
        forward_tile(w, box, &group, &bins);
    } else {
        empty_tile(w, row, NULL, &group, &bins);
    }
    bool is_last = group.first + group.count == job->patches.channels;
    if (is_last && job->patches.stored_channels > job->patches.channels) {
        clear_padding(&job->patches, row, &bins);
    }
    if (is_last && job->indices.stored_channels > job->indices.channels) {
        clear_padding(&job->indices, row, &bins);
    }
}

static void forward_task(worker *w, const void *details, size_t task) {
    const forward_tasks *tasks = details;
    const plan *p = w->plan;
    int64_t part = (int64_t)task / tasks->group_tasks;
    int64_t first_group = (int64_t)task % tasks->group_tasks;
    int64_t item = part_start(tasks->items, tasks->parts, part);
    int64_t end = part_start(tasks->items, tasks->parts, part + 1);
    channel_group first = nth_group(p, first_group);
    open_notes(w, part, &first);
    sweep swept;
    swept.count = 0;
    swept.strip = 0;
    for (int64_t i = item / p->tiles, tile = item % p->tiles; item < end; i++, tile = 0) {
        int row = w->boxes->order[i];
        prefetch_box(p->job, w->boxes, i + 2);
        const tile_recipe *noted = recall(w, (int)i);
        if (noted != NULL) {
            sum_noted_tile(w, row, &first, noted);
            item++;
            continue;
        }
        placed_box box;
        bool is_placed = place_box(p->job, w->boxes, row, &box);
        if (p->sweeps && is_placed && add_to_sweep(w, &box, &first, &swept)) {
            item++;
            continue;
        }
        for (; tile < p->tiles && item < end; tile++, item++) {
            for (int64_t group = 0; group < tasks->groups_in_task; group++) {
                forward_item(w, row, is_placed ? &box : NULL, first_group + group, tile);
            }
        }
    }
    if (p->sweeps) {
        finish_sweep(w, &swept);
    }
}

static void run_forward(const crew *team) {
    const plan *p = team->plan;
    sort_boxes(p->job, team->boxes);
    int64_t groups = p->groups * p->bin_sets;
    forward_tasks tasks = {.items = p->job->patches.count * p->tiles};
    bool splits_groups = !p->maps_in_place || tasks.items < (int64_t)4 * team->workers;
    tasks.group_tasks = splits_groups ? groups : 1;
    tasks.groups_in_task = splits_groups ? 1 : groups;
    /* Each cut through the boxes makes a second slab load the pixels around it. */
    tasks.parts = parts_for(team, tasks.items, tasks.group_tasks,
                            p->sweeps ? 8 : (p->maps_in_place ? 16 : 4));
    run_tasks(team, forward_task, &tasks, tasks.parts * tasks.group_tasks);
}

#endif
