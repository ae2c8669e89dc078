/* The gradient of the maps. A task owns a group of channels in a region of one map: it adds the
 * boxes over it in their sorted order and stores the sums once, so no thread can change a bit. */
#ifndef RK_CPU_PASSES_BACKWARD_H
#define RK_CPU_PASSES_BACKWARD_H

#include "cpu/passes/crew.h"
#include "cpu/passes/pooling.h"
#include "cpu/passes/region.h"
#include "cpu/passes/samples.h"
#include "cpu/passes/separable.h"

static int64_t region_count(const plan *p, int level) {
    const rk_view *map = &p->job->map_grads[level];
    int64_t count = rk_view_pixels(map) > 0;
    for (int axis = 0; axis < RK_AXES; axis++) {
        count *= pieces(map->size[axis], p->region[level][axis]);
    }
    return count;
}

typedef struct {
    box_list *boxes;
    int64_t parts;
} reach_tasks;

static void find_reaches(worker *w, const void *details, size_t task) {
    const reach_tasks *tasks = details;
    const plan *p = w->plan;
    const rk_job *job = p->job;
    block bins = block_of_size(job->patches.size);
    int end = (int)part_start(job->patches.count, tasks->parts, (int64_t)task + 1);
    for (int row = (int)part_start(job->patches.count, tasks->parts, (int64_t)task); row < end;
         row++) {
        box_record *record = &tasks->boxes->records[row];
        placed_box box;
        if (!place_box(job, w->boxes, row, &box)) {
            continue;
        }
        const rk_view *map = &job->map_grads[box.level];
        record->reach =
            job->has_indices ? block_of_size(map->size) : reach_of(&job->rules, &box, &bins);
        /* Reading the indices once more beats reading them for each of many regions. */
        if (job->has_indices && region_count(p, box.level) > 2) {
            record->reach.along[RK_Y] = indexed_rows(w, row, map);
        }
        /* How many regions there are may depend on the threads, and the order must not. */
        bool is_sorted =
            !job->has_indices || rk_view_pixels(map) > (int64_t)4 * SLAB_BYTES / pixel_bytes(p);
        int start = is_sorted ? record->reach.along[major_axis(job)].first : 0;
        record->key = (uint64_t)rk_min(start, map->size[major_axis(job)] - 1);
    }
}

static void note_reach_so_far(const rk_job *job, box_list *list) {
    const box_record *before = NULL;
    for (int i = 0; i < job->patches.count; i++) {
        box_record *record = &list->records[list->order[i]];
        bool same_map =
            before != NULL && before->image == record->image && before->level == record->level;
        record->reach_so_far =
            rk_max(same_map ? before->reach_so_far : 0, record->reach.along[major_axis(job)].end);
        before = record;
    }
}

/* The position of a map's first box that, with those before it, reaches past `start`. */
static int first_box_past(const rk_job *job, const box_list *list, uint64_t map_key, int start) {
    rk_span left = {0, job->patches.count};
    while (!rk_is_empty(left)) {
        int i = left.first + length_of(left) / 2;
        const box_record *record = &list->records[list->order[i]];
        bool is_past = record->key >= map_key + list->keys_per_map ||
                       (record->key >= map_key && record->reach_so_far > start);
        left = is_past ? rk_span_of(left.first, i) : rk_span_of(i + 1, left.end);
    }
    return left.first;
}

/* The first position from `start` whose box lies over the region, or else the number of boxes. */
static int next_box_over(const rk_job *job, const box_list *list, const block *region,
                         uint64_t end_key, int start) {
    for (int i = start; i < job->patches.count && list->records[list->order[i]].key < end_key;
         i++) {
        block shared = block_overlap(&list->records[list->order[i]].reach, region);
        if (!block_is_empty(&shared)) {
            return i;
        }
    }
    return job->patches.count;
}

static void spread_box(worker *w, const placed_box *box, const channel_group *group,
                       const gradient_sums *sums) {
    const plan *p = w->plan;
    for (int64_t tile = 0; tile < p->tiles; tile++) {
        block bins = nth_tile(p, group, tile);
        if (p->tiles > 1 && !p->job->has_indices) {
            block reach = reach_of(&p->job->rules, box, &bins);
            reach = block_overlap(&reach, &sums->region);
            if (block_is_empty(&reach)) {
                continue;
            }
        }
        if (takes_tables(p, box)) {
            spread_sum_tile(w, box, group, &bins, &sums->region, &sums->at);
        } else if (p->direct == WINDOWS) {
            spread_window_tile(w, box, group, &bins, sums);
        } else {
            spread_sample_tile(w, box, group, &bins, sums);
        }
    }
}

static void backward_region(worker *w, int image, int level, const channel_group *group,
                            const block *region) {
    const plan *p = w->plan;
    const rk_job *job = p->job;
    const box_list *list = w->boxes;
    int major = major_axis(job);
    rk_span band = region->along[major];
    rolling_sums rolling =
        start_rolling(w, map_slice(p, &job->map_grads[level], image, group), group, region);
    uint64_t map_key = first_key(job, list, image, level);
    uint64_t end_key = map_key + (uint64_t)band.end;
    int next =
        next_box_over(job, list, region, end_key, first_box_past(job, list, map_key, band.first));
    while (next < job->patches.count) {
        int row = list->order[next];
        int start = (int)(list->records[row].key - map_key);
        if (start >= rolling.stored + rolling.rows_at_once) {
            store_rows_before(w, &rolling, start);
        }
        clear_rows_before(p, &rolling, rk_min(list->records[row].reach.along[major].end, band.end));
        const tile_recipe *noted = recall(w, next);
        next = next_box_over(job, list, region, end_key, next + 1);
        prefetch_box(job, list, next);
        if (next < job->patches.count) {
            look_at_patch(w, list->order[next], group);
        }
        placed_box box;
        if (noted != NULL) {
            spread_noted_tile(w, row, group, noted, &rolling.sums.at);
        } else if (place_box(job, list, row, &box)) {
            spread_box(w, &box, group, &rolling.sums);
        }
    }
    store_rows_before(w, &rolling, band.end);
}

/* Coarse levels come first: they have the most boxes to a region, and so the longest tasks. */
static void backward_task(worker *w, const void *details, size_t task) {
    const int64_t *level_tasks = details;
    const plan *p = w->plan;
    int64_t index = (int64_t)task;
    int level = p->job->levels - 1;
    for (; index >= level_tasks[level]; level--) {
        index -= level_tasks[level];
    }
    int64_t groups = p->groups * p->bin_sets;
    int64_t regions = region_count(p, level);
    channel_group group = nth_group(p, index % groups);
    block region =
        nth_block(p->job->map_grads[level].size, p->region[level], index / groups % regions);
    open_notes(w, (int64_t)task - index % groups, &group);
    backward_region(w, (int)(index / groups / regions), level, &group, &region);
}

static void run_backward(const crew *team) {
    const plan *p = team->plan;
    const rk_job *job = p->job;
    bool is_long = job->has_indices || job->patches.count > 256;
    reach_tasks reaches = {team->boxes, parts_for(team, job->patches.count, 1, 4)};
    reaches.parts = is_long ? reaches.parts : reaches.parts > 0;
    run_tasks(team, find_reaches, &reaches, reaches.parts);
    sort_boxes(job, team->boxes);
    note_reach_so_far(job, team->boxes);
    int64_t level_tasks[RK_MAX_LEVELS] = {0};
    int64_t tasks = 0;
    for (int level = 0; level < job->levels; level++) {
        level_tasks[level] =
            region_count(p, level) * job->map_grads->count * p->groups * p->bin_sets;
        tasks += level_tasks[level];
    }
    run_tasks(team, backward_task, level_tasks, tasks);
}

#endif
