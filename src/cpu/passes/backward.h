/* The gradient of the maps. A task owns a group of channels in a region of one map: it adds the
 * boxes over it in their sorted order and stores the sums once, so no thread can change a bit. */
#ifndef RK_CPU_PASSES_BACKWARD_H
#define RK_CPU_PASSES_BACKWARD_H

#include "cpu/passes/crew.h"
#include "cpu/passes/direct.h"
#include "cpu/passes/indexed_rows.h"
#include "cpu/passes/region.h"
#include "cpu/passes/separable.h"
#include "cpu/passes/shared_batch.h"

static int64_t region_count(const plan *p, int level) {
    const rk_view *map = &p->job->map_grads[level];
    int64_t count = rk_view_pixels(map) > 0;
    for (int axis = 0; axis < RK_AXES; axis++) {
        count *= pieces(map->size[axis], p->region[level][axis]);
    }
    return count;
}

/* For maps of several regions. How many there are follows from the threads and from the patches'
 * layout too, and the order of additions must not. */
RK_INLINE bool sorts_by_indices(const rk_view *map) {
    int group = rk_min(map->channels, has_contiguous_channels(map) ? MOST_GROUP : GRADIENT_GROUP);
    return (double)rk_view_pixels(map) * group * sizeof(rk_real) > 4.0 * SLAB_BYTES;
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
        block *reach = &tasks->boxes->reach[row].pixels;
        *reach = (block){0};
        tasks->boxes->key[row] = 0;
        placed_box box;
        if (!place_box(job, w->boxes, row, &box)) {
            continue;
        }
        const rk_view *map = &job->map_grads[box.level];
        *reach = job->has_indices ? block_of_size(map->size) : reach_of(&job->rules, &box, &bins);
        const bool is_sorted = !job->has_indices || sorts_by_indices(map);
        /* Reading the indices once more beats reading them for each of many regions. */
        if (job->has_indices && (is_sorted || region_count(p, box.level) > 2)) {
            reach->along[RK_Y] = indexed_rows(w, row, map);
        }
        int start = is_sorted ? reach->along[major_axis(job)].first : 0;
        tasks->boxes->key[row] = (uint64_t)rk_min(start, map->size[major_axis(job)] - 1);
    }
}

static void note_reach_so_far(const rk_job *job, box_list *list) {
    for (int i = 0, so_far = 0; i < job->patches.count; i++) {
        int row = list->order[i];
        int before = list->order[rk_max(i - 1, 0)];
        bool same_map =
            list->image[before] == list->image[row] && list->level[before] == list->level[row];
        so_far = rk_max(same_map ? so_far : 0, list->reach[row].pixels.along[major_axis(job)].end);
        list->reach[row].so_far = so_far;
    }
}

/* The position of a map's first box that, with those before it, reaches past `start`. Any box
 * does if that is negative. */
static int first_box_past(const rk_job *job, const box_list *list, uint64_t map_key, int start) {
    rk_span left = {0, job->patches.count};
    while (!rk_is_empty(left)) {
        int i = left.first + length_of(left) / 2;
        int row = list->order[i];
        bool is_past =
            list->key[row] >= map_key + list->keys_per_map ||
            (list->key[row] >= map_key && (start < 0 || list->reach[row].so_far > start));
        left = is_past ? rk_span_of(left.first, i) : rk_span_of(i + 1, left.end);
    }
    return left.first;
}

/* The first position from `start` whose box lies over the region, or else the number of boxes. */
static int next_box_over(const rk_job *job, const box_list *list, const block *region,
                         uint64_t end_key, int start) {
    for (int i = start; i < job->patches.count && list->key[list->order[i]] < end_key; i++) {
        if (blocks_meet(&list->reach[list->order[i]].pixels, region)) {
            return i;
        }
    }
    return job->patches.count;
}

/* The box at one position of the sorted list. */
static void spread_box(worker *w, int position, const channel_group *group,
                       const gradient_sums *sums) {
    const plan *p = w->plan;
    const int row = w->boxes->order[position];
    const tile_recipe *noted = recall(w, position);
    if (noted != NULL) {
        spread_noted_tile(w, row, group, noted, &sums->at);
        return;
    }
    placed_box placed;
    const placed_box *box = &placed;
    if (!place_box(p->job, w->boxes, row, &placed)) {
        return;
    }
    for (int64_t tile = 0; tile < p->tiles; tile++) {
        block bins = nth_tile(p, group, tile);
        if (p->tiles > 1 && !p->job->has_indices &&
            !reaches(&p->job->rules, box, &bins, &sums->region)) {
            continue;
        }
        if (takes_tables(p, box)) {
            spread_sum_tile(w, box, group, &bins, &sums->region, &sums->at);
        } else {
            spread_direct_tile(w, box, group, &bins, sums);
        }
    }
}

/* Boxes that are next in line for a region. */
typedef struct {
    int count;
    int position[MOST_BOXES], row[MOST_BOXES];
} box_queue;

RK_INLINE void enqueue(const box_list *list, int position, box_queue *queue) {
    queue->position[queue->count] = position;
    queue->row[queue->count++] = list->order[position];
}

/* `shared` is NULL unless the plan has boxes share batches. */
static void spread_queue(worker *w, const box_queue *queue, shared_batch *shared,
                         const channel_group *group, const gradient_sums *sums) {
    if (shared != NULL) {
        place_boxes(w->boxes, queue->row, queue->count, w->placed);
    }
    for (int i = 0, taken = 0; i < queue->count; i += rk_max(taken, 1)) {
        taken = shared != NULL ? run_shared_batch(shared, i) : 0;
        if (taken == 0) {
            spread_box(w, queue->position[i], group, sums);
        }
    }
}

/* BY_MAP: every box of a small map, wherever it lies. */
static void spread_all_boxes(worker *w, uint64_t map_key, shared_batch *shared,
                             const channel_group *group, rolling_sums *rolling) {
    const rk_job *job = w->plan->job;
    const int end = first_box_past(job, w->boxes, map_key + 1, -1);
    box_queue queue;
    for (int next = first_box_past(job, w->boxes, map_key, -1); next < end;) {
        clear_rows_before(w->plan, rolling, rolling->sums.region.along[major_axis(job)].end);
        for (queue.count = 0; queue.count < MOST_BOXES && next < end; next++) {
            enqueue(w->boxes, next, &queue);
        }
        spread_queue(w, &queue, shared, group, &rolling->sums);
    }
}

/* BY_POSITION: the boxes over the region, with its rows stored behind them. */
static void spread_boxes_over(worker *w, uint64_t map_key, shared_batch *shared,
                              const channel_group *group, rolling_sums *rolling) {
    const plan *p = w->plan;
    const rk_job *job = p->job;
    const box_list *list = w->boxes;
    const block *region = &rolling->sums.region;
    const int major = major_axis(job);
    const rk_span band = region->along[major];
    const uint64_t end_key = map_key + (uint64_t)band.end;
    const int most = shared != NULL ? MOST_BOXES : 1;
    box_queue queue;
    int next =
        next_box_over(job, list, region, end_key, first_box_past(job, list, map_key, band.first));
    while (next < job->patches.count) {
        for (queue.count = 0; queue.count < most && next < job->patches.count;) {
            int row = list->order[next];
            int start = (int)(list->key[row] - map_key);
            if (has_rows_to_store(rolling, start)) {
                if (queue.count > 0) {
                    break;
                }
                store_rows_before(w, rolling, start);
            }
            clear_rows_before(p, rolling,
                              rk_min(list->reach[row].pixels.along[major].end, band.end));
            enqueue(list, next, &queue);
            next = next_box_over(job, list, region, end_key, next + 1);
        }
        prefetch_box(job, list, next);
        if (next < job->patches.count) {
            look_at_patch(w, list->order[next], group);
        }
        spread_queue(w, &queue, shared, group, &rolling->sums);
    }
}

static void backward_region(worker *w, int image, int level, const channel_group *group,
                            const block *region, bool is_in_place) {
    const plan *p = w->plan;
    const rk_job *job = p->job;
    rolling_sums rolling = start_rolling(w, map_slice(p, &job->map_grads[level], image, group),
                                         group, region, is_in_place);
    shared_batch shared;
    if (p->boxes_in_batch > 1) {
        start_sharing(w, group, &rolling.sums, &shared);
    }
    (p->order == BY_MAP ? spread_all_boxes : spread_boxes_over)(
        w, first_key(job, w->boxes, image, level), p->boxes_in_batch > 1 ? &shared : NULL, group,
        &rolling);
    store_rows_before(w, &rolling, region->along[major_axis(job)].end);
}

typedef struct {
    int64_t count[RK_MAX_LEVELS];
    bool is_in_place;
} region_tasks;

/* Coarse levels come first: they have the most boxes to a region, and so the longest tasks. */
static void backward_task(worker *w, const void *details, size_t task) {
    const region_tasks *tasks = details;
    const plan *p = w->plan;
    int64_t index = (int64_t)task;
    int level = p->job->levels - 1;
    for (; index >= tasks->count[level]; level--) {
        index -= tasks->count[level];
    }
    int64_t groups = p->groups * p->bin_sets;
    int64_t regions = region_count(p, level);
    channel_group group = nth_group(p, index % groups);
    block region =
        nth_block(p->job->map_grads[level].size, p->region[level], index / groups % regions);
    open_notes(w, (int64_t)task - index % groups, &group);
    backward_region(w, (int)(index / groups / regions), level, &group, &region, tasks->is_in_place);
}

static void run_backward(const crew *team) {
    const plan *p = team->plan;
    const rk_job *job = p->job;
    if (p->order == BY_POSITION) {
        bool is_long = job->has_indices || job->patches.count > 256;
        reach_tasks reaches = {team->boxes, parts_for(team, job->patches.count, 1, 4)};
        reaches.parts = is_long ? reaches.parts : reaches.parts > 0;
        run_tasks(team, find_reaches, &reaches, reaches.parts, IN_ORDER);
    }
    sort_boxes(job, team->boxes);
    if (p->order == BY_POSITION) {
        note_reach_so_far(job, team->boxes);
    }
    region_tasks tasks = {.is_in_place = is_sparse(p, team->boxes)};
    if (tasks.is_in_place) {
        clear_gradient(team);
    }
    int64_t count = 0;
    for (int level = 0; level < job->levels; level++) {
        tasks.count[level] =
            region_count(p, level) * job->map_grads->count * p->groups * p->bin_sets;
        count += tasks.count[level];
    }
    run_tasks(team, backward_task, &tasks, count, IN_ORDER);
}

#endif
