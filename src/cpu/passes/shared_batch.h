/* Boxes with few bins share a batch, since starting the kernels would cost more than each box. */
#ifndef RK_CPU_PASSES_SHARED_BATCH_H
#define RK_CPU_PASSES_SHARED_BATCH_H

#include "cpu/passes/batch.h"

/* The values or the indices of the boxes' tiles: in place, or one after the other along z. */
typedef struct {
    const rk_view *view;
    bool is_in_place;
    pixels at;
    bin_format format;
    /* The bins of row 0, or of the batch's first box, and a vector's room. */
    char *first[BATCH / 2 + RK_LANES];
    ptrdiff_t box_step;
} shared_tiles;

typedef struct {
    batch_task task;
    block bins;
    shared_tiles tiles[2];
} shared_batch;

static void start_shared_tiles(const shared_batch *shared, const rk_view *view, rk_real *scratch,
                               shared_tiles *tiles) {
    const worker *w = shared->task.w;
    const plan *p = w->plan;
    slice patch = patch_slice(p, view, 0, shared->task.group);
    bool streams = false;
    tiles->view = view;
    tiles->is_in_place = can_read_in_place(p, view, view == &p->job->patches && windows_convert(p));
    if (tiles->is_in_place) {
        tiles->at = pixels_in_place(&patch);
        tiles->box_step = (ptrdiff_t)view->image_stride * rk_dtype_size(view->dtype);
        streams = shared->task.sums == NULL && can_stream(p, view, &tiles->at);
    } else {
        block stack = shared->bins;
        stack.along[RK_Z].end = p->boxes_in_batch;
        tiles->at = dense_pixels(scratch, &stack, p->pitch);
        tiles->box_step = tiles->at.stride[RK_Z];
    }
    const bin_grid grid = grid_of(p, &tiles->at, &shared->bins, streams);
    tiles->format = grid.format;
    list_places(&grid, length_of(shared->bins.along[RK_X]), length_of(shared->bins.along[RK_Y]),
                tiles->first);
    RK_FOR_LANES { tiles->first[block_volume(&shared->bins) + lane] = grid.data; }
}

/* `sums` is NULL in a forward pass. */
static void start_sharing(worker *w, const channel_group *group, const gradient_sums *sums,
                          shared_batch *shared) {
    const rk_job *job = w->plan->job;
    shared->task = (batch_task){w, group, sums, 0, 0};
    shared->bins = nth_tile(w->plan, group, 0);
    for (int i = 0; i <= job->has_indices; i++) {
        start_shared_tiles(shared, i == 0 ? &job->patches : &job->indices, w->tile[i],
                           &shared->tiles[i]);
    }
}

/* All patches as one, with a plane for each box. */
RK_INLINE rk_view stacked_view(const rk_view *patches) {
    rk_view stack = *patches;
    stack.stride[RK_Z] = patches->image_stride;
    stack.stride[RK_X] =
        rk_view_pixels(patches) == 1 ? patches->image_stride : patches->stride[RK_X];
    return stack;
}

/* Neighbouring rows go together. */
static void move_shared_tiles(const shared_batch *shared, direction way, const shared_tiles *tiles,
                              rk_span some) {
    worker *w = shared->task.w;
    bool pads = way == STORE && has_padding(w->plan, tiles->view);
    if (tiles->is_in_place && !pads) {
        return;
    }
    const rk_view stack = stacked_view(tiles->view);
    const slice patch = patch_slice(w->plan, &stack, 0, shared->task.group);
    const int *row = w->placed->rows + some.first;
    block part = shared->bins;
    pixels at = tiles->at;
    for (int first = 0, end = 1; first < length_of(some); first = end++) {
        while (end < length_of(some) && row[end] == row[end - 1] + 1) {
            end++;
        }
        part.along[RK_Z] = rk_span_of(row[first], row[end - 1] + 1);
        at.origin[RK_Z] = row[first] - first;
        if (!tiles->is_in_place) {
            transfer(w, way, &patch, &part, &at);
        }
        if (pads) {
            clear_padding(w->plan, shared->task.group, &stack, 0, &part);
        }
    }
}

RK_INLINE void list_shared_places(const shared_batch *shared, const shared_tiles *restrict tiles,
                                  rk_span some, char **restrict places) {
    const ptrdiff_t bins = (ptrdiff_t)block_volume(&shared->bins);
    const int *row = tiles->is_in_place ? shared->task.w->placed->rows + some.first : NULL;
    const ptrdiff_t step = tiles->box_step;
    for (ptrdiff_t i = 0; bins == 1 && i < length_of(some); i++) {
        places[i] = tiles->first[0] + (row != NULL ? row[i] : i) * step;
    }
    for (ptrdiff_t i = 0; bins > 1 && i < length_of(some); i++, places += bins) {
        const ptrdiff_t offset = (row != NULL ? row[i] : i) * step;
        for (ptrdiff_t bin = 0; bin < bins; bin += RK_LANES) {
            RK_UNROLL for (int lane = 0; lane < RK_LANES; lane++) {
                places[bin + lane] = tiles->first[bin + lane] + offset;
            }
        }
    }
}

/* The boxes from `first` on that fit one batch and read one map. */
RK_INLINE rk_span fill_batch(worker *w, int first) {
    placed_lanes *placed = w->placed;
    const box_lanes *boxes = &placed->boxes;
    const int most = rk_min(boxes->count, first + w->plan->boxes_in_batch);
    const rk_lane_int level = boxes->level[first];
    const rk_lane_int image = boxes->image[first];
    const bool takes_any_image = !w->reader.is_in_slab;
    const bool has_samples = w->samples != NULL;
    rk_lane_int total = 0;
    int end = first;
    for (; end < most && total + placed->samples[end] <= BATCH && boxes->level[end] == level &&
           (takes_any_image || boxes->image[end] == image);
         end++) {
        const rk_lane_int start = placed->first_sample[end] = total;
        total += placed->samples[end];
        for (rk_lane_int i = start; has_samples && i < total; i += RK_LANES) {
            vstore(&placed->owner[i], (vreal)vsplat_int(end));
        }
    }
    if (has_samples) {
        vstore(&placed->owner[total], (vreal)vsplat_int(end - 1));
        w->samples->count = (int)total;
    }
    return rk_span_of(first, end);
}

/* Runs one batch of the placed boxes from `first` on, and gives how many it took: none if that box
 * has to go by itself. */
static RK_NOINLINE int run_shared_batch(shared_batch *shared, int first) {
    worker *w = shared->task.w;
    const rk_job *job = w->plan->job;
    const channel_group *group = shared->task.group;
    const gradient_sums *sums = shared->task.sums;
    const int level = shared->task.level = (int)w->placed->boxes.level[first];
    if (w->placed->samples[first] > BATCH ||
        (job->reads_maps && !open_whole_map(w, level, (int)w->placed->boxes.image[first], group))) {
        return 0;
    }
    const rk_span some = fill_batch(w, first);
    const block within = sums != NULL ? sums->region : block_of_size(job->maps[level].size);
    RK_FOR_2D_FORM(job->rules, list_shared_bins, job, w->placed, some, &shared->bins, &within,
                   w->bins, w->windows, w->samples);
    bool is_exact = false;
    for (int i = 0; i <= job->has_indices; i++) {
        const shared_tiles *tiles = &shared->tiles[i];
        *(i == 0 ? &w->bins->values : &w->bins->indices) = tiles->format;
        list_shared_places(shared, tiles, some, i == 0 ? w->bins->value : w->bins->index);
        is_exact |= tiles->is_in_place && sums == NULL;
        if (sums != NULL) {
            move_shared_tiles(shared, LOAD, tiles, some);
        }
    }
    count_channels(w, group, is_exact);
    pace_by_bins(&shared->task, w->bins->count);
    run_batch(&shared->task);
    for (int i = 0; sums == NULL && i <= job->has_indices; i++) {
        move_shared_tiles(shared, STORE, &shared->tiles[i], some);
    }
    return length_of(some);
}

#endif
